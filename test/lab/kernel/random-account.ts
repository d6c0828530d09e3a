import type * as ec2 from '@aws-sdk/client-ec2';
import type { LabAccount } from './account.ts';
import { INSTANCES, INTERNET_CALLERS_IPV6, isIpv6, PEERINGS, SUBNETS, VPCS, type Vpc } from './layout.ts';
import type { SeededRandom } from './random.ts';
import {
  DEFAULT_CIDRS,
  generateAclEntries,
  generateCidr,
  generateEnclosingCidr,
  generatePermissions,
  PREFIX_LISTS,
  PUBLIC_IPV4,
} from './random-rules.ts';

export const OWNER_ID = '111122223333';
const TRANSIT_GATEWAY_ID = 'tgw-01';
/** The only prefix list used in routes, since AWS chooses arbitrarily between lists that overlap. */
const ROUTE_PREFIX_LIST_ID = 'pl-0f';

const listSubnets = (vpc: Vpc) => SUBNETS.filter((subnet) => subnet.vpc === vpc);
const listSecurityGroupIds = ({ name }: Vpc) => [1, 2, 3].map((groupNumber) => `sg-0${name}${groupNumber}`);
const getNatPublicIp = (vpc: Vpc) => `198.51.100.${250 + VPCS.indexOf(vpc)}`;
const findPeering = (vpc: Vpc, otherVpc: Vpc) =>
  PEERINGS.find(({ sides }) => sides.includes(vpc) && sides.includes(otherVpc));
const buildIpv6Association = (Ipv6CidrBlock: string) => ({
  Ipv6CidrBlockAssociationSet: [{ Ipv6CidrBlock, Ipv6CidrBlockState: { State: 'associated' as const } }],
});
export const buildRouteDestination = (cidr: string) => ({
  [isIpv6(cidr) ? 'DestinationIpv6CidrBlock' : 'DestinationCidrBlock']: cidr,
});

/** How the VPCs are connected, and which internet gateways and peering connections are detached or deleted. */
interface Connectivity {
  kind: 'peering' | 'transit';
  inactiveIds: Set<string>;
}

function generateRoutes(random: SeededRandom, vpc: Vpc, connectivity: Connectivity, isPublic: boolean): ec2.Route[] {
  const internetTarget = { GatewayId: `igw-0${vpc.name}` };
  const buildEgressOnlyTarget = (useIpv6: boolean) =>
    useIpv6 ? { EgressOnlyInternetGatewayId: `eigw-0${vpc.name}` } : { NatGatewayId: `nat-0${vpc.name}` };
  const otherVpcs = VPCS.filter((otherVpc) => otherVpc !== vpc);
  // If there is no direct peering connection to `otherVpc`, the route uses the one to the intermediate VPC.
  const buildVpcTarget = (otherVpc: Vpc) =>
    connectivity.kind === 'transit'
      ? { TransitGatewayId: TRANSIT_GATEWAY_ID }
      : { VpcPeeringConnectionId: (findPeering(vpc, otherVpc) ?? findPeering(vpc, VPCS[1]!))!.id };
  const pickTarget = (useIpv6: boolean) =>
    random.pick([
      internetTarget,
      internetTarget,
      buildEgressOnlyTarget(useIpv6),
      { VpcPeeringConnectionId: 'pcx-0dead' },
    ]);

  const routes = new Map<string, ec2.Route>();
  const addRoute = (destination: string, target: ec2.Route) =>
    routes.set(destination, {
      ...(destination === ROUTE_PREFIX_LIST_ID
        ? { DestinationPrefixListId: destination }
        : buildRouteDestination(destination)),
      ...target,
      State: connectivity.inactiveIds.has(Object.values(target)[0]) ? 'blackhole' : 'active',
    });
  for (const defaultCidr of DEFAULT_CIDRS)
    if (random.pickBoolean(0.93))
      addRoute(defaultCidr, isPublic ? internetTarget : buildEgressOnlyTarget(isIpv6(defaultCidr)));
  for (const otherVpc of otherVpcs) {
    for (const cidr of [otherVpc.cidr, otherVpc.cidr6])
      if (random.pickBoolean(0.92)) addRoute(cidr, buildVpcTarget(otherVpc));
    const { prefix } = random.pick(listSubnets(otherVpc));
    if (random.pickBoolean(0.15))
      addRoute(`${prefix}${random.pick([0, 128])}/25`, random.pick([buildVpcTarget(otherVpc), pickTarget(false)]));
  }
  for (const address of random.generateList(0, 2, () => random.pick([...PUBLIC_IPV4, ...INTERNET_CALLERS_IPV6]))) {
    addRoute(generateEnclosingCidr(random, address), pickTarget(isIpv6(address)));
  }
  if (random.pickBoolean(0.25)) addRoute(ROUTE_PREFIX_LIST_ID, pickTarget(false));
  for (const cidr of [vpc.cidr, vpc.cidr6]) addRoute(cidr, { GatewayId: 'local' });
  return random.shuffle([...routes.values()]);
}

