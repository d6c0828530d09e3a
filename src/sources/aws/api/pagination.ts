import type { EC2Client } from '@aws-sdk/client-ec2';
import type { Ec2Operation } from '../../../model/ec2-api.ts';
import * as commands from './commands.ts';
import type { Ec2Input, Ec2Output } from './operations.ts';

/**
 * Creates the command for `operation`. TypeScript cannot correlate a generic key with its command, so one type is used.
 */
export function createEc2Command(operation: Ec2Operation, input: object): commands.DescribeInstances {
  // biome-ignore lint/performance/noDynamicNamespaceImportAccess: the module holds only commands that are used.
  return new (commands[operation] as typeof commands.DescribeInstances)(input);
}

/** Sends `operation`, following NextToken, and merges the pages' lists. An empty page may still have a NextToken. */
export async function sendPaginated<O extends Ec2Operation>(
  client: EC2Client,
  operation: O,
  input: Ec2Input<O>,
  abortSignal: AbortSignal,
  isSinglePage: boolean = false,
): Promise<Ec2Output<O>> {
  if (isSinglePage) return (await client.send(createEc2Command(operation, input), { abortSignal })) as Ec2Output<O>;
  const mergedOutput: Record<string, unknown> = {};
  const seenTokens = new Set<string | undefined>();
  let NextToken: string | undefined;
  do {
    const command = createEc2Command(operation, { ...input, NextToken });
    const { $metadata: _, NextToken: pageToken, ...page } = await client.send(command, { abortSignal });
    mergePage(mergedOutput, page);
    if (seenTokens.has(pageToken)) throw new Error('the same NextToken was returned twice');
    seenTokens.add(pageToken);
    NextToken = pageToken;
  } while (NextToken);
  return mergedOutput as Ec2Output<O>;
}

export function mergePage(mergedOutput: Record<string, unknown>, page: object): void {
  for (const [key, value] of Object.entries(page)) {
    const previousValue = mergedOutput[key];
    if (Array.isArray(previousValue) && Array.isArray(value)) previousValue.push(...value);
    // Only the last page indicates whether more routes are available.
    else if (key === 'AdditionalRoutesAvailable') mergedOutput[key] = value;
    else mergedOutput[key] ??= value;
  }
}
