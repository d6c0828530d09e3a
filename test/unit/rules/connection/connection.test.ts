import { describe, expect, test } from 'vitest';
import type { RawFinding } from '../../../../src/engine/finding.ts';
import { classifySymptom, reconcilePrediction } from '../../../../src/engine/observation.ts';
import { selectRules } from '../../../../src/engine/rule.ts';
import type { Prediction } from '../../../../src/engine/rule-context.ts';
import type { Target } from '../../../../src/model/evidence.ts';
import { createMissingFact, PENDING } from '../../../../src/model/fact.ts';
import type { Instance } from '../../../../src/model/instance.ts';
import type { ConnectionAttempt, LocalKey } from '../../../../src/model/probe.ts';
import { RULES } from '../../../../src/rules/index.ts';
import {
  buildAbandonedAttempt,
  buildDeniedAttempt,
  buildFailedAttempt,
  buildFailedCommandAttempt,
  buildProbe,
  buildSuccessfulAttempt,
  STAGES,
} from '../../../support/attempts.ts';
import { buildHealthyEvidence, DEPLOY_KEY, NOW } from '../../../support/evidence.ts';

function buildPrediction(
  outcome: Prediction['outcome'],
  severity: RawFinding['severity'],
  layer: RawFinding['layer'] = 'nacl',
) {
  const status = ({ error: 'fail', undecided: 'unknown', warning: 'warn', note: 'pass' } as const)[severity];
  const findings = [{ code: 'model', layer, severity, summary: 'What the model says.', message: '' }];
  return { outcome, findings, steps: [{ layer, title: 'Model', status, summary: 'model' }] } as unknown as Prediction;
}
const buildEmptyPrediction = (outcome: Prediction['outcome']): Prediction => ({ outcome, findings: [], steps: [] });
const BLOCKED_PREDICTION = buildPrediction('blocks', 'error');
const UNKNOWN_PREDICTION = buildPrediction('unknown', 'undecided');
const PARTIAL_PREDICTION = buildPrediction('partial', 'warning');

type Setup = {
  model?: Prediction;
  target?: Partial<Target>;
  instance?: Partial<Instance> | null;
  allowedCidr?: string;
  nic?: object;
};

function evaluateAttempt(
  attempt: ConnectionAttempt | null,
  { model = buildEmptyPrediction('allows'), target, instance, allowedCidr, nic }: Setup = {},
) {
  const { network, targets } = buildHealthyEvidence();
  const { ingress } = network.securityGroups.items['sg-1']!;
  if (allowedCidr) ingress.push({ ...ingress[0]!, peer: { kind: 'cidr', cidr: allowedCidr } });
  Object.assign(network.interfaces.items['eni-1']!, nic);
  const context = {
    network,
    now: NOW,
    target: { ...targets[0]!, probe: attempt && buildProbe(attempt), ...target },
    instance: instance === null ? undefined : { ...network.instances.items['i-1']!, ...instance },
  };
  const prediction = reconcilePrediction(context, model);
  const results = [
    prediction,
    ...selectRules(RULES, 'target', 'live').flatMap(
      (rule) => rule.evaluate?.({ ...context, mode: 'live', prediction }) ?? [],
    ),
  ];
  const findings = results.flatMap((result) => result.findings);
  const steps = results.flatMap((result) => result.steps);
  return {
    labels: findings.map(({ severity, code }) => `${severity} ${code}`),
    statuses: steps.map(({ status }) => status),
    text: [...findings.map(({ message }) => message), ...steps.map(({ summary }) => summary)].join('\n'),
    commands: findings.flatMap(({ fix }) => (fix && 'commands' in fix ? fix.commands : [])),
  };
}

