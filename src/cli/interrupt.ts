import { getSignalExitCode, TERMINATION_SIGNALS } from '../util/exit-cleanup.ts';

/**
 * Runs `task` with a signal that Ctrl-C aborts, so that it can clean up before exiting. A second Ctrl-C exits
 * immediately.
 */
export async function runInterruptible(task: (signal: AbortSignal) => Promise<number>): Promise<number> {
  const controller = new AbortController();
  let exitCode: number | undefined;
  const handleSignal = (signalName: NodeJS.Signals): void => {
    if (exitCode) process.exit(exitCode);
    exitCode = getSignalExitCode(signalName);
    controller.abort();
  };
  for (const signalName of TERMINATION_SIGNALS) process.on(signalName, handleSignal);
  try {
    const code = await task(controller.signal);
    return exitCode ?? code;
  } catch (error) {
    if (exitCode) return exitCode;
    throw error;
  } finally {
    for (const signalName of TERMINATION_SIGNALS) process.off(signalName, handleSignal);
  }
}
