import type { AdditionChange } from './addition.ts';

export interface UndoChange {
  kind: AdditionChange['kind'];
  /** The ID of the security group, network ACL or route table. */
  resource: string;
  /** Describes the change as it was applied. */
  summary: string;
  account: string;
  region: string;
}

export interface OutstandingFix {
  id: string;
  target: string;
  user: string;
  createdAt: string;
  /** `null` for a permanent fix. */
  expiresAt: string | null;
  changes: UndoChange[];
}

export interface UndoResult extends Pick<UndoChange, 'kind' | 'resource' | 'summary'> {
  outcome: 'removed' | 'absent' | 'shared' | 'changed' | 'failed';
  error?: string;
}

/** The output of `undo --json`: `fixes` or `expired` with `--list`, and otherwise `results`. */
export type UndoReport = { schemaVersion: number } & (
  | { fixes: OutstandingFix[]; warnings: string[] }
  | { expired: UndoChange[] }
  | { results: UndoResult[] }
);
