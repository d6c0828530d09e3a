import { UNKNOWN_PLACEHOLDER } from '../../../model/located-text.ts';
import type { IgnitionLogins } from '../../../model/login.ts';
import { getCollectionItems, Unknown, type Value } from '../../../parsers/hcl/values/value.ts';
import { listKeyFingerprints } from '../../../parsers/ssh-keys/fingerprint.ts';
import { type Configuration, findReferencedResource } from '../configuration.ts';

const IGNITION_JSON = /^\s*\{[\s\S]*"ignition"/;
const AUTHORIZED_KEYS = /authorized_?keys/i;
/** Matches the settings that load keys or another config from a file or URL. */
const EXTERNAL_CONFIG = /\b(merge|replace|ssh_authorized_keys_local)"?\s*:/;
const NAME_FIELD = /\bname"?\s*:\s*["']?([a-z_][\w.-]*)/g;

function toText(value: Value): string {
  if (value instanceof Unknown) return value.parts?.map(toText).join('') ?? UNKNOWN_PLACEHOLDER;
  if (typeof value === 'string') return value;
  return getCollectionItems(value)?.map(toText).join('\n') ?? '';
}

/** Returns the Ignition or Butane text behind `userData`, which is JSON or the result of a data source. */
function findConfigText(configuration: Configuration, userData: Value): string | undefined {
  const source = findReferencedResource(configuration, userData);
  if (source?.type === 'ct_config') return toText([source.get('content'), source.get('snippets')]);
  if (source?.type === 'ignition_config') {
    const users = getCollectionItems(source.get('users')) ?? [];
    return users
      .flatMap((user) => findReferencedResource(configuration, user) ?? [])
      .filter((user) => user.get('ssh_authorized_keys') !== null)
      .map(
        (user) => `name: ${toText(user.get('name'))}\nssh_authorized_keys:\n${toText(user.get('ssh_authorized_keys'))}`,
      )
      .join('\n');
  }
  const text = toText(userData);
  return IGNITION_JSON.test(text) ? text : undefined;
}

/** Finds the keys that an Ignition config in `userData` installs. Keys are not attributed to individual users. */
export function findIgnitionLogins(configuration: Configuration, userData: Value): IgnitionLogins | undefined {
  const text = findConfigText(configuration, userData);
  if (text === undefined) return undefined;
  const isExternal = EXTERNAL_CONFIG.test(text) || text.startsWith(UNKNOWN_PLACEHOLDER);
  if (!isExternal && !AUTHORIZED_KEYS.test(text)) return undefined;
  const fingerprints = listKeyFingerprints(text.replace(/["']/g, '\n'));
  const isPartial = isExternal || fingerprints.length === 0 || text.includes(UNKNOWN_PLACEHOLDER);
  return {
    names: [...new Set(text.matchAll(NAME_FIELD).map(([, name = '']) => name))],
    keys: { fingerprints, isPartial, invalidKeys: [] },
  };
}
