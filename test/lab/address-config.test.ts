import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'vitest';
import { createScratchDirectory, runSshwhy } from '../support/cli.ts';
import { startHost } from './support/host.ts';
import { startLabInstance } from './support/instance.ts';

test('applies the ssh_config block of its IP address to an instance that is named by ID', async (context) => {
  const { aws, host, id, key } = await startLabInstance(context);
  const bastion = await startHost({ address: '198.51.100.249', users: { ubuntu: [key] }, isListening: false });
  context.onTestFinished(bastion.close);
  const config = join(createScratchDirectory(), 'config');
  const diagnoseWithConfig = async (blocks: string, ...args: string[]) => {
    writeFileSync(config, `${blocks}\nHost *\nIdentityFile ${key.path}\n`);
    const { json } = await runSshwhy([...args, id, '-F', config, '--json'], { env: aws.env });
    return [json.verdict, ...json.targets.map(({ symptom }: { symptom: string }) => symptom)];
  };
  const { expect } = context;
  const wrongUser = `Host ${host.address}\nUser nobody`;
  expect(await diagnoseWithConfig(wrongUser)).toEqual(['fail', 'auth']);
  expect(await diagnoseWithConfig(`Host ${id}\nUser ubuntu\n${wrongUser}`)).toEqual(['ok', 'connected']);
  expect(await diagnoseWithConfig(`Host ${host.address}\nUser ubuntu`, 'wait')).toEqual(['ok', 'connected']);
  const jump = `Host ${host.address}\nProxyJump ubuntu@${bastion.address}`;
  expect(await diagnoseWithConfig(jump)).toEqual(['fail', 'refused', null]);
  expect(await diagnoseWithConfig(jump, 'wait', '--timeout', '12s')).toEqual(['fail', 'refused', null]);
});

test('applies the ssh_config block of its IP address to a jump host, except a ProxyJump to itself', async (context) => {
  const { aws, host: bastion, id, key } = await startLabInstance(context);
  const host = await startHost({ address: '10.9.0.5', jumpHost: bastion, users: { ubuntu: [key] } });
  context.onTestFinished(host.close);
  const config = join(createScratchDirectory(), 'config');
  const diagnoseWithConfig = async (blocks: string, ...args: string[]) => {
    writeFileSync(config, `${blocks}\nHost *\nIdentityFile ${key.path}\n`);
    const { json } = await runSshwhy([...args, 'ubuntu@10.9.0.5', '-J', id, '-F', config, '--json'], { env: aws.env });
    return json.targets.map(({ symptom }: { symptom: string }) => symptom);
  };
  const { expect } = context;
  const block = `Host ${bastion.address}`;
  expect(await diagnoseWithConfig(`${block}\nUser nobody`)).toEqual(['auth', null]);
  expect(await diagnoseWithConfig(`${block}\nUser ubuntu`, 'wait')).toEqual(['connected', 'connected']);
  expect(await diagnoseWithConfig(`${block}\nProxyJump ${id}`)).toEqual(['connected', 'connected']);
});
