import assert from 'node:assert/strict';
import { join } from 'node:path';
import { createScratchDirectory, runSshwhy } from '../../support/cli.ts';
import { buildFleet } from '../../support/fleet.ts';
import { serveAccount } from '../api.ts';
import { createAwsCliBaseline } from '../aws-cli.ts';
import { createCommandCandidate, formatInputSize } from '../command.ts';
import { createGrowthBenchmark, type Job } from '../harness.ts';

function createScanCandidate(size: number, flags: string[], env = {}) {
  return createCommandCandidate(formatInputSize(size, 'instances'), ['scan', '--json', ...flags], {
    env,
    expected({ targets }) {
      assert.equal(targets?.length, size);
      assert.deepEqual(new Set(targets.map(({ verdict }: { verdict: string }) => verdict)), new Set(['ok', 'fail']));
    },
  });
}

const job: Job = async function* (context) {
  const envByFleetSize = new Map<number, Record<string, string>>();
  for (const size of [100, 1000, 10_000])
    envByFleetSize.set(size, await serveAccount(buildFleet(size, context.seed), context));
  const createLiveCandidate = (size: number) => createScanCandidate(size, [], envByFleetSize.get(size));

  const createBaseline = (size: number) => createAwsCliBaseline(envByFleetSize.get(size)!, size);
  yield {
    title: 'scanning a small fleet, compared with listing it',
    baseline: createBaseline(100),
    candidates: [createLiveCandidate(100)],
  };
  yield {
    title: 'scanning a large fleet, compared with listing it',
    baseline: createBaseline(10_000),
    candidates: [{ ...createLiveCandidate(10_000), goals: { ratio: 0.35, mb: 600 } }],
    maxRounds: 5,
  };
  yield createGrowthBenchmark('the instances', 1000, createLiveCandidate);
  yield createGrowthBenchmark('the saved evidence', 1000, async (size) => {
    const file = join(createScratchDirectory(), 'fleet.json');
    await runSshwhy(['scan', '--save', file], { env: envByFleetSize.get(size) });
    return createScanCandidate(size, ['--snapshot', file]);
  });
};

export default job;
