import { dirname } from 'node:path';
import { createMissingFact, type Fact, isMissing, type Missing } from '../../model/fact.ts';
import { ANSIBLE_DEFAULT } from '../../model/setting-origin.ts';
import { loadConfig } from './config.ts';
import type { Data, DataMap } from './data.ts';
import { resolvePath } from './files.ts';
import { type Host, listGroupHosts, listHostGroups } from './inventory/graph.ts';
import { type LoadedInventory, loadInventory } from './inventory/load.ts';
import { LOCALHOST_NAMES, matchHostPattern, splitHostPattern } from './inventory/patterns.ts';
import { createUnreadPlay, type PlayDefinition, readPlaybooks } from './playbook.ts';
import { resolveHostSettings } from './settings.ts';
import type { TemplateScope } from './template.ts';
import type { AnsibleCommand, AnsibleContext, AnsibleHostSettings, AnsiblePlay, AnsibleRun } from './types.ts';
import { parseExtraVariables, VariableFiles, type VariableLayer } from './variables.ts';

function toImplicitVariables(values: Record<string, Data | undefined>): DataMap {
  return new Map(
    Object.entries(values).flatMap(([name, value]) =>
      value === undefined ? [] : [[name, { value, origin: ANSIBLE_DEFAULT }]],
    ),
  );
}

/** Creates a host that no source lists. Ansible connects locally to the implicit localhost. */
function createUnlistedHost(name: string): Host {
  const variables = LOCALHOST_NAMES.includes(name) ? [toImplicitVariables({ ansible_connection: 'local' })] : [];
  return { name, origin: { kind: 'target' }, sourcePath: undefined, variables, groups: new Set() };
}

/** Lists the inventory's variables for `host`, and the variable files in `directories`, weakest first. */
function listHostLayers(
  host: Host,
  { inventory, unread }: LoadedInventory,
  directories: string[],
  variableFiles: VariableFiles,
): VariableLayer[] {
  const groups = listHostGroups(host);
  const readFiles = (kind: string, entities: { name: string }[]): VariableLayer[] =>
    directories.flatMap((directory) =>
      entities.flatMap(({ name }) => variableFiles.read(`${directory}/${kind}`, name)),
    );
  return [
    ...[inventory.all, ...groups].map(({ variables }) => variables),
    ...readFiles('group_vars', [inventory.all]),
    ...readFiles('group_vars', groups),
    ...(unread ? [unread] : []),
    ...host.variables,
    ...readFiles('host_vars', [host]),
  ].filter((layer) => isMissing(layer) || layer.size > 0);
}

/** Splits the value of `--limit`, and reads each `@FILE` in it. */
function readLimitTerms(limit: string, context: AnsibleContext): Fact<string[]> {
  const terms = splitHostPattern(limit).flatMap((term): Fact<string>[] => {
    if (!term.startsWith('@')) return [term];
    const text = context.files.readFile(resolvePath(term.slice(1), context));
    if (typeof text !== 'string')
      return [text ?? createMissingFact(`the --limit file ${term.slice(1)} does not exist`)];
    return text.split('\n').flatMap((line) => line.trim() || []);
  });
  return terms.find(isMissing) ?? (terms as string[]);
}

function createAdHocPlay({ program, pattern = 'all', options }: AnsibleCommand, directory: string): PlayDefinition {
  const action = options?.['--module-name']?.value.replace(/^ansible\.(builtin|legacy)\./, '');
  const wait = action === 'wait_for_connection' ? 'connection' : null;
  const origin = { kind: 'flag', name: program } as const;
  return {
    origin,
    directory,
    pattern,
    gatherFacts: false,
    connects: action !== 'debug',
    wait,
    defaults: [],
    variables: [],
  };
}

