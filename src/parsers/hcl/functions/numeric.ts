import { roundFloatError } from '../values/operations.ts';
import { attachType, createCollectionType, NUMBER } from '../values/types.ts';
import type { Value } from '../values/value.ts';
import {
  defineFunction,
  defineVariadic,
  expectElements,
  expectInteger,
  expectNumber,
  expectString,
  type FunctionTable,
  throwEvaluationError,
} from './define.ts';

const DIGITS = '0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ';
/** Terraform's limit on the length of the result of `range`. */
const MAX_RANGE_LENGTH = 1024;

function rejectNaN(result: number): number {
  return Number.isNaN(result) ? throwEvaluationError('the result is not a number') : result + 0;
}

function parseInteger(source: Value, baseValue: Value): number {
  if (typeof source === 'number') throwEvaluationError('parseint requires a string');
  const base = expectInteger(baseValue);
  if (base < 2 || base > DIGITS.length) throwEvaluationError('the base must be from 2 to 62');
  const numberText = base <= 36 ? expectString(source).toLowerCase() : expectString(source);
  const digits = [...numberText.replace(/^[+-]/, '')].map((digit) => DIGITS.indexOf(digit));
  if (digits.length === 0 || digits.some((digit) => digit < 0 || digit >= base))
    throwEvaluationError('the value is not an integer in that base');
  const magnitude = digits.reduce((sum, digit) => sum * base + digit, 0);
  return numberText.startsWith('-') ? 0 - magnitude : magnitude;
}

function buildRange(args: Value[]): number[] {
  const numbers = args.map(expectNumber);
  const [start = 0, end = 0, step = end < start ? -1 : 1] = numbers.length === 1 ? [0, ...numbers] : numbers;
  if (step < 0 ? end > start : end < start) throwEvaluationError('the step has the wrong sign for the range');
  const result: number[] = [];
  for (let next = start; step < 0 ? next > end : next < end; next = roundFloatError(next + step)) {
    if (result.push(next) > MAX_RANGE_LENGTH)
      throwEvaluationError(`range would return more than ${MAX_RANGE_LENGTH} values`);
  }
  return attachType(result, createCollectionType('list', NUMBER));
}

export const NUMERIC_FUNCTIONS: FunctionTable = {
  abs: defineFunction((value) => Math.abs(expectNumber(value))),
  ceil: defineFunction((value) => rejectNaN(Math.ceil(expectNumber(value)))),
  floor: defineFunction((value) => Math.floor(expectNumber(value))),
  log: defineFunction((value, base) => rejectNaN(Math.log(expectNumber(value)) / Math.log(expectNumber(base)))),
  max: defineVariadic(1, Infinity, (args) => args.map(expectNumber).reduce((left, right) => Math.max(left, right))),
  min: defineVariadic(1, Infinity, (args) => args.map(expectNumber).reduce((left, right) => Math.min(left, right))),
  parseint: defineFunction(parseInteger),
  pow: defineFunction((value, power) => {
    const [base, exponent] = [expectNumber(value), expectNumber(power)];
    // Go returns 1 for an infinite power of 1 or -1, where JavaScript returns NaN.
    return Math.abs(base) === 1 && !Number.isFinite(exponent) ? 1 : rejectNaN(base ** exponent);
  }),
  range: defineVariadic(1, 3, buildRange),
  signum: defineFunction((value) => Math.sign(expectInteger(value))),
  sum: defineFunction((list) => {
    const numbers = expectElements(list).map(expectNumber);
    return numbers.length > 0
      ? numbers.reduce((left, right) => roundFloatError(left + right))
      : throwEvaluationError('an empty list has no sum');
  }),
};