function generateRouteTables(random: SeededRandom, vpc: Vpc, connectivity: Connectivity): ec2.RouteTable[] {
  const tableIndexes = listSubnets(vpc).map(({ reservedFor }) =>
    random.pick(reservedFor === 'nat' ? [0, 1, 0, 1, 0, 1, 2] : [0, 1, 2]),
  );
  const mainIndex = random.pickInteger(0, 2);
  return [0, 1, 2].map((index) => ({
    RouteTableId: `rtb-0${vpc.name}${index}`,
    VpcId: vpc.id,
    Routes: generateRoutes(random, vpc, connectivity, index < 2),
    Associations:
      index === mainIndex
        ? [{ Main: true }]
        : listSubnets(vpc).flatMap(({ id }, subnetIndex) =>
            tableIndexes[subnetIndex] === index ? { SubnetId: id, Main: false } : [],
          ),
  }));
}

function generateAcls(random: SeededRandom, vpc: Vpc): ec2.NetworkAcl[] {
  const aclIndexes = listSubnets(vpc).map(() => random.pickInteger(0, 2));
  return [0, 1, 2].map((index) => ({
    NetworkAclId: `acl-0${vpc.name}${index}`,
    VpcId: vpc.id,
    IsDefault: index === 0,
    Associations: listSubnets(vpc).flatMap(({ id }, subnetIndex) =>
      aclIndexes[subnetIndex] === index ? { SubnetId: id } : [],
    ),
    Entries: random.shuffle([...generateAclEntries(random, false), ...generateAclEntries(random, true)]),
  }));
}

function generateInstance(
  random: SeededRandom,
  { id, subnet, address, address6, publicAddress }: (typeof INSTANCES)[number],
): ec2.Instance {
  const placement = { VpcId: subnet.vpc.id, SubnetId: subnet.id, PrivateIpAddress: address };
  const association = random.pickBoolean(0.7) && {
    Association: { PublicIp: publicAddress, IpOwnerId: random.pick(['amazon', OWNER_ID]) },
  };
  const groupIds = random.shuffle(listSecurityGroupIds(subnet.vpc)).slice(random.pickInteger(1, 2));
  return {
    InstanceId: id,
    State: { Name: 'running' },
    ...placement,
    NetworkInterfaces: [
      {
        NetworkInterfaceId: id.replace('i-', 'eni-'),
        Attachment: { DeviceIndex: 0 },
        ...placement,
        ...association,
        Groups: groupIds.map((GroupId) => ({ GroupId })),
        PrivateIpAddresses: [{ PrivateIpAddress: address, Primary: true, ...association }],
        Ipv6Addresses: [{ Ipv6Address: address6 }],
      },
    ],
  };
}

function generateTransitGateway(random: SeededRandom, vpcs: Vpc[]) {
  const generateOptions = () => ({
    SecurityGroupReferencingSupport: random.pickBoolean(0.75) ? ('enable' as const) : ('disable' as const),
    Ipv6Support: 'enable' as const,
  });
  const buildAttachment = ({ name }: Vpc) => ({
    TransitGatewayAttachmentId: `tgw-attach-0${name}`,
    TransitGatewayId: TRANSIT_GATEWAY_ID,
    State: 'available' as const,
  });
  const buildAttachedResource = (vpc: Vpc) => ({
    ...buildAttachment(vpc),
    ResourceType: 'vpc' as const,
    ResourceId: vpc.id,
  });
  const buildRoute = (cidr: string, targetVpc?: Vpc): ec2.TransitGatewayRoute => ({
    DestinationCidrBlock: cidr,
    Type: 'static',
    State: targetVpc ? 'active' : 'blackhole',
    ...(targetVpc && { TransitGatewayAttachments: [buildAttachedResource(targetVpc)] }),
  });
  const generateTransitRoutes = () => [
    ...vpcs.flatMap((vpc) =>
      [vpc.cidr, vpc.cidr6].filter(() => random.pickBoolean(0.93)).map((cidr) => buildRoute(cidr, vpc)),
    ),
    ...random.generateList(0, 1, () => buildRoute(`${random.pick(INSTANCES).subnet.prefix}0/25`)),
  ];
  const tableIds = vpcs.length > 0 ? ['tgw-rtb-01', 'tgw-rtb-02'] : [];
  return {
    TransitGateways: vpcs.slice(0, 1).map(() => ({
      TransitGatewayId: TRANSIT_GATEWAY_ID,
      OwnerId: OWNER_ID,
      State: 'available' as const,
      Options: generateOptions(),
    })),
    TransitGatewayAttachments: vpcs.map((vpc) => ({
      ...buildAttachedResource(vpc),
      ...(random.pickBoolean(0.95) && {
        Association: { TransitGatewayRouteTableId: random.pick(tableIds), State: 'associated' as const },
      }),
    })),
    TransitGatewayVpcAttachments: vpcs.map((vpc) => ({
      ...buildAttachment(vpc),
      VpcId: vpc.id,
      SubnetIds: listSubnets(vpc).flatMap(({ id, reservedFor }) => (reservedFor === 'attachment' ? id : [])),
      Options: generateOptions(),
    })),
    transitRoutes: Object.fromEntries(tableIds.map((id) => [id, generateTransitRoutes()])),
  };
}

