import type { Instance, Reservation, RouteTable } from '@aws-sdk/client-ec2';
import { type Fact, getKnownValue, isMissing, PENDING } from '../../../model/fact.ts';
import type { Network, ResourceId } from '../../../model/network.ts';
import type { UserData } from '../../../model/user-data.ts';
import { listDistinct } from '../../../util/collections.ts';
import { buildFilter } from '../api/filters.ts';
import type { Ec2Input, Ec2Output } from '../api/operations.ts';
import { normalizeResponses } from '../normalize/index.ts';
import { listRoutedNatGatewayIds } from '../normalize/nat.ts';
import type { Ec2Responses, ListOperation } from '../normalize/responses.ts';
import type { AwsSession } from '../session.ts';
import { Ec2Collector } from './collector.ts';

/**
 * Reads and analyzes the user data of `InstanceId`. Returns only the analysis, because the text can contain secrets.
 */
async function readUserData(
  session: AwsSession,
  region: string,
  InstanceId: ResourceId,
): Promise<Fact<UserData | null>> {
  const response = await session.call(region, 'DescribeInstanceAttribute', { InstanceId, Attribute: 'userData' });
  if (isMissing(response)) return response;
  if (!response.UserData?.Value) return null;
  const [{ analyzeUserData }, { loadShellParser }] = await Promise.all([
    import('../../../parsers/cloud-init/index.ts'),
    import('../../../parsers/shell/index.ts'),
  ]);
  await loadShellParser();
  return analyzeUserData({ bytes: Buffer.from(response.UserData.Value, 'base64'), file: `${InstanceId}/user-data` });
}

type InternetGatewayResponse = Ec2Output<'DescribeInternetGateways'>;

const INSTANCE_OPERATIONS = [
  'DescribeImages',
  'DescribeInstanceImageMetadata',
  'DescribeInstanceStatus',
  'DescribeKeyPairs',
] as const;
const NETWORK_OPERATIONS = [
  'DescribeInternetGateways',
  'DescribeNatGateways',
  'DescribeNetworkAcls',
  'DescribeRouteTables',
  'DescribeSecurityGroups',
  'DescribeSubnets',
  'DescribeVpcBlockPublicAccessExclusions',
  'DescribeVpcBlockPublicAccessOptions',
] as const;

/** Creates the responses known after finding the instance in `reservation`. Every other operation is pending. */
export function createInitialResponses(reservation: Reservation): Ec2Responses {
  const pendingResponses = Object.fromEntries(
    [...INSTANCE_OPERATIONS, ...NETWORK_OPERATIONS].map((operation) => [operation, PENDING]),
  );
  return { ...pendingResponses, DescribeInstances: { Reservations: [reservation] } };
}

/** Which facts to collect. A source instance needs its network, but not its AMI, key pair or user data. */
export type CollectionScope = 'all' | 'network';

