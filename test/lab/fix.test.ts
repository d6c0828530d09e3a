import { once } from 'node:events';
import { expect, test } from 'vitest';
import { createScratchDirectory } from '../support/cli.ts';
import { createCommandClock } from '../support/clock.ts';
import { type ApiCall, type BlockedInstance, type Blocker, startBlockedInstance } from './support/fix.ts';
import { CALLER } from './support/lab.ts';

const ALL_BLOCKERS: Blocker[] = ['group', 'acl', 'route'];
const ADDING_ACTIONS = ['CreateRoute', 'CreateNetworkAclEntry', 'AuthorizeSecurityGroupIngress'];
const UNDO = ['undo', '--yes'];
const DENIAL = { code: 'UnauthorizedOperation', status: 403 };

const buildSshCommand = ({ key, destination }: BlockedInstance, remoteCommand: string) => [
  ...['ssh', '-F', 'none', '-oBatchMode=yes', '-oStrictHostKeyChecking=no', '-oUserKnownHostsFile=/dev/null'],
  ...['-i', key.path, destination, remoteCommand],
];

/** Starts `fix` with a command that runs until `finish` is called, and returns once that command has started. */
async function startHeldFix(lab: BlockedInstance, env: Record<string, string>, flags: string[] = []) {
  const args = [...lab.fixArguments, '--no-probe', ...flags, '--', 'sh', '-c', 'echo started; cat'];
  const { child, output, result } = lab.startSshwhy(args, env);
  await Promise.race([once(child.stdout, 'data'), result]);
  expect(output.stdout, output.stderr).toBe('started\n');
  return {
    finish(signal?: NodeJS.Signals) {
      if (signal) child.kill(signal);
      child.stdin.end();
      return result;
    },
  };
}

test.concurrent.for<Blocker>(ALL_BLOCKERS)('%s: blocked, fix, login, undo, blocked again', async (blocker, context) => {
  const lab = await startBlockedInstance(context, [blocker]);
  await lab.expectBlocked();
  await lab.expectExit(0, lab.fixArguments);
  await lab.expectLogin();

  const { tags, ...account } = await lab.readAccount();
  const additions = Object.values(account)
    .flat()
    .filter((item) => Object.values(item).includes(`${CALLER}/32`));
  expect(additions).toHaveLength({ group: 1, acl: 2, route: 1 }[blocker]);
  expect(Object.values(account).flat()).toHaveLength(Object.values(lab.original).flat().length + additions.length);

  await lab.expectExit(0, UNDO);
  await lab.expectBlocked();
  await lab.expectUnchanged();
});

test.concurrent('an endpoint that performs dry runs, as moto does, is restored too', async (context) => {
  const lab = await startBlockedInstance(context, ALL_BLOCKERS, false);
  const { AWS_ENDPOINT_URL } = lab.aws.env;
  await lab.expectExit(0, [...lab.fixArguments, '--no-probe'], { AWS_ENDPOINT_URL });
  expect(await lab.readAccount()).not.toEqual(lab.original);
  await lab.expectExit(0, UNDO, { AWS_ENDPOINT_URL });
  await lab.expectUnchanged();
});

test.concurrent('fix -- ssh logs in, returns the exit code of ssh, and reverts every change', async (context) => {
  const lab = await startBlockedInstance(context, ALL_BLOCKERS);
  const { result } = lab.startSshwhy([...lab.fixArguments, '--', ...buildSshCommand(lab, 'whoami; exit 7')]);
  expect(await result).toMatchObject({ status: 7, stdout: 'ubuntu\n' });
  await lab.expectBlocked();
  await lab.expectUnchanged();
});

test.concurrent('a denied call or a full rule quota leaves none of the changes', async (context) => {
  const lab = await startBlockedInstance(context, ALL_BLOCKERS, false);
  const faults = [
    { action: 'AuthorizeSecurityGroupIngress', kind: 'dry-run', error: DENIAL },
    ...ADDING_ACTIONS.map((action) => ({ action, kind: 'write', error: DENIAL })),
    {
      action: 'AuthorizeSecurityGroupIngress',
      kind: 'write',
      error: { code: 'RulesPerSecurityGroupLimitExceeded', status: 400 },
    },
  ];
  for (const { action, kind, error } of faults) {
    lab.proxy.hook = (call) => (call.action === action && call.kind === kind ? error : undefined);
    expect(await lab.expectExit(2, [...lab.fixArguments, '--no-probe'])).toContain(error === DENIAL ? action : 'quota');
    await lab.expectUnchanged(`${kind} ${action}: ${error.code}`);
  }
  expect(await lab.expectExit(0, ['undo', '--list'])).not.toContain(CALLER);
});

test.concurrent.for([
  { name: 'throttling', phase: 'before', fault: { code: 'RequestLimitExceeded', status: 503 } },
  { name: 'a lost response', phase: 'after', fault: 'drop' },
] as const)('fix and undo succeed despite $name on each write', async ({ phase, fault }, context) => {
  const lab = await startBlockedInstance(context, ALL_BLOCKERS);
  let attemptCount = 0;
  // Writes are sequential, so this fails the first attempt of each.
  lab.proxy.hook = (call) =>
    call.kind === 'write' && call.phase === phase && attemptCount++ % 2 === 0 ? fault : undefined;
  await lab.expectExit(0, [...lab.fixArguments, '--no-probe']);
  await lab.expectLogin();
  await lab.expectExit(0, UNDO);
  await lab.expectUnchanged();
  // Four changes are added and removed, with two attempts each.
  expect(attemptCount).toBe(4 * 2 * 2);
  await lab.expectExit(0, [...lab.fixArguments, '--no-probe', '--', ...buildSshCommand(lab, 'true')]);
  await lab.expectUnchanged();
});

