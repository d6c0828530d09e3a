import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { buildIsolatedEnv, runSshwhy } from '../../support/cli.ts';
import type { Job } from '../harness.ts';

function createOutputCandidate(args: string[], expected: RegExp) {
  return {
    name: `\`${args.join(' ')}\``,
    goals: { ratio: 1.8 },
    run: async () => assert.match((await runSshwhy(args)).stdout, expected),
  };
}

const job: Job = async function* () {
  yield {
    title: 'commands that run no checks',
    baseline: {
      name: '`node -e 0`',
      run: () => promisify(execFile)(process.execPath, ['-e', '0'], { env: buildIsolatedEnv() }),
    },
    candidates: [
      createOutputCandidate(['--version'], /^\d/),
      createOutputCandidate(['--help'], /^Examples:/),
      createOutputCandidate(['explain', 'wrong-user'], /^# wrong-user/),
      { ...createOutputCandidate(['iam-policy'], /"ec2:DescribeInstances"/), goals: {} },
      {
        ...createOutputCandidate(['__complete', '--', 'pre'], /^words\npreflight/),
        name: 'A Tab in the shell',
        goals: {},
      },
    ],
  };
};

export default job;
