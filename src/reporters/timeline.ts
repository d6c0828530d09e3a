import type { WaitStatus } from '../model/wait-condition.ts';
import { formatDuration } from '../util/text.ts';
import { renderStatusMark } from './labels.ts';
import { createSpacer, createSpan, formatLine, type Line, padCell, wrapText } from './line.ts';

const PHASE_WIDTH = 'unreachable '.length;
const TIME_WIDTH = '999 ms  '.length;
/** Short enough for the elapsed seconds to advance evenly. */
export const REDRAW_INTERVAL_MS = 250;
const CLEAR_LINE = '\r\x1b[K';

export interface Timeline {
  showStatus(status: WaitStatus): void;
  /** Stops redrawing until the next status, so that a prompt can use the line. */
  pause(): void;
  close(): void;
}

type Output = Pick<NodeJS.WriteStream, 'write'> & Partial<Pick<NodeJS.WriteStream, 'isTTY' | 'columns' | 'hasColors'>>;

export function renderPhasePrefix(phase: string, durationMs: number, isOngoing: boolean): Line {
  return [
    renderStatusMark(phase === 'ready' ? 'pass' : isOngoing ? 'pending' : 'skipped'),
    createSpacer(1),
    ...padCell(phase, PHASE_WIDTH, 'bold'),
    ...padCell(formatDuration(durationMs), TIME_WIDTH, 'dim'),
  ];
}

export function isSameStatus(status: WaitStatus, previous: WaitStatus | undefined): boolean {
  return status.phase === previous?.phase && status.detail === previous.detail;
}

/**
 * Opens a timeline that writes a line to `output` for each status change. On a terminal, the last line is redrawn in
 * place, and each line shows the duration of its phase.
 */
export function openTimeline(output: Output, env: NodeJS.ProcessEnv): Timeline {
  const isInteractive = output.isTTY === true && env.TERM !== 'dumb';
  const useColor = isInteractive && output.hasColors?.() === true;
  const startedAt = Date.now();
  let current: (WaitStatus & { startedAt: number }) | undefined;

  const renderRows = (
    { phase, detail, startedAt: phaseStartedAt }: WaitStatus & { startedAt: number },
    isOngoing: boolean,
  ): Line[] => {
    const prefix = renderPhasePrefix(phase, Date.now() - (phase === 'ready' ? startedAt : phaseStartedAt), isOngoing);
    return wrapText(prefix, detail, (output.columns || Infinity) - 1);
  };
  const redrawLine = (): void => {
    if (current) output.write(`${CLEAR_LINE}${formatLine(renderRows(current, true)[0] ?? [], useColor)}`);
  };
  const finishLine = (): void => {
    if (isInteractive && current) {
      const lines = renderRows(current, false).map((row) => `${formatLine(row, useColor)}\n`);
      output.write(`${CLEAR_LINE}${lines.join('')}`);
    }
    current = undefined;
  };
  const redrawTimer = isInteractive ? setInterval(redrawLine, REDRAW_INTERVAL_MS) : undefined;

  return {
    showStatus(status: WaitStatus): void {
      if (isSameStatus(status, current)) return;
      finishLine();
      current = { ...status, startedAt: Date.now() };
      const seconds = ((current.startedAt - startedAt) / 1000).toFixed(1).padStart(TIME_WIDTH - 2);
      if (isInteractive) redrawLine();
      else output.write(`${formatLine([createSpan(`${seconds} s  ${status.phase}: ${status.detail}`)], false)}\n`);
    },
    pause: finishLine,
    close(): void {
      clearInterval(redrawTimer);
      finishLine();
    },
  };
}
