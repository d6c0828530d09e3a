import { type ChildProcess, spawn } from 'node:child_process';
import { once } from 'node:events';
import type { Environment } from './environment.ts';
import { getSignalExitCode, TERMINATION_SIGNALS } from './exit-cleanup.ts';

/** The signals that would otherwise terminate this process before its cleanup. */
export const FATAL_SIGNALS = [...TERMINATION_SIGNALS, 'SIGQUIT'] as const;

interface GroupSentinel {
  /** Checks whether a signal has terminated the sentinel, and stops it. */
  wasSignaled(): Promise<boolean>;
  stop(): void;
}

/**
 * Starts `cat` in this process group. Node does not expose a signal's sender, but only a signal to the whole group,
 * such as Ctrl-C, terminates `cat` too. A pending fatal signal prevents its normal exit, so the check has no race.
 */
function startGroupSentinel(): GroupSentinel {
  const sentinel = spawn('cat', { stdio: ['pipe', 'ignore', 'ignore'] });
  const isSignaled = once(sentinel, 'exit').then(
    ([, signal]) => signal !== null,
    () => false,
  );
  const stop = (): void => void sentinel.stdin?.destroy();
  return {
    stop,
    wasSignaled: () => {
      stop();
      return isSignaled;
    },
  };
}

function isProcessGroupLeader(pid: number): boolean {
  try {
    return process.kill(-pid, 0);
  } catch {
    return false;
  }
}

/** Returns the exit code of `child`. Until it exits, `handleSignal` receives `signals`. */
async function waitForExit(
  child: ChildProcess,
  signals: readonly NodeJS.Signals[],
  handleSignal: NodeJS.SignalsListener,
): Promise<number> {
  for (const name of signals) process.on(name, handleSignal);
  try {
    const [exitCode, signal] = (await once(child, 'exit')) as [number | null, NodeJS.Signals];
    return exitCode ?? getSignalExitCode(signal);
  } finally {
    for (const name of signals) process.off(name, handleSignal);
  }
}

/** Runs `command` on this terminal, forwards signals to it, and returns its exit code. Rejects if it cannot start. */
export async function runInForeground(command: string, args: string[], env: Environment): Promise<number> {
  const child = spawn(command, args, { stdio: 'inherit', env });
  return waitForExit(child, TERMINATION_SIGNALS, (signal) => child.kill(signal));
}

/**
 * Runs `command` like `runInForeground`, but it receives each signal once: Terraform treats a second SIGINT as a
 * request to exit without saving its state.
 */
export async function runAttached(command: string, args: string[], env: Environment): Promise<number> {
  const child = spawn(command, args, { stdio: 'inherit', env });
  let sentinel = startGroupSentinel();
  const forwardSignal = async (signal: NodeJS.Signals): Promise<void> => {
    const wasGroupSignaled = sentinel.wasSignaled();
    sentinel = startGroupSentinel();
    if (!(await wasGroupSignaled) || (child.pid !== undefined && isProcessGroupLeader(child.pid))) child.kill(signal);
  };
  return waitForExit(child, FATAL_SIGNALS, forwardSignal).finally(() => sentinel.stop());
}
