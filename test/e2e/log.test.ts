import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { buildIsolatedEnv, LAUNCHER_PATH, runSshwhy } from '../support/cli.ts';
import { createDirectoryWithFiles } from '../support/terraform.ts';
import { listReportCodes } from '../support/wait.ts';

const buildRefusedLine = (host: string) => `ssh: connect to host ${host} port 9: Connection refused\n`;

describe.concurrent('sshwhy log', () => {
  test.each(['', ' \n', '\x1f\x8b\0\0'])('rejects the input %j', async (stdin) => {
    expect((await runSshwhy(['log'], { stdin })).status).toBe(2);
  });

  test('--tee streams the log to stderr before the input ends, and prints JSON to stdout', async () => {
    const child = spawn(process.execPath, [LAUNCHER_PATH, 'log', '--tee', '--json', '--offline'], {
      env: buildIsolatedEnv(),
    });
    child.stdin.write(buildRefusedLine('127.0.0.1'));
    expect(String(await once(child.stderr, 'data'))).toBe(buildRefusedLine('127.0.0.1'));
    child.stdin.end();
    expect(listReportCodes(JSON.parse(String(await once(child.stdout, 'data'))))).toEqual(['log-refused']);
  });

  test("--tee forwards the log's workflow commands, because one may mask a secret", async () => {
    const stdin = '::add-mask::x\n\x1b[1m::group::apply\n';
    const { stdout } = await runSshwhy(['log', '--tee', '--offline'], { stdin, env: { GITHUB_ACTIONS: 'true' } });
    expect(stdout.slice(0, stdin.length)).toBe(stdin);
  });

  test('checks at most three hosts, and none whose name could be an ssh option', async () => {
    const stdin = ['-oProxyCommand=x', '127.0.0.1', '127.0.0.2', '127.0.0.3', '127.0.0.4'].map((host) =>
      buildRefusedLine(host),
    );
    const flags = [1, 2, 3, 4].flatMap((octet) => ['--allow-host', `127.0.0.${octet}`]);
    const { json } = await runSshwhy(['log', '--json', ...flags], { stdin: stdin.join('') });
    const ids = json.targets.map(({ id }: { id: string }) => id);
    expect(ids.filter((id: string) => id.endsWith('(now)'))).toEqual(
      [1, 2, 3].map((octet) => `127.0.0.${octet} (now)`),
    );
    expect(listReportCodes(json).filter((code) => code === 'log-not-looked-at')).toHaveLength(2);
  });

  test('the live check reports the log as the origin of its user', async () => {
    const stdin =
      'debug1: Connecting to 127.0.0.1 [127.0.0.1] port 9.\ndeploy@127.0.0.1: Permission denied (publickey).\n';
    const { json } = await runSshwhy(['log', '--json', '--allow-host', '127.0.0.1'], { stdin });
    expect(JSON.stringify(json.targets.at(-1).context)).toMatch(/deploy[^}]*the log/);
  });

  test('a provider error runs the preflight', async () => {
    const cwd = createDirectoryWithFiles({
      'main.tf':
        'terraform {\n required_providers {\n null = { source = "hashicorp/null", version = "> 2, < 1" }\n }\n}\n',
    });
    const { json } = await runSshwhy(['log', '--json', '--offline'], {
      stdin: readFileSync('fixtures/logs/init-versions.log'),
      cwd,
    });
    expect(listReportCodes(json)).toEqual(['provider-versions-conflict', 'log-provider-error']);
  });
});
