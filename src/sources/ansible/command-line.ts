import { basename } from 'node:path';
import { createMissingFact } from '../../model/fact.ts';
import type { AnsibleCommand } from './types.ts';

/** Each entry lists the spellings of one option, the canonical one first. A final `=` means that it takes a value. */
const COMMON_OPTIONS = `--inventory,--inventory-file,-i= --limit,-l= --extra-vars,-e= --user,-u= --connection,-c=
  --private-key,--key-file= --timeout,-T= --ssh-common-args= --ssh-extra-args= --sftp-extra-args= --scp-extra-args=
  --ask-pass,-k --connection-password-file,--conn-pass-file= --become,-b --become-method= --become-user=
  --ask-become-pass,-K --become-password-file,--become-pass-file= --vault-id= --ask-vault-password,--ask-vault-pass,-J
  --vault-password-file,--vault-pass-file= --forks,-f= --module-path,-M= --check,-C --diff,-D --verbose,-v
  --flush-cache --list-hosts --version --help,-h`;
const PROGRAM_OPTIONS = {
  ansible: `--module-name,-m= --args,-a= --playbook-dir= --task-timeout= --poll,-P= --background,-B= --one-line,-o
    --tree,-t=`,
  'ansible-playbook': `--tags,-t= --skip-tags= --start-at-task= --step --force-handlers --syntax-check --list-tasks
    --list-tags`,
};
const OFFLINE_OPTIONS = ['--list-hosts', '--list-tasks', '--list-tags', '--syntax-check', '--version', '--help'];

interface OptionDefinition {
  name: string;
  hasValue: boolean;
}

function buildOptionTable(text: string): Map<string, OptionDefinition> {
  return new Map(
    text.split(/\s+/).flatMap((entry) => {
      const spellings = entry.replace('=', '').split(',');
      const definition = { name: spellings[0] ?? '', hasValue: entry.endsWith('=') };
      return spellings.map((spelling) => [spelling, definition] as const);
    }),
  );
}

/** Like argparse, accepts any unambiguous prefix of a long option. */
function findOption(table: Map<string, OptionDefinition>, flag: string): OptionDefinition | undefined {
  if (table.has(flag) || !flag.startsWith('--')) return table.get(flag);
  const matches = new Set([...table].filter(([spelling]) => spelling.startsWith(flag)).map(([, option]) => option));
  return matches.size === 1 ? [...matches][0] : undefined;
}

/** Parses `argv`, which starts with the program. Returns `undefined` unless that is `ansible` or `ansible-playbook`. */
export function parseAnsibleCommand(argv: readonly string[]): AnsibleCommand | undefined {
  const program = basename(argv[0] ?? '');
  if (program !== 'ansible' && program !== 'ansible-playbook') return undefined;
  const table = buildOptionTable(`${COMMON_OPTIONS} ${PROGRAM_OPTIONS[program]}`);
  const inventories: string[] = [];
  const extraVars: string[] = [];
  const options: NonNullable<AnsibleCommand['options']> = {};
  const command: AnsibleCommand = { program, inventories, extraVars, options };
  const reject = (reason: string): AnsibleCommand => ({ ...command, error: createMissingFact(`${program} ${reason}`) });
  let operands: string[] = [];
  const pending = argv.slice(1).reverse();
  for (let word = pending.pop(); word !== undefined; word = pending.pop()) {
    if (word === '--') operands = operands.concat(pending.splice(0).reverse());
    else if (!/^-./.test(word)) operands.push(word);
    else {
      const isLong = word.startsWith('--');
      const flag = isLong ? word.replace(/=.*/s, '') : word.slice(0, 2);
      const rest = word.slice(flag.length);
      const option = findOption(table, flag);
      if (!option) return reject(`has no option ${flag}`);
      let value: string | undefined = 'true';
      if (option.hasValue) value = rest ? rest.replace(/^=/, '') : pending.pop();
      else if (rest && isLong) return reject(`takes no value for ${flag}`);
      else if (rest) pending.push(`-${rest}`);
      // argparse reads a separate word with a leading dash as an option, unless it has a space and matches none.
      const isOption = !rest && value !== undefined && (/^-[^ \d][^ ]*$/.test(value) || table.has(value.slice(0, 2)));
      if (value === undefined || isOption)
        return reject(`expects a value for ${flag}; join one that starts with a dash with =`);
      if (option.name === '--inventory') inventories.push(value);
      else if (option.name === '--extra-vars') extraVars.push(value);
      else {
        const previous = option.name.endsWith('tags') ? options[option.name] : undefined;
        options[option.name] = {
          value: previous ? `${previous.value},${value}` : value,
          origin: { kind: 'flag', name: flag },
        };
      }
    }
  }
  if (OFFLINE_OPTIONS.some((name) => name in options)) command.isOffline = true;
  if (program === 'ansible-playbook') command.playbooks = operands;
  else if (operands.length > 1) return reject(`takes one host pattern; received ${operands.length}`);
  else if (operands[0] !== undefined) command.pattern = operands[0];
  if (operands.length > 0 || command.isOffline) return command;
  return reject(program === 'ansible' ? 'has no host pattern' : 'has no playbook');
}
