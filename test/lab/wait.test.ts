import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { text } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, type TestContext, test } from 'vitest';
import { buildIsolatedEnv, LAUNCHER_PATH, runSshwhy } from '../support/cli.ts';
import { createDirectoryWithFiles } from '../support/terraform.ts';
import { listPhases, listReportCodes, startWait } from '../support/wait.ts';
import { FAKE_CLOUD_INIT, HOST_FIREWALL, NOLOGIN_SCRIPT } from './support/faults.ts';
import { type HostOptions, startHost } from './support/host.ts';
import { startLabInstance } from './support/instance.ts';
import { createKey, runLabCommand, tryLabCommand } from './support/lab.ts';

let hostCount = 0;

async function startServer({ onTestFinished }: TestContext, options: HostOptions = {}) {
  const key = await createKey();
  const host = await startHost({ address: `198.51.100.${++hostCount}`, users: { ubuntu: [key] }, ...options });
  onTestFinished(host.close);
  return { host, key, args: [`ubuntu@${host.address}`, '-i', key.path, '--json'] };
}

describe.concurrent('wait', { timeout: 90_000 }, () => {
  test('follows a boot from dropped packets to ready, and attempts a login on every connection', async (context) => {
    const { host, args } = await startServer(context, { isListening: false, setup: NOLOGIN_SCRIPT });
    await host.loadNftRules(HOST_FIREWALL);
    const wait = startWait(args);
    await wait.waitForPhase('timeout');
    await host.loadNftRules('flush ruleset');
    await wait.waitForPhase('refused');
    await host.startSshd();
    await wait.waitForPhase('booting');
    await host.exec('rm /run/nologin');
    const { status, stderr } = await wait.result;
    context.expect([status, listPhases(stderr)]).toEqual([0, ['timeout', 'refused', 'booting', 'ready']]);
    const log = await host.readSshdLog();
    context.expect(log.match(/Connection from/g)?.length).toBe(log.match(/by PAM account|Accepted publickey/g)?.length);
  });

  test('reuses one login to the jump host', async (context) => {
    const { host: bastion, key } = await startServer(context);
    const host = await startHost({
      address: '10.9.0.5',
      jumpHost: bastion,
      users: { ubuntu: [key] },
      isListening: false,
    });
    context.onTestFinished(host.close);
    const wait = startWait(['ubuntu@10.9.0.5', '-J', `ubuntu@${bastion.address}`, '-i', key.path, '--json'], {
      HOME: createDirectoryWithFiles({ '.ssh/config': `IdentityFile ${key.path}\n` }),
    });
    await wait.waitForPhase('refused');
    await sleep(2000);
    await host.startSshd();
    context.expect((await wait.result).status).toBe(0);
    context.expect((await bastion.readSshdLog()).match(/Accepted publickey/g)).toHaveLength(1);
  });

  test('retries a jump host that is still starting, and then a target that drops packets', async (context) => {
    const { host: bastion, key } = await startServer(context, { isListening: false });
    const host = await startHost({ address: '10.9.0.6', jumpHost: bastion, users: { ubuntu: [key] } });
    context.onTestFinished(host.close);
    await host.loadNftRules(HOST_FIREWALL);
    const wait = startWait(['ubuntu@10.9.0.6', '-J', `ubuntu@${bastion.address}`, '-i', key.path, '--json'], {
      HOME: createDirectoryWithFiles({ '.ssh/config': `IdentityFile ${key.path}\n` }),
    });
    await wait.waitForPhase('refused');
    await bastion.startSshd();
    await wait.waitForPhase('timeout');
    await host.loadNftRules('flush ruleset');
    const { status, stderr } = await wait.result;
    context.expect([status, stderr]).toEqual([0, context.expect.stringContaining('refused: at the jump host')]);
  });

  test('fails on a security group block after --grace, and succeeds if it is removed earlier', async (context) => {
    const { id, ids, ec2, key, aws, syncHost } = await startLabInstance(context, { allowedCidr: '192.0.2.0/24' });
    const args = [id, '-i', key.path, '--source', '203.0.113.7', '--json'];
    const longGraceWait = startWait([...args, '--grace', '80s'], aws.env);
    const { status, json } = await startWait([...args, '--grace', '1s'], aws.env).result;
    context
      .expect([status, json.findings[0].layer, json.findings[0].fix.verified])
      .toEqual([1, 'security-group', true]);
    const rule = { IpProtocol: 'tcp', FromPort: 22, ToPort: 22, CidrIp: '203.0.113.7/32' };
    await ec2.authorizeSecurityGroupIngress({ GroupId: ids.GroupId, ...rule });
    await syncHost();
    context.expect((await longGraceWait.result).status).toBe(0);
  });

  test.for([
    { script: 'echo status: done; exit 2', expectedStatus: 0, expectedCode: 'cloud-init-degraded' },
    { script: 'echo status: error; exit 1', expectedStatus: 1, expectedCode: 'cloud-init-ended-in-error' },
  ])(
    'reconnects while waiting for cloud-init, then reports $expectedCode',
    async ({ script, expectedStatus, expectedCode }, context) => {
      const { host, args } = await startServer(context, { setup: FAKE_CLOUD_INIT });
      const wait = startWait([...args, '--until', 'cloud-init']);
      await wait.waitForPhase('cloud-init');
      await host.exec(`kill -9 $(ps -o pid= -u ubuntu) || true; echo '${script}' >/run/cloud-status`);
      const { status, json } = await wait.result;
      context
        .expect([status, listReportCodes(json)])
        .toEqual([expectedStatus, context.expect.arrayContaining([expectedCode])]);
      context.expect((await host.readSshdLog()).match(/Accepted publickey/g)).toHaveLength(2);
    },
  );

  test('runs --command over a single certificate login of the system ssh', async (context) => {
    const [authority, certifiedKey] = await Promise.all([createKey(), createKey()]);
    await runLabCommand('ssh-keygen', [
      '-q',
      '-s',
      authority.path,
      '-I',
      'lab',
      '-n',
      'ubuntu',
      `${certifiedKey.path}.pub`,
    ]);
    const setup = `echo 'cert-authority ${authority.publicKey}' >/home/ubuntu/.ssh/authorized_keys`;
    const { host } = await startServer(context, { setup });
    const args = [`ubuntu@${host.address}`, '-i', certifiedKey.path, '--json', '--command', 'test -e /tmp/ready'];
    const wait = startWait(args);
    await wait.waitForPhase('command');
    await host.exec('touch /tmp/ready');
    const { status, json } = await wait.result;
    context.expect([status, json.targets[0].attempts.at(-1).bySystemSsh]).toEqual([0, true]);
    context.expect((await host.readSshdLog()).match(/Accepted publickey/g)).toHaveLength(1);
  });

  test('opens few connections while an sshd penalty is active', async (context) => {
    const { host, args } = await startServer(context, {
      server: 'new',
      sshdConfig: ['PerSourcePenalties authfail:16'],
    });
    await runSshwhy([`ubuntu@${host.address}`, '-i', (await createKey()).path]);
    const { status, stderr } = await startWait(args).result;
    context.expect([status, stderr]).toEqual([0, context.expect.stringMatching(/no-banner|handshake/)]);
    context.expect((await host.readSshdLog()).match(/drop connection/g)?.length).toBeLessThan(6);
  });

  test('parallel runs with a wrong key share one limit on retries', async (context) => {
    const { host } = await startServer(context);
    const args = [`ubuntu@${host.address}`, '-i', (await createKey()).path, '--json'];
    const env = { HOME: createDirectoryWithFiles({}) };
    const results = await Promise.all([1, 2, 3].map(() => startWait(args, env).result));
    context.expect(results.map(({ status }) => status)).toEqual([1, 1, 1]);
    const denialCount = (await host.readSshdLog()).match(/Failed publickey/g)?.length;
    // Three first attempts and one retry; a run that starts late still gets its first attempt after the limit is reached.
    context.expect(denialCount).toBeGreaterThanOrEqual(4);
    context.expect(denialCount).toBeLessThanOrEqual(6);
  });

  test.for([
    { client: 'ssh2', stopReason: 'timeout' },
    { client: 'ssh2', stopReason: 'SIGINT' },
    { client: 'ssh2', stopReason: 'SIGKILL' },
    { client: 'ssh', stopReason: 'timeout' },
    { client: 'ssh', stopReason: 'SIGTERM' },
  ] as const)(
    'terminates the remote command after $stopReason with $client',
    async ({ client, stopReason }, context) => {
      const { host, key, args } = await startServer(context);
      if (client === 'ssh') {
        const authority = await createKey();
        await runLabCommand('ssh-keygen', ['-q', '-s', authority.path, '-I', 'lab', '-n', 'ubuntu', `${key.path}.pub`]);
        await host.exec(`echo 'cert-authority ${authority.publicKey}' >/home/ubuntu/.ssh/authorized_keys`);
      }
      // Each process inherits the lock. One is in another process group, and one ignores SIGTERM.
      const command = "exec 5>/tmp/lock; flock 5; timeout 600 sleep 600 & trap '' TERM; touch /tmp/started; sleep 600";
      const flags = ['--command', command, '--timeout', stopReason === 'timeout' ? '25s' : '80s'];
      const child = spawn(process.execPath, [LAUNCHER_PATH, 'wait', ...args, ...flags], {
        env: buildIsolatedEnv(),
        stdio: 'ignore',
      });
      const exit = once(child, 'exit');
      const getState = () => host.exec('test -e /tmp/started && (flock -n /tmp/lock echo ended || echo running); true');
      await context.expect.poll(getState, { timeout: 30_000, interval: 500 }).toContain('running');
      if (stopReason !== 'timeout') child.kill(stopReason);
      await exit;
      await context.expect.poll(getState, { timeout: 30_000, interval: 500 }).toContain('ended');
    },
  );

  test('leaves the background job of a successful command running', async (context) => {
    const { host, args } = await startServer(context);
    const command = '(until test -e /tmp/continue; do sleep 0.2; done; sleep 3; touch /tmp/done) >/dev/null 2>&1 &';
    context.expect((await startWait([...args, '--command', command]).result).status).toBe(0);
    await host.exec('touch /tmp/continue');
    await context.expect.poll(() => host.exec('ls /tmp'), { timeout: 30_000, interval: 500 }).toContain('done');
  });

  test('exits without a report on SIGINT', async (context) => {
    const { args } = await startServer(context);
    const child = spawn(process.execPath, [LAUNCHER_PATH, 'wait', ...args, '--command', 'false']);
    await once(child.stderr, 'data');
    child.kill('SIGINT');
    context.expect(await Promise.all([text(child.stdout), once(child, 'exit')])).toEqual(['', [130, null]]);
  });

  test('fails without a login when the host key does not match --host-key', async (context) => {
    const { host, key, args } = await startServer(context);
    const { status, json } = await runSshwhy(['wait', ...args, '--host-key', key.publicKey]);
    context.expect([status, json.targets[0].symptom]).toEqual([1, 'host-key']);
    context.expect(await host.readSshdLog()).not.toContain('publickey');
  });

  test("as an external data source, returns only the command's stdout, or fails with its stderr", async (context) => {
    const noisyProfileScript = `for f in .bashrc .profile .bash_logout; do echo 'echo noise; trap "echo bye" EXIT' >/home/ubuntu/$f; done`;
    const { host, key } = await startServer(context, { setup: noisyProfileScript });
    const query = { target: host.address, user: 'ubuntu', identity: readFileSync(key.path, 'utf8'), timeout: '20s' };
    const external = {
      program: [process.execPath, LAUNCHER_PATH, 'external'],
      query: { ...query, command: `\${var.command}` },
    };
    const cwd = createDirectoryWithFiles({
      'main.tf.json': JSON.stringify({
        variable: { command: {} },
        data: { external: { host: external } },
        output: { result: { value: `\${data.external.host.result}` } },
      }),
    });
    const options = { cwd, env: { CHECKPOINT_DISABLE: '1' } };
    const buildApplyArguments = (command: string) => ['apply', '-auto-approve', '-no-color', `-var=command=${command}`];
    await runLabCommand('terraform', ['init', `-plugin-dir=${process.env.SSHWHY_LAB_TOOLS}/plugins`], options);
    await runLabCommand(
      'terraform',
      buildApplyArguments(`test -e /tmp/second || { touch /tmp/second; exit 1; }; echo "it's $USER"`),
      options,
    );
    context.expect(JSON.parse(await runLabCommand('terraform', ['output', '-json', 'result'], options))).toMatchObject({
      verdict: 'ok',
      address: host.address,
      host_key: host.hostKey.replace(/ host$/, ''),
      stdout: "it's ubuntu",
    });
    const { status, stderr } = await tryLabCommand('terraform', buildApplyArguments('cat /absent | sort'), options);
    context.expect([status, stderr.replace(/\s+/g, ' ')]).toEqual([1, context.expect.stringContaining('No such file')]);
  });
});
