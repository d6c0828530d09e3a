import { CloudWatchClient, GetMetricDataCommand, type MetricDataResult } from '@aws-sdk/client-cloudwatch';
import { DescribeInstanceCreditSpecificationsCommand } from '@aws-sdk/client-ec2';
import { createMissingFact, type Fact, getKnownValue, isMissing } from '../../../model/fact.ts';
import type { Instance } from '../../../model/instance.ts';
import { type GuestMetrics, hasExhaustedCredits } from '../../../model/telemetry.ts';
import { TELEMETRY_ACTIONS } from '../api/operations.ts';
import type { AwsSession } from '../session.ts';
import { buildSingleAttemptConfig, createSingleAttemptEc2Client, LOOKUP_TIMEOUT_MS } from './clients.ts';

const METRIC_NAMES = {
  cpuPercent: 'CPUUtilization',
  creditBalance: 'CPUCreditBalance',
  surplusCreditBalance: 'CPUSurplusCreditBalance',
  ebsIoBalancePercent: 'EBSIOBalance%',
  ebsByteBalancePercent: 'EBSByteBalance%',
} satisfies Partial<Record<keyof GuestMetrics, string>>;
/** The resolution of basic monitoring, and of the credit metrics. */
const PERIOD_SECONDS = 300;
/** A data point is dated at the start of its period, and is published minutes after its end. */
const MAX_AGE_MINUTES = 20;

function findLatestValue({ Timestamps = [], Values = [] }: MetricDataResult, startTime: number): number | undefined {
  const times = Timestamps.map(Number);
  const latestTime = Math.max(startTime, ...times);
  const value = Values[times.indexOf(latestTime)];
  return Number.isFinite(value) ? value : undefined;
}

/** Reads the recent load of `instance`. Data points from before its latest start are ignored. */
export async function readGuestMetrics(
  session: AwsSession,
  region: string,
  { id, startedAt = 0 }: Pick<Instance, 'id' | 'startedAt'>,
): Promise<Fact<GuestMetrics>> {
  const now = Date.now();
  const startTime = now - MAX_AGE_MINUTES * 60_000;
  const client = new CloudWatchClient(buildSingleAttemptConfig(session, 'cloudwatch', region));
  const command = new GetMetricDataCommand({
    StartTime: new Date(startTime),
    EndTime: new Date(now),
    MetricDataQueries: Object.entries(METRIC_NAMES).map(([Id, MetricName]) => ({
      Id,
      MetricStat: {
        Metric: { Namespace: 'AWS/EC2', MetricName, Dimensions: [{ Name: 'InstanceId', Value: id }] },
        Period: PERIOD_SECONDS,
        Stat: 'Average',
      },
    })),
  });
  // The SDK does not validate types, so a malformed response has to fail within the request.
  const entries = await session.request(
    TELEMETRY_ACTIONS.getMetricData,
    async (abortSignal) =>
      ((await client.send(command, { abortSignal })).MetricDataResults ?? []).flatMap((result) => {
        const value = findLatestValue(result, Math.max(startTime, startedAt));
        return value !== undefined && Object.hasOwn(METRIC_NAMES, result.Id ?? '') ? [[result.Id, value]] : [];
      }),
    LOOKUP_TIMEOUT_MS,
  );
  if (isMissing(entries)) return entries;
  if (entries.length === 0)
    return createMissingFact(`CloudWatch has no data point from the last ${MAX_AGE_MINUTES} minutes of this boot`);
  const metrics: GuestMetrics = Object.fromEntries(entries);
  if (!hasExhaustedCredits(metrics)) return metrics;
  const specifications = await session.request(
    TELEMETRY_ACTIONS.describeCreditSpecifications,
    (abortSignal) =>
      createSingleAttemptEc2Client(session, region).send(
        new DescribeInstanceCreditSpecificationsCommand({ InstanceIds: [id] }),
        { abortSignal },
      ),
    now + LOOKUP_TIMEOUT_MS - Date.now(),
  );
  const creditMode = getKnownValue(specifications)?.InstanceCreditSpecifications?.[0]?.CpuCredits;
  return creditMode === 'standard' || creditMode === 'unlimited' ? { ...metrics, creditMode } : metrics;
}
