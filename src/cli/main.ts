import { CommanderError } from 'commander';
import { createProgram } from './program.ts';

async function reportError(error: unknown): Promise<void> {
  if (error instanceof CommanderError && error.exitCode === 0) return;
  (await import('./failure.ts')).exitWithError(error);
}

/** The AWS SDK calls `os.homedir()`, which throws if HOME is unset and the uid has no passwd entry. */
function ensureHomeDirectory(): void {
  if (process.env.HOME) return;
  try {
    process.getBuiltinModule('node:os').homedir();
  } catch {
    process.env.HOME = '/nonexistent';
  }
}

/** Runs the command line. `onLoadError` is called if the module that reports errors cannot be loaded either. */
export function runCli(onLoadError: (error: unknown) => void): void {
  const handleError = (error: unknown): void => void reportError(error).catch(onLoadError);
  process.on('uncaughtException', handleError);
  ensureHomeDirectory();
  createProgram().parseAsync().catch(handleError);
}
