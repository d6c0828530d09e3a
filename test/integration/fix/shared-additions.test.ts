import { expect, test } from 'vitest';
import { checkLive } from '../../../src/actions/diagnose/live-check.ts';
import { getHostEvidence } from '../../../src/actions/fix/plan.ts';
import { findSharedAdditions } from '../../../src/actions/fix/shared-additions.ts';
import { DEMO_IDS } from '../../../src/cli/demo/account.ts';
import { CHANGES, startWritableAccount } from '../../support/transaction.ts';

/** Starts an account that blocks port 2222 in its security group and its network ACL, and has no default route. */
async function startBlockedAccount() {
  const aws = await startWritableAccount();
  const [acl, table] = [aws.account.NetworkAcls[0]!, aws.account.RouteTables[0]!];
  acl.Entries = acl.Entries!.filter(({ Egress, RuleAction }) => Egress || RuleAction === 'deny');
  table.Routes = table.Routes!.filter(({ GatewayId }) => GatewayId === 'local');
  const collectEvidence = async () => {
    const request = {
      target: DEMO_IDS.instance,
      identities: [],
      port: 2222,
      timeoutMs: 60_000,
      probe: false,
      env: aws.env,
    };
    return getHostEvidence((await checkLive(request, {}, {})).evidence);
  };
  return { ...aws, collectEvidence };
}

const NEEDED_CHANGES = Object.values(CHANGES);

test('finds the temporary changes that the path needs, even if they were reverted after the diagnosis', async () => {
  const aws = await startBlockedAccount();
  const otherPortRule = { ...CHANGES.rule, ports: { from: 8022, to: 8022 } };
  const otherHostEntry = { ...CHANGES.acl, number: 80, cidr: '198.51.100.9/32' };
  const handle = await aws.apply([...NEEDED_CHANGES, otherPortRule, otherHostEntry]);
  const evidence = await aws.collectEvidence();
  expect((await findSharedAdditions(evidence, aws)).map(({ change }) => change)).toEqual(NEEDED_CHANGES);
  await handle.revert();
  expect((await findSharedAdditions(evidence, aws)).map(({ change }) => change)).toEqual(NEEDED_CHANGES);
});

test('ignores permanent changes', async () => {
  const aws = await startBlockedAccount();
  await aws.apply(NEEDED_CHANGES, { lifetime: 'permanent' });
  expect(await findSharedAdditions(await aws.collectEvidence(), aws)).toEqual([]);
});
