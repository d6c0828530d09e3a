import type { Node } from 'web-tree-sitter';
import type { IgnoreComment } from '../../../model/ignore.ts';
import type { SourceSpan } from './preprocess.ts';
import { getNodeText, getOffsetLocation, type HclSource, matchAtIndex } from './source.ts';

const DIRECTIVE_MARKER = /sshwhy: ?ignore/i;
/** Captures the finding codes. Any text after them is a free-form justification. */
const DIRECTIVE = /^(?:#+|\/\/+|\/\*+)\s*sshwhy: ?ignore\b[\s:=]*([\w-]+(?:\s*,\s*[\w-]+)*)?/i;

function getBlockAddress(block: Node, source: HclSource): string {
  const words = block.children
    .filter(({ type }) => type === 'identifier' || type === 'string_lit')
    .map((word) => getNodeText(word, source).replaceAll('"', ''));
  return (words[0] === 'resource' ? words.slice(1) : words).join('.');
}

function isOnOwnLine({ start, end }: SourceSpan, { text }: HclSource): boolean {
  return (
    matchAtIndex(/(?<=(?:^|\n)[ \t]*)/y, text, start) === '' &&
    matchAtIndex(/[ \t\r]*(?:\n|$)/y, text, end) !== undefined
  );
}

/**
 * Parses the `sshwhy:ignore` directives in `comments`. A trailing comment applies to its line, and a comment on its own
 * line applies to the next line of code. Both cover the whole block or argument that starts there.
 */
export function parseIgnoreComments(root: Node, comments: SourceSpan[], source: HclSource): IgnoreComment[] {
  if (!DIRECTIVE_MARKER.test(source.text)) return [];
  const getLineNumber = (offset: number): number => getOffsetLocation(offset, source).line;
  const lastLines = new Map<number, number>();
  const blockAddressByLine: string[] = [];
  for (const node of root.descendantsOfType(['block', 'attribute', 'object_elem'])) {
    const [startLine, endLine] = [getLineNumber(node.startIndex), getLineNumber(node.endIndex)];
    lastLines.getOrInsert(startLine, endLine);
    if (node.type !== 'block' || startLine < blockAddressByLine.length) continue;
    blockAddressByLine.length = endLine + 1;
    blockAddressByLine.fill(getBlockAddress(node, source), startLine);
  }
  const codeLines = new Map<number, number>();
  for (const { start, end } of comments.filter((comment) => isOnOwnLine(comment, source)).reverse()) {
    codeLines.set(getLineNumber(start), codeLines.get(getLineNumber(end) + 1) ?? getLineNumber(end) + 1);
  }
  return comments.flatMap(({ start, end }) => {
    const directive = DIRECTIVE.exec(source.text.slice(start, end));
    if (!directive) return [];
    const firstLine = codeLines.get(getLineNumber(start)) ?? getLineNumber(start);
    return {
      codes: directive[1]?.toLowerCase().split(/\s*,\s*/) ?? [],
      location: getOffsetLocation(start, source),
      firstLine,
      lastLine: lastLines.get(firstLine) ?? firstLine,
      block: blockAddressByLine[firstLine],
    };
  });
}
