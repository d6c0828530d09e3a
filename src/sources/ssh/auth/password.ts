import type { Prompt } from 'ssh2';
import type { LoginAttempt } from '../../../model/probe.ts';
import type { Prompter } from '../../../util/prompt.ts';
import { escapeUnprintable } from '../../../util/text.ts';
import type { DenialTracker } from '../lockout/denials.ts';

const PASSWORD_PROMPT = /passwor[dt]|mot de passe|contraseña|senha|пароль|パスワード|密码/i;
const ONE_TIME_CODE_PROMPT = /one.time|\botp\b|\boath\b|token|\bcode\b/i;
const PASSWORD_CHANGE_PROMPT = /(new|current|old)\b.{0,12}password|expired|change your password/i;

export interface PasswordOptions {
  /** Checks whether the host key is verified. Called only when a password is about to be sent. */
  verifyHost?: () => Promise<boolean>;
  /** From `SSHWHY_PASSWORD`. */
  password?: string;
  ask?: Prompter;
}

/**
 * Accepted passwords by server and user, so that a later login does not prompt again. A rejected password is removed.
 */
const passwordCache = new WeakMap<DenialTracker, Map<string, string>>();

/**
 * Controls access to the password during a login. When it withholds the password, it records why in `login.password`.
 */
export class PasswordGuard {
  private readonly login: LoginAttempt;
  private readonly denials: DenialTracker;
  private readonly options: PasswordOptions;
  private readonly cachedPasswords: Map<string, string>;
  private sentPassword: string | undefined;

  constructor(login: LoginAttempt, denials: DenialTracker, options: PasswordOptions) {
    this.login = login;
    this.denials = denials;
    this.options = options;
    this.cachedPasswords = passwordCache.getOrInsert(denials, new Map());
  }

  /** The available password, whether or not it was sent. It must be masked, since the host may print it at any time. */
  get knownPassword(): string | undefined {
    return this.sentPassword || this.options.password || this.cachedPasswords.get(this.login.user);
  }

  /** Checks whether a password method may start. Each login sends at most one password, by one method. */
  async canSendPassword(): Promise<boolean> {
    const { login } = this;
    const { password, ask, verifyHost } = this.options;
    if (login.password) return false;
    if (!password && !ask) login.password = 'none';
    else if (password && this.denials.wasPasswordRejected(login.user, password)) login.password = 'already-denied';
    else if (!(await verifyHost?.().catch(() => false))) login.password = 'unvouched';
    return !login.password;
  }

  /**
   * Returns the password, prompting if needed. Call it after `canSendPassword`. The password counts as denied until
   * `markAccepted`.
   */
  async acquirePassword(host: string): Promise<string | undefined> {
    const { login } = this;
    const text = escapeUnprintable(`Password for ${login.user}@${host}:`);
    const password = this.knownPassword || (await this.options.ask?.({ text, isSecret: true }).catch(() => ''));
    if (!password) login.password = 'none';
    else if (this.denials.wasPasswordRejected(login.user, password)) login.password = 'already-denied';
    else {
      login.password = 'denied';
      this.sentPassword = password;
    }
    return this.sentPassword;
  }

  markAccepted(): void {
    if (this.sentPassword) this.login.password = 'accepted';
  }

  /** Updates the password cache and the denial tracker. Call it when the login has ended. */
  close(): void {
    if (!this.sentPassword) return;
    const { user, password } = this.login;
    if (password === 'accepted') this.cachedPasswords.set(user, this.sentPassword);
    else this.cachedPasswords.delete(user);
    if (password === 'denied') this.denials.recordRejectedPassword(user, this.sentPassword);
  }
}

/**
 * Classifies keyboard-interactive `prompts`, so that a password is never sent in response to another kind of prompt.
 */
export function classifyPrompts(
  instructions: string,
  prompts: Prompt[],
  hasSentPassword: boolean,
): 'password' | 'change' | 'other' {
  const text = prompts.map(({ prompt }) => prompt).join(' ');
  if (hasSentPassword && PASSWORD_CHANGE_PROMPT.test(`${instructions} ${text}`)) return 'change';
  // In "Password for token@host", "token" is a user name and does not indicate a one-time code.
  const isPassword = PASSWORD_PROMPT.test(text) && !ONE_TIME_CODE_PROMPT.test(text.replace(/\S+@\S+/g, ''));
  return isPassword && prompts.length === 1 && !prompts[0]?.echo ? 'password' : 'other';
}
