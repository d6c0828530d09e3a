import { expect, test, vi } from 'vitest';
import { buildAccount, DEMO_IDS, REGION } from '../../../src/cli/demo/account.ts';
import { ResourceLookup } from '../../../src/sources/aws/collect/resource-lookup.ts';
import { startFakeAws } from '../../support/fake-aws.ts';

test.each([DEMO_IDS.instance, 'web-1'])('the lookup of %s includes hidden managed instances', async (target) => {
  const { findTarget, calls } = await startFakeAws();
  await (await findTarget(target)).collect();
  const actions = calls.filter(({ params }) => params.get('IncludeManagedResources') === 'true');
  expect(actions.map(({ params }) => params.get('Action'))).toEqual(['DescribeInstances', 'DescribeInstanceStatus']);
});

test("an instance's AMI keeps its owner alias", async () => {
  const account = buildAccount();
  account.Images[0]!.ImageOwnerAlias = 'amazon';
  const { findTarget } = await startFakeAws({ regions: { [REGION]: account } });
  const { instances } = await (await findTarget(DEMO_IDS.instance)).collect();
  expect(instances.items[DEMO_IDS.instance].image.ownerAlias).toBe('amazon');
});

test.each([
  { remainingMs: 120_000, expectedTimeoutMs: 115_000 },
  { remainingMs: 10_000, expectedTimeoutMs: 8000 },
])('an AMI search gets $expectedTimeoutMs of $remainingMs ms', async ({ remainingMs, expectedTimeoutMs }) => {
  using _clock = vi.spyOn(Date, 'now').mockReturnValue(0);
  const call = vi.fn().mockResolvedValue({});
  await new ResourceLookup({ deadline: remainingMs, call } as any, REGION).searchImages({ Owners: ['amazon'] });
  expect(call).toHaveBeenCalledWith(REGION, 'DescribeImages', { Owners: ['amazon'] }, { timeoutMs: expectedTimeoutMs });
});
