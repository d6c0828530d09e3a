import { expect, test } from 'vitest';
import type { Report } from '../../../../src/model/report.ts';
import { buildInstance, buildProvisioner, buildResource, CALLER, runPreflight } from '../../../support/preflight.ts';

const GROUP_IDS = '[aws_security_group.shared.id]';
const GROUP = buildResource('aws_security_group.shared', 'vpc_id = aws_subnet.front.vpc_id');

function buildRule(name: string, body: string) {
  return buildResource(
    `aws_vpc_security_group_ingress_rule.${name}`,
    `security_group_id = aws_security_group.shared.id; ip_protocol = "tcp"; from_port = 22; to_port = 22; ${body}`,
  );
}

function buildUnrelatedRules(count: number) {
  return buildRule('unrelated', `count = ${count}; cidr_ipv4 = cidrsubnet("10.9.0.0/16", 16, count.index)`);
}

function buildMembers(name: string, count: number, connection = '') {
  return buildInstance(name, `count = ${count}\n${buildProvisioner(undefined, connection)}`, GROUP_IDS);
}

function getTableRows({ targets }: Report) {
  return targets[0]!.path.find(({ layer }) => layer === 'security-group')!.tables![0]!.rows;
}

const listVerdicts = ({ targets }: Report) => targets.map(({ id, verdict }) => `${id} ${verdict}`).sort();

test('a table has the deciding rule, ten others and a count of the rest', async () => {
  const callerRule = buildRule('z_caller', `cidr_ipv4 = "${CALLER}/32"`);
  const rows = getTableRows(await runPreflight(GROUP + buildUnrelatedRules(50) + callerRule + buildMembers('web', 1)));
  expect(rows).toHaveLength(12);
  expect(rows.filter(({ deciding }) => deciding).map(({ cells }) => cells[2])).toEqual([`${CALLER}/32`]);
  expect(rows.at(-1)?.cells).toContain('40 more rules not listed');
});

test('a table is bounded when every rule is unknown', async () => {
  const rules = `variable "cidr" {}\n${buildRule('unknown', 'count = 100; cidr_ipv4 = var.cidr')}`;
  const report = await runPreflight(GROUP + rules + buildMembers('web', 1));
  expect(report.verdict).toBe('unknown');
  expect(getTableRows(report).length).toBeLessThanOrEqual(31);
});

test('the report grows linearly with one rule per instance, and has one simulated fix', async () => {
  const checkMembers = (count: number) => runPreflight(GROUP + buildUnrelatedRules(count) + buildMembers('web', count));
  const [smallReport, largeReport] = [await checkMembers(40), await checkMembers(120)];
  expect(JSON.stringify(largeReport).length).toBeLessThan(3.1 * JSON.stringify(smallReport).length);
  expect(largeReport.findings.filter(({ severity }) => severity === 'error')).toMatchObject([
    { code: 'security-group-blocks', otherTargets: { length: 119 }, fix: { verified: true } },
  ]);
});

test('members on different ports do not share a result', async () => {
  const rules = buildUnrelatedRules(40) + buildRule('caller', `cidr_ipv4 = "${CALLER}/32"`);
  const report = await runPreflight(GROUP + rules + buildMembers('a', 1) + buildMembers('b', 1, 'port = 2222'));
  expect(listVerdicts(report)).toEqual(['aws_instance.a[0] ok', 'aws_instance.b[0] fail']);
});

test('a rule is absent for every instance of the block that it depends on, and for no other', async () => {
  const rules =
    buildUnrelatedRules(40) + buildRule('late', `cidr_ipv4 = "${CALLER}/32"; depends_on = [aws_instance.b]`);
  const report = await runPreflight(GROUP + rules + buildMembers('a', 1) + buildMembers('b', 2));
  expect(listVerdicts(report)).toEqual(['aws_instance.a[0] ok', 'aws_instance.b[0] fail', 'aws_instance.b[1] fail']);
});
