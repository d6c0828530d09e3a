import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { diagnoseLive } from '../../../src/actions/diagnose/index.ts';
import { LOOPBACK } from '../../../src/cli/demo/loopback.ts';
import { startSshServer } from '../../../src/cli/demo/ssh-server.ts';
import { MAX_GROUP_SIZE } from '../../../src/model/group.ts';
import type { Report } from '../../../src/model/report.ts';
import { GROUP_NAME, getInstanceId, SHARED_NAME, startInstanceGroup } from '../../support/instance-group.ts';

const listVerdicts = ({ targets }: Report) => targets.map(({ verdict }) => verdict);
const listErrors = ({ findings }: Report) => findings.filter(({ severity }) => severity === 'error');

test.each([GROUP_NAME, SHARED_NAME])('%s gives one row for each instance that is not terminated', async (target) => {
  const { request, addInstance, server, countCalls } = await startInstanceGroup(3);
  addInstance({ State: { Name: 'terminated' } });
  const { report } = await diagnoseLive({ ...request, target });
  expect(report).toMatchObject({ verdict: 'ok', group: target });
  expect(report.targets.map(({ id, symptom }) => [id, symptom])).toEqual(
    [0, 1, 2].map((index) => [getInstanceId(index), 'connected']),
  );
  expect(server.log.logins).toHaveLength(3);
  expect(['DescribeSecurityGroups', 'DescribeRouteTables', 'DescribeImages'].map(countCalls)).toEqual([1, 1, 1]);
});

test('looks up a single instance with one call, and reports no group', async () => {
  const { request, countCalls } = await startInstanceGroup(1);
  const { report } = await diagnoseLive({ ...request, target: SHARED_NAME });
  expect([report.verdict, report.group, countCalls('DescribeInstances')]).toEqual(['ok', undefined, 1]);
});

test('fails if one instance fails', async () => {
  const { request, addInstance } = await startInstanceGroup(2);
  addInstance({ State: { Name: 'stopped' } });
  const { report } = await diagnoseLive(request);
  expect([report.verdict, ...listVerdicts(report)]).toEqual(['fail', 'ok', 'ok', 'fail']);
});

test('states a common cause once, with a verified fix', async () => {
  const { request, account } = await startInstanceGroup(3);
  account.SecurityGroups[0]!.IpPermissions = [];
  const { report } = await diagnoseLive({ ...request, probe: false });
  expect(listErrors(report)).toMatchObject([
    { code: 'security-group-blocks', otherTargets: [1, 2].map(getInstanceId), fix: { verified: true } },
  ]);
});

test('makes one login attempt at a jump host that denies it', async () => {
  const { request } = await startInstanceGroup(6, { publicIp: null });
  const bastion = await startSshServer({ users: {} });
  onTestFinished(bastion.close);
  const { report } = await diagnoseLive({ ...request, jump: `admin@localhost:${bastion.port}` });
  expect(bastion.log.connections).toBe(1);
  expect(listVerdicts(report)).toEqual(Array(6).fill('fail'));
  expect(listErrors(report).filter(({ layer }) => layer === 'auth')).toMatchObject([
    { message: expect.stringContaining('Jump host localhost'), otherTargets: { length: 5 } },
  ]);
});

test.each([
  { name: 'a caller that needs one instance', overrides: { allowGroup: false } },
  { name: 'a jump host', overrides: { target: getInstanceId(0), jump: GROUP_NAME, probe: false } },
  { name: '--source', overrides: { target: getInstanceId(0), source: SHARED_NAME } },
])('a group is ambiguous for $name', async ({ overrides }) => {
  const { request } = await startInstanceGroup(2);
  await expect(diagnoseLive({ ...request, ...overrides })).rejects.toMatchObject({ code: 'ambiguous-target' });
});

test('rejects a group above the size limit without connecting', async () => {
  const { request, server } = await startInstanceGroup(MAX_GROUP_SIZE + 1);
  await expect(diagnoseLive(request)).rejects.toThrow(`the limit is ${MAX_GROUP_SIZE}`);
  expect(server.log.connections).toBe(0);
});

test('runs each member with its own settings, and reports one with invalid input as unknown', async () => {
  const { request } = await startInstanceGroup(0);
  const members = [
    { label: 'valid', request: { ...request, target: `ubuntu@${LOOPBACK}` } },
    { label: 'invalid', request: { ...request, target: 'i-0123456' } },
  ];
  const { report } = await diagnoseLive({ ...request, group: { name: 'all', members } });
  expect([report.verdict, ...listVerdicts(report)]).toEqual(['unknown', 'ok', 'unknown']);
  expect(report.findings[0]).toMatchObject({ target: 'invalid', message: expect.stringContaining('instance ID') });
});

test.each([
  { target: 'web-ags', expectedEnding: `Did you mean "${GROUP_NAME}"?` },
  { target: 'wep', expectedEnding: `Did you mean "${SHARED_NAME}"?` },
  { target: 'database', expectedEnding: 'check the target and --profile.' },
])('the error for the unknown name $target ends with: $expectedEnding', async ({ target, expectedEnding }) => {
  const { request } = await startInstanceGroup(2);
  await expect(diagnoseLive({ ...request, target })).rejects.toThrow(new RegExp(`${RegExp.escape(expectedEnding)}$`));
});

test('a name whose instances are all terminated is an error', async () => {
  const { request, account } = await startInstanceGroup(2);
  for (const instance of account.Instances) instance.State = { Name: 'terminated' };
  await expect(diagnoseLive({ ...request, target: SHARED_NAME })).rejects.toMatchObject({ code: 'no-such-instance' });
});

test('runs a ProxyCommand once if its jump host denies the login', async () => {
  const { request, home } = await startInstanceGroup(5, { publicIp: null });
  const [script, log, sshConfig] = [join(home, 'proxy.sh'), join(home, 'proxy.log'), join(home, 'ssh_config')];
  writeFileSync(script, `echo "$1" >>${log}; echo 'admin@bastion: Permission denied (publickey).' >&2; exit 255`);
  writeFileSync(sshConfig, `ProxyCommand sh ${script} %h\n`);
  const { report } = await diagnoseLive({ ...request, sshConfig });
  expect(listVerdicts(report)).toEqual(Array(5).fill('fail'));
  expect(readFileSync(log, 'utf8')).toMatch(/^10\.0\.1\.\d+\n$/);
});
