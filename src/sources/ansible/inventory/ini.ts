import { createMissingFact } from '../../../model/fact.ts';
import type { SettingOrigin } from '../../../model/setting-origin.ts';
import type { Data, DataMap } from '../data.ts';
import { splitWords } from '../words.ts';
import { type Group, type Inventory, InventorySyntaxError } from './graph.ts';
import { expandHostPattern } from './host-names.ts';

const SECTION = /^\[([^:\]\s]+)(?::(\w+))?\]\s*(?:#.*)?$/;
const PYTHON_LITERAL = /^("(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|-?[1-9][\d_]{0,14}|0+|True|False|None)\s*(?:#.*)?$/;
const PYTHON_ESCAPES: Record<string, string> = { n: '\n', t: '\t', r: '\r', '\\': '\\', '"': '"', "'": "'" };
const PYTHON_CONSTANTS: Record<string, Data> = { True: true, False: false, None: null };
/** Longer values could overflow the stack of the regular expression engine. */
const MAX_LITERAL_LENGTH = 65_536;

/** Types `text` as Python's `ast.literal_eval` does. Text that is no literal stays as it is, with any comment. */
function parseValue(text: string, name: string): Data {
  const literal = text.length > MAX_LITERAL_LENGTH ? undefined : PYTHON_LITERAL.exec(text.trim())?.[1];
  if (literal === undefined)
    return /^(\[|\{\s*["'])/.test(text) && /[\]}]$/.test(text)
      ? createMissingFact(`${name} is a list or dictionary in an INI inventory; move it to group_vars or host_vars`)
      : text;
  if (/^["']/.test(literal))
    return literal.slice(1, -1).replace(/\\(.)/g, (sequence, character) => PYTHON_ESCAPES[character] ?? sequence);
  return literal in PYTHON_CONSTANTS ? (PYTHON_CONSTANTS[literal] as Data) : Number(literal.replaceAll('_', ''));
}

function parseHostLine(inventory: Inventory, group: Group, line: string, origin: SettingOrigin): void {
  const [pattern, ...assignments] = splitWords(line, { hasComments: true }) ?? [];
  if (!pattern) throw new InventorySyntaxError('a host line has an unclosed quote or an empty name', origin);
  if (pattern.endsWith(':') || pattern === '---')
    throw new InventorySyntaxError('the file looks like YAML, but is not a valid YAML inventory', origin);
  const { names, port } = expandHostPattern(pattern, origin);
  const variables: DataMap = new Map();
  for (const assignment of assignments) {
    const index = assignment.indexOf('=');
    if (index < 0) throw new InventorySyntaxError('expected key=value after the host name', origin);
    const name = assignment.slice(0, index);
    variables.set(name, { value: parseValue(assignment.slice(index + 1), name), origin });
  }
  for (const name of names) inventory.addHost(name, group, origin, port).variables.push(variables);
}

/** Adds the INI inventory `text` to `inventory`. As in Ansible, the lines before a syntax error stay in effect. */
export function parseIniInventory(inventory: Inventory, text: string, path: string): void {
  if (text.startsWith('\uFEFF['))
    throw new InventorySyntaxError('the file starts with a byte order mark', { kind: 'file', path, line: 1 });
  /** The groups that `:vars` or `:children` named before their own section. */
  const undeclaredGroups = new Map<string, { origin: SettingOrigin; parents: Group[] }>();
  let group = inventory.ungrouped;
  let sectionType = 'hosts';
  for (const [index, rawLine] of text.split(/\r\n?|\n/).entries()) {
    const line = rawLine.trim();
    if (line === '' || /^[#;]/.test(line)) continue;
    const origin: SettingOrigin = { kind: 'file', path, line: index + 1 };
    const [, sectionName, suffix = 'hosts'] = SECTION.exec(line) ?? [];
    if (sectionName !== undefined) {
      if (!['hosts', 'vars', 'children'].includes(suffix))
        throw new InventorySyntaxError('a section suffix must be :vars or :children', origin);
      sectionType = suffix;
      if (suffix === 'vars' && !inventory.groups.has(sectionName))
        undeclaredGroups.getOrInsert(sectionName, { origin, parents: [] });
      group = inventory.addGroup(sectionName);
      if (suffix === 'vars') continue;
      for (const parent of undeclaredGroups.get(sectionName)?.parents ?? []) inventory.addChild(parent, group);
      undeclaredGroups.delete(sectionName);
    } else if (line.startsWith('[') && line.endsWith(']'))
      throw new InventorySyntaxError('a section name contains a space or another invalid character', origin);
    else if (sectionType === 'hosts') parseHostLine(inventory, group, line, origin);
    else if (sectionType === 'vars') {
      const separatorIndex = line.indexOf('=');
      if (separatorIndex < 0) throw new InventorySyntaxError('expected key=value in a :vars section', origin);
      const name = line.slice(0, separatorIndex).trim();
      inventory.setGroupVariable(group, name, {
        value: parseValue(line.slice(separatorIndex + 1).trim(), name),
        origin,
      });
    } else {
      const name = /^([^:\]\s]+)(?:\s+#.*)?$/.exec(line)?.[1];
      if (!name) throw new InventorySyntaxError('expected a group name in a :children section', origin);
      const child = inventory.groups.get(name);
      if (child) inventory.addChild(group, child);
      else undeclaredGroups.getOrInsert(name, { origin, parents: [] }).parents.push(group);
    }
  }
  for (const [name, { origin }] of undeclaredGroups)
    throw new InventorySyntaxError(`group ${name} has no [${name}] or [${name}:children] section`, origin);
}
