import type { ScriptIssue } from '../../../../model/scripts.ts';
import { listCommandWords } from '../../index.ts';
import type { ExecutedCommand } from '../execute.ts';
import { isCommandFailureFatal, isSourceCommand, type ScriptRun } from '../runs.ts';
import { COMMONLY_INSTALLED_COMMAND } from './dialect.ts';

const ALIAS_DEFINITION = /^([\w.-]+)=['"]?(?:sudo )?(?:\S*\/)?([\w.-]*)/;
const STARTUP_FILE_REASON = 'it is only written to a startup file, which a script does not read';
const OTHER_SHELL_REASON = 'an alias exists only in the shell that defines it, and this is a different shell';

function listDefinedAliases({ command }: ExecutedCommand): string[] {
  const texts =
    command.name === 'alias'
      ? command.args.map(({ partialValue }) => partialValue)
      : listCommandWords(command).flatMap(({ partialValue }) =>
          [...partialValue.matchAll(/^alias (.*)/gm)].map(([, text = '']) => text),
        );
  return texts.flatMap((text) => {
    const [, name, target] = ALIAS_DEFINITION.exec(text) ?? [];
    return name && name !== target && !COMMONLY_INSTALLED_COMMAND.test(name) ? [name] : [];
  });
}

/** Finds the first use of each alias that is defined outside the script that uses it. */
export function findOutOfScopeAliases(history: ExecutedCommand[]): [ScriptRun, ScriptIssue][] {
  const definitions = new Map<string, ExecutedCommand>();
  const issues: [ScriptRun, ScriptIssue][] = [];
  for (const executed of history) {
    const { run, command } = executed;
    if (run.call?.invocation === 'sourced') continue;
    for (const name of listDefinedAliases(executed)) definitions.set(name, executed);
    // A sourced file may define the aliases, and only bash would still ignore them.
    if (isSourceCommand(command) && run.shell !== 'bash') definitions.clear();
    const name = command.program?.text ?? '';
    const definition = definitions.get(name);
    const isDefined = definition?.command.name === 'alias';
    if (!definition || (isDefined && definition.run === run)) continue;
    definitions.delete(name);
    const blocker = isDefined ? OTHER_SHELL_REASON : STARTUP_FILE_REASON;
    const isFatal = isDefined && isCommandFailureFatal(run, command);
    issues.push([run, { code: 'script-alias-ignored', name, blocker, location: command.location, isFatal }]);
  }
  return issues;
}
