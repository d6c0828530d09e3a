import type { RawFinding } from '../../engine/finding.ts';
import { findAlternateUserDataAgent } from '../../engine/login/accounts.ts';
import { defineRule } from '../../engine/rule.ts';
import { createMissingFact, getKnownValue, isMissing, type Missing } from '../../model/fact.ts';
import type { Instance } from '../../model/instance.ts';
import type { Step } from '../../model/report.ts';
import type { UserData } from '../../model/user-data.ts';
import { formatList, formatQuantity } from '../../util/text.ts';
import { evaluateInternetEgress } from '../network/internet-egress.ts';
import { checkUserDataCommands, userDataCommandFindings } from './commands.ts';
import {
  createPlaceholderInstance,
  evaluateUserData,
  getUserDataStepStatus,
  PART_NAMES,
  unreadUserDataFindings,
} from './evaluate.ts';
import { formatFindings } from './format.ts';
import { lockoutFindings } from './lockouts/index.ts';
import { deduplicateLoginFindings, userDataLoginFindings } from './logins.ts';

const NO_IMAGE = createMissingFact('no instance in the configuration uses the launch template');

function buildStep(userData: UserData, instance: Instance, rawFindings: RawFinding[]): Step {
  const step = { layer: 'user-data', title: 'User data' } as const;
  const consumer = findAlternateUserDataAgent(userData, instance);
  if (consumer && rawFindings.length === 0)
    return { ...step, status: 'skipped', summary: `for ${consumer}, not cloud-init` };
  const partCounts = Object.entries(PART_NAMES).flatMap(([kind, name]) => {
    const { length } = userData.parts.filter((part) => part.kind === kind);
    return length > 0 ? [formatQuantity(length, name)] : [];
  });
  const findingCount = rawFindings.filter(({ severity }) => severity !== 'note').length;
  const noFindingsSummary = userData.unreadReason ? 'only partly analyzed' : 'no issues found';
  const result = findingCount > 0 ? formatQuantity(findingCount, 'finding') : noFindingsSummary;
  return {
    ...step,
    status: getUserDataStepStatus(rawFindings),
    summary: `${formatList(partCounts) || 'empty'}; ${result}`,
  };
}

/**
 * Lowers the severity of `rawFinding` for an instance that has already booted. There the connection attempt determines
 * the verdict, and a denied login reports its own cause.
 */
function downgradeAfterBoot(rawFinding: RawFinding): RawFinding {
  if (rawFinding.severity === 'error') return { ...rawFinding, severity: 'warning' };
  return rawFinding.severity === 'undecided' ? { ...rawFinding, severity: 'note' } : rawFinding;
}

function createUnknownUserDataNote({ id, location }: Instance, missingFact: Missing): RawFinding {
  const args = { reason: missingFact.missing, isEntire: true };
  return unreadUserDataFindings.create('user-data-unread', args, { resource: id, location, missingFact });
}

const FINDING_SETS = [
  formatFindings,
  userDataLoginFindings,
  userDataCommandFindings,
  lockoutFindings,
  unreadUserDataFindings,
];

/** Checks the user data of an instance, whether or not a provisioner connects to it. */
export const userDataRule = defineRule({
  scope: 'instance',
  findings: FINDING_SETS,
  evaluate(context) {
    const { instance, target, iac } = context;
    if (iac?.isPreflight && instance?.launch && isMissing(instance.userData))
      return { findings: [createUnknownUserDataNote(instance, instance.userData)], steps: [] };
    const userData = getKnownValue(instance?.userData);
    if (!instance || !userData || (target.isJump && !iac?.isPreflight)) return { findings: [], steps: [] };
    const { allFindings } = evaluateUserData(userData, instance, (commands) => [
      ...evaluateInternetEgress(context, commands.downloads, { atBoot: true }),
      ...checkUserDataCommands(commands, context),
    ]);
    const findings = (iac?.isPreflight ? allFindings : allFindings.map(downgradeAfterBoot)).map((finding) => ({
      ...finding,
      resource: finding.resource ?? instance.id,
    }));
    return { findings, steps: [buildStep(userData, instance, findings)] };
  },
  postprocess: deduplicateLoginFindings,
});

/** Checks the user data of launch templates that only an Auto Scaling group or a fleet uses. */
export const launchTemplatesRule = defineRule({
  scope: 'configuration',
  findings: FINDING_SETS,
  evaluate: ({ iac }) =>
    (iac?.userData?.templates ?? []).flatMap(({ resource, userData }) =>
      evaluateUserData(userData, createPlaceholderInstance(resource, NO_IMAGE, userData))
        .allFindings.filter(({ severity, isAssumption }) => severity !== 'undecided' && !isAssumption)
        .map((finding) => ({ ...finding, resource, target: resource })),
    ),
});
