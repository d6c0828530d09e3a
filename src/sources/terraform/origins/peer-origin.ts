// Finds the list or address to change so that a security group rule allows another peer.
import { isIpAddress } from '../../../model/address.ts';
import { toHclString } from '../../../model/hcl-string.ts';
import { stripInstanceKeys } from '../../../model/iac.ts';
import type { PeerOrigin } from '../../../model/value-origin.ts';
import type { ScopedExpression } from '../../../parsers/hcl/eval/scope.ts';
import type { HclExpression } from '../../../parsers/hcl/syntax/ast.ts';
import { getCollectionItems } from '../../../parsers/hcl/values/value.ts';
import { memoizeByObject } from '../../../util/collections.ts';
import type { TerraformModule } from '../module.ts';
import { evaluateScoped, matchFunctionCall, toSubexpression } from '../text/origin.ts';
import {
  createAppendTemplate,
  createArgumentInsertion,
  createReplaceTemplate,
  DOWNLOADED_MODULE_PATH,
} from './source-lines.ts';
import type { NamedValue, OriginTracer } from './tracer.ts';
import { findSharedModule, listRuleUses } from './uses.ts';

/** An item that is added to an argument of these functions is in their result. */
const LIST_FUNCTIONS = new Set(['concat', 'flatten', 'distinct', 'compact', 'sort', 'toset', 'setunion']);
/** Bounds the work for locals that reference each other many times. */
const MAX_SEARCHED_EXPRESSIONS = 100;
/** A file that only this deployment reads is the narrowest place for a change. */
const SOURCE_PREFERENCE: PeerOrigin['source']['kind'][] = [
  'variables-file',
  'flag',
  'environment',
  'plan',
  'module-argument',
  'local',
  'default',
  'new-argument',
];

export type PeerSearch = Pick<PeerOrigin, 'peerKind' | 'omitsPrefixLength'>;

/** A list or a string, and the variable or local value in whose definition it is written. */
interface Candidate extends PeerSearch {
  owner: NamedValue;
  terminal: ScopedExpression;
  operation: PeerOrigin['operation'];
}

/** Returns `x` if `scopedExpression` is `"${x}/32"`. */
export function matchHostCidr(scopedExpression: ScopedExpression): ScopedExpression | undefined {
  const { expression } = scopedExpression;
  const [address, suffix, ...rest] = expression.kind === 'template' ? expression.parts : [];
  const isMatch = address?.kind === 'interpolation' && suffix?.kind === 'text' && suffix.text === '/32';
  return isMatch && rest.length === 0 ? toSubexpression(scopedExpression, address.expression) : undefined;
}

/** Lists the object keys from `expression` down to `member`. Returns `undefined` if it is not a nested member. */
function findMemberPath(expression: HclExpression, member: HclExpression): string[] | undefined {
  if (expression === member) return [];
  const entries =
    expression.kind === 'object'
      ? expression.items
      : (expression.kind === 'tuple' ? expression.items : []).map((value) => ({ key: undefined, value }));
  for (const { key, value } of entries) {
    const path = findMemberPath(value, member);
    if (path) return key?.kind === 'literal' ? [String(key.value), ...path] : path;
  }
  return undefined;
}

/** Replacing a wider CIDR block would lock out its other addresses. */
function isSingleAddress(value: unknown): boolean {
  return typeof value === 'string' && (value === '' || isIpAddress(value.replace(/\/32$/, '')));
}

function listCandidates(tracer: OriginTracer, start: ScopedExpression, initialSearch: PeerSearch): Candidate[] {
  let remainingCount = MAX_SEARCHED_EXPRESSIONS;
  const visit = (
    current: ScopedExpression,
    search: PeerSearch,
    outerValues: (NamedValue | undefined)[],
  ): Candidate[] => {
    if (remainingCount-- <= 0) return [];
    const { terminal, namedValues } = tracer.follow(current);
    const chain = [...outerValues, ...namedValues];
    const owner = chain.some((namedValue) => namedValue?.source) ? chain.at(-1) : undefined;
    const { expression } = terminal;
    const isOutsideFiles = owner?.source !== undefined && !owner.attribute;
    if (owner && (isOutsideFiles || expression.kind === 'literal')) {
      const value = evaluateScoped(current);
      if (getCollectionItems(value)) return [{ ...search, owner, terminal, operation: 'append' }];
      const isWholeValue = namedValues.length > 0 && search.peerKind === 'ipv4' && isSingleAddress(value);
      return isWholeValue ? [{ ...search, owner, terminal, operation: 'replace' }] : [];
    }
    const address = matchHostCidr(terminal);
    if (address) return visit(address, { ...search, omitsPrefixLength: true }, chain);
    if (expression.kind === 'for' && !expression.key && !expression.condition) {
      const item = toSubexpression(terminal, expression.value);
      const itemAddress = matchHostCidr(item);
      const projection = (itemAddress ?? item).expression;
      if (projection.kind !== 'variable' || projection.name !== expression.valueName) return [];
      const omitsPrefixLength = search.omitsPrefixLength || itemAddress !== undefined;
      return visit(toSubexpression(terminal, expression.collection), { ...search, omitsPrefixLength }, chain);
    }
    const call = matchFunctionCall(terminal);
    if (call) return LIST_FUNCTIONS.has(call.name) ? call.args.flatMap((list) => visit(list, search, chain)) : [];
    if (expression.kind !== 'tuple') return [];
    const ownCandidates: Candidate[] = owner ? [{ ...search, owner, terminal, operation: 'append' }] : [];
    const items = expression.items.filter(({ kind }) => kind !== 'literal');
    return [...ownCandidates, ...items.flatMap((item) => visit(toSubexpression(terminal, item), search, chain))];
  };
  return visit(start, initialSearch, []);
}

