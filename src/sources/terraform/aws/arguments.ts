import { createMissingFact, type Fact, isMissing, type Missing } from '../../../model/fact.ts';
import type { Resource } from '../../../model/network.ts';
import { getEffectiveBlockType } from '../../../parsers/hcl/syntax/ast.ts';
import {
  getCollectionItems,
  isObjectValue,
  PartlyKnownList,
  Unknown,
  UnknownCount,
  unwrapUntypedScalar,
  type Value,
} from '../../../parsers/hcl/values/value.ts';
import type { BlockView, ResourceInstance } from '../configuration.ts';

export function toMissingReason(unknown: Unknown): Missing {
  return unknown.toMissingFact();
}

type CountedResource = Pick<ResourceInstance, 'address' | 'uncertainty'>;

/** Returns the unknown `count` or `for_each` value of a resource if it may produce zero instances. */
export function findPossiblyZeroCount({ uncertainty }: CountedResource): Unknown | undefined {
  return uncertainty instanceof UnknownCount && uncertainty.isPositive ? undefined : uncertainty;
}

/** Returns why `resource` may not exist, or may not exist for every instance of `owner`, the resource it modifies. */
export function findExistenceUncertainty(resource: CountedResource, owner?: CountedResource): Missing | undefined {
  const { address, uncertainty } = resource;
  // Resources that share one unknown count either both exist or both do not.
  if (uncertainty === owner?.uncertainty) return undefined;
  if (owner?.uncertainty) {
    return createMissingFact(
      `${address} may not apply to every instance of ${owner.address}: ${owner.uncertainty.reason}`,
      owner.uncertainty.input,
    );
  }
  const unknownCount = findPossiblyZeroCount(resource);
  return unknownCount && createMissingFact(`${address} may not exist: ${unknownCount.reason}`, unknownCount.input);
}

/** Checks whether an argument is set. Terraform and the AWS provider treat an empty string as unset. */
export function isArgumentSet(value: Value): boolean {
  return value !== null && value !== '';
}

export function toStringFact(rawValue: Value): Fact<string> | null {
  const value = unwrapUntypedScalar(rawValue);
  if (value instanceof Unknown) return toMissingReason(value);
  if (!isArgumentSet(value)) return null;
  return typeof value === 'object'
    ? createMissingFact('a collection is used where a string is expected')
    : String(value);
}

export function toBooleanFact(value: Value): Fact<boolean> | null {
  const text = toStringFact(value);
  return typeof text === 'string' ? text === 'true' || text === '1' : text;
}

export function getRequiredString(block: BlockView, name: string): Fact<string> {
  return toStringFact(block.get(name)) ?? createMissingFact(`${name} is not set`);
}

export function getRequiredInteger(block: BlockView, name: string): Fact<number> {
  const text = getRequiredString(block, name);
  if (isMissing(text)) return text;
  return /^-?\d+$/.test(text) ? Number(text) : createMissingFact(`${name} is not an integer`);
}

/** Lists the elements of `value` that are set. An unknown list yields one unknown element. */
export function listSetElements(value: Value): Value[] {
  return (value instanceof PartlyKnownList ? value.members : (getCollectionItems(value) ?? [value])).filter(
    isArgumentSet,
  );
}

/** Returns the elements of the first non-empty list in `values`. */
export function findFirstNonEmptyList(...values: Value[]): Value[] {
  return values.map(listSetElements).find((list) => list.length > 0) ?? [];
}

/** Returns `value` if it is a known, non-empty string from the configuration, a plan or state. */
export function toLiteralString(value: Value | undefined): string | undefined {
  return typeof value === 'string' && value !== '' ? value : undefined;
}

/** Removes the comment-only lines of `script`. */
export function stripCommentLines(script: string): string {
  return script.replace(/^[ \t]*#.*/gm, '');
}

/** Returns argument `name` of the single nested block of `type`, or `null` if there is no such block. */
export function getNestedArgument(block: BlockView, type: string, name: string): Value {
  const [nestedBlock] = block.listBlocks(type);
  return nestedBlock instanceof Unknown ? nestedBlock : (nestedBlock?.get(name) ?? null);
}

export function toResourceHeader(resource: ResourceInstance): Resource {
  const tags = resource.get('tags');
  const name = isObjectValue(tags) ? toLiteralString(tags.get('Name')) : undefined;
  return { id: resource.address, name, location: resource.location };
}

/** Checks whether `resource` defines inline rules or routes of `type`. Terraform then removes all others. */
export function hasInlineBlocks(resource: ResourceInstance, type: string): boolean {
  if (resource.getSyntax(type)) return resource.get(type) !== null;
  const isDeclared = resource.block.body.blocks.some((block) => getEffectiveBlockType(block) === type);
  return isDeclared && resource.listBlocks(type).some((block) => !(block instanceof Unknown));
}
