import { type ChildProcessWithoutNullStreams, spawn, spawnSync } from 'node:child_process';
import { addAbortListener } from 'node:events';
import { readdirSync, readFileSync } from 'node:fs';
import type { Environment } from './environment.ts';
import { registerExitCleanup } from './exit-cleanup.ts';

type ParentPidMap = Map<number, number>;

/** Reads /proc, because minimal containers have no `ps`. */
function readParentPidsFromProc(): ParentPidMap {
  const parentPids: ParentPidMap = new Map();
  for (const pid of readdirSync('/proc').map(Number).filter(Boolean)) {
    try {
      const stat = readFileSync(`/proc/${pid}/stat`, 'latin1');
      // The command name, which may contain any character, is followed by the state and the parent PID.
      parentPids.set(pid, Number(stat.slice(stat.lastIndexOf(')')).split(' ')[2]));
    } catch {
      // The process exited after the directory was listed.
    }
  }
  return parentPids;
}

function readParentPidsFromPs(): ParentPidMap {
  const { stdout } = spawnSync('ps', ['-A', '-o', 'pid=', '-o', 'ppid='], { encoding: 'latin1' });
  return new Map(
    [...String(stdout).matchAll(/(\d+) +(\d+)/g)].map(([, pid, parentPid]) => [Number(pid), Number(parentPid)]),
  );
}

/**
 * Lists those of `pids` that are running, and their descendants. Synchronous, because it must work in an exit handler.
 */
function listProcessTree(pids: number[]): number[] {
  const parentPids = process.platform === 'linux' ? readParentPidsFromProc() : readParentPidsFromPs();
  const treePids = new Set(pids.filter((pid) => parentPids.has(pid)));
  for (const ancestorPid of treePids)
    for (const [pid, parentPid] of parentPids) if (parentPid === ancestorPid) treePids.add(pid);
  return [...treePids];
}

const IS_WINDOWS = process.platform === 'win32';
/** Time for a proxy to close its tunnel, or for a prompt to restore the terminal, before it is killed. */
const KILL_GRACE_MS = 1000;
/** Ctrl-C reaches a subprocess before this process, so its orphans can be found only from an earlier poll. */
const PROCESS_TREE_POLL_MS = 500;
/**
 * Time to read remaining output after a subprocess exits. Its background children may keep the pipes open indefinitely.
 */
const OUTPUT_DRAIN_MS = 100;
/** The default output limit. Callers that expect a large document pass `maxBytes`. */
const MAX_OUTPUT_BYTES = 1024 * 1024;

interface StartOptions {
  env?: Environment;
  cwd?: string;
  /** Lets the subprocess and its descendants prompt on this terminal. Otherwise they have no terminal. */
  canPrompt?: boolean;
}

interface Subprocess {
  child: ChildProcessWithoutNullStreams;
  /** Terminates the subprocess and its descendants. This also happens on exit, unless `release` was called. */
  stop(): void;
  /** Stops managing a subprocess that exited normally, so that descendants such as an agent keep running. */
  release(): void;
}

function sendSignal(pid: number, signal: NodeJS.Signals): void {
  try {
    process.kill(pid, signal);
  } catch {
    // The process has already exited.
  }
}

/**
 * Starts `command` so that its whole process tree can be stopped. Node creates a process group only for a subprocess
 * without a terminal, so with `canPrompt` the tree is polled instead.
 */
