import { basename } from 'node:path';
import { setImmediate, setTimeout as sleep } from 'node:timers/promises';
import type { Command } from 'commander';
import {
  type AppliedFix,
  applyFix,
  type FixPlan,
  planFix,
  planSnapshotFix,
  verifyFix,
} from '../../actions/fix/index.ts';
import { type EvidencePaths, openEvidenceFiles } from '../../actions/pipeline/evidence-files.ts';
import type { MaskedReport } from '../../model/masked-report.ts';
import { renderPlanText } from '../../reporters/fix-plan.ts';
import { getSignalExitCode } from '../../util/exit-cleanup.ts';
import { FATAL_SIGNALS, runAttached } from '../../util/foreground.ts';
import { InputError } from '../../util/input-error.ts';
import { isYes, type Prompter, type Question } from '../../util/prompt.ts';
import { withRunCaches } from '../../util/run-cache.ts';
import { formatTime, getErrorMessage } from '../../util/text.ts';
import { EXIT_CODE, getExitCode } from '../exit-code.ts';
import type { LiveFlags, OutputFlags } from '../flags.ts';
import { runInterruptible } from '../interrupt.ts';
import { printReport } from '../output.ts';
import { deferOutputErrorExit, printErrorLine } from '../streams.ts';
import { createTerminalPrompt } from '../terminal.ts';
import { buildLiveRequest } from './request.ts';

interface FixFlags extends LiveFlags, OutputFlags, EvidencePaths {
  yes?: boolean;
  dryRun?: boolean;
  for?: number;
}

/** A timer stops while the machine sleeps, so a hold compares the system clock at this interval. */
const CLOCK_POLL_MS = 1000;
const SHELL_EXIT_CODE = { notExecutable: 126, notFound: 127, brokenPipe: 141 } as const;
const TERRAFORM_COMMAND = /^(terraform|tofu|terragrunt)(\.exe)?$/;

const CONSENT_ERROR = {
  code: 'confirmation-required',
  message: 'Nothing was changed: there is no terminal to confirm the plan on. Pass --yes to apply it.',
};

/** The reason of an abort, which a failed rollback quotes. */
class InterruptError extends Error {
  readonly exitCode: number;

  constructor(cause: string, exitCode: number) {
    super(`Interrupted by ${cause}.`);
    this.exitCode = exitCode;
  }
}

function checkFixUsage(commandLine: string[], flags: FixFlags, command: Command): void {
  const reject = (message: string): never => {
    throw new InputError('bad-usage', message);
  };
  if (flags.snapshot !== undefined && !flags.dryRun) reject('--snapshot requires --dry-run: it may be out of date.');
  if (commandLine.length === 0) return;
  const programArguments = (command.parent as Command & { rawArgs: string[] }).rawArgs;
  if (!programArguments.slice(0, -commandLine.length).includes('--'))
    reject('fix takes one target. Put -- before a command, as in `sshwhy fix web-1 -- terraform apply`.');
  if (commandLine[0] === '') reject('The command is empty.');
  if ((flags.format ?? 'text') !== 'text' && !flags.dryRun)
    reject(`--format ${flags.format} cannot be used with a command, whose output is the only content of stdout.`);
}

function getTextOptions(stream: NodeJS.WriteStream): { color: boolean; width?: number } {
  return { color: stream.isTTY === true && stream.hasColors(), width: stream.columns || undefined };
}

function printPlan(report: MaskedReport, stream: NodeJS.WriteStream): void {
  stream.write(`${renderPlanText(report, getTextOptions(stream))}\n`);
}

/** Prints a run that changes nothing: its plan, and its report unless a text plan makes that redundant. */
async function printUnchangedRun(report: MaskedReport, flags: FixFlags): Promise<number> {
  const isText = (flags.format ?? 'text') === 'text';
  if (flags.format !== 'json') printPlan(report, isText ? process.stdout : process.stderr);
  if (!isText || report.plan?.status !== 'planned') return printReport(report, flags);
  if (!report.error) return getExitCode(report, flags.failOn);
  printErrorLine(report.error.message);
  return EXIT_CODE.unusable;
}

/** Prints `report` on stderr, because stdout belongs to the command. A passing report takes one line. */
async function printCommandReport(report: MaskedReport, { plain, verbose }: FixFlags): Promise<void> {
  if (report.error) printErrorLine(report.error.message);
  if (report.verdict === 'ok' && !verbose) return printErrorLine(report.summary);
  const { renderText } = await import('../../reporters/text.ts');
  const text = renderText(report, { ...getTextOptions(process.stderr), plain, verbose });
  process.stderr.write(`${text.trimEnd()}\n\n`);
}

