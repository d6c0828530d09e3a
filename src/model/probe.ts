import type { Fact } from './fact.ts';
import type { HostTrust, Negotiation } from './handshake.ts';
import type { GeneratedKey } from './login.ts';
import type { GuestInspection, RemoteExec } from './shell.ts';
import type { EphemeralKey, TunnelError } from './tunnel.ts';

export type ClientName = 'openssh' | 'terraform';

/** The metadata of a key on the caller's machine. Never contains the private key. */
export interface LocalKey {
  /** The path, or the comment of an agent's key. */
  label: string;
  origin: 'identity' | 'agent' | 'default' | 'connection';
  /** A file in ~/.ssh that plain ssh would not try. It is offered only when it matches the key pair. */
  needsIdentityFlag?: true;
  /** The client never offers this key, because of `IdentitiesOnly` or because Terraform uses a single key. */
  isSkipped?: true;
  type: Fact<string>;
  /** `SHA256:…`, as `ssh-keygen -l` prints it. */
  fingerprint: Fact<string>;
  /** The values that AWS could report as this key's `KeyFingerprint`. */
  awsFingerprints: string[];
  /** Why the key cannot be offered. */
  problem?: KeyProblem;
  generatedKey?: GeneratedKey;
}

export interface KeyProblem {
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

export type ConnectionStage = 'dns' | 'tcp' | 'banner' | 'key-exchange' | 'host-key' | 'login' | 'command';

export type FailureKind =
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

export interface ConnectionFailure {
  stage: ConnectionStage;
  kind: FailureKind;
  /** The error text from the operating system or the server. Untrusted text. */
  detail: string;
}

/** One connection attempt. */
export interface ConnectionAttempt {
  /** Milliseconds from the start of the probe. */
  startMs: number;
  /** The completed stages, including the one that failed. */
  stages: { stage: ConnectionStage; ms: number }[];
  /** `abandoned`: sshwhy stopped the attempt itself, so nothing is known beyond the completed stages. */
  outcome: 'running' | 'succeeded' | 'abandoned' | ConnectionFailure;
  /** The remote IP address. */
  address?: string;
  /** The source port on this machine. */
  localPort?: number;
  /** The tail of a ProxyCommand's stderr. Untrusted text. */
  proxyOutput?: string;
  /** Why the tunnel of `--via` failed. */
  tunnelError?: TunnelError;
  /** The server's identification line. */
  serverVersion?: string;
  /** Text that the server showed before login. */
  loginBanner?: string;
  negotiation?: Negotiation;
  /** `publicKey` is the whole line: the type and the key in base64. */
  hostKey?: { type: string; fingerprint: string; publicKey?: string };
  hostTrust?: HostTrust;
  login?: LoginAttempt;
  /** The system's `ssh` made this attempt, because ssh2 does not support a required feature. */
  bySystemSsh?: true;
  /** A decisive ssh_config keyword that only the system's `ssh` supports. The attempt is `abandoned`. */
  unsupportedKeyword?: string;
  /** An ssh_config limit that makes `ssh` fail, unless another key is accepted. */
  violatedLimit?: LimitViolation;
  command?: CommandResult;
  /** The shell exceeded the output limit before the probe's command ran. The attempt is `abandoned`. */
  outputLimitExceeded?: true;
  guest?: GuestInspection;
  remoteExec?: RemoteExec;
}

export interface LimitViolation {
  keyword: 'RequiredRSASize' | 'ConnectTimeout';
  /** The configured value; `found` is the observed one. Both are in bits or seconds. */
  limit: number;
  found: number;
}

export interface LoginAttempt {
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
  signingError?: KeyProblem;
  /** The server accepted a key or password, but requires an additional method. */
  partial?: true;
  /** Offered after the caller's own keys, and not among `listOfferedKeys`. */
  ephemeralKey?: EphemeralKey;
  /** The authentication method that succeeded. */
  acceptedMethod?: string;
  /** Set when the server and the client share a password-based method. */
  password?: PasswordUse;
  /** The server's prompt for a new password. Untrusted text. */
  passwordChange?: string;
  /** The labels of keys or certificates that the real client would offer, but sshwhy cannot. */
  unsupportedIdentities?: string[];
  /** The client's settings disable public key authentication. */
  publicKeyAuthDisabled?: true;
  /** No login was tried, because this run reached its limit of denied logins. The attempt is `abandoned`. */
  skippedToAvoidLockout?: true;
  /** No login was tried, because only the system's `ssh` can reproduce it. The attempt is `abandoned`. */
  requiresSystemSsh?: true;
  /** `SSH_AUTH_SOCK` points to an unreachable agent, which fails Terraform unless `agent` is false. */
  agentUnreachable?: true;
}

/**
 * `unvouched`: not sent, because the host key is not verified. `none`: no password, and no terminal to prompt on.
 * `already-denied`: not sent, because it was rejected earlier in this run.
 * `other-prompt`: the server prompted for something else, such as a one-time code.
 */
type PasswordUse = 'accepted' | 'denied' | 'unvouched' | 'none' | 'already-denied' | 'other-prompt';

export interface CommandResult {
  exitStatus: number | null;
  /** Any output other than that of the probe's command, truncated. */
  otherOutput: string;
  /** The stdout before the probe's command ran, truncated. Even a blank line breaks scp. */
  leadingOutput?: string;
  /** The caller's address as the server saw it. */
  observedSource?: string;
}

export interface Probe {
  attempts: ConnectionAttempt[];
  finished: boolean;
}

/** A virtual network interface on the caller's machine that captures the traffic to `address`. */
export interface LocalRoute {
  address: string;
  kind: 'bridge' | 'vpn';
  device: string;
  /** Absent where the routing table cannot be read. */
  cidr?: string;
  /** The address is treated as directly connected to the interface, with no gateway. */
  isOnLink: boolean;
}

/** sshd's default `MaxAuthTries`, which stock AMIs do not change. */
export const DEFAULT_MAX_AUTH_TRIES = 6;
