import { basename, dirname, join } from 'node:path';
import { createMissingFact, type Fact, isMissing, type Missing } from '../../model/fact.ts';
import { formatOrigin, type SettingOrigin } from '../../model/setting-origin.ts';
import { type AnsibleConfig, getConfigValue, resolveConfigPath } from './config.ts';
import {
  type Data,
  type DataMap,
  getField,
  getOrigin,
  readDataFile,
  toBoolean,
  toList,
  toText,
  toVariables,
} from './data.ts';
import { resolvePath, toDisplayPath } from './files.ts';
import { createTagFilter, listTags } from './tags.ts';
import {
  getRoleName,
  listRoleTasks,
  listTasks,
  type PlaybookReader,
  summarizeTasks,
  type Task,
  type TaskContext,
} from './tasks.ts';
import { renderValue, type TemplateScope } from './template.ts';
import type { AnsibleCommand, AnsiblePlay } from './types.ts';
import type { VariableFiles, VariableLayer } from './variables.ts';

/** A play, and what it adds to the settings of its hosts. */
export interface PlayDefinition extends Omit<AnsiblePlay, 'hosts'> {
  /** `playbook_dir`, whose `group_vars` and `host_vars` apply. */
  directory: string;
  keywords?: DataMap;
  /** Role defaults, which are weaker than the inventory. */
  defaults: VariableLayer[];
  /** Stronger than the inventory, and weaker than `-e`. */
  variables: VariableLayer[];
  /** An earlier task that adds hosts or groups. */
  inventoryChange?: Missing;
}

export interface PlaybookEnvironment {
  command: AnsibleCommand;
  config: AnsibleConfig;
  variableFiles: VariableFiles;
  /** Creates the scope of a play without a host, from the play's `variables` and `-e`. */
  createScope(directory: string, variables: VariableLayer[]): TemplateScope;
}

const MAX_ENTRIES = 50_000;
const MAX_PLAYS = 1000;
const MAX_VARS_FILES = 100;
const MAX_IMPORT_DEPTH = 32;
const IMPORT_KEYS = ['import_playbook', 'ansible.builtin.import_playbook', 'ansible.legacy.import_playbook'];
const DEFAULT_ROLES_PATH = '~/.ansible/roles:/usr/share/ansible/roles:/etc/ansible/roles';

export function createUnreadPlay(reason: Missing, origin: SettingOrigin, directory: string): PlayDefinition {
  return {
    origin,
    directory,
    pattern: reason,
    gatherFacts: reason,
    connects: reason,
    wait: reason,
    defaults: [],
    variables: [reason],
  };
}

function createReader(config: AnsibleConfig): PlaybookReader {
  const { context } = config;
  const setting = getConfigValue(config, { env: ['ANSIBLE_ROLES_PATH'], ini: ['defaults.roles_path'] });
  const { value, origin } =
    setting && !isMissing(setting) ? setting : { value: DEFAULT_ROLES_PATH, origin: { kind: 'default' } as const };
  const roleDirectories = value.split(':').map((path) => resolveConfigPath(config, { value: path, origin }));
  const contents = new Map<string, Data | undefined>();
  let entryCount = 0;
  return {
    readFile: (path) => contents.getOrInsertComputed(path, () => readDataFile(path, context)),
    findRole: (name, playbookDirectory) =>
      [join(playbookDirectory, 'roles'), ...roleDirectories, playbookDirectory]
        .map((directory) => resolvePath(name, context, directory))
        .find((path) => name !== '' && context.files.listDirectory(path)),
    countEntry: () =>
      ++entryCount > MAX_ENTRIES ? createMissingFact(`the playbook has more than ${MAX_ENTRIES} tasks`) : undefined,
  };
}

/** Renders a keyword that is a scalar or a list of scalars, and joins the items with commas. */
function renderKeyword(node: DataMap, key: string, scope: TemplateScope): Fact<string> | undefined {
  const entry = node.get(key);
  if (!entry || entry.value === null) return undefined;
  const items = toList(entry.value).flatMap((value) => toList(renderValue({ ...entry, value }, scope)));
  const text = items.map(toText).join(',');
  return items.find(isMissing) ?? scope.context.findPlaceholder?.(text) ?? text;
}

/** Reads `vars`, `vars_prompt` and `vars_files`, weakest first, after `inherited`. */
function readPlayVariables(
  play: DataMap,
  directory: string,
  inherited: VariableLayer[],
  { config: { context }, variableFiles, createScope }: PlaybookEnvironment,
): VariableLayer[] {
  const layers = [...toList(getField(play, 'vars')).map((data) => toVariables(data, 'vars')), ...inherited];
  for (const prompt of toList(getField(play, 'vars_prompt'))) {
    const name = toText(getField(prompt, 'name')) ?? '';
    const value = createMissingFact(`the playbook prompts for ${name}; set it with -e`);
    layers.push(new Map([[name, { value, origin: getOrigin(play, 'vars_prompt') }]]));
  }
  const fileEntries = toList(getField(play, 'vars_files')).map(toList);
  if (fileEntries.reduce((count, names) => count + names.length, 0) > MAX_VARS_FILES)
    return [createMissingFact(`a play has more than ${MAX_VARS_FILES} vars_files`)];
  for (const alternatives of fileEntries) {
    const origin = getOrigin(play, 'vars_files');
    const scope = createScope(
      directory,
      layers.filter((layer) => !isMissing(layer)),
    );
    const paths = alternatives.flatMap((value): Fact<string>[] => {
      const name = renderValue({ value, origin }, scope);
      if (isMissing(name)) return [name];
      return [join(directory, 'vars'), directory].map((base) => resolvePath(toText(name) ?? '', context, base));
    });
    const path =
      paths.find(
        (candidate) =>
          isMissing(candidate) || context.files.listDirectory(dirname(candidate))?.includes(basename(candidate)),
      ) ?? paths.at(-1);
    if (path !== undefined) layers.push(isMissing(path) ? path : variableFiles.readFile(path));
  }
  return layers;
}

