import { expect, test } from 'vitest';
import { runSshwhy } from '../support/cli.ts';

const INSTANCE_ID = 'i-0abc123def4567890';

async function getPushStatement(...flags: string[]) {
  return (await runSshwhy(['iam-policy', '--instance-connect', ...flags])).json.Statement.at(-1);
}

test('by default, a key can be pushed only for default AMI users on tagged instances', async () => {
  const { StringEquals } = (await getPushStatement()).Condition;
  expect(StringEquals['aws:ResourceTag/sshwhy:instance-connect']).toBe('true');
  expect(StringEquals['ec2:osuser']).toEqual(expect.arrayContaining(['ec2-user', 'ubuntu']));
  expect(StringEquals['ec2:osuser']).not.toContain('root');
});

test('--user and --instance replace the defaults', async () => {
  const { Resource, Condition } = await getPushStatement('--user', 'deploy', '-l', 'ci', '--instance', INSTANCE_ID);
  expect(Resource).toEqual([`arn:*:ec2:*:*:instance/${INSTANCE_ID}`]);
  expect(Condition).toEqual({ StringEquals: { 'ec2:osuser': ['deploy', 'ci'] } });
});

test.for([
  { flags: ['--instance-connect', '--instance', '*'] },
  { flags: ['--instance-connect', '--user', '*'] },
  { flags: ['--user', 'ubuntu'] },
  { flags: ['--flow-log-group', '*'] },
])('rejects $flags', async ({ flags }) => {
  expect(await runSshwhy(['iam-policy', ...flags])).toMatchObject({ status: 2, stdout: '' });
});

test('the IAM policy is read-only unless a flag adds a statement', async () => {
  const listWriteActions = async (...flags: string[]) =>
    (await runSshwhy(['iam-policy', ...flags])).json.Statement.flatMap(({ Action }: { Action: string[] }) =>
      Action.filter((action) => !/:(Describe|Filter|Get|Search|Lookup)/.test(action)),
    );
  expect(await listWriteActions()).toEqual([]);
  expect(await listWriteActions('--instance-connect')).toEqual(['ec2-instance-connect:SendSSHPublicKey']);
  expect(await listWriteActions('--via', 'eice')).toEqual(['ec2-instance-connect:OpenTunnel']);
  expect(await listWriteActions('--via', 'ssm')).toContain('ssm:StartSession');
});

test('only the log groups of --flow-log-group can be read', async () => {
  const { json } = await runSshwhy(['iam-policy', '--flow-log-group', '/vpc/flow']);
  const resources = json.Statement.flatMap(({ Action, Resource }: any) =>
    Action.includes('logs:FilterLogEvents') ? Resource : [],
  );
  expect(resources).toEqual(['arn:*:logs:*:*:log-group:/vpc/flow:*']);
});

test('--inspect-host limits SendCommand to one document, and to tagged or named instances', async () => {
  const listSendStatements = async (...flags: string[]) => {
    const { json, stderr } = await runSshwhy(['iam-policy', '--inspect-host', ...flags]);
    expect(stderr).toContain('any command as root');
    return json.Statement.flatMap(({ Action, Resource, Condition }: any) =>
      Action.includes('ssm:SendCommand') ? { Resource, Condition } : [],
    );
  };
  const document = { Resource: ['arn:*:ssm:*::document/AWS-RunShellScript'] };
  const Condition = { StringEquals: { 'ssm:resourceTag/sshwhy:inspect-host': 'true' } };
  expect(await listSendStatements()).toEqual([document, { Resource: ['arn:*:ec2:*:*:instance/*'], Condition }]);
  expect(await listSendStatements('--instance', INSTANCE_ID)).toEqual([
    document,
    { Resource: [`arn:*:ec2:*:*:instance/${INSTANCE_ID}`] },
  ]);
});
