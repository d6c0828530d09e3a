import {
  createManualFix,
  defineFinding,
  defineFindings,
  type FixProposal,
  type RawFinding,
} from '../../../engine/finding.ts';
import { stripModulePath, toDependsOnReference } from '../../../engine/provisioning/addresses.ts';
import { applyProvisioningState, type Prediction, type RuleContext } from '../../../engine/rule-context.ts';
import { getKnownValue } from '../../../model/fact.ts';
import type { AbsentResource, ProvisionerConnection, ProvisioningState } from '../../../model/iac.ts';
import { lookUpResource } from '../../../model/network.ts';
import { formatList } from '../../../util/text.ts';
import { predictForCaller } from './caller.ts';
import { isLayerOpen, listPredictionErrors, overrideStep, replaceFindings } from './layers.ts';

interface OwnerArgs {
  /** The resource that contains the provisioner. */
  owner: string;
}

interface TimingArgs extends OwnerArgs {
  dependencies: string;
  /** The blocker that results while `dependencies` do not exist. */
  effect: string;
}

export const timingFindings = defineFindings({
  'created-after-provisioner': defineFinding<TimingArgs>({
    layer: 'terraform',
    severity: 'error',
    formatSummary: ({ owner, dependencies }) =>
      `The provisioner of ${owner} runs before Terraform creates ${dependencies}.`,
    formatMessage: ({ owner, dependencies, effect }) =>
      `Terraform creates ${dependencies} only after ${owner}, which is not complete until its provisioner ends. While it runs: ${effect}`,
  }),
  'destroyed-before-provisioner': defineFinding<TimingArgs>({
    layer: 'terraform',
    severity: 'error',
    formatSummary: ({ owner, dependencies }) =>
      `The destroy-time provisioner of ${owner} runs after Terraform destroys ${dependencies}.`,
    formatMessage: ({ owner, dependencies, effect }) =>
      `Terraform destroys ${dependencies} before ${owner}, and so before its destroy-time provisioner. While it runs: ${effect}`,
  }),
  'destroy-order-unset': defineFinding<TimingArgs>({
    layer: 'terraform',
    severity: 'warning',
    formatSummary: ({ owner }) => `A destroy can disconnect the destroy-time provisioner of ${owner}.`,
    formatMessage: ({ owner, dependencies, effect }) =>
      `No dependency makes Terraform keep ${dependencies} until the destroy-time provisioner of ${owner} has ended. If the removal happens first: ${effect}`,
  }),
});

function listResourceAddresses(resources: AbsentResource[]): string[] {
  return [...new Set(resources.map(({ address }) => address))];
}

function formatDependsOn(owner: string, resources: AbsentResource[]): string | undefined {
  const names = listResourceAddresses(resources).map((address) => toDependsOnReference(owner, address));
  return names.includes(undefined) ? undefined : `depends_on = [${[...new Set(names)].join(', ')}]`;
}

function isElasticIp(address: string): boolean {
  return stripModulePath(address).startsWith('aws_eip');
}

/** Builds a fix that moves the provisioner to a `terraform_data` resource that depends on `lateResources`. */
function buildMoveProvisionerFix(
  owner: string,
  { when, provisioningState, targetElasticIp }: ProvisionerConnection,
  lateResources: AbsentResource[],
  isVerified: boolean,
): FixProposal {
  const summary = `Move the provisioner and its connection to a terraform_data that depends on ${formatList(listResourceAddresses(lateResources))}.`;
  const dependsOn = formatDependsOn(owner, lateResources);
  if (!dependsOn) return { summary, commands: [], verified: isVerified };
  const self = stripModulePath(owner);
  // By the time the moved provisioner runs, any Elastic IP has replaced the auto-assigned public IP.
  const eip = provisioningState?.absentResources.find(
    ({ layer, address }) => layer === 'address' && isElasticIp(address),
  );
  const hostElasticIp = targetElasticIp && isElasticIp(targetElasticIp.address) ? targetElasticIp : undefined;
  const source = hostElasticIp ?? eip;
  const host = source && `${stripModulePath(source.address)}.public_ip`;
  const hint =
    when === 'create'
      ? `with ${self} instead of self${host && !hostElasticIp ? `, and ${host} as its public IP` : ''}`
      : `with their values passed in input${host ? ` (host = ${host})` : ''} and read from self.input`;
  const terraform = [
    `resource "terraform_data" "provision_${self.split(/[.[]/)[1]}" {`,
    `  triggers_replace = [${self}.id]`,
    '',
    `  # The connection and provisioner blocks go here, ${hint}.`,
    '',
    `  ${dependsOn}`,
    '}',
  ].join('\n');
  return { summary, commands: [], terraform, verified: isVerified };
}

