import type { EgressRequirement } from './internet-egress.ts';
import type { ResourceId, SourceLocation } from './network.ts';
import type { CommandPrompt, HostChanges, PackageUse } from './user-data-commands.ts';

/** The provisioner argument that delivers a script to the host. */
export type ScriptDelivery = 'inline' | 'script' | 'source' | 'content';

type CommandDetail =
  | {
      code: 'script-terraform-reference';
      references: string[];
      file: string;
      delivery: ScriptDelivery;
      path: string;
      consequence?: string;
    }
  | { code: 'script-syntax-error'; file: string; construct: string; consequence: string; manualFix: string }
  | { code: 'script-unquoted-value'; expression: string; hazard: string; isKnown: boolean }
  | {
      code: 'script-bash-syntax';
      constructs: string[];
      consequence: string;
      isDefinitelyDash: boolean;
      chosenBy: 'inline' | 'shebang' | 'no-shebang' | 'caller';
    }
  | { code: 'script-alias-ignored'; name: string; blocker: string }
  | { code: 'script-sudo-drops-variable'; variable: string; script: string }
  | { code: 'script-crlf'; file: string; consequence: string }
  | { code: 'script-encoding'; file: string; form: string; consequence: string }
  | { code: 'script-failure-hidden'; script: string; lastCommand: string }
  | { code: 'script-races-cloud-init'; manager: string; userData: SourceLocation; isInstalledByUserData?: boolean }
  | { code: 'script-wrong-package-manager'; program: string; family: string; expectedManager: string }
  | {
      code: 'script-waits-for-input';
      label: string;
      promptKind: CommandPrompt['kind'] | 'shell' | 'terminal' | 'debconf';
      replacement?: string;
      /** There is no terminal, so the prompt reads the end of input and the command aborts. */
      aborts?: true;
    }
  | { code: 'script-needs-root'; missingItem: 'sudo'; label: string; user: string; isRedirect: boolean }
  | { code: 'script-needs-root'; missingItem: 'sudoers-rule'; user: string }
  | { code: 'script-background-job-ends'; program: string; ignoresHangUp: boolean }
  | { code: 'script-reboots'; hasLaterSteps: boolean; isFromUserData?: boolean };

type FileDetail =
  | { code: 'script-text-as-path'; argument: string; call?: string; path?: string }
  | { code: 'script-source-missing'; path: string; isUploadedLater: true }
  | { code: 'script-not-executable'; path: string }
  | { code: 'script-empty-item'; argument: string; position: number }
  | {
      code: 'script-source-missing';
      argument: string;
      path: string;
      isOutsideConfiguration: boolean;
      moduleRelativePath?: string;
    }
  | { code: 'script-quoted-reference'; reference: string }
  | { code: 'upload-parent-missing'; destination: string; parent: string }
  | {
      code: 'upload-destination-unexpanded';
      destination: string;
      prefix: string;
      isRejected: boolean;
      /** Absent for the `destination` of a file upload. */
      argument?: 'script_path';
    }
  | { code: 'upload-destination-unwritable'; destination: string; user: string }
  | { code: 'upload-destination-folder'; destination: string; intendedPath: string; actualPath?: string };

export type ScriptIssueDetail = CommandDetail | FileDetail;

/** `isFatal` is set when the issue definitely fails the provisioner. */
export type ScriptIssue<Detail = ScriptIssueDetail> = Detail & { location: SourceLocation; isFatal: boolean };
export type ScriptCommandIssue = ScriptIssue<CommandDetail>;
export type ScriptFileIssue = ScriptIssue<FileDetail>;

/** A script that a provisioner runs, but that could not be analyzed. */
export interface UnreadScript {
  /** The name to use in messages. */
  name: string;
  cause: 'size' | 'syntax' | 'calls';
  location: SourceLocation;
}

/** The analysis of one connection's provisioners. Never contains script text. */
interface ScriptAnalysis {
  issues: ScriptIssue[];
  egressRequirements: EgressRequirement[];
  /** The package manager commands. Present only if the AMI does not determine the package manager. */
  packageUses?: PackageUse[];
  unreadScripts?: UnreadScript[];
  /** For each time the connection is opened, the changes that earlier provisioners made to the host. */
  priorChanges?: HostChanges[];
  /** The instance on which a provisioner waits for cloud-init to finish. */
  awaitedInstanceId?: ResourceId;
  /** Where user data or a provisioner installs Docker on the host, if its bridge keeps the default CIDR block. */
  dockerInstallLocation?: SourceLocation;
}

/** Keyed by target ID. */
export type ScriptEvidence = Record<string, ScriptAnalysis>;

/** The arguments of an `ssh` command as HCL expressions, for a fix. Each is absent if the script computes it. */
export interface SshDestination {
  target?: string;
  identity?: string;
  port?: string;
  jump?: string;
}

export type SshFlagProblem =
  'misspelled-option' | 'missing-value' | 'scp-port' | 'leading-space' | 'long-option' | 'unknown-flag';

export type LocalSshDetail =
  | { code: 'local-ssh-bad-flag'; flag: string; problem: SshFlagProblem; suggestion?: string; isFatal: boolean }
  | { code: 'local-ssh-sleep'; duration: string; side: 'local' | 'remote' }
  | { code: 'local-ssh-failure-lost'; program: string; through: 'pipeline' | 'substitution' }
  | { code: 'local-ssh-script-encoding'; form: string; consequence: string }
  | { code: 'external-side-effect'; action: string };

/** An issue in an `ssh` command that Terraform runs locally. */
export type LocalSshIssue = LocalSshDetail & {
  resource: ResourceId;
  runner: 'external' | 'local-exec';
  location: SourceLocation;
  destination: SshDestination;
};
