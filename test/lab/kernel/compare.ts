import type { LabAccount } from './account.ts';
import { buildConnection, type ConnectionCase, describeCase, describeCasePath, generateCases } from './cases.ts';
import { applyAwsCommands } from './commands.ts';
import { type CasePrediction, createPredictor } from './prediction.ts';
import { createRandom } from './random.ts';
import { generateAccount } from './random-account.ts';
import { translateAccount } from './translate.ts';
import type { LabConnection, VirtualNetwork } from './virtual-network.ts';

const CASES_PER_ACCOUNT = 30;
/** A handshake between namespaces takes well under a millisecond. */
const CONNECT_TIMEOUT_MS = 200;
/** Used before a timeout counts as a mismatch. It allows for a busy machine and for a SYN retransmission. */
const RETRY_TIMEOUT_MS = 2500;

export interface CaseOutcome {
  name: string;
  path: string;
  prediction: CasePrediction;
  /** Undefined if the target has no IP address to connect to. */
  isConnected?: boolean;
  /** The connection result after applying the printed fix, or the reason that its commands were rejected. */
  afterFix?: string;
}

async function connectWithRetry(
  network: VirtualNetwork,
  connections: LabConnection[],
  expected: (boolean | undefined)[],
) {
  const results = await network.connect(connections, CONNECT_TIMEOUT_MS);
  const unexpectedFailures = connections.filter((_, index) => expected[index] && !results[index]);
  const retryResults = await network.connect(unexpectedFailures, RETRY_TIMEOUT_MS);
  return connections.map(
    (connection, index) => results[index] || retryResults[unexpectedFailures.indexOf(connection)] === true,
  );
}

async function testFix(network: VirtualNetwork, account: LabAccount, testCase: ConnectionCase, commands: string[]) {
  let fixedAccount: LabAccount;
  try {
    fixedAccount = applyAwsCommands(account, commands);
  } catch (error) {
    return `refused: ${error}`;
  }
  const connection = buildConnection(fixedAccount, testCase);
  if (!connection) return 'no address';
  await network.load((buildNumber) => translateAccount(fixedAccount, buildNumber));
  const [isConnected] = await connectWithRetry(network, [connection], [true]);
  return isConnected ? 'connected' : 'blocked';
}

/**
 * Compares sshwhy's predictions with the kernel's behavior on the account generated from `seed`. `mutateKernelAccount`
 * changes only the kernel's copy of the account; with it, fixes are not tested.
 */
export async function compareWithKernel(
  network: VirtualNetwork,
  seed: string,
  mutateKernelAccount?: (account: LabAccount) => void,
) {
  const random = createRandom(seed);
  const account = generateAccount(random);
  const predictCase = createPredictor(account);
  const trials = generateCases(random, CASES_PER_ACCOUNT).map((testCase) => {
    const name = `${seed}: ${describeCase(testCase)}`;
    const outcome: CaseOutcome = { name, path: describeCasePath(account, testCase), prediction: predictCase(testCase) };
    return { testCase, connection: buildConnection(account, testCase), outcome };
  });

  const kernelAccount = structuredClone(account);
  mutateKernelAccount?.(kernelAccount);
  await network.load((buildNumber) => translateAccount(kernelAccount, buildNumber));
  const connectableTrials = trials.filter(({ connection }) => connection);
  const results = await connectWithRetry(
    network,
    connectableTrials.map(({ connection }) => connection!),
    connectableTrials.map(({ outcome }) => outcome.prediction.shouldConnect),
  );
  for (const [index, { outcome }] of connectableTrials.entries()) outcome.isConnected = results[index];

  for (const { testCase, outcome } of mutateKernelAccount ? [] : trials) {
    const { fixCommands } = outcome.prediction;
    if (fixCommands) outcome.afterFix = await testFix(network, account, testCase, fixCommands);
  }
  return trials.map(({ outcome }) => outcome);
}
