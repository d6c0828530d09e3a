import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { buildIsolatedEnv } from '../support/cli.ts';
import type { BenchmarkCandidate } from './harness.ts';

type Env = Record<string, string | undefined>;

/** Creates the usual baseline, `aws ec2 describe-instances`, for one instance ID or an expected number of instances. */
export function createAwsCliBaseline(env: Env, instanceIdOrCount: string | number): BenchmarkCandidate {
  const [filterArgs, expectedCount] =
    typeof instanceIdOrCount === 'string' ? [['--instance-ids', instanceIdOrCount], 1] : [[], instanceIdOrCount];
  return {
    name: '`aws ec2 describe-instances`',
    async run({ stop }) {
      const options = { env: buildIsolatedEnv(env), maxBuffer: Infinity };
      const { stdout } = await promisify(execFile)('aws', ['ec2', 'describe-instances', ...filterArgs], options);
      stop();
      assert.equal(stdout.match(/"ReservationId"/g)?.length, expectedCount);
    },
  };
}
