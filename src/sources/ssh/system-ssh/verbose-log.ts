import type { ConnectionStage, FailureKind, KeyProblem, LoginAttempt } from '../../../model/probe.ts';
import { THROTTLE_MESSAGE } from '../handshake/banner.ts';
import { TOO_MANY_AUTH_FAILURES } from '../lockout/denials.ts';
import type { StagedAttempt } from '../staged-attempt.ts';

/** Long enough for the user to touch a hardware key. */
export const STAGE_TIMEOUT_MS = 20_000;

const FAILURE_PATTERNS: [RegExp, FailureKind][] = [
  [/^ssh: Could not resolve hostname/, 'not-found'],
  [/^ssh: connect to host .*timed out/, 'timeout'],
  [/^ssh: connect to host .*refused/, 'refused'],
  [/^ssh: connect to host .*(unreachable|No route)/, 'unreachable'],
  [/^Unable to negotiate with/, 'no-algorithm'],
  [/^Host key verification failed/, 'untrusted'],
  [/^\S+: Permission denied \(/, 'denied'],
  [TOO_MANY_AUTH_FAILURES, 'denied'],
  [/^(Connection (closed|reset) by|Received disconnect from|kex_exchange_identification:)/, 'closed'],
];

/** Updates an attempt from the log lines of `ssh -v`. */
export class VerboseLogParser {
  private readonly attempt: StagedAttempt;
  private readonly login: LoginAttempt;
  /** Set when ssh may have skipped a key because it needed a passphrase or a PIN. */
  private signingProblem: KeyProblem | undefined;

  constructor(attempt: StagedAttempt, login: LoginAttempt) {
    this.attempt = attempt;
    this.login = login;
  }

  parseLine(line: string): void {
    if (this.attempt.signal.aborted) return;
    if (line.startsWith('debug1: ')) this.parseDebugLine(line.slice('debug1: '.length));
    else this.parseMessage(line);
  }

  private enterStage(stage: ConnectionStage): void {
    this.attempt.enterStage(stage, STAGE_TIMEOUT_MS, (detail) =>
      // An accepted hardware key waits for a touch, which is not a server timeout.
      stage === 'login' && this.login.acceptedKey
        ? this.attempt.end('abandoned')
        : this.attempt.fail('timeout', detail),
    );
  }

  private parseDebugLine(text: string): void {
    const { attempt, login } = this;
    const { record } = attempt;
    const captureGroups = (pattern: RegExp): string[] | undefined => pattern.exec(text)?.slice(1);
    const [address] = captureGroups(/^Connecting to \S+ \[(\S+)\] port/) ?? [];
    const [protocol, software] = captureGroups(/^Remote protocol version (\S+), remote software version (.*)/) ?? [];
    const [type, fingerprint] = captureGroups(/^Server host (?:key|certificate): (\S+) (SHA256:[\w+/]+)/) ?? [];
    const [methods] = captureGroups(/^Authentications that can continue: (\S*)/) ?? [];
    const [verb, keyType = '', key] =
      captureGroups(/^(Offering public|Server accepts) key:.*? (\S+) (SHA256:[\w+/]+)/) ?? [];
    const [greeting = ''] = captureGroups(/^\w+_exchange_identification: banner line \d+: (.*)/) ?? [];
    if (THROTTLE_MESSAGE.test(greeting)) attempt.fail('throttled', greeting);
    else if (address) {
      record.address = address;
      if (attempt.stage !== 'tcp') this.enterStage('tcp');
    } else if (text.startsWith('Local version string')) this.enterStage('banner');
    else if (software) {
      record.serverVersion = `SSH-${protocol}-${software}`;
      this.enterStage('key-exchange');
    } else if (type && fingerprint && attempt.stage === 'key-exchange') {
      record.hostKey ??= { type, fingerprint };
      this.enterStage('host-key');
    } else if (text === 'SSH2_MSG_NEWKEYS received' && attempt.stage === 'host-key') {
      record.login = login;
      this.enterStage('login');
    } else if (methods !== undefined) login.methods = methods.split(',');
    else if (key && verb === 'Offering public') login.offeredKeys.push(key);
    else if (key) {
      login.acceptedKey = key;
      // The log is the same whether BatchMode skipped a passphrase or the server rejected a key that it had accepted.
      const kind = /-(CERT|SK)/.test(keyType) ? 'unsupported' : 'encrypted';
      this.signingProblem = { kind, detail: 'ssh may have needed a passphrase or a PIN, and was not allowed to ask' };
    } else this.parseAuthSuccess(text);
  }

  private parseAuthSuccess(text: string): void {
    const [, legacyMethod, method] =
      /^Authentication succeeded \((\S+)\)|^Authenticated to .* using "(\S+)"/.exec(text) ?? [];
    if (!(legacyMethod ?? method) || this.attempt.stage !== 'login') return;
    this.login.acceptedMethod = legacyMethod ?? method;
    this.enterStage('command');
  }

  private parseMessage(line: string): void {
    const { attempt, login } = this;
    this.parseAuthSuccess(line);
    if (/^Authenticated (using \S+ )?with partial success/.test(line)) login.partial = true;
    const kind = FAILURE_PATTERNS.find(([pattern]) => pattern.test(line))?.[1];
    if (!kind) return;
    if (TOO_MANY_AUTH_FAILURES.test(line)) login.maxAuthTries = login.offeredKeys.length;
    if (kind === 'denied' && login.methods.some((name) => name === 'password' || name === 'keyboard-interactive')) {
      login.password = 'none';
    }
    if (kind === 'denied' && this.signingProblem && !login.partial) {
      login.signingError = this.signingProblem;
      attempt.end('abandoned');
    } else attempt.fail(kind, line);
  }
}
