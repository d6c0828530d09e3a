import { Unknown, type Value } from '../../../parsers/hcl/values/value.ts';
import type { BlockView, ResourceInstance } from '../configuration.ts';
import { type TextSegment, toTextSegments } from './segments.ts';

export function isCloudinitConfig({ type }: ResourceInstance): boolean {
  return type === 'cloudinit_config' || type === 'template_cloudinit_config';
}

/** Returns the `gzip` or `base64_encode` argument of `config`. Both default to true. */
export function getCloudinitFlag(config: ResourceInstance, name: 'gzip' | 'base64_encode'): boolean | Unknown {
  const value = config.get(name);
  return value instanceof Unknown ? value : value !== false && value !== 'false';
}

function buildHeader(
  part: BlockView,
  argument: string,
  formatHeader: (value: Value) => string,
  fallback: Value = null,
): TextSegment[] {
  const value = part.get(argument) || fallback;
  return value === null
    ? []
    : toTextSegments(`${formatHeader(value)}\r\n`, part.getSyntax(argument)?.location ?? part.location);
}

/**
 * Renders the MIME multipart message of `config` as the provider does, preserving the source locations of each part's
 * content.
 */
export function renderCloudinitMultipart(
  config: ResourceInstance,
  traceContent: (part: BlockView) => TextSegment[],
): TextSegment[] | Unknown {
  if (getCloudinitFlag(config, 'gzip') === true && getCloudinitFlag(config, 'base64_encode') === false) {
    return new Unknown(`the provider rejects ${config.address}, which has gzip enabled and base64_encode disabled`);
  }
  const boundaryArgument = config.get('boundary');
  const boundary = typeof boundaryArgument === 'string' ? boundaryArgument : 'MIMEBOUNDARY';
  const segments = toTextSegments(
    `Content-Type: multipart/mixed; boundary="${boundary}"\nMIME-Version: 1.0\r\n`,
    config.location,
  );
  for (const part of config.listBlocks('part')) {
    if (part instanceof Unknown) return part;
    const unknownHeader = [part.get('content_type'), part.get('merge_type')].find((value) => value instanceof Unknown);
    if (unknownHeader) return unknownHeader;
    const toLiteralSegments = (text: string): TextSegment[] => toTextSegments(text, part.location);
    const groups = [
      toLiteralSegments(`\r\n--${boundary}\r\n`),
      buildHeader(
        part,
        'filename',
        (name) => `Content-Disposition: attachment; filename="${name instanceof Unknown ? 'part' : name}"`,
      ),
      toLiteralSegments('Content-Transfer-Encoding: 7bit\r\n'),
      buildHeader(part, 'content_type', (type) => `Content-Type: ${type}`, 'text/plain'),
      toLiteralSegments('Mime-Version: 1.0\r\n'),
      buildHeader(part, 'merge_type', (type) => `X-Merge-Type: ${type}`),
      toLiteralSegments('\r\n'),
      traceContent(part),
    ];
    for (const segment of groups.flat()) segments.push(segment);
  }
  return segments.concat(toTextSegments(`\r\n--${boundary}--\r\n`, config.location));
}
