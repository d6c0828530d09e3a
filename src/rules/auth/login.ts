import { defineFinding, defineFindings, getStepStatus, type RawFinding } from '../../engine/finding.ts';
import { buildSshCommand, getKeyFilePath } from '../../engine/login/commands.ts';
import { findAcceptedKey, type KeyMatch, matchKey } from '../../engine/login/key.ts';
import { resolveLoginUser } from '../../engine/login/user.ts';
import { getAttemptFailure, parseRedirectedUser } from '../../engine/observation.ts';
import { defineRule } from '../../engine/rule.ts';
import type { RuleContext, RuleResult } from '../../engine/rule-context.ts';
import { getKnownValue, isMissing } from '../../model/fact.ts';
import type { ConfiguredLogin } from '../../model/login.ts';
import type { ConnectionAttempt, ConnectionFailure } from '../../model/probe.ts';
import type { StepStatus } from '../../model/report.ts';
import { collapseWhitespace, formatList } from '../../util/text.ts';
import {
  type ConnectionPhase,
  createIncompletePhaseResult,
  createPhaseResult,
  getPhaseProgress,
} from '../connection/progress.ts';
import { findBlockingSshSetting } from '../connection/ssh-config.ts';
import { acceptedLoginFindings, checkAcceptedLogin } from './accepted.ts';
import { configuredLoginFindings, evaluateConfiguredLogin } from './configured.ts';
import { credentialFindings } from './credentials.ts';
import { denialFindings, explainDenial } from './denial/index.ts';
import { matchingKeyFindings } from './denial/matching-key.ts';
import { explainDenialAfterAcceptedKey, explainUntriedMethods, loginMethodFindings } from './denial/methods.ts';
import { mismatchFindings } from './denial/mismatch.ts';
import { notOfferedFindings } from './denial/not-offered.ts';
import { ephemeralKeyFindings, explainAcceptedEphemeralKey, explainDenialWithEphemeralKey } from './ephemeral-key.ts';
import { createInventoryOptionFix, createLoginUserFix, createOfferKeyFix } from './fixes.ts';
import { implausibleUserFindings } from './implausible-user.ts';
import { checkExplicitKeyFiles, keyFileFindings } from './key-file.ts';
import {
  describeKeyMatch,
  loginPredictionFindings,
  predictKeyIssues,
  predictLoginIssues,
  predictUserIssues,
} from './prediction.ts';
import { checkQuotedReferences, quotedReferenceFindings, removeQuotingConsequences } from './quoted-references.ts';
import { loginBlockerFindings } from './user-data-blockers.ts';

const LOGIN: ConnectionPhase = {
  layer: 'auth',
  title: 'Login',
  noun: 'login',
  precedingStage: 'host-key',
  lastStage: 'login',
};

/** Matches the text that systemd writes to /run/nologin and pam_nologin displays. */
const NOLOGIN = /System is (booting up|going down)[^\n]*/;

