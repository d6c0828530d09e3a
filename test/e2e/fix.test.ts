import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'shlex';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { DEMO_IDS } from '../../src/cli/demo/account.ts';
import { createUnauthorizedError, Ec2ApiError, type RecordedEc2Call } from '../../src/cli/demo/ec2-endpoint.ts';
import { startDemo } from '../../src/cli/demo/index.ts';
import { buildIsolatedEnv, createScratchDirectory, LAUNCHER_PATH } from '../support/cli.ts';
import { EXTENDED_TIMEOUTS_ENV } from '../support/clock.ts';
import { createDirectoryWithFiles } from '../support/terraform.ts';

const isWrite = ({ action, params }: RecordedEc2Call) => !/^(Describe|Get)/.test(action) && !params.has('DryRun');
/** A command that runs until its stdin closes. */
const HOLD = ['--no-probe', '--yes', '--', 'sh', '-c', 'echo started; cat'];

async function startAccount(...scenario: Parameters<typeof startDemo>) {
  const { request, account, endpoint, close } = await startDemo(...scenario);
  onTestFinished(close);
  const original = structuredClone(account);
  const env = buildIsolatedEnv({ ...request.env, ...EXTENDED_TIMEOUTS_ENV });
  const start = (args: string[], cwd = createScratchDirectory()) => {
    const fixArgs = ['fix', request.target, '-p', String(request.port), ...args];
    const child = spawn(process.execPath, [LAUNCHER_PATH, ...fixArgs], { env, cwd, detached: true });
    onTestFinished(() => void child.kill('SIGKILL'));
    const output = { stdout: '', stderr: '' };
    for (const name of ['stdout', 'stderr'] as const) child[name].on('data', (chunk) => (output[name] += chunk));
    return {
      child,
      result: once(child, 'close').then(([status]) => ({ status, ...output })),
      waitForOutput: (text: string) =>
        vi.waitFor(() => expect(output.stdout + output.stderr).toContain(text), { timeout: 60_000 }),
    };
  };
  const run = (args: string[], cwd?: string) => {
    const { child, result } = start(args, cwd);
    child.stdin.end();
    return result;
  };
  /** Runs on a pseudo-terminal, and types each response once its prompt has appeared. */
  const runOnTerminal = async (args: string[], dialog: { prompt: string; response: string }[]) => {
    const commandLine = join([
      process.execPath,
      LAUNCHER_PATH,
      'fix',
      request.target,
      '-p',
      String(request.port),
      ...args,
    ]);
    const child = spawn('script', ['-qec', `exec ${commandLine}`, '/dev/null'], { env, cwd: createScratchDirectory() });
    onTestFinished(() => void child.kill('SIGKILL'));
    const closed = once(child, 'close');
    let output = '';
    child.stdout.on('data', (chunk) => (output += chunk));
    for (const { prompt, response } of dialog) {
      await vi.waitFor(() => expect(output).toContain(prompt), { timeout: 60_000 });
      child.stdin.write(response);
    }
    return { status: (await closed)[0], output };
  };
  return { account, original, env, start, run, runOnTerminal, listWrites: () => endpoint.calls.filter(isWrite) };
}