/** Checks whether the host is an Elastic IP that is not associated, even if the instance has another public IP. */
function isElasticIpUnassociated({ network, target: { destination, connection } }: RuleContext): boolean {
  if (!connection?.targetElasticIp || !destination) return false;
  const nic = getKnownValue(lookUpResource(network.interfaces, destination.interfaceId));
  return !getKnownValue(nic?.addresses[destination.addressIndex]?.public)?.isElastic;
}

/**
 * Finds the errors of `earlyPrediction` that `finalPrediction` does not have, and the absent resources that cause them.
 */
function findOrderingErrors(
  earlyPrediction: Prediction,
  finalPrediction: Prediction,
  { absentResources }: ProvisioningState,
): [RawFinding[], AbsentResource[]] {
  const errors = listPredictionErrors(earlyPrediction).filter(
    ({ layer }) =>
      listPredictionErrors(finalPrediction, layer).length === 0 &&
      absentResources.some(({ layer: part }) => part === layer),
  );
  return [errors, absentResources.filter(({ layer: part }) => errors.some(({ layer }) => layer === part))];
}

function listErrorSummaries(errors: RawFinding[]): string[] {
  return [...new Set(errors.map(({ summary }) => summary))];
}

/**
 * Predicts the path in the network state that exists while the provisioner runs. Blockers caused only by resource
 * ordering are merged into one error.
 */
export function predictAtProvisioning(context: RuleContext, connection: ProvisionerConnection): Prediction {
  const finalPrediction = predictForCaller(context);
  const { provisioningState, when, targetElasticIp, resource: owner = context.target.id } = connection;
  if (!provisioningState) return finalPrediction;
  const earlyContext = applyProvisioningState(context, provisioningState);
  let earlyPrediction = predictForCaller(earlyContext);
  const [errors, lateResources] = findOrderingErrors(earlyPrediction, finalPrediction, provisioningState);
  const effects = listErrorSummaries(errors);
  const lateAddresses = provisioningState.absentResources.filter(({ layer }) => layer === 'address');
  if (
    lateAddresses.length > 0 &&
    isElasticIpUnassociated(earlyContext) &&
    listPredictionErrors(earlyPrediction, 'address').length === 0
  ) {
    lateResources.push(...lateAddresses);
    effects.push(`${targetElasticIp?.address} is not associated with an instance.`);
    errors.push(...earlyPrediction.findings.filter(({ code }) => code === 'address-unknown'));
    earlyPrediction = overrideStep(earlyPrediction, 'address', 'fail', 'the Elastic IP is not associated at that time');
  }
  const [firstResource] = lateResources;
  if (!firstResource) return earlyPrediction;
  const isVerified = lateResources.every(({ layer }) => isLayerOpen(finalPrediction, layer));
  const rawFinding = timingFindings.create(
    when === 'create' ? 'created-after-provisioner' : 'destroyed-before-provisioner',
    { owner, dependencies: formatList(listResourceAddresses(lateResources)), effect: effects.join(' ') },
    {
      resource: firstResource.address,
      location: firstResource.location,
      fix: buildMoveProvisionerFix(owner, connection, lateResources, isVerified),
    },
  );
  return replaceFindings(earlyPrediction, errors, { ...rawFinding, layer: firstResource.layer });
}

/**
 * Warns when a resource that a destroy-time provisioner needs may be destroyed first. Creation has no such race: the
 * provisioner retries until the resource exists.
 */
export function applyDestroyRace(
  context: RuleContext,
  connection: ProvisionerConnection,
  prediction: Prediction,
): Prediction {
  const { destroyState, resource: owner = context.target.id } = connection;
  if (!destroyState) return prediction;
  const racePrediction = predictForCaller(applyProvisioningState(context, destroyState));
  const [errors, racingResources] = findOrderingErrors(racePrediction, prediction, destroyState);
  const destroyedAddresses = listResourceAddresses(connection.provisioningState?.absentResources ?? []);
  const unorderedResources = racingResources.filter(({ address }) => !destroyedAddresses.includes(address));
  const [firstResource] = unorderedResources;
  if (!firstResource || prediction.findings.some(({ code }) => code === 'destroyed-before-provisioner'))
    return prediction;
  const args = {
    owner,
    dependencies: formatList(listResourceAddresses(unorderedResources)),
    effect: listErrorSummaries(errors).join(' '),
  };
  const terraform = formatDependsOn(owner, unorderedResources);
  const fix = createManualFix(`Make ${owner} depend on ${args.dependencies}.`, terraform, {
    resource: owner,
    name: 'depends_on',
    value: { kind: 'dependencies', addresses: listResourceAddresses(unorderedResources) },
  });
  const rawFinding = timingFindings.create('destroy-order-unset', args, { resource: owner, fix });
  return replaceFindings(prediction, [], { ...rawFinding, layer: firstResource.layer });
}
