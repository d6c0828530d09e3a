import type { LiveRequest } from '../../actions/diagnose/request.ts';
import { type WaitOptions, waitForHost } from '../../actions/wait/index.ts';
import type { MaskedReport } from '../../model/masked-report.ts';
import { formatLine, wrapText } from '../../reporters/line.ts';
import { runApp } from '../app.tsx';
import { formatPhasePrefix, type Phase, WaitScreen } from './screen.tsx';

function printTimeline(phases: Phase[], startedAt: number): void {
  const width = process.stdout.columns || Infinity;
  const lines = phases.flatMap(({ detail }, index) =>
    wrapText(formatPhasePrefix(phases, index, startedAt, false), detail, width),
  );
  process.stderr.write(lines.map((line) => `${formatLine(line, false)}\n`).join(''));
}

/** Shows the wait until it ends, then prints its timeline. Returns `undefined` if the user stopped it. */
export async function runWaitTui(request: LiveRequest, options: WaitOptions): Promise<MaskedReport | undefined> {
  const startedAt = Date.now();
  let phases: Phase[] = [];
  let pendingWait: Promise<void> | undefined;
  const report = await runApp<MaskedReport>((setResult) => (
    <WaitScreen
      target={request.target}
      timeoutMs={request.timeoutMs}
      startedAt={startedAt}
      runWait={(hooks) =>
        (pendingWait = waitForHost(request, { ...options, ...hooks }).then((result) => setResult(result.report)))
      }
      onPhases={(latest) => (phases = latest)}
    />
  )).finally(() => printTimeline(phases, startedAt));
  // A stopped wait still has to close its connection.
  await Promise.allSettled([pendingWait]);
  return report;
}
