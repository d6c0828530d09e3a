import { type Command, InvalidArgumentError } from 'commander';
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
  parseDurationFlag,
} from '../flags.ts';

const EXAMPLES = `Examples:
  sshwhy fix web-1                            show the plan, ask, and apply it
  sshwhy fix web-1 --for 1h                   revert it after an hour
  sshwhy fix web-1 --yes -- ./deploy.sh       revert it when the command exits
`;

/** Requires a unit: `--for 10` usually means minutes, but the other duration flags default to seconds. */
function parseHoldDuration(text: string): number {
  if (/^\s*[\d.]+\s*$/.test(text)) throw new InvalidArgumentError('Expected a unit, as in 10m or 1h.');
  return parseDurationFlag(text);
}

export function addFixCommand(program: Command): void {
  const command = program
    .command('fix')
    .description('add the rules and host routes that your IP address needs')
    .usage('[options] <target> [-- command...]')
    .argument('<target>', 'one instance, named as for a diagnosis')
    .argument('[command...]', 'after --: keep the changes only while this command runs')
    .addHelpText('before', EXAMPLES)
    .optionsGroup('Changes:')
    .option('-y, --yes', 'apply the plan without asking')
    .option('--dry-run', 'only show the plan')
    .option(
      '--for <duration>',
      'stay in the foreground this long (10m, 1h), then revert the changes',
      parseHoldDuration,
    );
  addConnectionFlags(command);
  command
    .addOption(createInventoryOption())
    .addOption(createTimeoutOption(DEFAULT_TIMEOUT_MS))
    .option('--no-probe', 'check the AWS configuration only; do not connect to the target');
  addAwsFlags(command);
  addSaveFlags(command);
  command.addOption(createSnapshotOption());
  addOutputFlags(command);
  command.action(toLazyAction(() => import('../runs/fix.ts')));
}
