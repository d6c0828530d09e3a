import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import * as fc from 'fast-check';
import { createCommandCandidate, writeScratchFile } from '../command.ts';
import type { BenchmarkCandidate, Job } from '../harness.ts';
import { OFFLINE_FLAGS } from '../provisioning.ts';
import { execTflint } from '../tflint.ts';

/** A directory whose `index.json` is an array of `CorpusEntry`. */
const CORPUS_DIRECTORY = process.env.SSHWHY_BENCH_CORPUS;
const SAMPLE_SIZE = 10;

interface CorpusEntry {
  /** A root module, as an absolute path or relative to the corpus. */
  root: string;
  /** Further arguments of `preflight`, such as `--var-file`. */
  args?: string[];
}

const job: Job = async function* ({ seed }) {
  if (!CORPUS_DIRECTORY) return console.log('\ncorpus: skipping: SSHWHY_BENCH_CORPUS is not set');
  const entries: CorpusEntry[] = JSON.parse(readFileSync(join(CORPUS_DIRECTORY, 'index.json'), 'utf8'));
  const size = Math.min(SAMPLE_SIZE, entries.length);
  const subsets = fc.noBias(fc.subarray(entries, { minLength: size, maxLength: size }));
  const [subset = []] = await fc.sample(subsets, { seed, numRuns: 1 });
  const roots = subset.map(({ root, args = [] }) => ({ directory: resolve(CORPUS_DIRECTORY, root), args }));
  // A repository's own configuration can require plugins.
  const flags = ['--config', writeScratchFile('tflint.hcl', '')];
  const baseline: BenchmarkCandidate = {
    name: '`tflint`',
    async run() {
      // tflint exits with 1 on a configuration that it cannot load, which only shortens the baseline.
      for (const { directory } of roots)
        await execTflint(directory, ...flags).catch((error) => assert.equal(error.code, 1));
    },
  };
  const candidate: BenchmarkCandidate = {
    name: '`--offline`',
    async run(meter) {
      for (const { directory, args } of roots) {
        await createCommandCandidate(directory, ['preflight', directory, ...OFFLINE_FLAGS, ...args], {
          expected: ({ targets, error }) => assert.ok(targets, `${directory}: ${error?.message}`),
        }).run({ ...meter, stop: () => undefined });
      }
    },
  };
  yield {
    title: `${size} of ${entries.length} real root modules, in sequence`,
    baseline,
    candidates: [candidate],
    maxRounds: 3,
  };
};

export default job;
