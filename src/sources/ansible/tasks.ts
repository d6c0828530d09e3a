import { dirname, join, resolve } from 'node:path';
import { createMissingFact, isMissing, type Missing } from '../../model/fact.ts';
import { formatOrigin, type SettingOrigin } from '../../model/setting-origin.ts';
import { type Data, type DataMap, getField, getOrigin, toList, toText } from './data.ts';
import { SETTINGS } from './setting-definitions.ts';
import { listTags } from './tags.ts';
import type { AnsiblePlay } from './types.ts';
import type { VariableLayer } from './variables.ts';
import { parseKeyValuePairs } from './words.ts';

/** Reads the files of one playbook run, within a shared limit. */
export interface PlaybookReader {
  readFile(path: string): Data | undefined;
  /** Returns the directory of the role `name`, if it is installed. */
  findRole(name: string, playbookDirectory: string): string | undefined;
  /** Counts one play or task, and returns why reading must stop, if it must. */
  countEntry(): Missing | undefined;
}

/** A task with the keywords and variables of the blocks, roles and includes around it. */
export interface Task {
  /** The module without its collection. */
  action: string;
  origin: SettingOrigin;
  argumentNames: string[];
  keywords: DataMap;
  variables: VariableLayer[];
  tags: string[];
}

export interface TaskContext extends Pick<Task, 'keywords' | 'variables' | 'tags'> {
  reader: PlaybookReader;
  playbookDirectory: string;
  /** The directory of the file that contains the task. */
  directory: string;
  depth: number;
}

const MAX_DEPTH = 32;
const INHERITED_KEYWORDS = [
  'connection',
  'remote_user',
  'port',
  'become',
  'become_user',
  'become_method',
  'delegate_to',
  'ignore_unreachable',
];
const TASK_KEYWORD = new RegExp(
  `^(${INHERITED_KEYWORDS.join('|')}|name|args|vars|when|tags|register|notify|until|retries|delay|loop|loop_control|with_.*|` +
    'become_.*|ignore_.*|changed_when|failed_when|run_once|no_log|environment|delegate_facts|async|poll|check_mode|diff|' +
    'throttle|timeout|any_errors_fatal|collections|debugger|module_defaults)$',
);
/** The actions that run on the controller. */
const LOCAL_ACTION =
  /^(debug|set_fact|set_stats|include_vars|add_host|group_by|assert|fail|meta|pause|validate_argument_spec)$/;
const CONNECTION_VARIABLES = new Set(
  Object.entries(SETTINGS).flatMap(([name, { variables }]) =>
    /become|python|remoteTmp|pipelining/i.test(name) ? [] : variables,
  ),
);

function enterNode(node: DataMap, context: TaskContext): TaskContext {
  const variables = getField(node, 'vars');
  return {
    ...context,
    depth: context.depth + 1,
    tags: [...new Set([...context.tags, ...listTags(node)])],
    keywords: new Map([...context.keywords, ...node.entries().filter(([key]) => INHERITED_KEYWORDS.includes(key))]),
    variables: variables instanceof Map ? [...context.variables, variables] : context.variables,
  };
}

function parseAction(task: DataMap): { action: string; parameters: Data | undefined } {
  const key = task.keys().find((name) => !TASK_KEYWORD.test(name)) ?? '';
  const parameters = getField(task, key);
  const isIndirect = key === 'action' || key === 'local_action';
  const name = isIndirect ? (toText(getField(parameters, 'module') ?? parameters)?.split(/\s/, 1)[0] ?? '') : key;
  return { action: name.replace(/^ansible\.(builtin|legacy)\./, ''), parameters };
}

function getParameter(parameters: Data | undefined, name: string): string | undefined {
  return typeof parameters === 'string'
    ? parseKeyValuePairs(parameters)?.get(name)
    : toText(getField(parameters, name));
}

export function getRoleName(role: Data): string {
  return toText(getField(role, 'role') ?? getField(role, 'name') ?? role) ?? '';
}

function* listFileTasks(paths: string[], name: string, context: TaskContext): Generator<Task | Missing> {
  for (const path of paths) {
    const content = context.reader.readFile(path);
    if (content !== undefined) return yield* listTasks(content, { ...context, directory: dirname(path) });
  }
  yield createMissingFact(`the task file ${name} cannot be found`);
}

/** Lists the tasks of the role entry `role`, after those of its dependencies. */
export function* listRoleTasks(role: Data, outer: TaskContext, fileName = 'main'): Generator<Task | Missing> {
  const context = enterNode(role instanceof Map ? role : new Map(), outer);
  const name = getRoleName(role);
  const limit = context.reader.countEntry();
  const directory = context.reader.findRole(name, context.playbookDirectory);
  if (limit || !directory || context.depth > MAX_DEPTH)
    return yield limit ?? createMissingFact(`the role ${name} is not installed, or is nested too deeply`);
  const listPaths = (base: string): string[] =>
    ['.yml', '.yaml', ''].map((extension) => join(directory, base + extension));
  const metadata = listPaths('meta/main').map(context.reader.readFile).find(Boolean);
  for (const dependency of toList(getField(metadata, 'dependencies'))) yield* listRoleTasks(dependency, context);
  const paths = listPaths(`tasks/${fileName}`).filter((path) => context.reader.readFile(path) !== undefined);
  if (paths.length > 0) yield* listFileTasks(paths, fileName, context);
}