function warnAboutTerraformCommand({ plan }: MaskedReport, [executable = '']: string[]): void {
  if (!TERRAFORM_COMMAND.test(basename(executable))) return;
  for (const [resource, changes] of Map.groupBy(plan?.changes ?? [], (change) => change.resource)) {
    const outcomes = changes.flatMap(({ owner }) => (owner?.tool === 'terraform' ? [owner.nextRun] : []));
    if (outcomes.every((outcome) => outcome === 'keeps')) continue;
    const condition = outcomes.includes('removes') ? 'applies that configuration' : 'applies inline rules or routes';
    printErrorLine(
      `Warning: if this command ${condition}, it removes the change to ${resource} mid-run, possibly before its provisioners connect. Separate rule and route resources avoid that.`,
    );
  }
}

async function runCommand([executable = '', ...args]: string[]): Promise<number> {
  try {
    return await runAttached(executable, args, process.env);
  } catch (error) {
    const { code } = error as NodeJS.ErrnoException;
    printErrorLine(`Cannot run ${executable}: ${code === 'ENOENT' ? 'command not found' : code}.`);
    return code === 'ENOENT' ? SHELL_EXIT_CODE.notFound : SHELL_EXIT_CODE.notExecutable;
  }
}

async function waitUntil(time: number, signal: AbortSignal): Promise<void> {
  while (!signal.aborted && Date.now() < time)
    await sleep(Math.min(CLOCK_POLL_MS, time - Date.now()), undefined, { signal }).catch(() => undefined);
}

interface ExitGuard extends Disposable {
  /** Aborts on the first signal or failed write to stdout. Its reason is an `InterruptError`. */
  signal: AbortSignal;
}

/** Keeps signals, however many, and stdout errors from ending the process while it has changes to revert. */
function createExitGuard(): ExitGuard {
  const controller = new AbortController();
  const handleSignal = (name: NodeJS.Signals): void =>
    controller.abort(new InterruptError(name, getSignalExitCode(name)));
  const handleOutputError = ({ code }: NodeJS.ErrnoException): void =>
    controller.abort(
      new InterruptError(`${code} on stdout`, code === 'EPIPE' ? SHELL_EXIT_CODE.brokenPipe : EXIT_CODE.unusable),
    );
  deferOutputErrorExit();
  for (const name of FATAL_SIGNALS) process.on(name, handleSignal);
  process.stdout.on('error', handleOutputError);
  return {
    signal: controller.signal,
    [Symbol.dispose]: () => {
      for (const name of FATAL_SIGNALS) process.off(name, handleSignal);
      process.stdout.off('error', handleOutputError);
    },
  };
}

/** Treats Ctrl-C as an empty response, because the guard keeps it from ending the process. */
async function askUntilInterrupted(ask: Prompter, question: Question): Promise<string> {
  const { promise: interruption, resolve } = Promise.withResolvers<string>();
  const handleInterrupt = (): void => resolve('');
  for (const name of FATAL_SIGNALS) process.on(name, handleInterrupt);
  try {
    return await Promise.race([ask(question), interruption]);
  } finally {
    for (const name of FATAL_SIGNALS) process.off(name, handleInterrupt);
  }
}

function printRevertFailure({ id }: AppliedFix, cause: string): void {
  printErrorLine(`ERROR: ${id} was NOT reverted, and its access may still be open. ${cause}`);
  printErrorLine(`Run \`sshwhy undo ${id}\` with valid credentials.`);
}

/** Reverts `fix`, and returns whether that succeeded. */
async function revertFix(fix: AppliedFix): Promise<boolean> {
  try {
    for (const message of await fix.revert()) printErrorLine(message);
    return true;
  } catch (error) {
    printRevertFailure(fix, getErrorMessage(error));
    return false;
  }
}

/** Diagnoses again and keeps `fix` for the command or until it expires. Returns the exit code. */
async function holdFix(
  plan: FixPlan,
  fix: AppliedFix | undefined,
  commandLine: string[],
  flags: FixFlags,
  signal: AbortSignal,
): Promise<number> {
  const report = await verifyFix(plan, fix, { ask: createTerminalPrompt(), signal });
  if (commandLine.length > 0) {
    await printCommandReport(report, flags);
    signal.throwIfAborted();
    return runCommand(commandLine);
  }
  const exitCode = await printReport(report, flags);
  // A failed write is reported a tick after its callback.
  await setImmediate();
  // A stdout error other than a closed pipe means that the report was lost.
  if (fix?.expiresAt === undefined)
    return signal.reason?.exitCode === EXIT_CODE.unusable ? EXIT_CODE.unusable : exitCode;
  printErrorLine(
    `Keeping ${fix.id} until ${formatTime(fix.expiresAt)}. Connect from another terminal. Press Ctrl-C to revert it now.`,
  );
  await waitUntil(fix.expiresAt, signal);
  signal.throwIfAborted();
  return exitCode;
}

/** Returns the exit code of an interruption, and throws any other `error`. */
function getInterruptExitCode(error: unknown, signal: AbortSignal): number {
  if (error instanceof InputError || !signal.aborted) throw error;
  return (signal.reason as InterruptError).exitCode;
}

