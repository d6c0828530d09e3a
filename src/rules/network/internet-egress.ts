import {
  createManualFix,
  defineFinding,
  defineFindings,
  type FixProposal,
  listChanges,
  type RawFinding,
} from '../../engine/finding.ts';
import { applyChanges } from '../../engine/fix/apply.ts';
import { toDependsOnReference } from '../../engine/provisioning/addresses.ts';
import type { Flow } from '../../engine/reachability/flow.ts';
import { buildAssociationFix } from '../../engine/reachability/intent.ts';
import { findNatLegs } from '../../engine/reachability/nat.ts';
import { getSubnetRouteTable } from '../../engine/reachability/routing.ts';
import type { InstanceContext, RuleContext } from '../../engine/rule-context.ts';
import type { NetworkChange } from '../../model/change.ts';
import { SSH_PORT } from '../../model/defaults.ts';
import { getKnownValue } from '../../model/fact.ts';
import { findImageUser } from '../../model/images.ts';
import type { Instance } from '../../model/instance.ts';
import { getInstanceLabel } from '../../model/instance.ts';
import type { EgressRequirement, WebPort } from '../../model/internet-egress.ts';
import { lookUpResource } from '../../model/network.ts';
import { formatSourceLocation } from '../../model/value-origin.ts';
import { formatList } from '../../util/text.ts';
import { buildPublicIpFix } from './address.ts';
import { buildDownloadFlow, listEgressBlockers, listEgressFindings } from './internet-egress-path.ts';
import { findPrivateReason } from './private-design.ts';

interface InternetEgressArgs {
  instance: string;
  requirement: string;
}

export const egressFindings = defineFindings({
  'no-way-out': defineFinding<InternetEgressArgs & { cause: string }>({
    layer: 'route',
    severity: 'error',
    formatSummary: ({ instance }) => `${instance} has no outbound internet access, so its downloads fail.`,
    formatMessage: ({ instance, requirement, cause }) =>
      `${requirement} needs outbound internet access, which ${instance} does not have. ${cause}`,
  }),
  'way-out-late': defineFinding<InternetEgressArgs & { lateResources: string }>({
    layer: 'route',
    severity: 'warning',
    formatSummary: ({ instance }) => `${instance} may boot before it has outbound internet access.`,
    formatMessage: ({ instance, requirement, lateResources }) =>
      `${requirement} needs outbound internet access at boot, but ${instance} does not wait for ${lateResources} to provide it. User data runs only once, so a failed download is not retried.`,
  }),
  'way-out-unknown': defineFinding<InternetEgressArgs & { cause: string }>({
    layer: 'route',
    severity: 'note',
    metadata: { isSkippedCheck: true },
    formatSummary: ({ instance }) => `Cannot determine whether ${instance} has outbound internet access.`,
    formatMessage: ({ instance, requirement, cause }) =>
      `${requirement} needs outbound internet access, which ${instance} may not have. ${cause}`,
  }),
});

const WEB_PORTS: WebPort[] = [80, 443];
/** Ubuntu's EC2 mirrors use HTTP. Amazon Linux serves its repositories from S3 over HTTPS. */
const REPOSITORIES: Record<string, Partial<EgressRequirement>> = {
  Ubuntu: { port: 80 },
  'Amazon Linux': { port: 443, isAwsService: true },
};

function listRequiredPorts({ port }: EgressRequirement): WebPort[] {
  return port ? [port] : WEB_PORTS;
}

function describeRequirement({ label, location }: EgressRequirement): string {
  return `\`${label}\` (${formatSourceLocation(location)})`;
}

function simulateChanges(context: InstanceContext, changes: NetworkChange[]): InstanceContext {
  return { ...context, network: applyChanges(context.network, changes) };
}

function isPortBlocked(context: InstanceContext, port: WebPort): boolean {
  return ([4, 6] as const).every(
    (family) => listEgressBlockers(buildDownloadFlow(context, context.instance.id, port, family)).length > 0,
  );
}

function canUseVpcEndpoint({ network, iac, target }: Flow): boolean {
  const table = getKnownValue(getSubnetRouteTable(network, target.subnet));
  return (
    !!iac?.internetEgress?.hasVpcEndpoints ||
    !!table?.routes.some((route) => getKnownValue(route.target)?.kind === 'endpoint')
  );
}

function getBlockerKey({ layer, resource }: RawFinding): string {
  return `${layer} ${resource}`;
}

function formatCause({ layer, resource, message }: RawFinding): string {
  return layer === 'address' ? `${resource} has no public IP, so the internet gateway drops its packets.` : message;
}

/** Formats the causes in `rawFindings`. A blocker that applies to all `ports` is described once. */
function formatCauses(context: InstanceContext, ports: WebPort[], key: string, rawFindings: RawFinding[]): string {
  const flow = getKnownValue(buildDownloadFlow(context, context.instance.id, 443));
  const request = ports.map((port) => ({ from: port, to: port }));
  const allPortBlockers = flow ? listEgressBlockers({ ...flow, ports: { ...flow.ports, request } }) : [];
  const commonBlockers = allPortBlockers.filter((candidate) => getBlockerKey(candidate) === key);
  return [
    ...new Set(
      (commonBlockers.length * ports.length === rawFindings.length ? commonBlockers : rawFindings).map(formatCause),
    ),
  ].join(' ');
}

