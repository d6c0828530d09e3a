// Text edits that add code to a block, or next to it.
import type { ResourceDeclaration } from '../../model/iac.ts';
import { fillEditTemplate, type TextEdit } from '../../model/text-edit.ts';

function formatLines(lines: string[], lineEnding: string): string {
  return lines.map((line) => `${line}${lineEnding}`).join('');
}

function createInsertion(file: string, startLine: number, replacement: string): TextEdit {
  return { file, startLine, endLine: startLine - 1, original: '', replacement };
}

/** Inserts the top-level block `code` after the block of `declaration`. */
export function insertAfterBlock({ location, layout }: ResourceDeclaration, code: string): TextEdit | undefined {
  if (!layout) return undefined;
  const { endLine, endText, lineEnding } = layout;
  const blankLines = endText.endsWith('\n') ? [''] : ['', ''];
  return createInsertion(location.file, endLine + 1, formatLines([...blankLines, ...code.split('\n')], lineEnding));
}

/** Inserts `code`, an argument or a nested block, at the end of the block of `declaration`. */
export function insertIntoBlock({ location, layout }: ResourceDeclaration, code: string): TextEdit | undefined {
  if (!layout) return undefined;
  const { endLine, endText, lineEnding } = layout;
  const [indent = ''] = /^[ \t]*/.exec(endText) ?? [];
  const lines = code.split('\n').map((line) => line && `${indent}  ${line}`);
  if (endLine > location.line) return createInsertion(location.file, endLine, formatLines(['', ...lines], lineEnding));
  const replacement = formatLines([endText.replace(/ *\}\s*$/, ''), ...lines, `${indent}}`], lineEnding);
  return { file: location.file, startLine: endLine, endLine, original: endText, replacement };
}

/** Sets the argument `name` of the block of `declaration` to the expression `value`. */
export function setBlockArgument(declaration: ResourceDeclaration, name: string, value: string): TextEdit | undefined {
  const template = declaration.layout?.arguments[name];
  if (template === undefined) return insertIntoBlock(declaration, `${name} = ${value}`);
  return template ? fillEditTemplate(template, value) : undefined;
}
