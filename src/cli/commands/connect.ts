import { type Command, Option } from 'commander';
import { DEFAULT_TIMEOUT_MS } from '../../model/defaults.ts';
import { toLazyAction } from '../action.ts';
import { addAwsFlags, addConnectionFlags, addVariableFlags, createDurationOption } from '../flags.ts';

const EXAMPLES = `Examples:
  sshwhy connect web-1                    a shell, by whichever path works
  sshwhy connect db-1 -- uptime           run a command
  sshwhy connect db-1 --print-config      a Host block for scp and editors
`;

const EXIT_CODES_HELP = `
Exit codes: ssh's own, 255 if no path works, 2 invalid usage or input.`;

/** These describe a client other than the system's `ssh`, or a check that it would not enforce. */
const UNSUPPORTED_FLAGS = ['--client', '--host-key', '--script-path'];

export function addConnectCommand(program: Command): void {
  const command = program
    .command('connect')
    .description('find the path, user and key that work, and run ssh')
    .argument('<target>', '[user@] and an instance ID or ARN, a Name tag, an IP address, a DNS name or an ssh alias')
    .argument('[command...]', 'the remote command, after --')
    .addHelpText('before', EXAMPLES)
    .addHelpText('after', EXIT_CODES_HELP)
    .option('--print', 'print the ssh command instead of running it')
    .addOption(new Option('--print-config', 'print a Host block for ssh_config instead').conflicts(['print', 'tty']))
    .option('-t, --tty', 'allocate a terminal for the command, as ssh -t does')
    .addOption(createDurationOption('--timeout', 'the time limit for checking each path', DEFAULT_TIMEOUT_MS));
  const flagSource = command.createCommand();
  addConnectionFlags(flagSource);
  command.optionsGroup('Connection:');
  for (const option of flagSource.options) {
    if (![...UNSUPPORTED_FLAGS, '--var', '--var-file'].includes(option.long ?? '')) command.addOption(option);
  }
  addVariableFlags(command, ', for a Terraform address');
  addAwsFlags(command);
  command.action(toLazyAction(() => import('../runs/connect.ts')));
}
