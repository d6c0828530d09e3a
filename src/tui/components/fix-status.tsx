import { useAnimation } from 'ink';
import type { ReactNode } from 'react';
import { createSpan, wrapText } from '../../reporters/line.ts';
import { collapseWhitespace, formatDuration } from '../../util/text.ts';
import { useFixEntries } from '../hooks/app-state.ts';
import type { FixEntry } from '../hooks/fix-store.ts';
import { ClampedLines, Label } from './text.tsx';

const MAX_LISTED_FIXES = 3;

function RemainingTime({ sourceName, expiresAt }: { sourceName: string; expiresAt: number }): ReactNode {
  useAnimation({ interval: 1000 });
  const seconds = Math.max(0, Math.ceil((expiresAt - Date.now()) / 1000));
  const remaining = seconds < 10 ? `${seconds} s` : formatDuration(seconds * 1000);
  return (
    <Label>
      {[
        createSpan('Temporary fix', 'bold', 'yellow'),
        createSpan(`  reverted in ${remaining}, or when you quit: ${sourceName}`),
      ]}
    </Label>
  );
}

function FixLine({ fix: { id, expiresAt }, sourceName, error }: FixEntry): ReactNode {
  if (error) {
    const prefix = [createSpan('✗ Not reverted: ', 'bold', 'red')];
    return (
      <ClampedLines
        maxRows={3}
        format={(width) => wrapText(prefix, `${sourceName}: ${collapseWhitespace(error)}`, width)}
      />
    );
  }
  if (expiresAt !== undefined) return <RemainingTime sourceName={sourceName} expiresAt={expiresAt} />;
  return (
    <Label>
      {[createSpan('Fix applied', 'bold', 'yellow'), createSpan(`  stays until sshwhy undo ${id}: ${sourceName}`)]}
    </Label>
  );
}

/** The latest fixes that are in effect. Every screen shows them. */
export function FixStatus(): ReactNode {
  return useFixEntries()
    .slice(-MAX_LISTED_FIXES)
    .map((entry) => <FixLine key={entry.fix.id} {...entry} />);
}
