import { defineFinding, defineFindings, type RawFinding } from '../../engine/finding.ts';
import { defineRule } from '../../engine/rule.ts';
import type { Prediction } from '../../engine/rule-context.ts';
import { createRuleContext } from '../../engine/rule-context.ts';
import type { Target } from '../../model/evidence.ts';
import type { IacEvidence } from '../../model/iac.ts';
import type { Network } from '../../model/network.ts';
import { predictPath } from '../network/index.ts';

const findings = defineFindings({
  'plan-cuts-off-ssh': defineFinding<{ instance: string; port: number; causes: string }>({
    layer: 'terraform',
    severity: 'error',
    formatSummary: ({ instance }) => `This plan blocks SSH to ${instance}.`,
    formatMessage: ({ instance, port, causes }) =>
      `Port ${port} of ${instance} is reachable now, but will not be after this plan is applied. ${causes}`,
  }),
  'plan-may-cut-off-ssh': defineFinding<{
    instance: string;
    port: number;
    uncertainState: 'before' | 'after';
    causes: string;
  }>({
    layer: 'terraform',
    severity: 'warning',
    formatSummary: ({ instance }) => `This plan may block SSH to ${instance}.`,
    formatMessage: ({ instance, port, uncertainState, causes }) =>
      uncertainState === 'before'
        ? `Port ${port} of ${instance} has no known blocker now, and this plan blocks it. ${causes}`
        : `Port ${port} of ${instance} is reachable now, but may not be after this plan is applied. ${causes}`,
  }),
  'provisioner-not-run': defineFinding<{ resource: string }>({
    layer: 'terraform',
    severity: 'note',
    formatSummary: ({ resource }) => `This plan does not run the provisioner of ${resource}.`,
    formatMessage: ({ resource }) =>
      `The planned action for ${resource} does not run this provisioner, so it cannot fail the apply.`,
  }),
});

/** Maps `target` to `priorNetwork`, where the network interface at the same index may have a different ID. */
function toPriorTarget(target: Target, instanceId: string, plannedNetwork: Network, priorNetwork: Network): Target {
  const { destination } = target;
  const interfaceIndex =
    plannedNetwork.instances.items[instanceId]?.interfaceIds.indexOf(destination?.interfaceId ?? '') ?? -1;
  const interfaceId = priorNetwork.instances.items[instanceId]?.interfaceIds[interfaceIndex];
  return destination && interfaceId ? { ...target, destination: { ...destination, interfaceId } } : target;
}

/** Returns a finding if the plan makes `instance` less reachable, given the predictions `before` and `after` it. */
function checkReachabilityLoss(
  target: Target,
  instance: string,
  before: Prediction,
  after: Prediction,
  declarations: IacEvidence['declarations'],
): RawFinding | undefined {
  if (before.outcome === 'blocks' || after.outcome === before.outcome || after.outcome === 'allows') return undefined;
  const isNewFinding = (rawFinding: RawFinding): boolean =>
    !before.findings.some(({ code, resource }) => code === rawFinding.code && resource === rawFinding.resource);
  const isBlocked = after.outcome === 'blocks';
  const wasReachable = before.outcome === 'allows' || before.outcome === 'partial';
  // If prior reachability is uncertain, attribute a blocker to the plan only if the configuration declares it.
  const isCausedByPlan = ({ resource = '' }: RawFinding): boolean =>
    wasReachable || Object.hasOwn(declarations, resource);
  const causes = after.findings.filter((rawFinding) =>
    isBlocked
      ? rawFinding.severity === 'error' && isCausedByPlan(rawFinding)
      : rawFinding.severity !== 'note' && isNewFinding(rawFinding),
  );
  const [firstCause] = causes;
  if (!firstCause || !(isBlocked || wasReachable)) return undefined;
  const args = { instance, port: target.port.value, causes: causes.map(({ summary }) => summary).join(' ') };
  const details = {
    resource: firstCause.resource ?? instance,
    location: firstCause.location ?? target.connection?.location,
  };
  const severity = after.outcome === 'partial' ? 'warning' : 'undecided';
  const rawFinding =
    isBlocked && wasReachable
      ? findings.create('plan-cuts-off-ssh', args, details)
      : findings.create(
          'plan-may-cut-off-ssh',
          { ...args, uncertainState: isBlocked ? 'before' : 'after' },
          { ...details, severity },
        );
  return { ...rawFinding, layer: firstCause.layer };
}

/** Compares reachability before and after a plan, for each instance that the plan keeps. */
export const planRule = defineRule({
  scope: 'configuration',
  findings: [findings],
  evaluate({ network, targets, iac, collectedAt }) {
    if (!iac?.terraform?.plan) return [];
    const { priorNetwork, instanceIds } = iac.terraform.plan;
    const retainedInstanceIds = new Set(instanceIds);
    return targets.flatMap((target) => {
      const { id, instanceId, connection } = target;
      const rawFindings: (RawFinding | undefined)[] = [];
      if (typeof instanceId === 'string' && retainedInstanceIds.has(instanceId)) {
        const before = predictPath(
          createRuleContext(priorNetwork, toPriorTarget(target, instanceId, network, priorNetwork), collectedAt),
        );
        const after = predictPath(createRuleContext(network, target, collectedAt, iac));
        rawFindings.push(checkReachabilityLoss(target, instanceId, before, after, iac.declarations));
      }
      if (connection?.resource && connection.role === 'host' && connection.downgradeReason?.kind === 'not-required') {
        const { resource, location } = connection;
        rawFindings.push(findings.create('provisioner-not-run', { resource }, { resource, location }));
      }
      return rawFindings.flatMap((rawFinding) => (rawFinding ? [{ ...rawFinding, target: id }] : []));
    });
  },
});
