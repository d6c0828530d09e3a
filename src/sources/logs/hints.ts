import type { LogCause, LogHint, ParsedLogError } from '../../model/log.ts';

/** Messages in a remote command's output that say why it failed. The first matching pattern wins. */
const OUTPUT_PATTERNS: [RegExp, LogHint][] = [
  [
    /(?:^|: +\d{1,7} )Killed(?: {2}|$)|Cannot allocate memory|[Oo]ut of memory|\bMemoryError\b|Killed signal terminated/,
    'out-of-memory',
  ],
  [/No space left on device|enough free space in|more space (?:needed )?on the \S{1,99} filesystem/, 'disk-full'],
  [/Please login as the user "/, 'wrong-user'],
  [/must have a tty to run sudo/, 'requiretty'],
  [
    /sudo: (?:a (?:password|terminal) is required|no tty present)|(?:Missing|Incorrect) sudo password|waiting for privilege escalation prompt|is not in the sudoers file/,
    'sudo-password',
  ],
  [
    /are you root\?|need to be root|has to be run (?:with superuser|under the root)|requires superuser privilege|Could not open lock file/,
    'needs-root',
  ],
  [
    /Could not get lock|is another process using it\?|holding the yum lock|can't create transaction lock/,
    'package-lock',
  ],
  [
    /Temporary failure resolving|Could not resolve host:|Cannot find a valid baseurl|(?:Could not|Unable to|Cannot initiate the) connect(?:ion)? to \S{1,255}:(?:80|443|https?)\b|Failed to connect to \S{1,255} port (?:80|443)\b|Curl error \((?:6|7|28)\)/,
    'no-internet',
  ],
  [/Unable to locate package|has no installation candidate/, 'package-not-found'],
  [/(?:\\r|\^M)['’]?: (?:command not found|bad interpreter|No such file)/, 'crlf'],
  [
    /\d: (?:(?:source|\[\[|pushd|declare|shopt): not found|set: Illegal option -o pipefail|Bad substitution|Syntax error: (?:"\("|redirection) unexpected)/,
    'bash-syntax',
  ],
  [/\/(?:script|terraform)_\d{1,12}\.sh: Permission denied/, 'noexec'],
  [/\[Y\/n\] Abort\.|Is this ok \[y\/(?:d\/)?N\]: (?:Operation aborted|Exiting)/, 'confirmation-prompt'],
];
/** Most lines match no pattern, and one test is faster than one for each. */
const ANY_OUTPUT_PATTERN = new RegExp(OUTPUT_PATTERNS.map(([{ source }]) => source).join('|'));
/** Loopback is a service of the script's own, not the internet. */
const LOOPBACK = /\b(?:localhost|127\.0\.0\.1)\b/;
/** A message that more lines of output follow did not end the script. */
const MAX_FOLLOWING_LINES = 8;
const SCRIPT_CAUSES: LogCause[] = ['log-script-failed', 'log-command-not-found', 'log-not-executable'];
/** The later hint is a consequence of the earlier one: apt has no index without internet access. */
const CONSEQUENCES: Partial<Record<LogHint, LogHint>> = { 'no-internet': 'package-not-found' };

function findOutputHint(text: string): LogHint | undefined {
  if (!ANY_OUTPUT_PATTERN.test(text)) return undefined;
  const hint = OUTPUT_PATTERNS.find(([pattern]) => pattern.test(text))?.[1];
  return hint === 'no-internet' && LOOPBACK.test(text) ? undefined : hint;
}

/** The latest hint in a remote script's output. */
export interface RecentHint {
  hint: LogHint;
  line: number;
  followingLineCount: number;
}

/** Returns the hint that is current after `text`, the next line of a script's output. */
export function updateRecentHint(previous: RecentHint | undefined, text: string, line: number): RecentHint | undefined {
  if (text === '') return previous;
  const hint = findOutputHint(text);
  if (previous && hint && CONSEQUENCES[previous.hint] === hint) return { ...previous, followingLineCount: 0 };
  if (hint) return { hint, line, followingLineCount: 0 };
  return previous && previous.followingLineCount < MAX_FOLLOWING_LINES
    ? { ...previous, followingLineCount: previous.followingLineCount + 1 }
    : undefined;
}

/** Adds `recentHint` to `parsedError` if that reports a failed script. */
export function addRecentHint(parsedError: ParsedLogError, recentHint: RecentHint | undefined): ParsedLogError {
  if (!recentHint || !SCRIPT_CAUSES.includes(parsedError.cause)) return parsedError;
  // The exit status has already determined another hint.
  if (parsedError.hint && parsedError.hint !== recentHint.hint) return parsedError;
  const cause = recentHint.hint === 'wrong-user' ? 'log-wrong-user' : parsedError.cause;
  return { ...parsedError, cause, hint: recentHint.hint, hintLine: recentHint.line };
}
