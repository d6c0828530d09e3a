import { escapeUnprintable } from '../util/text.ts';

const ESCAPES: Record<string, string> = { '"': '\\"', '\\': '\\\\', '\n': '\\n', '\r': '\\r', '\t': '\\t' };

function escapeCharacter(character: string): string {
  return ESCAPES[character] ?? escapeUnprintable(character).replace('\\x', '\\u00');
}

/** Quotes `text` as an HCL string literal. Unlike JSON, HCL has no `\b` or `\f`, and `${` and `%{` must be escaped. */
export function toHclString(text: string): string {
  return `"${text.replace(/["\\]|[^ -~]/gu, escapeCharacter).replace(/([$%])\{/g, '$1$1{')}"`;
}
