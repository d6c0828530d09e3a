import { quote } from 'shlex';
import {
  type AnsibleInspection,
  type AnsibleRequirements,
  BECOME_RESULTS,
  becomesUnprivilegedUser,
  getTemporaryDirectory,
  TEMPORARY_DIRECTORY_RESULTS,
} from '../../../model/ansible-host.ts';
import type { AfterLogin } from '../probe.ts';
import { EXIT_GRACE_MS, escapeForAnyShell, parseScriptValues, runRemoteCommand } from '../remote-command.ts';
import { MAX_DETAIL_LENGTH } from '../staged-attempt.ts';

/** Ansible's own limit for privilege escalation. */
const INSPECTION_TIMEOUT_MS = 12_000;
/** The interpreters that any ansible-core discovers, for when the installed version is unknown. */
const ALL_INTERPRETERS = [
  ...Array.from({ length: 10 }, (_, index) => `python3.${15 - index}`),
  ...['/usr/bin/python3', '/usr/libexec/platform-python', 'python3', 'python2.7', 'python'],
];
/** Any other configured interpreter is an arbitrary command from the inventory, which is never run. */
const PYTHON_COMMAND = /^(?:\/usr\/bin\/env +)?((?:[\w.@+~/-]*\/)?(?:platform-python|python|pypy)[\d.]*)$/;
const PATH_VARIABLE = /(^~(?=\/|$)|\$(?:HOME|USER)\b|\$\{(?:HOME|USER)\})/;

const SETFACL_CHECK = 'if command -v setfacl >/dev/null; then report setfacl yes; else report setfacl no; fi';

/** Quotes `path` for sh, expanding `~`, `$HOME` and `$USER`. Returns `undefined` if it needs any other expansion. */
function quoteRemotePath(path: string): string | undefined {
  const segments = path.split(PATH_VARIABLE);
  if (segments.some((segment, index) => index % 2 === 0 && /[~$`]/.test(segment))) return undefined;
  return segments
    .map((segment, index) => (index % 2 === 0 ? quote(segment) : `"${segment === '~' ? '$HOME' : segment}"`))
    .join('');
}

function buildPythonCheck({ core, interpreter }: AnsibleRequirements): string {
  const commands = interpreter
    ? [PYTHON_COMMAND.exec(interpreter.value)?.[1]]
    : (core?.interpreters ?? ALL_INTERPRETERS);
  const words = commands.map((command) => command && quoteRemotePath(command));
  if (words.includes(undefined)) return '';
  return `for name in ${words.join(' ')}; do
  python=$(command -v "$name") && [ -x "$python" ] && break
  python=
done
if [ -n "$python" ]; then report version "$("$python" -V 2>&1 | head -n 1)"; fi
report python "$python"`;
}

function buildDirectoryCheck(requirements: AnsibleRequirements, loginUser: string | undefined): string {
  const path = quoteRemotePath(getTemporaryDirectory(requirements, loginUser).value);
  if (path === undefined) return '';
  return `directory=${path}
while [ ! -e "$directory" ] && parent=$(dirname -- "$directory") && [ "$parent" != "$directory" ]; do directory=$parent; done
if [ -d "$directory" ] && [ -w "$directory" ] && [ -x "$directory" ]; then
  result=$({ df -Pk "$directory"; df -Pi "$directory"; } | awk '$2 + 0 > 0 && $4 == "0" { print "full"; exit }')
else result=unwritable; fi
report directory "\${result:-writable} $directory"`;
}

/** `-n` stops before PAM, so that no failed authentication is counted, and `-k` caches no credentials. */
function buildSudoCheck({ become }: AnsibleRequirements, loginUser: string | undefined): string {
  // Ansible does not call sudo to become the login user.
  if (become && become.user === loginUser) return 'report become "allowed "';
  if (become?.method !== 'sudo') return '';
  return `if ! command -v sudo >/dev/null; then result=missing output=
elif output=$(sudo -k -H -S -n -u ${quote(become.user)} /bin/sh -c : 2>&1); then result=allowed output=
else case $output in
  *'must have a tty'*) result=tty ;;
  *'password is required'* | *'authentication is required'*) result=password ;;
  *) result=denied ;;
esac; fi
report become "$result $(printf %s "$output" | tr '\\n' ' ')"`;
}

/** Builds the read-only sh script that checks `requirements`. The steps most likely to hang come last. */
export function buildRequirementsScript(requirements: AnsibleRequirements, loginUser?: string): string {
  return `{
report() { printf 'sshwhy:%s %s\\n' "$1" "$2"; }
export LC_ALL=C
${buildPythonCheck(requirements)}
${buildDirectoryCheck(requirements, loginUser)}
${becomesUnprivilegedUser(requirements, loginUser) ? SETFACL_CHECK : ''}
${buildSudoCheck(requirements, loginUser)}
} </dev/null 2>/dev/null`;
}

export function parseRequirementsOutput(stdout: string): AnsibleInspection {
  const getValue = (key: string): string | undefined => parseScriptValues(stdout, key)[0]?.slice(0, MAX_DETAIL_LENGTH);
  const parseResult = <Result extends string>(key: string, results: readonly Result[]): [Result?, string?] => {
    const [name, ...words] = getValue(key)?.split(' ') ?? [];
    return [results.find((result) => result === name), words.join(' ').trim()];
  };
  const setfacl = getValue('setfacl');
  const pythonPath = getValue('python');
  const version = /^Python (\d+\.\d+(?:\.\d+)?)/.exec(getValue('version') ?? '')?.[1];
  const [becomeResult, output = ''] = parseResult('become', BECOME_RESULTS);
  const [directoryResult, path = ''] = parseResult('directory', TEMPORARY_DIRECTORY_RESULTS);
  return {
    ...(pythonPath !== undefined && { python: pythonPath ? { path: pythonPath, ...(version && { version }) } : null }),
    ...(setfacl && { hasSetfacl: setfacl === 'yes' }),
    ...(becomeResult && { become: { result: becomeResult, output } }),
    ...(directoryResult && { temporaryDirectory: { result: directoryResult, path } }),
  };
}

/**
 * Extends `afterLogin` with one command that checks `requirements`. It runs last, since `afterLogin` may wait for the
 * cloud-init run that installs Python.
 */
export function addAnsibleChecks(
  afterLogin: AfterLogin | undefined,
  requirements: AnsibleRequirements,
  onInspection: (inspection: AnsibleInspection) => void,
): AfterLogin {
  return async (attempt, runCommand, client) => {
    await afterLogin?.(attempt, runCommand, client);
    attempt.signal.throwIfAborted();
    const { record } = attempt;
    // The login and the shell have already succeeded, even if the attempt ends during this command.
    attempt.onEnd(() => {
      record.outcome = 'succeeded';
    });
    const command = escapeForAnyShell(buildRequirementsScript(requirements, record.login?.user));
    const limits = { timeoutMs: INSPECTION_TIMEOUT_MS, exitGraceMs: EXIT_GRACE_MS };
    // Ansible requests a terminal unless it pipelines, which decides the result under sudo's requiretty.
    const needsPty = requirements.become && !requirements.usesPipelining;
    const usesPty = needsPty && client && record.guest?.grantsPty !== false;
    const { stdout } = await (usesPty
      ? runRemoteCommand(attempt, client, command, { ...limits, pty: true })
      : runCommand(command, limits));
    const inspection = parseRequirementsOutput(attempt.redactOutput(stdout));
    if (needsPty && !usesPty && inspection.become?.result === 'tty') delete inspection.become;
    onInspection(inspection);
  };
}
