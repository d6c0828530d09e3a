import { describe, expect, type TestContext, test } from 'vitest';
import type { Report } from '../../src/model/report.ts';
import { buildInspectionCommand } from '../../src/sources/host/index.ts';
import type { HostOptions } from './support/host.ts';
import { startLabInstance } from './support/instance.ts';
import { CALLER, runOpenSsh, tryLabCommand } from './support/lab.ts';

const KEY_FILE = '/home/ubuntu/.ssh/authorized_keys';
const FILL_HOME = 'mount -o remount,size=64k /home; cat /dev/zero >/home/filler || true';

interface Scenario {
  name: string;
  host: HostOptions;
  user?: string;
}

async function inspectHost(context: TestContext, { host: hostOptions, user = 'ubuntu' }: Scenario) {
  const instance = await startLabInstance(context, { host: hostOptions, hasSsmAgent: true });
  const { id, key, host, runSshwhy } = instance;
  const { stdout } = await runSshwhy(`${user}@${id}`, '-i', key.path, '--source', CALLER, '--inspect-host', '--json');
  const { findings } = JSON.parse(stdout) as Report;
  const canLogIn = async () => (await runOpenSsh(`${user}@${host.address}`, key)).status === 0;
  return { ...instance, findings, errors: findings.filter(({ severity }) => severity === 'error'), canLogIn };
}

test('the script passes ShellCheck as POSIX sh', async () => {
  const shellcheck = `${process.env.SSHWHY_LAB_CI_TOOLS}/bin/shellcheck`;
  const result = await tryLabCommand(shellcheck, ['--shell', 'sh', 'src/sources/host/inspect.sh']);
  expect(result).toMatchObject({ status: 0, stdout: '' });
});

describe.concurrent('reports one cause, whose fix makes the login work', () => {
  test.for<Scenario & { expectedCode: string; expectedText: string }>([
    {
      name: 'sshd is stopped',
      host: { isListening: false },
      expectedCode: 'sshd-not-running',
      expectedText: 'port 22',
    },
    {
      name: 'an invalid directive',
      host: { isListening: false, sshdConfig: ['PermitRootLogn no'] },
      expectedCode: 'sshd-config-invalid',
      expectedText: 'sshd_config: line 1',
    },
    {
      name: 'a loopback ListenAddress',
      host: { sshdConfig: ['ListenAddress 127.0.0.1'] },
      expectedCode: 'sshd-other-address',
      expectedText: 'sshd_config:1',
    },
    {
      name: 'AllowUsers in an included file',
      host: {
        sshdConfig: ['Include sshd_config.d/*.conf'],
        setup: "echo 'AllowUsers admin ubuntu@10.0.0.0/8 # staff' >/etc/ssh/sshd_config.d/50-users.conf",
      },
      expectedCode: 'sshd-denies-login',
      expectedText: '50-users.conf:1',
    },
    {
      name: 'DenyGroups in a Match block',
      host: { sshdMatch: [`Match Address ${CALLER}`, '  DenyGroups ubu* guests'] },
      expectedCode: 'sshd-denies-login',
      expectedText: 'a group is listed in DenyGroups',
    },
    {
      name: 'PubkeyAuthentication no',
      host: { sshdMatch: ['Match User ubuntu', 'PubkeyAuthentication no'] },
      expectedCode: 'sshd-denies-login',
      expectedText: 'PubkeyAuthentication no',
    },
    {
      name: 'PermitRootLogin no',
      user: 'root',
      host: { sshdConfig: ['PermitRootLogin no'], setup: `install -D ${KEY_FILE} /root/.ssh/authorized_keys` },
      expectedCode: 'sshd-denies-login',
      expectedText: 'PermitRootLogin no',
    },
    {
      name: 'a locked account without PAM',
      host: { sshdConfig: ['UsePAM no'], setup: 'usermod -L ubuntu' },
      expectedCode: 'account-disabled',
      expectedText: 'account is locked',
    },
    {
      name: 'an expired account',
      host: { setup: 'chage -E 1 ubuntu' },
      expectedCode: 'account-disabled',
      expectedText: '1970-01-02',
    },
    {
      name: '/etc/nologin',
      host: { setup: 'echo Maintenance >/etc/nologin' },
      expectedCode: 'account-disabled',
      expectedText: '/etc/nologin',
    },
    {
      name: 'a missing shell',
      host: { setup: 'usermod -s /bin/absent ubuntu' },
      expectedCode: 'account-disabled',
      expectedText: '/bin/absent',
    },
    {
      name: 'a nologin shell',
      host: { setup: 'usermod -s /usr/sbin/nologin ubuntu' },
      expectedCode: 'account-disabled',
      expectedText: 'runs no commands',
    },
    {
      name: 'a world-writable home directory',
      host: { setup: 'chmod 777 /home/ubuntu' },
      expectedCode: 'authorized-keys-ignored',
      expectedText: 'bad ownership or modes for directory /home/ubuntu',
    },
    {
      name: 'a key file that only root can read',
      host: { setup: `chown root: ${KEY_FILE}; chmod 600 ${KEY_FILE}` },
      expectedCode: 'authorized-keys-ignored',
      expectedText: 'not accessible',
    },
    {
      name: 'a group-writable file on upstream sshd',
      host: { server: 'new', setup: `chmod 664 ${KEY_FILE}` },
      expectedCode: 'authorized-keys-ignored',
      expectedText: 'mode 664',
    },
    {
      name: 'missing host keys',
      host: { isListening: false, setup: 'rm /etc/ssh/ssh_host_*' },
      expectedCode: 'sshd-config-invalid',
      expectedText: 'no hostkeys',
    },
    {
      name: 'a deleted account',
      host: { setup: 'userdel ubuntu; chown -R root: /home/ubuntu; chmod -R a+rX /home/ubuntu' },
      expectedCode: 'account-missing',
      expectedText: 'Invalid user ubuntu',
    },
    {
      name: 'a from= option',
      host: { setup: `sed -i 's|^|no-pty,from="10.0.0.0/8" |' ${KEY_FILE}` },
      expectedCode: 'key-source-restricted',
      expectedText: `${KEY_FILE}:1`,
    },
    {
      name: 'another AuthorizedKeysFile',
      host: { sshdConfig: ['AuthorizedKeysFile /etc/ssh/keys/%u'] },
      expectedCode: 'key-not-authorized',
      expectedText: '/etc/ssh/keys/ubuntu',
    },
  ])('$name', async (scenario, context) => {
    const { errors, host, key, canLogIn } = await inspectHost(context, scenario);
    context
      .expect(errors)
      .toMatchObject([{ code: scenario.expectedCode, message: expect.stringContaining(scenario.expectedText) }]);
    await host.exec([`PUBLIC_KEY='${key.publicKey}'`, ...errors[0]!.fix!.commands].join('\n'));
    await context.expect.poll(() => canLogIn()).toBe(true);
  });
});

