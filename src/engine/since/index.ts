import type { Evidence, Target } from '../../model/evidence.ts';
import { getKnownValue } from '../../model/fact.ts';
import { lookUpResource, type Network } from '../../model/network.ts';
import { type Finding, LAYERS, type Report } from '../../model/report.ts';
import { formatList } from '../../util/text.ts';
import { defineFinding, defineFindings } from '../finding.ts';
import { toReportFinding } from '../finding-entry.ts';
import { evaluateEvidence } from '../index.ts';
import type { Rule } from '../rule.ts';
import type { ConnectionState, PathChange, PathComparison } from './change.ts';
import { listPathNodes } from './path.ts';
import { compareRuleList } from './rules.ts';
import { compareConnection, compareSettings } from './settings.ts';

export const changeFindings = defineFindings({
  'path-changed': defineFinding<{ since: string; change: string; causedCodes: string[] }>({
    layer: 'aws',
    severity: 'note',
    formatSummary: ({ since }) => `The path has changed since ${since}.`,
    formatMessage: ({ since, change, causedCodes }) =>
      `Since ${since}, ${change}.${causedCodes.length > 0 ? ` That is the cause of ${formatList(causedCodes)}.` : ''}`,
  }),
  'path-unchanged': defineFinding<{ since: string; isComplete: boolean }>({
    layer: 'aws',
    severity: 'note',
    formatSummary: ({ since }) => `No change was found since ${since}.`,
    formatMessage: ({ since, isComplete }) =>
      `Nothing on the path${isComplete ? '' : ' that could be compared'} has changed since ${since}.`,
  }),
  'path-not-compared': defineFinding<{ since: string; description: string }>({
    layer: 'aws',
    severity: 'note',
    formatSummary: ({ since }) => `Not everything could be compared with ${since}.`,
    formatMessage: ({ since, description }) =>
      `Cannot compare ${description}: missing from this run or from the evidence of ${since}.`,
  }),
});

/** Each simulation is a full evaluation. Changes beyond this count are matched to findings by resource only. */
const MAX_SIMULATIONS = 50;

function comparePaths(previous: ConnectionState, current: ConnectionState): PathComparison {
  const comparison: PathComparison = { changes: [], uncompared: [] };
  compareConnection(previous, current, comparison);
  const [previousNodes, currentNodes] = [
    listPathNodes(previous.network, previous.target),
    listPathNodes(current.network, current.target),
  ];
  // The first instance and interface are the target's, which may have been replaced.
  const findFirstNode = (
    nodes: typeof previousNodes,
    table: keyof Network,
  ): (typeof previousNodes)[number] | undefined => nodes.find((node) => node.table === table);
  const visitedKeys = new Set<string>();
  for (const node of currentNodes) {
    const { table, id, list } = node;
    const key = `${table} ${id} ${list?.name}`;
    if (visitedKeys.has(key)) continue;
    visitedKeys.add(key);
    const isSameNode = (second: typeof node): boolean =>
      second.table === table && second.id === id && second.list?.name === list?.name;
    const isTargetResource =
      (table === 'instances' || table === 'interfaces') && findFirstNode(currentNodes, table) === node;
    const previousNode = isTargetResource ? findFirstNode(previousNodes, table) : previousNodes.find(isSameNode);
    // A resource that is new on the path is reported through the association that added it.
    if (!previousNode) continue;
    if (!list) compareSettings(previous, current, table, [previousNode.id, id], comparison);
    else {
      const traffic = [...previousNodes, ...currentNodes]
        .filter(isSameNode)
        .flatMap((matchingNode) => matchingNode.list?.traffic ?? []);
      compareRuleList(previous, current, node, list.name, traffic, comparison);
    }
  }
  for (const { table, id } of previousNodes) {
    if (table !== 'transitAttachments' || currentNodes.some((node) => node.id === id)) continue;
    const { items, missingReason } = current.network.transitAttachments;
    if (!missingReason && !Object.hasOwn(items, id))
      comparison.changes.push({ layer: 'route', resource: id, key: id, text: `${id} was deleted` });
  }
  const changes = comparison.changes.filter(
    ({ key }, index) => key === undefined || comparison.changes.findIndex((second) => second.key === key) === index,
  );
  changes.sort((first, second) => LAYERS.indexOf(first.layer) - LAYERS.indexOf(second.layer));
  return { changes, uncompared: [...new Set(comparison.uncompared)] };
}

