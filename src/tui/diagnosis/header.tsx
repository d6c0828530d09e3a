import { useAnimation, useWindowSize } from 'ink';
import type { ReactNode } from 'react';
import type { TargetReport } from '../../model/report.ts';
import { formatAttemptOutcome } from '../../reporters/blocks.ts';
import { createSpan, measureMaxWidth, wrapText } from '../../reporters/line.ts';
import { collapseWhitespace, formatDuration } from '../../util/text.ts';
import { ClampedLines, Label, Title } from '../components/text.tsx';
import { Summary } from '../findings.tsx';
import { PathDiagram } from './path-diagram.tsx';
import { getHostName, type StepRow } from './steps.ts';
import type { AccessStatus } from './use-access.ts';
import type { ChecksState, DiagnosisSource } from './use-checks.ts';

/** In a shorter window, the diagram would push the fix off the screen. */
const MIN_ROWS_FOR_DIAGRAM = 20;

interface HeaderProps {
  source: DiagnosisSource;
  checks: ChecksState;
  access: AccessStatus;
  rows: StepRow[];
  selectedRow: StepRow | undefined;
}

/** The target, the verdict, the state of the checks, and the diagram of the hop that contains `selectedRow`. */
export function DiagnosisHeader({ source, checks, access, rows, selectedRow }: HeaderProps): ReactNode {
  const hasRoomForDiagram = useWindowSize().rows >= MIN_ROWS_FOR_DIAGRAM;
  const { result, partialReport, error, isRunning, isWatching } = checks;
  const target = (result?.report ?? partialReport)?.targets.at(-1);
  const errorPrefix = [createSpan('✗ Check failed, showing the previous report: ', 'bold', 'red')];
  return (
    <>
      {target ? <TargetTitle target={target} /> : <Title title={source.name} />}
      {result && <Summary report={result.report} />}
      {result && error && (
        <ClampedLines maxRows={2} format={(width) => wrapText(errorPrefix, collapseWhitespace(error), width)} />
      )}
      {access.error && (
        <ClampedLines
          maxRows={4}
          format={(width) => wrapText([createSpan('✗ ', 'bold', 'red')], collapseWhitespace(access.error ?? ''), width)}
        />
      )}
      {access.activity ? (
        <Label styles={['bold', 'cyan']}>{access.activity}</Label>
      ) : source.collectedAt ? (
        <Label styles={['dim']}>{`Evidence collected ${source.collectedAt}`}</Label>
      ) : isRunning ? (
        <Progress {...checks} />
      ) : (
        isWatching && <Countdown {...checks} />
      )}
      {hasRoomForDiagram && selectedRow && <PathDiagram rows={rows} target={selectedRow.target} />}
    </>
  );
}

function TargetTitle({ target }: { target: TargetReport }): ReactNode {
  const { columns } = useWindowSize();
  const { user, port, region, profile, source } = target.context;
  const hostName = getHostName(target);
  const title = `${user ? `${user.value}@` : ''}${hostName}${port ? `:${port.value}` : ''}`;
  const details = [region?.value, profile && `profile ${profile.value}`, source && `from ${source.value}`];
  const hasRoomForId = measureMaxWidth([[title, target.id, ...details].filter(Boolean).join('  ')]) < columns;
  return <Title title={title} details={[hostName !== target.id && hasRoomForId && target.id, ...details]} />;
}

function Progress({ partialReport, result }: ChecksState): ReactNode {
  const attempts = partialReport?.targets.flatMap((target) => target.attempts) ?? [];
  const failedAttempt = attempts.findLast(({ outcome }) => typeof outcome !== 'string');
  return (
    <Label>
      {[
        createSpan(result ? 'Checking again…' : 'Checking…', 'bold', 'cyan'),
        createSpan(attempts.length > 0 ? `  attempt ${attempts.length}` : ''),
        createSpan(failedAttempt ? `  last result: ${formatAttemptOutcome(failedAttempt)}` : '', 'dim'),
      ]}
    </Label>
  );
}

function Countdown({ nextCheckAt, result }: ChecksState): ReactNode {
  useAnimation({ interval: 1000 });
  const seconds = Math.max(1, Math.ceil((nextCheckAt - Date.now()) / 1000));
  const remaining = seconds < 10 ? `${seconds} s` : formatDuration(seconds * 1000);
  const isLoginDenied = result?.report.targets.some(({ symptom }) => symptom === 'auth');
  const reason = isLoginDenied ? ', to avoid a lockout after failed logins' : '';
  return <Label>{[createSpan('Watching', 'bold', 'cyan'), createSpan(`  next check in ${remaining}${reason}`)]}</Label>;
}
