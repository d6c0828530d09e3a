import { findInstanceVpcId } from './destination.ts';
import { createMissingFact, type Fact } from './fact.ts';
import type { Network, ResourceId } from './network.ts';
import type { ConnectEndpoint } from './vpc-links.ts';

/** An AWS tunnel: an EC2 Instance Connect Endpoint, or Session Manager. */
export type TunnelType = 'eice' | 'ssm';

/** The status of an instance's SSM Agent, as reported by Systems Manager. */
export interface SystemsManagerAgent {
  /** `Online`, `ConnectionLost` or `Inactive`. */
  pingStatus: Fact<string>;
  version: Fact<string>;
  /** Milliseconds since the epoch. */
  lastPingAt?: number;
}

/** The evidence about tunnels and jump hosts that can reach an instance. */
export interface AlternativePaths {
  instanceId: ResourceId;
  /** The endpoints and possible jump hosts, with their security groups, subnets and network ACLs. */
  network: Network;
  agent?: Fact<SystemsManagerAgent | null>;
  /** The running instances in the VPC that have a public IP. */
  jumpCandidates: ResourceId[];
}

const USABLE_STATES = ['create-complete', 'update-in-progress', 'update-complete', 'update-failed'];

export function isUsableEndpointState(state: string): boolean {
  return USABLE_STATES.includes(state);
}

/**
 * Finds the Instance Connect Endpoint of the instance's VPC. AWS allows one, but also lists failed and deleted ones.
 */
export function findConnectEndpoint(network: Network, instanceId: ResourceId): Fact<ConnectEndpoint | null> {
  const vpcId = findInstanceVpcId(network, instanceId);
  if (!vpcId) return network.instances.missingReason ?? createMissingFact(`the VPC of ${instanceId} is not known`);
  const { items, missingReason } = network.connectEndpoints;
  const endpoints = Object.values(items).toSorted((left, right) => (left.id < right.id ? -1 : 1));
  const vpcEndpoints = endpoints.filter((endpoint) => endpoint.vpcId === vpcId && endpoint.state !== 'delete-complete');
  const usableEndpoint = vpcEndpoints.find(({ state }) => typeof state === 'string' && isUsableEndpointState(state));
  const missingVpcId = endpoints.map((endpoint) => endpoint.vpcId).find((id) => typeof id !== 'string');
  return (
    usableEndpoint ??
    missingReason ??
    missingVpcId ??
    vpcEndpoints.find(({ state }) => typeof state !== 'string') ??
    vpcEndpoints[0] ??
    null
  );
}
