import { listInstanceAddresses } from '../../model/destination.ts';
import { getKnownValue } from '../../model/fact.ts';
import type { Assumption, Finding, Fix, TargetReport } from '../../model/report.ts';
import { formatQuantity } from '../../util/text.ts';
import type { RawFinding } from '../finding.ts';
import { compareByRootCause, type FindingEntry, toReportFinding } from '../finding-entry.ts';
import type { RuleContext } from '../rule-context.ts';

/** A finding that is listed under a row, although it may be about a jump host before it. */
type RowFinding = RawFinding & { isAtJumpHost?: true };

/** One cause and all the instances that it affects. `rawFinding` and `fix` are those of the first instance. */
interface Cause {
  rawFinding: RowFinding;
  fix: Fix | undefined;
  /** The finding's summary without instance-specific IDs and IP addresses. */
  summary: string;
  /** True if `fix` names the first instance, so that the other instances each need their own. */
  isFixInstanceSpecific: boolean;
  targets: Set<string>;
}

const INSTANCE_IDENTIFIER = /\b(?:i|eni)-[0-9a-f]+\b|\b\d+(?:\.\d+){3}\b|\b[0-9a-f]{1,4}(?::[0-9a-f]{0,4}){2,7}/g;

/** Creates a function that replaces the IDs and IP addresses of `instance` in a text with generic terms. */
function createGeneralizer({ network, instance, target }: RuleContext): (text: string) => string {
  const replacements = new Map([[target.id, 'the instance']]);
  for (const id of instance?.interfaceIds ?? []) replacements.set(id, 'its network interface');
  for (const { ip } of listInstanceAddresses(network, instance)) replacements.set(ip, 'its IP address');
  if (instance) return (text) => text.replace(INSTANCE_IDENTIFIER, (name) => replacements.get(name) ?? name);
  const hostNames = [target.id, getKnownValue(target.host)?.value ?? target.id].map((name) => RegExp.escape(name));
  const hostPattern = new RegExp(`(?<![\\w./-])(?:${hostNames.join('|')})(?![\\w-]|\\.\\w)`, 'g');
  return (text) => text.replace(hostPattern, 'the host');
}

/** Builds a key that is equal for findings with the same fix. Uses `message` if there is no fix to compare. */
function buildCauseKey({ code, severity, resource, summary, message, fix }: RawFinding): string {
  const fixKey = fix && 'changes' in fix ? JSON.stringify(fix.changes) : (fix?.summary ?? message);
  return [code, severity, resource, summary, fixKey].join('\n');
}

function formatHeadline({ rawFinding: { resource, fleetSummary }, summary }: Cause): string {
  if (fleetSummary) return fleetSummary;
  const sentence = summary.replace(/^[A-Z](?=[a-z]| )/, (letter) => letter.toLowerCase());
  const isResourceNamed = !resource || /^(i|eni)-/.test(resource) || sentence.includes(resource);
  return isResourceNamed ? sentence : `${sentence.replace(/\.$/, '')} (${resource}).`;
}

function toCauseFinding(cause: Cause, noun: string): Finding {
  const { rawFinding, fix, isFixInstanceSpecific } = cause;
  const [firstTarget = '', ...otherTargets] = cause.targets;
  const heading = `${formatQuantity(cause.targets.size, rawFinding.byDesign && !fix ? 'private instance' : noun)}: ${formatHeadline(cause)}`;
  if (otherTargets.length === 0) return { ...toReportFinding(rawFinding, firstTarget, fix), cause: heading };
  const note = rawFinding.byDesign
    ? 'The command is the same for the others, with their own IP or ID.'
    : `Repeat for each of the other ${noun}s.`;
  const sharedFix = fix && isFixInstanceSpecific ? { ...fix, summary: `${fix.summary} ${note}` } : fix;
  const message = rawFinding.isAtJumpHost
    ? rawFinding.message
    : `${rawFinding.message} This describes ${firstTarget}; the cause is the same for ${formatQuantity(otherTargets.length, 'other')}.`;
  return { ...toReportFinding({ ...rawFinding, message }, firstTarget, sharedFix), otherTargets, cause: heading };
}

/** The result of evaluating one connection and its jump hosts. */
export interface ConnectionResult {
  reports: TargetReport[];
  /** Root cause first. */
  entries: FindingEntry[];
  assumptions: Assumption[];
}

/** Names the jump host in a finding about it, because the finding is listed under the rows of the hosts behind it. */
export function attributeToJumpHost({ rawFinding, finding }: FindingEntry): RowFinding {
  return {
    ...rawFinding,
    isAtJumpHost: true,
    fleetSummary: undefined,
    message: `Jump host ${finding.target}: ${rawFinding.message}`,
  };
}

/** Returns the fix of each finding. `keys` are the findings' cause keys. */
type FixLister = (keys: string[]) => (Fix | undefined)[];

interface CauseCollector {
  /** Adds the findings of the row `rowId`, by default the target of `context`. */
  add(context: RuleContext, rawFindings: RawFinding[], listFixes: FixLister, rowId?: string): void;
  /** Lists `otherFindings` and one finding per cause: root cause first, then in descending order of affected rows. */
  listFindings(otherFindings: Finding[]): Finding[];
}

/** Creates a collector that groups the findings of one scan or group by cause. `noun` names a row. */
export function createCauseCollector(noun: string = 'instance'): CauseCollector {
  const causes = new Map<string, Cause>();
  return {
    add(
      context: RuleContext,
      rawFindings: RawFinding[],
      listFixes: FixLister,
      rowId: string = context.target.id,
    ): void {
      // A jump host is the same for every row, so its ID and its fix are kept as they are.
      const generalizeText = context.target.isJump ? (text: string): string => text : createGeneralizer(context);
      const keys = rawFindings.map((rawFinding) => generalizeText(buildCauseKey(rawFinding)));
      const fixes = listFixes(keys);
      for (const [index, rawFinding] of rawFindings.entries()) {
        const fix = fixes[index];
        // The key includes `verified`, so that a fix is never reported as verified for an instance on which it fails.
        const cause = causes.getOrInsertComputed(`${keys[index]}\n${fix?.verified}`, (): Cause => {
          const text = [fix?.summary, ...(fix?.commands ?? [])].join('\n');
          return {
            // `fleetSummary` assumes that the caller is the source.
            rawFinding: context.target.via === undefined ? rawFinding : { ...rawFinding, fleetSummary: undefined },
            fix,
            isFixInstanceSpecific: generalizeText(text) !== text,
            summary: generalizeText(rawFinding.summary),
            targets: new Set(),
          };
        });
        cause.targets.add(rowId);
      }
    },
    listFindings(otherFindings: Finding[]): Finding[] {
      const causeEntries = [...causes.values()]
        .sort((left, right) => right.targets.size - left.targets.size)
        .map((cause) => ({ finding: toCauseFinding(cause, noun), depth: cause.rawFinding.isAtJumpHost ? 0 : 1 }));
      return [...otherFindings.map((finding) => ({ finding, depth: 1 })), ...causeEntries]
        .sort((left, right) => compareByRootCause(left.finding, right.finding, left.depth - right.depth))
        .map(({ finding }) => finding);
    },
  };
}
