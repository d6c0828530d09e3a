import type { InventoryHost } from '../../model/ansible-host.ts';
import type { Evidence } from '../../model/evidence.ts';
import type { VariableFlag } from '../../model/preflight.ts';
import type { PastFailure } from '../../model/telemetry.ts';
import type { AwsSession, AwsSessionOptions, FoundInstance } from '../../sources/aws/index.ts';
import type { AfterLogin, ClientRequest, Transport } from '../../sources/ssh/index.ts';
import type { TimeoutOptions } from '../../util/deadline.ts';
import type { Prompter } from '../../util/prompt.ts';
import type { HistoryCollector } from './history.ts';
import type { SharedRun } from './shared-run.ts';

/** The target and options of a live diagnosis. */
export interface LiveRequest extends ClientRequest, TimeoutOptions {
  region?: string;
  profile?: string;
  /** The origins of `region` and `profile`, if they did not come from flags. */
  origins?: AwsSessionOptions['origins'];
  /** Private keys given as text instead of paths. */
  identityTexts?: { label: string; text: string }[];
  source?: string;
  /** Allows pushing an ephemeral key when the caller's own keys are rejected. */
  instanceConnect?: boolean;
  /** Runs the read-only inspection script on the instance through Run Command, after the connection attempt. */
  inspectHost?: boolean;
  /** The output of that script, if the user ran it. */
  hostOutput?: string;
  /** The expected host key, as a public key or a `SHA256:` fingerprint. */
  hostKey?: string;
  /** The remote path to which `--client terraform` uploads its script. */
  scriptPath?: string;
  /** Codes of findings to report as notes. */
  ignore?: string[];
  /** If set, the only hosts that may be connected to besides the account's instances and ssh_config's jump hosts. */
  allowedHosts?: string[];
  probe: boolean;
  /** The logged timeout to search the flow log for. */
  pastFailure?: PastFailure;
  /** Searches CloudTrail for the change that caused a blocker. */
  shouldReadHistory?: boolean;
  /** Accepts an Auto Scaling group or a shared Name tag as `target`. Otherwise several matches are an error. */
  allowGroup?: boolean;
  /** The hosts that `target` stands for. They are run instead of this request, within its `timeoutMs`. */
  group?: TargetGroup;
  /** Reports only the member with this label, as a single target, if `target` is a group. */
  member?: string;
  /** The one instance to check, of those that `target` names. */
  memberInstance?: { id: string; region?: string };
  /** Makes one connection to each hop without retries, for a caller that has its own backoff. */
  singleAttempt?: boolean;
  /**
   * The run selects a connection for `ssh`. `identities` and `instanceConnect` then apply to jump hosts too, and the
   * alternative paths are collected whenever the host does not respond.
   */
  isForConnect?: boolean;
  /** Ansible inventory sources. `target` is then a host pattern. */
  inventory?: string[];
  /** The host of `inventory` that this request was derived from. */
  inventoryHost?: InventoryHost;
  /** The directory in which a Terraform address or an inventory is resolved. Default: the working directory. */
  dir?: string;
  /** The input variables of that directory's configuration. */
  variables?: VariableFlag[];
  declared?: ClientRequest['declared'] & Pick<AwsSessionOptions, 'roles'>;
}

/** Several requests that give one report, with a row for each. */
export interface TargetGroup {
  name: string;
  members: MemberRequest[];
}

export interface MemberRequest {
  /** The ID of the member's row. Unique within the group. */
  label: string;
  request: LiveRequest;
  hooks?: Pick<LiveHooks, 'afterLogin' | 'foundInstance'>;
  /** Adds facts to the member's collected evidence. */
  annotate?: (evidence: Evidence) => Evidence;
}

export interface HopConnectionInfo {
  /** The hop's name, if it is a jump host. */
  jumpHost?: string;
  /** Whether a jump host makes the connection. */
  isRelayed: boolean;
}

export interface LiveHooks {
  signal?: AbortSignal;
  /** The state to share with the run's other targets. Its prompter replaces `ask`. */
  shared?: SharedRun;
  /** Returns a session that outlives the run, to use instead of a new one. `shared` takes precedence. */
  getAwsSession?: () => Promise<AwsSession>;
  /** Treats an Auto Scaling group with one instance as a group, because more may be launched during the run. */
  isGroupWatched?: boolean;
  /** Reads CloudTrail for each hop. Whoever closes the run's AWS session calls its `finish` first. */
  history?: HistoryCollector;
  /** Collects only the evidence of the jump hosts. */
  shouldSkipTarget?: boolean;
  /** The result of the target's lookup, if a group's lookup has already returned it. */
  foundInstance?: FoundInstance;
  /** Called with the partial evidence after each update. */
  onProgress?: (evidence: Evidence) => void;
  /** Prompts the user. Absent in a non-interactive run. */
  ask?: Prompter;
  /** Returns a wrapper for the transport of `hop`, so that `wait` can retry the connection within one attempt. */
  createTransportWrapper?: (hop: HopConnectionInfo) => (transport: Transport) => Transport;
  /** Runs on the target's connection, never a jump host's. */
  afterLogin?: AfterLogin;
  /**
   * Evidence from a previous run of the same request. Its instances, network and source are reused instead of queried
   * again.
   */
  previousEvidence?: Evidence;
  /** Skips the console output, so that a run with `previousEvidence` makes no AWS calls. */
  shouldSkipConsole?: boolean;
}
