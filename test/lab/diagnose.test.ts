import { describe, type TestContext, test } from 'vitest';
import type { Layer, Report } from '../../src/model/report.ts';
import {
  deleteRoute,
  denySshInAcl,
  detachGateway,
  HOST_FIREWALL,
  NOLOGIN_SCRIPT,
  restrictOutboundPorts,
  routeToNat,
  stopInstance,
} from './support/faults.ts';
import { type InstanceOptions, type LabInstance, startLabInstance } from './support/instance.ts';
import { createKey, runOpenSsh } from './support/lab.ts';

const EXIT_CODES = { ok: 0, fail: 1, unknown: 3 };

async function diagnoseInstance({ expect }: TestContext, instance: LabInstance, ...flags: string[]) {
  const identity = flags.includes('-i') ? [] : ['-i', instance.key.path];
  const { status, stdout, stderr } = await instance.runSshwhy(instance.id, '--json', ...identity, ...flags);
  expect(stderr).toBe('');
  const report: Report = JSON.parse(stdout);
  expect(status, stdout).toBe(EXIT_CODES[report.verdict]);
  const problems = report.findings.filter((finding) => finding.severity !== 'note');
  return {
    ...report,
    problems,
    codes: problems.map((finding) => finding.code),
    /** The fields that every test compares. `failedLayers` includes the layers of warnings. */
    outcome: {
      verdict: report.verdict,
      failedLayers: [...new Set(problems.map((finding) => finding.layer))],
      symptom: report.targets[0]!.symptom,
    },
    explanation: report.findings.map(({ severity, code, message }) => `${severity} ${code}: ${message}\n`).join(''),
  };
}

type Diagnosis = Awaited<ReturnType<typeof diagnoseInstance>>;

const HEALTHY = { verdict: 'ok', failedLayers: [], symptom: 'connected' };

/** Runs the printed fix commands with the real AWS CLI, then updates the host's packet filter from the account. */
async function applyFixes({ expect }: TestContext, instance: LabInstance, { problems }: Diagnosis) {
  // A fix in the auth layer suggests other arguments and changes nothing in AWS.
  const fixes = problems.flatMap(({ fix, layer }) => (fix?.commands.length && layer !== 'auth' ? [fix] : []));
  expect(fixes).not.toEqual([]);
  expect(fixes.filter((fix) => !fix.verified)).toEqual([]);
  const commands = fixes.flatMap((fix) => fix.commands);
  expect(commands.filter((line) => /authorize-|acl-entry/.test(line) && line.includes('0.0.0.0/0'))).toEqual([]);
  await instance.aws.runShell(commands);
  await instance.syncHost();
}

interface Misconfiguration {
  name: string;
  failedLayers: Layer[];
  options?: InstanceOptions;
  misconfigure?: (instance: LabInstance) => Promise<unknown>;
}

const MISCONFIGURATIONS: Misconfiguration[] = [
  { name: 'stopped', failedLayers: ['instance'], misconfigure: stopInstance },
  { name: 'no public address', failedLayers: ['address'], options: { hasPublicIp: false } },
  { name: 'no route', failedLayers: ['route'], misconfigure: deleteRoute },
  {
    name: 'default route to a NAT gateway',
    failedLayers: ['route'],
    misconfigure: (instance) => deleteRoute(instance).then(() => routeToNat(instance, '0.0.0.0/0')),
  },
  {
    name: 'more specific route for return traffic',
    failedLayers: ['route'],
    misconfigure: (instance) => routeToNat(instance, '203.0.113.0/24'),
  },
  { name: 'detached internet gateway', failedLayers: ['route'], misconfigure: detachGateway },
  { name: 'ACL denies SSH', failedLayers: ['nacl'], misconfigure: denySshInAcl },
  {
    name: 'ACL blocks return traffic',
    failedLayers: ['nacl'],
    misconfigure: (instance) => restrictOutboundPorts(instance, 443, 443),
  },
  // Linux uses ephemeral ports 32768-60999, so no return traffic reaches this caller.
  {
    name: "ACL blocks the caller's ephemeral ports",
    failedLayers: ['nacl'],
    misconfigure: (instance) => restrictOutboundPorts(instance, 1024, 32767),
  },
  {
    name: 'security group allows another CIDR block',
    failedLayers: ['security-group'],
    options: { allowedCidr: '203.0.113.8/29' },
  },
  {
    name: 'several misconfigurations',
    failedLayers: ['address', 'route', 'nacl', 'security-group'],
    options: { hasPublicIp: false, allowedCidr: '198.51.100.0/24' },
    async misconfigure(instance) {
      await detachGateway(instance);
      await restrictOutboundPorts(instance, 443, 443);
      await denySshInAcl(instance);
    },
  },
];

