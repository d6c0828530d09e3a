import { createManualFix, defineFinding, defineFindings, type RawFinding } from '../../../engine/finding.ts';
import { classifySymptom } from '../../../engine/observation.ts';
import type { RuleContext } from '../../../engine/rule-context.ts';
import { SSH_PORT } from '../../../model/defaults.ts';
import { getKnownValue } from '../../../model/fact.ts';
import { detectOperatingSystem } from '../../../model/images.ts';
import type { UnmodeledWrite } from '../../../model/unmodeled-writes.ts';
import { type AccessChange, concatHostChanges, type HostChanges } from '../../../model/user-data-commands.ts';
import { deduplicateBy } from '../../../util/collections.ts';
import { findAccessLockouts } from './access.ts';
import { findFirewallLockouts } from './firewall.ts';
import type { Lockout } from './lockout.ts';
import {
  findSshdLoginLockouts,
  findSshdPortLockouts,
  findSshdSettings,
  findSshdStopLockouts,
  listSshdSettingValues,
} from './sshd.ts';
import { assumeWorstCase, listRelevantWrites } from './unmodeled.ts';

const AREA_CHECKS: Record<UnmodeledWrite['area'], string> = {
  sshd: 'that sshd still accepts the login (`sshd -T -C user=USER` prints its settings)',
  pam: 'that PAM still accepts the login account',
  account: 'that the login account can still log in',
  keys: "that sshd can still read the connection's key in authorized_keys",
  firewall: 'that the firewall still accepts the SSH port',
};

export const lockoutFindings = defineFindings({
  'user-data-shuts-ssh-out': defineFinding<{ origin: string; cause: string; isDefinite: boolean; unless?: string }>({
    layer: 'user-data',
    severity: 'error',
    formatSummary: ({ origin, cause }) => `${origin} ${cause}.`,
    formatMessage: ({ origin, cause, isDefinite, unless }) => {
      const timing =
        isDefinite || unless
          ? 'Once that has run'
          : 'While that is in effect, which may be only before or after a restart';
      return `${origin} ${cause}. ${timing}, new SSH connections fail${unless ? `, unless ${unless}` : ''}.`;
    },
  }),
  'ssh-change-unmodeled': defineFinding<{ origin: string } & Pick<UnmodeledWrite, 'area' | 'description'>>({
    layer: 'user-data',
    severity: 'warning',
    formatSummary: ({ origin, description }) => `${origin} ${description}, which may block SSH.`,
    formatMessage: ({ origin, description }) =>
      `${origin} ${description}. The effect is not modeled: once that has run, new SSH connections may fail.`,
    createFix: ({ area }) =>
      createManualFix(
        `Make this change in the last provisioner, or check ${AREA_CHECKS[area]} and ignore this finding.`,
      ),
  }),
});

/**
 * Finds the lockouts of an instance that no provisioner connects to, using the port that `changes` configure for sshd.
 */
function findLockoutsWithoutConnection(changes: HostChanges, context: RuleContext): Lockout[] {
  const ports = findSshdSettings(changes, 'port');
  const port = ports && Number(listSshdSettingValues(ports)[0] ?? SSH_PORT);
  return [...(port ? findFirewallLockouts(changes, port, context) : []), ...findSshdStopLockouts(changes)];
}

function findLockouts(changes: HostChanges, context: RuleContext): Lockout[] {
  if (context.target.connection?.role === 'described') return findLockoutsWithoutConnection(changes, context);
  const port = context.target.port.value;
  return [
    ...findFirewallLockouts(changes, port, context),
    ...findSshdStopLockouts(changes),
    ...findSshdPortLockouts(changes, port, context),
    ...findSshdLoginLockouts(changes, context),
    ...findAccessLockouts(changes, context),
  ];
}

/** Finds the lockouts that `changes` cause, followed by those that they cause only in the worst case. */
function findPossibleLockouts(changes: HostChanges, context: RuleContext): Lockout[] {
  const lockouts = findLockouts(changes, context);
  if (!context.iac?.isPreflight || context.target.connection?.role === 'described') return lockouts;
  const worstCaseLockouts = findLockouts(assumeWorstCase(changes, context), context)
    .filter(({ id }) => !lockouts.some((lockout) => lockout.id === id))
    .map((lockout) => ({
      ...lockout,
      isDefinite: false,
      uncertainCause: lockout.uncertainCause ?? lockout.cause,
      unless: lockout.unless ?? 'that command is skipped, or a change that is not modeled allows them',
    }));
  return [...lockouts, ...worstCaseLockouts];
}

