import { describe, expect, test } from 'vitest';
import type { Target } from '../../../../src/model/evidence.ts';
import type { Instance } from '../../../../src/model/instance.ts';
import type { ConnectionAttempt, KeyProblem, LocalKey, LoginAttempt } from '../../../../src/model/probe.ts';
import { diagnose } from '../../../../src/rules/index.ts';
import {
  buildAbandonedAttempt,
  buildFailedAttempt,
  buildProbe,
  buildSuccessfulAttempt,
} from '../../../support/attempts.ts';
import { buildHealthyEvidence, DEPLOY_KEY, NOW } from '../../../support/evidence.ts';

const OTHER_FINGERPRINT = 'SHA256:other';
const SIX_AGENT_KEYS = [1, 2, 3, 4, 5, 6].map((keyNumber) => `SHA256:agent${keyNumber}`);
const buildKey = (overrides: Partial<LocalKey> = {}): LocalKey => ({
  label: 'key.pem',
  origin: 'identity',
  type: 'ssh-ed25519',
  fingerprint: DEPLOY_KEY,
  awsFingerprints: [],
  ...overrides,
});
const buildUnusableKey = (kind: KeyProblem['kind'], overrides: Partial<LocalKey> = {}) =>
  buildKey({ problem: { kind, detail: kind }, ...overrides });
const OTHER_AGENT_KEY = buildKey({ label: 'other', origin: 'agent', fingerprint: OTHER_FINGERPRINT });
const buildLogin = (overrides: Partial<LoginAttempt>) => ({
  user: 'ubuntu',
  methods: ['publickey'],
  offeredKeys: [DEPLOY_KEY],
  ...overrides,
});
const buildDenial = (overrides: Partial<LoginAttempt> = {}) =>
  buildFailedAttempt('login', 'denied', { login: buildLogin(overrides) });
const buildAcceptedLogin = (overrides: Partial<LoginAttempt> = {}) => ({
  ...buildSuccessfulAttempt(),
  login: buildLogin({ acceptedKey: DEPLOY_KEY, ...overrides }),
});
const buildAbandonedLogin = (overrides: Partial<LoginAttempt>) => ({
  ...buildAbandonedAttempt('host-key'),
  login: buildLogin(overrides),
});
const buildConsoleKeyTable = (user: string, fingerprints: string[], isComplete = true) => ({
  console: {
    hostKeys: [],
    hasCompleteHostKeys: false,
    issues: [],
    cloudInit: null,
    authorizedKeys: [{ user, fingerprints, md5: [], isComplete }],
  },
});
const CUSTOM_IMAGE = { image: { name: 'golden-7', ownerId: '123456789012' } };
const RECREATED_KEY_PAIR = { keyPair: { name: 'deploy', fingerprint: DEPLOY_KEY, createdAt: NOW } };

type Setup = Partial<Target> & { instance?: Partial<Instance> };

function diagnoseLogin(attempt: ConnectionAttempt, { instance, ...target }: Setup) {
  const evidence = buildHealthyEvidence();
  Object.assign(evidence.targets[0]!, { keys: [buildKey()], probe: buildProbe(attempt) }, target);
  Object.assign(evidence.network.instances.items['i-1']!, instance);
  const findings = diagnose(evidence).findings.filter(({ layer }) => layer === 'auth' || layer === 'local');
  const labels = findings.map(({ undecided, severity, code }) => `${undecided ? 'undecided' : severity} ${code}`);
  return { findings, labels };
}

