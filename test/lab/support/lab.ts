import { spawn } from 'node:child_process';
import { existsSync, readFileSync, readlinkSync } from 'node:fs';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { buildIsolatedEnv, createScratchDirectory } from '../../support/cli.ts';

// Every part of the harness imports this file, so none of it can run on the machine's own network.
const MARKER_PATH = '/run/sshwhy-lab';
if (!existsSync(MARKER_PATH) || readFileSync(MARKER_PATH, 'utf8').trim() !== readlinkSync('/proc/self/ns/net')) {
  throw new Error('The lab runs only inside its own namespaces. Start it with `npm run test:lab`.');
}

export const CALLER = '203.0.113.7';

export interface RunOptions {
  env?: Record<string, string | undefined>;
  cwd?: string;
  stdin?: string;
}

/** Runs `command` and returns its exit status and output. It does not throw on a nonzero status. */
export async function tryLabCommand(command: string, args: string[], { env, cwd, stdin }: RunOptions = {}) {
  const child = spawn(command, args, { env: buildIsolatedEnv({ TMPDIR: process.env.TMPDIR, ...env }), cwd });
  // The command may exit without reading its input.
  child.stdin.on('error', () => {});
  child.stdin.end(stdin);
  const exitStatus = new Promise<number | null>((resolve, reject) => child.on('close', resolve).on('error', reject));
  const [stdout, stderr, status] = await Promise.all([text(child.stdout), text(child.stderr), exitStatus]);
  return { status, stdout, stderr };
}

/** Runs `command` and returns its stdout. It throws on a nonzero exit status. */
export async function runLabCommand(command: string, args: string[], options?: RunOptions) {
  const { status, stdout, stderr } = await tryLabCommand(command, args, options);
  if (status !== 0) throw new Error(`${command} ${args.join(' ')}\nexited with ${status}:\n${stderr}`);
  return stdout;
}

export interface LabKey {
  path: string;
  publicKey: string;
}

/** Creates a key with ssh-keygen. `options` override the defaults, which are Ed25519 and no passphrase. */
export async function createKey(...options: string[]): Promise<LabKey> {
  const path = join(createScratchDirectory(), 'key');
  await runLabCommand('ssh-keygen', ['-q', '-t', 'ed25519', '-N', '', '-C', 'lab', '-f', path, ...options]);
  return { path, publicKey: readFileSync(`${path}.pub`, 'utf8').trim() };
}

/** Runs the real OpenSSH client without any ssh_config file. `options` take precedence over the default settings. */
export function runOpenSsh(destination: string, key: LabKey, remoteCommand = 'true', options: string[] = []) {
  const settings = [
    'BatchMode=yes',
    'IdentitiesOnly=yes',
    'StrictHostKeyChecking=no',
    'UserKnownHostsFile=/dev/null',
    'ConnectTimeout=10',
  ].map((setting) => `-o${setting}`);
  return tryLabCommand('ssh', ['-F', '/dev/null', ...options, ...settings, '-i', key.path, destination, remoteCommand]);
}