const findings = defineFindings({
  'key-cannot-sign': defineFinding<{ user: string; key: string; reason: string }>({
    layer: 'auth',
    severity: 'undecided',
    formatSummary: ({ key }) => `The server recognizes ${key}, but sshwhy could not sign with it.`,
    formatMessage: ({ user, key, reason }) =>
      `The server accepts ${key} for ${user}, so the user and the key are correct. sshwhy could not finish the login (${reason}); ssh probably can.`,
  }),
  'key-algorithm-forbidden': defineFinding<{ user: string; key: string; algorithm: string }>({
    layer: 'auth',
    severity: 'error',
    formatSummary: ({ key, algorithm }) => `ssh does not offer ${key}, because ${algorithm} signatures are disabled.`,
    formatMessage: ({ user, key, algorithm }) =>
      `The server accepts ${key} for ${user}, with ${algorithm} signatures. Your ssh's PubkeyAcceptedAlgorithms excludes those${algorithm === 'ssh-rsa' ? ', as it does by default since OpenSSH 8.8' : ''}, so ssh skips the key.`,
  }),
  'login-held-back': defineFinding<{ user: string }>({
    layer: 'auth',
    severity: 'undecided',
    formatSummary: () => 'No further login was tried, to avoid a fail2ban lockout.',
    formatMessage: ({ user }) =>
      `sshwhy did not try the login as ${user}: one more denial could make fail2ban block your IP address. Run again in ten minutes.`,
  }),
  'login-redirected': defineFinding<{ user: string; expected: string }>({
    layer: 'auth',
    severity: 'error',
    formatSummary: ({ user, expected }) => `The user is wrong: log in as ${expected}, not ${user}.`,
    formatMessage: ({ user, expected }) =>
      `The server accepted the key for ${user}, then ran nothing and told you to log in as ${expected}.`,
  }),
  'logins-disabled': defineFinding<{ isBooting: boolean; text: string }>({
    layer: 'auth',
    severity: 'error',
    formatSummary: ({ isBooting }) =>
      isBooting ? 'The host is still booting and does not accept logins yet.' : 'The host is not accepting logins.',
    formatMessage: ({ isBooting, text }) =>
      `The server rejected the login with "${text}". ${isBooting ? 'Logins are allowed once the boot finishes: try again in a minute.' : 'Try again after it restarts.'}`,
  }),
  'login-interrupted': defineFinding<{ user: string; detail: string; key?: string; serverMessage?: string }>({
    layer: 'auth',
    severity: 'error',
    formatSummary: ({ user }) => `The login as ${user} is interrupted.`,
    formatMessage: ({ user, detail, key, serverMessage }) =>
      key
        ? `The server recognized ${key} for ${user}, and then the login was interrupted (${detail}).${serverMessage ? ` The server reported "${serverMessage}".` : ''} That is how PAM rejects an account: it has expired, /etc/nologin exists, or access.conf blocks it. The server's sshd log shows the reason.`
        : `The login as ${user} was neither accepted nor denied (${detail}). The server's sshd log shows the reason.`,
  }),
  'login-stalled': defineFinding<{ user: string; detail: string }>({
    layer: 'auth',
    severity: 'undecided',
    formatSummary: ({ user }) => `The login as ${user} timed out.`,
    formatMessage: ({ user, detail }) =>
      `The login as ${user} timed out (${detail}). The server may be slow, or your agent may be waiting for confirmation. Run again with a longer --timeout.`,
  }),
});

/** Returns a finding if the server's output in `attempt` states why it rejects the login, regardless of the key. */
export function findServerRejection(context: RuleContext, attempt: ConnectionAttempt): RawFinding | undefined {
  const expected = parseRedirectedUser(attempt);
  if (expected) {
    const fix = createLoginUserFix(context.target, expected, findAcceptedKey(context.target, attempt.login));
    return findings.create('login-redirected', { user: attempt.login?.user ?? 'root', expected }, { fix });
  }
  const failure = getAttemptFailure(attempt);
  const nologinMatch =
    failure && NOLOGIN.exec([attempt.loginBanner, attempt.command?.otherOutput, failure.detail].join('\n'));
  return nologinMatch
    ? findings.create('logins-disabled', {
        isBooting: nologinMatch[1] === 'booting up',
        text: collapseWhitespace(nologinMatch[0]),
      })
    : undefined;
}

