import { isDefaultImageUser } from '../../../model/images.ts';
import { UNKNOWN_PLACEHOLDER } from '../../../model/located-text.ts';
import type { AccessChange } from '../../../model/user-data-commands.ts';
import type { KeySet, UserDataLogins, UserEntry } from '../../../model/user-data-logins.ts';
import { isRecord } from '../../../util/collections.ts';
import { createSetShellAction } from '../../shell/effects/access.ts';
import type { CloudConfig, CloudConfigPath } from '../parsed.ts';
import { createEmptyKeySet, mergeKeySets, parseAuthorizedKeysEntry } from './keys.ts';

/** A user's settings, each with its path in the cloud-config. */
type Settings = Map<string, { value: unknown; path: CloudConfigPath }>;

interface UserDeclaration {
  path?: CloudConfigPath;
  settings: Settings;
}

type Users = Pick<UserDataLogins, 'users' | 'defaultUser' | 'usersLocation' | 'parseError' | 'groups'>;

/** Every stock AMI sets these for its default user, and its values override those under `users`. */
const SET_BY_IMAGE = ['shell', 'lock_passwd'];
const PASSWORDLESS_SUDO = new RegExp(`NOPASSWD|${UNKNOWN_PLACEHOLDER}`);
const KEYS_REQUIRING_HOME = ['ssh_authorized_keys', 'ssh_import_id', 'ssh_redirect_user'];

/** Interprets `value` as a boolean, as cloud-init does. Returns `fallback` for an unknown value. */
export function isCloudInitTrue(value: unknown, fallback: boolean): boolean {
  return String(value).includes(UNKNOWN_PLACEHOLDER) ? fallback : /^(true|1|on|yes)$/i.test(String(value).trim());
}

/** Applies Python's truthiness rules to `value`. An unknown value is false. */
function isPythonTruthy(value: unknown): boolean {
  return typeof value === 'object' && value !== null
    ? Object.keys(value).length > 0
    : Boolean(value) && value !== UNKNOWN_PLACEHOLDER;
}

/** Splits `value` into names as cloud-init does, which keeps the spaces after commas. */
function splitNames(value: unknown): string[] {
  if (typeof value === 'string') return value.trim().split(',').filter(Boolean);
  const items = isRecord(value) ? Object.keys(value) : [value].flat();
  return items.flatMap((item) => (typeof item === 'string' && item ? [item] : []));
}

function toSettings(value: unknown, path: CloudConfigPath): Settings {
  const pairs = Object.entries(isRecord(value) ? value : {});
  return new Map(pairs.map(([key, settingValue]) => [key, { value: settingValue, path: [...path, key] }]));
}

/** Merges two sets of settings. Values in `earlier` take precedence. */
function mergeSettings(earlier: Settings, later: Settings = new Map()): Settings {
  return new Map([...later, ...earlier]);
}

export function parseAuthorizedKeysValue(config: CloudConfig, value: unknown, path: CloudConfigPath): KeySet {
  if (typeof value !== 'object' || value === null) return parseAuthorizedKeysEntry(value, config.locate(path));
  const entries = Array.isArray(value) ? [...value.entries()] : Object.entries(value);
  const sets = entries.map(([pathSegment, entry]) =>
    parseAuthorizedKeysEntry(entry, config.locate([...path, pathSegment])),
  );
  return { ...mergeKeySets(sets), location: config.locate(path) };
}

function findRejectionReason(settings: Settings): string | undefined {
  const isSet = (key: string): boolean => isPythonTruthy(settings.get(key)?.value);
  const noHomeKey = ['system', 'no_create_home'].find(isSet);
  const homeDependentKey = KEYS_REQUIRING_HOME.find(isSet);
  if (noHomeKey && homeDependentKey) return `cloud-init rejects ${homeDependentKey} together with ${noHomeKey}`;
  const conflictingKey = ['ssh_authorized_keys', 'ssh_import_id'].find((key) => settings.has(key));
  return isSet('ssh_redirect_user') && conflictingKey
    ? `cloud-init rejects ssh_redirect_user together with ${conflictingKey}`
    : undefined;
}

function buildUserEntry(config: CloudConfig, name: string | null, { path, settings }: UserDeclaration): UserEntry {
  const getSetting = (key: string): unknown => settings.get(key)?.value;
  const locateSetting = (key: string): UserEntry['location'] => config.locate(settings.get(key)?.path ?? []);
  const keysSetting = settings.get('ssh_authorized_keys');
  const keys = keysSetting
    ? parseAuthorizedKeysValue(config, keysSetting.value, keysSetting.path)
    : createEmptyKeySet();
  const primaryGroup = getSetting('primary_group');
  const rejectionReason = findRejectionReason(settings);
  const isLocked = !settings.has('lock_passwd') || isPythonTruthy(getSetting('lock_passwd'));
  return {
    name,
    ...(path && { location: config.locate(path) }),
    keys: {
      ...keys,
      isPartial: keys.isPartial || Boolean(getSetting('ssh_import_id')) || settings.has(UNKNOWN_PLACEHOLDER),
    },
    groups: splitNames(getSetting('groups')).map((group) => group.trim()),
    ...(typeof primaryGroup === 'string' &&
      !primaryGroup.includes(UNKNOWN_PLACEHOLDER) &&
      primaryGroup && { primaryGroup }),
    createsGroups: getSetting('create_groups') !== false,
    hasUserGroup: !getSetting('no_user_group') && !(typeof primaryGroup === 'string' && primaryGroup),
    hasPassword: !isLocked && ['passwd', 'hashed_passwd', 'plain_text_passwd'].some(getSetting),
    ...(/\/(nologin|false)$/.test(String(getSetting('shell'))) && { nologinLocation: locateSetting('shell') }),
    ...(isPythonTruthy(getSetting('ssh_redirect_user')) && { redirectLocation: locateSetting('ssh_redirect_user') }),
    ...(!PASSWORDLESS_SUDO.test(String(getSetting('sudo'))) && { isSudoMissing: true }),
    ...(rejectionReason && { rejectionReason }),
  };
}

