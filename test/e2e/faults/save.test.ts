import { spawnSync } from 'node:child_process';
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { describe, expect, test } from 'vitest';
import { buildIsolatedEnv, createScratchDirectory, LAUNCHER_PATH } from '../../support/cli.ts';

const SNAPSHOT_ARGS = ['--snapshot', resolve('fixtures/evidence/v1/healthy.json')];
const PREVIOUS_EVIDENCE = '{"format":"sshwhy-evidence"}';

/** Runs `command` with --save over an existing file, and asserts that no temporary file remains. */
function saveOverExistingFile(command: string[], { shell = '', node = [] as string[] }) {
  const cwd = createScratchDirectory();
  writeFileSync(join(cwd, 'saved.json'), PREVIOUS_EVIDENCE);
  const argv = [
    process.execPath,
    ...node,
    LAUNCHER_PATH,
    ...command,
    ...SNAPSHOT_ARGS,
    '--json',
    '--save',
    'saved.json',
  ];
  const result = spawnSync('sh', ['-c', `${shell} exec "$@"`, 'sh', ...argv], {
    env: buildIsolatedEnv(),
    cwd,
    encoding: 'utf8',
  });
  expect(readdirSync(cwd)).toEqual(['saved.json']);
  return { ...result, saved: readFileSync(join(cwd, 'saved.json'), 'utf8') };
}

describe.skipIf(process.platform === 'win32').for([[[]], [['scan']]])('%j --save', ([command = []]) => {
  test('still prints the report when the file size limit is reached', () => {
    const { status, stdout, stderr, saved } = saveOverExistingFile(command, { shell: 'ulimit -f 1;' });
    expect([status, saved, stderr]).toEqual([
      2,
      PREVIOUS_EVIDENCE,
      expect.stringContaining('was not saved to saved.json'),
    ]);
    expect(JSON.parse(stdout)).toMatchObject({ verdict: 'ok', error: { code: 'not-saved' } });
  });

  test.for([
    ['SIGINT', 130],
    ['SIGTERM', 143],
  ] as const)('leaves no temporary file on %s during the write', ([name, code]) => {
    const slowDiskScript = join(createScratchDirectory(), 'slow-disk.cjs');
    writeFileSync(
      slowDiskScript,
      `const fs = require('fs');
      const { writeFile } = fs.promises;
      fs.promises.writeFile = async (path, text, options) => {
        fs.writeFileSync(path, text.slice(0, 99));
        process.kill(process.pid, '${name}');
        await new Promise((done) => setTimeout(done, 200));
        return writeFile(path, text, options);
      };`,
    );
    const { status, signal, saved } = saveOverExistingFile(command, { node: ['--require', slowDiskScript] });
    expect(signal ?? status).toBeOneOf([name, code]);
    // A command that handles the signal itself may finish the write first.
    if (saved !== PREVIOUS_EVIDENCE) expect(JSON.parse(saved)).toMatchObject({ format: 'sshwhy-evidence' });
  });
});
