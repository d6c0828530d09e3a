import type { RuleContext } from '../../../engine/rule-context.ts';
import { getKnownValue, isMissing } from '../../../model/fact.ts';
import { detectOperatingSystem } from '../../../model/images.ts';
import type { LocalKey } from '../../../model/probe.ts';
import { CURRENT_USER } from '../../../model/unmodeled-writes.ts';
import type { AccessChange, HostChanges } from '../../../model/user-data-commands.ts';
import { hasOpaqueUserData, type Lockout, resolveLockoutUser } from './lockout.ts';

function checkPowerOff(changes: AccessChange[], { iac }: RuleContext): Lockout[] {
  const change = changes.find(({ action, isCertain }) => action === 'powers-off' && isCertain);
  // The state of an existing instance is known, so this applies only in preflight.
  if (!change || !iac?.isPreflight) return [];
  const manualFix = 'Power the host off last, with `sudo shutdown -h +1`.';
  return [
    {
      id: 'power-off',
      change,
      isDefinite: false,
      cause: 'powers the host off',
      manualFix,
      unless: 'something starts the host again',
    },
  ];
}

function checkHostsDeny(changes: AccessChange[], { instance }: RuleContext): Lockout[] {
  const change = changes.find(({ action, isCertain }) => action === 'denies-hosts' && isCertain);
  // Distributions that use dnf build sshd without TCP wrappers.
  const isIgnored = detectOperatingSystem(getKnownValue(instance?.image))?.packageManagers.includes('dnf');
  if (!change || isIgnored || changes.some(({ action }) => action === 'edits-hosts')) return [];
  const manualFix = 'Allow your IP address in /etc/hosts.allow, as in `sshd: 203.0.113.7`.';
  const unless = '/etc/hosts.allow allows it, or sshd is built without TCP wrappers';
  return [
    {
      id: 'hosts-deny',
      change,
      isDefinite: false,
      cause: 'denies every address in /etc/hosts.deny',
      manualFix,
      unless,
    },
  ];
}

function checkReplacedKeys(changes: AccessChange[], user: string, { target }: RuleContext): Lockout[] {
  const change = changes.findLast(
    (candidate) =>
      candidate.action === 'edits-keys' ||
      (candidate.action === 'replaces-keys' &&
        (!candidate.user || candidate.user === CURRENT_USER ? 'root' : candidate.user) === user),
  );
  if (change?.action !== 'replaces-keys' || !change.isCertain || target.login?.password) return [];
  const keys = getKnownValue(target.keys) ?? [];
  const mayRemainAuthorized = ({ fingerprint, generatedKey }: LocalKey): boolean =>
    isMissing(fingerprint) ? !generatedKey : change.fingerprints.includes(fingerprint);
  if (change.fingerprints.length > 0 && (keys.length === 0 || keys.some(mayRemainAuthorized))) return [];
  const cause = `overwrites the authorized_keys of ${user} without this connection's key`;
  return [
    {
      id: 'replaced-keys',
      change,
      isDefinite: false,
      cause,
      manualFix: 'Append to the file, with >>.',
      unless: 'sshd finds the key elsewhere',
    },
  ];
}

function checkMissingShell(changes: AccessChange[], user: string, context: RuleContext): Lockout[] {
  const change = changes.findLast((candidate) => candidate.action === 'sets-shell' && candidate.user === user);
  if (change?.action !== 'sets-shell' || !change.isCertain || !change.shell) return [];
  const { shell } = change;
  const isInstalled = changes.some((candidate) => candidate.action === 'installs-shell' && candidate.shell === shell);
  if (isInstalled || hasOpaqueUserData(context) || !detectOperatingSystem(getKnownValue(context.instance?.image)))
    return [];
  const cause = `sets the login shell of ${user} to ${shell}, which is not installed in the stock AMI`;
  const manualFix = `Install ${shell} too, or use /bin/bash.`;
  return [
    {
      id: `missing-shell:${shell}`,
      change,
      isDefinite: false,
      cause,
      manualFix,
      unless: `something else installs ${shell}`,
    },
  ];
}

/** Finds the lockouts that are caused by neither the firewall nor sshd's configuration. */
export function findAccessLockouts({ access }: HostChanges, context: RuleContext): Lockout[] {
  const user = resolveLockoutUser(context);
  return [
    ...checkPowerOff(access, context),
    ...checkHostsDeny(access, context),
    ...(user ? [...checkReplacedKeys(access, user, context), ...checkMissingShell(access, user, context)] : []),
  ];
}