/**
 * Parses `users`, which is a list, a mapping or a comma-separated string. An entry without a name configures the
 * default user.
 */
function parseUserDeclarations(users: unknown): {
  declarations: Map<string, UserDeclaration>;
  unreadable?: CloudConfigPath;
} {
  const declarations = new Map<string, UserDeclaration>();
  const addUser = (name: string, path: CloudConfigPath, value?: unknown): void => {
    const earlier = declarations.get(name) ?? { path, settings: new Map() };
    for (const [key, setting] of toSettings(value, path)) {
      if (key !== 'name' && !earlier.settings.has(key)) earlier.settings.set(key, setting);
    }
    declarations.set(name, earlier);
  };
  if (typeof users === 'string') for (const name of splitNames(users).sort()) addUser(name.trim(), ['users']);
  for (const [name, value] of Object.entries(isRecord(users) ? users : {})) {
    if (value === null || Array.isArray(value)) return { declarations, unreadable: ['users', name] };
    if (isRecord(value) || isCloudInitTrue(value, true)) addUser(name, ['users', name], value);
  }
  for (const [index, item] of (Array.isArray(users) ? users : []).entries()) {
    const path = ['users', index];
    if (isRecord(item)) addUser('name' in item ? String(item.name) : 'default', path, item);
    else if (typeof item === 'string' || Array.isArray(item)) for (const name of splitNames(item)) addUser(name, path);
    else return { declarations, unreadable: path };
  }
  return { declarations };
}

function listGroups(config: CloudConfig): UserDataLogins['groups'] {
  const { groups } = config.data;
  const items = Array.isArray(groups) ? groups : [groups];
  return items.flatMap((item, index) =>
    splitNames(Array.isArray(groups) && typeof item === 'string' ? [item] : item).map((name) => ({
      name,
      location: config.locate(['groups', Array.isArray(groups) ? index : name]),
    })),
  );
}

/** Lists the login shells that the entries of `users` set. */
export function listLoginShellChanges(config: CloudConfig): AccessChange[] {
  return [...parseUserDeclarations(config.data.users).declarations].flatMap(([user, { settings }]) => {
    const shell = settings.get('shell');
    // The AMI's settings override the entry for its default user.
    if (typeof shell?.value !== 'string' || user === 'default' || isDefaultImageUser(user)) return [];
    return [{ ...createSetShellAction(user, shell.value), location: config.locate(shell.path), isCertain: true }];
  });
}

/** Mirrors cloud-init's `normalize_users_groups`, for an AMI whose `users` list is `[default]`. */
export function normalizeUsers(config: CloudConfig): Users {
  const { user, users = ['default'], system_info: system } = config.data;
  const { declarations, unreadable } = parseUserDeclarations(users);
  // Dashes become underscores only under `users`, and only after entries of one name are merged.
  for (const entry of declarations.values()) {
    entry.settings = new Map([...entry.settings].map(([key, setting]) => [key.replaceAll('-', '_').trim(), setting]));
  }
  const userKeySettings: Settings =
    typeof user === 'string' && user
      ? new Map([['name', { value: user, path: ['user'] }]])
      : toSettings(user, ['user']);
  const defaultUserSettings = mergeSettings(
    userKeySettings,
    toSettings(isRecord(system) && system.default_user, ['system_info', 'default_user']),
  );
  const defaultDeclaration = declarations.get('default');
  declarations.delete('default');
  for (const key of SET_BY_IMAGE) defaultDeclaration?.settings.delete(key);
  const name = defaultUserSettings.get('name');
  const path = name?.path ?? ('users' in config.data ? defaultDeclaration?.path : undefined);
  const settings = mergeSettings(defaultUserSettings, defaultDeclaration?.settings);
  const hasDefault =
    defaultDeclaration !== undefined || (userKeySettings.size > 0 && !(isRecord(users) && 'default' in users));
  return {
    users: [...declarations].map(([userName, entry]) => buildUserEntry(config, userName, entry)),
    defaultUser: hasDefault ? buildUserEntry(config, name ? String(name.value) : null, { path, settings }) : null,
    ...('users' in config.data && { usersLocation: config.locate(['users']) }),
    ...(unreadable && {
      parseError: {
        reason: 'an entry of users is neither a name nor a mapping, so cloud-init skips all users and keys',
        location: config.locate(unreadable),
      },
    }),
    groups: listGroups(config),
  };
}
