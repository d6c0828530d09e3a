import type { Fact } from './fact.ts';
import type { PortRange, Protocol, SourceLocation } from './network.ts';
import type { EditTemplate } from './text-edit.ts';

/** Where a variable's value was set. `name` is that of the flag or of the environment variable. */
export type VariableSource =
  | { kind: 'default' | 'variables-file' | 'module-argument'; location: SourceLocation }
  | { kind: 'flag' | 'environment'; name: string }
  | { kind: 'plan' };

/** A variable that supplies `argument`. It never contains the value, which can be a secret. */
export interface VariableOrigin {
  argument: string;
  /** As the tool spells it, such as `var.admin_cidrs`. */
  variable: string;
  source: VariableSource;
}

/** The variables that supply the arguments and script lines of one resource, keyed by `FILE:LINE`. */
export type ResourceOrigins = Record<string, VariableOrigin[]>;

/** A module whose code also applies elsewhere. */
export interface SharedModule {
  directory: string;
  /** The calls in this configuration, without instance keys. */
  callers: { address: string; isRepeated: boolean }[];
  /** Other configurations may call it too. */
  isOutsideRoot: boolean;
}

/** The value that a rule's sources or destinations come from, which a fix can change instead of adding a rule. */
export interface PeerOrigin {
  peerKind: 'ipv4' | 'ipv6' | 'group';
  /** The variable or local value. */
  name: string;
  /** Completes "add it to `name` …". */
  source: VariableSource | { kind: 'local'; location: SourceLocation } | { kind: 'new-argument'; call: string };
  /** The address of the module instance in which the value is written. */
  module: string;
  /** A list gains an item; a single address is replaced. */
  operation: 'append' | 'replace';
  /** The rule appends `/32` to the value. */
  omitsPrefixLength: boolean;
  /** Absent if the value is not in a file, or if its lines may contain a secret. */
  template?: EditTemplate;
  /** The blocks of all rules that use the value. `address` has no instance keys. */
  uses: { address: string; location: SourceLocation }[];
  sharedModule?: SharedModule;
}

/** A security group rule that depends on a variable. */
export interface RuleOrigins {
  location: SourceLocation;
  isEgress: boolean;
  protocol: Fact<Protocol>;
  ports: Fact<PortRange>;
  /** The block has no peer or no instance, so the network model has no rule for it. */
  isEmpty: boolean;
  variables: VariableOrigin[];
  peerOrigins: PeerOrigin[];
}

export function formatSourceLocation({ file, line }: SourceLocation): string {
  return `${file}:${line}`;
}

/** Checks whether `rule` applies to TCP traffic on all of `ports`. */
export function coversTcpPorts({ protocol, ports: rulePorts }: RuleOrigins, ports: PortRange): boolean {
  const isTcp = protocol === 'tcp' || protocol === 'all';
  return isTcp && 'from' in rulePorts && rulePorts.from <= ports.from && ports.to <= rulePorts.to;
}
