import type { Command } from 'commander';
import { DEFAULT_TIMEOUT_MS } from '../../model/defaults.ts';
import { toLazyAction } from '../action.ts';
import { addAwsFlags, addOutputFlags, addVariableFlags, createTimeoutOption } from '../flags.ts';

const EXAMPLES = `Examples:
  sshwhy preflight                            the current directory
  sshwhy preflight infra --var-file prod.tfvars
  sshwhy preflight --recursive --exclude examples
  sshwhy preflight --fix                      edit the files, and show the diff
  sshwhy preflight tfplan                     a saved plan
  sshwhy preflight --offline --source 203.0.113.7 --json
`;

export function addPreflightCommand(program: Command): void {
  const command = program
    .command('preflight')
    .description('check Terraform, OpenTofu, Terragrunt or Packer files before apply')
    .argument('[path...]', 'a directory, a saved plan, plan JSON, or - for plan JSON on stdin (default: .)')
    .addHelpText('before', EXAMPLES)
    .optionsGroup('Configuration:')
    .option('--recursive', 'also search a directory that has its own configuration')
    .option('--exclude <glob>', 'skip the paths that match; repeatable', (glob: string, globs: string[] = []) => [
      ...globs,
      glob,
    ]);
  addVariableFlags(command);
  command
    .option('--config <directory>', "the plan's configuration directory (default: the current directory)")
    .option('--offline', 'use only the given files, without network access')
    .option('--require-ssh', 'also fail an instance that no provisioner connects to')
    .option('--fix', "write the fixes' edits, if the edited configuration passes")
    .optionsGroup('Connection:')
    .option(
      '--source <source>',
      'the IP address, CIDR block, instance ID or resource that connects (default: detected)',
    )
    .option('--local-execution', 'the apply runs here, despite a cloud block or a remote backend')
    .addOption(createTimeoutOption(DEFAULT_TIMEOUT_MS));
  addAwsFlags(command);
  addOutputFlags(command);
  command.action((paths, flags) =>
    toLazyAction(() => import('../runs/preflight.ts'))(paths, { variables: [], ...flags }),
  );
}
