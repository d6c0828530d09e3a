import { isAlias, isMap, isNode, isScalar, isSeq, type Scalar } from 'yaml';
import { type LocatedText, UNKNOWN_PLACEHOLDER } from '../../model/located-text.ts';
import type { SourceLocation } from '../../model/network.ts';
import type { UserDataFormatIssue } from '../../model/user-data.ts';
import type { YamlNode } from './tree.ts';
import { diagnoseYamlError } from './yaml-cause.ts';
import { parseYamlSyntax, type YamlSyntax } from './yaml-syntax.ts';

/** Aliases can expand a small text exponentially. Real ones only repeat a key list for a few users. */
const MAX_EXPANSION_FACTOR = 10;
/** The expansion in characters that is allowed regardless of the text length. */
const EXPANSION_ALLOWANCE = 100_000;
/** A real cloud-config nests fewer than ten levels deep. */
const MAX_DEPTH = 100;
const PLACEHOLDER_LINE = new RegExp(`^ *${UNKNOWN_PLACEHOLDER}(?!.*:( |$)).*$`, 'gm');

export interface OverwrittenKey {
  key: string;
  earlier: YamlNode;
  later: YamlNode;
}

interface YamlParseResult {
  /** When `issue` is set, the tree that was probably intended. */
  tree?: YamlNode;
  /** Top-level keys that are defined more than once. */
  duplicates: OverwrittenKey[];
  issue?: UserDataFormatIssue;
  unread?: string;
}

/** Resolves a plain scalar by PyYAML's YAML 1.1 rules: `yes` is true but `y` is not, and `0644` is octal. */
function resolvePlainScalar(word: string): unknown {
  if (/^(~|null|Null|NULL|)$/.test(word)) return null;
  if (/^(yes|Yes|YES|true|True|TRUE|on|On|ON)$/.test(word)) return true;
  if (/^(no|No|NO|false|False|FALSE|off|Off|OFF)$/.test(word)) return false;
  const sign = word.startsWith('-') ? -1 : 1;
  const unsigned = word.replace(/^[-+]/, '');
  const digits = unsigned.replaceAll('_', '');
  if (/^0[0-7_]+$/.test(unsigned)) return sign * Number.parseInt(digits, 8);
  const isDecimal =
    /^(0|[1-9][\d_]*|\d[\d_]*\.[\d_]*([eE][-+]\d+)?)$/.test(unsigned) || /^\.\d[\d_]*([eE][-+]\d+)?$/.test(word);
  if (isDecimal || /^(0x[\da-fA-F_]+|0b[01_]+)$/.test(unsigned)) return sign * Number(digits);
  if (!/^[1-9][\d_]*(:[0-5]?\d)+$/.test(unsigned)) return word;
  return sign * digits.split(':').reduce((sum, part) => sum * 60 + Number(part), 0);
}

function getScalarValue({ tag, type, source = '' }: Scalar): unknown {
  if (tag?.endsWith(':binary')) return Buffer.from(source, 'base64');
  return type === 'PLAIN' && !tag?.endsWith(':str') ? resolvePlainScalar(source) : source;
}

