// Locates the lines that a fix edits. A line enters the evidence only if it cannot contain a secret.

import { resolve } from 'node:path';
import type { SourceLocation } from '../../../model/network.ts';
import {
  type BlockLayout,
  type EditTemplate,
  findTrailingComment,
  HIDDEN_COMMENT,
  hideTrailingComments,
} from '../../../model/text-edit.ts';
import { listExpressionReferences } from '../../../parsers/hcl/eval/references.ts';
import type { EvaluationRun } from '../../../parsers/hcl/eval/run.ts';
import type { Attribute, Block, HclExpression } from '../../../parsers/hcl/syntax/ast.ts';
import { countNewlines, matchAtIndex } from '../../../parsers/hcl/syntax/source.ts';
import { memoizeByObject } from '../../../util/collections.ts';
import { hasFileOverlay } from '../../../util/file-overlay.ts';
import { tryReadTextFile } from '../../../util/read-file.ts';
import { splitLinesKeepingEnds } from '../../../util/text.ts';

/** `terraform init` and Terragrunt overwrite the modules that they have downloaded. */
export const DOWNLOADED_MODULE_PATH = /(^|[\\/])(\.terraform[\\/]modules|\.terragrunt-cache)[\\/]/;

/** The arguments that a network fix sets, or that exclude nested blocks of the same name. */
const NETWORK_ARGUMENTS = [
  ...['associate_public_ip_address', 'vpc_security_group_ids', 'security_groups', 'vpc_id', 'subnet_ids'],
  ...['ingress', 'egress', 'route'],
];
/** An IP address, a CIDR block, an AWS ID, a protocol, an empty string, a JSON key or a port. */
const NON_SECRET_LITERAL =
  /"(?:(?:\d{1,3}(?:\.\d{1,3}){3}|[\da-f]{0,4}(?::[\da-f]{0,4}){2,7})(?:\/\d{1,3})?|(?:sg|vpc|subnet)-[\da-f]+|tcp|udp|-1|)"|"[\w-]+"(?=\s*:)|(?<=port\s*=\s*)\d+/g;
const NAMES_AND_PUNCTUATION = /^[\w\s=:,.[\]{}()*-]*$/;
const NUMBER = /(?<![\w[-])-?\d/;
const LIST_START = /(?<![\w\])])\[/g;
const LIST_SEPARATOR = /(?:[\s,]|#.*|\/\/.*|\/\*[\s\S]*?\*\/)*/y;
const LIST_ITEM = /"(?:[^"\\\n]|\\.)*"|[\w.*-]+(?:\[[^\]\n]*\][\w.-]*)*/y;

const getFileCache = memoizeByObject((_run: EvaluationRun) => new Map<string, string[]>());

/** Reads the lines of `file`, with their endings. Returns none for a file that a fix must not edit. */
function readEditableLines(run: EvaluationRun, file: string): string[] {
  return getFileCache(run).getOrInsertComputed(file, () => {
    const text = DOWNLOADED_MODULE_PATH.test(file) ? undefined : tryReadTextFile(resolve(run.options.rootDir, file));
    return splitLinesKeepingEnds(text ?? '');
  });
}

/** Any other string, number or comment could be a secret that is not marked as one. */
function isSafeToShow(line: string): boolean {
  const remainder = line.replace(NON_SECRET_LITERAL, '');
  return NAMES_AND_PUNCTUATION.test(remainder) && !NUMBER.test(remainder);
}

function getLineEnding(lines: string[]): string {
  return lines[0]?.endsWith('\r\n') ? '\r\n' : '\n';
}

function getIndent(line: string): string {
  return /^[ \t]*/.exec(line)?.[0] ?? '';
}

/** Consecutive lines of a file. */
interface Excerpt {
  location: SourceLocation;
  text: string;
  lineEnding: string;
  fileLines: string[];
}

/** Reads from `location` to the end of `attribute`. In JSON that is not known, so it reads to the end of the file. */
function readExcerpt(run: EvaluationRun, attribute: Attribute, location: SourceLocation): Excerpt {
  const lines = readEditableLines(run, attribute.location.file);
  const endLine = location.file.endsWith('.json')
    ? lines.length
    : attribute.location.line + countNewlines(attribute.source);
  return {
    location,
    text: lines.slice(location.line - 1, endLine).join(''),
    lineEnding: getLineEnding(lines),
    fileLines: lines,
  };
}

function findLineStart(text: string, offset: number): number {
  return offset === 0 ? 0 : text.lastIndexOf('\n', offset - 1) + 1;
}