type EditTarget = Pick<PeerOrigin, 'source' | 'template'>;

/** Overrides the default of a child module's variable in the module call, so that other callers keep it. */
function createCallTarget({ owner, terminal, operation }: Candidate): EditTarget | undefined {
  const { call, address } = owner.module;
  const { expression, scope } = terminal;
  if (!call || expression !== owner.attribute?.expression) return undefined;
  const items = (getCollectionItems(evaluateScoped(terminal)) ?? []).filter((item) => item !== '');
  const [start, end] =
    operation === 'append' ? [`[${items.map((item) => `${toHclString(String(item))}, `).join('')}`, ']'] : ['', ''];
  return {
    source: { kind: 'new-argument', call: stripInstanceKeys(address) },
    template: createArgumentInsertion(scope.run, call.block, `${owner.name} = ${start}`, end),
  };
}

const getTemplateCache = memoizeByObject((_run: object) => new Map<HclExpression, PeerOrigin['template']>());

function createDefinitionTarget({ owner, terminal }: Candidate): EditTarget | undefined {
  const { attribute, source } = owner;
  if (!attribute) return source && { source };
  const { expression, scope, location } = terminal;
  const template = getTemplateCache(scope.run).getOrInsertComputed(expression, () =>
    expression.kind === 'tuple'
      ? createAppendTemplate(scope.run, attribute, location, expression.items)
      : createReplaceTemplate(scope.run, attribute, location, toHclString(String(evaluateScoped(terminal)))),
  );
  return { source: source ?? { kind: 'local', location: attribute.location }, template };
}

const getUsesCache = memoizeByObject((_module: TerraformModule) => new Map<string, PeerOrigin['uses'] | undefined>());

function toPeerOrigin(candidate: Candidate): PeerOrigin | undefined {
  const { owner, terminal, peerKind, omitsPrefixLength, operation } = candidate;
  const { module, reference, attribute } = owner;
  const callTarget = owner.source?.kind === 'default' ? createCallTarget(candidate) : undefined;
  const isInCaller = callTarget !== undefined || owner.source?.kind === 'module-argument';
  const editedFile = (callTarget ? module.call : attribute)?.location.file ?? '';
  if (DOWNLOADED_MODULE_PATH.test(editedFile)) return undefined;
  const path = (attribute && findMemberPath(attribute.expression, terminal.expression)) ?? [];
  const addressPrefix = module.address && `${stripInstanceKeys(module.address)}.`;
  const uses = getUsesCache(module.module).getOrInsertComputed(`${addressPrefix}${reference} ${path}`, () =>
    listRuleUses({ module: module.module, addressPrefix, reference, path }),
  );
  const editTarget = uses && (callTarget ?? createDefinitionTarget(candidate));
  if (!editTarget) return undefined;
  const editedModule = (isInCaller && module.parent) || module;
  const sharedModule = editTarget.source.kind === 'variables-file' ? undefined : findSharedModule(editedModule);
  const isSensitive = terminal.scope.run.secrets.containsSecret(evaluateScoped(terminal));
  return {
    peerKind,
    name: [reference, ...(isSensitive ? [] : path)].join('.'),
    source: editTarget.source,
    module: editedModule.address,
    operation,
    omitsPrefixLength,
    uses,
    ...(editTarget.template && !isSensitive && { template: editTarget.template }),
    ...(sharedModule && { sharedModule }),
  };
}

/**
 * Finds the value to change so that `start`, a rule's list of peers or its only peer, includes another one. Only a
 * value that passes through a variable, and that only security group rules use, qualifies.
 */
export function findPeerOrigin(
  tracer: OriginTracer,
  start: ScopedExpression,
  search: PeerSearch,
): PeerOrigin | undefined {
  const getRank = ({ source, sharedModule, operation }: PeerOrigin): number =>
    (Number(sharedModule !== undefined) * 2 + Number(operation === 'replace')) * SOURCE_PREFERENCE.length +
    SOURCE_PREFERENCE.indexOf(source.kind);
  return listCandidates(tracer, start, search)
    .flatMap((candidate) => toPeerOrigin(candidate) ?? [])
    .sort((left, right) => getRank(left) - getRank(right))[0];
}
