import type { AddressFamily } from './address.ts';

/** A property of an inbound packet. `unmodeled` stands for any other match, whose result is unknown. */
export type PacketField =
  'family' | 'protocol' | 'state' | 'source' | 'destination' | 'destination-type' | 'port' | 'interface' | 'unmodeled';

/** Matches if `field` equals one of `values`, which may be CIDR blocks, `from-to` ranges or `prefix*` patterns. */
export interface FirewallCondition {
  field: PacketField;
  values: string[];
  isNegated?: boolean;
}

export interface FirewallRule {
  /** The rule as listed, without comments. Untrusted text. */
  text: string;
  conditions: FirewallCondition[];
  /** `unmodeled` rewrites the packet or passes it to a process, as DNAT and NFQUEUE do. */
  action: 'accept' | 'drop' | 'reject' | 'return' | 'jump' | 'goto' | 'unmodeled';
  /** The chain that `jump` or `goto` enters. */
  targetChain?: string;
}

export interface FirewallChain {
  name: string;
  /** Present on a base chain that inbound packets traverse. */
  base?: { hook: 'ingress' | 'prerouting' | 'input'; priority: number; policy: 'accept' | 'drop' };
  rules: FirewallRule[];
}

export interface FirewallTable {
  /** The command that edits the table, such as `nft`, `iptables` or `ip6tables-legacy`. */
  command: string;
  /** For `nft`, includes the family: `inet filter`. */
  name: string;
  /** Absent if the table applies to both families. */
  family?: AddressFamily;
  /** Omits the chains that no inbound packet reaches, and may omit empty ones. */
  chains: FirewallChain[];
}

/** A line of hosts.allow or hosts.deny. */
export interface TcpWrappersRule {
  path: string;
  line: number;
  daemons: string[];
  clients: string[];
  action: 'allow' | 'deny' | 'unmodeled';
}

export interface HostFirewall {
  interfaces: { name: string; address: string }[];
  tables: FirewallTable[];
  /** nf_tables is loaded and `nft` is not installed, so `tables` may be incomplete. */
  isPartial?: boolean;
  /** The fail2ban jails that ban the requested source. Absent if fail2ban cannot list them. */
  banningJails?: string[];
}
