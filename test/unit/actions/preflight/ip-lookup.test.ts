import { createServer } from 'node:http';
import { expect, onTestFinished, test, vi } from 'vitest';
import { DEMO_IDS } from '../../../../src/cli/demo/account.ts';
import { LOOPBACK, listenOnLoopback } from '../../../../src/cli/demo/loopback.ts';
import { buildIsolatedEnv } from '../../../support/cli.ts';
import { startFakeAws } from '../../../support/fake-aws.ts';
import { buildInstance, buildProvisioner, CALLER, runPreflight, summarizeReport } from '../../../support/preflight.ts';

const WEB_INSTANCE = buildInstance('web', buildProvisioner());

/** Runs preflight with AWS lookups and an IP service that returns `address` after `waitBeforeResponse` resolves. */
async function runOnlinePreflight(
  configuration: string,
  waitBeforeResponse: (calls: unknown[]) => Promise<unknown>,
  address = CALLER,
) {
  const { env, calls } = await startFakeAws();
  let requestCount = 0;
  const server = createServer(async (_, response) => {
    requestCount++;
    await waitBeforeResponse(calls);
    response.end(address);
  });
  const { port, close } = await listenOnLoopback(server);
  onTestFinished(close);
  const isolatedEnv = buildIsolatedEnv({ ...env, SSHWHY_IP_URL: `http://${LOOPBACK}:${port}` });
  const report = await runPreflight(configuration, { env: isolatedEnv, offline: false, source: undefined });
  return { outcome: summarizeReport(report), requests: requestCount };
}

test('queries AWS while the public IP lookup is pending, and evaluates the returned IP', async () => {
  await runOnlinePreflight(WEB_INSTANCE, async () => {}); // Loads the SDK first, so that loading cannot exceed the IP lookup's timeout.
  const waitForAwsCall = (calls: unknown[]) => vi.waitUntil(() => calls.length > 0, { timeout: 20_000, interval: 5 });
  expect(await runOnlinePreflight(WEB_INSTANCE, waitForAwsCall)).toMatchObject({ outcome: ['ok'], requests: 1 });
  expect((await runOnlinePreflight(WEB_INSTANCE, waitForAwsCall, '198.51.100.9')).outcome[0]).toBe('fail');
});

test('a data source that depends on the public IP waits for the IP lookup', async () => {
  const configuration = `data "http" "me" { url = "https://checkip.amazonaws.com" }
  data "aws_security_group" "mine" {
    name = chomp(data.http.me.response_body) == "${CALLER}" ? "web" : "other"
  }
  ${buildInstance('web', buildProvisioner(), '[data.aws_security_group.mine.id]')}`;
  const inExistingSubnet = configuration.replace(
    'aws_subnet.front.id',
    `"${DEMO_IDS.subnet}"\nassociate_public_ip_address = true`,
  );
  expect((await runOnlinePreflight(inExistingSubnet, async () => {})).outcome).toEqual(['ok']);
});
