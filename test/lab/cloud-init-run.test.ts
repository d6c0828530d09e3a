import { quote } from 'shlex';
import { describe, type TestContext, test } from 'vitest';
import type { Report } from '../../src/model/report.ts';
import { runSshwhy } from '../support/cli.ts';
import {
  buildStatusJson,
  FAILED_OUTPUT_LINES,
  MODULE_START_LINE,
  SCRIPT_ERROR,
  SECRET,
} from '../support/cloud-init-files.ts';
import { listReportCodes, startWait } from '../support/wait.ts';
import { startHost } from './support/host.ts';
import { createKey } from './support/lab.ts';

// cloud-init never runs here: each host has only the files that cloud-init would have written.
const buildWriteScript = (path: string, text: string) => `echo ${quote(text)} >${path}.new; mv ${path}.new ${path}\n`;
const WRITE_RESULT = buildWriteScript('/run/cloud-init/result.json', '{}');
const buildStatusScript = (...args: Parameters<typeof buildStatusJson>) =>
  buildWriteScript('/run/cloud-init/status.json', buildStatusJson(...args));
const WRITE_RUNNING_STATE =
  buildStatusScript({}, 'modules-final') + buildWriteScript('/var/log/cloud-init.log', MODULE_START_LINE);
const WRITE_FAILED_STATE =
  buildWriteScript('/var/log/cloud-init-output.log', FAILED_OUTPUT_LINES.join('\n')) +
  buildStatusScript({ errors: [SCRIPT_ERROR] });
const buildFakeCliScript = (
  script: string,
) => `${buildWriteScript('/usr/local/sbin/cloud-init', `#!/bin/sh\n${script}`)}
  chmod +x /usr/local/sbin/cloud-init`;
const CLI_VERSION_22_3 = `case $* in *format*) echo 'unrecognized arguments'; exit 2 ;; esac; echo 'status: error'; exit 1`;

let hostCount = 0;

async function startCloudInitHost({ onTestFinished }: TestContext, files: string) {
  const key = await createKey();
  const setup = `mkdir /run/cloud-init; mount -t tmpfs -o mode=755 host /usr/local/sbin\n${files}`;
  const sshdConfig = ['SetEnv PATH=/usr/local/sbin:/usr/bin:/bin'];
  const host = await startHost({ address: `198.51.100.${++hostCount}`, users: { ubuntu: [key] }, setup, sshdConfig });
  onTestFinished(host.close);
  return { host, args: [`ubuntu@${host.address}`, '-i', key.path, '--json'] };
}

const listUserDataWarnings = ({ findings }: Report) =>
  findings
    .filter(({ layer, severity }) => layer === 'user-data' && severity === 'warning')
    .map(({ message }) => message);

describe.concurrent('the cloud-init status', { timeout: 60_000 }, () => {
  test.for([
    {
      name: 'done, without calling the CLI',
      files: buildStatusScript() + WRITE_RESULT + buildFakeCliScript(CLI_VERSION_22_3),
      expectedWarning: undefined,
    },
    {
      name: 'running',
      files: WRITE_RUNNING_STATE,
      expectedWarning: 'running the module package_update_upgrade_install',
    },
    {
      name: 'failed',
      files: WRITE_FAILED_STATE + WRITE_RESULT,
      expectedWarning: 'the script part-001: "part-001: line 4: yum: command not found"',
    },
    {
      name: 'failed, with logs for root only',
      files: `${WRITE_FAILED_STATE}${WRITE_RESULT}chmod 600 /var/log/cloud-init*`,
      expectedWarning: 'the script part-001. ',
    },
    {
      name: 'degraded',
      files: buildStatusScript({ recoverable_errors: { WARNING: ['No such group'] } }) + WRITE_RESULT,
      expectedWarning: '"No such group"',
    },
    {
      name: 'unreadable, with an old CLI',
      files: `${WRITE_FAILED_STATE}chmod 700 /run/cloud-init\n${buildFakeCliScript(CLI_VERSION_22_3)}`,
      expectedWarning: 'failed',
    },
  ])('is reported when it is $name', async ({ files, expectedWarning }, context) => {
    const { args } = await startCloudInitHost(context, files);
    const { status, json, stdout } = await runSshwhy(args);
    context
      .expect([status, listUserDataWarnings(json)])
      .toEqual([0, expectedWarning ? [context.expect.stringContaining(expectedWarning)] : []]);
    context
      .expect(json.targets[0].path.at(-1))
      .toMatchObject({ title: 'cloud-init', status: expectedWarning ? 'warn' : 'pass' });
    context.expect(stdout).not.toContain(SECRET);
  });

  test('is polled by wait until the status file reports an error', async (context) => {
    const { host, args } = await startCloudInitHost(context, WRITE_RUNNING_STATE);
    const wait = startWait([...args, '--until', 'cloud-init']);
    await wait.waitForPhase('cloud-init');
    await host.exec(WRITE_FAILED_STATE + WRITE_RESULT);
    const { status, json, stderr } = await wait.result;
    context
      .expect([status, listReportCodes(json)[0], listUserDataWarnings(json)])
      .toEqual([1, 'cloud-init-ended-in-error', []]);
    context.expect(stderr).toContain('package_update_upgrade_install');
  });
});
