import { createServer } from 'node:http';
import { join } from 'node:path';
import { json } from 'node:stream/consumers';
import { expect, onTestFinished, test } from 'vitest';
import { diagnoseLive } from '../../../src/actions/diagnose/index.ts';
import { openEvidenceFiles } from '../../../src/actions/pipeline/evidence-files.ts';
import { openSnapshot } from '../../../src/actions/snapshot.ts';
import { createTcpPermission, DEMO_IDS, OFFICE_CIDR } from '../../../src/cli/demo/account.ts';
import { LOOPBACK, listenOnLoopback } from '../../../src/cli/demo/loopback.ts';
import type { Report } from '../../../src/model/report.ts';
import type { Environment } from '../../../src/util/environment.ts';
import { buildPermission, buildRecord } from '../../support/cloudtrail.ts';
import { getInstanceId, startInstanceGroup } from '../../support/instance-group.ts';

const HOUR_MS = 3_600_000;
const buildRevoke = (hoursAgo: number, port = 22) =>
  buildRecord(
    Date.now() - hoursAgo * HOUR_MS,
    'RevokeSecurityGroupIngress',
    buildPermission(DEMO_IDS.securityGroup, OFFICE_CIDR, port),
  );

/** Starts instances, and a CloudTrail endpoint that returns one of `records` per page, or else `failure`. */
async function startScenario(records: ReturnType<typeof buildRecord>[], count = 1, failure?: string) {
  const group = await startInstanceGroup(count);
  const callTimes: number[] = [];
  const server = createServer(async (request, response) => {
    callTimes.push(performance.now());
    const index = Number(((await json(request)) as { NextToken?: string }).NextToken ?? 0);
    if (failure === 'hang') return;
    if (failure) return void response.writeHead(400).end(JSON.stringify({ __type: failure }));
    const Events = records.slice(index, index + 1).map((record) => ({
      EventTime: Date.parse(record.eventTime) / 1000,
      CloudTrailEvent: JSON.stringify(record),
    }));
    response.end(JSON.stringify({ Events, ...(index + 1 < records.length && { NextToken: `${index + 1}` }) }));
  });
  const { port, close } = await listenOnLoopback(server);
  onTestFinished(close);
  const env = { ...group.request.env, AWS_ENDPOINT_URL_CLOUDTRAIL: `http://${LOOPBACK}:${port}` };
  const target = count === 1 ? getInstanceId(0) : group.request.target;
  const request = { ...group.request, env, target, port: 22, probe: false, shouldReadHistory: true };
  group.account.SecurityGroups[0]!.IpPermissions = [createTcpPermission(22, OFFICE_CIDR)];
  const blockPath = () => group.account.SecurityGroups[0]!.IpPermissions!.splice(0);
  return { ...group, request, callTimes, blockPath };
}

const listMessages = ({ findings }: Report, code: string) =>
  findings.flatMap((finding) => (finding.code === code ? finding.message : []));

test('makes no call for an open path, or for a repeated check', async () => {
  const { request, callTimes, blockPath } = await startScenario([]);
  await diagnoseLive(request);
  blockPath();
  await diagnoseLive(request, { isRepeat: true });
  expect(callTimes).toEqual([]);
});

test('searches the history of a blocked path without --since', async () => {
  const { request, blockPath } = await startScenario([buildRevoke(2)]);
  blockPath();
  const { report } = await diagnoseLive({ ...request, allowGroup: false });
  // The lookup ends with the run, so on a slow machine it may find nothing.
  expect(report.findings.filter(({ code }) => /^(blocked-by-change|change-not-found)$/.test(code))).toHaveLength(1);
});

test('names the cause, and a replay gives the same findings', async () => {
  const { request, blockPath, home } = await startScenario([buildRevoke(1, 443), buildRevoke(2)]);
  blockPath();
  const save = join(home, 'evidence.json');
  const { report } = await diagnoseLive(request, {}, await openEvidenceFiles({ since: '2d', save }));
  expect(listMessages(report, 'blocked-by-change')).toEqual([
    expect.stringMatching(/^ops\/deploy removed .* 2 hours ago/),
  ]);
  expect(listMessages(report, 'change-recorded')).toHaveLength(1);
  expect((await (await openSnapshot(save)).diagnose({})).report.findings).toEqual(report.findings);
});

test('shares the pages among the members of a group, and stops at the start of the period', async () => {
  const { request, callTimes } = await startScenario(
    [1, 2, 50, 60].map((hours) => buildRevoke(hours)),
    3,
  );
  const { report } = await diagnoseLive(request, {}, await openEvidenceFiles({ since: '2d' }));
  expect(listMessages(report, 'change-recorded')).toHaveLength(2);
  expect(callTimes).toHaveLength(3);
  expect(report.verdict).toBe('ok');
});

test('reports a denied lookup as a note', async () => {
  const { request, callTimes } = await startScenario([], 1, 'AccessDeniedException');
  const { report } = await diagnoseLive(request, {}, await openEvidenceFiles({ since: '2d' }));
  expect(listMessages(report, 'history-incomplete')[0]).toContain('cloudtrail:LookupEvents was denied');
  expect([report.verdict, callTimes.length]).toEqual(['ok', 1]);
});

test('does not wait for an endpoint that hangs', async () => {
  const { request, blockPath } = await startScenario([], 1, 'hang');
  blockPath();
  const { report } = await diagnoseLive(request);
  expect(report.verdict).toBe('fail');
  expect(listMessages(report, 'change-not-found')[0]).toContain('did not respond in time');
});

test('does not call CloudTrail when only EC2 has a custom endpoint', async () => {
  const { request, blockPath } = await startScenario([]);
  blockPath();
  const { AWS_ENDPOINT_URL, AWS_ENDPOINT_URL_CLOUDTRAIL: _, ...env }: Environment = request.env;
  // The proxy keeps a regression from reaching AWS.
  const mockEnv = { ...env, AWS_ENDPOINT_URL_EC2: AWS_ENDPOINT_URL, HTTPS_PROXY: AWS_ENDPOINT_URL };
  const { report } = await diagnoseLive({ ...request, env: mockEnv }, {}, await openEvidenceFiles({ since: '2d' }));
  expect(listMessages(report, 'change-not-found')[0]).toContain('not for CloudTrail');
});

test('makes at most two calls a second', async () => {
  const { request, callTimes } = await startScenario([1, 2, 3, 4, 5].map((hours) => buildRevoke(hours)));
  const startedAt = performance.now();
  await diagnoseLive(request, {}, await openEvidenceFiles({ since: '2d' }));
  expect(callTimes.map((time, index) => time - startedAt >= Math.floor(index / 2) * 1000)).toEqual(Array(5).fill(true));
});
