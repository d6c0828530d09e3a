import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { diagnoseLive } from '../../src/actions/diagnose/index.ts';
import { parseInstanceFilters } from '../../src/actions/scan/filters.ts';
import { scanFleet } from '../../src/actions/scan/index.ts';
import type { ScanRequest } from '../../src/actions/scan/request.ts';
import { buildAccount, CALLER_IP, createTcpPermission, DEMO_IDS, REGION } from '../../src/cli/demo/account.ts';
import {
  createUnauthorizedError,
  Ec2ApiError,
  type Ec2EndpointOptions,
  startEc2Endpoint,
} from '../../src/cli/demo/ec2-endpoint.ts';
import { startDemo } from '../../src/cli/demo/index.ts';
import type { Report } from '../../src/model/report.ts';
import { listInstances } from '../../src/sources/aws/collect/fleet.ts';
import { createRateLimiter } from '../../src/sources/aws/collect/rate-limit.ts';
import { openAwsSession } from '../../src/sources/aws/session.ts';
import { mapConcurrently } from '../../src/util/concurrency.ts';
import { buildIsolatedEnv, createScratchDirectory, runSshwhy } from '../support/cli.ts';
import { buildFleet } from '../support/fleet.ts';
import { listReportCodes } from '../support/wait.ts';

const OTHER_REGION = 'us-west-2';
const BASE_REQUEST = { regions: [], profiles: [], filters: [], identities: [], probe: false, timeoutMs: 20_000 };

async function startAccount(regions: Ec2EndpointOptions['regions'], options: Partial<Ec2EndpointOptions> = {}) {
  const endpoint = await startEc2Endpoint({ regions, ...options });
  onTestFinished(endpoint.close);
  const file = join(createScratchDirectory(), 'credentials');
  const formatProfile = (name: string) => `[${name}]\naws_access_key_id=${name}\naws_secret_access_key=x\n`;
  writeFileSync(file, formatProfile('dev') + formatProfile('ops'));
  const env = buildIsolatedEnv({ ...endpoint.env, AWS_SHARED_CREDENTIALS_FILE: file });
  return {
    env,
    calls: endpoint.calls,
    run: (request: Partial<ScanRequest> = {}) => scanFleet({ ...BASE_REQUEST, env, ...request }),
  };
}

function listBlockers({ findings }: Report, id: string) {
  return findings
    .filter(
      (finding) =>
        (finding.severity === 'error' || finding.undecided) &&
        [finding.target, ...(finding.otherTargets ?? [])].includes(id),
    )
    .map(({ code, fix }) => `${code} ${fix?.verified}`)
    .sort();
}

test.each([undefined, '10.0.2.200', 'i-0a000000000000001'])(
  'each row matches the diagnosis of that instance, from %s',
  async (source) => {
    const { run, env } = await startAccount({ [REGION]: buildFleet(30, 7) });
    const report = await run({ source });
    expect(new Set(report.targets.map(({ verdict }) => verdict))).toContain('ok');
    expect(new Set(report.targets.map(({ verdict }) => verdict))).toContain('fail');
    for (const { id, verdict } of report.targets) {
      const { report: instanceReport } = await diagnoseLive({
        ...BASE_REQUEST,
        env,
        source,
        sshConfig: 'none',
        target: id,
      });
      expect([id, verdict, listBlockers(report, id)]).toEqual([
        id,
        instanceReport.verdict,
        listBlockers(instanceReport, id),
      ]);
    }
  },
  60_000,
);

test('the number of calls depends on pages, not on instances', async () => {
  const listActions = async (size: number) => {
    const { run, calls } = await startAccount({ [REGION]: buildFleet(size, 1) });
    expect((await run()).targets).toHaveLength(size);
    return calls.map(({ action }) => action).sort();
  };
  const smallFleetActions = await listActions(5);
  expect(smallFleetActions.filter((action) => /Transit|Peering|Images/.test(action))).toEqual([]);
  expect(new Set(smallFleetActions).size).toBe(smallFleetActions.length);
  expect(await listActions(300)).toEqual(smallFleetActions);
  expect(await listActions(1001)).toEqual([...smallFleetActions, 'DescribeInstances'].sort());
}, 60_000);

