import type { Node } from 'web-tree-sitter';
import type { SourceLocation } from '../../../model/network.ts';
import type { Attribute, Body, HclExpression } from './ast.ts';
import { buildExpression } from './expression.ts';
import {
  addUniqueDefinition,
  createSyntaxError,
  getNodeLocation,
  getNodeText,
  type HclSource,
  listNonCommentChildren,
  matchAtIndex,
} from './source.ts';
import { unescapeQuoted } from './template.ts';

const NAME = /[\p{ID_Continue}:-]+/uy;
const AFTER_LINE_START = /(?<=(?:^|\n|\*\/)[ \t]*)/y;
const VALUE_ON_NEXT_LINE = /[^\s=]+[ \t]*=[ \t]*(?:[\r\n#]|\/\/)/y;
const AFTER_BRACE = /(?<=\{[ \t]*)/y;

/** Builds its expression on first access: most are never read, and each step through the tree is a WebAssembly call. */
class LazyAttribute implements Attribute {
  readonly name: string;
  readonly location: SourceLocation;
  readonly #node: Node;
  readonly #source: HclSource;
  #expression?: HclExpression;

  constructor(name: string, node: Node, source: HclSource) {
    this.name = name;
    this.location = getNodeLocation(node, source);
    this.#node = node;
    this.#source = source;
  }

  get expression(): HclExpression {
    this.#expression ??= buildExpression(this.#getValueNode(), this.#source);
    return this.#expression;
  }

  get source(): string {
    return getNodeText(this.#getValueNode(), this.#source);
  }

  #getValueNode(): Node {
    return listNonCommentChildren(this.#node).at(-1) as Node;
  }
}

function parseLabels(block: Node, source: HclSource): string[] {
  const labels: string[] = [];
  for (const child of block.children.slice(1)) {
    const { type } = child;
    if (type === 'block_start') break;
    if (type === 'identifier') labels.push(getNodeText(child, source));
    if (type === 'string_lit') labels.push(unescapeQuoted(getNodeText(child, source).slice(1, -1)));
  }
  return labels;
}

/** Builds all blocks and argument names in one traversal of `root`, so that duplicates are reported at parse time. */
export function buildBody(root: Node, source: HclSource): Body {
  const object = root.children.find((child) => child.type === 'object');
  if (object)
    throw createSyntaxError(
      getNodeLocation(object, source),
      'the file looks like JSON, so its name must end in ".json".',
    );
  let body: Body = { attributes: new Map(), blocks: [] };
  const parentBodies: Body[] = [];
  for (const node of root.descendantsOfType(['attribute', 'block', 'block_end'])) {
    const name = matchAtIndex(NAME, source.text, node.startIndex);
    if (name === undefined) {
      body = parentBodies.pop() ?? body;
      const closedBlock = body.blocks.at(-1);
      if (closedBlock) closedBlock.endLine = getNodeLocation(node, source).line;
      continue;
    }
    const isAttribute = node.type === 'attribute';
    const matchesAtStart = (pattern: RegExp): boolean =>
      matchAtIndex(pattern, source.text, node.startIndex) !== undefined;
    if (!matchesAtStart(AFTER_LINE_START) && !(isAttribute && matchesAtStart(AFTER_BRACE))) {
      throw createSyntaxError(getNodeLocation(node, source), 'each argument and block must start on a new line.');
    }
    if (isAttribute) {
      if (matchesAtStart(VALUE_ON_NEXT_LINE))
        throw createSyntaxError(getNodeLocation(node, source), 'a value must start on the same line as its "=".');
      addUniqueDefinition(body.attributes, name, new LazyAttribute(name, node, source), 'the argument');
      continue;
    }
    const blockBody: Body = { attributes: new Map(), blocks: [] };
    body.blocks.push({
      type: name,
      labels: parseLabels(node, source),
      body: blockBody,
      location: getNodeLocation(node, source),
    });
    parentBodies.push(body);
    body = blockBody;
  }
  return body;
}