/**
 * Creates a template that replaces the offsets `start` to `end` of one line with `separator` and a value. `checkedText`
 * is the part of the replaced text that could be a secret.
 */
function createSpanTemplate(
  excerpt: Excerpt,
  start: number,
  end: number,
  separator = '',
  checkedText = excerpt.text.slice(start, end),
): EditTemplate | undefined {
  const { text, location } = excerpt;
  const [lineStart, lineEnd] = [findLineStart(text, start), text.indexOf('\n', start) + 1 || text.length];
  const line = location.line + countNewlines(text.slice(0, start));
  const [before, after] = [text.slice(lineStart, start), text.slice(end, lineEnd)];
  const fullLine = text.slice(lineStart, lineEnd);
  // `terraform fmt` aligns the comments of adjacent lines, and a new line would take the comment from its item.
  const canHideComment =
    hasFileOverlay() &&
    !separator.includes('\n') &&
    !excerpt.fileLines
      .slice(Math.max(line - 2, 0), line + 1)
      .some((other) => other !== fullLine && findTrailingComment(other));
  const original = canHideComment ? hideTrailingComments(fullLine) : fullLine;
  const commentOffset = findTrailingComment(fullLine)?.offset ?? Infinity;
  if (end > lineEnd || end - lineStart > commentOffset) return undefined;
  const suffix = original.slice(end - lineStart);
  if (!isSafeToShow(before + checkedText + (suffix === after ? after : suffix.replace(HIDDEN_COMMENT, ''))))
    return undefined;
  return { file: location.file, startLine: line, endLine: line, original, prefix: before + separator, suffix };
}

/** The offsets of the brackets and items of a list. */
interface ListSpan {
  start: number;
  end: number;
  items: { start: number; text: string }[];
}

function scanList(text: string, start: number): ListSpan | undefined {
  const items: ListSpan['items'] = [];
  for (let offset = start + 1; ;) {
    offset += matchAtIndex(LIST_SEPARATOR, text, offset)?.length ?? 0;
    if (text[offset] === ']') return { start, end: offset, items };
    const item = matchAtIndex(LIST_ITEM, text, offset);
    if (!item) return undefined;
    items.push({ start: offset, text: item });
    offset += item.length;
  }
}

/** Returns the only one of `spans`, or else the only one that starts on the first line of `text`. */
function selectUniqueSpan<Span extends { start: number }>(text: string, spans: Span[]): Span | undefined {
  const firstLineEnd = text.indexOf('\n') + 1 || text.length;
  const candidates = spans.length > 1 ? spans.filter(({ start }) => start < firstLineEnd) : spans;
  return candidates.length === 1 ? candidates[0] : undefined;
}

/** Creates a template that appends to the list of `items`, which is at or after `location` in `attribute`. */
export function createAppendTemplate(
  run: EvaluationRun,
  attribute: Attribute,
  location: SourceLocation,
  items: HclExpression[],
): EditTemplate | undefined {
  const excerpt = readExcerpt(run, attribute, location);
  const { text, lineEnding } = excerpt;
  const hasSameItems = (span: ListSpan): boolean =>
    span.items.length === items.length &&
    items.every((item, index) => item.kind !== 'literal' || span.items[index]?.text === `"${item.value}"`);
  const spans = [...text.matchAll(LIST_START)].flatMap(({ index }) => scanList(text, index) ?? []);
  const list = selectUniqueSpan(text, spans.filter(hasSameItems));
  if (!list) return undefined;
  const [firstItem, lastItem] = [list.items[0], list.items.at(-1)];
  const itemsEnd = lastItem ? lastItem.start + lastItem.text.length : list.start + 1;
  if (firstItem && list.items.every((item) => item.text === '""'))
    return createSpanTemplate(excerpt, firstItem.start, itemsEnd);
  const closingPrefix = text.slice(findLineStart(text, list.end), list.end);
  const itemPrefix = lastItem ? text.slice(findLineStart(text, lastItem.start), lastItem.start) : `${closingPrefix}  `;
  const isItemPerLine = `${closingPrefix}${itemPrefix}`.trim() === '';
  if (!isItemPerLine || location.file.endsWith('.json') || (lastItem && text[itemsEnd] !== ',')) {
    const separator = isItemPerLine ? `,${lineEnding}${itemPrefix}` : ', ';
    return createSpanTemplate(excerpt, itemsEnd, itemsEnd, lastItem ? separator : '');
  }
  const startLine = location.line + countNewlines(text.slice(0, list.end));
  const { file } = location;
  return { file, startLine, endLine: startLine - 1, original: '', prefix: itemPrefix, suffix: `,${lineEnding}` };
}

