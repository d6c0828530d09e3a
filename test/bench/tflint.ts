import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { buildIsolatedEnv } from '../support/cli.ts';

/** Runs `tflint` in `directory`. With `--force`, only a failure to run is an error. */
export function execTflint(directory: string, ...args: string[]) {
  return promisify(execFile)(`${process.env.SSHWHY_LAB_PROVISIONERS}/bin/tflint`, ['--force', ...args], {
    cwd: directory,
    env: buildIsolatedEnv(),
    maxBuffer: Infinity,
  });
}