/** Lists `tasks` in order, with blocks, includes and roles expanded. A part that cannot be read is `Missing`. */
export function* listTasks(tasks: Data | undefined, outer: TaskContext): Generator<Task | Missing> {
  for (const task of toList(tasks)) {
    const limit = outer.reader.countEntry();
    if (limit || outer.depth > MAX_DEPTH)
      return yield limit ?? createMissingFact(`tasks are nested more than ${MAX_DEPTH} levels deep`);
    if (isMissing(task)) yield task;
    if (!(task instanceof Map)) continue;
    const context = enterNode(task, outer);
    if (task.has('block')) {
      for (const key of ['block', 'rescue', 'always']) yield* listTasks(getField(task, key), context);
      continue;
    }
    const { action, parameters } = parseAction(task);
    if (/^(include|import)_role$/.test(action))
      yield* listRoleTasks(getParameter(parameters, 'name') ?? '', context, getParameter(parameters, 'tasks_from'));
    else if (/^(include|(include|import)_tasks)$/.test(action)) {
      const name = toText(getField(parameters, 'file') ?? parameters) ?? '';
      yield* listFileTasks([resolve(context.directory, name), resolve(context.playbookDirectory, name)], name, context);
    } else {
      const { keywords, variables, tags } = context;
      const origin = getOrigin(task);
      if (task.has('local_action')) keywords.set('delegate_to', { value: 'localhost', origin });
      if (task.has('until') || task.has('retries')) keywords.set('until', { value: true, origin });
      const argumentNames = [parameters, getField(task, 'args')].flatMap((source) => [
        ...((typeof source === 'string'
          ? parseKeyValuePairs(source)
          : source instanceof Map
            ? source
            : undefined
        )?.keys() ?? []),
      ]);
      yield {
        origin,
        action: action === 'meta' && parameters === 'refresh_inventory' ? 'add_host' : action,
        argumentNames,
        keywords,
        variables,
        tags,
      };
    }
  }
}

export interface TaskSummary extends Pick<AnsiblePlay, 'wait' | 'connects'> {
  /** The first task that needs the connection, unless facts are gathered before it. */
  firstTask: Task | undefined;
  /** A wait at any point of the play, which may be for the hosts of a later one. */
  anyWait: AnsiblePlay['wait'];
  /** A task before the first connection that may set connection variables. */
  earlyVariableChange: Missing | undefined;
  /** A task that sets connection variables, or changes the inventory, for later plays. */
  variableChange: Missing | undefined;
  inventoryChange: Missing | undefined;
}

/** Finds what a play does before it first connects. */
export function summarizeTasks(tasks: Iterable<Task | Missing>, gathersFacts: boolean): TaskSummary {
  const summary: TaskSummary = {
    wait: null,
    anyWait: null,
    connects: gathersFacts,
    firstTask: undefined,
    earlyVariableChange: undefined,
    variableChange: undefined,
    inventoryChange: undefined,
  };
  for (const task of tasks) {
    const isBeforeConnection = summary.connects !== true;
    if (isMissing(task)) {
      if (isBeforeConnection) summary.connects ||= task;
      if (isBeforeConnection) summary.wait ??= task;
      continue;
    }
    const { action, argumentNames, keywords, variables } = task;
    const describeChange = (changedSetting: string): Missing =>
      createMissingFact(`the task at ${formatOrigin(task.origin)} changes ${changedSetting} at run time`);
    if (action === 'add_host' || action === 'group_by') summary.inventoryChange ??= describeChange('the inventory');
    if (action === 'set_fact' && argumentNames.some((name) => CONNECTION_VARIABLES.has(name)))
      summary.variableChange ??= describeChange('a connection variable');
    const isPortWait = action === 'wait_for' && argumentNames.includes('port');
    if (action === 'wait_for_connection') summary.anyWait = 'connection';
    else if (isPortWait) summary.anyWait = 'port';
    else if (action === 'wait_for' || action === 'pause') summary.anyWait ??= 'delay';
    if (!isBeforeConnection) continue;
    summary.earlyVariableChange ??= action === 'include_vars' ? describeChange('variables') : summary.variableChange;
    const isLocal =
      LOCAL_ACTION.test(action) ||
      getField(keywords, 'delegate_to') !== undefined ||
      getField(keywords, 'connection') === 'local' ||
      variables.some((layer) => getField(layer, 'ansible_connection') === 'local');
    if (!isLocal) {
      summary.connects = true;
      summary.firstTask = task;
      const isRetried = keywords.has('until') && getField(keywords, 'ignore_unreachable') === true;
      if (action === 'wait_for_connection' || isRetried) summary.wait = 'connection';
    } else if (isPortWait || keywords.has('until')) summary.wait = 'port';
    else if (action === 'wait_for' || action === 'pause') summary.wait ??= 'delay';
  }
  return summary;
}
