import type { ConnectionAttempt } from '../../model/probe.ts';
import type { StepStatus } from '../../model/report.ts';
import { formatAttemptOutcome } from '../../reporters/blocks.ts';
import { renderStatusMark, renderVerdictLabel, STATUS_LABELS } from '../../reporters/labels.ts';
import { createSpan, indentLines, type Line, measureMaxWidth, padCell, wrapText } from '../../reporters/line.ts';
import { formatDuration } from '../../util/text.ts';
import { getHostName } from './steps.ts';
import type { HistoryEntry } from './use-checks.ts';

const BAR_WIDTH_RATIO = 0.25;
const STATUS_BY_OUTCOME: Record<string, StepStatus> = { running: 'pending', succeeded: 'pass', abandoned: 'skipped' };

function getEndMs({ startMs, stages }: ConnectionAttempt): number {
  return stages.reduce((sum, { ms }) => sum + ms, startMs);
}

/** Formats `attempts` as a waterfall chart, each bar followed by its outcome and the duration of its stages. */
export function formatAttempts(attempts: ConnectionAttempt[], width: number): Line[] {
  const chartWidth = Math.max(1, Math.floor(width * BAR_WIDTH_RATIO));
  const totalMs = Math.max(1, ...attempts.map(getEndMs));
  const outcomeWidth = measureMaxWidth(attempts.map(formatAttemptOutcome)) + 2;
  return attempts.flatMap((attempt, index) => {
    const { outcome, startMs, stages } = attempt;
    const status = (typeof outcome === 'string' && STATUS_BY_OUTCOME[outcome]) || 'fail';
    const barStart = Math.min(chartWidth - 1, Math.floor((startMs / totalMs) * chartWidth));
    const barLength = Math.max(1, Math.round((getEndMs(attempt) / totalMs) * chartWidth) - barStart);
    const prefix = [
      ...padCell(`${index + 1}`, 3),
      createSpan('·'.repeat(barStart), 'dim'),
      createSpan('━'.repeat(barLength), STATUS_LABELS[status].style),
      createSpan('·'.repeat(chartWidth - barStart - barLength), 'dim'),
      createSpan(' '),
      renderStatusMark(status),
      createSpan(' '),
      ...padCell(formatAttemptOutcome(attempt), outcomeWidth),
    ];
    return wrapText(prefix, stages.map(({ stage, ms }) => `${stage} ${formatDuration(ms)}`).join(', '), width);
  });
}

/** Formats the time, verdict and connection attempts of each check in `history`. */
export function formatTimeline(history: HistoryEntry[], width: number): Line[] {
  return history.flatMap(({ completedAt, report }) => {
    const time = createSpan(new Date(completedAt).toTimeString().slice(0, 8), 'dim');
    return [
      ...wrapText(
        [time, createSpan('  '), renderVerdictLabel(report.verdict), createSpan('  ')],
        report.summary,
        width,
      ),
      ...report.targets.flatMap((target) => {
        const heading =
          report.targets.length > 1 && target.attempts.length > 0 ? [[createSpan(getHostName(target))]] : [];
        return indentLines([...heading, ...formatAttempts(target.attempts, width - 2)], 2);
      }),
    ];
  });
}
