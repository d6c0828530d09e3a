import { createServer } from 'node:http';
import { expect, onTestFinished, test } from 'vitest';
import {
  buildAccount,
  CALLER_IP,
  createRoute,
  DEMO_IDS,
  type DemoAccount,
  PRIVATE_IP,
  REGION,
} from '../../src/cli/demo/account.ts';
import { createUnauthorizedError, type Ec2EndpointOptions, startEc2Endpoint } from '../../src/cli/demo/ec2-endpoint.ts';
import { listenOnLoopback } from '../../src/cli/demo/loopback.ts';
import { RUNNER_IDS } from '../../src/cli/demo/two-vpcs.ts';
import { runSshwhy } from '../support/cli.ts';
import { listErrorLayers, startScenario } from '../support/scenarios.ts';
import { buildPeeredAccount, buildTransitGatewayAccount } from '../support/two-vpc-accounts.ts';

const RUNNER_ID = RUNNER_IDS.instance;

/** Runs the CLI against `account` with --no-probe, because the account's IP addresses are not on loopback. */
async function diagnoseAccount(
  account: DemoAccount,
  args: string[],
  env = {},
  options: Partial<Ec2EndpointOptions> = {},
) {
  const endpoint = await startEc2Endpoint({ regions: { [REGION]: account }, ...options });
  onTestFinished(endpoint.close);
  const { json, status } = await runSshwhy([...args, '--no-probe', '--json'], { env: { ...endpoint.env, ...env } });
  const linkCalls = endpoint.calls.map(({ action }) => action).filter((action) => /Transit|Peering/.test(action));
  return { json, status, linkCalls, context: json.targets?.[0].context };
}

/** Starts an IMDSv2 server, which requires a token, for the instance `instanceId`. */
async function startMetadataServer(instanceId: string) {
  const values: Record<string, string> = {
    'instance-id': instanceId,
    'placement/region': REGION,
    'local-ipv4': '10.1.1.99',
  };
  const requests: string[] = [];
  const server = createServer(({ method, url = '', headers }, response) => {
    requests.push(url);
    if (method === 'PUT' && headers['x-aws-ec2-metadata-token-ttl-seconds']) response.end('token');
    else if (headers['x-aws-ec2-metadata-token'] !== 'token') response.writeHead(401).end();
    else response.end(values[url.replace('/latest/meta-data/', '')]);
  });
  const { port, close } = await listenOnLoopback(server);
  onTestFinished(close);
  const env = { AWS_EC2_METADATA_DISABLED: 'false', AWS_EC2_METADATA_SERVICE_ENDPOINT: `http://127.0.0.1:${port}` };
  return { env, requests };
}

test.each([RUNNER_ID, 'CI-Runner', `arn:aws:ec2:${REGION}:123456789012:instance/${RUNNER_ID}`])(
  '--source %s uses the private IP over the peering connection',
  async (source) => {
    const { json, context, linkCalls } = await diagnoseAccount(buildPeeredAccount(), ['web-1', '--source', source]);
    expect(context).toMatchObject({ source: { value: RUNNER_ID }, host: { value: PRIVATE_IP } });
    expect(new Set(linkCalls)).toEqual(new Set(['DescribeVpcPeeringConnections']));
    expect(json.verdict).toBe('ok');
  },
);

test('reads every page of a transit gateway, and is unknown when the route search is denied', async () => {
  const args = [DEMO_IDS.instance, '--source', RUNNER_ID];
  const [pagedRun, deniedRun] = await Promise.all([
    diagnoseAccount(buildTransitGatewayAccount(), args, {}, { pageSize: 1 }),
    diagnoseAccount(
      buildTransitGatewayAccount(),
      args,
      {},
      { intercept: (call) => (call.action.startsWith('Search') ? createUnauthorizedError(call) : undefined) },
    ),
  ]);
  expect([pagedRun.json.verdict, deniedRun.json.verdict]).toEqual(['ok', 'unknown']);
  expect(pagedRun.linkCalls).not.toContain('DescribeVpcPeeringConnections');
  expect(JSON.stringify(deniedRun.json.findings)).toContain('ec2:SearchTransitGatewayRoutes');
});

test("checks the network ACL of the attachment's subnet", async () => {
  const account = buildTransitGatewayAccount();
  const Associations = account.NetworkAcls[0]!.Associations!.splice(1);
  account.NetworkAcls.push({ NetworkAclId: 'acl-transit', VpcId: DEMO_IDS.vpc, Associations, Entries: [] });
  const { json } = await diagnoseAccount(account, [DEMO_IDS.instance, '--source', RUNNER_ID]);
  expect(json.findings[0]).toMatchObject({ severity: 'error', resource: 'acl-transit' });
});

