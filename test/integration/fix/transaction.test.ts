import { cpSync, mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test, vi } from 'vitest';
import { listOutstandingFixes, undoExpired, undoFix } from '../../../src/actions/fix/undo.ts';
import { DEMO_IDS } from '../../../src/cli/demo/account.ts';
import { createUnauthorizedError, Ec2ApiError } from '../../../src/cli/demo/ec2-endpoint.ts';
import { createTags, deleteTags } from '../../../src/cli/demo/ec2-rules.ts';
import {
  ALL_CHANGES,
  CALLER_CIDR,
  CHANGES,
  isWrite,
  setClockAhead,
  startWritableAccount,
  UNATTENDED,
} from '../../support/transaction.ts';

const LIFETIMES = ['permanent', 'renewed'] as const;
const CREATE_ACTIONS = ['AuthorizeSecurityGroupIngress', 'CreateNetworkAclEntry', 'CreateRoute'];
const DELETE_ACTIONS = ['RevokeSecurityGroupIngress', 'DeleteNetworkAclEntry', 'DeleteRoute'];
const FOREIGN_ACL_ENTRY = {
  RuleNumber: 90,
  Egress: false,
  Protocol: '6',
  RuleAction: 'allow',
  CidrBlock: CALLER_CIDR,
  PortRange: { From: 2222, To: 2222 },
} as const;
const FOREIGN_PERMISSION = { IpProtocol: 'tcp', FromPort: 2222, ToPort: 2222, IpRanges: [{ CidrIp: CALLER_CIDR }] };

const listOutcomes = (results: { outcome: string }[] = []) => results.map(({ outcome }) => outcome);

