import type { IgnoreComment } from '../../../model/ignore.ts';
import type { SourceLocation } from '../../../model/network.ts';

export type BinaryOperator = '+' | '-' | '*' | '/' | '%' | '==' | '!=' | '<' | '<=' | '>' | '>=' | '&&' | '||';

/** An expression tree. Operators are nested by precedence, so parentheses have no node. */
export type HclExpression =
  /** Only a quoted string has a `location`. */
  | { kind: 'literal'; value: string | number | boolean | null; location?: SourceLocation }
  /** A lone `"${x}"` is parsed as `x`, so a template always evaluates to a string. */
  | { kind: 'template'; parts: TemplatePart[]; location: SourceLocation; isHeredoc?: true }
  | { kind: 'variable'; name: string }
  | { kind: 'attribute'; target: HclExpression; name: string }
  | { kind: 'index'; target: HclExpression; key: HclExpression }
  /** `projection` is the rest of the traversal, rooted at a `splat-item`. */
  | { kind: 'splat'; target: HclExpression; projection: HclExpression }
  | { kind: 'splat-item' }
  | { kind: 'call'; name: string; args: HclExpression[]; shouldExpandLast: boolean }
  | { kind: 'unary'; operator: '-' | '!'; operand: HclExpression }
  | { kind: 'binary'; operator: BinaryOperator; left: HclExpression; right: HclExpression }
  | { kind: 'conditional'; condition: HclExpression; whenTrue: HclExpression; whenFalse: HclExpression }
  | { kind: 'tuple'; items: HclExpression[] }
  /** A bare key is a string literal. */
  | { kind: 'object'; items: { key: HclExpression; value: HclExpression; location: SourceLocation }[] }
  | ForExpression;

export interface ForExpression {
  kind: 'for';
  keyName?: string;
  valueName: string;
  collection: HclExpression;
  /** Present when the result is an object. */
  key?: HclExpression;
  value: HclExpression;
  isGrouped: boolean;
  condition?: HclExpression;
}

/**
 * Escapes, `~` stripping and `<<-` indentation are already applied to `text`. `line` is the part's first line in its
 * file.
 */
export type TemplatePart =
  | { kind: 'text'; text: string; line: number }
  | { kind: 'interpolation'; expression: HclExpression; source: string; line: number }
  | { kind: 'if'; condition: HclExpression; whenTrue: TemplatePart[]; whenFalse: TemplatePart[] }
  | { kind: 'for'; keyName?: string; valueName: string; collection: HclExpression; body: TemplatePart[] };

export interface Attribute {
  name: string;
  /** May be parsed lazily on first access. */
  readonly expression: HclExpression;
  /** The source text of the expression. It may contain a secret. */
  readonly source: string;
  location: SourceLocation;
}

export interface Body {
  attributes: Map<string, Attribute>;
  blocks: Block[];
}

export interface FileBody extends Body {
  ignoreComments?: IgnoreComment[];
  /** The number of tokens in the file, to which its memory use is proportional. */
  tokenCount: number;
}

export interface Block {
  type: string;
  labels: string[];
  /** May be parsed lazily on first access. */
  readonly body: Body;
  location: SourceLocation;
  /** The line of the closing brace. Absent in JSON. */
  endLine?: number;
}

/**
 * Checks whether a block has a provisioner of type `kind`, such as `local-exec`, or of any type if `kind` is omitted.
 */
export function hasProvisioner({ body }: Block, kind?: string): boolean {
  return body.blocks.some(({ type, labels }) => type === 'provisioner' && (!kind || labels[0] === kind));
}

/** Returns the type of a block or, for a `dynamic` block, the type of the blocks that it generates. */
export function getEffectiveBlockType({ type, labels }: Block): string {
  return type === 'dynamic' ? (labels[0] ?? type) : type;
}
