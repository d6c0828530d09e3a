import type { InstanceInformation } from '@aws-sdk/client-ssm';
import { DescribeInstanceInformationCommand, SSMClient } from '@aws-sdk/client-ssm';
import type { SystemsManagerAgent } from '../../../model/alternative-paths.ts';
import type { Fact } from '../../../model/fact.ts';
import type { ResourceId } from '../../../model/network.ts';
import { AGENT_STATUS_ACTION } from '../api/operations.ts';
import { toEnumFact, toEpochMs, toFieldFact } from '../normalize/responses.ts';
import type { AwsSession } from '../session.ts';

function toSsmAgent(raw: InstanceInformation): SystemsManagerAgent {
  return {
    pingStatus: toEnumFact(raw.PingStatus, ['Online', 'ConnectionLost', 'Inactive'], "the agent's status"),
    version: toFieldFact(raw.AgentVersion, "the agent's version"),
    lastPingAt: toEpochMs(raw.LastPingDateTime),
  };
}

/** Reads the SSM Agent status of `instanceId`. Returns `null` if it is not registered with Systems Manager. */
export function readSsmAgent(
  session: AwsSession,
  region: string,
  instanceId: ResourceId,
  timeoutMs: number,
): Promise<Fact<SystemsManagerAgent | null>> {
  const client = new SSMClient(session.buildClientConfig('ssm', region));
  const Filters = [{ Key: 'InstanceIds', Values: [instanceId] }];
  const findAgent = async (abortSignal: AbortSignal): Promise<SystemsManagerAgent | null> => {
    let NextToken: string | undefined;
    do {
      const page = await client.send(new DescribeInstanceInformationCommand({ Filters, NextToken }), { abortSignal });
      // The SDK parses an empty body as a response without the list.
      if (!page.InstanceInformationList && !page.NextToken) throw new Error('the response was empty');
      const raw = page.InstanceInformationList?.find(({ InstanceId }) => InstanceId === instanceId);
      if (raw) return toSsmAgent(raw);
      NextToken = page.NextToken;
    } while (NextToken);
    return null;
  };
  const handleUnregistered = (error: Error): null => {
    if (error.name !== 'InvalidInstanceId') throw error;
    return null;
  };
  return session.request(AGENT_STATUS_ACTION, (signal) => findAgent(signal).catch(handleUnregistered), timeoutMs);
}
