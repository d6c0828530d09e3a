import assert from 'node:assert/strict';
import type * as ec2 from '@aws-sdk/client-ec2';
import { split } from 'shlex';
import { findInternetGateway, type LabAccount, listInterfaces } from './account.ts';
import { isIpv6, UNMATCHED_PUBLIC_IP } from './layout.ts';
import { buildRouteDestination, OWNER_ID } from './random-account.ts';
import { buildIpRanges } from './random-rules.ts';

type Flags = Record<string, string | undefined>;

const getShorthandField = (shorthand: string | undefined, name: string) => shorthand?.match(`\\b${name}=([^,}]+)`)?.[1];

const getAclEntries = (account: LabAccount, flags: Flags) =>
  account.NetworkAcls.find(({ NetworkAclId }) => NetworkAclId === flags['network-acl-id'])!.Entries!;

const findAclEntryIndex = (account: LabAccount, flags: Flags) =>
  getAclEntries(account, flags).findIndex(
    ({ Egress, RuleNumber }) => Egress === 'egress' in flags && RuleNumber === Number(flags['rule-number']),
  );

function parsePermission(flags: Flags): ec2.IpPermission {
  const text = flags['ip-permissions'];
  const [from, to = from] = flags.port?.split('-') ?? [
    getShorthandField(text, 'FromPort'),
    getShorthandField(text, 'ToPort'),
  ];
  const listFields = (...names: string[]) => names.flatMap((name) => getShorthandField(text, name) ?? []);
  return {
    IpProtocol: flags.protocol ?? getShorthandField(text, 'IpProtocol'),
    FromPort: Number(from),
    ToPort: Number(to),
    ...buildIpRanges(flags.cidr ? [flags.cidr] : listFields('CidrIp', 'CidrIpv6')),
    UserIdGroupPairs: listFields('GroupId').map((GroupId) => ({ GroupId })),
    PrefixListIds: listFields('PrefixListId').map((PrefixListId) => ({ PrefixListId })),
  };
}

const findSecurityGroup = (account: LabAccount, flags: Flags) =>
  account.SecurityGroups.find(({ GroupId }) => GroupId === flags['group-id'])!;

/**
 * Replaces the element at `index` with `item`, or appends `item`. Like AWS, it rejects replacing a missing item or
 * adding a duplicate.
 */
function addOrReplace<T>(items: T[], index: number, item: T, shouldReplace: boolean) {
  assert(index >= 0 === shouldReplace, shouldReplace ? 'there is nothing to replace' : 'it already exists');
  items[shouldReplace ? index : items.length] = item;
}

const createRouteOperation = (shouldReplace: boolean) => (account: LabAccount, flags: Flags) => {
  const { Routes, VpcId } = account.RouteTables.find(({ RouteTableId }) => RouteTableId === flags['route-table-id'])!;
  const cidr = flags['destination-cidr-block'] ?? flags['destination-ipv6-cidr-block']!;
  assert.equal(isIpv6(cidr), 'destination-ipv6-cidr-block' in flags);
  const GatewayId = flags['gateway-id'];
  if (GatewayId)
    assert.equal(findInternetGateway(account, VpcId!)?.InternetGatewayId, GatewayId, 'the gateway is not attached');
  const route: ec2.Route = {
    ...buildRouteDestination(cidr),
    GatewayId,
    NatGatewayId: flags['nat-gateway-id'],
    EgressOnlyInternetGatewayId: flags['egress-only-internet-gateway-id'],
    TransitGatewayId: flags['transit-gateway-id'],
    VpcPeeringConnectionId: flags['vpc-peering-connection-id'],
    State: 'active',
  };
  const index = Routes!.findIndex(
    (existingRoute) => (existingRoute.DestinationCidrBlock ?? existingRoute.DestinationIpv6CidrBlock) === cidr,
  );
  addOrReplace(Routes!, index, route, shouldReplace);
};

const findAttachment = (account: LabAccount, flags: Flags) =>
  account.TransitGatewayAttachments.find(
    (attachment) => attachment.TransitGatewayAttachmentId === flags['transit-gateway-attachment-id'],
  )!;

const createTransitRouteOperation = (shouldReplace: boolean) => (account: LabAccount, flags: Flags) => {
  const routes = account.transitRoutes[flags['transit-gateway-route-table-id']!]!;
  const DestinationCidrBlock = flags['destination-cidr-block'];
  const index = routes.findIndex((route) => route.DestinationCidrBlock === DestinationCidrBlock);
  const TransitGatewayAttachments = [findAttachment(account, flags)];
  addOrReplace(
    routes,
    index,
    { DestinationCidrBlock, Type: 'static', State: 'active', TransitGatewayAttachments },
    shouldReplace,
  );
};

