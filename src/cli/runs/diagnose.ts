import type { Command } from 'commander';
import { checkLive } from '../../actions/diagnose/live-check.ts';
import type { LiveRequest } from '../../actions/diagnose/request.ts';
import type { EvidencePaths } from '../../actions/pipeline/evidence-files.ts';
import { type EvidenceFiles, openEvidenceFiles } from '../../actions/pipeline/evidence-files.ts';
import { INSPECTION_TIMEOUT_MS } from '../../model/host-inspection-failure.ts';
import type { DiagnosisOutcome } from '../../tui/diagnosis/use-checks.ts';
import { InputError } from '../../util/input-error.ts';
import { findClosestName } from '../../util/spelling.ts';
import { EXIT_CODE } from '../exit-code.ts';
import type { LiveFlags, OutputFlags } from '../flags.ts';
import { runInterruptible } from '../interrupt.ts';
import { printReport } from '../output.ts';
import { deferOutputErrorExit } from '../streams.ts';
import { canUseTui, createTerminalPrompt } from '../terminal.ts';
import { buildLiveRequest } from './request.ts';

type OptionalTargetRequest = Omit<LiveRequest, 'target'> & { target?: string };

interface InspectionFlags {
  inspectHost?: boolean;
  print?: boolean;
  hostOutput?: string;
}

/** A typo may have one edit per this many letters: `prefligt` matches `preflight`, but `dev` does not match `demo`. */
const LETTERS_PER_EDIT = 4;
const NO_TARGET_MESSAGE = 'Name a target, as in `sshwhy i-0abc123def4567890`, or try `sshwhy demo` or `sshwhy --help`.';

/**
 * Suggests a command in `error` if `target` resembles one. A misspelled command is parsed as a target, whose lookup
 * then fails.
 */
function addCommandSuggestion(error: unknown, target: string | undefined, program: Command): unknown {
  const { name, editDistance } = findClosestName(
    target ?? '',
    program.commands.map((command) => command.name()),
  );
  const isTypo = error instanceof InputError && editDistance <= name.length / LETTERS_PER_EDIT;
  return isTypo ? new InputError(error.code, `${error.message} Did you mean \`sshwhy ${name}\`?`) : error;
}

/** Rejects a second operand, and a directory in place of a target. */
function checkOperands(program: Command): void {
  const [target = '', extraOperand] = program.args;
  if (extraOperand?.startsWith('-'))
    throw new InputError('bad-usage', `${extraOperand} follows --, so it is not read as a flag: remove the --.`);
  if (extraOperand !== undefined) {
    const error = new InputError('bad-usage', `Expected one target; received ${program.args.join(', ')}.`);
    throw addCommandSuggestion(error, target, program);
  }
  if (/^\.{1,2}(\/|$)/.test(target))
    throw new InputError('bad-usage', `${target} is a path, not a host. To check its files, use \`sshwhy preflight\`.`);
}

function importManualInspection(): Promise<typeof import('../../actions/diagnose/manual-inspection.ts')> {
  return import('../../actions/diagnose/manual-inspection.ts');
}

async function printHostScript(request: OptionalTargetRequest, flags: OutputFlags & EvidencePaths): Promise<number> {
  const { target } = request;
  if (target === undefined) throw new InputError('no-target', NO_TARGET_MESSAGE);
  if (flags.save ?? flags.since ?? flags.format)
    throw new InputError('bad-usage', '--print cannot be used with --save, --since or --format: it prints no report.');
  const { buildHostScript } = await importManualInspection();
  return runInterruptible(async (signal) => {
    process.stdout.write(await buildHostScript({ ...request, target }, { ask: createTerminalPrompt(), signal }));
    return EXIT_CODE.ok;
  });
}

export async function run(
  target: string | undefined,
  flags: LiveFlags & OutputFlags & EvidencePaths & InspectionFlags,
  command: Command,
): Promise<number> {
  checkOperands(command);
  if (flags.inventory && target === undefined)
    throw new InputError('no-target', '--inventory requires a host, a group or a pattern, such as all.');
  if (flags.print && !flags.inspectHost) throw new InputError('bad-usage', '--print requires --inspect-host.');
  if (flags.snapshot === undefined) {
    const { inspectHost, hostOutput: outputPath } = flags;
    const request: OptionalTargetRequest = { ...buildLiveRequest(flags), target, inspectHost };
    if (flags.print) return printHostScript(request, flags);
    if (outputPath !== undefined)
      request.hostOutput = await (await importManualInspection()).readHostOutput(outputPath);
    if (inspectHost && command.getOptionValueSource('timeout') === 'default')
      request.timeoutMs += INSPECTION_TIMEOUT_MS;
    return runDiagnosis({ ...request, allowGroup: true, shouldReadHistory: true }, flags).catch((error) => {
      throw addCommandSuggestion(error, target, command);
    });
  }
  const { rejectLiveFlags, runSnapshot } = await import('./snapshot.ts');
  rejectLiveFlags(command);
  return runSnapshot(flags.snapshot, { ...buildLiveRequest(flags), target }, flags);
}

/** Diagnoses in the TUI on a terminal, and otherwise prints the report. */
export async function runDiagnosis(
  request: OptionalTargetRequest,
  flags: OutputFlags & EvidencePaths,
): Promise<number> {
  const files = await openEvidenceFiles(flags);
  if (canUseTui(flags)) {
    const { report, sshStatus } = await runTui({ ...request, ignore: flags.ignore }, files);
    return sshStatus ?? (report ? printReport(report, flags) : EXIT_CODE.interrupted);
  }
  const { target } = request;
  if (target === undefined) throw new InputError('no-target', NO_TARGET_MESSAGE);
  return runInterruptible(async (signal) => {
    const liveRequest = { ...request, target, ignore: flags.ignore, startedAt: performance.timeOrigin };
    const { report } = await checkLive(liveRequest, { ask: createTerminalPrompt(), signal }, files);
    return printReport(report, flags);
  });
}

/** Opens the diagnosis of `request.target`, or the picker if there is none. */
async function runTui(request: OptionalTargetRequest, files: EvidenceFiles): Promise<DiagnosisOutcome> {
  const { target } = request;
  // The TUI reverts its temporary fixes even if the terminal hangs up.
  deferOutputErrorExit();
  if (target === undefined) return (await import('../../tui/picker/index.tsx')).runPickerTui(request, files);
  const { createLiveSource } = await import('../../tui/diagnosis/index.tsx');
  const { runTargetTui } = await import('../../tui/group/index.tsx');
  // --save and --since apply to the whole group, not to an opened row.
  return runTargetTui((member) => createLiveSource({ ...request, target, member }, member ? undefined : files));
}
