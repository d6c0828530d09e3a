import { gzipSync } from 'node:zlib';
import { expect, onTestFinished, test } from 'vitest';
import { collectLiveEvidence } from '../../../src/actions/diagnose/collect.ts';
import type { LiveHooks } from '../../../src/actions/diagnose/request.ts';
import { buildAccount, DEMO_IDS, type DemoAccountOptions, REGION } from '../../../src/cli/demo/account.ts';
import { PANIC_CONSOLE } from '../../../src/cli/demo/consoles.ts';
import {
  createUnauthorizedError,
  type Ec2EndpointOptions,
  startEc2Endpoint,
} from '../../../src/cli/demo/ec2-endpoint.ts';
import { startDemo } from '../../../src/cli/demo/index.ts';
import type { ScenarioName } from '../../../src/cli/demo/scenario-names.ts';
import { getKnownValue } from '../../../src/model/fact.ts';
import { diagnose } from '../../../src/rules/index.ts';
import '../../support/extend-timeouts.ts';
import { FAILED_OUTPUT_LINES, SECRET } from '../../support/cloud-init-files.ts';

/** Diagnoses the host of scenario `name`, with an AWS account built from `account` in place of the scenario's own. */
async function diagnoseScenario(
  name: ScenarioName,
  account: DemoAccountOptions,
  options: Partial<Ec2EndpointOptions> = {},
  hooks: LiveHooks = {},
) {
  const { request, close } = await startDemo(name);
  onTestFinished(close);
  const regions = { [REGION]: buildAccount({ port: request.port, ...account }) };
  const endpoint = await startEc2Endpoint({ regions, ...options });
  onTestFinished(endpoint.close);
  const evidence = await collectLiveEvidence(
    { ...request, env: { ...request.env, ...endpoint.env }, timeoutMs: 600_000 },
    hooks,
  );
  const report = diagnose(evidence);
  return {
    report,
    instance: evidence.network.instances.items[DEMO_IDS.instance]!,
    serialized: JSON.stringify([evidence, report]),
  };
}

const CONFIG = `#cloud-config
password: ${SECRET}
chpasswd:
  list: |
    ubuntu:${SECRET}
write_files:
  - path: /etc/app.env
    content: ${SECRET}
runcmd:
  - sudo su
  - DB_PASSWORD=${SECRET} yum install mysql
  - mysql -u root -p${SECRET}
`;
const SCRIPT = `#!/bin/sh\nexport KEY=${SECRET}\necho 'ubuntu:${SECRET}' | chpasswd\nTOKEN=${SECRET} apt-get install nginx\n`;

test.each([
  ['cloud-config', CONFIG],
  ['gzip', gzipSync(CONFIG)],
  ['invalid YAML', `#cloud-config\npassword: ${SECRET}: x\n`],
  ['a script', SCRIPT],
  ['an indented script', `  ${SCRIPT}`],
  ['a bare secret', `${SECRET}\n`],
])(
  'user data that is %s leaks no secret into the evidence and does not fail a successful login',
  async (_, userData) => {
    const { report, instance, serialized } = await diagnoseScenario('healthy', { userData });
    expect(instance.userData).toHaveProperty('parts');
    expect(serialized).not.toContain(SECRET);
    expect(report.verdict).toBe('ok');
  },
);

test('records absent user data as null, and reports a denied read as a note at most', async () => {
  expect((await diagnoseScenario('healthy', {})).instance.userData).toBeNull();
  const { report, instance } = await diagnoseScenario(
    'healthy',
    { userData: CONFIG },
    {
      intercept: (call) => (call.action === 'DescribeInstanceAttribute' ? createUnauthorizedError(call) : undefined),
    },
  );
  expect(instance.userData).toMatchObject({ iamAction: 'ec2:DescribeInstanceAttribute' });
  expect(report.findings.filter(({ severity }) => severity !== 'note')).toEqual([]);
});

test('reports the cloud-init failure from the console output when the login fails', async () => {
  const consoleOutput = FAILED_OUTPUT_LINES.map((line) => `[   10.000000] cloud-init[700]: ${line}`).join('\r\n');
  const { report, serialized } = await diagnoseScenario('wrong-user', { consoleOutput });
  expect(report.findings.find(({ code }) => code === 'cloud-init-ended-in-error')).toMatchObject({
    severity: 'warning',
    message: expect.stringContaining('scripts_user: "part-001: line 4: yum: command not found"'),
  });
  expect(serialized).not.toContain(SECRET);
});

test('reads the console output although the probe uses the whole timeout', async () => {
  // The connection times out only after the console output is read, so reading it after the probe would never end.
  const consoleRead = Promise.withResolvers<void>();
  const hooks: LiveHooks = {
    onProgress: ({ network }) =>
      getKnownValue(getKnownValue(network.instances.items[DEMO_IDS.instance])?.console) && consoleRead.resolve(),
    createTransportWrapper: () => () => async (attempt) => {
      attempt.enterStage('tcp', 600_000);
      await consoleRead.promise;
      attempt.fail('timeout', 'no answer in time');
      throw attempt.signal.reason;
    },
  };
  const { report } = await diagnoseScenario('kernel-panic', { consoleOutput: PANIC_CONSOLE }, {}, hooks);
  expect(report.findings[0]?.code).toBe('guest-kernel-panic');
});