describe('the plan', () => {
  test('removes a known blocker although another layer could not be read', async () => {
    const { run } = await startAccount('group', {
      intercept: (call) => (call.action.includes('BlockPublicAccess') ? createUnauthorizedError(call) : undefined),
    });
    const { status, stdout } = await run(['--yes', '--json']);
    expect(JSON.parse(stdout)).toMatchObject({ targets: [{ symptom: 'connected' }], plan: { status: 'applied' } });
    expect(status).toBe(0);
  });

  test('is applied with --yes, and the second diagnosis logs in', async () => {
    const { run, account, original } = await startAccount('group');
    const { status, stdout, stderr } = await run(['--yes', '--json']);
    const report = JSON.parse(stdout);
    expect(report).toMatchObject({ verdict: 'ok', targets: [{ symptom: 'connected' }], plan: { status: 'applied' } });
    expect(report.plan.changes).toMatchObject([{ resource: DEMO_IDS.securityGroup, region: 'eu-west-1' }]);
    expect(stderr).toContain(`sshwhy undo ${report.fixId}`);
    expect(status).toBe(0);
    expect(account).not.toEqual(original);
  });

  test.for([
    { scenario: 'group', args: [], status: 2, text: /Plan for account \d{12}, eu-west-1.*Pass --yes/s },
    { scenario: 'group', args: ['--json'], status: 2, text: /"status": "planned".*confirmation-required/s },
    { scenario: 'group', args: ['--', 'echo', 'ran'], status: 2, text: /^Plan for.*Pass --yes/s },
    { scenario: 'everything', args: ['--dry-run', '--yes'], status: 1, text: /(\n {2}\+ .*){3}/s },
    { scenario: 'stopped', args: ['--yes'], status: 1, text: /Not applied by sshwhy.*start-instances/s },
    { scenario: 'public-access', args: ['--yes', '--', 'true'], status: 1, text: /command was not run/ },
    { scenario: 'healthy', args: [], status: 0, text: /Nothing to change/ },
    { scenario: 'group', args: ['--yes', '--source', '192.0.2.0/24'], status: 1, text: /not one known IP/ },
    { scenario: 'group', args: ['--snapshot', '.'], status: 2, text: /requires --dry-run/ },
    { scenario: 'group', args: ['--yes', 'web-2'], status: 2, text: /Put -- before/ },
    { scenario: 'group', args: ['--yes', '--json', '--', 'true'], status: 2, text: /cannot be used with a command/ },
  ] as const)('changes nothing in $scenario with $args', async ({ scenario, args, status, text }) => {
    const { run, listWrites } = await startAccount(scenario);
    const result = await run(['--no-probe', ...args]);
    expect(result.stdout + result.stderr).toMatch(text);
    expect([result.status, listWrites()]).toEqual([status, []]);
  });

  test('changes nothing if the connection works although the assumed source is blocked', async () => {
    const { run, account, listWrites } = await startAccount('healthy');
    account.SecurityGroups[0]!.IpPermissions![0]!.IpRanges = [
      { CidrIp: '198.51.100.0/24' },
      { CidrIp: '203.0.113.0/24' },
    ];
    const { status, stdout } = await run(['--yes', '--json', '--source', '192.0.2.1']);
    expect([status, JSON.parse(stdout).plan.status, listWrites()]).toEqual([0, 'not-needed', []]);
  });

  test('is confirmed by a later diagnosis if the change is not visible at first', async () => {
    let staleReadCount = 0;
    let restoreRules: (() => void) | undefined;
    const { run, account, original, listWrites } = await startAccount('group', {
      intercept: ({ action }) => {
        if (action !== 'DescribeSecurityGroups' || listWrites().length === 0 || staleReadCount > 0) return undefined;
        const { SecurityGroups } = account;
        staleReadCount++;
        account.SecurityGroups = original.SecurityGroups;
        restoreRules = () => Object.assign(account, { SecurityGroups });
        return undefined;
      },
      afterCall: ({ action }) => action === 'DescribeSecurityGroups' && restoreRules?.(),
    });
    const { status } = await run(['--no-probe', '--yes']);
    expect([status, staleReadCount]).toEqual([0, 1]);
  });

  test('is the same from saved evidence', async () => {
    const { run } = await startAccount('acl');
    const cwd = createScratchDirectory();
    const live = await run(['--no-probe', '--dry-run', '--json', '--save', 'evidence.json'], cwd);
    const saved = await run(['--dry-run', '--json', '--snapshot', 'evidence.json'], cwd);
    expect(JSON.parse(saved.stdout).plan).toEqual({ ...JSON.parse(live.stdout).plan, status: 'planned' });
  });

  test.for([
    { blockType: 'ingress', nextRun: 'removes' },
    { blockType: 'egress', nextRun: 'keeps' },
  ])('says that Terraform $nextRun a rule beside inline $blockType blocks', async ({ blockType, nextRun }) => {
    const { run } = await startAccount('group');
    const instances = [{ attributes: { id: DEMO_IDS.securityGroup } }];
    const cwd = createDirectoryWithFiles({
      'main.tf': `resource "aws_security_group" "web" {\n ${blockType} {\n from_port = 443\n }\n}\n`,
      'terraform.tfstate': JSON.stringify({
        version: 4,
        resources: [{ mode: 'managed', type: 'aws_security_group', name: 'web', instances }],
      }),
    });
    const { stdout, stderr } = await run(['--no-probe', '--dry-run', '--json', '--', 'terraform', 'apply'], cwd);
    expect(JSON.parse(stdout).plan.changes[0].owner).toMatchObject({ name: 'aws_security_group.web', nextRun });
    expect(stderr.includes('mid-run')).toBe(nextRun === 'removes');
  });

  test.for([
    { Key: 'aws:cloudformation:stack-name', Value: 'web', expected: { tool: 'cloudformation', name: 'web' } },
    { Key: 'ManagedBy', Value: 'Terraform', expected: { tool: 'terraform', nextRun: 'unknown' } },
  ])('reads the owner from the tag $Key', async ({ Key, Value, expected }) => {
    const { run, account } = await startAccount('group');
    for (const securityGroup of account.SecurityGroups) securityGroup.Tags = [{ Key, Value }];
    const { stdout, stderr } = await run(['--no-probe', '--dry-run', '--json', '--', 'tofu', 'apply']);
    expect(JSON.parse(stdout).plan.changes[0].owner).toMatchObject(expected);
    expect(stderr.includes('mid-run')).toBe(expected.tool === 'terraform');
  });
});

