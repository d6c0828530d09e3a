import * as fc from 'fast-check';

/** The maximum growth in time and memory when the input grows tenfold. */
export const GROWTH_GOAL = 12;

export interface Goals {
  /** The maximum median time, as a multiple of the baseline's. */
  ratio?: number;
  ms?: number;
  /** The maximum peak memory, as a multiple of the baseline's. */
  memoryRatio?: number;
  mb?: number;
}

export interface BenchmarkCandidate {
  name: string;
  /**
   * Runs once, and throws if the result is wrong, so that a fast but incorrect run does not count. `meter.restart`
   * excludes the time before it, and `meter.stop` excludes the time after it.
   */
  run(meter: { restart(): void; stop(): void; recordMemory(mb: number): void }): Promise<unknown>;
  goals?: Goals;
}

export interface Benchmark {
  title: string;
  baseline: BenchmarkCandidate;
  candidates: BenchmarkCandidate[];
  /** Limits the number of rounds, for runs that take many seconds each. */
  maxRounds?: number;
}

export interface JobContext {
  /** The seed for all random values in a job. */
  seed: number;
  defer(cleanUp: () => unknown): void;
}

/** A job is one file in `jobs/` whose default export has this type. */
export type Job = (context: JobContext) => AsyncIterable<Benchmark>;

export interface ResultRow {
  name: string;
  goals: Goals;
  results: Goals & { ms: number; ratio: number };
  minMs: number;
  maxMs: number;
}

/** Creates a benchmark that compares an input of ten times `smallSize` with an input of `smallSize`. */
export async function createGrowthBenchmark(
  title: string,
  smallSize: number,
  createCandidate: (size: number) => BenchmarkCandidate | Promise<BenchmarkCandidate>,
) {
  const [baseline, largeCandidate] = [await createCandidate(smallSize), await createCandidate(10 * smallSize)];
  const goals = { ...largeCandidate.goals, ratio: GROWTH_GOAL, memoryRatio: GROWTH_GOAL };
  return {
    title: `ten times ${title}`,
    baseline,
    candidates: [{ ...largeCandidate, goals }],
    maxRounds: 5,
  } satisfies Benchmark;
}

export function computeMedian(values: number[]) {
  const sortedValues = values.toSorted((left, right) => left - right);
  const middleIndex = (sortedValues.length - 1) / 2;
  return (sortedValues[Math.floor(middleIndex)]! + sortedValues[Math.ceil(middleIndex)]!) / 2;
}

/**
 * Runs each candidate once per round, in a shuffled order, so that changes in system load affect all of them equally.
 */
export async function runBenchmark(benchmark: Benchmark, roundCount: number, seed: number): Promise<ResultRow[]> {
  const candidates = [benchmark.baseline, ...benchmark.candidates].map((candidate) => ({
    ...candidate,
    times: [] as number[],
    mb: 0,
  }));
  async function timeRun(candidate: (typeof candidates)[number]) {
    let start = performance.now();
    let end: number | undefined;
    await candidate.run({
      restart: () => (start = performance.now()),
      stop: () => (end ??= performance.now()),
      recordMemory: (mb) => (candidate.mb = Math.max(candidate.mb, mb)),
    });
    return (end ?? performance.now()) - start;
  }
  // An untimed warm-up run fills the caches.
  for (const candidate of candidates) await timeRun(candidate);

  const permutations = fc.shuffledSubarray(candidates, { minLength: candidates.length });
  for (const order of await fc.sample(fc.noBias(permutations), { seed, numRuns: roundCount })) {
    for (const candidate of order) candidate.times.push(await timeRun(candidate));
  }

  const baseline = candidates[0]!;
  return candidates.map(({ name, goals = {}, times, mb }) => ({
    name,
    goals,
    results: {
      ms: computeMedian(times),
      ratio: computeMedian(times) / computeMedian(baseline.times),
      mb: mb || undefined,
      memoryRatio: mb && baseline.mb ? mb / baseline.mb : undefined,
    },
    minMs: Math.min(...times),
    maxMs: Math.max(...times),
  }));
}

const UNITS = { ratio: '×', ms: 'ms', memoryRatio: '× memory', mb: 'MB' };

/** Checks each goal of a row. A goal whose value was not measured counts as missed. */
function checkGoals({ goals, results }: ResultRow) {
  return (Object.entries(goals) as [keyof Goals, number][]).map(([key, goal]) => ({
    goal: `${goal} ${UNITS[key]}`,
    isMet: (results[key] ?? Infinity) <= goal,
  }));
}

export function hasMissedGoal(row: ResultRow) {
  return checkGoals(row).some(({ isMet }) => !isMet);
}

export function formatResultTable(rows: ResultRow[]) {
  const lines = rows.map((row) => [
    row.name,
    `${row.results.ms.toFixed(0)} ms`,
    `${row.minMs.toFixed(0)}–${row.maxMs.toFixed(0)} ms`,
    row.results.ratio.toFixed(2),
    row.results.mb ? `${row.results.mb.toFixed(0)} MB` : '',
    checkGoals(row)
      .map(({ goal, isMet }) => `${goal} (${isMet ? 'met' : 'missed'})`)
      .join(', '),
  ]);
  const header = ['Run', 'Median', 'Range', 'Ratio', 'Peak', 'Goals'];
  return [header, header.map(() => '---'), ...lines].map((cells) => `| ${cells.join(' | ')} |`).join('\n');
}
