import { join } from 'shlex';
import { createManualFix, defineFinding, defineFindings, type FixProposal } from '../../../engine/finding.ts';
import { buildAwsScopeFlags } from '../../../engine/login/commands.ts';
import type { InstanceContext, Prediction } from '../../../engine/rule-context.ts';
import { formatCidr, getAddressFamily, isIpAddress, isPublicAddress, toAddressSet } from '../../../model/address.ts';
import { findConnectEndpoint, isUsableEndpointState } from '../../../model/alternative-paths.ts';
import { findInstanceVpcId, findPrimaryInterface } from '../../../model/destination.ts';
import { type Destination, getSourceCidr, type Target } from '../../../model/evidence.ts';
import { createMissingFact, type Fact, getKnownValue, isMissing } from '../../../model/fact.ts';
import { lookUpResource, type Network, type NetworkInterface, type ResourceTable } from '../../../model/network.ts';
import type { ConnectEndpoint } from '../../../model/vpc-links.ts';
import { predictPath } from '../index.ts';
import {
  addTunnelStep,
  createBlockedTunnelState,
  createUnknownTunnelState,
  predictInstanceState,
  replaceRouteStep,
  type TunnelState,
} from './tunnel.ts';

export const endpointFindings = defineFindings({
  'no-connect-endpoint': defineFinding<{ vpc: string }>({
    layer: 'route',
    severity: 'error',
    formatSummary: ({ vpc }) => `${vpc} has no Instance Connect Endpoint.`,
    formatMessage: ({ vpc }) => `${vpc} has no EC2 Instance Connect Endpoint to open a tunnel through.`,
  }),
  'connect-endpoint-not-ready': defineFinding<{ endpoint: string; state: string }>({
    layer: 'route',
    severity: 'error',
    formatSummary: ({ endpoint }) => `The Instance Connect Endpoint ${endpoint} is not usable.`,
    formatMessage: ({ endpoint, state }) => `${endpoint} is in the state ${state}, so it cannot open tunnels.`,
  }),
  'connect-endpoint-port': defineFinding<{ port: number }>({
    layer: 'route',
    severity: 'error',
    formatSummary: ({ port }) => `An Instance Connect Endpoint does not support port ${port}.`,
    formatMessage: ({ port }) =>
      `An Instance Connect Endpoint opens tunnels only to ports 22 and 3389, and rejects port ${port}.`,
  }),
});

const TITLE = 'Endpoint';
/** AWS rejects a tunnel to any other port. */
export const ENDPOINT_PORTS = [22, 3389];
const UNKNOWN_CLIENT_IP = createMissingFact('your public IPv4 address is not known');

/** Returns the target's destination if it is a private IP, or else the instance's primary private IP. */
export function getPrivateDestination({ instance, target: { destination } }: InstanceContext): Destination | null {
  const [interfaceId] = instance.interfaceIds;
  if (destination?.kind === 'private') return destination;
  return interfaceId ? { interfaceId, kind: 'private', addressIndex: 0 } : null;
}

function getClientCidr({ source }: Target): Fact<string> {
  if (isMissing(source)) return source;
  const cidr = getSourceCidr(source.value);
  return cidr && getAddressFamily(toAddressSet(cidr)) === 4 && isPublicAddress(cidr) ? cidr : UNKNOWN_CLIENT_IP;
}

function addTableItem<T extends { id: string }>(table: ResourceTable<T>, item: T): ResourceTable<T> {
  return { ...table, items: { ...table.items, [item.id]: item } };
}

/**
 * Adds `endpoint` to the network as an instance, so that the checks for a source instance apply to it. With
 * `preservesClientIp`, its interface has the client's IP: its security groups still apply, and return traffic still
 * reaches it.
 */
function modelEndpointAsInstance(
  { network, target, instance }: InstanceContext,
  endpoint: ConnectEndpoint,
  preservesClientIp: boolean,
): Network {
  const { id, vpcId, subnetId, securityGroupIds, ownerId, location } = endpoint;
  const range = getClientCidr(target);
  const client = isMissing(range) ? range : formatCidr(range);
  const clientIp = isMissing(client) || isIpAddress(client) ? client : UNKNOWN_CLIENT_IP;
  const privateIp = preservesClientIp
    ? clientIp
    : (endpoint.privateIp ?? createMissingFact(`the address of ${id} is not known`));
  const nic: NetworkInterface = {
    ...{ id, vpcId, subnetId, securityGroupIds, ownerId, location },
    instanceId: id,
    deviceIndex: 0,
    addresses: [{ privateIp, isPrimary: true, public: null }],
    ipv6Addresses: [],
  };
  const subnet = getKnownValue(lookUpResource(network.subnets, subnetId));
  return {
    ...network,
    instances: addTableItem(network.instances, { ...instance, id, interfaceIds: [id] }),
    interfaces: addTableItem(network.interfaces, nic),
    // An unknown address is assumed to be within its subnet's CIDR block.
    subnets: preservesClientIp && subnet ? addTableItem(network.subnets, { ...subnet, cidr: range }) : network.subnets,
  };
}

