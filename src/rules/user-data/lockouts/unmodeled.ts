import type { RuleContext } from '../../../engine/rule-context.ts';
import { containsCidr, normalizeCidr } from '../../../model/address.ts';
import { getSourceCidr } from '../../../model/evidence.ts';
import { getKnownValue } from '../../../model/fact.ts';
import { detectOperatingSystem } from '../../../model/images.ts';
import type { PortSet } from '../../../model/ports.ts';
import { CURRENT_USER, type UnmodeledScope } from '../../../model/unmodeled-writes.ts';
import type { AccessChange, CommandEffect, HostChanges } from '../../../model/user-data-commands.ts';
import { deduplicateBy } from '../../../util/collections.ts';
import { listKnownUserGroups, resolveLockoutUser } from './lockout.ts';
import { mayMatchPattern } from './sshd.ts';

type UnmodeledChange = Extract<AccessChange, { action: 'unmodeled' }>;

/** Checks whether `cidr` overlaps the client's address. Returns `undefined` if the host may see another address. */
function overlapsSource(cidr: string, { target }: RuleContext): boolean | undefined {
  const ruleCidr = normalizeCidr(cidr);
  const sourceCidr = getSourceCidr(getKnownValue(target.source)?.value);
  if (!ruleCidr || !sourceCidr || target.destination?.kind !== 'public') return undefined;
  return containsCidr(ruleCidr, sourceCidr) || containsCidr(sourceCidr, ruleCidr);
}

/**
 * Returns `changes` as they are if every conditional command runs and no unknown edit reverts a setting, without the
 * firewall rules that allow only other clients.
 */
export function assumeWorstCase(changes: HostChanges, context: RuleContext): HostChanges {
  const assumeRun = <Change extends CommandEffect>(change: Change): Change =>
    change.isCertain || change.isSpeculative ? change : { ...change, isCertain: true };
  return {
    firewall: changes.firewall
      .filter(({ sourceCidr }) => !sourceCidr || overlapsSource(sourceCidr, context) !== false)
      .map(assumeRun),
    sshd: changes.sshd
      .filter(({ action }) => action !== 'unknown-edit')
      // Stopping sshd before a reboot makes the next connection wait for that reboot.
      .map((change) => (change.action === 'stop' && changes.reboots.length > 0 ? change : assumeRun(change))),
    reboots: changes.reboots,
    // A conditional power-off is an error handler.
    access: changes.access.map((change) => (change.action === 'powers-off' ? change : assumeRun(change))),
  };
}

/** Checks a pattern list, where `!` negates a pattern, against `names`. */
function matchesPatterns(patterns: string[], names: string[]): boolean {
  // Provisioners resolve `CURRENT_USER`, and user data runs as root.
  const isMatch = (pattern: string): boolean =>
    names.some((name) => mayMatchPattern(pattern === CURRENT_USER ? 'root' : pattern, name));
  return patterns.some(isMatch) && !patterns.some((pattern) => pattern.startsWith('!') && isMatch(pattern.slice(1)));
}

function isInScope(scope: UnmodeledScope, context: RuleContext): boolean {
  const { target, instance } = context;
  const { users, groups, exemptUser, connectionKind, ports, acceptedPorts, sourceCidr, isToleratedByDebian } = scope;
  const user = resolveLockoutUser(context);
  const hasPassword = Boolean(target.login?.password);
  const kinds = { key: !hasPassword, password: hasPassword, jump: Boolean(target.isJump), session: !target.isJump };
  const hasPort = (portSet: PortSet): boolean =>
    portSet.some(({ from, to }) => from <= target.port.value && target.port.value <= to);
  const isDebian = detectOperatingSystem(getKnownValue(instance?.image))?.packageManagers[0] === 'apt';
  return (
    (!connectionKind || kinds[connectionKind]) &&
    (!users || (user !== undefined && matchesPatterns(users, [user]))) &&
    (!groups || (user !== undefined && matchesPatterns(groups, listKnownUserGroups(user, context)))) &&
    (!exemptUser || exemptUser !== user) &&
    (!ports || hasPort(ports)) &&
    !hasPort(acceptedPorts ?? []) &&
    (!sourceCidr || overlapsSource(sourceCidr, context) === true) &&
    !(isToleratedByDebian && isDebian)
  );
}

/** Lists the unmodeled writes in `changes` that can affect the connection in `context`, the first of each kind. */
export function listRelevantWrites(changes: AccessChange[], context: RuleContext): UnmodeledChange[] {
  if (!context.iac?.isPreflight || context.target.connection?.role === 'described') return [];
  const writes = changes
    .filter((change) => change.action === 'unmodeled')
    .filter((change) => !change.isSpeculative && isInScope(change, context));
  return deduplicateBy(writes, ({ description }) => description);
}
