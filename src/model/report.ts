import type { SourceLocation } from './network.ts';
import type { ConnectionAttempt } from './probe.ts';
import type { TextEdit } from './text-edit.ts';

export const SCHEMA_VERSION = 1;

/** The layers of a connection, in the order that it passes through them. */
export const LAYERS = [
  'terraform',
  'local',
  'aws',
  'instance',
  'address',
  'route',
  'nacl',
  'security-group',
  'tcp',
  'handshake',
  'host-key',
  'auth',
  'shell',
  'user-data',
  'script',
] as const;

export type Layer = (typeof LAYERS)[number];

/** The layers whose rules forward or drop a packet. */
export const FILTER_LAYERS: Layer[] = ['route', 'nacl', 'security-group'];
/** The layers of the network path to an instance. */
export const PATH_LAYERS: Layer[] = ['address', ...FILTER_LAYERS];
/** The layers that AWS's configuration determines, regardless of the progress of the boot and of the key. */
export const AWS_LAYERS: Layer[] = ['instance', ...PATH_LAYERS];
export type Verdict = 'ok' | 'fail' | 'unknown';
export type Severity = 'error' | 'warning' | 'note';

export type Symptom =
  | 'connected'
  | 'timeout'
  | 'refused'
  | 'unreachable'
  | 'dns'
  | 'no-banner'
  | 'handshake'
  | 'host-key'
  | 'auth'
  | 'shell';

export interface Report {
  schemaVersion: typeof SCHEMA_VERSION;
  verdict: Verdict;
  summary: string;
  /** In `scan`: the regions that were listed. For a group: the regions of its instances. */
  scanned?: { region: string; profile?: string }[];
  /** The target's name, if it names several hosts. `targets` then has one entry for each, and no jump hosts. */
  group?: string;
  /** In a `preflight` that searched a directory or checked several configurations: the result of each. */
  configurations?: { path: string; verdict: Verdict; summary: string }[];
  targets: TargetReport[];
  /** Root cause first. */
  findings: Finding[];
  /** What the verdict relies on, but could not be checked. An assumption never changes the verdict. */
  assumptions: Assumption[];
  /** The evaluation finished, but a later step such as `--save` failed. The exit code is 2. */
  error?: ErrorReport['error'];
}

/** An opaque fact, such as the accounts in an unidentified AMI, that is assumed not to prevent the connection. */
export interface Assumption {
  code: string;
  message: string;
  /** Absent if the assumption applies to the whole report. */
  target?: string;
  otherTargets?: string[];
  location?: SourceLocation;
}

/**
 * `assumed`: checked, except for an entry in `assumptions`. `incomplete`: a fact that decides the verdict is missing.
 * `not-checked`: the command does not check this, or had nothing to check it with.
 */
export type CheckStatus = 'checked' | 'assumed' | 'incomplete' | 'not-checked';

/** What was checked for a target. A check that found a blocker is `checked` too. */
export interface Checks {
  network: CheckStatus;
  login: CheckStatus;
  /** The user data and the provisioners' scripts. */
  scripts: CheckStatus;
}

export interface TargetReport {
  id: string;
  verdict: Verdict;
  checks: Checks;
  symptom: Symptom | null;
  /** The instance's Name tag. */
  name?: string;
  context: Context;
  path: Step[];
  attempts: ConnectionAttempt[];
}

/** A setting and its origin, such as "--region" or "AWS_REGION". */
export interface Setting {
  value: string;
  origin: string;
}

/** The effective settings of a connection. */
export type Context = Partial<
  Record<
    | 'account'
    | 'region'
    | 'profile'
    | 'credentials'
    | 'host'
    | 'port'
    | 'user'
    | 'key'
    | 'source'
    | 'resource'
    | 'dialled'
    | 'bastion',
    Setting
  >
>;

export type StepStatus = 'pass' | 'fail' | 'warn' | 'unknown' | 'skipped' | 'pending';

/** One row of the path from the caller to a shell. Its findings are those of the same target and layer. */
export interface Step {
  layer: Layer;
  title: string;
  status: StepStatus;
  summary: string;
  tables?: RuleTable[];
}

/** The evidence behind a step, such as an ACL's rules. */
export interface RuleTable {
  title: string;
  /** The code of the finding that the table is evidence for. */
  findingCode?: string;
  rows: { cells: string[]; deciding?: boolean }[];
}

export interface Finding {
  code: string;
  severity: Severity;
  layer: Layer;
  target: string;
  /** The other targets that the finding applies to, in `preflight` and `scan`. */
  otherTargets?: string[];
  /** In `scan`: a heading with the number of affected instances and their common cause. */
  cause?: string;
  resource?: string;
  message: string;
  /** The finding reports a missing fact that the verdict depends on. Unless there is an error, it is `unknown`. */
  undecided?: true;
  /** The direct path is blocked because the instance is private by design. Only the first such finding has a fix. */
  byDesign?: true;
  location?: SourceLocation;
  /** In `preflight`: the block header or argument at `location`, without any value that could be a secret. */
  excerpt?: string;
  fix?: Fix;
  /** The `sshwhy --inspect-host` command that decides between the finding's possible causes. */
  inspectCommand?: string;
  /** The `sshwhy connect` command that takes the open path which the finding reports. */
  connectCommand?: string;
  /** Set on a finding that was ignored, which makes it a note. */
  ignored?: Ignored;
}

export interface Ignored {
  /** `--ignore`, or a `sshwhy:ignore` comment. */
  by: 'flag' | 'comment';
  /** The original severity. */
  was: Severity | 'undecided';
}

export interface Fix {
  summary: string;
  commands: string[];
  /** The commands that revert `commands`, in the same shell. Absent if a change has no exact inverse. */
  undoCommands?: string[];
  /** The `sshwhy fix` command that applies this fix, confined to the source address. */
  applyCommand?: string;
  terraform?: string;
  /** In `preflight`: the whole fix as edits of the configuration's files. Line numbers are those before any edit. */
  edits?: TextEdit[];
  /** The SSH user to log in as, if the fix is to use another one. */
  user?: string;
  /** Checked by simulation: with the fix applied to a copy of the evidence, the finding no longer occurs. */
  verified: boolean;
  /** The other resources that the change affects. */
  impact?: string;
}

export interface ErrorReport {
  schemaVersion: typeof SCHEMA_VERSION;
  error: { code: string; message: string };
}