/** Each operation mutates the account as AWS would. An operation that creates a resource returns its ID. */
const OPERATIONS: Record<string, (account: LabAccount, flags: Flags) => unknown> = {
  'authorize-security-group-ingress': (account, flags) =>
    findSecurityGroup(account, flags).IpPermissions!.push(parsePermission(flags)),
  'authorize-security-group-egress': (account, flags) =>
    findSecurityGroup(account, flags).IpPermissionsEgress!.push(parsePermission(flags)),
  'create-network-acl-entry': (account, flags) => {
    const RuleNumber = Number(flags['rule-number']);
    assert(RuleNumber >= 1 && RuleNumber <= 32766, 'the rule number is out of range');
    const ports = flags['port-range'];
    const entry = {
      RuleNumber,
      Egress: 'egress' in flags,
      Protocol: flags.protocol === 'tcp' ? '6' : flags.protocol,
      RuleAction: flags['rule-action'] as ec2.RuleAction,
      CidrBlock: flags['cidr-block'],
      Ipv6CidrBlock: flags['ipv6-cidr-block'],
      ...(ports && {
        PortRange: { From: Number(getShorthandField(ports, 'From')), To: Number(getShorthandField(ports, 'To')) },
      }),
    };
    addOrReplace(getAclEntries(account, flags), findAclEntryIndex(account, flags), entry, false);
  },
  'delete-network-acl-entry': (account, flags) => {
    assert(findAclEntryIndex(account, flags) >= 0, 'there is no such rule');
    getAclEntries(account, flags).splice(findAclEntryIndex(account, flags), 1);
  },
  'create-route': createRouteOperation(false),
  'replace-route': createRouteOperation(true),
  'create-transit-gateway-route': createTransitRouteOperation(false),
  'replace-transit-gateway-route': createTransitRouteOperation(true),
  'associate-transit-gateway-route-table': (account, flags) => {
    const attachment = findAttachment(account, flags);
    assert(!attachment.Association, 'it is already associated');
    attachment.Association = {
      TransitGatewayRouteTableId: flags['transit-gateway-route-table-id'],
      State: 'associated',
    };
  },
  'modify-transit-gateway-vpc-attachment': ({ TransitGatewayVpcAttachments: attachments }, flags) =>
    attachments
      .find((resource) => resource.TransitGatewayAttachmentId === flags['transit-gateway-attachment-id'])!
      .SubnetIds!.push(flags['add-subnet-ids']!),
  'allocate-address': () => 'eipalloc-0e',
  'associate-address': (account, flags) => {
    assert.equal(flags['allocation-id'], 'eipalloc-0e');
    const networkInterface = listInterfaces(account).find(
      (resource) => resource.NetworkInterfaceId === flags['network-interface-id'],
    )!;
    assert(findInternetGateway(account, networkInterface.VpcId!), 'the VPC has no internet gateway');
    const PublicIp = UNMATCHED_PUBLIC_IP;
    for (const owner of [networkInterface, networkInterface.PrivateIpAddresses![0]!])
      owner.Association = { PublicIp, IpOwnerId: OWNER_ID };
  },
  'create-internet-gateway': ({ InternetGateways }) => {
    const InternetGatewayId = `igw-0e${InternetGateways.length}`;
    InternetGateways.push({ InternetGatewayId, Attachments: [] });
    return InternetGatewayId;
  },
  'attach-internet-gateway': (account, { 'internet-gateway-id': id, 'vpc-id': VpcId }) => {
    const { Attachments } = account.InternetGateways.find(({ InternetGatewayId }) => InternetGatewayId === id)!;
    assert(Attachments!.length === 0 && !findInternetGateway(account, VpcId!), 'it is already attached');
    Attachments!.push({ VpcId, State: 'attached' });
    for (const table of account.RouteTables.filter((resource) => resource.VpcId === VpcId)) {
      for (const route of table.Routes!) if (route.GatewayId === id) route.State = 'active';
    }
  },
};

/**
 * Returns a copy of `originalAccount` after running the AWS CLI `lines` in one shell. Throws where AWS would reject a
 * call.
 */
export function applyAwsCommands(originalAccount: LabAccount, lines: string[]): LabAccount {
  const account = structuredClone(originalAccount);
  const variables: Flags = {};
  for (const line of lines.flatMap((commandList) => commandList.split(' && '))) {
    const [, variable, command = line] = /^(\w+)=\$\((.*)\)$/.exec(line) ?? [];
    const [executable, service, name, ...words] = split(command).map((word) => variables[word] ?? word);
    const operation = OPERATIONS[name!];
    assert(executable === 'aws' && service === 'ec2' && operation, `unknown command: ${line}`);
    const flags = words.flatMap((word, index) => (word.startsWith('--') ? [[word.slice(2), words[index + 1]]] : []));
    const output = operation(account, Object.fromEntries(flags));
    if (variable) variables[`$${variable}`] = String(output);
  }
  return account;
}
