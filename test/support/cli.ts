import { spawn } from 'node:child_process';
import { mkdtempSync } from 'node:fs';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { fileURLToPath } from 'node:url';
import { setup } from './global-setup.ts';

export const LAUNCHER_PATH = fileURLToPath(new URL('../../bin/sshwhy.js', import.meta.url));

// The benchmarks run without Vitest.
if (!process.env.SSHWHY_TEST_SCRATCH) process.on('exit', setup());

/** Creates a temporary directory that is removed when the test run ends. */
export function createScratchDirectory() {
  return mkdtempSync(join(process.env.SSHWHY_TEST_SCRATCH!, 'dir-'));
}

type Env = Record<string, string | undefined>;

/** Builds an environment that inherits only `PATH` and whose default endpoints are all on loopback. */
export function buildIsolatedEnv(overrides: Env = {}): Env {
  return {
    PATH: process.env.PATH,
    HOME: overrides.HOME ?? createScratchDirectory(),
    AWS_ACCESS_KEY_ID: 'testing',
    AWS_SECRET_ACCESS_KEY: 'testing',
    AWS_REGION: 'eu-west-1',
    AWS_EC2_METADATA_DISABLED: 'true',
    AWS_ENDPOINT_URL: 'http://127.0.0.1:9',
    SSHWHY_IP_URL: 'http://127.0.0.1:9',
    // Disables DNS queries in glibc.
    RES_OPTIONS: 'attempts:0',
    ...overrides,
  };
}

/** Runs the built CLI with `args`, and returns its exit status and output. */
export async function runSshwhy(args: string[], options: { env?: Env; cwd?: string; stdin?: string | Buffer } = {}) {
  const child = spawn(process.execPath, [LAUNCHER_PATH, ...args], {
    env: buildIsolatedEnv(options.env),
    cwd: options.cwd,
  });
  // The command may exit without reading its input.
  child.stdin.on('error', () => {});
  child.stdin.end(options.stdin);
  const exitStatus = new Promise<number | null>((resolve) => child.on('close', resolve));
  const [stdout, stderr, status] = await Promise.all([text(child.stdout), text(child.stderr), exitStatus]);
  return {
    status,
    stdout,
    stderr,
    get json() {
      return JSON.parse(stdout);
    },
  };
}
