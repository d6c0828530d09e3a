import { closest, distance } from 'fastest-levenshtein';

/** Finds the entry of `names` with the smallest edit distance to `word`, after applying `normalize` to both. */
export function findClosestName(
  word: string,
  names: readonly string[],
  normalize: (text: string) => string = (text) => text,
): { name: string; editDistance: number } {
  const normalizedNames = names.map(normalize);
  const closestName = closest(normalize(word), normalizedNames);
  const name = names[normalizedNames.indexOf(closestName)];
  return name === undefined
    ? { name: '', editDistance: Infinity }
    : { name, editDistance: distance(normalize(word), closestName) };
}

/** A suggestion may differ by one edit per this many characters. */
const CHARACTERS_PER_EDIT = 3;

/** Formats ` Did you mean "NAME"?` with the entry of `names` that `word` may be a typo of, or else an empty string. */
export function formatNameSuggestion(word: string, names: readonly string[]): string {
  if (names.length === 0) return '';
  const { name, editDistance } = findClosestName(word, names, (text) => text.toLowerCase());
  return name !== word && editDistance <= Math.ceil(word.length / CHARACTERS_PER_EDIT)
    ? ` Did you mean "${name}"?`
    : '';
}
