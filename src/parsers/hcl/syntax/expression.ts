import type { Node } from 'web-tree-sitter';
import type { BinaryOperator, HclExpression } from './ast.ts';
import {
  createLimitError,
  createSyntaxError,
  getNodeLocation,
  getNodeText,
  type HclSource,
  listNonCommentChildren,
} from './source.ts';
import { buildTemplate, parseLoopVariables, unescapeQuoted } from './template.ts';

const PRECEDENCE: Record<BinaryOperator, number> = {
  '||': 1,
  '&&': 2,
  '==': 3,
  '!=': 3,
  '<': 4,
  '<=': 4,
  '>': 4,
  '>=': 4,
  '+': 5,
  '-': 5,
  '*': 6,
  '/': 6,
  '%': 6,
};

/**
 * The grammar nests traversals, splats and chained conditionals differently from HCL. These nodes are therefore
 * flattened into a sequence of terms and operators, which `ExpressionParser` nests correctly.
 */
const FLATTENED_NODE_TYPES = new Set([
  'expression',
  'conditional',
  'operation',
  'unary_operation',
  'binary_operation',
  'index',
  'splat',
  'attr_splat',
  'full_splat',
  'literal_value',
  'collection_value',
  'template_expr',
  'for_expr',
  'comment',
]);

interface Term {
  type: string;
  node: Node;
}

/** Bounds recursion in consumers of the tree, since each operator or traversal step adds one level of nesting. */
const MAX_TERMS = 1000;

function flattenTerms(root: Node, source: HclSource): Term[] {
  const terms: Term[] = [];
  const pending = [root];
  for (let node = pending.pop(); node; node = pending.pop()) {
    const { type } = node;
    if (!FLATTENED_NODE_TYPES.has(type)) terms.push({ type, node });
    else for (const child of node.children.toReversed()) pending.push(child);
    if (terms.length > MAX_TERMS) {
      throw createLimitError(
        getNodeLocation(root, source),
        `an expression chains more than ${MAX_TERMS} terms and operators.`,
      );
    }
  }
  return terms;
}

class ExpressionParser {
  private readonly terms: Term[];
  private readonly source: HclSource;
  private position = 0;

  constructor(node: Node, source: HclSource) {
    this.terms = flattenTerms(node, source);
    this.source = source;
  }

  parseExpression(): HclExpression {
    const condition = this.parseBinary(1);
    if (!this.consumeTerm('?')) return condition;
    const whenTrue = this.parseExpression();
    this.consumeTerm(':');
    return { kind: 'conditional', condition, whenTrue, whenFalse: this.parseExpression() };
  }

  private consumeTerm(type: string): Node | undefined {
    return this.terms[this.position]?.type === type ? this.terms[this.position++]?.node : undefined;
  }

  private parseBinary(minPrecedence: number): HclExpression {
    let left = this.parseUnary();
    for (;;) {
      const operator = this.terms[this.position]?.type as BinaryOperator;
      if (!(PRECEDENCE[operator] >= minPrecedence)) return left;
      this.position++;
      left = { kind: 'binary', operator, left, right: this.parseBinary(PRECEDENCE[operator] + 1) };
    }
  }

  private parseUnary(): HclExpression {
    const { type, node } = this.terms[this.position++] as Term;
    if (type === '-' || type === '!') return { kind: 'unary', operator: type, operand: this.parseUnary() };
    if (type !== '(') return this.parseTraversal(buildTerm(type, node, this.source));
    const inner = this.parseExpression();
    this.consumeTerm(')');
    return this.parseTraversal(inner);
  }

  private parseTraversal(base: HclExpression): HclExpression {
    let target = base;
    for (;;) {
      target = this.parseDottedSteps(target);
      const index = this.consumeTerm('new_index');
      if (index) target = { kind: 'index', target, key: buildOperands(index, this.source)[0] as HclExpression };
      // `.*` applies only to the dotted steps after it; `[*]` applies to all remaining steps.
      else if (this.consumeTerm('.*'))
        target = { kind: 'splat', target, projection: this.parseDottedSteps({ kind: 'splat-item' }) };
      else if (this.consumeTerm('[*]'))
        target = { kind: 'splat', target, projection: this.parseTraversal({ kind: 'splat-item' }) };
      else return target;
    }
  }

  private parseDottedSteps(base: HclExpression): HclExpression {
    let target = base;
    for (;;) {
      const step = this.consumeTerm('get_attr') ?? this.consumeTerm('legacy_index');
      if (!step) return target;
      const name = /(?<=[.\s/])[^.\s/]+$/.exec(getNodeText(step, this.source))?.[0] ?? '';
      target = /^\d/.test(name)
        ? { kind: 'index', target, key: { kind: 'literal', value: Number(name) } }
        : { kind: 'attribute', target, name };
    }
  }
}