/** Reports the limitation that made the probe abandon the login, if the probe recorded one. */
function explainAbandonedLogin(context: RuleContext, match: KeyMatch): RawFinding[] {
  const { target } = context;
  const login = target.probe?.attempts.at(-1)?.login;
  if (!login) return [];
  const { user, signingError } = login;
  const predictedFindings = [...predictUserIssues(context, match), ...predictKeyIssues(context, match)];
  if (login.skippedToAvoidLockout) return [findings.create('login-held-back', { user }), ...predictedFindings];
  const denial = { context, login, match };
  if (login.password === 'other-prompt')
    return explainDenialAfterAcceptedKey(denial) ?? [...explainUntriedMethods(denial), ...predictedFindings];
  if (!signingError || signingError.kind === 'too-short') return [];
  const key = findAcceptedKey(target, login);
  if (signingError.kind === 'forbidden-algorithm') {
    const algorithm = signingError.detail;
    const command = buildSshCommand(target, user, getKeyFilePath(key), [
      '-o',
      `PubkeyAcceptedAlgorithms=+${algorithm}`,
    ]);
    const fix = createInventoryOptionFix(target, `PubkeyAcceptedAlgorithms=+${algorithm}`) ?? {
      summary: `Allow ${algorithm} for this host.`,
      commands: [command],
    };
    // ssh would continue with a password or identity that the probe could not try.
    const severity = login.password || login.unsupportedIdentities ? 'undecided' : 'error';
    return [
      findings.create('key-algorithm-forbidden', { user, key: key?.label ?? 'a key', algorithm }, { severity, fix }),
    ];
  }
  const fix = key && createOfferKeyFix(target, user, { ...key, problem: signingError });
  return [
    findings.create(
      'key-cannot-sign',
      { user, key: key?.label ?? 'a key', reason: signingError.detail },
      fix && { fix },
    ),
  ];
}

function predictLoginFindings(context: RuleContext, match: KeyMatch): RawFinding[] {
  return [...checkExplicitKeyFiles(context), ...predictLoginIssues(context, match)];
}

function createLoginResult(rawFindings: RawFinding[], summary: string, fallbackStatus: StepStatus): RuleResult {
  return createPhaseResult(
    LOGIN,
    rawFindings.some(({ severity }) => severity === 'error') ? 'fail' : fallbackStatus,
    summary,
    rawFindings,
  );
}

function evaluateAcceptedLogin(context: RuleContext, { login }: ConnectionAttempt): RuleResult {
  if (login?.ephemeralKey?.outcome === 'accepted') {
    const rawFindings = explainAcceptedEphemeralKey(context, login);
    const status = rawFindings.some(({ severity }) => severity === 'warning') ? 'warn' : 'pass';
    return createLoginResult(rawFindings, `accepted as ${login.user} with an ephemeral key`, status);
  }
  const isPasswordAccepted = login?.password === 'accepted';
  const key = findAcceptedKey(context.target, login);
  const credentials = [
    ...(key && (!isPasswordAccepted || login?.partial) ? [key.label] : []),
    ...(isPasswordAccepted ? ['a password'] : []),
  ];
  const summary = `accepted${login ? ` as ${login.user}` : ''}${credentials.length > 0 ? ` with ${formatList(credentials)}` : ''}`;
  const rawFindings = login ? checkAcceptedLogin(context, login) : [];
  return createLoginResult(rawFindings, summary, rawFindings.length > 0 ? 'warn' : 'pass');
}

function evaluateFailedLogin(
  context: RuleContext,
  attempt: ConnectionAttempt,
  failure: ConnectionFailure,
  match: KeyMatch,
): RuleResult {
  const { target, instance } = context;
  const user = attempt.login?.user ?? getKnownValue(resolveLoginUser(target, instance))?.value ?? target.localUser;
  const detail = collapseWhitespace(failure.detail);
  const predictedFindings = attempt.login?.acceptedKey ? [] : predictLoginFindings(context, match);
  if (failure.kind === 'timeout') {
    return createPhaseResult(LOGIN, 'unknown', 'timed out', [
      findings.create('login-stalled', { user, detail }),
      ...predictedFindings,
    ]);
  }
  if (!attempt.login || (failure.kind !== 'denied' && attempt.login.maxAuthTries === undefined)) {
    const key = attempt.login?.acceptedKey && findAcceptedKey(target, attempt.login)?.label;
    // PAM's reason is the last line of the banner, after any legal notice.
    const serverMessage = collapseWhitespace(attempt.loginBanner?.trim().split('\n').at(-1) ?? '');
    const rawFindings = [
      findings.create('login-interrupted', { user, detail, key, serverMessage }),
      ...predictedFindings,
    ];
    return createPhaseResult(LOGIN, 'fail', 'interrupted', rawFindings);
  }
  if (
    [target.instanceId, target.keys, instance?.image, instance?.keyPair].some((fact) => isMissing(fact) && fact.pending)
  ) {
    return createPhaseResult(LOGIN, 'pending', `denied for ${user}; waiting for AWS`);
  }
  const settingFinding = findBlockingSshSetting(attempt);
  const rawFindings = settingFinding
    ? [settingFinding]
    : explainDenialWithEphemeralKey(attempt.login, (login) => explainDenial({ context, login, match }));
  return createLoginResult(rawFindings, `denied for ${user}${formatKeyMatchSuffix(context, match)}`, 'unknown');
}