test('rate-limits calls after a burst, and retries throttled calls', async () => {
  const getDelayMs = createRateLimiter(() => 0);
  expect(Array.from({ length: 52 }, () => getDelayMs('one')).slice(49)).toEqual([0, 100, 200]);
  expect(getDelayMs('other')).toBe(0);
  let remainingThrottles = 3;
  const intercept = ({ action }: { action: string }) =>
    action === 'DescribeInstances' && remainingThrottles-- > 0
      ? new Ec2ApiError('RequestLimitExceeded', 'Slow down', 503)
      : undefined;
  expect((await (await startAccount({ [REGION]: buildAccount() }, { intercept })).run()).verdict).toBe('ok');
}, 20_000);

test('prints one row per instance, and a shared cause once with its fix', async () => {
  const fleet = buildFleet(40, 3);
  for (const securityGroup of fleet.SecurityGroups) securityGroup.IpPermissions = [];
  for (const instance of fleet.Instances)
    instance.NetworkInterfaces![0]!.Groups = [{ GroupId: fleet.SecurityGroups[0]!.GroupId }];
  const { stdout, stderr, status } = await runSshwhy(['scan'], await startAccount({ [REGION]: fleet }));
  expect([status, stderr]).toEqual([1, '']);
  expect(stdout.match(/^FAIL +i-/gm)).toHaveLength(40);
  expect(stdout).toContain('29 instances: sg-0a000000000000000 does not allow you');
  expect(stdout).toContain('11 private instances: sg-0a000000000000000 does not allow you');
  expect(stdout).toContain('11 instances: the instance is private by design.');
  expect(stdout).not.toContain('allocate-address');
  expect(stdout.match(/authorize-security-group-ingress/g)).toHaveLength(1);
});

test.each([
  [{}, []],
  [{ ingress: [createTcpPermission(22, '0.0.0.0/0')] }, ['ssh-open-to-world']],
  [{ ingress: [createTcpPermission(22, '0.0.0.0/1'), createTcpPermission(22, '128.0.0.0/1')] }, ['ssh-open-to-world']],
  [{ ingress: [createTcpPermission(443, '0.0.0.0/0')] }, []],
  [{ ingress: [createTcpPermission(22, '0.0.0.0/0')], publicIp: null }, ['group-open-to-world']],
  [{ ingress: [createTcpPermission(22, '0.0.0.0/0')], routes: [] }, ['group-open-to-world']],
])('checks for SSH open to the internet with %j', async (options, codes) => {
  const report = await (await startAccount({ [REGION]: buildAccount(options) })).run();
  expect(listReportCodes(report).filter((code) => code.endsWith('world'))).toEqual(codes);
});

test('counts an instance once for two profiles of one account, using the more complete evidence', async () => {
  const { run } = await startAccount(
    { [REGION]: buildAccount(), [OTHER_REGION]: buildFleet(5, 1, 'b') },
    {
      intercept: (call) =>
        call.accessKeyId === 'dev' && /Acls/.test(call.action) ? createUnauthorizedError(call) : undefined,
    },
  );
  const { targets } = await run({ profiles: ['dev', 'ops'], regions: ['all'] });
  expect(targets).toHaveLength(6);
  expect(targets.find(({ id }) => id === DEMO_IDS.instance)).toMatchObject({
    verdict: 'ok',
    context: { profile: { value: 'ops' } },
  });
});

test('is unknown when a region or profile fails, and exits 2 when all of them fail', async () => {
  const { run, env } = await startAccount(
    { [REGION]: buildAccount(), [OTHER_REGION]: {} },
    { intercept: (call) => (call.region === OTHER_REGION ? createUnauthorizedError(call) : undefined) },
  );
  const report = await run({ regions: [REGION, OTHER_REGION], profiles: ['dev', 'gone'] });
  expect(report).toMatchObject({ verdict: 'unknown', targets: [{ verdict: 'ok' }] });
  expect(report.findings.filter(({ undecided }) => undecided).map(({ target }) => target)).toEqual([
    'profile gone',
    `${OTHER_REGION} of profile dev`,
  ]);
  expect((await runSshwhy(['scan', '--region', OTHER_REGION], { env })).status).toBe(2);
});

