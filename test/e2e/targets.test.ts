import { expect, test } from 'vitest';
import { ACCOUNT_ID, DEMO_IDS, INSTANCE_NAME, PRIVATE_IP, REGION } from '../../src/cli/demo/account.ts';
import { listErrorLayers, startScenario } from '../support/scenarios.ts';

// Tests connect only to loopback, and some targets are other addresses, so these run with --no-probe.
test.each([
  DEMO_IDS.instance,
  `  ${DEMO_IDS.instance.toUpperCase()} `,
  `arn:aws:ec2:${REGION}:${ACCOUNT_ID}:instance/${DEMO_IDS.instance}`,
  INSTANCE_NAME,
  '127.0.0.1',
  PRIVATE_IP,
  `ec2-127-0-0-1.${REGION}.compute.amazonaws.com`,
  `ip-10-0-1-24.${REGION}.compute.internal`,
])('"%s" finds the instance', async (target) => {
  const { run } = await startScenario('healthy');
  const { json, stderr } = await run([target, '--no-probe', '--json']);
  expect(json).toMatchObject({ targets: [{ id: DEMO_IDS.instance, name: INSTANCE_NAME, symptom: null }] });
  expect(stderr).toBe('');
});

test.for([
  { args: [`ubuntu@${DEMO_IDS.instance}`], symptom: 'connected', layers: [] },
  { args: [`admin@${INSTANCE_NAME}`], symptom: 'auth', layers: ['auth'] },
  { args: [DEMO_IDS.instance, '-l', 'admin'], symptom: 'auth', layers: ['auth'] },
])('$args sets the login user', async ({ args, symptom, layers }) => {
  const { run } = await startScenario('healthy');
  const { json } = await run([...args, '--json']);
  expect([json.targets[0].symptom, listErrorLayers(json)]).toEqual([symptom, layers]);
});

test('finds an instance in another region, and reports the region', async () => {
  const { run } = await startScenario('healthy');
  const { json, status } = await run([DEMO_IDS.instance, '--region', 'us-east-1', '--json']);
  expect(json.targets[0]).toMatchObject({ symptom: 'connected', context: { region: { value: REGION } } });
  expect(status).toBe(0);
});

test('prints one line and exits 2 when the instance does not exist', async () => {
  const { run } = await startScenario('healthy');
  const absentId = 'i-00000000000000000';
  const [text, json] = await Promise.all([run([absentId]), run([absentId, '--json'])]);
  expect([text.status, text.stdout, json.status]).toEqual([2, '', 2]);
  expect(text.stderr.trimEnd().split('\n')).toEqual([expect.stringContaining(absentId)]);
  expect(json.json).toEqual({
    schemaVersion: 1,
    error: { code: expect.any(String), message: expect.stringContaining(absentId) },
  });
});

test.for([
  { target: INSTANCE_NAME.toUpperCase(), expectedLabel: INSTANCE_NAME },
  { target: DEMO_IDS.instance, expectedLabel: DEMO_IDS.instance },
])('messages about $target say $expectedLabel, and commands use the ID', async ({ target, expectedLabel }) => {
  const { run } = await startScenario('stopped');
  const { json } = await run([target, '--no-probe', '--json']);
  expect(json.summary).toContain(`${expectedLabel} is stopped`);
  expect(json.findings[0].resource).toBe(DEMO_IDS.instance);
  expect(json.findings[0].fix.commands[0]).toContain(DEMO_IDS.instance);
});