/** Finds the target in `previousEvidence` with the same ID as `target`, else the same Name tag, else the same host. */
function findPreviousTarget(previousEvidence: Evidence, { network, target }: ConnectionState): Target | undefined {
  const getInstanceName = (sourceNetwork: Network, { instanceId }: Target): string | undefined =>
    instanceId ? getKnownValue(lookUpResource(sourceNetwork.instances, instanceId))?.name : undefined;
  const [name, host] = [getInstanceName(network, target), getKnownValue(target.host)?.value];
  return (
    previousEvidence.targets.find(({ id }) => id === target.id) ??
    previousEvidence.targets.find(
      (candidate) => name !== undefined && getInstanceName(previousEvidence.network, candidate) === name,
    ) ??
    previousEvidence.targets.find((candidate) => host !== undefined && getKnownValue(candidate.host)?.value === host)
  );
}

function buildFindingKey({ code, severity, resource }: Finding): string {
  return `${code} ${severity} ${resource}`;
}

function listIssues({ findings }: Report, target: string): Finding[] {
  return findings.filter((finding) => finding.target === target && finding.severity !== 'note' && !finding.undecided);
}

/** Maps each of `issues` to its causes: the `changes` that, when reverted, remove it. */
function findCauses(
  rules: Rule[],
  issues: Finding[],
  changes: PathChange[],
  evidence: Evidence,
  current: ConnectionState,
): Map<Finding, PathChange[]> {
  const simulations = (issues.length > 0 ? changes.slice(0, MAX_SIMULATIONS) : []).flatMap((change) => {
    const revertedState = change.revert?.();
    if (!revertedState) return [];
    const targets = evidence.targets.map((target) => (target === current.target ? revertedState.target : target));
    const left = evaluateEvidence(rules, { ...evidence, network: revertedState.network, targets });
    return [{ change, remainingKeys: new Set(listIssues(left, current.target.id).map(buildFindingKey)) }];
  });
  const listCausingChanges = (issue: Finding): PathChange[] => {
    const confirmedChanges = simulations
      .filter(({ remainingKeys }) => !remainingKeys.has(buildFindingKey(issue)))
      .map(({ change }) => change);
    // Fall back to matching by resource: two changes may each be sufficient, and a host key change cannot be reverted.
    const relatedChanges = changes.filter(
      ({ layer, resource }) => layer === issue.layer && (resource === issue.resource || layer === 'host-key'),
    );
    return confirmedChanges.length > 0 ? confirmedChanges : relatedChanges;
  };
  return new Map(issues.map((issue) => [issue, listCausingChanges(issue)]));
}

/** Adds a note to `report` for each path change since `previousEvidence`, naming the findings that it caused. */
export function addPathChanges(
  rules: Rule[],
  report: Report,
  evidence: Evidence,
  previousEvidence: Evidence,
  since: string,
): Report {
  const previousReport = evaluateEvidence(rules, previousEvidence);
  const notes: Finding[] = [];
  const explainedFindings = new Set<Finding>();
  for (const target of evidence.targets) {
    const current = { network: evidence.network, target };
    const previousTarget = findPreviousTarget(previousEvidence, current);
    if (!previousTarget) {
      notes.push(
        toReportFinding(
          changeFindings.create('path-not-compared', { since, description: target.id }),
          target.id,
          undefined,
        ),
      );
      continue;
    }
    const { changes, uncompared } = comparePaths(
      { network: previousEvidence.network, target: previousTarget },
      current,
    );
    const previousKeys = new Set(listIssues(previousReport, previousTarget.id).map(buildFindingKey));
    const newIssues = listIssues(report, target.id).filter((issue) => !previousKeys.has(buildFindingKey(issue)));
    const causes = [...findCauses(rules, newIssues, changes, evidence, current)].filter(
      ([, entry]) => entry.length > 0,
    );
    for (const [issue] of causes) explainedFindings.add(issue);
    const rawFindings = changes.map((change) => {
      const causedCodes = [...new Set(causes.filter(([, entry]) => entry.includes(change)).map(([{ code }]) => code))];
      const rawFinding = changeFindings.create(
        'path-changed',
        { since, change: change.text, causedCodes },
        { resource: change.resource },
      );
      return { ...rawFinding, layer: change.layer };
    });
    if (changes.length === 0)
      rawFindings.push(changeFindings.create('path-unchanged', { since, isComplete: uncompared.length === 0 }));
    if (uncompared.length > 0)
      rawFindings.push(changeFindings.create('path-not-compared', { since, description: formatList(uncompared) }));
    notes.push(...rawFindings.map((rawFinding) => toReportFinding(rawFinding, target.id, undefined)));
  }
  const findings = report.findings.map((entry) =>
    explainedFindings.has(entry) ? { ...entry, message: `${entry.message} This is new since ${since}.` } : entry,
  );
  return { ...report, findings: [...findings, ...notes] };
}
