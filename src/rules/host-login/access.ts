import { defineFinding, defineFindings, type RawFinding } from '../../engine/finding.ts';
import { getKnownValue } from '../../model/fact.ts';
import type { HostAccount, HostInspection } from '../../model/host.ts';
import { formatSourceLocation } from '../../model/value-origin.ts';
import { formatList, formatTime } from '../../util/text.ts';
import { matchWildcard } from '../../util/wildcard.ts';
import { buildReloadCommand, buildRootCommand, createHostFix, listDirectives } from './fixes.ts';
import { matchSource } from './patterns.ts';

const DAY_MS = 86_400_000;

export const accessFindings = defineFindings({
  'sshd-denies-login': defineFinding<{ user: string; keyword: string; values: string; locations: string[] }>({
    layer: 'auth',
    severity: 'error',
    formatSummary: ({ user, keyword }) => `sshd's ${keyword} denies the login as ${user}.`,
    formatMessage: ({ user, keyword, values, locations }) =>
      `For ${user} from your IP address, sshd applies "${keyword} ${values}"${locations.length > 0 ? ` (${formatList(locations, 'or')})` : ''}.`,
  }),
  'account-missing': defineFinding<{ user: string }>({
    layer: 'auth',
    severity: 'error',
    formatSummary: ({ user }) => `The host has no account named ${user}.`,
    formatMessage: ({ user }) => `getent passwd finds no account named ${user} on the host.`,
  }),
  'account-disabled': defineFinding<{ user: string; reason: string; explanation: string }>({
    layer: 'auth',
    severity: 'error',
    formatSummary: ({ user, reason }) => `${user} cannot log in: ${reason}.`,
    formatMessage: ({ explanation }) => explanation,
  }),
});

/** Reports `keyword`, with a fix that applies `editValues` to each line that sets it for this connection. */
function createDirectiveFinding(
  inspection: HostInspection,
  keyword: string,
  editValues: (values: string[]) => string[],
): RawFinding {
  const effectiveValues = getKnownValue(inspection.config)?.[keyword.toLowerCase()] ?? [];
  const directives = listDirectives(inspection, keyword.toLowerCase()).filter(({ values }) =>
    values.every((value) => effectiveValues.includes(value)),
  );
  const changedDirectives = directives.filter(({ values }) => editValues(values).join() !== values.join());
  // sshd does not report which Match block applied. More values than are effective means that some did not.
  const isAmbiguous =
    listDirectives(inspection, 'match').length > 0 &&
    directives.flatMap(({ values }) => values).length > effectiveValues.length;
  const editCommands = changedDirectives.slice(0, keyword.startsWith('Allow') ? 1 : undefined).map((directive) => {
    const values = editValues(directive.values);
    const text = values.length > 0 ? `${keyword} ${values.join(' ')}` : `# ${keyword} ${directive.values.join(' ')}`;
    return buildRootCommand('sed', '-i', `${directive.line}c ${text.replaceAll('\\', '\\\\')}`, directive.file);
  });
  const commands = isAmbiguous || editCommands.length === 0 ? [] : [...editCommands, buildReloadCommand(inspection)];
  const { user } = inspection.request;
  return accessFindings.create(
    'sshd-denies-login',
    { user, keyword, values: effectiveValues.join(' '), locations: changedDirectives.map(formatSourceLocation) },
    { fix: createHostFix(`change ${keyword} and reload sshd, unless the restriction is intended`, commands) },
  );
}

/** Evaluates DenyUsers, AllowUsers, DenyGroups and AllowGroups. */
export function checkAccessLists(inspection: HostInspection, { groups }: HostAccount): RawFinding[] {
  const config = getKnownValue(inspection.config) ?? {};
  const { user, source } = inspection.request;
  const matchUser = (pattern: string): boolean | undefined => {
    const separatorIndex = pattern.lastIndexOf('@');
    // OpenSSH versions differ in which "@" they split at.
    if (user.includes('@')) return undefined;
    if (separatorIndex < 0) return matchWildcard(pattern, user);
    return (
      matchWildcard(pattern.slice(0, separatorIndex), user) &&
      matchSource(pattern.slice(separatorIndex + 1), source, config.usedns?.[0] === 'yes')
    );
  };
  const matchGroup = (pattern: string): boolean | undefined =>
    groups.length === 0 ? undefined : groups.some((group) => matchWildcard(pattern, group));
  // A user who is limited to other addresses stays limited.
  const isSourceLimited = source && config.allowusers?.some((pattern) => pattern.includes('@'));
  const lists = [
    { noun: 'Users', matchPattern: matchUser, newValue: isSourceLimited ? `${user}@${source}` : user },
    { noun: 'Groups', matchPattern: matchGroup, newValue: groups[0] ?? user },
  ];
  return lists.flatMap(({ noun, matchPattern, newValue }) => {
    const rawFindings: RawFinding[] = [];
    if (config[`deny${noun.toLowerCase()}`]?.some(matchPattern))
      rawFindings.push(
        createDirectiveFinding(inspection, `Deny${noun}`, (values) => values.filter((value) => !matchPattern(value))),
      );
    if (config[`allow${noun.toLowerCase()}`]?.every((pattern) => matchPattern(pattern) === false))
      rawFindings.push(createDirectiveFinding(inspection, `Allow${noun}`, (values) => [...values, newValue]));
    return rawFindings;
  });
}

