import type { CloudInitRun } from './cloud-init.ts';

/** Facts parsed from an instance's console output. Omits the raw text, which can contain secrets. */
export interface ConsoleFacts {
  /** The `SHA256:…` fingerprints in the latest host key list. cloud-init prints the list only on the first boot. */
  hostKeys: string[];
  /** A complete list was parsed. Otherwise `hostKeys` is empty. */
  hasCompleteHostKeys: boolean;
  /** The latest table for each user. It is printed only on the first boot, so the keys may have changed since. */
  authorizedKeys: AuthorizedKeys[];
  /** The issues in the latest boot, except those from which the output shows a recovery. */
  issues: BootIssue[];
  /** `null` when cloud-init printed nothing in the latest boot. */
  cloudInit: CloudInitProgress | null;
  /** The output predates the latest start, so `issues` and `cloudInit` are empty. */
  isStale?: true;
}

export interface AuthorizedKeys {
  user: string;
  /** Absent when cloud-init reported that the user has no authorized keys. */
  file?: string;
  /** `SHA256:…`, as `ssh-keygen -l` prints them. */
  fingerprints: string[];
  /** `MD5:aa:bb:…` fingerprints, which cloud-init printed before version 20.1. */
  md5: string[];
  /** Every row was parsed. Otherwise an unlisted key may still be authorized. */
  isComplete: boolean;
}

export type BootIssue = {
  /** The console line, truncated and masked. */
  line: string;
} & (
  | { kind: 'emergency-mode'; isFromFstab: boolean; mounts: string[]; device?: string }
  | { kind: 'kernel-panic' }
  /** Describes the latest of `killCount` kills, which happened `uptimeMs` after boot. */
  | { kind: 'out-of-memory'; process: string; killCount: number; uptimeMs?: number }
  | { kind: 'sshd-failed' }
);

export type CloudInitStage = 'init-local' | 'init' | 'modules:config' | 'modules:final';
export type CloudInitProblem = 'invalid-yaml' | 'invalid-schema' | 'user-script-failed' | 'no-metadata';

export interface CloudInitProgress {
  version?: string;
  /** The latest stage that started. */
  stage?: CloudInitStage;
  /** cloud-init printed its final message, which it also does after a failure. */
  isFinished: boolean;
  problems: CloudInitProblem[];
  /** The first module that failed. */
  failure?: Pick<CloudInitRun, 'module' | 'script' | 'line'>;
}
