import type { Node } from 'web-tree-sitter';
import { stripByteOrderMark } from '../../../util/decode.ts';
import { RunCache } from '../../../util/run-cache.ts';
import type { FileBody, HclExpression } from './ast.ts';
import { buildBody } from './body.ts';
import { buildExpression } from './expression.ts';
import { parseSyntaxTree } from './grammar.ts';
import { parseIgnoreComments } from './ignore-comments.ts';
import { PreprocessedSource, type SourceSpan } from './preprocess.ts';
import { createSyntaxError, getOffsetLocation, type HclSource } from './source.ts';
import { buildTemplate } from './template.ts';

export { loadHclParser } from './grammar.ts';

/** Bounds the memory that the syntax trees of other configurations occupy. */
const MAX_CACHED_TOKENS = 1_000_000;

interface ParsedFile {
  preprocessed: PreprocessedSource;
  rootNode: Node;
  /** A body's locations contain the file's name, which is relative to each root module. */
  bodiesByFile: Map<string, FileBody>;
}

const parseCache = new RunCache<{ filesByText: Map<string, ParsedFile>; tokenCount: number }>();

/** Throws if `source` has invalid UTF-8 outside `comments`. Terraform allows it only in comments. */
function checkEncoding(comments: SourceSpan[], source: HclSource): void {
  let commentIndex = 0;
  for (const { index } of source.text.matchAll(/\ufffd/g)) {
    while ((comments[commentIndex]?.end ?? Infinity) <= index) commentIndex++;
    if ((comments[commentIndex]?.start ?? Infinity) < index) continue;
    throw createSyntaxError(
      getOffsetLocation(index, source),
      'a character is not UTF-8, which Terraform rejects. Save the file as UTF-8.',
    );
  }
}

/** Parses `source`, unless the current run has already parsed the same text under any name. */
function parseFileOnce(source: HclSource, isValidUtf8: boolean): ParsedFile {
  const cache = parseCache.get(String(isValidUtf8), () => ({ filesByText: new Map(), tokenCount: 0 }));
  if (cache.tokenCount > MAX_CACHED_TOKENS) Object.assign(cache, { filesByText: new Map(), tokenCount: 0 });
  return cache.filesByText.getOrInsertComputed(source.text, () => {
    const preprocessed = new PreprocessedSource(source, false);
    if (!isValidUtf8) checkEncoding(preprocessed.comments, source);
    // The tree is kept: expressions are built from it when they are read.
    const { rootNode } = parseSyntaxTree(preprocessed.text, source);
    cache.tokenCount += preprocessed.tokenCount;
    return { preprocessed, rootNode, bodiesByFile: new Map() };
  });
}

/** Parses a file in native syntax. Every parser here throws `InputError` and requires `loadHclParser()` first. */
export function parseHclFile(text: string, file: string, isValidUtf8: boolean = true): FileBody {
  const source = { text: stripByteOrderMark(text), file, firstLine: 1 };
  if (text.includes('\r') && !text.includes('\n')) {
    throw createSyntaxError(
      { file, line: 1 },
      'its lines end in a bare CR, which Terraform rejects. Save it with LF or CRLF.',
    );
  }
  const { preprocessed, rootNode, bodiesByFile } = parseFileOnce(source, isValidUtf8);
  return bodiesByFile.getOrInsertComputed(file, () => {
    const ignoreComments = parseIgnoreComments(rootNode, preprocessed.comments, source);
    return { ...buildBody(rootNode, source), ignoreComments, tokenCount: preprocessed.tokenCount };
  });
}

/** Parses a fragment wrapped as the value of an argument, because the grammar accepts only complete files. */
function parseFragment(
  source: HclSource,
  isTemplate: boolean,
  convert: (node: Node) => HclExpression | undefined,
): HclExpression {
  const tree = parseSyntaxTree(new PreprocessedSource(source, isTemplate).text, source);
  try {
    const node = tree.rootNode.descendantForIndex('_='.length, source.text.length - 1);
    const expression = node?.startIndex === '_='.length ? convert(node) : undefined;
    if (expression) return expression;
    throw createSyntaxError({ file: source.file, line: source.firstLine }, 'this is not a single HCL expression.');
  } finally {
    tree.delete();
  }
}

export function parseHclExpression(text: string, file: string, line: number = 1): HclExpression {
  const source = { text: `_=[${stripByteOrderMark(text)}\n]\n`, file, firstLine: line };
  return parseFragment(source, false, (node) => {
    const list = buildExpression(node, source);
    return list.kind === 'tuple' && list.items.length === 1 ? list.items[0] : undefined;
  });
}

/** Parses a template file, or a string in a JSON configuration. */
export function parseHclTemplate(text: string, file: string, line: number = 1): HclExpression {
  const content = stripByteOrderMark(text);
  const location = { file, line };
  if (!/[$%]\{/.test(content)) return { kind: 'template', parts: [{ kind: 'text', text: content, line }], location };
  const source = { text: `_="${content}"\n`, file, firstLine: line };
  return parseFragment(source, true, (node) => {
    const span = { form: 'bare', start: node.startIndex + 1, end: node.endIndex - 1, location } as const;
    return buildTemplate(node, span, source, buildExpression);
  });
}
