import { join } from 'node:path';
import { expect, test } from 'vitest';
import { scanFleet } from '../../../src/actions/scan/index.ts';
import { createTcpPermission } from '../../../src/cli/demo/account.ts';
import type { Report } from '../../../src/model/report.ts';
import { getInstanceId, startInstanceGroup } from '../../support/instance-group.ts';

const OFFICE_RULE = createTcpPermission(22, '203.0.113.0/24');
const VPC_RULE = createTcpPermission(22, '10.0.0.0/16');

const listVerdicts = ({ targets }: Report) => targets.map(({ verdict }) => verdict);

test.each([
  { name: 'both hops are allowed', ingress: [OFFICE_RULE, VPC_RULE], expectedVerdicts: ['ok', 'ok', 'ok'] },
  { name: 'the instances block the jump host', ingress: [OFFICE_RULE], expectedVerdicts: ['ok', 'fail', 'fail'] },
  { name: 'the jump host blocks the caller', ingress: [VPC_RULE], expectedVerdicts: ['fail', 'fail', 'fail'] },
])('scan -J where $name', async ({ ingress, expectedVerdicts }) => {
  const { request, home } = await startInstanceGroup(3, { ingress });
  const scanRequest = { ...request, port: undefined, probe: false, regions: [], profiles: [], filters: [] };
  const save = join(home, 'scan.json');
  const report = await scanFleet({ ...scanRequest, jump: getInstanceId(0), save });
  expect(listVerdicts(report)).toEqual(expectedVerdicts);
  expect(report.targets.slice(1).map(({ context }) => context.host?.value)).toEqual(['10.0.1.11', '10.0.1.12']);
  const errors = report.findings.filter(({ severity }) => severity === 'error');
  expect(errors.map(({ code }) => code)).toEqual(expectedVerdicts.includes('fail') ? ['security-group-blocks'] : []);
  expect(await scanFleet({ ...scanRequest, snapshot: save })).toEqual(report);
});

test('lists a blocker at the jump host first, and does not call the jump host "your IP"', async () => {
  const { request, addInstance } = await startInstanceGroup(2, { ingress: [] });
  addInstance({ State: { Name: 'stopped' } });
  const scanRequest = { ...request, probe: false, regions: [], profiles: [], filters: [], jump: getInstanceId(0) };
  const causes = (await scanFleet(scanRequest)).findings.map(({ cause }) => cause);
  expect(causes[0]).toMatch(/^3 instances: jump host/);
  expect(causes.join()).not.toContain('your IP');
});
