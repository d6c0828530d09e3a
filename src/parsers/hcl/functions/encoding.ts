import { gunzipSync, gzipSync } from 'node:zlib';
import { toStringValue } from '../values/operations.ts';
import { attachType, createCollectionType, getValueType } from '../values/types.ts';
import { Unknown, type Value } from '../values/value.ts';
import type { BuiltInFunction } from './define.ts';
import {
  abortAsUnknown,
  callOrThrow,
  decodeStrictUtf8,
  defineFunction,
  defineStringFunction,
  expectString,
  type FunctionTable,
  MAX_TEXT_LENGTH,
  throwEvaluationError,
} from './define.ts';
import { EncodedUnknown } from './symbols.ts';

/** Checks whether Go accepts `text` as base64: padding is required and line breaks are ignored. */
export function isBase64(text: string): boolean {
  const unwrappedText = text.replace(/[\r\n]/g, '');
  return unwrappedText.length % 4 === 0 && /^[A-Za-z0-9+/]*={0,2}$/.test(unwrappedText);
}

function decodeBase64(source: string): Buffer {
  return isBase64(source) ? Buffer.from(source, 'base64') : throwEvaluationError('the text is not valid base64');
}

function defineEncoder(encoding: EncodedUnknown['encoding'], toBytes: (source: string) => Buffer): BuiltInFunction {
  return defineFunction((value) => {
    const source = toStringValue(value);
    return source instanceof Unknown ? new EncodedUnknown(encoding, source) : toBytes(source).toString('base64');
  });
}

function defineDecoder(encoding: EncodedUnknown['encoding'], decompress: (bytes: Buffer) => Buffer): BuiltInFunction {
  return defineFunction((value) =>
    value instanceof EncodedUnknown && value.encoding === encoding
      ? value.decoded
      : decodeStrictUtf8(decompress(decodeBase64(expectString(value)))),
  );
}

function resolveCharset(name: string): 'utf8' | 'utf16le' | 'latin1' {
  if (/^utf-8$/i.test(name)) return 'utf8';
  if (/^utf-16le$/i.test(name)) return 'utf16le';
  return /^(iso-8859-1|latin1)$/i.test(name)
    ? 'latin1'
    : abortAsUnknown('sshwhy supports only the UTF-8, UTF-16LE and ISO-8859-1 encodings');
}

function parseCsvRows(source: string): string[][] {
  const fieldPattern = /(?:"([^"]*(?:""[^"]*)*)"|([^",\n]*))(,|\n+|$)/y;
  const lines = source.replace(/\r(\n|$)/g, '\n').replace(/^\n+/, '');
  const rows: string[][] = [];
  for (let row: string[] = []; fieldPattern.lastIndex < lines.length || row.length > 0;) {
    const [, quotedField, unquotedField = '', delimiter] =
      fieldPattern.exec(lines) ?? throwEvaluationError('the CSV has an unexpected quote');
    row.push(quotedField?.replaceAll('""', '"') ?? unquotedField);
    if (delimiter === ',') continue;
    rows.push(row);
    row = [];
  }
  return rows;
}

function decodeCsv(source: string): Value {
  const [header = throwEvaluationError('the CSV has no header'), ...rows] = parseCsvRows(source);
  if (new Set(header).size < header.length) throwEvaluationError('the CSV has a duplicate column name');
  if (rows.some((row) => row.length !== header.length))
    throwEvaluationError('a CSV row has the wrong number of fields');
  const records = rows.map((row) => new Map(header.map((name, index) => [name, row[index] ?? ''])));
  return attachType(records, createCollectionType('list', getValueType(new Map(header.map((name) => [name, ''])))));
}

export const ENCODING_FUNCTIONS: FunctionTable = {
  base64decode: defineDecoder('base64', (bytes) => bytes),
  base64encode: defineEncoder('base64', (source) => Buffer.from(source)),
  base64gunzip: defineDecoder('base64gzip', (bytes) =>
    callOrThrow('the data is not gzip, or is too large', () => gunzipSync(bytes, { maxOutputLength: MAX_TEXT_LENGTH })),
  ),
  // The output decompresses to the same text as Terraform's, but the bytes differ because Go has its own compressor.
  base64gzip: defineEncoder('base64gzip', (source) => gzipSync(source)),
  csvdecode: defineStringFunction(decodeCsv),
  textdecodebase64: defineStringFunction((source, name) => {
    const charset = resolveCharset(name);
    return charset === 'utf8' ? decodeStrictUtf8(decodeBase64(source)) : decodeBase64(source).toString(charset);
  }),
  textencodebase64: defineStringFunction((source, name) => {
    const charset = resolveCharset(name);
    const bytes = Buffer.from(source, charset);
    return bytes.toString(charset) === source
      ? bytes.toString('base64')
      : throwEvaluationError('the text cannot be represented in that encoding');
  }),
  urldecode: defineStringFunction((source) =>
    callOrThrow('the text is not URL-encoded', () => decodeURIComponent(source.replaceAll('+', ' '))),
  ),
  urlencode: defineStringFunction((source) =>
    source.replace(/[^\w.~-]/gu, (character) =>
      character === ' ' ? '+' : Buffer.from(character).toString('hex').toUpperCase().replace(/../g, '%$&'),
    ),
  ),
};
