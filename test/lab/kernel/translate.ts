import type * as ec2 from '@aws-sdk/client-ec2';
import { findInternetGateway, type LabAccount, listInterfaces } from './account.ts';
import {
  EGRESS_BY_REFERENCE_MARK,
  formatAddressMatch,
  listLocalAddresses,
  NO_SECURITY_GROUP_MARK,
  translateAcl,
  translateSecurityGroups,
} from './filters.ts';
import { INTERNET_CALLERS, INTERNET_CALLERS_IPV6, SUBNETS, VPCS, type Vpc } from './layout.ts';
import { BASE_CHAINS, getInputInterface, getRoutingTableId, type KernelRules, NODES } from './virtual-network.ts';

/** A destination and the next node, or undefined for a blackhole. Among equal prefixes, the lowest metric wins. */
type NodeRoute = [destination: string, nextNode: string | undefined, metric?: number];

interface NetworkNode {
  routes: NodeRoute[];
  /** Packets that these rules do not accept are dropped. Without a filter, all packets pass. */
  filter?: string[];
  /** Nodes with the same owner share a conntrack zone. Nodes without an owner are stateless. */
  conntrackOwner?: string;
  /** Applied before the packet is routed. */
  rewrite?: string[];
  masquerade?: string;
}
type NetworkNodes = Record<string, NetworkNode>;

const buildDefaultRoutes = (nextNode?: string): NodeRoute[] => [
  ['0.0.0.0/0', nextNode],
  ['::/0', nextNode],
];
const getSubnetName = (subnetId?: string) => SUBNETS.find(({ id }) => id === subnetId)!.name;
const findNatGateway = (account: LabAccount, vpc: Vpc) => account.NatGateways.find(({ VpcId }) => VpcId === vpc.id)!;
const buildSourceFilter = (vpc: Vpc) =>
  [vpc.cidr, vpc.cidr6].map((cidr) => `${formatAddressMatch('saddr', cidr)} accept`);
const DROP_EGRESS_BY_REFERENCE = `meta mark ${EGRESS_BY_REFERENCE_MARK} drop`;
const SET_NO_SECURITY_GROUP_MARK = `meta mark set ${NO_SECURITY_GROUP_MARK}`;

/** Builds the routes within a subnet, where packets go directly to the network interface. */
function buildLocalRoutes(account: LabAccount, subnetId: string): NodeRoute[] {
  const instanceRoutes = account.Instances.filter(({ SubnetId }) => SubnetId === subnetId).flatMap((instance) =>
    listLocalAddresses(instance.NetworkInterfaces![0]!).map(
      (address): NodeRoute => [address, `to${instance.InstanceId}`],
    ),
  );
  const natRoutes = VPCS.filter((vpc) => findNatGateway(account, vpc).SubnetId === subnetId).map(
    (vpc): NodeRoute => [findNatGateway(account, vpc).NatGatewayAddresses![0]!.PrivateIp!, `nat-${vpc.name}`],
  );
  return [...instanceRoutes, ...natRoutes];
}

const buildSubnetRoutes = (account: LabAccount, subnetId: string) => [
  ...buildLocalRoutes(account, subnetId),
  ...buildDefaultRoutes(`out-${getSubnetName(subnetId)}`),
];

function findNextNode(route: ec2.Route, { name }: Vpc, attachedSubnet?: string) {
  if (route.State === 'blackhole') return undefined;
  if (route.NatGatewayId) return `tonat-${name}`;
  if (route.EgressOnlyInternetGatewayId) return `eigw-${name}`;
  if (route.VpcPeeringConnectionId) return `${route.VpcPeeringConnectionId}-${name}`;
  // A transit gateway accepts packets only from Availability Zones in which it has a subnet.
  if (route.TransitGatewayId) return attachedSubnet && `totgw-${getSubnetName(attachedSubnet)}`;
  return route.GatewayId === 'local' ? `vpc-${name}` : `igw-${name}`;
}

function buildSubnetNodes(account: LabAccount, { id, name, vpc }: (typeof SUBNETS)[number]): NetworkNodes {
  const tables = account.RouteTables.filter(({ VpcId }) => VpcId === vpc.id);
  const table =
    tables.find(({ Associations }) => Associations!.some(({ SubnetId }) => SubnetId === id)) ??
    tables.find(({ Associations }) => Associations!.some(({ Main }) => Main))!;
  const attachmentSubnetId = findAttachmentSubnet(account, vpc.id, id);
  const nodeRoutes = table.Routes!.flatMap((route): NodeRoute[] => {
    const nextNode = findNextNode(route, vpc, attachmentSubnetId);
    const prefixList = account.prefixLists[route.DestinationPrefixListId ?? ''];
    if (prefixList) return prefixList.map((cidr) => [cidr, nextNode, 2]);
    return [[route.DestinationCidrBlock ?? route.DestinationIpv6CidrBlock!, nextNode]];
  });
  return {
    [`in-${name}`]: { filter: translateAcl(account, id, false), routes: buildLocalRoutes(account, id) },
    [`out-${name}`]: { filter: translateAcl(account, id, true), routes: nodeRoutes },
  };
}

