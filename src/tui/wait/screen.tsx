import { useAnimation, useApp } from 'ink';
import { type ReactNode, useState } from 'react';
import type { WaitStatus } from '../../model/wait-condition.ts';
import { createSpan, type Line, wrapText } from '../../reporters/line.ts';
import { isSameStatus, REDRAW_INTERVAL_MS, renderPhasePrefix } from '../../reporters/timeline.ts';
import { formatDuration } from '../../util/text.ts';
import { bindKey } from '../components/keymap.tsx';
import { Cell } from '../components/list.tsx';
import { Screen } from '../components/screen.tsx';
import { Label, Lines, Title } from '../components/text.tsx';
import { type TaskHooks, useOnMount, useTask } from '../hooks/use-task.ts';

export interface Phase extends WaitStatus {
  startedAt: number;
}

interface WaitScreenProps {
  target: string;
  timeoutMs: number;
  startedAt: number;
  /** The screen exits when this resolves. */
  runWait(hooks: TaskHooks & { onStatus(status: WaitStatus): void }): Promise<unknown>;
  /** Receives all phases whenever one is added. */
  onPhases?(phases: Phase[]): void;
}

/** Formats the mark, name and duration of `phases[index]`. The duration of `ready` is that of the whole wait. */
export function formatPhasePrefix(phases: Phase[], index: number, waitStartedAt: number, isOngoing: boolean): Line {
  const { phase = '', startedAt = 0 } = phases[index] ?? {};
  const endedAt = phases[index + 1]?.startedAt ?? Date.now();
  return renderPhasePrefix(phase, phase === 'ready' ? startedAt - waitStartedAt : endedAt - startedAt, isOngoing);
}

/** One row for each status change, with its duration. */
export function WaitScreen({ target, timeoutMs, startedAt, runWait, onPhases }: WaitScreenProps): ReactNode {
  const { exit } = useApp();
  const runTask = useTask();
  const [phases, setPhases] = useState<Phase[]>([]);
  // While this is undefined, the selection follows the latest phase.
  const [pinnedIndex, setPinnedIndex] = useState<number>();
  useAnimation({ interval: REDRAW_INTERVAL_MS });
  useOnMount(() =>
    runTask(async (hooks) => {
      let history: Phase[] = [];
      const onStatus = (status: WaitStatus): void => {
        if (isSameStatus(status, history.at(-1))) return;
        history = [...history, { ...status, startedAt: Date.now() }];
        setPhases(history);
        onPhases?.(history);
      };
      await runWait({ ...hooks, onStatus });
      exit();
    }),
  );

  const lastIndex = phases.length - 1;
  const selectedIndex = pinnedIndex ?? lastIndex;
  const selected = phases[selectedIndex];
  const elapsed = `${formatDuration(Date.now() - startedAt)} of ${formatDuration(timeoutMs)}`;
  return (
    <Screen
      header={
        <>
          <Title title="sshwhy wait" details={[target]} />
          <Label>{[createSpan('Waiting…', 'bold', 'cyan'), createSpan(`  ${elapsed}`)]}</Label>
        </>
      }
      list={{
        title: 'Timeline',
        rows: phases,
        selectedIndex,
        onSelect: (index) => setPinnedIndex(index === lastIndex ? undefined : index),
        renderRow: ({ detail }, _rowWidth, index) => (
          <Cell>{[...formatPhasePrefix(phases, index, startedAt, index === lastIndex), createSpan(detail)]}</Cell>
        ),
      }}
      detail={
        selected && {
          title: `${selected.phase}, from ${formatDuration(selected.startedAt - startedAt)}`,
          render: (width) => <Lines lines={wrapText([], selected.detail, width)} />,
        }
      }
      bindings={[bindKey('q', 'stop', 'Stop waiting (also Ctrl-C)', () => exit())]}
    />
  );
}