/** Reads the plays of the playbooks `paths`, following `import_playbook`. */
export function readPlaybooks(paths: string[], environment: PlaybookEnvironment): PlayDefinition[] {
  const { command, config, variableFiles, createScope } = environment;
  const isSelected = createTagFilter(command);
  const { context } = config;
  const reader = createReader(config);
  const gathering = getConfigValue(config, { env: ['ANSIBLE_GATHERING'], ini: ['defaults.gathering'] });
  const plays: PlayDefinition[] = [];
  let variableChange: Missing | undefined;
  let inventoryChange: Missing | undefined;
  let earlierWait: AnsiblePlay['wait'] = null;

  function readPlay(
    play: DataMap,
    origin: SettingOrigin,
    directory: string,
    inherited: VariableLayer[],
  ): PlayDefinition {
    const roles = toList(getField(play, 'roles'));
    const roleDirectories = roles.flatMap((role) => reader.findRole(getRoleName(role), directory) ?? []);
    const readRoleFiles = (name: string): VariableLayer[] =>
      roleDirectories.flatMap((role) => variableFiles.read(join(role, name), 'main'));
    const variables = [...readPlayVariables(play, directory, inherited, environment), ...readRoleFiles('vars')];
    const scope = createScope(directory, variables);
    const gatherKeyword = renderKeyword(play, 'gather_facts', scope);
    const gatherDefault = isMissing(gathering) ? gathering : gathering?.value !== 'explicit';
    const gatherFacts = typeof gatherKeyword === 'string' ? toBoolean(gatherKeyword) : (gatherKeyword ?? gatherDefault);
    const taskContext: TaskContext = {
      reader,
      playbookDirectory: directory,
      directory,
      depth: 0,
      keywords: new Map(play.entries().filter(([key]) => key === 'connection' || key === 'ignore_unreachable')),
      variables: [],
      tags: listTags(play),
    };
    function* listPlayTasks(): Generator<Task | Missing> {
      if (isMissing(gatherFacts)) yield gatherFacts;
      yield* listTasks(getField(play, 'pre_tasks'), taskContext);
      for (const role of roles) yield* listRoleTasks(role, taskContext);
      for (const key of ['tasks', 'post_tasks']) yield* listTasks(getField(play, key), taskContext);
    }
    const tasks = listPlayTasks().filter((task) => isMissing(task) || isSelected(task.tags));
    // Fact gathering has the tag `always`, unless the play has tags.
    const summary = summarizeTasks(
      tasks,
      gatherFacts === true && isSelected(play.has('tags') ? listTags(play) : ['always']),
    );
    const change = variableChange ?? summary.earlyVariableChange;
    const legacyUser = play.get('user');
    const userAlias = legacyUser ? [['remote_user', legacyUser] as const] : [];
    const definition: PlayDefinition = {
      origin,
      directory,
      pattern:
        renderKeyword(play, 'hosts', scope) ?? createMissingFact(`the play at ${formatOrigin(origin)} has no hosts`),
      gatherFacts,
      connects: summary.connects,
      wait: summary.wait ?? earlierWait,
      keywords: new Map([...userAlias, ...play, ...(summary.firstTask?.keywords ?? [])]),
      defaults: readRoleFiles('defaults'),
      variables: [...variables, ...(summary.firstTask?.variables ?? []), ...(change ? [change] : [])],
      inventoryChange,
    };
    variableChange ??= summary.variableChange;
    inventoryChange ??= summary.inventoryChange;
    earlierWait ??= summary.anyWait;
    return definition;
  }

  function readPlaybook(path: string, origin: SettingOrigin, inherited: VariableLayer[], depth: number): undefined {
    const directory = dirname(path);
    const addUnread = (reason: Missing): undefined => void plays.push(createUnreadPlay(reason, origin, directory));
    const name = toDisplayPath(path, context);
    const content = context.findPlaceholder?.(path) ?? reader.readFile(path);
    if (isMissing(content)) return addUnread(content);
    if (!Array.isArray(content))
      return addUnread(
        createMissingFact(
          `the playbook ${name} ${content === undefined ? 'does not exist' : 'is not a list of plays'}`,
        ),
      );
    for (const play of content) {
      if (plays.length >= MAX_PLAYS || depth > MAX_IMPORT_DEPTH || reader.countEntry())
        return addUnread(createMissingFact(`${name} exceeds the limit on plays, tasks or nested imports`));
      if (!(play instanceof Map) || play.size === 0)
        return addUnread(createMissingFact(`${name} is not a list of plays`));
      const playOrigin = getOrigin(play);
      const importKey = IMPORT_KEYS.find((key) => play.has(key));
      if (!importKey) {
        plays.push(readPlay(play, playOrigin, directory, inherited));
        continue;
      }
      const variables = readPlayVariables(play, directory, inherited, environment);
      const target = renderKeyword(play, importKey, createScope(directory, variables)) ?? '';
      if (isMissing(target)) addUnread(target);
      else readPlaybook(resolvePath(target, context, directory), playOrigin, variables, depth + 1);
    }
  }

  for (const path of paths) readPlaybook(resolvePath(path, context), { kind: 'flag', name: 'ansible-playbook' }, [], 0);
  return plays;
}
