import { readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import { diagnoseLive } from '../../../src/actions/diagnose/index.ts';
import { saveEvidence } from '../../../src/actions/pipeline/save.ts';
import { scanFleet } from '../../../src/actions/scan/index.ts';
import {
  buildAccount,
  createTcpPermission,
  DEMO_IDS,
  type DemoAccount,
  REGION,
} from '../../../src/cli/demo/account.ts';
import { startEc2Endpoint } from '../../../src/cli/demo/ec2-endpoint.ts';
import { LOOPBACK, listenOnLoopback } from '../../../src/cli/demo/loopback.ts';
import { RUNNER_IDS } from '../../../src/cli/demo/two-vpcs.ts';
import { createRuleContext } from '../../../src/engine/rule-context.ts';
import type { Evidence } from '../../../src/model/evidence.ts';
import type { Report } from '../../../src/model/report.ts';
import { predictPath } from '../../../src/rules/network/index.ts';
import { findLocalRoute, findSourceAddress } from '../../../src/sources/ssh/transport/local-route.ts';
import { buildIsolatedEnv, createScratchDirectory } from '../../support/cli.ts';
import { buildFleet } from '../../support/fleet.ts';
import { buildPeeredAccount } from '../../support/two-vpc-accounts.ts';

vi.mock(import('../../../src/sources/ssh/transport/local-route.ts'), async (importOriginal) => ({
  ...(await importOriginal()),
  findLocalRoute: vi.fn(),
  findSourceAddress: vi.fn(),
}));

const OTHER_REGION = 'us-west-2';

async function prepareScanRequest(regions: Record<string, DemoAccount>) {
  const endpoint = await startEc2Endpoint({ regions });
  onTestFinished(endpoint.close);
  const env = buildIsolatedEnv(endpoint.env);
  return { regions: [], profiles: [], filters: [], identities: [], probe: false, timeoutMs: 20_000, env };
}

async function saveScan(account: DemoAccount) {
  const request = await prepareScanRequest({ [REGION]: account });
  const save = join(createScratchDirectory(), 'fleet.json');
  await scanFleet({ ...request, save });
  const file = JSON.parse(readFileSync(save, 'utf8'));
  return { request, save, evidence: (file.evidence ?? file) as Evidence };
}

const getInstanceVerdict = ({ targets }: Report) => targets.find(({ id }) => id === DEMO_IDS.instance)?.verdict;
const listErrors = ({ findings }: Report) => findings.filter(({ severity }) => severity === 'error');

test('cached hop results equal those computed for each target separately', async () => {
  const fleet = buildFleet(120, 11);
  const Routes = [{ DestinationCidrBlock: '10.0.0.8/30', GatewayId: 'vpce-1', State: 'active' as const }];
  const Associations = [{ GatewayId: fleet.InternetGateways[0]!.InternetGatewayId }];
  const edgeRouteTable = { VpcId: fleet.Vpcs[0]!.VpcId, RouteTableId: 'rtb-edge', Routes, Associations };
  for (const index of [0, 5]) fleet.Instances[index]!.NetworkInterfaces![0]!.Groups = [];
  for (const index of [1, 6]) fleet.Instances[index]!.NetworkInterfaces![0]!.Groups = [{ GroupId: 'sg-unread' }];
  fleet.Instances[8]!.NetworkInterfaces![0]!.OwnerId = '999999999999';
  for (const account of [fleet, { ...fleet, RouteTables: [...fleet.RouteTables, edgeRouteTable] }]) {
    const { network, targets } = (await saveScan(account)).evidence;
    for (const target of targets.flatMap((savedTarget) => [
      savedTarget,
      { ...savedTarget, port: { value: 443, origin: { kind: 'flag', name: '-p' } } },
    ])) {
      expect(predictPath(createRuleContext(network, target, 0))).toEqual(
        predictPath(createRuleContext({ ...network }, target, 0)),
      );
    }
  }
}, 60_000);

test.each([
  { options: {}, expectedVerdict: 'ok', expectedErrors: [] },
  { options: { routes: [] }, expectedVerdict: 'fail', expectedErrors: [{ code: 'no-return-route', verified: true }] },
  {
    options: { ingress: [] },
    expectedVerdict: 'fail',
    expectedErrors: [{ code: 'security-group-blocks', verified: true }],
  },
])(
  'a scan across a peering connection returns $expectedVerdict for $options',
  async ({ options, expectedVerdict, expectedErrors }) => {
    const report = await scanFleet({
      ...(await prepareScanRequest({ [REGION]: buildPeeredAccount(options) })),
      source: RUNNER_IDS.instance,
    });
    const instanceErrors = listErrors(report).filter(({ target }) => target === DEMO_IDS.instance);
    expect(getInstanceVerdict(report)).toBe(expectedVerdict);
    expect(instanceErrors.map(({ code, fix }) => ({ code, verified: fix?.verified }))).toEqual(expectedErrors);
  },
);

test('each fix in a multi-region scan has its own region and Terraform resource name', async () => {
  const peeredAccount = buildPeeredAccount();
  peeredAccount.VpcPeeringConnections![0]!.RequesterVpcInfo!.Region = OTHER_REGION;
  for (const acl of peeredAccount.NetworkAcls) acl.Entries = acl.Entries!.filter(({ Egress }) => !Egress);
  const filterByVpc = (vpc: string) =>
    Object.fromEntries(
      Object.entries(peeredAccount).map(([name, list]) => [
        name,
        Array.isArray(list) ? list.filter(({ VpcId = vpc }: any) => VpcId === vpc) : list,
      ]),
    ) as unknown as DemoAccount;
  const request = await prepareScanRequest({
    [REGION]: filterByVpc(DEMO_IDS.vpc),
    [OTHER_REGION]: filterByVpc(RUNNER_IDS.vpc),
  });
  const report = await scanFleet({ ...request, regions: [REGION, OTHER_REGION], source: RUNNER_IDS.instance });
  const fixes = [DEMO_IDS.acl, RUNNER_IDS.acl].map(
    (id) => report.findings.find(({ resource }) => resource === id)!.fix!,
  );
  expect(fixes.map(({ commands }) => /--region (\S+)/.exec(commands[0]!)![1])).toEqual([REGION, OTHER_REGION]);
  expect(fixes.map(({ terraform }) => /^resource \S+ "(.*)"/m.exec(terraform!)![1])).toEqual([
    `${DEMO_IDS.acl}_ssh_out_100`,
    `${RUNNER_IDS.acl}_ssh_out_100`,
  ]);
});

test("checks an IPv6-only instance from this machine's IPv6 address", async () => {
  const account = buildAccount({ publicIp: null, ingress: [] });
  account.Instances[0]!.NetworkInterfaces![0]!.Ipv6Addresses = [{ Ipv6Address: '2001:db8:1::24' }];
  const request = await prepareScanRequest({ [REGION]: account });
  vi.mocked(findSourceAddress).mockResolvedValue('2001:db8:9::7');
  const blocked = listErrors(await scanFleet(request)).find(({ code }) => code === 'security-group-blocks');
  expect(blocked?.fix?.commands[0]).toContain('2001:db8:9::7/128');
});

test("returns unknown when a rule blocks this machine's VPN address, which may be translated", async () => {
  const account = buildAccount({ publicIp: null, ingress: [createTcpPermission(22, '10.0.0.0/16')] });
  const request = {
    ...(await prepareScanRequest({ [REGION]: account })),
    sshConfig: 'none',
    target: DEMO_IDS.instance,
  };
  vi.mocked(findLocalRoute).mockResolvedValue({ kind: 'vpn', device: 'tun0', cidr: '10.0.0.0/16' });
  vi.mocked(findSourceAddress).mockResolvedValue('172.27.0.2');
  const { report } = await diagnoseLive(request);
  expect([report.verdict, report.findings.filter(({ fix }) => fix?.verified)]).toEqual(['unknown', []]);
  expect(report.findings[0]?.message).toContain('may translate your address, 172.27.0.2');
  expect((await diagnoseLive({ ...request, source: '172.27.0.2' })).report.verdict).toBe('fail');
  expect(getInstanceVerdict(await scanFleet(request))).toBe('unknown');
  vi.mocked(findLocalRoute).mockResolvedValue(undefined);
  expect(listErrors(await scanFleet(request))[0]?.code).toBe('no-public-address');
});

test.each([
  [{}, 'ok'],
  [{ ingress: [] }, 'fail'],
])(
  'a scan on EC2 uses the local instance as the source, even if a filter excludes it: %j',
  async (options, verdict) => {
    const metadata = await listenOnLoopback(createServer((_, response) => response.end(RUNNER_IDS.instance)));
    onTestFinished(metadata.close);
    const request = await prepareScanRequest({ [REGION]: buildPeeredAccount({ ...options, publicIp: null }) });
    const onEc2 = {
      AWS_EC2_METADATA_DISABLED: 'false',
      AWS_EC2_METADATA_SERVICE_ENDPOINT: `http://${LOOPBACK}:${metadata.port}`,
    };
    const filters = [{ Name: 'instance-id', Values: [DEMO_IDS.instance] }];
    const report = await scanFleet({ ...request, filters, env: { ...request.env, ...onEc2 } });
    expect([getInstanceVerdict(report), listErrors(report).filter(({ layer }) => layer === 'address')]).toEqual([
      verdict,
      [],
    ]);
  },
);

test.each([
  [{ regions: [{ region: REGION, missingReasons: { acls: 'denied' } }] }, 'fleet.regions.0.missingReasons.acls'],
  [{ skippedScopes: null }, 'fleet.skippedScopes'],
])('rejects a saved scan with %j', async (corruptFields, path) => {
  const { request, save, evidence } = await saveScan(buildAccount());
  Object.assign(evidence.fleet!, corruptFields);
  await saveEvidence(save, evidence);
  await expect(scanFleet({ ...request, snapshot: save })).rejects.toThrow(path);
});
