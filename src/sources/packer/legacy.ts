import type { SourceLocation } from '../../model/network.ts';
import type { Attribute, Block, Body, HclExpression, TemplatePart } from '../../parsers/hcl/syntax/ast.ts';
import { createConfigurationError } from '../../parsers/hcl/syntax/source.ts';
import { parseAttributeBlocks } from '../terraform/index.ts';

/** An action of a Go template. Its length is bounded, so that unclosed braces cost linear time. */
export const GO_TEMPLATE_ACTION = /\{\{(.{0,500}?)\}\}/g;

export function createBlock(type: string, labels: string[], location: SourceLocation, attributes: Attribute[]): Block {
  return {
    type,
    labels,
    location,
    body: { attributes: new Map(attributes.map((item) => [item.name, item])), blocks: [] },
  };
}

export function createAttribute(name: string, expression: HclExpression, location: SourceLocation): Attribute {
  return { name, expression, location, source: '' };
}

function createReference(namespace: string, name: string): HclExpression {
  return { kind: 'attribute', target: { kind: 'variable', name: namespace }, name };
}

export function createCall(name: string, ...args: HclExpression[]): HclExpression {
  return { kind: 'call', name, args, shouldExpandLast: false };
}

function listStrings(attribute: Attribute | undefined): string[] {
  const items = attribute?.expression.kind === 'tuple' ? attribute.expression.items : [];
  return items.flatMap((item) => (item.kind === 'literal' ? [String(item.value)] : []));
}

/** Converts a legacy JSON template to the blocks of the equivalent HCL template. */
class LegacyConverter {
  readonly referencedNames = new Set<string>();

  /** Returns `undefined` for an action that reads the provisioner's own data, such as `{{.Path}}`. */
  private convertAction(action: string): HclExpression | undefined {
    if (/^\.\w+$/.test(action)) return undefined;
    if (action === 'template_dir') return createReference('path', 'root');
    if (action === 'pwd') return createReference('path', 'cwd');
    const [, name, argument = ''] = /^(user|env)\s*[`"]([^`"]*)[`"]$/.exec(action) ?? [];
    if (name === 'env') return createCall('env', { kind: 'literal', value: argument });
    if (name !== 'user') return createCall('go_template');
    this.referencedNames.add(argument);
    return createReference('local', argument);
  }

  convertExpression(expression: HclExpression, location: SourceLocation): HclExpression {
    if (expression.kind === 'tuple')
      return { kind: 'tuple', items: expression.items.map((item) => this.convertExpression(item, location)) };
    if (expression.kind === 'object') {
      const items = expression.items.map((item) => ({
        ...item,
        value: this.convertExpression(item.value, item.location),
      }));
      return { kind: 'object', items };
    }
    if (expression.kind !== 'literal' || typeof expression.value !== 'string') return expression;
    const { line } = location;
    const parts = expression.value.split(GO_TEMPLATE_ACTION).flatMap((text, index): TemplatePart[] => {
      if (index % 2 === 0) return text ? [{ kind: 'text', text, line }] : [];
      const action = this.convertAction(text.replace(/^- | -$/g, '').trim());
      return [
        action
          ? { kind: 'interpolation', expression: action, source: text.trim(), line }
          : { kind: 'text', text: `{{${text}}}`, line },
      ];
    });
    const [firstPart] = parts;
    if (parts.every(({ kind }) => kind === 'text')) return expression;
    if (parts.length === 1 && firstPart?.kind === 'interpolation') return firstPart.expression;
    return { kind: 'template', parts, location };
  }

  convertAttribute(attribute: Attribute): Attribute {
    return { ...attribute, expression: this.convertExpression(attribute.expression, attribute.location) };
  }

  /** Converts each object in the list `listAttribute` to a block of `blockType`, labeled with its `type`. */
  convertList(listAttribute: Attribute | undefined, blockType: string): Block[] {
    if (!listAttribute) return [];
    const blocks = parseAttributeBlocks(listAttribute);
    if (!blocks)
      throw createConfigurationError(listAttribute.location, `${listAttribute.name} must be a list of objects.`);
    return blocks.map(({ body: { attributes }, location }) => {
      const type = attributes.get('type')?.expression;
      if (type?.kind !== 'literal')
        throw createConfigurationError(location, `an item of ${listAttribute.name} has no type.`);
      const converted = [...attributes.values()].map((attribute) => this.convertAttribute(attribute));
      return createBlock(blockType, [String(type.value)], location, converted);
    });
  }
}

/**
 * Converts the legacy template `body`. Its variables become local values, because they can refer to one another;
 * `assignments` override their defaults. Each one without a value reads an HCL variable that has no default.
 */
export function convertLegacyTemplate(body: Body, assignments: Map<string, Attribute>, file: string): Block[] {
  const converter = new LegacyConverter();
  const location = { file, line: 1 };
  const { attributes } = body;
  const sources = converter.convertList(attributes.get('builders'), 'source').map((source, index) => ({
    ...source,
    labels: [...source.labels, `builders[${index}]`],
  }));
  const provisioners = converter.convertList(attributes.get('provisioners'), 'provisioner');
  const variablesAttribute = attributes.get('variables');
  const defaults = (variablesAttribute && parseAttributeBlocks(variablesAttribute)?.[0]?.body.attributes) ?? [];
  const sensitiveNames = new Set(listStrings(attributes.get('sensitive-variables')));
  const locals = new Map<string, Attribute>();
  for (const [name, attribute] of new Map([...defaults, ...assignments])) {
    if (attribute.expression.kind === 'literal' && attribute.expression.value === null) continue;
    const { expression } = converter.convertAttribute(attribute);
    locals.set(name, {
      ...attribute,
      expression: sensitiveNames.has(name) ? createCall('sensitive', expression) : expression,
    });
  }
  const unsetNames = [...converter.referencedNames].filter((name) => !locals.has(name));
  const items = sources.map(({ labels }): HclExpression => ({ kind: 'literal', value: labels.join('.') }));
  const build = createBlock('build', [], location, [createAttribute('sources', { kind: 'tuple', items }, location)]);
  return [
    ...unsetNames.map((name) => createBlock('variable', [name], location, [])),
    createBlock('locals', [], location, [
      ...locals.values(),
      ...unsetNames.map((name) => createAttribute(name, createReference('var', name), location)),
    ]),
    ...sources,
    { ...build, body: { ...build.body, blocks: provisioners } },
  ];
}
