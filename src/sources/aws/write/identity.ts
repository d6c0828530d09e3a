import { GetCallerIdentityCommand, STSClient } from '@aws-sdk/client-sts';
import type { AwsSession } from '../session.ts';

/** Creates a function that makes one attempt to read the account ID of the session's credentials. */
export function createAccountReader(session: AwsSession, region: string): (signal: AbortSignal) => Promise<string> {
  const client = new STSClient({ ...session.buildClientConfig('sts', region), maxAttempts: 1 });
  return async (abortSignal) => {
    const { Account } = await client.send(new GetCallerIdentityCommand({}), { abortSignal });
    if (!Account) throw new Error('the response has no account ID');
    return Account;
  };
}
