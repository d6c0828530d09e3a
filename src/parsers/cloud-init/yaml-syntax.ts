import { type Document, isAlias, isCollection, isMap, isScalar, isSeq, LineCounter, parseDocument, visit } from 'yaml';
import { MAX_USER_DATA_BYTES, type YamlCause } from '../../model/user-data.ts';

/** Each repair parses the text again. Real files need far fewer. */
const MAX_REPAIRS = 20;
/** Bounds the total reparsed length, so text over the EC2 size limit gets fewer repairs. */
const MAX_REPAIRED_LENGTH = MAX_REPAIRS * MAX_USER_DATA_BYTES;
const QUOTED = /^(?:"(?:[^"\\]|\\[\s\S])*"|'(?:[^']|'')*'(?!'))/;
const FLOW_TOKEN = /(?<=[\s,[{:])(?:"(?:[^"\\]|\\[\s\S])*"|'[^']*')|(?<=\s)#.*|[[\]{}]/g;

export interface YamlSyntax {
  document: Document;
  text: string;
  getLineNumber(offset: number): number;
  /** Where PyYAML fails. `isUncertain` means that PyYAML may accept what this parser rejects. */
  error?: { line: number; cause?: YamlCause; isUncertain?: boolean };
}

/** A construct that PyYAML handles differently. Without `cause`, PyYAML's behavior is not modeled. */
interface Incompatibility {
  offset: number;
  cause?: YamlCause;
}

// biome-ignore lint/suspicious/noControlCharactersInRegex: these are what PyYAML refuses
const CONTROL = /[\0-\x08\v\f\x0e-\x1f\x7f-\x84\x86-\x9f\ufffe\uffff]/;
/** Only YAML 1.1 treats these characters as line breaks. */
const OTHER_LINE_BREAK = /[\x85\u2028\u2029]/;
const STANDARD_TAG = /^(!$|tag:yaml\.org,2002:)/;
const MODELED_TAG = /:(str|binary)$/;
const DATE = /^\d{4}-\d\d-\d\d$/;

function isImpossibleDate(word: string): boolean {
  return DATE.test(word) && !new Date(word).toJSON()?.startsWith(word);
}

function isMergeable(node: unknown): boolean {
  return isMap(node) || isAlias(node) || (isSeq(node) && node.items.every((item) => isMap(item) || isAlias(item)));
}

/** Finds the first construct that YAML 1.2 allows and PyYAML rejects. */
function findPyYamlIncompatibility(document: Document, text: string): Incompatibility | undefined {
  const incompatibilities: Incompatibility[] = [];
  const addIncompatibility = (offset: number, cause?: YamlCause): void => {
    if (offset >= 0) incompatibilities.push({ offset, cause });
  };
  const unquotedCharacters = text.includes('\t') ? text.split('') : [];
  const anchors = new Set<string>();
  visit(document, {
    Node(role, node, path) {
      const [start = 0, end = 0] = node.range ?? [];
      const anchor = isAlias(node) ? undefined : node.anchor;
      if (anchor && !/^[\w-]+$/.test(anchor)) addIncompatibility(start, 'indicator');
      // Newer PyYAML releases may accept a duplicate anchor.
      if (anchor && anchors.has(anchor)) addIncompatibility(start);
      if (anchor) anchors.add(anchor);
      if (node.tag && !MODELED_TAG.test(node.tag))
        addIncompatibility(start, STANDARD_TAG.test(node.tag) ? undefined : 'indicator');
      // Python cannot use a list or mapping as a key, as in `{{ name }}` outside a template.
      if (role === 'key' && isCollection(node)) addIncompatibility(start, 'indicator');
      if (role === 'key' && text.startsWith('? ', start - 2)) addIncompatibility(start);
      if (!isScalar(node)) return;
      const word = node.source ?? '';
      if (node.type !== 'PLAIN') {
        unquotedCharacters.fill(' ', start, text[end - 1] === '\n' ? end - 1 : end);
        if (/^[|>][-+\d]*#/.test(text.slice(start, start + 4))) addIncompatibility(start, 'indicator');
      } else if (word === '=' || (word === '<<' && role !== 'key')) addIncompatibility(start, 'indicator');
      else if (/^:|\?/.test(word) && path.some((ancestor) => isCollection(ancestor) && ancestor.flow))
        addIncompatibility(start, 'in-brackets');
      else if (isImpossibleDate(word)) addIncompatibility(start);
    },
    Alias(_, { source, range }) {
      if (!anchors.has(source)) addIncompatibility(range?.[0] ?? 0, 'indicator');
    },
    Pair(_, { key, value }) {
      const isMerge = isScalar(key) && key.type === 'PLAIN' && key.source === '<<';
      if (isMerge && !isMergeable(value)) addIncompatibility(key.range?.[0] ?? 0, 'indicator');
    },
  });
  const uncommentedText = unquotedCharacters.join('').replace(/(?<!\S)#.*/g, (comment) => ' '.repeat(comment.length));
  addIncompatibility(uncommentedText.indexOf('\t'), 'tab');
  const controlOffset = text.search(CONTROL);
  if (controlOffset >= 0) return { offset: controlOffset, cause: 'control' };
  if (OTHER_LINE_BREAK.test(text)) return { offset: 0 };
  return incompatibilities.sort((left, right) => left.offset - right.offset)[0];
}

function findFlowEnd(text: string): number | undefined {
  let depth = 0;
  for (const { 0: token, index } of text.matchAll(FLOW_TOKEN)) {
    if (token === '[' || token === '{') depth++;
    if ((token === ']' || token === '}') && --depth === 0) return index + 1;
  }
  return undefined;
}

/**
 * Indents the continuation lines of a quoted string or flow collection. YAML 1.2 requires that indentation, but PyYAML
 * does not.
 */
function indentFlowLines(document: Document, text: string): string | undefined {
  let repairedText: string | undefined;
  visit(document, {
    Value(_, node) {
      const isQuoted = isScalar(node) && node.type?.startsWith('QUOTE');
      if (!node.range || !(isQuoted || ('flow' in node && node.flow))) return undefined;
      const [start, end] = node.range;
      const rest = text.slice(start);
      const length = isQuoted ? QUOTED.exec(rest)?.[0].length : /^[[{]/.test(rest) ? findFlowEnd(rest) : undefined;
      if (length === undefined || start + length <= end || !rest.slice(0, length).includes('\n')) return undefined;
      const indent = ' '.repeat(start - text.lastIndexOf('\n', start));
      repairedText = text.slice(0, start) + rest.slice(0, length).replaceAll('\n', `\n${indent}`) + rest.slice(length);
      return visit.BREAK;
    },
  });
  return repairedText;
}

/**
 * Quotes a lone dash, as in `[tar, -f, -]`. The yaml package parses it as the start of a list, but PyYAML as a string.
 */
function quoteFlowDashes({ errors }: Document, text: string): string | undefined {
  const offsets = errors.filter(({ code }) => code === 'BLOCK_IN_FLOW').map(({ pos }) => pos[0]);
  const flowOffsets = new Set(offsets);
  const quotedText = text.replace(/-(?=[,\]}])/g, (dash, offset) => (flowOffsets.has(offset) ? "'-'" : dash));
  return quotedText === text ? undefined : quotedText;
}

/**
 * Parses `text` with stack traces disabled. The yaml package captures one per error, which dominates the time on text
 * with many errors.
 */
function parseWithoutStackTraces(text: string, lineCounter: LineCounter): Document {
  const { stackTraceLimit } = Error;
  Error.stackTraceLimit = 0;
  try {
    return parseDocument(text, { schema: 'failsafe', uniqueKeys: false, prettyErrors: false, lineCounter });
  } finally {
    Error.stackTraceLimit = stackTraceLimit;
  }
}

/**
 * Parses `text` and locates the error that PyYAML would report. The yaml package's messages quote the source, so only
 * their codes and positions are used.
 */
export function parseYamlSyntax(text: string, repairCount: number = 0): YamlSyntax {
  const lineCounter = new LineCounter();
  const document = parseWithoutStackTraces(text, lineCounter);
  const getLineNumber = (offset: number): number => lineCounter.linePos(offset).line;
  const syntax = { document, text, getLineNumber };
  const [firstError] = document.errors.filter(({ message }) => !message.startsWith('Comments must be separated'));
  // The traversals below would also overflow the stack.
  if (document.errors.some(({ code }) => code === 'RESOURCE_EXHAUSTION'))
    return { ...syntax, error: { line: 1, isUncertain: true } };
  const repairedText = firstError && (quoteFlowDashes(document, text) ?? indentFlowLines(document, text));
  if (repairedText && repairCount < MAX_REPAIRS && repairCount * text.length < MAX_REPAIRED_LENGTH)
    return parseYamlSyntax(repairedText, repairCount + 1);
  const incompatibility = findPyYamlIncompatibility(document, text);
  if (
    incompatibility &&
    !repairedText &&
    (!firstError || getLineNumber(incompatibility.offset) <= getLineNumber(firstError.pos[0]))
  ) {
    return {
      ...syntax,
      error: {
        line: getLineNumber(incompatibility.offset),
        cause: incompatibility.cause,
        isUncertain: !incompatibility.cause,
      },
    };
  }
  if (!firstError) return syntax;
  const isUncertain = repairedText !== undefined || ['IMPOSSIBLE', 'BAD_ALIAS'].includes(firstError.code);
  const causes: Record<string, YamlCause> = {
    TAB_AS_INDENT: 'tab',
    MULTIPLE_DOCS: 'documents',
    BAD_DQ_ESCAPE: 'quote',
    BAD_SCALAR_START: 'indicator',
  };
  const line = getLineNumber(Math.min(firstError.pos[0], text.trimEnd().length));
  return { ...syntax, error: { line, cause: causes[firstError.code], isUncertain } };
}
