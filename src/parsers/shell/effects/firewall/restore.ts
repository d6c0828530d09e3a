import { UNKNOWN_PLACEHOLDER } from '../../../../model/located-text.ts';
import type { FirewallAction } from '../../../../model/user-data-commands.ts';
import { findInputFile } from '../../command.ts';
import type { CommandStep } from '../steps.ts';
import { resolveStepInput } from '../writes.ts';
import { parseIptablesActions } from './iptables.ts';

function parseLineActions(line: string, table: string): FirewallAction[] {
  const policy = /^:INPUT (\w+)/.exec(line)?.[1];
  const args = policy ? ['-P', 'INPUT', policy] : (line.replace(/^\[\d+:\d+\]/, '').match(/"[^"]*"|\S+/g) ?? []);
  return args[0]?.startsWith('-') ? parseIptablesActions(['-t', table, ...args]) : [];
}

/**
 * Returns the actions of an `iptables-restore` step, or `undefined` if its rules are unknown. `files` maps known paths
 * to their content.
 */
export function parseIptablesRestoreActions(
  step: CommandStep,
  files: ReadonlyMap<string, string>,
): FirewallAction[] | undefined {
  const { name, args, operands, command } = step;
  const hasFlags = args.length > operands.length;
  if (!/^iptables(-nft|-legacy)?-restore$/.test(name) || hasFlags) return undefined;
  const path = operands[0] ?? findInputFile(command)?.partialValue;
  const text = path ? (files.get(path) ?? UNKNOWN_PLACEHOLDER) : resolveStepInput(step);
  const tables = text.split(/^\*/m).map((table) => table.split('\n').map((line) => line.trim()));
  const hasFilter = tables.some((lines) => lines[0] === 'filter' && lines.includes('COMMIT'));
  if (!hasFilter || tables.flat().some((line) => line.startsWith(UNKNOWN_PLACEHOLDER))) return undefined;
  const rules = tables.flatMap(([table = '', ...lines]) => lines.flatMap((line) => parseLineActions(line, table)));
  return [{ action: 'flush' }, { action: 'default-allow' }, ...rules];
}
