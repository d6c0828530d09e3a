// Endpoints that hang or return garbage, for the services other than EC2's read API.
import { createServer, type ServerResponse } from 'node:http';
import { pipeline, Readable } from 'node:stream';
import { text } from 'node:stream/consumers';
import { describe, expect, onTestFinished, test } from 'vitest';
import { LOOPBACK, listenOnLoopback } from '../../../src/cli/demo/loopback.ts';
import { isMissing } from '../../../src/model/fact.ts';
import { readS3State } from '../../../src/sources/aws/collect/s3-state.ts';
import { ALL_WRITES, HistoryReader } from '../../../src/sources/aws/history/reader.ts';
import { runShellCommand } from '../../../src/sources/aws/run-command.ts';
import { type AwsSession, openAwsSession } from '../../../src/sources/aws/session.ts';
import { readFlowLog } from '../../../src/sources/aws/telemetry/flow-logs.ts';
import { readGuestMetrics } from '../../../src/sources/aws/telemetry/metrics.ts';
import { parseStateOutputs } from '../../../src/sources/terraform/lookup/remote-state.ts';
import { buildIsolatedEnv } from '../../support/cli.ts';
import { buildHealthyEvidence } from '../../support/evidence.ts';

type Fault = (response: ServerResponse) => unknown;

const REGION = 'eu-west-1';
const FLOW_LOGS_XML =
  '<DescribeFlowLogsResponse><flowLogSet><item><resourceId>vpc-1</resourceId><trafficType>ALL</trafficType><logGroupName>flows</logGroupName></item></flowLogSet></DescribeFlowLogsResponse>';

async function openFaultySession(fault: Fault, timeoutMs = 50_000) {
  const { port, close } = await listenOnLoopback(
    createServer(async (request, response) => {
      const body = await text(request).catch(() => '');
      if (body.includes('DescribeFlowLogs')) response.end(FLOW_LOGS_XML);
      else fault(response);
    }),
  );
  const env = buildIsolatedEnv({ AWS_ENDPOINT_URL: `http://${LOOPBACK}:${port}` });
  const session = await openAwsSession({ env, deadline: Date.now() + timeoutMs });
  onTestFinished(() => {
    session.close();
    return close();
  });
  return session;
}

/** Each lookup resolves with a `Missing` if it fails. */
const LOOKUPS: Record<string, (session: AwsSession) => Promise<unknown>> = {
  CloudTrail: async (session) => {
    const reader = new HistoryReader(session, REGION, session.signal);
    await reader.readPage(ALL_WRITES);
    return reader.buildHistory(buildHealthyEvidence().network, new Set()).missingReason;
  },
  'CloudWatch Logs': (session) =>
    readFlowLog(session, REGION, ['vpc-1'], {
      interfaceId: 'eni-1',
      localAddresses: [],
      port: 22,
      sourceAddresses: [],
    }),
  CloudWatch: (session) => readGuestMetrics(session, REGION, { id: 'i-1' }),
  S3: async (session) => {
    const bytes = await readS3State(session, REGION, 'states', 'key');
    return isMissing(bytes) ? bytes : parseStateOutputs(bytes);
  },
  'Run Command': async (session) => {
    const result = await runShellCommand(session, { region: REGION, instanceId: 'i-1', script: 'true' });
    return 'detail' in result ? { missing: result.detail } : result;
  },
};

const FAULTS: Record<string, Fault> = {
  'an empty body': (response) => response.end(),
  'an HTML page': (response) => response.end('<!DOCTYPE html><html><body>Sign in \x1b[2J</body></html>'),
  'truncated JSON': (response) => response.end('{"Events":[{"events":['),
  'JSON null': (response) => response.end('null'),
  'fields of the wrong type': (response) => response.end('{"Events":7,"events":7,"Command":7,"MetricDataResults":7}'),
  'a closed connection': (response) => response.write('{', () => response.destroy()),
};

describe.each(Object.entries(LOOKUPS))('%s', (_, runLookup) => {
  test.each(Object.entries(FAULTS))('gives a missing fact for %s', async (_name, fault) => {
    expect(await runLookup(await openFaultySession(fault))).toHaveProperty('missing');
  });

  test('gives a missing fact for a stalled response', async () => {
    expect(await runLookup(await openFaultySession((response) => response.write('{'), 200))).toHaveProperty('missing');
  });
});

test('an endless response is ended at the size limit', async () => {
  const chunk = Buffer.alloc(2 ** 20, ' ');
  const endlessBody = new Readable({ read: () => endlessBody.push(chunk) });
  const session = await openFaultySession((response) => pipeline(endlessBody, response, () => {}));
  const { requestHandler } = session.buildClientConfig('logs', REGION);
  const { hostname, port } = new URL(session.settings.endpoint!.value);
  const request = { method: 'GET', protocol: 'http:', hostname, port: Number(port), path: '/', headers: {} };
  const { response } = await requestHandler.handle(request as never, {});
  await expect(response.body.forEach(() => {})).rejects.toThrow('exceeds 256 MiB');
});
