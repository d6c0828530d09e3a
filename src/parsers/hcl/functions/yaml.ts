import type { Tags } from 'yaml';
import {
  concatenateValues,
  convertJsonToValue,
  findOrderUncertainty,
  listSortedEntries,
  listStringSegments,
} from '../values/operations.ts';
import { getCollectionItems, isObjectValue, Unknown, type Value } from '../values/value.ts';
import {
  abortAsUnknown,
  defineFunction,
  defineStringFunction,
  expectObject,
  expectString,
  type FunctionTable,
  throwEvaluationError,
} from './define.ts';
import { quoteEscapedString } from './json.ts';
import { yaml } from './libraries.cjs';
import { mapKnownSegments } from './symbols.ts';

/** Terraform folds a quoted string at the first space past this column. */
const FOLD_COLUMN = 80;
/** Allows heavy use of anchors, but stops exponential alias expansion. */
const MAX_ALIASES = 10_000;
const ESCAPES: Record<string, string> = {
  '\0': '0',
  '\x07': 'a',
  '\b': 'b',
  '\t': 't',
  '\n': 'n',
  '\v': 'v',
  '\f': 'f',
  '\r': 'r',
  '\x1b': 'e',
  '"': '"',
  '\\': '\\',
  '\x85': 'N',
  '\u2028': 'L',
  '\u2029': 'P',
};
const NEEDS_ESCAPE = /["\\\p{Cc}\u2028\u2029\ufeff\u{10000}-\u{10ffff}]/gu;
const INVALID_IN_BLOCK_SCALAR = / \n| $|(?!\n)[\p{Cc}\ufeff\u{10000}-\u{10ffff}]/u;

function escapeYaml(source: string): string {
  return source.replace(NEEDS_ESCAPE, (character) => {
    const code = (character.codePointAt(0) ?? 0).toString(16).toUpperCase();
    const numeric =
      code.length <= 2 ? `x${code.padStart(2, '0')}` : code.length <= 4 ? `u${code}` : `U${code.padStart(8, '0')}`;
    return `\\${ESCAPES[character] ?? numeric}`;
  });
}

function foldQuotedString(quoted: string, startColumn: number, indent: string): string {
  let lineStart = -startColumn;
  return quoted.replace(/(?<!^"| ) (?!"$)/g, (space, offset: number) => {
    if (offset - lineStart <= FOLD_COLUMN) return space;
    const continuation = indent + (quoted[offset + 1] === ' ' ? '\\' : '');
    lineStart = offset + 1 - continuation.length;
    return `\n${continuation}`;
  });
}

function encodeString(value: string | Unknown, column: number, indent: string): Value[] {
  const maskedText = listStringSegments(value)
    .map((segment) => (typeof segment === 'string' ? segment : '?'))
    .join('');
  if (!maskedText.includes('\n') || INVALID_IN_BLOCK_SCALAR.test(maskedText)) {
    const quoted = quoteEscapedString(value, escapeYaml);
    return [typeof quoted === 'string' ? foldQuotedString(quoted, column, indent) : quoted, '\n'];
  }
  const chompingIndicator = maskedText.endsWith('\n') ? (/(^|\n)\n$/.test(maskedText) ? '+' : '') : '-';
  const lines = listStringSegments(concatenateValues(['\n', value, chompingIndicator === '-' ? '\n' : '']));
  const indented = lines.map((segment, index) => {
    const lineStart = index === lines.length - 1 ? /\n(?=[^\n])/g : /\n(?!\n)/g;
    return mapKnownSegments(segment, (source) => source.replace(lineStart, `\n${indent}`));
  });
  return [`|${/^[ \n]/.test(maskedText) ? '2' : ''}${chompingIndicator}`, ...indented];
}

function isBlock(value: Value): boolean {
  return (
    !findOrderUncertainty(value) &&
    (isObjectValue(value) ? [...value.keys()] : (getCollectionItems(value) ?? [])).length > 0
  );
}

/**
 * Serializes `value` in Terraform's exact layout, which affects hashes and size limits and which no library reproduces.
 * The first line continues at `column`; later lines start with `indent`.
 */
function encodeNode(value: Value, column: number, indent: string): Value[] {
  if (typeof value === 'string' || value instanceof Unknown) return encodeString(value, column, indent || '  ');
  if (typeof value !== 'object' || value === null) return [value === null ? 'null' : expectString(value), '\n'];
  if (!isBlock(value)) return [findOrderUncertainty(value) ?? (isObjectValue(value) ? '{}' : '[]'), '\n'];
  const childIndent = `${indent}  `;
  const entries = isObjectValue(value)
    ? listSortedEntries(value).map(([key, item]) => {
        const label = `"${escapeYaml(key)}":`;
        if (!isBlock(item)) return [label, ' ', ...encodeNode(item, indent.length + label.length + 1, childIndent)];
        const nestedIndent = isObjectValue(item) ? childIndent : indent;
        return [label, '\n', nestedIndent, ...encodeNode(item, nestedIndent.length, nestedIndent)];
      })
    : (getCollectionItems(value) ?? []).map((item) => ['- ', ...encodeNode(item, childIndent.length, childIndent)]);
  return entries.flatMap((entry, index) => (index === 0 ? entry : [indent, ...entry]));
}

/** Terraform parses numbers as in YAML 1.2, but booleans and dates as in YAML 1.1. */
const YAML_1_1_TAGS: Tags = [
  {
    tag: 'tag:yaml.org,2002:bool',
    default: true,
    test: /^([yYnN]|[yY]es|YES|[nN]o|NO|[oO]n|ON|[oO]ff|OFF)$/,
    resolve: (word: string): boolean => /^(y|on)/i.test(word),
  },
  {
    tag: 'tag:yaml.org,2002:timestamp',
    default: true,
    test: /^\d{4}-\d\d?-\d\d?([Tt ]\d.*)?$/,
    resolve: (date: string): string | Unknown => {
      const time = date.includes('T') ? date : `${date}T00:00:00Z`;
      const utc = time.replace(/[+-]\d\d:\d\d$/, 'Z');
      return new Date(utc).toJSON()?.replace('.000', '') === utc
        ? time
        : new Unknown('a YAML date has an unsupported format');
    },
  },
  // In Terraform, a merge key overrides the keys before it. The library's built-in merge does not.
  { tag: '!merge', default: true, test: /^<<$/, resolve: (): symbol => Symbol('merge') },
  { tag: 'tag:yaml.org,2002:binary', resolve: (base64: string): string => base64 },
];

function convertYamlNode(node: unknown, parents: unknown[] = []): Value {
  if (parents.includes(node)) throwEvaluationError('a YAML anchor refers to itself');
  const convertChild = (item: unknown): Value => convertYamlNode(item, [...parents, node]);
  if (typeof node === 'symbol') return '<<';
  if (node instanceof Unknown) return node;
  if (!(node instanceof Map)) return Array.isArray(node) ? node.map(convertChild) : convertJsonToValue(node);
  const listMergedEntries = (source: unknown): [string, Value][] =>
    Array.isArray(source)
      ? abortAsUnknown('only some Terraform versions support a list as a YAML merge value')
      : listSortedEntries(expectObject(convertChild(source)));
  return new Map(
    [...node].flatMap(([key, item]) =>
      typeof key === 'symbol' ? listMergedEntries(item) : [[expectString(convertChild(key)), convertChild(item)]],
    ),
  );
}

function decodeYaml(source: string): Value {
  const options = { schema: 'core', customTags: YAML_1_1_TAGS, resolveKnownTags: false, uniqueKeys: false };
  const document = yaml().parseDocument(source, options);
  // Terraform's parser accepts less indentation inside brackets and quotes than YAML 1.2 requires.
  if (document.errors.some(({ code }) => code === 'BAD_INDENT' || code === 'MISSING_CHAR'))
    abortAsUnknown('the text is not valid YAML 1.2');
  if (document.errors.length > 0 || !document.contents) throwEvaluationError('the text is not one valid YAML document');
  if (document.warnings.some(({ code }) => code === 'TAG_RESOLVE_FAILED'))
    throwEvaluationError('the YAML has an unsupported tag');
  let tree: unknown;
  try {
    tree = document.toJS({ mapAsMap: true, maxAliasCount: MAX_ALIASES });
  } catch (error) {
    if (String(error).includes('Excessive alias count'))
      abortAsUnknown(`a YAML document expands more than ${MAX_ALIASES} aliases`);
    throwEvaluationError('a YAML alias or merge is invalid');
  }
  return convertYamlNode(tree);
}

export const YAML_FUNCTIONS: FunctionTable = {
  yamldecode: defineStringFunction(decodeYaml),
  yamlencode: defineFunction((value) => {
    const isPlainScalar = value === null || typeof value === 'number' || typeof value === 'boolean';
    return concatenateValues([...encodeNode(value, 0, ''), isPlainScalar ? '...\n' : '']);
  }),
};
