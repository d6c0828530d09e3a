import { mkdirSync, writeFileSync } from 'node:fs';
import { delimiter, join as joinPath } from 'node:path';
import { join, quote } from 'shlex';
import { runInForeground } from '../../util/foreground.ts';
import { INSTANCE_NAME } from './account.ts';
import { writeSshConfig } from './home.ts';
import type { Demo } from './index.ts';

/** The only variables that the shell inherits, so that it has none of the user's AWS, proxy or agent settings. */
const INHERITED_VARIABLE = /^(TERM|COLORTERM|NO_COLOR|LANG|LC_\w+|TZ|TMPDIR|TEMP|TMP|SystemRoot|ComSpec|PATHEXT)$/i;

function formatGreeting(sourceFlag: string): string {
  return `This shell uses the demo's account and a temporary home directory. Try:
  sshwhy ${INSTANCE_NAME}${sourceFlag}
  sshwhy fix ${INSTANCE_NAME}${sourceFlag}
  sshwhy connect ${INSTANCE_NAME}
  sshwhy undo
  exit
`;
}

/** Runs a shell whose commands all use the account of `demo`, and returns its exit code. */
export function runDemoShell({ request, homePath, port }: Demo): Promise<number> {
  const { PATH = '', ComSpec = 'cmd.exe' } = process.env;
  const binDirectory = joinPath(homePath, 'bin');
  const writeScript = (name: string, command: string): void =>
    writeFileSync(joinPath(binDirectory, name), `#!/bin/sh\n${command} "$@"\n`, { mode: 0o700 });
  mkdirSync(binDirectory);
  writeScript('sshwhy', `exec ${join([process.execPath, process.argv[1] ?? ''])}`);
  // ssh ignores HOME, and would write to the user's known_hosts.
  writeScript('ssh', `PATH=${quote(PATH)} exec ssh -F ${quote(writeSshConfig(homePath, port))}`);
  const env = {
    ...Object.fromEntries(Object.entries(process.env).filter(([name]) => INHERITED_VARIABLE.test(name))),
    ...request.env,
    PATH: binDirectory + delimiter + PATH,
    PS1: 'demo$ ',
  };
  if (process.stdin.isTTY) process.stderr.write(formatGreeting(request.source ? ` --source ${request.source}` : ''));
  return runInForeground(process.platform === 'win32' ? ComSpec : '/bin/sh', [], env);
}
