import { Argument, type Command } from 'commander';
import { COMPLETION_SCRIPTS, type CompletionShell } from '../completion/scripts.ts';
import { printText } from '../print-text.ts';

const EXAMPLES = `Examples:
  eval "$(sshwhy completion bash)"    in ~/.bashrc
  eval "$(sshwhy completion zsh)"     in ~/.zshrc, after compinit
  sshwhy completion fish > ~/.config/fish/completions/sshwhy.fish
`;

export function addCompletionCommand(program: Command): void {
  program
    .command('completion')
    .description('print the tab completion script for a shell')
    .addArgument(new Argument('<shell>', 'your shell').choices(Object.keys(COMPLETION_SCRIPTS)))
    .addHelpText('before', EXAMPLES)
    .action((shell: CompletionShell) => printText(COMPLETION_SCRIPTS[shell]));
  program
    .command('__complete', { hidden: true })
    .argument('[words...]')
    .action(async (words: string[]) => {
      const { formatCompletions } = await import('../completion/candidates.ts');
      printText(await formatCompletions(program, words));
    });
}
