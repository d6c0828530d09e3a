import { expect, onTestFinished, test } from 'vitest';
import type { Report } from '../../src/model/report.ts';
import { findLocalRoute } from '../../src/sources/ssh/transport/local-route.ts';
import { runSshwhy } from '../support/cli.ts';
import { startLabInstance } from './support/instance.ts';
import { runLabCommand } from './support/lab.ts';

/** Adds a bridge without ports, like docker0 while no container runs, for the duration of the test. */
async function addInterface(name: string, address: string, ...routes: string[]) {
  const commands = [`link add ${name} type bridge`, `address add ${address} dev ${name}`, `link set ${name} up`];
  await runLabCommand('ip', ['-batch', '-'], {
    stdin: [...commands, ...routes.map((route) => `route add ${route}`)].join('\n'),
  });
  onTestFinished(() => runLabCommand('ip', ['link', 'delete', name]).then(() => {}));
}

const listProblems = ({ findings }: Report) =>
  findings.filter(({ severity }) => severity !== 'note').map(({ severity, code }) => `${severity} ${code}`);

test('reports a local bridge only for addresses in its CIDR block', async () => {
  await addInterface('docker0', '172.17.0.1/16', '172.17.9.0/24 via 203.0.113.1');
  expect(await findLocalRoute('172.17.4.5')).toEqual({
    address: '172.17.4.5',
    kind: 'bridge',
    device: 'docker0',
    cidr: '172.17.0.0/16',
    isOnLink: true,
  });
  for (const address of ['172.18.4.5', '172.17.9.5', '172.17.0.1', '203.0.113.9', '2001:db8::1']) {
    expect(await findLocalRoute(address), address).toBeUndefined();
  }
  const { json } = await runSshwhy(['me@172.17.4.5', '--json', '--timeout', '5s']);
  expect(listProblems(json)).toEqual(['error local-route-captures']);
});

test("reports a local bridge whose CIDR block contains an instance's public IP", async (context) => {
  const instance = await startLabInstance(context);
  const address = instance.host.address!;
  await addInterface('br-0123456789ab', `${address.replace(/\d+$/, (last) => (last === '1' ? '2' : '1'))}/16`);
  const { json } = await instance.runSshwhy(instance.id, '-i', instance.key.path, '--json', '--timeout', '6s');
  expect(listProblems(json)).toEqual(['error local-route-captures']);
  expect(json.findings[0].message).toContain(`never reach ${instance.id}`);
});

test('reports a VPN route as a warning', async () => {
  await addInterface('tun0', '10.8.0.2/24', '198.51.100.0/24 via 10.8.0.1');
  const { json } = await runSshwhy(['me@198.51.100.4', '--json', '--timeout', '5s']);
  expect(listProblems(json)).toEqual([
    expect.stringMatching(/^error (host-un|connection-)/),
    'warning vpn-takes-address',
  ]);
});
