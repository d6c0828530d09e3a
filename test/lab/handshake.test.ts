import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { quote } from 'shlex';
import { describe, type TestContext, test } from 'vitest';
import type { Report } from '../../src/model/report.ts';
import { createScratchDirectory, runSshwhy } from '../support/cli.ts';
import { type HostOptions, startHost } from './support/host.ts';
import { startLabInstance } from './support/instance.ts';
import { createKey, type LabKey, runLabCommand, tryLabCommand } from './support/lab.ts';

const WITH_ECDSA: HostOptions = {
  setup: "ssh-keygen -q -t ecdsa -N '' -f /etc/ssh/ssh_host_ecdsa_key",
  sshdConfig: ['HostKey /etc/ssh/ssh_host_ecdsa_key'],
};
let hostCount = 0;

/** Returns functions that run the real ssh and sshwhy against `address` with the same ssh_config. */
function createClients(address: string, key: LabKey, env = {}) {
  const [config, knownHosts] = ['config', 'known_hosts'].map((name) => join(createScratchDirectory(), name)) as [
    string,
    string,
  ];
  const configure = (knownHostsText: string, ...lines: string[]) => {
    writeFileSync(knownHosts, knownHostsText);
    const defaults = [`UserKnownHostsFile ${knownHosts}`, 'StrictHostKeyChecking accept-new', 'UpdateHostKeys no'];
    writeFileSync(config, [...lines, ...defaults].join('\n'));
  };
  configure('');
  const destination = ['-i', key.path, `ubuntu@${address}`];
  return {
    knownHosts,
    configure,
    ssh: (...flags: string[]) =>
      tryLabCommand('ssh', ['-F', config, '-oBatchMode=yes', ...flags, ...destination, 'true']),
    async diagnose(...flags: string[]) {
      const configFlags = flags.includes('terraform') ? [] : ['-F', config];
      const { stdout } = await runSshwhy(['--json', '--timeout', '40s', ...configFlags, ...flags, ...destination], {
        env: { AWS_ACCESS_KEY_ID: undefined, ...env },
      });
      const report: Report = JSON.parse(stdout);
      if (!report.targets) throw new Error(stdout);
      const handshakeFindings = report.findings.filter(({ layer }) => layer === 'handshake' || layer === 'host-key');
      const { attempts } = report.targets[0]!;
      return {
        handshakeFindings,
        attempts,
        findings: report.findings,
        outcome: [report.verdict, ...handshakeFindings.map(({ code }) => code)].join(' '),
      };
    },
  };
}

async function startServer({ onTestFinished }: TestContext, options: HostOptions = {}) {
  const address = `198.51.100.${++hostCount + 150}`;
  const key = await createKey();
  const host = await startHost({ address, users: { ubuntu: [key] }, ...options });
  onTestFinished(host.close);
  return { host, address, key, ...createClients(address, key) };
}

