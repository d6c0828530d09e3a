import { defineFinding, defineFindings, type RawFinding } from '../../engine/finding.ts';
import { formatHclBlock } from '../../engine/fix/hcl.ts';
import { getInstanceLogins } from '../../engine/login/accounts.ts';
import { matchKey } from '../../engine/login/key.ts';
import { getInstanceDefaultUser, isImageLoginUser } from '../../engine/login/user.ts';
import { createConnectionAssignment } from '../../model/assignment.ts';
import { formatMissingReason, getKnownValue, isMissing } from '../../model/fact.ts';
import {
  evaluateLoginCertainty,
  type FailureCaveat,
  formatLoginOutcome,
  getHopArgumentName,
  isKeySetUp,
  isUserSetUp,
  type LoginCertainty,
  type LoginContext,
  type LoginFinding,
  type LoginRule,
  needsKeyPair,
  requireKnownSetup,
} from './certainty.ts';
import {
  checkCredentialPresence,
  checkKeyInstalled,
  checkPasswordOnlyLogin,
  checkPrivateKeyFormat,
} from './credentials.ts';
import { createConnectionBlockFix } from './fixes.ts';
import { checkUserPlausibility } from './implausible-user.ts';
import { loginPredictionFindings } from './prediction.ts';
import { evaluateUserDataAccess, type UserDataAccess } from './user-data.ts';
import { createLoginBlockerFinding, type LoginBlocker, RESOLVING_CHANGE_KINDS } from './user-data-blockers.ts';

export const configuredLoginFindings = defineFindings({
  'metadata-unknown': defineFinding<{ instance: string; reason: string }>({
    layer: 'auth',
    severity: 'note',
    metadata: { isSkippedCheck: true },
    formatSummary: ({ instance }) => `The http_endpoint of ${instance} is unknown.`,
    formatMessage: ({ instance, reason }) =>
      `Cannot determine the http_endpoint of ${instance}: ${reason}. If it is "disabled", the instance never receives its key.`,
  }),
  'connection-user-root': defineFinding<{ expected: string; family: string } & FailureCaveat>({
    layer: 'auth',
    severity: 'error',
    formatSummary: ({ expected }) =>
      `The connection block sets no user, so Terraform logs in as root, not ${expected}.`,
    formatMessage: (args) =>
      `The connection block sets no user, so Terraform logs in as root, but ${args.family} AMIs allow only ${args.expected}. ${formatLoginOutcome(args, 'The provisioner fails')}`,
  }),
  'connection-user-wrong': defineFinding<{ user: string; expected: string; family: string } & FailureCaveat>({
    layer: 'auth',
    severity: 'error',
    formatSummary: ({ user, expected }) => `The AMI's default user is ${expected}, not ${user}.`,
    formatMessage: (args) =>
      `The connection logs in as ${args.user}, but ${args.family} AMIs install the key for ${args.expected}. ${formatLoginOutcome(args, 'The provisioner fails')}`,
  }),
  'metadata-disabled': defineFinding<{ instance: string } & FailureCaveat>({
    layer: 'auth',
    severity: 'error',
    formatSummary: ({ instance }) => `The metadata endpoint of ${instance} is disabled, so its key is never installed.`,
    formatMessage: (args) =>
      `${args.instance} has http_endpoint = "disabled". The key pair and the user data reach an instance only through the metadata endpoint. ${formatLoginOutcome(args)}`,
  }),
  'host-key-pin-type': defineFinding<{ type: string } & FailureCaveat>({
    layer: 'host-key',
    severity: 'warning',
    formatSummary: ({ type }) => `host_key pins an ${type} key, but Terraform requests ECDSA first.`,
    formatMessage: (args) =>
      `host_key pins an ${args.type} key, but Terraform requests the server's ECDSA key first, regardless of the pin. ${formatLoginOutcome(args, 'It fails with "knownhosts: key mismatch"')}`,
  }),
  'host-key-pin-not-installed': defineFinding<{ instance: string }>({
    layer: 'host-key',
    severity: 'error',
    formatSummary: ({ instance }) => `host_key pins a key that ${instance} will not have.`,
    formatMessage: ({ instance }) =>
      `${instance} generates new host keys at first boot, and nothing installs the one that host_key pins. Terraform fails with "knownhosts: key mismatch".`,
  }),
  'host-key-pin-bastion': defineFinding<Record<string, never>>({
    layer: 'host-key',
    severity: 'warning',
    formatSummary: () => "The bastion is checked against the target's host_key.",
    formatMessage: () =>
      'The bastion is also checked against host_key: only Terraform 1.16 and later honor bastion_host_key. On earlier versions the first hop fails, unless both hosts have the same host key.',
  }),
});

