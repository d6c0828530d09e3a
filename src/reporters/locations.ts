import { existsSync } from 'node:fs';
import { dirname, join, relative, resolve, sep } from 'node:path';
import type { SourceLocation } from '../model/network.ts';
import type { Finding, Report } from '../model/report.ts';
import type { TextEdit } from '../model/text-edit.ts';

/** A report's locations are relative to `configuration`, but other tools resolve files from `root`. */
export interface ReportDirectories {
  configuration: string;
  root: string;
}

/** Returns `undefined` if the working directory was deleted, which matters only to a report with relative paths. */
function getWorkingDirectory(): string | undefined {
  try {
    return process.cwd();
  } catch {
    return undefined;
  }
}

/** Finds the Git repository root above `directory`, from which code scanning and pull requests resolve paths. */
export function findRepositoryRoot(directory: string = getWorkingDirectory() ?? '.'): string {
  if (existsSync(join(directory, '.git'))) return directory;
  return dirname(directory) === directory ? '.' : findRepositoryRoot(dirname(directory));
}

type Located = { location?: SourceLocation };

/** Returns the path of a finding's file relative to `root`, with forward slashes. */
export function resolveFindingFile(
  { location }: Located,
  { configuration, root }: ReportDirectories,
): string | undefined {
  if (!location || location.file === 'stdin') return undefined;
  return relative(root, resolve(configuration, location.file)).replaceAll(sep, '/');
}

export function formatFindingLocation(finding: Located, directories: ReportDirectories): string | undefined {
  const { location } = finding;
  return location && `${resolveFindingFile(finding, directories) ?? location.file}:${location.line}`;
}

/** Makes the files of `edits` relative to `directories.root`. */
export function rebaseEdits(edits: TextEdit[], directories: ReportDirectories): TextEdit[] {
  return edits.map((edit) => ({
    ...edit,
    file: resolveFindingFile({ location: { file: edit.file, line: edit.startLine } }, directories) ?? edit.file,
  }));
}

/** Makes the locations of `report` relative to the working directory, from which a terminal resolves a clicked path. */
export function rebaseLocations(report: Report, configuration: string): Report {
  const root = getWorkingDirectory();
  if (root === undefined) return report;
  const rebaseItem = <Item extends Located>(item: Item): Item => {
    const file = resolveFindingFile(item, { configuration, root });
    return file ? { ...item, location: { ...item.location, file } } : item;
  };
  const rebaseFinding = ({ fix, ...finding }: Finding): Finding =>
    rebaseItem({
      ...finding,
      fix: fix?.edits ? { ...fix, edits: rebaseEdits(fix.edits, { configuration, root }) } : fix,
    });
  return { ...report, findings: report.findings.map(rebaseFinding), assumptions: report.assumptions.map(rebaseItem) };
}
