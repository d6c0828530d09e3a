import { existsSync } from 'node:fs';
import type { HistoryPeriod } from '../../model/history.ts';
import type { Snapshot } from '../../sources/snapshot/index.ts';
import { importOverwriteChecks, importSnapshotReader } from '../../sources/snapshot/index.ts';

/** The paths of `--save`, `--since` and `--snapshot`. */
export interface EvidencePaths {
  save?: string;
  since?: string;
  snapshot?: string;
}

export interface EvidenceFiles {
  /** The file to write the evidence to. */
  save?: string;
  /** The earlier evidence to compare with. */
  baseline?: Snapshot;
  /** The period whose CloudTrail events are listed, if `--since` names no file. */
  period?: HistoryPeriod;
}

/** Checks `save` and reads `since` before a run, so that a bad path fails early and `save` may replace `since`. */
export async function openEvidenceFiles({ save, since, snapshot }: EvidencePaths): Promise<EvidenceFiles> {
  if (save !== undefined) {
    const { checkOverwrite, checkSnapshotPreserved } = await importOverwriteChecks();
    if (snapshot !== undefined) await checkSnapshotPreserved(save, snapshot);
    await checkOverwrite(save);
  }
  if (since === undefined) return { save };
  const period = existsSync(since)
    ? undefined
    : (await import('./history-period.ts')).parseHistoryPeriod(since, Date.now());
  if (period) return { save, period };
  const { readSnapshot } = await importSnapshotReader();
  return { save, baseline: await readSnapshot(since) };
}
