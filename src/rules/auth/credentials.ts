import { defineFinding, defineFindings } from '../../engine/finding.ts';
import { formatHclAttributes } from '../../engine/fix/hcl.ts';
import { type KeyMatch, matchKey } from '../../engine/login/key.ts';
import { getInstanceDefaultUser } from '../../engine/login/user.ts';
import { createMissingFact, getKnownValue } from '../../model/fact.ts';
import type { PrivateKeyIssue } from '../../model/login.ts';
import type { LocalKey } from '../../model/probe.ts';
import { TERRAFORM_TERMS } from '../../model/tool-terms.ts';
import {
  evaluateKeyCertainty,
  evaluateLoginCertainty,
  type FailureCaveat,
  formatLoginOutcome,
  getHopArgumentName,
  isKeySetUp,
  type LoginCertainty,
  type LoginContext,
  type LoginFinding,
  needsKeyPair,
  toModuleRelativeAddress,
} from './certainty.ts';
import { buildKeyFileExpression, createConnectionBlockFix } from './fixes.ts';
import { describeKeyMatch, loginPredictionFindings } from './prediction.ts';
import { RESOLVING_CHANGE_KINDS } from './user-data-blockers.ts';

const KEY_FILE = buildKeyFileExpression().hcl;
const READ_KEY_FILE_FIX = 'Read the original key file with file().';
const USE_AGENT_FIX = 'Add the key to your agent with ssh-add, and remove private_key, which overrides the agent.';

const KEY_ISSUE_FIXES: Record<PrivateKeyIssue, string> = {
  path: 'Read the file with file().',
  'public-key': 'Use the private key.',
  putty: 'Convert the key (puttygen KEY.ppk -O private-openssh -o KEY), and read that file.',
  indented: 'Remove the indentation (a heredoc that opens with <<- does), or read the key from its file.',
  'one-line': READ_KEY_FILE_FIX,
  'byte-order-mark': 'Save the file as UTF-8 without a byte order mark.',
  encrypted: USE_AGENT_FIX,
  hardware: USE_AGENT_FIX,
  'other-block': 'Use an RSA, ECDSA or Ed25519 private key, with no other PEM block before it.',
  damaged: READ_KEY_FILE_FIX,
  'not-a-key': READ_KEY_FILE_FIX,
};

const NO_KEY_FOUND = 'Failed to read ssh private key: no key found';

const KEY_ISSUES: Record<PrivateKeyIssue, { description: string; error?: string }> = {
  path: { description: "a file path, not the key's contents", error: NO_KEY_FOUND },
  'public-key': { description: 'a public key, not a private key' },
  putty: { description: 'a PuTTY key', error: NO_KEY_FOUND },
  indented: { description: 'a key whose BEGIN or END line is indented', error: NO_KEY_FOUND },
  'one-line': { description: 'a key without its line breaks', error: NO_KEY_FOUND },
  'byte-order-mark': { description: 'a key that starts with a byte order mark', error: NO_KEY_FOUND },
  encrypted: { description: 'a key with a passphrase, which Terraform cannot prompt for' },
  hardware: { description: 'the handle of a hardware key, which works only through an agent' },
  'other-block': { description: 'PEM text that does not start with a private key of a type that Terraform reads' },
  damaged: { description: 'a key that is corrupt or truncated' },
  'not-a-key': { description: "something other than a private key's contents", error: NO_KEY_FOUND },
};

