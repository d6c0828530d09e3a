import { toHclString } from '../../model/hcl-string.ts';

/** HCL source text, which is emitted without quoting. */
export interface RawHcl {
  hcl: string;
}

export type HclAttributeValues = Record<string, string | number | boolean | RawHcl>;

export function formatHclValue(value: HclAttributeValues[string]): string {
  return typeof value === 'string' ? toHclString(value) : typeof value === 'object' ? value.hcl : String(value);
}

export function createHclList(items: (string | RawHcl)[]): RawHcl {
  return { hcl: `[${items.map(formatHclValue).join(', ')}]` };
}

/** Formats `attributes`, one per line, aligned as by `terraform fmt`. */
export function formatHclAttributes(attributes: HclAttributeValues): string[] {
  const width = Math.max(...Object.keys(attributes).map((name) => name.length));
  return Object.entries(attributes).map(([name, value]) => `${name.padEnd(width)} = ${formatHclValue(value)}`);
}

export function formatHclBlock(header: string, attributes: HclAttributeValues, blocks: string[] = []): string {
  const lines = [...formatHclAttributes(attributes), ...blocks.flatMap((block) => ['', ...block.split('\n')])];
  return [`${header} {`, ...lines.map((line) => line && `  ${line}`), '}'].join('\n');
}

export function formatHclResource(
  type: string,
  name: string,
  attributes: HclAttributeValues,
  blocks: string[] = [],
): string {
  return formatHclBlock(`resource "${type}" "${name}"`, attributes, blocks);
}