describe.concurrent('reports the layer of an AWS misconfiguration, and prints commands that fix it', () => {
  test.for(MISCONFIGURATIONS)('$name', async ({ failedLayers, options, misconfigure }, context) => {
    const { expect } = context;
    const instance = await startLabInstance(context, options);
    await misconfigure?.(instance);
    await instance.syncHost();

    const before = await diagnoseInstance(context, instance);
    const symptom = instance.host.address ? 'timeout' : expect.toBeOneOf([null, 'timeout']);
    expect.soft(before.outcome, before.explanation).toEqual({ verdict: 'fail', failedLayers, symptom });

    await applyFixes(context, instance, before);
    const after = await diagnoseInstance(context, instance);
    expect(after.outcome, after.explanation).toEqual(HEALTHY);
    expect((await runOpenSsh(`ubuntu@${instance.host.address}`, instance.key)).status).toBe(0);
  });

  test('the undo commands restore the account after several fixes', async (context) => {
    const { expect } = context;
    const instance = await startLabInstance(context, { hasPublicIp: false, allowedCidr: '198.51.100.0/24' });
    await routeToNat(instance, '203.0.113.0/24');
    await denySshInAcl(instance);

    const before = await diagnoseInstance(context, instance, '--no-probe');
    const fixes = before.problems.flatMap(({ fix }) => fix ?? []);
    expect(
      fixes.map(({ undoCommands }) => undoCommands?.length),
      before.explanation,
    ).toEqual([2, 1, 1, 1]);
    // One shell, because the undo commands read its variables. It exits at the first failed command.
    await instance.aws.runShell([
      ...fixes.flatMap(({ commands }) => commands),
      ...fixes.toReversed().flatMap(({ undoCommands }) => undoCommands!),
    ]);
    const after = await diagnoseInstance(context, instance, '--no-probe');
    expect(after.problems).toEqual(before.problems);
    expect(after.targets[0]!.path.slice(1)).toEqual(before.targets[0]!.path.slice(1));
  });

  test('an instance in a private subnet gets only a private path as its fix', async (context) => {
    const instance = await startLabInstance(context, { hasPublicIp: false });
    await deleteRoute(instance);
    await routeToNat(instance, '0.0.0.0/0');

    const { json }: { json: Report } = await instance.runSshwhy(instance.id, '--json', '-i', instance.key.path);
    context
      .expect([json.verdict, json.summary])
      .toEqual(['fail', context.expect.stringContaining('private by design')]);
    const fixes = json.findings.flatMap(({ fix }) => fix ?? []);
    context.expect(fixes).toHaveLength(1);
    context.expect(JSON.stringify(fixes)).toContain('Instance Connect Endpoint');
  });

  test("warns about partly blocked ephemeral ports when the caller's ports are allowed", async (context) => {
    const { expect } = context;
    const instance = await startLabInstance(context);
    await restrictOutboundPorts(instance, 32768, 61000);
    await instance.syncHost();

    const before = await diagnoseInstance(context, instance);
    expect(before.outcome, before.explanation).toEqual({ ...HEALTHY, failedLayers: ['nacl'] });
    await applyFixes(context, instance, before);
    const after = await diagnoseInstance(context, instance);
    expect(after.outcome, after.explanation).toEqual(HEALTHY);
  });

  test('reports a wrong key together with a security group block', async (context) => {
    const { expect } = context;
    const instance = await startLabInstance(context, { allowedCidr: '198.51.100.0/24' });
    const wrongKey = ['-i', (await createKey()).path];

    const before = await diagnoseInstance(context, instance, ...wrongKey);
    expect(before.outcome, before.explanation).toEqual({
      verdict: 'fail',
      failedLayers: ['security-group', 'auth'],
      symptom: 'timeout',
    });
    await applyFixes(context, instance, before);
    const after = await diagnoseInstance(context, instance, ...wrongKey);
    expect(after.outcome, after.explanation).toEqual({ verdict: 'fail', failedLayers: ['auth'], symptom: 'auth' });
  });
});