/**
 * Builds one finding per blocking resource. Each fix is built on top of the previous ones, so that their rule numbers
 * do not collide.
 */
function buildBlockedFindings(
  context: InstanceContext,
  requirement: EgressRequirement,
  ports: WebPort[],
): RawFinding[] {
  const { instance, iac } = context;
  const listBlockers = (simulatedContext: InstanceContext): RawFinding[] =>
    ports.flatMap((port) => listEgressBlockers(buildDownloadFlow(simulatedContext, instance.id, port)));
  const blockers = listBlockers(context);
  let fixedContext = context;
  return [...new Set(blockers.map(getBlockerKey))].flatMap((key) => {
    const rawFindings = blockers.filter((candidate) => getBlockerKey(candidate) === key);
    const [firstBlocker] = rawFindings;
    if (!firstBlocker) return [];
    let fix: FixProposal | undefined;
    for (const port of ports) {
      // One resource can block a port in several ways, so repeat until it no longer does, at most once per finding.
      for (const _ of rawFindings) {
        const flow = getKnownValue(buildDownloadFlow(fixedContext, instance.id, port));
        const blocker = flow && listEgressBlockers(flow).find((candidate) => getBlockerKey(candidate) === key);
        if (!flow || !blocker) break;
        const nextFix = buildEgressFix(flow, instance, blocker);
        fix = mergeFixes(fix, nextFix);
        fixedContext = simulateChanges(fixedContext, listChanges(nextFix));
      }
    }
    const args = {
      instance: getInstanceLabel(instance),
      requirement: describeRequirement(requirement),
      cause: formatCauses(context, ports, key, rawFindings),
    };
    const severity = iac?.isPreflight && !requirement.isOptional ? 'error' : 'warning';
    const rawFinding = egressFindings.create('no-way-out', args, {
      severity,
      resource: firstBlocker.resource,
      location: firstBlocker.location,
      fix,
    });
    const isResolvedBy = (changes: NetworkChange[]): boolean =>
      listBlockers(simulateChanges(context, changes)).every((candidate) => getBlockerKey(candidate) !== key);
    return [{ ...rawFinding, layer: firstBlocker.layer, isResolvedBy }];
  });
}

function checkBootOrder(context: InstanceContext, requirement: EgressRequirement, flow: Flow): RawFinding[] {
  const { instance, iac } = context;
  const boot = iac?.internetEgress?.firstBoots[instance.id];
  const args = { instance: getInstanceLabel(instance), requirement: describeRequirement(requirement) };
  const natGatewayId = findNatLegs(flow)?.natToInternet.target.nic.id;
  if (natGatewayId && boot?.unorderedNatGateways.includes(natGatewayId)) {
    const reference = toDependsOnReference(instance.id, natGatewayId);
    const summary = `Make ${instance.id} depend on ${natGatewayId}, and on the route to it.`;
    const fix = createManualFix(summary, reference && `depends_on = [${reference}]`, {
      resource: instance.id,
      name: 'depends_on',
      value: { kind: 'dependencies', addresses: [natGatewayId] },
    });
    return [
      egressFindings.create(
        'way-out-late',
        { ...args, lateResources: natGatewayId },
        { resource: instance.id, location: instance.location, fix },
      ),
    ];
  }
  if (!boot?.provisioningState) return [];
  const bootContext = { ...context, network: boot.provisioningState.network };
  if (!listRequiredPorts(requirement).every((port) => isPortBlocked(bootContext, port))) return [];
  const layers = listRequiredPorts(requirement).flatMap((port) =>
    listEgressBlockers(buildDownloadFlow(bootContext, instance.id, port)).map(({ layer }) => layer),
  );
  const absentResources = boot.provisioningState.absentResources.filter(({ layer }) => layers.includes(layer));
  const [firstResource] = absentResources;
  if (!firstResource) return [];
  const fix =
    firstResource.layer === 'address'
      ? createManualFix(`Assign ${instance.id} a public IP at launch.`, 'associate_public_ip_address = true', {
          resource: instance.id,
          name: 'associate_public_ip_address',
          value: { kind: 'constant', value: true },
        })
      : createManualFix(`Create ${firstResource.address} before ${instance.id}, or make the download retry.`);
  const details = { resource: firstResource.address, location: firstResource.location, fix };
  const rawFinding = egressFindings.create(
    'way-out-late',
    { ...args, lateResources: formatList(absentResources.map(({ address }) => address)) },
    details,
  );
  return [{ ...rawFinding, layer: firstResource.layer }];
}

