import { describe, expect, test } from 'vitest';
import { createMissingFact } from '../../../../src/model/fact.ts';
import { diagnose } from '../../../../src/rules/index.ts';
import {
  buildAclAllowRule,
  buildCidrPeer,
  buildModelRoute,
  buildSshRules,
  buildTransitRoute,
  buildTwoVpcEvidence,
  createPeeringMutator,
  replaceTransitWithPeering,
  type TwoVpcMutator,
} from '../../../support/two-vpc-evidence.ts';

function diagnosePath(...mutators: TwoVpcMutator[]) {
  const { verdict, findings } = diagnose(buildTwoVpcEvidence(...mutators));
  const problems = findings.filter(({ severity }) => severity !== 'note');
  return { verdict, findings, problems, codes: problems.map(({ code }) => code).sort() };
}

interface PathCase {
  name: string;
  mutators: TwoVpcMutator[];
  expectedVerdict: string;
  expectedCodes: string[];
}

/** Defines one test per case. `baseMutators` are applied before the mutators of each case. */
function testPaths(pathCases: PathCase[], ...baseMutators: TwoVpcMutator[]) {
  test.each(pathCases)('$name', ({ mutators, expectedVerdict, expectedCodes }) => {
    expect(diagnosePath(...baseMutators, ...mutators)).toMatchObject({
      verdict: expectedVerdict,
      codes: expectedCodes,
    });
  });
}

const removeSourceRoute: TwoVpcMutator = ({ from }) => from.rtb.routes.splice(2);
const removeReturnRoute: TwoVpcMutator = ({ to }) => to.rtb.routes.splice(2);
const allowIngressByGroup: TwoVpcMutator = ({ to }) => (to.sg.ingress = buildSshRules({ kind: 'group', id: 'sg-2' }));
const allowEgressByGroup: TwoVpcMutator = ({ from }) => (from.sg.egress = buildSshRules({ kind: 'group', id: 'sg-1' }));
const enableGroupReferences: TwoVpcMutator = ({ network }) =>
  (network.transitGateways.items['tgw-1'].supportsSecurityGroupReferences = true);
const setSource =
  (cidrBlock: string): TwoVpcMutator =>
  ({ target }) =>
    (target.source.value = buildCidrPeer(cidrBlock));
const addTransitRoute =
  (...args: Parameters<typeof buildTransitRoute>): TwoVpcMutator =>
  ({ from }) =>
    from.transit.routes.push(buildTransitRoute(...args));
const addAttachment =
  (id: string, kind: string): TwoVpcMutator =>
  ({ network, third }) =>
    (network.transitAttachments.items[id] = { ...third.attachment, id, kind, vpcId: null, subnetIds: [] });
const markPeeringPending: TwoVpcMutator = ({ network }) =>
  (network.peerings.items['pcx-1'].state = 'pending-acceptance');
const routeThroughNat: TwoVpcMutator = ({ from, network }) => {
  network.natGateways.items['nat-1'] = { id: 'nat-1', subnetId: 'subnet-a2', public: null };
  from.rtb.routes.splice(1, 2, buildModelRoute('0.0.0.0/0', 'nat-gateway', 'nat-1'));
};
const attachInTargetSubnet: TwoVpcMutator = ({ to }) => (to.attachment.subnetIds = ['subnet-1']);

