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
  replaceTransitWithPeering,
  type TwoVpcMutator,
} from '../../../support/two-vpc-evidence.ts';

interface VerdictCase {
  name: string;
  mutators: TwoVpcMutator[];
  expectedVerdict: string;
  /** The verdict without the last mutator, which shows that this mutator causes `expectedVerdict`. */
  baselineVerdict: string;
}

function testVerdicts(cases: VerdictCase[]) {
  test.each(cases)('$name', ({ mutators, expectedVerdict, baselineVerdict }) => {
    expect(diagnose(buildTwoVpcEvidence(...mutators)).verdict).toBe(expectedVerdict);
    expect(diagnose(buildTwoVpcEvidence(...mutators.slice(0, -1))).verdict).toBe(baselineVerdict);
  });
}

const addReturnRoute =
  (kind: string, id: string): TwoVpcMutator =>
  ({ to }) =>
    to.rtb.routes.push(buildModelRoute('10.2.0.0/16', kind, id));
const routeToAttachment =
  (kind: string): TwoVpcMutator =>
  ({ network, from, third }) => {
    network.transitAttachments.items['tgw-attach-e'] = { ...third.attachment, id: 'tgw-attach-e', kind, vpcId: null };
    from.transit.routes.push(buildTransitRoute('10.1.0.0/16', 'tgw-attach-e'));
  };
const usePublicIp: TwoVpcMutator = ({ to, target }) => {
  target.destination.kind = 'public';
  to.sg.ingress = buildSshRules(buildCidrPeer('198.51.100.0/24'));
};
const routeThroughNat: TwoVpcMutator = ({ from, network }) => {
  const address = { ip: '198.51.100.9', isElastic: true };
  network.natGateways.items['nat-1'] = { id: 'nat-1', subnetId: 'subnet-a2', public: address };
  from.rtb.routes[1].target = { kind: 'nat-gateway', id: 'nat-1' };
};
const addEdgeFirewall =
  (side: string, cidrBlock: string): TwoVpcMutator =>
  (resources) => {
    const { rtb, igw } = resources[side];
    const routes = [buildModelRoute(cidrBlock, 'endpoint', 'vpce-1')];
    resources.network.routeTables.items['rtb-e'] = { ...rtb, id: 'rtb-e', subnetIds: [], gatewayIds: [igw.id], routes };
  };
const allowBySecurityGroup: TwoVpcMutator = ({ to, network }) => {
  to.sg.ingress = buildSshRules({ kind: 'group', id: 'sg-2' });
  network.transitGateways.items['tgw-1'].supportsSecurityGroupReferences = true;
};

