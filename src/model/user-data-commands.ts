import type { EgressRequirement } from './internet-egress.ts';
import type { SourceLocation } from './network.ts';
import type { PortSet } from './ports.ts';
import type { DialectIssue } from './shell-dialect.ts';
import type { UnmodeledWrite } from './unmodeled-writes.ts';

export interface CommandEffect {
  location: SourceLocation;
  /** The command runs unconditionally, and the script does not handle its failure. */
  isCertain: boolean;
  /** Nothing shows that the command takes effect before the connection, so it is never reported as blocking it. */
  isSpeculative?: true;
}

export type PackageManager = 'apt' | 'yum' | 'dnf' | 'zypper' | 'apk' | 'amazon-linux-extras';

export interface PackageUse extends CommandEffect {
  manager: PackageManager;
  /** Such as `apt-get`. */
  program: string;
  /** The script exits if the command fails. */
  isFatal: boolean;
}

export interface CommandPrompt extends CommandEffect {
  /** `ufw enable` prompts only when sshd is one of its ancestor processes. */
  kind: 'apt' | 'rpm' | 'read' | 'passwd' | 'ufw';
  label: string;
  /** The command installs a package that no stock AMI has and that has dependencies, so it prompts. */
  promptsOnStockImage?: boolean;
}

export interface BootWait extends CommandEffect {
  /** The user data has no later action for the wait to block. */
  isFinal?: boolean;
}

/** A command in user data that depends on something that the instance may not provide at boot. */
export type BootDependency = { location: SourceLocation } & (
  | { kind: 'home'; label: string; isFatal: boolean }
  | { kind: 'imdsv1'; program: string }
  | { kind: 'required-mount'; mountPoint?: string }
);

/** `su` or `sudo -i` without a command. */
export interface UserSwitch extends CommandEffect {
  label: string;
  /** Absent when the user is not a literal. */
  user?: string;
}

export type FirewallTool = 'ufw' | 'iptables' | 'firewalld' | 'nftables';

export type FirewallAction =
  /** ufw rules with the same criteria have the same `match`, and a later one replaces an earlier one. */
  (
    | { action: 'allow' | 'deny'; ports: PortSet; isPrepended?: boolean; match?: string }
    | { action: 'delete-allow' | 'delete-deny'; match: string }
    | { action: 'enable' | 'disable' | 'flush' | 'default-allow' | 'default-deny' }
  ) & {
    /** The command could not be fully analyzed, so this action is its most permissive possible effect. */
    isUnparsed?: true;
    /** The only source that an `allow` action applies to. */
    sourceCidr?: string;
  };

export type FirewallChange = CommandEffect & { tool: FirewallTool } & FirewallAction;

export type SshdKeyword = 'port' | 'allowusers' | 'denyusers' | 'allowgroups' | 'denygroups' | 'pubkeyauthentication';

export type SshdAction =
  /** `values` is absent when unknown. `isBeforeFirstStart` means that sshd has not started yet. */
  | { action: 'set'; keyword: SshdKeyword; values?: string[]; isBeforeFirstStart?: boolean }
  | { action: 'stop' | 'start'; isSocketUnit: boolean }
  /** Makes a home directory world-writable, so sshd ignores its keys. Without `user`, applies to every user. */
  | { action: 'opens-home'; user?: string }
  | { action: 'unknown-edit' };

export type SshdChange = CommandEffect & SshdAction;

export type AccessAction =
  | { action: 'powers-off' | 'denies-hosts' }
  /** Without `user`, replaces the keys of the user who runs the command. */
  | { action: 'replaces-keys'; user?: string; fingerprints: string[] }
  /** `shell` is set only for a shell that no stock AMI has. */
  | { action: 'sets-shell'; user: string; shell?: string }
  | { action: 'installs-shell'; shell: string }
  | ({ action: 'unmodeled' } & UnmodeledWrite)
  /** These changes are not analyzed further, and may allow any login. */
  | { action: 'edits-hosts' | 'edits-keys' | 'joins-groups' };

export type AccessChange = CommandEffect & AccessAction;

/** The changes that determine whether a later connection succeeds, in execution order. */
export interface HostChanges {
  firewall: FirewallChange[];
  sshd: SshdChange[];
  /** `isDeferred` is set when the reboot is delayed, or the command may not be a reboot. */
  reboots: (CommandEffect & { isDeferred?: boolean })[];
  access: AccessChange[];
  /** Code that could not be analyzed has run too, and may have undone these changes. */
  hasOpaqueCode?: true;
}

export function concatHostChanges(changeSets: HostChanges[]): HostChanges {
  return {
    firewall: changeSets.flatMap(({ firewall }) => firewall),
    sshd: changeSets.flatMap(({ sshd }) => sshd),
    reboots: changeSets.flatMap(({ reboots }) => reboots),
    access: changeSets.flatMap(({ access }) => access),
  };
}

/** Returns a copy of the changes marked as uncertain, because they may be skipped or reverted. */
export function markChangesUncertain(changes: HostChanges): HostChanges {
  return markChanges(changes, { isCertain: false });
}

/** Returns a copy of the changes that may allow access, but are never reported as blocking it. */
export function markChangesSpeculative(changes: HostChanges): HostChanges {
  return markChanges(changes, { isCertain: false, isSpeculative: true });
}

function markChanges({ firewall, sshd, reboots, access }: HostChanges, flags: Partial<CommandEffect>): HostChanges {
  const markChange = <Change extends CommandEffect>(change: Change): Change => ({ ...change, ...flags });
  return { firewall: firewall.map(markChange), sshd: sshd.map(markChange), reboots, access: access.map(markChange) };
}

/** The effects of a script on its host, in source order. */
export interface ScriptEffects extends HostChanges {
  packages: PackageUse[];
  /** The well-known packages that the script installs and that no stock AMI has. */
  installedPackages: string[];
  downloads: EgressRequirement[];
  /** The commands that wait for cloud-init to finish. */
  bootWaits: BootWait[];
  prompts: CommandPrompt[];
  userSwitches: UserSwitch[];
}

/** The effects of the commands in user data, in the order that cloud-init runs them. */
export interface UserDataCommands extends ScriptEffects {
  /** Keyed by the implementation of /bin/sh, which depends on the AMI. */
  dialectIssues: Record<'dash' | 'bash', DialectIssue[]>;
  bootDependencies?: BootDependency[];
  /** A command makes /bin/sh a link to bash. */
  replacesSystemShell?: true;
}
