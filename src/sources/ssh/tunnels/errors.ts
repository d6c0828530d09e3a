import type { TunnelError } from '../../../model/tunnel.ts';
import type { AwsCredentials, AwsSession } from '../../aws/index.ts';
import { summarizeAwsError } from '../../aws/index.ts';
import { MAX_DETAIL_LENGTH, type StagedAttempt } from '../staged-attempt.ts';

/** Errors in local setup, which imply nothing about the instance or the user's `ssh`. */
const LOCAL_ERROR_KINDS: TunnelError['kind'][] = ['no-cli', 'no-plugin', 'unprepared'];

/** Records a tunnel error and ends `attempt`, unless it has already ended. */
export function failTunnel(attempt: StagedAttempt, kind: TunnelError['kind'], message: string): void {
  if (attempt.signal.aborted) return;
  const detail = message.trim().slice(0, MAX_DETAIL_LENGTH);
  attempt.record.tunnelError = { kind, detail };
  if (LOCAL_ERROR_KINDS.includes(kind)) attempt.end('abandoned');
  else attempt.fail(kind === 'no-answer' ? 'timeout' : 'unreachable', detail);
}

/** Loads the credentials of `session`. Ends `attempt` if they have expired and cannot be refreshed. */
export function loadTunnelCredentials(attempt: StagedAttempt, session: AwsSession): Promise<AwsCredentials> {
  const credentialsPromise = session.loadCredentials().catch((error: Error) => {
    failTunnel(attempt, 'unprepared', summarizeAwsError(error));
    throw attempt.signal.reason;
  });
  return attempt.waitFor(credentialsPromise);
}