function buildInstanceNodes(
  account: LabAccount,
  { InstanceId, SubnetId, NetworkInterfaces }: ec2.Instance,
): NetworkNodes {
  const [id, networkInterface] = [InstanceId!, NetworkInterfaces![0]!];
  return {
    [id]: {
      conntrackOwner: id,
      filter: translateSecurityGroups(account, networkInterface, true),
      routes: buildSubnetRoutes(account, SubnetId!),
    },
    [`to${id}`]: {
      conntrackOwner: id,
      filter: translateSecurityGroups(account, networkInterface, false),
      routes: buildDefaultRoutes(id),
    },
  };
}

/** Lists the pairs of private and public IPs that the internet gateway of `vpc` translates. */
function listNatMappings(account: LabAccount, vpc: Vpc) {
  const instances = listInterfaces(account)
    .filter(({ VpcId, Association }) => VpcId === vpc.id && Association)
    .map((networkInterface) => ({
      PrivateIp: networkInterface.PrivateIpAddress,
      PublicIp: networkInterface.Association!.PublicIp,
    }));
  return [...instances, ...findNatGateway(account, vpc).NatGatewayAddresses!];
}

function buildGatewayNodes(account: LabAccount, vpc: Vpc): NetworkNodes {
  const { name } = vpc;
  const nat = findNatGateway(account, vpc);
  const natAddress = nat.NatGatewayAddresses![0]!.PrivateIp;
  const natMappings = listNatMappings(account, vpc);
  const subnetRoutes = account.Subnets.filter(({ VpcId }) => VpcId === vpc.id).flatMap((subnet) =>
    [subnet.CidrBlock, subnet.Ipv6CidrBlockAssociationSet![0]!.Ipv6CidrBlock].map(
      (cidr): NodeRoute => [cidr!, `in-${getSubnetName(subnet.SubnetId)}`],
    ),
  );
  const ipv6EgressRule = `ip6 saddr ${vpc.cidr6} ${SET_NO_SECURITY_GROUP_MARK} accept`;
  const ipv4EgressRules = natMappings.map(
    ({ PrivateIp, PublicIp }) => `ip saddr ${PrivateIp} ip saddr set ${PublicIp} accept`,
  );
  return {
    [`vpc-${name}`]: { routes: subnetRoutes },
    [`igw-${name}`]: {
      filter: [DROP_EGRESS_BY_REFERENCE, ipv6EgressRule, ...ipv4EgressRules],
      routes: buildDefaultRoutes('internet'),
    },
    [`eigw-${name}`]: {
      conntrackOwner: `edge-${name}`,
      filter: [DROP_EGRESS_BY_REFERENCE, `ct direction original ${ipv6EgressRule}`],
      routes: buildDefaultRoutes('internet'),
    },
    [`edge-${name}`]: {
      conntrackOwner: `edge-${name}`,
      rewrite: natMappings.map(({ PrivateIp, PublicIp }) => `ip daddr ${PublicIp} ip daddr set ${PrivateIp}`),
      filter: [findInternetGateway(account, vpc.id) ? 'accept' : 'meta nfproto ipv6 ct direction reply accept'],
      routes: buildDefaultRoutes(`vpc-${name}`),
    },
    [`tonat-${name}`]: {
      filter: translateAcl(account, nat.SubnetId!, false),
      routes: buildDefaultRoutes(`nat-${name}`),
    },
    [`nat-${name}`]: {
      conntrackOwner: `nat-${name}`,
      masquerade: natAddress,
      filter: [
        'ct state established accept',
        `ct state new ip saddr ${vpc.cidr} ip saddr != ${natAddress} ip daddr != ${natAddress} accept`,
      ],
      routes: buildSubnetRoutes(account, nat.SubnetId!),
    },
  };
}

/** Builds the nodes of `peering`, which forwards only packets from one VPC's CIDR blocks to the other VPC's subnets. */
function buildPeeringNodes(peering: ec2.VpcPeeringConnection): NetworkNodes {
  if (peering.Status!.Code !== 'active') return {};
  const [requesterVpc, accepterVpc] = [peering.RequesterVpcInfo, peering.AccepterVpcInfo].map(
    (vpcInfo) => VPCS.find(({ id }) => id === vpcInfo!.VpcId)!,
  );
  const buildOneWayNode = (from: Vpc, to: Vpc): NetworkNodes => ({
    [`${peering.VpcPeeringConnectionId}-${from.name}`]: {
      filter: buildSourceFilter(from),
      routes: buildDefaultRoutes(`vpc-${to.name}`),
    },
  });
  return { ...buildOneWayNode(requesterVpc!, accepterVpc!), ...buildOneWayNode(accepterVpc!, requesterVpc!) };
}

const findVpcAttachment = (account: LabAccount, vpcId?: string) =>
  account.TransitGatewayVpcAttachments.find(({ VpcId, State }) => VpcId === vpcId && State === 'available');