const TIMEOUT = buildFailedAttempt('tcp', 'timeout');
const REFUSED = buildFailedAttempt('tcp', 'refused');
const OTHER_FINGERPRINT = 'SHA256:other';
const buildKey = (overrides: Partial<LocalKey> = {}): LocalKey => ({
  label: 'my key.pem',
  origin: 'identity',
  type: 'ssh-ed25519',
  fingerprint: DEPLOY_KEY,
  awsFingerprints: [],
  ...overrides,
});
const buildUserSetting = (value: string): Partial<Target> => ({
  user: { value, origin: { kind: 'flag', name: '--user' } },
});
const WRONG_KEYS = { keys: [buildKey({ fingerprint: OTHER_FINGERPRINT })] };
const ENCRYPTED = { problem: { kind: 'encrypted', detail: 'it is encrypted' } } as const;
const UNREADABLE_KEY = buildKey({
  fingerprint: createMissingFact('no file'),
  problem: { kind: 'unreadable', detail: 'no such file' },
});
const NON_DEFAULT_KEY = buildKey({ origin: 'default', needsIdentityFlag: true });
const CUSTOM_IMAGE = { image: { name: 'golden-7', ownerId: '123456789012' } };
const RECREATED_KEY_PAIR = { keyPair: { name: 'deploy', fingerprint: OTHER_FINGERPRINT, createdAt: NOW } };
const RECENTLY_STARTED = { startedAt: NOW - 20_000 };
const buildNonInstanceSetup = (target: Partial<Target> = {}): Setup => ({
  model: buildEmptyPrediction('none'),
  instance: null,
  target: { instanceId: null, destination: null, ...target },
});

