import type { Node } from 'web-tree-sitter';
import type { SourceLocation } from '../../../model/network.ts';
import type { HclExpression, TemplatePart } from './ast.ts';
import { countNewlines, getNodeText, type HclSource, listNonCommentChildren } from './source.ts';

/** `bare` is a template file or a JSON string; `flush` is a `<<-` heredoc. */
type TemplateForm = 'quoted' | 'bare' | 'heredoc' | 'flush';

interface TemplateSpan {
  form: TemplateForm;
  start: number;
  end: number;
  /** The location of the first character of the content. */
  location: SourceLocation;
}

type TextPart = Extract<TemplatePart, { kind: 'text' }>;
type Token = TextPart | { kind: 'tag'; node: Node; line: number };
type ExpressionBuilder = (node: Node, source: HclSource) => HclExpression;

const CONTAINERS = new Set(['template_directive', 'template_for', 'template_if']);
const TAG = /^template_(interpolation|for_start|for_end|if_intro|else_intro|if_end)$/;
const ESCAPES: Record<string, string> = { n: '\n', r: '\r', t: '\t' };
const MAX_CODE_POINT = 0x10ffff;

function decodeEscape(sequence: string): string {
  if (sequence[0] !== '\\') return sequence.slice(1);
  if (sequence.length === 2) return ESCAPES[sequence.slice(1)] ?? sequence.slice(1);
  const code = Number.parseInt(sequence.slice(2), 16);
  return code > MAX_CODE_POINT ? '\ufffd' : String.fromCodePoint(code);
}

export function unescapeQuoted(text: string): string {
  return text.replace(/\\(?:u[\da-fA-F]{4}|U[\da-fA-F]{8}|.)|\$\$\{|%%\{/g, decodeEscape);
}

/** Lists the `${…}` and `%{…}` tags of the template `node`, in source order. */
function listTags(node: Node): Node[] {
  return node.children.flatMap((child) => {
    const { type } = child;
    if (CONTAINERS.has(type)) return listTags(child);
    return TAG.test(type) ? [child] : [];
  });
}

/** Converts `rawText` to tokens. Like HCL, splits unquoted text by line, so that `~` strips at most one line. */
function tokenizeText(rawText: string, form: TemplateForm, line: number): TextPart[] {
  if (rawText === '') return [];
  if (form === 'quoted') return [{ kind: 'text', text: unescapeQuoted(rawText), line }];
  const lines = rawText.replace(/\$\$\{|%%\{/g, decodeEscape).split(/(?<=\n)/);
  return lines.map((text, index) => ({ kind: 'text', text, line: line + index }));
}

function tokenizeTemplate(node: Node, span: TemplateSpan, source: HclSource): Token[] {
  const tokens: Token[] = [];
  let offset = span.start;
  let { line } = span.location;
  let shouldStripNext = false;
  for (const tag of [...listTags(node), undefined]) {
    const rawText = source.text.slice(offset, tag?.startIndex ?? span.end);
    const texts = tokenizeText(rawText, span.form, line);
    const tagText = tag ? getNodeText(tag, source) : '';
    const [first, last] = [texts[0], texts.at(-1)];
    if (first && shouldStripNext) first.text = first.text.trimStart();
    if (last && tagText[2] === '~') last.text = last.text.trimEnd();
    for (const text of texts) tokens.push(text);
    if (!tag) break;
    line += countNewlines(rawText);
    tokens.push({ kind: 'tag', node: tag, line });
    line += countNewlines(tagText);
    shouldStripNext = tagText.endsWith('~}');
    offset = tag.endIndex;
  }
  return tokens;
}

/** Removes the indentation common to all lines of `tokens`, in place. Blank lines are ignored and left unchanged. */
function removeCommonIndent(tokens: Token[]): void {
  const indentedParts: TextPart[] = [];
  let commonIndent = Number.POSITIVE_INFINITY;
  let startsLine = true;
  for (const token of tokens) {
    const text = token.kind === 'text' ? token.text : '';
    const content = text.trimStart();
    const endsLine = text.endsWith('\n');
    if (startsLine && !(content === '' && endsLine)) {
      commonIndent = Math.min(commonIndent, text.length - content.length);
      if (token.kind === 'text') indentedParts.push(token);
    }
    startsLine = endsLine;
  }
  for (const token of indentedParts) token.text = token.text.slice(commonIndent);
}

/** Parses the variable names after `for` in a template directive or an expression. */
export function parseLoopVariables(parts: Node[], source: HclSource): { keyName?: string; valueName: string } {
  const [first = '', second] = parts
    .filter((part) => part.type === 'identifier')
    .map((part) => getNodeText(part, source));
  return second === undefined ? { valueName: first } : { keyName: first, valueName: second };
}

function nestDirectives(tokens: Token[], source: HclSource, toExpression: ExpressionBuilder): TemplatePart[] {
  let parts: TemplatePart[] = [];
  const parentParts: TemplatePart[][] = [];
  const enterBody = (bodyParts: TemplatePart[]): void => {
    parentParts.push(parts);
    parts = bodyParts;
  };
  let isAfterNewline = false;
  for (const token of tokens) {
    const previous = parts.at(-1);
    const shouldMerge = isAfterNewline;
    isAfterNewline = token.kind === 'text' && token.text.endsWith('\n');
    if (token.kind === 'text') {
      if (shouldMerge && previous?.kind === 'text') previous.text += token.text;
      else if (token.text !== '') parts.push(token);
      continue;
    }
    const { type } = token.node;
    const children = listNonCommentChildren(token.node);
    const operand = children.find((child) => child.type === 'expression');
    if (!operand) {
      parts = parentParts.pop() ?? parts;
      const directive = parts.at(-1);
      if (type === 'template_else_intro' && directive?.kind === 'if') enterBody(directive.whenFalse);
      continue;
    }
    const expression = toExpression(operand, source);
    if (type === 'template_interpolation') {
      parts.push({ kind: 'interpolation', expression, source: getNodeText(operand, source), line: token.line });
      continue;
    }
    const body: TemplatePart[] = [];
    if (type === 'template_if_intro') parts.push({ kind: 'if', condition: expression, whenTrue: body, whenFalse: [] });
    else parts.push({ kind: 'for', ...parseLoopVariables(children, source), collection: expression, body });
    enterBody(body);
  }
  return parts;
}

/**
 * Builds the template in `span`. Slices the text between tags from `source`, as the grammar's text nodes omit
 * whitespace.
 */
export function buildTemplate(
  node: Node,
  span: TemplateSpan,
  source: HclSource,
  toExpression: ExpressionBuilder,
): HclExpression {
  const tokens = tokenizeTemplate(node, span, source);
  if (span.form === 'flush') removeCommonIndent(tokens);
  const parts = nestDirectives(tokens, source, toExpression);
  if (tokens.length === 1 && parts[0]?.kind === 'interpolation') return parts[0].expression;
  const isHeredoc = span.form === 'heredoc' || span.form === 'flush';
  return { kind: 'template', parts, location: span.location, ...(isHeredoc && { isHeredoc }) };
}
