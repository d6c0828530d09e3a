import { InputError } from '../../../util/input-error.ts';
import { toMissingFact } from '../api/errors.ts';

const REASONS = [
  ['dry-run', /^DryRunOperation$/],
  ['denied', /^(UnauthorizedOperation|AccessDenied(Exception)?)$/],
  ['throttled', /^(RequestLimitExceeded|Throttling(Exception)?)$/],
  ['duplicate', /(\.Duplicate|AlreadyExists)$/],
  ['not-found', /\.NotFound$/],
  ['quota', /LimitExceeded$/],
] as const;

/** `no-response` covers a timeout, a broken connection and a server error. */
export type FailureReason = (typeof REASONS)[number][0] | 'no-response' | 'rejected';

export function classifyFailure(error: Error): FailureReason {
  const reason = REASONS.find(([, pattern]) => pattern.test(error.name.replace(/^Client\./, '')))?.[0];
  if (reason) return reason;
  const status = (error as { $metadata?: { httpStatusCode?: number } }).$metadata?.httpStatusCode ?? 0;
  return (status >= 400 && status < 500) || error instanceof InputError ? 'rejected' : 'no-response';
}

export class AwsCallError extends InputError {
  readonly reason: FailureReason;
  /** True if an attempt got no response, so that it may have taken effect whatever the last attempt returned. */
  readonly mayHaveApplied: boolean;

  constructor(action: string, cause: Error, mayHaveApplied: boolean) {
    const reason = classifyFailure(cause);
    const hint = reason === 'quota' ? ': the quota is full, and `sshwhy undo --expired` may free some of it' : '';
    const message = cause instanceof InputError ? cause.message : `${toMissingFact(action, cause).missing}${hint}.`;
    super(reason === 'denied' ? 'access-denied' : 'aws-call-failed', message);
    this.reason = reason;
    this.mayHaveApplied = mayHaveApplied;
  }
}