describe('reconciling the prediction with the probe', () => {
  test.each<{ name: string; attempt: ConnectionAttempt; setup?: Setup; expectedFindings: string[] }>([
    { name: 'predicted open, connects', attempt: buildSuccessfulAttempt(), expectedFindings: [] },
    {
      name: 'connects with a key that ssh does not load by default',
      attempt: buildSuccessfulAttempt(),
      setup: { target: { keys: [NON_DEFAULT_KEY] } },
      expectedFindings: ['warning key-needs-naming'],
    },
    {
      name: 'predicted blocked, times out',
      attempt: TIMEOUT,
      setup: { model: BLOCKED_PREDICTION },
      expectedFindings: ['error model'],
    },
    { name: 'predicted open, times out', attempt: TIMEOUT, expectedFindings: ['error connection-timeout'] },
    {
      name: 'unknown prediction, times out',
      attempt: TIMEOUT,
      setup: { model: UNKNOWN_PREDICTION },
      expectedFindings: ['undecided model', 'error timeout-unexplained'],
    },
    {
      name: 'predicted partly open, times out',
      attempt: TIMEOUT,
      setup: { model: PARTIAL_PREDICTION },
      expectedFindings: ['warning model', 'error timeout-partly-blocked'],
    },
    {
      name: 'pending prediction, times out',
      attempt: TIMEOUT,
      setup: { model: buildEmptyPrediction('pending') },
      expectedFindings: [],
    },
    {
      name: 'no instance, times out',
      attempt: TIMEOUT,
      setup: buildNonInstanceSetup(),
      expectedFindings: ['note instance-not-identified', 'error connection-timeout'],
    },
    {
      name: 'instance lookup denied, times out',
      attempt: TIMEOUT,
      setup: buildNonInstanceSetup({ instanceId: createMissingFact('denied') }),
      expectedFindings: ['note instance-not-identified', 'error timeout-unexplained'],
    },
    { name: 'predicted open, refused', attempt: REFUSED, expectedFindings: ['error connection-refused'] },
    {
      name: 'predicted open, refused just after a start',
      attempt: REFUSED,
      setup: { instance: RECENTLY_STARTED },
      expectedFindings: ['error sshd-not-started'],
    },
    {
      name: 'predicted blocked, refused',
      attempt: REFUSED,
      setup: { model: BLOCKED_PREDICTION },
      expectedFindings: ['warning model', 'error refused-despite-block'],
    },
    {
      name: 'unknown prediction, refused',
      attempt: REFUSED,
      setup: { model: UNKNOWN_PREDICTION },
      expectedFindings: ['note model', 'error connection-refused'],
    },
    {
      name: 'predicted blocked, connects from another source IP',
      attempt: buildSuccessfulAttempt('192.0.2.9'),
      setup: { model: BLOCKED_PREDICTION },
      expectedFindings: ['note source-differs'],
    },
    {
      name: 'predicted blocked, connects from the assumed source IP',
      attempt: buildSuccessfulAttempt(),
      setup: { model: BLOCKED_PREDICTION },
      expectedFindings: ['note model-disagrees'],
    },
    {
      name: 'predicted blocked, the server reports an IPv4-mapped source',
      attempt: buildSuccessfulAttempt('::ffff:203.0.113.7'),
      setup: { model: BLOCKED_PREDICTION },
      expectedFindings: ['note model-disagrees'],
    },
    {
      name: 'predicted blocked, the server reports an invalid source',
      attempt: buildSuccessfulAttempt('UNKNOWN'),
      setup: { model: BLOCKED_PREDICTION },
      expectedFindings: ['note model-disagrees'],
    },
    {
      name: 'predicted blocked, login denied',
      attempt: buildDeniedAttempt('ubuntu'),
      setup: { model: BLOCKED_PREDICTION },
      expectedFindings: ['note model-disagrees', 'error key-refused'],
    },
    {
      name: 'unknown prediction, connects',
      attempt: buildSuccessfulAttempt(),
      setup: { model: UNKNOWN_PREDICTION },
      expectedFindings: ['note model'],
    },
    {
      name: 'predicted partly open, connects',
      attempt: buildSuccessfulAttempt(),
      setup: { model: PARTIAL_PREDICTION },
      expectedFindings: ['warning model'],
    },
    {
      name: 'the instance is stopped and another host denies the login',
      attempt: buildDeniedAttempt('ubuntu'),
      setup: { model: buildPrediction('blocks', 'error', 'instance'), instance: { state: 'stopped' } },
      expectedFindings: ['error model', 'warning answered-by-another-host'],
    },
    {
      name: 'the host name does not resolve',
      attempt: buildFailedAttempt('dns', 'not-found'),
      setup: buildNonInstanceSetup(),
      expectedFindings: ['note instance-not-identified', 'error dns-failed'],
    },
    {
      name: 'predicted blocked, host unreachable',
      attempt: buildFailedAttempt('tcp', 'unreachable'),
      setup: { model: BLOCKED_PREDICTION },
      expectedFindings: ['error model', 'error host-unreachable'],
    },
    {
      name: 'the banner times out',
      attempt: buildFailedAttempt('banner', 'timeout'),
      expectedFindings: ['error no-banner'],
    },
    {
      name: 'sshd throttles the source',
      attempt: buildFailedAttempt('banner', 'throttled', {}, 'Not allowed at this time'),
      expectedFindings: ['error connection-throttled'],
    },
    {
      name: 'the server does not speak SSH',
      attempt: buildFailedAttempt('banner', 'protocol'),
      expectedFindings: ['error not-ssh'],
    },
    {
      name: 'the connection closes during key exchange',
      attempt: buildFailedAttempt('key-exchange', 'closed'),
      expectedFindings: ['error handshake-failed'],
    },
    {
      name: 'no cipher matches',
      attempt: buildFailedAttempt('key-exchange', 'unsupported', {}, 'no matching cipher'),
      expectedFindings: ['undecided algorithm-not-supported'],
    },
    {
      name: 'nologin is in effect during boot',
      attempt: buildFailedAttempt('login', 'closed', { loginBanner: 'System is booting up.' }),
      expectedFindings: ['error logins-disabled'],
    },
    {
      name: 'the connection closes during login',
      attempt: buildFailedAttempt('login', 'closed'),
      expectedFindings: ['error login-interrupted'],
    },
    {
      name: 'the login times out',
      attempt: buildFailedAttempt('login', 'timeout'),
      expectedFindings: ['undecided login-stalled'],
    },
    {
      name: 'a forced command rejects root',
      attempt: buildFailedCommandAttempt('root', 142, 'Please login as the user "ubuntu" rather'),
      expectedFindings: ['error login-redirected'],
    },
    {
      name: 'the account has no shell',
      attempt: buildFailedCommandAttempt('ubuntu', 1, 'This account is not available.'),
      expectedFindings: ['error no-shell'],
    },
  ])('$name', ({ attempt, setup = {}, expectedFindings }) =>
    expect(evaluateAttempt(attempt, setup).labels).toEqual(expectedFindings),
  );

  test('reports steps that are consistent with the findings', () => {
    const blocked = evaluateAttempt(TIMEOUT, { model: BLOCKED_PREDICTION });
    expect(blocked.statuses).toEqual(['fail', 'fail', 'skipped', 'skipped', 'skipped', 'skipped']);
    expect(blocked.text).toContain('timed out, as the network ACL predicts');
    expect(blocked.text).toContain('not reached; the key matches key pair "deploy"');
    const connected = evaluateAttempt(buildSuccessfulAttempt('192.0.2.9'), { model: BLOCKED_PREDICTION });
    expect(connected.statuses).toEqual(Array(6).fill('pass'));
    expect(connected.text).toContain('the server saw 192.0.2.9');
  });

  test.each<{ name: string; setup?: Setup; expectedCause: string }>([
    { name: 'no other evidence', expectedCause: 'a firewall on the host' },
    {
      name: 'a recently started instance',
      setup: { instance: RECENTLY_STARTED },
      expectedCause: 'it is still booting',
    },
    {
      name: 'a secondary interface',
      setup: { nic: { deviceIndex: 1 } },
      expectedCause: 'the guest OS has not configured eni-1',
    },
    {
      name: 'a secondary IP address',
      setup: { nic: { addresses: [{ isPrimary: false, public: null }] } },
      expectedCause: 'the guest OS has not configured this secondary IP address',
    },
    {
      name: 'a failed status check',
      setup: { instance: { ...RECENTLY_STARTED, status: { system: 'ok', instance: 'impaired' } } },
      expectedCause: 'the instance is hung',
    },
    {
      name: 'a source IP from an IP service',
      setup: {
        allowedCidr: '192.0.2.0/24',
        target: {
          source: { value: { kind: 'cidr', cidr: '203.0.113.7/32' }, origin: { kind: 'ip-service', name: 'web' } },
        },
      },
      expectedCause: 'your SSH traffic has a source IP other than 203.0.113.7',
    },
  ])('ranks the most likely cause of a timeout first: $name', ({ setup = {}, expectedCause }) => {
    expect(evaluateAttempt(TIMEOUT, setup).text).toContain(`(1) ${expectedCause}`);
  });

  test.each(STAGES.slice(0, -1))('an attempt abandoned after %s is undecided', (stage) => {
    expect(evaluateAttempt(buildAbandonedAttempt(stage)).labels).toEqual(['undecided probe-unfinished']);
    expect(classifySymptom(buildProbe(buildAbandonedAttempt(stage)))).toBeNull();
  });

  test('is undecided when the probe has no attempt', () => {
    expect(evaluateAttempt(null, { target: { probe: buildProbe() } }).labels).toEqual(['undecided probe-unfinished']);
  });

  test('is undecided while the probe is retrying', () => {
    const result = evaluateAttempt(null, { target: { probe: { attempts: [REFUSED], finished: false } } });
    expect(result).toMatchObject({
      labels: ['undecided probe-running'],
      statuses: Array(5).fill('pending'),
    });
  });

  test('classifies the symptom from the latest conclusive attempt', () => {
    expect(classifySymptom(buildProbe(REFUSED, buildSuccessfulAttempt()))).toBe('connected');
    expect(classifySymptom(buildProbe(REFUSED, buildAbandonedAttempt('dns')))).toBe('refused');
    expect(classifySymptom(buildProbe(REFUSED, buildAbandonedAttempt('banner')))).toBeNull();
  });
});

