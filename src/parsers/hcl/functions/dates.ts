import { defineStringFunction, type FunctionTable, throwEvaluationError } from './define.ts';

/** An RFC 3339 timestamp. `localTime` stores the time as written, in the UTC fields of a `Date`. */
interface Timestamp {
  localTime: Date;
  /** For example, `+01:00`. */
  utcOffset: string;
}

const RFC_3339 = /^(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d)(\.\d+)?(Z|[+-](?:[01]\d|2[0-3]):[0-5]\d)$/;
const UTC = '+00:00';
const UNIT_MS: Record<string, number> = { ns: 1e-6, us: 1e-3, µs: 1e-3, μs: 1e-3, ms: 1, s: 1e3, m: 6e4, h: 36e5 };
/** The longest duration that fits in Go's signed 64-bit nanosecond count. */
const MAX_DURATION_MS = 2 ** 63 / 1e6;

function parseTimestamp(source: string): Timestamp {
  const [, time, fraction = '', zone = ''] = RFC_3339.exec(source) ?? [];
  const localTime = new Date(`${time}${fraction}Z`);
  // JavaScript rolls February 30 over into March instead of rejecting it.
  if (!time || !localTime.toJSON()?.startsWith(time)) throwEvaluationError('the value is not an RFC 3339 timestamp');
  return { localTime, utcOffset: zone === 'Z' ? UTC : zone };
}

/** Parses `source` to milliseconds. Go's syntax is stricter than that of sshwhy's duration flags. */
function parseGoDuration(source: string): number {
  const body = source.replace(/^[+-]/, '');
  if (body === '0') return 0;
  const terms = [...body.matchAll(/(\d+(?:\.\d*)?|\.\d+)(ns|[uµμm]s|[smh])/gy)];
  const total = terms.reduce((sum, [, count, unit = '']) => sum + Number(count) * (UNIT_MS[unit] ?? 0), 0);
  if (!body || terms.map(([term]) => term).join('') !== body || total > MAX_DURATION_MS)
    throwEvaluationError('the value is not a duration');
  return source.startsWith('-') ? -total : total;
}

function buildDateFields({ localTime, utcOffset }: Timestamp): Record<string, string> {
  const formatName = (options: Intl.DateTimeFormatOptions): string =>
    localTime.toLocaleString('en-US', { ...options, timeZone: 'UTC' });
  const hour = localTime.getUTCHours();
  const numbers = {
    M: localTime.getUTCMonth() + 1,
    D: localTime.getUTCDate(),
    h: hour,
    H: hour % 12 || 12,
    m: localTime.getUTCMinutes(),
    s: localTime.getUTCSeconds(),
  };
  const [year, month, weekday] = [
    localTime.toISOString().slice(0, 4),
    formatName({ month: 'long' }),
    formatName({ weekday: 'long' }),
  ];
  const compactOffset = utcOffset.replace(':', '');
  return {
    ...Object.fromEntries(
      Object.entries(numbers).flatMap(([letter, value]) => [
        [letter, String(value)],
        [letter + letter, String(value).padStart(2, '0')],
      ]),
    ),
    YYYY: year,
    YY: year.slice(2),
    MMMM: month,
    MMM: month.slice(0, 3),
    EEEE: weekday,
    EEE: weekday.slice(0, 3),
    AA: hour < 12 ? 'AM' : 'PM',
    aa: hour < 12 ? 'am' : 'pm',
    ZZZZZ: utcOffset,
    ZZZZ: compactOffset,
    ZZZ: utcOffset === UTC ? 'UTC' : compactOffset,
    Z: utcOffset === UTC ? 'Z' : utcOffset,
    "''": "'",
  };
}

function formatDate(layout: string, source: string): string {
  const fields = buildDateFields(parseTimestamp(source));
  return layout.replace(
    /''|'((?:[^']|'')+)'|'|([a-zA-Z])\2*/g,
    (token, literal?: string) =>
      literal?.replaceAll("''", "'") ?? fields[token] ?? throwEvaluationError('the date format is invalid'),
  );
}

function parseEpochMs(source: string): number {
  parseTimestamp(source);
  return Date.parse(source);
}

/** Returns the fractional seconds of `source` at full precision, since `Date` truncates to milliseconds. */
function parseFractionalSeconds(source: string): number {
  return Number(RFC_3339.exec(source)?.[2] ?? 0);
}

export const DATE_FUNCTIONS: FunctionTable = {
  formatdate: defineStringFunction(formatDate),
  timeadd: defineStringFunction((source, duration) => {
    const { localTime, utcOffset } = parseTimestamp(source);
    const sum = new Date(Math.floor(localTime.getTime() + parseGoDuration(duration)));
    return sum.toISOString().replace(/\.\d+Z$/, utcOffset === UTC ? 'Z' : utcOffset);
  }),
  timecmp: defineStringFunction((left, right) =>
    Math.sign(parseEpochMs(left) - parseEpochMs(right) || parseFractionalSeconds(left) - parseFractionalSeconds(right)),
  ),
};