export function checkRootLogin(inspection: HostInspection, { uid }: HostAccount): RawFinding[] {
  const value = getKnownValue(inspection.config)?.permitrootlogin?.[0];
  const isDenied = uid === 0 && (value === 'no' || value === 'forced-commands-only');
  return isDenied ? [createDirectiveFinding(inspection, 'PermitRootLogin', () => ['prohibit-password'])] : [];
}

export function checkPublicKeyAuthentication(inspection: HostInspection): RawFinding[] {
  const isDisabled = getKnownValue(inspection.config)?.pubkeyauthentication?.[0] === 'no';
  return isDisabled ? [createDirectiveFinding(inspection, 'PubkeyAuthentication', () => ['yes'])] : [];
}

export function createMissingAccountFinding(user: string): RawFinding {
  const fix = createHostFix('create the account and authorize your key; or log in as another user', [
    buildRootCommand('useradd', '-m', '-p', '*', user),
  ]);
  return accessFindings.create('account-missing', { user }, { fix });
}

/** Reports the account states that prevent a login. With `needsShell` false, a nologin shell is accepted. */
export function checkAccount(inspection: HostInspection, account: HostAccount, needsShell: boolean): RawFinding[] {
  const { user } = inspection.request;
  const { lock, expiryDay, shell } = account;
  const config = getKnownValue(inspection.config);
  const rawFindings: RawFinding[] = [];
  const addFinding = (reason: string, explanation: string, action: string, ...command: string[]): void => {
    const fix = createHostFix(`${action}, unless the restriction is intended`, [buildRootCommand(...command)]);
    rawFindings.push(accessFindings.create('account-disabled', { user, reason, explanation }, { fix }));
  };
  // An sshd that was built without PAM does not print UsePAM.
  const usesPam = config?.usepam?.[0] === 'yes';
  if (lock && config && !usesPam) {
    const explanation = `The password field of ${user} in /etc/shadow starts with "!". Without UsePAM, sshd then denies keys too.`;
    const options = lock === 'password' ? ['-U'] : ['-p', '*'];
    addFinding('the account is locked', explanation, 'unlock the account', 'usermod', ...options, user);
  }
  // PAM denies the login on the expiry day, and sshd's own check only after it.
  if (expiryDay !== undefined && Math.floor(inspection.inspectedAt / DAY_MS) >= expiryDay + (usesPam ? 0 : 1)) {
    const explanation = `The account ${user} expired on ${formatTime(expiryDay * DAY_MS).slice(0, 10)}, according to /etc/shadow.`;
    addFinding('the account has expired', explanation, 'remove the expiry date', 'chage', '-E', '-1', user);
  }
  if (account.hasNologinFile && account.uid !== 0 && (usesPam || needsShell))
    addFinding(
      '/etc/nologin exists',
      'While /etc/nologin exists, only root can log in.',
      'remove it',
      'rm',
      '/etc/nologin',
    );
  // Under ChrootDirectory, the shell is inside the chroot.
  const isShellMissing = account.isShellMissing && config?.chrootdirectory?.[0] === 'none';
  if (isShellMissing || (needsShell && /\/(nologin|false)$/.test(shell))) {
    const explanation = `The shell of ${user} in /etc/passwd is ${shell}, which ${isShellMissing ? 'is not an executable file' : 'runs no commands'}.`;
    addFinding('the account has no usable shell', explanation, 'set a shell', 'usermod', '-s', '/bin/sh', user);
  }
  return rawFindings;
}
