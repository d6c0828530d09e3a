import { describe, expect, test } from 'vitest';
import { diagnose } from '../../../../src/rules/index.ts';
import { normalizeResponses } from '../../../../src/sources/aws/normalize/index.ts';
import {
  buildCidrPeer,
  buildModelRoute,
  buildSshRules,
  buildTwoVpcEvidence,
  type TwoVpcMutator,
} from '../../../support/two-vpc-evidence.ts';

const usePublicIp: TwoVpcMutator = ({ to, target }) => {
  target.destination.kind = 'public';
  to.sg.ingress = buildSshRules(buildCidrPeer('0.0.0.0/0'));
};

/** Returns the verdict and the codes of its errors and warnings, for one instance that connects to another. */
function getOutcome(...mutators: TwoVpcMutator[]) {
  const { verdict, findings } = diagnose(buildTwoVpcEvidence(...mutators));
  return [verdict, ...findings.filter(({ severity }) => severity !== 'note').map(({ code }) => code)];
}

function toRoutes(...Routes: any[]) {
  const { routeTables } = normalizeResponses({
    DescribeRouteTables: { RouteTables: [{ RouteTableId: 'rtb-1', Routes }] },
  });
  return routeTables.items['rtb-1']!.routes;
}

describe('the Automated Internet Firewall', () => {
  const addFirewall =
    (side: 'from' | 'to', type: any, Status = 'active'): TwoVpcMutator =>
    (resources) => {
      const { subnet, rtb, igw } = resources[side];
      const Subnets = [{ SubnetId: subnet.id, NetworkFirewallConnectivityType: type }];
      subnet.firewallConnectivity = normalizeResponses({ DescribeSubnets: { Subnets } }).subnets.items[
        subnet.id
      ]!.firewallConnectivity;
      [rtb.routes[1]] = toRoutes({
        DestinationCidrBlock: '0.0.0.0/0',
        GatewayId: igw.id,
        State: 'active',
        IgwFirewall: { Status },
      });
    };

  test.each([
    { type: 'outbound-only', status: 'active', expected: ['fail', 'subnet-outbound-only'] },
    { type: 'outbound-only', status: 'pending', expected: ['unknown', 'route-unknown'] },
    { type: 'bidirectional', status: 'active', expected: ['unknown', 'route-unknown'] },
    { type: 'flexible', status: 'active', expected: ['unknown', 'route-unknown'] },
    { type: 'future-type', status: 'active', expected: ['unknown', 'route-unknown'] },
    { type: undefined, status: 'active', expected: ['unknown', 'route-unknown'] },
    { type: 'exclude', status: 'active', expected: ['ok'] },
    { type: 'az-unsupported', status: 'active', expected: ['ok'] },
  ])('reports $expected for a target subnet of type $type, status $status', ({ type, status, expected }) => {
    expect(getOutcome(usePublicIp, addFirewall('to', type, status))).toEqual(expected);
  });

  test('does not apply to a private path', () => {
    expect(getOutcome(addFirewall('to', 'outbound-only'), addFirewall('from', 'outbound-only'))).toEqual(['ok']);
  });

  test.each([
    { type: 'outbound-only', expectedVerdict: 'unknown' },
    { type: 'flexible', expectedVerdict: 'unknown' },
    { type: 'bidirectional', expectedVerdict: 'fail' },
    { type: 'exclude', expectedVerdict: 'fail' },
  ])(
    'reports $expectedVerdict for a source without a public IP in a subnet of type $type',
    ({ type, expectedVerdict }) => {
      const removePublicIp: TwoVpcMutator = ({ network }) =>
        (network.interfaces.items['eni-2'].addresses[0].public = null);
      expect(getOutcome(usePublicIp, addFirewall('from', type), removePublicIp)[0]).toBe(expectedVerdict);
    },
  );
});

describe('a regional NAT gateway', () => {
  const addRegionalNat =
    (State: any = 'available', InternetGatewayBlockMode: any = 'off'): TwoVpcMutator =>
    ({ from, network }) => {
      const NatGatewayAddresses = [{ PublicIp: '198.51.100.8' }, { PublicIp: '198.51.100.9' }];
      const nat = {
        NatGatewayId: 'nat-1',
        VpcId: from.subnet.vpcId,
        RouteTableId: 'rtb-nat',
        State,
        NatGatewayAddresses,
      };
      network.natGateways = normalizeResponses({
        DescribeNatGateways: { NatGateways: [{ ...nat, AvailabilityMode: 'regional' }] },
        DescribeVpcBlockPublicAccessOptions: { VpcBlockPublicAccessOptions: { InternetGatewayBlockMode } },
        DescribeVpcBlockPublicAccessExclusions: {},
      }).natGateways;
      const routes = structuredClone(from.rtb.routes.slice(0, 2));
      network.routeTables.items['rtb-nat'] = {
        ...from.rtb,
        id: 'rtb-nat',
        subnetIds: [],
        gatewayIds: ['nat-1'],
        routes,
      };
      from.rtb.routes[1] = buildModelRoute('0.0.0.0/0', 'nat-gateway', 'nat-1');
      network.interfaces.items['eni-2'].addresses[0].public = null;
    };

  test.each<{ name: string; mutators: TwoVpcMutator[]; expected: string[] }>([
    { name: 'with its default route', mutators: [addRegionalNat()], expected: ['ok'] },
    { name: 'that is pending', mutators: [addRegionalNat('pending')], expected: ['unknown', 'route-unknown'] },
    { name: 'with ingress blocked', mutators: [addRegionalNat('available', 'block-ingress')], expected: ['ok'] },
    {
      name: 'without a default route',
      mutators: [addRegionalNat(), ({ network }) => network.routeTables.items['rtb-nat'].routes.pop()],
      expected: ['fail', 'no-route-from-source'],
    },
  ])('$name', ({ mutators, expected }) => {
    expect(getOutcome(usePublicIp, ...mutators)).toEqual(expected);
  });

  test('the Block Public Access fix names the VPC, not a subnet', () => {
    const { findings } = diagnose(buildTwoVpcEvidence(usePublicIp, addRegionalNat('available', 'block-bidirectional')));
    expect(findings.find(({ code }) => code === 'public-access-blocked')?.fix?.summary).toContain('the VPC of nat-1');
  });
});

describe('a VPC Route Server route', () => {
  const addAdvertisedRoute =
    (DestinationCidrBlock: string): TwoVpcMutator =>
    ({ to }) =>
      to.rtb.routes.unshift(
        ...toRoutes({ DestinationCidrBlock, Origin: 'Advertisement', NetworkInterfaceId: 'eni-f', State: 'active' }),
      );

  test('loses to a static route with the same prefix', () => {
    expect(getOutcome(usePublicIp, addAdvertisedRoute('0.0.0.0/0'))).toEqual(['ok']);
  });

  test('wins with a longer prefix', () => {
    expect(getOutcome(usePublicIp, addAdvertisedRoute('198.51.100.0/24'))).toEqual(['unknown', 'route-via-appliance']);
  });
});
