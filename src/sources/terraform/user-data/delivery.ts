import { isUtf8 } from 'node:buffer';
import { gzipSync } from 'node:zlib';
import { createMissingFact, type Missing } from '../../../model/fact.ts';
import { type LocatedText, UNKNOWN_PLACEHOLDER } from '../../../model/located-text.ts';
import type { SourceLocation } from '../../../model/network.ts';
import type { TemplateIssue } from '../../../model/user-data.ts';
import type { ScopedExpression } from '../../../parsers/hcl/eval/scope.ts';
import { isBase64 } from '../../../parsers/hcl/functions/encoding.ts';
import { EncodedUnknown } from '../../../parsers/hcl/functions/symbols.ts';
import { Unknown } from '../../../parsers/hcl/values/value.ts';
import type { BlockView, ResourceInstance } from '../configuration.ts';
import { getCloudinitFlag, isCloudinitConfig, renderCloudinitMultipart } from '../text/cloudinit.ts';
import { readLocalFile } from '../text/files.ts';
import { applyPlannedText, traceArgument } from '../text/index.ts';
import { evaluateScoped, findOriginExpression, matchFunctionCall, matchResourceAttribute } from '../text/origin.ts';
import { type TextSegment, toLocatedText, toTextSegments } from '../text/segments.ts';
import { TextTracer } from '../text/trace.ts';

/** The user data that EC2 passes to the instance. */
export type UserDataPayload = { content: LocatedText | { bytes: Buffer; file: string }; isCompressed: boolean };

export interface UserDataDelivery {
  payload: UserDataPayload | Missing;
  issues: TemplateIssue[];
  /** Set if the argument requires base64 and its value is definitely not base64. */
  isNotBase64?: true;
}

/** A payload with its encodings removed. */
interface UnwrappedPayload extends UserDataPayload {
  base64Layers: number;
}

/** Terminates reference cycles. Even two layers of encoding are a misconfiguration. */
const MAX_LAYERS = 4;

export function findUserDataArgument(block: BlockView): 'user_data' | 'user_data_base64' | undefined {
  return (['user_data', 'user_data_base64'] as const).find((name) => (block.get(name) ?? '') !== '');
}

/** Returns the unknown value that is the entire text of `segments`, apart from whitespace. */
function findSoleUnknown(segments: TextSegment[]): Unknown | undefined {
  const [firstSegment, secondSegment] = segments.filter(({ text }) => text.trim() !== '');
  return secondSegment ? undefined : firstSegment?.unknown;
}

function buildPlainPayload(segments: TextSegment[], location: SourceLocation): UnwrappedPayload | Unknown {
  const soleUnknown = findSoleUnknown(segments);
  if (soleUnknown) return soleUnknown;
  return { content: toLocatedText(segments, location), isCompressed: false, base64Layers: 0 };
}

function toPayloadContent(bytes: Buffer, location: SourceLocation): UserDataPayload['content'] {
  return isUtf8(bytes) ? { text: bytes.toString(), locateLine: () => location } : { bytes, file: location.file };
}

function toPayloadBytes({ content, isCompressed }: UserDataPayload): Buffer {
  const bytes = 'text' in content ? Buffer.from(content.text) : content.bytes;
  return isCompressed ? gzipSync(bytes) : bytes;
}

/** Returns the payload that results from decoding only the outermost base64 layer. */
function decodeOuterLayer(unwrapped: UnwrappedPayload, location: SourceLocation): UserDataPayload {
  if (unwrapped.base64Layers <= 1) return unwrapped;
  let bytes = toPayloadBytes(unwrapped);
  for (let layer = 1; layer < unwrapped.base64Layers; layer++) bytes = Buffer.from(bytes.toString('base64'));
  return { content: toPayloadContent(bytes, location), isCompressed: false };
}

function renderCloudinitPayload(config: ResourceInstance, tracer: TextTracer): UnwrappedPayload | Unknown {
  const partUnknowns: (Unknown | undefined)[] = [];
  const segments = renderCloudinitMultipart(config, (part) => {
    const contentSegments = traceArgument(tracer, part, 'content');
    partUnknowns.push(findSoleUnknown(contentSegments));
    return contentSegments;
  });
  const [isCompressed, isEncoded] = [getCloudinitFlag(config, 'gzip'), getCloudinitFlag(config, 'base64_encode')];
  if (segments instanceof Unknown) return segments;
  // If every part is unknown, there is nothing to analyze, and the unknown names the missing input.
  if (partUnknowns[0] && partUnknowns.every(Boolean)) return partUnknowns[0];
  if (isCompressed instanceof Unknown) return isCompressed;
  if (isEncoded instanceof Unknown) return isEncoded;
  return { content: toLocatedText(segments, config.location), isCompressed, base64Layers: Number(isEncoded) };
}

