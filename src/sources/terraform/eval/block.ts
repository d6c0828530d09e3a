import type { SourceLocation } from '../../../model/network.ts';
import { formatSourceLocation } from '../../../model/value-origin.ts';
import { getRepresentativeElement, listIterationEntries } from '../../../parsers/hcl/eval/access.ts';
import { convertArgument, evaluateAttribute } from '../../../parsers/hcl/eval/failures.ts';
import { parseStaticReference } from '../../../parsers/hcl/eval/references.ts';
import { Memo } from '../../../parsers/hcl/eval/run.ts';
import {
  bindVariable,
  type EvaluationScope,
  type ScopedExpression,
  toScopedExpression,
} from '../../../parsers/hcl/eval/scope.ts';
import { type Attribute, type Block, getEffectiveBlockType } from '../../../parsers/hcl/syntax/ast.ts';
import { createTypeMismatchError, deriveUnknown } from '../../../parsers/hcl/values/operations.ts';
import {
  getCollectionItems,
  isObjectValue,
  type ObjectValue,
  PartlyKnownList,
  Unknown,
  type Value,
} from '../../../parsers/hcl/values/value.ts';
import { type BlockView, UnknownBlocks } from '../configuration.ts';
import { listDeclaredBlocks, parseAttributeBlocks } from './nested-blocks.ts';

export type NestedBlock = EnumerableBlockView | Unknown;

export interface EnumerableBlockView extends BlockView {
  /** Lists the names of the block's arguments and the types of its nested blocks. */
  listNames(): string[];
  listBlocks(type: string): NestedBlock[];
}

export { evaluateAttribute };

/** Creates the value of `each`, or of a `dynamic` block's iterator. */
export function createIteratorValue(key: Value, value: Value): Value {
  return new Map([
    ['key', key],
    ['value', value],
  ]);
}

/** Converts `value`, an object or a collection of objects, to nested blocks. */
function convertValueToBlocks(value: Value, location: SourceLocation): NestedBlock[] {
  return (getCollectionItems(value) ?? [value]).flatMap((item): NestedBlock[] => {
    if (item === null) return [];
    if (item instanceof Unknown) return [deriveUnknown(item)];
    if (isObjectValue(item)) return [createValueView(item, location)];
    return [
      new Unknown(
        `${formatSourceLocation(location)} is invalid: ${createTypeMismatchError('an object', item).message}`,
      ),
    ];
  });
}

export function createValueView(object: ObjectValue, location: SourceLocation): EnumerableBlockView {
  // Plans, and the `name = [{ … }]` form, fill unset arguments with empty strings.
  const get = (name: string): Value => (object.get(name) === '' ? null : (object.get(name) ?? null));
  return {
    location,
    labels: [],
    get,
    getSyntax: () => undefined,
    listNames: () => [...object.keys()],
    listBlocks: (type) => convertValueToBlocks(get(type), location),
  };
}

function expandDynamicBlock({ body, labels, location }: Block, scope: EvaluationScope): NestedBlock[] {
  const forEach = body.attributes.get('for_each');
  const [content] = listDeclaredBlocks(body, 'content');
  if (!forEach || !content) {
    return [new Unknown(`the dynamic block at ${formatSourceLocation(location)} is missing for_each or content`)];
  }
  const iterator = body.attributes.get('iterator');
  const name = (iterator && parseStaticReference(iterator.expression)?.[0]) ?? labels[0];
  const entries = convertArgument(forEach, scope, evaluateAttribute(forEach, scope), (collection) =>
    collection instanceof Unknown ? collection : listIterationEntries(collection, scope),
  );
  const contentScope =
    entries instanceof Unknown ? { ...scope, owner: { ...scope.owner, uncertainty: entries } } : scope;
  const createBlock = ([key, value]: [Value, Value]): EvaluatedBlock => {
    const iterationScope = bindVariable(contentScope, name, createIteratorValue(key, value));
    const labelsAttribute = body.attributes.get('labels');
    const blockLabels =
      (labelsAttribute && getCollectionItems(evaluateAttribute(labelsAttribute, iterationScope))?.map(String)) ?? [];
    return new EvaluatedBlock({ ...content, labels: blockLabels, location }, iterationScope);
  };
  if (!(entries instanceof Unknown)) return entries.map(createBlock);
  const key = deriveUnknown(entries);
  // `compact` leaves empty members in a partly known list.
  const knownMembers =
    entries instanceof PartlyKnownList
      ? entries.members.filter((member) => !(member instanceof Unknown) && member !== '' && member !== null)
      : [];
  return [
    ...knownMembers.map((member) => createBlock([key, member])),
    new UnknownBlocks(entries, createBlock([key, getRepresentativeElement(entries)])),
  ];
}

export class EvaluatedBlock implements EnumerableBlockView {
  readonly block: Block;
  readonly location: SourceLocation;
  readonly labels: string[];
  protected scope: EvaluationScope;
  private readonly values = new Memo<Value>();
  private readonly nestedBlocks = new Memo<NestedBlock[]>();

  constructor(block: Block, scope: EvaluationScope) {
    this.block = block;
    this.location = block.location;
    this.labels = block.labels;
    this.scope = scope;
  }

  get(name: string): Value {
    const attribute = this.getSyntax(name);
    return attribute
      ? this.values.get(name, () => this.finalizeValue(name, evaluateAttribute(attribute, this.scope)))
      : null;
  }

  getSyntax(name: string): Attribute | undefined {
    return this.block.body.attributes.get(name);
  }

  getScopedExpression(name: string): ScopedExpression | undefined {
    return toScopedExpression(this.getSyntax(name), this.scope);
  }

  listNames(): string[] {
    const { attributes, blocks } = this.block.body;
    return [...new Set([...attributes.keys(), ...blocks.map(getEffectiveBlockType)])];
  }

  listBlocks(type: string): NestedBlock[] {
    const blocks = this.nestedBlocks.get(type, () => this.finalizeBlocks(type, this.expandBlocks(type)));
    return blocks instanceof Unknown ? [blocks] : blocks;
  }

  /** Lets a subclass replace the evaluated `value` of an argument before it is cached. */
  protected finalizeValue(_name: string, value: Value): Value {
    return value;
  }

  protected finalizeBlocks(_type: string, blocks: NestedBlock[]): NestedBlock[] {
    return blocks;
  }

  private expandBlocks(type: string): NestedBlock[] {
    const declaredBlocks = listDeclaredBlocks(this.block.body, type).flatMap((block) =>
      block.type === 'dynamic' ? expandDynamicBlock(block, this.scope) : [new EvaluatedBlock(block, this.scope)],
    );
    const attribute = this.getSyntax(type);
    if (!attribute || parseAttributeBlocks(attribute)) return declaredBlocks;
    return declaredBlocks.concat(convertValueToBlocks(evaluateAttribute(attribute, this.scope), attribute.location));
  }
}
