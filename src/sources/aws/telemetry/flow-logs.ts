import { CloudWatchLogsClient, FilterLogEventsCommand } from '@aws-sdk/client-cloudwatch-logs';
import { DescribeFlowLogsCommand, type FlowLog } from '@aws-sdk/client-ec2';
import { createMissingFact, type Fact, isMissing, type Missing } from '../../../model/fact.ts';
import type { FlowLogSummary } from '../../../model/telemetry.ts';
import { formatList } from '../../../util/text.ts';
import { TELEMETRY_ACTIONS } from '../api/operations.ts';
import type { AwsSession } from '../session.ts';
import { buildSingleAttemptConfig, createSingleAttemptEc2Client, LOOKUP_TIMEOUT_MS } from './clients.ts';
import {
  type FlowQuery,
  type FlowRecord,
  listMissingFields,
  parseFlowRecord,
  parseLogFormat,
  summarizeFlowRecords,
} from './flow-records.ts';

/** A page has at most 1 MB, and can be empty. */
const MAX_PAGES = 10;
const MINUTE_MS = 60_000;
/** How far back to search when the time of the failure is not known. */
const RECENT_WINDOW_MS = 60 * MINUTE_MS;
/** Covers the default connection timeout of Terraform and Packer, and an aggregation interval of 10 minutes. */
const WINDOW_BEFORE_FAILURE_MS = 20 * MINUTE_MS;
const WINDOW_AFTER_FAILURE_MS = 2 * MINUTE_MS;

type TimeWindow = Pick<FlowLogSummary, 'startTime' | 'endTime'>;

function getLogGroupName({ LogGroupName, LogDestination }: FlowLog): string | undefined {
  return LogGroupName || /^arn:[\w-]+:logs:.*?:log-group:([^:]+)/.exec(LogDestination ?? '')?.[1];
}

/** Returns why `flowLog` cannot be read, or `undefined` if it can. */
function findUnreadableReason(flowLog: FlowLog): string | undefined {
  const { LogDestinationType = 'cloud-watch-logs', DeliverLogsStatus, LogFormat } = flowLog;
  if (LogDestinationType !== 'cloud-watch-logs' || !getLogGroupName(flowLog))
    return `is delivered to ${LogDestinationType === 's3' ? 'S3' : 'another service'}, and sshwhy reads only CloudWatch Logs`;
  if (DeliverLogsStatus === 'FAILED') return 'fails to deliver its records';
  const missingFields = listMissingFields(parseLogFormat(LogFormat));
  return missingFields.length > 0 ? `has a format without ${formatList(missingFields, 'or')}` : undefined;
}

/** Selects one flow log of all traffic, or else one of each traffic type, so that no packet is counted twice. */
function selectFlowLogs(flowLogs: FlowLog[]): FlowLog[] | Missing {
  const readableLogs = flowLogs.filter((flowLog) => !findUnreadableReason(flowLog));
  const findByType = (type: string): FlowLog[] => readableLogs.filter((log) => log.TrafficType === type).slice(0, 1);
  const completeLogs = findByType('ALL');
  const selectedLogs = completeLogs.length > 0 ? completeLogs : ['ACCEPT', 'REJECT'].flatMap(findByType);
  if (selectedLogs.length > 0) return selectedLogs;
  const [firstLog] = flowLogs;
  if (!firstLog) return createMissingFact('the interface, its subnet and its VPC have no flow log');
  return createMissingFact(`${firstLog.FlowLogId} ${findUnreadableReason(firstLog) ?? 'has an unknown traffic type'}`);
}

