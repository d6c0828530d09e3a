import { join } from 'node:path';
import { Argument, type Command } from 'commander';
import type { EvidencePaths } from '../../actions/pipeline/evidence-files.ts';
import { toAction } from '../action.ts';
import { DEFAULT_SCENARIO, SCENARIO_DESCRIPTIONS, type ScenarioName } from '../demo/scenario-names.ts';
import { addOutputFlags, addSaveFlags, type OutputFlags } from '../flags.ts';

const EXAMPLES = `Examples:
  sshwhy demo                     a security group that blocks your IP
  sshwhy demo everything          four problems, found in one run
  sshwhy demo wrong-key --json    the report as JSON
  sshwhy demo acl --shell         a shell in which to try fix, connect and undo
`;

async function runDemo(
  scenario: ScenarioName,
  flags: OutputFlags & EvidencePaths & { shell?: boolean },
): Promise<number> {
  const [{ canUseTui }, { runDiagnosis }] = await Promise.all([
    import('../terminal.ts'),
    import('../runs/diagnose.ts'),
  ]);
  // The demo servers load slowly, so a message is shown until the TUI opens.
  const opensTui = !flags.shell && canUseTui(flags);
  if (opensTui) process.stdout.write('Starting the demo…\r');
  const demo = await (await import('../demo/index.ts')).startDemo(scenario);
  if (opensTui) process.stdout.clearLine(0);
  // Denied logins are recorded in the state directory of the process, not in that of the request.
  process.env.XDG_STATE_HOME = join(demo.homePath, '.local', 'state');
  try {
    demo.trustHostKeys();
    if (flags.shell) return await (await import('../demo/subshell.ts')).runDemoShell(demo);
    return await runDiagnosis(demo.request, flags);
  } finally {
    await demo.close();
  }
}

export function addDemoCommand(program: Command): void {
  const help = program.createHelp();
  const width = Math.max(...Object.keys(SCENARIO_DESCRIPTIONS).map((name) => name.length));
  const formatScenarios = (): string[] =>
    Object.entries(SCENARIO_DESCRIPTIONS).map(([name, description]) => help.formatItem(name, width, description, help));
  const command = program
    .command('demo')
    .description('try it on a built-in account and SSH server; needs no AWS account')
    .addArgument(
      new Argument('[scenario]', 'the problem to simulate')
        .choices(Object.keys(SCENARIO_DESCRIPTIONS))
        .default(DEFAULT_SCENARIO),
    )
    .option('--shell', "start a shell in which sshwhy's commands use the demo's account")
    .addHelpText('before', EXAMPLES)
    .addHelpText('after', () => `\nScenarios:\n${formatScenarios().join('\n')}`);
  addSaveFlags(command);
  addOutputFlags(command);
  command.action(toAction(runDemo));
}
