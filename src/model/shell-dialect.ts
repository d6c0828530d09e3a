import type { SourceLocation } from './network.ts';

/** `bash-as-sh` is /bin/sh on Amazon Linux and Red Hat. `unknown` is a /bin/sh that may be dash or bash. */
export type ShellDialect = 'dash' | 'bash' | 'bash-as-sh' | 'unknown';

/**
 * - `syntax-error`: the shell exits when it reads the line, even in a branch that is not taken.
 * - `stops`: the shell exits when it runs the line.
 * - `fails`: the command fails, and the script continues unless `set -e` is enabled.
 * - `misbehaves`: the command runs, but not as intended.
 */
export type ConstructEffect = 'syntax-error' | 'stops' | 'fails' | 'misbehaves';

export interface ShellConstruct {
  /** For example `<<<`, `source`, `${var.name}` or the name of an alias. Never contains a value from the script. */
  construct: string;
  effect: ConstructEffect;
  /** A clause that describes the shell's error or behavior, such as `dash says "source: not found"`. */
  consequence: string;
  /** How to fix an issue of kind `syntax`. */
  manualFix?: string;
  /** Only some versions of the shell reject the construct. */
  isVersionDependent?: true;
}

/** A construct that the script's shell does not support. Serializable, so it can be stored in evidence. */
export interface DialectIssue extends ShellConstruct {
  kind: 'bashism' | 'bad-substitution' | 'template' | 'syntax' | 'alias' | 'crlf' | 'encoding';
  /** The issue occurs on every run, with any version of the shell. */
  isCertain: boolean;
  /** The issue is certain, and makes the script exit with a nonzero status. */
  isFatal: boolean;
  line: number;
  location: SourceLocation;
}
