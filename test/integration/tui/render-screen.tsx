import type { ReactNode } from 'react';
import { expect, onTestFinished, vi } from 'vitest';
import { Screen } from '../../../src/tui/components/screen.tsx';
import { Label } from '../../../src/tui/components/text.tsx';
import { renderTui } from '../../support/render-tui.ts';

/** Renders `screen` at 80×24 until the test finishes. */
export function renderScreen(screen: ReactNode) {
  // Under tmux, copying would overwrite the developer's paste buffer.
  vi.stubEnv('TMUX', undefined);
  const tui = renderTui(screen);
  onTestFinished(tui.unmount);
  return { ...tui, expectFrame: (pattern: string | RegExp) => expect.poll(tui.readFrame).toMatch(pattern) };
}

/** A stub for the diagnosis screen that shows `description`. */
export function renderDiagnosisStub(description: string, onBack: () => void) {
  return <Screen header={<Label>{`opened ${description}.`}</Label>} onBack={onBack} />;
}
