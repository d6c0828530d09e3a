import { randomUUID } from 'node:crypto';
import { createServer, type RequestListener } from 'node:http';
import { afterAll, describe, expect, test, vi } from 'vitest';
import { buildAccount, createTcpPermission, DEMO_IDS, IMAGE_USER } from '../../../src/cli/demo/account.ts';
import { startBlackHole } from '../../../src/cli/demo/black-hole.ts';
import { LOOPBACK, listenOnLoopback } from '../../../src/cli/demo/loopback.ts';
import { startSshServer } from '../../../src/cli/demo/ssh-server.ts';
import type { Report } from '../../../src/model/report.ts';
import { escapeUnprintable } from '../../../src/util/text.ts';
import { createScratchDirectory, runSshwhy } from '../../support/cli.ts';
import '../../support/extend-timeouts.ts';
import {
  type AwsFault,
  failWithError,
  HOUR_MS,
  LONG_TIMEOUT_MS,
  limitToAction,
  rewriteResponse,
  runWithAwsFault,
  sendEmptyPage,
  simulateClockSkew,
  summarizeOutcome,
} from '../../support/faults/aws.ts';
import { key, keyPath, LIVE_COMMANDS, type LiveCommandOptions, users } from '../../support/faults/live-commands.ts';
import {
  forwardByteByByte,
  type SshFault,
  sendEndlessPreamble,
  startFaultySshServer,
} from '../../support/faults/ssh.ts';

// Most cases only wait for their timeout, but each runs up to six commands on this process's one thread.
vi.setConfig({ maxConcurrency: 4 });

/** For cases that accept `unknown`, which is the result if a slow machine reaches this timeout early. */
const SHORT_TIMEOUT_MS = 1200;

const blackHole = await startBlackHole();
afterAll(blackHole.close);

const skipInstanceLookup =
  (fault: AwsFault): AwsFault =>
  (call) =>
    call.action === 'DescribeInstances' ? call.forward() : fault(call);

const DENIED_ACTIONS = [
  'DescribeSecurityGroups',
  'DescribeRouteTables',
  'DescribeNetworkAcls',
  'DescribeInternetGateways',
  'DescribeSubnets',
  'DescribeInstanceStatus',
  'DescribeImages',
  'DescribeKeyPairs',
  'DescribeInstanceAttribute',
  'DescribeVpcBlockPublicAccessOptions',
  'DescribeVpcBlockPublicAccessExclusions',
];
/** Faults that let the instance lookup succeed, so a reachable host must still pass. */
const FAULTS_AFTER_LOOKUP: [string, AwsFault][] = [
  ['500s', skipInstanceLookup(failWithError('InternalError', 500))],
  ['credentials that expire midway', skipInstanceLookup(failWithError('RequestExpired', 400))],
  ['truncated XML', skipInstanceLookup(rewriteResponse((xml) => xml.slice(0, -8)))],
  ['an empty first page', (call) => (call.params.has('NextToken') ? call.forward() : sendEmptyPage(call, 'more'))],
  ['deleted resources', skipInstanceLookup(failWithError('InvalidGroup.NotFound', 400))],
  [
    'unknown enum values',
    rewriteResponse((xml) => xml.replace(/>(active|associated|allow|available|running)</g, '>novel<')),
  ],
];
const API_FAULTS: [string, AwsFault][] = [
  ['every call denied', failWithError('UnauthorizedOperation', 403)],
  ['500s', failWithError('InternalError', 500)],
  ['throttling', failWithError('RequestLimitExceeded', 503)],
  ['throttling after the lookup', skipInstanceLookup(failWithError('RequestLimitExceeded', 503))],
  ['no response', () => {}],
  ['no response after the lookup', skipInstanceLookup(() => {})],
  ['truncated XML', rewriteResponse((xml) => xml.slice(0, -8))],
  ['endless pagination tokens', (call) => setTimeout(() => sendEmptyPage(call, randomUUID()), 200)],
  ['a skewed clock', simulateClockSkew(HOUR_MS, failWithError('RequestExpired', 400))],
];

const INCONCLUSIVE_OUTCOME = /^(unknown|error (aws-unreachable|expired-credentials|clock-skew|no-credentials))$/;
/** If the security group cannot be read, the only certain fact is that the TCP connection timed out. */
const BLOCKED_OUTCOME = new RegExp(`^fail (security-group|tcp)$|${INCONCLUSIVE_OUTCOME.source}`);

/** Forwards the server's bytes, and closes the connection after `writeCount` writes by the client. */
const closeAfterWrites =
  (writeCount: number): SshFault =>
  (client, server) => {
    server.pipe(client);
    client.on('data', () => --writeCount > 0 || client.destroy());
  };

const SSH_FAULTS: [string, SshFault][] = [
  ['sends one byte at a time', forwardByteByByte],
  ['sends an endless preamble', sendEndlessPreamble],
  ['closes immediately', (client) => client.end()],
  ['closes in the key exchange', closeAfterWrites(2)],
  ['closes at the login', closeAfterWrites(4)],
];

const mapLiveCommands = (
  run: (command: (call: LiveCommandOptions) => Promise<Pick<Report, 'verdict' | 'findings'>>) => Promise<string>,
) => Promise.all(Object.values(LIVE_COMMANDS).map(run));
const matchEveryCommand = (outcome: string | RegExp) =>
  Object.keys(LIVE_COMMANDS).map(() => expect.stringMatching(outcome));

