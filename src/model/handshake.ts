export const ALGORITHM_KINDS = ['kex', 'hostKey', 'cipher', 'mac'] as const;
export type AlgorithmKind = (typeof ALGORITHM_KINDS)[number];

/** The algorithms in the server's KEXINIT message, compared with those of each client. */
export interface Negotiation {
  /** Untrusted text. */
  offers: Record<AlgorithmKind, string[]>;
  /** For each client, the kinds for which it shares no algorithm with the server. */
  unmatched: { openssh: AlgorithmKind[]; terraform: AlgorithmKind[]; sshwhy: AlgorithmKind[] };
  /** The OpenSSH lists are the defaults of a recent release, not those of the installed `ssh`. */
  opensshAssumed?: true;
  /** The length of the version line and the text before it, when older Terraform releases reject that length. */
  oversizedGreetingBytes?: number;
}

export interface KnownHostsLine {
  file: string;
  line: number;
}

/** The result of checking the server's host key against each source of trust. */
export interface HostTrust {
  /** The host name as written in known_hosts. */
  name: string;
  /** Absent for a client that reads no known_hosts. */
  knownHosts?: {
    /**
     * `other-type`: only keys of other types are listed. `authority`: only a `@cert-authority` is.
     * `unparsed`: a line for this host has a key that sshwhy cannot parse, or of a type that ssh may not support.
     */
    status: 'match' | 'unknown' | 'other-type' | 'authority' | 'changed' | 'revoked' | 'unparsed';
    /** The lines that determined `status`. */
    lines: KnownHostsLine[];
    /** A line for this host that ssh ignores because of the file's encoding. */
    ignoredLine?: KnownHostsLine & { form: 'bom' | 'utf-16' };
    strict: 'yes' | 'no' | 'ask' | 'accept-new';
  };
  /** `other-type`: the pinned key and the negotiated key have different types. */
  pin?: { status: 'match' | 'mismatch' | 'other-type'; fingerprint: string; type?: string };
  /** Absent when the console output was not read. `silent`: it lists no key of this type. */
  console?: 'match' | 'mismatch' | 'silent';
  /** The user's answer to the confirmation prompt. */
  confirmed?: boolean;
}
