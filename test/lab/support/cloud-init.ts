import { execFileSync, spawnSync } from 'node:child_process';
import { join } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { parseUserData } from '../../../src/parsers/cloud-init/index.ts';

export const CLOUD_INIT_ROOT = process.env.SSHWHY_LAB_CLOUD_INIT ?? '';

// Only Debian's Python can import Debian's modules.
const PYTHON = '/usr/bin/python3';
const env = { PATH: process.env.PATH, PYTHONPATH: join(CLOUD_INIT_ROOT, 'usr/lib/python3/dist-packages') };

/**
 * Runs cloud-init's own handlers on each of `inputs`, and returns the merged configuration and the executable scripts.
 */
function runCloudInitHandlers(inputs: Buffer[]): { config: object; scripts: string[] }[] {
  const input = JSON.stringify(inputs.map((bytes) => bytes.toString('base64')));
  return JSON.parse(
    execFileSync(PYTHON, ['test/lab/support/cloud-init.py'], { env, input, encoding: 'utf8', maxBuffer: 2 ** 26 }),
  );
}

/** Compares sshwhy's parser with cloud-init on `inputs`, skipping those that sshwhy reports it cannot parse. */
export function compareWithCloudInit(inputs: Buffer[]) {
  const actual = runCloudInitHandlers(inputs);
  const comparisons = inputs.flatMap((bytes, index) => {
    const { unread, config, scripts } = parseUserData({ bytes, file: 'a' });
    if (unread) return [];
    const sortedScripts = scripts
      .filter(({ kind }) => kind === 'script')
      .sort((left, right) => (left.path < right.path ? -1 : 1));
    const texts = [...scripts.filter(({ kind }) => kind === 'boothook'), ...sortedScripts].map(({ text }) =>
      text.text.trimEnd(),
    );
    return [{ input: bytes.toString(), predicted: { config: config.data, scripts: texts }, actual: actual[index] }];
  });
  return {
    mismatches: comparisons
      .filter(({ predicted, actual }) => !isDeepStrictEqual(predicted, actual))
      .map((comparison) => JSON.stringify(comparison)),
    effectiveCount: comparisons.filter(({ actual }) => actual!.scripts.length + Object.keys(actual!.config).length > 0)
      .length,
    skippedCount: inputs.length - comparisons.length,
  };
}

export function isValidCloudConfig(file: string) {
  const command = [join(CLOUD_INIT_ROOT, 'usr/bin/cloud-init'), 'schema', '--config-file', file];
  const { status, stderr } = spawnSync(PYTHON, command, { env, encoding: 'utf8' });
  if (stderr.includes('Traceback')) throw new Error(stderr);
  return status === 0;
}
