import { type TestContext, test } from 'vitest';
import { EMERGENCY_CONSOLE } from '../../src/cli/demo/consoles.ts';
import type { Report } from '../../src/model/report.ts';
import { parseConsole } from '../../src/sources/aws/console/index.ts';
import { HOST_FIREWALL } from './support/faults.ts';
import { type LabInstance, startLabInstance } from './support/instance.ts';
import { createKey, runLabCommand } from './support/lab.ts';

const SSHD_FAILED = '[FAILED] Failed to start ssh.service - OpenBSD Secure Shell server.';
const SECRET = '[    9.000000] cloud-init[700]: + export DB_PASSWORD=hunter2';

async function diagnoseWithConsole({ expect }: TestContext, instance: LabInstance, output: string, timeout = '8s') {
  instance.aws.settings.consoleOutput[instance.id] = `${output}\r\n${SECRET}\r\n`;
  const { stdout } = await instance.runSshwhy(instance.id, '--json', '-i', instance.key.path, '--timeout', timeout);
  expect(stdout).not.toContain('hunter2');
  const { findings, targets }: Report = JSON.parse(stdout);
  const relevantFindings = findings.filter(({ severity, layer }) => severity !== 'note' || layer === 'instance');
  return [targets[0]!.symptom, ...relevantFindings.map(({ severity, code }) => `${severity} ${code}`)];
}

test.concurrent('attributes a timeout to emergency mode in the console output', async (context) => {
  const instance = await startLabInstance(context);
  await instance.host.loadNftRules(HOST_FIREWALL);
  context
    .expect(await diagnoseWithConsole(context, instance, EMERGENCY_CONSOLE, '20s'))
    .toEqual(['timeout', 'error guest-emergency-mode']);
});

test.concurrent('attributes a refused connection to a failed sshd, until sshd is started', async (context) => {
  const instance = await startLabInstance(context, { host: { isListening: false } });
  context
    .expect(await diagnoseWithConsole(context, instance, SSHD_FAILED))
    .toEqual(['refused', 'error guest-sshd-failed']);
  await instance.host.startSshd();
  context.expect(await diagnoseWithConsole(context, instance, SSHD_FAILED)).toEqual(['connected']);
});

test.concurrent("parses both host key sections to ssh-keygen's fingerprint", async ({ expect }) => {
  const key = await createKey();
  const fingerprintLine = String(await runLabCommand('ssh-keygen', ['-l', '-f', key.path]));
  for (const [section, line] of [
    ['FINGERPRINTS', fingerprintLine],
    ['KEYS', key.publicKey],
  ]) {
    const output = `-----BEGIN SSH HOST KEY ${section}-----\n${line}\n-----END SSH HOST KEY ${section}-----\n`;
    expect(parseConsole(output)).toMatchObject({
      hostKeys: [fingerprintLine.split(' ')[1]],
      hasCompleteHostKeys: true,
    });
  }
});