/**
 * Creates a template that replaces `source`, the text of an expression at `location` in `attribute`.
 * `checkedText` is the part of `source` that could be a secret.
 */
export function createReplaceTemplate(
  run: EvaluationRun,
  attribute: Attribute,
  location: SourceLocation,
  source: string,
  checkedText: string = source,
): EditTemplate | undefined {
  const excerpt = readExcerpt(run, attribute, location);
  const pattern = new RegExp(String.raw`(?<=[=:]\s*)${RegExp.escape(source)}`, 'g');
  const spans = [...excerpt.text.matchAll(pattern)].map(({ index }) => ({ start: index }));
  const span = selectUniqueSpan(excerpt.text, spans);
  return span && createSpanTemplate(excerpt, span.start, span.start + source.length, '', checkedText);
}

/** An argument that a variable supplies is not replaced, because that would hard-code its value. */
function createArgumentTemplate(run: EvaluationRun, attribute: Attribute): EditTemplate | null {
  const { expression, location, source } = attribute;
  const isParameterized = listExpressionReferences(expression).some(([root = '']) =>
    ['var', 'local', 'each', 'count'].includes(root),
  );
  return (!isParameterized && createReplaceTemplate(run, attribute, location, source)) || null;
}

const getLayoutCache = memoizeByObject((_run: EvaluationRun) => new Map<Block, BlockLayout | undefined>());

/** Returns the layout of the top-level `block`, unless its file cannot be edited or differs from a plan's copy. */
export function findBlockLayout(run: EvaluationRun, block: Block): BlockLayout | undefined {
  return getLayoutCache(run).getOrInsertComputed(block, () => {
    const { location, endLine = 0, labels, body } = block;
    const lines = readEditableLines(run, location.file);
    const [header = '', endText = ''] = [lines[location.line - 1], lines[endLine - 1]];
    const isEditable =
      header.trimStart().startsWith(block.type) &&
      labels.every((label) => header.includes(label)) &&
      (endLine === location.line ? /^[\w" -]+\{ *\}\s*$/.test(endText) : endText.trim() === '}') &&
      // An override file replaces the block's arguments and nested blocks.
      [...body.attributes.values(), ...body.blocks].every((member) => member.location.file === location.file);
    if (!isEditable) return undefined;
    const attributes = NETWORK_ARGUMENTS.flatMap((name) => body.attributes.get(name) ?? []);
    const templates = attributes.map((attribute) => [attribute.name, createArgumentTemplate(run, attribute)]);
    return { endLine, endText, lineEnding: getLineEnding(lines), arguments: Object.fromEntries(templates) };
  });
}

/**
 * Creates a template that adds the argument `name` at the end of `block`. `terraform fmt` aligns adjacent arguments, so
 * a blank line precedes it unless it fits the alignment of the previous line.
 */
export function createAlignedInsertion(run: EvaluationRun, block: Block, name: string): EditTemplate | undefined {
  const template = createArgumentInsertion(run, block, name, '');
  if (!template) return undefined;
  const lines = readEditableLines(run, template.file);
  const previousLine = lines[template.startLine - 2] ?? '';
  const column = /^\s*[\w-]+ +(?==)/.exec(previousLine)?.[0].length ?? 0;
  const isAligned = column > template.prefix.length && getIndent(previousLine) === getIndent(template.prefix);
  const separator = isAligned || /^\s*$|\{\s*$/.test(previousLine) ? '' : getLineEnding(lines);
  return { ...template, prefix: `${separator}${isAligned ? template.prefix.padEnd(column) : `${template.prefix} `}= ` };
}

/** Creates a template that inserts a line at the end of `block`: `prefix`, a value and `suffix`. */
export function createArgumentInsertion(
  run: EvaluationRun,
  block: Block,
  prefix: string,
  suffix: string,
): EditTemplate | undefined {
  const layout = findBlockLayout(run, block);
  if (!layout || layout.endLine === block.location.line || !isSafeToShow(prefix)) return undefined;
  return {
    file: block.location.file,
    startLine: layout.endLine,
    endLine: layout.endLine - 1,
    original: '',
    prefix: `${getIndent(layout.endText)}  ${prefix}`,
    suffix: `${suffix}${layout.lineEnding}`,
  };
}
