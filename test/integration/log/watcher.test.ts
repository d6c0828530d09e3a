import { once } from 'node:events';
import { type AddressInfo, createServer } from 'node:net';
import { expect, onTestFinished, test, vi } from 'vitest';
import { explainLog } from '../../../src/actions/log/index.ts';
import { ConnectionWatcher, type EarlyNotice } from '../../../src/actions/log/watcher.ts';
import { buildAccount, DEMO_IDS, type DemoAccount, PRIVATE_IP } from '../../../src/cli/demo/account.ts';
import type { WaitingConnection } from '../../../src/model/log.ts';
import { renderText } from '../../../src/reporters/text.ts';
import { buildIsolatedEnv } from '../../support/cli.ts';
import { runWithAwsFault } from '../../support/faults/aws.ts';
import { key } from '../../support/faults/live-commands.ts';

// Loopback cannot drop packets, so the TCP check runs only in the tests that start a server.
const tcpCheck = vi.hoisted(() => ({ isEnabled: false }));
vi.mock(import('../../../src/actions/log/early-check.ts'), async (importOriginal) => {
  const original = await importOriginal();
  const isBlockerRefuted: typeof original.isBlockerRefuted = async (...args) =>
    tcpCheck.isEnabled && original.isBlockerRefuted(...args);
  return { ...original, isBlockerRefuted };
});

const CONNECTION: WaitingConnection = { tool: 'terraform', line: 1, resource: 'a', host: '127.0.0.1', user: 'ubuntu' };

/** Polls once per simulated second for two minutes, and returns the notices with their times. */
function collectNotices(account: DemoAccount, overrides: Partial<WaitingConnection> = {}) {
  return runWithAwsFault(
    account,
    ({ forward }) => forward(),
    async (env) => {
      const watcher = new ConnectionWatcher({ identities: [], probe: true, env, timeoutMs: 40_000 });
      const notices: (EarlyNotice & { second: number })[] = [];
      for (let second = 0; second < 120; second++)
        await watcher.poll([{ ...CONNECTION, ...overrides }], second * 1000, (notice) =>
          notices.push({ ...notice, second }),
        );
      return notices;
    },
  );
}

function buildAccountAllowing(port: number): DemoAccount {
  const account = buildAccount({ port: 22, key });
  account.SecurityGroups[0]!.IpPermissions = [
    { IpProtocol: 'tcp', FromPort: port, ToPort: port, IpRanges: [{ CidrIp: '0.0.0.0/0' }] },
  ];
  return account;
}

test('reports a blocker once, after the second check', async () => {
  expect(await collectNotices(buildAccountAllowing(443))).toMatchObject([
    { second: 4, causes: [{ code: 'security-group-blocks' }] },
  ]);
});

test("reports a user that is not the AMI's", async () => {
  expect(await collectNotices(buildAccountAllowing(22), { user: 'ec2-user' })).toMatchObject([
    { second: 4, causes: [{ code: 'user-mismatch' }] },
  ]);
});

test('delays the notice if sshd may listen on another port', async () => {
  expect(await collectNotices(buildAccountAllowing(2222))).toMatchObject([
    { second: 91, caveat: expect.stringContaining('port other than 22') },
  ]);
});

test("delays the notice if Packer's private address may be behind a bastion", async () => {
  const overrides = { tool: 'packer', host: PRIVATE_IP, instanceId: DEMO_IDS.instance, user: undefined } as const;
  expect(await collectNotices(buildAccountAllowing(22), overrides)).toMatchObject([
    { second: 91, caveat: expect.stringContaining('bastion') },
  ]);
});

test.for([
  { name: 'the path is open', port: 22, overrides: {} },
  { name: 'the run is changing the network', port: 443, overrides: { hasPendingChanges: true } },
  { name: 'the host is not an instance', port: 443, overrides: { host: '127.0.0.2' } },
  { name: "the address is another instance's", port: 443, overrides: { instanceId: 'i-0000000000000000a' } },
])('is silent when $name', async ({ port, overrides }) => {
  expect(await collectNotices(buildAccountAllowing(port), overrides)).toEqual([]);
});

test('is silent when the host responds despite the predicted blocker', async () => {
  const server = createServer((socket) => socket.destroy()).listen(0, '127.0.0.1');
  tcpCheck.isEnabled = true;
  onTestFinished(() => {
    tcpCheck.isEnabled = false;
    server.close();
  });
  await once(server, 'listening');
  const connected = once(server, 'connection');
  const { port } = server.address() as AddressInfo;
  expect(await collectNotices(buildAccountAllowing(443), { port })).toEqual([]);
  await connected;
});

test.for(['packer', 'terraform'] as const)(
  'the report on %s keeps the check of an instance that is gone',
  async (tool) => {
    const connection = { ...CONNECTION, tool };
    const liveOptions = { identities: [], probe: true, timeoutMs: 40_000 };
    const earlyChecks = await runWithAwsFault(
      buildAccountAllowing(443),
      ({ forward }) => forward(),
      async (env) => {
        const watcher = new ConnectionWatcher({ ...liveOptions, env });
        for (let second = 0; second < 5; second++) await watcher.poll([connection], second * 1000);
        return watcher.stop();
      },
    );
    const report = await explainLog(
      { file: 'log', failures: [{ ...connection, parsedError: { cause: 'log-no-cause' } }], providerErrors: [] },
      { offline: false, earlyChecks, liveOptions: { ...liveOptions, env: buildIsolatedEnv() } },
    );
    expect(report.findings.map(({ code }) => code)).toEqual(['security-group-blocks', 'log-no-cause']);
    const text = renderText(report, { color: false });
    expect(text).toContain(`(${DEMO_IDS.instance}, while waiting)`);
  },
);
