import type { LogCause, LogEndpoint, LoggedAttempt, ParsedLogError } from '../../model/log.ts';
import type { FailureCollector, LogReader } from './failure-collector.ts';
import { addRecentHint, type RecentHint, updateRecentHint } from './hints.ts';
import { findEndpointInMessage, parseOpenSshErrorLine, SSH_ARGUMENT_ERROR, sanitizeEndpoint } from './messages.ts';

/**
 * Matches only OpenSSH's exact wording, because other programs also print "connection refused". Only channel 0 carries
 * a jump host's forwarded connection.
 */
const FAILURE =
  /ssh: (?:connect to host|Could not resolve)|Permission denied \([a-z]|Host key verification failed|Unable to negotiate with|_exchange_identification: |(?:Connection (?:closed|reset) by|Received disconnect from) (?:\S+ port|[\d.]+(?::|$))|during banner exchange|banner exchange: Connection to|Connection to \S+ (?:port \d+ timed out|closed by remote)|channel 0: open failed|client_loop: send disconnect|packet_write_wait: |Write failed: Broken pipe|Read from remote host \S+: |Timeout, server \S+ not responding|UNPROTECTED PRIVATE KEY|(?:Load|Error loading) key "|Identity file .{1,400} not accessible|no such identity: |Password change required|Please login as the user|must have a tty to run sudo|scp: (?:dest open|remote open|stat local) |subsystem request failed|TargetNotConnected|SessionManagerPlugin is not found/;
/** What a session without -v prints after a successful login. */
const SESSION_OUTPUT = /Last login: |Connection to \S{1,255} closed\.$/;
/** The run key for `ssh -v` before it opens a connection. */
const STARTUP_RUN = 'ssh';
/** "Host key verification failed" does not name the host, but this preceding warning may. */
const HOST_KEY_WARNING = /[Hh]ost key (?:is known )?for \[?([^\s\]]{1,255})(?:\]:(\d+))? (?:has changed|and you have)/;
const JUMP_COMMAND = /^Executing proxy command: .{0,999}-W '?(?<host>\[[^\]]+\]|[^\s:]+):(?<port>\d+)'? (?<via>\S+)$/;
const CONNECT_ATTEMPT = /^Connecting to (?<host>\S+) \[(?<address>\S+)\] port (?<port>\d+)/;
const AUTH_ATTEMPT = /^Authenticating to (?<host>\S+):(?<port>\d+) as '(?<user>.*)'/;
const NONZERO_EXIT = /^Exit status [1-9]\d{0,2}$/;
/** Within this many lines after an error, a disconnect message is treated as a consequence of that error. */
const MAX_FOLLOW_UP_LINES = 12;
/** An upper bound on the length of a jump host chain. */
const MAX_JUMPS = 8;
const DISCONNECT_CAUSES: LogCause[] = ['log-closed', 'log-connection-lost'];
const CAUSES_WITHOUT_HOST: LogCause[] = ['log-closed', 'log-no-banner'];
/** The run key for an ssh process that skipped an unusable key and may still log in with another. */
const SKIPPED_KEY_RUN = 'ssh without a key';
const CAUSES_BEFORE_HOST_KEY: LogCause[] = [
  'log-timeout',
  'log-refused',
  'log-unreachable',
  'log-dns',
  'log-no-banner',
  'log-closed',
];

interface Session extends LoggedAttempt {
  /** The IP address that the hostname resolved to. */
  address?: string;
  /** True while ssh is connecting to the jump host. */
  atBastion?: boolean;
  state: 'connecting' | 'authenticated' | 'failed';
}

/** Reads OpenSSH output, with or without -v. */
export class SshReader implements LogReader {
  private readonly collector: FailureCollector;
  private session: Session | undefined;
  /** The stack of sessions in a jump host chain that are waiting for the current one. */
  private outerSessions: Session[] = [];
  private skippedKeyError: ParsedLogError | undefined;
  private recentHint: RecentHint | undefined;
  private hostKeyEndpoint: LogEndpoint | undefined;
  private lastFailure: { key: string; line: number; parsedError: ParsedLogError } | undefined;

  constructor(collector: FailureCollector) {
    this.collector = collector;
  }

