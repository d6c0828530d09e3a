import { dirname, extname, join } from 'node:path';
import { createMissingFact, type Fact, isMissing, type Missing, type Sourced } from '../../../model/fact.ts';
import { type AnsibleConfig, getConfigValue, resolveConfigPath } from '../config.ts';
import { getField, parseData, SUPPLY_INVENTORY_JSON, toText } from '../data.ts';
import { resolvePath, toDisplayPath } from '../files.ts';
import type { AnsibleContext, InventoryIssue } from '../types.ts';
import { Inventory, InventoryLimitError, InventorySyntaxError } from './graph.ts';
import { splitHostPort } from './host-names.ts';
import { parseIniInventory } from './ini.ts';
import { isInventoryListing, parseInventoryListing, parseYamlInventory } from './structured.ts';

export interface LoadedInventory {
  inventory: Inventory;
  issues: InventoryIssue[];
  unread: Missing | undefined;
  /** The directories whose `group_vars` and `host_vars` apply, weakest first. */
  variableDirectories: string[];
  /** Every source is the output of `ansible-inventory --list`, which has the variable files merged in. */
  isListing: boolean;
}

const DEFAULT_SOURCE = '/etc/ansible/hosts';
const IGNORED_NAME = /^\.|^(host_vars|group_vars|vars_plugins)$/;
const IGNORED_EXTENSIONS = '.pyc,.pyo,.swp,.bak,~,.rpm,.md,.txt,.rst,.orig,.cfg,.retry';
const YAML_EXTENSIONS = ['', '.yml', '.yaml', '.json'];
/** A line that only an INI inventory has. Skipping the YAML parser for such a file saves most of the time. */
const INI_SECTION = /^\[[\w.:-]+\][ \t\r]*$/m;
const MAX_SOURCE_FILES = 10_000;

function listSources(flagValues: string[], config: AnsibleConfig): Fact<Sourced<string>[]> {
  if (flagValues.length > 0) return flagValues.map((value) => ({ value, origin: { kind: 'flag', name: '-i' } }));
  const setting = getConfigValue(config, { env: ['ANSIBLE_INVENTORY'], ini: ['defaults.inventory'] });
  if (!setting) return [{ value: DEFAULT_SOURCE, origin: { kind: 'client-default', name: 'Ansible' } }];
  if (isMissing(setting)) return setting;
  const { origin } = setting;
  return setting.value
    .split(',')
    .filter((path) => path.trim())
    .map((path) => ({ value: resolveConfigPath(config, { value: path.trim(), origin }), origin }));
}