describe('temporary access', () => {
  test.for([
    { command: ['sh', '-c', 'echo output'], status: 0, stdout: 'output\n' },
    { command: ['sh', '-c', 'exit 7'], status: 7, stdout: '' },
    { command: ['sh', '-c', 'kill -KILL $$'], status: 137, stdout: '' },
    { command: ['./missing'], status: 127, stdout: '' },
  ])('is reverted after $command', async ({ command, status, stdout }) => {
    const { run, account, original, listWrites } = await startAccount('everything');
    expect(await run(['--no-probe', '--yes', '--', ...command])).toMatchObject({ status, stdout });
    expect(listWrites().length).toBeGreaterThanOrEqual(6);
    expect(account).toEqual(original);
  });

  test('is reverted when --for ends', async () => {
    const { run, account, original } = await startAccount('group');
    const { status, stdout, stderr } = await run(['--no-probe', '--yes', '--json', '--for', '1s']);
    expect(stderr).toContain('Connect from another terminal.');
    expect([status, JSON.parse(stdout).plan.status, account]).toEqual([0, 'applied', original]);
  });

  test.for([
    { signal: 'SIGINT', status: 130 },
    { signal: 'SIGTERM', status: 143 },
    { signal: 'SIGHUP', status: 129 },
  ] as const)('is reverted when $signal arrives during the hold and during the revert', async ({ signal, status }) => {
    const { start, account, original } = await startAccount('group', {
      intercept: ({ action }) => void (action.startsWith('Revoke') && isHolding && child.kill(signal)),
    });
    let isHolding = false;
    const { child, result, waitForOutput } = start(['--no-probe', '--yes', '--for', '1h']);
    await waitForOutput('Keeping fix-');
    isHolding = child.kill(signal);
    expect([(await result).status, account]).toEqual([status, original]);
  });

  test('is reverted without running the command when a signal arrives during the writes', async () => {
    const { start, account, original } = await startAccount('everything', {
      intercept: (call) => void (isWrite(call) && child.kill('SIGTERM')),
    });
    const { child, result } = start(HOLD);
    expect(await result).toMatchObject({ status: 143, stdout: '' });
    expect(account).toEqual(original);
  });

  test('is reverted when stdout is closed', async () => {
    const { start, account, original } = await startAccount('group');
    const { child, result } = start(['--no-probe', '--yes', '--json', '--for', '1h']);
    child.stdout.destroy();
    expect([(await result).status, account]).toEqual([141, original]);
  });

  test.for([
    { recipient: 'sshwhy', sign: 1 },
    { recipient: 'the process group', sign: -1 },
  ])('delivers a signal for $recipient once, and waits for the command', async ({ sign }) => {
    const { start, account, original } = await startAccount('group');
    const script = `process.on('SIGINT', () => console.log('interrupted')); process.stdin.resume(); console.log('started')`;
    const { child, result, waitForOutput } = start(['--no-probe', '--yes', '--', process.execPath, '-e', script]);
    await waitForOutput('started');
    process.kill(sign * child.pid!, 'SIGINT');
    await waitForOutput('interrupted');
    expect(account).not.toEqual(original);
    child.stdin.end();
    expect(await result).toMatchObject({ status: 0, stdout: 'started\ninterrupted\n' });
    expect(account).toEqual(original);
  });

  test('lasts until the last of two runs ends', async () => {
    const { start, account, original } = await startAccount('everything');
    const first = start(HOLD);
    await first.waitForOutput('started');
    const second = start(HOLD);
    await second.waitForOutput('started');
    first.child.stdin.end();
    expect((await first.result).status).toBe(0);
    const check = await start(['--no-probe', '--dry-run', '--json', '--for', '1h']).result;
    expect(JSON.parse(check.stdout).verdict).toBe('ok');
    second.child.stdin.end();
    expect([(await second.result).status, account]).toEqual([0, original]);
  });

  test('is reverted with new credentials when the first ones have expired', async () => {
    let isExpired = false;
    const { start, account, original, env } = await startAccount('group', {
      intercept: ({ accessKeyId }) =>
        isExpired && accessKeyId === 'first' ? new Ec2ApiError('RequestExpired', 'Request has expired.') : undefined,
    });
    Object.assign(env, { AWS_ACCESS_KEY_ID: undefined, AWS_SECRET_ACCESS_KEY: undefined });
    mkdirSync(`${env.HOME}/.aws`);
    const writeCredentials = (id: string) =>
      writeFileSync(`${env.HOME}/.aws/credentials`, `[default]\naws_access_key_id=${id}\naws_secret_access_key=x\n`);
    writeCredentials('first');
    const { child, result, waitForOutput } = start(HOLD);
    await waitForOutput('started');
    isExpired = true;
    writeCredentials('second');
    child.stdin.end('input');
    expect(await result).toMatchObject({ status: 0, stdout: 'started\ninput' });
    expect(account).toEqual(original);
  });

  test('names the undo command and exits 2 when the revert fails', async () => {
    const { run } = await startAccount('group', {
      intercept: (call) =>
        isWrite(call) && call.action.startsWith('Revoke') ? createUnauthorizedError(call) : undefined,
    });
    const { status, stderr } = await run(['--no-probe', '--yes', '--', 'true']);
    expect(stderr).toMatch(/NOT reverted.*sshwhy undo \w/s);
    expect(status).toBe(2);
  });
});

describe.runIf(process.platform === 'linux')('on a terminal', () => {
  test.for([
    { response: 'n\n', status: 1 },
    { response: '\x03', status: 130 },
  ])('changes nothing and exits $status if the plan is not confirmed', async ({ response, status }) => {
    const { runOnTerminal, listWrites } = await startAccount('group');
    const result = await runOnTerminal(['--no-probe'], [{ prompt: '[y/N]', response }]);
    expect([result.status, listWrites()]).toEqual([status, []]);
  });

  test('leaves the terminal to the command after the confirmation, and reverts after Ctrl-C', async () => {
    const { runOnTerminal, account, original } = await startAccount('group');
    const { status, output } = await runOnTerminal(
      ['--no-probe', '--', 'sh', '-c', 'echo started; read line; echo "read $line"; exec cat'],
      [
        { prompt: '[y/N]', response: 'y\n' },
        { prompt: 'started', response: 'input\n' },
        { prompt: 'read input', response: '\x03' },
      ],
    );
    expect(output).toContain('Reverted');
    expect([status, account]).toEqual([130, original]);
  });
});
