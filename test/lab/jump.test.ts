import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, type TestContext, test, vi } from 'vitest';
import type { Report } from '../../src/model/report.ts';
import { buildIsolatedEnv, createScratchDirectory, LAUNCHER_PATH, runSshwhy } from '../support/cli.ts';
import { isRunning } from '../support/processes.ts';
import { IMAGES } from './support/aws.ts';
import { type HostOptions, startHost } from './support/host.ts';
import { startLabInstance } from './support/instance.ts';
import { createKey, type LabKey, tryLabCommand } from './support/lab.ts';

const DROP_SSH = 'table inet lab { chain in { type filter hook input priority 0; tcp dport 22 drop; }; }';
const SHORT_CONNECT_TIMEOUT = ['-oConnectTimeout=2'];
const TARGET_ADDRESS = '10.0.2.5';
let nextOctet = 100;

function writeConfig(key: LabKey, ...lines: string[]) {
  const path = join(createScratchDirectory(), 'config');
  const common = [
    'User ubuntu',
    `IdentityFile ${key.path}`,
    'StrictHostKeyChecking no',
    'UserKnownHostsFile /dev/null',
  ];
  writeFileSync(path, [...lines, 'Host *', ...common, 'BatchMode yes', ''].join('\n'));
  return path;
}

function summarizeReport({ verdict, targets, findings }: Report) {
  const problems = findings.filter(({ severity }) => severity !== 'note');
  return { verdict, symptoms: targets.map(({ symptom }) => symptom), codes: problems.map(({ code }) => code) };
}

async function startJumpChain(
  { onTestFinished, expect }: TestContext,
  bastionOptions: HostOptions = {},
  targetOptions: HostOptions = {},
) {
  const key = await createKey();
  const address = `198.51.100.${nextOctet++}`;
  const bastion = await startHost({ address, users: { ubuntu: [key] }, ...bastionOptions });
  onTestFinished(bastion.close);
  const inner = await startHost({
    address: TARGET_ADDRESS,
    users: { ubuntu: [key] },
    jumpHost: bastion,
    ...targetOptions,
  });
  onTestFinished(inner.close);
  /** Runs sshwhy, and asserts that its verdict matches the result of the real ssh. */
  const diagnose = async (args = ['-J', address, TARGET_ADDRESS], ...lines: string[]) => {
    const config = writeConfig(key, ...lines);
    const report: Report = (await runSshwhy(['--json', '-F', config, ...args])).json;
    const log = await bastion.readSshdLog().catch(() => '');
    // ConnectTimeout also covers the logins to the jump hosts, so it is set only when a timeout is expected.
    const expectsTimeout = report.targets?.some(({ symptom }) => symptom === 'timeout');
    const sshResult = await tryLabCommand('ssh', [
      '-F',
      config,
      ...(expectsTimeout ? SHORT_CONNECT_TIMEOUT : []),
      ...args,
      'true',
    ]);
    expect(report.verdict, JSON.stringify(report.findings ?? report)).toBe(sshResult.status === 0 ? 'ok' : 'fail');
    return { ...report, ...summarizeReport(report), connections: log.match(/Connection from/g)?.length };
  };
  return { key, address, bastion, inner, diagnose };
}

