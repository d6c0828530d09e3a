import { getRequestedUser, resolveLoginUser } from '../../../engine/login/user.ts';
import type { RuleContext } from '../../../engine/rule-context.ts';
import { getKnownValue } from '../../../model/fact.ts';
import { UNKNOWN_PLACEHOLDER } from '../../../model/located-text.ts';
import type { CommandEffect, HostChanges } from '../../../model/user-data-commands.ts';

/** A change to the host that blocks SSH connections. */
export interface Lockout {
  /** Equal for two lockouts of a connection that have the same cause. */
  id: string;
  change: CommandEffect;
  isDefinite: boolean;
  /** Completes "The user data …". */
  cause: string;
  /** Replaces `cause` if a command that could not be parsed may undo the change. */
  uncertainCause?: string;
  manualFix: string;
  /** Completes "unless …". */
  unless?: string;
}

/** The groups that the default user belongs to on at least one stock image. */
const DEFAULT_GROUPS = 'adm audio cdrom dialout dip floppy lxd netdev plugdev sudo systemd-journal users video wheel';

export function resolveLockoutUser({ target, instance }: RuleContext): string | undefined {
  return getRequestedUser(target)?.value ?? getKnownValue(resolveLoginUser(target, instance))?.value;
}

/** Checks whether the user data runs code that cannot be inspected, which may install or configure anything. */
export function hasOpaqueUserData({ instance }: RuleContext): boolean {
  return getKnownValue(instance?.userData)?.logins?.changes.some(({ kind }) => kind === 'anything') ?? false;
}

/** Lists the groups that the AMI or the `users` of a cloud-config may put `user` in. */
export function listKnownUserGroups(user: string, { instance }: RuleContext): string[] {
  const { users = [], defaultUser } = getKnownValue(instance?.userData)?.logins ?? {};
  const entries = [...users.filter(({ name }) => name === user), ...(defaultUser ? [defaultUser] : [])];
  const configuredGroups = entries.flatMap(({ groups, primaryGroup = user }) => [...groups, primaryGroup]);
  return [user, ...configuredGroups, ...DEFAULT_GROUPS.split(' ')];
}

/** Lists every group that `user` may belong to, or returns `undefined` if that may be any group. */
export function listPossibleUserGroups(
  user: string,
  { access }: HostChanges,
  context: RuleContext,
): string[] | undefined {
  if (hasOpaqueUserData(context) || access.some(({ action }) => action === 'joins-groups')) return undefined;
  const groups = listKnownUserGroups(user, context);
  return groups.some((group) => group.includes(UNKNOWN_PLACEHOLDER)) ? undefined : groups;
}
