import type { SourceLocation } from '../../../model/network.ts';
import type { TemplateIssue } from '../../../model/user-data.ts';
import { listIterationEntries } from '../../../parsers/hcl/eval/access.ts';
import { callFunction } from '../../../parsers/hcl/eval/calls.ts';
import {
  bindVariable,
  type EvaluationScope,
  lookUpBinding,
  type ScopedExpression,
} from '../../../parsers/hcl/eval/scope.ts';
import { createTemplateScope, evaluateTemplatePart, parseTemplateCached } from '../../../parsers/hcl/eval/template.ts';
import type { TemplatePart } from '../../../parsers/hcl/syntax/ast.ts';
import { toBoolValue } from '../../../parsers/hcl/values/operations.ts';
import {
  catchEvaluationError,
  EvaluationError,
  isObjectValue,
  Unknown,
  type Value,
} from '../../../parsers/hcl/values/value.ts';
import { splitLinesKeepingEnds } from '../../../util/text.ts';
import { readLocalFile } from './files.ts';
import {
  evaluateScoped,
  findMemberExpression,
  findOriginExpression,
  matchFunctionCall,
  matchResourceAttribute,
} from './origin.ts';
import {
  encodeToSegments,
  joinTextSegments,
  type TextSegment,
  toLocatedText,
  toSourceSegments,
  toTextSegments,
} from './segments.ts';
import { findShellExpansion, listTemplateVariables } from './template-issues.ts';
import { traceStringFunction } from './trace-functions.ts';

/**
 * Limits on the number and depth of expressions traced for one text. Beyond either, a value is located at the line that
 * uses it.
 */
const MAX_TRACED_EXPRESSIONS = 5000;
const MAX_DEPTH = 30;

/** A shorter line, such as `done`, reveals nothing, and masking it would also mask ordinary words in the report. */
const MIN_SECRET_LINE_LENGTH = 8;

interface TemplateInput {
  source: TextSegment[];
  variables: Value;
  templateVariables?: ScopedExpression;
  /**
   * `templatefile` validates every variable before rendering; `template_file` fails only on those that it evaluates.
   */
  checksAllNames: boolean;
}

/** Maps the line numbers of a template to source locations. */
interface LineMapping {
  locate(line: number): SourceLocation;
  /** False for a quoted string, whose `\n` starts no new line in the file. */
  isMultiline: boolean;
  /** Set in a template with its own variables. */
  rendering?: { call: SourceLocation; variables: Value };
}

function endsWithNewline(parts: TemplatePart[]): boolean {
  const lastPart = parts.at(-1);
  return lastPart?.kind === 'text' && /\n\s*$/.test(lastPart.text);
}

/**
 * Re-evaluates a string expression and records the source location of each segment. If the results differ, the
 * evaluator's takes precedence.
 */
export class TextTracer {
  readonly issues: TemplateIssue[] = [];
  /** Keyed by the template's `resolveGlobal`, which all its nested scopes share. */
  private readonly lineMappings = new Map<EvaluationScope['resolveGlobal'], LineMapping>();
  private tracedCount = 0;
  private depth = 0;

  trace(start: ScopedExpression): TextSegment[] {
    const value = evaluateScoped(start);
    if (++this.tracedCount > MAX_TRACED_EXPRESSIONS || this.depth >= MAX_DEPTH)
      return toTextSegments(value, start.location);
    const scopedExpression = findOriginExpression(start);
    this.depth++;
    const segments = catchEvaluationError(() => this.traceOrigin(scopedExpression));
    this.depth--;
    const matchesValue = Array.isArray(segments) && (value instanceof Unknown || joinTextSegments(segments) === value);
    if (typeof value === 'string') this.markSecretLines(value, start.scope, matchesValue ? segments : []);
    return matchesValue ? segments : toTextSegments(value, scopedExpression.location);
  }

  /**
   * Marks each line of a multiline secret as sensitive, because findings quote single lines and masking matches only
   * complete secrets.
   */
  private markSecretLines(value: string, { run }: EvaluationScope, segments: TextSegment[]): void {
    if (!value.includes('\n') || !run.secrets.containsSecret(value)) return;
    const isOnlyDerived = segments.some(({ text }) => run.secrets.containsSecret(text));
    if (!isOnlyDerived)
      run.secrets.markSensitive(
        splitLinesKeepingEnds(value).filter(
          (line) => line.trim().length >= MIN_SECRET_LINE_LENGTH && !line.startsWith('#'),
        ),
      );
  }

