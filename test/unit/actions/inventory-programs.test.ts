import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { resolveInventoryTarget } from '../../../src/actions/diagnose/inventory-target.ts';
import type { LiveRequest } from '../../../src/actions/diagnose/request.ts';
import { diagnose } from '../../../src/index.ts';
import { resolveClientSettings } from '../../../src/sources/ssh/index.ts';
import { createDirectoryWithFiles } from '../../support/terraform.ts';

const INSTANCE_ID = 'i-0123456789abcdef0';
const SSM_COMMAND = `aws ssm start-session --target %h --document-name AWS-StartSSHSession --parameters portNumber=%p`;
const markerPath = join(createDirectoryWithFiles({}), 'marker');
const TOUCH = `/usr/bin/touch ${markerPath}`;

function createRequest(variables: Record<string, string>, files: Record<string, string> = {}): LiveRequest {
  const hosts = { web1: { ansible_host: '127.0.0.1', ansible_port: 1, ...variables } };
  const dir = createDirectoryWithFiles({ 'hosts.yml': JSON.stringify({ all: { hosts } }), ...files });
  const env = {
    HOME: dir,
    PATH: process.env.PATH,
    AWS_EC2_METADATA_DISABLED: 'true',
    AWS_ENDPOINT_URL: 'http://127.0.0.1:1',
    SSHWHY_IP_URL: 'http://127.0.0.1:1',
  };
  return { target: 'web1', dir, inventory: ['hosts.yml'], env, identities: [], probe: true, timeoutMs: 20_000 };
}

function createProxyRequest(command: string, host = '127.0.0.1'): LiveRequest {
  return createRequest({ ansible_host: host, ansible_ssh_common_args: `-o ProxyCommand="${command}"` });
}

test.each([
  { name: 'ProxyCommand', args: `-o ProxyCommand="${TOUCH}"` },
  { name: 'a quoted keyword', args: `-o '"ProxyCommand" ${TOUCH}'` },
  { name: 'a command after ssh -W', args: `-o ProxyCommand="ssh -W %h:%p 127.0.0.1 ; ${TOUCH}"` },
  { name: 'a nested ProxyCommand', args: `-o ProxyCommand="ssh -o 'ProxyCommand=${TOUCH}' -W %h:%p 127.0.0.1"` },
  { name: 'LocalCommand', args: `-o PermitLocalCommand=yes -o LocalCommand="${TOUCH}"` },
  { name: 'KnownHostsCommand', args: `-o KnownHostsCommand="${TOUCH}"` },
  { name: 'PKCS11Provider', args: '-I ./provider.so' },
  { name: 'SecurityKeyProvider', args: '-o SecurityKeyProvider=./provider.so' },
  { name: 'a substitution in HostName', args: `-o 'HostName="$(${TOUCH})"'` },
  { name: 'Match exec', args: '-F ssh.cfg', config: `Match host * !exec "${TOUCH}"` },
  { name: 'a ProxyCommand in a file', args: '-F ssh.cfg', config: `Host *\r\n  proxycommand=${TOUCH}\r\n` },
  { name: 'Include', args: '-F ssh.cfg', config: 'Include other.cfg' },
  {
    name: "a jump host's file",
    args: '-o ProxyCommand="ssh -F ssh.cfg -W %h:%p 127.0.0.1"',
    config: `Match exec "${TOUCH}"`,
  },
  { name: 'ssh_executable', args: '', executable: './bin/ssh' },
])('does not run $name', async ({ args, config = '', executable = 'ssh' }) => {
  const variables = { ansible_ssh_common_args: args, ansible_ssh_executable: executable };
  const { target, dir, inventory, env } = createRequest(variables, { 'ssh.cfg': config });
  const { verdict, findings } = await diagnose({ target, dir, inventory, env });
  expect(existsSync(markerPath)).toBe(false);
  expect(verdict).toBe('unknown');
  expect(findings).toMatchObject([{ code: 'ansible-setting-unknown', message: expect.stringContaining('with -F') }]);
});

test.each([{ jump: 'bastion' }, { sshConfig: 'own.cfg' }])('lets %o replace a ProxyCommand', (flags) => {
  const { inventoryHost, declared } = resolveInventoryTarget({ ...createProxyRequest(TOUCH), ...flags });
  expect(inventoryHost?.blocker).toBeUndefined();
  expect(JSON.stringify(declared)).not.toContain(markerPath);
});

test('accepts a -F file that runs nothing', () => {
  const request = createRequest({ ansible_ssh_common_args: '-F ssh.cfg' }, { 'ssh.cfg': '# ProxyCommand x\nUser a\n' });
  expect(resolveInventoryTarget(request).sshConfig).toBe(join(request.dir ?? '', 'ssh.cfg'));
});

test.each(['-W %h:%p -q admin@bastion', '-qW [%h]:%p -l admin bastion', 'admin@bastion nc %h %p'])(
  'translates ssh %s into a jump host with its own options',
  async (args) => {
    const request = resolveInventoryTarget(
      createProxyRequest(`ssh -p 2222 -i jump.pem -o StrictHostKeyChecking=no ${args}`),
    );
    expect(await resolveClientSettings(request, request.target)).toMatchObject({
      jumps: ['admin@bastion:2222'],
      proxyCommand: undefined,
    });
    expect(await resolveClientSettings(request, 'bastion', { user: 'admin', port: 2222 })).toMatchObject({
      configuredIdentities: [join(request.dir ?? '', 'jump.pem')],
      strictHostKeyChecking: 'no',
    });
  },
);

test.each([
  { command: `sh -c '${SSM_COMMAND} --region eu-west-1'`, expected: { via: 'ssm', region: 'eu-west-1' } },
  {
    command: 'aws --profile=dev ec2-instance-connect open-tunnel --instance-id %h',
    expected: { via: 'eice', profile: 'dev' },
  },
])('translates $command into a tunnel', ({ command, expected }) => {
  const request = resolveInventoryTarget(createProxyRequest(command, INSTANCE_ID));
  expect(request).toMatchObject({ target: INSTANCE_ID, ...expected });
  expect(JSON.stringify(request.declared)).not.toContain('proxycommand');
});

test('does not translate a Session Manager target that is not an instance ID', () => {
  expect(resolveInventoryTarget(createProxyRequest(SSM_COMMAND)).inventoryHost?.blocker).toBeDefined();
});