describe('over a peering connection', () => {
  testPaths(
    [
      { name: 'both sides have routes', mutators: [], expectedVerdict: 'ok', expectedCodes: [] },
      {
        name: 'neither side has a route',
        mutators: [removeSourceRoute, removeReturnRoute],
        expectedVerdict: 'fail',
        expectedCodes: ['no-route-from-source', 'route-wrong-target'],
      },
      {
        name: 'the peering connection is not accepted',
        mutators: [markPeeringPending],
        expectedVerdict: 'fail',
        expectedCodes: ['peering-inactive'],
      },
      {
        name: 'the route is transitive through a third VPC',
        mutators: [
          createPeeringMutator('pcx-1', 2, 3),
          createPeeringMutator('pcx-2', 1, 3),
          ({ to }) => (to.rtb.routes[2].target.id = 'pcx-2'),
        ],
        expectedVerdict: 'fail',
        expectedCodes: ['no-route-from-source', 'route-wrong-target'],
      },
      {
        name: 'the CIDR blocks overlap',
        mutators: [({ from }) => from.rtb.routes.push(buildModelRoute('10.1.0.0/16', 'local', 'local'))],
        expectedVerdict: 'fail',
        expectedCodes: ['no-route-from-source'],
      },
      {
        name: 'rules reference security groups',
        mutators: [allowIngressByGroup, allowEgressByGroup],
        expectedVerdict: 'ok',
        expectedCodes: [],
      },
      {
        name: 'rules reference security groups across regions',
        mutators: [
          allowIngressByGroup,
          ({ network }) => (network.peerings.items['pcx-1'].sides[0].region = 'us-east-1'),
        ],
        expectedVerdict: 'fail',
        expectedCodes: ['security-group-blocks'],
      },
      {
        name: 'a NAT gateway routes only to the internet',
        mutators: [routeThroughNat],
        expectedVerdict: 'fail',
        expectedCodes: ['no-route-from-source'],
      },
      {
        name: 'a NAT gateway routes to the peering connection',
        mutators: [
          routeThroughNat,
          ({ from }) => from.attachmentRouteTable.routes.push(buildModelRoute('10.1.0.0/16', 'peering', 'pcx-1')),
        ],
        expectedVerdict: 'unknown',
        expectedCodes: ['route-unknown'],
      },
      {
        name: 'the source IP belongs to a known instance',
        mutators: [setSource('10.2.1.10/32'), ({ from }) => (from.sg.egress = [])],
        expectedVerdict: 'fail',
        expectedCodes: ['security-group-blocks-egress'],
      },
      {
        name: 'the source IP is an unknown host in the peer VPC',
        mutators: [setSource('10.2.7.7/32')],
        expectedVerdict: 'unknown',
        expectedCodes: ['route-leaves-view'],
      },
      {
        name: 'the source IP is outside the peer VPC',
        mutators: [setSource('10.8.0.5/32')],
        expectedVerdict: 'fail',
        expectedCodes: ['route-wrong-target'],
      },
      {
        name: 'two network ACLs allow disjoint ephemeral ports',
        mutators: [
          ({ to, from }) => {
            to.acl.outbound = [buildAclAllowRule('0.0.0.0/0', { from: 0, to: 40000 })];
            from.acl.inbound = [buildAclAllowRule('0.0.0.0/0', { from: 40001, to: 65535 })];
          },
        ],
        expectedVerdict: 'fail',
        expectedCodes: ['nacl-partial-return', 'nacl-partial-source'],
      },
    ],
    replaceTransitWithPeering,
  );
});

