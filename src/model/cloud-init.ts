/** The status of cloud-init in the latest boot. Omits the raw logs, which can contain secrets. */
export interface CloudInitRun {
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

export function describeCloudInitStep({ stage, module, script }: CloudInitRun): string | undefined {
  if (script) return script === 'runcmd' ? script : `the script ${script}`;
  return module ? `the module ${module}` : stage && `the stage ${stage}`;
}

/** Describes the state of `run`, such as "failed in runcmd". */
export function describeCloudInitRun(run: CloudInitRun): string {
  const step = describeCloudInitStep(run);
  if (run.state === 'running') return step ? `running ${step}` : 'running';
  if (run.state === 'failed') return step ? `failed in ${step}` : 'failed';
  return run.state === 'degraded' ? 'done, with warnings' : run.state.replace('-', ' ');
}
