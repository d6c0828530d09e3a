// The released form of a report: `--json`, the library's `Report` and docs/schema. Keys and values may be added here,
// but never renamed or removed. model/report.ts declares the parts that have the same form internally.
import type { MissingInput } from '../fact.ts';
import type { FixReportKeys } from '../fix-plan.ts';
import type { Report, TargetReport } from '../report.ts';

export interface WireReport extends Omit<Report, 'targets'>, FixReportKeys {
  targets: WireTargetReport[];
}

export interface WireTargetReport extends Omit<TargetReport, 'attempts'> {
  attempts: WireAttempt[];
}

/** One connection attempt. */
export interface WireAttempt {
  /** Milliseconds from the start of the probe. */
  startMs: number;
  /** The completed stages, including the one that failed. */
  stages: { stage: WireStage; ms: number }[];
  /** `abandoned`: sshwhy stopped the attempt itself, so nothing is known beyond the completed stages. */
  outcome: 'running' | 'succeeded' | 'abandoned' | WireFailure;
  /** The remote IP address. */
  address?: string;
  /** The source port on this machine. */
  localPort?: number;
  /** The tail of a ProxyCommand's stderr. Untrusted text. */
  proxyOutput?: string;
  /** Why the tunnel of `--via` failed. */
  tunnelFault?: WireTunnelFault;
  /** The server's identification line. */
  serverVersion?: string;
  /** Text that the server showed before login. */
  loginBanner?: string;
  negotiation?: WireNegotiation;
  /** `publicKey` is the whole line: the type and the key in base64. */
  hostKey?: { type: string; fingerprint: string; publicKey?: string };
  hostTrust?: WireHostTrust;
  login?: WireLoginAttempt;
  /** The system's `ssh` made this attempt, because ssh2 does not support a required feature. */
  bySystemSsh?: true;
  /** A decisive ssh_config keyword that only the system's `ssh` supports. The attempt is `abandoned`. */
  unheeded?: string;
  /** An ssh_config limit that makes `ssh` fail, unless another key is accepted. */
  barredBy?: WireBar;
  command?: WireCommandResult;
  /** The shell exceeded the output limit before the probe's command ran. The attempt is `abandoned`. */
  flooded?: true;
  guest?: WireGuestLook;
  remoteExec?: WireRemoteExec;
}

export type WireStage = 'dns' | 'tcp' | 'banner' | 'key-exchange' | 'host-key' | 'login' | 'command';

export interface WireFailure {
  stage: WireStage;
  kind: WireFailureKind;
  /** The error text from the operating system or the server. Untrusted text. */
  detail: string;
}

export type WireFailureKind =
  | 'not-found'
  | 'timeout'
  | 'refused'
  | 'unreachable'
  | 'closed'
  | 'protocol'
  | 'denied'
  | 'exit-status'
  /** The server rejected the connection before its banner. Retrying makes the throttling worse. */
  | 'throttled'
  /** The client and the server have no algorithm of some kind in common. */
  | 'no-algorithm'
  /** The real client could continue, but sshwhy's SSH library cannot. This is not a server error. */
  | 'unsupported'
  /** The host's key is not the expected one, so no login was tried. */
  | 'untrusted';

/** Why a tunnel failed before SSH could start. */
export interface WireTunnelFault {
  /**
   * `no-endpoint`: no usable endpoint exists. `credentials`: AWS rejected the signature. `busy`: a service quota.
   * `unreachable`: this machine could not reach the service. `no-answer`: the instance did not respond.
   * `unprepared`: a fact required to open the tunnel is missing.
   */
  kind:
    | 'no-endpoint'
    | 'denied'
    | 'credentials'
    | 'busy'
    | 'rejected'
    | 'unreachable'
    | 'no-answer'
    | 'agent-offline'
    | 'no-cli'
    | 'no-plugin'
    | 'unprepared';
  /** The error text from the service or the command. Untrusted text. */
  detail: string;
}

