import type { ResourceId } from './network.ts';

/**
 * What a flow log shows of one connection. `unanswered`: it was accepted, and a complete log of all traffic has no
 * return traffic. `accepted`: it was accepted, and the records that were read cannot show the return traffic's fate.
 */
export const FLOW_OUTCOMES = ['rejected', 'return-rejected', 'unanswered', 'accepted', 'answered'] as const;

export type FlowOutcome = (typeof FLOW_OUTCOMES)[number];

/** The connections from one IP address to the SSH port. */
export interface FlowSource {
  address: string;
  connectionCount: number;
  /** Of the latest connection. */
  outcome: FlowOutcome;
  lastSeenAt: number;
}

/** The failure in a log that a live diagnosis follows up on. */
export interface PastFailure {
  /** Absent if the log has no timestamps. */
  loggedAt?: number;
  isAtJumpHost?: boolean;
}

/** A summary of the flow log records of one interface and port. Times are milliseconds since the epoch. */
export interface FlowLogSummary {
  interfaceId: ResourceId;
  startTime: number;
  endTime: number;
  trafficType: 'ALL' | 'ACCEPT' | 'REJECT';
  /** The page limit was reached, so later records were not read. */
  isTruncated: boolean;
  pastFailure?: PastFailure;
  /** The traffic from the source IP of this diagnosis. */
  knownSource?: FlowSource;
  /** Other sources that kept retrying without a response. Any of them can be a scanner. */
  retryingSources: FlowSource[];
}

/** The latest CloudWatch data point of each metric. A metric without a recent one is absent. */
export interface GuestMetrics {
  cpuPercent?: number;
  creditBalance?: number;
  surplusCreditBalance?: number;
  ebsIoBalancePercent?: number;
  ebsByteBalancePercent?: number;
  /** Read only when the credits are exhausted. */
  creditMode?: 'standard' | 'unlimited';
}

/** One credit is one vCPU-minute. A throttled instance's balance stays slightly above 0. */
export function hasExhaustedCredits({ creditBalance = Infinity }: GuestMetrics): boolean {
  return creditBalance < 1;
}
