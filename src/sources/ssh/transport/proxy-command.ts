import { PassThrough, type Readable } from 'node:stream';
import { createProxyMasker } from '../../../model/secrets/evidence.ts';
import { createDuplex } from '../../../util/duplex.ts';
import { startSubprocess } from '../../../util/subprocess.ts';
import type { Transport } from './direct.ts';

/** Proxies such as Session Manager start an interpreter, fetch credentials and open a tunnel before the first byte. */
const PROXY_TIMEOUT_MS = 15_000;
/** A working proxy can take a few seconds, so a timeout after a shorter wait is inconclusive. */
const MIN_PROXY_WAIT_MS = 8000;
/** Only the end of the output is reported, since it explains the failure. */
const MAX_REPORTED_OUTPUT_LENGTH = 300;
/** Fits a whole AWS error, in which the code precedes the caller, the resource and the policy. */
const MAX_BUFFERED_OUTPUT_LENGTH = 4000;
const IS_WINDOWS = process.platform === 'win32';

/** Resolves with `output` from the SSH version line onward. Earlier text goes to `onPreamble`. */
function skipPreamble(output: Readable, onPreamble: (text: string) => void): Promise<Buffer> {
  return new Promise((resolve) => {
    let partialLine = '';
    const onData = (bytes: Buffer): void => {
      const text = partialLine + bytes.toString('latin1');
      const start = text.search(/^SSH-/m);
      const lastLine = text.slice(text.lastIndexOf('\n') + 1);
      partialLine = 'SSH-'.startsWith(lastLine) ? lastLine : '';
      if (start < 0) onPreamble(text.slice(0, text.length - partialLine.length));
      else {
        output.off('data', onData).pause();
        resolve(Buffer.from(text.slice(start), 'latin1'));
      }
    };
    output.on('data', onData);
  });
}

/**
 * Creates a transport over a subprocess's stdin and stdout. The TCP stage lasts until the first byte. Pass `onFailure`
 * for a command that also prints messages to stdout: the stage then lasts until the SSH version line, and `onFailure`
 * must end the attempt.
 */
export function createSubprocessTransport(
  [executable = '', ...args]: string[],
  env: NodeJS.ProcessEnv,
  onFailure?: (diagnostics: string, hasTimedOut: boolean) => void,
): Transport {
  return async (attempt) => {
    let diagnostics = '';
    const appendDiagnostics = (text: string): void => {
      diagnostics = `${diagnostics}${text}`.slice(-MAX_BUFFERED_OUTPUT_LENGTH);
    };
    // Masked before truncation, since a partial secret would not be recognized.
    const mask = createProxyMasker(args, env);
    const getOutputTail = (): string => mask(diagnostics).slice(-MAX_REPORTED_OUTPUT_LENGTH).trim();
    const fail = (kind: 'timeout' | 'exit-status', fallback: string): void => {
      if (attempt.stage !== 'tcp') return;
      if (onFailure) onFailure(diagnostics.trim() || fallback, kind === 'timeout');
      else attempt.fail(kind, getOutputTail() || fallback);
    };
    attempt.enterStage('tcp', PROXY_TIMEOUT_MS, (detail) => fail('timeout', detail), MIN_PROXY_WAIT_MS);
    const { child, stop } = startSubprocess(executable, args, { env });
    attempt.onEnd(stop);
    child.stderr.setEncoding('utf8').on('data', (text: string) => {
      appendDiagnostics(text);
      if (!attempt.signal.aborted && !onFailure) attempt.record.proxyOutput = getOutputTail();
    });
    child.on('error', (error) => fail('exit-status', error.message));
    child.once('close', (status, signal) => fail('exit-status', `it ended with ${signal ?? `status ${status}`}`));
    const output = new PassThrough();
    const firstChunkPromise = onFailure
      ? skipPreamble(child.stdout, appendDiagnostics)
      : new Promise<Buffer>((resolve) => child.stdout.once('data', resolve).once('data', () => child.stdout.pause()));
    output.write(await attempt.waitFor(firstChunkPromise));
    child.stdout.pipe(output);
    const input = new PassThrough();
    input.pipe(child.stdin);
    return createDuplex(output, input);
  };
}

/** Runs a ProxyCommand as OpenSSH does, through the user's shell. */
export function createProxyCommandTransport(command: string, env: NodeJS.ProcessEnv): Transport {
  const shell = IS_WINDOWS ? ['cmd.exe', '/d', '/c', command] : [env.SHELL || '/bin/sh', '-c', `exec ${command}`];
  return createSubprocessTransport(shell, env);
}
