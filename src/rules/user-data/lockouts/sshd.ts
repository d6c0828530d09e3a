import type { RuleContext } from '../../../engine/rule-context.ts';
import { getKnownValue } from '../../../model/fact.ts';
import type { HostChanges, SshdChange, SshdKeyword } from '../../../model/user-data-commands.ts';
import { type Lockout, listPossibleUserGroups, resolveLockoutUser } from './lockout.ts';

/**
 * Matches every image except Ubuntu 22.10 and later. Those start sshd from ssh.socket, so restarting the service does
 * not change the port.
 */
const IMAGE_WITHOUT_SSH_SOCKET = /^(?!ubuntu)|trusty|xenial|bionic|focal|jammy/;

type Setting = Extract<SshdChange, { action: 'set' }>;

/** Returns the changes that set `keyword`, or `undefined` if a value or another edit to sshd_config is unknown. */
export function findSshdSettings({ sshd }: HostChanges, keyword: SshdKeyword): Setting[] | undefined {
  const settings = sshd.filter((change): change is Setting => change.action === 'set' && change.keyword === keyword);
  const isKnown = settings.every(({ values }) => values) && sshd.every(({ action }) => action !== 'unknown-edit');
  return isKnown ? settings : undefined;
}

export function listSshdSettingValues(settings: Setting[]): string[] {
  return settings.flatMap(({ values }) => values ?? []);
}

/** Checks whether sshd definitely loads `setting`, because it is written before sshd starts or a restart follows. */
function isSettingApplied({ sshd }: HostChanges, setting: Setting, requiresSocketRestart = false): boolean {
  const restarts = sshd
    .slice(sshd.indexOf(setting))
    .filter((candidate) => candidate.action === 'start' && candidate.isCertain);
  if (requiresSocketRestart) return restarts.some((candidate) => 'isSocketUnit' in candidate && candidate.isSocketUnit);
  return setting.isBeforeFirstStart === true || restarts.length > 0;
}

/** Creates a lockout for the first unconditional entry in `settings`, if there is one. */
function createSettingLockouts(
  changes: HostChanges,
  settings: Setting[],
  description: Omit<Lockout, 'id' | 'change' | 'isDefinite'>,
): Lockout[] {
  const change = settings.find(({ isCertain }) => isCertain);
  return change
    ? [
        {
          id: change.keyword,
          change,
          isDefinite: !description.unless && isSettingApplied(changes, change),
          ...description,
        },
      ]
    : [];
}

export function findSshdStopLockouts({ sshd, reboots }: HostChanges): Lockout[] {
  const change = sshd.findLast(({ action, isCertain }) => action === 'start' || (action === 'stop' && isCertain));
  if (change?.action !== 'stop') return [];
  const cause = 'stops sshd and does not restart it';
  return [{ id: 'sshd-stopped', change, isDefinite: reboots.length === 0, cause, manualFix: 'Leave sshd running.' }];
}

export function findSshdPortLockouts(changes: HostChanges, port: number, { instance }: RuleContext): Lockout[] {
  const settings = findSshdSettings(changes, 'port') ?? [];
  const change = settings.find(({ isCertain }) => isCertain);
  const newPort = change?.values?.[0] ?? '';
  if (!change || !/^\d+$/.test(newPort) || listSshdSettingValues(settings).includes(String(port))) return [];
  const image = getKnownValue(instance?.image);
  const isDefinite = isSettingApplied(
    changes,
    change,
    image !== undefined && !IMAGE_WITHOUT_SSH_SOCKET.test(image.name),
  );
  const manualFix = `Connect to port ${newPort} once the change has taken effect, or keep \`Port ${port}\` as well.`;
  return [
    {
      id: `port:${newPort}`,
      change,
      isDefinite,
      cause: `moves sshd to port ${newPort}, but the connection is to port ${port}`,
      manualFix,
    },
  ];
}