export const credentialFindings = defineFindings({
  'connection-key-unreadable': defineFinding<{ argument: string; issue: PrivateKeyIssue }>({
    layer: 'auth',
    severity: 'error',
    formatSummary: ({ argument, issue }) => `${argument} contains ${KEY_ISSUES[issue].description}.`,
    formatMessage: ({ argument, issue }) => {
      const { description, error } = KEY_ISSUES[issue];
      return `${argument} contains ${description}. The provisioner fails before it connects${error ? `, with "${error}"` : ''}.`;
    },
  }),
  'connection-key-wrong': defineFinding<
    { key: string; pair: string; instance: string; agent: boolean } & FailureCaveat
  >({
    layer: 'auth',
    severity: 'error',
    formatSummary: ({ pair }) => `The connection's private key does not match key pair ${pair}.`,
    formatMessage: (args) =>
      `${args.instance} is launched with key pair ${args.pair}, but the connection offers ${args.key}, which is a different key.${args.agent ? " With private_key set, the agent's keys are never offered." : ''} ${formatLoginOutcome(args)}`,
  }),
  'connection-no-key-name': defineFinding<{ instance: string } & FailureCaveat>({
    layer: 'auth',
    severity: 'error',
    formatSummary: ({ instance }, tool) => `${instance} sets no ${tool.keyPairArgument}, so no key is installed.`,
    formatMessage: (args, tool) =>
      `${args.instance} sets no ${tool.keyPairArgument}, so no key pair is installed on it. ${formatLoginOutcome(args)}`,
  }),
  'connection-no-credential': defineFinding<FailureCaveat>({
    layer: 'auth',
    severity: 'error',
    formatSummary: () => 'The connection block has no credentials.',
    formatMessage: (args) =>
      `The connection block has no private_key, password or agent, and Terraform never reads the keys in ~/.ssh. ${formatLoginOutcome(args)}`,
  }),
  'connection-password': defineFinding<{ family: string } & FailureCaveat>({
    layer: 'auth',
    severity: 'error',
    formatSummary: () => 'The connection uses a password, but the AMI accepts only keys.',
    formatMessage: (args, tool) =>
      `The ${tool.loginBlock} has a password and no ${tool.privateKeyArgument}, but ${args.family} AMIs accept only keys. ${formatLoginOutcome(args)}`,
  }),
});

/** Creates the fix that sets the connection's private key to that of the instance's key pair. */
function createKeyPairFix({ instance, login, target, iac }: LoginContext): Pick<LoginFinding, 'fix' | 'contextPatch'> {
  const pair = getKnownValue(instance?.keyPair);
  const name = getHopArgumentName(login, (iac?.tool?.terms ?? TERRAFORM_TERMS).privateKeyArgument);
  const summary = `Set ${name} to the private key of ${pair ? `key pair ${pair.address ?? pair.name}` : "the instance's key pair"}.`;
  const generatorAddress = toModuleRelativeAddress(login.module, pair?.generatedKey?.address);
  if (!generatorAddress) return { fix: createConnectionBlockFix(summary, { [name]: { hcl: KEY_FILE } }) };
  const missingReason = createMissingFact('it is not generated yet');
  const key: LocalKey = {
    label: generatorAddress,
    origin: 'connection',
    type: missingReason,
    fingerprint: missingReason,
    awsFingerprints: [],
    generatedKey: pair?.generatedKey,
  };
  return {
    fix: createConnectionBlockFix(summary, { [name]: { hcl: `${generatorAddress}.private_key_openssh` } }),
    contextPatch: {
      target: { ...target, keys: [key] },
      login: { ...login, privateKey: { name, location: login.user.location } },
    },
  };
}

export function checkPrivateKeyFormat({ login }: LoginContext): LoginFinding | undefined {
  if (!login.privateKey?.issue) return undefined;
  const { name, issue, correction, location } = login.privateKey;
  const needsAgent = issue === 'encrypted' || issue === 'hardware';
  const fix = createConnectionBlockFix(
    KEY_ISSUE_FIXES[issue],
    needsAgent ? { agent: true } : { [name]: { hcl: correction ?? KEY_FILE } },
  );
  return credentialFindings.create('connection-key-unreadable', { argument: name, issue }, { location, fix });
}

export function checkCredentialPresence(context: LoginContext): LoginFinding | undefined {
  const { privateKey, password, agent } = context.login;
  if (privateKey || password || agent === 'present') return undefined;
  const unless =
    agent === 'absent' ? 'the apply runs with an agent that has the key (SSH_AUTH_SOCK is empty here)' : undefined;
  const rawFinding = credentialFindings.create(
    'connection-no-credential',
    { unless },
    { severity: unless ? 'warning' : 'error' },
  );
  return { ...rawFinding, ...createKeyPairFix(context) };
}

export function checkPasswordOnlyLogin(context: LoginContext): LoginFinding | undefined {
  const { privateKey, password, agent } = context.login;
  const image = getKnownValue(getInstanceDefaultUser(context.instance));
  if (privateKey || !password || !image) return undefined;
  const { severity, unless } =
    agent === 'present'
      ? ({ severity: 'warning', unless: 'the agent has the key' } as const)
      : evaluateLoginCertainty(context, 'password logins', RESOLVING_CHANGE_KINDS['user-lacks-password']);
  const rawFinding = credentialFindings.create(
    'connection-password',
    { family: image.family, unless },
    { severity, location: password.location, terms: context.iac?.tool?.terms },
  );
  return { ...rawFinding, ...createKeyPairFix(context) };
}

