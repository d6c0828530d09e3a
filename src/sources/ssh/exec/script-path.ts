import { randomInt } from 'node:crypto';
import { posix } from 'node:path';
import type { Client } from 'ssh2';
import type { RemoteExec } from '../../../model/shell.ts';
import { EXIT_GRACE_MS, parseScriptValues, type RemoteControl, runRemoteCommand } from '../remote-command.ts';
import type { StagedAttempt } from '../staged-attempt.ts';

/** Exceeds the total of the remote-exec step timeouts, since the path stays reserved until they finish. */
const RESERVATION_TIMEOUT_MS = 50_000;
/** The exclusive upper bound of Terraform's `%RAND%`. */
const RAND_LIMIT = 2 ** 31;

/**
 * Terraform passes the path to the shell unquoted. A path with other characters could make its steps modify other
 * files.
 */
const SHELL_SAFE_PATH = /^(?!-)[\w@+:,./-]*[\w@+:,-]$/;
export const SCRIPT_MARKER_COMMENT = '# A test by sshwhy. It is safe to delete.';

/**
 * Creates the script file without overwriting an existing one (`$3` is the fallback path), and removes it when stdin
 * closes. The host therefore cleans up even if sshwhy is killed or the connection drops. An upload may then still be in
 * flight, so the removal runs twice.
 */
const RESERVATION_SCRIPT = `{
trap '' HUP PIPE
path_exists() { [ -e "$1" ] || [ -h "$1" ]; }
clean_up() { if [ ! -h "$path" ] && { [ ! -s "$path" ] || grep -qxF '${SCRIPT_MARKER_COMMENT}' "$path"; }; then rm -f "$path"; fi; }
path=$2
[ -d "$(dirname "$path")" ] || { echo 'sshwhy:claim no-folder'; exit; }
if path_exists "$path"; then
  if [ -d "$path" ] || { [ ! -O "$path" ] && [ ! -h "$path" ] && [ "$(id -u)" != 0 ]; }; then echo 'sshwhy:obstacle .'; fi
  path=$3
fi
case $path in */*) ;; *) path=$3 ;; esac
if path_exists "$path" || { ! (set -C; : >"$path") && path_exists "$path"; }; then exit; fi
trap 'clean_up; exit' INT TERM
echo "sshwhy:claim $path"
read -r finished
clean_up
path_exists "$path" || echo 'sshwhy:removed .'
[ -n "$finished" ] || { sleep 1; clean_up; }
exit
} 2>/dev/null
`;

export function expandScriptPath(template: string): string {
  return template.replaceAll('%RAND%', String(randomInt(RAND_LIMIT)));
}

/** Returns the directory of `path`, or `undefined` if `path` is not safe to pass to a shell. */
export function getScriptDirectory(path: string): string | undefined {
  return SHELL_SAFE_PATH.test(path) ? posix.dirname(path) : undefined;
}

/**
 * Creates a placeholder file and stores its path in `record.path`. Returns `undefined` if the remote-exec steps must be
 * skipped.
 */
export async function reserveScriptPath(
  attempt: StagedAttempt,
  client: Client,
  record: RemoteExec,
): Promise<{ release(): Promise<unknown> } | undefined> {
  const requestedPath = record.path;
  // A name without a slash is looked up in PATH, so such a script always uses this path, which matches no command.
  const fallbackPath = `${requestedPath}.sshwhy-${randomInt(RAND_LIMIT)}`;
  const { promise: reservedPromise, resolve: onReserved } = Promise.withResolvers<RemoteControl>();
  const commandPromise = runRemoteCommand(attempt, client, `sh -s claim ${requestedPath} ${fallbackPath}`, {
    stdin: RESERVATION_SCRIPT,
    keepStdinOpen: true,
    timeoutMs: RESERVATION_TIMEOUT_MS,
    exitGraceMs: EXIT_GRACE_MS,
    onOutput({ stdout }, control): void {
      const [response] = parseScriptValues(stdout, 'claim');
      if (parseScriptValues(stdout, 'obstacle').length > 0) record.pathConflict = requestedPath;
      if (response === 'no-folder') record.skipped = response;
      if (response !== requestedPath && response !== fallbackPath) return;
      record.path = response;
      record.removed = parseScriptValues(stdout, 'removed').length > 0;
      onReserved(control);
    },
  });
  const control = await Promise.race([reservedPromise, commandPromise.then(() => undefined)]);
  if (!control) {
    record.skipped ??= (await commandPromise).rejection ? 'no-session' : 'no-shell';
    return undefined;
  }
  return {
    release(): Promise<unknown> {
      control.endInput('finished\n');
      return commandPromise;
    },
  };
}