function checkUncertainEgress({ instance }: InstanceContext, requirement: EgressRequirement, flow: Flow): RawFinding[] {
  const [uncertainty] = listEgressFindings(flow).filter(({ severity }) => severity !== 'note');
  if (!uncertainty) return [];
  const args = {
    instance: getInstanceLabel(instance),
    requirement: describeRequirement(requirement),
    cause: uncertainty.message,
  };
  // An optional download cannot fail the apply, so no input is required for it.
  const missingFact = requirement.isOptional ? undefined : uncertainty.missingFact;
  return [
    {
      ...egressFindings.create('way-out-unknown', args, {
        resource: instance.id,
        location: requirement.location,
        missingFact,
      }),
      layer: uncertainty.layer,
    },
  ];
}

/**
 * Checks that `context.instance` has the outbound internet access that `requirements` need. With `atBoot`, also checks
 * that the access exists when the instance boots.
 */
export function evaluateInternetEgress(
  context: RuleContext,
  requirements: EgressRequirement[],
  { atBoot = false } = {},
): RawFinding[] {
  const { instance } = context;
  const buildRequirementFlow = (requirement: EgressRequirement): Flow | undefined =>
    instance && getKnownValue(buildDownloadFlow(context, instance.id, requirement.port ?? 443));
  const anyFlow = requirements[0] && buildRequirementFlow(requirements[0]);
  if (!instance || !anyFlow) return [];
  const instanceContext = { ...context, instance };
  const repository = REPOSITORIES[getKnownValue(findImageUser(instance.image))?.family ?? ''];
  const hasVpcEndpoint = canUseVpcEndpoint(anyFlow);
  const internetRequirements = requirements
    .map(
      (requirement): EgressRequirement =>
        requirement.usesPackageRepository
          ? { isAwsService: repository ? undefined : true, ...repository, ...requirement }
          : requirement,
    )
    .filter(({ isAwsService }) => !(isAwsService && hasVpcEndpoint))
    .toSorted((left, right) => Number(left.isOptional ?? false) - Number(right.isOptional ?? false));
  const blockedPorts = WEB_PORTS.filter((port) => isPortBlocked(instanceContext, port));
  const failingRequirements = internetRequirements.filter((requirement) =>
    listRequiredPorts(requirement).every((port) => blockedPorts.includes(port)),
  );
  if (failingRequirements[0])
    return buildBlockedFindings(
      instanceContext,
      failingRequirements[0],
      blockedPorts.filter((port) => failingRequirements.flatMap(listRequiredPorts).includes(port)),
    );
  const [requirement] = internetRequirements;
  const flow = requirement && buildRequirementFlow(requirement);
  if (!requirement || !flow) return [];
  const orderingFindings = atBoot && !requirement.isOptional ? checkBootOrder(instanceContext, requirement, flow) : [];
  return orderingFindings.length > 0 ? orderingFindings : checkUncertainEgress(instanceContext, requirement, flow);
}

function buildEgressAddressFix(flow: Flow, instance: Instance, { resource }: RawFinding): FixProposal {
  if (findNatLegs(flow)) return createManualFix(`Make ${resource} a public NAT gateway, with an Elastic IP.`);
  const requireExplicit = Boolean(flow.iac?.isPreflight);
  if (findPrivateReason({ ...flow, instance, nic: flow.target.nic, port: SSH_PORT, requireExplicit })) {
    return createManualFix(
      `${instance.id} is private by design: put it in a subnet that routes 0.0.0.0/0 to a NAT gateway.`,
    );
  }
  return buildPublicIpFix(flow, instance);
}

function buildEgressRouteFix(flow: Flow, blocker: RawFinding): FixProposal | undefined {
  const natFlow = findNatLegs(flow)?.natToInternet;
  const egressFlow = natFlow ?? flow;
  const table = getKnownValue(lookUpResource(flow.network.routeTables, blocker.resource ?? ''));
  if (!table) return blocker.fix;
  const { nic, index } = egressFlow.target;
  // Rerouting a private subnet to the internet gateway would disconnect every instance in it.
  if (natFlow && table.routes.some(({ target }) => getKnownValue(target)?.kind === 'nat-gateway')) {
    return createManualFix(`Put ${nic.id} in a subnet that routes 0.0.0.0/0 to an internet gateway.`);
  }
  if (nic.addresses[index]?.public) return buildAssociationFix(egressFlow, table) ?? blocker.fix;
  return createManualFix(`Route 0.0.0.0/0 in ${table.id} to a NAT gateway in a public subnet.`);
}

function buildEgressFix(flow: Flow, instance: Instance, blocker: RawFinding): FixProposal | undefined {
  if (blocker.layer === 'address') return buildEgressAddressFix(flow, instance, blocker);
  return blocker.layer === 'route' ? buildEgressRouteFix(flow, blocker) : blocker.fix;
}

function mergeFixes(left: FixProposal | undefined, right: FixProposal | undefined): FixProposal | undefined {
  if (!left || !right || !('changes' in left)) return left ?? right;
  return { ...left, summary: `${left.summary} ${right.summary}`, changes: [...left.changes, ...listChanges(right)] };
}