export function generateAccount(random: SeededRandom): LabAccount {
  const gatewayIds = [...VPCS.map(({ name }) => `igw-0${name}`), ...PEERINGS.map(({ id }) => id)];
  const connectivity: Connectivity = {
    kind: random.pick(['peering', 'transit'] as const),
    inactiveIds: new Set(['pcx-0dead', ...gatewayIds.filter(() => random.pickBoolean(0.06))]),
  };
  const buildPeeringVpcInfo = ({ id, cidr, cidr6 }: Vpc) => ({
    VpcId: id,
    OwnerId: OWNER_ID,
    Region: 'eu-west-1',
    CidrBlock: cidr,
    CidrBlockSet: [{ CidrBlock: cidr }],
    Ipv6CidrBlockSet: [{ Ipv6CidrBlock: cidr6 }],
  });
  return {
    Instances: INSTANCES.map((instance) => generateInstance(random, instance)),
    Vpcs: VPCS.map(({ id, cidr, cidr6 }) => ({
      VpcId: id,
      OwnerId: OWNER_ID,
      CidrBlock: cidr,
      ...buildIpv6Association(cidr6),
    })),
    Subnets: SUBNETS.map(({ id, vpc, prefix, prefix6, reservedFor }) => ({
      SubnetId: id,
      VpcId: vpc.id,
      OwnerId: OWNER_ID,
      CidrBlock: `${prefix}0/24`,
      ...buildIpv6Association(`${prefix6}/64`),
      AvailabilityZone: reservedFor || random.pickBoolean(0.9) ? 'eu-west-1a' : 'eu-west-1b',
    })),
    SecurityGroups: VPCS.flatMap((vpc) => {
      const connectedVpcs = VPCS.filter((otherVpc) => connectivity.kind === 'transit' || findPeering(vpc, otherVpc));
      const referenceableIds = [vpc, ...connectedVpcs].flatMap(listSecurityGroupIds);
      return listSecurityGroupIds(vpc).map((GroupId) => ({
        GroupId,
        GroupName: GroupId.slice(3),
        VpcId: vpc.id,
        IpPermissions: generatePermissions(random, referenceableIds, 0.45),
        IpPermissionsEgress: generatePermissions(random, referenceableIds, 0.7),
      }));
    }),
    NetworkAcls: VPCS.flatMap((vpc) => generateAcls(random, vpc)),
    RouteTables: VPCS.flatMap((vpc) => generateRouteTables(random, vpc, connectivity)),
    InternetGateways: VPCS.map(({ id, name }) => ({
      InternetGatewayId: `igw-0${name}`,
      Attachments: connectivity.inactiveIds.has(`igw-0${name}`)
        ? []
        : [{ VpcId: id, State: 'available' as ec2.AttachmentStatus }],
    })),
    NatGateways: VPCS.map((vpc) => {
      const { id, prefix } = listSubnets(vpc).find(({ reservedFor }) => reservedFor === 'nat')!;
      return {
        NatGatewayId: `nat-0${vpc.name}`,
        VpcId: vpc.id,
        SubnetId: id,
        State: 'available',
        ConnectivityType: 'public',
        NatGatewayAddresses: [
          { AllocationId: `eipalloc-0${vpc.name}`, PrivateIp: `${prefix}5`, PublicIp: getNatPublicIp(vpc) },
        ],
      };
    }),
    VpcPeeringConnections: (connectivity.kind === 'peering' ? PEERINGS : []).map(({ id, sides }) => ({
      VpcPeeringConnectionId: id,
      Status: { Code: connectivity.inactiveIds.has(id) ? 'deleted' : 'active' },
      RequesterVpcInfo: buildPeeringVpcInfo(sides[0]!),
      AccepterVpcInfo: buildPeeringVpcInfo(sides[1]!),
    })),
    ...generateTransitGateway(random, connectivity.kind === 'transit' ? VPCS : []),
    prefixLists: {
      ...Object.fromEntries(
        Object.entries(PREFIX_LISTS).map(([id, useIpv6]) => [
          id,
          random.generateList(1, 3, () => generateCidr(random, useIpv6)),
        ]),
      ),
      [ROUTE_PREFIX_LIST_ID]: [
        ...new Set(random.generateList(1, 3, () => generateEnclosingCidr(random, random.pick(PUBLIC_IPV4)))),
      ],
    },
  };
}