describe.concurrent('a jump host', () => {
  test('without a shell forwards the connection, and is connected to only once', async (context) => {
    const { diagnose, address } = await startJumpChain(context, { setup: 'usermod -s /usr/sbin/nologin ubuntu' });
    const report = await diagnose();
    context.expect(report).toMatchObject({ verdict: 'ok', symptoms: ['connected', 'connected'], connections: 1 });
    context.expect(report.targets.map(({ id }) => id)).toEqual([address, TARGET_ADDRESS]);
  });

  test('is resolved recursively from ProxyJump in ssh_config', async (context) => {
    const { diagnose, address, inner, key } = await startJumpChain(context);
    const deepest = await startHost({ address: '10.0.3.5', users: { ubuntu: [key] }, jumpHost: inner });
    context.onTestFinished(deepest.close);
    const config = [
      'Host db',
      'HostName 10.0.3.5',
      'ProxyJump mid',
      'Host mid',
      `HostName ${TARGET_ADDRESS}`,
      `ProxyJump ${address}`,
    ];
    const report = await diagnose(['db'], ...config);
    context
      .expect(report.targets.map(({ id, verdict }) => `${id} ${verdict}`))
      .toEqual([`${address} ok`, 'mid ok', 'db ok']);
  });

  test('that opens its session slowly does not cause a timeout at the target', async (context) => {
    const setup = "echo 'session optional pam_exec.so type=open_session /bin/sleep 6' >>/etc/pam.d/sshd";
    const { diagnose } = await startJumpChain(context, { setup });
    context.expect(await diagnose()).toMatchObject({ verdict: 'ok', symptoms: ['connected', 'connected'] });
  });

  test.for([
    ['bastion', ['handshake', null]],
    ['inner', ['connected', 'handshake']],
  ] as const)(
    'is distinguished from the target when the %s host drops large packets',
    async ([hostName, symptoms], context) => {
      const hosts = await startJumpChain(context);
      await hosts[hostName].loadNftRules(
        'table ip mtu { chain c { type filter hook output priority 0; meta length > 1250 drop; }; }',
      );
      const report: Report = (
        await runSshwhy(['--json', '-F', writeConfig(hosts.key), '-J', hosts.address, TARGET_ADDRESS])
      ).json;
      context.expect(summarizeReport(report)).toEqual({ verdict: 'fail', symptoms, codes: ['key-exchange-stalled'] });
    },
  );

  test('that does not listen is the root cause, and the target is unknown', async (context) => {
    const { diagnose, address } = await startJumpChain(context, { isListening: false });
    const report = await diagnose();
    context.expect(report).toMatchObject({ symptoms: ['refused', null], codes: ['connection-refused'] });
    context.expect(report.summary).toContain(`Jump host ${address}`);
    context.expect(report.targets[1]!.verdict).toBe('unknown');
  });

  test('is not offered the key of -i, and the report says so', async (context) => {
    const otherKey = await createKey();
    const { diagnose, address } = await startJumpChain(context, { users: { ubuntu: [otherKey] } });
    const report = await diagnose(['-i', otherKey.path, '-J', address, TARGET_ADDRESS]);
    context.expect(report.symptoms).toEqual(['auth', null]);
    context.expect(report.findings[0]).toMatchObject({ layer: 'auth', target: address });
    context.expect(report.codes).toContain('jump-ignores-identity');
  });

  test.for(['AllowTcpForwarding no', 'PermitOpen 10.0.2.6:22'])(
    'with %s is reported as forbidding forwarding',
    async (line, context) => {
      const { diagnose } = await startJumpChain(context, { sshdConfig: [line] });
      context.expect((await diagnose()).codes).toEqual(['jump-forbids-forwarding']);
    },
  );

  test('cannot reach a target that refuses the connection', async (context) => {
    const { diagnose } = await startJumpChain(context, {}, { isListening: false });
    const expected = { symptoms: ['connected', 'refused'], codes: ['jump-cannot-reach'], connections: 1 };
    context.expect(await diagnose()).toMatchObject(expected);
  });

  test('cannot reach a target that drops packets', async (context) => {
    const { diagnose, inner } = await startJumpChain(context);
    await inner.loadNftRules(DROP_SSH);
    context
      .expect(await diagnose())
      .toMatchObject({ symptoms: ['connected', 'timeout'], codes: ['jump-cannot-reach'] });
  });

  test("resolves the target's host name", async (context) => {
    const setup = `echo '${TARGET_ADDRESS} db' >/etc/hosts.lab; echo 'hosts: files' >/etc/nsswitch.conf; mount --bind /etc/hosts.lab /etc/hosts`;
    const { diagnose, address } = await startJumpChain(context, { setup });
    context.expect((await diagnose(['-J', address, 'db'])).verdict).toBe('ok');
    const expected = { symptoms: ['connected', 'dns'], codes: ['jump-cannot-resolve'] };
    context.expect(await diagnose(['-J', address, 'cache'])).toMatchObject(expected);
  });

  test("that is an instance is the source against which the target's security groups are checked", async (context) => {
    const { expect } = context;
    const { ec2, ids, host, key, id, syncHost, runSshwhy: run } = await startLabInstance(context);
    const GroupId = (await ec2.createSecurityGroup({ VpcId: ids.VpcId, GroupName: 'db', Description: 'db' })).GroupId!;
    const { Instances } = await ec2.runInstances({
      ...{ ImageId: IMAGES.ubuntu, MinCount: 1, MaxCount: 1, KeyName: 'deploy' },
      NetworkInterfaces: [
        { DeviceIndex: 0, SubnetId: ids.SubnetId, Groups: [GroupId], AssociatePublicIpAddress: false },
      ],
    });
    const { InstanceId, PrivateIpAddress } = Instances![0]!;
    const inner = await startHost({ address: PrivateIpAddress, users: { ubuntu: [key] }, jumpHost: host });
    context.onTestFinished(inner.close);
    await inner.loadNftRules(DROP_SSH);
    const diagnose = async (): Promise<Report> =>
      (await run(InstanceId!, '-J', 'web', '-F', writeConfig(key), '--json')).json;

    const blocked = await diagnose();
    expect(summarizeReport(blocked).symptoms).toEqual(['connected', 'timeout']);
    expect(blocked.targets[1]!.context).toMatchObject({ source: { value: id }, host: { value: PrivateIpAddress } });
    expect(blocked.findings[0]).toMatchObject({ layer: 'security-group', target: InstanceId, fix: { verified: true } });

    await inner.setAddress(undefined);
    await ec2.stopInstances({ InstanceIds: [id] });
    await syncHost();
    const errors = (await diagnose()).findings.filter(({ severity }) => severity === 'error');
    expect(errors[0]).toMatchObject({ layer: 'instance', target: id });
    expect(errors).toContainEqual(expect.objectContaining({ layer: 'security-group', target: InstanceId }));
  });
});

