import { readFileSync } from 'node:fs';
import * as fc from 'fast-check';
import { InputError } from '../../../src/util/input-error.ts';

/** docs/development/testing.md shows how to set these for a longer run. */
const SEED = Number(process.env.FUZZ_SEED ?? 1);
const SCALE = Number(process.env.FUZZ_SCALE ?? 1);

export function readFixture(path: string) {
  return readFileSync(new URL(`../../../fixtures/${path}`, import.meta.url), 'utf8');
}

const COMMON_TOKENS = [...'\n\r\t\0 "\'\\{}[]()=:,.#-*é😀\ufeff', '__proto__', 'constructor', '-1', '1e999', 'null'];

/** Returns an arbitrary of `samples` in which a few spans are deleted, duplicated, or replaced with one of `tokens`. */
export function generateMutations(samples: string[], tokens: string[] = []) {
  const edit = fc.record({
    position: fc.noBias(fc.nat()),
    deleteCount: fc.constantFrom(0, 0, 1, 2, 5, 20, 200),
    insertion: fc.oneof(
      fc.constant(''),
      fc.constantFrom(...COMMON_TOKENS),
      fc.constantFrom('', ...tokens),
      fc.noBias(fc.nat()),
    ),
  });
  return fc.tuple(fc.constantFrom(...samples), fc.array(edit, { minLength: 1, maxLength: 4 })).map(([sample, edits]) =>
    edits.reduce((text, { position, deleteCount, insertion }) => {
      const start = position % (text.length + 1);
      const insertedText =
        typeof insertion === 'string' ? insertion : text.slice(insertion % (text.length + 1)).slice(0, 40);
      return text.slice(0, start) + insertedText + text.slice(start + deleteCount);
    }, sample),
  );
}

/** Returns an arbitrary of `samples` in which some matches of `pattern` are replaced, so the syntax stays valid. */
export function generateSubstitutions(samples: string[], pattern: RegExp, replacement: fc.Arbitrary<string>) {
  const substitutionLists = fc.array(fc.tuple(fc.noBias(fc.nat()), replacement), { minLength: 1, maxLength: 3 });
  return fc.tuple(fc.constantFrom(...samples), substitutionLists).map(([sample, substitutions]) => {
    const matchCount = sample.match(pattern)?.length ?? 1;
    const byIndex = new Map(substitutions.map(([position, text]) => [position % matchCount, text]));
    let index = 0;
    return sample.replace(pattern, (match) => byIndex.get(index++) ?? match);
  });
}

/** Fails if `parseInput` throws anything other than an `InputError`, or rejects every input. */
export async function assertNoCrash<T>(inputs: fc.Arbitrary<T>, runCount: number, parseInput: (input: T) => unknown) {
  let acceptedCount = 0;
  const property = fc.asyncProperty(inputs, async (input) => {
    try {
      await parseInput(input);
      acceptedCount++;
    } catch (error) {
      if (!(error instanceof InputError)) throw error;
    }
  });
  await fc.assert(property, { seed: SEED, numRuns: runCount * SCALE, endOnFailure: true });
  if (acceptedCount === 0) throw new Error('Every input was rejected, so only input validation was tested.');
}
