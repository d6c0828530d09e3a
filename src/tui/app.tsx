import { render } from 'ink';
import { type ReactNode, useMemo, useReducer } from 'react';
import { exitWithSignal } from '../util/exit-cleanup.ts';
import { InputError } from '../util/input-error.ts';
import { escapeUnprintable } from '../util/text.ts';
import { AppContext, reduceAppState } from './hooks/app-state.ts';
import { FixStore } from './hooks/fix-store.ts';
import { useInputQueue } from './hooks/keyboard.ts';

const EXIT_SIGNALS = ['SIGINT', 'SIGTERM', 'SIGHUP', 'SIGQUIT'] as const;

interface AppProps {
  hasColor: boolean;
  fixStore: FixStore;
  children: ReactNode;
}

/** Provides the context that every screen needs. */
export function App({ hasColor, fixStore, children }: AppProps): ReactNode {
  const [state, dispatch] = useReducer(reduceAppState, { prompts: [] });
  const inputHandlerRef = useInputQueue();
  const context = useMemo(
    () => ({ ...state, dispatch, hasColor, inputHandlerRef, fixStore }),
    [state, hasColor, inputHandlerRef, fixStore],
  );
  return <AppContext value={context}>{children}</AppContext>;
}

/**
 * Shows the element that `renderScreen` returns on the alternate screen, until it exits. Resolves with the last value
 * passed to `setResult`, and rejects if the screen exits with an error. Temporary fixes are reverted first.
 * Both stdin and stdout must be terminals.
 */
export async function runApp<Result>(
  renderScreen: (setResult: (result: Result) => void) => ReactNode,
): Promise<Result | undefined> {
  let lastResult: Result | undefined;
  const screen = renderScreen((result) => (lastResult = result));
  const fixStore = new FixStore();
  const hasColor = !process.env.NO_COLOR && process.stdout.hasColors();
  const app = render(
    <App hasColor={hasColor} fixStore={fixStore}>
      {screen}
    </App>,
    {
      alternateScreen: true,
      incrementalRendering: true,
      // The command has already chosen the TUI. By default, Ink prints only the last frame if CI is set.
      interactive: true,
      patchConsole: false,
    },
  );
  const closeApp = (): void => {
    process.off('uncaughtExceptionMonitor', closeApp);
    app.unmount();
  };
  let fatalSignal: NodeJS.Signals | undefined;
  const handleSignal = (signal: NodeJS.Signals): void => {
    // Raw mode is off while the terminal is suspended. The signal is then forwarded to the child process.
    if (!process.stdin.isRaw) return;
    if (signal !== 'SIGINT') fatalSignal = signal;
    closeApp();
  };
  // Reading or writing a terminal that has hung up fails.
  process.stdin.on('error', closeApp);
  process.stdout.on('error', closeApp);
  // The monitor runs before Node prints a stack trace, which would otherwise be lost with the alternate screen.
  process.on('uncaughtExceptionMonitor', closeApp);
  for (const signal of EXIT_SIGNALS) process.on(signal, handleSignal);
  const [outcome] = await Promise.allSettled([app.waitUntilExit().finally(closeApp)]);
  // The signal handlers stay until now, so that a second signal cannot interrupt a revert.
  const { messages, errors } = await fixStore.close();
  const isReverted = errors.length === 0;
  const lines = fatalSignal || outcome.status === 'rejected' ? [...messages, ...errors] : messages;
  for (const line of lines) process.stderr.write(`sshwhy: ${escapeUnprintable(line)}\n`);
  for (const signal of EXIT_SIGNALS) process.off(signal, handleSignal);
  if (fatalSignal) exitWithSignal(fatalSignal);
  if (outcome.status === 'rejected') throw outcome.reason;
  if (!isReverted) throw new InputError('not-reverted', escapeUnprintable(errors.join(' ')));
  return lastResult;
}
