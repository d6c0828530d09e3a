import { UNKNOWN_PLACEHOLDER } from '../../../model/located-text.ts';
import type { SourceLocation } from '../../../model/network.ts';
import type { DiscardedLogins, KeySet, LoginChange, UserDataLogins } from '../../../model/user-data-logins.ts';
import { isRecord } from '../../../util/collections.ts';
import { parseShell } from '../../shell/index.ts';
import { listKeyFingerprints } from '../../ssh-keys/fingerprint.ts';
import type { CloudConfig, DroppedPart, ParsedUserData } from '../parsed.ts';
import { listConfigLoginChanges, listScriptLoginChanges } from './changes.ts';
import { createEmptyKeySet, mergeKeySets } from './keys.ts';
import { isCloudInitTrue, normalizeUsers, parseAuthorizedKeysValue } from './users.ts';

const PASSWORD_HASH = /^\$(1|2a|2y|5|6)\$.+\$./;
const NAME_LINE = /^[ \t-]*"?(?:name|user)"?[ \t]*:[ \t]*["']?([a-z_][\w.-]*)["']?[ \t\r]*(?:#.*)?$/gim;

function listPasswords(config: CloudConfig): UserDataLogins['passwords'] {
  const { password, chpasswd } = config.data;
  const { users, list, expire = true }: Record<string, unknown> = isRecord(chpasswd) ? chpasswd : {};
  const expires = isCloudInitTrue(expire, false) && chpasswd !== UNKNOWN_PLACEHOLDER;
  const createEntry = (
    user: string | null,
    isHashed: boolean,
    ...path: (string | number)[]
  ): UserDataLogins['passwords'][number] => ({
    user,
    isExpired: expires && !isHashed,
    ...(expires && isHashed && { mayExpire: true as const }),
    location: config.locate(path),
  });
  const lines = typeof list === 'string' ? list.split('\n') : Array.isArray(list) ? list : [];
  const namedEntries = [
    ...(Array.isArray(users) ? users : []).flatMap((item, index) =>
      isRecord(item)
        ? [createEntry(String(item.name), (item.type ?? 'hash') === 'hash', 'chpasswd', 'users', index)]
        : [],
    ),
    ...lines.flatMap((line, index) => {
      const [, user, secret = ''] = /^([^:]+):(.*)/.exec(typeof line === 'string' ? line : '') ?? [];
      return user
        ? [createEntry(user, PASSWORD_HASH.test(secret) || secret === UNKNOWN_PLACEHOLDER, 'chpasswd', 'list', index)]
        : [];
    }),
  ];
  const isDefaultUserOnly = password && namedEntries.length === 0 && lines.length === 0;
  return isDefaultUserOnly ? [createEntry(null, PASSWORD_HASH.test(String(password)), 'password')] : namedEntries;
}

function collectSharedKeys(config: CloudConfig): KeySet {
  const { ssh_authorized_keys: keys, ssh_import_id: importIds } = config.data;
  const isList = Array.isArray(keys) || String(keys).includes(UNKNOWN_PLACEHOLDER);
  const keySet = isList ? parseAuthorizedKeysValue(config, keys, ['ssh_authorized_keys']) : createEmptyKeySet();
  return { ...keySet, isPartial: keySet.isPartial || Boolean(importIds) };
}

/**
 * Returns the location of a top-level ssh_authorized_keys value that makes cloud-init's ssh module fail before it
 * installs any key.
 */
function findSshModuleFailure({ data, locate }: CloudConfig): SourceLocation | undefined {
  const keys = data.ssh_authorized_keys;
  if (keys === null || typeof keys === 'boolean') return locate(['ssh_authorized_keys']);
  const index = Array.isArray(keys) ? keys.findIndex((key) => typeof key === 'object' && key !== null) : -1;
  return index < 0 ? undefined : locate(['ssh_authorized_keys', index]);
}

/** Reports a top-level ssh_authorized_keys that is not a list. Only an entry of `users` accepts a single key. */
function findIgnoredKeys(config: CloudConfig): DiscardedLogins[] {
  const value = config.data.ssh_authorized_keys;
  if (!value || Array.isArray(value) || String(value).includes(UNKNOWN_PLACEHOLDER)) return [];
  const keys = parseAuthorizedKeysValue(config, value, ['ssh_authorized_keys']);
  const reason = 'the top-level ssh_authorized_keys is not a list';
  return [{ reason, location: config.locate(['ssh_authorized_keys']), users: [], keys, allowsPasswordLogin: false }];
}

/**
 * Extracts the users and keys that a dropped part would have configured. Falls back to pattern matching when `text`
 * cannot be parsed.
 */
function extractLostLogins({ reason, location, text, intended }: DroppedPart): DiscardedLogins {
  if (intended) {
    const { users, defaultUser } = normalizeUsers(intended);
    const entries = [...users, ...(defaultUser ? [defaultUser] : [])];
    const changes = listConfigLoginChanges(intended);
    const intendedLogins = {
      users: [...entries.flatMap(({ name }) => name ?? []), ...listCreatedUsers(changes)],
      keys: mergeKeySets([collectSharedKeys(intended), ...entries.map(({ keys }) => keys), inferKeySet(changes)]),
      allowsPasswordLogin: isCloudInitTrue(intended.data.ssh_pwauth, true),
    };
    if (intendedLogins.users.length > 0 || intendedLogins.keys.location || intendedLogins.allowsPasswordLogin)
      return { reason, location, ...intendedLogins };
  }
  const changes = listScriptLoginChanges(parseShell(text));
  const listsKeys = /ssh[_-]authorized[_-]keys/.test(text.text);
  const literalKeys = {
    fingerprints: listKeyFingerprints(text.text),
    isPartial: listsKeys && text.text.includes(UNKNOWN_PLACEHOLDER),
    invalidKeys: [],
  };
  return {
    reason,
    location,
    users: [...[...text.text.matchAll(NAME_LINE)].map(([, name = '']) => name), ...listCreatedUsers(changes)],
    keys: mergeKeySets([literalKeys, listsKeys ? createEmptyKeySet() : inferKeySet(changes)]),
    allowsPasswordLogin: /ssh_pwauth|PasswordAuthentication/.test(text.text),
  };
}

function listCreatedUsers(changes: LoginChange[]): string[] {
  return changes.flatMap(({ kind, user }) => (kind === 'user' && user ? [user] : []));
}

function inferKeySet(changes: LoginChange[]): KeySet {
  return { ...createEmptyKeySet(), isPartial: changes.some(({ kind }) => kind === 'keys') };
}

export function analyzeUserDataLogins({
  config,
  scripts,
  droppedParts,
  unread,
  location,
}: ParsedUserData): UserDataLogins {
  const { data } = config;
  const users = normalizeUsers(config);
  const names = [...users.users, users.defaultUser].map((entry) => entry?.name ?? '');
  const isPartial =
    unread !== undefined || [...Object.keys(data), ...names].some((name) => name.includes(UNKNOWN_PLACEHOLDER));
  // With unknown lines, a list may only appear to be empty.
  const failureLocation = isPartial ? undefined : findSshModuleFailure(config);
  return {
    ...users,
    sharedKeys: collectSharedKeys(config),
    ...(!isCloudInitTrue(data.allow_public_ssh_keys ?? true, true) && {
      keyPairDisabledLocation: config.locate(['allow_public_ssh_keys']),
    }),
    ...(failureLocation && {
      sharedKeys: {
        ...createEmptyKeySet(),
        isPartial: Boolean(data.ssh_import_id),
        invalidKeys: [{ issue: 'not-a-list-of-text', location: failureLocation }],
      },
      keyPairDisabledLocation: failureLocation,
    }),
    isRootEnabled: !isCloudInitTrue(data.disable_root ?? true, false),
    allowsPasswordLogin: isCloudInitTrue(data.ssh_pwauth, true),
    passwords: listPasswords(config),
    changes: [
      ...(isPartial ? [{ kind: 'anything' as const, location }] : []),
      ...listConfigLoginChanges(config),
      ...scripts.flatMap(({ text }) => listScriptLoginChanges(parseShell(text))),
    ],
    discardedLogins: [
      ...droppedParts.map((part) => ({
        ...extractLostLogins(part),
        ...(part.issue.isToleratedByAmazonLinux2 && { isToleratedByAmazonLinux2: true as const }),
      })),
      ...findIgnoredKeys(config),
    ],
    ...(isPartial && { isPartial: true }),
  };
}
