import { UNKNOWN_PLACEHOLDER } from '../../../../model/located-text.ts';
import type { UnmodeledWrite } from '../../../../model/unmodeled-writes.ts';
import type { FileChange } from '../files.ts';
import { parseFirewallPorts } from '../firewall/ports.ts';
import { FIREWALL_FILE, listFirewallFileWrites } from './firewall.ts';
import { getSedOutput, listUnmodeledSedEdits, listUnmodeledSettings, type MatchState } from './sshd.ts';

/** `line` is the 1-based line in the written text. */
type LocatedWrite = UnmodeledWrite & { line?: number };

interface SensitivePath {
  pattern: RegExp;
  /** `text` is the content that `change` adds, if that is known. */
  listWrites(change: FileChange, text: string | undefined, matchState: MatchState): LocatedWrite[];
}

/** A home directory, its .ssh directory or its keys. The first group is the user. */
export const HOME_PATH = /^\/home(?:\/([^/]+)(\/\.ssh(\/(authorized_keys\*?|\*))?)?)?$/;
const HARMLESS_PAM_LINE =
  /^\s*(#|$|@include|-?password\b|\S+\s+(optional|include|substack)\b)|pam_(limits|motd|umask|mkhomedir|env|lastlog|mail|systemd|loginuid|keyinit|selinux|tty_audit|faillock|faildelay|tally2|unix|nologin|permit)\b/;

function listSshdConfigWrites(change: FileChange, text: string | undefined, matchState: MatchState): LocatedWrite[] {
  if (change.operation === 'sed') return change.expressions.flatMap(listUnmodeledSedEdits);
  if (change.operation === 'write') {
    if (!change.isAppend) matchState.scope = undefined;
    // A backup is restored.
    if (/^\/etc\/ssh\/sshd_config[.\w~-]+$/.test(change.unknownSource ?? '')) return [];
    return listUnmodeledSettings(text ?? change.text, matchState);
  }
  if (change.operation !== 'remove') return [{ area: 'sshd', description: "edits sshd's configuration" }];
  return change.path.includes('sshd_config.d') ? [] : [{ area: 'sshd', description: "removes sshd's configuration" }];
}

function listSshdUnitWrites({ operation }: FileChange, text: string | undefined): LocatedWrite[] {
  if (operation === 'remove' || (text !== undefined && !/ListenStream|ExecStart=/.test(text))) return [];
  const listeners = [...(text ?? '').matchAll(/^\s*ListenStream=(?:0\.0\.0\.0:|\[::\]:)?(\d+)\s*$/gm)];
  const acceptedPorts = listeners.flatMap(([, port]) => parseFirewallPorts(port) ?? []);
  return [{ area: 'sshd', description: "changes sshd's systemd unit", acceptedPorts }];
}

function listPamWrites({ operation, path }: FileChange, text: string | undefined): LocatedWrite[] {
  const harmlessLine = path.includes('pam.d') ? HARMLESS_PAM_LINE : /^\s*(#|\+|$)/;
  // A part of a line that names no module changes only options.
  const isHarmless = (line: string): boolean =>
    harmlessLine.test(line) || (operation === 'sed' && path.includes('pam.d') && !line.includes('pam_'));
  return text?.split('\n').every(isHarmless) ? [] : [{ area: 'pam', description: 'changes the PAM configuration' }];
}

function listHostsDenyWrites({ operation }: FileChange, text: string | undefined): LocatedWrite[] {
  const write = { area: 'firewall', description: 'changes /etc/hosts.deny' } as const;
  if (text === undefined) return operation === 'remove' ? [] : [write];
  // A rule for exactly ALL clients is modeled.
  return [...text.matchAll(/^(?:sshd|ALL) *:([^:\n]*)$/gm)].flatMap(([, clients = '']): LocatedWrite[] =>
    clients.includes('ALL EXCEPT')
      ? [write]
      : (clients.match(/\b(\d{1,3}\.){3}\d{1,3}(\/\d{1,2}\b)?/g) ?? []).map((sourceCidr) => ({ ...write, sourceCidr })),
  );
}

function listAccountFileWrites(change: FileChange): LocatedWrite[] {
  if (change.operation === 'write' && change.isAppend) return [];
  const expressions = change.operation === 'sed' ? change.expressions : [];
  const names = expressions.map(
    (expression) => /^s?\W\^?(?:\\?\()?(?:\\?\/home\\?\/)?([a-z_][\w-]+)/.exec(expression)?.[1],
  );
  const users = names.length > 0 && names.every((name) => name !== undefined) ? names : undefined;
  return [{ area: 'account', description: 'edits the account database', users }];
}

function describeKeysChange(change: FileChange, isHome: boolean, isFile: boolean): Partial<UnmodeledWrite> | undefined {
  switch (change.operation) {
    case 'remove':
      return { description: 'removes the authorized keys of the login account' };
    case 'mount':
      return { description: 'mounts a file system over the home directory of the login account' };
    case 'write': {
      const { path, isAppend, unknownSource } = change;
      if (path === '/home/*/.ssh/authorized_keys' && !isAppend && change.text.trim() === '')
        return { description: 'removes the authorized keys of the login account' };
      // Literal content is modeled, and another account's keys include the key pair of the instance.
      const isHarmless =
        !path.endsWith('/authorized_keys') ||
        isAppend ||
        !unknownSource ||
        /\.ssh\/(authorized_keys|\*)$/.test(unknownSource);
      return isHarmless
        ? undefined
        : { description: "overwrites the login account's authorized_keys with unknown content" };
    }
    case 'chmod': {
      if (/^0?[0-3]\d\d$|^[ugo]{0,2}[au][ugo]{0,2}-r/.test(change.value))
        return { description: 'makes the keys of the login account unreadable' };
      // World-writable modes are modeled.
      return /^\d?\d[2367][0145]$|^u?g\+r?w/.test(change.value)
        ? {
            description: 'makes the home directory or keys of the login account group-writable',
            isToleratedByDebian: true,
          }
        : undefined;
    }
    case 'chown': {
      const [owner = ''] = change.value.split(/[:.]/);
      const isHarmless =
        /^\d*$/.test(owner) ||
        owner.includes(UNKNOWN_PLACEHOLDER) ||
        (owner === 'root' && isHome && !change.isRecursive);
      return isHarmless
        ? undefined
        : { description: 'gives the home directory or keys of the login account another owner', exemptUser: owner };
    }
    default:
      return isFile ? { description: "edits the login account's authorized_keys" } : undefined;
  }
}

function listKeysWrites(change: FileChange): LocatedWrite[] {
  const [, user, sshDirectory, fileName] = HOME_PATH.exec(change.path) ?? [];
  if (!user && 'isRecursive' in change && !change.isRecursive) return [];
  const { description, ...scope } = describeKeysChange(change, !sshDirectory, fileName !== undefined) ?? {};
  const users = user && user !== '*' ? [user] : ['*', '!root'];
  return description ? [{ area: 'keys', description, connectionKind: 'key', users, ...scope }] : [];
}

const SENSITIVE_PATHS: SensitivePath[] = [
  {
    pattern: /^\/etc\/\*\*$/,
    listWrites: () => [{ area: 'sshd', description: 'copies a directory tree with unknown content over /etc' }],
  },
  { pattern: /^\/etc\/ssh(\/\*|\/sshd_config(\*|\.d(\/[^/]*(\.conf|\*))?)?)?$/, listWrites: listSshdConfigWrites },
  {
    pattern: /^\/etc\/ssh\/ssh_host_\*(key\*?)?$/,
    listWrites: ({ operation }) =>
      operation === 'remove' ? [{ area: 'sshd', description: "removes sshd's host keys" }] : [],
  },
  {
    pattern: /^\/(etc|lib|usr\/lib)\/systemd\/system\/sshd?\.(socket|service)(\.d\/.+)?$/,
    listWrites: listSshdUnitWrites,
  },
  {
    pattern: /^\/etc\/(pam\.d\/(sshd|common-(auth|account|session)|(system|password)-auth)|security\/access\.conf)$/,
    listWrites: listPamWrites,
  },
  {
    pattern: /^\/(etc|run|var\/run)\/nologin$/,
    listWrites: ({ operation }) =>
      operation === 'remove' ? [] : [{ area: 'pam', description: 'creates the nologin file', users: ['*', '!root'] }],
  },
  { pattern: /^\/etc\/(passwd|shadow)$/, listWrites: listAccountFileWrites },
  { pattern: /^\/etc\/hosts\.deny$/, listWrites: listHostsDenyWrites },
  { pattern: FIREWALL_FILE, listWrites: listFirewallFileWrites },
];

function getAddedText(change: FileChange): string | undefined {
  if (change.operation === 'sed') return change.expressions.map(getSedOutput).join('\n');
  return change.operation === 'write' && change.text.trim() !== UNKNOWN_PLACEHOLDER ? change.text : undefined;
}

/** Lists the effects of `change` that may block a connection and are not modeled. */
export function listSensitivePathWrites(change: FileChange, matchState: MatchState = {}): LocatedWrite[] {
  if (HOME_PATH.test(change.path)) return listKeysWrites(change);
  if (change.operation === 'chmod' || change.operation === 'chown') return [];
  const sensitivePath = SENSITIVE_PATHS.find(({ pattern }) => pattern.test(change.path));
  return sensitivePath?.listWrites(change, getAddedText(change), matchState) ?? [];
}