  readLine(text: string, line: number): boolean {
    const debugMatch = /\bdebug\d: /.exec(text);
    if (!debugMatch && this.session?.state === 'authenticated')
      this.recentHint = updateRecentHint(this.recentHint, text, line);
    const authenticatedHost = /Authenticated to (\S{1,255}) \(/.exec(text)?.[1];
    if (authenticatedHost || (debugMatch && text.includes('Authentication succeeded')))
      this.recordLogin(authenticatedHost);
    else if (debugMatch) this.readDebugLine(text.slice(debugMatch.index + debugMatch[0].length), line);
    else if (FAILURE.test(text) || SSH_ARGUMENT_ERROR.test(text)) return this.readFailure(text, line);
    else return this.readContextLine(text);
    return true;
  }

  private readFailure(text: string, line: number): boolean {
    const parsedError = parseOpenSshErrorLine(text);
    // "Error loading key" comes from ssh-add, which, unlike ssh, cannot fall back to another key.
    if (parsedError?.cause === 'log-key-unusable' && !text.includes('Error loading key')) {
      this.skippedKeyError ??= parsedError;
      this.collector.markRunning(SKIPPED_KEY_RUN, line);
    } else if (parsedError) this.recordFailure(parsedError, line);
    // "Connection to HOST port N timed out" has no cause of its own, but names the host that sent no banner.
    else if (this.lastFailure?.parsedError.cause === 'log-no-banner')
      this.recordFailure({ ...findEndpointInMessage(text), cause: 'log-closed' }, line);
    else return false;
    return true;
  }

  /** Reads a line that is not a failure but adds context to one, such as a host key warning. */
  private readContextLine(text: string): boolean {
    const [, host, port] = (text.includes('ost key ') && HOST_KEY_WARNING.exec(text)) || [];
    if (host) this.hostKeyEndpoint = sanitizeEndpoint({ host, port });
    const addedHost = /Permanently added '\[?([^'\],]{1,255})/.exec(text)?.[1];
    const cause = addedHost && this.collector.getFailure(`ssh ${addedHost}`)?.parsedError.cause;
    if (cause && CAUSES_BEFORE_HOST_KEY.includes(cause)) this.collector.clearFailure(`ssh ${addedHost}`);
    // The ssh process for a jump host prints this when its parent ssh process exits.
    if (text.endsWith('Killed by signal 1.')) return this.session?.bastion !== undefined;
    if (SESSION_OUTPUT.test(text)) return true;
    return (
      this.lastFailure !== undefined &&
      /stdio forwarding failed$|scp: (?:failed to upload|Connection closed)/.test(text)
    );
  }

  private readDebugLine(text: string, line: number): void {
    const { session } = this;
    if (text.startsWith('Reading configuration data') && session?.state !== 'connecting')
      this.collector.markRunning(STARTUP_RUN, line);
    // A connection through a ControlMaster logs no authentication.
    else if (text.includes('master session id')) this.collector.markFinished(STARTUP_RUN);
    const jump = JUMP_COMMAND.exec(text)?.groups;
    const connectAttempt = CONNECT_ATTEMPT.exec(text)?.groups;
    const login = AUTH_ATTEMPT.exec(text)?.groups;
    if (jump) this.beginJump(sanitizeEndpoint(jump), sanitizeEndpoint({ host: jump.via }), line);
    else if (connectAttempt && session?.atBastion && session.state === 'connecting') {
      session.bastion = sanitizeEndpoint(connectAttempt);
    } else if (connectAttempt) {
      this.beginSession(
        { ...sanitizeEndpoint(connectAttempt), address: sanitizeEndpoint({ host: connectAttempt.address }).host },
        line,
      );
    } else if (login && session?.state === 'connecting') {
      Object.assign(session.atBastion ? (session.bastion ?? {}) : session, sanitizeEndpoint(login));
    } else if (login) this.beginSession(sanitizeEndpoint(login), line);
    else if (text.startsWith('Executing proxy command') && session?.state !== 'connecting') this.beginSession({}, line);
    else if (NONZERO_EXIT.test(text))
      this.recordFailure(addRecentHint({ cause: 'log-script-failed', phrase: text }, this.recentHint), line);
  }

  private beginJump(endpoint: LogEndpoint, bastion: LogEndpoint, line: number): void {
    const { session, outerSessions } = this;
    const isInner = session?.state === 'connecting' && session.bastion?.host === endpoint.host;
    this.beginSession({ ...endpoint, bastion, atBastion: true }, line);
    if (isInner) this.outerSessions = [...outerSessions, session].slice(-MAX_JUMPS);
  }

  private beginSession(initialFields: LogEndpoint & Partial<Session>, line: number): void {
    this.session = { tool: 'ssh', line, state: 'connecting', ...initialFields };
    this.collector.markFinished(STARTUP_RUN);
    this.recentHint = undefined;
    this.outerSessions = [];
    this.lastFailure = undefined;
  }

  private recordLogin(name: string | undefined): void {
    const { session } = this;
    if (session?.atBastion) {
      session.atBastion = false;
      return;
    }
    const outerSession = this.outerSessions.pop();
    if (outerSession && session) {
      this.session = {
        ...outerSession,
        atBastion: false,
        bastion: { host: session.host, port: session.port, user: session.user },
      };
      return;
    }
    if (session) session.state = 'authenticated';
    for (const host of [name, session?.host]) this.collector.clearFailure(`ssh ${host}`);
    this.takeSkippedKeyError();
    this.lastFailure = undefined;
  }

  private takeSkippedKeyError(): ParsedLogError | undefined {
    const { skippedKeyError } = this;
    this.skippedKeyError = undefined;
    this.collector.markFinished(SKIPPED_KEY_RUN);
    return skippedKeyError;
  }

  /** Combines `reportedError` with the preceding lines. Returns `undefined` if it only repeats an earlier failure. */
  private resolveError(reportedError: ParsedLogError, line: number): ParsedLogError | undefined {
    const { lastFailure, hostKeyEndpoint } = this;
    this.hostKeyEndpoint = undefined;
    const skippedKey = this.takeSkippedKeyError();
    if (reportedError.cause === 'log-host-key') return { ...hostKeyEndpoint, ...reportedError };
    if (skippedKey && reportedError.cause === 'log-denied') return { ...reportedError, ...skippedKey };
    if (!DISCONNECT_CAUSES.includes(reportedError.cause)) return reportedError;
    const recentFailure = lastFailure && line - lastFailure.line <= MAX_FOLLOW_UP_LINES ? lastFailure : undefined;
    if (recentFailure && !reportedError.host) return undefined;
    // Some errors omit the host, which the next line provides.
    if (
      recentFailure &&
      !recentFailure.parsedError.host &&
      CAUSES_WITHOUT_HOST.includes(recentFailure.parsedError.cause)
    ) {
      this.collector.clearFailure(recentFailure.key);
      return { ...reportedError, ...recentFailure.parsedError };
    }
    return this.findSession(reportedError)?.state === 'authenticated'
      ? { ...reportedError, cause: 'log-connection-lost' }
      : reportedError;
  }

  /** Returns the session parsed from `-v` output, unless the error is about a different `host`. */
  private findSession({ host }: ParsedLogError): Session | undefined {
    const { session } = this;
    if (!session || session.state === 'connecting') return session;
    return [undefined, session.host, session.address, session.bastion?.host].includes(host) ? session : undefined;
  }

  private recordFailure(reportedError: ParsedLogError, line: number): void {
    const parsedError = this.resolveError(reportedError, line);
    if (!parsedError) return;
    const session = this.findSession(parsedError);
    const key = `ssh ${session?.host ?? parsedError.host}`;
    this.lastFailure = { key, line, parsedError };
    if (!session) {
      this.collector.recordFailure(key, { tool: 'ssh', line, parsedError });
      return;
    }
    const { state: _, address, atBastion: isAtBastion, ...attempt } = session;
    const sessionError = { ...parsedError, ...(address && { host: address }), ...(isAtBastion && { isAtBastion }) };
    this.collector.recordFailure(key, { ...attempt, line, parsedError: sessionError });
    session.state = 'failed';
  }

  finish(): void {
    if (this.session?.state === 'connecting') this.recordFailure({ cause: 'log-unfinished' }, this.session.line);
  }
}
