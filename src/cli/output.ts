import type { MaskedReport } from '../model/masked-report.ts';
import { readFindingPage } from '../reporters/finding-pages.ts';
import { findRepositoryRoot, type ReportDirectories } from '../reporters/locations.ts';
import { EXIT_CODE, getExitCode } from './exit-code.ts';
import type { OutputFlags, OutputFormat } from './flags.ts';
import { printErrorLine } from './streams.ts';

/** Each renderer is loaded on demand: the text width library alone adds 12 ms to startup. */
const RENDERERS: Record<
  OutputFormat,
  (report: MaskedReport, directories: ReportDirectories, flags: OutputFlags) => Promise<string>
> = {
  text: async (report, { configuration }, { plain, verbose }) =>
    (await import('../reporters/text.ts')).renderText(report, {
      color: process.stdout.isTTY === true && process.stdout.hasColors(),
      width: process.stdout.columns || undefined,
      plain,
      verbose,
      configDirectory: configuration,
    }),
  json: async (report) => (await import('../reporters/json.ts')).renderJson(report),
  sarif: async (report, directories) =>
    (await import('../reporters/sarif.ts')).renderSarif(report, directories, readFindingPage),
  junit: async (report, directories, { failOn }) =>
    (await import('../reporters/junit.ts')).renderJunit(report, { directories, failOn }),
  markdown: async (report, directories) =>
    (await import('../reporters/markdown.ts')).renderMarkdown(report, directories),
};

/**
 * Prints GitHub Actions annotations. The runner also reads them from stderr, and resolves their paths from the
 * workspace.
 */
async function printAnnotations(report: MaskedReport, configDirectory: string): Promise<void> {
  const { renderAnnotations } = await import('../reporters/annotations.ts');
  process.stderr.write(
    renderAnnotations(report, { configuration: configDirectory, root: process.env.GITHUB_WORKSPACE || '.' }),
  );
}

/**
 * The notes of optional lookups that gave nothing. Every format omits them without `--verbose`, because they describe
 * the caller's permissions and timing, not the target.
 */
const EMPTY_LOOKUP_CODES: ReadonlySet<string> = new Set(['change-not-found', 'telemetry-unavailable']);

/** Prints `fullReport` and returns the exit code. Its source locations are relative to `configDirectory`. */
export async function printReport(
  fullReport: MaskedReport,
  flags: OutputFlags,
  configDirectory: string = '.',
): Promise<number> {
  const findings = fullReport.findings.filter(({ code }) => flags.verbose || !EMPTY_LOOKUP_CODES.has(code));
  const report = { ...fullReport, findings };
  const text = await RENDERERS[flags.format ?? 'text'](
    report,
    { configuration: configDirectory, root: findRepositoryRoot() },
    flags,
  );
  // Waits for the write, so that an annotation cannot split a report line when stdout and stderr share a pipe.
  await new Promise((resolve) => process.stdout.write(`${text.trimEnd()}\n`, resolve));
  if (process.env.GITHUB_ACTIONS === 'true') await printAnnotations(report, configDirectory);
  if (!report.error) return getExitCode(report, flags.failOn);
  printErrorLine(report.error.message);
  return EXIT_CODE.unusable;
}
