import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, onTestFinished, test } from 'vitest';
import { formatPublishedSchema } from '../../scripts/schema.ts';
import { DEMO_IDS, REGION } from '../../src/cli/demo/account.ts';
import { startEc2Endpoint } from '../../src/cli/demo/ec2-endpoint.ts';
import { buildIsolatedEnv, createScratchDirectory, LAUNCHER_PATH, runSshwhy } from '../support/cli.ts';
import { buildFleet } from '../support/fleet.ts';
import { buildInstance, buildProvisioner, CALLER, createPreflightDirectory } from '../support/preflight.ts';
import { startScenario } from '../support/scenarios.ts';
import {
  expectSchemaMatch,
  listSchemaErrors,
  OTHER_LOCALE_ENV,
  runInTwoLocales,
  STRICT_SCHEMAS,
} from '../support/schema.ts';

const EVIDENCE_DIRECTORY = 'fixtures/evidence/v1';
const OFFLINE_ARGS = ['preflight', '--offline', '--source', CALLER];

function normalizeTimings(json: string) {
  return json.replace(/"(ms|startMs|localPort)": [\d.]+/g, '"$1": 0').replace(/ in [\d.]+ m?s\b/g, ' in 0 s');
}

async function startFleetEndpoint(size: number) {
  const regions = { [REGION]: buildFleet(size, 1), 'us-west-2': buildFleet(10, 2, 'b') };
  const endpoint = await startEc2Endpoint({ regions });
  onTestFinished(endpoint.close);
  return endpoint.env;
}

describe('the published schema', () => {
  test.each(Object.keys(STRICT_SCHEMAS))('%s is current (update it with npm run schema)', (file) => {
    expect(readFileSync(`docs/schema/${file}`, 'utf8')).toBe(formatPublishedSchema(STRICT_SCHEMAS[file]!));
  });

  test('allows additions that the strict schema rejects, and rejects an invalid report', async () => {
    const { json } = await runSshwhy(['--snapshot', `${EVIDENCE_DIRECTORY}/healthy.json`, '--json']);
    /** Applies `change` to the report, and returns whether the strict and the published schema accept it. */
    const validateChange = (change: (report: any) => unknown) => {
      const report = structuredClone(json);
      change(report);
      return (['strict', 'published'] as const).map((variant) => listSchemaErrors(report, variant)?.length === 0);
    };
    expect(validateChange((report) => Object.assign(report, { later: 1 }))).toEqual([false, true]);
    expect(validateChange(({ targets }) => Object.assign(targets[0].context, { later: {} }))).toEqual([false, true]);
    expect(validateChange(({ targets }) => targets[0].attempts[0].stages.push({ stage: 'new', ms: 1 }))).toEqual([
      false,
      true,
    ]);
    expect(validateChange((report) => Object.assign(report, { verdict: 'maybe' }))).toEqual([false, false]);
    expect(validateChange((report) => Object.assign(report, { schemaVersion: 2 }))).toEqual([false, false]);
    expect(validateChange(({ targets }) => delete targets[0].symptom)).toEqual([false, false]);
  });
});