describe('through a transit gateway', () => {
  testPaths([
    { name: 'nothing blocks the path', mutators: [], expectedVerdict: 'ok', expectedCodes: [] },
    {
      name: 'an attachment is pending acceptance',
      mutators: [({ to }) => Object.assign(to.attachment, { state: 'pendingAcceptance', routeTableId: null })],
      expectedVerdict: 'fail',
      expectedCodes: ['transit-attachment-down'],
    },
    {
      name: "the caller's zone has no attachment subnet",
      mutators: [({ from }) => (from.subnet.zone = 'eu-west-1b')],
      expectedVerdict: 'fail',
      expectedCodes: ['transit-zone-unserved'],
    },
    {
      name: "the target's zone has no attachment subnet",
      mutators: [({ to }) => (to.subnet.zone = 'eu-west-1b')],
      expectedVerdict: 'fail',
      expectedCodes: ['transit-zone-unserved'],
    },
    {
      name: 'an attachment has no route table association',
      mutators: [({ to }) => (to.attachment.routeTableId = null)],
      expectedVerdict: 'fail',
      expectedCodes: ['transit-no-association'],
    },
    {
      name: 'there is no return route',
      mutators: [({ to }) => (to.transit.routes = [])],
      expectedVerdict: 'fail',
      expectedCodes: ['transit-no-route'],
    },
    {
      name: 'a blackhole route is more specific',
      mutators: [addTransitRoute('10.1.1.0/24', null)],
      expectedVerdict: 'fail',
      expectedCodes: ['transit-blackhole'],
    },
    {
      name: 'a blackhole route is less specific',
      mutators: [addTransitRoute('10.0.0.0/8', null)],
      expectedVerdict: 'ok',
      expectedCodes: [],
    },
    {
      name: 'a static route has priority over a propagated one',
      mutators: [addTransitRoute('10.1.0.0/16', 'tgw-attach-3')],
      expectedVerdict: 'fail',
      expectedCodes: ['transit-wrong-attachment'],
    },
    {
      name: 'a VPC route has priority over a VPN route',
      mutators: [addAttachment('tgw-attach-f', 'vpn'), addTransitRoute('10.1.0.0/16', 'tgw-attach-f', true)],
      expectedVerdict: 'ok',
      expectedCodes: [],
    },
    {
      name: 'the route leads to an inspection VPC',
      mutators: [
        addTransitRoute('10.1.0.0/16', 'tgw-attach-3'),
        ({ third }) => third.attachmentRouteTable.routes.push(buildModelRoute('10.0.0.0/8', 'endpoint', 'vpce-1')),
      ],
      expectedVerdict: 'unknown',
      expectedCodes: ['route-leaves-view'],
    },
    {
      name: 'the route leads to a transit gateway peering',
      mutators: [addAttachment('tgw-attach-e', 'peering'), addTransitRoute('10.1.0.0/16', 'tgw-attach-e')],
      expectedVerdict: 'unknown',
      expectedCodes: ['route-leaves-view'],
    },
    {
      name: 'a firewall follows the attachment',
      mutators: [({ to }) => to.attachmentRouteTable.routes.push(buildModelRoute('10.1.1.0/24', 'endpoint', 'vpce-1'))],
      expectedVerdict: 'unknown',
      expectedCodes: ['route-unknown'],
    },
    {
      name: 'attachment network ACLs allow only their own VPC',
      mutators: [
        ({ to }) => (to.attachmentAcl.inbound = to.attachmentAcl.outbound = [buildAclAllowRule('10.1.0.0/16')]),
      ],
      expectedVerdict: 'ok',
      expectedCodes: [],
    },
    {
      name: 'attachment network ACLs allow only the remote VPC',
      mutators: [
        ({ to }) => (to.attachmentAcl.inbound = to.attachmentAcl.outbound = [buildAclAllowRule('10.2.0.0/16')]),
      ],
      expectedVerdict: 'fail',
      expectedCodes: ['nacl-blocks-transit', 'nacl-blocks-transit'],
    },
    {
      name: 'inbound traffic stays in the attachment subnet',
      mutators: [attachInTargetSubnet, ({ to }) => (to.acl.inbound = [buildAclAllowRule('10.1.0.0/16')])],
      expectedVerdict: 'ok',
      expectedCodes: [],
    },
    {
      name: 'return traffic starts in the attachment subnet',
      mutators: [attachInTargetSubnet, ({ to }) => (to.acl.inbound = [buildAclAllowRule('10.2.0.0/16')])],
      expectedVerdict: 'fail',
      expectedCodes: ['nacl-blocks-transit'],
    },
    {
      name: 'security group referencing is disabled',
      mutators: [allowIngressByGroup],
      expectedVerdict: 'fail',
      expectedCodes: ['security-group-blocks'],
    },
    {
      name: 'security group referencing is enabled',
      mutators: [allowIngressByGroup, enableGroupReferences],
      expectedVerdict: 'ok',
      expectedCodes: [],
    },
    {
      name: 'an egress rule references a security group',
      mutators: [allowEgressByGroup, enableGroupReferences],
      expectedVerdict: 'fail',
      expectedCodes: ['security-group-blocks-egress'],
    },
    {
      name: 'return traffic uses a peering connection',
      mutators: [
        createPeeringMutator('pcx-1', 1, 2),
        ({ to }) => to.rtb.routes.push(buildModelRoute('10.2.0.0/16', 'peering', 'pcx-1')),
      ],
      expectedVerdict: 'ok',
      expectedCodes: [],
    },
    {
      name: 'the target VPC is not attached',
      mutators: [({ network }) => delete network.transitAttachments.items['tgw-attach-1']],
      expectedVerdict: 'fail',
      expectedCodes: ['route-unknown', 'transit-not-attached'],
    },
    {
      name: "a shared VPC's attachment is not visible",
      mutators: [
        ({ network, to }) => {
          delete network.transitAttachments.items['tgw-attach-1'];
          to.subnet.ownerId = '1';
          to.eni.ownerId = '2';
        },
      ],
      expectedVerdict: 'unknown',
      expectedCodes: ['route-unknown', 'route-unknown'],
    },
    {
      name: 'the transit route table was not read',
      mutators: [({ to }) => (to.attachment.routeTableId = createMissingFact('denied'))],
      expectedVerdict: 'unknown',
      expectedCodes: ['route-unknown'],
    },
  ]);
});

