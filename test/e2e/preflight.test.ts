import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { expect, onTestFinished, test } from 'vitest';
import { runSshwhy } from '../support/cli.ts';
import { buildInstance, buildProvisioner, CALLER, createPreflightDirectory } from '../support/preflight.ts';

const WEB_INSTANCE_HCL = buildInstance('web', buildProvisioner());
const OFFLINE_ARGS = ['preflight', '--offline', '--source', CALLER];

/** Starts an IP address service that responds with the caller's IP and counts connections. */
async function startAddressService() {
  const server = createServer((_, response) => response.end(CALLER)).listen(0, '127.0.0.1');
  await once(server, 'listening');
  onTestFinished(() => void server.close());
  const service = { url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`, connections: 0 };
  server.on('connection', () => service.connections++);
  return service;
}

test('checks the working directory, and reports file and line', async () => {
  const cwd = createPreflightDirectory(WEB_INSTANCE_HCL);
  expect((await runSshwhy(OFFLINE_ARGS, { cwd })).status).toBe(0);
  const { status, stdout } = await runSshwhy([...OFFLINE_ARGS, '--var', 'admitted=198.51.100.1/32'], { cwd });
  expect(status).toBe(1);
  expect(stdout).toMatch(/network\.tf:\d+/);
});

test('applies --var and --var-file in command-line order', async () => {
  const cwd = createPreflightDirectory(WEB_INSTANCE_HCL, { 'closed.tfvars': 'admitted = "198.51.100.1/32"\n' });
  const [allowFlag, blockFlag] = [`--var=admitted=${CALLER}/32`, '--var-file=closed.tfvars'];
  expect((await runSshwhy([...OFFLINE_ARGS, blockFlag, allowFlag], { cwd })).status).toBe(0);
  expect((await runSshwhy([...OFFLINE_ARGS, allowFlag, blockFlag], { cwd })).status).toBe(1);
});

test('detects the source IP, except with --offline, which opens no connection', async () => {
  const service = await startAddressService();
  const options = { cwd: createPreflightDirectory(WEB_INSTANCE_HCL), env: { SSHWHY_IP_URL: service.url } };
  const offline = await runSshwhy(['preflight', '--offline'], {
    ...options,
    env: { ...options.env, AWS_ENDPOINT_URL: service.url },
  });
  expect([offline.status, service.connections]).toEqual([3, 0]);
  const { json } = await runSshwhy(['preflight', '--json'], options);
  expect(json.targets[0].context.source.value).toBe(CALLER);
});

test.each([[[]], [['--json']]])('prints no sensitive value %j', async (format) => {
  const main = `variable "timeout" {
    default   = "swordfish"
    sensitive = true
  }
  ${buildInstance('web', buildProvisioner(undefined, 'timeout = var.timeout\npassword = "open-sesame"'))}`;
  const files = { 'override.tf': 'variable "admitted" {\n default = "198.51.100.77/32"\n sensitive = true\n}\n' };
  const { status, stdout } = await runSshwhy([...OFFLINE_ARGS, ...format], {
    cwd: createPreflightDirectory(main, files),
  });
  expect(status).toBe(1);
  expect(stdout).toContain('(sensitive)');
  expect(stdout).not.toMatch(/swordfish|open-sesame|198\.51\.100\.77/);
});

test.for([
  { args: ['nowhere'], expectedMessage: /nowhere does not exist/ },
  { args: ['main.tf'], expectedMessage: /pass its directory/ },
  { args: ['--config', '.'], expectedMessage: /--config requires a plan/ },
  { args: [], expectedMessage: /main\.tf:1/ },
])('exits 2 on invalid input: $args', async ({ args, expectedMessage }) => {
  const { status, json } = await runSshwhy([...OFFLINE_ARGS, '--json', ...args], {
    cwd: createPreflightDirectory('resource "a" "b" { x = }\n'),
  });
  expect(status).toBe(2);
  expect(json.error.message).toMatch(expectedMessage);
});
