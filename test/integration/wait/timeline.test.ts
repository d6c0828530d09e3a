import { expect, onTestFinished, test, vi } from 'vitest';
import { openTimeline } from '../../../src/reporters/timeline.ts';

test.each([false, true])('the timeline prints one line for each phase (isTTY: %s)', (isTTY) => {
  vi.useFakeTimers();
  onTestFinished(() => void vi.useRealTimers());
  let written = '';
  const write = (text: string) => {
    written += text;
  };
  const timeline = openTimeline({ isTTY, columns: 80, write } as any, {});
  for (const phase of ['timeout', 'timeout', 'ready']) {
    timeline.showStatus({ phase, detail: 'a\x07b' });
    vi.advanceTimersByTime(1000);
  }
  timeline.close();
  const lines = written.split('\n').map((line) => line.split('\r\x1b[K').at(-1));
  expect(lines).toEqual(
    isTTY
      ? ['· timeout     2.0 s   a\\x07b', '✓ ready       3.0 s   a\\x07b', '']
      : ['   0.0 s  timeout: a\\x07b', '   2.0 s  ready: a\\x07b', ''],
  );
});
