import { isUtf8 } from 'node:buffer';
import { gunzipSync } from 'node:zlib';
import { type LocatedText, UNKNOWN_PLACEHOLDER } from '../../model/located-text.ts';
import { maskScriptExcerpt } from '../../model/secrets/excerpt.ts';
import type { UserDataFormatIssue } from '../../model/user-data.ts';
import { createTextDecoder, hasInvalidEncoding, stripByteOrderMark } from '../../util/decode.ts';
import { detectContentType, detectForeignConsumer, diagnoseMissingHeader, findFirstNonBlankLine } from './header.ts';
import {
  decodeTransferEncoding,
  encodeRawUnicodeEscape,
  getMimeHeader,
  type MimePart,
  parseMimeParts,
} from './mime.ts';
import { getScalarText, getYamlChild, relocateText } from './tree.ts';
import { parseCloudInitYaml } from './yaml.ts';

/** Text compresses about tenfold at best, so this is well above the real content of 16 KB of gzip. */
export const MAX_DECODED_BYTES = 1024 * 1024;
/** Each cloud-config part is merged with all earlier ones. Real user data has a dozen parts at most. */
const MAX_PARTS = 500;
/** The number of leading characters that cloud-init searches for `MIME-Version:`. */
const MIME_WINDOW = 4096;
/** The number of base64 layers that are decoded to diagnose repeated encoding. */
const MAX_BASE64_LAYERS = 3;
export const LAUNCH_INDEX_REASON = 'a part applies only to the instance with a specific launch index';
const TOO_LARGE_REASON = 'it decompresses to more than 1 MB, or its gzip data is corrupt';

/** One user data part, with the content type that cloud-init assigns to it. A part without a type is ignored. */
export interface UserDataPart {
  type?: string;
  text: LocatedText;
  /** The part is declared as a script, but contains a cloud-config. */
  isMislabeled?: boolean;
  filename?: string;
  mergeType?: string;
  issue?: UserDataFormatIssue;
  unread?: string;
  foreign?: string;
}

function isGzip(bytes: Buffer): boolean {
  return bytes[0] === 0x1f && bytes[1] === 0x8b;
}

function gunzip(bytes: Buffer): Buffer | undefined {
  try {
    return gunzipSync(bytes, { maxOutputLength: MAX_DECODED_BYTES });
  } catch {
    return undefined;
  }
}

function isMime(text: string): boolean {
  return /mime-version:/i.test(text.slice(0, MIME_WINDOW));
}

/**
 * Decodes the base64 layers of `bytes`, but only if the result is recognizable user data: a hash is also valid base64.
 */
export function unwrapBase64(bytes: Buffer): { bytes: Buffer; layers: number } {
  let decodedBytes = bytes;
  for (let layers = 1; layers <= MAX_BASE64_LAYERS; layers++) {
    const encoded = decodedBytes.toString().replace(/\r?\n/g, '');
    if (!/^[A-Za-z\d+/]+={0,2}$/.test(encoded)) break;
    decodedBytes = Buffer.from(encoded, 'base64');
    const text = stripByteOrderMark(decodedBytes.toString());
    if (isGzip(decodedBytes) || detectContentType(text) || isMime(text) || detectForeignConsumer(text))
      return { bytes: decodedBytes, layers };
  }
  return { bytes, layers: 0 };
}

function classifyHeaderlessText(text: LocatedText): UserDataPart[] {
  const rawText = stripByteOrderMark(text.text);
  const location = text.locateLine(1);
  if (rawText.trim() === '') return [];
  const foreign = detectContentType(rawText) ? undefined : detectForeignConsumer(rawText);
  if (foreign) return [{ text, foreign }];
  if (rawText.split('\n')[findFirstNonBlankLine(rawText) - 1]?.trimStart().match(`^#?[\\w-]*${UNKNOWN_PLACEHOLDER}`)) {
    return [{ text, unread: 'its first line is only known at apply' }];
  }
  // UTF-16 without a BOM has a NUL byte next to each character of the header.
  if (hasInvalidEncoding(rawText) && detectContentType(rawText.replaceAll('\0', ''))) {
    return [
      {
        text: { ...text, text: rawText.replaceAll('\0', '') },
        issue: { code: 'user-data-encoding', encoding: 'utf-16', location },
      },
    ];
  }
  if (rawText !== text.text && (detectContentType(rawText) || isMime(rawText))) {
    return [
      { text: { ...text, text: rawText }, issue: { code: 'user-data-encoding', encoding: 'utf-8-bom', location } },
    ];
  }
  if (/^\s*(content-type: *multipart|mime-version:)/i.test(rawText)) {
    return [{ text, issue: { code: 'user-data-bad-part', problem: 'headers', location } }];
  }
  return [{ text, issue: diagnoseMissingHeader(text) }];
}

