import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { text } from 'node:stream/consumers';
import { expect, onTestFinished, test } from 'vitest';
import { openAwsSession } from '../../../src/sources/aws/session.ts';
import { readFlowLog } from '../../../src/sources/aws/telemetry/flow-logs.ts';
import type { FlowQuery } from '../../../src/sources/aws/telemetry/flow-records.ts';
import { readGuestMetrics } from '../../../src/sources/aws/telemetry/metrics.ts';

const REGION = 'eu-west-1';
const CALLER = '203.0.113.7';
const RUNNER = '198.51.100.9';
const LOCAL_IP = '10.0.1.5';
const NOW_SECONDS = Math.floor(Date.now() / 1000);
const QUERY: FlowQuery = { interfaceId: 'eni-1', localAddresses: [LOCAL_IP], port: 22, sourceAddresses: [CALLER] };

type Handlers = Record<string, (input: any) => string | object | number>;

/** Starts an endpoint whose handlers return XML content, a JSON body or an HTTP status. */
async function startEndpoint(handlers: Handlers) {
  const actions: string[] = [];
  const server = createServer(async (request, response) => {
    const body = await text(request);
    const jsonAction = String(request.headers['x-amz-target'] ?? '').split('.')[1];
    const input = jsonAction ? JSON.parse(body) : Object.fromEntries(new URLSearchParams(body));
    const action = jsonAction ?? input.Action;
    actions.push(action);
    const result = handlers[action]?.(input) ?? 500;
    if (typeof result === 'string') response.end(`<${action}Response>${result}</${action}Response>`);
    else if (typeof result === 'object') response.end(JSON.stringify(result));
    else response.writeHead(result).end(result === 400 ? '{"__type":"AccessDeniedException"}' : '');
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  const env = {
    AWS_ENDPOINT_URL: url,
    SSHWHY_IP_URL: url,
    AWS_EC2_METADATA_DISABLED: 'true',
    AWS_REGION: REGION,
    AWS_ACCESS_KEY_ID: 'test',
    AWS_SECRET_ACCESS_KEY: 'test',
    HOME: '/nonexistent',
  };
  const session = await openAwsSession({ env, deadline: Date.now() + 60_000 });
  onTestFinished(() => {
    session.close();
    server.close();
  });
  return { session, actions };
}

function formatFlowLogs(...flowLogs: Record<string, string>[]): string {
  const items = flowLogs.map((overrides) => {
    const fields = { flowLogId: 'fl-1', resourceId: 'vpc-1', trafficType: 'ALL', logGroupName: 'flows', ...overrides };
    return Object.entries(fields).map(([name, value]) => `<${name}>${value}</${name}>`);
  });
  return `<flowLogSet>${items.map((item) => `<item>${item.join('')}</item>`).join('')}</flowLogSet>`;
}

function formatRecord(
  peer: string,
  action: string,
  { peerPort = 50000, packets = 3, ageSeconds = 600, isReturn = false } = {},
) {
  const endpoints = isReturn ? `${LOCAL_IP} ${peer} 22 ${peerPort}` : `${peer} ${LOCAL_IP} ${peerPort} 22`;
  const start = NOW_SECONDS - ageSeconds;
  return `2 123456789012 eni-1 ${endpoints} 6 ${packets} 180 ${start} ${start + 30} ${action} OK`;
}

function listRetries(peer: string, options = {}): string[] {
  return [50001, 50002, 50003].map((peerPort) => formatRecord(peer, 'REJECT', { peerPort, ...options }));
}

const toPage = (messages: string[]) => ({
  events: messages.map((message) => ({ message, timestamp: Date.now() - 1e5 })),
});

async function summarize(
  messages: string[],
  flowLog: Record<string, string> = {},
  query: Partial<FlowQuery> = {},
): Promise<any> {
  const { session } = await startEndpoint({
    DescribeFlowLogs: () => formatFlowLogs(flowLog),
    FilterLogEvents: () => toPage(messages),
  });
  return readFlowLog(session, REGION, ['eni-1', 'vpc-1'], { ...QUERY, ...query });
}

const ACCEPTED_RECORD = formatRecord(CALLER, 'ACCEPT');

test.each([
  { expectedOutcome: 'rejected', messages: [formatRecord(CALLER, 'REJECT')] },
  { expectedOutcome: 'unanswered', messages: [ACCEPTED_RECORD] },
  { expectedOutcome: 'accepted', messages: [ACCEPTED_RECORD], trafficType: 'ACCEPT' },
  { expectedOutcome: 'answered', messages: [ACCEPTED_RECORD, formatRecord(CALLER, 'ACCEPT', { isReturn: true })] },
  {
    expectedOutcome: 'return-rejected',
    messages: [formatRecord(CALLER, 'REJECT', { isReturn: true })],
    trafficType: 'REJECT',
  },
  {
    expectedOutcome: 'rejected',
    messages: [
      formatRecord(CALLER, 'ACCEPT', { isReturn: true }),
      formatRecord(CALLER, 'REJECT', { peerPort: 50001, ageSeconds: 300 }),
    ],
  },
])(
  'classifies the latest connection as $expectedOutcome',
  async ({ messages, trafficType = 'ALL', expectedOutcome }) => {
    expect((await summarize(messages, { trafficType })).knownSource).toMatchObject({
      address: CALLER,
      outcome: expectedOutcome,
    });
  },
);

test('ignores other interfaces, ports, protocols, outbound SSH and malformed records', async () => {
  const summary = await summarize([
    ACCEPTED_RECORD.replace('eni-1', 'eni-12'),
    ACCEPTED_RECORD.replace(' 22 6 3 ', ' 443 6 22 '),
    ACCEPTED_RECORD.replace(' 22 6 ', ' 22 17 '),
    ACCEPTED_RECORD.replace(`${CALLER} ${LOCAL_IP}`, `${LOCAL_IP} ${CALLER}`),
    formatRecord(CALLER, 'ACCEPT', { ageSeconds: 7200 }),
    '2 123456789012 eni-1 - - - - - - - 1 2 - NODATA',
    ...listRetries('$(reboot)'),
  ]);
  expect(summary.knownSource).toBeUndefined();
  expect(summary.retryingSources).toEqual([]);
});

test('parses a custom format with uncompressed IPv6 addresses', async () => {
  const logFormat = 'action dstport dstaddr srcaddr srcport'.replace(/\w+/g, (field) => `\${${field}}`);
  const query = { localAddresses: ['2001:db8::5'], sourceAddresses: ['2001:db8:1::7'] };
  const summary = await summarize(['REJECT 22 2001:db8:0:0:0:0:0:5 2001:db8:1:0:0:0:0:7 50000'], { logFormat }, query);
  expect(summary.knownSource).toMatchObject({ address: '2001:db8:1::7', outcome: 'rejected' });
});

test('selects a retrying client, but no stateless scanner, answered client or client at another time', async () => {
  const messages = [
    ...listRetries(RUNNER),
    ...listRetries('192.0.2.1', { packets: 1 }),
    ...listRetries('192.0.2.2', { ageSeconds: 1500 }),
    ...listRetries('192.0.2.3', { ageSeconds: 450 }),
    ...listRetries('192.0.2.4'),
    formatRecord('192.0.2.4', 'ACCEPT', { isReturn: true }),
    formatRecord('192.0.2.5', 'REJECT'),
  ];
  const summary = await summarize(messages, {}, { pastFailure: { loggedAt: (NOW_SECONDS - 560) * 1000 } });
  expect(summary.retryingSources).toMatchObject([{ address: RUNNER, connectionCount: 3 }]);
});

test('selects a single long connection attempt only when the time of the failure is known', async () => {
  const messages = [formatRecord(RUNNER, 'REJECT', { packets: 7 })];
  const pastFailure = { loggedAt: (NOW_SECONDS - 560) * 1000 };
  expect((await summarize(messages, {}, { pastFailure })).retryingSources).toHaveLength(1);
  expect((await summarize(messages)).retryingSources).toEqual([]);
});

test.each([
  { pageCount: 3, isTruncated: false, outcome: 'unanswered', expectedCallCount: 4 },
  { pageCount: 99, isTruncated: true, outcome: 'accepted', expectedCallCount: 11 },
])('reads past an empty page, of $pageCount', async ({ pageCount, isTruncated, outcome, expectedCallCount }) => {
  const { session, actions } = await startEndpoint({
    DescribeFlowLogs: () => formatFlowLogs({ trafficType: 'REJECT' }, {}),
    FilterLogEvents: ({ nextToken = '1' }) => ({
      ...toPage(nextToken === '3' ? [ACCEPTED_RECORD] : []),
      nextToken: Number(nextToken) < pageCount ? String(Number(nextToken) + 1) : undefined,
    }),
  });
  expect(await readFlowLog(session, REGION, ['vpc-1'], QUERY)).toMatchObject({ isTruncated, knownSource: { outcome } });
  expect(actions).toHaveLength(expectedCallCount);
});

test.each<{ flowLog: Record<string, string>; expectedReason: string }>([
  { flowLog: { logDestinationType: 's3' }, expectedReason: 'fl-1 is delivered to S3' },
  { flowLog: { deliverLogsStatus: 'FAILED' }, expectedReason: 'fails to deliver' },
  { flowLog: { logFormat: 'srcaddr dstaddr srcport dstport' }, expectedReason: 'without action' },
  { flowLog: { resourceId: 'vpc-2' }, expectedReason: 'have no flow log' },
])('explains an unreadable flow log: $expectedReason', async ({ flowLog, expectedReason }) => {
  expect((await summarize([ACCEPTED_RECORD], flowLog)).missing).toContain(expectedReason);
});

test('names a denied action, and does not retry HTTP 500', async () => {
  const { session, actions } = await startEndpoint({
    DescribeFlowLogs: () => formatFlowLogs({}),
    FilterLogEvents: () => 400,
  });
  expect(await readFlowLog(session, REGION, ['vpc-1'], QUERY)).toMatchObject({ iamAction: 'logs:FilterLogEvents' });
  expect(await readGuestMetrics(session, REGION, { id: 'i-1' })).toHaveProperty('missing');
  expect(actions).toEqual(['DescribeFlowLogs', 'FilterLogEvents', 'GetMetricData']);
});

test('reads the latest data points of this boot, and the credit mode', async () => {
  const { session } = await startEndpoint({
    GetMetricData: () => ({
      MetricDataResults: [
        { Id: 'cpuPercent', Timestamps: [NOW_SECONDS - 900, NOW_SECONDS - 600], Values: [80, 10] },
        { Id: 'creditBalance', Timestamps: [NOW_SECONDS - 600, NOW_SECONDS - 900], Values: [0, 4] },
        { Id: 'ebsIoBalancePercent', Timestamps: [], Values: [] },
      ],
    }),
    DescribeInstanceCreditSpecifications: () =>
      '<instanceCreditSpecificationSet><item><cpuCredits>standard</cpuCredits></item></instanceCreditSpecificationSet>',
  });
  expect(await readGuestMetrics(session, REGION, { id: 'i-1' })).toEqual({
    cpuPercent: 10,
    creditBalance: 0,
    creditMode: 'standard',
  });
  expect(await readGuestMetrics(session, REGION, { id: 'i-1', startedAt: Date.now() - 60_000 })).toHaveProperty(
    'missing',
  );
});
