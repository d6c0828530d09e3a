import type { OutstandingFix, UndoChange, UndoReport, UndoResult } from '../model/undo-report.ts';
import { escapeUnprintable } from '../util/text.ts';
import { escapeWorkflowCommands } from './workflow-commands.ts';

const OUTCOME_LABELS: Record<UndoResult['outcome'], string> = {
  removed: 'Removed',
  absent: 'Already removed',
  shared: 'Kept, because another fix uses it',
  changed: 'Kept, because it has been changed since',
  failed: 'Not removed',
};

function formatChangeLine({ summary, account, region }: UndoChange): string {
  return `  ${summary} (${account}, ${region})`;
}

function listFixLines({ id, target, user, createdAt, expiresAt, changes }: OutstandingFix): string[] {
  const lifetime = expiresAt ? `until ${expiresAt}` : 'permanent';
  return [`${id}  ${target}, by ${user} at ${createdAt}, ${lifetime}`, ...changes.map(formatChangeLine)];
}

function joinLines(lines: string[], emptyText: string): string {
  return escapeWorkflowCommands(`${lines.map(escapeUnprintable).join('\n') || emptyText}\n`);
}

export function renderUndoPlan(changes: UndoChange[]): string {
  return joinLines(['These changes will be reverted:', ...changes.map(formatChangeLine)], '');
}

export function renderUndoText(report: UndoReport): string {
  if ('fixes' in report) {
    return joinLines([...report.fixes.flatMap(listFixLines), ...report.warnings], 'No fix is outstanding.');
  }
  if ('expired' in report) return joinLines(report.expired.map(formatChangeLine), 'No change has expired.');
  const lines = report.results.flatMap(({ outcome, summary, error }) => [
    `${OUTCOME_LABELS[outcome]}: ${summary}`,
    ...(error ? [`  ${error}`] : []),
  ]);
  return joinLines(lines, 'Nothing to undo.');
}
