import { createTextDecoder } from '../../util/decode.ts';

/**
 * The number of characters kept at each end of an overlong line. Tools print the resource or host first, and ssh's
 * error comes last.
 */
const LINE_END_LENGTH = 32_768;
const BOM_BYTES = 2;
/** The text being read survives each minor garbage collection, and V8 grows its young generation by what survives. */
const DECODE_BYTES = 8192;

const ESCAPE_SEQUENCE = new RegExp(
  [
    // Jenkins console notes and Buildkite timestamps.
    String.raw`\x1b\[8mha:[\w/+=]*|\x1b_bk;t=\d{1,20}\x07`,
    // ANSI sequences, with the escape character raw or as a CI system, a pager or the Windows console renders it.
    String.raw`(?:[\x1b␛←\ufffd]|\^\[|\\u001b|[\\#]033)\[[\d;?]{0,24}[A-Za-z]`,
    // Text pasted from a console has lost the escape character.
    String.raw`\[\d\d?(?:;\d{1,3}){0,4}m|\uFEFF`,
  ].join('|'),
  'g',
);

/** Removes escape sequences from `text`, and replaces the no-break spaces of text pasted from a web page. */
function stripFormatting(text: string): string {
  return text.replace(ESCAPE_SEQUENCE, '').replaceAll('\u00a0', ' ');
}

function truncateLine(line: string): string {
  return line.length > 2 * LINE_END_LENGTH ? `${line.slice(0, LINE_END_LENGTH)} ${line.slice(-LINE_END_LENGTH)}` : line;
}

/** Decodes `chunks` to text, detecting the encoding from the byte order mark. */
async function* decodeChunks(chunks: AsyncIterable<Buffer> | Iterable<Buffer>): AsyncGenerator<string> {
  let decoder: ReturnType<typeof createTextDecoder> | undefined;
  let head: Buffer = Buffer.alloc(0);
  for await (const chunk of chunks) {
    if (decoder) {
      for (let offset = 0; offset < chunk.length; offset += DECODE_BYTES)
        yield decoder.decode(chunk.subarray(offset, offset + DECODE_BYTES), { stream: true });
    } else {
      head = Buffer.concat([head, chunk]);
      if (head.length < BOM_BYTES) continue;
      decoder = createTextDecoder(head);
      yield decoder.decode(head, { stream: true });
    }
  }
  yield decoder ? decoder.decode() : head.toString();
}

/**
 * Calls `readLine` with each line, without escape sequences, and its line number as `grep -n` counts it. A lone CR, as
 * in a progress bar, also ends a line, but increments the number only in a log that has no LF.
 */
export async function readLogLines(
  chunks: AsyncIterable<Buffer> | Iterable<Buffer>,
  readLine: (text: string, line: number) => void,
): Promise<void> {
  let partialLine = '';
  let lineFeedCount = 0;
  let carriageReturnCount = 0;
  const readUnterminatedText = (text: string): void => {
    for (const part of stripFormatting(text).split('\r'))
      readLine(truncateLine(part).trimEnd(), (lineFeedCount || carriageReturnCount++) + 1);
  };
  for await (const text of decodeChunks(chunks)) {
    const lastLineFeedIndex = text.lastIndexOf('\n');
    if (lastLineFeedIndex >= 0) {
      for (const rawLine of stripFormatting(partialLine + text.slice(0, lastLineFeedIndex)).split('\n')) {
        const line = rawLine.trimEnd();
        lineFeedCount += 1;
        if (line.includes('\r'))
          for (const part of line.split('\r')) readLine(truncateLine(part).trimEnd(), lineFeedCount);
        else readLine(truncateLine(line), lineFeedCount);
      }
      partialLine = '';
    }
    partialLine += text.slice(lastLineFeedIndex + 1);
    if (partialLine.length <= 2 * LINE_END_LENGTH) continue;
    const lastReturnIndex = partialLine.lastIndexOf('\r');
    if (lastReturnIndex >= 0) readUnterminatedText(partialLine.slice(0, lastReturnIndex));
    partialLine = truncateLine(partialLine.slice(lastReturnIndex + 1));
  }
  if (partialLine) readUnterminatedText(partialLine.trimEnd());
}
