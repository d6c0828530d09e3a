import { randomBytes } from 'node:crypto';
import { quote } from 'shlex';
import { escapeForAnyShell, type RemoteResult, type RemoteRunner } from '../../sources/ssh/index.ts';

/** The output is stored in the Terraform state, and provider messages should stay small. */
export const MAX_OUTPUT_LENGTH = 1024 * 1024;
/** Extra capacity for the markers and for the output of shell profiles. */
const PROFILE_OUTPUT_ALLOWANCE = 256 * 1024;
/**
 * Output can arrive a packet or two after the exit status, but a background job can keep the channel open indefinitely.
 */
const EXIT_GRACE_MS = 1000;

/** The time between SIGTERM and SIGKILL. */
const KILL_DELAY_SECONDS = 2;
/**
 * Without a terminal, sshd sends no signal when a channel closes, but it does close stdin. This reads stdin to its end,
 * and then terminates session `$$`; without pkill, process group `$$`. It therefore works even if sshwhy is killed.
 */
const WATCHDOG = `trap '' TERM; read -r line
pkill -TERM -s $$ || kill -TERM -$$; sleep ${KILL_DELAY_SECONDS}; pkill -KILL -s $$; kill -KILL -$$`;

export interface ShellResult {
  stdout: string;
  stderr: string;
  /** Absent if the command did not finish; `failureReason` is then set. */
  status?: number;
  failureReason?: string;
  isTooLong?: true;
}

/**
 * Wraps `command` to run in a login shell. The shell's own output is discarded, and the command writes to descriptors 8
 * and 9. `marker` separates that output from the output of the shell that sshd starts, and carries the exit status, so
 * a logout script cannot change it. The command is terminated if stdin closes before it ends. After it ends, its
 * background jobs are left running.
 */
export function buildFramedCommand(command: string, marker: string, pipefail: boolean): string {
  const runCommand = [
    'set +evx',
    `printf ${marker}B >&8; printf ${marker}B >&9`,
    `(${pipefail ? 'set -o pipefail || exit; ' : ''}eval ${quote(command)}) </dev/null >&8 2>&9 8>&- 9>&-`,
    'set -- $?; kill -KILL ',
  ].join('\n');
  const reportStatus = `; printf ${marker}E%s. $1 >&8; printf ${marker}E. >&9`;
  // sshd makes this shell a session leader, unless a wrapper or the user's shell forks it; setsid covers that case.
  return escapeForAnyShell(
    `case $SHELL in */bash|*/zsh) s=$SHELL;; *) s=$(command -v bash || echo sh);; esac
exec 7<&0
watchdog=$( (${WATCHDOG}) <&7 >/dev/null 2>&1 & echo $!)
setsid=$(kill -0 -$$ 2>/dev/null || command -v setsid)
exec $setsid "$s" -l -c ${quote(runCommand)}$watchdog${quote(reportStatus)} 7<&- 8>&1 9>&2 </dev/null >/dev/null 2>&1`,
  );
}

function extractFrame(text: string, marker: string): { content: string; status: string | undefined } | undefined {
  const start = text.indexOf(`${marker}B`);
  if (start < 0) return undefined;
  const [content = '', trailer = ''] = text.slice(start + marker.length + 1).split(`${marker}E`);
  return { content, status: /^(\d*)\./.exec(trailer)?.[1] };
}

export function parseFramedResult(result: RemoteResult, marker: string): ShellResult {
  const stdoutFrame = extractFrame(result.stdout, marker);
  const output = {
    stdout: stdoutFrame?.content ?? '',
    stderr: extractFrame(result.stderr, marker)?.content ?? result.stderr,
  };
  if (result.stopReason === 'too-long' || output.stdout.length > MAX_OUTPUT_LENGTH)
    return { ...output, isTooLong: true };
  if (stdoutFrame?.status) return { ...output, status: Number(stdoutFrame.status) };
  if (result.rejection) return { ...output, failureReason: `was refused by the server (${result.rejection.detail})` };
  if (result.stopReason === 'timeout') return { ...output, failureReason: 'was still running at the timeout' };
  return {
    ...output,
    failureReason: stdoutFrame ? 'was interrupted' : 'did not start, because the login shell exited first',
  };
}

export async function runInLoginShell(
  runRemote: RemoteRunner,
  command: string,
  options: { pipefail: boolean; timeoutMs: number },
): Promise<ShellResult & { timedOut: boolean }> {
  const marker = `sshwhy${randomBytes(16).toString('hex')}`;
  const result = await runRemote(buildFramedCommand(command, marker, options.pipefail), {
    keepStdinOpen: true,
    maxLength: MAX_OUTPUT_LENGTH + PROFILE_OUTPUT_ALLOWANCE,
    timeoutMs: options.timeoutMs,
    exitGraceMs: EXIT_GRACE_MS,
    onOutput({ stdout, stderr }, control): void {
      if (stderr.includes(`${marker}E.`) && extractFrame(stdout, marker)?.status) control.stop();
    },
  });
  return { ...parseFramedResult(result, marker), timedOut: result.stopReason === 'timeout' };
}