export function startSubprocess(
  command: string,
  args: string[],
  { env, cwd, canPrompt }: StartOptions = {},
): Subprocess {
  const detached = !IS_WINDOWS && !canPrompt;
  // cmd.exe takes a complete command line; other commands need their arguments quoted.
  const child = spawn(command, args, { env, cwd, detached, windowsVerbatimArguments: command === 'cmd.exe' });
  // A failed write is ignored, because the exit of the subprocess is reported instead.
  child.stdin.on('error', () => undefined);
  const { pid } = child;
  if (pid === undefined) return { child, stop: () => undefined, release: () => undefined };

  let treePids = [pid];
  const refreshProcessTree = (): number[] => {
    treePids = listProcessTree(treePids);
    return treePids;
  };
  const signalProcessTree = (signal: NodeJS.Signals): void => {
    if (!IS_WINDOWS) for (const targetPid of detached ? [-pid] : refreshProcessTree()) sendSignal(targetPid, signal);
    else if (child.exitCode === null) spawnSync('taskkill', ['/pid', String(pid), '/t', '/f'], { windowsHide: true });
  };
  const pollTimer = IS_WINDOWS || detached ? undefined : setInterval(refreshProcessTree, PROCESS_TREE_POLL_MS).unref();
  let isManaged = true;
  const release = (): void => {
    isManaged = false;
    clearInterval(pollTimer);
    unregisterCleanup();
  };
  const killProcessTree = (): void => {
    if (isManaged) signalProcessTree('SIGKILL');
    release();
  };
  const unregisterCleanup = registerExitCleanup(killProcessTree);
  const stop = (): void => {
    if (!isManaged) return;
    child.stdin.end();
    signalProcessTree('SIGTERM');
    setTimeout(killProcessTree, KILL_GRACE_MS).unref();
  };
  return { child, stop, release };
}

interface RunOptions extends StartOptions {
  input?: string;
  signal?: AbortSignal;
  timeoutMs?: number;
  /** For stdout and stderr together. */
  maxBytes?: number;
}

interface SubprocessResult {
  /** The exit code, or why there is none. `absent`: the command was not found. `failed`: see `stderr`. */
  status: number | 'absent' | 'failed' | 'timeout' | 'too-long' | 'aborted';
  stdout: Buffer;
  stderr: string;
}

/** Runs `command` until it exits, exceeds `timeoutMs` or `maxBytes`, or `signal` aborts. */
export async function runSubprocess(
  command: string,
  args: string[],
  options: RunOptions = {},
): Promise<SubprocessResult> {
  const { input, signal, timeoutMs, maxBytes = MAX_OUTPUT_BYTES } = options;
  if (signal?.aborted) return { status: 'aborted', stdout: Buffer.alloc(0), stderr: '' };
  const { child, stop, release } = startSubprocess(command, args, options);
  const output = { stdout: [] as Buffer[], stderr: [] as Buffer[] };
  const { promise: statusPromise, resolve } = Promise.withResolvers<SubprocessResult['status']>();
  using cleanup = new DisposableStack();
  // On a busy machine, output may be waiting unread when the timer fires.
  const resolveAfter = (ms: number, ending: SubprocessResult['status']): void => {
    if (!cleanup.disposed) cleanup.use(setTimeout(() => setImmediate(resolve, ending), ms));
  };
  let byteCount = 0;
  for (const name of ['stdout', 'stderr'] as const) {
    child[name].on('data', (chunk: Buffer) => {
      byteCount += chunk.length;
      if (byteCount > maxBytes) resolve('too-long');
      else output[name].push(chunk);
    });
  }
  child.on('error', ({ code, message }: NodeJS.ErrnoException) => {
    output.stderr.push(Buffer.from(message));
    resolve(code === 'ENOENT' ? 'absent' : 'failed');
  });
  child.on('exit', (exitCode) => resolveAfter(OUTPUT_DRAIN_MS, exitCode ?? 'failed'));
  child.on('close', (exitCode) => resolve(exitCode ?? 'failed'));
  if (timeoutMs !== undefined) resolveAfter(timeoutMs, 'timeout');
  if (signal) cleanup.use(addAbortListener(signal, () => resolve('aborted')));
  child.stdin.end(input);

  const status = await statusPromise;
  if (status === 0) release();
  else stop();
  child.stdout.destroy();
  child.stderr.destroy();
  return { status, stdout: Buffer.concat(output.stdout), stderr: Buffer.concat(output.stderr).toString() };
}
