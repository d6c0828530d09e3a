import type { Command } from 'commander';
import { toLazyAction } from '../action.ts';

const EXAMPLES = `Examples:
  sshwhy undo                    revert the last fix
  sshwhy undo --list             show the fixes that are outstanding
  sshwhy undo --expired --yes    remove the expired changes of any machine
`;

const EXIT_CODES_HELP = `
Exit codes: 0 done, 1 a change was not removed, 2 invalid usage or declined.`;

export function addUndoCommand(program: Command): void {
  program
    .command('undo')
    .description('revert the changes of `sshwhy fix`')
    .argument('[id]', 'the fix to revert (default: the last outstanding one)')
    .addHelpText('before', EXAMPLES)
    .addHelpText('after', EXIT_CODES_HELP)
    .option('--list', 'only show what is outstanding, or with --expired what has expired')
    .option('--expired', "remove the region's expired temporary changes, found by their tags")
    .option('-y, --yes', 'do not ask for confirmation')
    .option('--json', 'print the result as JSON')
    .option('--region <region>', "with --expired, the region (default: the AWS CLI's)")
    .option('--profile <profile>', "the profile (default: the fix's, or with --expired the AWS CLI's)")
    .action(toLazyAction(() => import('../runs/undo.ts')));
}
