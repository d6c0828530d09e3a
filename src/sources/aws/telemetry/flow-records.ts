import { formatCidr, isIpAddress, normalizeCidr } from '../../../model/address.ts';
import type { ResourceId } from '../../../model/network.ts';
import type { FlowLogSummary, FlowOutcome, FlowSource, PastFailure } from '../../../model/telemetry.ts';

const DEFAULT_FIELDS =
  'version account-id interface-id srcaddr dstaddr srcport dstport protocol packets bytes start end action log-status';
const REQUIRED_FIELDS = ['srcaddr', 'dstaddr', 'srcport', 'dstport', 'action'];
const TCP_PROTOCOL = '6';
/** A stateless scanner sends one SYN per connection, whereas a TCP stack retransmits it. */
const MIN_RETRANSMITTED_PACKETS = 2;
const MIN_RETRIED_CONNECTIONS = 3;
/** ssh makes one connection, and sends at least this many SYNs unless ConnectTimeout is short. */
const MIN_SINGLE_CONNECTION_PACKETS = 5;
/** A tool can print its error this long after its last packet. */
const MAX_ERROR_DELAY_MS = 300_000;
/** The times of a record are accurate to 60 seconds. */
const RECORD_TIME_TOLERANCE_MS = 60_000;
const MAX_RETRYING_SOURCES = 10;

export interface FlowQuery {
  interfaceId: ResourceId;
  /** The private IPs and IPv6 addresses of the interface. */
  localAddresses: string[];
  port: number;
  /** The addresses that this diagnosis connects from. */
  sourceAddresses: string[];
  pastFailure?: PastFailure;
}

export interface FlowRecord {
  peerAddress: string;
  peerPort: string;
  isInbound: boolean;
  isAccepted: boolean;
  packetCount: number;
  startTime: number;
  endTime: number;
}

interface Connection extends Omit<FlowSource, 'connectionCount'> {
  firstSeenAt: number;
  inboundPacketCount: number;
}

/** Lists the field names of `logFormat`, in order. */
export function parseLogFormat(logFormat: string | undefined): string[] {
  return (logFormat?.trim() || DEFAULT_FIELDS).split(/\s+/).map((field) => field.replace(/^\$\{(.*)\}$/, '$1'));
}

export function listMissingFields(fields: string[]): string[] {
  return REQUIRED_FIELDS.filter((field) => !fields.includes(field));
}

/** Flow logs do not compress IPv6 addresses. */
function normalizeAddress(text: string = ''): string | undefined {
  if (!isIpAddress(text)) return undefined;
  return text.includes(':') ? formatCidr(normalizeCidr(text) ?? text) : text;
}

/** Parses `message`. Returns `undefined` unless it is TCP traffic to or from the port and interface of `query`. */
export function parseFlowRecord(
  { message = '', timestamp = Number.NaN }: { message?: string; timestamp?: number },
  fields: string[],
  { interfaceId, localAddresses, port }: FlowQuery,
): FlowRecord | undefined {
  const values = message.trim().split(/\s+/);
  if (values.length !== fields.length) return undefined;
  const getField = (name: string): string | undefined => {
    const value = values[fields.indexOf(name)];
    return value === '-' ? undefined : value;
  };
  const getTime = (name: string): number =>
    /^\d{1,10}$/.test(getField(name) ?? '') ? Number(getField(name)) * 1000 : timestamp;
  const isSshEndpoint = (side: 'src' | 'dst'): boolean =>
    getField(`${side}port`) === String(port) &&
    localAddresses.includes(normalizeAddress(getField(`${side}addr`)) ?? '');
  const action = getField('action');
  if (action !== 'ACCEPT' && action !== 'REJECT') return undefined;
  if ((getField('interface-id') ?? interfaceId) !== interfaceId) return undefined;
  if ((getField('protocol') ?? TCP_PROTOCOL) !== TCP_PROTOCOL) return undefined;
  const isInbound = isSshEndpoint('dst');
  if (!isInbound && !isSshEndpoint('src')) return undefined;
  const peerSide = isInbound ? 'src' : 'dst';
  // With only one of the packet-level fields, the two directions of a connection could name different peers.
  const hasPacketAddresses = getField('pkt-srcaddr') && getField('pkt-dstaddr');
  const peerAddress = normalizeAddress(getField(`${hasPacketAddresses ? 'pkt-' : ''}${peerSide}addr`));
  const peerPort = getField(`${peerSide}port`);
  const [startTime, endTime] = [getTime('start'), getTime('end')];
  if (!peerAddress || !peerPort || Number.isNaN(startTime + endTime)) return undefined;
  const packetCount = Number(getField('packets')) || 1;
  return { peerAddress, peerPort, isInbound, isAccepted: action === 'ACCEPT', packetCount, startTime, endTime };
}