test.concurrent('a denied revert is reported, and a later undo completes it', async (context) => {
  const lab = await startBlockedInstance(context, ALL_BLOCKERS, false);
  lab.proxy.hook = ({ action, kind }) => (action === 'DeleteRoute' && kind === 'write' ? DENIAL : undefined);
  expect(await lab.expectExit(2, [...lab.fixArguments, '--no-probe', '--', 'true'])).toContain('sshwhy undo');
  expect(await lab.readAccount()).toMatchObject({ rules: lab.original.rules, entries: lab.original.entries });
  lab.proxy.hook = undefined;
  await lab.expectExit(0, UNDO);
  await lab.expectUnchanged();
});

/**
 * Runs sshwhy and kills it at step `stepIndex`, which it returns. If there are fewer steps, the run completes. Each
 * write has two steps, before and after it takes effect. Consecutive calls without an effect are one step.
 */
async function killAtStep(lab: BlockedInstance, args: string[], stepIndex: number) {
  let [stepCount, previousKind] = [0, 'read'];
  let killedStep: ApiCall | undefined;
  lab.proxy.hook = async (call) => {
    if (killedStep) return 'drop';
    if (call.kind !== 'write' && (call.phase === 'after' || call.kind === previousKind)) return undefined;
    previousKind = call.kind;
    if (stepCount++ !== stepIndex) return undefined;
    killedStep = call;
    child.kill('SIGKILL');
    await result;
    return 'drop';
  };
  const { child, result } = lab.startSshwhy(args);
  const { status, stderr } = await result;
  lab.proxy.hook = undefined;
  expect(status, stderr).toBe(killedStep ? 'SIGKILL' : 0);
  return killedStep;
}

test.concurrent.for([
  { name: 'fix', blockers: ALL_BLOCKERS, command: [] },
  { name: 'undo', blockers: ALL_BLOCKERS, command: [] },
  // A temporary network ACL entry has the same steps as a temporary route.
  { name: 'fix -- true', blockers: ['group', 'route'] as Blocker[], command: ['--', 'true'] },
])('undo restores the account after SIGKILL at any step of $name', async ({ name, blockers, command }, context) => {
  const lab = await startBlockedInstance(context, blockers, false);
  const fixArguments = [...lab.fixArguments, '--no-probe', ...command];
  let writeStepCount = 0;
  for (let stepIndex = 0; ; stepIndex++) {
    if (name === 'undo') await lab.expectExit(0, fixArguments);
    const step = await killAtStep(lab, name === 'undo' ? UNDO : fixArguments, stepIndex);
    const { stdout, stderr } = await lab.startSshwhy(UNDO).result;
    await lab.expectUnchanged(`killed at step ${stepIndex}, ${JSON.stringify(step)}\n${stdout}${stderr}`);
    if (!step) break;
    if (step.kind === 'write') writeStepCount++;
  }
  expect(writeStepCount).toBeGreaterThanOrEqual(8);
  expect(await lab.expectExit(0, ['undo', '--list'])).not.toContain(CALLER);
});

test.concurrent.for([
  { name: 'separate state directories', isStateShared: false },
  { name: 'one state directory', isStateShared: true },
])('concurrent runs with $name keep the access until the last one ends', async ({ isStateShared }, context) => {
  const lab = await startBlockedInstance(context, ALL_BLOCKERS);
  const createEnv = (): Record<string, string> => (isStateShared ? {} : { HOME: createScratchDirectory() });
  const startRun = () => startHeldFix(lab, createEnv());
  const startSequentially = async () => [await startRun(), await startRun()];
  for (const startRuns of [startSequentially, () => Promise.all([startRun(), startRun()])]) {
    const [firstRun, secondRun] = await startRuns();
    expect(await firstRun!.finish()).toMatchObject({ status: 0 });
    await lab.expectLogin();
    expect(await secondRun!.finish()).toMatchObject({ status: 0 });
    await lab.expectUnchanged();
  }
});

test.concurrent("undo leaves a rule that someone has replaced since, and reverts the fix's other changes", async (context) => {
  const lab = await startBlockedInstance(context, ALL_BLOCKERS, false);
  await lab.expectExit(0, [...lab.fixArguments, '--no-probe']);
  const permission = { IpProtocol: 'tcp', FromPort: 22, ToPort: 22, IpRanges: [{ CidrIp: `${CALLER}/32` }] };
  await lab.ec2.revokeSecurityGroupIngress({ GroupId: lab.ids.GroupId, IpPermissions: [permission] });
  await lab.ec2.authorizeSecurityGroupIngress({ GroupId: lab.ids.GroupId, IpPermissions: [permission] });
  const { rules } = await lab.readAccount();
  await lab.startSshwhy(UNDO).result;
  expect(await lab.readAccount()).toEqual({ ...lab.original, rules });
});

test.concurrent('undo --expired removes the changes of a killed run from an empty state directory, once they have expired', async (context) => {
  const lab = await startBlockedInstance(context, ALL_BLOCKERS);
  await (await startHeldFix(lab, {}, ['--for', '30m'])).finish('SIGKILL');
  await lab.expectExit(0, [...UNDO, '--expired'], { HOME: createScratchDirectory() });
  await lab.expectLogin();
  const clock = createCommandClock();
  clock.expireTimeout();
  await lab.expectExit(0, [...UNDO, '--expired'], { HOME: createScratchDirectory(), ...clock.env });
  await lab.expectBlocked();
  await lab.expectUnchanged();
});
