import { createManualFix, defineFinding, defineFindings, type FixProposal } from '../../engine/finding.ts';
import { evaluateFilter } from '../../engine/reachability/filter.ts';
import type { Flow } from '../../engine/reachability/flow.ts';
import { listEdgeRouteTables } from '../../engine/reachability/indexes.ts';
import { buildRouteClauses } from '../../engine/reachability/routing.ts';
import { toAddressSet } from '../../model/address.ts';
import { createMissingFact, type Fact, getKnownValue, isMissing } from '../../model/fact.ts';
import type { FirewallConnectivity, Route, RouteTable, Subnet } from '../../model/network.ts';
import { createMissingFactHop, formatFixImpact, type Hop, locateResource } from './hop.ts';

export const gatewayFindings = defineFindings({
  'route-edge-diverts': defineFinding<{ table: string; target: string; isReturnTraffic: boolean }>({
    layer: 'route',
    severity: 'undecided',
    formatSummary: ({ target }) => `Inbound traffic is redirected to ${target}.`,
    formatMessage: ({ table, target, isReturnTraffic }) =>
      `${table}, the gateway's edge route table, redirects the ${isReturnTraffic ? 'return traffic' : 'connection'} to ${target}, which may forward or drop it. Outbound traffic from the subnet bypasses it, and a stateful firewall rejects asymmetric routing.`,
  }),
  'public-access-blocked': defineFinding<{ subnet: string; mode: string }>({
    layer: 'route',
    severity: 'error',
    formatSummary: () => 'VPC Block Public Access blocks connections from the internet.',
    formatMessage: ({ subnet, mode }) =>
      `VPC Block Public Access (${mode}) blocks connections from the internet to ${subnet}, regardless of its routes and rules.`,
  }),
  'subnet-outbound-only': defineFinding<{ subnet: string }>({
    layer: 'route',
    severity: 'error',
    formatSummary: () => 'The Automated Internet Firewall drops inbound connections from the internet.',
    formatMessage: ({ subnet }) =>
      `The firewall connectivity type of ${subnet} is outbound-only, so the Automated Internet Firewall drops inbound connections from the internet.`,
  }),
});

/**
 * Checks VPC Block Public Access for the subnet of `flow.target`. `isEgressOnly` means that the flow uses a NAT or
 * egress-only gateway, which the `block-ingress` mode permits.
 */
export function checkPublicAccessBlock(flow: Flow, isEgressOnly = false): Hop[] {
  const subnet = getKnownValue(flow.target.subnet);
  if (!subnet) return [];
  const block = subnet.publicAccessBlock;
  if (isMissing(block))
    return [createMissingFactHop('route-unknown', 'VPC Block Public Access is off', block, locateResource(subnet))];
  if (block.mode === 'off' || (isEgressOnly && block.mode === 'block-ingress')) return [];
  const mode = isEgressOnly ? 'allow-egress' : 'allow-bidirectional';
  const impactText = `Every resource in ${subnet.id} with a public IP becomes reachable, subject to its own rules.`;
  // A regional NAT gateway has no subnet to exclude.
  const isRegionalNat = flow.isFromNat && subnet.id === flow.target.nic.id;
  const scope = isRegionalNat ? `the VPC of ${subnet.id}` : subnet.id;
  const fix: FixProposal = block.isManagedByPolicy
    ? createManualFix(`An organization policy sets this: ask its administrator to exclude ${scope}.`)
    : isRegionalNat
      ? createManualFix(`Create an ${mode} exclusion from Block Public Access for ${scope}.`)
      : {
          summary: `Exclude ${subnet.id} from Block Public Access${isEgressOnly ? ', for outbound connections only' : ''}.`,
          changes: [{ kind: 'exclude-from-public-access-block', subnetId: subnet.id, mode }],
          impact: formatFixImpact(flow, subnet, isEgressOnly ? undefined : impactText),
        };
  const rawFinding = gatewayFindings.create(
    'public-access-blocked',
    { subnet: subnet.id, mode: block.mode },
    { ...locateResource(subnet), fix },
  );
  return [{ summary: 'Block Public Access is on', findings: [rawFinding] }];
}

