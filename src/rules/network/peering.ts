import { createManualFix, defineFinding, defineFindings, type FixProposal } from '../../engine/finding.ts';
import type { Flow } from '../../engine/reachability/flow.ts';
import { connectsFlowVpcs, findInactivePeering, isPeeringInactive } from '../../engine/reachability/peering.ts';
import { getKnownValue } from '../../model/fact.ts';
import { lookUpResource, type ResourceId } from '../../model/network.ts';
import type { Peering } from '../../model/vpc-links.ts';
import { formatFixImpact, type Hop, locateResource } from './hop.ts';

export const peeringFindings = defineFindings({
  'peering-inactive': defineFinding<{ peering: string; state: string }>({
    layer: 'route',
    severity: 'error',
    formatSummary: ({ peering, state }) => `The peering connection ${peering} is ${state}.`,
    formatMessage: ({ peering, state }) =>
      `${peering} is ${state}, and only an active peering connection carries traffic.`,
  }),
});

/** Returns a sentence that explains why peering connection `id` cannot carry `flow`, or `undefined` if it may. */
export function describePeeringIssue(flow: Flow, id: ResourceId): string | undefined {
  const peering = getKnownValue(lookUpResource(flow.network.peerings, id));
  if (!peering) return undefined;
  if (connectsFlowVpcs(flow, peering) !== false)
    return isPeeringInactive(peering) ? `${id} is ${getKnownValue(peering.state)}.` : undefined;
  const vpcIds = peering.sides.map(({ vpcId }) => getKnownValue(vpcId)).sort();
  return `${id} connects only ${vpcIds.join(' and ')}, and VPC peering is not transitive.`;
}

function buildPeeringFix(flow: Flow, peering: Peering): FixProposal {
  const { id, state } = peering;
  if (state === 'provisioning') return createManualFix(`Wait for ${id}.`);
  if (state !== 'pending-acceptance')
    return createManualFix('Create a new peering connection between the two VPCs, and route to it.');
  return {
    summary: `Accept ${id}, in the account and region of the accepting VPC.`,
    changes: [{ kind: 'accept-peering', peeringId: id }],
    impact: formatFixImpact(flow, peering, `Every route to ${id} starts to carry traffic.`),
  };
}

export function checkPeering(flow: Flow): Hop[] {
  const peering = findInactivePeering(flow);
  if (!peering) return [];
  const { id } = peering;
  const state = String(peering.state);
  const rawFinding = peeringFindings.create(
    'peering-inactive',
    { peering: id, state },
    { ...locateResource(peering), fix: buildPeeringFix(flow, peering) },
  );
  return [{ summary: `${id} is ${state}`, findings: [rawFinding] }];
}
