import { createMissingFact, getMissingInput, type Missing, type MissingInput } from '../../../model/fact.ts';
import type { HclExpression } from '../syntax/ast.ts';

/** A Terraform value. Lists and tuples are arrays; maps and objects are `Map`s. */
export type Value = null | boolean | number | string | Value[] | SetValue | ObjectValue | Unknown;

/** A map or object. Resources and module calls evaluate members lazily, so prefer `get` to reading every key. */
export interface ObjectValue {
  get(key: string): Value | undefined;
  keys(): Iterable<string>;
}

/** A set, whose `items` are distinct and in Terraform's order. */
export class SetValue {
  readonly items: Value[];

  constructor(items: Value[]) {
    this.items = items;
  }
}

/** An attribute of a resource instance that is known only after apply or an AWS lookup. */
export interface Reference {
  /** For example, `module.net.aws_subnet.a[1]` or `data.aws_vpc.main`. */
  address: string;
  /** For example, `id`, or `ids.0` for a member of an attribute. */
  attribute: string;
}

/** A value that static evaluation cannot determine. A known collection may contain unknown members. */
export class Unknown {
  /** A clause that completes "unknown because …". It never quotes a value. */
  readonly reason: string;
  /** Set if the value is exactly this attribute (a symbolic reference). Functions that only copy values preserve it. */
  readonly reference?: Reference;
  /** The segments of a partly known string, such as `"${aws_eip.a.public_ip}/32"`. */
  readonly parts?: (string | Unknown)[];
  /** The input that the user can supply to make the value known. */
  readonly input?: MissingInput;

  /** `cause` is the reason, or the unknown value or missing fact that this one is derived from. */
  constructor(cause: string | Unknown | Missing, details: Partial<Omit<Unknown, 'reason' | 'toMissingFact'>> = {}) {
    const fact =
      typeof cause === 'string' ? createMissingFact(cause) : cause instanceof Unknown ? cause.toMissingFact() : cause;
    this.reason = fact.missing;
    this.input = details.input ?? getMissingInput(fact);
    this.reference = details.reference;
    this.parts = details.parts;
  }

  /** Converts the value to a missing fact with the same reason and input. */
  toMissingFact(): Missing {
    return createMissingFact(this.reason, this.input);
  }
}

/**
 * The result of `coalesce` when its first argument may be empty. Whether an IP address is empty depends on the network
 * configuration, so consumers choose among `candidates`.
 */
export class PendingCoalesce extends Unknown {
  readonly candidates: Value[];

  constructor(first: Unknown, rest: Value[]) {
    super(first);
    this.candidates = [first, ...rest];
  }
}

/**
 * A list of unknown length, such as `concat` of a known and an unknown list. An unknown member may represent any number
 * of elements.
 */
export class PartlyKnownList extends Unknown {
  readonly members: Value[];

  constructor(cause: Unknown, members: Value[]) {
    super(cause);
    this.members = members;
  }
}

/** The size of an unknown collection. Collections with the same keys share one instance. */
export class UnknownCount extends Unknown {
  readonly isPositive: boolean;

  constructor(cause: Unknown, isPositive: boolean) {
    super(cause);
    this.isPositive = isPositive;
  }
}

/**
 * A number or bool unified with a value of unknown type, so it may have become a string. Any conversion resolves it.
 */
export class UntypedScalar extends Unknown {
  readonly value: number | boolean;

  constructor(value: number | boolean) {
    super('a value may have been converted to a string to match a type that only the provider knows');
    this.value = value;
  }
}

export function unwrapUntypedScalar(value: Value): Value {
  return value instanceof UntypedScalar ? value.value : value;
}

/** An error that Terraform would also report. `try` and `can` catch it; elsewhere it becomes an `Unknown`. */
export class EvaluationError extends Error {
  /** The innermost expression that fails. */
  expression?: HclExpression;
  /** It results from an approximate operand, so Terraform may not report it. See `FailureTracker`. */
  isUncertain = false;
}

/** A template has a syntax error or uses an undefined variable. */
export class TemplateError extends EvaluationError {}

/** Runs `compute`, and returns an `EvaluationError` instead of throwing it. */
export function catchEvaluationError<T>(compute: () => T): T | EvaluationError {
  try {
    return compute();
  } catch (error) {
    if (error instanceof EvaluationError) return error;
    throw error;
  }
}

/** A file does not exist. */
export class MissingFileError extends EvaluationError {
  /** As the configuration passes it. It may be a secret. */
  readonly path: string;

  constructor(message: string, path: string) {
    super(message);
    this.path = path;
  }
}

export function isObjectValue(value: Value | undefined): value is ObjectValue {
  return typeof value === 'object' && value !== null && 'get' in value;
}

/** Returns the elements of a list, tuple or set, or `undefined` for any other value. */
export function getCollectionItems(value: Value | undefined): Value[] | undefined {
  if (value instanceof SetValue) return value.items;
  return Array.isArray(value) ? value : undefined;
}

const NEVER_EMPTY_ATTRIBUTE = /^(id|arn|(default|main)_\w+_id|allocation_id|primary_network_interface_id|key_name)$/;

const AVAILABILITY_ZONES_ADDRESS = /(^|\.)data\.aws_availability_zones\.[\w-]+(\[.*\])?$/;

/** Checks whether an unknown refers to a region's Availability Zones, or to one of them. That list is never empty. */
export function isAvailabilityZoneReference({ reference }: Unknown): boolean {
  return (
    reference !== undefined &&
    /^(names|zone_ids)\b/.test(reference.attribute) &&
    AVAILABILITY_ZONES_ADDRESS.test(reference.address)
  );
}

/**
 * Checks whether an unknown is a string that is neither null nor empty, which resolves `id != ""`, `coalesce` and
 * `compact`.
 */
export function isDefinitelyNonEmpty({ reference, parts }: Unknown): boolean {
  if (parts) return parts.some((part) => (typeof part === 'string' ? part !== '' : isDefinitelyNonEmpty(part)));
  return reference !== undefined && NEVER_EMPTY_ATTRIBUTE.test(reference.attribute);
}
