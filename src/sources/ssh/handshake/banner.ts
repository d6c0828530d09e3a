import type { Duplex } from 'node:stream';
import type { StagedAttempt } from '../staged-attempt.ts';

/**
 * sshd sends its banner immediately, unless it is starting on a busy machine or hosts.allow makes it wait 10 s for DNS.
 */
const BANNER_TIMEOUT_MS = 12_000;
/** OpenSSH and Go both require the version line within this many lines. */
const MAX_GREETING_LINES = 1024;
const MAX_GREETING_BYTES = MAX_GREETING_LINES * 256;
/** What sshd sends instead of its version when it throttles or penalizes a client. */
export const THROTTLE_MESSAGE = /^(Not allowed at this time|Exceeded MaxStartups)/;
/** RFC 4253 allows 255 bytes. */
const VERSION_LINE = /^(SSH-[^\r\n]{0,251})[^\n]*\n/m;

/**
 * Watches `stream` for the server's version line without consuming data. `onVersion` receives the bytes after the line,
 * and the text through it.
 */
export function watchBanner(
  attempt: StagedAttempt,
  stream: Duplex,
  onVersion: (remainingBytes: Buffer, greeting: string) => void,
): void {
  let receivedText = '';
  const failWithoutVersion = (kind: 'closed' | 'throttled' | 'timeout', detail: string): void => {
    const text = receivedText.trim();
    if (text === '' || 'SSH-'.startsWith(text.slice(0, 4))) attempt.fail(kind, detail);
    else attempt.fail(THROTTLE_MESSAGE.test(text) ? 'throttled' : 'protocol', text.split(/\r?\n/)[0] ?? text);
  };
  const onData = (chunk: Buffer): void => {
    receivedText += chunk.toString('latin1');
    const versionMatch = VERSION_LINE.exec(receivedText);
    const lineCount = receivedText.slice(0, versionMatch?.index).split('\n', MAX_GREETING_LINES + 1).length;
    if (versionMatch && lineCount <= MAX_GREETING_LINES) {
      stream.off('data', onData).off('error', onError).off('end', onEnd);
      attempt.record.serverVersion = versionMatch[1];
      const end = versionMatch.index + versionMatch[0].length;
      onVersion(Buffer.from(receivedText.slice(end), 'latin1'), receivedText.slice(0, end));
    } else if (lineCount > MAX_GREETING_LINES || receivedText.length > MAX_GREETING_BYTES) {
      attempt.fail('protocol', receivedText.split(/\r?\n/)[0] ?? '');
    }
  };
  // sshd closes a throttled connection without reading, and the resulting reset can arrive before its message.
  const onError = ({ code, message }: NodeJS.ErrnoException): void =>
    failWithoutVersion(code === 'ECONNRESET' || code === 'EPIPE' ? 'throttled' : 'closed', message);
  const onEnd = (): void => failWithoutVersion('closed', 'the server closed the connection');

  attempt.enterStage('banner', BANNER_TIMEOUT_MS, (detail) => failWithoutVersion('timeout', detail));
  stream.on('data', onData).on('error', onError).on('end', onEnd);
}
