import { Command, Help } from 'commander';
import { version } from '../../package.json';
import { addCompletionCommand } from './commands/completion.ts';
import { addConnectCommand } from './commands/connect.ts';
import { addDemoCommand } from './commands/demo.ts';
import { addDiagnoseCommand } from './commands/diagnose.ts';
import { addExplainCommand } from './commands/explain.ts';
import { addExternalCommand } from './commands/external.ts';
import { addFixCommand } from './commands/fix.ts';
import { addIamPolicyCommand } from './commands/iam-policy.ts';
import { addLogCommand } from './commands/log.ts';
import { addPreflightCommand } from './commands/preflight.ts';
import { addScanCommand } from './commands/scan.ts';
import { addUndoCommand } from './commands/undo.ts';
import { addUserDataCommand } from './commands/user-data.ts';
import { addWaitCommand } from './commands/wait.ts';
import { printText } from './print-text.ts';

const COMMANDS = [
  addDiagnoseCommand,
  addConnectCommand,
  addFixCommand,
  addUndoCommand,
  addWaitCommand,
  addPreflightCommand,
  addUserDataCommand,
  addExternalCommand,
  addLogCommand,
  addScanCommand,
  addDemoCommand,
  addExplainCommand,
  addIamPolicyCommand,
  addCompletionCommand,
];

/** Matches the width of the examples, which are not wrapped. */
const HELP_WIDTH = 80;

const EXAMPLES = `Examples:
  sshwhy i-0abc123def4567890          why can't I SSH to this instance?
  sshwhy ubuntu@web-1 -i deploy.pem   by Name tag, with a user and a key
  sshwhy fix web-1 --for 10m          allow your IP address for ten minutes
  sshwhy connect web-1                a shell, by whichever path works
  sshwhy preflight infra              will the provisioners connect?
  sshwhy demo                         try it without an AWS account
`;

const EXIT_CODES_HELP = `
Exit codes: 0 ok, 1 fails or will fail, 2 invalid usage or input, 3 unknown.`;

const HELP_FOOTER = `
\`sshwhy COMMAND --help\` describes a command, and \`sshwhy explain CODE\` a
finding. Set SSHWHY_PASSWORD to supply a password; no flag accepts one.`;

/** Moves the command list before the options. Commander puts it last, below a full screen of flags. */
function formatHelp(this: Help, command: Command, helper: Help): string {
  const sections = Help.prototype.formatHelp.call(this, command, helper).trimEnd().split('\n\n');
  const commandsIndex = sections.findIndex((section) => section.startsWith('Commands:'));
  const insertIndex = sections.findIndex((section) => section.startsWith('Arguments:')) + 1;
  if (commandsIndex >= 0) sections.splice(insertIndex, 0, ...sections.splice(commandsIndex, 1));
  return `${sections.join('\n\n')}\n`;
}

/**
 * Copies flags given before `command` to it, so that `sshwhy --profile dev demo` equals `sshwhy demo --profile dev`.
 */
function forwardGlobalFlags(program: Command, command: Command): void {
  for (const option of program.options) {
    const name = option.attributeName();
    if (program.getOptionValueSource(name) !== 'cli') continue;
    if (!command.options.some(({ flags }) => flags === option.flags)) {
      program.error(`Put ${option.long} after \`${command.name()}\`, if that command accepts it.`);
    }
    command.setOptionValueWithSource(name, program.getOptionValue(name), 'cli');
  }
}

export function createProgram(): Command {
  const program = new Command('sshwhy')
    .description('Says why SSH to an EC2 instance fails, and the smallest change that fixes it.')
    .usage('[options] [target]\n       sshwhy <command> [options]')
    .version(version, '-V, --version', 'print the version')
    .helpOption('-h, --help', 'print this help')
    .configureHelp({ formatHelp, subcommandTerm: (command) => command.name() })
    .enablePositionalOptions()
    .exitOverride()
    .configureOutput({
      writeOut: printText,
      getOutHelpWidth: () => HELP_WIDTH,
      getOutHasColors: () => false,
      outputError: () => {},
    })
    .addHelpText('before', EXAMPLES)
    .addHelpText('after', HELP_FOOTER)
    .hook('preSubcommand', forwardGlobalFlags);
  for (const addCommand of COMMANDS) addCommand(program);
  // The diagnosis rejects them itself, and names the likely mistake. A command added later would inherit this setting.
  program.allowExcessArguments();
  for (const command of [program, ...program.commands]) {
    if (command.options.some(({ long }) => long === '--fail-on')) command.addHelpText('after', EXIT_CODES_HELP);
  }
  return program;
}
