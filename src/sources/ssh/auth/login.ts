import type { AnyAuthMethod, BaseAgent, ParsedKey, Prompt, SignCallback, SigningRequestOptions } from 'ssh2';
import { type Fact, isMissing } from '../../../model/fact.ts';
import { getKeyOfferLimit } from '../../../model/openssh-version.ts';
import type { KeyProblem, LoginAttempt } from '../../../model/probe.ts';
import { readBlobKeyType } from '../../../parsers/ssh-keys/wire.ts';
import type { ClientSettings } from '../client.ts';
import { findForbiddenAlgorithm } from '../config/algorithms.ts';
import type { Ssh2, SshSession } from '../handshake/session.ts';
import type { KeyHandle, KeyRing } from '../keys/index.ts';
import { SigningError } from '../keys/unlock.ts';
import { acquireLoginPermit, DenialTracker, getDenialTracker, TOO_MANY_AUTH_FAILURES } from '../lockout/denials.ts';
import type { StagedAttempt } from '../staged-attempt.ts';
import { classifyPrompts, PasswordGuard, type PasswordOptions } from './password.ts';
import { ResponseTimer } from './response-timer.ts';
import { checkRsaKeySize, findUnsupportedAuthKeyword } from './restrictions.ts';

/** Fits PAM's explanation of why a password must be changed. */
const MAX_PROMPT_LENGTH = 300;
const OPENSSH_METHODS = ['publickey', 'keyboard-interactive', 'password'];

/** Pushes a temporary key to the host for `user`, and returns its handle. */
export interface EphemeralKeySource {
  /** A login with the ephemeral key counts as success, even if the user's own keys were rejected. */
  isSufficient: boolean;
  push(user: string, signal: AbortSignal): Promise<Fact<KeyHandle>>;
}

export interface LoginOptions extends PasswordOptions {
  user: string;
  keys: KeyRing;
  /** Used only after the user's own keys have been rejected. */
  ephemeralKeySource?: EphemeralKeySource;
  /** The fingerprint of a key that must be offered before the server's `MaxAuthTries` is reached. */
  preferredKey?: string;
  /** If absent, OpenSSH's default methods are used and denials are not tracked across logins. */
  settings?: Pick<
    ClientSettings,
    'methods' | 'hostName' | 'port' | 'keyAlgorithms' | 'minRsaBits' | 'systemSshOptions'
  >;
}

/** Runs the login stage. Resolves once the server has authenticated the user. */
export async function logIn(attempt: StagedAttempt, session: SshSession, options: LoginOptions): Promise<void> {
  await new Login(attempt, session, options).run();
}

class Login {
  private readonly attempt: StagedAttempt;
  private readonly session: SshSession;
  private readonly options: LoginOptions;
  private readonly record: LoginAttempt;
  private readonly host: string;
  private readonly denials: DenialTracker;
  private readonly passwordGuard: PasswordGuard;
  private readonly responseTimer: ResponseTimer;
  private readonly remainingKeys: KeyHandle[];
  private readonly toOpen: KeyRing['keyUnlockers'];
  private readonly remainingMethods: Set<string>;
  private method = 'none';
  /** The number of requests that sshd counts toward `MaxAuthTries`: all except the first. */
  private authTryCount = -1;
  private sendRequest: (request: AnyAuthMethod) => void = () => undefined;
  private onRejected: (isPartialSuccess: boolean) => void = () => undefined;

  constructor(attempt: StagedAttempt, session: SshSession, options: LoginOptions) {
    const { user, keys, settings } = options;
    const { address } = attempt.record;
    this.attempt = attempt;
    this.session = session;
    this.options = options;
    this.record = { user, methods: [], offeredKeys: [], clientOrder: keys.clientOrder };
    if (keys.unsupportedIdentities.length > 0) this.record.unsupportedIdentities = keys.unsupportedIdentities;
    if (keys.isAgentUnreachable) this.record.agentUnreachable = true;
    this.host = settings?.hostName.value ?? address ?? '';
    this.denials = settings ? getDenialTracker(this.host, settings.port.value) : new DenialTracker();
    this.passwordGuard = new PasswordGuard(this.record, this.denials, options);
    this.responseTimer = new ResponseTimer(attempt, options.ask !== undefined);
    attempt.addSecret(this.passwordGuard.knownPassword);
    // The ephemeral key is offered within the default `MaxAuthTries`, and must not precede the preferred key.
    const offerLimit = options.ephemeralKeySource ? undefined : getKeyOfferLimit(attempt.record.serverVersion);
    this.remainingKeys = keys.listKeysToOffer(options.preferredKey, offerLimit);
    this.toOpen = [...keys.keyUnlockers];
    this.remainingMethods = new Set(
      (settings?.methods ?? OPENSSH_METHODS).filter((name) => OPENSSH_METHODS.includes(name)),
    );
    if (!this.remainingMethods.has('publickey')) this.record.publicKeyAuthDisabled = true;
  }

