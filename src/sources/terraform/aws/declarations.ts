import { isMissing } from '../../../model/fact.ts';
import type { ResourceDeclaration, RuleStyle } from '../../../model/iac.ts';
import type { ResourceId } from '../../../model/network.ts';
import type { ResourceInstance } from '../configuration.ts';
import { EvaluatedModule } from '../eval/module-instance.ts';
import { listRuleOrigins } from '../origins/security-group-rules.ts';
import { DOWNLOADED_MODULE_PATH, findBlockLayout } from '../origins/source-lines.ts';
import { findSharedModule } from '../origins/uses.ts';
import { listStandaloneAclRules } from './acls.ts';
import { hasInlineBlocks } from './arguments.ts';
import type { NetworkBuilder } from './network-builder.ts';
import { listExclusiveRuleLists, listStandaloneSecurityGroupRules, type RuleDirection } from './security-groups.ts';
import { parseRuleTraffic } from './traffic.ts';

const IMPLICIT_RESOURCE_ID = /\.(default_security_group|default_route_table|main_route_table|default_network_acl)_id$/;

function detectDirectionStyle(
  builder: NetworkBuilder,
  id: ResourceId,
  resource: ResourceInstance | undefined,
  direction: RuleDirection,
): RuleStyle | undefined {
  const isInline = [direction, 'route'].some((type) => resource && hasInlineBlocks(resource, type));
  if (isInline || resource?.type === 'aws_default_network_acl') return 'inline';
  const type = [
    ...listStandaloneSecurityGroupRules(builder, id, direction),
    ...listStandaloneAclRules(builder, id, direction),
    ...builder.links.listLinks(id, 'aws_route', 'route_table_id'),
  ].find(({ uncertainty }) => !uncertainty)?.resource.type;
  return type?.replace(/_(ingress|egress)_rule$/, '_rule') as RuleStyle | undefined;
}

/** Detects how the rules of resource `id` are declared. A direction without rules uses the style of the other one. */
function detectRuleStyles(
  builder: NetworkBuilder,
  id: ResourceId,
  resource: ResourceInstance | undefined,
): Pick<ResourceDeclaration, 'ruleStyle' | 'egressStyle' | 'exclusiveList'> {
  const exclusiveList = listExclusiveRuleLists(builder, id).find(({ uncertainty }) => !uncertainty)?.resource.address;
  // Only this resource type has a rule ID that an exclusive list can reference.
  if (exclusiveList) return { ruleStyle: 'aws_vpc_security_group_rule', exclusiveList };
  const ingress = detectDirectionStyle(builder, id, resource, 'ingress');
  const egress = detectDirectionStyle(builder, id, resource, 'egress');
  return { ruleStyle: ingress ?? egress, egressStyle: egress ?? ingress };
}

/** Returns the suffix that reads a resource's ID. The model represents a VPN connection by its transit attachment. */
function getIdAttribute({ type }: ResourceInstance): string {
  return type === 'aws_vpn_connection' ? '.transit_gateway_attachment_id' : '.id';
}

/** Finds the output by which the parent of the module of `resource` reads `idExpression`. */
function findIdOutput({ module }: ResourceInstance, idExpression: string): ResourceDeclaration['output'] {
  const { parent, address } = module;
  const [name] =
    module.module.outputs.entries().find(([, { body }]) => body.attributes.get('value')?.source === idExpression) ?? [];
  if (!parent || name === undefined) return undefined;
  return {
    module: parent.address,
    expression: `${address.slice(parent.address ? parent.address.length + 1 : 0)}.${name}`,
  };
}

/** Collects what a fix needs to change a rule of security group `id` through a variable, or to pass its ID to one. */
function describeSecurityGroup(
  builder: NetworkBuilder,
  id: ResourceId,
  { idExpression }: ResourceDeclaration,
): Pick<ResourceDeclaration, 'ruleOrigins' | 'output'> {
  const group = builder.ids.findManaged(id);
  const standaloneRules = (['ingress', 'egress'] as const)
    .flatMap((direction) => listStandaloneSecurityGroupRules(builder, id, direction))
    .flatMap(({ resource, uncertainty }) => (uncertainty ? [] : [resource]));
  const ruleOrigins = listRuleOrigins(group, standaloneRules, (rule) =>
    parseRuleTraffic(rule, rule.getSyntax('ip_protocol') ? 'ip_protocol' : 'protocol'),
  );
  const output = group && findIdOutput(group, idExpression);
  return { ...(ruleOrigins.length > 0 && { ruleOrigins }), ...(output && { output }) };
}

/** Collects what a fix needs to edit the block of `resource`. */
function describeBlock({ module, block, location }: ResourceInstance): Partial<ResourceDeclaration> {
  if (DOWNLOADED_MODULE_PATH.test(location.file)) return { isReadOnly: true };
  const layout = module instanceof EvaluatedModule ? findBlockLayout(module.context.run, block) : undefined;
  const sharedModule = findSharedModule(module);
  return { ...(layout && { layout }), ...(sharedModule && { sharedModule }) };
}

/** Collects the Terraform declaration of each resource in the network, which fixes use to generate HCL. */
export function collectDeclarations(builder: NetworkBuilder): Record<ResourceId, ResourceDeclaration> {
  const { network, ids } = builder;
  const { configuration } = ids;
  const declarations: Record<ResourceId, ResourceDeclaration> = {};
  const addDeclaration = (id: ResourceId, hasRules: boolean): void => {
    const exactResource = configuration.findResource(id);
    const resource = exactResource ?? configuration.findResource(id.replace(/\.\w+$/, ''));
    if (!resource || Object.hasOwn(declarations, id)) return;
    const module = resource.module.address;
    declarations[id] = {
      type: resource.mode === 'data' ? `data.${resource.type}` : resource.type,
      location: resource.location,
      module,
      idExpression: `${id.slice(module ? module.length + 1 : 0)}${exactResource ? getIdAttribute(exactResource) : ''}`,
      ...(!exactResource && IMPLICIT_RESOURCE_ID.test(id) && { isImplicit: true }),
      ...describeBlock(resource),
      ...(hasRules && detectRuleStyles(builder, id, exactResource?.mode === 'managed' ? exactResource : undefined)),
    };
  };
  for (const table of [network.securityGroups, network.acls, network.routeTables]) {
    for (const id of Object.keys(table.items)) if (!id.endsWith('.other_groups')) addDeclaration(id, true);
  }
  for (const id of Object.keys(network.securityGroups.items)) {
    const declaration = declarations[id];
    if (declaration) Object.assign(declaration, describeSecurityGroup(builder, id, declaration));
  }
  for (const table of [
    network.instances,
    network.interfaces,
    network.subnets,
    network.internetGateways,
    network.natGateways,
    network.prefixLists,
    network.peerings,
    network.transitGateways,
    network.transitAttachments,
    network.transitRouteTables,
    network.connectEndpoints,
  ]) {
    for (const id of Object.keys(table.items)) addDeclaration(id, false);
  }
  for (const { vpcId } of Object.values(network.subnets.items))
    if (typeof vpcId === 'string') addDeclaration(vpcId, false);
  for (const { target } of Object.values(network.routeTables.items).flatMap(({ routes }) => routes)) {
    if (!isMissing(target) && target.kind === 'vpn-gateway') addDeclaration(target.id, false);
  }
  return declarations;
}