describe.concurrent('a ProxyCommand', () => {
  test('is used as the transport', async (context) => {
    const { diagnose, address, key } = await startJumpChain(context);
    const report = await diagnose([TARGET_ADDRESS], `ProxyCommand ssh -F ${writeConfig(key)} -W %h:%p ${address}`);
    context.expect(report).toMatchObject({ symptoms: ['connected'], codes: [] });
  });

  test('that fails is reported with its stderr, and the missing public IP is not reported', async (context) => {
    const { id, key, runSshwhy: run } = await startLabInstance(context, { hasPublicIp: false });
    const config = writeConfig(key, `ProxyCommand sh -c 'echo %h is not connected >&2; exit 254'`);
    const report: Report = (await run(id, '-F', config, '--json')).json;
    context.expect(summarizeReport(report).codes).toEqual(['proxy-command-failed']);
    context.expect(report.findings[0]!.message).toContain('is not connected');
    context
      .expect(summarizeReport((await run(id, '-F', config, '--json', '--no-probe')).json).codes)
      .toEqual(['proxy-not-judged']);
  });

  test.for([
    ['SIGINT', 130],
    ['SIGTERM', 143],
  ] as const)('is terminated on %s, even if it ignores signals', async ([signal, status], { expect }) => {
    const file = join(createScratchDirectory(), 'pid');
    const config = writeConfig(
      await createKey(),
      `ProxyCommand sh -c 'trap "" TERM; sleep 60 & echo $! >${file}; wait'`,
    );
    const child = spawn(process.execPath, [LAUNCHER_PATH, '-F', config, TARGET_ADDRESS], { env: buildIsolatedEnv() });
    const pid = await vi.waitUntil(() => existsSync(file) && Number(readFileSync(file, 'utf8')), 20_000);
    child.kill(signal);
    expect((await once(child, 'exit'))[0]).toBe(status);
    await vi.waitUntil(() => !isRunning(pid), 5000);
  });

  test('that requires a terminal gives an unknown verdict', async ({ expect }) => {
    const config = writeConfig(await createKey(), `ProxyCommand sh -c 'read code </dev/tty'`);
    const report: Report = (await runSshwhy(['--json', '-F', config, TARGET_ADDRESS])).json;
    expect(summarizeReport(report)).toMatchObject({ verdict: 'unknown', codes: ['proxy-command-failed'] });
  });
});

describe.concurrent('the command of a Match exec', () => {
  test('is terminated when --timeout expires', async ({ expect }) => {
    const file = join(createScratchDirectory(), 'pid');
    const config = writeConfig(await createKey(), `Match exec "trap '' TERM; sleep 60 & echo $! >${file}; wait"`);
    const { json } = await runSshwhy(['--json', '--timeout', '3s', '-F', config, TARGET_ADDRESS]);
    expect([json.verdict, json.findings[0].message]).toEqual(['unknown', expect.stringContaining('Match exec')]);
    await vi.waitUntil(() => !isRunning(Number(readFileSync(file, 'utf8'))), 5000);
  });

  test('can read from the terminal', async ({ expect }) => {
    const file = join(createScratchDirectory(), 'answer');
    const config = writeConfig(await createKey(), `Match exec "head -n 1 /dev/tty >${file}"`);
    const command = `${process.execPath} ${LAUNCHER_PATH} --json --no-probe -F ${config} ${TARGET_ADDRESS}`;
    await tryLabCommand('script', ['-qc', command, '/dev/null'], { stdin: 'yes\n' });
    expect(readFileSync(file, 'utf8')).toBe('yes\n');
  });
});
