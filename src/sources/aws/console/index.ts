import type { Instance } from '@aws-sdk/client-ec2';
import type { ConsoleFacts } from '../../../model/console.ts';
import { type Fact, isMissing } from '../../../model/fact.ts';
import type { AwsSession } from '../session.ts';
import { detectBootIssues, parseCloudInitProgress, selectLastBoot } from './boot.ts';
import { parseConsoleAuthorizedKeys, parseConsoleHostKeys } from './keys.ts';
import { parseConsoleMessages } from './lines.ts';

/** Parses console `output`, or returns `null` if it is empty. Keys persist across boots, so all boots are searched. */
export function parseConsole(output: string): ConsoleFacts | null {
  const messages = parseConsoleMessages(output);
  if (messages.length === 0) return null;
  const bootMessages = selectLastBoot(messages);
  return {
    ...parseConsoleHostKeys(messages),
    authorizedKeys: parseConsoleAuthorizedKeys(messages),
    issues: detectBootIssues(bootMessages),
    cloudInit: parseCloudInitProgress(bootMessages),
  };
}

export async function readConsole(
  session: AwsSession,
  region: string,
  { InstanceId, LaunchTime }: Instance,
): Promise<Fact<ConsoleFacts | null>> {
  // Only Nitro instances support `Latest`. Others return output buffered around the last state change.
  const bufferedInput = { InstanceId };
  const response = await session.call(
    region,
    'GetConsoleOutput',
    { ...bufferedInput, Latest: true },
    { fallbackInput: bufferedInput },
  );
  if (isMissing(response)) return response;
  const facts = parseConsole(Buffer.from(response.Output ?? '', 'base64').toString());
  const isStale = response.Timestamp && LaunchTime && response.Timestamp < LaunchTime;
  return facts && isStale ? { ...facts, issues: [], cloudInit: null, isStale: true } : facts;
}
