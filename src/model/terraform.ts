import type { MissingInput } from './fact.ts';
import type { Network, ResourceId, SourceLocation } from './network.ts';

export interface ScopeMismatch {
  kind: 'region' | 'account' | 'credentials';
  instanceValue: string;
  keyPairValue: string;
}

/** An instance whose `key_name` names a key pair that is created in another Region or account. */
export interface KeyPairScopeMismatch {
  instance: ResourceId;
  location: SourceLocation;
  keyPair: ResourceId;
  mismatch: ScopeMismatch;
  instanceProvider: string;
  keyPairProvider: string;
  /** The instance references the key pair resource, rather than only using the same name. */
  isReferenced: boolean;
}

/** An entry of `required_providers`. */
export interface ProviderRequirement {
  name: string;
  /** In lower case, and without a default registry's host. */
  source?: string;
  version?: string;
  /** `configuration_aliases`, such as `aws.replica`. */
  aliases: string[];
  location: SourceLocation;
}

export interface ProviderBlock {
  /** Such as `aws` or `aws.replica`. */
  name: string;
  /** The block has no arguments, so it may be a proxy for a configuration that the caller passes in. */
  isEmpty: boolean;
  version?: string;
  forEach?: SourceLocation;
  location: SourceLocation;
}

/** The first resource or module call that needs a provider configuration. */
export interface ProviderUse {
  name: string;
  usedBy: string;
  location: SourceLocation;
}

export interface ModuleProviders {
  /** Such as `module.app.module.net`; empty for the root module. */
  path: string;
  /** Absent for the root module. `passedProviders` is the `providers` map, keyed by the names in this module. */
  call?: { name: string; parent: string; location: SourceLocation; passedProviders: Record<string, string> };
  requirements: ProviderRequirement[];
  blocks: ProviderBlock[];
  uses: ProviderUse[];
}

export interface LockedProvider {
  source: string;
  version: string;
  location: SourceLocation;
}

export interface ProviderEvidence {
  tool: 'terraform' | 'opentofu' | 'either';
  modules: ModuleProviders[];
  lockedProviders: LockedProvider[];
  keyPairMismatches: KeyPairScopeMismatch[];
}

/** A network misconfiguration that passes Terraform's validation but causes problems at apply. */
export type NetworkIssue = { resource: ResourceId; location: SourceLocation } & (
  | { code: 'inline-and-standalone-rules'; owner: ResourceId; entryKind: 'rules' | 'routes' }
  | { code: 'group-name-for-id'; argument: string; securityGroup: string; idExpression?: string; hasSubnet: boolean }
  | { code: 'rule-duplicate-cidr'; argument: string; cidr: string }
  | { code: 'ip-lookup-dual-stack'; host: string; ruleOwner: ResourceId }
  | { code: 'group-id-for-name'; securityGroup: string; hasSubnet: boolean }
  | { code: 'group-in-other-vpc'; securityGroup: ResourceId; securityGroupVpc: string; subnetVpc: string }
  | { code: 'resource-in-other-region'; otherResource: ResourceId; region: string; otherRegion: string }
);

/** What a plan adds to its configuration. */
interface PlanEvidence {
  /** The network before the plan. */
  priorNetwork: Network;
  /** The running instances that still exist after the apply. */
  instanceIds: ResourceId[];
}

/** Terraform-specific evidence. Only rules/iac and the HCL fix renderer read it. */
export interface TerraformDetails {
  providers?: ProviderEvidence;
  plan?: PlanEvidence;
  /** Modules that could not be read. */
  unreadModules?: {
    address: string;
    reason: string;
    input?: MissingInput;
    location: SourceLocation;
    mayProvision: boolean;
  }[];
  /** The name of every resource block, such as `aws_route.public`, so that a fix does not reuse one. */
  blockNames?: string[];
  networkIssues?: NetworkIssue[];
}
