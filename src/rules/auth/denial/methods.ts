import { defineFinding, defineFindings, type RawFinding } from '../../../engine/finding.ts';
import { findAcceptedKey, isExplicitKey } from '../../../engine/login/key.ts';
import { getInstanceDefaultUser } from '../../../engine/login/user.ts';
import { findDecisiveAttempt } from '../../../engine/observation.ts';
import { getKnownValue } from '../../../model/fact.ts';
import { getSshClient, usesConnectionBlock } from '../../../model/ssh-client.ts';
import { collapseWhitespace, formatList } from '../../../util/text.ts';
import { createLoginUserFix } from '../fixes.ts';
import { isPublicKeyAuthUnavailable, type LoginDenial } from './context.ts';

export const loginMethodFindings = defineFindings({
  'second-factor': defineFinding<{ user: string; firstFactor: string; methods: string[]; isUnsatisfiable: boolean }>({
    layer: 'auth',
    severity: 'undecided',
    formatSummary: () => 'The server requires a second factor.',
    formatMessage: ({ user, firstFactor, methods, isUnsatisfiable }) =>
      `The server accepted ${firstFactor} for ${user}, and also requires ${formatList(
        methods.map((method) => (method === 'publickey' ? 'another key' : method)),
        'or',
      )}. ${isUnsatisfiable ? 'Your client cannot supply that.' : 'The login succeeds if you can supply that.'}`,
  }),
  'no-login-method': defineFinding<{ user: string }>({
    layer: 'auth',
    severity: 'error',
    formatSummary: ({ user }) => `The server offers no authentication method for ${user}.`,
    formatMessage: ({ user }) =>
      `The server lists no authentication method for ${user}, so no key or password can work. Check PubkeyAuthentication, AuthenticationMethods, MaxAuthTries and the Match blocks in its sshd_config.`,
  }),
  'password-needed': defineFinding<{ user: string; acceptsKeys: boolean }>({
    layer: 'auth',
    severity: 'undecided',
    formatSummary: ({ acceptsKeys }) =>
      acceptsKeys
        ? 'No key was accepted, and no password was tried.'
        : 'The server accepts only passwords, and none was given.',
    formatMessage: ({ user, acceptsKeys }) =>
      `${acceptsKeys ? `No key was accepted for ${user}, but the server also accepts passwords` : `The server accepts only a password for ${user}, not keys`}. sshwhy had no password to send, so it cannot determine whether the login works.`,
  }),
  'password-denied': defineFinding<{ user: string; isUserValid: boolean }>({
    layer: 'auth',
    severity: 'error',
    formatSummary: ({ user }) => `The password for ${user} is denied.`,
    formatMessage: ({ user, isUserValid }) =>
      `The server denied the password for ${user}. ${isUserValid ? "It accepted that user's key, so the password is wrong or locked." : `Its response is the same for a wrong password, an unknown user and a blocked user.${user === 'root' ? ' By default sshd accepts no password for root (PermitRootLogin).' : ''}`}`,
  }),
  'password-withheld': defineFinding<{ user: string; fingerprint?: string }>({
    layer: 'auth',
    severity: 'undecided',
    formatSummary: () => 'The password was not sent: the host key is not verified.',
    formatMessage: ({ user, fingerprint }) =>
      `The server accepts passwords for ${user}, but its host key${fingerprint ? ` (${fingerprint})` : ''} is not verified by known_hosts, the console output or --host-key. sshwhy sends no password to a host that could be an impostor.`,
  }),
  'password-must-change': defineFinding<{ user: string; text: string }>({
    layer: 'auth',
    severity: 'error',
    formatSummary: ({ user }) => `The password of ${user} must be changed first.`,
    formatMessage: ({ user, text }) =>
      `The server requires a new password for ${user} before it allows a login ("${text}"). Log in once with ssh on a terminal, and set one.`,
  }),
  'key-not-enough': defineFinding<{ user: string; key: string }>({
    layer: 'auth',
    severity: 'error',
    formatSummary: ({ user }) => `The server recognizes the key, but denies the login as ${user}.`,
    formatMessage: ({ user, key }) =>
      `The server recognized ${key} for ${user}, then denied the login. sshd's settings (${user === 'root' ? 'PermitRootLogin' : 'a Match block'}) or PAM block that user, the account has expired, or AuthenticationMethods requires a second key.`,
  }),
  'login-method-not-tried': defineFinding<{ methods: string[] }>({
    layer: 'auth',
    severity: 'undecided',
    formatSummary: () => 'The server requires an authentication method that was not tried.',
    formatMessage: ({ methods }) =>
      `No key was sufficient, and the server offers ${formatList(methods)} authentication, which sshwhy did not try. ssh may still work.`,
  }),
});

