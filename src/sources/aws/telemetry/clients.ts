import { EC2Client } from '@aws-sdk/client-ec2';
import { rejectIncompleteResponses } from '../api/transport.ts';
import type { AwsSession } from '../session.ts';

/** The time limit of each lookup, including all of its calls. */
export const LOOKUP_TIMEOUT_MS = 4000;

type ClientConfig = ReturnType<AwsSession['buildClientConfig']> & { maxAttempts: number };

/** Builds client options without retries, because an optional lookup must not delay the report. */
export function buildSingleAttemptConfig(session: AwsSession, service: string, region: string): ClientConfig {
  return { ...session.buildClientConfig(service, region), maxAttempts: 1 };
}

export function createSingleAttemptEc2Client(session: AwsSession, region: string): EC2Client {
  const config = buildSingleAttemptConfig(session, 'ec2', region);
  return new EC2Client({ ...config, requestHandler: rejectIncompleteResponses(config.requestHandler) });
}