describe.each(LIFETIMES)('a %s fix', (lifetime) => {
  test('applies and reverts every kind of change', async () => {
    const aws = await startWritableAccount();
    const handle = await aws.apply(ALL_CHANGES, { lifetime });
    expect(handle.steps.map(({ state }) => state)).toEqual(['created', 'created', 'created']);
    expect(aws.countChanges()).toBe(3);
    expect(aws.findRule()!.Description).toMatch(/^sshwhy: added by alice at /);
    expect(aws.findRule()!.Tags!.some(({ Key }) => Key === 'sshwhy:expires-at')).toBe(lifetime === 'renewed');
    expect(listOutcomes(await handle.revert())).toEqual(['removed', 'removed', 'removed']);
    expect(aws.readContents()).toBe(aws.initialContents);
    expect(await handle.revert()).toEqual([]);
  });

  test.each([...CREATE_ACTIONS, ...DELETE_ACTIONS])('writes nothing if %s is denied', async (action) => {
    const aws = await startWritableAccount();
    aws.hooks.intercept = (call) => (call.action === action ? createUnauthorizedError(call) : undefined);
    await expect(aws.apply(ALL_CHANGES, { lifetime })).rejects.toThrow(
      `ec2:${action} was denied. Nothing was changed.`,
    );
    expect(aws.endpoint.calls.filter(isWrite)).toEqual([]);
    expect(listOutstandingFixes(aws).fixes).toEqual([]);
  });

  test('rolls back if the rule quota is full', async () => {
    const aws = await startWritableAccount();
    aws.account.RuleQuota = 0;
    await expect(aws.apply(ALL_CHANGES.toReversed(), { lifetime })).rejects.toThrow(/LimitExceeded.*quota is full/);
    expect(aws.readContents()).toBe(aws.initialContents);
  });

  test('retries every call that is throttled', async () => {
    const aws = await startWritableAccount();
    let callCount = 0;
    aws.hooks.intercept = () =>
      callCount++ % 2 ? undefined : new Ec2ApiError('RequestLimitExceeded', 'Slow down', 503);
    const handle = await aws.apply(ALL_CHANGES, { lifetime });
    expect(aws.countChanges()).toBe(3);
    await handle.revert();
    expect(aws.readContents()).toBe(aws.initialContents);
  });

  test('recognizes its own changes after a lost response', async () => {
    const aws = await startWritableAccount();
    const seenActions = new Set<string>();
    aws.hooks.afterCall = (call) => {
      if (!isWrite(call) || seenActions.has(call.action)) return;
      seenActions.add(call.action);
      throw new Error('lost response');
    };
    const handle = await aws.apply(ALL_CHANGES, { lifetime });
    expect(handle.steps.map(({ state }) => state)).toEqual(['created', 'created', 'created']);
    await handle.revert();
    expect(aws.readContents()).toBe(aws.initialContents);
  });

  test('never removes equal changes that a third party makes just before its own', async () => {
    const aws = await startWritableAccount();
    aws.hooks.intercept = (call) => {
      if (isWrite(call) && call.action === 'CreateNetworkAclEntry')
        aws.account.NetworkAcls[0]!.Entries!.push(FOREIGN_ACL_ENTRY);
      if (!isWrite(call) || call.action !== 'AuthorizeSecurityGroupIngress' || aws.findRule()) return undefined;
      aws.account.SecurityGroups[0]!.IpPermissions!.push(FOREIGN_PERMISSION);
      // The retry's duplicate error then looks like the result of a lost response.
      return new Ec2ApiError('InternalError', 'Try again', 500);
    };
    const handle = await aws.apply([CHANGES.rule, CHANGES.acl], { lifetime });
    expect(handle.steps.map(({ state }) => state)).toEqual(['preexisting', 'preexisting']);
    expect(await handle.revert()).toEqual([]);
    expect(aws.countChanges()).toBe(2);
    expect(aws.readContents()).not.toContain('sshwhy');
  });

  test.each([/^Create(Net|Route)/, /AclEntry|Route$/])(
    'leaves nothing if dry runs of %s are performed',
    async (pattern) => {
      const aws = await startWritableAccount();
      aws.hooks.intercept = ({ action, params }) => void (pattern.test(action) && params.delete('DryRun'));
      const handle = await aws.apply(ALL_CHANGES, { lifetime });
      expect(handle.steps.map(({ state }) => state)).toEqual(['created', 'created', 'created']);
      await handle.revert();
      expect(aws.readContents()).toBe(aws.initialContents);
    },
  );

  test('leaves changes alone that have been edited since', async () => {
    const aws = await startWritableAccount();
    const handle = await aws.apply(ALL_CHANGES, { lifetime });
    aws.account.SecurityGroups[0]!.IpPermissions!.at(-1)!.ToPort = 2223;
    aws.findAclEntry()!.RuleAction = 'deny';
    aws.findRoute()!.GatewayId = 'vgw-0123456789abcdef0';
    expect(listOutcomes(await handle.revert())).toEqual(['changed', 'changed', 'changed']);
    setClockAhead(3_600_000);
    expect(await undoExpired({ ...UNATTENDED, env: aws.env })).toEqual([]);
    expect(aws.countChanges()).toBe(3);
  });

  test('is undone after a stop before or after any call', { timeout: 120_000 }, async () => {
    const aws = await startWritableAccount();
    const stops: { env: typeof aws.env; restoreAccount(): void }[] = [];
    // The account and the journal at one instant are what a killed process leaves behind.
    const recordStop = (call: Parameters<typeof isWrite>[0]): undefined => {
      if (!isWrite(call) && !call.params.has('DryRun')) return;
      const env = aws.createMachineEnv();
      cpSync(aws.env.HOME, env.HOME, { recursive: true });
      stops.push({ env, restoreAccount: aws.saveAccount() });
    };
    Object.assign(aws.hooks, { intercept: recordStop, afterCall: recordStop });
    await (await aws.apply(ALL_CHANGES, { lifetime })).revert();
    Object.assign(aws.hooks, { intercept: undefined, afterCall: undefined });
    expect(stops.length).toBeGreaterThan(15);
    for (const { env, restoreAccount } of stops) {
      restoreAccount();
      await undoFix(undefined, { ...UNATTENDED, env });
      expect(aws.readContents()).toBe(aws.initialContents);
    }
    if (lifetime === 'permanent') return;
    setClockAhead(3_600_000);
    for (const { restoreAccount } of stops) {
      restoreAccount();
      await undoExpired({ ...UNATTENDED, env: aws.createMachineEnv() });
      expect(aws.readContents()).toBe(aws.initialContents);
    }
  });
});

