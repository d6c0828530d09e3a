import {
  checkTokenCount,
  createNestingError,
  createSyntaxError,
  getOffsetLocation,
  type HclSource,
  MAX_NESTING_DEPTH,
  matchAtIndex,
} from './source.ts';

export interface SourceSpan {
  start: number;
  end: number;
}

/** In `{`, a newline separates items. `for` is the `{` of a for expression, in which it does not. */
type DelimiterKind = '(' | '[' | '{' | 'for' | 'tag' | 'quoted' | 'heredoc' | 'bare';

const CODE_TOKEN = new RegExp(
  [
    String.raw`(?<comment>(?:#|//)[^\n]*|/\*[^]*?(?:\*/|$))`,
    String.raw`(?<blank>[ \t\r\n]{5}[ \t\r\n]*)`,
    String.raw`<<-?(?<marker>[\p{ID_Continue}-]+)\r?\n`,
    String.raw`(?<number>(?<![\w.])\d+\.?[eE][+-]?\d+\b|(?<![\w-])0x)`,
    String.raw`(?<sign>(?<![\w-])for(?![\w-])|(?<=[\s/])[-*]|::\s*)`,
    String.raw`["()[\]{}]`,
  ].join('|'),
  'gu',
);
const QUOTED_STRING_TOKEN = /\\(?:[nrt"\\]|u[\da-fA-F]{4}|U[\da-fA-F]{8})|\$\$\{|%%\{|[$%]\{|["\\\n]/g;
/** The capture group is a word alone on its line, which may be the closing marker of a heredoc. */
const MULTILINE_TEXT_TOKEN = /\$\$\{|%%\{|[$%]\{|\r(?!\n)|(?<=\n)[^\S\n]*([\p{ID_Continue}-]+)[^\S\n]*(?=\n)/gu;
const CLOSING_DELIMITERS: Partial<Record<DelimiterKind, string>> = { '(': ')', '[': ']', '{': '}', for: '}', tag: '}' };
const UNCLOSED_MESSAGES: Partial<Record<DelimiterKind, string>> = {
  '{': 'this block is not closed: a "}" is missing.',
  tag: 'this "${" or "%{" is not closed. To write it as text, double its first character.',
  quoted: 'a quoted string is not closed on its line.',
  heredoc: 'this heredoc is not closed: its marker must be on its own line, followed by a newline.',
};

function createPadding(length: number): string {
  return length < 5 ? ' '.repeat(length) : `${' /*'.padEnd(length - 2)}*/`;
}

/**
 * The source text, rewritten to work around limitations of the tree-sitter grammar. Offsets are preserved, and values
 * are read from the original text.
 * The grammar emits a token for each character of a string, takes quadratic time on runs of whitespace, and misparses
 * some heredocs and escapes. So every template becomes a quoted string that is blank except for its tags, and long
 * whitespace becomes a comment. The grammar also rejects `1e3` and whitespace in `[*]`, `.*` and `::`, and ignores
 * newlines.
 */
export class PreprocessedSource {
  readonly comments: SourceSpan[] = [];
  readonly text: string;
  readonly tokenCount: number = 0;
  private readonly source: HclSource;
  private readonly output: Buffer;
  private readonly openDelimiters: { kind: DelimiterKind; start: number; marker?: string }[] = [];
  /** The number of unclosed `%{ if }` and `%{ for }` directives. */
  private directiveDepth = 0;
  private offset = 0;

  /**
   * If `isTemplate` is true, the text between the first and last quote is a template file, in which quotes are literal.
   */
  constructor(source: HclSource, isTemplate: boolean) {
    this.source = source;
    this.output = Buffer.from(source.text, 'utf16le');
    if (isTemplate) {
      this.offset = source.text.indexOf('"') + 1;
      this.pushDelimiter('bare', this.offset);
    }
    while (this.offset < source.text.length) {
      const kind = this.openDelimiters.at(-1)?.kind;
      if (kind === 'quoted' || kind === 'heredoc' || kind === 'bare') this.readText(kind);
      else this.readCode(kind);
    }
    if (this.openDelimiters.length > 0) this.throwUnclosedError();
    this.text = this.output.toString('utf16le');
    const token = /[\w-]+|\S/g;
    while (token.test(this.text)) checkTokenCount(++this.tokenCount, token.lastIndex, source);
  }

  private readCode(kind: DelimiterKind | undefined): void {
    const match = this.matchNext(CODE_TOKEN);
    if (!match) return;
    const { 0: token, index: start } = match;
    const { comment, blank, marker, number, sign } = match.groups ?? {};
    if (comment?.startsWith('/*') && !comment.endsWith('*/'))
      this.throwSyntaxError(start, 'this comment is not closed.');
    if (comment) this.comments.push({ start, end: start + comment.trimEnd().length });
    if ((token === '(' || token === '-') && kind === '{') this.insertItemSeparator(start);
    if (token === ']' && kind === '[') this.normalizeSplat(start);
    if (comment || blank) this.overwriteOutput(start, createPadding(token.length));
    else if (marker) {
      this.overwriteOutput(start, '"'.padEnd(token.length));
      this.pushDelimiter('heredoc', start, marker);
    } else if (number === '0x') this.throwSyntaxError(start, 'HCL does not support hexadecimal numbers.');
    else if (number) this.overwriteOutput(start, '0'.repeat(number.length));
    else if (sign) this.readOperator(sign, start);
    else if (token === '"') this.pushDelimiter('quoted', start);
    else if (token === '(' || token === '[' || token === '{') this.pushDelimiter(token, start);
    else if (!kind) this.throwSyntaxError(start, `this "${token}" has no matching opening bracket.`);
    else if (token === CLOSING_DELIMITERS[kind]) this.openDelimiters.pop();
    else this.throwUnclosedError();
  }

  /**
   * Returns the end offset of the code before `start`, skipping comments and whitespace, and whether a newline follows
   * it.
   */
  private findPreviousCodeEnd(start: number): { end: number; endsLine: boolean } {
    const { text } = this.source;
    let [end, endsLine] = [start, false];
    let commentIndex = this.comments.length - 1;
    while ((this.comments[commentIndex]?.start ?? -1) >= start) commentIndex--;
    for (; ; commentIndex--) {
      while (/\s/.test(text.charAt(end - 1))) endsLine = text[--end] === '\n' || endsLine;
      const comment = this.comments[commentIndex];
      if (comment?.end !== end) return { end, endsLine };
      end = comment.start;
    }
  }

  /** Inserts a comma before a key on a new line, which the grammar would otherwise parse as a call or a subtraction. */
  private insertItemSeparator(start: number): void {
    const { end, endsLine } = this.findPreviousCodeEnd(start);
    if (endsLine && /[\p{ID_Continue}")\]}]/u.test(this.source.text.charAt(end - 1))) this.overwriteOutput(end, ',');
  }

  private normalizeSplat(closeOffset: number): void {
    const starOffset = this.findPreviousCodeEnd(closeOffset).end - 1;
    const openOffset = this.openDelimiters.at(-1)?.start ?? 0;
    if (this.source.text[starOffset] !== '*' || this.findPreviousCodeEnd(starOffset).end !== openOffset + 1) return;
    this.overwriteOutput(openOffset, `[*]${createPadding(closeOffset - openOffset - 2)}`);
  }

  private readOperator(sign: string, start: number): void {
    const { end } = this.findPreviousCodeEnd(start);
    const innermost = this.openDelimiters.at(-1);
    if (sign === 'for' && innermost?.kind === '{' && innermost.start === end - 1) innermost.kind = 'for';
    if (sign === '*' && this.source.text[end - 1] === '.') this.overwriteOutput(end, `*${createPadding(start - end)}`);
    if (sign.startsWith('::')) this.overwriteOutput(end, '_'.repeat(this.offset - end));
  }

  private readText(kind: DelimiterKind): void {
    const { text } = this.source;
    const textStart = this.offset;
    const match = this.matchNext(kind === 'quoted' ? QUOTED_STRING_TOKEN : MULTILINE_TEXT_TOKEN);
    // After a bare CR, Terraform treats the rest of a template file as literal text.
    if (kind === 'bare' && (!match || match[0] === '\r')) {
      this.offset = text.length;
      this.overwriteOutput(textStart, ' '.repeat(text.lastIndexOf('"') - textStart));
      this.openDelimiters.pop();
      return;
    }
    if (!match) return;
    const { 0: token, 1: word, index: start } = match;
    if (token === '\n') this.throwUnclosedError();
    if (token === '\r') this.throwSyntaxError(start, 'a line ends in a bare CR, which Terraform rejects.');
    if (token === '\\')
      this.throwSyntaxError(start, 'a string has an invalid escape sequence (write a backslash as \\\\).');
    const isTag = token === '${' || token === '%{';
    const isEnd = token === '"' || (word !== undefined && word === this.openDelimiters.at(-1)?.marker);
    this.overwriteOutput(
      textStart,
      isEnd
        ? '"'.padStart(token.trimEnd().length + start - textStart)
        : ' '.repeat((isTag ? start : this.offset) - textStart),
    );
    if (isEnd) this.openDelimiters.pop();
    if (!isTag) return;
    if (matchAtIndex(/[\s~]*\}/y, text, this.offset)) this.throwSyntaxError(start, 'an interpolation is empty.');
    const directive = token === '%{' && matchAtIndex(/[\s~]*(?:end)?(?:if|for)\b/y, text, this.offset);
    if (directive) this.directiveDepth += directive.includes('end') ? -1 : 1;
    this.pushDelimiter('tag', start);
  }

  private matchNext(pattern: RegExp): RegExpExecArray | null {
    pattern.lastIndex = this.offset;
    const match = pattern.exec(this.source.text);
    this.offset = match ? pattern.lastIndex : this.source.text.length;
    return match;
  }

  private overwriteOutput(start: number, replacement: string): void {
    this.output.write(replacement, 2 * start, 'utf16le');
  }

  private pushDelimiter(kind: DelimiterKind, start: number, marker?: string): void {
    const depth = this.openDelimiters.push({ kind, start, marker }) + Math.max(0, this.directiveDepth);
    if (depth > MAX_NESTING_DEPTH) throw createNestingError(getOffsetLocation(start, this.source));
  }

  private throwUnclosedError(): never {
    const { kind = '{', start = 0 } = this.openDelimiters.at(-1) ?? {};
    this.throwSyntaxError(
      start,
      UNCLOSED_MESSAGES[kind] ?? `this bracket is not closed: a "${CLOSING_DELIMITERS[kind]}" is missing.`,
    );
  }

  private throwSyntaxError(offset: number, problem: string): never {
    throw createSyntaxError(getOffsetLocation(offset, this.source), problem);
  }
}