/** Checks whether the edge route table of a gateway that `routes` target redirects inbound traffic. */
export function checkEdgeRouteTables(
  { network, source, target, ports, kind, isOutbound }: Flow,
  routes: Route[],
): Hop[] {
  const gatewayIds = new Set(routes.flatMap((route) => getKnownValue(route.target)?.id ?? []));
  const tables = [...gatewayIds].flatMap((id) => listEdgeRouteTables(network.routeTables, id));
  return tables.flatMap((table): Hop[] => {
    const address =
      getKnownValue(target.address) ??
      (kind === 'ipv6' ? '::/0' : (getKnownValue(getKnownValue(target.subnet)?.cidr) ?? '0.0.0.0/0'));
    const clauses = buildRouteClauses(network, table.routes, (route) =>
      getKnownValue(route.target)?.kind === 'local' ? 'allow' : 'deny',
    );
    const [divertingRoute] = evaluateFilter(
      clauses,
      { ...source, instanceRef: undefined, isUnallocated: false, addresses: toAddressSet(address) },
      ports.request,
    ).possiblyDeniedBy;
    if (!divertingRoute) return [];
    const targetId = getKnownValue(divertingRoute.target)?.id ?? 'an unknown target';
    const rawFinding = gatewayFindings.create(
      'route-edge-diverts',
      { table: table.id, target: targetId, isReturnTraffic: isOutbound },
      locateResource(table, divertingRoute),
    );
    return [{ summary: `inbound through ${targetId}`, findings: [rawFinding] }];
  });
}

/** Returns `exclude` when neither `subnet` nor `routes` shows an Automated Internet Firewall. */
function getConnectivity(subnet: Subnet, routes: Route[]): Fact<FirewallConnectivity> {
  const connectivity = subnet.firewallConnectivity;
  const status = routes.find(({ firewallStatus }) => firewallStatus)?.firewallStatus;
  if (!status || connectivity === 'exclude') return connectivity ?? 'exclude';
  if (status !== 'active') return createMissingFact(`the status of the firewall is "${status}"`);
  return connectivity ?? createMissingFact(`the firewall connectivity type of ${subnet.id} is not known`);
}

/** Whether the firewall may translate the source address of an interface that has no public IP. */
export function mayUseFirewallNat({ target }: Flow, { routes }: RouteTable): boolean {
  const subnet = getKnownValue(target.subnet);
  const connectivity = subnet ? getConnectivity(subnet, routes) : 'exclude';
  return connectivity !== 'exclude' && connectivity !== 'bidirectional';
}

/** Checks the Automated Internet Firewall for a flow that takes one of `routes`. Its rules are not in the EC2 API. */
export function checkInternetFirewall({ target, source, isOutbound }: Flow, routes: Route[]): Hop[] {
  const subnet = getKnownValue(target.subnet);
  const internetRoutes = routes.filter((route) => {
    const kind = getKnownValue(route.target)?.kind;
    return kind === 'internet-gateway' || kind === 'egress-only-gateway';
  });
  if (!subnet || source.isInternal || internetRoutes.length === 0) return [];
  const connectivity = getConnectivity(subnet, internetRoutes);
  if (connectivity === 'exclude') return [];
  if (connectivity === 'outbound-only' && !isOutbound) {
    const fix = createManualFix(
      `Connect over a private path, or ask the AWS Network Security Manager administrator to override the connectivity type of ${subnet.id}.`,
    );
    const rawFinding = gatewayFindings.create(
      'subnet-outbound-only',
      { subnet: subnet.id },
      { ...locateResource(subnet), fix },
    );
    return [{ summary: 'the internet firewall is outbound-only', findings: [rawFinding] }];
  }
  const missingReason = isMissing(connectivity) ? connectivity : createMissingFact('sshwhy does not read its rules');
  return [
    createMissingFactHop(
      'route-unknown',
      'the Automated Internet Firewall allows the connection',
      missingReason,
      locateResource(subnet),
    ),
  ];
}