/** Reads the configuration, inventory and playbooks of `command`. Executes nothing, and throws for no input. */
export function loadAnsibleRun(command: AnsibleCommand, context: AnsibleContext): AnsibleRun {
  const config = loadConfig(context);
  const loaded = loadInventory(command.inventories ?? [], config);
  const { inventory, unread } = loaded;
  const variableFiles = new VariableFiles(context);
  const extraVariables = (command.extraVars ?? []).map((text) => parseExtraVariables(text, context));
  const baseDirectory = resolvePath(command.options?.['--playbook-dir']?.value ?? '.', context);
  const groupHostNames = new Map<string, string[]>();

  function createScope(play: Pick<PlayDefinition, 'directory' | 'defaults' | 'variables'>, host?: Host): TemplateScope {
    const { directory } = play;
    const isMerged = loaded.isListing && command.program === 'ansible';
    const directories = isMerged ? [] : [...loaded.variableDirectories, directory];
    const magicVariables = toImplicitVariables({
      playbook_dir: directory,
      inventory_hostname: host?.name,
      inventory_hostname_short: host && (/^[\d.]+$/.test(host.name) ? host.name : host.name.split('.', 1)[0]),
      inventory_file: host?.sourcePath,
      inventory_dir: host?.sourcePath && dirname(host.sourcePath),
    });
    const hostLayers = host ? listHostLayers(host, loaded, directories, variableFiles) : [];
    return {
      context,
      layers: [...play.defaults, ...hostLayers, ...play.variables, ...extraVariables, magicVariables],
      getHostScope(name): Fact<TemplateScope> | undefined {
        const other = inventory.hosts.get(name);
        return other ? createScope({ directory, defaults: [], variables: [] }, other) : unread;
      },
      listGroupHosts(name): Fact<string[]> | undefined {
        const group = inventory.groups.get(name);
        if (unread || !group) return unread;
        return groupHostNames.getOrInsertComputed(name, () => listGroupHosts([group]).map((member) => member.name));
      },
    };
  }

  /** A placeholder that is not a listed host may stand for any pattern. */
  function matchTerms(terms: Fact<string[]>): Fact<string[]> {
    if (isMissing(terms)) return terms;
    const placeholder = terms
      .map((term) => !inventory.hosts.has(term) && context.findPlaceholder?.(term))
      .find(Boolean);
    return placeholder || matchHostPattern(inventory, terms);
  }

  const limit = command.options?.['--limit']?.value;
  const limitHosts = limit ? matchTerms(readLimitTerms(limit, context)) : undefined;
  const allowedHosts = Array.isArray(limitHosts) ? new Set(limitHosts) : limitHosts;

  function selectHosts(pattern: string): Fact<string[]> {
    if (isMissing(allowedHosts)) return allowedHosts;
    const names = matchTerms(splitHostPattern(pattern));
    return isMissing(names) || !allowedHosts ? names : names.filter((name) => allowedHosts.has(name));
  }

  function listPlayDefinitions(): PlayDefinition[] {
    if (command.error) return [createUnreadPlay(command.error, { kind: 'flag', name: command.program }, baseDirectory)];
    if (command.program === 'ansible') return [createAdHocPlay(command, baseDirectory)];
    return readPlaybooks(command.playbooks ?? [], {
      command,
      config,
      variableFiles,
      createScope: (directory, variables) => createScope({ directory, defaults: [], variables }),
    });
  }

  const definitions = new Map<AnsiblePlay, PlayDefinition>();
  const hostsByPattern = new Map<string, Fact<string[]>>();
  for (const definition of listPlayDefinitions()) {
    const { origin, pattern, gatherFacts, connects, wait, inventoryChange } = definition;
    const uncertainty = LOCALHOST_NAMES.includes(pattern as string) ? undefined : (unread ?? inventoryChange);
    const hosts = isMissing(pattern)
      ? pattern
      : (uncertainty ?? hostsByPattern.getOrInsertComputed(pattern, selectHosts));
    definitions.set({ origin, pattern, hosts, gatherFacts, connects, wait }, definition);
  }

  return {
    configPath: config.path,
    ignoredConfigPath: config.ignoredPath,
    issues: loaded.issues,
    unreadInventory: unread,
    hostNames: [...inventory.hosts.keys()],
    groupNames: [...inventory.groups.keys()],
    plays: [...definitions.keys()],
    selectHosts,
    getHostSettings(hostName, { play, skipUnreadFiles } = {}): AnsibleHostSettings {
      const definition = (play && definitions.get(play)) ?? createAdHocPlay(command, baseDirectory);
      const host = inventory.hosts.get(hostName) ?? createUnlistedHost(hostName);
      const scope = createScope(definition, host);
      const unreadFiles: Missing[] = [...new Set(scope.layers.filter(isMissing))];
      if (skipUnreadFiles) scope.layers = scope.layers.filter((layer) => !isMissing(layer));
      const sources = { scope, keywords: definition.keywords, command, config };
      return { ...resolveHostSettings(hostName, host.origin, sources), unreadFiles };
    },
  };
}
