import type { PeerOrigin, RuleOrigins } from '../../../model/value-origin.ts';
import { listExpressionReferences, parseStaticReference } from '../../../parsers/hcl/eval/references.ts';
import {
  type EvaluationScope,
  lookUpBinding,
  type ScopedExpression,
  toScopedExpression,
} from '../../../parsers/hcl/eval/scope.ts';
import type { Block } from '../../../parsers/hcl/syntax/ast.ts';
import { getCollectionItems, Unknown, type Value } from '../../../parsers/hcl/values/value.ts';
import { deduplicateBy, memoizeByObject } from '../../../util/collections.ts';
import type { BlockView, ResourceInstance } from '../configuration.ts';
import { EvaluatedModule } from '../eval/module-instance.ts';
import { listDeclaredBlocks } from '../eval/nested-blocks.ts';
import type { TerraformModule } from '../module.ts';
import { evaluateScoped, matchFunctionCall, toSubexpression } from '../text/origin.ts';
import { findPeerOrigin, matchHostCidr } from './peer-origin.ts';
import { OriginTracer } from './tracer.ts';
import { RULE_TYPE } from './uses.ts';

const PEER_ARGUMENTS: Record<string, PeerOrigin['peerKind']> = {
  cidr_blocks: 'ipv4',
  cidr_ipv4: 'ipv4',
  ipv6_cidr_blocks: 'ipv6',
  cidr_ipv6: 'ipv6',
  security_groups: 'group',
  source_security_group_id: 'group',
  referenced_security_group_id: 'group',
};
const TRAFFIC_ARGUMENTS = ['from_port', 'to_port', 'protocol', 'ip_protocol'];

/** One instance of a rule block, or the block itself if it has no instance. */
interface DeclaredRule {
  view: BlockView;
  isEgress: boolean;
  tracer: OriginTracer;
  /** The block's `for_each` or `count`, and the name that it binds. */
  repetition?: { name: string; expression: ScopedExpression };
  hasInstance: boolean;
}

/** Returns the list with one rule per item, if `peer` is the current item: `each.value` or `list[count.index]`. */
function findIteratedList({ repetition }: DeclaredRule, peer: ScopedExpression): ScopedExpression | undefined {
  const { expression } = peer;
  if (!repetition) return undefined;
  if (repetition.name !== 'count') {
    const [root, member, ...rest] = parseStaticReference(expression) ?? [];
    const isItem = expression.kind === 'attribute' && root === repetition.name && member && rest.length === 0;
    return isItem ? repetition.expression : undefined;
  }
  const count = matchFunctionCall(repetition.expression);
  const isIndexed = listExpressionReferences(expression).some(([root]) => root === 'count');
  const isElement = expression.kind === 'index' || matchFunctionCall(peer)?.name === 'element';
  return count?.name === 'length' && isIndexed && isElement ? count.args[0] : undefined;
}

function readsIterator({ repetition }: DeclaredRule, { expression }: ScopedExpression): boolean {
  return listExpressionReferences(expression).some(([root]) => root === repetition?.name);
}

function findRulePeerOrigin(rule: DeclaredRule, argument: string, peerKind: PeerOrigin['peerKind']): PeerOrigin[] {
  const { view, tracer, repetition, hasInstance } = rule;
  const start = view.getScopedExpression?.(argument);
  if (!start) return [];
  const [onlyItem, otherItem] = start.expression.kind === 'tuple' ? start.expression.items : [];
  const peer = onlyItem && !otherItem ? toSubexpression(start, onlyItem) : start;
  const address = matchHostCidr(peer);
  // In `cidr_blocks = each.value`, the item is itself a list.
  const list = peer === start && argument.endsWith('s') ? undefined : findIteratedList(rule, address ?? peer);
  if (!list && !hasInstance && readsIterator(rule, start)) return [];
  const origin = findPeerOrigin(tracer, list ?? start, { peerKind, omitsPrefixLength: Boolean(list && address) });
  if (!origin || list || hasInstance) return origin ? [origin] : [];
  // A new item creates the rule only if the list's length is all that disables it.
  const switches = tracer.listVariables('count', repetition?.expression);
  return switches.length > 0 && switches.every(({ variable }) => variable === origin.name) ? [origin] : [];
}

function isEmptyValue(value: Value): boolean {
  return value === null || value === '' || (getCollectionItems(value)?.every(isEmptyValue) ?? false);
}

/** Parses the protocol and ports of a rule block. */
export type TrafficParser = (view: BlockView) => Pick<RuleOrigins, 'protocol' | 'ports'>;

function toRuleOrigins(rule: DeclaredRule, parseTraffic: TrafficParser): RuleOrigins[] {
  const { view, tracer, isEgress, repetition, hasInstance } = rule;
  const listExpressions = (names: string[]): [string, ScopedExpression][] =>
    names.flatMap((name): [string, ScopedExpression][] => {
      const scopedExpression = view.getScopedExpression?.(name);
      return scopedExpression ? [[name, scopedExpression]] : [];
    });
  const canEvaluate = ([, start]: [string, ScopedExpression]): boolean => hasInstance || !readsIterator(rule, start);
  if (!listExpressions(TRAFFIC_ARGUMENTS).every(canEvaluate)) return [];
  const peerNames = Object.keys(PEER_ARGUMENTS);
  const variables = hasInstance
    ? listExpressions([...peerNames, ...TRAFFIC_ARGUMENTS]).flatMap(([name, start]) =>
        tracer.listVariables(name, start),
      )
    : tracer.listVariables(repetition?.name === 'count' ? 'count' : 'for_each', repetition?.expression);
  if (variables.length === 0) return [];
  return [
    {
      location: view.location,
      isEgress,
      ...parseTraffic(view),
      isEmpty: !hasInstance || peerNames.every((name) => isEmptyValue(view.get(name))),
      variables,
      peerOrigins: Object.entries(PEER_ARGUMENTS).flatMap(([name, kind]) => findRulePeerOrigin(rule, name, kind)),
    },
  ];
}

