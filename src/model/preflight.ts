import type { Environment } from '../util/environment.ts';
import type { AssignmentEditor } from './assignment.ts';
import type { Evidence } from './evidence.ts';
import type { IgnoreComment } from './ignore.ts';
import type { SourceLocation } from './network.ts';

/** One `--var` or `--var-file`. */
export interface VariableFlag {
  kind: 'var' | 'var-file';
  text: string;
  /** Set if several configurations share a `--var`. One that does not declare it calls this instead of failing. */
  onUndeclared?: () => void;
}

/** Which configuration to read, and with which values. */
export interface ConfigurationRequest {
  /** A directory, a saved plan, plan JSON, or `-` for plan JSON on stdin. */
  path: string;
  /** The configuration directory of a plan. */
  config?: string;
  /** In the order given, since the last one wins. */
  variables: VariableFlag[];
  env: Environment;
}

export interface PreflightRequest extends ConfigurationRequest {
  offline: boolean;
  requireSsh: boolean;
  /** The apply runs on this machine, regardless of the backend. */
  localExecution: boolean;
  source?: string;
  region?: string;
  profile?: string;
  timeoutMs: number;
  /** Codes of findings to show as notes on the screen. */
  ignore?: string[];
}

/** A `preflight` of one or more paths, each of which may contain several configurations. */
export interface PreflightRunRequest extends Omit<PreflightRequest, 'path'> {
  paths: string[];
  /** Also searches a directory that has its own configuration. */
  recursive?: boolean;
  /** Globs of the paths not to check. */
  exclude?: string[];
  /** Called before each of several configurations is checked. `index` starts at 0. */
  onProgress?: (progress: { path: string; index: number; count: number }) => void;
}

/** A block header or an argument, without any value that could be a secret. */
export interface OutlineRow {
  location: SourceLocation;
  lastLine: number;
  depth: number;
  text: string;
}

/** The evidence for one selection of the values that are each one of a known set, such as a random subnet. */
interface CandidateEvidence {
  evidence: Evidence;
  /** A clause that completes "when …" for each selected value. */
  conditions: string[];
}

/** What a tool's adapter collects from a configuration. Unlike `evidence`, it is not safe to save. */
export interface PreflightCollection {
  evidence: Evidence;
  /** The evidence for each selection, if there are several. The first is `evidence`. */
  candidates?: CandidateEvidence[];
  /** `candidates` includes each candidate of each value, but not each combination. */
  hasUncheckedCombinations?: boolean;
  ignoreComments: IgnoreComment[];
  /** The strings to mask in every output. */
  secrets: string[];
  /** The secrets that are entirely sensitive, so their fragments are masked too. */
  sensitiveValues?: ReadonlySet<string>;
  /** The IP address that `evidence` uses in place of the caller's when that is unknown. */
  placeholderIp?: string;
  createEdit?: AssignmentEditor;
  /** Lists the unmasked outline of `files`, ordered by line. */
  getOutline(files: ReadonlySet<string>): OutlineRow[];
}
