import { createLocatedText, type LocatedText, UNKNOWN_PLACEHOLDER } from '../../../model/located-text.ts';
import type { SourceLocation } from '../../../model/network.ts';
import type { TemplateIssue } from '../../../model/user-data.ts';
import { getCollectionItems, Unknown, type Value } from '../../../parsers/hcl/values/value.ts';
import { splitLinesKeepingEnds } from '../../../util/text.ts';
import type { BlockView } from '../configuration.ts';
import { readLocalFile } from './files.ts';
import {
  evaluateScoped,
  findMemberExpression,
  findOriginExpression,
  matchFunctionCall,
  matchResourceAttribute,
} from './origin.ts';
import { type TextSegment, toLocatedText, toTextSegments } from './segments.ts';
import { TextTracer } from './trace.ts';

/** The expression that produces an argument's value, after following locals, variables and outputs. */
interface ValueOrigin {
  /** A function name (`templatefile`, `file`), a resource type (`template_file`), `text` or `other`. */
  kind: string;
  location: SourceLocation;
  /** The first argument of `file` or `templatefile`, when it is known. */
  path?: string;
}

function getArgumentValue(block: BlockView, argument: string, index: number | undefined): Value {
  const value = block.get(argument);
  return index === undefined ? value : (getCollectionItems(value)?.[index] ?? null);
}

/**
 * Replaces `tracedText` with `value` if a plan resolved it to a different string. Source locations are preserved if the
 * line counts match.
 */
export function applyPlannedText(tracedText: LocatedText, value: Value): LocatedText {
  if (typeof value !== 'string' || tracedText.text === value) return tracedText;
  const isAligned = splitLinesKeepingEnds(value).length === splitLinesKeepingEnds(tracedText.text).length;
  return { text: value, locateLine: isAligned ? tracedText.locateLine : () => tracedText.locateLine(1) };
}

export function traceArgument(tracer: TextTracer, block: BlockView, argument: string, index?: number): TextSegment[] {
  const scopedExpression = block.getScopedExpression?.(argument);
  const value = getArgumentValue(block, argument, index);
  if (!scopedExpression) return toTextSegments(value, block.location);
  return index === undefined ? tracer.trace(scopedExpression) : tracer.traceItem(scopedExpression, index, value);
}

/**
 * Returns the text of `argument`, or of its item at `index`, with a placeholder for each unknown segment. Returns
 * `undefined` if it is unset, not text or entirely unknown.
 */
export function getArgumentText(block: BlockView, argument: string, index?: number): LocatedText | undefined {
  const value = getArgumentValue(block, argument, index);
  if (typeof value === 'object' && !(value instanceof Unknown)) return undefined;
  const segments = traceArgument(new TextTracer(), block, argument, index);
  const text = applyPlannedText(toLocatedText(segments, block.getSyntax(argument)?.location ?? block.location), value);
  return text.text === UNKNOWN_PLACEHOLDER ? undefined : text;
}

export function findValueOrigin(block: BlockView, argument: string, index?: number): ValueOrigin | undefined {
  const argumentExpression = block.getScopedExpression?.(argument);
  const start =
    argumentExpression && index !== undefined ? findMemberExpression(argumentExpression, index) : argumentExpression;
  if (!start) return undefined;
  const scopedExpression = findOriginExpression(start);
  const { location, expression } = scopedExpression;
  const call = matchFunctionCall(scopedExpression);
  if (!call)
    return {
      kind:
        expression.kind === 'template' ? 'text' : (matchResourceAttribute(scopedExpression)?.resource.type ?? 'other'),
      location,
    };
  const path = /^(template)?file/.test(call.name) && call.args[0] ? evaluateScoped(call.args[0]) : undefined;
  return { kind: call.name, location, ...(typeof path === 'string' && { path }) };
}

/**
 * Reads the local file at the path in `argument`, or in its item at `index`, preserving a BOM and CRLF. Returns
 * `absent` if the file is definitely missing, and `unknown` for a directory, an unknown path or a path that may exist
 * on another machine.
 */
export function readArgumentFile(
  block: BlockView,
  argument: string,
  index?: number,
): LocatedText | 'absent' | 'unknown' {
  const run = block.getScopedExpression?.(argument)?.scope.run;
  const localFile = run ? readLocalFile(run, getArgumentValue(block, argument, index)) : 'unknown';
  return typeof localFile === 'string' ? localFile : createLocatedText(localFile.bytes.toString(), localFile.file);
}

/** Finds the template errors that Terraform would report in `argument` or any of its items. */
export function findTemplateIssues(block: BlockView, argument: string): TemplateIssue[] {
  const tracer = new TextTracer();
  const scopedExpression = block.getScopedExpression?.(argument);
  if (!scopedExpression) return [];
  const list = findOriginExpression(scopedExpression);
  if (list.expression.kind !== 'tuple') tracer.trace(scopedExpression);
  else for (const expression of list.expression.items) tracer.trace({ ...list, expression });
  return tracer.issues;
}
