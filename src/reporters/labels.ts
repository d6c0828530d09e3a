import type { Finding, Layer, StepStatus } from '../model/report.ts';
import type { FleetStatus } from '../model/verdict.ts';
import { createSpacer, createSpan, type Line, type Span, type Style } from './line.ts';
import { formatSeverity } from './wording.ts';

/** Each status has a distinct symbol, so that none depends on color. */
export const STATUS_LABELS: Record<StepStatus, { mark: string; meaning: string; style: Style }> = {
  pass: { mark: '✓', meaning: 'passes', style: 'green' },
  fail: { mark: '✗', meaning: 'fails', style: 'red' },
  warn: { mark: '!', meaning: 'can fail', style: 'yellow' },
  unknown: { mark: '?', meaning: 'unknown', style: 'yellow' },
  skipped: { mark: '·', meaning: 'not checked', style: 'dim' },
  pending: { mark: '…', meaning: 'checking', style: 'cyan' },
};

export function formatLayerTitle(layer: Layer): string {
  const names: Partial<Record<Layer, string>> = { aws: 'AWS', nacl: 'Network ACL', tcp: 'TCP', auth: 'Login' };
  return names[layer] ?? layer.charAt(0).toUpperCase() + layer.slice(1).replace('-', ' ');
}

const VERDICT_STYLE: Record<FleetStatus, Style> = { ok: 'green', ignored: 'cyan', fail: 'red', unknown: 'yellow' };
const SEVERITY_STYLE: Record<Finding['severity'], Style> = { error: 'red', warning: 'yellow', note: 'cyan' };

export function renderStatusMark(status: StepStatus): Span {
  return createSpan(STATUS_LABELS[status].mark, STATUS_LABELS[status].style);
}

export function renderVerdictLabel(verdict: FleetStatus): Span {
  return createSpan(verdict.toUpperCase(), 'bold', VERDICT_STYLE[verdict]);
}

export const VERDICT_WIDTH: number = 'UNKNOWN  '.length;

/** Renders `verdict` padded to the width of the first column. */
export function renderVerdictCell(verdict: FleetStatus): Line {
  return [renderVerdictLabel(verdict), createSpacer(VERDICT_WIDTH - verdict.length)];
}

export function renderSeverityLabel(finding: Finding): Span {
  return createSpan(formatSeverity(finding), 'bold', SEVERITY_STYLE[finding.severity]);
}
