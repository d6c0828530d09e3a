import { checkPaths, type PathsResult } from '../../actions/preflight/paths.ts';
import type { PreflightRunRequest, VariableFlag } from '../../model/preflight.ts';
import { escapeUnprintable, truncateEnd } from '../../util/text.ts';
import { EXIT_CODE, getExitCode } from '../exit-code.ts';
import type { AwsFlags, OutputFlags } from '../flags.ts';
import { printReport } from '../output.ts';
import { canUseForegroundTui } from '../terminal.ts';

interface Flags extends OutputFlags, AwsFlags {
  /** `--var` and `--var-file` together, in the order given. */
  variables: VariableFlag[];
  recursive?: true;
  exclude?: string[];
  config?: string;
  offline?: true;
  fix?: true;
  requireSsh?: true;
  localExecution?: true;
  source?: string;
  timeout: number;
}

/** Replaces the current line of the terminal on stderr with `text`, truncated so that it does not wrap. */
function writeStatusLine(text: string): void {
  process.stderr.write(`\r\x1b[K${truncateEnd(escapeUnprintable(text), (process.stderr.columns || 80) - 2)}`);
}

/** Checks `request`, and shows the progress through several configurations if stderr is a terminal. */
async function checkWithProgress(request: PreflightRunRequest, { plain }: Flags): Promise<PathsResult> {
  if (!process.stderr.isTTY || process.env.TERM === 'dumb' || plain) return checkPaths(request);
  let hasStatusLine = false;
  try {
    return await checkPaths({
      ...request,
      onProgress: ({ path, index, count }) => {
        hasStatusLine = true;
        writeStatusLine(`Checking ${index + 1} of ${count}: ${path}`);
      },
    });
  } finally {
    if (hasStatusLine) writeStatusLine('');
  }
}

export async function run(paths: string[], flags: Flags): Promise<number> {
  const { variables, config, source, region, profile, ignore, recursive, exclude } = flags;
  const { offline = false, requireSsh = false, localExecution = false } = flags;
  const request = {
    paths: paths.length > 0 ? paths : ['.'],
    ...{ recursive, exclude, variables, config, source, region, profile, ignore, offline, requireSsh, localExecution },
    timeoutMs: flags.timeout,
    env: process.env,
  };
  if (flags.fix) return (await import('./preflight-fix.ts')).runFix(request, flags);
  const result = await checkWithProgress(request, flags);
  // A passing check opens no TUI, so that `sshwhy preflight && terraform apply` does not wait for a key.
  const hasPassed = result.report.verdict === 'ok' || getExitCode(result.report, flags.failOn) === EXIT_CODE.ok;
  const report =
    !hasPassed && canUseForegroundTui(flags)
      ? await (await import('../../tui/preflight/index.tsx')).runPreflightTui(request, result)
      : result.report;
  return printReport(report, flags, result.baseDirectory);
}
