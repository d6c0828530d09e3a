import type { Writable } from 'node:stream';
import type { EarlyCheck, LogEvidence } from '../../model/log.ts';
import type { MaskedReport } from '../../model/masked-report.ts';
import { diagnoseLog } from '../../rules/log/index.ts';
import { readLog, readLogChunks } from '../../sources/logs/index.ts';
import { finishReport, type IgnoreOptions } from '../pipeline/mask.ts';
import { type FollowUpRequest, followUpOnLog } from './follow-up.ts';
import type { LiveCheckOptions } from './request.ts';
import { ConnectionWatcher, type EarlyNotice } from './watcher.ts';

export type { EarlyNotice };

const POLL_INTERVAL_MS = 250;
const NEWLINE = 0x0a;

interface LogInput {
  /** Default: stdin. */
  path?: string;
  /** Receives a copy of the log as it is read. */
  tee?: Writable;
  /** Wraps the chunks of stdin. */
  wrapStdin(chunks: AsyncIterable<Buffer>): AsyncIterable<Buffer>;
  /** Enables the diagnosis of the hosts that the run is waiting for. `onNotice` is called between lines of the log. */
  watch?: { liveOptions: LiveCheckOptions; onNotice(notice: EarlyNotice): void };
}

/** Reads the log to its end, and returns the failures in it and the checks that ran meanwhile. */
export async function collectLogEvidence({
  path,
  tee,
  wrapStdin,
  watch,
}: LogInput): Promise<{ evidence: LogEvidence; earlyChecks: EarlyCheck[] }> {
  let isAtLineStart = true;
  async function* trackLineStart(chunks: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
    for await (const chunk of chunks) {
      isAtLineStart = chunk.at(-1) === NEWLINE;
      yield chunk;
    }
  }
  const chunks = trackLineStart(readLogChunks(path, tee));
  const watcher = watch && new ConnectionWatcher(watch.liveOptions);
  let timer: NodeJS.Timeout | undefined;
  try {
    const evidence = await readLog(
      path === undefined ? wrapStdin(chunks) : chunks,
      path ?? 'stdin',
      (listConnections) => {
        if (!watcher) return;
        timer = setInterval(
          () => void watcher.poll(listConnections(), performance.now(), isAtLineStart ? watch.onNotice : undefined),
          POLL_INTERVAL_MS,
        );
      },
    );
    return { evidence, earlyChecks: watcher?.stop() ?? [] };
  } finally {
    clearInterval(timer);
    watcher?.stop();
  }
}

/** Reports the failures in `evidence`, with a live diagnosis of their hosts unless `request.offline` is set. */
export async function explainLog(
  evidence: LogEvidence,
  request: FollowUpRequest & IgnoreOptions,
): Promise<MaskedReport> {
  return finishReport(diagnoseLog(evidence, await followUpOnLog(evidence, request)), {}, request);
}
