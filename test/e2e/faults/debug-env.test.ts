import { expect, test } from 'vitest';
import { runSshwhy } from '../../support/cli.ts';
import { createDirectoryWithFiles } from '../../support/terraform.ts';

// Pipelines set these for other programs, and they also enable debug logging in dependencies.
const DEBUG_ENV = { DEBUG: '*', LOG_TOKENS: '1', LOG_STREAM: '1' };
const SECRET = 'zqplantedvx';

async function runWithoutLeaks(args: string[], { env = {}, stdin = '' } = {}) {
  const { stdout, stderr } = await runSshwhy(args, { env: { ...DEBUG_ENV, ...env }, stdin });
  expect(stdout + stderr).not.toContain(SECRET);
  return stdout + stderr;
}

test("a proxy's password is not logged", async () => {
  const env = { HTTPS_PROXY: `http://me:${SECRET}@127.0.0.1:9`, AWS_ENDPOINT_URL: 'https://127.0.0.1:9' };
  expect(await runWithoutLeaks(['i-0abc123def4567890', '--no-probe'], { env })).toMatch(/^sshwhy: /);
});

test('user data is not logged', async () => {
  const stdin = `#cloud-config\nwrite_files:\n  - path: /etc/app\n    content: ${SECRET}\n`;
  expect(JSON.parse(await runWithoutLeaks(['user-data', '-', '--json'], { stdin })).verdict).toBe('ok');
});

test('the arguments of Terraform functions are not logged', async () => {
  const directory = createDirectoryWithFiles({
    'main.tf': `resource "aws_instance" "web" {
      count = regex("\\\\d+", yamldecode("size: n2\\nkey: ${SECRET}").size)
    }`,
  });
  expect(JSON.parse(await runWithoutLeaks(['preflight', directory, '--offline', '--json'])).targets).toHaveLength(2);
});
