import { type Command, InvalidArgumentError, Option } from 'commander';
import { appendFlagValue, type ConnectionFlags, TUNNEL_TYPES } from '../flags.ts';
import { printText } from '../print-text.ts';

const EXAMPLES = `Examples:
  sshwhy iam-policy > policy.json    the read permissions for a diagnosis
  sshwhy iam-policy --via ssm        plus those for Session Manager
  sshwhy iam-policy --fix            plus those for fix and undo
  sshwhy iam-policy --instance-connect -l ubuntu --instance i-0abc123def4567890
`;

interface Flags extends Pick<ConnectionFlags, 'via' | 'instanceConnect'> {
  user?: string[];
  instance?: string[];
  stateBucket?: string[];
  flowLogGroup?: string[];
  inspectHost?: boolean;
  fix?: boolean;
  vpc?: string[];
}

/** Rejects wildcards and policy variables, which would widen the statement. */
function createListParser(pattern: RegExp, expected: string): typeof appendFlagValue {
  return (value, previous) => {
    if (!pattern.test(value)) throw new InvalidArgumentError(`Expected ${expected}.`);
    return appendFlagValue(value, previous);
  };
}

export function addIamPolicyCommand(program: Command): void {
  program
    .command('iam-policy')
    .description('print the least-privilege IAM policy for sshwhy')
    .addOption(new Option('--via <tunnel>', 'add the permissions for this tunnel type').choices(TUNNEL_TYPES))
    .option('--instance-connect', 'add the permission to push an ephemeral key')
    .option('--inspect-host', 'add Run Command, which can run anything as root on the instances')
    .option(
      '-l, --user <user>',
      "allow the push for this OS user (default: stock AMIs' users)",
      createListParser(/^\w[\w.@-]*$/, 'an OS user name'),
    )
    .option(
      '--instance <id>',
      'allow the push or Run Command on this instance (default: those tagged for it)',
      createListParser(/^i-[\da-f]{8,17}$/, 'an instance ID'),
    )
    .option(
      '--state-bucket <bucket>',
      'allow preflight to read remote state in this S3 bucket',
      createListParser(/^\w[\w.-]+\w(\/[\w.:/-]*)?$/, 'a bucket name, optionally with /PREFIX'),
    )
    .option(
      '--flow-log-group <name>',
      'allow reading VPC flow logs in this CloudWatch log group',
      createListParser(/^[\w./#-]{1,512}$/, 'a log group name'),
    )
    .option('--fix', 'add the permissions for fix and undo')
    .option(
      '--vpc <id>',
      'allow fix to change only this VPC (default: any)',
      createListParser(/^vpc-[\da-f]{8,17}$/, 'a VPC ID'),
    )
    .addHelpText('before', EXAMPLES)
    .action(
      async ({
        user: users,
        instance: instanceIds,
        stateBucket: stateBuckets,
        vpc: vpcIds,
        flowLogGroup: flowLogGroups,
        ...flags
      }: Flags) => {
        const { buildIamPolicy } = await import('../../actions/iam-policy.ts');
        const { policy, notice } = buildIamPolicy({
          ...flags,
          users,
          instanceIds,
          stateBuckets,
          flowLogGroups,
          vpcIds,
        });
        printText(`${JSON.stringify(policy, null, 2)}\n`);
        if (notice) process.stderr.write(`sshwhy: ${notice}\n`);
      },
    );
}