describe.concurrent('the handshake', () => {
  test('succeeds with Dropbear, and fails when the client has no cipher in common with it', async (context) => {
    const { expect } = context;
    const { host, diagnose, configure, ssh } = await startServer(context, { server: 'dropbear' });
    const { outcome, attempts } = await diagnose();
    expect(outcome).toBe('ok');
    expect(`${attempts[0]!.hostKey!.publicKey} host`).toBe(host.hostKey);
    configure('', 'Ciphers aes192-cbc');
    const narrowed = await diagnose();
    expect(narrowed.outcome).toBe('fail no-common-algorithm');
    expect(narrowed.handshakeFindings[0]!.message).toContain('Terraform would complete the handshake');
    expect((await ssh()).stderr).toContain('no matching cipher');
  });

  test('fails only for Terraform when only OpenSSH supports the key exchange algorithm', async (context) => {
    const { expect } = context;
    const { diagnose, ssh } = await startServer(context, {
      sshdConfig: ['KexAlgorithms sntrup761x25519-sha512@openssh.com'],
    });
    const { outcome, attempts } = await diagnose();
    expect(attempts[0]!.negotiation!.unmatched).toEqual({ openssh: [], terraform: ['kex'], sshwhy: ['kex'] });
    expect(outcome).toMatch(/^(ok|unknown algorithm-not-supported) other-client-no-algorithm$/);
    expect((await ssh()).status).toBe(0);
    expect((await diagnose('--client', 'terraform')).outcome).toBe('fail no-common-algorithm');
  });

  test('is reported as stalled when packets over 500 bytes are dropped', async (context) => {
    const { host, diagnose, ssh } = await startServer(context);
    await host.loadNftRules(
      'table ip mtu { chain out { type filter hook output priority 0; meta length > 500 drop; }; }',
    );
    const [{ outcome }, sshResult] = await Promise.all([
      diagnose(),
      ssh('-oServerAliveInterval=2', '-oServerAliveCountMax=2'),
    ]);
    context.expect([outcome, sshResult.status]).toEqual(['fail key-exchange-stalled', 255]);
  });

  test.for(['output', 'input'])(
    'is reported as stalled when %s packets over 1250 bytes are dropped',
    async (hook, context) => {
      const { host, diagnose, ssh } = await startServer(context);
      await host.loadNftRules(
        `table ip mtu { chain c { type filter hook ${hook} priority 0; meta length > 1250 drop; }; }`,
      );
      const [{ outcome }, sshResult] = await Promise.all([
        diagnose(),
        ssh('-oServerAliveInterval=2', '-oServerAliveCountMax=2'),
      ]);
      context.expect([outcome, sshResult.status]).toEqual(['fail key-exchange-stalled', 255]);
    },
  );

  const RENAME_SERVER_SCRIPT = `sed s/OpenSSH_9/Another_9/g /usr/sbin/sshd >/run/other; chmod +x /run/other; mount --bind /run/other /usr/sbin/sshd`;

  test.for<{ name: string; options: HostOptions; timeout: string; expectedOutcome: RegExp }>([
    {
      name: 'with a short timeout',
      options: {},
      timeout: '2s',
      expectedOutcome: /^(unknown( probe-unfinished)?|fail key-exchange-stalled)$/,
    },
    {
      name: 'from Windows',
      options: { sshdConfig: ['VersionAddendum for_Windows'] },
      timeout: '40s',
      expectedOutcome: /^fail key-exchange-stalled$/,
    },
    {
      name: 'from another server',
      options: { setup: RENAME_SERVER_SCRIPT },
      timeout: '40s',
      expectedOutcome: /^fail key-exchange-stalled$/,
    },
  ])('does not pass when large responses are dropped $name', async ({ options, timeout, expectedOutcome }, context) => {
    const { host, diagnose } = await startServer(context, options);
    context.expect((await diagnose()).outcome).toBe('ok');
    await host.loadNftRules(
      'table ip mtu { chain c { type filter hook output priority 0; meta length > 1250 drop; }; }',
    );
    context.expect((await diagnose('--timeout', timeout)).outcome).toMatch(expectedOutcome);
  });

  test('is unknown when --timeout expires while the shell starts', async (context) => {
    const { diagnose } = await startServer(context, { setup: "echo 'sleep 8' >/home/ubuntu/.bashrc" });
    context.expect((await diagnose('--timeout', '5s')).outcome).toMatch(/^unknown/);
  });

  test('causes no authentication failure with a valid certificate, and one with a rejected certificate', async (context) => {
    const { expect } = context;
    const [authority, validKey, unauthorized] = await Promise.all([createKey(), createKey(), createKey()]);
    const setup = `echo 'cert-authority ${authority.publicKey}' >/home/ubuntu/.ssh/authorized_keys`;
    const { host, address } = await startServer(context, { server: 'new', setup, sshdConfig: ['LogLevel DEBUG'] });
    const countDenials = async () => (await host.readSshdLog()).match(/after unsuccessful auth attempt/g)?.length ?? 0;
    for (const { key, principal, expectedOutcome, expectedDenialCount } of [
      { key: validKey, principal: 'ubuntu', expectedOutcome: 'ok', expectedDenialCount: 0 },
      { key: unauthorized, principal: 'other', expectedOutcome: 'fail', expectedDenialCount: 1 },
    ]) {
      await runLabCommand('ssh-keygen', ['-q', '-s', authority.path, '-I', 'lab', '-n', principal, `${key.path}.pub`]);
      const result = await createClients(address, key).diagnose();
      expect(result.outcome, JSON.stringify(result.findings)).toBe(expectedOutcome);
      await expect.poll(countDenials).toBe(expectedDenialCount);
    }
  });

  test('fails like ssh when the server accepts only SHA-1 RSA signatures, and prints a working fix', async (context) => {
    const { expect } = context;
    const key = await createKey('-t', 'rsa', '-b', '2048');
    const options = {
      server: 'new' as const,
      users: { ubuntu: [key] },
      sshdConfig: ['PubkeyAcceptedAlgorithms ssh-rsa'],
    };
    const { diagnose, configure, ssh } = createClients((await startServer(context, options)).address, key);
    const { outcome, findings } = await diagnose();
    expect([outcome, findings[0]!.code, (await ssh()).status]).toEqual(['fail', 'key-algorithm-forbidden', 255]);
    configure('', /PubkeyAcceptedAlgorithms=\S+ssh-rsa/.exec(findings[0]!.fix!.commands[0]!)![0]);
    expect([(await diagnose()).outcome, (await ssh()).status]).toEqual(['ok', 0]);
  });

  test('triggers no PerSourcePenalties in six runs, and reports an active penalty without a retry', async (context) => {
    const { expect } = context;
    const { host, address, diagnose } = await startServer(context, { server: 'new' });
    const unauthorized = createClients(address, await createKey(), { HOME: createScratchDirectory() });
    // The runs share no state, so each may cause one authentication failure. By default, sshd allows three.
    for (let round = 0; round < 3; round++) {
      const { outcome, attempts } = await unauthorized.diagnose();
      expect([outcome, attempts.length]).toEqual(['fail', 1]);
      expect((await diagnose()).outcome).toBe('ok');
    }
    expect(await host.readSshdLog()).not.toContain('drop connection');

    for (let round = 0; round < 8; round++) await unauthorized.ssh();
    const { outcome, attempts } = await diagnose();
    expect([outcome, attempts.length]).toEqual(['fail connection-throttled', 1]);
    expect(await host.readSshdLog()).toMatch(/drop connection.*penalty/);
  });
});