/** Finds the subnet of the VPC's transit gateway attachment that is in the same Availability Zone as `subnetId`. */
function findAttachmentSubnet(account: LabAccount, vpcId: string | undefined, subnetId: string) {
  const getZone = (id: string) => account.Subnets.find(({ SubnetId }) => SubnetId === id)!.AvailabilityZone;
  return findVpcAttachment(account, vpcId)?.SubnetIds?.find(
    (candidateId) => getZone(candidateId) === getZone(subnetId),
  );
}

function buildTransitNodes(account: LabAccount, { id, name, vpc }: (typeof SUBNETS)[number]): NetworkNodes {
  const attachment = findVpcAttachment(account, vpc.id);
  if (!attachment?.SubnetIds?.includes(id)) return {};
  const { Association } = account.TransitGatewayAttachments.find(({ ResourceId }) => ResourceId === vpc.id)!;
  const nodeRoutes = (account.transitRoutes[Association?.TransitGatewayRouteTableId ?? ''] ?? []).map(
    (route): NodeRoute => {
      if (route.State !== 'active') return [route.DestinationCidrBlock!, undefined];
      const vpcId = route.TransitGatewayAttachments![0]!.ResourceId;
      // Packets stay in their Availability Zone if possible.
      const exitSubnetId = findAttachmentSubnet(account, vpcId, id) ?? findVpcAttachment(account, vpcId)!.SubnetIds![0];
      return [route.DestinationCidrBlock!, `fromtgw-${getSubnetName(exitSubnetId)}`];
    },
  );
  const hasReferenceSupport = [attachment, ...account.TransitGateways].every(
    ({ Options }) => Options!.SecurityGroupReferencingSupport === 'enable',
  );
  const filter = [DROP_EGRESS_BY_REFERENCE, hasReferenceSupport ? 'accept' : `${SET_NO_SECURITY_GROUP_MARK} accept`];
  return {
    [`totgw-${name}`]: { filter: translateAcl(account, id, false), routes: buildDefaultRoutes(`tgw-${name}`) },
    [`tgw-${name}`]: { filter, routes: nodeRoutes },
    [`fromtgw-${name}`]: { filter, routes: buildSubnetRoutes(account, id) },
  };
}

function buildNodes(account: LabAccount): NetworkNodes {
  const internetRoutes = [
    ...[...INTERNET_CALLERS, ...INTERNET_CALLERS_IPV6].map((address): NodeRoute => [address, 'outside']),
    ...VPCS.flatMap((vpc) =>
      [vpc.cidr6, ...listNatMappings(account, vpc).map(({ PublicIp }) => PublicIp!)].map(
        (to): NodeRoute => [to, `edge-${vpc.name}`],
      ),
    ),
  ];
  return Object.assign(
    {
      outside: { routes: buildDefaultRoutes('internet') },
      internet: { routes: internetRoutes },
    } satisfies NetworkNodes,
    ...account.Instances.map((instance) => buildInstanceNodes(account, instance)),
    ...SUBNETS.flatMap((subnet) => [buildSubnetNodes(account, subnet), buildTransitNodes(account, subnet)]),
    ...VPCS.map((vpc) => buildGatewayNodes(account, vpc)),
    ...account.VpcPeeringConnections.map(buildPeeringNodes),
  );
}

const CONNTRACK_ZONES = 65535;

/**
 * Translates `account` to nftables rules and routes. Rule matching and longest-prefix matching are left to the kernel.
 */
export function translateAccount(account: LabAccount, buildNumber: number): KernelRules {
  const routes = new Set<string>();
  const chains: Record<string, string[]> = Object.fromEntries(
    [...Object.keys(BASE_CHAINS), ...NODES].map((name) => [name, []]),
  );
  const addRule = (chain: string, rule: string) => chains[chain]!.push(rule);
  addRule('pass', `iifname vmap { ${NODES.map((name) => `"${getInputInterface(name)}" : jump ${name}`).join(', ')} }`);
  addRule('silence', 'drop');
  const zones: string[] = [];
  for (const [name, { routes: nodeRoutes, filter, conntrackOwner, rewrite = [], masquerade }] of Object.entries(
    buildNodes(account),
  )) {
    const interfaceMatch = `iifname "${getInputInterface(name)}"`;
    for (const [to, nextNode, metric = 1] of nodeRoutes) {
      routes.add(
        `${nextNode ? `${to} dev ${nextNode}` : `blackhole ${to}`} table ${getRoutingTableId(name)} metric ${metric}`,
      );
    }
    for (const rule of rewrite) addRule('rewrite', `${interfaceMatch} ${rule}`);
    const zone = conntrackOwner && 1 + ((buildNumber * NODES.length + NODES.indexOf(conntrackOwner)) % CONNTRACK_ZONES);
    if (zone) zones.push(`"${getInputInterface(name)}" : ${zone}`);
    if (filter) for (const rule of [...filter, 'drop']) addRule(name, rule);
    if (masquerade) addRule('leave', `${interfaceMatch} meta nfproto ipv4 snat ip to ${masquerade}`);
  }
  addRule('track', `ct zone set iifname map { ${zones.join(', ')} } accept`);
  addRule('track', 'notrack');
  return { chains, routes };
}
