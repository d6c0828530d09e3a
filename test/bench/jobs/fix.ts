import assert from 'node:assert/strict';
import { runSshwhy } from '../../support/cli.ts';
import { serveDemo } from '../api.ts';
import { createAwsCliBaseline } from '../aws-cli.ts';
import { createCommandCandidate } from '../command.ts';
import type { Job } from '../harness.ts';

const job: Job = async function* (context) {
  const { target, port, env } = await serveDemo('group', context, { shouldCache: false });
  const fixArgs = ['fix', target, '-p', port, '--json'];
  yield {
    title: 'a missing security group rule',
    baseline: createAwsCliBaseline(env, target),
    candidates: [
      createCommandCandidate('`fix --dry-run`', [...fixArgs, '--dry-run'], { env, expected: 'fail' }),
      {
        name: '`fix`, then `undo`',
        async run() {
          const fix = await runSshwhy([...fixArgs, '--yes'], { env });
          assert.equal(fix.json.verdict, 'ok', fix.stdout);
          const undo = await runSshwhy(['undo', '--yes', '--json'], { env });
          assert.equal(undo.json.results[0].outcome, 'removed', undo.stdout);
        },
      },
    ],
  };
};

export default job;
