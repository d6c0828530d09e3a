import { expect, test } from 'vitest';
import { WaitScreen } from '../../../src/tui/wait/screen.tsx';
import { renderScreen } from './render-screen.tsx';

test('adds a row for each status change, and selects the latest', async () => {
  const { readFrame } = renderScreen(
    <WaitScreen
      target="web-1"
      timeoutMs={300_000}
      startedAt={Date.now()}
      runWait={({ onStatus }) => {
        for (const phase of ['timeout', 'timeout', 'refused']) onStatus({ phase, detail: `it is ${phase}` });
        return new Promise(() => {});
      }}
    />,
  );
  const frame = await readFrame();
  expect(frame).toMatch(/of 5 min.* {2}· timeout .*> … refused /s);
  expect(frame.match(/· timeout/g)).toHaveLength(1);
});
