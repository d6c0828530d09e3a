type Handler<Args extends unknown[]> = (...args: Args) => Promise<number>;

/** Converts `run`, which returns the exit code, into a Commander action. */
export function toAction<Args extends unknown[]>(run: Handler<Args>): (...args: Args) => Promise<void> {
  return async (...args) => {
    const { exitWhenFlushed } = await import('./streams.ts');
    process.exitCode = await run(...args);
    exitWhenFlushed();
  };
}

/** Like `toAction`, but calls `load` only if the command is chosen, so that `--help` loads no handler. */
export function toLazyAction<Args extends unknown[]>(
  load: () => Promise<{ run: Handler<Args> }>,
): (...args: Args) => Promise<void> {
  return toAction(async (...args: Args) => (await load()).run(...args));
}
