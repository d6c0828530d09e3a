import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { split } from 'shlex';
import { buildIsolatedEnv, runSshwhy } from '../../support/cli.ts';
import { serveDemo } from '../api.ts';
import { createAwsCliBaseline } from '../aws-cli.ts';
import { writeScratchFile } from '../command.ts';
import type { BenchmarkCandidate, Job } from '../harness.ts';

const REMOTE_COMMAND = ['--', 'whoami'];

/** The baseline is `ssh` after one AWS CLI call, so a ratio of 1 means that `connect` adds the time of that call. */
const job: Job = async function* (context) {
  const { target, port, env } = await serveDemo('healthy', context);
  const knownHostsPath = writeScratchFile('known_hosts', '');
  const configPath = writeScratchFile(
    'config',
    `StrictHostKeyChecking accept-new\nUserKnownHostsFile ${knownHostsPath}\n`,
  );
  const connectArgs = ['connect', target, '-p', port, '-F', configPath];
  const printed = await runSshwhy([...connectArgs, '--print', ...REMOTE_COMMAND], { env });
  const [, ...sshArgs] = split(printed.stdout);
  const plainSsh: BenchmarkCandidate = {
    name: '`ssh`',
    async run() {
      const ssh = promisify(execFile)('ssh', sshArgs, { env: buildIsolatedEnv(env) });
      ssh.child.stdin?.end();
      assert.equal((await ssh).stdout.trim(), 'ubuntu');
    },
  };
  yield {
    title: 'a direct login',
    baseline: {
      name: '`aws ec2 describe-instances`, then `ssh`',
      async run(meter) {
        await createAwsCliBaseline(env, target).run({ ...meter, stop: () => undefined });
        await plainSsh.run(meter);
      },
    },
    candidates: [
      plainSsh,
      {
        name: '`connect`',
        goals: { ratio: 1 },
        async run() {
          const { stdout, stderr } = await runSshwhy([...connectArgs, ...REMOTE_COMMAND], { env });
          assert.equal(stdout.trim(), 'ubuntu', stderr);
        },
      },
    ],
  };
};

export default job;
