import { formatCidr } from './address.ts';
import type { TunnelType } from './alternative-paths.ts';
import type { InventoryHost } from './ansible-host.ts';
import type { Fact, Sourced } from './fact.ts';
import type { FleetEvidence } from './fleet.ts';
import type { GroupEvidence } from './group.ts';
import type { ChangeHistory } from './history.ts';
import type { HostInspection } from './host.ts';
import type { InspectionFailure } from './host-inspection-failure.ts';
import type { IacEvidence, ProvisionerConnection } from './iac.ts';
import type { IgnoreComment } from './ignore.ts';
import type { ConfiguredLogin } from './login.ts';
import type { Network, ResourceId } from './network.ts';
import type { OtherClient } from './other-client.ts';
import type { ClientName, LocalKey, LocalRoute, Probe } from './probe.ts';
import type { SettingIssue } from './setting-issue.ts';
import type { SettingOrigin } from './setting-origin.ts';
import type { FlowLogSummary, GuestMetrics } from './telemetry.ts';
import type { WaitCondition } from './wait-condition.ts';

/** The complete input of the rules. It is JSON-serializable and contains no secrets. */
export interface Evidence {
  /** Milliseconds since the epoch. */
  collectedAt: number;
  network: Network;
  targets: Target[];
  /** Present when an infrastructure-as-code configuration was read. */
  iac?: IacEvidence;
  /** Present when the targets come from `scan`. */
  fleet?: FleetEvidence;
  /** The diagnosis of a scan's jump hosts. Each of `targets` is reached through the last one. */
  fleetJump?: Evidence;
  /** Present when the target names several hosts. `network` and `targets` are then empty. */
  group?: GroupEvidence;
  /** The network was read from a directory of AWS CLI output, which does not record the commands' filters. */
  isCaptureDirectory?: true;
  /** The configuration's `sshwhy:ignore` comments. A finding that one applies to is not merged with other locations. */
  ignoreComments?: IgnoreComment[];
}

/** One SSH connection to evaluate. */
export interface Target {
  /** The instance ID, or the host as typed if it is not an instance. */
  id: string;
  /** `null` for a host that is not an EC2 instance. */
  instanceId: Fact<ResourceId | null>;
  scope: AwsScope | null;
  /** The host name or IP address to connect to; `null` when the instance has no suitable address. */
  host: Fact<Sourced<string> | null>;
  /** Which of the instance's addresses to connect to; `null` for a host that is not an instance. */
  destination: Destination | null;
  port: Sourced<number>;
  source: Fact<Sourced<ConnectionSource>>;
  /** The requested user; `null` selects the AMI's default user. */
  user: Sourced<string> | null;
  /** The local user name, which is OpenSSH's default login user. */
  localUser: string;
  keys: Fact<LocalKey[]>;
  /** Present when a `connection` block configures the login. */
  login?: ConfiguredLogin;
  /** `null` when no connection attempt was planned. */
  probe: Probe | null;
  /** The state inside the host. Present when `--inspect-host` was given. */
  inspection?: Fact<HostInspection>;
  /** No connection was attempted, because the source is not this machine. */
  isSourceRemote?: true;
  /** The SSH client whose behavior the probe reproduced. Defaults to OpenSSH. */
  client?: ClientName;
  otherClient?: OtherClient;
  /** The tool that runs `client`. Set on its jump hosts too. */
  runBy?: 'ansible';
  /** Present when an Ansible inventory describes the connection. */
  inventoryHost?: InventoryHost;
  /** Present when `--inspect-host` had no result. */
  inspectionFailure?: InspectionFailure;
  /** Present when a bridge or VPN on this machine captures the traffic to the host. */
  localRoute?: LocalRoute;
  /** Read only after an unexplained timeout, or if `hasFailedInLog` is set. */
  flowLog?: Fact<FlowLogSummary>;
  /** The log that `log` explains shows that this host did not respond. */
  hasFailedInLog?: true;
  /** Read only when the host sends no banner although AWS allows the connection. */
  guestMetrics?: Fact<GuestMetrics>;
  /** The ssh_config settings that make `ssh` fail even if the login succeeds. */
  settingIssues?: SettingIssue[];
  /** ssh_config's proxy for this host, which Terraform does not read. Looked up only after a failed connection. */
  ignoredProxy?: 'ProxyCommand' | 'ProxyJump';
  /** The path of an ssh_config that was not read because `ssh` is not installed. */
  unreadSshConfig?: string;
  /** The address whose ssh_config blocks were applied, when the instance was specified by ID or Name tag. */
  sshConfigHost?: string;
  /** The name that the user gave for the instance: a Name tag, a DNS name or an ssh alias. */
  requestedName?: string;
  /** The `id` of the target that is the jump host before this one. */
  via?: string;
  /** The jump hosts before this target, nearest first. Derived from `via` during evaluation, and never saved. */
  jumpHosts?: SshHop[];
  /** The value of `-F`. */
  sshConfigFile?: string;
  /** The name for which ssh_config supplies this host's HostName or ProxyCommand. */
  sshAlias?: string;
  /** The conditions that `wait` checks after login, in order. */
  waitConditions?: WaitCondition[];
  /** The target is only a jump host, so it needs no shell. */
  isJump?: true;
  /** The key given with `-i`, which OpenSSH does not offer to a jump host. */
  unusedIdentity?: string;
  /** The AWS tunnel that carries the connection instead of the direct path. */
  tunnelType?: TunnelType;
  /** From CloudTrail. Collected only when the path is blocked, or for `--since`. */
  history?: ChangeHistory;
  /** Possible jump hosts, most likely first. Collected only when the direct path is blocked. */
  jumpCandidates?: ResourceId[];
  /** The executable of the ProxyCommand that carries the connection. */
  proxy?: string;
  /** Present when a Terraform configuration describes the connection. */
  connection?: ProvisionerConnection;
}

/** One hop of an `ssh` command: the destination or a jump host. */
export interface SshHop {
  /** An address, a DNS name or an ssh_config alias. */
  host?: string;
  /** The resolved address, when `host` is an alias. */
  address?: string;
  user?: string;
  port?: number;
  /** `port` was given with `-p`. */
  isPortExplicit?: boolean;
  /** The path of the private key. */
  identity?: string;
  identitiesOnly?: boolean;
  configFile?: string;
}

export interface AwsScope {
  account?: Sourced<string>;
  region: Sourced<string>;
  /** Absent when the credentials did not come from a profile; fix commands then omit `--profile`. */
  profile?: Sourced<string>;
  credentials?: SettingOrigin;
  /** The requested Region, when the instance was found in a different one. */
  requestedRegion?: Sourced<string>;
}

export interface Destination {
  interfaceId: ResourceId;
  /** `public` also when the interface has no public address and needs one. */
  kind: 'public' | 'private' | 'ipv6';
  /** Index into the interface's `addresses`, or its `ipv6Addresses`. */
  addressIndex: number;
}

/** The origin of a connection. One IP address is a /32 or /128. An instance connects from its primary interface. */
export type ConnectionSource = { kind: 'cidr'; cidr: string } | { kind: 'instance'; instanceId: ResourceId };

export function getSourceCidr(source: ConnectionSource | undefined): string | undefined {
  return source?.kind === 'cidr' ? source.cidr : undefined;
}

export function describeSource(source: ConnectionSource): string {
  return source.kind === 'cidr' ? formatCidr(source.cidr) : source.instanceId;
}
