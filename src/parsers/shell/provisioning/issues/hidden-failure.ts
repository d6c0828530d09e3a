import type { ScriptIssue } from '../../../../model/scripts.ts';
import { isCommandFailureFatal, isDefinitelyReached, type ScriptRun } from '../runs.ts';

/**
 * Commands that succeed regardless of earlier failures. Unlike `true`, they are not used to ignore a failure
 * deliberately.
 */
const STATUS_MASKING_COMMANDS = ['echo', 'printf', 'rm', 'tee', 'sleep', 'date', 'touch'];

/**
 * Reports a caller without `set -e` that discards the exit status of a script with `set -e`. Omitting `set -e` is not
 * an issue by itself.
 */
export function findHiddenFailure({ call, script, name }: ScriptRun): ScriptIssue[] {
  if (!call || call.invocation === 'sourced' || call.run.call) return [];
  const { run, command } = call;
  const lastCommand = run.script.commands.at(-1);
  if (
    !lastCommand ||
    !STATUS_MASKING_COMMANDS.includes(lastCommand.name ?? '') ||
    lastCommand.isInBranch ||
    isCommandFailureFatal(run, command)
  )
    return [];
  if (!isDefinitelyReached(command) || command.isFailureHandled || command.isBackground || command.isInSubstitution)
    return [];
  if (/\$\?|PIPESTATUS/.test(run.script.source.text) || !script.commands.some(({ errexit }) => errexit)) return [];
  return [
    {
      code: 'script-failure-hidden',
      script: name,
      lastCommand: lastCommand.name ?? '',
      location: command.location,
      isFatal: false,
    },
  ];
}
