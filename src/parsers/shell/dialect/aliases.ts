import type { ShellDialect } from '../../../model/shell-dialect.ts';
import type { ShellCommand, ShellScript } from '../script.ts';
import { parseShellAssignment } from '../words.ts';

interface AliasUse {
  name: string;
  /** The replacement text of the alias. */
  text: string;
  command: ShellCommand;
  /** Why the shell does not expand the alias at this command. Absent when it does. */
  ignoredReason?: string;
}

function findIgnoredReason(
  command: ShellCommand,
  definition: ShellCommand,
  isExpansionEnabled: boolean,
): string | undefined {
  const wrapper = command.wrappers[definition.wrappers.length];
  if (wrapper) return `${wrapper.name} does not expand aliases`;
  if (!isExpansionEnabled) return 'bash ignores aliases in a script';
  const isSameStatement = !command.parent && command.statementIndex === definition.statementIndex;
  return isSameStatement || command.line === definition.line
    ? 'the shell parses this command before the alias is defined'
    : undefined;
}

/** Lists the commands whose name was defined as an alias earlier in the script. */
export function listAliasUses({ commands }: ShellScript, shell: ShellDialect): AliasUse[] {
  if (!commands.some(({ name }) => name === 'alias')) return [];
  const aliases = new Map<string, { text: string; definition: ShellCommand }>();
  const uses: AliasUse[] = [];
  let isExpansionEnabled = shell !== 'bash';
  for (const command of commands) {
    const name = command.program?.value ?? '';
    const args = command.args.map((word) => word.partialValue);
    const alias = aliases.get(name);
    // An alias that ends in a space makes the shell expand the next word too.
    const isChained = aliases.get(command.words[0]?.partialValue ?? '')?.text.endsWith(' ');
    if (alias && !isChained && !/['"\\]/.test(command.program?.text ?? '')) {
      uses.push({
        name,
        text: alias.text,
        command,
        ignoredReason: findIgnoredReason(command, alias.definition, isExpansionEnabled),
      });
    }
    // A sourced file may also enable alias expansion.
    if (args.includes('expand_aliases') || args.includes('posix') || name === 'source' || name === '.')
      isExpansionEnabled = true;
    if (name === 'unalias') for (const removedName of args) aliases.delete(removedName);
    if (name !== 'alias' || command.parent) continue;
    for (const assignment of command.args.map(parseShellAssignment)) {
      if (assignment?.value) aliases.set(assignment.name, { text: assignment.value.partialValue, definition: command });
    }
  }
  return uses;
}
