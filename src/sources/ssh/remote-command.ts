import type { Client, ClientChannel, PseudoTtyOptions } from 'ssh2';
import type { StagedAttempt } from './staged-attempt.ts';

/** Far more than any shell profile prints. */
export const MAX_REMOTE_OUTPUT_LENGTH = 8 * 1024 * 1024;
/** Both ends are kept: the start identifies a profile's output, and the end has the output of sshwhy's commands. */
const KEPT_LENGTH_PER_END = 128 * 1024;
/** Remaining output follows the exit status immediately, unless a profile's background job keeps the channel open. */
export const EXIT_GRACE_MS = 500;
/** A rebooted host sends no TCP reset until it receives a packet. */
export const HEARTBEAT_MS = 3000;
/** A host that is installing packages can be unresponsive for this many heartbeats. */
export const MAX_MISSED_HEARTBEATS = 10;
/** The terminal settings that Terraform requests. */
const PTY: PseudoTtyOptions = {
  term: 'xterm',
  rows: 80,
  cols: 40,
  modes: { ECHO: 0, TTY_OP_ISPEED: 14400, TTY_OP_OSPEED: 14400 },
};

export interface RemoteResult {
  stdout: string;
  stderr: string;
  exitStatus: number | null;
  /** The signal that ended the command, such as `TERM`. */
  signal?: string;
  /** The request that the server rejected. The command did not start. */
  rejection?: { request: 'session' | 'pty' | 'exec'; detail: string };
  /** Why reading stopped before the server closed the channel. */
  stopReason?: 'timeout' | 'too-long' | 'stopped';
}

export interface RemoteControl {
  /** Sends the rest of the input, and closes it. Later calls do nothing. */
  endInput(text?: string): void;
  /** Closes the channel, and resolves with the output so far. */
  stop(): void;
}

export interface RemoteOptions {
  stdin?: string;
  /** Keeps stdin open until `endInput` is called. */
  keepStdinOpen?: boolean;
  /** With a terminal, stderr arrives in stdout and lines end in CRLF. */
  pty?: boolean;
  /** The limit in characters for each of stdout and stderr. If absent, only the ends of long output are kept. */
  maxLength?: number;
  /** If absent, only the attempt's timeout limits the command. */
  timeoutMs?: number;
  /**
   * Stops after this long without output once the command has exited, since a background job can keep the channel open.
   */
  exitGraceMs?: number;
  /** Receives the partial result after each chunk, so that output is kept even if the attempt ends first. */
  onOutput?(partialResult: RemoteResult, control: RemoteControl): void;
}

/** Runs a command on an authenticated connection of either the built-in client or the system ssh. */
export type RemoteRunner = (
  command: string,
  options: Pick<RemoteOptions, 'keepStdinOpen' | 'maxLength' | 'timeoutMs' | 'exitGraceMs' | 'onOutput'>,
) => Promise<RemoteResult>;

/** Returns a function that appends output to `result` and reports whether the total is still within `maxLength`. */
export function createOutputCollector(
  result: Pick<RemoteResult, 'stdout' | 'stderr'>,
  maxLength?: number,
): (name: 'stdout' | 'stderr', text: string) => boolean {
  const receivedLengths = { stdout: 0, stderr: 0 };
  return (name, text) => {
    const combinedText = result[name] + text;
    receivedLengths[name] += text.length;
    result[name] = maxLength === undefined ? dropMiddle(combinedText) : combinedText.slice(0, maxLength);
    return receivedLengths[name] <= (maxLength ?? MAX_REMOTE_OUTPUT_LENGTH);
  };
}

function dropMiddle(text: string): string {
  return text.length > 2 * KEPT_LENGTH_PER_END
    ? text.slice(0, KEPT_LENGTH_PER_END) + text.slice(-KEPT_LENGTH_PER_END)
    : text;
}

/** ssh2 has no ping, so this cancels a nonexistent port forward, which has no effect and always gets a response. */
export function pingServer(client: Client): Promise<unknown> {
  return new Promise((resolve) => client.unforwardIn('127.0.0.1', 0, resolve));
}

