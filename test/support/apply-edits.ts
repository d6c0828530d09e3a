import { expect } from 'vitest';
import type { Report } from '../../src/model/report.ts';

/** Returns `files` with the edits of every error in `report` applied. Fails if an error has none, or one is stale. */
export function applyReportEdits(files: Record<string, string>, { findings }: Pick<Report, 'findings'>) {
  const errors = findings.filter(({ severity }) => severity === 'error');
  expect(errors).not.toEqual([]);
  const edits = errors.flatMap(({ code, fix }) => fix?.edits ?? expect.fail(`${code} has no edits`));
  const editedFiles = { ...files };
  for (const edit of edits.toSorted((left, right) => right.startLine - left.startLine)) {
    const lines = editedFiles[edit.file]!.split(/(?<=\n)/);
    const removedLines = lines.splice(edit.startLine - 1, edit.endLine - edit.startLine + 1, edit.replacement);
    expect(removedLines.join('')).toBe(edit.original);
    editedFiles[edit.file] = lines.join('');
  }
  return editedFiles;
}
