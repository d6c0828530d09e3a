import { createHash } from 'node:crypto';

/** Creates a deterministic random generator from `seed`. */
export function createRandom(seed: string) {
  let drawCount = 0;
  const drawFraction = () => createHash('sha256').update(`${seed}/${drawCount++}`).digest().readUInt32BE() / 2 ** 32;
  const pickInteger = (from: number, to: number) => from + Math.floor(drawFraction() * (to - from + 1));
  return {
    pickInteger,
    pickBoolean: (probability: number) => drawFraction() < probability,
    pick: <T>(items: readonly T[]) => items[pickInteger(0, items.length - 1)]!,
    generateList: <T>(minLength: number, maxLength: number, generateItem: () => T) =>
      Array.from({ length: pickInteger(minLength, maxLength) }, generateItem),
    shuffle: <T>(items: readonly T[]) =>
      items
        .map((item) => ({ item, key: drawFraction() }))
        .sort((left, right) => left.key - right.key)
        .map(({ item }) => item),
  };
}
export type SeededRandom = ReturnType<typeof createRandom>;