/** Reads a `block` that has no instance. Terraform does not evaluate it, so its errors must not be recorded. */
function createInactiveView({ location, labels, body }: Block, scope: EvaluationScope): BlockView {
  const getScopedExpression = (name: string): ScopedExpression | undefined =>
    toScopedExpression(body.attributes.get(name), scope);
  return {
    location,
    labels,
    get: (name) => {
      const scopedExpression = getScopedExpression(name);
      return scopedExpression ? evaluateScoped(scopedExpression) : null;
    },
    getSyntax: (name) => body.attributes.get(name),
    getScopedExpression,
    listBlocks: () => [],
  };
}

function listInlineRules(group: ResourceInstance, direction: string): DeclaredRule[] {
  const isEgress = direction === 'egress';
  const declaredBlocks = listDeclaredBlocks(group.block.body, direction);
  if (declaredBlocks.length === 0) return [];
  const tracer = new OriginTracer(group);
  const views = group.listBlocks(direction).filter((view): view is BlockView => !(view instanceof Unknown));
  const viewsByLine = Map.groupBy(views, ({ location }) => location.line);
  const [anyArgument = ''] = group.block.body.attributes.keys();
  const moduleScope = group.module instanceof EvaluatedModule ? group.module.scope : undefined;
  const scope = group.getScopedExpression?.(anyArgument)?.scope ?? moduleScope;
  const isExpanded = views.length === group.listBlocks(direction).length;
  return declaredBlocks.flatMap(({ type, body, location }): DeclaredRule[] => {
    const instances = viewsByLine.get(location.line) ?? [];
    const expression = type === 'dynamic' && scope && toScopedExpression(body.attributes.get('for_each'), scope);
    if (!expression) return instances.map((view) => ({ view, isEgress, tracer, hasInstance: true }));
    const iterator = body.attributes.get('iterator');
    const name = (iterator && parseStaticReference(iterator.expression)?.[0]) ?? direction;
    const rule = { isEgress, tracer, repetition: { name, expression } };
    const [content] = listDeclaredBlocks(body, 'content');
    if (instances.length === 0 && content && isExpanded)
      return [{ ...rule, view: createInactiveView({ ...content, location }, expression.scope), hasInstance: false }];
    return instances.map((view) => {
      const instanceScope = view.getScopedExpression?.('protocol')?.scope;
      tracer.addIterator(instanceScope && lookUpBinding(instanceScope, name), expression);
      return { ...rule, view, hasInstance: true };
    });
  });
}

function toStandaloneRule(view: BlockView, tracer: OriginTracer, hasInstance: boolean): DeclaredRule {
  const [forEach, count] = [view.getScopedExpression?.('for_each'), view.getScopedExpression?.('count')];
  const expression = forEach ?? count;
  return {
    view,
    isEgress: view.labels[0]?.includes('egress') || view.get('type') === 'egress',
    tracer,
    repetition: expression && { name: forEach ? 'each' : 'count', expression },
    hasInstance,
  };
}

/** The rule blocks of a module that have `count` or `for_each`, keyed by the security group that they reference. */
const getRepeatedRuleBlocks = memoizeByObject(({ resources }: TerraformModule) => {
  const blocks = [...resources.values()].filter(
    ({ type, labels, body: { attributes } }) =>
      type === 'resource' && RULE_TYPE.test(labels[0] ?? '') && (attributes.has('count') || attributes.has('for_each')),
  );
  return Map.groupBy(blocks, ({ body }: Block) => {
    const expression = body.attributes.get('security_group_id')?.expression;
    return expression && parseStaticReference(expression)?.slice(0, 2).join('.');
  });
});

function listRulesWithoutInstances(group: ResourceInstance): DeclaredRule[] {
  const { module } = group;
  if (!(module instanceof EvaluatedModule)) return [];
  return (getRepeatedRuleBlocks(module.module).get(`${group.type}.${group.name}`) ?? []).flatMap((block) => {
    const expansion = module.expandResource(block.labels.join('.'), block);
    if (expansion instanceof Unknown || expansion.instances.length > 0) return [];
    const typeExpression = block.body.attributes.get('type')?.expression;
    if (typeExpression && typeExpression.kind !== 'literal') return [];
    return toStandaloneRule(createInactiveView(block, module.scope), new OriginTracer(group), false);
  });
}

/**
 * Lists the rules that depend on a variable, among the inline rules of `group` and its `standaloneRules`. `group` is
 * absent if the configuration does not manage it.
 */
export function listRuleOrigins(
  group: ResourceInstance | undefined,
  standaloneRules: ResourceInstance[],
  parseTraffic: TrafficParser,
): RuleOrigins[] {
  const rules = [
    ...(group ? ['ingress', 'egress'].flatMap((direction) => listInlineRules(group, direction)) : []),
    ...standaloneRules.map((rule) => toStandaloneRule(rule, new OriginTracer(rule), true)),
    ...(group ? listRulesWithoutInstances(group) : []),
  ].flatMap((rule) => toRuleOrigins(rule, parseTraffic));
  // The instances of one block usually have the same origins.
  return deduplicateBy(rules, (rule) => JSON.stringify(rule));
}