  private traceOrigin(scopedExpression: ScopedExpression): TextSegment[] | undefined {
    const { expression, scope } = scopedExpression;
    if (expression.kind === 'template') {
      const { location } = expression;
      // A JSON string occupies one source line, even if it contains newlines.
      const locate = (line: number): SourceLocation =>
        location.file.endsWith('.json') ? location : { ...location, line };
      const lineMapping = this.lineMappings.get(scope.resolveGlobal) ?? {
        locate,
        isMultiline: expression.isHeredoc === true,
      };
      return this.traceParts(expression.parts, scopedExpression, lineMapping);
    }
    const call = matchFunctionCall(scopedExpression);
    return call
      ? this.traceCall(call.name, call.args, scopedExpression)
      : this.traceResourceAttribute(scopedExpression);
  }

  private traceParts(
    parts: TemplatePart[],
    scopedExpression: ScopedExpression,
    lineMapping: LineMapping,
  ): TextSegment[] {
    return parts.flatMap((part) => this.tracePart(part, scopedExpression, lineMapping));
  }

  private tracePart(part: TemplatePart, scopedExpression: ScopedExpression, lineMapping: LineMapping): TextSegment[] {
    const { scope, location } = scopedExpression;
    if (part.kind === 'text') {
      const { isMultiline, locate } = lineMapping;
      return splitLinesKeepingEnds(part.text).map((text, index) => ({
        text,
        location: locate(part.line + (isMultiline ? index : 0)),
        isSourceLine: isMultiline,
      }));
    }
    if (part.kind === 'interpolation') {
      return this.traceInterpolation(
        { scope, expression: part.expression, location: lineMapping.locate(part.line) },
        part.source,
        lineMapping,
      );
    }
    const result = scope.run.evaluateAt(location, () => {
      const headValue = scope.evaluate(part.kind === 'if' ? part.condition : part.collection);
      if (headValue instanceof Unknown) return headValue;
      if (part.kind === 'if')
        return this.traceParts(toBoolValue(headValue) ? part.whenTrue : part.whenFalse, scopedExpression, lineMapping);
      return listIterationEntries(headValue, scope).flatMap(([key, value]) =>
        this.traceParts(
          part.body,
          { ...scopedExpression, scope: bindVariable(bindVariable(scope, part.keyName, key), part.valueName, value) },
          lineMapping,
        ),
      );
    });
    if (!(result instanceof Unknown)) return result;
    const value = scope.run.evaluateAt(location, () => evaluateTemplatePart(part, scope));
    // Preserve the final newline of an unknown directive, so that it does not merge with the next line.
    const needsNewline = value instanceof Unknown && endsWithNewline(part.kind === 'if' ? part.whenTrue : part.body);
    return toTextSegments(value, location).concat(needsNewline ? [{ text: '\n', location }] : []);
  }

  private traceInterpolation(
    scopedExpression: ScopedExpression,
    expression: string,
    { rendering }: LineMapping,
  ): TextSegment[] {
    const { location, scope } = scopedExpression;
    if (
      scopedExpression.expression.kind === 'variable' &&
      lookUpBinding(scope, scopedExpression.expression.name) === undefined
    ) {
      const { name } = scopedExpression.expression;
      if (rendering) this.checkVariableDefined(name, location, rendering);
      else this.issues.push({ code: 'template-variable-missing', name, location });
    }
    const segments = this.trace(scopedExpression);
    // An interpolated multiline script or document keeps its own source locations, unlike an inline value.
    if (joinTextSegments(segments).trim().includes('\n') && segments.some((segment) => segment.isSourceLine))
      return segments;
    const insertion = { expression, start: scopedExpression };
    if (segments.length === 0) return [{ text: '', location, insertion }];
    return segments.map(({ text, unknown }) => ({ text, unknown, location, insertion }));
  }

  private checkVariableDefined(
    name: string,
    location: SourceLocation,
    { call, variables }: NonNullable<LineMapping['rendering']>,
  ): void {
    if (isObjectValue(variables) && variables.get(name) === undefined)
      this.issues.push({ code: 'template-variable-missing', name, location, call });
  }