describe('a denied login', () => {
  const buildPartialLogin = (methods: string[]) =>
    buildFailedAttempt('login', 'denied', { login: { ...buildSuccessfulAttempt().login!, methods } });
  const unreadableKeyPair = { keyPair: { missing: 'the call was denied', iamAction: 'ec2:DescribeKeyPairs' } };

  test.each<{ name: string; attempt: ConnectionAttempt; setup?: Setup; expectedFindings: string[] }>([
    {
      name: 'the user is wrong',
      attempt: buildDeniedAttempt('admin'),
      setup: { target: buildUserSetting('admin') },
      expectedFindings: ['error wrong-user'],
    },
    {
      name: 'the key is wrong',
      attempt: buildDeniedAttempt('ubuntu', [OTHER_FINGERPRINT]),
      setup: { target: WRONG_KEYS },
      expectedFindings: ['error wrong-key'],
    },
    {
      name: 'the user and the key are wrong',
      attempt: buildDeniedAttempt('bob', [OTHER_FINGERPRINT]),
      setup: { target: { ...buildUserSetting('bob'), ...WRONG_KEYS } },
      expectedFindings: ['error wrong-key', 'warning user-mismatch'],
    },
    {
      name: 'the user and the key match',
      attempt: buildDeniedAttempt('ubuntu'),
      expectedFindings: ['error key-refused'],
    },
    {
      name: 'the key pair cannot be read',
      attempt: buildDeniedAttempt('ubuntu'),
      setup: { instance: unreadableKeyPair },
      expectedFindings: ['error login-denied'],
    },
    {
      name: 'the key pair was recreated',
      attempt: buildDeniedAttempt('ubuntu'),
      setup: { instance: RECREATED_KEY_PAIR },
      expectedFindings: ['error login-denied'],
    },
    {
      name: 'the key pair lookup is pending',
      attempt: buildDeniedAttempt('ubuntu'),
      setup: { instance: { keyPair: PENDING } },
      expectedFindings: [],
    },
    {
      name: 'the instance has no key pair',
      attempt: buildDeniedAttempt('ubuntu'),
      setup: { instance: { keyName: null, keyPair: null } },
      expectedFindings: ['error no-key-pair'],
    },
    {
      name: 'the user was guessed',
      attempt: buildDeniedAttempt('ec2-user'),
      setup: { instance: CUSTOM_IMAGE },
      expectedFindings: ['undecided user-unknown'],
    },
    {
      name: 'the user is set and the AMI is custom',
      attempt: buildDeniedAttempt('bob'),
      setup: { instance: CUSTOM_IMAGE, target: buildUserSetting('bob') },
      expectedFindings: ['error login-denied'],
    },
    {
      name: 'the matching key is encrypted',
      attempt: buildDeniedAttempt('ubuntu', []),
      setup: { target: { keys: [buildKey(ENCRYPTED)] } },
      expectedFindings: ['undecided key-not-offered'],
    },
    {
      name: 'the matching key is encrypted but in the agent',
      attempt: buildDeniedAttempt('admin'),
      setup: { target: { ...buildUserSetting('admin'), keys: [buildKey(ENCRYPTED), buildKey({ origin: 'agent' })] } },
      expectedFindings: ['error wrong-user'],
    },
    {
      name: 'an encrypted key cannot be compared',
      attempt: buildDeniedAttempt('ubuntu', [OTHER_FINGERPRINT]),
      setup: {
        target: { keys: [...WRONG_KEYS.keys, buildKey({ ...ENCRYPTED, fingerprint: createMissingFact('encrypted') })] },
      },
      expectedFindings: ['undecided key-not-offered'],
    },
    {
      name: 'the only key is not loaded by default',
      attempt: buildDeniedAttempt('ubuntu', []),
      setup: { instance: unreadableKeyPair, target: { keys: [NON_DEFAULT_KEY] } },
      expectedFindings: ['error no-key'],
    },
    {
      name: 'the key is accepted but the user is rejected',
      attempt: buildPartialLogin(['publickey']),
      setup: { instance: RECREATED_KEY_PAIR },
      expectedFindings: ['error key-not-enough'],
    },
    {
      name: 'the server requires a second factor',
      attempt: buildPartialLogin(['keyboard-interactive']),
      expectedFindings: ['undecided second-factor'],
    },
    {
      name: 'there are no local keys',
      attempt: buildDeniedAttempt('ubuntu', []),
      setup: { target: { keys: [] } },
      expectedFindings: ['error no-key'],
    },
    {
      name: 'the key file does not exist',
      attempt: buildDeniedAttempt('ubuntu', []),
      setup: { target: { keys: [UNREADABLE_KEY] } },
      expectedFindings: ['error key-unusable'],
    },
    {
      name: 'the server accepts only passwords',
      attempt: buildDeniedAttempt('ubuntu', [], ['password']),
      expectedFindings: ['undecided login-method-not-tried'],
    },
    {
      name: 'the host is not an instance',
      attempt: buildDeniedAttempt('bob'),
      setup: buildNonInstanceSetup(buildUserSetting('bob')),
      expectedFindings: ['note instance-not-identified', 'error login-denied'],
    },
    {
      name: 'the host is not an instance and no user is set',
      attempt: buildDeniedAttempt('me'),
      setup: buildNonInstanceSetup(),
      expectedFindings: ['note instance-not-identified', 'undecided user-unknown'],
    },
  ])('$name', ({ attempt, setup = {}, expectedFindings }) =>
    expect(evaluateAttempt(attempt, setup).labels).toEqual(expectedFindings),
  );

  test('names the IAM action needed to compare the key', () => {
    expect(evaluateAttempt(buildDeniedAttempt('ubuntu'), { instance: unreadableKeyPair }).text).toContain(
      'ec2:DescribeKeyPairs',
    );
  });

  test('shell-quotes the suggested command', () => {
    const target: Partial<Target> = {
      ...buildUserSetting('admin'),
      keys: [buildKey()],
      port: { value: 2222, origin: { kind: 'flag', name: '--port' } },
    };
    expect(evaluateAttempt(buildDeniedAttempt('admin'), { target }).commands).toEqual([
      "ssh -i 'my key.pem' -p 2222 ubuntu@198.51.100.24",
    ]);
  });
});

