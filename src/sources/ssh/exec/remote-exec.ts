import { posix } from 'node:path';
import type { Client } from 'ssh2';
import type { RemoteExec, RemoteExecStep } from '../../../model/shell.ts';
import { EXIT_GRACE_MS, type RemoteOptions, type RemoteResult, runRemoteCommand } from '../remote-command.ts';
import { MAX_DETAIL_LENGTH, type StagedAttempt } from '../staged-attempt.ts';
import { getScriptDirectory, reserveScriptPath, SCRIPT_MARKER_COMMENT } from './script-path.ts';

/** Terraform has no timeout here. Each step starts the user's shell, which has already responded once. */
const STEP_TIMEOUT_MS = 10_000;
const COMMAND_NOT_FOUND = 127;
const HANG_DESCRIPTION = 'none; it hangs after "Connected!", waiting for the end of that line.';

const SCRIPT = `#!/bin/sh\n${SCRIPT_MARKER_COMMENT}\nexit 0\n`;

type CommandRunner = (command: string, options: RemoteOptions) => Promise<RemoteResult>;

/** Runs the steps of Terraform's remote-exec provisioner, and adds each result to `record`. */
export async function testRemoteExec(attempt: StagedAttempt, client: Client, record: RemoteExec): Promise<void> {
  if (!getScriptDirectory(record.path)) {
    record.skipped = 'odd-path';
    return;
  }
  const reservation = await reserveScriptPath(attempt, client, record);
  if (!reservation) return;
  const runCommand: CommandRunner = (command, options) =>
    runRemoteCommand(attempt, client, command, { timeoutMs: STEP_TIMEOUT_MS, exitGraceMs: EXIT_GRACE_MS, ...options });
  const { path } = record;
  const steps: [RemoteExecStep, () => Promise<RemoteResult>, (result: RemoteResult) => string | undefined][] = [
    ['upload', () => uploadScript(runCommand, path), getUploadError],
    ['chmod', () => runCommand(`chmod 0777 ${path}\n`, { pty: true }), getChmodError],
    ['execute', () => runCommand(`${path}\n`, { pty: true }), (result) => getExecuteError(result, path)],
  ];
  for (const [step, runStep, getStepError] of steps) {
    const result = await runStep();
    // This test needs two sessions where Terraform needs one, and has shorter timeouts, so neither implies that
    // Terraform fails.
    if (result.rejection?.request === 'session') record.skipped = 'no-session';
    if (record.skipped || result.stopReason === 'timeout' || result.stopReason === 'too-long') break;
    const maskedResult = { ...result, stdout: attempt.redactOutput(result.stdout) };
    const error = getStepError(maskedResult)?.slice(0, MAX_DETAIL_LENGTH);
    const output = maskedResult.stdout.replace(/\p{Cc}+/gu, ' ').trim();
    record.steps.push({ step, ...(error !== undefined && { error, output: output.slice(0, MAX_DETAIL_LENGTH) }) });
    if (error !== undefined) break;
  }
  await reservation.release();
}

/**
 * Sends the file only after scp reports that it is ready, so that an interruption leaves no upload pending for long.
 */
function uploadScript(runCommand: CommandRunner, path: string): Promise<RemoteResult> {
  const file = `C0644 ${SCRIPT.length} ${posix.basename(path)}\n${SCRIPT}\0`;
  return runCommand(`scp -vt ${posix.dirname(path)}`, {
    keepStdinOpen: true,
    onOutput({ stdout }, control): void {
      if (stdout) control.endInput(stdout.startsWith('\0') ? file : undefined);
    },
  });
}

/**
 * Returns Terraform's upload error. Terraform reads two status bytes, and reports the rest of the line after a nonzero
 * one, even if scp did not print it.
 */
function getUploadError(result: RemoteResult): string | undefined {
  const errorLine = /^\0?[^\0]([^\n]*)/.exec(result.stdout)?.[1]?.replace(/[\0\r]/g, '');
  if (errorLine !== undefined && !result.stdout.includes('\n')) return HANG_DESCRIPTION;
  const scpMissingMessage =
    'SCP failed to start. This usually means that SCP is not properly installed on the remote system.';
  const reason = errorLine ?? (result.exitStatus === COMMAND_NOT_FOUND ? scpMissingMessage : formatGoSshError(result));
  return reason === undefined ? undefined : `Failed to upload script: ${reason}`;
}

function getChmodError(result: RemoteResult): string | undefined {
  const reason = formatGoSshError(result);
  const prefix = 'Failed to upload script: Error chmodding script file to 0777 in remote machine';
  if (reason === undefined) return undefined;
  return result.rejection ? `${prefix}: ${reason}` : `${prefix} ${reason}: ${result.stdout.trim()}`;
}

function getExecuteError(result: RemoteResult, path: string): string | undefined {
  const reason = formatGoSshError(result);
  return reason && `${result.rejection ? 'Error starting script' : `error executing "${path}"`}: ${reason}`;
}

/** Formats a failed result as Go's SSH library does. */
function formatGoSshError({ rejection, exitStatus, signal }: RemoteResult): string | undefined {
  if (rejection) return rejection.request === 'pty' ? 'ssh: pty-req failed' : 'ssh: command failed';
  if (signal) return `Process exited from signal ${signal}`;
  if (exitStatus === null) return 'wait: remote command exited without exit status or exit signal';
  return exitStatus === 0 ? undefined : `Process exited with status ${exitStatus}`;
}
