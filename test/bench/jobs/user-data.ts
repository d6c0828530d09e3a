import assert from 'node:assert/strict';
import { isValidCloudConfig } from '../../lab/support/cloud-init.ts';
import { createCommandCandidate, formatInputSize, repeatText, writeScratchFile } from '../command.ts';
import { createGrowthBenchmark, type Job } from '../harness.ts';

const job: Job = async function* ({ seed }) {
  const buildCommandLine = (index: number) => `mkdir -p /srv/app${seed}-${index} && systemctl enable app${index}\n`;
  const buildFileEntry = (index: number) =>
    `  - path: /etc/app${seed}-${index}.conf\n    content: |\n      name=${index}\n`;
  const writeCloudConfig = (count: number) => {
    const [files, commands] = [
      repeatText(count, buildFileEntry),
      repeatText(count, (index) => `  - ${buildCommandLine(index)}`),
    ];
    return writeScratchFile(
      'user-data',
      `#cloud-config\npackages: [git, nginx]\nwrite_files:\n${files}runcmd:\n${commands}`,
    );
  };
  const createUserDataCandidate = (name: string, file: string, expected: string) =>
    createCommandCandidate(name, ['user-data', file, '--json'], { expected });

  for (const count of [10, 100]) {
    const file = writeCloudConfig(count);
    yield {
      title: `a cloud-config with ${count} files and ${count} commands`,
      baseline: { name: '`cloud-init schema`', run: async () => assert.ok(isValidCloudConfig(file)) },
      candidates: [{ ...createUserDataCandidate('`user-data`', file, 'ok'), goals: { ratio: 0.5 } }],
    };
  }
  // Both sizes exceed EC2's user data limit, but are still parsed in full.
  yield createGrowthBenchmark('the cloud-config', 200, (count) =>
    createUserDataCandidate(formatInputSize(count, 'files and commands'), writeCloudConfig(count), 'fail'),
  );
  yield createGrowthBenchmark('the script', 400, (count) =>
    createUserDataCandidate(
      formatInputSize(count, 'lines'),
      writeScratchFile('user-data', `#!/bin/bash\n${repeatText(count, buildCommandLine)}`),
      'fail',
    ),
  );
};

export default job;
