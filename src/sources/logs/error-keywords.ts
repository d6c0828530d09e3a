/**
 * Deliberately broad: a false positive only makes the verdict `unknown`, but a false negative exits 0 for a failed run.
 */
const ERROR_KEYWORDS = [
  'errors?|errored|erro|fatal|fata|panic|fail(?:ed|ures?)?|traceback|exception|segmentation fault',
  'killed|oomkilled|terminated|aborted|cancell?ed|interrupt(?:ed| received)',
  String.raw`exit(?:ed)?(?: with)?(?: exit)? (?:code|status):? -?[1-9]\d*`,
  'timed out|i/o timeout|timeout (?:waiting|while|exceeded)|deadline exceeded|exceeded the maximum',
  'denied|refused|not found|no such (?:file|host)|no route to|unreachable|(?:unable to|could not|cannot) (?:connect|auth\\w+|open|resolve)',
  'ssh: connect to host|load key(?= ")',
  'broken pipe|(?:lost|closed) connection|connection (?:closed|reset|corrupted|abandoned)|ssh_dispatch_run_fatal',
  'bad (?:owner|configuration|permissions|packet|port)|corrupted mac|identification has changed|no supported authentication',
  String.raw`(?:ssh|scp|sftp|ssh-add|ssh-keyscan|unix_listener|muxclient|mux_client_\w+|percent_expand|command-line(?: line \d+)?)(?=: )`,
  'invalid (?:characters|format|argument)|(?:unknown|illegal|unsupported) option|too long for|no user exists for uid',
  'account is currently not available|system is booting up|a (?:password|terminal) is required|usage: (?:ssh|scp)',
];
const ERROR_PATTERN = new RegExp(
  String.raw`(?<![\w./-]|\b(?:0|no|without) )(?:${ERROR_KEYWORDS.join('|')})(?![\w/-]|\.\w|["']?\s*[=:] ?(?:0|false|null)\b)|[a-z]Error: |"valid": false`,
  'i',
);
/** Matches an attribute in a plan or an output, whose value may contain any keyword. */
const ATTRIBUTE = /[\w"] += |[+~-] (?:resource|data) "|# \S+ (?:will|must) be/;

/** Checks whether `text`, a line that no reader recognized, appears to report a failure. */
export function hasErrorKeyword(text: string): boolean {
  const keywordIndex = ERROR_PATTERN.exec(text)?.index;
  if (keywordIndex === undefined) return false;
  const attributeIndex = ATTRIBUTE.exec(text)?.index;
  // An error message may itself quote an attribute.
  return attributeIndex === undefined || text.slice(keywordIndex, attributeIndex).includes(': ');
}