describe('an unmodeled component', () => {
  testVerdicts([
    {
      name: 'a firewall or load balancer endpoint',
      mutators: [addReturnRoute('endpoint', 'vpce-1')],
      expectedVerdict: 'unknown',
      baselineVerdict: 'ok',
    },
    {
      name: 'an appliance',
      mutators: [addReturnRoute('appliance', 'eni-f')],
      expectedVerdict: 'unknown',
      baselineVerdict: 'ok',
    },
    {
      name: 'Cloud WAN, or a local or carrier gateway',
      mutators: [addReturnRoute('other', 'arn:core-network')],
      expectedVerdict: 'unknown',
      baselineVerdict: 'ok',
    },
    {
      name: 'a VPN gateway',
      mutators: [addReturnRoute('vpn-gateway', 'vgw-1')],
      expectedVerdict: 'unknown',
      baselineVerdict: 'ok',
    },
    {
      name: "a firewall at the target's internet gateway",
      mutators: [usePublicIp, addEdgeFirewall('to', '10.1.1.0/24')],
      expectedVerdict: 'unknown',
      baselineVerdict: 'ok',
    },
    {
      name: "a firewall at the caller's internet gateway",
      mutators: [usePublicIp, addEdgeFirewall('from', '10.2.1.0/24')],
      expectedVerdict: 'unknown',
      baselineVerdict: 'ok',
    },
    {
      name: "a firewall before the caller's NAT gateway",
      mutators: [usePublicIp, routeThroughNat, addEdgeFirewall('from', '10.2.9.0/28')],
      expectedVerdict: 'unknown',
      baselineVerdict: 'ok',
    },
    {
      name: 'a firewall for another subnet',
      mutators: [usePublicIp, addEdgeFirewall('from', '10.2.7.0/24')],
      expectedVerdict: 'ok',
      baselineVerdict: 'ok',
    },
    {
      name: 'an inspection VPC',
      mutators: [
        ({ third }) => third.attachmentRouteTable.routes.push(buildModelRoute('10.0.0.0/8', 'endpoint', 'vpce-1')),
        ({ from }) => from.transit.routes.push(buildTransitRoute('10.1.0.0/16', 'tgw-attach-3')),
      ],
      expectedVerdict: 'unknown',
      baselineVerdict: 'ok',
    },
    {
      name: 'a transit gateway peering',
      mutators: [routeToAttachment('peering')],
      expectedVerdict: 'unknown',
      baselineVerdict: 'ok',
    },
    {
      name: 'a Connect attachment',
      mutators: [routeToAttachment('other')],
      expectedVerdict: 'unknown',
      baselineVerdict: 'ok',
    },
    {
      name: 'a VPN attachment',
      mutators: [routeToAttachment('vpn')],
      expectedVerdict: 'unknown',
      baselineVerdict: 'ok',
    },
    {
      name: 'Direct Connect',
      mutators: [routeToAttachment('direct-connect')],
      expectedVerdict: 'unknown',
      baselineVerdict: 'ok',
    },
    {
      name: 'a NAT gateway on a private path',
      mutators: [
        routeThroughNat,
        ({ from }) => from.attachmentRouteTable.routes.push(buildModelRoute('10.1.0.0/16', 'transit-gateway', 'tgw-1')),
        ({ from }) => from.rtb.routes.pop(),
      ],
      expectedVerdict: 'unknown',
      baselineVerdict: 'ok',
    },
    {
      name: 'a Local Zone',
      mutators: [({ from }) => (from.subnet.zone = 'eu-west-1-dub-1a')],
      expectedVerdict: 'unknown',
      baselineVerdict: 'ok',
    },
    {
      name: 'security group references in use1-az3',
      mutators: [allowBySecurityGroup, ({ to }) => (to.attachmentSubnet.zoneId = 'use1-az3')],
      expectedVerdict: 'unknown',
      baselineVerdict: 'ok',
    },
    {
      name: 'a load balancer or PrivateLink endpoint as the target',
      mutators: [({ target }) => Object.assign(target, { id: 'nlb.example', instanceId: null, destination: null })],
      expectedVerdict: 'unknown',
      baselineVerdict: 'ok',
    },
  ]);
});

describe('an unrecognized value', () => {
  const unrecognizedValue = createMissingFact('it is "novel"');
  testVerdicts([
    {
      name: "an attachment's state",
      mutators: [({ to }) => (to.attachment.state = 'novel')],
      expectedVerdict: 'unknown',
      baselineVerdict: 'ok',
    },
    {
      name: 'an attachment that is rolling back',
      mutators: [({ to }) => (to.attachment.state = 'rollingBack')],
      expectedVerdict: 'unknown',
      baselineVerdict: 'ok',
    },
    {
      name: "a peering's state",
      mutators: [replaceTransitWithPeering, ({ network }) => (network.peerings.items['pcx-1'].state = 'novel')],
      expectedVerdict: 'unknown',
      baselineVerdict: 'ok',
    },
    {
      name: 'the region of one side of a peering',
      mutators: [
        replaceTransitWithPeering,
        allowBySecurityGroup,
        ({ network }) => delete network.peerings.items['pcx-1'].sides[0].region,
      ],
      expectedVerdict: 'unknown',
      baselineVerdict: 'ok',
    },
    {
      name: 'the state of a route to a NAT gateway',
      mutators: [usePublicIp, routeThroughNat, ({ from }) => (from.rtb.routes[1].state = unrecognizedValue)],
      expectedVerdict: 'unknown',
      baselineVerdict: 'ok',
    },
    {
      name: "a route's target",
      mutators: [({ to }) => (to.rtb.routes[2].target = unrecognizedValue)],
      expectedVerdict: 'unknown',
      baselineVerdict: 'ok',
    },
    {
      name: "a deny rule's protocol",
      mutators: [
        ({ to }) =>
          to.acl.inbound.push({
            ...buildAclAllowRule('0.0.0.0/0'),
            number: 1,
            action: 'deny',
            protocol: unrecognizedValue,
          }),
      ],
      expectedVerdict: 'unknown',
      baselineVerdict: 'ok',
    },
    {
      name: "a deny rule's CIDR block",
      mutators: [({ to }) => to.acl.inbound.push({ ...buildAclAllowRule('10.2/16'), number: 1, action: 'deny' })],
      expectedVerdict: 'unknown',
      baselineVerdict: 'ok',
    },
    {
      name: "a route's CIDR block",
      mutators: [({ to }) => to.rtb.routes.push(buildModelRoute('10.2/16', 'nat-gateway', 'nat-1'))],
      expectedVerdict: 'unknown',
      baselineVerdict: 'ok',
    },
    {
      name: "a security group rule's CIDR block",
      mutators: [
        ({ to }) => (to.sg.ingress = []),
        ({ to }) => (to.sg.ingress = buildSshRules(buildCidrPeer('10.2/16'))),
      ],
      expectedVerdict: 'unknown',
      baselineVerdict: 'fail',
    },
  ]);
});

