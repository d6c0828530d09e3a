import { createManualFix, defineFinding, defineFindings, type RawFinding } from '../../../engine/finding.ts';
import type { Prediction, RuleContext } from '../../../engine/rule-context.ts';
import { containsCidr, isPublicAddress } from '../../../model/address.ts';
import { createConnectionAssignment } from '../../../model/assignment.ts';
import { describeSource, getSourceCidr } from '../../../model/evidence.ts';
import { createMissingFact, type Fact, getKnownValue, isMissing } from '../../../model/fact.ts';
import type { ProvisionerConnection } from '../../../model/iac.ts';
import type { AclRule, Network, Resource, ResourceTable, SecurityGroupRule } from '../../../model/network.ts';
import { lookUpResource } from '../../../model/network.ts';
import type { Layer } from '../../../model/report.ts';
import { formatList } from '../../../util/text.ts';
import { predictPath } from '../index.ts';
import { isLayerOpen, overrideStep, replaceFindings } from './layers.ts';

interface OwnerArgs {
  /** The resource that contains the provisioner. */
  owner: string;
}

const UNKNOWN_LOOKUP_RESULT = createMissingFact('the IP that the lookup returns on the source instance is not known');
const LOCAL_EXECUTION_CAVEAT = 'unless the workspace uses local execution';

export const callerFindings = defineFindings({
  'hosted-runner': defineFinding<{ name: string; filterResources: string }>({
    layer: 'terraform',
    severity: 'undecided',
    formatSummary: () => 'The apply runs on a hosted runner, whose IP may not be allowed.',
    formatMessage: ({ name, filterResources }) =>
      `The ${name} sends the apply to a hosted runner, ${LOCAL_EXECUTION_CAVEAT}. The connection then comes from the runner's IP, not from this machine or --source.${filterResources && ` That IP determines whether it passes ${filterResources}.`}`,
  }),
  'relay-address-unknown': defineFinding<{ relay: string; filterResources: string }>({
    layer: 'security-group',
    severity: 'undecided',
    formatSummary: ({ relay }) => `Cannot determine whether the IP of the ${relay} is allowed.`,
    formatMessage: ({ relay, filterResources }) =>
      `The connection comes from a ${relay} whose outbound IP is not in the configuration, and that IP determines whether it passes ${filterResources}.`,
  }),
  'runner-address-looked-up': defineFinding<{ name: string }>({
    layer: 'terraform',
    severity: 'warning',
    formatSummary: () => 'The apply may run from a different IP than the plan looks up.',
    formatMessage: ({ name }) =>
      `The ${name} sends the run to a hosted runner, ${LOCAL_EXECUTION_CAVEAT}. The rules allow the IP that is looked up during the plan, and the apply can come from a different one.`,
  }),
  'private-host-from-outside': defineFinding<OwnerArgs & { vpc: string; source: string }>({
    layer: 'address',
    severity: 'error',
    formatSummary: ({ owner }) => `The provisioner of ${owner} connects to a private IP from the internet.`,
    formatMessage: ({ owner, vpc, source }) =>
      `The provisioner of ${owner} connects to a private IP (private_ip or private_dns) from ${source}, on the internet. The configuration gives ${vpc} no VPN, peering connection or transit gateway, so the connection times out.`,
  }),
});

const HOSTED_RUNNER_FIX = createManualFix(
  'Move the commands to user data, run the workspace on an agent in your own network, or set its execution mode to local. With an agent or local execution, run again with --local-execution.',
);

function mapResources<T extends Resource>(table: ResourceTable<T>, transform: (item: T) => T): ResourceTable<T> {
  return {
    ...table,
    items: Object.fromEntries(Object.entries(table.items).map(([id, item]) => [id, transform(item)])),
  };
}

/** Returns `network` with an unknown CIDR block in each rule that was built from `placeholderIp`. */
function maskPlaceholderRules(network: Network, placeholderIp: string): Network {
  const isPlaceholder = (cidr: Fact<string>): boolean =>
    !isMissing(cidr) && containsCidr(`${placeholderIp}/16`, cidr) && containsCidr(cidr, placeholderIp);
  const maskGroupRule = (rule: SecurityGroupRule): SecurityGroupRule =>
    !isMissing(rule.peer) && rule.peer.kind === 'cidr' && isPlaceholder(rule.peer.cidr)
      ? { ...rule, peer: UNKNOWN_LOOKUP_RESULT }
      : rule;
  const maskAclRule = (rule: AclRule): AclRule =>
    isPlaceholder(rule.cidr) ? { ...rule, cidr: UNKNOWN_LOOKUP_RESULT } : rule;
  return {
    ...network,
    securityGroups: mapResources(network.securityGroups, (group) => ({
      ...group,
      ingress: group.ingress.map(maskGroupRule),
    })),
    acls: mapResources(network.acls, (acl) => ({
      ...acl,
      inbound: acl.inbound.map(maskAclRule),
      outbound: acl.outbound.map(maskAclRule),
    })),
  };
}

/**
 * Predicts the path from the machine that runs Terraform. A rule built from a lookup of that machine's own IP allows it
 * whatever the IP is; other rules may not.
 */
