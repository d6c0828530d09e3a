import type { ScriptIssue } from '../../../../model/scripts.ts';
import { memoizeByObject } from '../../../../util/collections.ts';
import { listCommandWords, parseShellAssignment, type ShellCommand, type ShellScript } from '../../index.ts';
import { isCommandFailureFatal, isDefinitelyReached, isSourceCommand, type ScriptRun } from '../runs.ts';

/** Variables that sudo preserves or sets itself. */
const PRESERVED_VARIABLE = /^(PATH|HOME|USER|LOGNAME|SHELL|MAIL|TERM|TZ|LANG|LANGUAGE|LC_\w+|DISPLAY|HOSTNAME|PS[12])$/;

function listVariableNames({ args }: ShellCommand): string[] {
  return args.map((word) => parseShellAssignment(word)?.name ?? word.partialValue);
}

/** Maps each exported variable to the offset of its first export. */
const indexExportOffsets = memoizeByObject(({ commands }: ShellScript): Map<string, number> => {
  const exports = commands.filter(({ name, parent }) => name === 'export' && !parent);
  return new Map(
    exports.toReversed().flatMap((command) => listVariableNames(command).map((name) => [name, command.start])),
  );
});

/** Lists the `usedVariables` that sudo removes from the environment of `command`. */
function listDroppedVariables(caller: ShellScript, command: ShellCommand, usedVariables: string[]): string[] {
  const { wrappers, assignments } = command;
  const options = wrappers.flatMap((wrapper) => wrapper.options);
  const preservesEnvironment = options.some(
    ({ partialValue, value }) =>
      /^(-[A-Za-z]*E|--preserve-env)/.test(partialValue) || (!value && !partialValue.includes('=')),
  );
  if (preservesEnvironment || !wrappers.some(({ name }) => name === 'sudo')) return [];
  const exports = indexExportOffsets(caller);
  const exportedNames = usedVariables.filter((name) => (exports.get(name) ?? command.start) < command.start);
  const passedNames = options.map((word) => parseShellAssignment(word)?.name);
  return [
    ...exportedNames,
    ...assignments.map(({ name }) => name).filter((name) => usedVariables.includes(name)),
  ].filter((name) => !passedNames.includes(name) && !PRESERVED_VARIABLE.test(name));
}

/**
 * Maps each variable to the commands that read it without a default, before the script assigns it or sources a file.
 */
const indexVariableReaders = memoizeByObject(({ commands }: ShellScript): Map<string, ShellCommand[]> => {
  const readers = new Map<string, ShellCommand[]>();
  const assignedNames = new Set<string>();
  for (const command of commands) {
    if (isSourceCommand(command)) break;
    for (const { name } of command.assignments) assignedNames.add(name);
    if (/^(export|local|declare|readonly|read|eval)$/.test(command.name ?? ''))
      for (const name of listVariableNames(command)) assignedNames.add(name);
    for (const { kind, value, hasDefault } of listCommandWords(command).flatMap(({ segments }) => segments)) {
      if (kind === 'variable' && !hasDefault && !assignedNames.has(value)) readers.getOrInsert(value, []).push(command);
    }
  }
  return readers;
});

/** Returns the line at which `set -u` takes effect, or infinity if it never does. */
const findNounsetLine = memoizeByObject(({ shebang, commands }: ShellScript): number => {
  const isNounsetFlag = (flag: string): boolean => /^(-[a-z]*u[a-z]*|nounset)$/.test(flag);
  if (shebang?.args.some(isNounsetFlag)) return 0;
  const nounsetCommand = commands.find(
    ({ name, args }) => name === 'set' && args.some(({ partialValue }) => isNounsetFlag(partialValue)),
  );
  return nounsetCommand?.line ?? Number.POSITIVE_INFINITY;
});

function isVariableRequired(script: ShellScript, reader: ShellCommand, variable: string): boolean {
  const { source } = script;
  const isNounset = findNounsetLine(script) <= reader.line;
  const hasRequiredExpansion = [':?', '?'].some((operator) =>
    source.text.slice(reader.start, reader.end).includes(`\${${variable}${operator}`),
  );
  return (isNounset || hasRequiredExpansion) && isDefinitelyReached(reader) && !reader.isInSubshell;
}

function findCallIssues(caller: ScriptRun, command: ShellCommand, script: ShellScript, name: string): ScriptIssue[] {
  const readersByVariable = indexVariableReaders(script);
  return [...new Set(listDroppedVariables(caller.script, command, [...readersByVariable.keys()]))].map(
    (variable): ScriptIssue => {
      const readers = readersByVariable.get(variable) ?? [];
      const isFatal =
        isCommandFailureFatal(caller, command) &&
        readers.some((reader) => isVariableRequired(script, reader, variable));
      return { code: 'script-sudo-drops-variable', variable, script: name, location: command.location, isFatal };
    },
  );
}

export function findVariablesDroppedBySudo(run: ScriptRun): ScriptIssue[] {
  const { call, script, name } = run;
  const callIssues = call && !call.command.parent ? findCallIssues(call.run, call.command, script, name) : [];
  const nestedIssues = script.commands.flatMap((command) =>
    command.nestedScript && !command.parent
      ? findCallIssues(run, command, command.nestedScript, `the ${command.name} command`)
      : [],
  );
  return [...callIssues, ...nestedIssues];
}
