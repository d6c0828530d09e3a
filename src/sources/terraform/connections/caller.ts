import { formatCidr, isIpAddress, isPublicAddress, normalizeCidr } from '../../../model/address.ts';
import { type ConnectionSource, getSourceCidr, type Target } from '../../../model/evidence.ts';
import { createMissingFact, getKnownValue, type Sourced } from '../../../model/fact.ts';
import type { ProvisionerConnection } from '../../../model/iac.ts';
import type { ResourceId } from '../../../model/network.ts';
import { parseCidrSource } from '../../../model/source.ts';
import type { Value } from '../../../parsers/hcl/values/value.ts';
import type { Environment } from '../../../util/environment.ts';
import { InputError } from '../../../util/input-error.ts';
import { toLiteralString } from '../aws/arguments.ts';
import { isAwsAssignedId } from '../aws/id-resolver.ts';
import { INSTANCE_RESOURCE_TYPES } from '../aws/resource-types.ts';
import type { AttributeSupplier, Configuration } from '../configuration.ts';
import { listAllConnections } from '../connection-settings.ts';
import { findBackendBlock, type TerraformModule } from '../module.ts';
import { createCallerIpSupplier } from './caller-ip.ts';

/** The client that opens the first hop of every connection. */
export interface ConnectionCaller extends Pick<ProvisionerConnection, 'runner' | 'placeholderIp' | 'relay'> {
  source: Target['source'];
}

/** HCP Terraform sets `TFC_RUN_ID` on its own runners. `TF_FORCE_LOCAL_BACKEND` forces a local run. */
const LOCAL_RUN_VARIABLES = ['TFC_RUN_ID', 'TF_FORCE_LOCAL_BACKEND'];

/**
 * Finds the `cloud` block or `remote` backend that runs the apply on another machine. Other backends only store state.
 */
export function findRemoteRunner(root: TerraformModule, env: Environment): ProvisionerConnection['runner'] {
  if (LOCAL_RUN_VARIABLES.some((name) => env[name])) return undefined;
  const block = findBackendBlock(root);
  if (block?.type === 'cloud') return { name: 'cloud block', location: block.location };
  return block?.labels[0] === 'remote' ? { name: 'remote backend', location: block.location } : undefined;
}

/** A public IP from the deprecated 6to4 relay range, which no real rule targets. It never appears in the report. */
export const PLACEHOLDER_SOURCE_IP = '192.88.99.177';

/** Creates the caller, and the supplier that answers the configuration's lookup of the caller's own public IP. */
export function createCallerResolver(
  detectedSource: Target['source'],
  runner: ConnectionCaller['runner'],
): { supplier: AttributeSupplier; getCaller(instanceId?: ResourceId): ConnectionCaller } {
  const source = runner ? createMissingFact(`the ${runner.name} runs the apply on a hosted runner`) : detectedSource;
  const address = formatCidr(getSourceCidr(getKnownValue(source)?.value) ?? '');
  const isPublicIpv4 = isIpAddress(address) && isPublicAddress(address) && !address.includes(':');
  let placeholderIp: string | undefined;
  const supplier = createCallerIpSupplier(isPublicIpv4 ? address : PLACEHOLDER_SOURCE_IP, () => {
    if (!isPublicIpv4) placeholderIp = PLACEHOLDER_SOURCE_IP;
  });
  return {
    supplier,
    getCaller: (instanceId) => ({
      source:
        instanceId && !runner
          ? { value: { kind: 'instance', instanceId }, origin: { kind: 'flag', name: '--source' } }
          : source,
      runner,
      placeholderIp,
    }),
  };
}

const ADDRESS_ATTRIBUTES = ['public_ip', 'private_ip', 'public_dns', 'private_dns'];

function isInstanceId(text: string): boolean {
  return text.startsWith('i-') && isAwsAssignedId(text);
}

/** Parses `--source`: an IP address, a CIDR block, an instance ID or the resource address of an instance. */
export function parseSourceFlag(text: string | undefined): Sourced<ConnectionSource> | undefined {
  if (text === undefined || normalizeCidr(text)) return parseCidrSource(text);
  const instanceId = text.trim();
  if (isInstanceId(instanceId) || /(^|\.)aws_\w+\./.test(instanceId)) {
    return { value: { kind: 'instance', instanceId }, origin: { kind: 'flag', name: '--source' } };
  }
  throw new InputError(
    'bad-source',
    `--source must be an IP address, a CIDR block, an instance ID or an instance's resource address; received "${text}".`,
  );
}

/**
 * Resolves the instance that Terraform runs on, if `--source` specifies one. A data source resolves to its AWS ID after
 * it is looked up.
 */
export function resolveRunnerInstanceId(
  configuration: Configuration,
  source: Target['source'],
): ResourceId | undefined {
  const sourceValue = getKnownValue(source)?.value;
  if (sourceValue?.kind !== 'instance') return undefined;
  const name = sourceValue.instanceId;
  if (isInstanceId(name)) return name;
  const resource = configuration.findResource(name);
  if (resource && INSTANCE_RESOURCE_TYPES.includes(resource.type)) {
    return (resource.mode === 'data' && toLiteralString(resource.getAttribute('id'))) || name;
  }
  const [example] = configuration.listResources('aws_instance');
  const hint = example ? ` Specify an instance such as ${example.address}.` : '';
  throw new InputError('bad-source', `--source ${name} is not an instance in this configuration.${hint}`);
}

/** Finds the ID of the instance that a `data "aws_instance"` block returned with IP address or DNS name `host`. */
export function findDataSourceInstanceId(configuration: Configuration, host: Value): ResourceId | undefined {
  if (!toLiteralString(host)) return undefined;
  const dataSource = configuration
    .listResources('data.aws_instance')
    .find((candidate) => ADDRESS_ATTRIBUTES.some((name) => candidate.getAttribute(name) === host));
  return toLiteralString(dataSource?.getAttribute('id'));
}

export function listDataSourceBastionIds(configuration: Configuration): ResourceId[] {
  if (configuration.listResources('data.aws_instance').length === 0) return [];
  const hosts = new Set(listAllConnections(configuration).map((settings) => settings.get('bastion_host')));
  return [...hosts].flatMap((host) => findDataSourceInstanceId(configuration, host) ?? []);
}
