import type { Command } from 'commander';
import { DEFAULT_TIMEOUT_MS } from '../../model/defaults.ts';
import { toLazyAction } from '../action.ts';
import { addAwsFlags, addConnectionFlags, addOutputFlags, appendFlagValue, createTimeoutOption } from '../flags.ts';

const EXAMPLES = `Examples:
  terraform apply 2>&1 | sshwhy log --tee     watch the run, then explain it
  packer build . | sshwhy log --tee           learn the cause while it waits
  sshwhy log build.log --offline              a saved log, with no connection
  ssh -v web-1 true 2>&1 | sshwhy log
`;

export function addLogCommand(program: Command): void {
  const command = program
    .command('log')
    .description('explain the output of a failed Terraform, Packer, Ansible or ssh run')
    .argument('[file]', 'the log (default: stdin)')
    .addHelpText('before', EXAMPLES)
    .option('--tee', 'pass the log through as it arrives: to stdout, or to stderr when the report is not text')
    .option('--offline', 'explain the log only, without network access')
    .option(
      '--allow-host <host>',
      'also connect to this host, even if it is not an instance in the account',
      appendFlagValue,
    );
  addConnectionFlags(command);
  command.addOption(createTimeoutOption(DEFAULT_TIMEOUT_MS));
  addAwsFlags(command);
  addOutputFlags(command);
  command.action(toLazyAction(() => import('../runs/log.ts')));
}
