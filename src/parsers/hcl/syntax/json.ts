import { type Node, type ParseError, parseTree, printParseErrorCode, visit } from 'jsonc-parser';
import type { SourceLocation } from '../../../model/network.ts';
import type { Block, Body, FileBody, HclExpression } from './ast.ts';
import { type BodySchema, PROVIDER_DEFINED_SCHEMA } from './json-schema.ts';
import { parseHclExpression, parseHclTemplate } from './parse.ts';
import {
  addUniqueDefinition,
  checkTokenCount,
  createNestingError,
  createSyntaxError,
  getOffsetLocation,
  type HclSource,
  MAX_NESTING_DEPTH,
} from './source.ts';

type StringMode = 'template' | 'literal' | 'expression';

interface Property {
  name: string;
  key: Node;
  value: Node;
}

function listProperties(object: Node): Property[] {
  return (object.children ?? []).map((property) => {
    const [key, value] = property.children as [Node, Node];
    return { name: key.value, key, value };
  });
}

function listItems(node: Node): Node[] {
  if (node.type === 'null') return [];
  return node.type === 'array' ? (node.children ?? []) : [node];
}

function listPropertyValues(node: Node, propertyName?: string): Node[] {
  return listItems(node)
    .flatMap((item) => (item.type === 'object' ? listProperties(item) : []))
    .flatMap(({ name, value }) => (propertyName === undefined || name === propertyName ? [value] : []));
}

/** Checks whether `node` contains a `dynamic` block at any depth, which implies that `node` is itself a block. */
function containsDynamicBlock(node: Node): boolean {
  const dynamicBlocks = listPropertyValues(node, 'dynamic').flatMap((dynamic) => listPropertyValues(dynamic));
  return (
    dynamicBlocks.some((dynamicBlock) => listPropertyValues(dynamicBlock, 'for_each').length > 0) ||
    listPropertyValues(node).some(containsDynamicBlock)
  );
}

function getStringMode(name: string, { expressions, literals }: BodySchema): StringMode {
  if (expressions?.includes(name)) return 'expression';
  return literals === 'all' || literals?.includes(name) ? 'literal' : 'template';
}

class JsonReader {
  readonly source: HclSource;

  constructor(text: string, file: string) {
    this.source = { text, file, firstLine: 1 };
  }

  getLocation({ offset }: { offset: number }): SourceLocation {
    return getOffsetLocation(offset, this.source);
  }

  parseBody(objects: Node[], schema: BodySchema): Body {
    const body: Body = { attributes: new Map(), blocks: [] };
    const properties = objects.flatMap((object) => this.expectProperties(object)).filter(({ name }) => name !== '//');
    const counts = new Map<string, number>();
    for (const { name } of properties) counts.set(name, (counts.get(name) ?? 0) + 1);
    for (const { name, key, value } of properties) {
      let nestedSchema = schema.blocks && Object.hasOwn(schema.blocks, name) ? schema.blocks[name] : undefined;
      if (!nestedSchema && schema.blocks?.dynamic) {
        const isRepeated = counts.get(name) !== 1 && listItems(value).every((item) => item.type === 'object');
        if (isRepeated || containsDynamicBlock(value)) nestedSchema = PROVIDER_DEFINED_SCHEMA;
      }
      if (nestedSchema) {
        for (const block of this.parseBlocks({ name, key, value }, [], nestedSchema)) body.blocks.push(block);
        continue;
      }
      const expression = this.parseValue(value, getStringMode(name, schema));
      const source = this.source.text.slice(value.offset, value.offset + value.length);
      addUniqueDefinition(
        body.attributes,
        name,
        { name, expression, source, location: this.getLocation(key) },
        'the argument',
      );
    }
    return body;
  }

  private expectProperties(node: Node): Property[] {
    if (node.type !== 'object') throw createSyntaxError(this.getLocation(node), 'a JSON object is required here.');
    return listProperties(node);
  }

  private parseBlocks({ name: type, key, value }: Property, labels: string[], schema: BodySchema): Block[] {
    return listItems(value).flatMap((item) => {
      if (labels.length < (schema.labelCount ?? 0)) {
        return this.expectProperties(item).flatMap((label) =>
          this.parseBlocks({ ...label, name: type }, [...labels, label.name], schema),
        );
      }
      return [
        { type, labels, body: this.parseBody([item], schema), location: this.getLocation(item === value ? key : item) },
      ];
    });
  }

  private parseValue(node: Node, stringMode: StringMode): HclExpression {
    if (node.type === 'array') {
      return { kind: 'tuple', items: listItems(node).map((item) => this.parseValue(item, stringMode)) };
    }
    if (node.type === 'object') {
      const items = listProperties(node).map(({ name, key, value }) => ({
        key: this.parseValue(key, stringMode === 'expression' && !name.includes('.') ? 'literal' : stringMode),
        value: this.parseValue(value, name === 'configuration_aliases' ? 'expression' : stringMode),
        location: this.getLocation(key),
      }));
      return { kind: 'object', items };
    }
    const literal: HclExpression = { kind: 'literal', value: node.value };
    if (node.type !== 'string' || stringMode === 'literal') return literal;
    const { file, line } = this.getLocation(node);
    if (stringMode === 'expression' && !node.value.startsWith('${')) return parseHclExpression(node.value, file, line);
    return /[$%]\{/.test(node.value) ? parseHclTemplate(node.value, file, line) : literal;
  }
}

/** Parses Terraform's JSON syntax. Nested blocks that only a provider schema could identify are parsed as arguments. */
export function parseHclJsonFile(text: string, file: string, schema: BodySchema): FileBody {
  const reader = new JsonReader(text, file);
  if (text.startsWith('\ufeff')) {
    throw createSyntaxError(
      { file, line: 1 },
      'Terraform rejects JSON that starts with a byte order mark. Save the file without one.',
    );
  }
  let [depth, tokenCount] = [0, 0];
  const countToken = (_: unknown, offset: number): void => checkTokenCount(++tokenCount, offset, reader.source);
  const enterContainer = (offset: number): void => {
    if (++depth > MAX_NESTING_DEPTH) throw createNestingError(reader.getLocation({ offset }));
  };
  const leaveContainer = (): void => {
    depth--;
  };
  visit(text, {
    onLiteralValue: countToken,
    onSeparator: countToken,
    onObjectBegin: enterContainer,
    onArrayBegin: enterContainer,
    onObjectEnd: leaveContainer,
    onArrayEnd: leaveContainer,
  });
  const errors: ParseError[] = [];
  const root = parseTree(text, errors, { disallowComments: true });
  const [error] = errors;
  if (error) {
    const problem = printParseErrorCode(error.error)
      .replace(/\B[A-Z]/g, ' $&')
      .toLowerCase();
    throw createSyntaxError(reader.getLocation(error), `this is not valid JSON (${problem}).`);
  }
  return { ...reader.parseBody(root ? listItems(root) : [], schema), tokenCount };
}