function unwrapEncodings(start: ScopedExpression, tracer: TextTracer, depth = 0): UnwrappedPayload | Unknown {
  const scopedExpression = findOriginExpression(start);
  const { name, args: [firstArgument] = [] } = matchFunctionCall(scopedExpression) ?? {};
  if (firstArgument && depth < MAX_LAYERS && (name === 'base64encode' || name === 'base64gzip')) {
    const innerPayload = unwrapEncodings(firstArgument, tracer, depth + 1);
    if (innerPayload instanceof Unknown) return innerPayload;
    const wrapped = { ...innerPayload, base64Layers: innerPayload.base64Layers + 1 };
    return name === 'base64encode'
      ? wrapped
      : { ...decodeOuterLayer(wrapped, scopedExpression.location), isCompressed: true, base64Layers: 1 };
  }
  const file =
    firstArgument && name === 'filebase64'
      ? readLocalFile(scopedExpression.scope.run, evaluateScoped(firstArgument))
      : 'unknown';
  if (typeof file !== 'string') return { content: file, isCompressed: false, base64Layers: 1 };
  const attribute = matchResourceAttribute(scopedExpression);
  if (attribute?.name === 'rendered' && isCloudinitConfig(attribute.resource))
    return renderCloudinitPayload(attribute.resource, tracer);
  const value = evaluateScoped(scopedExpression);
  if (value instanceof EncodedUnknown) {
    const content = toLocatedText(toTextSegments(value.decoded, scopedExpression.location), scopedExpression.location);
    return value.decoded.parts ? { content, isCompressed: value.encoding === 'base64gzip', base64Layers: 1 } : value;
  }
  return buildPlainPayload(tracer.trace(start), scopedExpression.location);
}

/** Removes the encodings of `argument`, preferring the planned value where evaluation left unknowns. */
function unwrapArgument(
  resource: ResourceInstance,
  argument: string,
  tracer: TextTracer,
  location: SourceLocation,
): UnwrappedPayload | Unknown {
  const scopedExpression = resource.getScopedExpression?.(argument);
  const value = resource.get(argument);
  const unwrapped = scopedExpression && unwrapEncodings(scopedExpression, tracer);
  if (!unwrapped || unwrapped instanceof Unknown) {
    return typeof value === 'string' || !unwrapped
      ? buildPlainPayload(toTextSegments(value, location), location)
      : unwrapped;
  }
  const { content, base64Layers } = unwrapped;
  if (typeof value !== 'string' || !('text' in content)) return unwrapped;
  if (base64Layers === 0) return { ...unwrapped, content: applyPlannedText(content, value) };
  if (base64Layers > 1 || unwrapped.isCompressed || !isBase64(value)) return unwrapped;
  return { ...unwrapped, content: applyPlannedText(content, Buffer.from(value, 'base64').toString()) };
}

/**
 * Resolves the payload that the instance receives from `argument`. EC2 requires base64 and decodes it once. The
 * provider encodes `user_data` unless it is already valid base64; it sends `user_data_base64` and a launch template's
 * `user_data` unchanged.
 */
export function resolveUserDataDelivery(resource: ResourceInstance, argument: string): UserDataDelivery {
  const tracer = new TextTracer();
  const { issues } = tracer;
  const location = resource.getSyntax(argument)?.location ?? resource.location;
  const unwrapped = unwrapArgument(resource, argument, tracer, location);
  if (unwrapped instanceof Unknown) return { payload: unwrapped.toMissingFact(), issues };
  const { content, base64Layers } = unwrapped;
  if (base64Layers > 0 || !('text' in content)) return { payload: decodeOuterLayer(unwrapped, location), issues };
  if (isBase64(content.text)) {
    return {
      payload: {
        content: toPayloadContent(Buffer.from(content.text, 'base64'), content.locateLine(1)),
        isCompressed: false,
      },
      issues,
    };
  }
  if (argument === 'user_data' && resource.type !== 'aws_launch_template') return { payload: unwrapped, issues };
  const mayBeBase64 =
    content.text.includes(UNKNOWN_PLACEHOLDER) &&
    /^[A-Za-z0-9+/=\r\n]*$/.test(content.text.replaceAll(UNKNOWN_PLACEHOLDER, ''));
  return mayBeBase64
    ? { payload: createMissingFact('part of its base64 value is unknown'), issues }
    : { payload: unwrapped, issues, isNotBase64: true };
}