describe.concurrent('the host key', () => {
  test('is checked against known_hosts with the same result as ssh', async (context) => {
    const { expect } = context;
    const { host, address, knownHosts, configure, diagnose, ssh } = await startServer(context, WITH_ECDSA);
    const [oldKey, rsaKey] = await Promise.all([createKey(), createKey('-t', 'rsa', '-b', '2048')]);
    const ecdsaKey = await host.exec('cat /etc/ssh/ssh_host_ecdsa_key.pub');
    const STRICT = 'StrictHostKeyChecking yes';
    const cases = [
      {
        knownHostsText: `${address} ${oldKey.publicKey}`,
        configLines: [],
        expectedOutcome: 'fail host-key-changed',
        expectedSshStatus: 255,
      },
      {
        knownHostsText: `${address} ${rsaKey.publicKey}`,
        configLines: [],
        expectedOutcome: 'fail host-key-changed',
        expectedSshStatus: 255,
      },
      {
        knownHostsText: `${address} ${oldKey.publicKey}`,
        configLines: ['StrictHostKeyChecking no'],
        expectedOutcome: 'unknown host-key-changed',
        expectedSshStatus: 0,
      },
      {
        knownHostsText: `@revoked * ${host.hostKey}`,
        configLines: [],
        expectedOutcome: 'fail host-key-revoked',
        expectedSshStatus: 255,
      },
      {
        knownHostsText: `198.51.*,!${address} ${host.hostKey}`,
        configLines: [STRICT],
        expectedOutcome: 'fail host-key-unknown',
        expectedSshStatus: 255,
      },
      {
        knownHostsText: `\ufeff${address} ${host.hostKey}`,
        configLines: [STRICT],
        expectedOutcome: 'fail host-key-unknown known-hosts-unread',
        expectedSshStatus: 255,
      },
      {
        knownHostsText: `${address} ${host.hostKey.replace(/ host$/, '\u00a0')}`,
        configLines: [STRICT],
        expectedOutcome: 'unknown host-key-not-compared',
        expectedSshStatus: 255,
      },
      {
        knownHostsText: '',
        configLines: ['StrictHostKeyChecking ask', 'BatchMode yes'],
        expectedOutcome: 'fail host-key-unknown',
        expectedSshStatus: 255,
      },
      {
        knownHostsText: `${address} ${host.hostKey}`,
        configLines: ['HostKeyAlgorithms ecdsa-sha2-nistp256,ssh-ed25519'],
        expectedOutcome: 'fail host-key-changed',
        expectedSshStatus: 255,
      },
      {
        knownHostsText: `${address} ${host.hostKey}`,
        configLines: ['HostKeyAlgorithms ^ecdsa-sha2-nistp256'],
        expectedOutcome: 'fail host-key-changed',
        expectedSshStatus: 255,
      },
      {
        knownHostsText: `${address} ${ecdsaKey}`,
        configLines: [STRICT, 'HostKeyAlgorithms +ssh-rsa'],
        expectedOutcome: 'ok',
        expectedSshStatus: 0,
      },
      {
        knownHostsText: `web ${ecdsaKey.trim()}\r\n`,
        configLines: [STRICT, 'HostKeyAlias web'],
        expectedOutcome: 'ok',
        expectedSshStatus: 0,
      },
    ];
    for (const { knownHostsText, configLines, expectedOutcome, expectedSshStatus } of cases) {
      configure(knownHostsText, ...configLines);
      const { outcome, attempts } = await diagnose();
      expect(readFileSync(knownHosts, 'utf8')).toBe(knownHostsText);
      expect([outcome, (await ssh()).status], knownHostsText).toEqual([expectedOutcome, expectedSshStatus]);
      expect(attempts.some(({ login }) => login)).toBe(!/changed|revoked|not-compared/.test(expectedOutcome));
    }
  });

  test('is verified by the system ssh when a host certificate determines the result', async (context) => {
    const [authority, otherAuthority] = await Promise.all([createKey(), createKey()]);
    const setup = `printf %s ${quote(readFileSync(authority.path, 'utf8'))} >/run/ca; chmod 600 /run/ca
      ssh-keygen -q -s /run/ca -h -I lab -n web /etc/ssh/ssh_host_ed25519_key.pub`;
    const sshdConfig = ['HostCertificate /etc/ssh/ssh_host_ed25519_key-cert.pub'];
    const { configure, diagnose, ssh } = await startServer(context, { setup, sshdConfig });
    for (const { trustedAuthority, expectedOutcome, expectedSshStatus } of [
      { trustedAuthority: authority, expectedOutcome: 'ok', expectedSshStatus: 0 },
      { trustedAuthority: otherAuthority, expectedOutcome: 'fail handshake-failed', expectedSshStatus: 255 },
    ]) {
      configure(`@cert-authority * ${trustedAuthority.publicKey}`, 'StrictHostKeyChecking yes', 'HostKeyAlias web');
      context.expect([(await diagnose()).outcome, (await ssh()).status]).toEqual([expectedOutcome, expectedSshStatus]);
    }
  });

  test('is checked against known_hosts even when --host-key pins a key of another type', async (context) => {
    const { host, address, configure, diagnose, ssh } = await startServer(context, WITH_ECDSA);
    const ecdsaKey = await host.exec('cat /etc/ssh/ssh_host_ecdsa_key.pub');
    for (const { knownKey, expectedOutcome, expectedSshStatus } of [
      { knownKey: (await createKey()).publicKey, expectedOutcome: 'fail host-key-replaced', expectedSshStatus: 255 },
      { knownKey: host.hostKey, expectedOutcome: 'ok', expectedSshStatus: 0 },
    ]) {
      configure(`${address} ${knownKey}\n`);
      context
        .expect([(await diagnose('--host-key', ecdsaKey)).outcome, (await ssh()).status])
        .toEqual([expectedOutcome, expectedSshStatus]);
    }
  });

  test('fails a correct Ed25519 pin for Terraform, which negotiates ECDSA first', async (context) => {
    const { expect } = context;
    const { host, key, diagnose } = await startServer(context, WITH_ECDSA);
    const ecdsaKey = await host.exec('cat /etc/ssh/ssh_host_ecdsa_key.pub');
    expect((await diagnose('--client', 'terraform', '--host-key', host.hostKey)).outcome).toBe(
      'fail host-key-pin-passed-over',
    );
    expect((await diagnose('--host-key', key.publicKey)).outcome).toBe('fail host-key-mismatch');
    expect(await host.readSshdLog()).not.toContain('ubuntu');
    expect((await diagnose('--host-key', ecdsaKey)).outcome).toBe('ok');
  });

  test('is reported as replaced when the console output lists the new key, with a working fix', async (context) => {
    const { expect } = context;
    const { aws, host, id, key } = await startLabInstance(context);
    const { knownHosts, configure, diagnose, ssh } = createClients(host.address!, key, {
      ...aws.env,
      AWS_ACCESS_KEY_ID: 'testing',
    });
    configure(`${host.address} ${key.publicKey}\n`);
    await runLabCommand('ssh-keygen', ['-H', '-f', knownHosts]);
    aws.settings.consoleOutput[id] =
      `-----BEGIN SSH HOST KEY KEYS-----\n${host.hostKey}\n-----END SSH HOST KEY KEYS-----\n`;
    const { outcome, handshakeFindings, attempts } = await diagnose();
    expect([outcome, attempts.at(-1)!.outcome, (await ssh()).status]).toEqual([
      'fail host-key-replaced',
      'succeeded',
      255,
    ]);
    await aws.runShell(handshakeFindings[0]!.fix!.commands);
    expect((await ssh()).status).toBe(0);
  });
});
