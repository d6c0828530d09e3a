import { expect, test } from 'vitest';
import { createLiveSource } from '../../../src/tui/diagnosis/index.tsx';
import { DiagnosisScreen } from '../../../src/tui/diagnosis/screen.tsx';
import { startDemoWithAgent } from '../../support/host-inspection-demo.ts';
import { renderScreen } from './render-screen.tsx';

const POLL_OPTIONS = { timeout: 30_000 };

test.for([
  { name: 'H inspects the host', inspectHost: false, expectedCounts: [0, 1, 1] },
  { name: '--inspect-host applies to the first check', inspectHost: true, expectedCounts: [1, 2, 2] },
])('$name, and a later check does not repeat it', { timeout: 120_000 }, async ({ inspectHost, expectedCounts }) => {
  const { request, ssm } = await startDemoWithAgent('healthy');
  const commandCounts: number[] = [];
  const source = createLiveSource({ ...request, inspectHost });
  const recordCount = () => void commandCounts.push(ssm.sentCommands.length);
  const tui = renderScreen(<DiagnosisScreen source={source} onOutcome={recordCount} />);
  // Watch mode starts its checks as `r` does.
  for (const [index, key] of ['H', 'r'].entries()) {
    await expect.poll(() => commandCounts.length, POLL_OPTIONS).toBe(index + 1);
    await tui.press(key);
  }
  await expect.poll(() => commandCounts, POLL_OPTIONS).toEqual(expectedCounts);
});
