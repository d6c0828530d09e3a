import { callFunction } from '../../../parsers/hcl/eval/calls.ts';
import type { ScopedExpression } from '../../../parsers/hcl/eval/scope.ts';
import { isSingleToken } from '../../../parsers/hcl/functions/symbols.ts';
import { deriveUnknown } from '../../../parsers/hcl/values/operations.ts';
import type { Value } from '../../../parsers/hcl/values/value.ts';
import { evaluateScoped } from './origin.ts';
import { joinTextSegments, sliceTextSegments, type TextSegment, toTextSegments } from './segments.ts';

const TRIM_FUNCTIONS = new Set(['trimspace', 'chomp', 'trim', 'trimprefix', 'trimsuffix']);
/** The functions that can be applied to each segment separately, with the index of their text argument. */
const SEGMENTWISE_FUNCTIONS = new Map([
  ['replace', 0],
  ['indent', 1],
]);

/** Traces the arguments of a call. */
interface Tracer {
  trace(expression: ScopedExpression): TextSegment[];
  traceItem(list: ScopedExpression, index: number, value: Value): TextSegment[];
}

function traceJoin(tracer: Tracer, separator: ScopedExpression, list: ScopedExpression): TextSegment[] | undefined {
  const items = evaluateScoped(list);
  if (!Array.isArray(items)) return undefined;
  const separatorSegments = toTextSegments(evaluateScoped(separator), separator.location);
  return items.flatMap((value, index) =>
    (index === 0 ? [] : separatorSegments).concat(tracer.traceItem(list, index, value)),
  );
}

/** Traces a `format` call that uses only `%s`, the usual way to prepend a header to an encoded document. */
function traceFormat(tracer: Tracer, format: ScopedExpression, values: ScopedExpression[]): TextSegment[] | undefined {
  const segments = tracer.trace(format);
  const fields = joinTextSegments(segments).split('%s');
  if (fields.length !== values.length + 1 || fields.some((field) => field.includes('%'))) return undefined;
  let start = 0;
  return fields.flatMap((field, index) => {
    const literalSegments = sliceTextSegments(segments, start, start + field.length);
    start += field.length + '%s'.length;
    const value = values[index];
    return value ? literalSegments.concat(tracer.trace(value)) : literalSegments;
  });
}

function traceTransform(tracer: Tracer, name: string, args: ScopedExpression[]): TextSegment[] | undefined {
  const textIndex = SEGMENTWISE_FUNCTIONS.get(name) ?? 0;
  const textArgument = args[textIndex];
  if (!textArgument) return undefined;
  const values = args.map((argument) => (argument === textArgument ? null : evaluateScoped(argument)));
  const applyFunction = (text: string): Value =>
    callFunction(textArgument.scope.run, name, values.with(textIndex, text));
  const segments = tracer.trace(textArgument);
  const inputText = joinTextSegments(segments);
  const outputText = applyFunction(inputText);
  if (typeof outputText !== 'string') return undefined;
  if (TRIM_FUNCTIONS.has(name)) {
    const start = name === 'trimprefix' ? inputText.length - outputText.length : inputText.indexOf(outputText);
    return sliceTextSegments(segments, start, start + outputText.length);
  }
  const preservesReferences = name === 'indent' || /^\s+$/.test(String(values[1]));
  const transformedSegments = segments.map((segment) => {
    if (!segment.unknown) return { ...segment, text: String(applyFunction(segment.text)) };
    return preservesReferences && isSingleToken(segment.unknown)
      ? segment
      : { ...segment, unknown: deriveUnknown(segment.unknown) };
  });
  return joinTextSegments(transformedSegments) === outputText ? transformedSegments : undefined;
}

/** Traces a call to the string function `name`. Returns `undefined` if its result cannot be mapped to `args`. */
export function traceStringFunction(tracer: Tracer, name: string, args: ScopedExpression[]): TextSegment[] | undefined {
  const [firstArgument, secondArgument] = args;
  if (!firstArgument) return undefined;
  if (name === 'join')
    return secondArgument && args.length === 2 ? traceJoin(tracer, firstArgument, secondArgument) : undefined;
  if (name === 'format') return traceFormat(tracer, firstArgument, args.slice(1));
  return TRIM_FUNCTIONS.has(name) || SEGMENTWISE_FUNCTIONS.has(name) ? traceTransform(tracer, name, args) : undefined;
}