describe('from a VPN', () => {
  const addVpnReturnRoute: TwoVpcMutator = ({ to }) =>
    to.transit.routes.push(buildTransitRoute('10.8.0.0/16', 'tgw-attach-f'));
  const removeVpnInboundRoutes: TwoVpcMutator = ({ third }) => (third.transit.routes = []);
  const addEdgeRouteTable: TwoVpcMutator = ({ to, network }) => {
    to.rtb.routes[2].target = { kind: 'vpn-gateway', id: 'vgw-1' };
    const routes = [buildModelRoute('10.1.1.0/24', 'appliance', 'eni-f')];
    network.routeTables.items['rtb-e'] = { ...to.rtb, id: 'rtb-e', subnetIds: [], gatewayIds: ['vgw-1'], routes };
  };
  testPaths(
    [
      {
        name: 'the AWS side is open',
        mutators: [addVpnReturnRoute],
        expectedVerdict: 'unknown',
        expectedCodes: ['route-leaves-view'],
      },
      {
        name: 'the transit gateway has no return route',
        mutators: [],
        expectedVerdict: 'fail',
        expectedCodes: ['transit-no-route'],
      },
      {
        name: 'the transit gateway has no inbound route',
        mutators: [addVpnReturnRoute, removeVpnInboundRoutes],
        expectedVerdict: 'fail',
        expectedCodes: ['route-leaves-view', 'transit-no-route'],
      },
      {
        name: 'there is no inbound route, but Direct Connect is attached too',
        mutators: [addVpnReturnRoute, removeVpnInboundRoutes, addAttachment('tgw-attach-d', 'direct-connect')],
        expectedVerdict: 'unknown',
        expectedCodes: ['route-leaves-view', 'transit-no-route'],
      },
      {
        name: 'a VPN gateway has an edge route table',
        mutators: [addEdgeRouteTable],
        expectedVerdict: 'unknown',
        expectedCodes: ['route-edge-diverts', 'route-leaves-view'],
      },
    ],
    addAttachment('tgw-attach-f', 'vpn'),
    setSource('10.8.0.5/32'),
  );
});

