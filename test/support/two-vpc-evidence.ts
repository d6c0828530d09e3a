import { ALL_PORTS, buildHealthyEvidence } from './evidence.ts';

export type TwoVpcMutator = (resources: any) => unknown;

export const buildCidrPeer = (cidrBlock: string) => ({ kind: 'cidr', cidr: cidrBlock });
export const buildModelRoute = (cidrBlock: string, kind: string, id: string) => ({
  destination: buildCidrPeer(cidrBlock),
  target: { kind, id },
  state: 'active',
});
export const buildTransitRoute = (cidrBlock: string, attachmentId: string | null, isPropagated = false) => ({
  destination: buildCidrPeer(cidrBlock),
  attachmentId,
  isPropagated,
});
export const buildSshRules = (peer: object) => [{ protocol: 'tcp', ports: { from: 22, to: 22 }, peer }];
export const buildAclAllowRule = (cidrBlock: string, ports = ALL_PORTS, number = 100) => ({
  number,
  action: 'allow',
  protocol: 'tcp',
  ports,
  cidr: cidrBlock,
});

const TABLE_BY_ID_PREFIX = {
  i: 'instances',
  eni: 'interfaces',
  subnet: 'subnets',
  sg: 'securityGroups',
  acl: 'acls',
  rtb: 'routeTables',
  igw: 'internetGateways',
};

/** Adds VPC n (`vpcNumber`), with instance i-n at 10.n.1.10 and an attachment to tgw-1 in a dedicated subnet. */
function addVpc(network: any, vpcNumber: number) {
  const template: any = buildHealthyEvidence().network;
  const resources: any = {};
  const addResource = (name: string, table: string, item: any) =>
    (resources[name] = network[table].items[item.id] = item);
  for (const [prefix, table] of Object.entries(TABLE_BY_ID_PREFIX)) {
    const text = JSON.stringify(template[table].items[`${prefix}-1`]).replace(
      /\b(i|eni|subnet|sg|acl|rtb|igw|vpc)-1\b/g,
      `$1-${vpcNumber}`,
    );
    addResource(
      prefix,
      table,
      JSON.parse(text.replaceAll('10.0.', `10.${vpcNumber}.`).replace('100.24', `100.${vpcNumber}`)),
    );
  }
  resources.sg.ingress = buildSshRules(buildCidrPeer('10.0.0.0/8'));
  const cloneWithFields = (item: object, fields: object) => ({ ...structuredClone(item), ...fields });
  const subnetIds = [`subnet-a${vpcNumber}`];
  addResource('vpc', 'vpcs', { id: `vpc-${vpcNumber}`, cidrs: [`10.${vpcNumber}.0.0/16`] });
  addResource('attachmentAcl', 'acls', cloneWithFields(resources.acl, { id: `acl-a${vpcNumber}`, subnetIds }));
  addResource(
    'attachmentRouteTable',
    'routeTables',
    cloneWithFields(resources.rtb, { id: `rtb-a${vpcNumber}`, subnetIds }),
  );
  addResource(
    'attachmentSubnet',
    'subnets',
    cloneWithFields(resources.subnet, {
      id: subnetIds[0],
      cidr: `10.${vpcNumber}.9.0/28`,
      aclId: `acl-a${vpcNumber}`,
      routeTableId: `rtb-a${vpcNumber}`,
    }),
  );
  const routes = [1, 2, 3].map((otherNumber) =>
    buildTransitRoute(`10.${otherNumber}.0.0/16`, `tgw-attach-${otherNumber}`, true),
  );
  addResource('transit', 'transitRouteTables', { id: `tgw-rtb-${vpcNumber}`, gatewayId: 'tgw-1', routes });
  addResource('attachment', 'transitAttachments', {
    id: `tgw-attach-${vpcNumber}`,
    gatewayId: 'tgw-1',
    kind: 'vpc',
    vpcId: `vpc-${vpcNumber}`,
    state: 'available',
    subnetIds: [...subnetIds],
    routeTableId: `tgw-rtb-${vpcNumber}`,
    supportsSecurityGroupReferences: true,
    applianceMode: false,
  });
  resources.rtb.routes.push(buildModelRoute('10.0.0.0/8', 'transit-gateway', 'tgw-1'));
  return resources;
}

/**
 * Builds evidence in which i-2 reaches the private IP of i-1 through a transit gateway. A third VPC is attached but
 * unused.
 */
export function buildTwoVpcEvidence(...mutators: TwoVpcMutator[]) {
  return buildHealthyEvidence((network: any, target) => {
    const [to, from, third] = [1, 2, 3].map((vpcNumber) => addVpc(network, vpcNumber));
    network.transitGateways.items['tgw-1'] = { id: 'tgw-1', supportsSecurityGroupReferences: false };
    target.source = { value: { kind: 'instance', instanceId: 'i-2' }, origin: { kind: 'flag', name: '--source' } };
    target.destination!.kind = 'private';
    for (const mutate of mutators) mutate({ to, from, third, target, network });
  });
}

export const createPeeringMutator =
  (id: string, firstVpcNumber: number, secondVpcNumber: number): TwoVpcMutator =>
  ({ network }) => {
    const sides = [firstVpcNumber, secondVpcNumber].map((vpcNumber) => ({
      vpcId: `vpc-${vpcNumber}`,
      cidrs: [`10.${vpcNumber}.0.0/16`],
      region: 'eu-west-1',
    }));
    network.peerings.items[id] = { id, state: 'active', sides };
  };

/** Replaces the transit gateway attachments with a VPC peering connection. */
export const replaceTransitWithPeering: TwoVpcMutator = (resources) => {
  createPeeringMutator('pcx-1', 1, 2)(resources);
  resources.network.transitAttachments.items = {};
  for (const { rtb } of [resources.to, resources.from]) rtb.routes[2].target = { kind: 'peering', id: 'pcx-1' };
};