/** Parses one file with the first format that accepts it. Returns its kind, or why it cannot be read statically. */
function parseFile(
  inventory: Inventory,
  path: string,
  text: string,
  context: AnsibleContext,
  requirePlugin: (plugin: string) => void,
): Fact<'listing' | 'static'> {
  const name = toDisplayPath(path, context);
  const createUnread = (kind: string): Missing => createMissingFact(`${name} is ${kind}; ${SUPPLY_INVENTORY_JSON}`);
  const extension = extname(path);
  const isExecutable = ((context.files.getMode(path) ?? 0o111) & 0o111) !== 0;
  if (text.startsWith('#!') && (isExecutable || !INI_SECTION.test(text)))
    return createUnread('an inventory script, which sshwhy does not run');
  if (text.startsWith('$ANSIBLE_VAULT;')) return createUnread('encrypted with Ansible Vault');
  if (text.includes('\0')) return createUnread('not UTF-8 text');
  if (extension === '.toml') return createUnread('a TOML inventory, which sshwhy does not parse');
  inventory.sourcePath = path;
  let yamlError: InventorySyntaxError | undefined;
  const mayBeYaml = extension === '' ? !INI_SECTION.test(text) : YAML_EXTENSIONS.includes(extension);
  if (mayBeYaml || /^\s*\{/.test(text)) {
    const result = parseData(text, name);
    if ('errorLine' in result) {
      if (YAML_EXTENSIONS.includes(extension) && (extension !== '' || /^---/m.test(text)))
        yamlError = new InventorySyntaxError('the YAML is invalid', {
          kind: 'file',
          path: name,
          line: result.errorLine,
        });
    } else if (isMissing(result.data)) return result.data;
    else if (result.data instanceof Map) {
      const plugin = toText(getField(result.data, 'plugin'));
      if (plugin) return createUnread(`a configuration of the ${plugin} plugin, which sshwhy does not run`);
      if (isInventoryListing(result.data)) {
        parseInventoryListing(inventory, result.data);
        return 'listing';
      }
      requirePlugin('yaml');
      parseYamlInventory(inventory, result.data);
      return 'static';
    }
  }
  requirePlugin('ini');
  try {
    parseIniInventory(inventory, text, name);
  } catch (error) {
    throw error instanceof InventorySyntaxError && !INI_SECTION.test(text) ? (yamlError ?? error) : error;
  }
  return 'static';
}

/** Reads the sources that `flagValues` (`-i`), the environment or ansible.cfg name. Executes nothing. */
export function loadInventory(flagValues: string[], config: AnsibleConfig): LoadedInventory {
  const { context } = config;
  const inventory = new Inventory();
  const loaded: LoadedInventory = {
    inventory,
    issues: [],
    unread: undefined,
    variableDirectories: [],
    isListing: false,
  };
  const sources = listSources(flagValues, config);
  if (isMissing(sources)) return { ...loaded, unread: sources };
  const extensionSetting = getConfigValue(config, {
    env: ['ANSIBLE_INVENTORY_IGNORE'],
    ini: ['defaults.inventory_ignore_extensions', 'inventory.ignore_extensions'],
  });
  const ignoredExtensions = (
    !extensionSetting || isMissing(extensionSetting) ? IGNORED_EXTENSIONS : extensionSetting.value
  )
    .split(/[\s,]/)
    .filter(Boolean);
  const pluginSetting = getConfigValue(config, {
    env: ['ANSIBLE_INVENTORY_ENABLED'],
    ini: ['inventory.enable_plugins'],
  });
  /** Throws unless `enable_plugins` lists `plugin`. */
  function requirePlugin(plugin: string): void {
    if (pluginSetting && !isMissing(pluginSetting) && !pluginSetting.value.includes(plugin))
      throw new InventorySyntaxError(`enable_plugins does not list the ${plugin} plugin`, pluginSetting.origin);
  }
  let fileCount = 0;
  let listingCount = 0;

  function addSyntaxIssue(error: unknown, source: string): void {
    if (!(error instanceof InventorySyntaxError)) throw error;
    loaded.issues.push({ code: 'invalid', source, origin: error.origin, reason: error.message });
  }

  /** Returns the directory of the variable files for `path`, or `undefined` if none applies. */
  function readPath(path: string, source: string): string | undefined {
    if (++fileCount > MAX_SOURCE_FILES) throw new InventoryLimitError(`more than ${MAX_SOURCE_FILES} files`);
    const names = context.files.listDirectory(path);
    for (const name of names?.toSorted() ?? []) {
      if (IGNORED_NAME.test(name) || ignoredExtensions.some((extension) => name.endsWith(extension))) continue;
      readPath(join(path, name), toDisplayPath(join(path, name), context));
    }
    if (names) return path;
    const text = context.files.readFile(path) ?? '';
    try {
      const kind = isMissing(text) ? text : parseFile(inventory, path, text, context, requirePlugin);
      if (isMissing(kind)) loaded.unread ??= kind;
      if (kind !== 'listing') return dirname(path);
      listingCount++;
      return undefined;
    } catch (error) {
      addSyntaxIssue(error, source);
      return dirname(path);
    }
  }

  function readSource({ value, origin }: Sourced<string>): void {
    const path = resolvePath(value, context);
    if (context.files.listDirectory(path) || context.files.readFile(path) !== undefined) {
      const directory = readPath(path, value);
      if (directory) loaded.variableDirectories.push(directory);
    } else if (value.includes(',')) {
      try {
        requirePlugin('host_list');
      } catch (error) {
        addSyntaxIssue(error, value);
        return;
      }
      inventory.sourcePath = undefined;
      for (const entry of value.split(',')) {
        const { host, port } = splitHostPort(entry.trim());
        if (host) inventory.addHost(host, inventory.ungrouped, origin, port);
      }
    } else if (value !== DEFAULT_SOURCE) {
      loaded.unread ??= context.findPlaceholder?.(value);
      loaded.variableDirectories.push(dirname(path));
      loaded.issues.push({
        code: 'not-found',
        source: value,
        origin,
        reason: 'it is neither a path nor a list with a comma',
      });
    }
  }

  for (const step of [() => sources.forEach(readSource), () => inventory.reconcile()]) {
    try {
      step();
    } catch (error) {
      if (!(error instanceof InventoryLimitError || error instanceof RangeError)) throw error;
      const excess = error instanceof RangeError ? 'too many nesting levels' : error.message;
      loaded.unread ??= createMissingFact(`the inventory has ${excess}`);
    }
  }
  return { ...loaded, isListing: listingCount === sources.length };
}