describe.concurrent('reports no cause', () => {
  test.for<Scenario>([
    { name: 'a stock host', host: {} },
    {
      name: 'restrictions that do not apply',
      host: {
        sshdConfig: ['AllowUsers ubuntu@203.0.113.0/24'],
        sshdMatch: ['Match Address 10.0.0.0/8', 'PubkeyAuthentication no'],
        setup: `usermod -L ubuntu; chmod 664 ${KEY_FILE}`,
      },
    },
  ])('$name', async (scenario, context) => {
    const { findings } = await inspectHost(context, scenario);
    context.expect(findings.filter(({ severity }) => severity !== 'note')).toEqual([]);
  });
});

test.concurrent('names the port on which sshd listens', async (context) => {
  const { errors } = await inspectHost(context, { name: 'Port', host: { sshdConfig: ['Port 2222'] } });
  context
    .expect(errors)
    .toMatchObject([{ code: 'sshd-other-port', fix: { commands: [expect.stringContaining('2222')] } }]);
});

test.concurrent("quotes sshd's log for a cause that no rule detects", async (context) => {
  const host = { sshdConfig: ['PubkeyAcceptedAlgorithms rsa-sha2-512'] };
  const { errors } = await inspectHost(context, { name: 'PubkeyAcceptedAlgorithms', host });
  context
    .expect(errors)
    .toMatchObject([{ code: 'authorized-key-denied', message: expect.stringContaining('ssh-ed25519 not in') }]);
});

test.concurrent('keeps the finding for an SFTP-only account', async (context) => {
  const host = { sshdConfig: ['ForceCommand internal-sftp'], setup: 'usermod -s /usr/sbin/nologin ubuntu' };
  const { errors } = await inspectHost(context, { name: 'ForceCommand', host });
  context.expect(errors.map(({ code }) => code)).toEqual(['no-shell']);
});

test.concurrent('prints no secret, changes no file and fits the output limit', async (context) => {
  const { host, key } = await startLabInstance(context, {
    host: {
      sshdConfig: ['SetEnv TOKEN=secret-token', ...Array.from({ length: 900 }, (_, index) => `DenyUsers user${index}`)],
      setup: `usermod -p '!$6$salt$secret-hash' ubuntu; chmod 777 /home/ubuntu; ${FILL_HOME}`,
    },
  });
  await runOpenSsh(`secret-password@${host.address}`, key);
  await runOpenSsh(`ubuntu@${host.address}`, key);
  await host.exec('sleep 0.1; touch /tmp/marker');
  const output = await host.exec(
    buildInspectionCommand({ user: 'ubuntu', port: 22, source: CALLER, fingerprints: [] }),
  );
  context.expect(output).toContain('@@end config truncated');
  context.expect(output).toContain('@|blocks /home');
  context.expect(output).toContain('bad ownership');
  context.expect(output).not.toMatch(/secret|AAAA/);
  context.expect(output.length).toBeLessThan(24_000);
  context.expect(await host.exec('find /etc /home /root /tmp -newer /tmp/marker')).toBe('');
});
