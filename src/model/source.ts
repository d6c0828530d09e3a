import { InputError } from '../util/input-error.ts';
import { escapeUnprintable } from '../util/text.ts';
import { normalizeCidr } from './address.ts';
import type { ConnectionSource } from './evidence.ts';
import { createMissingFact, type Fact, type Sourced } from './fact.ts';
import type { SettingOrigin } from './setting-origin.ts';
import { type InstanceQuery, parseTarget } from './target.ts';

export function parseCidrSource(text: string | undefined): Sourced<ConnectionSource> | undefined {
  if (text === undefined) return undefined;
  const cidr = normalizeCidr(text);
  if (!cidr) throw new InputError('bad-source', `--source must be an IP address or a CIDR block; received "${text}".`);
  return { value: { kind: 'cidr', cidr }, origin: { kind: 'flag', name: '--source' } };
}

export function createAddressSource(address: string, origin: SettingOrigin): Fact<Sourced<ConnectionSource>> {
  const cidr = normalizeCidr(address);
  return cidr ? { value: { kind: 'cidr', cidr }, origin } : createMissingFact(`${address} is not a valid IP address`);
}

export const SOURCE_USAGE = "--source must be an IP address, a CIDR block, or an instance's ID, Name or ARN";

/**
 * Parses `text`, the value of `--source`, as an instance query. Returns `undefined` for an IP address or CIDR block.
 */
export function parseSourceQuery(text: string | undefined): InstanceQuery | undefined {
  if (text === undefined || normalizeCidr(text)) return undefined;
  const isMistypedAddress = /^\s*(\d+\.[\d.]*|[\da-f]*:[\da-f:.]*|\d*)(\/.*)?\s*$/i.test(text);
  if (isMistypedAddress) throw new InputError('bad-source', escapeUnprintable(`${SOURCE_USAGE}; received "${text}".`));
  try {
    const { user, query } = parseTarget(text);
    return user ? { kind: 'name', text: text.trim() } : query;
  } catch (error) {
    if (!(error instanceof InputError)) throw error;
    throw new InputError('bad-source', `${SOURCE_USAGE}. ${error.message}`);
  }
}
