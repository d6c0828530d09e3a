/** Replaces whole lines of a file. Both texts include their line endings, which are those of the file. */
export interface TextEdit {
  /** Relative to the root module's directory, like a finding's location. */
  file: string;
  /** The first replaced line (1-based). An insertion goes before this line. */
  startLine: number;
  /** The last replaced line. It is `startLine - 1` for an insertion. */
  endLine: number;
  /** The replaced lines; empty for an insertion. */
  original: string;
  replacement: string;
}

/** An edit whose replacement is `prefix`, then a value, then `suffix`. Its lines contain no secret. */
export interface EditTemplate extends Omit<TextEdit, 'replacement'> {
  prefix: string;
  suffix: string;
}

/** The lines of a top-level block at which a fix can insert code. */
export interface BlockLayout {
  /** The line that contains only the closing brace, or the whole block if it is written as `{}`. */
  endLine: number;
  /** The text of `endLine`, with its line ending if it has one. */
  endText: string;
  lineEnding: string;
  /** The block's network arguments. The value is `null` if a fix cannot replace the argument. */
  arguments: Record<string, EditTemplate | null>;
}

/** Replaces a comment, which could contain a secret. Only `preflight --fix` can apply an edit that has one. */
export const HIDDEN_COMMENT = '# …';
const CODE_PREFIX = /^(?:[^"#/\r\n]|"(?:[^"\\]|\\.)*"|\/(?![/*]))*/;

/** Returns the `#` or `//` comment that follows the code of `line`, and its offset. */
export function findTrailingComment(line: string): { offset: number; text: string } | undefined {
  const code = CODE_PREFIX.exec(line)?.[0] ?? '';
  const text = code.trim() && /^(#|\/\/)[^\r\n]*/.exec(line.slice(code.length))?.[0];
  return text ? { offset: code.length, text } : undefined;
}

/** Replaces the trailing comment of each line of `text` with `HIDDEN_COMMENT`. */
export function hideTrailingComments(text: string): string {
  return text.replace(/[^\r\n]+/g, (line) => {
    const comment = findTrailingComment(line);
    return comment ? line.slice(0, comment.offset) + HIDDEN_COMMENT : line;
  });
}

/** Completes `template` with `value`, which is source text. */
export function fillEditTemplate({ prefix, suffix, ...range }: EditTemplate, value: string): TextEdit {
  return { ...range, replacement: `${prefix}${value}${suffix}` };
}
