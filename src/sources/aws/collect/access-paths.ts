import type { Reservation } from '@aws-sdk/client-ec2';
import type { AlternativePaths, TunnelType } from '../../../model/alternative-paths.ts';
import { createMissingFact } from '../../../model/fact.ts';
import type { ResourceId } from '../../../model/network.ts';
import { listDistinct } from '../../../util/collections.ts';
import { buildFilter } from '../api/filters.ts';
import { normalizeResponses } from '../normalize/index.ts';
import type { Ec2Responses } from '../normalize/responses.ts';
import type { AwsSession } from '../session.ts';
import { Ec2Collector, INCLUDE_RETIRED_IMAGES } from './collector.ts';

interface AccessPathQuery {
  region: string;
  instanceId: ResourceId;
  vpcId: ResourceId;
  /** The only tunnel type to read. If absent, all tunnel types and the jump host candidates are read. */
  tunnelType?: TunnelType;
  /** The total timeout for all calls. */
  timeoutMs: number;
}

/** Each candidate is evaluated twice, and the security groups of all candidates must fit in one filter. */
const MAX_JUMP_CANDIDATES = 20;
const JUMP_HOST_NAME = /bastion|jump/i;

/** Selects jump host candidates, one per reservation, with those whose Name tag suggests a jump host first. */
function selectJumpCandidates(reservations: Reservation[], instanceId: ResourceId): Reservation[] {
  const instances = reservations.flatMap(({ OwnerId, Instances = [] }) =>
    Instances.map((instance) => ({ OwnerId, ...instance })),
  );
  const getSortKey = ({ Tags = [], InstanceId }: (typeof instances)[number]): string =>
    `${Tags.some(({ Key, Value = '' }) => Key === 'Name' && JUMP_HOST_NAME.test(Value)) ? 0 : 1} ${InstanceId}`;
  return instances
    .filter((instance) => instance.InstanceId !== instanceId && instance.PublicIpAddress && !instance.Platform)
    .sort((left, right) => (getSortKey(left) < getSortKey(right) ? -1 : 1))
    .slice(0, MAX_JUMP_CANDIDATES)
    .map((instance) => ({ OwnerId: instance.OwnerId, Instances: [instance] }));
}

async function readNetwork(session: AwsSession, query: AccessPathQuery): Promise<Ec2Responses> {
  const { region, instanceId, vpcId, tunnelType, timeoutMs } = query;
  const deadline = Date.now() + timeoutMs;
  const collector = new Ec2Collector((operation, input) =>
    session.call(region, operation, input, { timeoutMs: deadline - Date.now() }),
  );
  const { responses } = collector;
  const vpcFilter = buildFilter('vpc-id', [vpcId]);

  const publicInstanceFilters = [
    vpcFilter,
    buildFilter('instance-state-name', ['running']),
    buildFilter('ip-address', ['*']),
  ];
  const [endpointResponse, instanceResponse] = await Promise.all([
    collector.read('DescribeInstanceConnectEndpoints', vpcFilter),
    tunnelType
      ? undefined
      : collector.read('DescribeInstances', { Filters: publicInstanceFilters.flatMap(({ Filters }) => Filters) }),
  ]);
  const endpoints = endpointResponse?.InstanceConnectEndpoints ?? [];
  const Reservations = selectJumpCandidates(instanceResponse?.Reservations ?? [], instanceId);
  responses.DescribeInstances = { Reservations };
  const jumpHosts = Reservations.flatMap(({ Instances = [] }) => Instances);
  if (endpoints.length + jumpHosts.length === 0) return responses;

  const interfaceIds = endpoints.flatMap(({ NetworkInterfaceIds = [] }) => NetworkInterfaceIds);
  const securityGroupIds = listDistinct([
    ...endpoints.flatMap(({ SecurityGroupIds = [] }) => SecurityGroupIds),
    ...jumpHosts.flatMap(({ SecurityGroups = [] }) => SecurityGroups.map(({ GroupId }) => GroupId)),
  ]);
  const subnetIds = listDistinct([...endpoints, ...jumpHosts].map(({ SubnetId }) => SubnetId));
  const imageIds = listDistinct(jumpHosts.map(({ ImageId }) => ImageId));
  await Promise.all([
    collector.readVpcs({ vpcIds: [vpcId], subnetIds, securityGroupIds }),
    interfaceIds.length > 0 && collector.list('DescribeNetworkInterfaces', 'network-interface-id', interfaceIds),
    imageIds.length > 0 &&
      collector.read('DescribeImages', { ...buildFilter('image-id', imageIds), ...INCLUDE_RETIRED_IMAGES }),
    jumpHosts.length > 0 && collector.readPublicAccess(),
  ]);
  return responses;
}

async function readAgentStatus(session: AwsSession, query: AccessPathQuery): Promise<AlternativePaths['agent']> {
  const { region, instanceId, tunnelType, timeoutMs } = query;
  // If EC2 uses a custom endpoint, such as a mock, do not query the real Systems Manager unless the user requested it.
  if (!tunnelType && session.settings.endpoint && !session.settings.resolveEndpoint('ssm')) {
    return createMissingFact('a custom endpoint is set for EC2 but not for Systems Manager');
  }
  const { readSsmAgent } = await import('./systems-manager.ts');
  return readSsmAgent(session, region, instanceId, timeoutMs);
}

/** Reads the alternative access paths to `query.instanceId`. A failed call makes only its own facts missing. */
export async function readAccessPaths(session: AwsSession, query: AccessPathQuery): Promise<AlternativePaths> {
  const { instanceId, tunnelType } = query;
  const [responses, agent] = await Promise.all([
    tunnelType === 'ssm' ? {} : readNetwork(session, query),
    tunnelType === 'eice' ? undefined : readAgentStatus(session, query),
  ]);
  const network = normalizeResponses(responses);
  return { instanceId, network, agent, jumpCandidates: Object.keys(network.instances.items) };
}
