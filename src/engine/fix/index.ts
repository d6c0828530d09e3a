import { NEW_INTERNET_GATEWAY, type NetworkChange } from '../../model/change.ts';
import { type Fix, PATH_LAYERS } from '../../model/report.ts';
import type { RawFinding } from '../finding.ts';
import { toManualFix } from '../finding-entry.ts';
import { buildRerunCommand } from '../login/commands.ts';
import type { Rule } from '../rule.ts';
import type { RuleContext } from '../rule-context.ts';
import { createRuleContext } from '../rule-context.ts';
import { runPathRule } from '../runner.ts';
import { applyChanges } from './apply.ts';
import { getChangedResourceId } from './changes/index.ts';
import { formatChangeCommands } from './commands.ts';
import { confineFix } from './confine.ts';
import { isSafeForAwsCli, UNSAFE_COMMAND_NOTE } from './sanitize.ts';
import { findCrossAccountOwner, formatProfilePlaceholder } from './scope.ts';
import { sequenceFixes } from './sequence.ts';
import { buildTerraformSnippet } from './terraform.ts';
import { isAwsId } from './terraform-writer.ts';

function hasOnlyAwsIds(change: NetworkChange): boolean {
  if (change.kind === 'add-attachment-subnet') return isAwsId(change.subnetId);
  if ('attachmentId' in change) return isAwsId(change.attachmentId);
  const reference = 'peer' in change ? change.peer : 'target' in change ? change.target : undefined;
  return !reference || !('id' in reference) || reference.id === NEW_INTERNET_GATEWAY || isAwsId(reference.id);
}

/**
 * Checks whether `change` must be made in the configuration rather than with the AWS CLI: the next apply would revert a
 * command, and a resource that does not exist yet has no ID.
 */
function isManagedByIac(change: NetworkChange, context: RuleContext): boolean {
  if (!context.iac) return false;
  const owner = getChangedResourceId(change, context);
  return Boolean(context.iac.declarations[owner]) || !isAwsId(owner) || !hasOnlyAwsIds(change);
}

function isSameFinding(left: RawFinding, right: RawFinding): boolean {
  if (left.simulatedCode) return right.code === left.simulatedCode;
  return left.code === right.code && left.resource === right.resource;
}

/** Applies `changes` to the network model and returns the findings that remain, except notes. */
function simulateChanges(rules: Rule[], context: RuleContext, changes: NetworkChange[]): RawFinding[] {
  if (changes.length === 0) return [];
  const changedContext = createRuleContext(
    applyChanges(context.network, changes),
    context.target,
    context.now,
    context.iac,
  );
  return runPathRule(rules, 'live', changedContext).findings.filter(({ severity }) => severity !== 'note');
}

/** Formats the `sshwhy fix` command that applies the fix of `rawFinding`, if that command would apply it. */
function formatApplyCommand(rawFinding: RawFinding, context: RuleContext): string | undefined {
  const { target, iac } = context;
  const hasUnknownJumpHosts = target.via !== undefined && !target.jumpHosts && !target.tunnelType;
  if (iac?.isPreflight || target.connection || hasUnknownJumpHosts || !isAwsId(target.id)) return undefined;
  if (typeof confineFix(rawFinding, context) === 'string') return undefined;
  return buildRerunCommand(target, ['fix']);
}

/**
 * Builds the fix for each of `rawFindings`, in the same order. The fixes are simulated together, as they are applied.
 */
export function buildFixes(rules: Rule[], context: RuleContext, rawFindings: RawFinding[]): (Fix | undefined)[] {
  const { fixSteps, allChanges } = sequenceFixes(rawFindings, context.network, (changes) =>
    simulateChanges(rules, context, changes),
  );
  const remainingFindings = simulateChanges(rules, context, allChanges);
  const newErrors = remainingFindings.filter(
    (simulatedFinding) =>
      simulatedFinding.severity === 'error' &&
      !rawFindings.some((rawFinding) => isSameFinding(rawFinding, simulatedFinding)),
  );
  const { scope } = context.target;
  // `sshwhy fix` changes nothing unless its additions open the whole path.
  const pathFindings = rawFindings.filter(({ layer, severity }) => severity === 'error' && PATH_LAYERS.includes(layer));
  const canOpenPath = [...pathFindings, ...remainingFindings].every(
    (rawFinding) =>
      rawFinding.severity === 'warning' || (rawFinding.severity === 'error' && formatApplyCommand(rawFinding, context)),
  );
  return fixSteps.map(({ rawFinding, changes, previousChanges }) => {
    const { fix } = rawFinding;
    if (!fix || !('changes' in fix)) {
      const manualFix = toManualFix(rawFinding);
      return manualFix && context.iac?.tool?.fixFormat === 'text' ? { ...manualFix, terraform: undefined } : manualFix;
    }
    const snippet = buildTerraformSnippet(fix.changes, context);
    const isManaged = fix.changes.some((change) => isManagedByIac(change, context));
    const isUnsafe = scope !== null && !isManaged && !isSafeForAwsCli(changes);
    const network = changes.some(({ kind }) => kind === 'renumber-acl-rule')
      ? applyChanges(context.network, previousChanges)
      : context.network;
    const { commands, undoCommands }: Pick<Fix, 'commands' | 'undoCommands'> =
      scope && !isManaged && !isUnsafe ? formatChangeCommands(changes, context, scope, network) : { commands: [] };
    const applyCommand = commands.length > 0 && canOpenPath && formatApplyCommand(rawFinding, context);
    const accounts = new Set(
      commands.length > 0 ? changes.flatMap((change) => findCrossAccountOwner(change, context) ?? []) : [],
    );
    const profileNotes = [...accounts].map(
      (account) => `Replace ${formatProfilePlaceholder(account)} with a profile of that account.`,
    );
    const impact = [fix.impact, snippet.impact].filter(Boolean).join(' ');
    const placeholderIp = context.target.connection?.placeholderIp;
    const hasPlaceholder = placeholderIp !== undefined && snippet.text.includes(placeholderIp);
    const settings = new Set(
      fix.changes.flatMap((change) =>
        isManagedByIac(change, context) ? (context.iac?.tool?.changeSettings?.[change.kind] ?? []) : [],
      ),
    );
    const settingNotes = settings.size > 0 ? [`To do so, set ${[...settings].join(' and ')}.`] : [];
    return {
      summary: [fix.summary, ...settingNotes, ...(isUnsafe ? [UNSAFE_COMMAND_NOTE] : profileNotes)].join(' '),
      commands,
      ...(undoCommands && { undoCommands }),
      ...(applyCommand && { applyCommand }),
      terraform: context.iac?.tool?.fixFormat === 'text' ? undefined : snippet.text,
      ...(context.iac?.isPreflight && snippet.edits && !hasPlaceholder && { edits: snippet.edits }),
      verified:
        snippet.isComplete &&
        (rawFinding.isResolvedBy?.(allChanges) ?? true) &&
        !remainingFindings.some((simulatedFinding) => isSameFinding(simulatedFinding, rawFinding)) &&
        // A new route can change the source IP that the remote end sees, and so cause an error in any layer.
        !newErrors.some(
          (simulatedFinding) => simulatedFinding.layer === rawFinding.layer || rawFinding.layer === 'route',
        ),
      ...(impact && { impact }),
    };
  });
}
