import { getKnownValue } from '../../model/fact.ts';
import type { ResourceDeclaration } from '../../model/iac.ts';
import type { Instance } from '../../model/instance.ts';
import { lookUpResource, type ResourceId, type RouteTable, type SecurityGroup } from '../../model/network.ts';
import type { FixProposal } from '../finding.ts';
import { evaluateFilter } from './filter.ts';
import type { Flow } from './flow.ts';
import { listSecurityGroupMembers, listVpcRouteTables, listVpcSecurityGroups } from './indexes.ts';
import { buildRouteClauses, getReturnRouteAction } from './routing.ts';

// A configuration often declares the required resource but does not associate it. These fixes add the association.

function findExplicitDeclaration({ iac }: Flow, id: ResourceId | undefined | null): ResourceDeclaration | undefined {
  const declaration = id ? iac?.declarations[id] : undefined;
  return declaration && !declaration.isImplicit ? declaration : undefined;
}

/** Returns the declaration of the target's subnet if it uses `table` only implicitly, as the VPC's main route table. */
export function findUnassociatedSubnet(flow: Flow, table: RouteTable): ResourceDeclaration | undefined {
  const id = getKnownValue(flow.target.subnet)?.id;
  return id && table.isMain && !table.subnetIds.includes(id) ? findExplicitDeclaration(flow, id) : undefined;
}

export function buildAssociationFix(flow: Flow, table: RouteTable): FixProposal | undefined {
  const { network, source, target } = flow;
  const subnet = getKnownValue(target.subnet);
  const subnetDeclaration = findUnassociatedSubnet(flow, table);
  const vpcId = getKnownValue(table.vpcId);
  if (!subnet || !subnetDeclaration || !vpcId || subnetDeclaration.isReadOnly) return undefined;
  const routesReturnTraffic = ({ routes }: RouteTable): boolean => {
    const clauses = buildRouteClauses(network, routes, (route) => getReturnRouteAction(flow, route));
    return evaluateFilter(clauses, source, flow.ports.reply).decision === 'open';
  };
  const [intendedTable] = listVpcRouteTables(network.routeTables, vpcId)
    .filter(
      (candidate) =>
        findExplicitDeclaration(flow, candidate.id)?.module === subnetDeclaration.module &&
        candidate.gatewayIds.length === 0,
    )
    .filter(routesReturnTraffic)
    .sort((left, right) => left.subnetIds.length - right.subnetIds.length);
  if (!intendedTable) return undefined;
  return {
    summary: `Associate ${subnet.id} with ${intendedTable.id}, which has the route.`,
    changes: [{ kind: 'associate-route-table', subnetId: subnet.id, routeTableId: intendedTable.id }],
    ...(intendedTable.subnetIds.length > 0 && {
      impact: `Everything in ${subnet.id} then follows the routes of ${intendedTable.id}.`,
    }),
  };
}

/** Finds the resource whose arguments set the interface's security groups and public IP, if the user can edit it. */
function findEditableOwner(flow: Flow): { id: ResourceId; declaration: ResourceDeclaration } | undefined {
  const { nic } = flow.target;
  const interfaceDeclaration = findExplicitDeclaration(flow, nic.id);
  const id = interfaceDeclaration?.type === 'aws_network_interface' ? nic.id : nic.instanceId;
  const declaration = findExplicitDeclaration(flow, id);
  return id && declaration && !declaration.isReadOnly && !isAutoScalingGroup(flow, id)
    ? { id, declaration }
    : undefined;
}

/** Finds an unused security group that satisfies `allowsFlow`. A group that is in use has a different purpose. */
export function findUnattachedSecurityGroup(
  flow: Flow,
  allowsFlow: (securityGroup: SecurityGroup) => boolean,
): SecurityGroup | undefined {
  const { network, target } = flow;
  const vpcId = getKnownValue(target.nic.vpcId);
  const owner = findEditableOwner(flow);
  if (!owner || !vpcId) return undefined;
  return listVpcSecurityGroups(network.securityGroups, vpcId).find(
    (securityGroup) =>
      findExplicitDeclaration(flow, securityGroup.id)?.module === owner.declaration.module &&
      listSecurityGroupMembers(network.interfaces, securityGroup.id).length === 0 &&
      allowsFlow(securityGroup),
  );
}

export function buildAttachGroupFix(flow: Flow, securityGroup: SecurityGroup): FixProposal | undefined {
  const { nic } = flow.target;
  const owner = findEditableOwner(flow);
  if (!owner) return undefined;
  const attachedIds = getKnownValue(nic.securityGroupIds) ?? [];
  // The VPC's default security group is a fallback, which no longer applies once a group is specified.
  const retainedIds = attachedIds.filter((id) => {
    const declaration = flow.iac?.declarations[id];
    const isDefaultGroup = declaration
      ? declaration.isImplicit
      : getKnownValue(lookUpResource(flow.network.securityGroups, id))?.name === 'default';
    return !isDefaultGroup || attachedIds.length !== 1;
  });
  return {
    summary: `Attach ${securityGroup.id}, which allows the port, to ${owner.id}.`,
    changes: [
      {
        kind: 'attach-group',
        interfaceId: nic.id,
        ownerResourceId: owner.id,
        securityGroupId: securityGroup.id,
        retainedIds,
      },
    ],
  };
}

/**
 * Builds a fix that auto-assigns a public IP at launch. An Elastic IP would be associated only after the instance's
 * provisioners finish.
 */
export function buildLaunchPublicIpFix(flow: Flow, instance: Instance): FixProposal | undefined {
  const owner = findEditableOwner(flow);
  if (owner?.id !== instance.id || instance.interfaceIds.length > 1) return undefined;
  const tool = flow.iac?.tool?.displayName ?? 'The next apply';
  const replacementNote = instance.startedAt !== undefined ? ` ${tool} replaces the instance to change this.` : '';
  return {
    summary: `Assign ${instance.id} a public IP at launch.`,
    changes: [{ kind: 'assign-public-address', interfaceId: flow.target.nic.id, instanceId: instance.id }],
    impact: `AWS charges for a public IPv4 address by the hour.${replacementNote}`,
  };
}

/** Checks whether `instanceId` represents a group's instances, whose settings are not in the group's own block. */
export function isAutoScalingGroup({ iac }: Flow, instanceId: ResourceId): boolean {
  return iac?.declarations[instanceId]?.type === 'aws_autoscaling_group';
}
