import assert from 'node:assert/strict';
import { createCommandCandidate, formatInputSize } from '../command.ts';
import { createGrowthBenchmark, type Job } from '../harness.ts';
import {
  createBlockedDirectory,
  createInventoryDirectory,
  createLocalExecDirectory,
  createPackerDirectory,
  createTerragruntRepository,
  OFFLINE_FLAGS,
} from '../provisioning.ts';

const GROWTH_CASES = [
  { unit: '`local-exec` targets', smallSize: 100, createInput: createLocalExecDirectory, expectedVerdict: 'ok' },
  { unit: 'inventory hosts', smallSize: 100, createInput: createInventoryDirectory, expectedVerdict: 'ok' },
  { unit: 'Terragrunt units', smallSize: 30, createInput: createTerragruntRepository, expectedVerdict: 'ok' },
  // The routes of the default VPC are unknown offline.
  { unit: 'Packer sources', smallSize: 50, createInput: createPackerDirectory, expectedVerdict: 'unknown' },
];

const job: Job = async function* () {
  for (const { unit, smallSize, createInput, expectedVerdict } of GROWTH_CASES) {
    yield createGrowthBenchmark(`the ${unit}`, smallSize, (count) =>
      createCommandCandidate(formatInputSize(count, unit), ['preflight', createInput(count), ...OFFLINE_FLAGS], {
        expected: ({ verdict, targets }) => assert.deepEqual([verdict, targets.length], [expectedVerdict, count]),
      }),
    );
  }
  yield createGrowthBenchmark('the edits of `--fix`', 8, (count) => {
    const name = formatInputSize(count, 'security groups');
    return {
      name,
      run(meter) {
        // Each run edits its input.
        const args = ['preflight', createBlockedDirectory(count), '--fix', ...OFFLINE_FLAGS];
        meter.restart();
        return createCommandCandidate(name, args, { expected: 'ok' }).run(meter);
      },
    };
  });
};

export default job;
