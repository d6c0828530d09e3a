import type { SyntaxNode } from 'unbash';
import type { ShellConstruct } from '../../../model/shell-dialect.ts';
import { getShellParser } from '../library.ts';
import { parseShellTree } from '../parse.ts';
import type { ShellScript } from '../script.ts';
import { createLineFinder } from '../source.ts';

/**
 * Returns the offset of the first carriage return that becomes part of a word. One in a comment, in quotes or in a
 * here-document is harmless.
 */
function findCarriageReturnInWord(node: SyntaxNode): number | undefined {
  if (node.type === 'Word' && node.text.endsWith('\r')) return node.end - 1;
  if (node.type === 'Word' || node.type === 'HereDoc') return undefined;
  let offset: number | undefined;
  getShellParser().forEachChild(node, (child) => {
    offset ??= findCarriageReturnInWord(child);
  });
  return offset;
}

export function findCrlfIssue(
  script: ShellScript,
  usesShebang: boolean,
): (ShellConstruct & { line: number }) | undefined {
  const { crlfLines, shebang, source } = script;
  const [firstCrlfLine] = crlfLines;
  if (firstCrlfLine === undefined) return undefined;
  const construct = 'CRLF';
  // A non-shell interpreter may tolerate a carriage return after its flags.
  if (firstCrlfLine === 1 && shebang && usesShebang && (script.isParsed || shebang.args.length === 0)) {
    const consequence = `the carriage return becomes part of the #! line, so ${shebang.program} does not start`;
    return { construct, effect: 'stops', consequence, line: 1 };
  }
  if (!script.isParsed) return undefined;
  const lines = source.text.split('\n');
  for (const line of crlfLines) lines[line - 1] += '\r';
  const text = lines.join('\n');
  const tree = parseShellTree(text);
  if (!tree) {
    const consequence =
      'the shell does not recognize a keyword followed by a carriage return, and stops with a syntax error';
    return { construct, effect: 'syntax-error', consequence, line: firstCrlfLine };
  }
  const offset = findCarriageReturnInWord(tree);
  if (offset === undefined) return undefined;
  const consequence = 'a carriage return becomes part of the last word of each line';
  return { construct, effect: 'misbehaves', consequence, line: createLineFinder(text)(offset) };
}
