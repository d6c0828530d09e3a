import type { BuilderIssue } from './builder.ts';
import type { ConnectionCommand } from './command-connection.ts';
import type { ExpressionFailure, MisplacedBlock } from './evaluation.ts';
import type { MissingInput } from './fact.ts';
import type { InternetEgressEvidence } from './internet-egress.ts';
import type { Network, ResourceId, SourceLocation } from './network.ts';
import type { LocalSshIssue, ScriptEvidence } from './scripts.ts';
import type { TerraformDetails } from './terraform.ts';
import type { BlockLayout } from './text-edit.ts';
import type { ToolTerms } from './tool-terms.ts';
import type { UserDataEvidence } from './user-data.ts';
import type { ResourceOrigins, RuleOrigins, SharedModule } from './value-origin.ts';

/** A resource that affects the network path, but does not exist while a provisioner runs. */
export interface AbsentResource {
  address: ResourceId;
  location: SourceLocation;
  layer: 'address' | 'route' | 'nacl' | 'security-group';
}

/** The state of a connection's network path while its provisioner runs. */
export interface ProvisioningState {
  network: Network;
  absentResources: AbsentResource[];
}

/** How a resource is declared, so that a fix can use the same style. */
export interface ResourceDeclaration {
  type: string;
  location: SourceLocation;
  /** The address of the containing module instance; empty for the root module. */
  module: string;
  /** The expression for its ID in that module, such as `aws_security_group.web[0].id`. */
  idExpression: string;
  /** It is a VPC's default security group, main route table or default network ACL, which no block describes. */
  isImplicit?: boolean;
  /** It is in downloaded code, which a fix must not edit. */
  isReadOnly?: boolean;
  /** How its rules or routes are written: as nested blocks, or as resources of this type. */
  ruleStyle?: RuleStyle;
  /** The same for outbound rules, which can use a different style. */
  egressStyle?: RuleStyle;
  /** The resource that manages this security group's rules exclusively, removing any that it does not list. */
  exclusiveList?: string;
  /** Absent if a fix cannot be written as an edit of its file. */
  layout?: BlockLayout;
  /** Its module, if an edit there also applies elsewhere. */
  sharedModule?: SharedModule;
  /** The rules of this security group that depend on a variable. */
  ruleOrigins?: RuleOrigins[];
  /** The expression for this security group's ID in `module`, the parent of its own module. */
  output?: { module: string; expression: string };
}

export type RuleStyle =
  'inline' | 'aws_security_group_rule' | 'aws_vpc_security_group_rule' | 'aws_network_acl_rule' | 'aws_route';

/** Why `argument` (`host` or `bastion_host`) is empty. `attribute` is the reference that it reads. */
export type EmptyHostCause =
  | { kind: 'unset'; isNull: boolean }
  | { kind: 'late-elastic-ip'; argument: string; attribute: string; elasticIp: ResourceId }
  | { kind: 'ipv6-only'; argument: string; attribute: string; subnet: ResourceId }
  | { kind: 'setting-disabled'; attribute: string; setting: string; resource: ResourceId };

/** A misconfiguration of a `connection` block that is independent of the network. */
export type ConnectionBlockIssue = { location: SourceLocation } & (
  | { code: 'connection-incomplete'; missingItem: 'connection' | 'host' | 'proxy_port' }
  | { code: 'connection-unknown'; argument: string; reason: string; input?: MissingInput }
  | { code: 'host-empty'; cause: EmptyHostCause }
  | { code: 'host-stale'; attribute: string; elasticIp: ResourceId; isCertain: boolean }
  | { code: 'elastic-ip-unassociated'; elasticIp: ResourceId }
  | { code: 'timeout-ignored'; timeout: string }
  | { code: 'connection-invalid'; argument: string; allowedValues: string[] }
  | { code: 'connection-other-platform'; instance: ResourceId; isWindows: boolean }
  | { code: 'connection-needs-agent' | 'host-not-in-configuration' | 'through-proxy' | 'winrm-not-judged' }
);

/** Where a provisioner's connection is declared, and when it is opened. */
export interface ProvisionerConnection {
  /** The port could not be evaluated, so the target's `port` is a placeholder. */
  isPortUnknown?: boolean;
  /** The resource that contains the provisioner; absent for an instance without one. */
  resource?: ResourceId;
  location: SourceLocation;
  /** Present when a local command opens the connection. */
  command?: ConnectionCommand;
  /** Where `host`, or `bastion_host`, is set. */
  hostLocation?: SourceLocation;
  role: 'host' | 'bastion' | 'described';
  when: 'create' | 'destroy';
  /** Why a blocked path might not fail the apply. */
  downgradeReason?: { kind: 'not-required' | 'continues' } | { kind: 'may-not-exist'; reason: string };
  /** The apply runs on a hosted runner. */
  runner?: { name: string; location: SourceLocation };
  /** The connection comes from a proxy or bastion whose address is not in the configuration. */
  relay?: 'proxy' | 'bastion';
  /** The IP address substituted in the configuration's lookup of the caller's address, when the real one is unknown. */
  placeholderIp?: string;
  /** The host is an Elastic IP, which is unreachable until it is associated. */
  targetElasticIp?: { address: ResourceId };
  /** The host's VPC, if it is new and the configuration gives it no VPN or other private connectivity. */
  isolatedVpc?: ResourceId;
  /** Where `port` is set, if the bastion inherits it because `bastion_port` is not set. */
  inheritedPort?: SourceLocation;
  /** Present when it differs from the network after the apply. */
  provisioningState?: ProvisioningState;
  /** The path without the resources that a destroy may remove while the provisioner is still running. */
  destroyState?: ProvisioningState;
  issues?: ConnectionBlockIssue[];
}

/** The infrastructure-as-code tool that runs a configuration. Its SSH behavior is per connection: see `Target.client`. */
export interface IacTool {
  /** The name to use in messages. */
  displayName: string;
  /** How a network fix is written: as Terraform code, or only as its summary. */
  fixFormat: 'terraform' | 'text';
  /** The setting that makes each kind of network change to a resource that the tool creates, for a `text` fix. */
  changeSettings?: Record<string, string>;
  /** Absent for Terraform, whose terms are the default. */
  terms?: ToolTerms;
}

/** What any tool's configuration adds to `Evidence.network` and `Evidence.targets`. */
export interface IacEvidence {
  /** Absent for a user data file that is checked by itself. */
  tool?: IacTool;
  /** The targets are connections that the tool has not opened yet. */
  isPreflight?: true;
  /** Keyed by the resource's ID in `Evidence.network`. */
  declarations: Record<ResourceId, ResourceDeclaration>;
  /** The variables that supply the arguments of each instance and of each resource with a provisioner. */
  origins?: Record<ResourceId, ResourceOrigins>;
  scripts?: ScriptEvidence;
  builderIssues?: BuilderIssue[];
  localSsh?: LocalSshIssue[];
  userData?: UserDataEvidence;
  internetEgress?: InternetEgressEvidence;
  expressionFailures?: ExpressionFailure[];
  misplacedBlocks?: MisplacedBlock[];
  /** Instances whose key pair the configuration creates in another Region or account. */
  keyPairScopeMismatches?: ResourceId[];
  terraform?: TerraformDetails;
}

/** Removes the instance keys from `address`: `module.a["x"].aws_eip.b[0]` becomes `module.a.aws_eip.b`. */
export function stripInstanceKeys(address: string): string {
  return address.replace(/\[("(\\.|[^"\\])*"|[^\]]*)\]/g, '');
}
