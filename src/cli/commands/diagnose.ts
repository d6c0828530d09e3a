import type { Command } from 'commander';
import { DEFAULT_TIMEOUT_MS } from '../../model/defaults.ts';
import { toLazyAction } from '../action.ts';
import {
  addAwsFlags,
  addConnectionFlags,
  addOutputFlags,
  addSaveFlags,
  createInventoryOption,
  createSnapshotOption,
  createTimeoutOption,
} from '../flags.ts';

export function addDiagnoseCommand(program: Command): void {
  program.argument(
    '[target]',
    '[user@] and an instance ID or ARN, a Name tag, an Auto Scaling group, an IP address, a DNS name, an ssh alias or a Terraform address',
  );
  addConnectionFlags(program);
  program
    .addOption(createInventoryOption())
    .addOption(createTimeoutOption(DEFAULT_TIMEOUT_MS))
    .option('--no-probe', 'check the AWS configuration only; do not connect to the target');
  program
    .optionsGroup('Inside the host:')
    .option('--inspect-host', 'run a read-only script as root through Systems Manager; adds 30s to the default timeout')
    .option('--print', 'with --inspect-host, only print the script, for the serial console')
    .option('--host-output <file>', "read that script's output from this file, or - for stdin");
  addAwsFlags(program);
  addSaveFlags(program);
  program.addOption(createSnapshotOption());
  addOutputFlags(program);
  program.action(toLazyAction(() => import('../runs/diagnose.ts')));
}
