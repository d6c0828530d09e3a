import { getStepStatus, type RawFinding } from '../../engine/finding.ts';
import { buildFlow, type Flow } from '../../engine/reachability/flow.ts';
import { NO_PREDICTION, type Prediction, type RuleContext } from '../../engine/rule-context.ts';
import { createMissingFact, isMissing } from '../../model/fact.ts';
import type { Instance } from '../../model/instance.ts';
import { isTerminated } from '../../model/instance.ts';
import { lookUpResource } from '../../model/network.ts';
import { intersectRanges, type RangeSet } from '../../model/ranges.ts';
import type { RuleTable, Step, StepStatus } from '../../model/report.ts';
import { checkAcl } from './acl.ts';
import { checkAddress, checkIpv6Address } from './address.ts';
import { createMissingFactHop, type Hop, locateResource } from './hop.ts';
import { memoizeBySecurityGroups, memoizeBySubnet, memoizeBySubnetRouting } from './hop-cache.ts';
import { checkInstanceState, checkSourceInstance } from './instance-state.ts';
import { checkOutboundPath } from './outbound.ts';
import { checkRoutes } from './route.ts';
import { checkSecurityGroups } from './security-group.ts';
import { checkCrossing } from './transit.ts';

const STEPS: Pick<Step, 'layer' | 'title'>[] = [
  { layer: 'instance', title: 'Instance' },
  { layer: 'address', title: 'Address' },
  { layer: 'route', title: 'Route' },
  { layer: 'nacl', title: 'Network ACL' },
  { layer: 'security-group', title: 'Security group' },
];

/** The hops of each step, in the order of `STEPS`. */
type Path = Hop[][];

const checkRoutesCached = memoizeBySubnetRouting(checkRoutes);
const checkAclCached = memoizeBySubnet(checkAcl);
const checkSecurityGroupsCached = memoizeBySecurityGroups(checkSecurityGroups);

function fillRemainingSteps(evaluatedSteps: Path, statusOverride: Hop['statusOverride'], summary: string): Path {
  return STEPS.map((_, index) => evaluatedSteps[index] ?? [{ summary, findings: [], statusOverride }]);
}

/** Intersects the ranges of all hops that allow only part of the traffic. Returns `undefined` if there are none. */
function intersectAllowedRanges<T extends number | bigint>(
  path: Path,
  getAllowedRanges: (hop: Hop) => RangeSet<T> | undefined,
): RangeSet<T> | undefined {
  let intersection: RangeSet<T> | undefined;
  for (const hops of path) {
    for (const ranges of hops.map(getAllowedRanges))
      if (ranges) intersection = intersection ? intersectRanges(intersection, ranges) : ranges;
  }
  return intersection;
}

/** Raises the findings of partially allowing hops to errors when their address or port ranges do not intersect. */
function escalateDisjointRanges<T extends number | bigint>(
  path: Path,
  getAllowedRanges: (hop: Hop) => RangeSet<T> | undefined,
): Path {
  const intersection = intersectAllowedRanges(path, getAllowedRanges);
  if (!intersection || intersection.length > 0) return path;
  const escalateToError = (rawFinding: RawFinding): RawFinding => ({
    ...rawFinding,
    severity: 'error',
    message: `${rawFinding.message} The rest of the range is blocked elsewhere on the path.`,
  });
  return path.map((hops) =>
    hops.map((hop) => (getAllowedRanges(hop) ? { ...hop, findings: hop.findings.map(escalateToError) } : hop)),
  );
}

/** Builds the hops at the source instance, from the address step to the security group step. */
function buildOutboundPath({ outboundFlow, source }: Flow, instance: Instance): Path {
  if (!outboundFlow) return [];
  if (isMissing(outboundFlow))
    return [
      [],
      [
        createMissingFactHop(
          'address-unknown',
          `${source.label} can make outbound connections`,
          outboundFlow,
          locateResource(instance),
        ),
      ],
    ];
  return [[], ...checkOutboundPath(outboundFlow)];
}