  async run(): Promise<void> {
    const { attempt, record, session, options } = this;
    const keyCount = this.remainingKeys.length + this.toOpen.length + Number(Boolean(options.ephemeralKeySource));
    const hasPassword = Boolean(options.password || options.ask);
    const releaseReservation = await acquireLoginPermit(attempt, record, this.denials, { keyCount, hasPassword });
    attempt.enterStage('login', Number.POSITIVE_INFINITY, () => this.responseTimer.handleTimeout());
    attempt.onEnd(() => this.close());
    const readyPromise = new Promise<void>((resolve) => session.client.once('ready', resolve));
    session.client.once('change password', (prompt) => this.failWithPasswordChange(prompt));
    this.responseTimer.restart();
    this.sendRequest = await attempt.waitFor(
      session.waitForAuthStart((methods, isPartialSuccess, sendRequest) => {
        record.methods = methods ?? [];
        this.sendRequest = sendRequest;
        this.onRejected(Boolean(isPartialSuccess));
      }),
    );
    await attempt.waitFor(Promise.race([readyPromise, this.tryMethods()]));
    this.responseTimer.stop();
    record.acceptedMethod = this.method;
    releaseReservation();
    if (this.method !== 'publickey') this.passwordGuard.markAccepted();
    delete record.signingError;
    delete attempt.record.violatedLimit;
  }

  /** Tries each method, and ends the attempt if all are rejected. Never resolves after a successful request. */
  private async tryMethods(): Promise<void> {
    const { attempt, record, remainingMethods } = this;
    await this.sendAuthRequest({ type: 'none', username: record.user });
    for (;;) {
      const method = [...remainingMethods].find((name) => record.methods.includes(name));
      if (!method) break;
      this.method = method;
      const hasMore = method === 'publickey' ? await this.tryNextKey() : await this.tryPassword(method);
      if (!hasMore) remainingMethods.delete(method);
      // A supplied password is tried before the ephemeral key; one that needs a prompt is tried after it.
      const areUserKeysExhausted = method === 'publickey' && !hasMore && !this.options.password;
      if (areUserKeysExhausted || this.authTryCount === this.denials.maxTries - 1) await this.tryEphemeralKey();
    }
    await this.tryEphemeralKey();
    const unsupportedKeyword = findUnsupportedAuthKeyword(record.methods, this.options.settings?.systemSshOptions);
    if (unsupportedKeyword) attempt.record.unsupportedKeyword = unsupportedKeyword;
    // The server accepted a key that then failed to sign, which is not a denial.
    if (record.signingError && record.password !== 'denied') attempt.end('abandoned');
    else this.endAsDenied();
  }

  private async tryNextKey(): Promise<boolean> {
    const { record } = this;
    const unlockKey = this.remainingKeys.length === 0 ? this.toOpen.shift() : undefined;
    const key = unlockKey ? await this.responseTimer.waitForLocalTask(unlockKey()) : this.remainingKeys.shift();
    if (!key) return this.toOpen.length > 0;
    record.offeredKeys.push(key.fingerprint);
    await this.offerKey(key);
    return true;
  }

  /**
   * Offers the ephemeral key once, at the latest as the server's last allowed try. Skipped if the server accepted a
   * user key.
   */
  private async tryEphemeralKey(): Promise<void> {
    const { attempt, record, options } = this;
    if (
      !options.ephemeralKeySource ||
      record.ephemeralKey ||
      record.acceptedKey ||
      !record.methods.includes('publickey')
    )
      return;
    const key = await this.responseTimer.waitForLocalTask(options.ephemeralKeySource.push(record.user, attempt.signal));
    if (isMissing(key)) {
      record.ephemeralKey = { outcome: key };
      return;
    }
    const { isSufficient } = options.ephemeralKeySource;
    record.ephemeralKey = { fingerprint: key.fingerprint, outcome: 'refused', ...(isSufficient && { isSufficient }) };
    this.method = 'publickey';
    await this.offerKey(key);
  }

  private async offerKey(key: KeyHandle): Promise<void> {
    const { attempt, record } = this;
    let hasSigned = false;
    const agent = createSingleKeyAgent(this.session.ssh2, key.blob, (data, hash, done) => {
      // ssh2 requests a signature only after the server has accepted the public key.
      record.acceptedKey = key.fingerprint;
      if (record.ephemeralKey?.fingerprint === key.fingerprint) {
        record.ephemeralKey.outcome = 'accepted';
        if (this.remainingKeys.length > 0)
          record.untriedKeys = this.remainingKeys.map(({ fingerprint }) => fingerprint);
      }
      const problem = this.findSigningProblem(key, hash);
      this.responseTimer
        .waitForLocalTask(problem ? Promise.reject(new SigningError(problem)) : key.sign(data, hash, attempt.signal))
        .then(
          (signature) => {
            hasSigned = true;
            delete record.signingError;
            done(null, signature);
          },
          (error: Error) => {
            if (attempt.signal.aborted) return;
            const agentProblem = { kind: 'unreadable', detail: 'the agent would not sign with it' } as const;
            record.signingError = error instanceof SigningError ? error.problem : agentProblem;
            this.authTryCount--;
            done(error);
          },
        )
        .catch(() => attempt.end('abandoned'));
    });
    await this.sendAuthRequest({ type: 'agent', username: record.user, agent });
    if (!hasSigned) return;
    // The key was a partial success. ssh2 discards the list of remaining methods, so request it again.
    const previousMethods = record.methods.join();
    await this.sendAuthRequest({ type: 'none', username: record.user });
    if (record.methods.join() !== previousMethods) record.partial = true;
  }

