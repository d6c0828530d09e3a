import type { Command } from 'commander';
import type { EvidencePaths } from '../../actions/pipeline/evidence-files.ts';
import { openEvidenceFiles } from '../../actions/pipeline/evidence-files.ts';
import { openSnapshot, type SnapshotDiagnosisRequest } from '../../actions/snapshot.ts';
import type { DiagnosisSource } from '../../tui/diagnosis/use-checks.ts';
import { InputError } from '../../util/input-error.ts';
import type { OutputFlags } from '../flags.ts';
import { printReport } from '../output.ts';
import { canUseTui } from '../terminal.ts';

/**
 * The flags allowed with `--snapshot`. The others concern connecting to AWS or the host, or local keys and settings.
 */
const SNAPSHOT_FLAGS =
  'snapshot save since source user port region probe timeout json plain format failOn ignore'.split(' ');

export function rejectLiveFlags(command: Command, commandFlags: string[] = []): void {
  for (const option of command.options) {
    const name = option.attributeName();
    if ([...SNAPSHOT_FLAGS, ...commandFlags].includes(name) || command.getOptionValueSource(name) !== 'cli') continue;
    throw new InputError(
      'bad-usage',
      `${option.long} cannot be used with --snapshot, which makes no connection and reads no keys, profiles or ssh_config.`,
    );
  }
}

/** Evaluates the saved evidence at `path`. On a terminal it opens the TUI, where the user or source can be changed. */
export async function runSnapshot(
  path: string,
  request: SnapshotDiagnosisRequest,
  flags: OutputFlags & EvidencePaths,
): Promise<number> {
  const files = await openEvidenceFiles(flags);
  const { savedAt, diagnose } = await openSnapshot(path);
  const createSource = (member?: string): DiagnosisSource => ({
    name: member ?? path,
    collectedAt: savedAt,
    runCheck: ({ user = request.user, source = request.source }) =>
      diagnose({ ...request, user, source, member, ignore: flags.ignore }, member ? undefined : files),
  });
  let { report } = await diagnose({ ...request, ignore: flags.ignore }, files);
  if (canUseTui(flags)) {
    const { runTargetTui } = await import('../../tui/group/index.tsx');
    report = (await runTargetTui(createSource)).report ?? report;
  }
  if (process.stderr.isTTY) process.stderr.write(`Evidence collected at ${savedAt}\n`);
  return printReport(report, flags);
}
