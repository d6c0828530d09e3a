import { join } from 'node:path';
import { expect, test } from 'vitest';
import { scanFleet } from '../../../src/actions/scan/index.ts';
import { buildAccount, REGION } from '../../../src/cli/demo/account.ts';
import { Ec2ApiError } from '../../../src/cli/demo/ec2-query.ts';
import { authorizeRules } from '../../../src/cli/demo/ec2-rules.ts';
import { buildRuleTags, formatRuleDescription } from '../../../src/model/addition.ts';
import { buildIsolatedEnv, createScratchDirectory } from '../../support/cli.ts';
import { startFakeAws } from '../../support/fake-aws.ts';

const PAST = Date.UTC(2020, 0, 1);
const FUTURE = Date.UTC(2999, 0, 1);
const TAG_OPERATION = 'DescribeSecurityGroupRules';

/** Scans an account with one rule from `fix`, whose description and tags have the given expiry. */
async function scanWithRule(descriptionExpiry?: number, tagExpiry?: number, deniedAction?: string) {
  const account = buildAccount({});
  const GroupId = account.Instances[0]!.NetworkInterfaces![0]!.Groups![0]!.GroupId;
  const Description = formatRuleDescription({ user: 'ci', expiresAt: descriptionExpiry });
  const permission = {
    IpProtocol: 'tcp',
    FromPort: 22,
    ToPort: 22,
    IpRanges: [{ CidrIp: '192.0.2.9/32', Description }],
  };
  const Tags = buildRuleTags({ user: 'ci', expiresAt: tagExpiry });
  const TagSpecifications = [{ ResourceType: 'security-group-rule' as const, Tags }];
  authorizeRules(account, { GroupId, IpPermissions: [permission], TagSpecifications }, false);
  const aws = await startFakeAws({
    regions: { [REGION]: account },
    intercept: ({ action }) =>
      action === deniedAction ? new Ec2ApiError('UnauthorizedOperation', 'No', 403) : undefined,
  });
  const request = {
    ...{ regions: [REGION], profiles: [], filters: [], identities: [], probe: false, timeoutMs: 20_000 },
    ...{ source: '192.0.2.9', env: buildIsolatedEnv(aws.env) },
  };
  const save = join(createScratchDirectory(), 'fleet.json');
  const report = await scanFleet({ ...request, save });
  return {
    report,
    finding: report.findings.find(({ code }) => code === 'expired-rule'),
    tagCallCount: aws.calls.filter(({ action }) => action === TAG_OPERATION).length,
    replayScan: () => scanFleet({ ...request, snapshot: save }),
  };
}

test('reports an expired rule, also from saved evidence, without changing the verdict', async () => {
  const { report, finding, tagCallCount, replayScan } = await scanWithRule(PAST, PAST);
  expect([report.verdict, tagCallCount]).toEqual(['ok', 1]);
  expect(finding).toMatchObject({
    severity: 'warning',
    message: expect.stringContaining('for 192.0.2.9/32, added by ci until 2020-01-01T00:00:00Z'),
    fix: { commands: [`sshwhy undo --expired --region ${REGION}`] },
  });
  expect((await replayScan()).findings).toContainEqual(finding);
});

test.each([
  { name: 'permanent', descriptionExpiry: undefined, tagExpiry: undefined, expectedCallCount: 0 },
  { name: 'not yet expired', descriptionExpiry: FUTURE, tagExpiry: FUTURE, expectedCallCount: 0 },
  { name: 'renewed', descriptionExpiry: PAST, tagExpiry: FUTURE, expectedCallCount: 1 },
  { name: 'made permanent', descriptionExpiry: PAST, tagExpiry: undefined, expectedCallCount: 1 },
])('does not report a rule that is $name', async ({ descriptionExpiry, tagExpiry, expectedCallCount }) => {
  const { finding, tagCallCount } = await scanWithRule(descriptionExpiry, tagExpiry);
  expect([finding, tagCallCount]).toEqual([undefined, expectedCallCount]);
});

test('reports a note if the tags cannot be read', async () => {
  const { report, finding } = await scanWithRule(PAST, FUTURE, TAG_OPERATION);
  expect(report.verdict).toBe('ok');
  expect(finding).toMatchObject({ severity: 'note', message: expect.stringContaining(TAG_OPERATION) });
});
