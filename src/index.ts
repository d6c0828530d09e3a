import { checkOptionConflicts } from './actions/diagnose/conflicts.ts';
import { DEFAULT_TIMEOUT_MS } from './model/defaults.ts';
import { INSPECTION_TIMEOUT_MS } from './model/host-inspection-failure.ts';
import { isValidPort } from './model/ports.ts';
import type { Report } from './model/report.ts';
import type { WireReport } from './model/wire/report.ts';
import { serializeReport } from './model/wire/serialize.ts';
import { InputError } from './util/input-error.ts';
import type { Question } from './util/prompt.ts';

export type {
  Assumption,
  CheckStatus,
  Checks,
  Context,
  ErrorReport,
  Finding,
  Fix,
  Ignored,
  Layer,
  RuleTable,
  Severity,
  Step,
  StepStatus,
  Symptom,
  Verdict,
} from './model/report.ts';
export type { WireReport as Report, WireTargetReport as TargetReport } from './model/wire/report.ts';
export { InputError };

/** Node's timers overflow above this value, and then fire immediately. */
const MAX_TIMEOUT_MS = 2 ** 31 - 1;

export interface CommonOptions {
  region?: string;
  profile?: string;
  /** The IP address, CIDR block or instance that connects. Default: detected. */
  source?: string;
  /** Codes of findings to report as notes, as with `--ignore`. */
  ignore?: string[];
  /** The timeout for the whole run. Default: 20,000. */
  timeoutMs?: number;
  /** The environment that all settings are read from, including the home directory. Default: `process.env`. */
  env?: Record<string, string | undefined>;
}

export interface DiagnoseOptions extends CommonOptions {
  /**
   * `[user@]` and an instance ID or ARN, a Name tag, an IP address, a DNS name, an ssh alias or a Terraform address.
   * An Auto Scaling group or a shared Name tag gives a report with `group`, and a target for each instance.
   */
  target: string;
  user?: string;
  /** Paths of private keys. Default: the agent and `~/.ssh`. */
  identities?: string[];
  port?: number;
  /** The SSH client to emulate. Default: `openssh`. */
  client?: 'openssh' | 'terraform';
  /** Comma-separated jump hosts, each `[user@]host[:port]`. */
  jump?: string;
  /** Connects through an EC2 Instance Connect Endpoint or Session Manager. */
  via?: 'eice' | 'ssm';
  /** Pushes an ephemeral key if the caller's keys are rejected. */
  instanceConnect?: boolean;
  /** Runs a read-only script as root on the instance, through Run Command. Adds 30,000 to the default `timeoutMs`. */
  inspectHost?: boolean;
  /** The text that the script of `--inspect-host --print` printed, to use instead of Run Command. */
  hostOutput?: string;
  /** The ssh_config to use, or `none`. Default: `~/.ssh/config`. */
  sshConfig?: string;
  /** The expected host key, as a public key or a `SHA256:` fingerprint. */
  hostKey?: string;
  /** With `client: 'terraform'`, the connection's `script_path`. */
  scriptPath?: string;
  /** If `false`, checks only the AWS configuration and does not connect to the target. */
  probe?: boolean;
  /** Paths of Ansible inventories. `target` is then a host, a group or a pattern. */
  inventory?: string | string[];
  /** The directory in which a Terraform address or an inventory is resolved. Default: the current directory. */
  dir?: string;
}

export interface DiagnoseHooks {
  signal?: AbortSignal;
  /** Responds to a prompt for a passphrase, an MFA code or a host key. If absent, there are no prompts. */
  ask?: (question: { text: string; secret: boolean }) => Promise<string>;
  /** Called with the partial report. Its verdict is not valid until the run ends. */
  onReport?: (report: WireReport) => void;
}

export interface PreflightOptions extends CommonOptions {
  /** A directory, a saved plan, plan JSON, or `-` for plan JSON on stdin. Default: the current directory. */
  path?: string;
  /** Further paths to check in the same report. */
  paths?: string[];
  /** Also searches a directory that has its own configuration. */
  recursive?: boolean;
  /** Globs of the paths not to check. */
  exclude?: string[];
  /** The configuration directory that a plan was created from. */
  config?: string;
  /** Terraform's `-var` (`name=value`) and `-var-file` (a path), in order: the last one wins. */
  variables?: { kind: 'var' | 'var-file'; text: string }[];
  /** Uses only the given files, without network access. */
  offline?: boolean;
  /** Also fails an instance that no provisioner connects to. */
  requireSsh?: boolean;
  /** Assumes that the apply runs on this machine, despite a cloud block or a remote backend. */
  localExecution?: boolean;
}

function resolveCommonOptions(
  options: CommonOptions,
  defaultTimeoutMs: number = DEFAULT_TIMEOUT_MS,
): Required<Pick<CommonOptions, 'timeoutMs' | 'env'>> {
  const { timeoutMs = defaultTimeoutMs, env = process.env } = options;
  if (!(timeoutMs > 0 && timeoutMs <= MAX_TIMEOUT_MS)) {
    throw new InputError(
      'bad-usage',
      `timeoutMs must be greater than 0 and at most ${MAX_TIMEOUT_MS}; received ${timeoutMs}.`,
    );
  }
  return { timeoutMs: Math.ceil(timeoutMs), env };
}

/**
 * Diagnoses SSH access to `options.target`. An SSH failure resolves to a report; only invalid input rejects, with an
 * `InputError`.
 */
export async function diagnose(options: DiagnoseOptions, hooks: DiagnoseHooks = {}): Promise<WireReport> {
  const { target, port = 22, identities = [], probe = true } = options;
  if (typeof target !== 'string') {
    throw new InputError('no-target', "Name a target, as in `diagnose({ target: 'i-0abc123def4567890' })`.");
  }
  if (!isValidPort(port)) {
    throw new InputError('bad-usage', `port must be an integer from 1 to 65535; received ${port}.`);
  }
  const inventory = typeof options.inventory === 'string' ? [options.inventory] : options.inventory;
  const defaultTimeoutMs = DEFAULT_TIMEOUT_MS + (options.inspectHost ? INSPECTION_TIMEOUT_MS : 0);
  const request = {
    ...options,
    ...resolveCommonOptions(options, defaultTimeoutMs),
    identities,
    probe,
    inventory,
    allowGroup: true,
  };
  checkOptionConflicts(request);
  const { diagnoseLive } = await import('./actions/diagnose/index.ts');
  const { signal, ask: askHook } = hooks;
  // `secret` is the released name of `isSecret`.
  const ask = askHook && (({ text, isSecret }: Question): Promise<string> => askHook({ text, secret: isSecret }));
  const onReport = hooks.onReport && ((report: Report): void => hooks.onReport?.(serializeReport(report)));
  const { report } = await diagnoseLive({ ...request, shouldReadHistory: true }, { signal, ask, onReport });
  return serializeReport(report);
}

/** Checks a Terraform or OpenTofu configuration before apply. Only invalid input rejects, with an `InputError`. */
export async function preflight(options: PreflightOptions = {}): Promise<WireReport> {
  const { path, variables = [], offline = false, requireSsh = false, localExecution = false } = options;
  const paths = [...(path === undefined ? [] : [path]), ...(options.paths ?? [])];
  const request = {
    ...options,
    ...resolveCommonOptions(options),
    paths: paths.length > 0 ? paths : ['.'],
    variables,
    offline,
    requireSsh,
    localExecution,
  };
  const action = await import('./actions/preflight/paths.ts');
  return serializeReport((await action.checkPaths(request)).report);
}
