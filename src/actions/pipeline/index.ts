// The one path from evidence to a report that may be shown: evaluate, save, compare, mask, ignore, truncate.
import type { Evidence } from '../../model/evidence.ts';
import type { FixReportKeys } from '../../model/fix-plan.ts';
import type { MaskedReport } from '../../model/masked-report.ts';
import type { Report } from '../../model/report.ts';
import { wrapSnapshotErrors } from '../../sources/snapshot/index.ts';
import { InputError } from '../../util/input-error.ts';
import { evaluateRedactedEvidence } from './evaluate.ts';
import type { EvidenceFiles } from './evidence-files.ts';
import { finishReport, type IgnoreOptions, maskReport, type Secrets } from './mask.ts';

export interface PipelineInput {
  evidence: Evidence;
  secrets: Secrets;
  /** The snapshot that `evidence` was read from. An exception in a rule is then reported as an error in that file. */
  snapshotPath?: string;
  /** Adds what only the action knows to the report, before it is masked. */
  amend?: (report: Report) => Report;
}

export interface Diagnosis {
  report: MaskedReport;
  /** Not masked: for decisions, never for display. */
  evidence: Evidence;
  /** Writes the masked evidence to `file`. */
  save(file: string): Promise<Evidence>;
}

export interface ExtendableDiagnosis extends Diagnosis {
  /** Returns the report with `keys` added, and masked like the rest of it. */
  extendReport(keys: FixReportKeys): Promise<MaskedReport>;
}

function evaluateInput({ evidence, secrets, snapshotPath }: PipelineInput): Report {
  const evaluate = (): Report => evaluateRedactedEvidence(evidence, secrets);
  return snapshotPath === undefined ? evaluate() : wrapSnapshotErrors(snapshotPath, evaluate);
}

/** Returns the report of a run in progress, without the stages that its options add. */
export function previewReport(input: PipelineInput): MaskedReport {
  return maskReport(evaluateInput(input), input.secrets);
}

/** Turns `input` into the final report. A failure to write `options.save` is returned in `report.error`. */
export async function runPipeline(
  input: PipelineInput,
  options: IgnoreOptions & EvidenceFiles,
): Promise<ExtendableDiagnosis> {
  const { evidence, secrets, amend } = input;
  const save: Diagnosis['save'] = async (file) => (await import('./save.ts')).saveEvidence(file, evidence, secrets);
  let report = evaluateInput(input);
  try {
    const savedEvidence = options.save === undefined ? evidence : await save(options.save);
    // The report must be the one that the saved file reproduces.
    if (savedEvidence !== evidence) report = evaluateInput({ ...input, evidence: savedEvidence });
  } catch (error) {
    if (!(error instanceof InputError)) throw error;
    report = { ...report, error: { code: error.code, message: error.message } };
  }
  if (options.baseline) {
    const { compareWithBaseline } = await import('./compare.ts');
    report = compareWithBaseline(report, evidence, options.baseline);
  }
  const extendReport: ExtendableDiagnosis['extendReport'] = (keys) =>
    finishReport({ ...(amend?.(report) ?? report), ...keys }, secrets, options);
  return { report: await extendReport({}), evidence, save, extendReport };
}
