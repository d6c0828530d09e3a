import type * as ec2 from '@aws-sdk/client-ec2';
import type { ChangeEvent } from '../../../model/history.ts';
import { parseIsoTime } from '../../../util/iso-time.ts';

/** The fields of the supported requests and responses, under the names of the EC2 API. None of them is validated. */
export type CallFields = ec2.Route &
  ec2.NetworkAclEntry &
  ec2.IpPermission &
  ec2.SecurityGroupRule &
  Partial<Record<`${'RouteTable' | 'NetworkAcl' | 'Subnet' | 'Vpc' | 'InternetGateway'}Id`, string>> &
  Partial<Record<`${'Association' | 'NewAssociation' | 'Allocation'}Id` | 'AclProtocol' | 'CidrIp', string>> &
  Partial<Record<`${'Group' | 'Instances' | 'NetworkInterface' | 'UnknownIpPermission'}Set`, CallFields[]>> &
  Partial<Record<`${'' | 'Revoked'}SecurityGroupRuleSet` | 'SecurityGroupRuleIds', CallFields[]>> & {
    IpPermissions?: CallFields[];
    Groups?: ec2.UserIdGroupPair[];
    ReferencedGroupId?: string;
    PreviousState?: ec2.InstanceState;
    ModifySecurityGroupRulesRequest?: CallFields;
    SecurityGroupRule?: CallFields | CallFields[];
    _return?: boolean;
  };

export interface CallRecord extends Omit<ChangeEvent, 'writes'> {
  request: CallFields;
  response: CallFields;
}

/** CloudTrail's own limit for a record. */
const MAX_RECORD_LENGTH = 2 ** 20;
const MAX_ACTOR_LENGTH = 130;
const MAX_DEPTH = 12;
const NETWORK_OPERATION =
  /SecurityGroup|NetworkAcl|Route|Address|Gateway|Peering|PrefixList|PublicAccess|NetworkInterface|^(Run|Start|Stop|Terminate)Instances$|^ModifyInstanceAttribute$/;
/** The first match wins, because a tool's user agent also names its SDK. */
const TOOLS: [RegExp, string][] = [
  [/\bpulumi\b/i, 'Pulumi'],
  [/\bOpenTofu\//, 'OpenTofu'],
  [/\bpacker\b/i, 'Packer'],
  [/\bTerraform\/|terraform-provider-aws\//, 'Terraform'],
  [/\bAnsible\//, 'Ansible'],
  [/^cloudformation\.amazonaws\.com$/, 'CloudFormation'],
  [/\baws-cli\//, 'the AWS CLI'],
  [/^console\.(ec2\.)?amazonaws\.com$|^\[?Mozilla\//, 'the AWS console'],
  [/\bBoto3\/|\baws-sdk-/, 'an AWS SDK'],
];

/** Capitalizes the keys of `value`, and unwraps CloudTrail's lists: `{"items": […]}`, or `{}` if empty. */
function toApiShape(value: unknown, depth = 0): unknown {
  if (value === null || depth > MAX_DEPTH) return undefined;
  if (typeof value !== 'object') return value;
  if (Array.isArray(value)) return value.map((item) => toApiShape(item, depth + 1));
  if ('items' in value) return toApiShape(value.items, depth + 1);
  const entries = Object.entries(value).map(([key, item]) => [
    key.charAt(0).toUpperCase() + key.slice(1),
    toApiShape(item, depth + 1),
  ]);
  return entries.length > 0 ? Object.fromEntries(entries) : undefined;
}

/** The caller chooses its session name, so the result has only the characters of an IAM name, and no access key ID. */
function formatActor({ arn, invokedBy }: { arn?: unknown; invokedBy?: unknown }): string {
  const name =
    typeof arn === 'string' ? arn.replace(/^(?:[^:]*:){5}(?:(?:assumed-role|[\w-]*user)\/)?/, '') : invokedBy;
  if (typeof name !== 'string' || name === '') return 'an unknown principal';
  return name
    .replace(/A[KS]IA[A-Z0-9]{16}/g, 'ACCESS-KEY')
    .slice(0, MAX_ACTOR_LENGTH)
    .replace(/[^\w+=,.@/-]/g, '?');
}

/**
 * Parses `json`, the `CloudTrailEvent` of a lookup. Returns `null` for anything but a successful EC2 call that can
 * change a network path, and `undefined` for a malformed record.
 */
export function parseCallRecord(json: string): CallRecord | null | undefined {
  if (json.length > MAX_RECORD_LENGTH) return undefined;
  try {
    const raw = JSON.parse(json);
    const { eventName: operation, eventID: id, userAgent } = raw;
    const time = parseIsoTime(raw.eventTime);
    if (time === undefined || typeof operation !== 'string') return undefined;
    if (raw.eventSource !== 'ec2.amazonaws.com' || raw.errorCode || raw.responseElements?._return === false)
      return null;
    if (!/^(?!Describe|Get|Search)\w{1,80}$/.test(operation) || !NETWORK_OPERATION.test(operation)) return null;
    if (typeof id !== 'string' || !/^[\w-]{1,64}$/.test(id)) return undefined;
    const tool = TOOLS.find(([pattern]) => typeof userAgent === 'string' && pattern.test(userAgent))?.[1];
    const [request = {}, response = {}] = [raw.requestParameters, raw.responseElements].map(
      (fields) => toApiShape(fields) as CallFields | undefined,
    );
    return {
      id,
      time,
      operation,
      actor: formatActor(raw.userIdentity ?? {}),
      ...(tool && { tool }),
      request,
      response,
    };
  } catch {
    return undefined;
  }
}
