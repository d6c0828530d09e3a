import { stat } from 'node:fs/promises';
import type { Evidence } from '../../model/evidence.ts';
import type { Ec2Responses } from '../aws/index.ts';
import { readSnapshotDirectory } from './directory/index.ts';
import { decodeEvidence } from './format.ts';
import { createSnapshotReadError, readSnapshotText } from './json.ts';

export interface Snapshot {
  path: string;
  /** For a directory, `targets` is empty: `buildSnapshotTarget` creates them. */
  evidence: Evidence;
  /** The raw AWS responses, including tags. Present if and only if the snapshot is a directory. */
  responses?: Ec2Responses;
}

/** Reads saved evidence or a directory of AWS CLI JSON at `path`. Evaluate the result inside `wrapSnapshotErrors`. */
export async function readSnapshot(path: string): Promise<Snapshot> {
  const stats = await stat(path).catch((error) => {
    throw createSnapshotReadError(path, error);
  });
  if (stats.isDirectory()) return { path, ...(await readSnapshotDirectory(path)) };
  return { path, evidence: decodeEvidence(await readSnapshotText(path), path) };
}
