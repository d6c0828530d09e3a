import { constants } from 'node:os';

export const TERMINATION_SIGNALS = ['SIGINT', 'SIGTERM', 'SIGHUP'] as const;

/** Shells report termination by a signal as this value plus the signal number. */
const SIGNAL_EXIT_CODE_BASE = 128;

export function getSignalExitCode(signal: NodeJS.Signals): number {
  return SIGNAL_EXIT_CODE_BASE + constants.signals[signal];
}

const cleanups = new Set<() => void>();

function runCleanups(): void {
  for (const cleanup of cleanups) cleanup();
  cleanups.clear();
  updateListeners('off');
}

/** Runs the cleanups, then raises `signal`. Node emits no `exit` event when a signal terminates it. */
export function exitWithSignal(signal: NodeJS.Signals): void {
  runCleanups();
  process.kill(process.pid, signal);
}

/**
 * Removes this module's listener while other listeners handle `signal`. Some, such as the signal-exit package, act only
 * when they are the sole listener: they unregister and raise the signal again. This listener is restored by then.
 */
function suspendListener(signal: NodeJS.Signals): void {
  const restoreListener = (): void => {
    process.off('removeListener', onListenerRemoved);
    if (cleanups.size > 0 && !process.listeners(signal).includes(onSignal)) process.prependListener(signal, onSignal);
  };
  const onListenerRemoved = (): void => {
    if (process.listenerCount(signal) === 0) restoreListener();
  };
  process.off(signal, onSignal);
  process.on('removeListener', onListenerRemoved);
  process.nextTick(restoreListener);
}

/** Exits only if no other listener handles `signal`; otherwise the host application decides when to exit. */
function onSignal(signal: NodeJS.Signals): void {
  if (process.listenerCount(signal) === 1) exitWithSignal(signal);
  else suspendListener(signal);
}

function updateListeners(method: 'prependListener' | 'off'): void {
  const events: NodeJS.EventEmitter = process;
  events[method]('exit', runCleanups);
  for (const signal of TERMINATION_SIGNALS) events[method](signal, onSignal);
}

/** Registers `cleanup` to run on process exit or a termination signal. Returns a function that unregisters it. */
export function registerExitCleanup(cleanup: () => void): () => void {
  if (cleanups.size === 0) updateListeners('prependListener');
  cleanups.add(cleanup);
  return () => {
    if (cleanups.delete(cleanup) && cleanups.size === 0) updateListeners('off');
  };
}
