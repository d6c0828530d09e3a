import type { RawFinding } from '../../engine/finding.ts';
import { resolveCaller } from '../../engine/reachability/caller.ts';
import type { Flow } from '../../engine/reachability/flow.ts';
import type { RuleContext } from '../../engine/rule-context.ts';
import { PUBLIC_ADDRESSES } from '../../model/address.ts';
import { createMissingFact, type Fact, isMissing } from '../../model/fact.ts';
import type { WebPort } from '../../model/internet-egress.ts';
import type { ResourceId } from '../../model/network.ts';
import { checkOutboundPath } from './outbound.ts';

const UNKNOWN_DESTINATION = createMissingFact(
  'only some destinations are allowed, and the IP of the download server is unknown',
);

/** Builds the flow from `instanceId` to an unknown public IP on `port`. */
export function buildDownloadFlow(
  { network, iac }: RuleContext,
  instanceId: ResourceId,
  port: WebPort,
  family: 4 | 6 = 4,
): Fact<Flow> {
  const kind = family === 4 ? 'public' : 'ipv6';
  const caller = resolveCaller(network, instanceId, kind);
  if (isMissing(caller)) return caller;
  return {
    network,
    iac,
    kind,
    source: {
      addresses: PUBLIC_ADDRESSES[family],
      missingReason: UNKNOWN_DESTINATION,
      groupIds: [],
      isInternal: false,
      label: 'the internet',
      cidr: family === 4 ? '0.0.0.0/0' : '::/0',
    },
    target: caller.binding,
    subnetPeers: [],
    ports: { request: [{ from: port, to: port }], reply: caller.replyPorts },
    isOutbound: true,
  };
}

/** Lists all findings for the outbound `flow`, in path order. */
export function listEgressFindings(flow: Flow): RawFinding[] {
  return checkOutboundPath(flow).flatMap((hops) => hops.flatMap(({ findings }) => findings));
}

export function listEgressBlockers(flow: Fact<Flow>): RawFinding[] {
  return isMissing(flow) ? [] : listEgressFindings(flow).filter(({ severity }) => severity === 'error');
}
