import { type Command, Option } from 'commander';
import { DEFAULT_GRACE_PERIOD_MS, DEFAULT_WAIT_TIMEOUT_MS } from '../../model/defaults.ts';
import { toLazyAction } from '../action.ts';
import {
  addAwsFlags,
  addConnectionFlags,
  addOutputFlags,
  createDurationOption,
  createInventoryOption,
  createTimeoutOption,
  parseDurationFlag,
} from '../flags.ts';

const EXAMPLES = `Examples:
  sshwhy wait i-0abc123def4567890                    instead of sleep 60
  sshwhy wait web-1 --until cloud-init               until the user data has run
  sshwhy wait web-1 --command 'test -e /run/ready'   until a command succeeds
`;

function parseGraceFlag(text: string): number {
  return /^0+(ms|s|m|h)?$/.test(text.trim()) ? 0 : parseDurationFlag(text);
}

export function addWaitCommand(program: Command): void {
  const command = program
    .command('wait')
    .description('retry until the host is ready, and show why it is not yet')
    .argument(
      '<target>',
      '[user@] and an instance ID or ARN, a Name tag, an Auto Scaling group, an IP address or a DNS name',
    )
    .addHelpText('before', EXAMPLES)
    .optionsGroup('Waiting:')
    .addOption(new Option('--until <goal>', 'what to wait for').choices(['ssh', 'cloud-init']).default('ssh'))
    .option('--command <command>', 'also wait for this command to succeed on the host')
    .addOption(createTimeoutOption(DEFAULT_WAIT_TIMEOUT_MS))
    .addOption(
      createDurationOption(
        '--grace',
        'fail early once a definite problem, such as a blocking rule, has lasted this long',
        DEFAULT_GRACE_PERIOD_MS,
      ).argParser(parseGraceFlag),
    );
  addConnectionFlags(command);
  command.addOption(createInventoryOption());
  addAwsFlags(command);
  addOutputFlags(command);
  command.action(toLazyAction(() => import('../runs/wait.ts')));
}