test('writes nothing if the ACL rule number has been taken', async () => {
  const aws = await startWritableAccount();
  aws.account.NetworkAcls[0]!.Entries!.push({ ...FOREIGN_ACL_ENTRY, RuleAction: 'deny' });
  await expect(aws.apply(ALL_CHANGES)).rejects.toMatchObject({ code: 'state-changed' });
  expect(aws.endpoint.calls.filter(isWrite)).toEqual([]);
});

test('writes nothing if the journal cannot be written', async () => {
  const aws = await startWritableAccount();
  mkdirSync(join(aws.env.HOME, '.local'));
  writeFileSync(join(aws.env.HOME, '.local', 'state'), '');
  await expect(aws.apply(ALL_CHANGES)).rejects.toMatchObject({ code: 'bad-journal' });
  expect(aws.endpoint.calls.filter(isWrite)).toEqual([]);
});

test('rolls back when it is interrupted', async () => {
  const aws = await startWritableAccount();
  const controller = new AbortController();
  aws.hooks.afterCall = ({ action }) => action === 'CreateNetworkAclEntry' && controller.abort();
  await expect(aws.apply(ALL_CHANGES, { signal: controller.signal })).rejects.toMatchObject({ name: 'AbortError' });
  expect(aws.readContents()).toBe(aws.initialContents);
});

