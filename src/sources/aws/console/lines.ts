import { stripVTControlCharacters } from 'node:util';

/** One message on the serial console, to which the kernel, systemd and cloud-init write concurrently. */
export interface ConsoleMessage {
  /** The text without its timestamp, status tag and logger prefix. */
  text: string;
  /** systemd's tag: `OK`, `FAILED`, `DEPEND` or `TIME`. */
  status?: string;
  uptimeMs?: number;
  /** True if a program printed it through a logger, in which case it may only be quoting the kernel or systemd. */
  isFromLogger: boolean;
}

/** Longer than any relevant line. It bounds the cost of each pattern, which keeps parsing linear. */
const MAX_MESSAGE_LENGTH = 2048;

const MESSAGE_START = /(?=\[ {0,8}\d{1,9}\.\d{6}\]|\[(?: {2}OK {2}|FAILED|DEPEND| TIME )\])/;
const TAG = /^\[(?: *(\d+\.\d{6})\](?:\[ *[TC]\d+\])?| *(OK|FAILED|DEPEND|TIME) *\])/;
const LOGGER = /^(?:<\d+>)?(?:\w{3} +\d+ [\d:]{8} )?(?:[\w.-]+\[\d+\]|cloud-init|ec2|user-data): ?/;

function parseLine(line: string): ConsoleMessage[] {
  let isQuoted = false;
  return line.split(MESSAGE_START).map((part) => {
    const [tag = '', seconds, status] = TAG.exec(part) ?? [];
    const body = part.slice(tag.length, MAX_MESSAGE_LENGTH).trim();
    const logger = LOGGER.exec(body)?.[0] ?? '';
    const text = body.slice(logger.length).trim();
    const uptimeMs = seconds && !isQuoted ? Math.round(Number(seconds) * 1000) : undefined;
    const message = {
      text,
      status,
      uptimeMs,
      isFromLogger: isQuoted || (logger !== '' && !logger.startsWith('systemd[1]')),
    };
    // A tag directly after a logger prefix is a script printing dmesg. A later tag is interleaved output.
    isQuoted = message.isFromLogger && text === '';
    return message;
  });
}

export function parseConsoleMessages(output: string): ConsoleMessage[] {
  return output
    .split(/[\r\n]/)
    .flatMap((line) => parseLine(stripVTControlCharacters(line.slice(0, 2 * MAX_MESSAGE_LENGTH)).replaceAll('\0', '')))
    .filter(({ text }) => text !== '');
}
