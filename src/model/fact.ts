import type { SettingOrigin } from './setting-origin.ts';

/** An input that the user can supply, so that a missing fact becomes known. */
export type MissingInput =
  /** A root module variable without a value. The plan never contains an ephemeral one. */
  | { kind: 'variable'; name: string; isEphemeral?: true }
  /** A module that is not installed. `command` installs it, if that is not `terraform init`. */
  | { kind: 'module'; name: string; command?: string }
  /** `offline`: `--offline` disabled the AWS lookups. `source`: the caller's IP. */
  | { kind: 'offline' | 'credentials' | 'region' | 'source' }
  /** A data source or an existing resource that sshwhy cannot read, but whose values are in a saved plan. */
  | { kind: 'plan'; name: string }
  | { kind: 'iam-action'; name: string }
  /** A file that exists or is required, but could not be read or parsed. */
  | { kind: 'file'; name: string }
  /** A script that exceeds a limit of the analysis. */
  | { kind: 'limit'; name: string };

/** A value that could not be determined, and the reason. */
export interface Missing {
  /** A clause that completes "unknown because …". */
  missing: string;
  /** The denied IAM action, if that is the reason. */
  iamAction?: string;
  /** The input that supplies the value. Without this and `iamAction`, it is opaque or known only after apply. */
  input?: MissingInput;
  /** The request is still in flight. Set only while a run is in progress. */
  pending?: true;
}

/** A known value, or the reason why it is missing. A value that is known not to exist is `null`. */
export type Fact<T> = T | Missing;

export const PENDING: Missing = { missing: 'the response has not arrived yet', pending: true };

export function createMissingFact(reason: string, input?: MissingInput): Missing {
  return input ? { missing: reason, input } : { missing: reason };
}

/** Returns the input that supplies `fact`, or `undefined` if the user cannot supply it. */
export function getMissingInput({ input, iamAction }: Missing): MissingInput | undefined {
  return input ?? (iamAction === undefined ? undefined : { kind: 'iam-action', name: iamAction });
}

export function isMissing(fact: unknown): fact is Missing {
  return typeof fact === 'object' && fact !== null && 'missing' in fact;
}

export function getKnownValue<T>(fact: Fact<T>): T | undefined {
  return isMissing(fact) ? undefined : fact;
}

/** Formats a missing fact as a clause to follow "because", adding the required IAM action if there is one. */
export function formatMissingReason({ missing: reason, iamAction }: Missing): string {
  return iamAction && !reason.includes(iamAction) ? `${reason} (it needs ${iamAction})` : reason;
}

/** The value of a setting, and where it came from. */
export interface Sourced<T> {
  value: T;
  origin: SettingOrigin;
}
