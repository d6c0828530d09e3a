import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { waitForHost } from '../../../src/actions/wait/index.ts';
import { startSshServer } from '../../../src/cli/demo/ssh-server.ts';
import type { WaitStatus } from '../../../src/model/wait-condition.ts';
import { GROUP_NAME, getInstanceId, SHARED_NAME, startInstanceGroup } from '../../support/instance-group.ts';

const GRACE = { graceMs: 50_000 };

test.each([GROUP_NAME, SHARED_NAME])('waits for every instance of %s, and is ready once', async (target) => {
  const { request } = await startInstanceGroup(20);
  const statuses: WaitStatus[] = [];
  const { report } = await waitForHost(
    { ...request, target },
    { ...GRACE, onStatus: (status) => statuses.push(status) },
  );
  expect(report).toMatchObject({ verdict: 'ok', targets: Array(20).fill({ symptom: 'connected' }) });
  expect(statuses.filter(({ phase }) => phase === 'ready')).toEqual([{ phase: 'ready', detail: '20 of 20 ready' }]);
});

test('adds an instance that is launched during the wait, and drops one that is terminated', async () => {
  const { request, addInstance } = await startInstanceGroup(1);
  const replacedInstance = addInstance({ State: { Name: 'stopped' } });
  const onStatus = ({ detail }: WaitStatus) => {
    if (!detail.includes(getInstanceId(1)) || replacedInstance.State?.Name === 'terminated') return;
    replacedInstance.State = { Name: 'terminated' };
    addInstance();
  };
  const { report } = await waitForHost(request, { ...GRACE, onStatus });
  expect([report.verdict, ...report.targets.map(({ id }) => id)]).toEqual(['ok', getInstanceId(0), getInstanceId(2)]);
});

test('an Auto Scaling group with one instance is a group', async () => {
  const { request } = await startInstanceGroup(1);
  expect((await waitForHost(request, GRACE)).report).toMatchObject({ verdict: 'ok', group: GROUP_NAME });
});

test('fails if one instance stays blocked for the grace period', async () => {
  const { request, addInstance } = await startInstanceGroup(1);
  addInstance({ State: { Name: 'stopped' } });
  const { report } = await waitForHost(request, { graceMs: 0 });
  expect([report.verdict, ...report.targets.map(({ verdict }) => verdict)]).toEqual(['fail', 'ok', 'fail']);
});

test('retries a jump host that denies the login within the lockout limit, until it is aborted', async () => {
  const { request } = await startInstanceGroup(8, { publicIp: null });
  const bastion = await startSshServer({ users: {} });
  onTestFinished(bastion.close);
  const abortController = new AbortController();
  const onStatus = ({ phase }: WaitStatus) => phase === 'denied' && abortController.abort(new Error('stopped'));
  const jump = `admin@localhost:${bastion.port}`;
  const result = waitForHost({ ...request, jump }, { ...GRACE, onStatus, signal: abortController.signal });
  await expect(result).rejects.toThrow(/stopped|aborted/);
  // One connection may precede the lookup that finds the group.
  expect(bastion.log.connections).toBeLessThanOrEqual(2);
});

test('loads the credentials once for the lookup and the wait of the group', async () => {
  const { request, home } = await startInstanceGroup(2);
  const [logPath, scriptPath, configPath] = ['calls.log', 'credentials.sh', 'process-config'].map((name) =>
    join(home, name),
  );
  const credentials = JSON.stringify({ Version: 1, AccessKeyId: 'process', SecretAccessKey: 'secret' });
  writeFileSync(scriptPath!, `echo called >> ${logPath}\necho '${credentials}'\n`);
  writeFileSync(configPath!, `[profile vault]\ncredential_process = /bin/sh ${scriptPath}\n`);
  const env = { ...request.env, AWS_CONFIG_FILE: configPath };
  expect((await waitForHost({ ...request, profile: 'vault', env }, GRACE)).report.verdict).toBe('ok');
  expect(readFileSync(logPath!, 'utf8')).toBe('called\n');
});
