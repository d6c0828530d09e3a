import { extname, join } from 'node:path';
import { createMissingFact, type Fact, isMissing, type Missing } from '../../model/fact.ts';
import { type DataEntry, type DataMap, parseData, readDataFile, toVariables } from './data.ts';
import { resolvePath, toDisplayPath } from './files.ts';
import type { AnsibleContext } from './types.ts';
import { parseKeyValuePairs } from './words.ts';

/** One source of variables, or why it cannot be read. Lists of layers are ordered weakest first. */
export type VariableLayer = Fact<DataMap>;

export interface VariableMatch {
  entry: DataEntry | undefined;
  /** An unreadable layer that outranks `entry`. */
  unreadLayer: Missing | undefined;
}

const EXTENSIONS = ['', '.yml', '.yaml', '.json'];
const MAX_FILES_PER_NAME = 1000;

export function findVariable(layers: VariableLayer[], name: string): VariableMatch {
  let unreadLayer: Missing | undefined;
  for (const layer of layers.toReversed()) {
    if (isMissing(layer)) unreadLayer ??= layer;
    else if (layer.has(name)) return { entry: layer.get(name), unreadLayer };
  }
  return { entry: undefined, unreadLayer };
}

function readVariableFile(path: string, context: AnsibleContext): VariableLayer {
  return context.findPlaceholder?.(path) ?? toVariables(readDataFile(path, context), toDisplayPath(path, context));
}

/** Reads `NAME`, `NAME.yml` and the like from directories such as `group_vars`. Reads each file once. */
export class VariableFiles {
  readonly #context: AnsibleContext;
  readonly #entryNames: Map<string, Set<string>> = new Map();
  readonly #files: Map<string, VariableLayer> = new Map();
  readonly #layers: Map<string, VariableLayer[]> = new Map();

  constructor(context: AnsibleContext) {
    this.#context = context;
  }

  readFile(path: string): VariableLayer {
    return this.#files.getOrInsertComputed(path, () => readVariableFile(path, this.#context));
  }

  /** Reads only the first spelling that exists, as Ansible does. */
  read(directory: string, name: string): VariableLayer[] {
    const { files } = this.#context;
    const entryNames = this.#entryNames.getOrInsertComputed(directory, () => new Set(files.listDirectory(directory)));
    const extension = EXTENSIONS.find((candidate) => entryNames.has(name + candidate));
    if (extension === undefined) return [];
    return this.#layers.getOrInsertComputed(join(directory, name + extension), (path) => this.#readTree(path));
  }

  #readTree(root: string): VariableLayer[] {
    const layers: VariableLayer[] = [];
    const pending = [root];
    for (let count = 0; pending.length > 0; count++) {
      if (count > MAX_FILES_PER_NAME) return [createMissingFact(`${root} has more than ${MAX_FILES_PER_NAME} files`)];
      const path = pending.pop() ?? root;
      const names = this.#context.files.listDirectory(path);
      if (!names) layers.push(this.readFile(path));
      else if (path === root || extname(path) === '')
        for (const name of names.toSorted().reverse())
          if (!/^\.|~$/.test(name) && EXTENSIONS.includes(extname(name))) pending.push(join(path, name));
    }
    return layers;
  }
}

/** Parses one value of `-e`: `@FILE`, JSON or YAML, or `key=value` pairs. */
export function parseExtraVariables(text: string, context: AnsibleContext): VariableLayer {
  if (text.startsWith('@')) return readVariableFile(resolvePath(text.slice(1), context), context);
  const origin = { kind: 'flag', name: '-e' } as const;
  const invalid = createMissingFact('a value of -e is not valid JSON, YAML or key=value pairs');
  if (/^[[{]/.test(text)) {
    const result = parseData(text, '-e');
    if (!('data' in result && result.data instanceof Map)) return context.findPlaceholder?.(text) ?? invalid;
    return new Map(result.data.entries().map(([name, { value }]) => [name, { value, origin }]));
  }
  const pairs = parseKeyValuePairs(text);
  if (!pairs) return invalid;
  const placeholder = pairs.size === 0 ? context.findPlaceholder?.(text) : undefined;
  return placeholder ?? new Map(pairs.entries().map(([name, value]) => [name, { value, origin }]));
}
