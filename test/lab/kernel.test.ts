import { afterAll, beforeAll, expect, test } from 'vitest';
import type { LabAccount } from './kernel/account.ts';
import { type CaseOutcome, compareWithKernel } from './kernel/compare.ts';
import { startVirtualNetwork, type VirtualNetwork } from './kernel/virtual-network.ts';

const SEED = process.env.SSHWHY_KERNEL_SEED ?? '1';
const ACCOUNT_COUNT = 80;
/** Most of the time is spent waiting for timeouts and nftables commits, so several networks run concurrently. */
const NETWORK_COUNT = 4;

let networks: VirtualNetwork[] = [];
let outcomes: CaseOutcome[] = [];

/** Compares the accounts in order, and stops early once an outcome satisfies `shouldStop`. */
async function compareAccounts(
  mutateKernelAccount?: (account: LabAccount) => void,
  shouldStop = (_outcome: CaseOutcome) => false,
) {
  const results: CaseOutcome[] = [];
  let nextIndex = 0;
  const runWorker = async (network: VirtualNetwork) => {
    while (nextIndex < ACCOUNT_COUNT && !results.some(shouldStop))
      results.push(...(await compareWithKernel(network, `${SEED}/${nextIndex++}`, mutateKernelAccount)));
  };
  await Promise.all(networks.map(runWorker));
  return results;
}

const isDecided = ({ isConnected, prediction }: CaseOutcome) =>
  isConnected !== undefined && prediction.shouldConnect !== undefined;
const isMismatch = (outcome: CaseOutcome) =>
  isDecided(outcome) && outcome.isConnected !== outcome.prediction.shouldConnect;
const countOutcomes = (predicate: (outcome: CaseOutcome) => unknown) => outcomes.filter(predicate).length;

function formatOutcome({ name, path, isConnected, afterFix, prediction }: CaseOutcome) {
  const findings = prediction.findings.filter(({ severity }) => severity !== 'note');
  return [
    `${name} [${path}]: ${isConnected ? 'connected' : 'blocked'}${afterFix ? `; after the fix, ${afterFix}` : ''}`,
    ...findings.flatMap(({ code, message, fix }) => [
      `  ${code}: ${message}`,
      ...(fix?.commands ?? []).map((line) => `    ${line}`),
    ]),
  ].join('\n');
}

function countOccurrences(keys: string[]) {
  const counts: Record<string, number> = {};
  for (const key of keys.toSorted()) counts[key] = (counts[key] ?? 0) + 1;
  return counts;
}

/** Counts cases with exactly one blocker, by code. A second blocker would mask a wrong prediction. */
const countSoleBlockers = () =>
  countOccurrences(
    outcomes.flatMap(({ prediction: { blockers } }) => (blockers.length === 1 ? blockers[0]!.code : [])),
  );
const countOutcomesByPath = () =>
  countOccurrences(
    outcomes.filter(isDecided).map(({ path, isConnected }) => `${path}: ${isConnected ? 'connected' : 'blocked'}`),
  );

beforeAll(async () => {
  networks = await Promise.all(
    Array.from({ length: NETWORK_COUNT }, (_, index) => startVirtualNetwork(`kernel${index}`)),
  );
  outcomes = await compareAccounts();
  const counts = {
    seed: SEED,
    compared: countOutcomes(isDecided),
    connected: countOutcomes((outcome) => isDecided(outcome) && outcome.isConnected),
    mismatches: countOutcomes(isMismatch),
    unknown: countOutcomes(({ prediction }) => prediction.shouldConnect === undefined),
    noDestinationIp: countOutcomes(({ isConnected }) => isConnected === undefined),
    portDependent: countOutcomes(({ prediction }) => prediction.isPortDependent),
    fixesTried: countOutcomes(({ afterFix }) => afterFix),
    fixesConnected: countOutcomes(({ afterFix }) => afterFix === 'connected'),
    paths: countOutcomesByPath(),
    soleBlockers: countSoleBlockers(),
  };
  process.stdout.write(`${JSON.stringify(counts, null, 2)}\n`);
});

