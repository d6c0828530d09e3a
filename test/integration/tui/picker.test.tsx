import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import stringWidth from 'string-width';
import { expect, onTestFinished, test } from 'vitest';
import type { ListingHooks } from '../../../src/actions/list-instances.ts';
import { createUnauthorizedError, startEc2Endpoint } from '../../../src/cli/demo/ec2-endpoint.ts';
import { AccountPicker } from '../../../src/tui/picker/index.tsx';
import { PickerScreen } from '../../../src/tui/picker/screen.tsx';
import { buildIsolatedEnv, createScratchDirectory } from '../../support/cli.ts';
import { buildFleet } from '../../support/fleet.ts';
import { KEYS } from '../../support/render-tui.ts';
import { renderDiagnosisStub, renderScreen } from './render-screen.tsx';

function buildInstance(index: number) {
  return { id: `i-${index}`, name: `web-${index}`, state: 'running', address: `10.0.0.${index}` };
}

/** Renders the picker with a listing that never ends. The test supplies its pages through `addPage`. */
async function renderPicker() {
  const hooks = Promise.withResolvers<ListingHooks>();
  const tui = renderScreen(
    <PickerScreen
      initialScope={{}}
      listInstances={(_scope, listingHooks) => new Promise(() => hooks.resolve(listingHooks))}
      listProfiles={async () => []}
      renderDiagnosis={(target, _scope, onBack) => renderDiagnosisStub(target, onBack)}
    />,
  );
  return { ...tui, addPage: (await hooks.promise).onPage };
}

async function renderAccountPicker(envOverrides = {}, endpointOptions = {}) {
  const regions = { 'eu-west-1': buildFleet(12, 1), 'us-west-2': buildFleet(3, 2, 'b') };
  const endpoint = await startEc2Endpoint({ regions, pageSize: 5, ...endpointOptions });
  onTestFinished(endpoint.close);
  const configPath = join(createScratchDirectory(), 'config');
  writeFileSync(configPath, '[profile ops]\naws_access_key_id=ops\naws_secret_access_key=x\n[sso-session corp]\nx=y\n');
  const env = buildIsolatedEnv({ ...endpoint.env, AWS_CONFIG_FILE: configPath, ...envOverrides });
  const tui = renderScreen(
    <AccountPicker
      request={{ env, identities: [], timeoutMs: 600_000, probe: true }}
      renderDiagnosis={({ target, region, profile, origins }, onBack) =>
        renderDiagnosisStub(`${target} ${region} ${profile} ${origins?.region?.kind}`, onBack)
      }
    />,
  );
  return { ...tui, calls: endpoint.calls };
}

test('keeps the selection while pages arrive and after returning from a diagnosis', async () => {
  const { addPage, press, readFrame } = await renderPicker();
  addPage([10, 11].map(buildInstance));
  await press('web-1', KEYS.down);
  addPage([buildInstance(1)]);
  expect(await readFrame()).toMatch(/listing… 3.*web-1 +i-1 +running +10\.0\.0\.1\n.*> web-11 /s);
  expect(await press('?')).toMatch(/esc back(?!.*esc clear)/);
  expect(await press(KEYS.escape, KEYS.enter)).toContain('opened i-11.');
  expect(await press(KEYS.escape)).toContain('> web-11 ');
});

test.for([
  { input: 'WEB-1', expectedTarget: 'i-1' },
  { input: 'admin@web-1', expectedTarget: 'admin@i-1' },
  { input: '10.0.0.1', expectedTarget: 'i-1' },
  { input: '10.0.0.2', expectedTarget: '10.0.0.2' },
  { input: 'running 25', expectedTarget: 'i-25' },
  { input: ' host.example ', expectedTarget: 'host.example' },
])('resolves $input to $expectedTarget', async ({ input, expectedTarget }) => {
  const { addPage, press, expectFrame } = await renderPicker();
  addPage([10, 1, 25].map(buildInstance));
  await press(input + KEYS.enter);
  await expectFrame(`opened ${expectedTarget}.`);
});

test('inserts pasted text into the filter, without its trailing newline', async () => {
  const { press } = await renderPicker();
  expect(await press('\x1b[200~web?1\n\x1b[201~')).toContain('Filter: web?1█');
});

test('renders only visible rows, aligned despite wide and control characters', async () => {
  const { addPage, press } = await renderPicker();
  addPage(Array.from({ length: 10_000 }, (_, index) => buildInstance(index)));
  addPage([
    { ...buildInstance(7), name: '東京'.repeat(40) },
    { ...buildInstance(8), name: '\x1b[2Jx' },
  ]);
  const frame = await press(KEYS.end);
  const lines = frame.split('\n');
  const stateColumns = lines
    .filter((line) => line.includes('running'))
    .map((line) => stringWidth(line.split('running')[0]!));
  expect(frame).toContain('10002 of 10002');
  expect(lines).toHaveLength(24);
  expect(stateColumns).toHaveLength(19);
  expect(new Set(stateColumns).size).toBe(1);
  expect(frame).toContain('> \\x1b[2Jx');
});

test('truncates the name first, then the IP address with an ellipsis', async () => {
  const { addPage, resize, readFrame } = await renderPicker();
  addPage([{ ...buildInstance(1), name: 'x'.repeat(60), address: '203.113.113.113' }]);
  expect(await readFrame()).toMatch(/> x{24}… {2}i-1 +running +203\.113\.113\.113\n/);
  resize({ columns: 56, rows: 24 });
  expect(await readFrame()).toMatch(/> x{7}… {2}i-1 +running +203\.113…\n/);
});

test('switches the region and the profile', async () => {
  const { press, expectFrame, readFrame, calls } = await renderAccountPicker();
  await expectFrame('eu-west-1  12 instances');
  await press(KEYS.ctrlR);
  await expectFrame('eu-west-1  (current)');
  await press('us-w', KEYS.enter);
  await expectFrame('us-west-2  3 instances');
  await press(KEYS.ctrlP);
  await expectFrame('> ops');
  expect(await readFrame()).not.toContain('corp');
  await press(KEYS.enter);
  await expectFrame('us-west-2  profile ops  3 instances');
  expect(calls.at(-1)).toMatchObject({ accessKeyId: 'ops', region: 'us-west-2' });
  expect(await press(KEYS.enter)).toMatch(/opened i-0b\w+ us-west-2 ops picker/);
});

test.for([
  { expectedWarning: /Cannot list the instances/, endpointOptions: { intercept: createUnauthorizedError } },
  { expectedWarning: /credentials/, env: { AWS_ACCESS_KEY_ID: undefined, AWS_SECRET_ACCESS_KEY: undefined } },
  { expectedWarning: /no AWS profile "gone"/, env: { AWS_PROFILE: 'gone' } },
  { expectedWarning: /No instances found/, endpointOptions: { regions: { 'eu-west-1': {} } } },
])('shows $expectedWarning and still accepts a typed target', async ({ expectedWarning, env, endpointOptions }) => {
  const { press, expectFrame } = await renderAccountPicker(env, endpointOptions);
  await expectFrame(expectedWarning);
  await press('x', KEYS.ctrlU, `i-0123456789abcdef0${KEYS.enter}`);
  await expectFrame('opened i-0123456789abcdef0 ');
});
