import type { MaskedReport } from '../model/masked-report.ts';
import type { Finding } from '../model/report.ts';
import { escapeUnprintable, formatQuantity } from '../util/text.ts';
import { type ReportDirectories, resolveFindingFile } from './locations.ts';
import { listFindingSentences } from './wording.ts';
import { escapeWorkflowCommands } from './workflow-commands.ts';

/** The GitHub Actions runner silently drops a step's annotations beyond this many per level. */
const MAX_PER_LEVEL = 10;

function escapeData(text: string): string {
  return escapeWorkflowCommands(escapeUnprintable(text)).replaceAll('%', '%25');
}

function escapeProperty(text: string): string {
  return escapeData(text).replaceAll(':', '%3A').replaceAll(',', '%2C');
}

function formatAnnotation(finding: Finding, directories: ReportDirectories): string {
  const { severity, code, target, location, undecided } = finding;
  const file = resolveFindingFile(finding, directories);
  const locationProperties = file === undefined ? '' : `file=${escapeProperty(file)},line=${location?.line},`;
  const title = escapeProperty(`sshwhy ${code}${undecided ? ' (unknown)' : ''}: ${target}`);
  return `::${severity} ${locationProperties}title=${title}::${listFindingSentences(finding).map(escapeData).join('%0A')}\n`;
}

/**
 * Renders a GitHub Actions annotation for each error and warning up to the limit, and a notice that counts the rest.
 */
export function renderAnnotations({ findings }: MaskedReport, directories: ReportDirectories): string {
  const findingsByLevel = ['error', 'warning'].map((level) => findings.filter(({ severity }) => severity === level));
  const annotatedFindings = findingsByLevel.flatMap((level) => level.slice(0, MAX_PER_LEVEL));
  const omittedCount = findingsByLevel.flat().length - annotatedFindings.length;
  const notice = `::notice title=sshwhy::Only in the report: ${formatQuantity(omittedCount, 'more finding')}.\n`;
  return (
    annotatedFindings.map((finding) => formatAnnotation(finding, directories)).join('') +
    (omittedCount > 0 ? notice : '')
  );
}
