import { randomInt } from 'node:crypto';
import { readdirSync } from 'node:fs';
import { availableParallelism, cpus, loadavg } from 'node:os';
import { basename } from 'node:path';
import { InvalidArgumentError, program } from 'commander';
import { formatResultTable, hasMissedGoal, type Job, runBenchmark } from './harness.ts';

const DEFAULT_ROUNDS = 11;
const JOBS_URL = new URL('jobs/', import.meta.url);
const jobNames = readdirSync(JOBS_URL).map((file) => basename(file, '.ts'));

function parsePositiveInteger(value: string) {
  if (!/^[1-9]\d*$/.test(value)) throw new InvalidArgumentError('It must be a positive integer.');
  return Number(value);
}

program
  .name('npm run bench --')
  .addArgument(program.createArgument('[job...]', 'default: all').choices(jobNames))
  .option('--rounds <n>', 'timed runs of each candidate', parsePositiveInteger, DEFAULT_ROUNDS)
  .option('--seed <n>', 'repeat an earlier run', parsePositiveInteger, randomInt(1, 2 ** 31))
  .parse();
const { rounds, seed } = program.opts<{ rounds: number; seed: number }>();

const machine = `${availableParallelism()} cores (${cpus()[0]?.model}), load ${loadavg()[0]?.toFixed(1)}`;
console.log(`Node ${process.versions.node}, ${machine}; seed ${seed}`);

for (const name of program.args.length > 0 ? program.args : jobNames) {
  const job: Job = (await import(new URL(`${name}.ts`, JOBS_URL).href)).default;
  const cleanups: (() => unknown)[] = [];
  try {
    for await (const benchmark of job({ seed, defer: (cleanup) => cleanups.push(cleanup) })) {
      const roundCount = Math.min(rounds, benchmark.maxRounds ?? rounds);
      console.log(`\n${name}: ${benchmark.title} (${roundCount} rounds)\n`);
      const rows = await runBenchmark(benchmark, roundCount, seed);
      console.log(formatResultTable(rows));
      if (rows.some(hasMissedGoal)) process.exitCode = 1;
    }
  } finally {
    for (const cleanup of cleanups.reverse()) await cleanup();
  }
}
