import { defineFinding, defineFindings, type RawFinding } from '../../engine/finding.ts';
import { findDecisiveAttempt, getAttemptFailure, hasPassedStage } from '../../engine/observation.ts';
import { defineRule } from '../../engine/rule.ts';
import type { RuleContext } from '../../engine/rule-context.ts';
import { createMissingFact, getKnownValue, isMissing } from '../../model/fact.ts';
import type { HostInspection } from '../../model/host.ts';
import type { ConnectionAttempt } from '../../model/probe.ts';
import { formatList } from '../../util/text.ts';
import {
  accessFindings,
  checkAccessLists,
  checkAccount,
  checkPublicKeyAuthentication,
  checkRootLogin,
  createMissingAccountFinding,
} from './access.ts';
import { authorizedKeysFindings, checkAuthorizedKeys, listFilesWithKey } from './authorized-keys.ts';
import { buildRootCommand, createHostFix, listDirectives } from './fixes.ts';
import { checkConfigError, checkListeners, listenerFindings } from './listener.ts';

/** The findings that a cause in the same layer replaces, because they only list what the cause may be. */
const UNCERTAIN_LISTENER_CODES = [
  ...['connection-refused', 'sshd-not-started', 'guest-sshd-failed'],
  ...['no-banner', 'handshake-failed'],
];
const UNCERTAIN_LOGIN_CODES = [
  ...['login-denied', 'key-refused', 'key-not-installed-yet', 'user-unknown', 'login-interrupted'],
  ...['no-login-method', 'command-failed', 'no-shell'],
];

/** The findings that blame the user or the key, which an offered key in the user's authorized keys refutes. */
const CREDENTIAL_CODES = [
  ...['login-denied', 'key-refused', 'user-unknown', 'wrong-user', 'wrong-key', 'no-key-pair', 'key-pair-recreated'],
  ...['key-not-installed', 'key-not-installed-yet', 'key-not-fetched'],
];

const findings = defineFindings({
  'authorized-key-denied': defineFinding<{ user: string; file: string }>({
    layer: 'auth',
    severity: 'error',
    formatSummary: ({ user }) => `Your key is authorized for ${user}, but sshd denies it.`,
    formatMessage: ({ file }) =>
      `Your key is in ${file}, and the inspection found no cause in the account, the file modes or sshd's access lists. Check PubkeyAcceptedAlgorithms, RevokedKeys and the key's options, and whether sshd was reloaded after its last change.`,
  }),
  'host-disk-full': defineFinding<{ mountPoint: string; resource: string }>({
    layer: 'shell',
    severity: 'warning',
    formatSummary: ({ mountPoint, resource }) => `${mountPoint} has no free ${resource}.`,
    formatMessage: ({ mountPoint, resource }) =>
      `The file system at ${mountPoint} has no free ${resource}. Key installation, PAM modules, logging and uploads can fail.`,
  }),
  'host-inspection-incomplete': defineFinding<{ reasons: string[] }>({
    layer: 'auth',
    severity: 'warning',
    formatSummary: () => 'Some causes inside the host were not checked.',
    formatMessage: ({ reasons }) => `Some causes inside the host were not checked, because ${formatList(reasons)}.`,
  }),
});

/** Marks as missing the facts of `inspection` that may not apply to the connection of `context`. */
function excludeInapplicableFacts(
  { target }: RuleContext,
  inspection: HostInspection,
  attempt: ConnectionAttempt | undefined,
): HostInspection {
  const { user, port, source } = inspection.request;
  const loginUser = attempt?.login?.user ?? target.user?.value ?? user;
  if (port !== target.port.value || user !== loginUser) {
    const missing = createMissingFact(`the script ran for ${user} on port ${port}`);
    const listeners = port === target.port.value ? inspection.listeners : missing;
    return { ...inspection, listeners, config: missing, account: missing, keyFiles: missing, log: missing };
  }
  const portListeners = getKnownValue(inspection.listeners)?.filter((listener) => listener.port === port) ?? [];
  const [otherListener] = portListeners;
  if (otherListener && !portListeners.some(({ process }) => ['sshd', 'systemd', ''].includes(process))) {
    // A container or another SSH server has its own configuration and may have its own accounts.
    const missing = createMissingFact(`${otherListener.process} listens on port ${port} instead of sshd`);
    return { ...inspection, configError: missing, config: missing, account: missing, keyFiles: missing, log: missing };
  }
  const usesDns = getKnownValue(inspection.config)?.usedns?.[0] === 'yes';
  const unknownCriteria = source ? (usesDns ? ['host'] : []) : ['host', 'address', 'localaddress'];
  const criteria = isMissing(inspection.directives)
    ? unknownCriteria
    : listDirectives(inspection, 'match').flatMap(({ values }) => values.map((value) => value.split('=')[0] ?? ''));
  if (!criteria.some((criterion) => unknownCriteria.includes(criterion.toLowerCase()))) return inspection;
  const missing = createMissingFact("a Match block may depend on the client's unknown IP address or host name");
  return { ...inspection, config: missing, keyFiles: missing };
}