function createNoKeyNameFinding(context: LoginContext): LoginFinding | undefined {
  const { instance, login } = context;
  if (!instance) return undefined;
  const { severity, unless } = evaluateKeyCertainty(context, 'the key');
  const pair = instance.launch && toModuleRelativeAddress(instance.launch.module, login.matchingKeyPair);
  const terms = context.iac?.tool?.terms ?? TERRAFORM_TERMS;
  const fix = {
    summary: `Set ${terms.keyPairArgument} in ${instance.id}${instance.launch?.isNew ? '' : ', which replaces the instance'}.`,
    commands: [],
    terraform: formatHclAttributes({ key_name: { hcl: `${pair ?? 'aws_key_pair.NAME'}.key_name` } }).join('\n'),
    ...(login.matchingKeyPair &&
      instance.launch?.isNew &&
      severity === 'error' && {
        assignment: {
          resource: instance.id,
          name: 'key_name',
          value: { kind: 'reference', address: login.matchingKeyPair, attribute: 'key_name' } as const,
        },
      }),
  };
  const details = { severity, resource: instance.id, location: instance.location, fix, terms };
  const rawFinding: LoginFinding = {
    ...credentialFindings.create('connection-no-key-name', { instance: instance.id, unless }, details),
    // The keys of an unidentified AMI are an assumption.
    ...(severity === 'note' && { isSkippedCheck: true }),
  };
  const [key] = getKnownValue(context.target.keys) ?? [];
  if (!pair || !key) return rawFinding;
  const keyPair = { name: pair, address: pair, fingerprint: key.fingerprint, generatedKey: key.generatedKey };
  return { ...rawFinding, contextPatch: { instance: { ...instance, keyName: pair, keyPair } } };
}

const FUTURE_PAIR_CERTAINTY: LoginCertainty = {
  severity: 'undecided',
  unless: 'that key was exported by an earlier apply',
};

/** Returns the address of the key pair if its key is not generated yet, although the connection's key exists. */
function findFutureKeyPair(context: LoginContext, match: KeyMatch): string | undefined {
  if (context.login.privateKey?.mayBeOverwritten) return undefined;
  const pair = getKnownValue(context.instance?.keyPair);
  const hasExistingKey = getKnownValue(context.target.keys)?.some(({ fingerprint }) => getKnownValue(fingerprint));
  return match.kind === 'unknown' && pair?.generatedKey && hasExistingKey && !isKeySetUp(context)
    ? pair.address
    : undefined;
}

export function checkKeyInstalled(context: LoginContext): LoginFinding | undefined {
  const { instance, login, target } = context;
  const match = matchKey(target.keys, instance);
  if (!instance || match.kind === 'match' || match.kind === 'no-keys') return undefined;
  // A key pair in another region or account is reported by a separate finding.
  if (context.iac?.keyPairScopeMismatches?.includes(instance.id)) return undefined;
  const futurePair = findFutureKeyPair(context, match);
  const { severity, unless } = futurePair ? FUTURE_PAIR_CERTAINTY : evaluateKeyCertainty(context, 'that key');
  // A password or certificate login needs no key pair if the server has been configured for it.
  if ((login.password || login.hasCertificate) && severity !== 'error') return undefined;
  if (match.kind === 'no-key-pair') return createNoKeyNameFinding(context);
  const location = login.privateKey?.location;
  // No existing key pair contains a key that is not generated yet.
  const isUnregisteredKey = needsKeyPair(context) && !login.newKeyRecipients?.hasKeyPair;
  const externalPair = isUnregisteredKey ? getKnownValue(instance.keyName) : futurePair;
  const pair = match.kind === 'mismatch' ? (match.pair.address ?? match.pair.name) : externalPair;
  if (!pair)
    return loginPredictionFindings.create(
      'key-not-compared',
      { reason: describeKeyMatch(match) },
      { location, missingFact: match.kind === 'unknown' ? match.missingReason : undefined },
    );
  const args = {
    key: (getKnownValue(target.keys) ?? []).map(({ label }) => label).join(', '),
    pair,
    instance: instance.id,
    agent: login.agent === 'present',
    unless,
  };
  return {
    ...credentialFindings.create('connection-key-wrong', args, { severity, location }),
    ...createKeyPairFix(context),
  };
}
