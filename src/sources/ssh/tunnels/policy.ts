import type { TunnelType } from '../../../model/alternative-paths.ts';
import { listDefaultUsers } from '../../../model/images.ts';
import { SEND_PUBLIC_KEY_ACTION, TUNNEL_ACTIONS } from '../../../model/tunnel.ts';
import { buildReadOnlyPolicy, type IamPolicy } from '../../aws/index.ts';

type Statement = IamPolicy['Statement'][number];

const SESSION_OWNER_ACTIONS = ['ssmmessages:OpenDataChannel', 'ssm:TerminateSession'];
const SESSION_ARN_PREFIX = 'arn:*:ssm:*:*:session/';
const CALLER_ID_VARIABLE = `\${aws:userid}`;
const ALL_INSTANCES_ARN = 'arn:*:ec2:*:*:instance/*';

function buildAllowStatement(Sid: string, Action: string[], Resource: string[]): Statement {
  return { Sid, Effect: 'Allow', Action, Resource };
}

const TUNNEL_STATEMENTS: Record<TunnelType, Statement[]> = {
  eice: [buildAllowStatement('SshwhyOpenTunnel', [TUNNEL_ACTIONS.eice], ['arn:*:ec2:*:*:instance-connect-endpoint/*'])],
  ssm: [
    buildAllowStatement(
      'SshwhyStartSession',
      [TUNNEL_ACTIONS.ssm],
      [ALL_INSTANCES_ARN, 'arn:*:ssm:*:*:document/AWS-StartSSHSession'],
    ),
    buildAllowStatement('SshwhyOwnSessions', SESSION_OWNER_ACTIONS, [`${SESSION_ARN_PREFIX}${CALLER_ID_VARIABLE}-*`]),
    // The statement above is AWS's sample. A role's session IDs lack its user ID, so they are matched by the tag that
    // AWS adds.
    {
      ...buildAllowStatement('SshwhyOwnRoleSessions', SESSION_OWNER_ACTIONS, [`${SESSION_ARN_PREFIX}*`]),
      Condition: { StringLike: { 'ssm:resourceTag/aws:ssmmessages:session-id': `${CALLER_ID_VARIABLE}*` } },
    },
  ],
};

/** Without `instanceIds`, an instance opts in with this tag, set to `true`. */
export const OPT_IN_TAG = 'sshwhy:instance-connect';

export interface PolicyOptions {
  via?: TunnelType;
  instanceConnect?: boolean;
  /** The OS users for which a key may be pushed. Default: the default users of stock AMIs, except root. */
  users?: string[];
  instanceIds?: string[];
}

function buildPushStatement({ users = listDefaultUsers(), instanceIds }: PolicyOptions): Statement {
  const resources = instanceIds?.map((id) => `arn:*:ec2:*:*:instance/${id}`) ?? [ALL_INSTANCES_ARN];
  const tagCondition = instanceIds ? {} : { [`aws:ResourceTag/${OPT_IN_TAG}`]: 'true' };
  return {
    ...buildAllowStatement('SshwhyPushKey', [SEND_PUBLIC_KEY_ACTION], resources),
    Condition: { StringEquals: { 'ec2:osuser': users, ...tagCondition } },
  };
}

/** Returns the read-only IAM policy, plus separate statements for the permissions that `options` need. */
export function buildPolicyWithTunnels(options: PolicyOptions): IamPolicy {
  const { via, instanceConnect } = options;
  const policy = buildReadOnlyPolicy();
  const pushStatements = instanceConnect ? [buildPushStatement(options)] : [];
  return { ...policy, Statement: [...policy.Statement, ...(via ? TUNNEL_STATEMENTS[via] : []), ...pushStatements] };
}
