import { createOverrideNote } from '../engine/overrides.ts';
import type { Report } from '../model/report.ts';
import {
  buildReplayEvidence,
  readSnapshot,
  type SnapshotRequest,
  wrapSnapshotErrors,
} from '../sources/snapshot/index.ts';
import { formatTime } from '../util/text.ts';
import type { EvidenceFiles } from './pipeline/evidence-files.ts';
import { applyHistoryPeriod } from './pipeline/history-period.ts';
import { type ExtendableDiagnosis, runPipeline } from './pipeline/index.ts';
import type { IgnoreOptions } from './pipeline/mask.ts';

export type SnapshotDiagnosisRequest = SnapshotRequest & IgnoreOptions;

interface SnapshotOptions extends EvidenceFiles {
  /** Omits the note that lists the saved facts that the request overrides, as a scan's report does. */
  omitOverrideNote?: boolean;
}

export interface OpenSnapshot {
  /** When the evidence was collected, formatted for display. */
  savedAt: string;
  /** Evaluates the evidence with the target, user, port and source of `request`. Opens no socket. */
  diagnose(request: SnapshotDiagnosisRequest, options?: SnapshotOptions): Promise<ExtendableDiagnosis>;
}

/** Reads the saved evidence or the directory of AWS CLI output at `path`. */
export async function openSnapshot(path: string): Promise<OpenSnapshot> {
  const snapshot = await readSnapshot(path);
  const diagnose: OpenSnapshot['diagnose'] = async (request, { omitOverrideNote, ...files } = {}) => {
    const { evidence: savedEvidence, overrides } = wrapSnapshotErrors(path, () =>
      buildReplayEvidence(snapshot, request),
    );
    const evidence = files.period ? applyHistoryPeriod(savedEvidence, files.period) : savedEvidence;
    const amend = (report: Report): Report => {
      const target = report.targets.at(-1);
      if (!target || overrides.length === 0 || omitOverrideNote) return report;
      return { ...report, findings: [...report.findings, createOverrideNote(target.id, overrides)] };
    };
    return runPipeline({ evidence, secrets: {}, snapshotPath: path, amend }, { ...files, ignore: request.ignore });
  };
  return { savedAt: formatTime(snapshot.evidence.collectedAt), diagnose };
}