test('does not read a transit gateway that is not on the path', async () => {
  const routes = [
    createRoute('0.0.0.0/0', { GatewayId: DEMO_IDS.gateway }),
    createRoute('10.1.0.0/16', { TransitGatewayId: 'tgw-1' }),
  ];
  const runs = [[], ['--source', '10.0.2.7']].map((args) =>
    diagnoseAccount(buildAccount({ routes }), [DEMO_IDS.instance, ...args]),
  );
  expect((await Promise.all(runs)).map(({ linkCalls }) => linkCalls)).toEqual([[], []]);
});

test('rejects a source that does not exist', async () => {
  const { status, json } = await diagnoseAccount(buildPeeredAccount(), [DEMO_IDS.instance, '--source', 'nobody']);
  expect([status, json.error.code]).toEqual([2, 'bad-source']);
});

test('does not connect when --source is another instance, and reports why', async () => {
  const { run } = await startScenario('healthy');
  const args = ['127.0.0.1', '--source', DEMO_IDS.instance];
  const [diagnosis, wait] = await Promise.all([run([...args, '--json']), run(['wait', ...args, '--json'])]);
  expect(diagnosis.json.targets[0]).toMatchObject({ symptom: null, attempts: [] });
  expect(diagnosis.json.findings).toContainEqual(expect.objectContaining({ code: 'source-elsewhere' }));
  expect(wait.json.error.code).toBe('bad-source');
});

test('connects when --source is the local instance', async () => {
  const [{ run }, { env }] = await Promise.all([startScenario('healthy'), startMetadataServer(DEMO_IDS.instance)]);
  const { json } = await run(['127.0.0.1', '--source', 'web-1', '--json'], env);
  expect(json.targets[0].symptom).toBe('connected');
});

test('on EC2, the source is the local instance and the target is the private IP', async () => {
  const { json, context } = await diagnoseAccount(
    buildPeeredAccount(),
    [DEMO_IDS.instance],
    (await startMetadataServer(RUNNER_ID)).env,
  );
  expect(context).toMatchObject({ source: { value: RUNNER_ID, origin: 'this machine' }, host: { value: PRIVATE_IP } });
  expect(json.verdict).toBe('ok');
});

test('on an instance of another account, the source is an IP address', async () => {
  const { env } = await startMetadataServer('i-0000000000000beef');
  const runs = await Promise.all(
    [buildPeeredAccount(), buildAccount()].map((account) => diagnoseAccount(account, [DEMO_IDS.instance], env)),
  );
  expect(runs.map(({ context }) => context.source.value)).toEqual(['10.1.1.99', CALLER_IP]);
});

test('does not query instance metadata when it is disabled', async () => {
  const { env, requests } = await startMetadataServer(RUNNER_ID);
  const { json } = await diagnoseAccount(buildPeeredAccount(), [DEMO_IDS.instance], {
    ...env,
    AWS_EC2_METADATA_DISABLED: 'TRUE',
  });
  expect(requests).toEqual([]);
  expect(listErrorLayers(json)).toContain('address');
});

test('checks the IPv6 path of an instance whose only public IP is IPv6', async () => {
  const account = buildAccount({
    publicIp: null,
    ingress: [{ IpProtocol: '-1', Ipv6Ranges: [{ CidrIpv6: '::/0' }] }],
    routes: [{ DestinationIpv6CidrBlock: '::/0', GatewayId: DEMO_IDS.gateway, State: 'active' }],
  });
  account.Instances[0]!.NetworkInterfaces![0]!.Ipv6Addresses = [{ Ipv6Address: '2001:db8:1::24' }];
  const ipv6Entries = [false, true].map((Egress) => ({
    Egress,
    RuleNumber: 101,
    Protocol: '-1',
    Ipv6CidrBlock: '::/0',
  }));
  account.NetworkAcls[0]!.Entries!.push(...ipv6Entries.map((entry) => ({ ...entry, RuleAction: 'allow' as const })));
  const { json, context } = await diagnoseAccount(account, [DEMO_IDS.instance], {}, { callerIp: '2001:db8:2::7' });
  expect(context).toMatchObject({ host: { value: '2001:db8:1::24' }, source: { value: expect.stringContaining(':') } });
  expect(json.verdict).toBe('ok');
});
