import type { RawFinding } from '../../engine/finding.ts';
import { findLoginChange, getInstanceLogins, mayInstallKey } from '../../engine/login/accounts.ts';
import { getInstanceDefaultUser } from '../../engine/login/user.ts';
import type { RuleContext } from '../../engine/rule-context.ts';
import { getKnownValue, isMissing } from '../../model/fact.ts';
import { stripInstanceKeys } from '../../model/iac.ts';
import type { ConfiguredLogin } from '../../model/login.ts';
import type { LoginChange } from '../../model/user-data-logins.ts';
import { formatSourceLocation } from '../../model/value-origin.ts';

export interface LoginContext extends RuleContext {
  login: ConfiguredLogin;
}

/** A login finding. `contextPatch` applies its fix to the context, so that the rules can verify the fix. */
export type LoginFinding = RawFinding & { contextPatch?: Partial<LoginContext> };

export type LoginRule = (context: LoginContext) => LoginFinding | undefined;

export interface LoginCertainty {
  severity: RawFinding['severity'];
  /** The condition under which the login still works, as a clause that follows "unless". */
  unless?: string;
}

/**
 * Assesses how certain it is that the instance has only the users and keys of a stock AMI and its cloud-config.
 * `requirement` describes what the login needs. `changeKinds` lists the user data changes that could provide it; by
 * default, any change could.
 */
export function evaluateLoginCertainty(
  { instance, login }: LoginContext,
  requirement: string,
  changeKinds?: LoginChange['kind'][],
): LoginCertainty {
  if (!instance || isMissing(getInstanceDefaultUser(instance)))
    return { severity: 'note', unless: `the AMI has ${requirement}` };
  const createWarning = (unless: string): LoginCertainty => ({ severity: 'warning', unless });
  const logins = getInstanceLogins(instance);
  const change =
    logins && findLoginChange(logins, changeKinds && (getKnownValue(login.user.value) ?? undefined), changeKinds);
  if (change || (instance.userData && !logins)) {
    const locationSuffix = change?.location ? ` at ${formatSourceLocation(change.location)}` : '';
    return createWarning(`the user data${locationSuffix} sets up ${requirement}`);
  }
  const { earlierProvisioner } = login;
  if (earlierProvisioner)
    return createWarning(`the provisioner at ${formatSourceLocation(earlierProvisioner)} sets up ${requirement}`);
  return instance.launch?.isNew
    ? { severity: 'error' }
    : createWarning(`someone has set up ${requirement} since launch`);
}

/** Checks whether a known command, unlike an installer or an unknown value, sets up logins as `user`. */
export function isUserSetUp({ instance, login }: LoginContext, user: string): boolean {
  const changes = getInstanceLogins(instance)?.changes ?? [];
  const isEnabledBy = (change: LoginChange): boolean =>
    user === 'root'
      ? change.kind === 'keys' && (change.user ?? user) === user
      : change.kind === 'user' && change.user === user;
  return login.earlierProvisioner?.createsUser === true || changes.some(isEnabledBy);
}

function receivesNewKey({ instance, login }: LoginContext): boolean {
  return login.newKeyRecipients?.instances.includes(stripInstanceKeys(instance?.id ?? '')) ?? false;
}

/** Checks whether a known command, unlike an installer or an unknown value, installs a key for the login's user. */
export function isKeySetUp(context: LoginContext): boolean {
  const { instance, login, target } = context;
  const user = getKnownValue(login.user.value);
  const change = getInstanceLogins(instance)?.changes.find(
    (candidate) =>
      (!user || (candidate.user ?? user) === user) && mayInstallKey(candidate, getKnownValue(target.keys) ?? []),
  );
  return login.earlierProvisioner?.installsKey === true || change !== undefined || receivesNewKey(context);
}

/**
 * Opaque code does not cancel a known mismatch. Turns the warning in `certainty`, which allows `ok`, into an undecided
 * finding unless `isSetUp` says that a known command resolves the mismatch.
 */
export function requireKnownSetup(certainty: LoginCertainty, isSetUp: boolean): LoginCertainty {
  return certainty.severity === 'warning' && !isSetUp ? { ...certainty, severity: 'undecided' } : certainty;
}

/** Checks whether this apply generates the connection's key, and only `key_name` could deliver it to the instance. */
export function needsKeyPair(context: LoginContext): boolean {
  const { newKeyRecipients, earlierProvisioner, password, hasCertificate } = context.login;
  if (!context.instance || !newKeyRecipients || earlierProvisioner || password || hasCertificate) return false;
  return !receivesNewKey(context);
}

/** Assesses how certain it is that a key other than that of the key pair is not installed. */
export function evaluateKeyCertainty(context: LoginContext, requirement: string): LoginCertainty {
  if (needsKeyPair(context)) return { severity: 'error' };
  const certainty = evaluateLoginCertainty(context, requirement);
  // A custom AMI may have a key built in, but an instance that relies on one has no use for a key pair.
  const isContradicted = certainty.severity === 'note' && context.instance?.keyName !== null;
  return requireKnownSetup(isContradicted ? { ...certainty, severity: 'warning' } : certainty, isKeySetUp(context));
}

/** Returns the connection argument `name` for this hop, so that a fix for the bastion does not affect the target. */
export function getHopArgumentName({ hop }: ConfiguredLogin, name: string): string {
  return hop === 'bastion' ? `bastion_${name}` : name;
}

/** Returns `address` relative to `module`, or `undefined` if the resource is in another module. */
export function toModuleRelativeAddress(module: string, address: string | undefined): string | undefined {
  const prefix = module && `${module}.`;
  const relativeAddress = address?.startsWith(prefix) ? address.slice(prefix.length) : undefined;
  return relativeAddress?.startsWith('module.') ? undefined : relativeAddress;
}

/** `unless` is a clause that follows "unless". It is absent when the failure is certain. */
export interface FailureCaveat {
  unless?: string;
}

export function formatLoginOutcome(
  { unless }: FailureCaveat,
  consequence: string = 'Every login attempt is denied',
): string {
  return `${consequence}${unless ? `, unless ${unless}` : ''}.`;
}