function explainListener(context: RuleContext, inspection: HostInspection, attempt?: ConnectionAttempt): RawFinding[] {
  const isConnected = attempt && hasPassedStage(attempt, 'tcp');
  const causes = isConnected ? [] : checkListeners(context, inspection);
  if (causes.length > 0) return causes;
  // Under socket activation, systemd accepts the connection although sshd cannot start.
  const isSocketOnly = getKnownValue(inspection.listeners)?.every(({ process }) => process === 'systemd') ?? false;
  return checkConfigError(inspection, isSocketOnly && getAttemptFailure(attempt)?.stage === 'banner');
}

function listOfferedFingerprints({ request }: HostInspection, attempt?: ConnectionAttempt): string[] {
  return attempt?.login?.offeredKeys.length ? attempt.login.offeredKeys : request.fingerprints;
}

function explainLogin({ target }: RuleContext, inspection: HostInspection, attempt?: ConnectionAttempt): RawFinding[] {
  const { account, request } = inspection;
  const failure = getAttemptFailure(attempt);
  const isLoggedIn = attempt && hasPassedStage(attempt, 'login');
  if (isMissing(account) || (isLoggedIn && failure?.kind !== 'exit-status' && failure?.kind !== 'closed')) return [];
  const isKeyAccepted = attempt?.login?.acceptedKey !== undefined;
  if (!account) return isLoggedIn || isKeyAccepted ? [] : [createMissingAccountFinding(request.user)];
  if (isLoggedIn) {
    const { lock: _lock, expiryDay: _expiryDay, ...acceptedAccount } = account;
    return checkAccount(inspection, acceptedAccount, !target.isJump);
  }
  const causes = [...checkRootLogin(inspection, account), ...checkAccount(inspection, account, !target.isJump)];
  // sshd accepts a key only after the access lists and the authorized keys allow it.
  if (isKeyAccepted) return causes;
  const keyCauses = [
    ...(request.fingerprints.length > 0 ? checkPublicKeyAuthentication(inspection) : []),
    ...checkAuthorizedKeys(inspection, account, listOfferedFingerprints(inspection, attempt)),
  ];
  // Until a denial is observed, a password, a certificate or an AuthorizedKeysCommand may still allow the login.
  const severity = failure?.stage === 'login' && failure.kind !== 'timeout' ? 'error' : 'warning';
  return [
    ...checkAccessLists(inspection, account),
    ...causes,
    ...keyCauses.map((rawFinding): RawFinding => ({ ...rawFinding, severity })),
  ];
}

/** Merges the login `causes` into `rawFindings`, so that each cause is reported once. */
function mergeLoginCauses(rawFindings: RawFinding[], causes: RawFinding[], isKeyInFile: boolean): RawFinding[] {
  // A forced internal-sftp does not run the shell, so a change to the account does not repair it.
  if (rawFindings.some(({ code, args }) => code === 'no-shell' && (args as { isSftpOnly: boolean }).isSftpOnly))
    return rawFindings;
  const isLoginError = ({ layer, severity }: RawFinding): boolean =>
    layer === 'auth' && (severity === 'error' || severity === 'undecided');
  const isUncertain = ({ code }: RawFinding): boolean => UNCERTAIN_LOGIN_CODES.includes(code);
  // A finding such as wrong-user already explains an absent account or key, and its fix does not change the host.
  const isAbsenceExplained = rawFindings.some(
    (rawFinding) => isLoginError(rawFinding) && rawFinding.severity === 'error' && !isUncertain(rawFinding),
  );
  const newCauses = causes.filter(
    ({ code }) => !(isAbsenceExplained && (code === 'account-missing' || code === 'key-not-authorized')),
  );
  if (!newCauses.some(isLoginError)) return [...rawFindings, ...newCauses];
  // The key's presence refutes what was inferred from the AMI, the key pair and the user data.
  const isReplaced = (rawFinding: RawFinding): boolean =>
    isUncertain(rawFinding) || (isKeyInFile && isLoginError(rawFinding));
  return [...rawFindings.filter((rawFinding) => !isReplaced(rawFinding)), ...newCauses];
}