/** Reports a password that was denied, must be changed, or was not sent to an unverified host. */
export function explainPasswordResult({ context, login }: LoginDenial): RawFinding[] | undefined {
  const { user, password, passwordChange } = login;
  if (passwordChange !== undefined)
    return [loginMethodFindings.create('password-must-change', { user, text: collapseWhitespace(passwordChange) })];
  if (password === 'denied' || password === 'already-denied') {
    return [loginMethodFindings.create('password-denied', { user, isUserValid: login.acceptedKey !== undefined })];
  }
  if (password !== 'unvouched') return undefined;
  // The fix has no command, because pinning the fingerprint that the host itself presented would verify nothing.
  const fix = {
    summary:
      "Read the fingerprint on the host's own console (ssh-keygen -l -f /etc/ssh/ssh_host_TYPE_key.pub), and run again with --host-key SHA256:…",
    commands: [],
  };
  const fingerprint = findDecisiveAttempt(context.target.probe)?.hostKey?.fingerprint;
  return [loginMethodFindings.create('password-withheld', { user, fingerprint }, { fix })];
}

export function explainUntriedMethods({ context, login }: LoginDenial): RawFinding[] {
  const methods = login.methods.filter((method) => method !== 'publickey');
  if (login.password !== 'none') return [loginMethodFindings.create('login-method-not-tried', { methods })];
  const fix = {
    summary: 'Run on a terminal, or set SSHWHY_PASSWORD.',
    commands: [],
    ...(usesConnectionBlock(context.target) && { terraform: 'connection {\n  password = var.password\n}' }),
  };
  return [
    loginMethodFindings.create(
      'password-needed',
      { user: login.user, acceptsKeys: !isPublicKeyAuthUnavailable(login) },
      { fix },
    ),
  ];
}

/** Explains a denial by a server that does not offer public key authentication. */
export function explainPublicKeyAuthUnavailable(denial: LoginDenial): RawFinding[] | undefined {
  const { login } = denial;
  if (login.methods.length === 0 && login.offeredKeys.length === 0 && !login.password) {
    return [loginMethodFindings.create('no-login-method', { user: login.user })];
  }
  return isPublicKeyAuthUnavailable(login)
    ? (explainPasswordResult(denial) ?? explainUntriedMethods(denial))
    : undefined;
}

/** Explains a denial where nothing indicates a key login was intended and the server also accepts passwords. */
export function explainPossiblePasswordLogin(denial: LoginDenial): RawFinding[] | undefined {
  const { context, login, match } = denial;
  const isKeyExpected = context.instance
    ? match.kind !== 'no-key-pair'
    : getKnownValue(context.target.keys)?.some(isExplicitKey);
  return !isKeyExpected && (login.password || login.methods.includes('password'))
    ? explainUntriedMethods(denial)
    : undefined;
}

function explainSecondFactor(denial: LoginDenial, firstFactor: string): RawFinding[] {
  const { context, login } = denial;
  // A non-interactive client answers every prompt with its password, and the probe has already offered every key that
  // could be the second factor.
  const isUnsatisfiable =
    (!getSshClient(context.target).isInteractive && login.password === 'other-prompt') ||
    (login.methods.every((method) => method === 'publickey') && !login.unsupportedIdentities?.length);
  const passwordFindings = explainPasswordResult(denial);
  const severity = passwordFindings ? 'note' : isUnsatisfiable ? 'error' : 'undecided';
  const args = { user: login.user, firstFactor, methods: login.methods, isUnsatisfiable };
  return [...(passwordFindings ?? []), loginMethodFindings.create('second-factor', args, { severity })];
}

/** Explains a denial after the server accepted a key for this user, which makes the key pair comparison irrelevant. */
export function explainDenialAfterAcceptedKey(denial: LoginDenial): RawFinding[] | undefined {
  const { context, login } = denial;
  const key = findAcceptedKey(context.target, login);
  if (login.partial || (key && isPublicKeyAuthUnavailable(login)))
    return explainSecondFactor(denial, key?.label ?? 'the first step');
  if (!key || login.signingError) return undefined;
  const { user } = login;
  const image = getKnownValue(getInstanceDefaultUser(context.instance));
  const fix = image && image.user !== user ? createLoginUserFix(context.target, image.user, key) : undefined;
  return [loginMethodFindings.create('key-not-enough', { user, key: key.label }, fix && { fix })];
}