describe('user and key checks without a login attempt', () => {
  test.each<{ name: string; attempt: ConnectionAttempt | null; setup?: Setup; expectedFindings: string[] }>([
    { name: 'the user and the key match', attempt: null, expectedFindings: [] },
    {
      name: 'the user differs',
      attempt: null,
      setup: { target: buildUserSetting('admin') },
      expectedFindings: ['warning user-mismatch'],
    },
    {
      name: 'the key differs and the path is blocked',
      attempt: TIMEOUT,
      setup: { model: BLOCKED_PREDICTION, target: WRONG_KEYS },
      expectedFindings: ['error model', 'warning key-mismatch'],
    },
    {
      name: 'there are no keys and no probe',
      attempt: null,
      setup: { target: { keys: [] } },
      expectedFindings: ['note key-not-compared'],
    },
    {
      name: 'there are no keys and the path is blocked',
      attempt: TIMEOUT,
      setup: { model: BLOCKED_PREDICTION, target: { keys: [] } },
      expectedFindings: ['error model', 'warning no-key'],
    },
    {
      name: 'the key file does not exist',
      attempt: null,
      setup: { target: { keys: [UNREADABLE_KEY] } },
      expectedFindings: ['warning key-unusable', 'note key-not-compared'],
    },
    {
      name: 'the key pair was recreated',
      attempt: null,
      setup: { instance: RECREATED_KEY_PAIR },
      expectedFindings: ['note key-not-compared'],
    },
    {
      name: 'the instance has no key pair',
      attempt: null,
      setup: { instance: { keyName: null, keyPair: null } },
      expectedFindings: ['warning no-key-pair'],
    },
    {
      name: 'the AMI is custom',
      attempt: null,
      setup: { instance: CUSTOM_IMAGE },
      expectedFindings: ['note user-not-compared'],
    },
  ])('$name', ({ attempt, setup = {}, expectedFindings }) =>
    expect(evaluateAttempt(attempt, setup).labels).toEqual(expectedFindings),
  );

  test('reports no mismatch after a successful login', () => {
    expect(
      evaluateAttempt(buildSuccessfulAttempt(), { target: { ...buildUserSetting('bob'), ...WRONG_KEYS } }).labels,
    ).toEqual([]);
  });
});
