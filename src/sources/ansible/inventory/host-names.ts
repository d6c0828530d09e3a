import { isIPv6 } from 'node:net';
import type { SettingOrigin } from '../../../model/setting-origin.ts';
import { InventoryLimitError, InventorySyntaxError, MAX_HOSTS } from './graph.ts';

const LETTERS = 'abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ';
const RANGE = /\[[^[\]]*\]/g;
const MAX_RANGE_PATTERN_LENGTH = 1024;

/** Splits `host:port` or `[IPv6]:port`. The host is not validated, since it may be a placeholder. */
export function splitHostPort(text: string): { host: string; port?: number } {
  const [, host, port] = /^(.+):(\d+)$/s.exec(text) ?? [];
  if (host === undefined) return { host: text };
  const bracketed = /^\[(.+)\]$/s.exec(host)?.[1];
  if (bracketed) return { host: bracketed, port: Number(port) };
  // Ansible keeps the port in the name of an invalid host, such as `user@host:22`.
  return /[:@/\s]/.test(host.replace(RANGE, '')) ? { host: text } : { host, port: Number(port) };
}

/** Checks whether the colons in `pattern` belong to one address. */
export function isSingleAddress(pattern: string): boolean {
  return isIPv6(pattern) || splitHostPort(pattern).port !== undefined;
}

function listRangeValues(range: string, origin: SettingOrigin): string[] {
  const [first, end, stepText = '1', ...rest] = range.split(':');
  const begin = first || '0';
  const isAlphabetic = /^[a-z]:[a-z]$/i.test(`${begin}:${end}`);
  if (!end || rest.length > 0 || !/^0*[1-9]\d*$/.test(stepText) || !(isAlphabetic || /^\d+$/.test(begin + end)))
    throw new InventorySyntaxError('a host range must be [begin:end] or [begin:end:step]', origin);
  const width = /^0./.test(begin) ? begin.length : 0;
  if (width > 0 && width !== end.length)
    throw new InventorySyntaxError('the bounds of a zero-padded host range must have the same length', origin);
  const [low, high] = isAlphabetic ? [LETTERS.indexOf(begin), LETTERS.indexOf(end)] : [Number(begin), Number(end)];
  if (isAlphabetic && low > high) throw new InventorySyntaxError('a host range must have begin <= end', origin);
  const step = Number(stepText);
  const length = Math.max(0, Math.floor((high - low) / step) + 1);
  if (!(length <= MAX_HOSTS)) throw new InventoryLimitError(`more than ${MAX_HOSTS} hosts`);
  return Array.from({ length }, (_, index) =>
    isAlphabetic ? LETTERS.charAt(low + index * step) : String(low + index * step).padStart(width, '0'),
  );
}

/** Expands the ranges in `pattern`, as in `web[01:20].example.com:2222`. */
export function expandHostPattern(pattern: string, origin: SettingOrigin): { names: string[]; port?: number } {
  const { host, port } = splitHostPort(pattern);
  if (!host.includes('[')) return { names: [host], port };
  if (host.length > MAX_RANGE_PATTERN_LENGTH)
    throw new InventoryLimitError(`a host range longer than ${MAX_RANGE_PATTERN_LENGTH} characters`);
  let names = [''];
  for (const [index, segment] of host.split(/\[([^[\]]*)\]/).entries()) {
    if (segment.includes('[')) throw new InventorySyntaxError('a host range has no closing bracket', origin);
    const values = index % 2 === 0 ? [segment] : listRangeValues(segment, origin);
    if (names.length * values.length > MAX_HOSTS) throw new InventoryLimitError(`more than ${MAX_HOSTS} hosts`);
    names = names.flatMap((prefix) => values.map((value) => prefix + value));
  }
  return { names, port };
}
