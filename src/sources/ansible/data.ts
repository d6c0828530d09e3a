import { type Node as JsonNode, type ParseError, parseTree } from 'jsonc-parser';
import { isAlias, isMap, isNode, isScalar, isSeq, LineCounter, parseDocument } from 'yaml';
import { createMissingFact, type Fact, isMissing, type Missing } from '../../model/fact.ts';
import type { SettingOrigin } from '../../model/setting-origin.ts';
import { stripByteOrderMark } from '../../util/decode.ts';
import { toDisplayPath } from './files.ts';
import type { AnsibleContext } from './types.ts';

/** A YAML or JSON value. An alias shares its anchor's object, so nothing is expanded. A float stays text. */
export type Data = string | number | boolean | null | Data[] | DataMap | Missing;
export type DataMap = Map<string, DataEntry>;
export interface DataEntry {
  value: Data;
  origin: SettingOrigin;
}

export type ParseResult = { data: Data } | { errorLine: number };

const MAX_MERGED_KEYS = 1_000_000;
export const SUPPLY_INVENTORY_JSON = 'save the output of `ansible-inventory --list` and use that file as the inventory';

/** Types a plain scalar as PyYAML does. */
function parsePlainScalar(text: string): Data {
  if (/^(~|null|Null|NULL|)$/.test(text)) return null;
  if (/^(yes|Yes|YES|true|True|TRUE|on|On|ON)$/.test(text)) return true;
  if (/^(no|No|NO|false|False|FALSE|off|Off|OFF)$/.test(text)) return false;
  if (/^0[0-7]+$/.test(text)) return Number.parseInt(text, 8);
  return /^(-?(0|[1-9][\d_]{0,14})|0x[\da-fA-F]{1,12})$/.test(text) ? Number(text.replaceAll('_', '')) : text;
}

function createVaultFact(path: string, line: number): Missing {
  return createMissingFact(`the value at ${path}:${line} is encrypted with Ansible Vault; set it in plain text`);
}

