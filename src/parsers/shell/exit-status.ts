import type { ShellCommand, ShellScript } from './script.ts';

/** Checks whether `command` definitely runs, and its failure definitely makes `script` fail. */
export function determinesExitStatus(script: ShellScript, command: ShellCommand): boolean {
  const { parent, pipeline } = command;
  if (command.isInBranch || command.isFailureHandled || command.isBackground || command.isInSubstitution) return false;
  if (pipeline && pipeline.index < pipeline.length - 1 && !command.pipefail) return false;
  if (parent && !determinesExitStatus(script, parent)) return false;
  if (command.errexit && !command.isInAndList) return true;
  // Only a top-level command qualifies: in a compound command, other commands may follow it.
  const lastCommand = (parent?.nestedScript ?? script).tree?.commands.at(-1)?.command;
  const pipelines = lastCommand?.type === 'AndOr' ? lastCommand.commands : lastCommand ? [lastCommand] : [];
  return pipelines
    .flatMap((node) => (node.type === 'Pipeline' ? node.commands : [node]))
    .some((node) => node.type === 'Command' && node.pos === command.start);
}