test('filters select instances', async () => {
  const { run } = await startAccount({ [REGION]: buildFleet(12, 1) });
  expect(
    (await run({ filters: parseInstanceFilters([], ['Name=host-1', 'Name=host-2', 'env']) })).targets,
  ).toHaveLength(2);
  expect((await run({ filters: parseInstanceFilters(['Name=tag:Name,Values=host-1*'], []) })).targets).toHaveLength(3);
  expect(() => parseInstanceFilters(['prod'], [])).toThrow(/--filter must be like/);
});

test('a filter that matches nothing exits 2, live and on a snapshot, and keeps the saved evidence', async () => {
  const { run, env } = await startAccount({ [REGION]: buildFleet(3, 1) });
  const evidencePath = join(createScratchDirectory(), 'fleet.json');
  await run({ save: evidencePath });
  const savedText = readFileSync(evidencePath, 'utf8');
  const captureDirectory = createScratchDirectory();
  const { Instances } = buildFleet(3, 1);
  writeFileSync(join(captureDirectory, 'instances.json'), JSON.stringify({ Reservations: [{ Instances }] }));
  for (const { args, expectedMessage } of [
    { args: ['--tag', 'env=prdo', '--save', evidencePath], expectedMessage: `tag:env=prdo in ${REGION}` },
    { args: ['--filter', 'vpc-id=vpc-9', '--fail-on', 'error'], expectedMessage: `vpc-id=vpc-9 in ${REGION}` },
    { args: ['--tag', 'Name=typo', '--snapshot', evidencePath], expectedMessage: `tag:Name=typo in ${evidencePath}` },
    { args: ['--tag', 'env=prdo', '--snapshot', captureDirectory], expectedMessage: `prdo in ${captureDirectory}` },
  ]) {
    const { status, json } = await runSshwhy(['scan', '--json', ...args], { env });
    expect(status).toBe(2);
    expect(json.error).toEqual({ code: 'no-such-instance', message: expect.stringContaining(expectedMessage) });
  }
  expect(readFileSync(evidencePath, 'utf8')).toBe(savedText);
});

test('a filter may match in one region only, and is unknown if it could match in an unread region', async () => {
  const { run } = await startAccount(
    { [REGION]: buildAccount(), [OTHER_REGION]: {}, 'us-east-1': {} },
    { intercept: (call) => (call.region === 'us-east-1' ? createUnauthorizedError(call) : undefined) },
  );
  const filters = parseInstanceFilters([`instance-id=${DEMO_IDS.instance}`], []);
  expect((await run({ filters, regions: [REGION, OTHER_REGION] })).verdict).toBe('ok');
  expect((await run({ filters, regions: ['us-east-1', OTHER_REGION] })).verdict).toBe('unknown');
});

test('connects only with --probe, and makes no per-instance AWS calls', async () => {
  const actions: string[] = [];
  const demo = await startDemo('healthy', { intercept: ({ action }) => void actions.push(action) });
  onTestFinished(demo.close);
  const { port, identities, env } = demo.request;
  const request = { ...BASE_REQUEST, port, identities, env };
  expect((await scanFleet(request)).targets).toMatchObject([{ verdict: 'ok', symptom: null, attempts: [] }]);
  expect((await scanFleet({ ...request, probe: true })).targets).toMatchObject([
    { verdict: 'ok', symptom: 'connected' },
  ]);
  expect(actions.filter((action) => /Console|Attribute/.test(action))).toEqual([]);
}, 20_000);

test('mapConcurrently respects its concurrency limit', async () => {
  let running = 0;
  const concurrencyCounts = await mapConcurrently([...Array(20).keys()], 3, async () => {
    const runningAtStart = ++running;
    await new Promise(setImmediate);
    running--;
    return runningAtStart;
  });
  expect([concurrencyCounts.length, Math.max(...concurrencyCounts)]).toEqual([20, 3]);
});