function buildPath(context: RuleContext, instance: Instance): Path {
  const { network, target, now } = context;
  const stateHops = [checkInstanceState(instance, now), ...checkSourceInstance(context)];
  if (isTerminated(instance)) return fillRemainingSteps([stateHops], 'skipped', 'the instance is terminated');
  const { destination } = target;
  const noInterface = isMissing(target.host) ? target.host : createMissingFact('no network interface is known');
  const nic = destination ? lookUpResource(network.interfaces, destination.interfaceId) : noInterface;
  if (!destination || isMissing(nic)) {
    const missingReason = isMissing(nic) ? nic : noInterface;
    const hop = createMissingFactHop(
      'address-unknown',
      `${instance.id} has an IP address to connect to`,
      missingReason,
      locateResource(instance),
    );
    return fillRemainingSteps(
      [stateHops, [hop]],
      hop.statusOverride ?? 'skipped',
      missingReason.pending ? 'checking' : 'needs the network interface',
    );
  }
  const flow = buildFlow(context, destination, nic);
  const addressHop = checkAddress(flow, instance, destination.addressIndex);
  const noIpv6Hop = checkIpv6Address(flow, instance);
  if (noIpv6Hop) return fillRemainingSteps([stateHops, [noIpv6Hop]], 'skipped', 'needs an IPv6 address');
  if (flow.kind !== 'public' && flow.source.instanceRef?.binding?.nic.instanceId === instance.id) {
    return fillRemainingSteps([stateHops, [addressHop]], 'skipped', 'not applied: the instance connects to itself');
  }
  const outboundPath = buildOutboundPath(flow, instance);
  const inboundPath = [
    stateHops,
    [addressHop],
    checkRoutesCached(flow),
    checkAclCached(flow),
    checkSecurityGroupsCached(flow),
  ];
  const { routes, acls } = checkCrossing(flow);
  const crossingPath = [[], [], routes, acls];
  const path = inboundPath.map((hops, step) => [...(outboundPath[step] ?? []), ...hops, ...(crossingPath[step] ?? [])]);
  return escalateDisjointRanges(
    escalateDisjointRanges(path, ({ allowedAddresses }) => allowedAddresses),
    ({ replyPorts }) => replyPorts,
  );
}

function computeStepStatus(hops: Hop[], rawFindings: RawFinding[]): StepStatus {
  const status = getStepStatus(rawFindings);
  const hasOverride = (override: Hop['statusOverride']): boolean => hops.some((hop) => hop.statusOverride === override);
  if (status === 'fail') return status;
  if (hasOverride('pending')) return 'pending';
  if (hasOverride('unknown')) return 'unknown';
  return status ?? (hasOverride('skipped') ? 'skipped' : 'pass');
}

export function computePathOutcome(steps: Step[]): Prediction['outcome'] {
  if (steps.some(({ status }) => status === 'fail')) return 'blocks';
  if (steps.some(({ status }) => status === 'pending')) return 'pending';
  if (steps.some(({ status }) => status === 'unknown')) return 'unknown';
  // A failing status check is also a warning, but it does not mean that the VPC drops any traffic.
  return steps.some(({ status, layer }) => status === 'warn' && layer !== 'instance') ? 'partial' : 'allows';
}

function isDuplicate(rawFinding: RawFinding, otherFinding: RawFinding): boolean {
  if (rawFinding.code !== otherFinding.code || rawFinding.severity !== otherFinding.severity) return false;
  return rawFinding === otherFinding || JSON.stringify(rawFinding.args) === JSON.stringify(otherFinding.args);
}

function buildPrediction(path: Path): Prediction {
  const findings: RawFinding[] = [];
  const steps = STEPS.map(({ layer, title }, index): Step => {
    const hops = path[index] ?? [];
    // When a hop has findings, the rule tables of the passing hops are omitted, since they would mislead.
    const failingHops = hops.filter((hop) => hop.tables && hop.findings.length > 0);
    // Uses loops because `flatMap` is several times slower, and a scan runs this for every instance.
    const tables: RuleTable[] = [];
    for (const hop of failingHops.length > 0 ? failingHops : hops) {
      const findingCode = hop.findings[0]?.code;
      for (const table of hop.tables ?? []) tables.push(findingCode ? { ...table, findingCode } : table);
    }
    const startIndex = findings.length;
    for (const hop of hops) findings.push(...hop.findings);
    const summary = [...new Set(hops.map((hop) => hop.summary))].join(' · ');
    const step: Step = { layer, title, status: computeStepStatus(hops, findings.slice(startIndex)), summary };
    if (tables.length > 0) step.tables = tables;
    return step;
  });
  // The request and the return traffic can report the same issue, such as an inactive attachment.
  const uniqueFindings = findings.filter(
    (rawFinding, index) => findings.findIndex((otherFinding) => isDuplicate(rawFinding, otherFinding)) === index,
  );
  return {
    outcome: computePathOutcome(steps),
    steps,
    findings: uniqueFindings,
    allowedSources: intersectAllowedRanges(path, ({ allowedAddresses }) => allowedAddresses),
  };
}

/**
 * Predicts from the AWS configuration whether the target's connection is allowed in both directions, and reports every
 * blocker.
 */
export function predictPath(context: RuleContext): Prediction {
  const { network, target, instance } = context;
  if (instance) return buildPrediction(buildPath(context, instance));
  const instanceFact = target.instanceId === null ? null : lookUpResource(network.instances, target.instanceId);
  if (isMissing(instanceFact) && instanceFact.pending)
    return buildPrediction(fillRemainingSteps([], 'pending', 'checking'));
  return NO_PREDICTION;
}