export function buildExpression(node: Node, source: HclSource): HclExpression {
  return new ExpressionParser(node, source).parseExpression();
}

function buildOperands(node: Node, source: HclSource): HclExpression[] {
  return node.children.filter((child) => child.type === 'expression').map((child) => buildExpression(child, source));
}

function buildTerm(type: string, node: Node, source: HclSource): HclExpression {
  // Preprocessing rewrites a heredoc as a quoted string, so check the original text.
  if (source.text.startsWith('<<', node.startIndex)) return buildHeredoc(node, source);
  switch (type) {
    case 'variable_expr':
      return { kind: 'variable', name: getNodeText(node, source) };
    case 'string_lit':
      return {
        kind: 'literal',
        value: unescapeQuoted(getNodeText(node, source).slice(1, -1)),
        location: getNodeLocation(node, source),
      };
    case 'numeric_lit':
      return { kind: 'literal', value: Number(getNodeText(node, source)) };
    case 'bool_lit':
      return { kind: 'literal', value: getNodeText(node, source) === 'true' };
    case 'null_lit':
      return { kind: 'literal', value: null };
    case 'quoted_template': {
      const span = { start: node.startIndex + 1, end: node.endIndex - 1, location: getNodeLocation(node, source) };
      return buildTemplate(node, { form: 'quoted', ...span }, source, buildExpression);
    }
    case 'tuple':
      return { kind: 'tuple', items: buildOperands(node, source) };
    case 'object':
      return buildObject(node, source);
    case 'function_call':
      return buildCall(node, source);
    case 'for_tuple_expr':
    case 'for_object_expr':
      return buildForExpression(node, source);
    default:
      throw createSyntaxError(
        getNodeLocation(node, source),
        "this is not valid HCL. A heredoc's marker must end its line.",
      );
  }
}

function buildHeredoc(node: Node, source: HclSource): HclExpression {
  const { text, file } = source;
  const location = getNodeLocation(node, source);
  const template = buildTemplate(
    node,
    {
      form: text.startsWith('<<-', node.startIndex) ? 'flush' : 'heredoc',
      start: text.indexOf('\n', node.startIndex) + 1,
      end: text.lastIndexOf('\n', node.endIndex - 1) + 1,
      location: { file, line: location.line + 1 },
    },
    source,
    buildExpression,
  );
  return template.kind === 'template' ? { ...template, location } : template;
}

function buildObject(node: Node, source: HclSource): HclExpression {
  const elements = node.children.filter((child) => child.type === 'object_elem');
  const items = elements.map((element) => {
    const [keyExpression, value] = buildOperands(element, source) as [HclExpression, HclExpression];
    // `(name)` and `"${name}"` are references. A bare name is a string literal, even `null`.
    const name =
      keyExpression.kind === 'variable'
        ? keyExpression.name
        : keyExpression.kind === 'literal' && keyExpression.value === null && 'null';
    const isBareKey = name && !'("'.includes(source.text.charAt(element.startIndex));
    const key: HclExpression = isBareKey ? { kind: 'literal', value: name } : keyExpression;
    return { key, value, location: getNodeLocation(element, source) };
  });
  return { kind: 'object', items };
}

function buildCall(node: Node, source: HclSource): HclExpression {
  const parts = listNonCommentChildren(node);
  const argumentList = parts.find((part) => part.type === 'function_arguments');
  return {
    kind: 'call',
    name: getNodeText(parts[0] as Node, source).replace(/\s/g, ''),
    args: argumentList ? buildOperands(argumentList, source) : [],
    shouldExpandLast: argumentList?.children.some((child) => child.type === 'ellipsis') ?? false,
  };
}

function buildForExpression(node: Node, source: HclSource): HclExpression {
  const parts = listNonCommentChildren(node);
  const intro = parts[1] as Node;
  const filter = parts.find((part) => part.type === 'for_cond');
  const [first, second] = buildOperands(node, source) as [HclExpression, HclExpression?];
  return {
    kind: 'for',
    ...parseLoopVariables(intro.children, source),
    collection: buildOperands(intro, source)[0] as HclExpression,
    ...(second ? { key: first, value: second } : { value: first }),
    isGrouped: parts.some((part) => part.type === 'ellipsis'),
    ...(filter && { condition: buildOperands(filter, source)[0] }),
  };
}
