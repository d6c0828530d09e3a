import { expect, test } from 'vitest';
import { prepareLiveRun } from '../../../../src/actions/diagnose/prepare.ts';

const REQUEST = { identities: [], env: {}, probe: false, timeoutMs: 30_000 };

test('rejects --var for a target that is not a Terraform address', async () => {
  const variables = [{ kind: 'var', text: 'user=ubuntu' }];
  await expect(prepareLiveRun({ ...REQUEST, target: 'web', variables })).rejects.toThrow('require a Terraform address');
});

test('accepts an empty list of variables for any target', async () => {
  const { resolvedRequest } = await prepareLiveRun({ ...REQUEST, target: 'web', variables: [] });
  expect(resolvedRequest.target).toBe('web');
});
