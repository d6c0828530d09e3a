import { UNKNOWN_PLACEHOLDER } from '../../../model/located-text.ts';
import type { LoginChange } from '../../../model/user-data-logins.ts';
import { isRecord } from '../../../util/collections.ts';
import { SHELLS, type ShellCommand, type ShellScript } from '../../shell/index.ts';
import { listKeyFingerprints } from '../../ssh-keys/fingerprint.ts';
import { getCommandListScripts } from '../commands-script.ts';
import type { CloudConfig } from '../parsed.ts';

type Change = Omit<LoginChange, 'location'>;

const UNKNOWN_CHANGE: Change = { kind: 'anything' };
const USER_NAME = /^[a-z_][\w.-]*$/i;
/** The options of useradd, adduser and usermod that take a value. */
const VALUE_OPTION =
  /^-[a-zA-Z]*[bcdefgGkKlpRsuZ]$|^--(base-dir|comment|gecos|home|home-dir|expiredate|inactive|gid|groups|ingroup|skel|key|login|password|shell|uid)$/;
/** Commands that run code outside the user data, or join the host to a directory service. */
const UNMODELED_COMMAND =
  /^(eval|source|\.|xargs|make|python[\d.]*|perl|ruby|node|pwsh|zsh|ansible.*|puppet|chef-.*|cinc-.*|salt-.*|cfn-init|cloud-init|realm|ipa-client-install|authselect|authconfig|tailscale|systemd-sysusers)$/;
const FILE_EXTRACTING_COMMAND = /^(tar|unzip|rsync|mount|aws|git)$/;
/** Commands that change no file's content. */
const METADATA_COMMAND = /^(mkdir|chmod|chown|chgrp|touch|restorecon)$/;
const SYSTEM_PROGRAM = /^(\/usr)?\/s?bin\/[^/]+$|^[^/]+$/;
/** Settings and files that can add users or keys from any source. */
const EXTERNAL_LOGIN_SOURCES =
  /AuthorizedKeys|TrustedUserCA|\/etc\/(skel|passwd|shadow|sssd|nsswitch|sysusers|cloud\/cloud\.cfg)|\/var\/lib\/cloud\/scripts/;
/** Modules that run external code or manage their own users. */
const UNMODELED_MODULES = [
  'ansible',
  'puppet',
  'chef',
  'salt_minion',
  'mcollective',
  'landscape',
  'merge_how',
  'merge_type',
];

function toUserField(word: string | undefined): { user?: string } {
  return word && USER_NAME.test(word) && !word.includes(UNKNOWN_PLACEHOLDER) ? { user: word } : {};
}

/** Lists the login changes implied by modifying the file at `path`. `path` may also be text that contains a path. */
function listPathChanges(path: string): Change[] {
  if (/authorized_keys|\/\.ssh(\/\.?)?$/.test(path)) {
    const [, home, tilde] = /\/home\/([^/]+)\/\.ssh|~([^/]+)\/\.ssh/.exec(path) ?? [];
    return [{ kind: 'keys', ...toUserField(home ?? tilde ?? (path.startsWith('/root/') ? 'root' : undefined)) }];
  }
  if (EXTERNAL_LOGIN_SOURCES.test(path)) return [UNKNOWN_CHANGE];
  return /\/etc\/(ssh|pam\.d)\b|sshd_config/.test(path) ? [{ kind: 'server' }] : [];
}

function listAccountToolChanges(name: string, args: string[]): Change[] {
  const operands = args.filter((arg, index) => !arg.startsWith('-') && !VALUE_OPTION.test(args[index - 1] ?? ''));
  const userField = toUserField(operands[0]);
  const hasOption = (option: RegExp): boolean => args.some((arg) => option.test(arg));
  const passwordChanges: Change[] = hasOption(/^-[a-zA-Z]*[pU]$|^--(password|unlock)/)
    ? [{ kind: 'password', ...userField }]
    : [];
  if (name === 'useradd' || (name === 'adduser' && operands.length < 2))
    return [{ kind: 'user', ...userField }, ...passwordChanges];
  if (name === 'usermod' && hasOption(/^-[a-zA-Z]*l$|^--login/)) return [UNKNOWN_CHANGE];
  const changesLogin = name === 'chsh' || hasOption(/^-[a-zA-Z]*[sd]$|^--(shell|home)/);
  return changesLogin ? [{ kind: 'user', ...userField }] : passwordChanges;
}

