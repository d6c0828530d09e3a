import { appendAssumptionCount, extractAssumptions } from '../../engine/assumptions.ts';
import { getCheckStatus, NO_CHECKS } from '../../engine/checks.ts';
import type { RawFinding } from '../../engine/finding.ts';
import { compareByRootCause, toManualFix, toReportFinding } from '../../engine/finding-entry.ts';
import { findAlternateUserDataAgent, simulateAccountCreation } from '../../engine/login/accounts.ts';
import { getInstanceDefaultUser } from '../../engine/login/user.ts';
import { createMissingFact, getKnownValue } from '../../model/fact.ts';
import { resolveImageName } from '../../model/images.ts';
import type { Instance } from '../../model/instance.ts';
import { type Report, SCHEMA_VERSION, type Step } from '../../model/report.ts';
import type { UserData } from '../../model/user-data.ts';
import { computeVerdict } from '../../model/verdict.ts';
import { formatList, formatQuantity } from '../../util/text.ts';
import { createPlaceholderInstance, evaluateUserData, getUserDataStepStatus, PART_NAMES } from './evaluate.ts';

/**
 * The name of the default user if the image is unknown. It is valid for useradd, and cloud-init reserves it, so no
 * other user can have it.
 */
const DEFAULT_USER_PLACEHOLDER = 'default';

function createStep(title: string, status: Step['status'], summary: string): Step {
  return { layer: 'user-data', title, status, summary };
}

function buildPartSteps({ parts }: UserData, formatFindings: RawFinding[]): Step[] {
  return parts.map(({ kind, location, isDiscarded }, index) => {
    const title = parts.length > 1 ? `Part ${index + 1}` : 'Format';
    const name = `${kind === 'other' ? 'text' : PART_NAMES[kind]} from line ${location.line}`;
    if (kind === 'include' && !isDiscarded) return createStep(title, 'unknown', `${name}, not fetched`);
    if (kind === 'other' && !isDiscarded) return createStep(title, 'skipped', `${name}, not checked`);
    const nextPartLine = parts[index + 1]?.location.line ?? Number.POSITIVE_INFINITY;
    const startLine = index === 0 ? 0 : location.line;
    const status = getUserDataStepStatus(
      formatFindings.filter(
        (rawFinding) =>
          rawFinding.location && rawFinding.location.line >= startLine && rawFinding.location.line < nextPartLine,
      ),
    );
    return isDiscarded
      ? createStep(
          title,
          status === 'warn' ? status : 'fail',
          `${name}, which ${status === 'warn' ? 'may' : 'will'} not run`,
        )
      : createStep(title, status, name);
  });
}

function buildUserSteps({ logins }: UserData, instance: Instance, loginFindings: RawFinding[]): Step[] {
  if (!logins) return [];
  const imageUser = getKnownValue(getInstanceDefaultUser(instance))?.user ?? DEFAULT_USER_PLACEHOLDER;
  const userDescriptions = simulateAccountCreation(logins, imageUser).created.map(({ name, isDefault, keys }) => {
    const keyCount = keys.fingerprints.length + (isDefault ? logins.sharedKeys.fingerprints.length : 0);
    const credentials = [
      isDefault && !logins.keyPairDisabledLocation && 'the key pair',
      keyCount > 0 && formatQuantity(keyCount, 'key'),
    ].filter(Boolean);
    const displayName = name === DEFAULT_USER_PLACEHOLDER ? "the AMI's default user" : name;
    return credentials.length > 0 ? `${displayName} (${credentials.join(', ')})` : displayName;
  });
  const summary = `${formatList(userDescriptions) || 'none'}${logins.isPartial ? ', and possibly others' : ''}`;
  return [createStep('Users', getUserDataStepStatus(loginFindings), summary)];
}

function buildCommandSteps(userData: UserData, commandFindings: RawFinding[]): Step[] {
  const { commands, plannedActions = [] } = userData;
  if (!commands) return [];
  const effects = [
    ...plannedActions,
    ...new Set(commands.packages.map(({ manager }) => `uses ${manager}`)),
    commands.downloads.length > 0 && 'needs outbound internet access',
    commands.firewall.length > 0 && 'changes the firewall',
    commands.sshd.length > 0 && 'changes sshd',
    commands.reboots.length > 0 && 'reboots',
  ].filter(Boolean);
  if (effects.length === 0)
    return [createStep('Commands', 'skipped', userData.unreadReason ? 'none known' : 'none will run')];
  return [createStep('Commands', getUserDataStepStatus(commandFindings), effects.join('; '))];
}

function formatSummary(rawFindings: RawFinding[], consumer: string | undefined, { parts }: UserData): string {
  const [rootCause] = rawFindings;
  const remainingErrorCount = rawFindings.filter(({ severity }) => severity === 'error').length - 1;
  if (rootCause && remainingErrorCount > 0)
    return `${rootCause.summary} ${formatQuantity(remainingErrorCount, 'more error')} after that.`;
  if (rootCause && rootCause.severity !== 'note') return rootCause.summary;
  if (consumer) return `This user data is for ${consumer}, not cloud-init, so it was not checked.`;
  return parts.length === 0
    ? 'The user data is empty.'
    : 'cloud-init will accept this user data; no issues were found.';
}

/** Builds the report for `userData` without an instance. `imageName` is the value of `--image`. */
export function diagnoseUserData(userData: UserData, imageName?: string): Report {
  const image = imageName === undefined ? createMissingFact('--image was not given') : resolveImageName(imageName);
  const id = userData.location.file;
  const instance = createPlaceholderInstance(id, image, userData);
  const consumer = findAlternateUserDataAgent(userData, instance);
  const result = evaluateUserData(userData, instance);
  const findingPairs = result.allFindings
    // The user data is the only input, so any part that cannot be analyzed makes the verdict unknown.
    .map(
      (rawFinding): RawFinding =>
        rawFinding.code === 'user-data-unread' ? { ...rawFinding, severity: 'undecided' } : rawFinding,
    )
    .map((rawFinding) => ({ rawFinding, finding: toReportFinding(rawFinding, id, toManualFix(rawFinding)) }))
    .sort((left, right) => compareByRootCause(left.finding, right.finding));
  const { entries, assumptions } = extractAssumptions(findingPairs);
  const scripts = consumer
    ? 'not-checked'
    : getCheckStatus(
        'scripts',
        findingPairs.map(({ rawFinding }) => rawFinding),
      );
  const rawFindings = entries.map(({ rawFinding }) => rawFinding);
  const findings = entries.map(({ finding }) => finding);
  const verdict = computeVerdict(findings);
  const path = consumer
    ? [createStep('Format', 'skipped', `for ${consumer}`)]
    : [
        ...buildPartSteps(userData, result.format),
        ...buildUserSteps(userData, instance, result.logins),
        ...buildCommandSteps(userData, result.commands),
      ];
  return {
    schemaVersion: SCHEMA_VERSION,
    verdict,
    summary: appendAssumptionCount(formatSummary(rawFindings, consumer, userData), assumptions),
    targets: [{ id, verdict, checks: { ...NO_CHECKS, scripts }, symptom: null, context: {}, path, attempts: [] }],
    findings,
    assumptions,
  };
}
