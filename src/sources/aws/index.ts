export { summarizeAwsError } from './api/errors.ts';
export { escapeFilterValue } from './api/filters.ts';
export {
  buildReadOnlyPolicy,
  type Ec2Input,
  type Ec2Output,
  type IamPolicy,
  TELEMETRY_ACTIONS,
} from './api/operations.ts';
export { createEc2Command } from './api/pagination.ts';
export { createProxyOptions } from './api/transport.ts';
export { findLocalInstance, type LocalInstance, resolveMetadataEndpoint } from './caller/instance-metadata.ts';
export { findCallerSource } from './caller/public-ip.ts';
export { type FoundInstance, findInOtherRegions, findInstance, GroupMatchError } from './collect/find-instance.ts';
export { type ListedInstance, type RegionQuery, readRegion } from './collect/fleet.ts';
export type { LinksQuery } from './collect/links.ts';
export type {
  DefaultVpc,
  ExistingResources,
  RegionDefaults,
  ResourceLookup,
  ResourceRequest,
  TransitDefaults,
} from './collect/resource-lookup.ts';
export { type AwsCredentials, hasCredentialSource } from './credentials/index.ts';
export type { AssumedRole } from './credentials/roles.ts';
export { type AwsSettingOverrides, FALLBACK_REGION, readProfiles, validateRegion } from './credentials/settings.ts';
export type { HistoryReader } from './history/reader.ts';
export { toFirewallConnectivity } from './normalize/firewall.ts';
export { type Ec2Responses, normalizeResponses } from './normalize/index.ts';
export { listResponseInstances } from './normalize/responses.ts';
export { type AwsSession, type AwsSessionOptions, openAwsSession } from './session.ts';
export type { AwsCall, AwsWriter } from './write/client.ts';
export { AwsCallError } from './write/errors.ts';
export type { TaggedResource } from './write/resources.ts';

// These modules are slow to load, so callers import them on first use.
export const importSession = (): Promise<typeof import('./session.ts')> => import('./session.ts');
export const importCredentials = (): Promise<typeof import('./credentials/index.ts')> =>
  import('./credentials/index.ts');
export const importPublicIpLookup = (): Promise<typeof import('./caller/public-ip.ts')> =>
  import('./caller/public-ip.ts');
export const importInstanceSearch = (): Promise<typeof import('./collect/find-instance.ts')> =>
  import('./collect/find-instance.ts');
export const importLinkCollector = (): Promise<typeof import('./collect/links.ts')> => import('./collect/links.ts');
export const importAccessPathCollector = (): Promise<typeof import('./collect/access-paths.ts')> =>
  import('./collect/access-paths.ts');
export const importFleetCollector = (): Promise<typeof import('./collect/fleet.ts')> => import('./collect/fleet.ts');
export const importResourceLookup = (): Promise<typeof import('./collect/resource-lookup.ts')> =>
  import('./collect/resource-lookup.ts');
export const importFlowLogReader = (): Promise<typeof import('./telemetry/flow-logs.ts')> =>
  import('./telemetry/flow-logs.ts');
export const importMetricsReader = (): Promise<typeof import('./telemetry/metrics.ts')> =>
  import('./telemetry/metrics.ts');
export const importS3StateReader = (): Promise<typeof import('./collect/s3-state.ts')> =>
  import('./collect/s3-state.ts');
export const importHistoryReader = (): Promise<typeof import('./history/reader.ts')> => import('./history/reader.ts');
export const importWriter = (): Promise<typeof import('./write/client.ts')> => import('./write/client.ts');
export const importRunCommand = (): Promise<typeof import('./run-command.ts')> => import('./run-command.ts');