  private traceTemplate(
    { source, variables, templateVariables, checksAllNames }: TemplateInput,
    scopedExpression: ScopedExpression,
  ): TextSegment[] | undefined {
    if (source.some((segment) => segment.unknown)) return undefined;
    const { run } = scopedExpression.scope;
    const { text, locateLine } = toLocatedText(source, scopedExpression.location);
    const expression = catchEvaluationError(() => parseTemplateCached(run, text, locateLine(1).file));
    if (expression instanceof EvaluationError) {
      const expansion = findShellExpansion(text, locateLine);
      if (expansion) this.issues.push({ code: 'template-shell-expansion', ...expansion });
      return undefined;
    }
    const rendering = { call: templateVariables?.location ?? scopedExpression.location, variables };
    if (checksAllNames)
      for (const { name, line } of listTemplateVariables(expression))
        this.checkVariableDefined(name, locateLine(line), rendering);
    const scope = { ...createTemplateScope(run, variables), templateVariables };
    const lineMapping = { locate: locateLine, isMultiline: true, rendering };
    this.lineMappings.set(scope.resolveGlobal, lineMapping);
    const templateExpression = { expression, scope, location: locateLine(1) };
    return expression.kind === 'template'
      ? this.traceParts(expression.parts, templateExpression, lineMapping)
      : this.trace(templateExpression);
  }

  private traceFile(path: ScopedExpression | undefined): TextSegment[] | undefined {
    const localFile = path ? readLocalFile(path.scope.run, evaluateScoped(path)) : 'unknown';
    return typeof localFile === 'string'
      ? undefined
      : toSourceSegments(localFile.bytes.toString().normalize(), { file: localFile.file, line: 1 });
  }

  private traceResourceAttribute(scopedExpression: ScopedExpression): TextSegment[] | undefined {
    const { resource, name } = matchResourceAttribute(scopedExpression) ?? {};
    if (resource?.type === 'template_file' && name === 'rendered') {
      const template = resource.getScopedExpression?.('template');
      const variables = resource.get('vars') ?? new Map();
      const templateVariables = resource.getScopedExpression?.('vars');
      if (!template || (!templateVariables && resource.listBlocks('vars').length > 0)) return undefined;
      return this.traceTemplate(
        { source: this.trace(template), variables, templateVariables, checksAllNames: false },
        template,
      );
    }
    const isFileContent =
      resource?.mode === 'data' && /^local_(sensitive_)?file$/.test(resource.type) && name === 'content';
    return isFileContent && typeof evaluateScoped(scopedExpression) === 'string'
      ? this.traceFile(resource.getScopedExpression?.('filename'))
      : undefined;
  }

  private traceCall(
    name: string,
    args: ScopedExpression[],
    scopedExpression: ScopedExpression,
  ): TextSegment[] | undefined {
    const [firstArgument, secondArgument] = args;
    if (!firstArgument) return undefined;
    if (name === 'file') return this.traceFile(firstArgument);
    if (name === 'yamlencode' || name === 'jsonencode') {
      return encodeToSegments(
        evaluateScoped(firstArgument),
        (value) => callFunction(scopedExpression.scope.run, name, [value]),
        scopedExpression.location,
      );
    }
    if (secondArgument && (name === 'templatefile' || name === 'templatestring')) {
      const source = name === 'templatefile' ? this.traceFile(firstArgument) : this.trace(firstArgument);
      return (
        source &&
        this.traceTemplate(
          {
            source,
            variables: evaluateScoped(secondArgument),
            templateVariables: secondArgument,
            checksAllNames: true,
          },
          scopedExpression,
        )
      );
    }
    return traceStringFunction(this, name, args);
  }

  /** Traces the item of `list` at `index`, which evaluates to `value`. */
  traceItem(list: ScopedExpression, index: number, value: Value): TextSegment[] {
    const scopedExpression = findMemberExpression(list, index);
    const segments = scopedExpression && this.trace(scopedExpression);
    return segments && (value instanceof Unknown || joinTextSegments(segments) === value)
      ? segments
      : toTextSegments(value, findOriginExpression(list).location);
  }
}