describe('over IPv6', () => {
  const useIpv6 =
    (prefix: string): TwoVpcMutator =>
    ({ to, from, target }) => {
      target.destination.kind = 'ipv6';
      [to, from].forEach((side, index) => {
        side.eni.ipv6Addresses = [`${prefix}:${index + 1}::a`];
        side.acl.inbound = side.acl.outbound = [buildAclAllowRule('::/0')];
        side.sg.ingress = side.sg.egress = buildSshRules(buildCidrPeer('::/0'));
        side.rtb.routes.push(buildModelRoute('::/0', 'internet-gateway', side.igw.id));
      });
    };
  const useGlobalIpv6 = useIpv6('2600:1f18');
  const useUniqueLocalIpv6 = useIpv6('fd00:1');
  const setIpv6RouteTarget =
    (side: string, kind: string, id: string): TwoVpcMutator =>
    (resources) =>
      (resources[side].rtb.routes[3].target = { kind, id });
  const peeringMutators = [
    replaceTransitWithPeering,
    setIpv6RouteTarget('to', 'peering', 'pcx-1'),
    setIpv6RouteTarget('from', 'peering', 'pcx-1'),
  ];
  const blockPublicAccess: TwoVpcMutator = ({ to }) => (to.subnet.publicAccessBlock = { mode: 'block-bidirectional' });
  testPaths([
    { name: 'both directions use the internet', mutators: [useGlobalIpv6], expectedVerdict: 'ok', expectedCodes: [] },
    {
      name: 'the caller uses an egress-only gateway',
      mutators: [useGlobalIpv6, setIpv6RouteTarget('from', 'egress-only-gateway', 'eigw-1')],
      expectedVerdict: 'ok',
      expectedCodes: [],
    },
    {
      name: 'the target uses an egress-only gateway',
      mutators: [useGlobalIpv6, setIpv6RouteTarget('to', 'egress-only-gateway', 'eigw-1')],
      expectedVerdict: 'fail',
      expectedCodes: ['route-egress-only'],
    },
    {
      name: 'the request uses a peering connection and the response the internet',
      mutators: [useGlobalIpv6, replaceTransitWithPeering, setIpv6RouteTarget('from', 'peering', 'pcx-1')],
      expectedVerdict: 'unknown',
      expectedCodes: ['route-unknown'],
    },
    {
      name: 'a rule references a security group over the internet',
      mutators: [useGlobalIpv6, allowIngressByGroup],
      expectedVerdict: 'fail',
      expectedCodes: ['security-group-blocks'],
    },
    {
      name: 'Block Public Access is on',
      mutators: [useGlobalIpv6, blockPublicAccess],
      expectedVerdict: 'fail',
      expectedCodes: ['public-access-blocked'],
    },
    {
      name: 'Block Public Access does not apply to a peering connection',
      mutators: [useGlobalIpv6, ...peeringMutators, blockPublicAccess, allowIngressByGroup],
      expectedVerdict: 'ok',
      expectedCodes: [],
    },
    {
      name: 'unique local addresses are routed to the internet',
      mutators: [useUniqueLocalIpv6, replaceTransitWithPeering],
      expectedVerdict: 'fail',
      expectedCodes: ['no-route-from-source', 'route-wrong-target'],
    },
    {
      name: 'unique local addresses use a peering connection',
      mutators: [useUniqueLocalIpv6, ...peeringMutators],
      expectedVerdict: 'ok',
      expectedCodes: [],
    },
    {
      name: "the VPC's CIDR block is not advertised",
      mutators: [
        useGlobalIpv6,
        replaceTransitWithPeering,
        ({ to }) => (to.vpc.privateIpv6Cidrs = ['2600:1f18:1::/56']),
      ],
      expectedVerdict: 'fail',
      expectedCodes: ['no-route-from-source', 'route-wrong-target'],
    },
    {
      name: "the subnet's CIDR block is not advertised",
      mutators: [
        useGlobalIpv6,
        replaceTransitWithPeering,
        ({ to }) => (to.subnet.privateIpv6Cidrs = ['2600:1f18:1::/56']),
      ],
      expectedVerdict: 'fail',
      expectedCodes: ['no-route-from-source', 'route-wrong-target'],
    },
  ]);
});

