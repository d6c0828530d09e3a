import { findClosestName } from '../util/spelling.ts';

/** The largest edit distance, as a fraction of a code's length, at which the code is still suggested. */
const MAX_EDIT_DISTANCE_RATIO = 0.4;

/** Returns a hint for the unknown finding code `code`: the closest of `codes`, or how to list them. */
export function suggestFindingCode(codes: string[], code: string): string {
  const { name, editDistance } = findClosestName(code, codes);
  const suggestion =
    editDistance <= name.length * MAX_EDIT_DISTANCE_RATIO
      ? name
      : code && codes.find((candidate) => candidate.startsWith(code));
  return suggestion ? `Did you mean ${suggestion}?` : '`sshwhy explain` lists the codes.';
}
