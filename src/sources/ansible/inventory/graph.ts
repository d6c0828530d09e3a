import type { Missing } from '../../../model/fact.ts';
import type { SettingOrigin } from '../../../model/setting-origin.ts';
import type { DataEntry, DataMap } from '../data.ts';

export const MAX_HOSTS = 100_000;
/** Bounds the host and group entries that ranges and YAML aliases can produce. */
const MAX_ENTRIES = 1_000_000;
const MAX_GROUP_DEPTH = 100;

/** A syntax error, at which Ansible stops reading a source. */
export class InventorySyntaxError extends Error {
  origin: SettingOrigin;

  constructor(reason: string, origin: SettingOrigin) {
    super(reason);
    this.origin = origin;
  }
}

/** The inventory exceeds a limit of sshwhy. The message completes "the inventory has …". */
export class InventoryLimitError extends Error {}

export interface Group {
  name: string;
  variables: DataMap;
  hosts: Set<Host>;
  children: Set<Group>;
  parents: Set<Group>;
  /** The longest path from `all`. */
  depth: number;
  priority: number;
}

export interface Host {
  name: string;
  origin: SettingOrigin;
  /** The absolute path of the source that first lists the host. */
  sourcePath: string | undefined;
  /** Weakest first. The hosts of a range share one map. */
  variables: (DataMap | Missing)[];
  groups: Set<Group>;
}

export class Inventory {
  readonly hosts: Map<string, Host> = new Map();
  readonly groups: Map<string, Group> = new Map();
  readonly all: Group = this.addGroup('all');
  readonly ungrouped: Group = this.addGroup('ungrouped');
  /** The source that is being parsed. */
  sourcePath: string | undefined;
  #entryCount = 0;

  constructor() {
    this.addChild(this.all, this.ungrouped);
  }

  countEntry(): void {
    if (++this.#entryCount > MAX_ENTRIES) throw new InventoryLimitError(`more than ${MAX_ENTRIES} entries`);
  }

  addGroup(name: string): Group {
    return this.groups.getOrInsertComputed(name, () => ({
      name,
      variables: new Map(),
      hosts: new Set(),
      children: new Set(),
      parents: new Set(),
      depth: 0,
      priority: 1,
    }));
  }

  addChild(parent: Group, child: Group): void {
    this.countEntry();
    parent.children.add(child);
    child.parents.add(parent);
  }

  /** Adds a host to `group`. As in Ansible, `port` applies only when the host is new. */
  addHost(name: string, group: Group, origin: SettingOrigin, port?: number): Host {
    this.countEntry();
    const host = this.hosts.getOrInsertComputed(name, () => {
      if (this.hosts.size >= MAX_HOSTS) throw new InventoryLimitError(`more than ${MAX_HOSTS} hosts`);
      const variables = port ? [new Map([['ansible_port', { value: port, origin }]])] : [];
      return { name, origin, sourcePath: this.sourcePath, variables, groups: new Set() };
    });
    host.groups.add(group);
    group.hosts.add(host);
    return host;
  }

  setGroupVariable(group: Group, name: string, entry: DataEntry): void {
    this.countEntry();
    if (name === 'ansible_group_priority') group.priority = Number(entry.value) || 0;
    else group.variables.set(name, entry);
  }

  /** Completes `all` and `ungrouped`, and computes each group's depth. Call it after the last source. */
  reconcile(): void {
    for (const group of this.groups.values())
      if (group !== this.all && group.parents.size === 0) {
        this.all.children.add(group);
        group.parents.add(this.all);
      }
    for (const host of this.hosts.values()) {
      if (host.groups.values().some((group) => group !== this.all && group !== this.ungrouped)) {
        host.groups.delete(this.ungrouped);
        this.ungrouped.hosts.delete(host);
      } else {
        host.groups.add(this.ungrouped);
        this.ungrouped.hosts.add(host);
      }
    }
    const visitedParentCounts = new Map<Group, number>();
    const sortedGroups = this.all.parents.size === 0 ? [this.all] : [];
    for (const group of sortedGroups)
      for (const child of group.children) {
        child.depth = Math.max(child.depth, group.depth + 1);
        if (child.depth > MAX_GROUP_DEPTH) throw new InventoryLimitError(`more than ${MAX_GROUP_DEPTH} group levels`);
        const count = (visitedParentCounts.get(child) ?? 0) + 1;
        visitedParentCounts.set(child, count);
        if (count === child.parents.size) sortedGroups.push(child);
      }
    if (sortedGroups.length < this.groups.size) throw new InventoryLimitError('a group that contains itself');
  }
}

/** Lists the hosts of `groups` and their descendants, breadth first. */
export function listGroupHosts(groups: Group[]): Host[] {
  const hosts = new Set<Host>();
  const visited = new Set<Group>();
  for (const root of groups) {
    const queue = [root];
    for (const group of queue) {
      if (visited.has(group)) continue;
      visited.add(group);
      for (const host of group.hosts) hosts.add(host);
      for (const child of group.children) queue.push(child);
    }
  }
  return [...hosts];
}

/** Lists the groups of `host` and their ancestors except `all`, weakest first: by depth, priority and name. */
export function listHostGroups(host: Host): Group[] {
  const groups = new Set(host.groups);
  for (const group of groups) for (const parent of group.parents) groups.add(parent);
  return [...groups]
    .filter(({ name }) => name !== 'all')
    .sort(
      (left, right) => left.depth - right.depth || left.priority - right.priority || (left.name < right.name ? -1 : 1),
    );
}