async function applyAndHold(plan: FixPlan, commandLine: string[], flags: FixFlags): Promise<number> {
  using guard = createExitGuard();
  const { signal } = guard;
  const hasCommand = commandLine.length > 0;
  const terminalPrompt = createTerminalPrompt();
  let isHolding = false;
  // A renewal must not read an MFA code from a terminal that the command is using.
  const ask: Prompter | undefined =
    terminalPrompt && (async (question) => (isHolding ? '' : askUntilInterrupted(terminalPrompt, question)));
  let fix: AppliedFix | undefined;
  try {
    const hooks = { ask, signal, onWarning: printErrorLine };
    fix = await applyFix(plan, { ...hooks, durationMs: flags.for, isRenewed: hasCommand });
  } catch (error) {
    return getInterruptExitCode(error, signal);
  }
  const temporaryFix = fix?.expiresAt === undefined ? undefined : fix;
  if (fix)
    printErrorLine(`Applied ${fix.id}${temporaryFix ? ' temporarily.' : `. To revert it: sshwhy undo ${fix.id}`}`);
  // Covers an exit that skips the revert, as after an uncaught exception.
  const handleExit = (): void => {
    if (temporaryFix) printRevertFailure(temporaryFix, 'sshwhy exited early.');
    process.exitCode ||= EXIT_CODE.unusable;
  };
  process.on('exit', handleExit);
  isHolding = true;
  const [result] = await Promise.allSettled([holdFix(plan, fix, commandLine, flags, signal)]);
  isHolding = false;
  const isReverted = !temporaryFix || (await revertFix(temporaryFix));
  process.off('exit', handleExit);
  const exitCode = result.status === 'fulfilled' ? result.value : getInterruptExitCode(result.reason, signal);
  return isReverted || (hasCommand && exitCode !== EXIT_CODE.ok) ? exitCode : EXIT_CODE.unusable;
}

/** Shows the plan and obtains consent. Returns an exit code if the run ends here. */
async function confirmPlan(plan: FixPlan, commandLine: string[], flags: FixFlags): Promise<number | undefined> {
  const { report } = plan;
  const hasCommand = commandLine.length > 0;
  if (flags.dryRun) {
    const exitCode = await printUnchangedRun(report, flags);
    warnAboutTerraformCommand(report, commandLine);
    return exitCode;
  }
  if (report.plan.status === 'not-possible') {
    if (!hasCommand) return printUnchangedRun(report, flags);
    printPlan(report, process.stderr);
    const exitCode = getExitCode(report, flags.failOn);
    // `--ignore` or `--fail-on` lets the command run regardless.
    if (exitCode === EXIT_CODE.ok) return undefined;
    await printCommandReport(report, flags);
    printErrorLine('The command was not run.');
    return exitCode;
  }
  const ask = createTerminalPrompt();
  const needsConsent = report.plan.status === 'planned' && !flags.yes;
  if (needsConsent && !ask && !hasCommand) return printUnchangedRun({ ...report, error: CONSENT_ERROR }, flags);
  const isStdoutFree = !needsConsent && !hasCommand && (flags.format ?? 'text') === 'text';
  printPlan(report, isStdoutFree ? process.stdout : process.stderr);
  warnAboutTerraformCommand(report, commandLine);
  if (!needsConsent) return undefined;
  if (!ask) throw new InputError(CONSENT_ERROR.code, CONSENT_ERROR.message);
  const duration = hasCommand ? ' until the command exits' : flags.for === undefined ? '' : ' temporarily';
  if (isYes(await ask({ text: `Apply this plan${duration}? [y/N]`, isSecret: false }))) return undefined;
  if (flags.format && flags.format !== 'text') await printReport(report, flags);
  printErrorLine('Nothing was changed.');
  return EXIT_CODE.fail;
}

export async function run(target: string, commandLine: string[], flags: FixFlags, command: Command): Promise<number> {
  checkFixUsage(commandLine, flags, command);
  const request = { ...buildLiveRequest(flags), target, ignore: flags.ignore };
  if (flags.snapshot !== undefined) {
    (await import('./snapshot.ts')).rejectLiveFlags(command, ['dryRun', 'yes', 'for', 'verbose']);
    return printUnchangedRun(await planSnapshotFix(flags.snapshot, request, await openEvidenceFiles(flags)), flags);
  }
  const files = await openEvidenceFiles(flags);
  // One cache for all sessions, because an MFA code is valid only once.
  return withRunCaches(async () => {
    let plan: FixPlan | undefined;
    const exitCode = await runInterruptible(async (signal) => {
      const startedRequest = { ...request, startedAt: performance.timeOrigin };
      const result = await planFix(startedRequest, { ask: createTerminalPrompt(), signal }, files);
      if (!signal.aborted) plan = result;
      return EXIT_CODE.ok;
    });
    if (!plan) return exitCode;
    return (await confirmPlan(plan, commandLine, flags)) ?? applyAndHold(plan, commandLine, flags);
  });
}
