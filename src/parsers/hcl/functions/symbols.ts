import { concatenateValues, deriveUnknown, listStringSegments } from '../values/operations.ts';
import { Unknown, type Value } from '../values/value.ts';

const TOKEN_ATTRIBUTE = /(^|[._])(id|arn|ip|cidr|cidr_block|address|dns|name|zone|body)(e?s\.\d+)?$/;

/**
 * Checks whether an unknown refers to an ID, name or address. These contain no comma, quote or inner whitespace, so
 * splitting and quoting leave them intact.
 */
export function isSingleToken({ reference }: Unknown): boolean {
  return reference !== undefined && TOKEN_ATTRIBUTE.test(reference.attribute);
}

/** Checks whether `value` is an unknown that is not known to be a string. */
export function mayBeList(value: Value): value is Unknown {
  return value instanceof Unknown && !value.parts && !isSingleToken(value);
}

/**
 * Applies `transform` to the known segments of `source`. `transform` must work character by character and leave IDs,
 * names and addresses unchanged.
 */
export function mapKnownSegments(source: string | Unknown, transform: (segment: string) => string): string | Unknown {
  return concatenateValues(
    listStringSegments(source).map((segment) => {
      if (typeof segment === 'string') return transform(segment);
      return isSingleToken(segment) ? segment : deriveUnknown(segment);
    }),
  );
}

/** The encoded form of a partly unknown string. The encoded text is unknown, but `decoded` keeps the known segments. */
export class EncodedUnknown extends Unknown {
  readonly encoding: 'base64' | 'base64gzip';
  readonly decoded: Unknown;

  constructor(encoding: EncodedUnknown['encoding'], plain: Unknown) {
    super(plain);
    this.encoding = encoding;
    this.decoded = plain;
  }
}
