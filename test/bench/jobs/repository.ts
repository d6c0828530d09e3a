import assert from 'node:assert/strict';
import { cpSync, mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { createScratchDirectory } from '../../support/cli.ts';
import { createCommandCandidate, formatInputSize } from '../command.ts';
import { createGrowthBenchmark, type Job } from '../harness.ts';
import { OFFLINE_FLAGS } from '../provisioning.ts';
import { generateStackDirectory } from '../terraform.ts';
import { execTflint } from '../tflint.ts';

const ROOT_COUNT = 50;

/** Creates `rootCount` root modules. Each has its own VPC and instance, and calls a shared module with another. */
async function createRepository(rootCount: number, seed: number) {
  const repository = createScratchDirectory();
  cpSync(await generateStackDirectory(10, seed), join(repository, 'modules/stack'), { recursive: true });
  for (let index = 0; index < rootCount; index++) {
    const root = join(repository, `envs/env${index}`);
    mkdirSync(root, { recursive: true });
    cpSync(await generateStackDirectory(10, seed + index), root, { recursive: true });
    // The comment makes each file distinct, so that no root is served from the parse cache.
    writeFileSync(
      join(root, 'main.tf'),
      `module "stack" {\n  source = "../../modules/stack"\n}\n# Environment ${index}\n`,
      { flag: 'a' },
    );
  }
  return repository;
}

function createSearchCandidate(name: string, repository: string, rootCount: number, ratio?: number) {
  return createCommandCandidate(name, ['preflight', repository, ...OFFLINE_FLAGS], {
    goals: ratio ? { ratio } : {},
    expected: ({ verdict, targets }) => assert.deepEqual([verdict, targets.length], ['ok', 2 * rootCount]),
  });
}

const job: Job = async function* ({ seed }) {
  const repository = await createRepository(ROOT_COUNT, seed);
  yield {
    title: `a repository of ${ROOT_COUNT} root modules`,
    baseline: { name: '`tflint --recursive`', run: () => execTflint(repository, '--recursive') },
    candidates: [createSearchCandidate('`--offline`', repository, ROOT_COUNT, 0.5)],
    maxRounds: 5,
  };
  yield createGrowthBenchmark('the root modules', ROOT_COUNT, async (count) =>
    createSearchCandidate(formatInputSize(count, 'root modules'), await createRepository(count, seed), count),
  );
};

export default job;