describe('the output is valid and deterministic', () => {
  test.each(['healthy', 'wrong-key', 'stopped'] as const)(
    'two live runs of %s differ only in timings',
    async (scenario) => {
      const { run } = await startScenario(scenario);
      const first = await run([DEMO_IDS.instance, '--json']);
      const second = await run([DEMO_IDS.instance, '--json'], OTHER_LOCALE_ENV);
      expectSchemaMatch(first.json);
      expect(normalizeTimings(second.stdout)).toBe(normalizeTimings(first.stdout));
    },
  );

  test.each(['healthy', 'wrong-key', 'stopped'] as const)('wait, %s', async (scenario) => {
    const { run } = await startScenario(scenario);
    expectSchemaMatch((await run(['wait', DEMO_IDS.instance, '--json', '--grace', '0'])).json);
  });

  test('--ignore', async () => {
    const { findings } = await runInTwoLocales([
      '--snapshot',
      `${EVIDENCE_DIRECTORY}/acl.json`,
      '--ignore',
      'nacl-blocks-return',
    ]);
    expect(findings).toContainEqual(expect.objectContaining({ ignored: { by: 'flag', was: 'error' } }));
  });

  test('--since', async () => {
    await runInTwoLocales([
      '--snapshot',
      `${EVIDENCE_DIRECTORY}/acl.json`,
      '--since',
      `${EVIDENCE_DIRECTORY}/healthy.json`,
    ]);
  });

  test('preflight of a directory and of a plan', async () => {
    const cwd = createPreflightDirectory(
      ['yak', 'jay', 'Zed'].map((name) => buildInstance(name, buildProvisioner())).join('\n'),
    );
    expect((await runInTwoLocales(OFFLINE_ARGS, { cwd })).verdict).toBe('ok');
    expect((await runInTwoLocales([...OFFLINE_ARGS, '--var', 'admitted=198.51.100.1/32'], { cwd })).verdict).toBe(
      'fail',
    );
    await runInTwoLocales([...OFFLINE_ARGS, 'cut-off.plan.json'], { cwd: 'fixtures/plan' });
  });

  test.each(['#!/bin/sh\napt-get install nginx\n', '#cloud-config\nusers: [\n', 'echo hi\n'])('user-data %j', (stdin) =>
    runInTwoLocales(['user-data', '-'], { stdin }),
  );

  test.each(readdirSync('fixtures/logs').filter((file) => file.endsWith('.log')))('log %s', (file) =>
    runInTwoLocales(['log', `fixtures/logs/${file}`, '--offline']),
  );

  test('scan, live and from its saved evidence', async () => {
    const env = await startFleetEndpoint(60);
    const file = join(createScratchDirectory(), 'evidence.json');
    expect((await runInTwoLocales(['scan', '--region', 'all'], { env })).targets).toHaveLength(70);
    await runSshwhy(['scan', '--region', 'all', '--save', file], { env });
    await runInTwoLocales(['scan', '--snapshot', file]);
  });

  test.each([
    [[]],
    [['--nonsense']],
    [['preflight', 'absent']],
    [['user-data', 'absent']],
    [['web', '--profile', 'no']],
  ])('the error of %j', async (args) => {
    const { status, json } = await runSshwhy([...args, '--json']);
    expect(status).toBe(2);
    expectSchemaMatch(json, 'error');
  });

  test('a report whose evidence cannot be saved is also an error', async () => {
    const file = join(LAUNCHER_PATH, 'evidence.json');
    const { status, json } = await runSshwhy([
      '--snapshot',
      `${EVIDENCE_DIRECTORY}/acl.json`,
      '--save',
      file,
      '--json',
    ]);
    expect(status).toBe(2);
    expectSchemaMatch(json);
    expect(listSchemaErrors(json, 'published', 'error')).toEqual([]);
  });
});

test('writes a multi-megabyte report completely to a slow reader', async () => {
  const env = buildIsolatedEnv(await startFleetEndpoint(10_000));
  // `cat` makes stdout a real pipe; Node's own are sockets.
  const child = spawn('sh', ['-c', '"$@" | cat', 'sh', process.execPath, LAUNCHER_PATH, 'scan', '--json'], { env });
  const closed = once(child, 'close');
  const chunks: Buffer[] = [];
  for await (const chunk of child.stdout) {
    await sleep(chunks.length === 0 ? 1500 : 5);
    chunks.push(chunk);
  }
  await closed;
  const bytes = Buffer.concat(chunks);
  expect(bytes.length).toBeGreaterThan(4_000_000);
  const report = JSON.parse(bytes.toString());
  expect(report.targets).toHaveLength(10_000);
  expectSchemaMatch(report);
}, 180_000);
