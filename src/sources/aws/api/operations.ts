import { EC2_OPERATIONS, type Ec2Operation } from '../../../model/ec2-api.ts';
import type { Fact } from '../../../model/fact.ts';
import { HISTORY_ACTION } from '../../../model/history.ts';
import type * as commands from './commands.ts';

export const AGENT_STATUS_ACTION = 'ssm:DescribeInstanceInformation';

/** The optional lookups for a host that does not respond. */
export const TELEMETRY_ACTIONS = {
  describeFlowLogs: 'ec2:DescribeFlowLogs',
  describeCreditSpecifications: 'ec2:DescribeInstanceCreditSpecifications',
  filterLogEvents: 'logs:FilterLogEvents',
  getMetricData: 'cloudwatch:GetMetricData',
} as const;

export interface IamPolicy {
  Version: '2012-10-17';
  Statement: { Sid: string; Effect: 'Allow'; Action: string[]; Resource: '*' | string[]; Condition?: object }[];
}

export function toIamAction(operation: Ec2Operation): string {
  return `ec2:${operation}`;
}

/** Builds the read-only IAM policy. Describe actions do not support resource-level permissions, hence the `*`. */
export function buildReadOnlyPolicy(): IamPolicy {
  return {
    Version: '2012-10-17',
    Statement: [
      {
        Sid: 'SshwhyReadOnly',
        Effect: 'Allow',
        Action: [
          ...EC2_OPERATIONS.map(toIamAction),
          AGENT_STATUS_ACTION,
          // FilterLogEvents on `*` would read every log group of the account.
          ...Object.values(TELEMETRY_ACTIONS).filter((action) => action !== TELEMETRY_ACTIONS.filterLogEvents),
          HISTORY_ACTION,
        ],
        Resource: '*',
      },
    ],
  };
}

type Command<O extends Ec2Operation> = InstanceType<(typeof commands)[O]>;
type Result<O extends Ec2Operation> = Awaited<ReturnType<ReturnType<Command<O>['resolveMiddleware']>>>['output'];
type Shapes = { [O in Ec2Operation]: [Command<O>['input'], Omit<Result<O>, '$metadata'>] };

export type Ec2Input<O extends Ec2Operation> = Shapes[O][0];
export type Ec2Output<O extends Ec2Operation> = Shapes[O][1];

/** Calls `operation` in one region and merges all pages into one response. */
export type Ec2Call = <O extends Ec2Operation>(operation: O, input: Ec2Input<O>) => Promise<Fact<Ec2Output<O>>>;
