// Hostile and malformed text from tags, CloudTrail, flow logs and `--host-output`.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import * as fc from 'fast-check';
import { expect, onTestFinished, test } from 'vitest';
import { findConnection } from '../../../src/actions/connect/index.ts';
import { readHostOutput } from '../../../src/actions/diagnose/manual-inspection.ts';
import { planFix } from '../../../src/actions/fix/index.ts';
import { DEMO_IDS } from '../../../src/cli/demo/account.ts';
import { startDemo } from '../../../src/cli/demo/index.ts';
import { renderPlanText } from '../../../src/reporters/fix-plan.ts';
import { renderJson } from '../../../src/reporters/json.ts';
import { renderText } from '../../../src/reporters/text.ts';
import { diagnose } from '../../../src/rules/index.ts';
import { buildChangeEvents } from '../../../src/sources/aws/history/events.ts';
import { parseCallRecord } from '../../../src/sources/aws/history/record.ts';
import { parseFlowRecord, parseLogFormat } from '../../../src/sources/aws/telemetry/flow-records.ts';
import { parseHostOutput } from '../../../src/sources/host/index.ts';
import { createScratchDirectory } from '../../support/cli.ts';
import { buildPermission, buildRecord } from '../../support/cloudtrail.ts';
import { buildHealthyEvidence, NOW } from '../../support/evidence.ts';
import { assertNoCrash, generateMutations, generateSubstitutions } from '../../support/faults/fuzz.ts';
import { buildScriptOutput } from '../../support/host-inspection-demo.ts';
import { startWritableAccount } from '../../support/transaction.ts';

const HOSTILE_TEXT = 'a\x1b[2J\x9b\u202e\n::error::x\n  ProxyCommand $(>ran)';
const UNPRINTABLE = /[^\P{Cc}\n]|\p{Cf}|^\s*::error::/mu;
const HOSTILE_TAGS = ['Name', 'aws:cloudformation:stack-name', 'aws:cloudformation:logical-id', 'ManagedBy'].map(
  (Key) => ({ Key, Value: HOSTILE_TEXT }),
);

test('connect prints no part of a hostile tag in a command or a Host block', async () => {
  const demo = await startDemo('healthy');
  onTestFinished(demo.close);
  demo.account.Instances[0]!.Tags = HOSTILE_TAGS;
  const { connection } = await findConnection({ ...demo.request, target: DEMO_IDS.instance }, { isPrintOnly: true });
  expect(connection!.description).not.toMatch(UNPRINTABLE);
  expect((await connection!.formatCommand()) + (await connection!.formatConfig())).not.toContain('>ran');
});

test('the plan of fix escapes hostile names and tags', async () => {
  const { account, env } = await startWritableAccount();
  for (const resource of [...account.Instances, ...account.SecurityGroups]) resource.Tags = HOSTILE_TAGS;
  Object.assign(account.SecurityGroups[0]!, { GroupName: HOSTILE_TEXT, IpPermissions: [] });
  const request = { target: DEMO_IDS.instance, identities: [], source: '203.0.113.7', probe: false, timeoutMs: 50_000 };
  const { report } = await planFix({ ...request, env });
  expect(report.plan?.changes).toHaveLength(1);
  expect(renderPlanText(report, { color: false }) + renderJson(report)).not.toMatch(UNPRINTABLE);
});

test('a CloudTrail record with any value replaced causes no crash or unescaped text', async () => {
  const aclEntry = { networkAclId: 'acl-1', ruleNumber: 50, egress: false, ruleAction: 'deny', aclProtocol: '6' };
  const samples = Object.entries({
    RevokeSecurityGroupIngress: buildPermission('sg-1', '203.0.113.0/24'),
    CreateNetworkAclEntry: { ...aclEntry, cidrBlock: '0.0.0.0/0', portRange: { from: 22, to: 22 } },
    ReplaceRoute: { routeTableId: 'rtb-1', destinationCidrBlock: '0.0.0.0/0', gatewayId: 'igw-1' },
  }).map(([operation, request]) => JSON.stringify(buildRecord(NOW - 3_600_000, operation, request)));
  const values = [JSON.stringify(HOSTILE_TEXT), '"__proto__"', 'null', '-1', '1e999', '[[]]', '{"items":7}', '{"a":1}'];
  const records = generateSubstitutions(samples, /(?<=":)("[^"]*"|\d+|false|\{\})/g, fc.constantFrom(...values));
  await assertNoCrash(records, 300, (json) => {
    const record = parseCallRecord(json);
    if (!record) return;
    const events = buildChangeEvents([record], { completeSince: 0, interfaceIds: new Map(), subnetIds: new Map() });
    const evidence = buildHealthyEvidence((network, target) => {
      network.securityGroups.items['sg-1'].ingress = [];
      network.acls.items['acl-1'].inbound = [];
      network.routeTables.items['rtb-1'].routes.pop();
      target.history = { events, completeSince: 0 };
    });
    expect(renderText(diagnose(evidence), { color: false, verbose: true })).not.toMatch(UNPRINTABLE);
  });
});

test('a damaged flow log record yields only an IP address', async () => {
  const query = { interfaceId: 'eni-1', localAddresses: ['10.0.1.5'], port: 22, sourceAddresses: [] };
  const sample = '2 123456789012 eni-1 203.0.113.7 10.0.1.5 50000 22 6 3 180 1800000000 1800000030 REJECT OK';
  await assertNoCrash(generateMutations([sample], ['\x1b[2J', '%eth0', '::']), 500, (message) => {
    const record = parseFlowRecord({ message }, parseLogFormat(undefined), query);
    expect(record?.peerAddress ?? '::').toMatch(/^[\da-f.:]+$/);
  });
});

const HOST_OUTPUT = buildScriptOutput('ubuntu', 22);
const INSPECTION_REQUEST = { user: 'ubuntu', port: 22, fingerprints: [] };

async function parseHostFile(content: string | Buffer) {
  const path = join(createScratchDirectory(), 'host.txt');
  writeFileSync(path, content);
  return parseHostOutput(await readHostOutput(path), INSPECTION_REQUEST);
}

test.each([
  ['CRLF', HOST_OUTPUT.replaceAll('\n', '\r\n')],
  ['a BOM', `\ufeff${HOST_OUTPUT}`],
  ['UTF-16', Buffer.from(`\ufeff${HOST_OUTPUT}`, 'utf16le')],
])('--host-output gives the same result with %s', async (_, content) => {
  expect(await parseHostFile(content)).toEqual(await parseHostFile(HOST_OUTPUT));
});

test.each([
  ['empty', ''],
  ['truncated', HOST_OUTPUT.slice(0, -20)],
  ['too large', HOST_OUTPUT + ' '.repeat(2 ** 22)],
  ['for a hostile user', buildScriptOutput('a\x07\u202e', 22)],
])('--host-output is rejected if it is %s', async (_, content) => {
  const expected = { code: 'bad-host-output', message: expect.not.stringMatching(UNPRINTABLE) };
  await expect(parseHostFile(content)).rejects.toMatchObject(expected);
});