/** `uncertainSeverity` applies to a lockout that is not definite. */
function createLockoutFinding(
  lockout: Lockout,
  origin: string,
  { iac, target }: RuleContext,
  uncertainSeverity: 'warning' | 'undecided' = 'warning',
): RawFinding {
  const { change, isDefinite, unless } = lockout;
  const cause = lockout.uncertainCause ?? lockout.cause;
  // A running instance may have changed since its first boot, so only preflight reports an error.
  const isDowngraded = !iac?.isPreflight || target.connection?.downgradeReason;
  const severity = isDowngraded ? 'warning' : isDefinite ? 'error' : uncertainSeverity;
  const details = { severity, location: change.location, fix: createManualFix(lockout.manualFix) } as const;
  return lockoutFindings.create('user-data-shuts-ssh-out', { origin, cause, isDefinite, unless }, details);
}

/** Reports the unmodeled writes in `changes`, except in an area where one of `lockouts` is already reported. */
function checkUnmodeledWrites(
  changes: AccessChange[],
  lockouts: Lockout[],
  origin: string,
  context: RuleContext,
): RawFinding[] {
  const hasFirewallLockout = lockouts.some(({ change }) => 'tool' in change);
  return listRelevantWrites(changes, context)
    .filter(({ area }) => area !== 'firewall' || !hasFirewallLockout)
    .map(({ description, area, location }) =>
      lockoutFindings.create('ssh-change-unmodeled', { origin, description, area }, { location }),
    );
}

/** Reports the user data's `changes` that block the connection in `context`, or may block it. */
export function checkUserDataLockouts(changes: HostChanges, context: RuleContext): RawFinding[] {
  if (classifySymptom(context.target.probe) === 'connected') return [];
  const origin = 'The user data';
  const lockouts = findPossibleLockouts(changes, context);
  return [
    ...lockouts.map((lockout) => createLockoutFinding(lockout, origin, context)),
    ...checkUnmodeledWrites(changes.access, lockouts, origin, context),
  ];
}

/** Checks whether `lockout` is a setting that sshd has not loaded, because nothing restarts sshd or the host. */
function isPendingSetting({ change }: Lockout, { sshd, reboots }: HostChanges): boolean {
  return 'keyword' in change && reboots.length === 0 && sshd.every(({ action }) => action !== 'start');
}

/**
 * Reports each lockout and unmodeled write in `changesByConnection` once, unless the user data already causes it. A
 * provisioner ends before the next one connects, so whatever is not definite makes the verdict `unknown`.
 */
export function checkProvisionerLockouts(changesByConnection: HostChanges[], context: RuleContext): RawFinding[] {
  if (changesByConnection.length === 0) return [];
  const { instance, target } = context;
  const origin = 'An earlier provisioner';
  const userData = getKnownValue(instance?.userData);
  const bootChanges = userData?.commands ?? concatHostChanges([]);
  const bootLockouts = findPossibleLockouts(bootChanges, context);
  const isHostFullyKnown =
    instance?.launch?.isNew &&
    detectOperatingSystem(getKnownValue(instance.image)) &&
    (instance.userData === null || (userData && !userData.unreadReason));
  const isCausedAtBoot = ({ id, uncertainCause }: Lockout): boolean =>
    bootLockouts.some((bootLockout) => bootLockout.id === id && (uncertainCause || !bootLockout.uncertainCause));
  const entries = changesByConnection.flatMap((changes) => {
    const unless = changes.hasOpaqueCode
      ? 'a script that could not be analyzed allows them'
      : !isHostFullyKnown && 'existing settings on the host allow them';
    return findPossibleLockouts(concatHostChanges([bootChanges, changes]), context)
      .filter((lockout) => !isCausedAtBoot(lockout))
      .map((lockout) => ({
        lockout: unless && !lockout.uncertainCause ? { ...lockout, isDefinite: false, unless } : lockout,
        isPending: isPendingSetting(lockout, changes),
      }));
  });
  const uniqueEntries = deduplicateBy(
    entries,
    ({ lockout }) => `${lockout.id} ${lockout.uncertainCause !== undefined}`,
  );
  const writeFindings = checkUnmodeledWrites(
    changesByConnection.flatMap(({ access }) => access),
    entries.map(({ lockout }) => lockout),
    origin,
    context,
  );
  const writeSeverity = target.connection?.downgradeReason ? 'warning' : 'undecided';
  return [
    ...uniqueEntries.map(({ lockout, isPending }) =>
      createLockoutFinding(lockout, origin, context, isPending ? 'warning' : 'undecided'),
    ),
    ...writeFindings.map((finding): RawFinding => ({ ...finding, severity: writeSeverity })),
  ].map((finding) => ({ ...finding, layer: 'script' }));
}
