import { createElement, type ReactNode } from 'react';
import { vi } from 'vitest';
import { previewReport } from '../../src/actions/pipeline/index.ts';
import { runPreflight } from '../../src/actions/preflight/index.ts';
import type { Evidence } from '../../src/model/evidence.ts';
import type { Report } from '../../src/model/report.ts';
import { DiagnosisScreen } from '../../src/tui/diagnosis/screen.tsx';
import { PreflightScreen } from '../../src/tui/preflight/screen.tsx';
import { buildIsolatedEnv } from './cli.ts';
import { KEYS, renderTui } from './render-tui.ts';

const stripDurations = (frame: string) => frame.replace(/[\d.]+ m?s\b */g, '');

/** Collects every line that `screen` shows or copies on each row of its list, and again after each of `viewKeys`. */
export async function collectScreenLines(screen: ReactNode, viewKeys: string[] = []) {
  // Under tmux, copying would overwrite the developer's paste buffer.
  delete process.env.TMUX;
  // Large enough for a whole message and its fix.
  const { terminal, readFrame, press, unmount } = renderTui(screen, { columns: 400, rows: 60 });
  await readFrame();
  await vi.dynamicImportSettled();
  const frames = new Set<string>();
  for (const viewKey of ['', ...viewKeys]) {
    let frame = await press(viewKey + KEYS.home);
    let previousFrame = '';
    while (stripDurations(frame) !== stripDurations(previousFrame)) {
      frames.add(frame);
      if (frame.includes('c copy fix')) frames.add(await press('c'));
      previousFrame = frame;
      frame = await press(KEYS.down);
    }
  }
  unmount();
  const screenLines = [...frames].flatMap((frame) => frame.replace(/([ ─])\1+/g, '$1').split('\n'));
  return [...new Set([...screenLines, ...terminal.copiedTexts.flatMap((text) => text.split('\n'))])];
}

export function collectDiagnosisLines(evidence: Evidence, report: Report = previewReport({ evidence, secrets: {} })) {
  const source: any = { name: 'web', runCheck: async () => ({ report, evidence }) };
  return collectScreenLines(createElement(DiagnosisScreen, { source }), ['f', 't', 'v']);
}

/** Runs an offline preflight of `path`. The last of the returned `lines` is the report as JSON. */
export async function collectPreflightLines(path: string, overrides: object = {}) {
  const flags = { variables: [], offline: true, requireSsh: false, localExecution: false, timeoutMs: 20_000 };
  const result = await runPreflight({ ...flags, path, source: '203.0.113.7', env: buildIsolatedEnv(), ...overrides });
  const screen = createElement(PreflightScreen, { path: 'infra', initialResult: result, runCheck: async () => result });
  const lines = await collectScreenLines(screen, [KEYS.tab]);
  return { report: result.report, lines: [...lines, JSON.stringify(result.report)] };
}
