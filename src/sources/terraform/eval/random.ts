import { createSymbolicReference } from '../../../parsers/hcl/eval/access.ts';
import { type CandidateSelector, MAX_CANDIDATES, RandomInteger } from '../../../parsers/hcl/eval/candidates.ts';
import { getCollectionItems, Unknown, type Value } from '../../../parsers/hcl/values/value.ts';
import type { ResourceInstance } from '../configuration.ts';

/** A wider range is usually a name suffix, so it stays symbolic unless it is reduced to an index. */
const MAX_ENUMERATED_INTEGERS = 16;
const MAX_RESULT_COUNT = 10_000;

function readInteger(resource: ResourceInstance, name: string): number | undefined {
  const value = resource.get(name);
  return typeof value !== 'object' && /^-?\d+$/.test(String(value)) ? Number(value) : undefined;
}

function createRandomInteger({ address }: ResourceInstance, name: string): RandomInteger {
  return new RandomInteger(createSymbolicReference(address, name), `${address}.${name}`);
}

/** Selects the `result` of a `random_shuffle`. A `result_count` beyond the length of `input` repeats its items. */
function selectShuffleResult(resource: ResourceInstance, selector: CandidateSelector): Value | undefined {
  const { address } = resource;
  const input = resource.get('input');
  if (input instanceof Unknown) return new Unknown(input, { reference: { address, attribute: 'result' } });
  const items = getCollectionItems(input);
  if (!items || items.length > MAX_CANDIDATES) return undefined;
  const resultCount = resource.get('result_count') === null ? items.length : readInteger(resource, 'result_count');
  // The meaning of 0 differs between provider versions.
  if (resultCount === undefined || resultCount < 1 || resultCount > MAX_RESULT_COUNT) return undefined;
  if (items.length === 0) return [];
  const result = Array.from({ length: resultCount }, (_, position) =>
    selector.selectElement(address, items, position % items.length, `${address}.result[${position}]`),
  );
  return result.every((item) => item !== undefined) ? result : undefined;
}

function selectIntegerResult(resource: ResourceInstance, selector: CandidateSelector): Value | undefined {
  const [min, max] = [readInteger(resource, 'min'), readInteger(resource, 'max')];
  if (min === undefined || max === undefined) return undefined;
  const count = max - min + 1;
  if (count > MAX_ENUMERATED_INTEGERS) return min < 0 ? undefined : createRandomInteger(resource, 'result');
  const key = `${resource.address}.result`;
  const index = selector.selectIndex(key, count, (offset) => `${key} is ${min + offset}`);
  return index === undefined ? undefined : min + index;
}

/** Returns the candidate that `selector` selects for attribute `name` of a resource of the random provider. */
export function selectRandomAttribute(
  resource: ResourceInstance,
  name: string,
  selector: CandidateSelector,
): Value | undefined {
  if (!resource.type.startsWith('random_') || resource.mode !== 'managed') return undefined;
  // A seed determines one result, so other candidates cannot occur.
  if (resource.get('seed') !== null && resource.get('seed') !== '') return undefined;
  switch (`${resource.type}.${name}`) {
    case 'random_shuffle.result':
      return selectShuffleResult(resource, selector);
    case 'random_integer.result':
      return selectIntegerResult(resource, selector);
    case 'random_integer.id': {
      const result = resource.getAttribute('result');
      return typeof result === 'number' ? String(result) : undefined;
    }
    case 'random_id.dec':
      return resource.get('prefix') === null ? createRandomInteger(resource, name) : undefined;
    default:
      return undefined;
  }
}
