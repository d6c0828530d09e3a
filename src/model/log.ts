import type { SourceLocation } from './network.ts';
import type { Report } from './report.ts';

export type LogTool = 'terraform' | 'packer' | 'ansible' | 'ssh';

/** The meaning of an error message, as the code of the finding that reports it. */
export type LogCause =
  | 'log-timeout'
  | 'log-refused'
  | 'log-unreachable'
  | 'log-dns'
  | 'log-no-cause'
  | 'log-unfinished'
  | 'log-forwarding-refused'
  | 'log-proxy-refused'
  | 'log-no-banner'
  | 'log-closed'
  | 'log-no-algorithm'
  | 'log-host-key'
  | 'log-denied'
  | 'log-no-credential'
  | 'log-too-many-keys'
  | 'log-wrong-user'
  | 'log-password-expired'
  | 'log-key-unusable'
  | 'log-no-agent'
  | 'log-no-host'
  | 'log-bad-provisioner'
  | 'log-no-scp'
  | 'log-no-pty'
  | 'log-upload-failed'
  | 'log-not-executable'
  | 'log-command-not-found'
  | 'log-script-failed'
  | 'log-connection-lost'
  | 'log-launch-failed'
  | 'log-bad-ssh-argument'
  | 'log-host-requirement';

/** A more specific cause than a `LogCause`, which the error message or the output before it shows. */
export type LogHint =
  | 'out-of-memory'
  | 'disk-full'
  | 'requiretty'
  | 'sudo-password'
  | 'needs-root'
  | 'package-lock'
  | 'package-not-found'
  | 'no-internet'
  | 'crlf'
  | 'wrong-user'
  | 'bash-syntax'
  | 'noexec'
  | 'confirmation-prompt'
  | 'destination-is-directory'
  | 'destination-missing'
  | 'sftp-server'
  | 'control-path'
  | 'invalid-name'
  | 'python-missing'
  | 'python-too-old'
  | 'remote-tmp'
  | 'become-user'
  | 'sshpass-missing'
  | 'session-manager';

export interface LogEndpoint {
  host?: string;
  port?: number;
  user?: string;
}

/** A parsed error message. Only a recognized phrase and well-formed names are kept from its text. */
export interface ParsedLogError extends LogEndpoint {
  cause: LogCause;
  phrase?: string;
  hint?: LogHint;
  /** The line of output that shows `hint`, if the error message does not. */
  hintLine?: number;
  /** The connection to the bastion failed, and the endpoint fields describe the bastion. */
  isAtBastion?: boolean;
}

export interface LoggedAttempt extends LogEndpoint {
  tool: LogTool;
  line: number;
  /** A Terraform address, a Packer build, or an inventory name. */
  resource?: string;
  bastion?: LogEndpoint;
  /** The instance that Packer launched. */
  instanceId?: string;
}

/** A connection that Packer or Terraform is still retrying. */
export interface WaitingConnection extends LoggedAttempt {
  /** The run is changing network resources, which may open the path. */
  hasPendingChanges?: boolean;
}

export interface LoggedFailure extends LoggedAttempt {
  parsedError: ParsedLogError;
  /** The timestamp of `line` in epoch milliseconds, if it has one. */
  loggedAt?: number;
  /** `ignored`: the run continued despite the failure. `retried`: the log does not show how the retries ended. */
  recovery?: 'ignored' | 'retried';
  /** The failure is from a playbook that Packer ran, usually through Packer's loopback proxy. */
  isInPacker?: true;
  /** Where the configuration declares the provisioner. */
  declarationLocation?: SourceLocation;
}

export interface ProviderError {
  line: number;
  /** The codes of the preflight findings that can cause this error. */
  codes: string[];
}

export interface LogEvidence {
  file: string;
  failures: LoggedFailure[];
  /** The failures beyond the limit, which are only counted. */
  omittedFailures?: { count: number; line: number };
  providerErrors: ProviderError[];
  /** The line of the first unrelated error. */
  otherErrorLine?: number;
  /** The last line of a run that has no end in the log. */
  unfinishedRunLine?: number;
  /** No line is the output of a known tool, so nothing shows that a run succeeded. */
  isUnrecognized?: true;
}

/** The AWS configuration of a host, checked while the tool was waiting for SSH. */
export interface EarlyCheck {
  connection: LoggedAttempt;
  report: Report;
}

/** The checks that ran after the log was parsed. */
export interface LogFollowUp {
  /**
   * `hasKey`: a key was specified for the host, so the check did not rely on default keys. `isEarly`: the check ran
   * while the tool was waiting for SSH.
   */
  liveChecks: { failures: LoggedFailure[]; host: string; report: Report; hasKey?: boolean; isEarly?: boolean }[];
  /** `reason` is a sentence. */
  skippedChecks: { label: string; reason: string; failure?: LoggedFailure }[];
  preflight?: Report;
}