/**
 * Replaces Jinja expressions with placeholders. Statements can add or remove any line, so a template that has one is
 * not analyzed.
 */
function renderJinjaPart(part: UserDataPart): UserDataPart {
  const { text } = part;
  const [header = '', ...lines] = text.text.split('\n');
  if (!header.startsWith('##')) {
    const location = text.locateLine(findFirstNonBlankLine(text.text));
    if (!detectContentType(text.text)?.includes('jinja')) return { text, unread: 'a Jinja part is missing its header' };
    return { text, issue: { code: 'user-data-indented-header', header: '## template: jinja', location } };
  }
  const template = lines.join('\n');
  if (/\{[%#]/.test(template))
    return { text, unread: 'it is a Jinja template with statements, which run on the instance' };
  const renderedText = template.replace(
    /\{\{[^{]*?\}\}/g,
    (expression) => UNKNOWN_PLACEHOLDER + expression.replace(/[^\n]/g, ''),
  );
  const body = relocateText(text, 2, renderedText);
  if (renderedText.includes('{{')) return { text, unread: 'it is a Jinja template, which is rendered on the instance' };
  const type = detectContentType(renderedText);
  if (!type) return classifyHeaderlessText(body)[0] ?? { text };
  const hasHandler = ['text/cloud-config', 'text/x-shellscript', 'text/cloud-boothook'].includes(type);
  return hasHandler
    ? { ...part, type, text: body }
    : { text, unread: 'its Jinja template has an unsupported content type' };
}

function parseArchiveParts(text: LocatedText): UserDataPart[] {
  const { tree, issue, unread } = parseCloudInitYaml(text);
  if (issue || unread) return [{ text, issue, unread }];
  return (tree?.kind === 'list' ? tree.items : []).flatMap((item) => {
    const getField = (name: string): string | undefined => getScalarText(getYamlChild(item, name))?.text;
    const content = getScalarText(item) ?? getScalarText(getYamlChild(item, 'content'));
    if (!content) return getYamlChild(item, 'content') ? [{ text, unread: 'its archive contains binary content' }] : [];
    if (getYamlChild(item, 'launch-index')) return [{ text: content, unread: LAUNCH_INDEX_REASON }];
    const declaredType = getField('type') ?? detectContentType(content.text);
    if (!declaredType && parseCloudInitYaml(content).tree?.kind === 'scalar') return classifyHeaderlessText(content);
    const type = declaredType ?? 'text/cloud-config';
    const part = { type, text: content, filename: getField('filename'), mergeType: getField('Merge-Type') };
    return type === 'text/jinja2' ? [renderJinjaPart(part)] : [part];
  });
}

function resolvePartType(part: UserDataPart): UserDataPart[] {
  const { text } = part;
  const isGenericType = [undefined, 'text/plain', 'text/x-not-multipart'].includes(part.type);
  const type = isGenericType
    ? detectContentType(text.text)
    : (part.type === 'text/x-shellscript' && detectContentType(text.text)) || part.type;
  if (!type) return classifyHeaderlessText(text);
  if (type === 'text/cloud-config-archive') return parseArchiveParts(text);
  const isMislabeled = part.type === 'text/x-shellscript' && type === 'text/cloud-config';
  return [type === 'text/jinja2' ? renderJinjaPart({ ...part, type }) : { ...part, type, isMislabeled }];
}

/** Adds an encoding issue to `parts` if `bytes` is not UTF-8. cloud-init fails when it parses or saves such a part. */
function checkUtf8Encoding(
  parts: UserDataPart[],
  bytes: Buffer,
  { locateLine }: LocatedText,
  encoding: 'not-utf-8' | 'mime-latin',
): UserDataPart[] {
  if (isUtf8(bytes)) return parts;
  const line = bytes.toString().split('\uFFFD', 1)[0]?.split('\n').length ?? 1;
  const issue: UserDataFormatIssue = {
    code: 'user-data-encoding',
    encoding,
    location: locateLine(line),
    isToleratedByAmazonLinux2: true,
  };
  return parts.map((part) => (/^text\/(cloud-|x-shell)/.test(part.type ?? '') ? { ...part, issue } : part));
}

function decodeMimePart(part: MimePart): UserDataPart[] {
  const { headers, type, filename, body } = part;
  const location = body.locateLine(1);
  const rejectPart = (problem: 'boundary' | 'gzip'): UserDataPart[] =>
    body.text.includes(UNKNOWN_PLACEHOLDER)
      ? [{ text: body, unread: 'a part is only known at apply' }]
      : [{ text: body, issue: { code: 'user-data-bad-part', problem, location } }];
  if (type.startsWith('multipart/')) return rejectPart('boundary');
  if (type.includes(UNKNOWN_PLACEHOLDER.toLowerCase()))
    return [{ text: body, unread: "a part's type is only known at apply" }];
  if (getMimeHeader(part, 'launch-index') !== undefined) return [{ text: body, unread: LAUNCH_INDEX_REASON }];
  let bytes = decodeTransferEncoding(part);
  if (bytes && body.text.includes(UNKNOWN_PLACEHOLDER)) return rejectPart('gzip');
  // Base64 decoders differ in how they handle invalid characters.
  const isCorrupt =
    getMimeHeader(part, 'content-transfer-encoding')?.toLowerCase() === 'base64' &&
    /[^\sA-Za-z\d+/=]|=\s*[^\s=]/.test(body.text);
  if (isCorrupt) return [{ text: body, unread: 'a part has invalid base64' }];
  const isCompressed = /^application\/(x-)?(gzip|gunzip|compress)/.test(type);
  if (isCompressed) {
    if (!bytes || !isGzip(bytes)) return rejectPart('gzip');
    bytes = gunzip(bytes);
    if (!bytes) return [{ text: body, unread: TOO_LARGE_REASON }];
  }
  // cloud-init puts decompressed content back into a MIME message as text.
  const isRaw = !bytes || (isCompressed && isUtf8(bytes));
  const content = bytes && !isRaw ? bytes : encodeRawUnicodeEscape(bytes?.toString() ?? body.text);
  const text = { text: content.toString(), locateLine: bytes ? () => location : body.locateLine };
  // Unlike other headers, the two merge headers are case-sensitive.
  const getMergeHeader = (name: string): string | undefined => headers.find(([headerName]) => headerName === name)?.[1];
  const mergeType = isCompressed ? undefined : getMergeHeader('Merge-Type') || getMergeHeader('X-Merge-Type');
  const parts = resolvePartType({ type: isCompressed ? undefined : type, text, filename, mergeType });
  return checkUtf8Encoding(parts, content, text, isRaw ? 'mime-latin' : 'not-utf-8');
}

function splitTextParts(text: LocatedText): UserDataPart[] {
  if (!isMime(text.text)) return resolvePartType({ text });
  const parts = parseMimeParts(text);
  // Without a MIME header at the very start, the text is a single plain part.
  const rootPart = parts.find(({ isNested }) => !isNested);
  if (rootPart?.type === 'text/plain' && !detectContentType(rootPart.body.text) && !decodeTransferEncoding(rootPart))
    return resolvePartType({ text });
  const decodedParts: UserDataPart[] = [];
  let length = 0;
  for (const part of parts) {
    if (length > MAX_DECODED_BYTES) return [...decodedParts, { text, unread: TOO_LARGE_REASON }];
    for (const decodedPart of decodeMimePart(part)) {
      decodedParts.push(decodedPart);
      length += decodedPart.text.text.length;
    }
  }
  return decodedParts;
}

function decodeParts(rawBytes: Buffer, locateLine: LocatedText['locateLine']): UserDataPart[] {
  const bytes = isGzip(rawBytes) ? gunzip(rawBytes) : rawBytes;
  if (!bytes || bytes.length > MAX_DECODED_BYTES) return [{ text: { text: '', locateLine }, unread: TOO_LARGE_REASON }];
  const decoder = createTextDecoder(bytes);
  if (decoder.encoding === 'utf-8') {
    const text = { text: bytes.toString(), locateLine };
    return checkUtf8Encoding(splitTextParts(text), bytes, text, 'not-utf-8');
  }
  const text = { text: decoder.decode(bytes), locateLine };
  const foreign = detectContentType(text.text) ? undefined : detectForeignConsumer(text.text);
  return [
    foreign
      ? { text, foreign }
      : { text, issue: { code: 'user-data-encoding', encoding: 'utf-16', location: locateLine(1) } },
  ];
}

export function decodeUserDataParts(rawBytes: Buffer, locateLine: LocatedText['locateLine']): UserDataPart[] {
  const parts = decodeParts(rawBytes, locateLine);
  return parts.length > MAX_PARTS
    ? [{ text: { text: '', locateLine }, unread: `it has more than ${MAX_PARTS} parts` }]
    : parts;
}

/**
 * Reports a declared `type` that cloud-init has no handler for, but only if the content is clearly meant for
 * cloud-init.
 */
export function findUnhandledTypeIssue({ type = '', text }: UserDataPart): UserDataFormatIssue | undefined {
  if (!detectContentType(text.text)) return undefined;
  return { code: 'user-data-bad-part', problem: 'type', actual: maskScriptExcerpt(type), location: text.locateLine(1) };
}
