import type { ProvisioningState } from './iac.ts';
import type { ResourceId, SourceLocation } from './network.ts';

export type WebPort = 80 | 443;

/** A command or a setting that requires outbound internet access. */
export interface EgressRequirement {
  /** Such as `apt-get update` or `curl`; never a whole command line. */
  label: string;
  location: SourceLocation;
  /** Absent when either port may be used. */
  port?: WebPort;
  /** The command installs from the AMI's package repositories. */
  usesPackageRepository?: true;
  /** The command calls an AWS service, which may be reachable through a VPC endpoint. */
  isAwsService?: true;
  /** The command may not run, or the script handles its failure. */
  isOptional?: true;
  /** A shell runs the downloaded text, as in `curl … | sh`. */
  isExecuted?: true;
}

/** The network during an instance's first boot, where it differs from the network after the apply. */
export interface FirstBootNetwork {
  provisioningState?: ProvisioningState;
  /** The NAT gateways that the instance does not depend on, so they may not exist yet. */
  unorderedNatGateways: ResourceId[];
}

export interface InternetEgressEvidence {
  hasVpcEndpoints: boolean;
  firstBoots: Record<ResourceId, FirstBootNetwork>;
}
