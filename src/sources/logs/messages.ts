import { isIPv6 } from 'node:net';
import type { LogCause, LogEndpoint, LogHint, ParsedLogError } from '../../model/log.ts';
import { isValidPort } from '../../model/ports.ts';
import { collapseWhitespace } from '../../util/text.ts';

/** TCP connection errors as reported by Go and by the C libraries of Unix and Windows. */
const TCP_ERROR_PATTERNS: [RegExp, LogCause][] = [
  [/i\/o timeout|(?:connection|operation) timed out|did not properly respond/i, 'log-timeout'],
  [/connection refused|actively refused/i, 'log-refused'],
  [/no route to host|(?:network|host) is (?:unreachable|down)|an unreachable (?:network|host)/i, 'log-unreachable'],
];

type ErrorPattern = [pattern: RegExp, cause: LogCause, hint?: LogHint];

/** Errors in OpenSSH's arguments or configuration. */
const SSH_ARGUMENT_PATTERNS: ErrorPattern[] = [
  [/too long for Unix domain socket|ControlPath (?:"[^"]{1,400}" )?(too long)/, 'log-bad-ssh-argument', 'control-path'],
  [/(?:hostname|remote username) contains invalid characters/, 'log-bad-ssh-argument', 'invalid-name'],
  [/(Could not resolve hostname) \\?["'“‘]/, 'log-dns', 'invalid-name'],
  [
    /Bad configuration option(?=: )|Can't open user config file|Bad port(?= ')|Bad stdio forwarding specification|Invalid -J argument|Bad SSH2 (?:cipher|mac) spec|Bad key types|no argument after keyword/,
    'log-bad-ssh-argument',
  ],
];

export const SSH_ARGUMENT_ERROR = new RegExp(SSH_ARGUMENT_PATTERNS.map(([{ source }]) => source).join('|'));

/** What Ansible reports when the login works but it cannot run a module, when the host lacks a resource, or when a local program is missing. */
const ANSIBLE_PATTERNS: ErrorPattern[] = [
  [
    /future feature annotations is not defined|[Aa]nsible(?:-core)? requires (?:a minimum of )?Python/,
    'log-host-requirement',
    'python-too-old',
  ],
  [
    /No python interpreters found|(The module interpreter) \S{1,255} was not found|python[\d.]{0,5}: (?:not found|No such file or directory|command not found)(?=.{0,999}(?:MODULE FAILURE|interpreter|module_stdout|"rc": 127))/,
    'log-host-requirement',
    'python-missing',
  ],
  [/must have a tty to run sudo/, 'log-host-requirement', 'requiretty'],
  [
    /(?:Missing|Incorrect) sudo password|sudo: a password is required|waiting for privilege escalation prompt/,
    'log-host-requirement',
    'sudo-password',
  ],
  [/Failed to set permissions on the temporary files/, 'log-host-requirement', 'become-user'],
  [
    /Failed to create temporary directory|Authentication or permission failure(?=\. +In some cases)/,
    'log-host-requirement',
    'remote-tmp',
  ],
  [/you must install the sshpass program/, 'log-bad-ssh-argument', 'sshpass-missing'],
  [
    /sftp-server: (?:No such file or directory|not found)|failed to open a SFTP connection/,
    'log-upload-failed',
    'sftp-server',
  ],
  [/failed to transfer file to/, 'log-upload-failed'],
  [/\brc"?: 137\b|Cannot allocate memory/, 'log-script-failed', 'out-of-memory'],
  [/No space left on device/, 'log-script-failed', 'disk-full'],
  [/Failed to lock apt|Could not get lock/, 'log-script-failed', 'package-lock'],
];

const LAUNCH_ERROR =
  /^(?:VPCIdNotSpecified:|No (?:AMI|Subnets?|VPC) (?:was|were) found matching|Error (?:launching source (?:spot )?instance|waiting for (?:instance \(\S{1,30}\) to become ready|fleet request))|(?:creating|waiting for) EC2 Instance(?: \(\S{1,30}\) create)?:)/;
/** An error code of the EC2 API, or the state reason of an instance. */
const AWS_ERROR_CODE =
  /\b(?:(?:Client|Server)\.[A-Z][A-Za-z]{1,50}|(?:Insufficient|Invalid|Unsupported|Unauthorized|Missing|MaxSpot)[A-Za-z]{0,40}(?:\.[A-Z][A-Za-z]{1,30})?(?=:)|[A-Z][A-Za-z]{1,30}LimitExceeded|VPCIdNotSpecified|VPCResourceNotSpecified|OptInRequired|PendingVerification|AuthFailure|ResourceNotReady|SpotMaxPriceTooLow)\b/;

/**
 * The first matching pattern wins. The report quotes its capture group, or else the whole match, so neither may match
 * arbitrary text.
 */
const ERROR_PATTERNS: ErrorPattern[] = [
  ...SSH_ARGUMENT_PATTERNS,
  [
    /(?:Process exited with status|non-zero exit status:) 137\b(?: from signal KILL)?/,
    'log-script-failed',
    'out-of-memory',
  ],
  [
    /sftp-server: (?:No such file or directory|not found)|subsystem request failed|failed to open a SFTP connection/,
    'log-upload-failed',
    'sftp-server',
  ],
  [/must have a tty to run sudo/, 'log-script-failed', 'requiretty'],
  [/TargetNotConnected|SessionManagerPlugin is not found/, 'log-closed', 'session-manager'],
  [/Process exited with status 126\b/, 'log-not-executable'],
  [/(?:Process exited with status|non-zero exit status:) 127\b/, 'log-command-not-found'],
  [/non-zero exit status: 126\b/, 'log-not-executable'],
  [/(?:Process exited with status|non-zero exit status:) \d{1,7}(?: from signal [A-Z]{2,6})?/, 'log-script-failed'],
  [/exited without exit status or exit signal|Script disconnected unexpectedly/, 'log-connection-lost'],
  [
    /client_loop: send disconnect|closed by remote host\.|Timeout, server(?= \S+ not responding)/,
    'log-connection-lost',
  ],
  [/packet_write_wait|Write failed: Broken pipe|Read from remote host/, 'log-connection-lost'],
  [/login as the user "[a-z][\w-]{0,31}"/, 'log-wrong-user'],
  [/Your password has expired|Password change required/, 'log-password-expired'],
  [/SCP failed to start/, 'log-no-scp'],
  [/pty-req failed/, 'log-no-pty'],
  [/host for provisioner cannot be empty|dial tcp :\d{1,5}/, 'log-no-host'],
  [/Missing connection configuration|invalid (?:empty|null) string in 'scripts?'/, 'log-bad-provisioner'],
  [/Failed to open script|Error reading script: EOF|^stat(?= .{1,400}: no such file)/, 'log-bad-provisioner'],
  [/SSH_AUTH_SOCK not-specified|Error connecting to SSH_AUTH_SOCK/, 'log-no-agent'],
  [/Failed to (?:read|parse) (?:ssh private )?key|UNPROTECTED PRIVATE KEY FILE|no such identity/, 'log-key-unusable'],
  [/Identity file .{1,400} (not accessible)(?!.*ssh: )/, 'log-key-unusable'],
  [/(?:Load|Error loading) key ".{1,400}": (invalid format|error in libcrypto|bad permissions)/, 'log-key-unusable'],
  [/Too many authentication failures/i, 'log-too-many-keys'],
  [/attempted methods \[none\]/, 'log-no-credential'],
  [
    /unable to authenticate|Permission denied \([a-z,-]{1,99}\)|Invalid\/incorrect (?:username\/)?password/,
    'log-denied',
  ],
  // Paramiko's message, and Go's when a server rejects a password immediately.
  [/Failed to authenticate(?=: Authentication failed)|unexpected message type 51/, 'log-denied'],
  [/knownhosts: key (?:mismatch|is unknown|is revoked)|Host key verification failed/, 'log-host-key'],
  [/no common algorithm|no matching (?:host key type|key exchange method|cipher|MAC) found/, 'log-no-algorithm'],
  [/administratively prohibited/, 'log-forwarding-refused'],
  [/Connection Error: StatusCode: \d{3}/, 'log-proxy-refused'],
  [/no such host|Could not resolve hostname|Name or service not known|failure in name resolution/, 'log-dns'],
  [/lookup(?= \S{1,255}(?: on \S{1,64})?: )/, 'log-dns'],
  [/timed out during banner exchange|Error reading SSH protocol banner/, 'log-no-banner'],
  [
    /(?:Failed to upload script|Upload failed|Error uploading script)(?=:)|\bscp(?=: .{1,400}: (?:Permission denied|No s|Read-only|Is a dir))/,
    'log-upload-failed',
  ],
  [/handshake failed(?:: EOF)?|(?:kex|ssh)_exchange_identification|Connection (?:closed|reset) by/, 'log-closed'],
  [/Received disconnect from|banner exchange(?=: Connection to \S+ port \d)/, 'log-closed'],
  ...TCP_ERROR_PATTERNS,
  [/last error: (?:%!\w\()?<nil>\)?|Timeout waiting for SSH|^timeout$/, 'log-no-cause'],
  // Ansible's ssh prints this on every exit, so all other patterns take precedence.
  [/Shared connection(?= to \S+ closed)/, 'log-connection-lost'],
];

const UPLOAD_REASON = /Permission denied|No such file or directory|No space left|Read-only file system|Is a directory/;
const UPLOAD_HINTS: Record<string, LogHint> = {
  'Is a directory': 'destination-is-directory',
  'No such file or directory': 'destination-missing',
  'No space left': 'disk-full',
};

const HOST = String.raw`(?<host>\[[^\s\]]{1,64}\]|[^\s:()]{1,255})`;
const ENDPOINT_PATTERNS = [
  new RegExp(String.raw`authentication failed \((?<user>\S{0,64})@${HOST}:(?<port>\d+)\)`),
  /\blookup (?<host>[^\s:]{1,255})/,
  new RegExp(String.raw`dial tcp[46]? ${HOST}:(?<port>\d+)`),
  /(?:connect to host|negotiate with|(?:closed|reset) by|disconnect from|Connection to) (?<host>\S{1,255}) port (?<port>\d+)/,
  /resolve hostname (?<host>\S{1,255}):/,
  /@(?<=(?:^|\s)(?<user>\S{1,64})@)(?<host>[^\s@]{1,255}): Permission denied/,
  /Connection to (?<host>\S{1,255}) closed by/,
  /Read from remote host (?<host>\S{1,255}): /,
  /(?:Received disconnect from|Connection closed by) (?<host>[\d.]{7,15})(?::|$)/,
];

/**
 * Builds an endpoint from the valid values among `host`, `port` and `user`. They are later passed to ssh and to a
 * ProxyCommand, so a value that could be an option or shell syntax is dropped.
 */
export function sanitizeEndpoint({
  host = '',
  port,
  user = '',
}: Partial<Record<keyof LogEndpoint, string>>): LogEndpoint {
  const unbracketedHost = host.startsWith('[') && host.endsWith(']') ? host.slice(1, -1) : host;
  const endpoint: LogEndpoint = {};
  // ssh reports a peer behind a proxy as UNKNOWN, port 65535.
  if (unbracketedHost === 'UNKNOWN') return endpoint;
  if (
    /^\w[\w.-]{0,252}$/.test(unbracketedHost) ||
    (unbracketedHost.includes(':') && isIPv6(unbracketedHost) && !unbracketedHost.includes('%'))
  )
    endpoint.host = unbracketedHost;
  if (isValidPort(Number(port))) endpoint.port = Number(port);
  if (/^\w[\w.@-]{0,63}$/.test(user)) endpoint.user = user;
  return endpoint;
}

export function findEndpointInMessage(message: string): LogEndpoint {
  for (const pattern of ENDPOINT_PATTERNS) {
    const groups = pattern.exec(message)?.groups;
    if (groups) return sanitizeEndpoint(groups);
  }
  return {};
}

/** Parses an error `message` from Go's SSH client or from OpenSSH. */
export function parseSshErrorMessage(message: string): ParsedLogError | undefined {
  const text = collapseWhitespace(message);
  // Terraform reports WinRM errors in the same format as SSH errors.
  if (text.includes('/wsman')) return undefined;
  return matchErrorPatterns(text, ERROR_PATTERNS);
}

function matchErrorPatterns(text: string, patterns: ErrorPattern[]): ParsedLogError | undefined {
  for (const [pattern, cause, patternHint] of patterns) {
    const match = pattern.exec(text);
    if (!match) continue;
    const reason = cause === 'log-upload-failed' && !patternHint && UPLOAD_REASON.exec(text)?.[0];
    const phrase = reason && reason !== match[0] ? `${match[0]}: … ${reason}` : (match[1] ?? match[0]);
    const hint = reason ? UPLOAD_HINTS[reason] : patternHint;
    const parsedError: ParsedLogError = { cause, phrase, ...(hint && { hint }) };
    if (text.includes('Error connecting to bastion')) parsedError.isAtBastion = true;
    return Object.assign(parsedError, findEndpointInMessage(text));
  }
  return undefined;
}

/** Parses the `result` of a failed Ansible task. Only if `isSshFailure` can an SSH error in it be Ansible's own. */
export function parseAnsibleError(result: string, isSshFailure: boolean): ParsedLogError | undefined {
  const sshError = isSshFailure ? parseSshErrorMessage(result) : undefined;
  if (sshError && sshError.phrase !== 'Shared connection') return sshError;
  const parsedError = matchErrorPatterns(collapseWhitespace(result), ANSIBLE_PATTERNS) ?? sshError;
  // Ansible chooses the destination, so the fix for a `file` provisioner does not apply.
  if (parsedError?.hint?.startsWith('destination-')) delete parsedError.hint;
  return parsedError;
}

/** Parses Packer's or Terraform's error for an instance that did not start. `detail` is the text after `title`. */
export function parseLaunchError(title: string, detail: string = ''): ParsedLogError | undefined {
  if (!LAUNCH_ERROR.test(title)) return undefined;
  return { cause: 'log-launch-failed', phrase: AWS_ERROR_CODE.exec(`${title} ${detail}`)?.[0] };
}

/** Parses one line of OpenSSH output. Its most common error has a fixed format, so that case skips `ERROR_PATTERNS`. */
export function parseOpenSshErrorLine(text: string): ParsedLogError | undefined {
  const connectMatch = /ssh: connect to host (\S{1,255}) port (\d+): (.*)/.exec(text);
  if (!connectMatch) return parseSshErrorMessage(text);
  const [, host, port, reason = ''] = connectMatch;
  for (const [pattern, cause] of TCP_ERROR_PATTERNS) {
    const phrase = pattern.exec(reason)?.[0];
    if (phrase) return Object.assign(sanitizeEndpoint({ host, port }), { cause, phrase });
  }
  return undefined;
}