/** The algorithms in the server's KEXINIT message, compared with those of each client. */
export interface WireNegotiation {
  /** Untrusted text. */
  offers: Record<WireAlgorithmKind, string[]>;
  /** For each client, the kinds for which it shares no algorithm with the server. */
  unmatched: { openssh: WireAlgorithmKind[]; terraform: WireAlgorithmKind[]; sshwhy: WireAlgorithmKind[] };
  /** The OpenSSH lists are the defaults of a recent release, not those of the installed `ssh`. */
  opensshAssumed?: true;
  /** The length of the version line and the text before it, when older Terraform releases reject that length. */
  oversizedGreetingBytes?: number;
}

export type WireAlgorithmKind = 'kex' | 'hostKey' | 'cipher' | 'mac';

/** The result of checking the server's host key against each source of trust. */
export interface WireHostTrust {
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
    lines: WireKnownHostsLine[];
    /** A line for this host that ssh ignores because of the file's encoding. */
    unread?: WireKnownHostsLine & { form: 'bom' | 'utf-16' };
    strict: 'yes' | 'no' | 'ask' | 'accept-new';
  };
  /** `other-type`: the pinned key and the negotiated key have different types. */
  pin?: { status: 'match' | 'mismatch' | 'other-type'; fingerprint: string; type?: string };
  /** Absent when the console output was not read. `silent`: it lists no key of this type. */
  console?: 'match' | 'mismatch' | 'silent';
  /** The user's answer to the confirmation prompt. */
  confirmed?: boolean;
}

export interface WireKnownHostsLine {
  file: string;
  line: number;
}

export interface WireLoginAttempt {
  user: string;
  /** The methods that the server offers. */
  methods: string[];
  /** Fingerprints, in order. */
  offeredKeys: string[];
  /** The key that the server accepted. The login may still have been denied. */
  acceptedKey?: string;
  /** Fingerprints in the real client's order. The probe moves the likely key first if it would come too late. */
  clientOrder?: string[];
  /** The server disconnected ("Too many authentication failures") before these keys were offered. */
  untriedKeys?: string[];
  /** The server's `MaxAuthTries`, if it disconnected at that limit. */
  maxAuthTries?: number;
  /** Why signing with `findAcceptedKey` failed. The attempt is `abandoned` unless another key succeeds. */
  unsigned?: WireKeyProblem;
  /** The server accepted a key or password, but requires an additional method. */
  partial?: true;
  /** Offered after the caller's own keys, and not among `listOfferedKeys`. */
  throwaway?: WireThrowaway;
  /** The authentication method that succeeded. */
  acceptedMethod?: string;
  /** Set when the server and the client share a password-based method. */
  password?: WirePasswordUse;
  /** The server's prompt for a new password. Untrusted text. */
  passwordChange?: string;
  /** The labels of keys or certificates that the real client would offer, but sshwhy cannot. */
  beyondUs?: string[];
  /** The client's settings disable public key authentication. */
  keysOff?: true;
  /** No login was tried, because this run reached its limit of denied logins. The attempt is `abandoned`. */
  heldBack?: true;
  /** No login was tried, because only the system's `ssh` can reproduce it. The attempt is `abandoned`. */
  leftToSsh?: true;
  /** `SSH_AUTH_SOCK` points to an unreachable agent, which fails Terraform unless `agent` is false. */
  deadAgent?: true;
}

/**
 * `unvouched`: not sent, because the host key is not verified. `none`: no password, and no terminal to prompt on.
 * `already-denied`: not sent, because it was rejected earlier in this run.
 * `other-prompt`: the server prompted for something else, such as a one-time code.
 */
type WirePasswordUse = 'accepted' | 'denied' | 'unvouched' | 'none' | 'already-denied' | 'other-prompt';

export interface WireKeyProblem {
  /**
   * Set only if the selected client rejects the file. `unsupported` is a limitation of sshwhy, not a key defect.
   * `encrypted`: no passphrase was available, or the client supports none. `open-modes`: other users can read it.
   * `forbidden-algorithm`: the client disables the signature algorithm that the server requires, named in `detail`.
   * `too-short`: the key is smaller than `RequiredRSASize`.
   */
  kind:
    | 'unreadable'
    | 'malformed'
    | 'encrypted'
    | 'wrong-passphrase'
    | 'unsupported'
    | 'public-half'
    | 'putty'
    | 'lost-newlines'
    | 'literal-newlines'
    | 'no-final-newline'
    | 'crlf'
    | 'bom'
    | 'utf-16'
    | 'open-modes'
    | 'forbidden-algorithm'
    | 'too-short';
  detail: string;
}

