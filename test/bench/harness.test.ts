import { expect, test } from 'vitest';
import {
  computeMedian,
  createGrowthBenchmark,
  formatResultTable,
  type Goals,
  hasMissedGoal,
  runBenchmark,
} from './harness.ts';

test('the median is the middle value in numeric order', () => {
  expect(computeMedian([100, 9, 20])).toBe(20);
  expect(computeMedian([4, 1, 2, 100])).toBe(3);
});

test('each round runs every candidate once, in an order determined by the seed', async () => {
  async function recordRounds(seed: number) {
    let runOrder = '';
    const createCandidate = (name: string) => ({ name, run: async () => (runOrder += name) });
    await runBenchmark(
      { title: '', baseline: createCandidate('a'), candidates: [createCandidate('b'), createCandidate('c')] },
      8,
      seed,
    );
    return runOrder.match(/.../g)!;
  }
  const firstRounds = await recordRounds(1);
  expect(firstRounds.map((round) => [...round].sort().join(''))).toEqual(Array(9).fill('abc'));
  expect(await recordRounds(1)).toEqual(firstRounds);
  expect(await recordRounds(2)).not.toEqual(firstRounds);
});

test('the table shows whether a goal is met', () => {
  const formatRow = (goals: Goals, results: Goals) =>
    formatResultTable([{ name: 'x', minMs: 1, maxMs: 1, goals, results: { ms: 1, ratio: 1, ...results } }]);
  expect(formatRow({ ratio: 0.8 }, { ratio: 0.8 })).toContain('0.8 × (met)');
  expect(formatRow({ ratio: 0.8 }, { ratio: 0.81 })).toContain('0.8 × (missed)');
  expect(formatRow({ mb: 600 }, {})).toContain('600 MB (missed)');
});

test('a growth benchmark also limits memory growth', async () => {
  const isGoalMissedBy = async (computeMemoryMb: (size: number) => number) => {
    const benchmark = await createGrowthBenchmark('', 1, (size) => ({
      name: '',
      run: async ({ recordMemory }) => recordMemory(computeMemoryMb(size)),
    }));
    const largeRow = (await runBenchmark(benchmark, 1, 1))[1]!;
    return hasMissedGoal({ ...largeRow, results: { ...largeRow.results, ratio: 1 } });
  };
  expect([await isGoalMissedBy((size) => size), await isGoalMissedBy((size) => size ** 2)]).toEqual([false, true]);
});