/** Makes all the API calls for `instance`, each as soon as its input is known, and returns the resulting network. */
export async function collectInstance(
  session: AwsSession,
  region: string,
  instance: Instance,
  initialResponses: Ec2Responses,
  onProgress?: (network: Network) => void,
  collectionScope: CollectionScope = 'all',
): Promise<Network> {
  const { InstanceId = '' } = instance;
  let userData: Fact<UserData | null> = PENDING;
  let progressImmediate: NodeJS.Immediate | undefined;
  // Coalesce progress events: responses arrive in bursts, and each event causes a new evaluation.
  const scheduleProgress = (): void => {
    clearImmediate(progressImmediate);
    progressImmediate = setImmediate(() => onProgress?.(buildNetwork()));
  };
  const collector = new Ec2Collector(
    (operation, input) => session.call(region, operation, input),
    initialResponses,
    scheduleProgress,
  );
  const { responses } = collector;

  function buildNetwork(): Network {
    const network = normalizeResponses(responses);
    const collectedInstance = network.instances.items[InstanceId];
    if (collectedInstance && collectionScope === 'all') collectedInstance.userData = userData;
    return network;
  }

  // Skip the call if `ids` is empty, because an empty ID list would list the whole account.
  async function readIfNeeded<O extends ListOperation>(
    operation: O,
    ids: ResourceId[],
    input: Ec2Input<O>,
  ): Promise<Ec2Output<O> | undefined> {
    if (ids.length > 0) return collector.read(operation, input);
    Object.assign(responses, { [operation]: {} });
    return undefined;
  }

  const interfaces = instance.NetworkInterfaces ?? [];
  const InstanceIds = listDistinct([instance.InstanceId]);
  const vpcIds = listDistinct(interfaces.map((networkInterface) => networkInterface.VpcId ?? instance.VpcId));
  const subnetIds = listDistinct(interfaces.map((networkInterface) => networkInterface.SubnetId));
  const securityGroupIds = listDistinct(
    interfaces
      .flatMap((networkInterface) => networkInterface.Groups ?? [])
      .map((securityGroup) => securityGroup.GroupId),
  );
  const ImageIds = listDistinct([instance.ImageId]);
  const KeyNames = listDistinct([instance.KeyName]);

  async function readNatGateways(): Promise<void> {
    const NatGatewayIds = listRoutedNatGatewayIds(normalizeResponses(responses), subnetIds);
    await readIfNeeded('DescribeNatGateways', NatGatewayIds, { NatGatewayIds });
  }

  // A route can reference a gateway that has since been detached, which the VPC filter omits.
  async function addDetachedGateways(
    attachedResponse: Fact<InternetGatewayResponse>,
    tables: RouteTable[],
  ): Promise<Fact<InternetGatewayResponse>> {
    if (isMissing(attachedResponse)) return attachedResponse;
    const attachedGateways = attachedResponse.InternetGateways ?? [];
    const detachedIds = listDistinct(
      tables.flatMap(({ Routes = [] }) => Routes).map((route) => route.GatewayId),
    ).filter((id) => id.startsWith('igw-') && !attachedGateways.some((gateway) => gateway.InternetGatewayId === id));
    if (detachedIds.length === 0) return attachedResponse;
    const detachedResponse = await session.call(
      region,
      'DescribeInternetGateways',
      buildFilter('internet-gateway-id', detachedIds),
    );
    return { InternetGateways: [...attachedGateways, ...(getKnownValue(detachedResponse)?.InternetGateways ?? [])] };
  }

  function readNetwork(): Promise<unknown> {
    const attachedResponse = session.call(region, 'DescribeInternetGateways', buildFilter('attachment.vpc-id', vpcIds));
    const readGateways = async (tables: RouteTable[]): Promise<void> => {
      responses.DescribeInternetGateways = await addDetachedGateways(await attachedResponse, tables);
      scheduleProgress();
    };
    return Promise.all([
      attachedResponse,
      collector.readVpcs({
        vpcIds,
        subnetIds,
        securityGroupIds,
        onRouteTables: (tables) => Promise.all([readGateways(tables), readNatGateways()]),
      }),
      collector.readPublicAccess(),
    ]);
  }

  async function readImage(): Promise<void> {
    const response = await readIfNeeded('DescribeImages', ImageIds, { ImageIds });
    // DescribeInstanceImageMetadata still returns the name of an AMI that is deregistered or no longer shared.
    await readIfNeeded('DescribeInstanceImageMetadata', response && !response.Images?.length ? ImageIds : [], {
      InstanceIds,
    });
    scheduleProgress();
  }

  async function readInstanceDetails(): Promise<void> {
    await Promise.all([
      readImage(),
      readUserData(session, region, InstanceId).then((analysis) => {
        userData = analysis;
        scheduleProgress();
      }),
      readIfNeeded('DescribeInstanceStatus', InstanceIds, {
        InstanceIds,
        IncludeAllInstances: true,
        IncludeManagedResources: true,
      }),
      readIfNeeded('DescribeKeyPairs', KeyNames, { KeyNames, IncludePublicKey: true }),
    ]);
  }

  if (collectionScope === 'network') for (const operation of INSTANCE_OPERATIONS) delete responses[operation];
  // A terminated instance has no network interfaces.
  if (vpcIds.length === 0) for (const operation of NETWORK_OPERATIONS) responses[operation] = {};
  await Promise.all([vpcIds.length > 0 && readNetwork(), collectionScope === 'all' && readInstanceDetails()]).finally(
    () => clearImmediate(progressImmediate),
  );
  return buildNetwork();
}
