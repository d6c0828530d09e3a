import { getMissingInput, type MissingInput } from '../model/fact.ts';
import { type IgnoreComment, isIgnoredByComment } from '../model/ignore.ts';
import type { Layer } from '../model/report.ts';
import { listTargetIds } from '../model/verdict.ts';
import { formatList, formatQuantity } from '../util/text.ts';
import type { RawFinding } from './finding.ts';
import type { FindingEntry } from './finding-entry.ts';

/** What a check of each layer examines, where the name of the layer does not say it. */
const LAYER_LABELS: Partial<Record<Layer, string>> = {
  terraform: 'configuration',
  address: 'IP address',
  nacl: 'network ACL',
  'security-group': 'security group',
  auth: 'login',
  'user-data': 'user data',
};

/** Formats one sentence that names `input` and how to supply it. */
function formatMissingInput(input: Exclude<MissingInput, { kind: 'file' }>): string {
  switch (input.kind) {
    case 'variable':
      return input.isEphemeral
        ? `var.${input.name} is ephemeral, so it is not in the plan; set TF_VAR_${input.name}.`
        : `var.${input.name} is not set; pass --var or --var-file.`;
    case 'module':
      return `Module "${input.name}" is not installed; run ${input.command ?? 'terraform init'}.`;
    case 'plan':
      return `Only Terraform can read ${input.name}; run terraform plan -out tfplan, then sshwhy preflight tfplan.`;
    case 'offline':
      return 'The existing AWS resources that the configuration uses were not read; run without --offline.';
    case 'credentials':
      return 'No AWS credentials are available to read existing resources; pass --profile or set AWS_PROFILE.';
    case 'region':
      return 'No AWS region is set; pass --region.';
    case 'source':
      return 'Your source IP is unknown; pass --source.';
    case 'iam-action':
      return `AWS denied ${input.name}; allow it in the IAM policy.`;
    case 'limit':
      return `The analysis of ${input.name} exceeds a limit; shorten the scripts, or accept this with --ignore.`;
  }
}

/** Returns a key that is equal for undecided findings with the same cause, or `undefined` for any other finding. */
function getCauseKey({ code, severity, missingFact, namesMissingInput }: RawFinding): string | undefined {
  if (severity !== 'undecided' || !missingFact) return undefined;
  if (namesMissingInput) return `code ${code}`;
  const input = getMissingInput(missingFact);
  if (!input) return `reason ${missingFact.missing}`;
  // One command installs every module, and one plan contains every value.
  return 'name' in input && input.kind !== 'module' && input.kind !== 'plan'
    ? `${input.kind} ${input.name}`
    : input.kind;
}

/** Formats a summary that names the missing input or the cause of `rawFinding` instead of its consequence. */
function formatCauseSummary({ summary, missingFact, namesMissingInput }: RawFinding): string {
  if (!missingFact || namesMissingInput) return summary;
  const input = getMissingInput(missingFact);
  // The reason of a file already names it, and says what is wrong with it.
  if (input && input.kind !== 'file') return formatMissingInput(input);
  return `${summary.replace(/\.$/, '')}: ${missingFact.missing}.`;
}

/** Merges `group` into `primary`, which is one of its entries. */
function mergeGroup<Entry extends FindingEntry>(primary: Entry, group: Entry[]): Entry {
  const { finding, rawFinding } = primary;
  const summarizedEntry = { ...primary, rawFinding: { ...rawFinding, summary: formatCauseSummary(rawFinding) } };
  if (group.length === 1) return summarizedEntry;
  const targetIds = new Set(group.flatMap((entry) => listTargetIds(entry.finding)));
  const otherTargets = [...targetIds].filter((id) => id !== finding.target);
  const otherChecks = [...new Set(group.map((entry) => entry.finding.layer))]
    .filter((layer) => layer !== finding.layer)
    .map((layer) => `the ${LAYER_LABELS[layer] ?? layer}`);
  const message = [
    rawFinding.message,
    otherChecks.length > 0 && `This also prevents checking ${formatList(otherChecks)}.`,
    otherTargets.length > 0 && `The same applies to ${formatQuantity(otherTargets.length, 'other target')}.`,
  ]
    .filter(Boolean)
    .join(' ');
  return { ...summarizedEntry, finding: { ...finding, message, ...(otherTargets.length > 0 && { otherTargets }) } };
}

/**
 * Merges the undecided `entries` that have the same missing input into the first one, whose summary then names that
 * input and its flag. `entries` are sorted root cause first. An entry that one of `comments` ignores stays separate,
 * so that the comment hides no other location.
 */
export function mergeMissingInputs<Entry extends FindingEntry>(
  entries: Entry[],
  comments: readonly IgnoreComment[] = [],
): Entry[] {
  const groups = Map.groupBy(entries, ({ finding, rawFinding }) => {
    const key = getCauseKey(rawFinding);
    return key === undefined || isIgnoredByComment(finding, comments) ? undefined : key;
  });
  const separateEntries = new Set(groups.get(undefined));
  groups.delete(undefined);
  const mergedByPrimary = new Map<Entry, Entry>();
  for (const group of groups.values()) {
    // A check of the SSH path explains more than a skipped check in an earlier layer, such as that of a download.
    const primary = group.find(({ rawFinding }) => !rawFinding.isSkippedCheck) ?? group[0];
    if (primary) mergedByPrimary.set(primary, mergeGroup(primary, group));
  }
  return entries.flatMap((entry) => (separateEntries.has(entry) ? entry : (mergedByPrimary.get(entry) ?? [])));
}

/** Formats the summary of an `unknown` report from its undecided `rootCause` and all its merged `rawFindings`. */
export function formatUndecidedSummary(rootCause: RawFinding, rawFindings: RawFinding[]): string {
  const otherInputCount = rawFindings.filter(
    (rawFinding) =>
      rawFinding !== rootCause &&
      rawFinding.severity === 'undecided' &&
      rawFinding.missingFact &&
      (rawFinding.namesMissingInput || getMissingInput(rawFinding.missingFact)),
  ).length;
  if (otherInputCount === 0) return rootCause.summary;
  return `${rootCause.summary} ${formatQuantity(otherInputCount, 'more input is', 'more inputs are')} missing.`;
}
