import { mkdirSync, readdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import { startEc2Endpoint } from '../../src/cli/demo/ec2-endpoint.ts';
import type { ScenarioName } from '../../src/cli/demo/scenario-names.ts';
import type { Layer, Report, Symptom } from '../../src/model/report.ts';
import { createScratchDirectory, runSshwhy } from '../support/cli.ts';
import { listErrorLayers, unwrapLines } from '../support/scenarios.ts';
import { expectSchemaMatch, runInTwoLocales } from '../support/schema.ts';

// Limits how many scenarios compete for the CPU at once.
vi.setConfig({ maxConcurrency: 3 });

interface ScenarioExpectation {
  layers: Layer[];
  symptom: Symptom | null;
  outputPattern: RegExp;
  /** A substring of the first finding's code. */
  cause?: string;
}

const EXPECTATIONS: Record<ScenarioName, ScenarioExpectation> = {
  group: { layers: ['security-group'], symptom: 'timeout', outputPattern: /203\.0\.113\.8\/29/ },
  acl: { layers: ['nacl'], symptom: 'timeout', outputPattern: /create-network-acl-entry/ },
  route: { layers: ['route'], symptom: 'timeout', outputPattern: /create-route/ },
  'public-access': { layers: ['route'], symptom: 'timeout', outputPattern: /Block Public Access/ },
  private: {
    layers: ['address', 'security-group'],
    symptom: null,
    outputPattern: /private by design.*sshwhy connect .*open-tunnel .*Next: sshwhy connect/s,
  },
  bastion: { layers: ['address', 'security-group'], symptom: null, outputPattern: /\(bastion\) as a jump host/ },
  peering: { layers: ['route'], symptom: null, outputPattern: /--vpc-peering-connection-id/ },
  stopped: { layers: ['instance'], symptom: null, outputPattern: /start-instances/ },
  'emergency-mode': { layers: ['instance'], symptom: 'timeout', outputPattern: /\/data did not mount/ },
  'kernel-panic': { layers: ['instance'], symptom: 'timeout', outputPattern: /Unable to mount root fs/ },
  'wrong-user': { layers: ['auth'], symptom: 'auth', outputPattern: /ubuntu/, cause: 'user' },
  'wrong-key': { layers: ['auth'], symptom: 'auth', outputPattern: /deploy/, cause: 'key' },
  'user-data': { layers: ['auth'], symptom: 'auth', outputPattern: /deploy.* never created/ },
  booting: { layers: ['auth'], symptom: 'auth', outputPattern: /booting/ },
  // The wrong key is only a warning here: no login was tried, and another key may have been installed since launch.
  everything: {
    layers: ['route', 'nacl', 'security-group'],
    symptom: 'timeout',
    outputPattern: /warning key-mismatch/,
  },
  healthy: { layers: [], symptom: 'connected', outputPattern: /ubuntu/ },
};

const NETWORK_LAYERS: Layer[] = ['route', 'nacl', 'security-group'];

test.concurrent.each(Object.entries(EXPECTATIONS))(
  'demo %s reports only the expected layers, as JSON, as text and from saved evidence',
  async (name, { layers, symptom, outputPattern, cause }) => {
    const evidencePath = join(createScratchDirectory(), 'evidence.json');
    const [jsonRun, textRun] = await Promise.all([
      runSshwhy(['demo', name, '--json', '--save', evidencePath]),
      runSshwhy(['demo', name]),
    ]);
    const [verdict, status] = layers.length > 0 ? ['fail', 1] : ['ok', 0];
    const report: Report = jsonRun.json;

    expectSchemaMatch(report);
    expect(report).toMatchObject({ schemaVersion: 1, verdict, targets: [{ verdict, symptom }] });
    expect(listErrorLayers(report)).toEqual(layers);
    if (cause) expect(report.findings[0]?.code).toContain(cause);
    expect(report.findings.filter(({ undecided }) => undecided)).toEqual([]);
    const [, ...expectedBlockers] = report.findings.filter(({ byDesign }) => byDesign);
    for (const finding of report.findings.filter(({ layer }) => NETWORK_LAYERS.includes(layer))) {
      if (expectedBlockers.includes(finding)) continue;
      expect(finding.fix).toMatchObject({ verified: true });
      expect(finding.fix!.commands.join('\n')).not.toContain('0.0.0.0/0');
    }

    expect(unwrapLines(textRun.stdout)).toMatch(outputPattern);
    expect(textRun.stdout).toMatch(new RegExp(`^${verdict.toUpperCase()} `));
    for (const { code, severity } of report.findings) if (severity !== 'note') expect(textRun.stdout).toContain(code);
    expect(textRun.stdout).not.toContain('\x1b');
    for (const run of [jsonRun, textRun]) expect([run.status, run.stderr]).toEqual([status, '']);

    expect(await runInTwoLocales(['--snapshot', evidencePath])).toEqual(report);
  },
);

test('the default scenario is the security group', async () => {
  expect(listErrorLayers((await runSshwhy(['demo', '--json'])).json)).toEqual(['security-group']);
});

test('rejects an unknown scenario and lists the valid ones', async () => {
  const { status, stderr } = await runSshwhy(['demo', 'constructor']);
  expect(status).toBe(2);
  expect(stderr).toContain('wrong-key');
});

test("ignores the user's AWS, proxy and agent settings, and leaves no temporary files", async () => {
  const userEndpoint = await startEc2Endpoint({ regions: { 'ap-south-1': {} }, callerIp: '192.0.2.1' });
  onTestFinished(userEndpoint.close);
  const [HOME, TMPDIR] = [createScratchDirectory(), createScratchDirectory()];
  mkdirSync(join(HOME, '.aws'));
  writeFileSync(
    join(HOME, '.aws', 'config'),
    `[profile work]\nregion = ap-south-1\nendpoint_url = ${userEndpoint.url}\n`,
  );
  const env = {
    ...userEndpoint.env,
    HOME,
    TMPDIR,
    AWS_PROFILE: 'work',
    AWS_ENDPOINT_URL_EC2: userEndpoint.url,
    AWS_USE_FIPS_ENDPOINT: 'true',
    http_proxy: 'http://127.0.0.1:9',
    https_proxy: 'http://127.0.0.1:9',
    SSH_AUTH_SOCK: join(HOME, 'no-agent'),
  };

  // Node keeps its compile cache in TMPDIR; the demo itself must leave nothing there.
  const { json: report, stderr } = await runSshwhy(['demo', 'healthy', '--json'], {
    env: { ...env, NODE_DISABLE_COMPILE_CACHE: '1' },
  });
  expect(report).toMatchObject({ verdict: 'ok', findings: [] });
  expect(report.targets[0].context.region.value).toBe('eu-west-1');
  expect([stderr, userEndpoint.calls, readdirSync(TMPDIR)]).toEqual(['', [], []]);
});
