import type { Fact } from './fact.ts';
import type { HostFirewall, TcpWrappersRule } from './host-firewall.ts';

/** The connection that the inspection script examines. */
export interface InspectionRequest {
  user: string;
  port: number;
  /** The caller's IP address as the host sees it, without a prefix length. */
  source?: string;
  /** The `SHA256:…` fingerprints of the offered keys. */
  fingerprints: string[];
}

/** The parsed output of the inspection script. Every string in it is untrusted text. */
export interface HostInspection {
  request: InspectionRequest;
  /** The host's clock, in milliseconds since the epoch. */
  inspectedAt: number;
  /** The TCP listeners that are on the requested port or belong to sshd. */
  listeners: Fact<HostListener[]>;
  /** sshd's systemd units; empty without systemd. */
  units: Fact<SshdUnit[]>;
  /** The output of a failed `sshd -t`, or `null` if it passed. */
  configError: Fact<{ output: string } | null>;
  /** The values from `sshd -T` for the request, by lowercase keyword. */
  config: Fact<Record<string, string[]>>;
  directives: Fact<SshdDirective[]>;
  /** `null` if the account does not exist. */
  account: Fact<HostAccount | null>;
  keyFiles: Fact<AuthorizedKeysFile[]>;
  fullDisks: Fact<{ mountPoint: string; resource: 'blocks' | 'inodes' }[]>;
  /** Omits ban entries for addresses other than the requested source. */
  firewall?: Fact<HostFirewall>;
  /** In evaluation order; empty unless sshd links libwrap. */
  tcpWrappers?: Fact<TcpWrappersRule[]>;
  /** sshd's messages about the last connection of the user from the source. */
  log: Fact<{ output: string }[]>;
}

export interface HostListener {
  /** `*` is every address of both families. */
  address: string;
  port: number;
  process: string;
}

export interface SshdUnit {
  name: string;
  isActive: boolean;
  isEnabled: boolean;
  isMasked: boolean;
  /** The ports of a socket unit. */
  ports: number[];
}

/** A line of sshd_config or of a file that it includes. */
export interface SshdDirective {
  file: string;
  line: number;
  /** Lowercase. */
  keyword: string;
  values: string[];
}

export interface HostAccount {
  uid: number;
  home: string;
  shell: string;
  isShellMissing: boolean;
  /** The primary group comes first. */
  groups: string[];
  gids: number[];
  /** The group that may have write permission under StrictModes, which only Debian's sshd allows. */
  privateGid?: number;
  /** Set if the shadow entry starts with `!`; `password` if a hash follows. */
  lock?: 'password' | 'no-password';
  /** Days since the epoch. */
  expiryDay?: number;
  hasNologinFile: boolean;
  isSelinuxEnforcing: boolean;
}

export interface HostPath {
  path: string;
  uid: number;
  gid: number;
  mode: number;
  selinuxType?: string;
}

export interface AuthorizedKeysFile {
  path: string;
  /** The resolved file, then its parents up to the home directory. Empty if the file does not exist. */
  components: HostPath[];
  /** The lines that contain an offered key. `from` is the pattern list of that option. */
  entries: { line: number; fingerprint: string; from?: string }[];
}
