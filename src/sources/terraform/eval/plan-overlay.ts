import type { SourceLocation } from '../../../model/network.ts';
import { findFirstUnknown, getValueIdentity, toStringValue } from '../../../parsers/hcl/values/operations.ts';
import {
  getCollectionItems,
  isObjectValue,
  type ObjectValue,
  Unknown,
  type Value,
} from '../../../parsers/hcl/values/value.ts';
import { createValueView, type EnumerableBlockView, type NestedBlock } from './block.ts';

/**
 * Checks whether `value` has no unknowns other than references, which a plan uses for the IDs of existing resources.
 */
function isResolved(value: Value): boolean {
  if (value instanceof Unknown) return value.reference !== undefined;
  return (value instanceof Map ? [...value.values()] : (getCollectionItems(value) ?? [])).every(isResolved);
}

/**
 * Prefers `planned` to `evaluated`, but only for an argument that is set. The provider computed the other planned
 * values.
 */
export function applyPlannedValue(evaluated: Value, planned: Value | undefined): Value {
  if (evaluated === null || planned === undefined) return evaluated;
  if (isResolved(planned)) return planned;
  return evaluated instanceof Unknown && !evaluated.reference && !(planned instanceof Unknown) ? planned : evaluated;
}

function isEmpty(value: Value): boolean {
  return value === null || value === '' || getCollectionItems(value)?.length === 0;
}

/** Returns a comparison key that ignores provider normalization, such as `"22"` to 22 and lists to sets. */
function getNormalizedIdentity(value: Value): string {
  const items = getCollectionItems(value);
  if (items) return items.map(getNormalizedIdentity).sort().join();
  return getValueIdentity(value === null || isObjectValue(value) ? value : toStringValue(value)).toLowerCase();
}

function scoreSimilarity(
  view: EnumerableBlockView,
  planned: ObjectValue,
): { matchScore: number; conflictCount: number } {
  let matchScore = 0;
  let conflictCount = 0;
  for (const name of view.listNames()) {
    const [configuredValue, plannedValue] = [view.get(name), planned.get(name) ?? null];
    if (isEmpty(configuredValue)) continue;
    const hasUnknown = findFirstUnknown([configuredValue, plannedValue]) !== undefined;
    if (
      hasUnknown
        ? !isEmpty(plannedValue)
        : getNormalizedIdentity(configuredValue) === getNormalizedIdentity(plannedValue)
    )
      matchScore += hasUnknown ? 1 : 2;
    else conflictCount++;
  }
  return { matchScore, conflictCount };
}

/**
 * Removes from `unmatched` the planned blocks that equal one of `views`, so that only the rest need pairwise
 * comparison.
 */
function extractExactMatches(
  views: EnumerableBlockView[],
  unmatched: Set<ObjectValue>,
): Map<EnumerableBlockView, ObjectValue> {
  const names = [...new Set(views.flatMap((view) => view.listNames()))];
  const getBlockKey = (block: Pick<ObjectValue, 'get'>): string =>
    JSON.stringify(
      names.map((name) => block.get(name) ?? null).map((value) => (isEmpty(value) ? '' : getNormalizedIdentity(value))),
    );
  const blocksByKey = Map.groupBy([...unmatched].reverse(), getBlockKey);
  const matches = new Map<EnumerableBlockView, ObjectValue>();
  for (const view of views) {
    const item = blocksByKey.get(getBlockKey(view))?.pop();
    if (item && unmatched.delete(item)) matches.set(view, item);
  }
  return matches;
}

function createOverlayView(view: EnumerableBlockView, planned: ObjectValue): EnumerableBlockView {
  return {
    location: view.location,
    labels: view.labels,
    get: (name) => applyPlannedValue(view.get(name), planned.get(name)),
    getSyntax: (name) => view.getSyntax(name),
    getScopedExpression: (name) => view.getScopedExpression?.(name),
    listNames: () => view.listNames(),
    listBlocks: (type) => applyPlannedBlocks(view.listBlocks(type), planned.get(type), view.location),
  };
}

/**
 * Applies the `planned` blocks to the `evaluated` ones. A plan reorders sets, so each declared block keeps its order
 * and location and is paired with the most similar planned block. If the configuration does not determine the number of
 * blocks, the plan does.
 */
export function applyPlannedBlocks(
  evaluated: NestedBlock[],
  planned: Value | undefined,
  location: SourceLocation,
): NestedBlock[] {
  const items = getCollectionItems(planned);
  if (evaluated.length === 0 || !items?.every((item) => isObjectValue(item))) return evaluated;
  const views = evaluated.filter((block): block is EnumerableBlockView => !(block instanceof Unknown));
  const isComplete = views.length === evaluated.length && views.length === items.length;
  const unmatched = new Set(items);
  const matches = extractExactMatches(views, unmatched);
  const pairs = views
    .filter((view) => !matches.has(view))
    .flatMap((view) => [...unmatched].map((item) => ({ view, item, ...scoreSimilarity(view, item) })))
    .filter(({ conflictCount }) => isComplete || conflictCount === 0)
    .sort((left, right) => left.conflictCount - right.conflictCount || right.matchScore - left.matchScore);
  for (const { view, item } of pairs) {
    if (!matches.has(view) && unmatched.delete(item)) matches.set(view, item);
  }
  const matchedViews = views.flatMap((view) => {
    const item = matches.get(view);
    return item ? [createOverlayView(view, item)] : [];
  });
  return matchedViews.concat([...unmatched].map((item) => createValueView(item, location)));
}
