import { type ReactNode, useState } from 'react';
import type { MaskedReport } from '../../model/masked-report.ts';
import { renderPlanLines } from '../../reporters/fix-plan.ts';
import { createSpan } from '../../reporters/line.ts';
import { DURATION_ERROR, parseDurationMs } from '../../util/duration.ts';
import { formatDuration } from '../../util/text.ts';
import { bindKey } from '../components/keymap.tsx';
import { Screen } from '../components/screen.tsx';
import { Label, Lines, Title } from '../components/text.tsx';
import { usePrompt, useWriteGuard } from '../hooks/app-state.ts';

interface PlanScreenProps {
  name: string;
  /** A report with `plan`. */
  report: MaskedReport;
  /** Without `durationMs`, the fix is permanent. */
  onConfirm(durationMs: number | undefined): void;
  onCancel(): void;
}

const DURATION_QUESTION = {
  text: 'Revert the changes after this long, such as 30m or 2h:\nLeave it empty to keep them.',
  isSecret: false,
};

/** The plan of a fix, and its confirmation. */
export function PlanScreen({ name, report, onConfirm, onCancel }: PlanScreenProps): ReactNode {
  const showPrompt = usePrompt();
  const guardWrite = useWriteGuard();
  const [durationMs, setDurationMs] = useState<number>();
  const isApplicable = report.plan?.status === 'planned';

  async function promptForDuration(initialInput?: string, error?: string): Promise<void> {
    const response = (await showPrompt(DURATION_QUESTION, { initialInput, error }))?.trim();
    if (response === undefined) return;
    const parsedMs = parseDurationMs(response);
    if (response !== '' && !parsedMs) return promptForDuration(response, DURATION_ERROR);
    setDurationMs(parsedMs);
  }

  const lifetime = durationMs
    ? `They are reverted in ${formatDuration(durationMs)}, or when you quit.`
    : 'They stay until you undo them.';
  const confirmBindings = [
    bindKey(
      'y',
      'apply',
      'Apply the plan',
      guardWrite(() => onConfirm(durationMs)),
    ),
    bindKey('d', 'set a duration', 'Revert the changes after a duration', () => promptForDuration()),
    bindKey('n', false, 'Change nothing', onCancel),
  ];
  return (
    <Screen
      header={
        <>
          <Title title={name} />
          {isApplicable && (
            <Label>{[createSpan('Apply these changes in AWS?', 'bold', 'yellow'), createSpan(` ${lifetime}`)]}</Label>
          )}
        </>
      }
      detail={{ title: 'Plan', render: (width) => <Lines lines={renderPlanLines(report, width)} /> }}
      bindings={isApplicable ? confirmBindings : []}
      onBack={onCancel}
    />
  );
}