function checkConnectionUser(context: LoginContext): LoginFinding | undefined {
  const { login, instance } = context;
  const { value, location } = login.user;
  if (!instance) return undefined;
  if (isMissing(value))
    return loginPredictionFindings.create(
      'user-not-compared',
      { reason: formatMissingReason(value), isConnectionUser: true },
      { location, missingFact: value },
    );
  const image = getInstanceDefaultUser(instance);
  const user = value ?? 'root';
  if (isMissing(image)) {
    const implausibleUserFinding = checkUserPlausibility(context, user);
    if (implausibleUserFinding) return implausibleUserFinding;
    const reason = `${formatMissingReason(image)}${value === null ? '; the connection block sets no user, so Terraform logs in as root' : ''}`;
    return loginPredictionFindings.create('user-not-compared', { reason }, { location, missingFact: image });
  }
  const isImageUser = isImageLoginUser(user, image);
  if (isImageUser && value !== null) return undefined;
  const { severity, unless }: LoginCertainty = isImageUser
    ? { severity: 'warning', unless: 'this is one of the releases that allow root logins' }
    : requireKnownSetup(
        evaluateLoginCertainty(
          context,
          `logins as ${user}`,
          user === 'root' ? undefined : RESOLVING_CHANGE_KINDS['user-not-created'],
        ),
        isUserSetUp(context, user),
      );
  const userArgument = context.iac?.tool?.terms?.userArgument;
  const summary = userArgument ? `Set ${userArgument} to "${image.user}".` : `Log in as ${image.user}.`;
  const name = getHopArgumentName(login, 'user');
  // Otherwise the configured user may be intended.
  const isCertain = severity === 'error';
  const assignment = isCertain
    ? createConnectionAssignment(
        context.target.connection,
        userArgument && login.hop === 'host' ? userArgument : name,
        { kind: 'constant', value: image.user },
      )
    : undefined;
  const fix = { ...createConnectionBlockFix(summary, { [name]: image.user }), ...(assignment && { assignment }) };
  const args = { expected: image.user, family: image.family, unless };
  const details = { severity, location, fix };
  return {
    ...(value === null
      ? configuredLoginFindings.create('connection-user-root', args, details)
      : configuredLoginFindings.create('connection-user-wrong', { user, ...args }, details)),
    contextPatch: { login: { ...login, user: { ...login.user, value: image.user } } },
  };
}

function checkMetadataEndpoint(context: LoginContext): LoginFinding | undefined {
  const { instance } = context;
  const location = instance?.launch?.metadataLocation ?? instance?.location;
  // An instance from a data source has no such argument, and received its key at its original launch.
  if (instance?.launch && isMissing(instance.metadataEndpoint)) {
    return configuredLoginFindings.create(
      'metadata-unknown',
      { instance: instance.id, reason: formatMissingReason(instance.metadataEndpoint) },
      { location, missingFact: instance.metadataEndpoint },
    );
  }
  if (instance?.metadataEndpoint !== 'disabled') return undefined;
  // User data also comes from the metadata endpoint, so it cannot install the key instead.
  const { severity, unless } = evaluateLoginCertainty(
    { ...context, instance: { ...instance, userData: null } },
    'the key',
  );
  const fix = {
    summary: 'Enable the endpoint. http_tokens = "required" restricts it to IMDSv2.',
    commands: [],
    terraform: formatHclBlock('metadata_options', { http_endpoint: 'enabled', http_tokens: 'required' }),
  };
  const details = { severity, fix, resource: instance.id, location };
  return {
    ...configuredLoginFindings.create('metadata-disabled', { instance: instance.id, unless }, details),
    contextPatch: { instance: { ...instance, metadataEndpoint: 'enabled' } },
  };
}

function checkHostKeyPin(context: LoginContext): LoginFinding | undefined {
  const { login, instance } = context;
  if (!login.hostKey) return undefined;
  const { location } = login.hostKey;
  const createUnpinFix = (summary: string): Pick<LoginFinding, 'fix' | 'contextPatch'> => ({
    fix: createConnectionBlockFix(`${summary} Without host_key, Terraform accepts any server.`, {
      host_key: { hcl: 'null' },
    }),
    contextPatch: { login: { ...login, hostKey: null } },
  });
  if (login.hop === 'bastion') {
    const rawFinding = configuredLoginFindings.create('host-key-pin-bastion', {}, { location });
    return {
      ...rawFinding,
      ...createUnpinFix('Set bastion_host_key and use Terraform 1.16 or later, or remove host_key.'),
    };
  }
  const type = getKnownValue(login.hostKey.type);
  if (!type) return undefined;
  const { severity } = evaluateLoginCertainty(context, 'that key');
  const unpinFix = createUnpinFix('Pin an ECDSA host key that the user data installs (ssh_keys), or remove host_key.');
  if (instance && severity === 'error') {
    return {
      ...configuredLoginFindings.create('host-key-pin-not-installed', { instance: instance.id }, { location }),
      ...unpinFix,
    };
  }
  if (type.startsWith('ecdsa')) return undefined;
  const args = { type, unless: 'the server has no host key that Terraform prefers' };
  return { ...configuredLoginFindings.create('host-key-pin-type', args, { severity, location }), ...unpinFix };
}