test('keeps an unanswered write in the journal, since it may take effect later', async () => {
  const aws = await startWritableAccount();
  aws.hooks.intercept = (call) =>
    isWrite(call) && call.action === 'CreateNetworkAclEntry' ? new Ec2ApiError('Unavailable', '', 503) : undefined;
  await expect(aws.apply(ALL_CHANGES)).rejects.toThrow(/may still take effect: run `sshwhy undo fix-/);
  aws.account.NetworkAcls[0]!.Entries!.push(FOREIGN_ACL_ENTRY);
  await undoFix(undefined, { ...UNATTENDED, env: aws.env });
  expect(aws.readContents()).toBe(aws.initialContents);
});

test('reverts the other changes if one is denied, and lets --expired finish at once', async () => {
  const aws = await startWritableAccount();
  const handle = await aws.apply(ALL_CHANGES);
  aws.hooks.intercept = (call) => (call.action === 'DeleteRoute' ? createUnauthorizedError(call) : undefined);
  expect(listOutcomes(await handle.revert())).toEqual(['failed', 'removed', 'removed']);
  expect(listOutstandingFixes(aws).fixes[0]!.changes.map(({ kind }) => kind)).toEqual(['add-route']);
  aws.hooks.intercept = undefined;
  setClockAhead(1000);
  expect(listOutcomes(await undoExpired({ ...UNATTENDED, env: aws.env }))).toEqual(['removed']);
  expect(aws.readContents()).toBe(aws.initialContents);
  expect(listOutstandingFixes(aws).fixes).toEqual([]);
});

test("refuses another account's credentials", async () => {
  const aws = await startWritableAccount();
  const { id } = await aws.apply(ALL_CHANGES, { lifetime: 'permanent' });
  aws.account.OwnerId = '999999999999';
  await expect(undoFix(id, { ...UNATTENDED, env: aws.env })).rejects.toMatchObject({ code: 'wrong-account' });
  expect(aws.countChanges()).toBe(3);
});

test('counts a change as removed if its group, ACL or route table has been deleted', async () => {
  const aws = await startWritableAccount();
  const handle = await aws.apply(ALL_CHANGES);
  Object.assign(aws.account, { SecurityGroups: [], NetworkAcls: [], RouteTables: [] });
  expect(listOutcomes(await handle.revert())).toEqual(['absent', 'absent', 'absent']);
});

test('reverts an ACL entry whose lease tag Terraform has deleted', async () => {
  const aws = await startWritableAccount();
  const handle = await aws.apply([CHANGES.acl]);
  deleteTags(aws.account, { Resources: [DEMO_IDS.acl] });
  expect(listOutcomes(await handle.revert())).toEqual(['removed']);
});

describe('expiry', () => {
  test('removes only the changes that have expired', async () => {
    const aws = await startWritableAccount();
    await aws.apply([CHANGES.rule], { lifetime: { durationMs: 60_000 } });
    await aws.apply([CHANGES.acl], { lifetime: { durationMs: 7_200_000 } });
    await aws.apply([CHANGES.route], { lifetime: 'permanent' });
    setClockAhead(3_600_000);
    const results = await undoExpired({ ...UNATTENDED, env: aws.createMachineEnv() });
    expect(results).toMatchObject([{ change: CHANGES.rule, outcome: 'removed' }]);
    expect(aws.countChanges()).toBe(2);
  });

  test('does not claim an equal entry after its own has expired and been removed', async () => {
    const aws = await startWritableAccount();
    const warning = Promise.withResolvers<string>();
    let isSuspended = false;
    // The first renewal after the suspension finds an entry without a lease.
    aws.hooks.afterCall = ({ action }) => {
      if (!isSuspended || action !== 'GetCallerIdentity') return;
      deleteTags(aws.account, { Resources: [DEMO_IDS.acl] });
    };
    const handle = await aws.apply([CHANGES.acl], { renewalIntervalMs: 50, onWarning: warning.resolve });
    isSuspended = true;
    setClockAhead(3_600_000);
    expect(await warning.promise).toContain('removed or edited');
    expect(await handle.revert()).toEqual([]);
    expect(aws.countChanges()).toBe(1);
  });

  test('keeps a change whose lease has an unknown format', async () => {
    const aws = await startWritableAccount();
    await aws.apply([CHANGES.acl]);
    const { Key } = aws.account.NetworkAcls[0]!.Tags!.at(-1)!;
    createTags(aws.account, { Resources: [DEMO_IDS.acl], Tags: [{ Key, Value: 'keep' }] });
    setClockAhead(3_600_000);
    expect(await undoExpired({ ...UNATTENDED, env: aws.env })).toEqual([]);
  });

  test.each([
    [60_000, 600_000],
    [7_200_000, 3_600_000],
  ])('with a duration of %i ms, is still live %i ms after startRenewal', async (durationMs, elapsedMs) => {
    const aws = await startWritableAccount();
    const handle = await aws.apply(ALL_CHANGES, { lifetime: { durationMs } });
    await handle.startRenewal();
    setClockAhead(elapsedMs);
    expect(await undoExpired({ ...UNATTENDED, env: aws.createMachineEnv() })).toEqual([]);
    await handle.revert();
    expect(aws.readContents()).toBe(aws.initialContents);
  });

  test('is extended, in the label too, while the run is alive', async () => {
    const aws = await startWritableAccount();
    const handle = await aws.apply([CHANGES.acl, CHANGES.rule], { renewalIntervalMs: 50 });
    const readExpiry = () => Date.parse(aws.findRule()!.Description!.split(' until ')[1]!);
    const firstExpiry = readExpiry();
    setClockAhead(3_600_000);
    await vi.waitFor(() => expect(readExpiry()).toBeGreaterThan(firstExpiry + 3_000_000), { timeout: 20_000 });
    await handle.revert();
    expect(aws.readContents()).toBe(aws.initialContents);
  });
});

describe('concurrent runs', () => {
  test.each([0, 1])('the last one out reverts, when run %i leaves first', async (firstIndex) => {
    const aws = await startWritableAccount();
    const handles = [await aws.apply(ALL_CHANGES), await aws.apply(ALL_CHANGES, { env: aws.createMachineEnv() })];
    expect(handles[1]!.steps.map(({ state }) => state)).toEqual(['joined', 'joined', 'joined']);
    expect(listOutcomes(await handles[firstIndex]!.revert())).toEqual(['shared', 'shared', 'shared']);
    expect(aws.countChanges()).toBe(3);
    await handles[1 - firstIndex]!.revert();
    expect(aws.readContents()).toBe(aws.initialContents);
  });

  test('runs that start and end together leave nothing', async () => {
    const aws = await startWritableAccount();
    const handles = await Promise.all([0, 1, 2].map(() => aws.apply(ALL_CHANGES)));
    expect(handles.flatMap(({ steps }) => steps).filter(({ state }) => state === 'created')).toHaveLength(3);
    expect(listOutstandingFixes(aws).fixes).toHaveLength(3);
    await Promise.all(handles.map((handle) => handle.revert()));
    expect(aws.readContents()).toBe(aws.initialContents);
  });

  test.for([CHANGES.rule, CHANGES.acl])(
    'a run that joins at any point of a revert keeps its $kind',
    { timeout: 120_000 },
    async (change) => {
      const aws = await startWritableAccount();
      // The revert starts while the joining run's call with this index is held back.
      for (let callIndex = 0; callIndex < 9; callIndex++) {
        const first = await aws.apply([change]);
        let callCount = 0;
        aws.hooks.intercept = async ({ accessKeyId }) => {
          if (accessKeyId === 'second' && callCount++ === callIndex) await first.revert();
          return undefined;
        };
        const second = await aws.apply([change], { env: { ...aws.createMachineEnv(), AWS_ACCESS_KEY_ID: 'second' } });
        aws.hooks.intercept = undefined;
        await first.revert();
        expect(aws.countChanges()).toBe(1);
        await second.revert();
        expect(aws.readContents()).toBe(aws.initialContents);
      }
    },
  );

  test.for([CHANGES.rule, CHANGES.acl])(
    'a run waits for a delete that is in flight, and creates its $kind again',
    async (change) => {
      const aws = await startWritableAccount();
      const first = await aws.apply([change]);
      const secondRun = Promise.withResolvers<Awaited<typeof first>>();
      const secondPolls = Promise.withResolvers<void>();
      let readCount = 0;
      aws.hooks.intercept = async (call) => {
        if (call.accessKeyId === 'second' && call.action.startsWith('Describe') && ++readCount === 4)
          secondPolls.resolve();
        if (call.accessKeyId === 'second' || !DELETE_ACTIONS.includes(call.action)) return undefined;
        secondRun.resolve(aws.apply([change], { env: { ...aws.createMachineEnv(), AWS_ACCESS_KEY_ID: 'second' } }));
        return secondPolls.promise.then(() => undefined);
      };
      await first.revert();
      expect((await secondRun.promise).steps[0]!.state).toBe('created');
      expect(aws.countChanges()).toBe(1);
    },
  );

  test('a permanent fix makes temporary changes permanent, until it is undone', async () => {
    const aws = await startWritableAccount();
    const temporary = await aws.apply(ALL_CHANGES, { env: aws.createMachineEnv() });
    const permanent = await aws.apply(ALL_CHANGES, { lifetime: 'permanent' });
    await temporary.revert();
    setClockAhead(3_600_000);
    expect(await undoExpired({ ...UNATTENDED, env: aws.env })).toEqual([]);
    expect(aws.countChanges()).toBe(3);
    expect(JSON.stringify(aws.findRule())).not.toMatch(/until|expires-at/);
    await undoFix(permanent.id, { ...UNATTENDED, env: aws.env });
    expect(aws.readContents()).toBe(aws.initialContents);
  });

  test('a temporary fix never removes a permanent one', async () => {
    const aws = await startWritableAccount();
    await aws.apply(ALL_CHANGES, { lifetime: 'permanent' });
    expect(await (await aws.apply(ALL_CHANGES)).revert()).toEqual([]);
    expect(aws.countChanges()).toBe(3);
  });
});
