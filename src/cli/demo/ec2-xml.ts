import { ITEM_INDEX, LIST_SCHEMA, listMembers, resolveShape, type Shape, STRUCTURE_SCHEMA } from './ec2-shapes.ts';

const ESCAPES: Record<string, string> = { '&': '&amp;', '<': '&lt;', '>': '&gt;', '\r': '&#13;', '\n': '&#10;' };

function formatElement(name: string, formatContent: string): string {
  return `<${name}>${formatContent}</${name}>`;
}

function formatScalar(value: unknown): string {
  if (value instanceof Date) return value.toISOString();
  return String(value).replace(/[&<>\r\n]/g, (character) => ESCAPES[character] ?? character);
}

function formatContent(shape: Shape, value: unknown): string {
  const { schema } = shape;
  if (schema[0] === LIST_SCHEMA) {
    const item = resolveShape(schema[ITEM_INDEX]);
    return (value as unknown[])
      .map((entry) => formatElement(item.xmlName ?? 'member', formatContent(item, entry)))
      .join('');
  }
  if (schema[0] !== STRUCTURE_SCHEMA) return formatScalar(value);
  return listMembers(shape)
    .map(([name, member]) => {
      const field = (value as Record<string, unknown>)[name];
      return field === undefined ? '' : formatElement(member.xmlName ?? name, formatContent(member, field));
    })
    .join('');
}

/** Serializes `result` as the response to `operation`. The XML element names come from the SDK's `schema`. */
export function formatResponseXml(operation: string, schema: unknown, result: object, requestId: string): string {
  const root = `${operation}Response`;
  const shape = resolveShape(schema);
  const content = shape.schema.length > 0 ? formatContent(shape, result) : formatElement('return', 'true');
  const body = formatElement('requestId', requestId) + content;
  return `<${root} xmlns="http://ec2.amazonaws.com/doc/2016-11-15/">${body}</${root}>`;
}

export function formatErrorXml(code: string, message: string, requestId: string): string {
  const error = formatElement(
    'Error',
    formatElement('Code', formatScalar(code)) + formatElement('Message', formatScalar(message)),
  );
  return formatElement('Response', formatElement('Errors', error) + formatElement('RequestID', requestId));
}

/** Formats the response to STS's GetCallerIdentity, for the IAM user `demo`. */
export function formatCallerIdentityXml(accountId: string): string {
  const identity = formatElement('Arn', `arn:aws:iam::${accountId}:user/demo`) + formatElement('Account', accountId);
  return formatElement('GetCallerIdentityResponse', formatElement('GetCallerIdentityResult', identity));
}