/** Runs every live command. Each `open` host is a new server, because logins aborted by a timeout count toward its limits. */
async function collectOutcomes(host: 'open' | 'blocked', fault: AwsFault, call: Partial<LiveCommandOptions> = {}) {
  const server = host === 'open' ? await startSshServer({ users }) : undefined;
  const { port } = server ?? blackHole;
  const account = buildAccount({
    port,
    key,
    ...(!server && { ingress: [createTcpPermission(port, '198.51.100.0/24')] }),
  });
  const commandOptions = { target: DEMO_IDS.instance, port, timeoutMs: SHORT_TIMEOUT_MS, ...call };
  return runWithAwsFault(account, fault, (env) =>
    mapLiveCommands((command) => summarizeOutcome(command({ ...commandOptions, env: { ...env, ...call.env } }))),
  ).finally(() => server?.close());
}

/** Asserts that a reachable host passes and that a blocked host never does. */
async function expectCorrectVerdicts(fault: AwsFault, call: Partial<LiveCommandOptions> = {}) {
  const results = await Promise.all([
    collectOutcomes('open', fault, { ...call, timeoutMs: LONG_TIMEOUT_MS }),
    collectOutcomes('blocked', fault, call),
  ]);
  expect(results).toEqual([matchEveryCommand(/^ok$/), matchEveryCommand(BLOCKED_OUTCOME)]);
}

describe.concurrent('wait, external and log', () => {
  test.for(API_FAULTS)('with %s', async ([, fault]) => {
    expect(await collectOutcomes('blocked', fault)).toEqual(matchEveryCommand(BLOCKED_OUTCOME));
  });

  test.for(FAULTS_AFTER_LOOKUP)('with %s after the lookup', ([, fault]) => expectCorrectVerdicts(fault));

  test.for(DENIED_ACTIONS)('with %s denied', async (action) => {
    const fault = limitToAction(action, failWithError('UnauthorizedOperation', 403));
    expect(await collectOutcomes('blocked', fault)).toEqual(matchEveryCommand(BLOCKED_OUTCOME));
  });

  test.for<[string, RequestListener]>([
    ['never responds', () => {}],
    ['is down', (_, response) => response.destroy()],
    ['returns HTML', (_, response) => response.end('<html>198.51.100.7</html>')],
    ['returns IPv6', (_, response) => response.end('2001:db8::7\n')],
    ["sees a proxy's address", (_, response) => response.end('198.51.100.7\n')],
  ])('when the address service %s', async ([, listener], { onTestFinished }) => {
    const { port, close } = await listenOnLoopback(createServer(listener));
    onTestFinished(close);
    await expectCorrectVerdicts(({ forward }) => forward(), {
      shouldDetectSource: true,
      env: { SSHWHY_IP_URL: `http://${LOOPBACK}:${port}` },
    });
  });

  test.for(SSH_FAULTS)('with a server that %s', async ([, fault], context) => {
    const port = await startFaultySshServer(context, { users }, fault);
    const env = {
      HOME: createScratchDirectory(),
      AWS_EC2_METADATA_DISABLED: 'true',
      AWS_ENDPOINT_URL: `http://${LOOPBACK}:9`,
    };
    const results = await mapLiveCommands((command) =>
      summarizeOutcome(command({ target: LOOPBACK, port, env, timeoutMs: SHORT_TIMEOUT_MS })),
    );
    expect(results).toEqual(matchEveryCommand(/^(fail (handshake|auth|shell)|unknown)$/));
  });

  test('do not print secrets or escape sequences from the host', async ({ onTestFinished }) => {
    const hostOutput = 'API_TOKEN=zqtokenvx \x1b]0;x\x07\n::error::x\n-----BEGIN OPENSSH PRIVATE KEY-----\nzqkeyvx\n';
    const handleExec = (command: string) => {
      const marker = /sshwhy[0-9a-f]{32}/.exec(command)?.[0];
      if (!marker) return { stdout: 'sshwhy-ok 203.0.113.7 1 10.0.1.24 22\n', stderr: hostOutput, status: 0 };
      return { stdout: `${marker}Bzqoutputvx${marker}E1.`, stderr: `${marker}B${hostOutput}${marker}E.`, status: 0 };
    };
    const [failingServer, forcedCommandServer] = await Promise.all([
      startSshServer({ users, exec: handleExec }),
      startSshServer({ users, exec: () => ({ stdout: hostOutput, stderr: hostOutput, status: 1 }) }),
    ]);
    onTestFinished(async () => void (await Promise.all([failingServer.close(), forcedCommandServer.close()])));
    const target = `${IMAGE_USER}@${LOOPBACK}`;
    const env = { AWS_ACCESS_KEY_ID: undefined, GITHUB_ACTIONS: 'true' };
    const command = 'login --token zqcommandvx';
    const query = { target, port: `${failingServer.port}`, identity: key.privateKey, command, timeout: '5s' };
    const flags = ['-i', keyPath, '--timeout', '5s', '--json'];
    const runs = await Promise.all([
      runSshwhy(['wait', target, '-p', `${failingServer.port}`, '--command', command, ...flags], { env }),
      runSshwhy(['external'], { env, stdin: JSON.stringify(query) }),
      runSshwhy(['log', '--allow-host', LOOPBACK, '-p', `${forcedCommandServer.port}`, ...flags], {
        env,
        stdin: `${target}: Permission denied (publickey).`,
      }),
    ]);
    for (const { status, stdout, stderr } of runs) {
      const lines = (stdout + stderr).split('\n');
      expect(status).not.toBe(0);
      expect(lines.filter((line) => /zq\w+vx|^\s*::error::x/.test(line) || escapeUnprintable(line) !== line)).toEqual(
        [],
      );
      expect(stdout + stderr).not.toContain(key.privateKey.split('\n')[2]);
    }
  });
});
