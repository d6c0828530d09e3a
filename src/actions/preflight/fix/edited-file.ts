import { findTrailingComment, HIDDEN_COMMENT, hideTrailingComments, type TextEdit } from '../../../model/text-edit.ts';
import { splitLinesKeepingEnds } from '../../../util/text.ts';

interface EditedLine {
  text: string;
  /** The line's index in the original file. Absent if an edit wrote it. */
  originalIndex?: number;
}

function joinLines(lines: EditedLine[]): string {
  return lines.map(({ text }) => text).join('');
}

/** A file in memory, which tracks its original lines through any number of edits. */
export class EditedFile {
  readonly #originalLines: string[];
  #lines: EditedLine[];

  constructor(text: string) {
    this.#originalLines = splitLinesKeepingEnds(text);
    this.#lines = this.#originalLines.map((line, originalIndex) => ({ text: line, originalIndex }));
  }

  clone(): EditedFile {
    const copy = new EditedFile(this.#originalLines.join(''));
    copy.#lines = this.#lines;
    return copy;
  }

  getText(): string {
    return joinLines(this.#lines);
  }

  /** Checks whether the lines that `edit` replaces currently have the text `edit.original`. */
  canApply({ startLine, endLine, original }: TextEdit): boolean {
    const text = joinLines(this.#lines.slice(startLine - 1, endLine));
    return endLine <= this.#lines.length && (text === original || hideTrailingComments(text) === original);
  }

  /** Applies `edits`, which must not overlap, and whose line numbers are those of the current text. */
  applyEdits(edits: TextEdit[]): void {
    // Insertions at one line keep their order, and precede a replacement of that line.
    const sortedEdits = edits.toSorted(
      (left, right) => left.startLine - right.startLine || left.endLine - right.endLine,
    );
    for (const { startLine, endLine, replacement } of sortedEdits.toReversed()) {
      let [startIndex, text] = [startLine - 1, replacement];
      const comment = findTrailingComment(joinLines(this.#lines.slice(startIndex, endLine)));
      if (comment) text = text.replace(HIDDEN_COMMENT, () => comment.text);
      const lastLine = this.#lines.at(-1);
      if (lastLine && !lastLine.text.endsWith('\n') && endLine === this.#lines.length) {
        if (startIndex === endLine) [startIndex, text] = [startIndex - 1, lastLine.text + text];
        text = text.replace(/\r?\n$/, '');
      }
      const newLines = splitLinesKeepingEnds(text).map((line) => ({ text: line }));
      this.#lines = this.#lines.toSpliced(startIndex, endLine - startIndex, ...newLines);
    }
  }

  /** Lists the combined effect of all edits, as edits of the original text with the name `file`, without comments. */
  listNetEdits(file: string): TextEdit[] {
    const edits: TextEdit[] = [];
    let [startIndex, replacement] = [0, ''];
    for (const { text, originalIndex } of [...this.#lines, { text: '', originalIndex: this.#originalLines.length }]) {
      if (originalIndex === undefined) {
        replacement += text;
        continue;
      }
      const original = this.#originalLines.slice(startIndex, originalIndex).join('');
      if (original !== replacement)
        edits.push({
          file,
          startLine: startIndex + 1,
          endLine: originalIndex,
          original: hideTrailingComments(original),
          replacement: hideTrailingComments(replacement),
        });
      [startIndex, replacement] = [originalIndex + 1, ''];
    }
    return edits;
  }
}
