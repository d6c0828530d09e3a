import { dirname, join } from 'node:path';
import { createMissingFact, type Fact, isMissing, type Missing } from '../../model/fact.ts';
import { resolvePath, toDisplayPath } from './files.ts';
import type { AnsibleContext, AnsibleSetting, AnsibleValue } from './types.ts';
import { unquote } from './words.ts';

type ConfigEntries = Map<string, AnsibleValue<string>>;

export interface AnsibleConfig {
  context: AnsibleContext;
  path: string | undefined;
  ignoredPath: string | undefined;
  /** By `section.key`. */
  entries: Fact<ConfigEntries>;
}

/** The environment variables and `section.key` entries of one setting. In each list, the later name wins. */
export interface ConfigNames {
  env?: string[];
  ini?: string[];
}

const WORLD_WRITABLE = 0o002;

/** Parses `text` as Python's `configparser` does, with `;` as the only inline comment prefix. */
function parseConfig(text: string, path: string): Fact<ConfigEntries> {
  if (text.startsWith('\uFEFF')) return createMissingFact(`Ansible rejects ${path}: it starts with a byte order mark`);
  const entries: ConfigEntries = new Map();
  const sections = new Set<string>();
  let section: string | undefined;
  let previous: { entry: AnsibleValue<string>; indent: number } | undefined;
  for (const [index, rawLine] of text.split('\n').entries()) {
    const reject = (reason: string): Missing => createMissingFact(`Ansible rejects ${path}:${index + 1}: ${reason}`);
    const line = rawLine.replace(/(?:^|\s);.*/s, '').trim();
    if (line === '' || line.startsWith('#')) continue;
    const indent = rawLine.search(/\S/);
    const header = /^\[(.+)\]/.exec(line)?.[1];
    if (previous && indent > previous.indent) previous.entry.value += `\n${line}`;
    else if (header !== undefined) {
      if (sections.has(header) && header !== 'DEFAULT') return reject('the section is repeated');
      sections.add(header);
      section = header;
      previous = undefined;
    } else {
      const separatorIndex = line.search(/[=:]/);
      if (section === undefined || separatorIndex < 1) return reject('expected a [section] or key = value in one');
      const name = line.slice(0, separatorIndex).trim().toLowerCase();
      if (entries.has(`${section}.${name}`)) return reject('the key is repeated');
      const value = line.slice(separatorIndex + 1).trim();
      previous = { entry: { value, name, origin: { kind: 'file', path, line: index + 1 } }, indent };
      entries.set(`${section}.${name}`, previous.entry);
    }
  }
  for (const entry of entries.values()) entry.value = unquote(entry.value);
  return entries;
}

/** Reads the first ansible.cfg that exists. Ansible does not merge several. */
export function loadConfig(context: AnsibleContext): AnsibleConfig {
  const { cwd, env, files } = context;
  const localPath = join(cwd, 'ansible.cfg');
  const isWorldWritable = ((files.getMode(cwd) ?? 0) & WORLD_WRITABLE) !== 0;
  const namedPath = env.ANSIBLE_CONFIG === undefined ? undefined : resolvePath(env.ANSIBLE_CONFIG, context);
  const placeholder = namedPath && context.findPlaceholder?.(namedPath);
  if (placeholder) return { context, path: undefined, ignoredPath: undefined, entries: placeholder };
  let ignoredPath: string | undefined;
  for (const [index, path] of [
    namedPath && files.listDirectory(namedPath) ? join(namedPath, 'ansible.cfg') : namedPath,
    localPath,
    env.HOME && join(env.HOME, '.ansible.cfg'),
    '/etc/ansible/ansible.cfg',
  ].entries()) {
    const text = path ? files.readFile(path) : undefined;
    if (!path || text === undefined) continue;
    if (index === 1 && isWorldWritable) ignoredPath = path;
    else {
      const entries = isMissing(text) ? text : parseConfig(text, toDisplayPath(path, context));
      return { context, path, ignoredPath, entries };
    }
  }
  return { context, path: undefined, ignoredPath, entries: new Map() };
}

/** Returns the value from the environment, else from ansible.cfg. */
export function getConfigValue(
  { context, entries }: AnsibleConfig,
  { env = [], ini = [] }: ConfigNames,
): AnsibleSetting<string> | undefined {
  const name = env.findLast((candidate) => context.env[candidate] !== undefined);
  if (name) return { value: context.env[name] ?? '', origin: { kind: 'environment', name } };
  if (isMissing(entries)) return ini.length > 0 ? entries : undefined;
  return entries.get(ini.findLast((key) => entries.has(key)) ?? '');
}

/** Resolves a path setting. One from ansible.cfg is relative to that file, and any other to `cwd`. */
export function resolveConfigPath(config: AnsibleConfig, { value, origin }: AnsibleValue<string>): string {
  const baseDirectory = origin.kind === 'file' && config.path ? dirname(config.path) : config.context.cwd;
  return resolvePath(value.replaceAll('{{CWD}}', config.context.cwd), config.context, baseDirectory);
}
