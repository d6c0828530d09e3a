import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { copyFileSync, existsSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { connect, createServer } from 'node:net';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import {
  buildAccount,
  CONNECT_ENDPOINT,
  createTcpPermission,
  DEMO_IDS,
  type DemoAccount,
  PRIVATE_IP,
  REGION,
} from '../../src/cli/demo/account.ts';
import { addBastion, BASTION_IDS } from '../../src/cli/demo/bastion.ts';
import { startEc2Endpoint } from '../../src/cli/demo/ec2-endpoint.ts';
import { listenOnLoopback } from '../../src/cli/demo/loopback.ts';
import { buildIsolatedEnv, createScratchDirectory, LAUNCHER_PATH, runSshwhy } from '../support/cli.ts';
import { startConnectEndpoint, startKeyPushApi } from '../support/tunnels.ts';
import { type LabHost, startHost } from './support/host.ts';
import { createKey, type LabKey, runLabCommand, tryLabCommand } from './support/lab.ts';

const PUBLIC_IP = '198.51.100.81';
const PUSHED_KEY_OPTIONS = {
  setup: 'mkdir -m 755 /run/pushed',
  sshdConfig: ['AuthorizedKeysCommand /usr/bin/cat /run/pushed/%u', 'AuthorizedKeysCommandUser root'],
};
const PRINT_LOGIN = ['--', 'echo $USER', "$(echo $SSH_CONNECTION | cut -d' ' -f3)"];
let key: LabKey;
/** The instance of a direct connection, or else the bastion. */
let publicHost: LabHost;
let privateHost: LabHost;

beforeAll(async () => {
  key = await createKey();
  publicHost = await startHost({
    address: PUBLIC_IP,
    users: { ubuntu: [key], 'ec2-user': [key], other: [] },
    ...PUSHED_KEY_OPTIONS,
  });
  privateHost = await startHost({
    address: PRIVATE_IP,
    users: { ubuntu: [key] },
    jumpHost: publicHost,
    ...PUSHED_KEY_OPTIONS,
  });
});
afterAll(async () => {
  await privateHost.close();
  await publicHost.close();
});

function buildKeyedAccount(options: Parameters<typeof buildAccount>[0] = {}) {
  return buildAccount({
    publicIp: PUBLIC_IP,
    key: { publicKey: key.publicKey, privateKey: '', awsFingerprint: '' },
    ...options,
  });
}

/** The bastion runs Amazon Linux, so its user differs from the instance's. */
function buildBastionAccount(options: Parameters<typeof buildAccount>[0] = {}) {
  const account = addBastion(
    buildKeyedAccount({ publicIp: null, ingress: [createTcpPermission(22, '10.0.0.0/16')], ...options }),
    22,
  );
  const bastion = account.Instances.find(({ InstanceId }) => InstanceId === BASTION_IDS.instance)!;
  bastion.PublicIpAddress = PUBLIC_IP;
  for (const nic of [bastion.NetworkInterfaces![0]!, account.NetworkInterfaces.at(-1)!]) {
    for (const { Association } of [nic, ...nic.PrivateIpAddresses!]) Association!.PublicIp = PUBLIC_IP;
  }
  const ImageId = 'ami-0000000000000a002';
  account.Images.push({
    ImageId,
    Name: 'al2023-ami-2023.6.20250115.0-kernel-6.1-x86_64',
    OwnerId: '137112412989',
    State: 'available',
  });
  bastion.ImageId = ImageId;
  return account;
}

async function startClient(account: DemoAccount, configLines: string[] = [], extraEnv: Record<string, string> = {}) {
  const ec2 = await startEc2Endpoint({ regions: { [REGION]: account } });
  onTestFinished(ec2.close);
  const home = createScratchDirectory();
  const knownHostsPath = join(home, 'known_hosts');
  const configPath = join(home, '.ssh/config');
  mkdirSync(join(home, '.ssh'));
  const commonLines = [
    'Host *',
    'StrictHostKeyChecking accept-new',
    'HashKnownHosts no',
    `UserKnownHostsFile ${knownHostsPath}`,
  ];
  writeFileSync(configPath, [...configLines, ...commonLines, ''].join('\n'));
  const env = { ...ec2.env, HOME: home, TMPDIR: createScratchDirectory(), SSHWHY_IP_URL: ec2.ipUrl, ...extraEnv };
  const runConnect = (args: string[], stdin?: string) => runSshwhy(['connect', ...args], { env, stdin });
  return { env, home, configPath, knownHostsPath, runConnect };
}

test("passes stdin, stdout and the exit code through, as the AMI's user", async () => {
  const { runConnect } = await startClient(buildKeyedAccount());
  const result = await runConnect(['web-1', '-i', key.path, '--', 'cat;', 'echo', '-n', '$USER;', 'exit 7'], 'input\n');
  expect(result).toMatchObject({ status: 7, stdout: 'input\nubuntu' });
  expect(result.stderr.split('\n').filter((line) => line.startsWith('sshwhy'))).toEqual([
    `sshwhy: connecting to ubuntu@${DEMO_IDS.instance} (${PUBLIC_IP}) with ${key.path}, directly`,
  ]);
});

test("replaces ssh_config's wrong user, but not an explicit one", async () => {
  const { runConnect } = await startClient(buildKeyedAccount(), ['User other']);
  expect((await runConnect(['web-1', '-i', key.path, ...PRINT_LOGIN])).stdout).toBe(`ubuntu ${PUBLIC_IP}\n`);
  const result = await runConnect(['other@web-1', '-i', key.path, ...PRINT_LOGIN]);
  expect(result).toMatchObject({ status: 255, stdout: '' });
  expect(result.stderr).toContain(`Next: sshwhy connect -l ubuntu -i ${key.path} web-1`);
});

test.each(['web-1', DEMO_IDS.instance, PRIVATE_IP])(
  'finds the bastion of %s, and gives it the -i key and its own user',
  async (target) => {
    const { runConnect, knownHostsPath } = await startClient(buildBastionAccount());
    const { stdout, stderr } = await runConnect([target, '-i', key.path, ...PRINT_LOGIN]);
    expect(stdout, stderr).toBe(`ubuntu ${PRIVATE_IP}\n`);
    expect(stderr).toContain(`through ec2-user@${BASTION_IDS.instance}`);
    expect(readFileSync(knownHostsPath, 'utf8').match(/^\S+/gm)).toEqual([PUBLIC_IP, PRIVATE_IP]);
  },
);

test("takes ssh_config's ProxyJump", async () => {
  const configLines = [
    'Host app',
    `HostName ${PRIVATE_IP}`,
    `ProxyJump ubuntu@${PUBLIC_IP}`,
    'Host *',
    `IdentityFile ${key.path}`,
  ];
  const { stdout, stderr } = await (await startClient(buildBastionAccount(), configLines)).runConnect([
    'app',
    ...PRINT_LOGIN,
  ]);
  expect(stdout, stderr).toBe(`ubuntu ${PRIVATE_IP}\n`);
  expect(stderr).toContain(`through ubuntu@${BASTION_IDS.instance}`);
});

test("connects directly if ssh_config's ProxyCommand fails", async () => {
  const { runConnect } = await startClient(buildKeyedAccount(), ['ProxyCommand false']);
  const { stdout, stderr } = await runConnect(['web-1', '-i', key.path, ...PRINT_LOGIN]);
  expect(stdout, stderr).toBe(`ubuntu ${PUBLIC_IP}\n`);
});

test.each([{ flags: ['--via', 'eice'] }, { flags: ['-J', 'none'] }])(
  'tries no other path than that of $flags',
  async ({ flags }) => {
    const { runConnect } = await startClient(buildBastionAccount());
    expect(await runConnect(['web-1', '-i', key.path, ...flags, ...PRINT_LOGIN])).toMatchObject({
      status: 255,
      stdout: '',
    });
  },
);

/** Creates a stand-in for the AWS CLI that records its arguments and relays stdin and stdout to sshd. */
function createTunnelCommands() {
  const directory = createScratchDirectory();
  const relay = `const socket = require('net').connect(22, '${PUBLIC_IP}'); process.stdin.pipe(socket).pipe(process.stdout); socket.on('close', () => process.exit())`;
  for (const name of ['aws', 'session-manager-plugin']) {
    writeFileSync(
      join(directory, name),
      `#!/bin/sh\necho "$@" >${directory}/arguments\nexec ${process.execPath} -e "${relay}"\n`,
      { mode: 0o755 },
    );
  }
  return {
    PATH: `${directory}:${process.env.PATH}`,
    readArguments: () => readFileSync(join(directory, 'arguments'), 'utf8'),
  };
}

test('finds Session Manager, and records the host key under the instance ID', async () => {
  const account = buildKeyedAccount({ publicIp: null });
  account.InstanceInformationList.push({
    InstanceId: DEMO_IDS.instance,
    PingStatus: 'Online',
    AgentVersion: '3.3.0.0',
  });
  const { PATH, readArguments } = createTunnelCommands();
  const { env, knownHostsPath } = await startClient(account, [], { PATH });
  const { stdout, stderr } = await runSshwhy(['connect', 'web-1', '-i', key.path, ...PRINT_LOGIN], {
    env: { ...env, AWS_ENDPOINT_URL_SSM: env.SSHWHY_IP_URL.replace(/\/\w*$/, '') },
  });
  expect(stdout, stderr).toBe(`ubuntu ${PUBLIC_IP}\n`);
  expect(readArguments()).toContain(`ssm start-session --target ${DEMO_IDS.instance}`);
  expect(readFileSync(knownHostsPath, 'utf8')).toContain(`${DEMO_IDS.instance} `);
});

test('finds an Instance Connect Endpoint', async () => {
  const relay = await listenOnLoopback(
    createServer((socket) => {
      const upstream = socket.pipe(connect(22, PUBLIC_IP));
      upstream
        .on('error', () => socket.destroy())
        .pipe(socket)
        .on('error', () => upstream.destroy());
    }),
  );
  const endpoint = await startConnectEndpoint('secret', relay.port);
  for (const { close } of [relay, endpoint]) onTestFinished(close);
  const connectEndpoints = [{ ...CONNECT_ENDPOINT, DnsName: endpoint.host }];
  const account = buildKeyedAccount({
    publicIp: null,
    connectEndpoints,
    ingress: [createTcpPermission(22, '10.0.0.0/16')],
  });
  const { PATH, readArguments } = createTunnelCommands();
  const { runConnect } = await startClient(account, [], {
    PATH,
    AWS_CA_BUNDLE: endpoint.caBundle,
    AWS_SECRET_ACCESS_KEY: 'secret',
  });
  const { stdout, stderr } = await runConnect(['web-1', '-i', key.path, ...PRINT_LOGIN]);
  expect(stdout, stderr).toBe(`ubuntu ${PUBLIC_IP}\n`);
  expect(readArguments()).toContain(`--instance-connect-endpoint-id ${CONNECT_ENDPOINT.InstanceConnectEndpointId}`);
});

test.each([
  { name: 'web-1', expectedAlias: 'web-1' },
  { name: 'a b$(touch injected)\nProxyCommand touch injected', expectedAlias: DEMO_IDS.instance },
])(
  'prints a command and a Host block that ssh and scp run, for the Name tag $name',
  async ({ name, expectedAlias }) => {
    const account = buildBastionAccount();
    for (const instance of account.Instances)
      instance.Tags = [{ Key: 'Name', Value: instance.InstanceId === DEMO_IDS.instance ? name : `bastion ${name}` }];
    const { runConnect, home, configPath } = await startClient(account);
    const keyPath = join(home, `it's "100%" key`);
    copyFileSync(key.path, keyPath);
    const target = name.includes('\n') ? name.split('\n')[0]! : name;
    account.Instances.find(({ InstanceId }) => InstanceId === DEMO_IDS.instance)!.Tags![0]!.Value = target;
    const command = await runConnect([target, '-i', keyPath, '--print', ...PRINT_LOGIN]);
    expect(await runLabCommand('sh', ['-c', command.stdout], { cwd: home }), command.stderr).toBe(
      `ubuntu ${PRIVATE_IP}\n`,
    );

    const { stdout: block } = await runConnect([target, '-i', keyPath, '--print-config']);
    writeFileSync(configPath, block + readFileSync(configPath, 'utf8'));
    await runLabCommand('scp', ['-F', configPath, `${expectedAlias}:/etc/ssh/ssh_host_ed25519_key.pub`, 'copy'], {
      cwd: home,
    });
    expect(readFileSync(join(home, 'copy'), 'utf8').trim()).toBe(privateHost.hostKey);
    expect(existsSync(join(home, 'injected'))).toBe(false);
  },
);

test('logs in to the bastion and the instance without a key, and leaves no file after SIGKILL', async () => {
  const api = await startKeyPushApi(async ({ InstanceId, InstanceOSUser, SSHPublicKey }) => {
    await (InstanceId === DEMO_IDS.instance ? privateHost : publicHost).exec(
      `echo '${SSHPublicKey}' >/run/pushed/${InstanceOSUser}`,
    );
    return undefined;
  });
  onTestFinished(api.close);
  const { env, runConnect } = await startClient(buildBastionAccount(), [], api.env);
  const failure = await runConnect(['web-1']);
  expect(failure.stderr).toContain('Next: sshwhy connect --instance-connect web-1');
  expect(failure.stderr).toContain('`sshwhy connect --instance-connect` logs in without a key');
  expect(api.pushes).toEqual([]);

  const args = [LAUNCHER_PATH, 'connect', 'web-1', '--instance-connect', '--', 'echo $USER; cat'];
  const child = spawn(process.execPath, args, { env: buildIsolatedEnv(env), stdio: ['pipe', 'pipe', 'inherit'] });
  const [output] = await Promise.race([once(child.stdout, 'data'), once(child, 'exit')]);
  child.kill('SIGKILL');
  child.stdin.end();
  expect(String(output)).toBe('ubuntu\n');
  expect(readdirSync(env.TMPDIR).filter((name) => /^sshwhy-\w{6}$/.test(name))).toEqual([]);
});

test('selects the matching key among more agent keys than MaxAuthTries allows', async () => {
  const SSH_AUTH_SOCK = join(createScratchDirectory(), 'agent');
  const agent = spawn('ssh-agent', ['-D', '-a', SSH_AUTH_SOCK]);
  onTestFinished(() => void agent.kill());
  await once(agent.stdout, 'data');
  const otherKeys = await Promise.all(Array.from({ length: 7 }, () => createKey()));
  await runLabCommand(
    'ssh-add',
    [...otherKeys, key].map(({ path }) => path),
    { env: { SSH_AUTH_SOCK } },
  );
  const { runConnect } = await startClient(buildKeyedAccount(), [], { SSH_AUTH_SOCK });
  const { stdout, stderr } = await runConnect(['web-1', ...PRINT_LOGIN]);
  expect(stdout, stderr).toBe(`ubuntu ${PUBLIC_IP}\n`);
});

test.each([
  { answer: 'yes', expectedStatus: 0 },
  { answer: 'no', expectedStatus: 255 },
])('lets ssh ask about each unknown host key, and honors "$answer"', async ({ answer, expectedStatus }) => {
  const directory = createScratchDirectory();
  const SSH_ASKPASS = join(directory, 'askpass');
  writeFileSync(SSH_ASKPASS, `#!/bin/sh\necho "$1" >>${directory}/questions\necho ${answer}\n`, { mode: 0o755 });
  const { runConnect } = await startClient(buildBastionAccount(), ['StrictHostKeyChecking ask'], {
    SSH_ASKPASS,
    SSH_ASKPASS_REQUIRE: 'force',
  });
  expect((await runConnect(['web-1', '-i', key.path, '--', 'true'])).status).toBe(expectedStatus);
  expect(readFileSync(join(directory, 'questions'), 'utf8').match(/authenticity/g)).toHaveLength(
    answer === 'yes' ? 2 : 1,
  );
});

test('leaves the passphrase of an encrypted key to ssh', async () => {
  const directory = createScratchDirectory();
  const [keyPath, SSH_ASKPASS] = [join(directory, 'key'), join(directory, 'askpass')];
  copyFileSync(key.path, keyPath);
  await tryLabCommand('ssh-keygen', ['-p', '-P', '', '-N', 'passphrase', '-f', keyPath]);
  writeFileSync(SSH_ASKPASS, '#!/bin/sh\necho passphrase\n', { mode: 0o755 });
  const { runConnect } = await startClient(buildBastionAccount(), [], { SSH_ASKPASS, SSH_ASKPASS_REQUIRE: 'force' });
  const { stdout, stderr } = await runConnect(['web-1', '-i', keyPath, ...PRINT_LOGIN]);
  expect(stdout, stderr).toBe(`ubuntu ${PRIVATE_IP}\n`);
});

test('does not log in to a host whose key has changed', async () => {
  const { runConnect, knownHostsPath } = await startClient(buildKeyedAccount());
  writeFileSync(knownHostsPath, `${PUBLIC_IP} ${privateHost.hostKey}\n`);
  const result = await runConnect(['web-1', '-i', key.path, ...PRINT_LOGIN]);
  expect(result).toMatchObject({ status: 255, stdout: '', stderr: expect.stringContaining('host-key-changed') });
});

test('prints the diagnosis on stderr and names `sshwhy fix` if a security group blocks the only path', async () => {
  const host = await startHost({ address: '198.51.100.82' });
  onTestFinished(host.close);
  await host.loadNftRules('table inet lab { chain in { type filter hook input priority 0; tcp dport 22 drop; }; }');
  const { runConnect } = await startClient(buildKeyedAccount({ publicIp: host.address, ingress: [] }));
  const result = await runConnect(['web-1', '-i', key.path]);
  expect(result).toMatchObject({ status: 255, stdout: '', stderr: expect.stringContaining('security-group-blocks') });
  expect(result.stderr.match(/Next.*/g)).toEqual([`Next: sshwhy fix -i ${key.path} web-1`]);
});

test('names --inspect-host, and no other step, if the host rejects the correct key', async () => {
  const host = await startHost({ address: '198.51.100.83', users: { ubuntu: [key] }, sshdConfig: ['AllowUsers x'] });
  onTestFinished(host.close);
  const { runConnect } = await startClient(buildKeyedAccount({ publicIp: host.address }));
  const { stderr } = await runConnect(['web-1', '-i', key.path]);
  expect(stderr.match(/Next.*/g)).toEqual([expect.stringMatching(/^Next: sshwhy --inspect-host /)]);
});

test('logs in with the command that the diagnosis of a private instance names', async () => {
  const { env } = await startClient(buildBastionAccount());
  const { stdout } = await runSshwhy(['web-1', '-i', key.path], { env });
  const args = /^Next: sshwhy (connect .+)$/m.exec(stdout)![1]!.split(' ');
  expect((await runSshwhy([...args, ...PRINT_LOGIN], { env })).stdout).toBe(`ubuntu ${PRIVATE_IP}\n`);
});

test('uses the key of a Terraform connection block, which has no file', async () => {
  const cwd = createScratchDirectory();
  const attributes = { id: DEMO_IDS.instance, public_ip: PUBLIC_IP };
  const resource = { mode: 'managed', type: 'aws_instance', name: 'web', instances: [{ attributes }] };
  writeFileSync(join(cwd, 'terraform.tfstate'), JSON.stringify({ version: 4, resources: [resource] }));
  writeFileSync(
    join(cwd, 'main.tf'),
    `resource "aws_instance" "web" {
      connection {
        host        = self.public_ip
        user        = "ubuntu"
        private_key = ${JSON.stringify(readFileSync(key.path, 'utf8').trim())}
      }
      provisioner "remote-exec" { inline = ["true"] }
    }`,
  );
  const { env } = await startClient(buildKeyedAccount());
  const { stdout, stderr } = await runSshwhy(['connect', 'aws_instance.web', ...PRINT_LOGIN], { env, cwd });
  expect(stdout, stderr).toBe(`ubuntu ${PUBLIC_IP}\n`);
});

test('logs in to a host outside AWS, without credentials', async () => {
  const { env } = await startClient(buildAccount());
  const args = ['connect', `ubuntu@${PUBLIC_IP}`, '-i', key.path, ...PRINT_LOGIN];
  const { stdout, stderr } = await runSshwhy(args, {
    env: { ...env, AWS_ACCESS_KEY_ID: undefined, AWS_SECRET_ACCESS_KEY: undefined },
  });
  expect(stdout, stderr).toBe(`ubuntu ${PUBLIC_IP}\n`);
});

test.each([
  { name: 'AWS blocks', allowedCidr: '10.0.0.0/16' },
  { name: "only the host's firewall blocks", allowedCidr: '0.0.0.0/0' },
])('takes the bastion if $name the public IP', async ({ allowedCidr }) => {
  const host = await startHost({ address: '198.51.100.83' });
  onTestFinished(host.close);
  await host.loadNftRules('table inet lab { chain in { type filter hook input priority 0; tcp dport 22 drop; }; }');
  const account = buildBastionAccount({ publicIp: host.address, ingress: [createTcpPermission(22, allowedCidr)] });
  const { stdout, stderr } = await (await startClient(account)).runConnect(['web-1', '-i', key.path, ...PRINT_LOGIN]);
  expect(stdout, stderr).toBe(`ubuntu ${PRIVATE_IP}\n`);
});

test('keeps the user and key of an alias whose HostName is unreachable', async () => {
  const configLines = ['Host app', `HostName ${DEMO_IDS.instance}`, 'User ubuntu', `IdentityFile ${key.path}`];
  const { runConnect } = await startClient(buildBastionAccount(), configLines);
  const { stdout, stderr } = await runConnect(['app', ...PRINT_LOGIN]);
  expect(stdout, stderr).toBe(`ubuntu ${PRIVATE_IP}\n`);
});

test("retries a bastion that rejects ssh_config's user", async () => {
  const { runConnect } = await startClient(buildBastionAccount(), ['User other']);
  const { stdout, stderr } = await runConnect(['ubuntu@web-1', '-i', key.path, ...PRINT_LOGIN]);
  expect(stdout, stderr).toBe(`ubuntu ${PRIVATE_IP}\n`);
});