async function listFlowLogs(
  session: AwsSession,
  region: string,
  resourceIds: string[],
  abortSignal: AbortSignal,
): Promise<FlowLog[]> {
  const client = createSingleAttemptEc2Client(session, region);
  const Filter = [{ Name: 'resource-id', Values: resourceIds }];
  const flowLogs: FlowLog[] = [];
  let NextToken: string | undefined;
  for (let pageIndex = 0; pageIndex < MAX_PAGES; pageIndex += 1) {
    const page = await client.send(new DescribeFlowLogsCommand({ Filter, NextToken }), { abortSignal });
    flowLogs.push(...(page.FlowLogs ?? []).filter(({ ResourceId = '' }) => resourceIds.includes(ResourceId)));
    NextToken = page.NextToken;
    if (!NextToken) return flowLogs;
  }
  throw new Error(`the response has more than ${MAX_PAGES} pages`);
}

async function readRecords(
  client: CloudWatchLogsClient,
  flowLog: FlowLog,
  query: FlowQuery,
  window: TimeWindow,
  abortSignal: AbortSignal,
): Promise<{ records: FlowRecord[]; isTruncated: boolean }> {
  const fields = parseLogFormat(flowLog.LogFormat);
  const hasPortAtEdge = [fields[0], fields.at(-1)].some((field) => field === 'srcport' || field === 'dstport');
  const input = {
    ...window,
    logGroupName: getLogGroupName(flowLog),
    logStreamNamePrefix: query.interfaceId,
    // The pattern only reduces the response. `parseFlowRecord` decides what matches.
    filterPattern: hasPortAtEdge ? `"${query.port}"` : `" ${query.port} "`,
  };
  const records: FlowRecord[] = [];
  let nextToken: string | undefined;
  for (let pageIndex = 0; pageIndex < MAX_PAGES; pageIndex += 1) {
    const page = await client.send(new FilterLogEventsCommand({ ...input, nextToken }), { abortSignal });
    // The SDK parses an empty body as a response without the list.
    if (!page.events && !page.nextToken) throw new Error('the response was empty');
    for (const event of page.events ?? []) {
      const record = parseFlowRecord(event, fields, query);
      if (record && record.endTime >= window.startTime && record.startTime <= window.endTime) records.push(record);
    }
    nextToken = page.nextToken;
    if (!nextToken) break;
  }
  return { records, isTruncated: Boolean(nextToken) };
}

/** Summarizes the flow log records for `query`. `resourceIds` are the interface, its subnet and its VPC. */
export async function readFlowLog(
  session: AwsSession,
  region: string,
  resourceIds: string[],
  query: FlowQuery,
): Promise<Fact<FlowLogSummary>> {
  const now = Date.now();
  const flowLogs = await session.request(
    TELEMETRY_ACTIONS.describeFlowLogs,
    (signal) => listFlowLogs(session, region, resourceIds, signal),
    LOOKUP_TIMEOUT_MS,
  );
  const selectedLogs = isMissing(flowLogs) ? flowLogs : selectFlowLogs(flowLogs);
  if (isMissing(selectedLogs)) return selectedLogs;
  const { interfaceId, pastFailure } = query;
  const loggedAt = pastFailure?.loggedAt;
  const window =
    loggedAt === undefined
      ? { startTime: now - RECENT_WINDOW_MS, endTime: now }
      : { startTime: loggedAt - WINDOW_BEFORE_FAILURE_MS, endTime: loggedAt + WINDOW_AFTER_FAILURE_MS };
  const client = new CloudWatchLogsClient(buildSingleAttemptConfig(session, 'cloudwatch_logs', region));
  const results = await session.request(
    TELEMETRY_ACTIONS.filterLogEvents,
    (signal) => Promise.all(selectedLogs.map((flowLog) => readRecords(client, flowLog, query, window, signal))),
    now + LOOKUP_TIMEOUT_MS - Date.now(),
  );
  if (isMissing(results)) return results;
  const trafficType = (selectedLogs.length === 1 && selectedLogs[0]?.TrafficType) || 'ALL';
  const isTruncated = results.some((result) => result.isTruncated);
  const records = results.flatMap((result) => result.records);
  return {
    interfaceId,
    ...window,
    trafficType,
    isTruncated,
    ...(pastFailure && { pastFailure }),
    ...summarizeFlowRecords(records, query, trafficType === 'ALL' && !isTruncated),
  };
}
