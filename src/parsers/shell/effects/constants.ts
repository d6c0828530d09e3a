import { UNKNOWN_PLACEHOLDER } from '../../../model/located-text.ts';
import { CURRENT_USER } from '../../../model/unmodeled-writes.ts';
import { canSetAnyVariable } from '../command.ts';
import type { ShellAssignment, ShellCommand, ShellScript, ShellWord } from '../script.ts';
import { parseShellAssignment } from '../words.ts';

/** A value that is not subject to word splitting or further expansion. */
const PLAIN_VALUE = /^[\w./:,-]+$/;
const USER_VARIABLES = new Map([
  ['HOME', `/home/${CURRENT_USER}`],
  ['USER', CURRENT_USER],
  ['LOGNAME', CURRENT_USER],
]);
const USER_SUBSTITUTION = /^(\$\(|`)(whoami|id -un|logname)[)`]$/;
/** A look-up of a shell that refuses logins. Every AMI has both. */
const REFUSING_SHELL_LOOKUP = /^(?:\$\(|`)(?:which|command -v) (nologin|false)[)`]$/;

/** Lists the assignments that outlast `command`. */
function listAssignments({ name = '', words, args, assignments }: ShellCommand): ShellAssignment[] {
  if (/^(export|readonly|local|declare)$/.test(name)) return args.flatMap((word) => parseShellAssignment(word) ?? []);
  return words.length === 0 ? assignments : [];
}

/**
 * Creates a function that returns a word's `partialValue` with constants substituted. A constant is a variable that is
 * assigned once, unconditionally, to a literal, before its use. `bindings` are the values of loop variables.
 */
export function createConstantExpander({
  commands,
  source,
}: ShellScript): (word: ShellWord, command: ShellCommand, bindings?: ReadonlyMap<string, string>) => string {
  // Any other occurrence of the name may also assign it: `read`, `for`, `${NAME:=x}`.
  const occurrences = Map.groupBy(source.text.replace(/\$\w+|\$\{\w+\}/g, '').match(/\w+/g) ?? [], (word) => word);
  const constants = new Map<string, { value: string; statement: number }>();
  const lastSourceStatement = commands.findLast(canSetAnyVariable)?.statementIndex ?? -1;
  for (const command of commands) {
    const { isConditional, isInSubshell, statementIndex, functionName } = command;
    for (const assignment of listAssignments(command)) {
      const value = assignment.value?.value ?? '';
      if (isInSubshell || !PLAIN_VALUE.test(value) || occurrences.get(assignment.name)?.length !== 1) continue;
      // Other code is unlikely to reassign a variable that names a system file.
      if (value.startsWith('/etc/') && (functionName || !isConditional))
        constants.set(assignment.name, { value, statement: -1 });
      else if (!isConditional && statementIndex > lastSourceStatement)
        constants.set(assignment.name, { value, statement: statementIndex });
    }
  }
  return ({ partialValue, segments }, { parent, statementIndex, source: { text } }, bindings) => {
    if (!partialValue.includes(UNKNOWN_PLACEHOLDER)) return partialValue;
    const expandedSegments = segments.map(({ kind, value, start, end }) => {
      if (kind === 'text') return value;
      const expansion = text.slice(start, end);
      if (USER_SUBSTITUTION.test(expansion)) return CURRENT_USER;
      const shellName = REFUSING_SHELL_LOOKUP.exec(expansion)?.[1];
      if (shellName) return `/usr/${shellName === 'nologin' ? 'sbin' : 'bin'}/${shellName}`;
      if (kind !== 'variable' || ![`$${value}`, `\${${value}}`].includes(expansion)) return UNKNOWN_PLACEHOLDER;
      const constant = parent ? undefined : constants.get(value);
      if (constant && constant.statement < statementIndex) return constant.value;
      const userValue = occurrences.has(value) ? undefined : USER_VARIABLES.get(value);
      return bindings?.get(value) ?? userValue ?? UNKNOWN_PLACEHOLDER;
    });
    return expandedSegments.join('');
  };
}