/** Returns `text`, which Ansible must not render, unless this module would render it. */
function toUnsafeText(text: string, path: string, line: number): Data {
  return /\{[{%#]/.test(text) ? createMissingFact(`the value at ${path}:${line} is marked unsafe`) : text;
}

function parseYaml(text: string, path: string): ParseResult {
  const lineCounter = new LineCounter();
  const document = parseDocument(text, { schema: 'failsafe', uniqueKeys: false, prettyErrors: false, lineCounter });
  if (document.errors[0]) return { errorLine: lineCounter.linePos(document.errors[0].pos[0]).line };
  const getLine = (node: unknown): number => lineCounter.linePos((isNode(node) && node.range?.[0]) || 0).line;
  const anchors = new Map<string, Data>();
  let mergedKeyCount = 0;
  let errorLine: number | undefined;

  function convertContent(node: unknown): Data {
    if (isSeq(node)) return node.items.map(convertNode);
    if (isScalar(node)) {
      const value = String(node.value ?? '');
      if (node.tag?.startsWith('!vault')) return createVaultFact(path, getLine(node));
      if (node.tag === '!unsafe') return toUnsafeText(value, path, getLine(node));
      return node.type === 'PLAIN' && !node.tag?.endsWith(':str') ? parsePlainScalar(value) : value;
    }
    if (!isMap(node)) return null;
    const merged: DataMap = new Map();
    const own: DataMap = new Map();
    for (const pair of node.items) {
      const key = isScalar(pair.key) ? String(pair.key.value ?? '') : convertNode(pair.key);
      const value = convertNode(pair.value);
      // An unquoted `{{ name }}` is a mapping whose key is a mapping, which PyYAML rejects.
      if (typeof key === 'object') errorLine ??= getLine(pair.key);
      else if (key !== '<<') own.set(String(key), { value, origin: { kind: 'file', path, line: getLine(pair.key) } });
      else
        for (const source of [value].flat().reverse()) {
          mergedKeyCount += source instanceof Map ? source.size + 1 : 1;
          if (mergedKeyCount > MAX_MERGED_KEYS) throw new RangeError('too many merged keys');
          if (source instanceof Map) for (const [name, entry] of source) merged.set(name, entry);
        }
    }
    return merged.size > 0 ? new Map([...merged, ...own]) : own;
  }

  function convertNode(node: unknown): Data {
    if (isAlias(node)) {
      if (!anchors.has(node.source)) errorLine ??= getLine(node);
      return anchors.get(node.source) ?? null;
    }
    const data = convertContent(node);
    if (isNode(node) && node.anchor) anchors.set(node.anchor, data);
    return data;
  }

  const data = convertNode(document.contents);
  return errorLine === undefined ? { data } : { errorLine };
}

/** Parses strict JSON, many times faster than the YAML parser does. */
function parseJson(text: string, path: string): ParseResult | undefined {
  const errors: ParseError[] = [];
  const root = /^\s*[{[]/.test(text) ? parseTree(text, errors, { disallowComments: true }) : undefined;
  if (!root || errors.length > 0) return undefined;
  const lineCounter = new LineCounter();
  lineCounter.addNewLine(0);
  for (const { index } of text.matchAll(/\n/g)) lineCounter.addNewLine(index + 1);
  function convertNode({ type, value, offset, children = [] }: JsonNode): Data {
    if (type === 'array') return children.map(convertNode);
    if (type !== 'object') return value;
    const map: DataMap = new Map();
    for (const property of children) {
      const [key, content] = property.children as [JsonNode, JsonNode];
      const { line } = lineCounter.linePos(property.offset);
      if (key.value === '__ansible_vault') return createVaultFact(path, lineCounter.linePos(offset).line);
      if (key.value === '__ansible_unsafe') return toUnsafeText(String(content.value), path, line);
      map.set(key.value, { value: convertNode(content), origin: { kind: 'file', path, line } });
    }
    return map;
  }
  return { data: convertNode(root) };
}

/** Parses JSON or YAML. The parser's message is discarded, because it could quote a secret. */
export function parseData(text: string, path: string): ParseResult {
  if (text.startsWith('$ANSIBLE_VAULT;'))
    return { data: createMissingFact(`${path} is encrypted with Ansible Vault; ${SUPPLY_INVENTORY_JSON}`) };
  const content = stripByteOrderMark(text);
  try {
    return parseJson(content, path) ?? parseYaml(content, path);
  } catch (error) {
    if (!(error instanceof RangeError)) throw error;
    return { data: createMissingFact(`${path} exceeds the limit on nesting or merged keys`) };
  }
}

/** Reads the JSON or YAML file at the absolute `path`. Returns `undefined` if it does not exist. */
export function readDataFile(path: string, context: AnsibleContext): Data | undefined {
  const text = context.files.readFile(path);
  if (typeof text !== 'string') return text;
  const displayPath = toDisplayPath(path, context);
  const result = parseData(text, displayPath);
  if ('data' in result) return result.data;
  return createMissingFact(`${displayPath}:${result.errorLine} is not valid YAML`, { kind: 'file', name: displayPath });
}

/** Interprets `data`, which is called `name` in messages, as a set of variables. */
export function toVariables(data: Data | undefined, name: string): Fact<DataMap> {
  if (data === undefined) return createMissingFact(`${name} does not exist`);
  if (data instanceof Map || isMissing(data)) return data;
  return !data || (Array.isArray(data) && data.length === 0)
    ? new Map()
    : createMissingFact(`${name} is not a mapping of variables`);
}

/** Returns the value of `key` if `data` is a mapping. A null value counts as absent. */
export function getField(data: Data | undefined, key: string): Data | undefined {
  return (data instanceof Map ? data.get(key)?.value : undefined) ?? undefined;
}

/** Returns the origin of `key` in `map`, or of its first key. */
export function getOrigin(map: DataMap, key?: string): SettingOrigin {
  return (key === undefined ? map.values().next().value : map.get(key))?.origin ?? { kind: 'default' };
}

export function toList(data: Data | undefined): Data[] {
  return Array.isArray(data) ? data : data === undefined || data === null ? [] : [data];
}

/** Converts a scalar as Python's `str` does. Returns `undefined` for any other value. */
export function toText(data: Data | undefined): string | undefined {
  if (typeof data === 'boolean') return data ? 'True' : 'False';
  return typeof data === 'string' || typeof data === 'number' ? String(data) : undefined;
}

/** Converts `data` as Ansible's lenient `boolean` does: any other value is false. */
export function toBoolean(data: Data): boolean {
  return /^(y|yes|on|1|true|t)$/i.test(toText(data)?.trim() ?? '');
}
