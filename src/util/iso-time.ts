const ISO_SECONDS = /^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ$/;

/** Formats `ms` since the epoch as ISO 8601 in UTC, truncated to seconds. */
export function formatIsoTime(ms: number): string {
  return new Date(ms).toISOString().replace(/\.\d+Z$/, 'Z');
}

/** Parses a result of `formatIsoTime`. Returns `undefined` for any other `text`. */
export function parseIsoTime(text = ''): number | undefined {
  const ms = ISO_SECONDS.test(text) ? Date.parse(text) : Number.NaN;
  return Number.isNaN(ms) ? undefined : ms;
}