describe.concurrent('reports no AWS layer when the VPC allows the traffic', () => {
  test('healthy', async (context) => {
    const report = await diagnoseInstance(context, await startLabInstance(context));
    context.expect(report.outcome, report.explanation).toEqual(HEALTHY);
  });

  test('host firewall', async (context) => {
    const instance = await startLabInstance(context);
    await instance.host.loadNftRules(HOST_FIREWALL);
    const { outcome, explanation } = await diagnoseInstance(context, instance);
    context.expect(outcome, explanation).toEqual({ verdict: 'fail', failedLayers: ['tcp'], symptom: 'timeout' });
    context.expect(explanation).toMatch(/firewall/i);
  });

  test('nothing listening', async (context) => {
    const instance = await startLabInstance(context, { host: { isListening: false } });
    const { outcome, codes, explanation } = await diagnoseInstance(context, instance);
    context.expect(outcome, explanation).toEqual({ verdict: 'fail', failedLayers: ['tcp'], symptom: 'refused' });
    context.expect(codes).toEqual(['connection-refused']);
  });

  test('still booting: sshd has not started', async (context) => {
    const instance = await startLabInstance(context, { host: { isListening: false } });
    instance.aws.settings.ageSeconds = 10;
    const { outcome, codes, explanation } = await diagnoseInstance(context, instance);
    context.expect(outcome, explanation).toEqual({ verdict: 'fail', failedLayers: ['tcp'], symptom: 'refused' });
    context.expect(codes).toEqual(['sshd-not-started']);
  });

  test('still booting: pam_nologin rejects the user', async (context) => {
    const instance = await startLabInstance(context, { host: { setup: NOLOGIN_SCRIPT } });
    instance.aws.settings.ageSeconds = 10;
    const { outcome, codes, explanation } = await diagnoseInstance(context, instance);
    context.expect(outcome, explanation).toEqual({ verdict: 'fail', failedLayers: ['auth'], symptom: 'auth' });
    context.expect(codes).toEqual(['logins-disabled']);
    context.expect(explanation).toMatch(/boot/);
  });

  test('wrong user', async (context) => {
    const instance = await startLabInstance(context);
    const { outcome, codes, explanation } = await diagnoseInstance(context, instance, '-l', 'ec2-user');
    context.expect(outcome, explanation).toEqual({ verdict: 'fail', failedLayers: ['auth'], symptom: 'auth' });
    context.expect(codes).toEqual(['wrong-user']);
    context.expect(explanation).toMatch('ubuntu');
  });

  test('wrong key', async (context) => {
    const instance = await startLabInstance(context);
    const { outcome, codes, explanation } = await diagnoseInstance(context, instance, '-i', (await createKey()).path);
    context.expect(outcome, explanation).toEqual({ verdict: 'fail', failedLayers: ['auth'], symptom: 'auth' });
    context.expect(codes).toEqual(['wrong-key']);
  });

  test('wrong assumed source: the report shows the address that the server saw', async (context) => {
    const instance = await startLabInstance(context);
    instance.aws.settings.reportedAddress = '198.51.100.7';
    const { outcome, explanation } = await diagnoseInstance(context, instance);
    context.expect(outcome, explanation).toEqual(HEALTHY);
    context.expect(explanation).toMatch(/source-differs: .*203\.0\.113\.7/);
  });
});