test('reports every blocker in one run, each with a verified fix', () => {
  const { problems } = diagnosePath(removeSourceRoute, addTransitRoute('10.1.1.0/24', null), ({ to, from }) => {
    to.subnet.zone = 'eu-west-1b';
    to.attachment.routeTableId = null;
    from.attachmentAcl.inbound = [];
  });
  expect(problems.map(({ fix }) => fix?.verified)).toEqual([true, true, true, true, true]);
  expect(
    problems.flatMap(({ fix }) => fix!.commands.map((line) => line.replace(/^aws ec2 | --region.*/g, ''))).sort(),
  ).toEqual([
    'associate-transit-gateway-route-table --transit-gateway-route-table-id tgw-rtb-1 --transit-gateway-attachment-id tgw-attach-1',
    'create-network-acl-entry --network-acl-id acl-a2 --ingress --rule-number 100 --protocol tcp --port-range From=22,To=22 --cidr-block 10.2.1.10/32 --rule-action allow',
    'create-route --route-table-id rtb-2 --destination-cidr-block 10.1.1.10/32 --transit-gateway-id tgw-1',
    'create-transit-gateway-route --transit-gateway-route-table-id tgw-rtb-2 --destination-cidr-block 10.1.1.10/32 --transit-gateway-attachment-id tgw-attach-1',
    'modify-transit-gateway-vpc-attachment --transit-gateway-attachment-id tgw-attach-1 --add-subnet-ids subnet-1',
  ]);
  expect(problems.map(({ fix }) => fix!.terraform).join('\n')).toContain('subnet_ids = ["subnet-a1", "subnet-1"]');
});

test('accepts a pending peering connection and adds a route to it', () => {
  const { problems } = diagnosePath(replaceTransitWithPeering, markPeeringPending, removeReturnRoute);
  expect(problems.map(({ fix }) => [fix?.commands[0]?.split(' ')[2], fix?.verified])).toEqual([
    ['create-route', true],
    ['accept-vpc-peering-connection', true],
  ]);
});

test('gives two new rules in one network ACL different numbers', () => {
  const { problems } = diagnosePath(({ to }) => {
    to.attachmentSubnet.aclId = to.acl.id;
    to.acl.inbound = [];
  });
  expect(problems.map(({ fix }) => [/rule (\d+)/.exec(fix!.summary)?.[1], fix?.verified])).toEqual([
    ['100', true],
    ['110', true],
  ]);
});

test('overrides a route to the wrong transit gateway with a more specific route', () => {
  const { problems } = diagnosePath(({ network, from }) => {
    network.transitAttachments.items['tgw-attach-b'] = {
      ...from.attachment,
      id: 'tgw-attach-b',
      gatewayId: 'tgw-b',
      routeTableId: 'tgw-rtb-b',
    };
    network.transitRouteTables.items['tgw-rtb-b'] = { id: 'tgw-rtb-b', gatewayId: 'tgw-b', routes: [] };
    from.rtb.routes[2].target.id = 'tgw-b';
  });
  expect(problems).toMatchObject([
    { code: 'no-route-from-source', fix: { summary: 'Route 10.1.1.10/32 to tgw-1 in rtb-2.', verified: true } },
  ]);
});

test("uses each resource's own region in fixes for an inter-region peering connection", () => {
  const useTwoRegions: TwoVpcMutator = ({ network }) => {
    for (const side of network.peerings.items['pcx-1'].sides)
      side.region = side.vpcId === 'vpc-2' ? 'us-east-1' : 'eu-west-1';
  };
  const commands = diagnosePath(
    replaceTransitWithPeering,
    useTwoRegions,
    removeSourceRoute,
    removeReturnRoute,
  ).problems.flatMap(({ fix }) => fix?.commands ?? []);
  expect(commands.sort()).toEqual([
    expect.stringMatching(/--route-table-id rtb-1 .* --region eu-west-1/),
    expect.stringMatching(/--route-table-id rtb-2 .* --region us-east-1/),
  ]);
});