describe('a denied login', () => {
  test.each<{ name: string; attempt: ConnectionAttempt; setup?: Setup; expectedFindings: string[] }>([
    {
      name: 'the key is installed for the user',
      attempt: buildDenial(),
      setup: { instance: { ...CUSTOM_IMAGE, ...buildConsoleKeyTable('ubuntu', [DEPLOY_KEY]) } },
      expectedFindings: ['error key-refused'],
    },
    {
      name: 'the key is installed for another user',
      attempt: buildDenial(),
      setup: { instance: { ...CUSTOM_IMAGE, ...buildConsoleKeyTable('ops', [DEPLOY_KEY]) } },
      expectedFindings: ['error wrong-user'],
    },
    {
      name: 'the console output lists only other keys',
      attempt: buildDenial(),
      setup: { instance: buildConsoleKeyTable('ubuntu', [OTHER_FINGERPRINT]) },
      expectedFindings: ['error key-not-installed'],
    },
    {
      name: 'the console output has an incomplete key table',
      attempt: buildDenial(),
      setup: { instance: buildConsoleKeyTable('ubuntu', [OTHER_FINGERPRINT], false) },
      expectedFindings: ['error key-refused'],
    },
    {
      name: 'the key pair was recreated',
      attempt: buildDenial(),
      setup: { instance: RECREATED_KEY_PAIR },
      expectedFindings: ['error key-pair-recreated'],
    },
    {
      name: 'the key pair was reimported, and the key is installed',
      attempt: buildDenial(),
      setup: { instance: { ...RECREATED_KEY_PAIR, ...buildConsoleKeyTable('ubuntu', [DEPLOY_KEY]) } },
      expectedFindings: ['error key-refused'],
    },
    {
      name: 'the metadata endpoint is disabled',
      attempt: buildDenial(),
      setup: { instance: { metadataEndpoint: 'disabled' } },
      expectedFindings: ['error key-not-fetched'],
    },
    {
      name: 'the metadata endpoint was disabled after the key was installed',
      attempt: buildDenial(),
      setup: { instance: { metadataEndpoint: 'disabled', ...buildConsoleKeyTable('ubuntu', [DEPLOY_KEY]) } },
      expectedFindings: ['error key-refused'],
    },
    {
      name: 'the instance was just launched',
      attempt: buildDenial(),
      setup: { instance: { firstLaunchedAt: NOW - 9000, keyPair: { name: 'deploy', fingerprint: DEPLOY_KEY } } },
      expectedFindings: ['error key-not-installed-yet'],
    },
    {
      name: 'the instance was just restarted',
      attempt: buildDenial(),
      setup: {
        instance: {
          startedAt: NOW - 9000,
          firstLaunchedAt: NOW - 9e6,
          keyPair: { name: 'deploy', fingerprint: DEPLOY_KEY },
        },
      },
      expectedFindings: ['error key-refused'],
    },
    {
      name: 'Terraform logs in as root',
      attempt: buildDenial({ user: 'root' }),
      setup: { client: 'terraform' },
      expectedFindings: ['error wrong-user'],
    },
    {
      name: 'private_key overrides the matching agent key',
      attempt: buildDenial({ offeredKeys: [OTHER_FINGERPRINT] }),
      setup: {
        client: 'terraform',
        keys: [buildKey({ fingerprint: OTHER_FINGERPRINT }), buildKey({ origin: 'agent', isSkipped: true })],
        user: { value: 'ubuntu', origin: { kind: 'flag', name: '-l' } },
      },
      expectedFindings: ['error key-passed-over'],
    },
    {
      name: 'MaxAuthTries is reached before the matching key',
      attempt: buildDenial({ offeredKeys: SIX_AGENT_KEYS, untriedKeys: [DEPLOY_KEY], maxAuthTries: 6 }),
      expectedFindings: ['error keys-cut-off'],
    },
    {
      name: 'MaxAuthTries is reached after the matching key',
      attempt: buildDenial({ user: 'bob', untriedKeys: [OTHER_FINGERPRINT], maxAuthTries: 1 }),
      setup: { keys: [buildKey(), OTHER_AGENT_KEY] },
      expectedFindings: ['error wrong-user'],
    },
    {
      name: 'the matching key file is corrupt',
      attempt: buildDenial({ offeredKeys: [OTHER_FINGERPRINT] }),
      setup: { keys: [buildUnusableKey('crlf'), OTHER_AGENT_KEY] },
      expectedFindings: ['error key-unusable'],
    },
    {
      name: 'another key file is corrupt',
      attempt: buildDenial(),
      setup: { keys: [buildUnusableKey('crlf', { fingerprint: OTHER_FINGERPRINT }), buildKey({ origin: 'agent' })] },
      expectedFindings: ['error key-refused', 'warning key-unusable'],
    },
    {
      name: 'the only key file is corrupt and does not match',
      attempt: buildDenial({ offeredKeys: [] }),
      setup: { keys: [buildUnusableKey('crlf', { fingerprint: OTHER_FINGERPRINT })] },
      expectedFindings: ['error key-unusable', 'warning key-mismatch'],
    },
    {
      name: 'an identity is an unsupported certificate',
      attempt: buildDenial({ offeredKeys: [OTHER_FINGERPRINT], unsupportedIdentities: ['id-cert.pub'] }),
      setup: { keys: [OTHER_AGENT_KEY] },
      expectedFindings: ['undecided key-not-offered'],
    },
    {
      name: 'the key is wrong and the password was not sent',
      attempt: buildDenial({
        offeredKeys: [OTHER_FINGERPRINT],
        methods: ['publickey', 'password'],
        password: 'unvouched',
      }),
      setup: { keys: [OTHER_AGENT_KEY] },
      expectedFindings: ['undecided password-withheld', 'warning wrong-key'],
    },
    {
      name: 'the second-factor password is wrong',
      attempt: buildDenial({ acceptedKey: DEPLOY_KEY, partial: true, methods: ['password'], password: 'denied' }),
      expectedFindings: ['error password-denied', 'note second-factor'],
    },
    {
      name: 'the password has expired',
      attempt: buildDenial({ methods: ['password'], passwordChange: 'New password:' }),
      expectedFindings: ['error password-must-change'],
    },
    {
      name: 'the server prompts for a one-time code',
      attempt: buildAbandonedLogin({
        acceptedKey: DEPLOY_KEY,
        partial: true,
        methods: ['keyboard-interactive'],
        password: 'other-prompt',
      }),
      expectedFindings: ['undecided second-factor'],
    },
    {
      name: 'the agent fails to sign',
      attempt: buildAbandonedLogin({ acceptedKey: DEPLOY_KEY, signingError: { kind: 'unreadable', detail: 'no' } }),
      expectedFindings: ['undecided key-cannot-sign'],
    },
    {
      name: 'the login was skipped to avoid a lockout',
      attempt: buildAbandonedLogin({ skippedToAvoidLockout: true }),
      expectedFindings: ['undecided login-held-back'],
    },
  ])('$name', ({ attempt, setup = {}, expectedFindings }) =>
    expect(diagnoseLogin(attempt, setup).labels).toEqual(expectedFindings),
  );

  test('suggests the user in the connection block for Terraform', () => {
    const { fix } = diagnoseLogin(buildDenial({ user: 'root' }), { client: 'terraform' }).findings[0]!;
    expect(fix).toMatchObject({ commands: [], terraform: 'connection {\n  user = "ubuntu"\n}' });
  });
});