test('saved evidence and a snapshot directory give the same rows without AWS calls', async () => {
  const fleet = buildFleet(20, 5);
  const { run, calls } = await startAccount({ [REGION]: fleet });
  const save = join(createScratchDirectory(), 'fleet.json');
  const liveReport = await run({ save });
  const snapshotDirectory = createScratchDirectory();
  const { Instances, SecurityGroups, NetworkAcls, RouteTables, Subnets, InternetGateways } = fleet;
  const lists = { Reservations: [{ Instances }], SecurityGroups, NetworkAcls, RouteTables, Subnets, InternetGateways };
  for (const [key, list] of Object.entries(lists))
    writeFileSync(join(snapshotDirectory, `${key}.json`), JSON.stringify({ [key]: list }));
  calls.length = 0;
  expect(JSON.stringify(await run({ snapshot: save }))).toBe(JSON.stringify(liveReport));
  const productionIds = Instances.filter(({ Tags }) => Tags![1]!.Value === 'prod').map(({ InstanceId }) => InstanceId);
  const { targets } = await run({
    snapshot: snapshotDirectory,
    source: CALLER_IP,
    filters: parseInstanceFilters([], ['env=prod']),
  });
  expect(targets.map(({ id }) => id)).toEqual(productionIds);
  // The directory does not contain the prefix list, which may leave a row unknown.
  for (const { id, verdict } of targets)
    expect(['unknown', liveReport.targets.find((row) => row.id === id)?.verdict]).toContain(verdict);
  expect(targets.some(({ verdict }) => verdict !== 'unknown')).toBe(true);
  await expect(run({ snapshot: save, filters: parseInstanceFilters([], ['env=prod']) })).rejects.toThrow(
    /contains only the Name tag/,
  );
  expect(calls).toEqual([]);
});

test('instances are listed page by page', async () => {
  const { env } = await startAccount({ [REGION]: buildFleet(12, 1) }, { pageSize: 5 });
  const session = await openAwsSession({ env, deadline: Date.now() + 10_000 });
  onTestFinished(session.close);
  const pages = [];
  for await (const page of listInstances(session, REGION)) pages.push(page);
  expect(pages.map(({ length }) => length)).toEqual([5, 5, 2]);
  expect(pages[0]![0]).toMatchObject({ name: 'host-0', state: expect.any(String), address: expect.any(String) });
});

test('the source may be an instance that the filters exclude', async () => {
  const { run } = await startAccount({ [REGION]: buildFleet(12, 1) });
  const fullReport = await run({ source: 'i-0a000000000000001' });
  const filteredReport = await run({ source: 'host-1', filters: parseInstanceFilters([], ['Name=host-2']) });
  expect(filteredReport.targets).toEqual(fullReport.targets.filter(({ name }) => name === 'host-2'));
  expect(listBlockers(filteredReport, filteredReport.targets[0]!.id)).toEqual(
    listBlockers(fullReport, filteredReport.targets[0]!.id),
  );
  await expect(run({ source: 'nobody' })).rejects.toThrow(/is not an instance in the scanned regions/);
});

test('an instance whose blocker is ignored passes as IGNORED, not as ok', async () => {
  const { env } = await startAccount({ [REGION]: buildAccount({ ingress: [] }) });
  const { status, stdout } = await runSshwhy(['scan', '--source', CALLER_IP, '--ignore', 'security-group-blocks'], {
    env,
  });
  expect([status, stdout]).toEqual([0, expect.stringMatching(/^IGNORED +i-.* security-group-blocks$/m)]);
  expect(stdout).toContain('0 ok, 1 ignored.');
});

test('a saved scan of an empty region opens again', async () => {
  const { run } = await startAccount({ [REGION]: {} });
  const save = join(createScratchDirectory(), 'fleet.json');
  const liveReport = await run({ save });
  expect(await run({ snapshot: save })).toEqual(liveReport);
});

test('a snapshot filter keeps an instance whose filtered attribute is unknown', async () => {
  const { Instances } = buildAccount();
  const snapshot = createScratchDirectory();
  const unknownStateInstances = Instances.map((instance) => ({ ...instance, State: { Name: 'novel' } }));
  writeFileSync(
    join(snapshot, 'instances.json'),
    JSON.stringify({ Reservations: [{ Instances: unknownStateInstances }] }),
  );
  const filters = parseInstanceFilters(['instance-state-name=running'], []);
  expect((await scanFleet({ ...BASE_REQUEST, env: {}, snapshot, filters })).targets).toMatchObject([
    { verdict: 'unknown' },
  ]);
});