function buildTree(
  { document, text, getLineNumber }: YamlSyntax,
  { locateLine: locate }: LocatedText,
): YamlParseResult {
  const duplicates: OverwrittenKey[] = [];
  const anchors = new Map<string, unknown>();
  let length = 0;
  const getNodeLine = (node: unknown): number => getLineNumber((isNode(node) && node.range?.[0]) || 0);
  const buildNode = (node: unknown, location: SourceLocation, depth: number): YamlNode => {
    if (++length > MAX_EXPANSION_FACTOR * text.length + EXPANSION_ALLOWANCE || depth > MAX_DEPTH)
      throw new RangeError('too large');
    if (isAlias(node)) return buildNode(anchors.get(node.source), location, depth + 1);
    const anchor = isNode(node) ? node.anchor : undefined;
    if (anchor) anchors.set(anchor, node);
    const metadata = { location, hasAnchor: anchor !== undefined };
    if (isSeq(node)) {
      return {
        ...metadata,
        kind: 'list',
        items: node.items.map((item) => buildNode(item, locate(getNodeLine(item)), depth + 1)),
      };
    }
    if (isMap(node)) {
      const entries = new Map<string, YamlNode>();
      const inherited: YamlNode[] = [];
      for (const pair of node.items) {
        const key = isScalar(pair.key) ? (pair.key.source ?? '') : '?';
        const later = buildNode(pair.value, locate(getNodeLine(pair.key)), depth + 1);
        const earlier = entries.get(key);
        if (earlier && depth === 0) duplicates.push({ key, earlier, later });
        if (key === '<<') inherited.push(...(later.kind === 'list' ? later.items : [later]));
        else entries.set(key, later);
      }
      for (const [key, value] of inherited.flatMap((parent) =>
        parent.kind === 'mapping' ? [...parent.entries] : [],
      )) {
        if (!entries.has(key)) entries.set(key, value);
      }
      return { ...metadata, kind: 'mapping', entries };
    }
    if (!isScalar(node)) return { ...metadata, kind: 'scalar', value: null, sourceText: '', locate: () => location };
    length += node.source?.length ?? 0;
    const firstLine = getNodeLine(node) + (node.type?.startsWith('BLOCK') ? 1 : 0);
    const locateLine = (line: number): SourceLocation =>
      locate(node.type === 'BLOCK_LITERAL' ? firstLine + line - 1 : firstLine);
    return {
      ...metadata,
      kind: 'scalar',
      value: getScalarValue(node),
      sourceText: node.source ?? '',
      locate: locateLine,
    };
  };
  try {
    return { tree: buildNode(document.contents, locate(getNodeLine(document.contents)), 0), duplicates };
  } catch (error) {
    if (!(error instanceof RangeError)) throw error;
    return {
      duplicates: [],
      unread: `its YAML nests deeper than ${MAX_DEPTH} levels or its aliases expand it more than ${MAX_EXPANSION_FACTOR} times`,
    };
  }
}

/** Parses `source` as cloud-init's PyYAML does. */
export function parseCloudInitYaml(source: LocatedText): YamlParseResult {
  const normalizedText = source.text.replace(/\r\n?/g, '\n');
  let syntax = parseYamlSyntax(normalizedText);
  let unread: string | undefined;
  // An unknown value on its own line may expand to any YAML.
  if (syntax.error && normalizedText.search(PLACEHOLDER_LINE) >= 0) {
    syntax = parseYamlSyntax(normalizedText.replace(PLACEHOLDER_LINE, ''));
    unread = 'some of its lines are only known at apply';
    if (syntax.error && syntax.error.cause !== 'tab') return { duplicates: [], unread };
  }
  const { error, text } = syntax;
  if (!error) return { unread, ...buildTree(syntax, source) };
  if (error.isUncertain) return { duplicates: [], unread: 'its YAML uses syntax that parsers interpret differently' };
  const { cause, line, key, repairedText } = diagnoseYamlError(text, error.line, error.cause);
  const nearbyLines = text.split('\n').slice(Math.max(0, error.line - 2), error.line + 1);
  if (!repairedText && nearbyLines.some((lineText) => lineText.includes(UNKNOWN_PLACEHOLDER))) {
    return { duplicates: [], unread: 'the validity of its YAML depends on a value that is only known at apply' };
  }
  const errorLocation = source.locateLine(error.line);
  return {
    tree: buildTree(repairedText ? parseYamlSyntax(repairedText) : syntax, source).tree,
    duplicates: [],
    issue: {
      code: 'user-data-invalid-yaml',
      cause,
      ...(key && { key }),
      location: source.locateLine(line),
      errorLocation,
    },
  };
}