describe('a successful login', () => {
  const clientOrder = [...SIX_AGENT_KEYS, DEPLOY_KEY];
  const buildLoginWithKeyIndex = (index: number, version: string): ConnectionAttempt => ({
    ...buildAcceptedLogin({
      clientOrder: [...Array.from({ length: index }, (_, keyIndex) => `SHA256:${keyIndex}`), DEPLOY_KEY],
    }),
    serverVersion: `SSH-2.0-OpenSSH_${version}`,
  });
  const buildAgentSetup = (agentMismatch?: 'key-given' | 'other-socket'): Setup => ({
    keys: [buildKey({ origin: 'agent' })],
    otherClient: { fromSshConfig: { keys: [] }, keyProblems: [], agentMismatch },
  });
  test.each<{ name: string; attempt: ConnectionAttempt; setup?: Setup; expectedFindings: string[] }>([
    {
      name: 'the key is 6th',
      attempt: buildAcceptedLogin({ clientOrder: clientOrder.slice(1) }),
      expectedFindings: [],
    },
    { name: 'the key is 7th', attempt: buildAcceptedLogin({ clientOrder }), expectedFindings: ['error too-many-keys'] },
    {
      name: 'the key is 7th on a custom AMI',
      attempt: buildAcceptedLogin({ clientOrder }),
      setup: { instance: CUSTOM_IMAGE },
      expectedFindings: ['warning too-many-keys'],
    },
    {
      name: 'the key is 7th and MaxAuthTries is 10',
      attempt: { ...buildAcceptedLogin({ clientOrder }), guest: { directories: [], maxAuthTries: 10 } },
      expectedFindings: [],
    },
    {
      name: 'the key is 7th and MaxAuthTries is 3',
      attempt: { ...buildAcceptedLogin({ clientOrder }), guest: { directories: [], maxAuthTries: 3 } },
      expectedFindings: ['error too-many-keys'],
    },
    { name: 'the key is 12th on sshd 10.6', attempt: buildLoginWithKeyIndex(11, '10.6'), expectedFindings: [] },
    {
      name: 'the key is 13th on sshd 10.6',
      attempt: buildLoginWithKeyIndex(12, '10.6'),
      expectedFindings: ['error too-many-keys'],
    },
    {
      name: 'the key is 13th and max-pk-ok allows it',
      attempt: { ...buildLoginWithKeyIndex(12, '10.6'), guest: { directories: [], freeKeyQueries: 7 } },
      expectedFindings: [],
    },
    {
      name: 'the key is 7th on sshd 10.5',
      attempt: buildLoginWithKeyIndex(6, '10.5'),
      expectedFindings: ['error too-many-keys'],
    },
    {
      name: 'the key is 7th and the server accepted 7 offers',
      attempt: buildAcceptedLogin({ clientOrder, offeredKeys: clientOrder }),
      expectedFindings: [],
    },
    {
      name: 'the key is 7th and an earlier key is installed too',
      attempt: buildAcceptedLogin({ clientOrder }),
      setup: { instance: buildConsoleKeyTable('ubuntu', SIX_AGENT_KEYS) },
      expectedFindings: [],
    },
    {
      name: 'another key file is unusable',
      attempt: buildAcceptedLogin(),
      setup: { keys: [buildUnusableKey('putty', { fingerprint: OTHER_FINGERPRINT }), buildKey({ origin: 'default' })] },
      expectedFindings: ['warning key-unusable'],
    },
    {
      name: 'both clients use the same agent',
      attempt: buildAcceptedLogin(),
      setup: buildAgentSetup(),
      expectedFindings: [],
    },
    {
      name: 'the agent has the key although -i is set',
      attempt: buildAcceptedLogin(),
      setup: buildAgentSetup('key-given'),
      expectedFindings: ['note only-one-client'],
    },
    {
      name: 'the key is in the IdentityAgent of ssh_config',
      attempt: buildAcceptedLogin(),
      setup: buildAgentSetup('other-socket'),
      expectedFindings: ['note only-one-client'],
    },
    {
      name: 'the key is a file and ssh_config sets IdentityAgent',
      attempt: buildAcceptedLogin(),
      setup: { ...buildAgentSetup('other-socket'), keys: [buildKey()] },
      expectedFindings: [],
    },
    {
      name: 'Terraform uses the agent',
      attempt: buildAcceptedLogin(),
      setup: { client: 'terraform', keys: [buildKey({ origin: 'agent' })] },
      expectedFindings: [],
    },
    {
      name: 'ssh_config sets the port',
      attempt: buildAcceptedLogin(),
      setup: { otherClient: { fromSshConfig: { port: 2222, keys: [] }, keyProblems: [] } },
      expectedFindings: ['note only-one-client'],
    },
  ])('$name', ({ attempt, setup = {}, expectedFindings }) =>
    expect(diagnoseLogin(attempt, setup).labels).toEqual(expectedFindings),
  );
});

