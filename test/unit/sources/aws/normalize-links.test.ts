import { expect, test } from 'vitest';
import { buildAccount, DEMO_IDS, PRIVATE_IP } from '../../../../src/cli/demo/account.ts';
import { type Ec2Responses, normalizeResponses } from '../../../../src/sources/aws/normalize/index.ts';
import { buildTransitGatewayAccount } from '../../../support/two-vpc-accounts.ts';

const MISSING_FACT = { missing: expect.any(String) };
const account = buildTransitGatewayAccount();
const baseResponses: Ec2Responses = { DescribeVpcs: account, DescribeTransitGatewayAttachments: account };
const normalizeTransitRoutes = (extraResponses: Ec2Responses) =>
  normalizeResponses({ ...baseResponses, ...extraResponses }).transitRouteTables.items['tgw-rtb-1']!.routes;
const webRoute = { destination: { cidr: '10.0.0.0/16' }, attachmentId: 'tgw-attach-web', isPropagated: true };

test('every table without a response has a missingReason', () => {
  const { prefixLists: _, ...tables } = normalizeResponses({});
  expect(Object.entries(tables).filter(([, table]) => !table.missingReason)).toEqual([]);
});

test('each attachment response sets its own fields, and leaves the others missing', () => {
  const normalizeWebAttachment = (responses: Ec2Responses) =>
    normalizeResponses(responses).transitAttachments.items['tgw-attach-web'];
  expect(normalizeWebAttachment(baseResponses)).toMatchObject({
    vpcId: DEMO_IDS.vpc,
    routeTableId: 'tgw-rtb-1',
    subnetIds: MISSING_FACT,
  });
  expect(normalizeWebAttachment({ DescribeTransitGatewayVpcAttachments: account })).toMatchObject({
    routeTableId: MISSING_FACT,
    subnetIds: ['subnet-transit'],
  });
});

test('an absent route table association is known only if the account owns the transit gateway', () => {
  const getRouteTableId = (TransitGatewayOwnerId: string) => {
    const attachment = { TransitGatewayAttachmentId: 'a', ResourceOwnerId: '1', TransitGatewayOwnerId };
    const responses = { DescribeTransitGatewayAttachments: { TransitGatewayAttachments: [attachment] } };
    return normalizeResponses(responses).transitAttachments.items.a!.routeTableId;
  };
  expect([getRouteTableId('1'), getRouteTableId('2')]).toEqual([null, MISSING_FACT]);
});

test('a truncated route search adds a route with a missing destination', () => {
  const Routes = account.TransitGatewayRoutes!['tgw-rtb-1']!.slice(0, 1);
  const normalizeSearch = (AdditionalRoutesAvailable: boolean) =>
    normalizeTransitRoutes({ SearchTransitGatewayRoutes: { 'tgw-rtb-1': { Routes, AdditionalRoutesAvailable } } });
  expect(normalizeSearch(false)).toMatchObject([webRoute]);
  expect(normalizeSearch(true)).toMatchObject([webRoute, { destination: MISSING_FACT }]);
});

test('the route list is complete only with both static routes and propagations', () => {
  const staticRoutes: Ec2Responses = {
    TransitGatewayStaticRoutes: {
      'tgw-rtb-1': { Routes: [{ DestinationCidrBlock: '10.9.0.0/16', State: 'blackhole' }] },
    },
  };
  const propagations: Ec2Responses = {
    GetTransitGatewayRouteTablePropagations: {
      'tgw-rtb-1': {
        TransitGatewayRouteTablePropagations: [
          {
            TransitGatewayAttachmentId: 'tgw-attach-web',
            ResourceType: 'vpc',
            ResourceId: DEMO_IDS.vpc,
            State: 'enabled',
          },
        ],
      },
    },
  };
  const blackhole = { attachmentId: null };
  expect(normalizeTransitRoutes({ ...staticRoutes, ...propagations })).toMatchObject([blackhole, webRoute]);
  expect(normalizeTransitRoutes(staticRoutes)).toMatchObject([blackhole, { destination: MISSING_FACT }]);
  expect(normalizeTransitRoutes(propagations)).toMatchObject([{ destination: MISSING_FACT }, webRoute]);
});

test('reads network interfaces and Elastic IPs from their own responses', () => {
  const webAccount = buildAccount({ publicIp: null });
  const address = { NetworkInterfaceId: DEMO_IDS.interface, PrivateIpAddress: PRIVATE_IP, PublicIp: '192.0.2.5' };
  const { instances, interfaces } = normalizeResponses({
    DescribeInstances: {
      Reservations: [{ Instances: [{ ...webAccount.Instances[0], NetworkInterfaces: undefined }] }],
    },
    DescribeNetworkInterfaces: webAccount,
    DescribeAddresses: { Addresses: [address] },
  });
  expect(instances.items[DEMO_IDS.instance]!.interfaceIds).toEqual([DEMO_IDS.interface]);
  expect(interfaces.items[DEMO_IDS.interface]!.addresses[0]!.public).toMatchObject({
    ip: '192.0.2.5',
    isElastic: true,
  });
});

test('Block Public Access is unknown while it is being changed', () => {
  const VpcBlockPublicAccessOptions = { InternetGatewayBlockMode: 'off', State: 'update-in-progress' } as const;
  const { subnets } = normalizeResponses({
    DescribeSubnets: buildAccount(),
    DescribeVpcBlockPublicAccessOptions: { VpcBlockPublicAccessOptions },
  });
  expect(subnets.items[DEMO_IDS.subnet]!.publicAccessBlock).toEqual(MISSING_FACT);
});

test("reads an attachment's options, and treats an unrecognized value as missing", () => {
  const normalizeOptions = (Options: any) => {
    const TransitGatewayVpcAttachments = [{ TransitGatewayAttachmentId: 'a', Options }];
    const network = normalizeResponses({ DescribeTransitGatewayVpcAttachments: { TransitGatewayVpcAttachments } });
    const { applianceMode, propagatesIpv6, supportsSecurityGroupReferences } = network.transitAttachments.items.a!;
    return [applianceMode, propagatesIpv6, supportsSecurityGroupReferences];
  };
  const normalizeUniformOptions = (value: string) =>
    normalizeOptions({ ApplianceModeSupport: value, Ipv6Support: value, SecurityGroupReferencingSupport: value });
  expect([
    normalizeOptions({}),
    normalizeUniformOptions('enable'),
    normalizeUniformOptions('disable'),
    normalizeUniformOptions('novel'),
  ]).toEqual([
    [false, false, true],
    [true, true, true],
    [false, false, false],
    [MISSING_FACT, MISSING_FACT, MISSING_FACT],
  ]);
});

test('a permission without a recognized peer becomes a rule with a missing peer', () => {
  const SecurityGroups = [{ GroupId: 'sg-1', IpPermissions: [{ IpProtocol: 'tcp', FromPort: 22, ToPort: 22 }] }];
  const { ingress } = normalizeResponses({ DescribeSecurityGroups: { SecurityGroups } }).securityGroups.items['sg-1']!;
  expect(ingress).toEqual([{ protocol: 'tcp', ports: { from: 22, to: 22 }, peer: MISSING_FACT }]);
});
