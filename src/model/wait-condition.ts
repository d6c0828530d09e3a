import type { CloudInitRun } from './cloud-init.ts';

/** A condition that `wait` checks after login, and its latest state. */
export interface WaitCondition {
  kind: 'cloud-init' | 'command';
  /** `not-tried`, `unmet` and `unreadable` can still change. The other states are final. */
  state: 'not-tried' | 'unmet' | 'unreadable' | 'met' | 'degraded' | 'failed' | 'absent';
  /** A description of the state, such as "exited with 1" or "running". */
  detail: string;
  /** The tail of the remote output. Untrusted text. */
  output: string;
  run?: CloudInitRun;
}

export function isConditionMet({ state }: WaitCondition): boolean {
  return state === 'met' || state === 'degraded';
}

export function hasConditionFailed({ state }: WaitCondition): boolean {
  return state === 'failed' || state === 'absent';
}

/** One row of the timeline of `wait`. */
export interface WaitStatus {
  /** One word, such as `pending`, `timeout`, `refused`, `booting` or `ready`. */
  phase: string;
  detail: string;
}