  /** Returns the reason, if any, that the client's settings forbid signing with a key that the server accepts. */
  private findSigningProblem({ blob }: KeyHandle, hash: string | undefined): KeyProblem | undefined {
    const { settings } = this.options;
    const violation = checkRsaKeySize(blob, settings?.minRsaBits);
    if (violation) {
      this.attempt.record.violatedLimit = violation;
      return { kind: 'too-short', detail: `it has ${violation.found} bits` };
    }
    const forbiddenAlgorithmName = findForbiddenAlgorithm(readBlobKeyType(blob), hash, settings?.keyAlgorithms);
    return forbiddenAlgorithmName ? { kind: 'forbidden-algorithm', detail: forbiddenAlgorithmName } : undefined;
  }

  private async tryPassword(method: string): Promise<false> {
    const { record, passwordGuard } = this;
    const username = record.user;
    if (!(await this.responseTimer.waitForLocalTask(passwordGuard.canSendPassword()))) return false;
    let request: AnyAuthMethod = {
      type: 'keyboard-interactive',
      username,
      prompt: (_name, instructions, _language, prompts, reply) => {
        this.answerPrompts(instructions, prompts, reply).catch(() => this.attempt.end('abandoned'));
      },
    };
    if (method === 'password') {
      const password = await this.takePassword();
      if (!password) return false;
      request = { type: 'password', username, password };
    }
    if (await this.sendAuthRequest(request)) {
      record.partial = true;
      passwordGuard.markAccepted();
    }
    return false;
  }

  private async answerPrompts(
    instructions: string,
    prompts: Prompt[],
    reply: (answers: string[]) => void,
  ): Promise<void> {
    const { attempt, record } = this;
    const hasSentPassword = record.password === 'denied';
    const purpose = classifyPrompts(instructions, prompts, hasSentPassword);
    if (purpose === 'change') return this.failWithPasswordChange(`${instructions} ${prompts[0]?.prompt}`);
    if (purpose === 'other') {
      record.password = 'other-prompt';
      return attempt.end('abandoned');
    }
    const password = hasSentPassword ? undefined : await this.takePassword();
    if (password) reply([password]);
    else this.endAsDenied();
  }

  private async takePassword(): Promise<string | undefined> {
    const password = await this.responseTimer.waitForLocalTask(this.passwordGuard.acquirePassword(this.host));
    this.attempt.addSecret(password);
    return password;
  }

  private endAsDenied(): void {
    this.attempt.fail('denied', `Permission denied (${this.record.methods.join(',')})`);
  }

  private failWithPasswordChange(prompt: string): void {
    this.passwordGuard.markAccepted();
    this.record.passwordChange = this.attempt.redactOutput(prompt).trim().slice(0, MAX_PROMPT_LENGTH);
    this.attempt.fail('denied', 'the password has to be changed');
  }

  /** Sends `request`. Resolves when the server rejects it, with `true` for a partial success. */
  private sendAuthRequest(request: AnyAuthMethod): Promise<boolean> {
    this.authTryCount++;
    this.responseTimer.restart();
    return this.attempt.waitFor(
      new Promise((resolve) => {
        this.onRejected = resolve;
        this.sendRequest(request);
      }),
    );
  }

  private close(): void {
    const { record, attempt } = this;
    const { outcome } = attempt.record;
    this.responseTimer.stop();
    if (typeof outcome === 'object' && outcome.stage === 'login' && TOO_MANY_AUTH_FAILURES.test(outcome.detail)) {
      record.maxAuthTries = this.authTryCount;
      record.untriedKeys = this.remainingKeys.map(({ fingerprint }) => fingerprint);
    }
    this.passwordGuard.close();
    this.denials.recordAttempt(attempt.record);
  }
}

/**
 * Wraps `blob` in an in-process agent, which is never forwarded. ssh2 has no other way to use a key that it did not
 * parse or that signs asynchronously.
 */
function createSingleKeyAgent(
  ssh2: Ssh2,
  blob: Buffer,
  sign: (data: Buffer, hash: string | undefined, done: SignCallback) => void,
): BaseAgent {
  return new (class extends ssh2.BaseAgent<Buffer | ParsedKey | string> {
    getIdentities(done: (error: undefined, keys: Buffer[]) => void): void {
      done(undefined, [blob]);
    }

    sign(_key: unknown, data: Buffer, options: SigningRequestOptions | SignCallback, done?: SignCallback): void {
      if (typeof options === 'function') sign(data, undefined, options);
      else if (done) sign(data, options.hash, done);
    }
  })();
}