function listCommandChanges({ name, program, args, redirects, nestedScript, assignments }: ShellCommand): Change[] {
  const words = args.map(({ partialValue }) => partialValue);
  const otherWords = [...redirects.map(({ target }) => target), ...assignments.map(({ value }) => value)];
  const pathChanges = [...(nestedScript ? [] : words), ...otherWords.map((word) => word?.partialValue ?? '')].flatMap(
    listPathChanges,
  );
  if (!program) return pathChanges;
  if (name === undefined || UNMODELED_COMMAND.test(name) || !SYSTEM_PROGRAM.test(program.partialValue))
    return [...pathChanges, UNKNOWN_CHANGE];
  if (nestedScript ? !nestedScript.isParsed : SHELLS.has(name)) return [UNKNOWN_CHANGE];
  if (/^(useradd|adduser|usermod|chsh)$/.test(name)) return listAccountToolChanges(name, words);
  if (name === 'newusers') return [UNKNOWN_CHANGE];
  if (/^(passwd|chpasswd|chage)$/.test(name)) return [{ kind: 'password' }];
  if (/^ssh-(import-id|copy-id)/.test(name)) return [{ kind: 'keys' }];
  const copiesKeys = /^(cp|mv|rsync|install|ln)$/.test(name) && pathChanges.some(({ kind }) => kind === 'keys');
  if (copiesKeys) return [{ kind: 'keys', ...toUserField(/\/home\/([^/]+)/.exec(words.at(-1) ?? '')?.[1]) }];
  const writesToHome =
    FILE_EXTRACTING_COMMAND.test(name) && words.some((word) => /^\/(home(\/[^/]+)?|root)?\/?$/.test(word));
  return writesToHome ? [...pathChanges, UNKNOWN_CHANGE] : pathChanges;
}

/** Lists the keys that `command` can write. Returns `undefined` unless all of them are known. */
function listWrittenFingerprints({ name = '', args }: ShellCommand): string[] | undefined {
  if (METADATA_COMMAND.test(name)) return [];
  if (name !== 'echo' || args.some(({ value }) => value === undefined)) return undefined;
  const text = args.map(({ value }) => value).join(' ');
  if (text.trim() === '') return [];
  const fingerprints = listKeyFingerprints(text);
  const isComplete = fingerprints.length > 0 && !/cert-authority|\\n/.test(text) && !text.includes(UNKNOWN_PLACEHOLDER);
  return isComplete ? fingerprints : undefined;
}

export function listScriptLoginChanges({ isParsed, commands, source }: ShellScript): LoginChange[] {
  if (!isParsed) return [{ ...UNKNOWN_CHANGE, location: source.locateLine(1) }];
  return commands.flatMap((command) =>
    listCommandChanges(command).map((change) => {
      const fingerprints = change.kind === 'keys' ? listWrittenFingerprints(command) : undefined;
      return { ...change, ...(fingerprints && { fingerprints }), location: command.location };
    }),
  );
}

/**
 * Lists the login changes of the commands at `key`. cloud-init joins them into one script, so a loop can span several
 * items.
 */
function listCommandListChanges(config: CloudConfig, key: 'bootcmd' | 'runcmd'): LoginChange[] {
  const script = getCommandListScripts(config)[key];
  if (!script)
    return String(config.data[key]).includes(UNKNOWN_PLACEHOLDER)
      ? [{ ...UNKNOWN_CHANGE, location: config.locate([key]) }]
      : [];
  const changes = listScriptLoginChanges(script);
  // bootcmd runs before users are created, so its group changes affect them.
  const changesGroupsEarly = key === 'bootcmd' && /\b(group(add|del|mod)|(add|del)group)\b/.test(script.source.text);
  return changesGroupsEarly ? [...changes, { kind: 'user', location: config.locate([key]) }] : changes;
}

function listWrittenFileChanges(config: CloudConfig): LoginChange[] {
  return [config.data.write_files ?? []].flat().flatMap((file, index) => {
    const { path, content } = isRecord(file) ? file : { path: file, content: '' };
    const pathChanges = listPathChanges(String(path));
    // A systemd unit or cron job starts without any reference in runcmd.
    const isAutoStarted = /^\/etc\/(cron|rc\.|init\.d|systemd\/system)/.test(String(path));
    const canAffectLogins = isAutoStarted && /useradd|adduser|authorized_keys|passwd/.test(String(content));
    const isUnknown = String(path).startsWith(UNKNOWN_PLACEHOLDER) || canAffectLogins;
    const changes = isUnknown
      ? [UNKNOWN_CHANGE]
      : [...pathChanges, ...(pathChanges.length > 0 ? listPathChanges(String(content)) : [])];
    return changes.map((change) => ({ ...change, location: config.locate(['write_files', index]) }));
  });
}

/** Lists the possible login changes of `config`, other than those of its user and password settings. */
export function listConfigLoginChanges(config: CloudConfig): LoginChange[] {
  const listKeyChanges = (keys: string[], change: Change): LoginChange[] =>
    keys.filter((key) => config.data[key]).map((key) => ({ ...change, location: config.locate([key]) }));
  return [
    ...listKeyChanges([...UNMODELED_MODULES, 'cloud_init_modules'], UNKNOWN_CHANGE),
    ...listKeyChanges(['ssh_keys'], { kind: 'server' }),
    ...listWrittenFileChanges(config),
    ...listCommandListChanges(config, 'bootcmd'),
    ...listCommandListChanges(config, 'runcmd'),
  ];
}
