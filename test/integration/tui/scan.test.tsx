import { expect, onTestFinished, test, vi } from 'vitest';
import { scanFleet } from '../../../src/actions/scan/index.ts';
import type { ScanHooks } from '../../../src/actions/scan/request.ts';
import { startEc2Endpoint } from '../../../src/cli/demo/ec2-endpoint.ts';
import type { Report } from '../../../src/model/report.ts';
import { buildRowRequest } from '../../../src/tui/scan/index.tsx';
import { ScanScreen } from '../../../src/tui/scan/screen.tsx';
import { buildIsolatedEnv } from '../../support/cli.ts';
import { buildFleet } from '../../support/fleet.ts';
import { KEYS } from '../../support/render-tui.ts';
import { renderDiagnosisStub, renderScreen } from './render-screen.tsx';

const REQUEST = { regions: [], profiles: [], filters: [], identities: [], probe: false, timeoutMs: 600_000, env: {} };

async function renderCompletedScan(probeMode: 'always' | 'on-request') {
  const endpoint = await startEc2Endpoint({ regions: { 'eu-west-1': buildFleet(40, 1) } });
  onTestFinished(endpoint.close);
  const runScan = vi.fn((hooks: ScanHooks) => scanFleet({ ...REQUEST, env: buildIsolatedEnv(endpoint.env) }, hooks));
  const tui = renderScreen(
    <ScanScreen
      runScan={runScan}
      probeMode={probeMode}
      renderDiagnosis={(row, shouldProbe, onBack) => {
        const { target, region, probe } = buildRowRequest(REQUEST, row, shouldProbe);
        return renderDiagnosisStub(`${target} ${region} probe=${probe}`, onBack);
      }}
    />,
  );
  await tui.expectFrame(/40 instances.*> FAIL/s);
  const report: Report = await runScan.mock.results[0]!.value;
  return { ...tui, report };
}

test('filters the instances, and connects only on request', async () => {
  const { press } = await renderCompletedScan('on-request');
  expect(await press('/', 'i-0a000000000000007')).toContain('1 of 40 match');
  expect(await press(KEYS.enter)).toContain('opened i-0a000000000000007 eu-west-1 probe=false');
  expect(await press(KEYS.escape, 'p')).toContain('probe=true');
  expect(await press(KEYS.escape, KEYS.escape)).toContain('1 of 40 ─');
});

test("does not show one instance's fix for another instance with the same cause", async () => {
  const { press, report } = await renderCompletedScan('on-request');
  const cause = report.findings.find(({ code }) => code === 'no-public-address')!;
  const frame = await press('/', cause.otherTargets![0]!);
  expect(frame).toMatch(/1 of 40 match.*error no-public-address.*own\s+fix/s);
  expect(frame).not.toContain(cause.resource);
});

test("lists a cause's instances", async () => {
  const { press, report } = await renderCompletedScan('always');
  const cause = report.findings[0]!;
  expect(await press(KEYS.tab)).toContain('─ Causes');
  expect(await press(KEYS.enter)).toContain(`Instances with ${cause.code}`);
  const instanceCount = 1 + (cause.otherTargets?.length ?? 0);
  expect(await press('/', 'i-')).toContain(`${instanceCount} of ${instanceCount} match`);
  expect(await press(KEYS.escape, KEYS.enter)).toContain('probe=true');
  expect(await press(KEYS.escape, KEYS.escape)).toContain('─ Causes');
});
