import type { CloudInitRun } from './cloud-init.ts';

export const DEFAULT_SCRIPT_PATH = '/tmp/terraform_%RAND%.sh';

export const DIRECTORY_ROLES = ['script', 'home', 'spare', 'root'] as const;
export const DIRECTORY_ISSUES = ['missing', 'unwritable', 'noexec', 'no-space', 'no-inodes'] as const;
export type DirectoryIssue = (typeof DIRECTORY_ISSUES)[number];

export interface GuestDirectory {
  /** `script` is the upload directory of Terraform's script; `spare` is an alternative to it. */
  role: (typeof DIRECTORY_ROLES)[number];
  path: string;
  issues: DirectoryIssue[];
}

/** The result of a read-only inspection of the guest. An absent field could not be determined. */
export interface GuestInspection {
  directories: GuestDirectory[];
  hasScp?: boolean;
  grantsPty?: boolean;
  /** The lowest `MaxAuthTries` in sshd's configuration, if one is set for all users. */
  maxAuthTries?: number;
  /** `PubkeyAuthOptions max-pk-ok`, if it is set for all users. */
  freeKeyQueries?: number;
  /** `password-or-no-rights`: sudo prompts all users for a password, and this user is in no admin group. */
  sudo?: 'free' | 'password' | 'password-or-no-rights' | 'tty';
  /** Names only. Includes `PATH` when a login shell adds nonstandard directories to it. */
  loginOnlyVariables?: string[];
  cloudInit?: CloudInitRun;
}

export type RemoteExecStep = 'upload' | 'chmod' | 'execute';

/** Terraform's remote-exec steps, run with a harmless script. */
export interface RemoteExec {
  /** With `%RAND%` filled in. */
  path: string;
  /** The completed steps. `error` is Terraform's message; `output` is any other output from the host. */
  steps: { step: RemoteExecStep; error?: string; output?: string }[];
  /** Why some or all of the steps were skipped. */
  skipped?: 'windows' | 'odd-path' | 'no-folder' | 'no-shell' | 'no-session';
  /** `script_path` is a directory or another user's file. It is not modified; a sibling path is used instead. */
  pathConflict?: string;
  /** Whether the host confirmed the script's removal. Set once the probe owns the path. */
  removed?: boolean;
}
