import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { createScratchDirectory, runSshwhy } from '../support/cli.ts';
import type { BenchmarkCandidate, Goals } from './harness.ts';

export const MB = 1_000_000;
const NODE_OPTIONS = `--require ${JSON.stringify(fileURLToPath(new URL('peak.cjs', import.meta.url)))}`;

interface CommandOptions {
  env?: Record<string, string | undefined>;
  stdin?: string;
  goals?: Goals;
  /** The expected verdict, or a function that asserts on the JSON output. */
  expected: string | ((json: Awaited<ReturnType<typeof runSshwhy>>['json']) => void);
}

/** Creates a candidate that runs the built CLI with `args`, which must make it print JSON. */
export function createCommandCandidate(
  name: string,
  args: string[],
  { env, stdin, goals, expected }: CommandOptions,
): BenchmarkCandidate {
  return {
    name,
    goals,
    async run({ stop, recordMemory }) {
      const result = await runSshwhy(args, { env: { ...env, NODE_OPTIONS }, stdin });
      stop();
      assert.ok(result.stdout, `${name}: ${result.stderr}`);
      if (typeof expected === 'function') expected(result.json);
      else assert.equal(result.json.verdict, expected, result.stdout.slice(0, 1000));
      recordMemory((Number(result.stderr.split('\n').at(-1)) * 1024) / MB);
    },
  };
}

export function writeScratchFile(name: string, content: string) {
  const file = join(createScratchDirectory(), name);
  writeFileSync(file, content);
  return file;
}

export function repeatText(count: number, buildSegment: (index: number) => string) {
  return Array.from({ length: count }, (_, index) => buildSegment(index)).join('');
}

export function formatInputSize(count: number, unit: string) {
  return `${count.toLocaleString('en')} ${unit}`;
}