function getOutcome(records: FlowRecord[], isComplete: boolean): FlowOutcome {
  // The filters can change during a connection, so only the records that overlap the latest one count.
  const latestStartTime = records.reduce((time, { startTime }) => Math.max(time, startTime), 0);
  const latestRecords = records.filter(({ endTime }) => endTime >= latestStartTime - RECORD_TIME_TOLERANCE_MS);
  const returnRecords = latestRecords.filter(({ isInbound }) => !isInbound);
  if (returnRecords.some(({ isAccepted }) => isAccepted)) return 'answered';
  if (returnRecords.length > 0) return 'return-rejected';
  if (!latestRecords.some(({ isAccepted }) => isAccepted)) return 'rejected';
  // The last packet of a connection that worked can be alone in its aggregation interval.
  if (records.some(({ isInbound, isAccepted }) => !isInbound && isAccepted)) return 'answered';
  return isComplete ? 'unanswered' : 'accepted';
}

function listConnections(records: FlowRecord[], isComplete: boolean): Connection[] {
  const groups = Map.groupBy(records, ({ peerAddress, peerPort }) => `${peerAddress} ${peerPort}`);
  return [...groups.values()].map((group) => ({
    address: group[0]?.peerAddress ?? '',
    outcome: getOutcome(group, isComplete),
    firstSeenAt: group.reduce((time, { startTime }) => Math.min(time, startTime), Infinity),
    lastSeenAt: group.reduce((time, { endTime }) => Math.max(time, endTime), 0),
    // The host retransmits a rejected SYN-ACK even to a scanner, so return traffic is not counted.
    inboundPacketCount: group.reduce((sum, { isInbound, packetCount }) => sum + (isInbound ? packetCount : 0), 0),
  }));
}

function toFlowSource(connections: Connection[]): FlowSource {
  const { address, outcome, lastSeenAt } = connections.reduce((latest, connection) =>
    connection.lastSeenAt >= latest.lastSeenAt ? connection : latest,
  );
  return { address, outcome, lastSeenAt, connectionCount: connections.length };
}

/** Checks whether `connections`, all from one address, have the pattern of a client that retries without a response. */
function isRetryingClient(connections: Connection[], isTimeKnown: boolean): boolean {
  if (connections.some(({ outcome }) => outcome === 'answered' || outcome === 'accepted')) return false;
  const countConnections = (minPackets: number): number =>
    connections.filter(({ inboundPacketCount }) => inboundPacketCount >= minPackets).length;
  return (
    countConnections(MIN_RETRANSMITTED_PACKETS) >= MIN_RETRIED_CONNECTIONS ||
    (isTimeKnown && countConnections(MIN_SINGLE_CONNECTION_PACKETS) > 0)
  );
}

/**
 * Selects the sources in `records` that can be the client of `query`. `isComplete`: the records include both accepted
 * and rejected traffic, and all of them were read.
 */
export function summarizeFlowRecords(
  records: FlowRecord[],
  { sourceAddresses, pastFailure }: FlowQuery,
  isComplete: boolean,
): Pick<FlowLogSummary, 'knownSource' | 'retryingSources'> {
  const loggedAt = pastFailure?.loggedAt;
  const connections = listConnections(records, isComplete).filter(
    ({ firstSeenAt }) => firstSeenAt <= (loggedAt ?? Infinity) + RECORD_TIME_TOLERANCE_MS,
  );
  const groups = [...Map.groupBy(connections, ({ address }) => address).values()]
    .map((group) => ({ group, source: toFlowSource(group) }))
    .filter(({ source }) => source.lastSeenAt >= (loggedAt ?? 0) - MAX_ERROR_DELAY_MS)
    .sort((left, right) => right.source.lastSeenAt - left.source.lastSeenAt);
  const knownSource = groups.find(({ source }) => sourceAddresses.includes(source.address))?.source;
  const retryingSources = groups
    .filter(({ group, source }) => source !== knownSource && isRetryingClient(group, loggedAt !== undefined))
    .map(({ source }) => source)
    .sort((left, right) => right.connectionCount - left.connectionCount);
  return { ...(knownSource && { knownSource }), retryingSources: retryingSources.slice(0, MAX_RETRYING_SOURCES) };
}
