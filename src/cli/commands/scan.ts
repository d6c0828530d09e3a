import { type Command, Option } from 'commander';
import { DEFAULT_SCAN_TIMEOUT_MS } from '../../model/defaults.ts';
import { toLazyAction } from '../action.ts';
import { addOutputFlags, appendFlagValue, createTimeoutOption, parsePortFlag } from '../flags.ts';

const EXAMPLES = `Examples:
  sshwhy scan                                       the current region
  sshwhy scan --region all --profile dev --profile ops
  sshwhy scan --tag env=prod --source 10.8.0.0/16   production, from the VPN
`;

export function addScanCommand(program: Command): void {
  const command = program
    .command('scan')
    .description('check every instance, across regions and profiles')
    .addHelpText('before', EXAMPLES)
    .optionsGroup('Instances:')
    .option('--region <region>', 'repeatable, or "all" (default: as in the AWS CLI)', appendFlagValue)
    .option('--profile <profile>', 'repeatable (default: as in the AWS CLI)', appendFlagValue)
    .option('--filter <filter>', 'an EC2 filter, as Name=N,Values=A,B or N=A,B; repeatable', appendFlagValue)
    .option('--tag <tag>', 'KEY=VALUE, or KEY for any value; repeatable', appendFlagValue)
    .optionsGroup('Connection:')
    .option('--source <address>', 'the IP address, CIDR block or instance that connects (default: detected)')
    .addOption(new Option('-J, --jump <hosts>', 'reach every instance through these jump hosts').conflicts('snapshot'))
    .option('-p, --port <port>', 'the SSH port (default: 22)', parsePortFlag)
    .addOption(new Option('--probe', 'also log in to each running instance').conflicts('snapshot'))
    .option('-l, --user <user>', "with --probe, the user (default: each AMI's default user)")
    .option('-i, --identity <file>', 'with --probe, a private key; repeatable', appendFlagValue)
    .addOption(createTimeoutOption(DEFAULT_SCAN_TIMEOUT_MS))
    .optionsGroup('Evidence:')
    .option('--save <file>', 'write all the evidence to this file')
    .option('--snapshot <path>', 'check saved evidence, or a directory of `aws ec2 describe-*` JSON');
  addOutputFlags(command);
  command.action(toLazyAction(() => import('../runs/scan.ts')));
}