describe('a client-side failure with a key that the server accepts', () => {
  const signingError: KeyProblem = { kind: 'forbidden-algorithm', detail: 'ssh-rsa' };
  const terraform = { client: 'terraform' as const };

  test.each<{ name: string; attempt: ConnectionAttempt; setup?: Setup; expectedFindings: string[] }>([
    {
      name: 'the signature algorithm is forbidden',
      attempt: buildAbandonedLogin({ acceptedKey: DEPLOY_KEY, signingError }),
      expectedFindings: ['error key-algorithm-forbidden'],
    },
    {
      name: 'the algorithm is forbidden and no password was tried',
      attempt: buildAbandonedLogin({ acceptedKey: DEPLOY_KEY, signingError, password: 'none' }),
      expectedFindings: ['undecided key-algorithm-forbidden'],
    },
    {
      name: 'the agent is unreachable',
      attempt: buildAcceptedLogin({ agentUnreachable: true }),
      setup: terraform,
      expectedFindings: ['warning agent-unreachable'],
    },
    {
      name: 'Terraform does not read the unusable key file',
      attempt: buildAcceptedLogin(),
      setup: {
        ...terraform,
        keys: [buildKey(), buildUnusableKey('bom', { fingerprint: OTHER_FINGERPRINT, isSkipped: true })],
      },
      expectedFindings: [],
    },
  ])('$name', ({ attempt, setup = {}, expectedFindings }) => {
    expect(diagnoseLogin(attempt, setup).labels).toEqual(expectedFindings);
  });
});
