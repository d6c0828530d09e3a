import { once } from 'node:events';
import { type AddressInfo, createServer } from 'node:net';
import { expect, onTestFinished, test } from 'vitest';
import { followUpOnLog } from '../../../src/actions/log/follow-up.ts';
import type { LiveCheckOptions } from '../../../src/actions/log/request.ts';
import { buildAccount } from '../../../src/cli/demo/account.ts';
import type { LogEndpoint, LoggedFailure } from '../../../src/model/log.ts';
import { buildIsolatedEnv, createScratchDirectory } from '../../support/cli.ts';
import { runWithAwsFault } from '../../support/faults/aws.ts';
import { key } from '../../support/faults/live-commands.ts';

const INSTANCE_IP = '127.0.0.1';
const OTHER_IP = '127.0.0.2';

interface Case {
  name: string;
  /** The first hop, where the test's server listens. */
  host: string;
  isBastion?: boolean;
  hasAws?: boolean;
  getFlags?: (port: number) => Partial<LiveCheckOptions>;
  expectsConnection: boolean;
}

const CASES: Case[] = [
  { name: 'an instance', host: INSTANCE_IP, expectsConnection: true },
  { name: 'another host', host: OTHER_IP, expectsConnection: false },
  { name: 'an instance when AWS is unreachable', host: INSTANCE_IP, hasAws: false, expectsConnection: false },
  { name: 'an allowed host', host: OTHER_IP, getFlags: () => ({ allowedHosts: [OTHER_IP] }), expectsConnection: true },
  { name: 'a bastion that is another host', host: OTHER_IP, isBastion: true, expectsConnection: false },
  { name: 'a bastion that is an instance', host: INSTANCE_IP, isBastion: true, expectsConnection: true },
  {
    name: 'a bastion given with -J',
    host: OTHER_IP,
    isBastion: true,
    getFlags: (port) => ({ jump: `ubuntu@${OTHER_IP}:${port}` }),
    expectsConnection: true,
  },
];

test.for(CASES)('$name: connects is $expectsConnection', async (testCase) => {
  const { host, isBastion, hasAws = true, getFlags, expectsConnection } = testCase;
  let connectionCount = 0;
  const server = createServer((socket) => {
    connectionCount++;
    socket.on('error', () => undefined).end('HTTP/1.1 400 Bad Request\r\n\r\n');
  }).listen(0, host);
  onTestFinished(() => void server.close());
  await once(server, 'listening');
  const { port } = server.address() as AddressInfo;
  const endpoint: LogEndpoint = { host, port, user: 'ubuntu' };
  const route = isBastion ? { host: '127.0.0.3', bastion: endpoint } : endpoint;
  const failure: LoggedFailure = { tool: 'terraform', line: 1, parsedError: { cause: 'log-denied' }, ...route };
  const runFollowUp = (env: LiveCheckOptions['env']) => {
    const allowedHosts = isBastion ? ['127.0.0.3'] : [];
    const liveOptions = {
      identities: [],
      probe: true,
      env,
      dir: createScratchDirectory(),
      timeoutMs: 40_000,
      allowedHosts,
    };
    const evidence = { file: 'log', failures: [failure], providerErrors: [] };
    return followUpOnLog(evidence, { offline: false, liveOptions: { ...liveOptions, ...getFlags?.(port) } });
  };
  const { skippedChecks } = await (hasAws
    ? runWithAwsFault(buildAccount({ port, key }), ({ forward }) => forward(), runFollowUp)
    : runFollowUp(buildIsolatedEnv()));
  expect(connectionCount > 0).toBe(expectsConnection);
  expect(skippedChecks).toMatchObject(
    expectsConnection ? [] : [{ reason: expect.stringContaining(`--allow-host ${host}`) }],
  );
});
