import { createManualFix, defineFinding, defineFindings, type RawFinding } from '../../engine/finding.ts';
import { findDecisiveAttempt, getAttemptFailure } from '../../engine/observation.ts';
import { defineRule } from '../../engine/rule.ts';
import type { Prediction, RuleContext, RuleResult } from '../../engine/rule-context.ts';
import { isPublicAddress } from '../../model/address.ts';
import type { Target } from '../../model/evidence.ts';
import type { LocalRoute } from '../../model/probe.ts';

const findings = defineFindings({
  'local-route-captures': defineFinding<LocalRoute & { instance?: string }>({
    layer: 'local',
    severity: 'error',
    formatSummary: ({ address, device }) => `Packets for ${address} go to ${device} and never leave this machine.`,
    formatMessage: ({ address, device, cidr = address, instance }) =>
      `This machine routes ${cidr} to its own bridge ${device}, so packets for ${address} never ${
        instance
          ? `reach ${instance}.`
          : 'leave it, and nothing on the bridge responds. If the host is a local container or VM, it is down or blocks the port.'
      }`,
  }),
  'vpn-takes-address': defineFinding<LocalRoute & { isPublic: boolean }>({
    layer: 'local',
    severity: 'warning',
    formatSummary: ({ address, device }) => `Packets for ${address} go into the VPN on ${device}.`,
    formatMessage: ({ address, device, cidr = address, isPublic }) =>
      `This machine routes ${cidr} into the VPN on ${device}. ${
        isPublic
          ? 'It may block SSH, or use a source IP that is not allowed: try once without it.'
          : `Check that it is connected, and that it leads to the network of ${address} and not another with the same CIDR block.`
      }`,
  }),
});

/** Returns the local bridge or VPN route of a connection that failed at the TCP stage, if it could be the cause. */
export function findSuspectLocalRoute({ localRoute, probe, instanceId }: Target): LocalRoute | undefined {
  const failure = getAttemptFailure(findDecisiveAttempt(probe));
  if (!localRoute || failure?.stage !== 'tcp') return undefined;
  // A route through a gateway on a bridge, such as a VPN in a container, is intended to forward traffic.
  if (localRoute.kind === 'bridge' && !localRoute.isOnLink) return undefined;
  // A refused connection is a response from the target itself, unless the target is known to be an EC2 instance.
  const isRemoteHost = localRoute.kind === 'bridge' && typeof instanceId === 'string';
  return failure.kind !== 'refused' || isRemoteHost ? localRoute : undefined;
}

function createLocalRouteFinding({ target }: RuleContext, prediction: Prediction): RawFinding | undefined {
  const route = findSuspectLocalRoute(target);
  if (!route) return undefined;
  const { kind, device, address, cidr = address } = route;
  if (kind === 'vpn') {
    if (prediction.outcome === 'blocks' || prediction.outcome === 'pending') return undefined;
    return findings.create('vpn-takes-address', { ...route, isPublic: isPublicAddress(address) }, { resource: device });
  }
  const instance = typeof target.instanceId === 'string' ? target.instanceId : undefined;
  const dockerHint = device === 'docker0' ? ', with "bip" in Docker\'s daemon.json' : '';
  const summary = `To reach a remote host, move ${device} off ${cidr}${dockerHint}, or connect through a jump host with -J.`;
  return findings.create(
    'local-route-captures',
    { ...route, instance },
    { resource: device, fix: createManualFix(summary) },
  );
}

export const localRouteRule = defineRule({
  scope: 'target',
  modes: ['live'],
  findings: [findings],
  evaluate(context): RuleResult {
    const rawFinding = createLocalRouteFinding(context, context.prediction);
    if (!rawFinding) return { findings: [], steps: [] };
    const status = rawFinding.severity === 'error' ? 'fail' : 'warn';
    return {
      findings: [rawFinding],
      steps: [{ layer: 'local', title: 'Local route', status, summary: `goes to ${rawFinding.resource}` }],
    };
  },
});
