import ssh2 from 'ssh2';
import { expect, onTestFinished, test } from 'vitest';
import { collectLiveEvidence } from '../../../src/actions/diagnose/collect.ts';
import { createLazySession } from '../../../src/actions/diagnose/run-context.ts';
import { pollInstanceChanges } from '../../../src/actions/wait/aws-monitor.ts';
import { waitForHost } from '../../../src/actions/wait/index.ts';
import { buildAccount, CALLER_IP, DEMO_IDS, IMAGE_USER, REGION } from '../../../src/cli/demo/account.ts';
import { LOOPBACK } from '../../../src/cli/demo/loopback.ts';
import { startSshServer } from '../../../src/cli/demo/ssh-server.ts';
import { diagnose } from '../../../src/index.ts';
import type { WaitStatus } from '../../../src/model/wait-condition.ts';
import { TimeBudget } from '../../../src/util/deadline.ts';
import { buildIsolatedEnv } from '../../support/cli.ts';
import { type AwsFault, runWithAwsFault } from '../../support/faults/aws.ts';
import { key, keyPath, users } from '../../support/faults/live-commands.ts';
import { createDirectoryWithFiles } from '../../support/terraform.ts';
import { listReportCodes } from '../../support/wait.ts';

const forwardCall: AwsFault = ({ forward }) => forward();
const BASE_REQUEST = { source: CALLER_IP, identities: [keyPath], probe: true, timeoutMs: 50_000 };

async function runInAccount<T>(
  handleCall: AwsFault,
  callback: (env: Record<string, string>, port: number) => Promise<T>,
) {
  const { port, close } = await startSshServer({ users });
  onTestFinished(close);
  return runWithAwsFault(buildAccount({ port, key }), handleCall, (env) => callback(env, port));
}

/** Creates a configuration directory whose state contains the account's instance. */
function createConfiguration(connection: string, extraHcl = '') {
  const attributes = {
    id: DEMO_IDS.instance,
    arn: `arn:aws:ec2:${REGION}:123456789012:instance/x`,
    public_ip: LOOPBACK,
  };
  const resources = [{ mode: 'managed', type: 'aws_instance', name: 'web', instances: [{ attributes }] }];
  return createDirectoryWithFiles({
    'terraform.tfstate': JSON.stringify({ version: 4, resources }),
    'main.tf': `${extraHcl}
      resource "aws_instance" "web" {
        connection {
          host = self.public_ip
          ${connection}
        }
        provisioner "remote-exec" { inline = ["true"] }
      }`,
  });
}

test('ends the wait when a pending instance gets its public IP', async () => {
  const actions: string[] = [];
  const countLookups = () => actions.filter((action) => action === 'DescribeInstances').length;
  const removePublicIp = (xml: string) =>
    xml.replace(/<(ipAddress|association)>.*?<\/\1>/gs, '').replace('<name>running<', '<name>pending<');
  const handleCall: AwsFault = ({ action, xml, response, forward }) => {
    actions.push(action);
    return action === 'DescribeInstances' && countLookups() === 1 ? response.end(removePublicIp(xml)) : forward();
  };
  const { report } = await runInAccount(handleCall, (env, port) =>
    waitForHost({ ...BASE_REQUEST, target: DEMO_IDS.instance, env, port }, { graceMs: 50_000 }),
  );
  expect(report.verdict).toBe('ok');
  // Whether a poll or a periodic read finds the address depends on timing; refresh.test.ts covers the schedule.
  expect(countLookups()).toBeGreaterThan(1);
});

test('polling detects a changed IP address and ignores an unchanged one', async () => {
  let hasMoved = false;
  const handleCall: AwsFault = ({ xml, response, forward }) =>
    hasMoved ? response.end(xml.replaceAll(`>${LOOPBACK}<`, '>127.0.0.2<')) : forward();
  const pollResults = await runInAccount(handleCall, async (env) => {
    const request = { ...BASE_REQUEST, target: DEMO_IDS.instance, env, probe: false };
    const evidence = await collectLiveEvidence(request);
    const aws = createLazySession({
      request,
      budget: new TimeBudget(request.timeoutMs),
      signal: new AbortController().signal,
    });
    const firstPoll = await pollInstanceChanges(aws, evidence);
    hasMoved = true;
    return [firstPoll, await pollInstanceChanges(aws, evidence)];
  });
  expect(pollResults).toEqual([false, true]);
});

test('ends the wait when the private key is encrypted', async () => {
  const encryptedKey = ssh2.utils.generateKeyPairSync('ecdsa', {
    bits: 256,
    passphrase: 'phrase',
    cipher: 'aes256-ctr',
    rounds: 1,
  });
  const { port, close } = await startSshServer({ users: { [IMAGE_USER]: [encryptedKey.public] } });
  onTestFinished(close);
  const request = { ...BASE_REQUEST, target: `${IMAGE_USER}@${LOOPBACK}`, port, identities: [], timeoutMs: 600_000 };
  const identityTexts = [{ label: 'locked', text: encryptedKey.private }];
  const env = buildIsolatedEnv({ AWS_ACCESS_KEY_ID: undefined });
  const { report } = await waitForHost({ ...request, identityTexts, env }, { graceMs: 600_000 });
  expect([report.verdict, listReportCodes(report)[0]]).toEqual(['unknown', 'key-cannot-sign']);
});

const buildSensitiveVariable = (value: string) => `variable "secret" {\n default = "${value}"\n sensitive = true\n}`;

test('a sensitive value is masked in the status lines', async () => {
  const dir = createConfiguration('user = var.secret', buildSensitiveVariable('zqsecretvx'));
  const statuses: WaitStatus[] = [];
  const { report } = await runInAccount(forwardCall, (env, port) =>
    waitForHost(
      { ...BASE_REQUEST, target: 'aws_instance.web', dir, env, port },
      { graceMs: 0, onStatus: (status) => statuses.push(status) },
    ),
  );
  expect(statuses).toContainEqual({ phase: 'denied', detail: expect.stringContaining('(sensitive)') });
  expect(JSON.stringify([statuses, report])).not.toContain('zqsecretvx');
});

test('a sensitive value is masked in an error', async () => {
  const dir = createConfiguration('bastion_host = var.secret', buildSensitiveVariable('-zqsecretvx'));
  const pendingResult = runInAccount(forwardCall, (env) =>
    waitForHost({ ...BASE_REQUEST, target: 'aws_instance.web', dir, env }, { graceMs: 0 }),
  );
  const { message } = await pendingResult.catch((error) => error);
  expect(message).toContain('(sensitive)');
  expect(message).not.toContain('zqsecretvx');
});

test.each([
  ['', true],
  ['agent = false', false],
])('with "%s" in the connection block, reporting an unreachable agent is %s', async (argument, expectsAgentFinding) => {
  const dir = createConfiguration(`user = "${IMAGE_USER}"\n${argument}`);
  const request = { ...BASE_REQUEST, target: 'aws_instance.web', client: 'terraform', dir } as const;
  const report = await runInAccount(forwardCall, (env, port) =>
    diagnose({ ...request, port, env: { ...env, SSH_AUTH_SOCK: `${dir}/gone` } }),
  );
  expect(report.targets[0]?.symptom).toBe('connected');
  expect(listReportCodes(report).includes('agent-unreachable')).toBe(expectsAgentFinding);
});
