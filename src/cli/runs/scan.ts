import { openEvidenceFiles } from '../../actions/pipeline/evidence-files.ts';
import { parseInstanceFilters } from '../../actions/scan/filters.ts';
import { formatScanProgress, type ScanProgress, type ScanRequest } from '../../actions/scan/request.ts';
import type { MaskedReport } from '../../model/masked-report.ts';
import { EXIT_CODE } from '../exit-code.ts';
import type { ConnectionFlags, OutputFlags } from '../flags.ts';
import { runInterruptible } from '../interrupt.ts';
import { printReport } from '../output.ts';
import { deferOutputErrorExit } from '../streams.ts';
import { canUseForegroundTui, createTerminalPrompt } from '../terminal.ts';

interface Flags extends OutputFlags, Pick<ConnectionFlags, 'user' | 'identity' | 'port' | 'source' | 'jump'> {
  /** A string if the flag was given before `scan`. */
  region?: string[] | string;
  profile?: string[] | string;
  filter?: string[];
  tag?: string[];
  probe?: true;
  snapshot?: string;
  save?: string;
  timeout: number;
}

const CLEAR_LINE = '\r\x1b[K';

function buildScanRequest(flags: Flags): ScanRequest {
  const { source, jump, port, user, snapshot, save, ignore } = flags;
  return {
    ...{ source, jump, port, user, snapshot, save, ignore },
    regions: [flags.region ?? []].flat(),
    profiles: [flags.profile ?? []].flat(),
    filters: parseInstanceFilters(flags.filter ?? [], flags.tag ?? []),
    probe: flags.probe ?? false,
    identities: flags.identity ?? [],
    timeoutMs: flags.timeout,
    env: process.env,
  };
}

async function scanWithProgressLine(request: ScanRequest, signal: AbortSignal): Promise<MaskedReport> {
  const { scanFleet } = await import('../../actions/scan/index.ts');
  const printProgress = (text: string): void => {
    if (process.stderr.isTTY && process.env.TERM !== 'dumb') process.stderr.write(CLEAR_LINE + text);
  };
  const onProgress = (progress: ScanProgress): void => printProgress(formatScanProgress(progress));
  return scanFleet(
    { ...request, startedAt: performance.timeOrigin },
    { signal, ask: createTerminalPrompt(), onProgress },
  ).finally(() => printProgress(''));
}

export async function run(flags: Flags): Promise<number> {
  const request = buildScanRequest(flags);
  await openEvidenceFiles(flags);
  if (!canUseForegroundTui(flags)) {
    return runInterruptible(async (signal) => printReport(await scanWithProgressLine(request, signal), flags));
  }
  // The TUI reverts its temporary fixes even if the terminal hangs up.
  deferOutputErrorExit();
  const report = await (await import('../../tui/scan/index.tsx')).runScanTui(request);
  return report ? printReport(report, flags) : EXIT_CODE.interrupted;
}