export function predictForCaller(context: RuleContext): Prediction {
  const { target } = context;
  const { placeholderIp, runner } = target.connection ?? {};
  if (!placeholderIp) return predictPath(context);
  if (getKnownValue(target.source)?.value.kind === 'instance') {
    // The lookup returns a public IP, which never matches a connection to a private IP.
    const network =
      target.destination?.kind === 'private' ? context.network : maskPlaceholderRules(context.network, placeholderIp);
    return predictPath({ ...context, network });
  }
  const basePrediction = predictPath(context);
  const source = {
    value: { kind: 'cidr', cidr: `${placeholderIp}/32` },
    origin: { kind: 'terraform-lookup' },
  } as const;
  const assumedPrediction = predictPath({ ...context, target: { ...target, source } });
  const isOpenedByLookup = (layer: Layer): boolean =>
    isLayerOpen(assumedPrediction, layer) &&
    !basePrediction.steps.some((step) => step.layer === layer && step.status === 'pass');
  const steps = basePrediction.steps.map(
    (step, index) => (isOpenedByLookup(step.layer) && assumedPrediction.steps[index]) || step,
  );
  const findings = [
    ...basePrediction.findings.filter(({ layer }) => !isOpenedByLookup(layer)),
    ...assumedPrediction.findings.filter(({ layer }) => isOpenedByLookup(layer)),
  ];
  if (runner && steps.some(({ layer }) => isOpenedByLookup(layer) && !isLayerOpen(basePrediction, layer))) {
    const details = { location: runner.location, fix: HOSTED_RUNNER_FIX };
    findings.push(callerFindings.create('runner-address-looked-up', runner, details));
  }
  return {
    outcome: assumedPrediction.outcome === 'blocks' ? basePrediction.outcome : assumedPrediction.outcome,
    steps,
    findings,
  };
}

/** Finds the undecided findings that depend on `--source`, and the resources that cause them. */
function findSourceUncertainties(
  { target }: RuleContext,
  { findings }: Prediction,
): { uncertainties: RawFinding[]; filterResources: string } {
  const uncertainties = findings.filter(
    ({ severity, missingFact }) => severity === 'undecided' && missingFact === target.source,
  );
  return {
    uncertainties,
    filterResources: formatList([...new Set(uncertainties.map(({ resource }) => resource ?? target.id))]),
  };
}

/**
 * Replaces the findings that depend on `--source` with one `hosted-runner` finding, since no flag can supply a hosted
 * runner's IP. If there are none, adds it as a note.
 */
export function applyHostedRunner(
  context: RuleContext,
  { runner }: ProvisionerConnection,
  prediction: Prediction,
): Prediction {
  if (!runner) return prediction;
  const { uncertainties, filterResources } = findSourceUncertainties(context, prediction);
  const [firstUncertainty] = uncertainties;
  const details = firstUncertainty
    ? { resource: firstUncertainty.resource, fix: HOSTED_RUNNER_FIX }
    : { severity: 'note' as const };
  const rawFinding = callerFindings.create(
    'hosted-runner',
    { name: runner.name, filterResources },
    { ...details, location: runner.location },
  );
  return replaceFindings(prediction, uncertainties, rawFinding);
}

/**
 * Replaces the findings that depend on `--source` when the connection comes from a proxy or from a bastion outside the
 * configuration, whose IP `--source` cannot supply.
 */
export function applyRelay(context: RuleContext, { relay }: ProvisionerConnection, prediction: Prediction): Prediction {
  const { uncertainties, filterResources } = findSourceUncertainties(context, prediction);
  const [firstUncertainty] = uncertainties;
  if (!relay || !firstUncertainty) return prediction;
  const rawFinding = callerFindings.create(
    'relay-address-unknown',
    { relay, filterResources },
    { resource: firstUncertainty.resource, location: firstUncertainty.location },
  );
  return replaceFindings(prediction, uncertainties, { ...rawFinding, layer: firstUncertainty.layer });
}

/** Turns `private-address` into an error when the source is on the internet and the VPC has no private connectivity. */
export function applyExternalSource(
  { target, network }: RuleContext,
  connection: ProvisionerConnection,
  prediction: Prediction,
): Prediction {
  const source = getKnownValue(target.source)?.value;
  const uncertainties = prediction.findings.filter(({ code }) => code === 'private-address');
  const { isolatedVpc: vpc, resource: owner = target.id } = connection;
  const isOutside = connection.runner !== undefined || isPublicAddress(getSourceCidr(source) ?? '');
  if (!vpc || uncertainties.length === 0 || !isOutside) return prediction;
  const summary =
    'Connect to a public IP, or set bastion_host. If Terraform does run on a private network, pass its IP with --source.';
  const args = { owner, vpc, source: source ? describeSource(source) : 'a hosted runner' };
  const { destination } = target;
  const nic = destination && getKnownValue(lookUpResource(network.interfaces, destination.interfaceId));
  // An instance without a public IP stays private.
  const assignment = getKnownValue(nic?.addresses[destination?.addressIndex ?? 0]?.public)
    ? createConnectionAssignment(connection, connection.role === 'bastion' ? 'bastion_host' : 'host', {
        kind: 'attribute-rename',
        names: { private_ip: 'public_ip', private_dns: 'public_ip' },
      })
    : undefined;
  const details = {
    resource: owner,
    location: connection.hostLocation,
    fix: createManualFix(summary, undefined, assignment),
  };
  const rawFinding = callerFindings.create('private-host-from-outside', args, details);
  return overrideStep(
    replaceFindings(prediction, uncertainties, rawFinding),
    'address',
    'fail',
    'private IP, not reachable from the internet',
  );
}
