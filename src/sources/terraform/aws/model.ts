import type { Destination } from '../../../model/evidence.ts';
import { createMissingFact, type Missing, type MissingInput } from '../../../model/fact.ts';
import type { ProvisioningState, ResourceDeclaration } from '../../../model/iac.ts';
import {
  createEmptyNetwork,
  type Network,
  type NetworkInterface,
  type ResourceId,
  type SourceLocation,
} from '../../../model/network.ts';
import type { NetworkIssue } from '../../../model/terraform.ts';
import type { Value } from '../../../parsers/hcl/values/value.ts';
import type { ExistingResources, RegionDefaults, ResourceRequest } from '../../aws/index.ts';
import type { ResourceInstance } from '../configuration.ts';

/** The results of AWS lookups. */
export interface LookupResults extends ExistingResources {
  /** Returns the defaults of the account and region that the provider of `resource` uses. */
  getRegionDefaults(resource: ResourceInstance): RegionDefaults | undefined;
  /** Why any resource that is not in these results is unknown. */
  missingReason: Missing;
}

export const EMPTY_LOOKUP_RESULTS: LookupResults = {
  network: createEmptyNetwork(),
  launchDefaults: {},
  images: {},
  getRegionDefaults: () => undefined,
  missingReason: createMissingFact('it was not looked up in AWS'),
};

/** A request to look up a resource that the model references but cannot resolve. */
export interface LookupRequest extends ResourceRequest {
  /** The resource whose provider determines the account and region of the lookup. */
  resource: ResourceInstance;
}

/** What the `host` argument of a connection block resolves to. */
export type ResolvedHost =
  | {
      kind: 'instance';
      instanceId: ResourceId;
      destination: Destination;
      /** The referenced attribute, such as `public_ip` of `aws_instance.web`; absent for a literal. */
      reference?: { address: string; type: string; attribute: string };
      /** The DNS records that resolve to the instance. */
      records?: ResourceInstance[];
    }
  /** An Elastic IP that is not associated with an instance. */
  | { kind: 'unassociated'; address: string; location: SourceLocation }
  | { kind: 'unknown'; reason: string; input?: MissingInput }
  | { kind: 'other' };

export interface AwsModel {
  /** The network after apply: every instance and all resources on its network paths. */
  network: Network;
  declarations: Record<ResourceId, ResourceDeclaration>;
  lookupRequests: LookupRequest[];
  instances: { id: ResourceId; resource: ResourceInstance }[];
  issues: NetworkIssue[];
  /** Converts `name`, an AWS instance ID or a resource address, to the instance's ID in `network`. */
  resolveInstanceId(name: string): ResourceId;
  resolveHost(value: Value): ResolvedHost;
  /**
   * Builds the network of `instanceIds` as it is while a provisioner of `resource` runs. Returns `undefined` if it does
   * not differ from `network`.
   */
  buildProvisioningState(
    resource: ResourceInstance,
    when: 'create' | 'destroy',
    instanceIds: ResourceId[],
  ): ProvisioningState | undefined;
}

export function getPrimaryInterface(
  { instances, interfaces }: Network,
  instanceId: ResourceId,
): NetworkInterface | undefined {
  return interfaces.items[instances.items[instanceId]?.interfaceIds[0] ?? ''];
}