export function buildEndpointCreationFix(context: InstanceContext): FixProposal {
  const subnet = getKnownValue(findPrimaryInterface(context.network, context.instance)?.subnetId);
  const createArgs = ['aws', 'ec2', 'create-instance-connect-endpoint', '--subnet-id', subnet ?? 'SUBNET_ID'];
  return {
    summary: `Create an endpoint, which takes a few minutes, and allow its security group to reach port ${context.target.port.value}.`,
    commands: context.iac
      ? []
      : [join([...createArgs, '--no-preserve-client-ip', ...buildAwsScopeFlags(context.target)])],
  };
}

function checkEndpointState(context: InstanceContext, { id, state, location }: ConnectEndpoint): TunnelState {
  if (isMissing(state)) return createUnknownTunnelState(`${id} is ready`, state, id);
  if (isUsableEndpointState(state)) return { status: 'pass', summary: `through ${id}`, findings: [] };
  const fix =
    state === 'create-in-progress'
      ? createManualFix('Wait a few minutes, and run again.')
      : buildEndpointCreationFix(context);
  const rawFinding = endpointFindings.create(
    'connect-endpoint-not-ready',
    { endpoint: id, state },
    { resource: id, location, fix },
  );
  return createBlockedTunnelState(`${id} is ${state}`, rawFinding);
}

function predictFromEndpoint(
  context: InstanceContext,
  endpoint: ConnectEndpoint,
  preservesClientIp: boolean,
): Prediction {
  const source = {
    value: { kind: 'instance', instanceId: endpoint.id },
    origin: { kind: 'connect-endpoint' },
  } as const;
  const target = { ...context.target, destination: getPrivateDestination(context), source };
  const predictVariant = (usesClientIp: boolean): Prediction =>
    predictPath({ ...context, network: modelEndpointAsInstance(context, endpoint, usesClientIp), target });
  // AWS delivers return traffic for a preserved client IP to the endpoint, so the routes to that IP do not apply.
  return preservesClientIp ? replaceRouteStep(predictVariant(true), predictVariant(false)) : predictVariant(false);
}

/** Predicts the path through the Instance Connect Endpoint of the instance's VPC. */
export function predictThroughEndpoint(context: InstanceContext): Prediction {
  const { network, instance } = context;
  const buildTunnelOnlyPrediction = (tunnel: TunnelState): Prediction =>
    addTunnelStep(predictInstanceState(context, 'needs the endpoint'), TITLE, tunnel);
  const port = context.target.port.value;
  if (!ENDPOINT_PORTS.includes(port)) {
    const fix = createManualFix('Configure sshd to also listen on port 22, or connect through Session Manager.');
    const rawFinding = endpointFindings.create('connect-endpoint-port', { port }, { resource: instance.id, fix });
    return buildTunnelOnlyPrediction(createBlockedTunnelState(`does not support port ${port}`, rawFinding));
  }
  const endpoint = findConnectEndpoint(network, instance.id);
  if (isMissing(endpoint))
    return buildTunnelOnlyPrediction(
      createUnknownTunnelState('the VPC has an Instance Connect Endpoint', endpoint, instance.id),
    );
  if (!endpoint) {
    const vpc = findInstanceVpcId(network, instance.id) ?? 'The VPC';
    return buildTunnelOnlyPrediction(
      createBlockedTunnelState(
        'none',
        endpointFindings.create(
          'no-connect-endpoint',
          { vpc },
          { resource: vpc, fix: buildEndpointCreationFix(context) },
        ),
      ),
    );
  }
  const { id, preservesClientIp } = endpoint;
  const state = checkEndpointState(context, endpoint);
  if (state.status === 'fail' && endpoint.state !== 'create-in-progress') return buildTunnelOnlyPrediction(state);
  const condition = `${id} reaches ${instance.id}`;
  if (endpoint.isIpv6Only)
    return buildTunnelOnlyPrediction(
      createUnknownTunnelState(condition, createMissingFact('it is IPv6-only, and only IPv4 paths are checked'), id),
    );
  if (findPrimaryInterface(network, instance)?.addresses.length === 0) {
    return buildTunnelOnlyPrediction(
      createUnknownTunnelState(
        condition,
        createMissingFact(`${instance.id} is IPv6-only, and only IPv4 paths are checked`),
        id,
      ),
    );
  }
  if (!isMissing(preservesClientIp))
    return addTunnelStep(predictFromEndpoint(context, endpoint, preservesClientIp), TITLE, state);
  const [translatedPrediction, preservedPrediction] = [
    predictFromEndpoint(context, endpoint, false),
    predictFromEndpoint(context, endpoint, true),
  ];
  if (translatedPrediction.outcome === preservedPrediction.outcome)
    return addTunnelStep(translatedPrediction, TITLE, state);
  return buildTunnelOnlyPrediction(
    state.status === 'fail' ? state : createUnknownTunnelState(condition, preservesClientIp, id),
  );
}