function checkDisks({ fullDisks }: HostInspection): RawFinding[] {
  return (getKnownValue(fullDisks) ?? []).map((disk) => {
    const unitOption = disk.resource === 'inodes' ? '--inodes' : '-m';
    const fix = createHostFix('find the largest directories and delete files, or grow the volume', [
      `${buildRootCommand('du', '-x', unitOption, '-d', '3', disk.mountPoint)} | sort -n | tail`,
    ]);
    return findings.create('host-disk-full', disk, { fix });
  });
}

function checkCompleteness(inspection: HostInspection): RawFinding[] {
  const { listeners, units, configError, config, account, keyFiles } = inspection;
  // An invalid configuration and an absent account are reported, and explain the facts that depend on them.
  const dependentFacts = getKnownValue(configError) ? [] : [config, ...(account === null ? [] : [keyFiles])];
  const missingFacts = [listeners, units, configError, account, ...dependentFacts].filter(isMissing);
  const reasons = [...new Set(missingFacts.map(({ missing }) => missing))];
  return reasons.length > 0 ? [findings.create('host-inspection-incomplete', { reasons })] : [];
}

/** Replaces the findings that blame the user or the key, if the inspection rules out both. */
function replaceCredentialFindings(
  rawFindings: RawFinding[],
  inspection: HostInspection,
  attempt: ConnectionAttempt | undefined,
): RawFinding[] {
  const [file] = listFilesWithKey(inspection, attempt?.login?.offeredKeys ?? []);
  if (!file || checkCompleteness(inspection).length > 0) return rawFindings;
  return rawFindings.map((rawFinding) =>
    rawFinding.severity === 'error' && CREDENTIAL_CODES.includes(rawFinding.code)
      ? findings.create('authorized-key-denied', { user: inspection.request.user, file: file.path })
      : rawFinding,
  );
}

/** Appends sshd's log lines to the errors of the login. */
function appendLog(rawFindings: RawFinding[], { log }: HostInspection): RawFinding[] {
  const lines = new Set(getKnownValue(log)?.map(({ output }) => `"${output}"`));
  if (lines.size === 0) return rawFindings;
  return rawFindings.map((rawFinding) =>
    rawFinding.layer === 'auth' && rawFinding.severity === 'error'
      ? { ...rawFinding, message: `${rawFinding.message} sshd logged: ${[...lines].join(', ')}.` }
      : rawFinding,
  );
}

/** Replaces the possible causes of a failure with the actual ones from `target.inspection`. */
export const hostLoginRule = defineRule({
  scope: 'target',
  modes: ['live'],
  findings: [findings, listenerFindings, accessFindings, authorizedKeysFindings],
  postprocess(rawFindings, context): RawFinding[] {
    const { probe, inspection: fact } = context.target;
    if (!fact || probe?.finished === false) return rawFindings;
    if (isMissing(fact))
      return fact.pending
        ? rawFindings
        : [...rawFindings, findings.create('host-inspection-incomplete', { reasons: [fact.missing] })];
    const attempt = findDecisiveAttempt(probe);
    const inspection = excludeInapplicableFacts(context, fact, attempt);
    const listenerCauses = explainListener(context, inspection, attempt);
    const hasListenerCause = listenerCauses.some(({ severity }) => severity === 'error');
    const loginFindings = mergeLoginCauses(
      rawFindings.filter(({ code }) => !(hasListenerCause && UNCERTAIN_LISTENER_CODES.includes(code))),
      explainLogin(context, inspection, attempt),
      listFilesWithKey(inspection, listOfferedFingerprints(inspection, attempt)).length > 0,
    );
    return [
      ...(getAttemptFailure(attempt)?.stage === 'login'
        ? appendLog(replaceCredentialFindings(loginFindings, inspection, attempt), inspection)
        : loginFindings),
      ...listenerCauses,
      ...(rawFindings.some(({ code }) => code === 'disk-full') ? [] : checkDisks(inspection)),
      ...(attempt?.outcome === 'succeeded' ? [] : checkCompleteness(inspection)),
    ];
  },
});