/** Creates a runner for a long-lived connection. Fails `attempt` if the server stops responding to heartbeats. */
export function createHeartbeatRunner(attempt: StagedAttempt, client: Client): RemoteRunner {
  let missedHeartbeats = 0;
  const timer = setInterval(() => {
    if (++missedHeartbeats > MAX_MISSED_HEARTBEATS) return attempt.fail('closed', 'the server stopped answering');
    const onResponse = (): void => {
      missedHeartbeats = 0;
    };
    pingServer(client).then(onResponse, ({ message }: Error) => attempt.fail('closed', message));
  }, HEARTBEAT_MS);
  attempt.onEnd(() => clearInterval(timer));
  return (command, options) => runRemoteCommand(attempt, client, command, options);
}

/** Runs `command` in the user's shell. Never ends `attempt`, and throws only if it has ended. */
export async function runRemoteCommand(
  attempt: StagedAttempt,
  client: Client,
  command: string,
  options: RemoteOptions = {},
): Promise<RemoteResult> {
  const { stdin, keepStdinOpen, pty, maxLength, timeoutMs, exitGraceMs, onOutput } = options;
  attempt.signal.throwIfAborted();
  const result: RemoteResult = { stdout: '', stderr: '', exitStatus: null };
  const appendOutput = createOutputCollector(result, maxLength);
  let channel: ClientChannel | undefined;
  let timeoutTimer: NodeJS.Timeout | undefined;
  let graceTimer: NodeJS.Timeout | undefined;
  let isSettled = false;

  const resultPromise = new Promise<RemoteResult>((resolve) => {
    const finish = (stopReason?: RemoteResult['stopReason']): void => {
      if (isSettled) return;
      isSettled = true;
      if (stopReason) {
        result.stopReason = stopReason;
        channel?.close();
      }
      resolve(result);
    };
    const control: RemoteControl = {
      endInput(text?: string): void {
        if (!isSettled && channel?.writable) channel.end(text);
      },
      stop: () => finish('stopped'),
    };
    const createDataHandler = (name: 'stdout' | 'stderr') => (text: string) => {
      if (isSettled) return;
      const isWithinLimit = appendOutput(name, text);
      graceTimer?.refresh();
      onOutput?.(result, control);
      if (!isWithinLimit) finish('too-long');
    };
    if (timeoutMs !== undefined) timeoutTimer = setTimeout(finish, timeoutMs, 'timeout');

    client.exec(command, pty ? { pty: PTY } : {}, (error, openedChannel) => {
      if (isSettled) return void openedChannel?.close();
      if (error) {
        result.rejection = { request: getRejectedRequest(error), detail: error.message };
        return finish();
      }
      channel = openedChannel;
      channel.on('error', () => finish());
      channel.setEncoding('utf8').on('data', createDataHandler('stdout'));
      channel.stderr.setEncoding('utf8').on('data', createDataHandler('stderr'));
      channel.on('exit', (status: number | null, signal?: string) => {
        if (isSettled) return;
        result.exitStatus = status;
        if (signal) result.signal = signal.replace(/^SIG/, '');
        if (exitGraceMs !== undefined) graceTimer = setTimeout(control.stop, exitGraceMs);
      });
      // The last stderr data can arrive one tick after the close event.
      channel.on('close', () => setImmediate(finish));
      if (stdin) channel.write(stdin);
      if (!keepStdinOpen) channel.end();
    });
  });
  try {
    return await attempt.waitFor(resultPromise);
  } finally {
    isSettled = true;
    clearTimeout(timeoutTimer);
    clearTimeout(graceTimer);
  }
}

/**
 * Returns the values of the `sshwhy:KEY VALUE` lines for `key`. The prefix separates script output from profile output.
 */
export function parseScriptValues(stdout: string, key: string): string[] {
  return [...stdout.matchAll(new RegExp(`sshwhy:${key} (.*)\\r?\\n`, 'g'))].map(([, value = '']) => value);
}

/**
 * Wraps `script` in a command for any login shell. It uses only plain characters and octal escapes, because csh and
 * fish quote differently from sh.
 */
export function escapeForAnyShell(script: string): string {
  const escaped = Buffer.from(script)
    .toString('latin1')
    .replace(/[^\w =/.,:;|&<>(){}]/g, (byte) => `\\${byte.charCodeAt(0).toString(8).padStart(3, '0')}`);
  return `sh -c 'eval "$(printf "${escaped}")"'`;
}

/** ssh2 distinguishes these failures only by the error message. */
function getRejectedRequest({ message }: Error): NonNullable<RemoteResult['rejection']>['request'] {
  if (message.includes('pseudo-terminal')) return 'pty';
  return message.includes('Unable to exec') ? 'exec' : 'session';
}
