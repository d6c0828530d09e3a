import { concatenateValues, deriveUnknown, PRECISION_LOSS_REASON, toBoolValue } from '../values/operations.ts';
import { attachType, STRING_LIST } from '../values/types.ts';
import { getCollectionItems, Unknown, type Value } from '../values/value.ts';
import {
  abortAsUnknown,
  checkStringLength,
  createDerivedList,
  defineVariadic,
  expectElements,
  expectInteger,
  expectKnown,
  expectNumber,
  expectOrderedElements,
  expectString,
  type FunctionTable,
  splitGraphemes,
  throwEvaluationError,
} from './define.ts';
import { encodeJson } from './json.ts';
import { isSingleToken, mayBeList } from './symbols.ts';

interface FormatVerb {
  flags: string;
  width: number;
  precision?: number;
  letter: string;
}

const VERB = /%(?:%|([-+# 0]*)([1-9]\d*)?(?:\.(\d*))?(?:\[([1-9]\d*)\])?([a-zA-Z])?)/g;
const BASES: Record<string, [number, string]> = {
  b: [2, '0b'],
  d: [10, ''],
  o: [8, '0'],
  x: [16, '0x'],
  X: [16, '0x'],
};
/** The maximum precision of `Number.prototype.toFixed`. */
const MAX_PRECISION = 100;

function padText(body: string, { flags, width }: FormatVerb): string {
  if (width === 0) return body;
  const padding = (flags.includes('0') ? '0' : ' ').repeat(Math.max(0, width - splitGraphemes(body).length));
  return flags.includes('-') ? body + padding : padding + body;
}

function padNumber(value: number, digits: string, { flags, width }: FormatVerb, prefix = ''): string {
  const sign = (value < 0 ? '-' : (['+', ' '].find((flag) => flags.includes(flag)) ?? '')) + prefix;
  if (flags.includes('-')) return (sign + digits).padEnd(width);
  return flags.includes('0') ? sign + digits.padStart(width - sign.length, '0') : (sign + digits).padStart(width);
}

function formatExponential(magnitude: number, precision?: number): string {
  return magnitude.toExponential(precision).replace(/e([+-])(\d)$/, 'e$10$2');
}

function formatGeneral(magnitude: number, precision?: number): string {
  const rounded = precision === undefined ? magnitude : Number(magnitude.toPrecision(precision || 1));
  const exponent = Number(rounded.toExponential().split('e')[1]);
  return exponent < -4 || exponent >= (precision === undefined ? 6 : precision || 1)
    ? formatExponential(rounded)
    : expectString(rounded);
}

/** Formats `magnitude` like Go's `%f`, which rounds an exact half to even where JavaScript rounds it up. */
function formatFixedPoint(magnitude: number, precision: number): string {
  const [, integer, fraction = ''] = /^(\d+)(?:\.(\d+))?$/.exec(String(magnitude)) ?? [];
  if (integer && fraction.length <= precision) {
    return expectString(magnitude) + (precision > 0 && !fraction ? '.' : '') + '0'.repeat(precision - fraction.length);
  }
  if (fraction.length !== precision + 1 || !fraction.endsWith('5')) return magnitude.toFixed(precision);
  // If the half is not exactly representable in binary, the last bit of Terraform's 512-bit float determines the
  // rounding.
  if (!Number.isInteger(magnitude * 2 ** fraction.length)) abortAsUnknown(PRECISION_LOSS_REASON);
  const roundedDown = String(magnitude).replace(/\.?5$/, '');
  return /[02468]$/.test(roundedDown) ? roundedDown : magnitude.toFixed(precision);
}

function formatNumber(value: Value, verb: FormatVerb): string {
  const { letter, precision, flags } = verb;
  const [base, prefix] = BASES[letter] ?? [];
  const signedValue = base ? expectInteger(value) : expectNumber(value);
  const magnitude = Math.abs(signedValue);
  if ((precision ?? 0) > MAX_PRECISION) abortAsUnknown(`a format precision exceeds ${MAX_PRECISION} digits`);
  if (base) {
    const digits = BigInt(expectString(magnitude)).toString(base);
    const paddingVerb = precision === undefined ? verb : { ...verb, flags: flags.replaceAll('0', '') };
    return padNumber(signedValue, digits.padStart(precision ?? 0, '0'), paddingVerb, flags.includes('#') ? prefix : '');
  }
  if (letter === 'f') return padNumber(signedValue, formatFixedPoint(magnitude, precision ?? 6), verb);
  return padNumber(
    signedValue,
    /e/i.test(letter) ? formatExponential(magnitude, precision ?? 6) : formatGeneral(magnitude, precision),
    verb,
  );
}

function formatValue(value: Value, verb: FormatVerb): string | Unknown {
  const { letter, flags, precision } = verb;
  if (!/[vtbdoxXeEfgGsq]/.test(letter)) throwEvaluationError('the format has an unsupported verb');
  if (value instanceof Unknown) {
    const isPlain = flags === '' && verb.width === 0 && precision === undefined;
    if (isPlain && letter === 'q') return encodeJson(value);
    return isPlain && (letter === 's' || (letter === 'v' && (value.parts || isSingleToken(value))))
      ? value
      : deriveUnknown(value);
  }
  if (letter === 'v') {
    if (flags.includes('#') || typeof value === 'object') return padText(expectKnown(encodeJson(value)), verb);
    return padText(
      typeof value === 'number' ? (value < 0 ? '-' : '') + formatGeneral(Math.abs(value)) : expectString(value),
      verb,
    );
  }
  if (letter === 't') return expectString(toBoolValue(value));
  if (letter === 's' || letter === 'q') {
    const truncatedText = precision
      ? splitGraphemes(expectString(value)).slice(0, precision).join('')
      : expectString(value);
    return padText(letter === 'q' ? expectKnown(encodeJson(truncatedText)) : truncatedText, verb);
  }
  const numberText = formatNumber(value, verb);
  return /[XEG]/.test(letter) ? numberText.toUpperCase() : numberText;
}

function formatString(template: string, args: Value[]): string | Unknown {
  const segments: Value[] = [];
  let [copiedLength, argumentNumber, maxArgumentNumber, totalWidth] = [0, 0, 0, 0];
  for (const match of template.matchAll(VERB)) {
    const [verbText, flags = '', width = '0', precision, position, letter] = match;
    segments.push(template.slice(copiedLength, match.index));
    copiedLength = match.index + verbText.length;
    if (verbText === '%%') {
      segments.push('%');
      continue;
    }
    argumentNumber = position ? Number(position) : argumentNumber + 1;
    maxArgumentNumber = Math.max(maxArgumentNumber, argumentNumber);
    totalWidth += Number(width);
    checkStringLength(totalWidth);
    const value = args[argumentNumber - 1];
    if (!letter) throwEvaluationError('the format has an incomplete verb');
    if (value === undefined) throwEvaluationError('the format has more verbs than arguments');
    const verb = {
      flags,
      width: Number(width),
      precision: precision === undefined ? undefined : Number(precision),
      letter,
    };
    segments.push(formatValue(value, verb));
  }
  if (maxArgumentNumber < args.length) throwEvaluationError('the format has more arguments than verbs');
  return concatenateValues([...segments, template.slice(copiedLength)]);
}

function formatList([template = null, ...args]: Value[]): Value {
  // An unknown argument may be a list, of any length.
  expectKnown(args.find(mayBeList));
  const lists = args.filter((arg) => getCollectionItems(arg));
  const lengths = new Set(lists.map((list) => expectElements(list).length));
  if (lengths.size > 1) throwEvaluationError('the lists given to formatlist differ in length');
  const columns = args.map(
    (arg) => getCollectionItems(arg) && (lists.length > 1 ? expectOrderedElements(arg) : expectElements(arg)),
  );
  const [length = 1] = lengths;
  const getRow = (index: number): Value[] =>
    args.map((arg, column) => (columns[column] ? (columns[column][index] ?? null) : arg));
  const items = Array.from({ length }, (_, index) => formatString(expectString(template), getRow(index)));
  return attachType(createDerivedList(lists, items), STRING_LIST);
}

export const FORMAT_FUNCTIONS: FunctionTable = {
  format: defineVariadic(1, Infinity, ([template = null, ...args]) => formatString(expectString(template), args)),
  formatlist: defineVariadic(1, Infinity, formatList),
};