describe('the Availability Zone that receives transit traffic', () => {
  /** Adds a second subnet to the target's attachment, in zone b, whose network ACL blocks all outbound traffic. */
  const addBlockedZone: TwoVpcMutator = ({ to, network }) => {
    network.acls.items['acl-b'] = { ...to.attachmentAcl, id: 'acl-b', outbound: [] };
    network.subnets.items['subnet-b'] = { ...to.attachmentSubnet, id: 'subnet-b', zone: 'eu-west-1b', aclId: 'acl-b' };
    to.attachment.subnetIds.push('subnet-b');
  };
  const useSeparateAccounts: TwoVpcMutator = ({ network }) => {
    for (const subnet of Object.values<any>(network.subnets.items)) subnet.ownerId = subnet.vpcId;
  };
  const setZoneIds =
    (callerZoneId: string): TwoVpcMutator =>
    ({ to, from, network }) => {
      to.subnet.zoneId = to.attachmentSubnet.zoneId = 'euw1-az1';
      network.subnets.items['subnet-b'].zoneId = 'euw1-az2';
      from.subnet.zoneId = from.attachmentSubnet.zoneId = callerZoneId;
    };
  testVerdicts([
    {
      name: 'appliance mode may use any zone',
      mutators: [addBlockedZone, ({ to }) => (to.attachment.applianceMode = true)],
      expectedVerdict: 'unknown',
      baselineVerdict: 'ok',
    },
    {
      name: 'older evidence without applianceMode may use any zone',
      mutators: [addBlockedZone, ({ to }) => delete to.attachment.applianceMode],
      expectedVerdict: 'unknown',
      baselineVerdict: 'ok',
    },
    {
      name: 'appliance mode has no effect when every zone is open',
      mutators: [({ to }) => (to.attachment.applianceMode = true)],
      expectedVerdict: 'ok',
      baselineVerdict: 'ok',
    },
    {
      name: 'zone names are not comparable across accounts',
      mutators: [addBlockedZone, useSeparateAccounts],
      expectedVerdict: 'unknown',
      baselineVerdict: 'ok',
    },
    {
      name: 'zone IDs are comparable across accounts',
      mutators: [addBlockedZone, useSeparateAccounts, setZoneIds('euw1-az1')],
      expectedVerdict: 'ok',
      baselineVerdict: 'unknown',
    },
    {
      name: 'a zone ID takes priority over a zone name',
      mutators: [addBlockedZone, useSeparateAccounts, setZoneIds('euw1-az2')],
      expectedVerdict: 'fail',
      baselineVerdict: 'unknown',
    },
  ]);
});

test("does not assume Linux's ephemeral ports for a macOS source", () => {
  const allowLinuxPortsOnly: TwoVpcMutator = ({ to }) =>
    (to.acl.outbound = [buildAclAllowRule('0.0.0.0/0', { from: 32768, to: 60999 })]);
  const listCodes = (...mutators: TwoVpcMutator[]) =>
    diagnose(buildTwoVpcEvidence(allowLinuxPortsOnly, ...mutators)).findings.map(({ code }) => code);
  expect(listCodes()).not.toContain('nacl-partial-return');
  expect(listCodes(({ from }) => (from.i.image.name = 'amzn-ec2-macos-15.1'))).toContain('nacl-partial-return');
});