/** The key that `--instance-connect` generated for one login. */
export interface WireThrowaway {
  fingerprint?: string;
  /** The server's response to the key, or why it was not pushed. */
  outcome: 'accepted' | 'refused' | WireMissing;
  /** The run specified no key of its own, so a login with this key counts as success. */
  suffices?: true;
}

/** A value that could not be determined, and the reason. */
export interface WireMissing {
  /** A clause that completes "unknown because …". */
  missing: string;
  /** The denied IAM action, if that is the reason. */
  iamAction?: string;
  input?: MissingInput;
  /** The request is still in flight. Set only while a run is in progress. */
  pending?: true;
}

export interface WireBar {
  keyword: 'RequiredRSASize' | 'ConnectTimeout';
  /** The configured value; `found` is the observed one. Both are in bits or seconds. */
  limit: number;
  found: number;
}

export interface WireCommandResult {
  exitStatus: number | null;
  /** Any output other than that of the probe's command, truncated. */
  otherOutput: string;
  /** The stdout before the probe's command ran, truncated. Even a blank line breaks scp. */
  printedFirst?: string;
  /** The caller's address as the server saw it. */
  seenSource?: string;
}

/** The result of a read-only inspection of the guest. An absent field could not be determined. */
export interface WireGuestLook {
  folders: WireGuestFolder[];
  hasScp?: boolean;
  grantsPty?: boolean;
  /** The lowest `MaxAuthTries` in sshd's configuration, if one is set for all users. */
  maxAuthTries?: number;
  /** `PubkeyAuthOptions max-pk-ok`, if it is set for all users. */
  freeKeyQueries?: number;
  /** `password-or-no-rights`: sudo prompts all users for a password, and this user is in no admin group. */
  sudo?: 'free' | 'password' | 'password-or-no-rights' | 'tty';
  /** Names only. Includes `PATH` when a login shell adds nonstandard directories to it. */
  loginOnlyVariables?: string[];
  cloudInit?: WireCloudInitRun;
}

export interface WireGuestFolder {
  /** `script` is the upload directory of Terraform's script; `spare` is an alternative to it. */
  role: 'script' | 'home' | 'spare' | 'root';
  path: string;
  faults: WireFolderFault[];
}

export type WireFolderFault = 'missing' | 'unwritable' | 'noexec' | 'no-space' | 'no-inodes';

/** The status of cloud-init in the latest boot. Omits the raw logs, which can contain secrets. */
export interface WireCloudInitRun {
  /** `degraded` means done with warnings. After `failed`, later stages may still run. */
  state: 'not-started' | 'running' | 'done' | 'degraded' | 'failed' | 'disabled' | 'not-installed';
  stage?: string;
  /** The module that failed or is running, spelled with underscores as in cloud-init 23.3 and later. */
  module?: string;
  /** The script that failed: `runcmd`, or `part-001` for user data that is a script. */
  script?: string;
  /** One error or warning, truncated and masked. */
  line?: string;
  /** All warnings are about deprecated keys that still work. */
  onlyDeprecations?: true;
}

/** Terraform's remote-exec steps, run with a harmless script. */
export interface WireRemoteExec {
  /** With `%RAND%` filled in. */
  path: string;
  /** The completed steps. `error` is Terraform's message; `said` is any other output from the host. */
  steps: { step: WireRemoteExecStep; error?: string; said?: string }[];
  /** Why some or all of the steps were skipped. */
  skipped?: 'windows' | 'odd-path' | 'no-folder' | 'no-shell' | 'no-session';
  /** `script_path` is a directory or another user's file. It is not modified; a sibling path is used instead. */
  obstacle?: string;
  /** Whether the host confirmed the script's removal. Set once the probe owns the path. */
  removed?: boolean;
}

export type WireRemoteExecStep = 'upload' | 'chmod' | 'execute';
