import { isIP } from 'node:net';
import type { Client } from 'ssh2';
import type { CommandResult } from '../../../model/probe.ts';
import { DEFAULT_SCRIPT_PATH } from '../../../model/shell.ts';
import type { ClientSettings } from '../client.ts';
import { getClientAlgorithms } from '../handshake/negotiation.ts';
import { requestLargeResponse, SESSION_TIMEOUT_MS } from '../handshake/packet-size.ts';
import type { SshSession } from '../handshake/session.ts';
import { EXIT_GRACE_MS, type RemoteResult, runRemoteCommand } from '../remote-command.ts';
import type { StagedAttempt } from '../staged-attempt.ts';
import { inspectGuest } from './guest.ts';
import { testRemoteExec } from './remote-exec.ts';
import { expandScriptPath, getScriptDirectory } from './script-path.ts';

/** A first login starts the user's services and builds the message of the day, which is slow on a small instance. */
const MIN_COMMAND_WAIT_MS = 10_000;
/** Exceeds the sum of the separate timeouts of the later steps in this stage. */
const STAGE_TIMEOUT_MS = 70_000;
/** Enough to recognize the output of a profile or a forced command. */
const MAX_OUTPUT_LENGTH = 2000;

const MARKER = 'sshwhy-ok';
/** No quotes or operators, so that sh, csh, fish, cmd and PowerShell all print the marker. */
export const MARKER_COMMAND = `echo ${MARKER} $SSH_CONNECTION`;
/**
 * The marker may follow an unterminated line from a profile. A restricted shell may echo the command that it rejects,
 * so a marker after `echo` counts only if `$SSH_CONNECTION` was expanded.
 */
const MARKER_LINE = new RegExp(`(?:(?<!echo )|(?=${MARKER} [\\da-f]*[.:]))${MARKER}(?: +(\\S*)[^\\n]*)?\\r?\\n`);
/** Without a terminal, only cmd and PowerShell end the line in CRLF. */
const WINDOWS_MARKER_LINE = new RegExp(`${MARKER}[^\\n]*\\r\\n`);
/** cloud-init's forced command for root prints this, then sleeps for 10 s. */
const WRONG_USER_LINE = /Please login as [^\n]{0,200}\n/;

/**
 * Runs the command stage. Resolves if the user's shell ran the marker command; later inspection results are only
 * recorded.
 */
export async function checkShell(
  attempt: StagedAttempt,
  session: SshSession,
  settings: ClientSettings,
  scriptPath: string = DEFAULT_SCRIPT_PATH,
): Promise<void> {
  const { record } = attempt;
  const { client } = session;
  const path = expandScriptPath(scriptPath);
  let hasCommandRun = false;
  let isComplete = false;
  attempt.enterStage('command', SESSION_TIMEOUT_MS);
  attempt.resetTimeout(SESSION_TIMEOUT_MS, undefined, MIN_COMMAND_WAIT_MS);
  attempt.onEnd(() => {
    // Once a command has run, SSH works, even if the host disconnects or the deadline passes during the inspection.
    if (hasCommandRun && !isComplete && typeof record.outcome === 'object' && record.outcome.stage === 'command') {
      record.outcome = 'succeeded';
    }
  });

  const { stdout } = await runMarkerCommand(attempt, client, () => {
    hasCommandRun = true;
    attempt.resetTimeout(STAGE_TIMEOUT_MS);
    if (settings.name === 'terraform') record.remoteExec ??= { path, steps: [] };
  });
  // The marker proves that there is no forced command, which would otherwise receive the scripts or run again.
  await requestLargeResponse(attempt, session, getClientAlgorithms(settings));
  // The remaining steps are optional, so they need no minimum wait.
  attempt.resetTimeout(STAGE_TIMEOUT_MS, undefined, 0);
  if (WINDOWS_MARKER_LINE.test(stdout) || /windows/i.test(record.serverVersion ?? '')) {
    if (record.remoteExec) record.remoteExec.skipped = 'windows';
  } else {
    await inspectGuest(attempt, client, getScriptDirectory(path));
    if (record.remoteExec) await testRemoteExec(attempt, client, record.remoteExec);
  }
  isComplete = true;
}

async function runMarkerCommand(
  attempt: StagedAttempt,
  client: Client,
  onMarkerSeen: () => void,
): Promise<RemoteResult> {
  const recordResult = (result: RemoteResult): void => {
    attempt.record.command = toCommandResult(result, attempt.redactOutput);
    const wrongUserMatch = WRONG_USER_LINE.exec(result.stdout) ?? WRONG_USER_LINE.exec(result.stderr);
    if (hasCommandMarker(result.stdout)) onMarkerSeen();
    else if (wrongUserMatch) attempt.fail('exit-status', attempt.redactOutput(wrongUserMatch[0].trim()));
  };
  const result = await runRemoteCommand(attempt, client, MARKER_COMMAND, {
    exitGraceMs: EXIT_GRACE_MS,
    onOutput: recordResult,
  });
  recordResult(result);
  if (!hasCommandMarker(result.stdout)) {
    if (result.rejection) attempt.fail('denied', result.rejection.detail);
    else if (result.stopReason === 'too-long') abandonOnOutputLimit(attempt);
    else attempt.fail('exit-status', attempt.record.command?.otherOutput || 'the shell ended without a word');
  }
  attempt.signal.throwIfAborted();
  return result;
}

export function hasCommandMarker(stdout: string): boolean {
  return MARKER_LINE.test(stdout);
}

/** Abandons `attempt`. The output limit is sshwhy's own, so exceeding it is not a server failure. */
export function abandonOnOutputLimit(attempt: StagedAttempt): void {
  if (attempt.stage === 'command') attempt.record.outputLimitExceeded = true;
  attempt.end('abandoned');
}

export function toCommandResult(
  { stdout, stderr, exitStatus }: RemoteResult,
  maskText: (text: string) => string,
): CommandResult {
  const marker = MARKER_LINE.exec(stdout);
  const source = marker?.[1]?.replace(/^::ffff:(?=\d+\.)/i, '') ?? '';
  const otherOutput = maskText(`${stdout.replace(MARKER_LINE, '')}${stderr}`)
    .trim()
    .slice(0, MAX_OUTPUT_LENGTH);
  const leadingOutput = maskText(stdout.slice(0, marker?.index ?? 0)).slice(0, MAX_OUTPUT_LENGTH);
  return {
    exitStatus,
    otherOutput,
    ...(leadingOutput && { leadingOutput }),
    ...(isIP(source) !== 0 && { observedSource: source }),
  };
}
