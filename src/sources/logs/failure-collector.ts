import type { LogEvidence, LoggedFailure, ProviderError, WaitingConnection } from '../../model/log.ts';
import { deduplicateBy } from '../../util/collections.ts';

/** Failures beyond this limit are counted but not listed. */
const MAX_FAILURES = 200;
/** Far more than the number of connections that any tool has open at once. */
const MAX_MAP_ENTRIES = 2000;

/**
 * Returns a deep copy of `value` that is safe to retain. In V8, a substring keeps its whole input chunk in memory.
 * Slicing a concatenated string does not, and is much faster than `structuredClone`.
 */
export function copyWithoutSlices<T>(value: T): T {
  if (typeof value === 'string') return ` ${value}`.slice(1) as T;
  if (typeof value !== 'object' || value === null) return value;
  const copy = { ...value };
  for (const key in copy) copy[key] = copyWithoutSlices(copy[key]);
  return copy;
}

/** A map that stores copies of its keys and values, and evicts the older half of its entries when it is full. */
export class BoundedMap<T> extends Map<string, T> {
  override set(key: string, value: T): this {
    if (this.has(key)) return super.set(key, copyWithoutSlices(value));
    if (this.size >= MAX_MAP_ENTRIES)
      for (const oldKey of [...this.keys()].slice(0, MAX_MAP_ENTRIES / 2)) this.delete(oldKey);
    return super.set(copyWithoutSlices(key), copyWithoutSlices(value));
  }
}

interface FailureEntry {
  key: string;
  failure: LoggedFailure;
  /** For a failure of a nested tool: the keys of the scopes around it, and its own key there. */
  path?: string[];
}

/** Collects the failures, errors and unfinished runs that the readers of one scope find. */
export class FailureCollector {
  private readonly failures = new Map<string, FailureEntry>();
  private readonly providerErrors = new Map<string, ProviderError>();
  private readonly unfinishedRuns = new Map<string, number>();
  private unlisted: LogEvidence['omittedFailures'];
  private otherErrorLine: number | undefined;

  getFailure(key: string): LoggedFailure | undefined {
    return this.failures.get(key)?.failure;
  }

  hasFailure(predicate: (failure: LoggedFailure, key: string) => boolean): boolean {
    for (const { key, failure } of this.failures.values()) if (predicate(failure, key)) return true;
    return false;
  }

  /** Records `failure`, replacing any earlier failure with the same `key`. */
  recordFailure(key: string, failure: LoggedFailure, path?: string[]): void {
    if (this.failures.size < MAX_FAILURES || this.failures.has(key)) {
      const entry = { ...copyWithoutSlices({ key, failure }), path };
      this.failures.set(entry.key, entry);
    } else this.unlisted = { line: this.unlisted?.line ?? failure.line, count: (this.unlisted?.count ?? 0) + 1 };
  }

  clearFailure(key: string): void {
    this.failures.delete(key);
  }

  /** Adds the results of `nested`, the collector of the scope `scopeKey`. Returns true if it has a failure or a provider error. */
  merge(scopeKey: string, nested: FailureCollector, overrides?: Partial<LoggedFailure>): boolean {
    for (const { key, failure, path = [key] } of nested.listDistinctEntries())
      this.recordFailure(`${scopeKey} ${key}`, { ...failure, ...overrides }, [scopeKey, ...path]);
    for (const error of nested.providerErrors.values()) this.recordProviderError(error);
    for (const [tool, line] of nested.unfinishedRuns) this.markRunning(`${scopeKey} ${tool}`, line);
    if (nested.otherErrorLine !== undefined) this.recordOtherError(nested.otherErrorLine);
    if (nested.unlisted) {
      const { line, count } = nested.unlisted;
      this.unlisted = { line: this.unlisted?.line ?? line, count: (this.unlisted?.count ?? 0) + count };
    }
    return nested.failures.size > 0 || nested.providerErrors.size > 0;
  }

  /** Omits the failures that repeat a nested one: Terragrunt and Terraform quote the output of a failed command. */
  private listDistinctEntries(): FailureEntry[] {
    const entries = [...this.failures.values()];
    const formatIdentity = (key: string, { parsedError }: LoggedFailure): string => `${key} ${parsedError.cause}`;
    const nestedIdentities = new Set(
      entries.flatMap(({ path = [], failure }) => path.map((key) => formatIdentity(key, failure))),
    );
    return entries.filter(({ key, failure, path }) => path || !nestedIdentities.has(formatIdentity(key, failure)));
  }

  recordProviderError(error: ProviderError): void {
    if (!this.providerErrors.has(error.codes.join())) this.providerErrors.set(error.codes.join(), error);
  }

  clearProviderErrors(): void {
    this.providerErrors.clear();
  }

  get hasOtherError(): boolean {
    return this.otherErrorLine !== undefined;
  }

  recordOtherError(line: number): void {
    this.otherErrorLine = Math.min(line, this.otherErrorLine ?? line);
  }

  /**
   * Marks a run of `tool` as unfinished at `line`. Without `2>&1` the log contains no errors, so a run counts as
   * successful only once it reports success.
   */
  markRunning(tool: string, line: number): void {
    this.unfinishedRuns.set(tool, line);
  }

  isRunning(tool: string): boolean {
    return this.unfinishedRuns.has(tool);
  }

  markFinished(tool: string): void {
    this.unfinishedRuns.delete(tool);
  }

  toEvidence(file: string): LogEvidence {
    const { unlisted: omittedFailures, otherErrorLine } = this;
    // Several provisioners can run ssh or Ansible against one host, and fail in the same way.
    const entries = deduplicateBy(
      this.listDistinctEntries(),
      ({ key, failure: { tool, resource, host, parsedError } }) =>
        tool === 'ssh' || tool === 'ansible'
          ? JSON.stringify([resource, host, parsedError.host, parsedError.port, parsedError.cause])
          : key,
    );
    return {
      file,
      failures: entries.map(({ failure }) => failure).sort((left, right) => left.line - right.line),
      providerErrors: [...this.providerErrors.values()],
      omittedFailures,
      otherErrorLine,
      unfinishedRunLine: [...this.unfinishedRuns.values()][0],
    };
  }
}

export interface LogReader {
  /** Returns true if the line belongs to this reader's tool, so that other readers can skip it. */
  readLine(text: string, line: number): boolean;
  finish(): void;
  listWaitingConnections?(): WaitingConnection[];
}

/** The reader of a tool that runs other tools and prefixes their output. */
export interface WrapperReader extends LogReader {
  /** Returns the index of this tool's prefix in `text`, or -1. */
  findPrefixIndex(text: string): number;
}

/** The output of the commands that a scope's tools run. `key` identifies the resource, build or unit that runs one. */
export interface NestedOutput {
  readLine(key: string, text: string, line: number, overrides?: Partial<LoggedFailure>): void;
  /** Forgets the output of `key`. Call this when its command has succeeded, whatever it printed. */
  discard(key: string): void;
  /** Reports the failures in the output of `key`. Returns true if there is one, which explains the command's failure. */
  reportFailures(key: string): boolean;
}