function formatKeyMatchSuffix({ instance }: RuleContext, match: KeyMatch): string {
  return instance && match.kind !== 'unknown' ? `; ${describeKeyMatch(match)}` : '';
}

function evaluateConnectionBlock(context: RuleContext, login: ConfiguredLogin, match: KeyMatch): RuleResult {
  const rawFindings = [...checkQuotedReferences(login), ...evaluateConfiguredLogin({ ...context, login })];
  const mostSevere = (['error', 'undecided', 'warning'] as const).flatMap((severity) =>
    rawFindings.filter((rawFinding) => rawFinding.severity === severity),
  )[0];
  if (mostSevere)
    return createPhaseResult(LOGIN, getStepStatus(rawFindings) ?? 'warn', mostSevere.summary, rawFindings);
  const user = getKnownValue(resolveLoginUser(context.target, context.instance))?.value;
  const isKeyMatch = match.kind === 'match';
  const summary = `${user ? `as ${user}` : 'not tried'}${isKeyMatch ? formatKeyMatchSuffix(context, match) : ''}`;
  return createPhaseResult(LOGIN, isKeyMatch && rawFindings.length === 0 ? 'pass' : 'skipped', summary, rawFindings);
}

export const loginRule = defineRule({
  scope: 'target',
  findings: [
    findings,
    acceptedLoginFindings,
    configuredLoginFindings,
    credentialFindings,
    implausibleUserFindings,
    denialFindings,
    loginMethodFindings,
    mismatchFindings,
    notOfferedFindings,
    matchingKeyFindings,
    loginPredictionFindings,
    keyFileFindings,
    loginBlockerFindings,
    ephemeralKeyFindings,
    quotedReferenceFindings,
  ],
  postprocess: removeQuotingConsequences,
  evaluate(context): RuleResult {
    const progress = getPhaseProgress(context, LOGIN);
    const match = matchKey(context.target.keys, context.instance);
    if (progress.kind === 'passed' || progress.kind === 'failed') {
      const { attempt } = progress;
      const rejection = findServerRejection(context, attempt);
      if (rejection) return createPhaseResult(LOGIN, 'fail', 'rejected by the server', [rejection]);
      if (progress.kind === 'failed') return evaluateFailedLogin(context, attempt, progress.failure, match);
      return evaluateAcceptedLogin(context, attempt);
    }

    if (progress.kind === 'not-tried' && context.target.login)
      return evaluateConnectionBlock(context, context.target.login, match);
    // A configured instance without a connection block has no login to evaluate.
    if (progress.kind === 'not-tried' && context.target.connection)
      return createPhaseResult(LOGIN, 'skipped', 'not tried');

    const abandonmentFindings = progress.kind === 'abandoned' ? explainAbandonedLogin(context, match) : [];
    if (abandonmentFindings.length > 0) return createLoginResult(abandonmentFindings, 'not finished', 'unknown');

    const { findings: rawFindings, steps } = createIncompletePhaseResult(LOGIN, progress.kind, context);
    if (progress.kind === 'pending') return { findings: rawFindings, steps };
    return {
      findings: [...rawFindings, ...predictLoginFindings(context, match)],
      steps: steps.map((step) => ({ ...step, summary: step.summary + formatKeyMatchSuffix(context, match) })),
    };
  },
});
