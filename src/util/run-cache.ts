import { AsyncLocalStorage } from 'node:async_hooks';

/** The entries of each cache in the current run. */
const storage = new AsyncLocalStorage<Map<object, Map<string, unknown>>>();

/** Calls `run` with every `RunCache` empty and enabled. Concurrent runs share nothing. */
export function withRunCaches<T>(run: () => T): T {
  return storage.run(new Map(), run);
}

/** Shares a result between the configurations of one run. Outside `withRunCaches`, nothing is cached. */
export class RunCache<Value> {
  /** Returns the value for `key`, calling `compute` if the current run has none. */
  get(key: string, compute: () => Value): Value {
    const entries = storage.getStore()?.getOrInsertComputed(this, () => new Map());
    return entries ? (entries.getOrInsertComputed(key, compute) as Value) : compute();
  }
}
