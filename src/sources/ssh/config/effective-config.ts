import { InputError } from '../../../util/input-error.ts';
import { runSubprocess } from '../../../util/subprocess.ts';
import { escapeUnprintable, formatDuration } from '../../../util/text.ts';
import type { ClientRequest } from '../client.ts';
import { type ConfigLine, listAppliedConfigLines } from './applied-lines.ts';

// `ssh -G` takes milliseconds, unless `Match exec` or `CanonicalizeHostname` waits on a network.
const MAX_EVALUATION_MS = 10_000;
// The log has a line for each included file and each Match; this fits about 100,000 lines.
const MAX_OUTPUT_BYTES = 16 * 1024 * 1024;
const MAX_ERROR_LINES = 3;
/** ssh exits with this before it parses any argument, as under `docker run -u 4242`. */
const NO_PASSWD_ENTRY = /^No user exists for uid \d+/;

/** Hints by error text. ssh prints non-ASCII bytes as octal escapes. */
const CONFIG_ERROR_HINTS: [RegExp, string][] = [
  [/^command-line:? line 0/, "Fix the SSH arguments in Ansible's inventory or ansible.cfg."],
  [/\\357\\273\\277|\uFEFF/, 'The file starts with a byte order mark: save it as UTF-8 without one.'],
  [/\\377\\376|\\376\\377/, 'The file is UTF-16: save it as UTF-8 without a byte order mark.'],
  [/\\302\\240|\u00A0/, 'The line contains a no-break space: replace it with a regular space.'],
  [/Bad owner or permissions/, 'The file must be owned by you and not writable by others: run chmod 600 on it.'],
];

/** Patterns for the last debug line while ssh is blocked on a step that the configuration requires. */
const BLOCKING_STEPS: [RegExp, string][] = [
  [/^debug1: Executing command: /, 'a Match exec command'],
  [/^debug\d: resolve_(canonicalize: attempting|host: lookup) /, 'a DNS lookup for CanonicalizeHostname'],
];

/** `ssh -G` timed out, with no evidence that the configuration is the cause. The verdict is then `unknown`. */
export class SshConfigTimeoutError extends InputError {
  constructor(message: string) {
    super('ssh-config-timeout', message);
  }
}

export interface EffectiveSshConfig {
  /** By keyword in lower case. */
  values: Map<string, string[]>;
  lines: ConfigLine[];
  /** ssh's version, such as `OpenSSH_10.7p1`. */
  version?: string;
}

function createConfigError(log: string): InputError {
  const lines = log.split(/\r?\n/).filter((line) => line && !/^(debug\d|OpenSSH_)|terminating, \d+ bad/.test(line));
  const errorText = lines.slice(0, MAX_ERROR_LINES).join('; ').replace(/\.$/, '') || 'it gave no reason';
  const hint =
    CONFIG_ERROR_HINTS.find(([pattern]) => pattern.test(errorText))?.[1] ?? 'Fix the file, or ignore it with -F none.';
  return new InputError('bad-ssh-config', escapeUnprintable(`ssh rejects its configuration: ${errorText}. ${hint}`));
}

/**
 * Attributes the timeout to the configuration only if `log` shows ssh blocked on it and `--timeout` did not shorten
 * `timeoutMs`.
 */
function createTimeoutError(log: string, timeoutMs: number): InputError {
  const lastLine = log.trimEnd().split('\n').at(-1) ?? '';
  const step = BLOCKING_STEPS.find(([pattern]) => pattern.test(lastLine))?.[1];
  const summary = `ssh -G did not exit within ${formatDuration(timeoutMs)}${step ? `, while waiting for ${step}` : ''}`;
  if (timeoutMs < MAX_EVALUATION_MS) return new SshConfigTimeoutError(`${summary}; increase --timeout`);
  if (!step) return new SshConfigTimeoutError(`${summary}; this machine may be overloaded`);
  return new InputError('bad-ssh-config', `${summary}. Fix that in ssh_config, or pass -F none.`);
}

function parseConfigDump(dump: string): EffectiveSshConfig['values'] {
  const values: EffectiveSshConfig['values'] = new Map();
  for (const [, keyword = '', value = ''] of dump.matchAll(/^(\w+) (.*)$/gm)) {
    values.getOrInsert(keyword, []).push(value);
  }
  return values;
}

/** Runs `ssh -G` with `args`. Returns `undefined` if ssh is not installed or cannot run as this uid. */
export async function loadEffectiveConfig(
  args: string[],
  request: ClientRequest,
): Promise<EffectiveSshConfig | undefined> {
  const timeoutMs = Math.ceil(Math.min(request.timeoutMs, MAX_EVALUATION_MS));
  // A `Match exec` command may prompt for a login.
  const options = { env: request.env, timeoutMs, maxBytes: MAX_OUTPUT_BYTES, canPrompt: true };
  const { status, stdout, stderr: log } = await runSubprocess('ssh', ['-G', '-T', '-vvv', ...args], options);
  const version = /OpenSSH_\S+/.exec(log)?.[0];
  if (status === 0) return { values: parseConfigDump(stdout.toString()), lines: listAppliedConfigLines(log), version };
  if (status === 'absent' || NO_PASSWD_ENTRY.test(log)) return undefined;
  if (status !== 'timeout') throw createConfigError(status === 'too-long' ? 'its output exceeded the size limit' : log);
  throw createTimeoutError(log, timeoutMs);
}
