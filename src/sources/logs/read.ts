import type { LogEvidence, WaitingConnection } from '../../model/log.ts';
import { InputError } from '../../util/input-error.ts';
import { readLogLines } from './lines.ts';
import { LogScope } from './scope.ts';
import { TimestampIndex } from './timestamps.ts';

/** The wrapper of GitHub's setup-terraform action repeats a run's whole output on one line with this prefix. */
const REPEATED_OUTPUT = /^::(?:debug::std(?:out|err): |set-output )/;

/**
 * Reads a log of any length in constant memory. `file` is the log's name in the report. `onStart` receives a function
 * that lists the connections that are being retried at the current position.
 */
export async function readLog(
  chunks: AsyncIterable<Buffer> | Iterable<Buffer>,
  file: string,
  onStart?: (listWaitingConnections: () => WaitingConnection[]) => void,
): Promise<LogEvidence> {
  const scope = new LogScope();
  onStart?.(() => scope.listWaitingConnections());
  const timestamps = new TimestampIndex();
  let isEmpty = true;
  let hasNul = false;
  await readLogLines(chunks, (text, line) => {
    if (isEmpty && text !== '') {
      isEmpty = false;
      hasNul = text.includes('\0');
    }
    timestamps.readLine(text, line);
    if (!REPEATED_OUTPUT.test(text)) scope.readLine(text, line);
  });
  scope.finish();
  const evidence = scope.collector.toEvidence(file);
  for (const failure of evidence.failures) {
    const loggedAt = timestamps.findTime(failure.line);
    if (loggedAt !== undefined) failure.loggedAt = loggedAt;
  }
  if (isEmpty) {
    throw new InputError('empty-log', `${file} is empty. Errors go to stderr, so pipe the run with 2>&1.`);
  }
  if (hasNul && evidence.failures.length === 0) {
    throw new InputError(
      'not-a-log',
      `${file} is not text: decompress it, or save it as UTF-8, or as UTF-16 with a BOM.`,
    );
  }
  return scope.isRecognized ? evidence : { ...evidence, isUnrecognized: true };
}
