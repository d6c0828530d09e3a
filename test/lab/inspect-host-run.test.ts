import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'vitest';
import { createScratchDirectory, runSshwhy } from '../support/cli.ts';
import { startLabInstance } from './support/instance.ts';

test('runs the script once through Run Command, and replays the saved result', async (context) => {
  const { expect } = context;
  const instance = await startLabInstance(context, { hasSsmAgent: true, host: { setup: 'chmod 777 /home/ubuntu' } });
  const path = join(createScratchDirectory(), 'evidence.json');
  const live = await instance.runSshwhy('web', '-i', instance.key.path, '--inspect-host', '--save', path, '--json');
  expect(instance.aws.ssm.sentCommands).toHaveLength(1);
  expect(live.stdout).not.toContain('host-not-inspected');
  expect(live.json.verdict).toBe('fail');
  expect((await runSshwhy(['--snapshot', path, '--json'])).json.findings).toEqual(live.json.findings);
});

test('prints the script without AWS, and accepts its output only from the same instance', async (context) => {
  const { expect } = context;
  const { id, key, host, runSshwhy: runWithAws } = await startLabInstance(context);
  const printed = await runSshwhy([`ubuntu@${id}`, '-i', key.path, '--inspect-host', '--print']);
  expect(printed).toMatchObject({ status: 0, stderr: '' });
  const path = join(createScratchDirectory(), 'host.txt');
  const diagnoseAs = async (hostId: string) => {
    await host.exec(`mkdir -p /run/cloud-init; echo ${hostId} >/run/cloud-init/.instance-id`);
    writeFileSync(path, (await host.exec(printed.stdout)).replaceAll('\n', '\r\n'));
    return (await runWithAws(id, '-i', key.path, '--host-output', path, '--json')).json;
  };
  expect((await diagnoseAs(id)).verdict).toBe('ok');
  expect((await diagnoseAs('i-0fffffffffffffff0')).error.code).toBe('bad-host-output');
});
