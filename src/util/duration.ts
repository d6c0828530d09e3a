import parseDuration from 'parse-duration';

/** Timers overflow after 24 days, and no operation needs more than one. */
const MAX_DURATION_MS = 86_400_000;

export const DURATION_ERROR = 'Expected a duration up to 24h, such as 20s or 5m.';

/** Parses `text` to integer milliseconds. A bare number is in seconds. Returns `undefined` if it is invalid or zero. */
export function parseDurationMs(text: string): number | undefined {
  const trimmed = text.trim();
  const withUnit = /^[\d.]+$/.test(trimmed) ? `${trimmed}s` : trimmed;
  const durationMs = /^(\d+(\.\d+)? ?(ms|s|m|h|sec|min) ?)+$/i.test(withUnit) ? parseDuration(withUnit) : null;
  return durationMs && durationMs <= MAX_DURATION_MS ? Math.ceil(durationMs) : undefined;
}
