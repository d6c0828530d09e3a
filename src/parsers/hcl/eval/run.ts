import type { SourceLocation } from '../../../model/network.ts';
import { formatSourceLocation } from '../../../model/value-origin.ts';
import type { Environment } from '../../../util/environment.ts';
import { InputError } from '../../../util/input-error.ts';
import type { FunctionTable } from '../functions/define.ts';
import type { HclExpression } from '../syntax/ast.ts';
import { TOO_LARGE_ERROR_CODE } from '../syntax/source.ts';
import { EvaluationError, getCollectionItems, Unknown, type Value } from '../values/value.ts';
import type { CandidateSelector } from './candidates.ts';
import { evaluateInScope } from './expression.ts';
import { FailedValue, FailureTracker } from './failures.ts';
import type { EvaluationScope } from './scope.ts';
import { SecretTracker } from './secrets.ts';

/** Maximum evaluation depth, including followed references. Real modules stay under 200. */
const MAX_DEPTH = 600;
/** Maximum iterations of `for` and `dynamic` per run, which take a few seconds. */
const MAX_ITERATIONS = 5_000_000;
/** Maximum resource and module instances per run, far more than a state file contains in practice. */
const MAX_INSTANCES = 100_000;
/** Maximum size of a value in characters. Stops exponential growth, such as repeated doubling. */
const MAX_VALUE_SIZE = 32_000_000;
/** The size that each element adds to its collection, which limits a collection to two million elements. */
const ELEMENT_SIZE = 16;

export interface EvaluationRunOptions {
  rootDir: string;
  /** Supplies the files that `rootDir` does not have. */
  lowerDir?: string;
  /** The tracker of another run, to which this one passes values. */
  secrets?: SecretTracker;
  env: Environment;
  /** The functions that expressions may call, by name. A call to any other evaluates to an `Unknown`. */
  functions: FunctionTable;
  /** Without it, a value that is one of a known set is unknown. */
  selector?: CandidateSelector;
}

/** The state and resource limits shared by all evaluations of one configuration. */
export class EvaluationRun {
  readonly options: EvaluationRunOptions;
  readonly secrets: SecretTracker;
  /** Cache of parsed template files, since every instance of a block renders the same file. */
  readonly templates: Map<string, HclExpression> = new Map();
  readonly failureTracker: FailureTracker = new FailureTracker();
  private depth = 0;
  private iterationCount = 0;
  private instanceCount = 0;
  private location?: SourceLocation;
  private readonly sizes = new WeakMap<object, number>();

  constructor(options: EvaluationRunOptions) {
    this.options = options;
    this.secrets = options.secrets ?? new SecretTracker();
  }

  /** Creates a top-level scope, such as that of a module or a template file. `resolveGlobal` resolves its root names. */
  createScope(resolveGlobal: EvaluationScope['resolveGlobal']): EvaluationScope {
    return { run: this, evaluate: evaluateInScope, resolveGlobal, invariantCache: new Map() };
  }

  /**
   * Runs `compute` for the top-level expression at `location`, such as an argument or a local value. Converts an
   * `EvaluationError` to an `Unknown`.
   */
  evaluateAt<T>(location: SourceLocation, compute: () => T): T | Unknown {
    const { depth, location: outerLocation } = this;
    this.location = location;
    try {
      return compute();
    } catch (error) {
      // A reference through a resource or module counts as one level but uses many stack frames.
      if (error instanceof RangeError && error.message.includes('call stack'))
        this.throwLimitError('chains too many references');
      if (!(error instanceof EvaluationError)) throw error;
      return new FailedValue(error, location);
    } finally {
      this.depth = depth;
      this.location = outerLocation;
    }
  }

  enterExpression(): void {
    if (this.depth >= MAX_DEPTH) this.throwLimitError(`nests expressions and references more than ${MAX_DEPTH} deep`);
    this.depth++;
  }

  leaveExpression(): void {
    this.depth--;
  }

  countIterations(count: number): void {
    this.iterationCount += count;
    if (this.iterationCount > MAX_ITERATIONS)
      this.throwLimitError(`needs more than ${formatThousands(MAX_ITERATIONS)} loop iterations`);
  }

  countInstances(count: number, location: SourceLocation): void {
    this.instanceCount += count;
    if (this.instanceCount > MAX_INSTANCES)
      this.throwLimitError(`creates more than ${formatThousands(MAX_INSTANCES)} instances`, location);
  }

  /** Returns the size of `value`. Throws `InputError` if it exceeds `MAX_VALUE_SIZE`. */
  measureValue(value: Value): number {
    const size = typeof value === 'string' ? value.length : this.measureMembers(value);
    if (size > MAX_VALUE_SIZE) this.throwLimitError(`builds a value of more than ${MAX_VALUE_SIZE / 1e6} MB`);
    return size;
  }

  private measureMembers(value: Value): number {
    if (typeof value !== 'object' || value === null) return 0;
    let size = this.sizes.get(value);
    if (size === undefined) {
      size = 0;
      const parts =
        value instanceof Unknown ? value.parts : value instanceof Map ? value.values() : getCollectionItems(value);
      for (const part of parts ?? []) size += ELEMENT_SIZE + this.measureValue(part);
      this.sizes.set(value, size);
    }
    return size;
  }

  private throwLimitError(problem: string, location: SourceLocation | undefined = this.location): never {
    const locationSuffix = location ? ` at ${formatSourceLocation(location)}` : '';
    throw new InputError(
      TOO_LARGE_ERROR_CODE,
      `The configuration ${problem}${locationSuffix}, which exceeds sshwhy's limit.`,
    );
  }
}

function formatThousands(number: number): string {
  return number.toLocaleString('en-US');
}

const IN_PROGRESS = Symbol('in progress');

/** Memoizes results by name. A result that depends on itself is unknown. */
export class Memo<T> {
  private results?: Map<string, T | typeof IN_PROGRESS>;

  get(name: string, compute: () => T): T | Unknown {
    this.results ??= new Map();
    const cachedResult = this.results.get(name);
    if (cachedResult === IN_PROGRESS) return new Unknown(`${name} refers to itself through a cycle`);
    if (cachedResult !== undefined) return cachedResult;
    this.results.set(name, IN_PROGRESS);
    try {
      const result = compute();
      this.results.set(name, result);
      return result;
    } catch (error) {
      this.results.delete(name);
      throw error;
    }
  }
}
