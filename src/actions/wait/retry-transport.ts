import type { Duplex } from 'node:stream';
import { getAttemptFailure } from '../../engine/observation.ts';
import type { ConnectionAttempt, ConnectionFailure, FailureKind } from '../../model/probe.ts';
import type { Transport } from '../../sources/ssh/index.ts';
import { StagedAttempt } from '../../sources/ssh/index.ts';

/** The kernel retransmits a lost SYN after 1 s and then backs off, so a new connection detects an open port sooner. */
const CONNECT_INTERVAL_MS = 300;
/**
 * Long enough for an intercontinental round trip. It expires before the first retransmission, so two attempts seldom
 * both connect.
 */
const CONNECT_TIMEOUT_MS = 900;
/** Every nth attempt gets the transport's full timeout, for a slower path or resolver. */
const FULL_TIMEOUT_EVERY = 16;
/** The longer interval after a DNS failure, which limits the query rate. */
const DNS_INTERVAL_MS = 900;

/**
 * A jump host cannot cancel a pending connection, and each one that completes late earns it a one-second sshd penalty.
 * Relayed attempts are therefore less frequent. After `maxUnanswered` of them, only a new login to the jump host clears
 * them.
 */
const RELAY_LIMITS = { intervalMs: 600, maxUnanswered: 8 };
const RETRYABLE_FAILURES: FailureKind[] = ['not-found', 'timeout', 'refused', 'unreachable'];

interface RetryOptions {
  /** Whether a jump host makes the connections. */
  isRelayed: boolean;
  /** Stops the retries. The attempt then fails with the result of the last connection. */
  stopSignal: AbortSignal;
  onFailure(failure: ConnectionFailure): void;
}

function getRetryIntervalMs(lastFailed: ConnectionAttempt | undefined, isRelayed: boolean): number {
  const { stage, kind } = getAttemptFailure(lastFailed) ?? {};
  if (stage === 'dns') return DNS_INTERVAL_MS;
  // A refused connection leaves nothing pending on the jump host.
  return isRelayed && kind !== 'refused' ? RELAY_LIMITS.intervalMs : CONNECT_INTERVAL_MS;
}

/**
 * Wraps `transport` to retry with overlapping connections. The first one to connect is used for the login, because sshd
 * penalizes a connection that closes without one.
 */
export function createRetryingTransport(
  transport: Transport,
  { isRelayed, stopSignal, onFailure }: RetryOptions,
): Transport {
  return (attempt) => {
    const pendingAttempts = new Set<StagedAttempt>();
    const startedAt = Date.now();
    let lastFailed: ConnectionAttempt | undefined;
    let connectedAttempt: StagedAttempt | undefined;
    let timer: NodeJS.Timeout | undefined;
    let startedCount = 0;
    let answeredCount = 0;

    const copyRecord = ({ startMs: _start, outcome: _outcome, ...record }: ConnectionAttempt): void => {
      Object.assign(attempt.record, structuredClone(record));
    };
    const failWithLastResult = (): void => {
      if (!lastFailed || connectedAttempt) return;
      copyRecord(lastFailed);
      if (lastFailed.outcome !== 'running') attempt.end(lastFailed.outcome);
    };
    const abandonPendingAttempts = (keptAttempt?: StagedAttempt): void => {
      clearTimeout(timer);
      stopSignal.removeEventListener('abort', failWithLastResult);
      for (const connectAttempt of pendingAttempts) if (connectAttempt !== keptAttempt) connectAttempt.end('abandoned');
    };

    const connection = new Promise<Duplex>((resolve, reject) => {
      const startConnectAttempt = (): void => {
        if (attempt.signal.aborted || connectedAttempt) return;
        if (isRelayed && startedCount - answeredCount >= RELAY_LIMITS.maxUnanswered) {
          failWithLastResult();
          return;
        }
        const usesFullTimeout = ++startedCount % FULL_TIMEOUT_EVERY === 0 || (isRelayed && startedCount > 1);
        const connectAttempt = new StagedAttempt({
          startedAt,
          deadline: Infinity,
          onChange: () => handleAttemptEnd(connectAttempt),
        });
        const timeoutTimer = usesFullTimeout
          ? undefined
          : setTimeout(() => connectedAttempt || connectAttempt.shortenTimeout(0), CONNECT_TIMEOUT_MS);
        connectAttempt.onEnd(() => clearTimeout(timeoutTimer));
        pendingAttempts.add(connectAttempt);
        // On a busy machine, the previous attempt's response may still be unread when the timer fires.
        timer = setTimeout(() => setImmediate(startConnectAttempt), getRetryIntervalMs(lastFailed, isRelayed));
        transport(connectAttempt).then(
          (stream) => {
            if (connectAttempt.signal.aborted) return;
            connectedAttempt = connectAttempt;
            abandonPendingAttempts(connectAttempt);
            connectAttempt.pauseBeforeStage('banner');
            copyRecord(connectAttempt.record);
            attempt.networkWaitMs = connectAttempt.networkWaitMs;
            resolve(stream);
          },
          (error) => connectAttempt.signal.aborted || reject(error),
        );
      };
      attempt.pauseBeforeStage('tcp');
      startConnectAttempt();
    });

    function handleAttemptEnd(connectAttempt: StagedAttempt): void {
      const { outcome } = connectAttempt.record;
      if (outcome === 'running' || !pendingAttempts.delete(connectAttempt) || typeof outcome !== 'object') return;
      // A transport may report its failure after it has returned the stream.
      if (connectAttempt === connectedAttempt) attempt.end(outcome);
      // The failure of an older attempt does not replace that of a newer one.
      else if (connectAttempt.record.startMs >= (lastFailed?.startMs ?? 0)) {
        lastFailed = connectAttempt.record;
        onFailure(outcome);
        if (outcome.kind !== 'timeout') answeredCount++;
        if (stopSignal.aborted || !RETRYABLE_FAILURES.includes(outcome.kind)) failWithLastResult();
      }
    }

    stopSignal.addEventListener('abort', failWithLastResult);
    attempt.onEnd(abandonPendingAttempts);
    return attempt.waitFor(connection);
  };
}
