import { isMissing } from '../../../model/fact.ts';
import type { SettingOrigin } from '../../../model/setting-origin.ts';
import { memoizeByObject } from '../../../util/collections.ts';
import { type Data, type DataEntry, type DataMap, getField, toList } from '../data.ts';
import { type Group, type Inventory, InventorySyntaxError } from './graph.ts';
import { expandHostPattern } from './host-names.ts';

function toSection(key: string, { value, origin }: DataEntry): DataMap {
  if (value instanceof Map) return value;
  if (value === null) return new Map();
  if (typeof value === 'string') return new Map([[value, { value: null, origin }]]);
  throw new InventorySyntaxError(`"${key}" must be a mapping`, origin);
}

/** Memoized, since aliases can repeat one large mapping many times. */
const listSections = memoizeByObject((content: DataMap) =>
  [...content]
    .filter(([key]) => ['vars', 'children', 'hosts'].includes(key))
    .map(([key, entry]) => [key, toSection(key, entry)] as const),
);

function parseYamlGroup(inventory: Inventory, name: string, content: Data): Group | undefined {
  if (content !== null && !(content instanceof Map)) return undefined;
  const group = inventory.addGroup(name);
  for (const [key, section] of content ? listSections(content) : [])
    for (const [entryName, entry] of section) {
      const { value, origin } = entry;
      if (key === 'vars') inventory.setGroupVariable(group, entryName, entry);
      else if (key === 'children') {
        const child = parseYamlGroup(inventory, entryName, value) ?? inventory.groups.get(entryName);
        if (!child) throw new InventorySyntaxError(`group ${entryName} must be a mapping`, origin);
        inventory.addChild(group, child);
      } else {
        if (value && !(value instanceof Map) && !isMissing(value))
          throw new InventorySyntaxError('the variables of a host must be a mapping', origin);
        const { names, port } = expandHostPattern(entryName, origin);
        if (names.length === 0) inventory.countEntry();
        for (const hostName of names) {
          const host = inventory.addHost(hostName, group, origin, port);
          if (value instanceof Map || isMissing(value)) host.variables.push(value);
        }
      }
    }
  return group;
}

export function parseYamlInventory(inventory: Inventory, document: DataMap): void {
  for (const [name, { value }] of document) parseYamlGroup(inventory, name, value);
}

/** Checks whether `document` is the output of `ansible-inventory --list` or of an inventory script. */
export function isInventoryListing(document: DataMap): boolean {
  return getField(getField(document, '_meta'), 'hostvars') instanceof Map;
}

export function parseInventoryListing(inventory: Inventory, document: DataMap): void {
  const hostVariables = getField(getField(document, '_meta'), 'hostvars') as DataMap;
  const addHost = (name: string, group: Group, origin: SettingOrigin): void => {
    const entry = hostVariables.get(name);
    const host = inventory.addHost(name, group, entry?.origin ?? origin);
    if (entry?.value instanceof Map && host.variables.at(-1) !== entry.value) host.variables.push(entry.value);
  };
  for (const [name, { value, origin }] of document) {
    if (name === '_meta') continue;
    const group = inventory.addGroup(name);
    for (const host of toList(Array.isArray(value) ? value : getField(value, 'hosts')))
      if (typeof host === 'string') addHost(host, group, origin);
    for (const child of toList(getField(value, 'children')))
      if (typeof child === 'string') inventory.addChild(group, inventory.addGroup(child));
    const variables = getField(value, 'vars');
    if (variables instanceof Map) for (const [key, entry] of variables) inventory.setGroupVariable(group, key, entry);
  }
}