afterAll(() => Promise.all(networks.map((network) => network.stop())));

test('the model and the kernel agree on every connection', () => {
  expect(outcomes.filter(isMismatch).map(formatOutcome)).toEqual([]);
  expect(countOutcomes(isDecided)).toBeGreaterThanOrEqual(2000);
});

test('both outcomes are common and occur on every path type, and an unknown verdict is rare', () => {
  const connectedRatio =
    countOutcomes((outcome) => isDecided(outcome) && outcome.isConnected) / countOutcomes(isDecided);
  expect(connectedRatio).toBeGreaterThan(0.25);
  expect(connectedRatio).toBeLessThan(0.75);
  expect(countOutcomes(({ prediction }) => prediction.shouldConnect === undefined) / outcomes.length).toBeLessThan(
    0.03,
  );
  // Five path types over IPv4 and IPv6, plus connections to a public IP from instances with and without one.
  const countPathTypes = (predicate: (outcome: CaseOutcome) => boolean) =>
    new Set(outcomes.filter(predicate).map(({ path }) => path)).size;
  expect(countPathTypes(({ isConnected }) => isConnected === false)).toBe(12);
  expect(countPathTypes(({ isConnected, afterFix }) => isConnected || afterFix === 'connected')).toBe(12);
});

test('every blocker code is the only blocker in at least one case', () => {
  expect(Object.keys(countSoleBlockers())).toEqual(
    expect.arrayContaining([
      'nacl-blocks-inbound',
      'nacl-blocks-return',
      'nacl-blocks-source',
      'nacl-partial-return',
      'nacl-partial-source',
      'no-public-address',
      'no-return-route',
      'no-route-from-source',
      'route-blackhole',
      'route-egress-only',
      'route-via-nat',
      'security-group-blocks',
      'security-group-blocks-egress',
    ]),
  );
});

test.for([true, false])(
  'the source port determines the outcome when an ACL allows only some ephemeral ports (connected: %s)',
  (connected) => {
    expect(
      countOutcomes((outcome) => outcome.prediction.isPortDependent && outcome.isConnected === connected),
    ).toBeGreaterThan(30);
  },
);

test('verified fixes make the real connection succeed', () => {
  expect(outcomes.filter(({ afterFix }) => afterFix && afterFix !== 'connected').map(formatOutcome)).toEqual([]);
  expect(countOutcomes(({ afterFix }) => afterFix)).toBeGreaterThan(500);
});

const listAclEntries = ({ NetworkAcls }: LabAccount) => NetworkAcls.flatMap(({ Entries }) => Entries!);

const TRANSLATION_BUGS: Record<string, (account: LabAccount) => void> = {
  'applies the last matching ACL rule': (account) => {
    for (const entry of listAclEntries(account))
      if (entry.RuleNumber! < 32767) entry.RuleNumber = 32767 - entry.RuleNumber!;
  },
  'excludes the last port of a range': (account) => {
    for (const { PortRange: ports } of listAclEntries(account)) if (ports && ports.To! > ports.From!) ports.To!--;
  },
  'ignores security group references': ({ SecurityGroups }) => {
    for (const rule of SecurityGroups.flatMap(({ IpPermissions }) => IpPermissions!)) rule.UserIdGroupPairs = [];
  },
  'ignores blackhole routes': ({ RouteTables }) => {
    for (const table of RouteTables) table.Routes = table.Routes!.filter(({ State }) => State === 'active');
  },
};

test.for(Object.keys(TRANSLATION_BUGS))('detects a faulty translation that %s', async (name) => {
  const matchingCaseNames = new Set(outcomes.filter((outcome) => !isMismatch(outcome)).map((outcome) => outcome.name));
  const isNewMismatch = (outcome: CaseOutcome) => isMismatch(outcome) && matchingCaseNames.has(outcome.name);
  expect((await compareAccounts(TRANSLATION_BUGS[name], isNewMismatch)).some(isNewMismatch)).toBe(true);
});
