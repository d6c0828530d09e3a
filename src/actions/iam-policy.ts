import { RULE_TAG_KEYS } from '../model/addition.ts';
import { GET_INVOCATION_ACTION, RUN_SHELL_DOCUMENT, SEND_COMMAND_ACTION } from '../model/host-inspection-failure.ts';
import { LEASE_TAG_PREFIX } from '../model/lease.ts';
import { type IamPolicy, TELEMETRY_ACTIONS } from '../sources/aws/index.ts';
import { buildPolicyWithTunnels, OPT_IN_TAG, type PolicyOptions } from '../sources/ssh/index.ts';
import { InputError } from '../util/input-error.ts';

/** Without `--instance`, an instance opts in to Run Command with this tag, set to `true`. */
const INSPECTION_TAG = 'sshwhy:inspect-host';

/**
 * Builds the statements for `--inspect-host`. The document has its own statement, because it never matches the tag
 * condition. GetCommandInvocation does not support resource-level permissions.
 */
function buildInspectionStatements(instanceIds: string[] | undefined): IamPolicy['Statement'] {
  const allowSend = { Effect: 'Allow' as const, Action: [SEND_COMMAND_ACTION] };
  return [
    { Sid: 'SshwhyInspectDocument', ...allowSend, Resource: [`arn:*:ssm:*::document/${RUN_SHELL_DOCUMENT}`] },
    {
      Sid: 'SshwhyInspectInstances',
      ...allowSend,
      Resource: (instanceIds ?? ['*']).map((id) => `arn:*:ec2:*:*:instance/${id}`),
      ...(!instanceIds && { Condition: { StringEquals: { [`ssm:resourceTag/${INSPECTION_TAG}`]: 'true' } } }),
    },
    { Sid: 'SshwhyReadInspection', Effect: 'Allow', Action: [GET_INVOCATION_ACTION], Resource: '*' },
  ];
}

/** Builds the statement that allows reading state in `buckets`, each a name with an optional `/PREFIX`. */
function buildStateStatement(buckets: string[]): IamPolicy['Statement'][number] {
  const resources = buckets.map((bucket) => `arn:*:s3:::${bucket}${bucket.includes('/') ? '' : '/'}*`);
  return { Sid: 'SshwhyReadState', Effect: 'Allow', Action: ['s3:GetObject'], Resource: resources };
}

/** Builds the statement that allows reading `logGroups`. The ARN of a log group ends in `:*`. */
function buildFlowLogStatement(logGroups: string[]): IamPolicy['Statement'][number] {
  const Resource = logGroups.map((name) => `arn:*:logs:*:*:log-group:${name}:*`);
  return { Sid: 'SshwhyReadFlowLogs', Effect: 'Allow', Action: [TELEMETRY_ACTIONS.filterLogEvents], Resource };
}

/**
 * Builds the statements for `fix` and `undo`, limited to `vpcIds` if given. IAM has no condition key for a rule's CIDR
 * block or port, and authorizes a revoke against the security group only, so it cannot be limited to sshwhy's rules.
 */
function buildFixStatements(vpcIds: string[] | undefined): IamPolicy['Statement'] {
  const allow = (
    Sid: string,
    operations: string[],
    types: string[],
    Condition?: object,
  ): IamPolicy['Statement'][number] => ({
    Sid,
    Effect: 'Allow',
    Action: operations.map((operation) => `ec2:${operation}`),
    Resource: types.map((type) => `arn:*:ec2:*:*:${type}/*`),
    ...(Condition && { Condition }),
  });
  const listBothDirections = (prefix: string): string[] => [`${prefix}Ingress`, `${prefix}Egress`];
  // ForAllValues also matches a request without keys, with which DeleteTags deletes every tag.
  const restrictTagKeys = (patterns: string[], ...requiredKeys: string[]): object => ({
    'ForAllValues:StringLike': { 'aws:TagKeys': patterns },
    Null: Object.fromEntries(['aws:TagKeys', ...requiredKeys].map((key) => [key, 'false'])),
  });
  const inVpcs = vpcIds && { ArnLike: { 'ec2:Vpc': vpcIds.map((id) => `arn:*:ec2:*:*:vpc/${id}`) } };
  const authorize = listBothDirections('AuthorizeSecurityGroup');
  const groupOperations = [
    ...authorize,
    ...['RevokeSecurityGroup', 'UpdateSecurityGroupRuleDescriptions'].flatMap(listBothDirections),
  ];
  const tagOperations = ['CreateTags', 'DeleteTags'];
  const leaseKeys = `${LEASE_TAG_PREFIX}*`;
  const newRuleTags = restrictTagKeys([...Object.values(RULE_TAG_KEYS), leaseKeys]);
  const ownRuleTags = restrictTagKeys([RULE_TAG_KEYS.expiresAt, leaseKeys], `aws:ResourceTag/${RULE_TAG_KEYS.user}`);
  return [
    allow('SshwhyChangeSecurityGroups', groupOperations, ['security-group'], inVpcs),
    allow('SshwhyCreateRules', authorize, ['security-group-rule'], newRuleTags),
    allow('SshwhyTagNewRules', ['CreateTags'], ['security-group-rule'], {
      ...newRuleTags,
      StringEquals: { 'ec2:CreateAction': authorize },
    }),
    allow('SshwhyLeaseOwnRules', tagOperations, ['security-group-rule'], ownRuleTags),
    allow('SshwhyChangeAcls', ['CreateNetworkAclEntry', 'DeleteNetworkAclEntry'], ['network-acl'], inVpcs),
    allow('SshwhyChangeRoutes', ['CreateRoute', 'DeleteRoute'], ['route-table'], inVpcs),
    // The ec2:Vpc key is not defined for DeleteTags.
    allow('SshwhyLeaseAclsAndRoutes', tagOperations, ['network-acl', 'route-table'], restrictTagKeys([leaseKeys])),
  ];
}

/**
 * Builds the least-privilege IAM policy for `options`. `notice` describes a policy condition that the user must meet.
 */
export function buildIamPolicy(
  options: PolicyOptions & {
    stateBuckets?: string[];
    flowLogGroups?: string[];
    inspectHost?: boolean;
    fix?: boolean;
    vpcIds?: string[];
  },
): {
  policy: object;
  notice?: string;
} {
  const { users, instanceIds, instanceConnect, inspectHost, stateBuckets, flowLogGroups, fix, vpcIds } = options;
  if (vpcIds && !fix) throw new InputError('bad-usage', '--vpc requires --fix.');
  if ((users || (instanceIds && !inspectHost)) && !instanceConnect) {
    throw new InputError(
      'bad-usage',
      '--user and --instance require --instance-connect. --instance also applies to --inspect-host.',
    );
  }
  const policy = buildPolicyWithTunnels(options);
  if (stateBuckets) policy.Statement.push(buildStateStatement(stateBuckets));
  if (flowLogGroups) policy.Statement.push(buildFlowLogStatement(flowLogGroups));
  if (fix) policy.Statement.push(...buildFixStatements(vpcIds));
  if (inspectHost) policy.Statement.push(...buildInspectionStatements(instanceIds));
  const rootScope = instanceIds ? 'those instances' : `instances tagged ${INSPECTION_TAG}=true; or pass --instance ID`;
  const notices = [
    instanceConnect &&
      !instanceIds &&
      `Keys can be pushed only to instances tagged ${OPT_IN_TAG}=true; or pass --instance ID.`,
    inspectHost && `${SEND_COMMAND_ACTION} allows any command as root on ${rootScope}.`,
  ].filter(Boolean);
  return notices.length > 0 ? { policy, notice: notices.join(' ') } : { policy };
}