function evaluateConnectionAccess({ login, instance, target }: LoginContext): UserDataAccess | undefined {
  const { user, privateKey, password, agent, hasCertificate } = login;
  if (isMissing(user.value) || hasCertificate) return undefined;
  const authMethod = !password ? 'key' : privateKey || agent === 'present' ? 'either' : 'password';
  const keys = getKnownValue(target.keys) ?? [];
  return evaluateUserDataAccess(instance, {
    user: user.value ?? 'root',
    keys,
    match: matchKey(target.keys, instance),
    authMethod,
  });
}

function createUserDataBlockerFinding(context: LoginContext, blocker: LoginBlocker): LoginFinding {
  const user = getKnownValue(context.login.user.value) ?? 'root';
  const certainty = evaluateLoginCertainty(context, 'that login', RESOLVING_CHANGE_KINDS[blocker.code]);
  const isMismatch = blocker.code === 'user-not-created' || blocker.code === 'user-lacks-key';
  const isSetUp = isUserSetUp(context, user) || (blocker.code === 'user-lacks-key' && isKeySetUp(context));
  const { severity, unless } = requireKnownSetup(certainty, !isMismatch || isSetUp);
  const rawFinding = createLoginBlockerFinding(blocker, user, unless ?? blocker.unless);
  // A custom AMI may have the login built in, but the user data is still misconfigured, so report at least a warning.
  return { ...rawFinding, severity: severity === 'note' || blocker.unless ? 'warning' : severity };
}

/** Checks whether the user data leaves the login to the default user of an AMI that is not identified. */
function reliesOnUnknownImageUser(context: LoginContext): boolean {
  const { instance, login } = context;
  const logins = getInstanceLogins(instance);
  const user = getKnownValue(login.user.value) ?? 'root';
  if (!logins || user === 'root' || !isMissing(getInstanceDefaultUser(instance))) return false;
  return ![...logins.users, logins.defaultUser].some((entry) => entry?.name === user) && !isUserSetUp(context, user);
}

/** Selects the rules to run. If the user data determines the user or key, the AMI and key pair checks do not apply. */
function selectLoginRules(context: LoginContext): LoginRule[] {
  const access = evaluateConnectionAccess(context);
  if (!access)
    return [
      checkConnectionUser,
      checkCredentialPresence,
      checkPasswordOnlyLogin,
      checkMetadataEndpoint,
      checkKeyInstalled,
    ];
  if (access.kind === 'blocker')
    return [(context) => createUserDataBlockerFinding(context, access), checkCredentialPresence];
  return [
    ...(reliesOnUnknownImageUser(context) ? [checkConnectionUser] : []),
    checkCredentialPresence,
    checkMetadataEndpoint,
    ...(access.keySource === 'user-data' && !needsKeyPair(context) ? [] : [checkPasswordOnlyLogin, checkKeyInstalled]),
  ];
}

function runLoginRules(context: LoginContext): LoginFinding[] {
  return [checkPrivateKeyFormat, checkHostKeyPin, ...selectLoginRules(context)].flatMap((rule) => rule(context) ?? []);
}

/** Evaluates the login of a `connection` block. Each fix with a `contextPatch` is verified by rerunning the rules. */
export function evaluateConfiguredLogin(context: LoginContext): RawFinding[] {
  const rawFindings = runLoginRules(context);
  const listOtherCodes = (rawFinding: RawFinding): string[] =>
    rawFindings.filter((candidate) => candidate !== rawFinding).map(({ code }) => code);
  const { connection } = context.target;
  return rawFindings.map((rawFinding) => {
    const { contextPatch, fix, ...rest } = rawFinding;
    const verified =
      contextPatch !== undefined &&
      runLoginRules({ ...context, ...contextPatch }).every(
        ({ code, severity }) =>
          code !== rawFinding.code && (severity !== 'error' || listOtherCodes(rawFinding).includes(code)),
      );
    return {
      ...rest,
      resource: rest.resource ?? connection?.resource,
      location: rest.location ?? connection?.location ?? context.login.user.location,
      ...(fix && { fix: { ...fix, verified } }),
    };
  });
}