/** Checks whether `pattern` may match `name`, for any interpretation of its wildcards, quotes and host part. */
export function mayMatchPattern(pattern: string, name: string): boolean {
  const [namePattern = ''] = pattern.split('@');
  const wildcardIndex = namePattern.search(/[*?"]/);
  return wildcardIndex < 0 ? namePattern === name : name.startsWith(namePattern.slice(0, wildcardIndex));
}

/** Checks whether `pattern` matches `name` for every client host. */
function isDefiniteMatch(pattern: string, name: string): boolean {
  const namePattern = pattern.replace(/@(\*|0\.0\.0\.0\/0)$/, '');
  return namePattern.endsWith('*') ? name.startsWith(namePattern.slice(0, -1)) : namePattern === name;
}

function findDenySettings(changes: HostChanges, keyword: SshdKeyword, name: string): Setting[] {
  const settings = findSshdSettings(changes, keyword) ?? [];
  return settings.filter(({ values = [] }) => values.some((pattern) => isDefiniteMatch(pattern, name)));
}

/** Returns the settings of the allow list `keyword` if they match none of `names`, and an empty array otherwise. */
function findExcludingAllowSettings(changes: HostChanges, keyword: SshdKeyword, names: string[]): Setting[] {
  const settings = findSshdSettings(changes, keyword) ?? [];
  return listSshdSettingValues(settings).some((pattern) => names.some((name) => mayMatchPattern(pattern, name)))
    ? []
    : settings;
}

function checkUserLists(changes: HostChanges, user: string): Lockout[] {
  return [
    ...createSettingLockouts(changes, findExcludingAllowSettings(changes, 'allowusers', [user]), {
      cause: `omits ${user} from AllowUsers`,
      manualFix: `Add ${user} to AllowUsers.`,
    }),
    ...createSettingLockouts(changes, findDenySettings(changes, 'denyusers', user), {
      cause: `lists ${user} in DenyUsers`,
      manualFix: `Remove ${user} from DenyUsers.`,
    }),
  ];
}

function checkGroupLists(changes: HostChanges, user: string, context: RuleContext): Lockout[] {
  const groups = listPossibleUserGroups(user, changes, context);
  return [
    ...createSettingLockouts(changes, groups ? findExcludingAllowSettings(changes, 'allowgroups', groups) : [], {
      cause: `omits the groups of ${user} from AllowGroups`,
      manualFix: `Add ${user} to a group that is listed in AllowGroups.`,
      unless: `the AMI puts ${user} in such a group`,
    }),
    ...createSettingLockouts(changes, findDenySettings(changes, 'denygroups', user), {
      cause: `lists the group ${user} in DenyGroups`,
      manualFix: `Remove ${user} from DenyGroups.`,
      unless: `${user} has no group with the same name`,
    }),
  ];
}

function checkPubkeyAuthentication(changes: HostChanges): Lockout[] {
  const settings = findSshdSettings(changes, 'pubkeyauthentication') ?? [];
  if (listSshdSettingValues(settings).some((value) => value.toLowerCase() !== 'no')) return [];
  const description = { cause: 'disables PubkeyAuthentication', manualFix: 'Keep PubkeyAuthentication enabled.' };
  return createSettingLockouts(changes, settings, description);
}

function checkWritableHome(changes: HostChanges, user: string): Lockout[] {
  const change = changes.sshd.find(
    (candidate) => candidate.action === 'opens-home' && candidate.isCertain && (candidate.user ?? user) === user,
  );
  // An unknown edit to sshd_config may disable StrictModes, so the settings must be known.
  if (!change || user === 'root' || !findSshdSettings(changes, 'port')) return [];
  const cause = `makes the home directory or keys of ${user} world-writable, so sshd ignores those keys`;
  return [
    {
      id: 'writable-home',
      change,
      isDefinite: true,
      cause,
      manualFix: 'Change the mode of a subdirectory of the home directory instead.',
    },
  ];
}

export function findSshdLoginLockouts(changes: HostChanges, context: RuleContext): Lockout[] {
  const user = resolveLockoutUser(context);
  const isKeyRequired = !context.target.login?.password;
  return [
    ...(user ? [...checkUserLists(changes, user), ...checkGroupLists(changes, user, context)] : []),
    ...(isKeyRequired ? checkPubkeyAuthentication(changes) : []),
    ...(isKeyRequired && user ? checkWritableHome(changes, user) : []),
  ];
}
