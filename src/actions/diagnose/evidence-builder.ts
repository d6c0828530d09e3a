import type { AlternativePaths } from '../../model/alternative-paths.ts';
import type { Evidence, Target } from '../../model/evidence.ts';
import { isMissing } from '../../model/fact.ts';
import type { Instance } from '../../model/instance.ts';
import type { ResourceTable } from '../../model/network.ts';
import { createEmptyNetwork, type Network } from '../../model/network.ts';
import { addInterconnects, mergeNetworks } from './networks.ts';

/** If one of these tables is incomplete, its missing reason explains an endpoint's absent security group or subnet. */
const ENDPOINT_DEPENDENCY_TABLES = ['securityGroups', 'subnets'];

/** Merges the collected access paths into `network`. Items that `network` already contains take precedence. */
function addAccessPaths(
  network: Network,
  { instanceId, network: accessPathNetwork, agent }: AlternativePaths,
): Network {
  const hasEndpoint = Object.keys(accessPathNetwork.connectEndpoints.items).length > 0;
  const tables = Object.entries<ResourceTable<unknown>>({ ...network }).map(([name, table]) => {
    const { items, missingReason } = accessPathNetwork[name as keyof Network];
    const reason =
      table.missingReason ?? (hasEndpoint && ENDPOINT_DEPENDENCY_TABLES.includes(name) ? missingReason : undefined);
    return [name, { items: { ...items, ...table.items }, ...(reason && { missingReason: reason }) }];
  });
  const mergedNetwork: Network = {
    ...Object.fromEntries(tables),
    connectEndpoints: accessPathNetwork.connectEndpoints,
  };
  const instance = mergedNetwork.instances.items[instanceId];
  if (instance && agent !== undefined)
    mergedNetwork.instances.items[instanceId] = { ...instance, systemsManager: agent };
  return mergedNetwork;
}

export function isPending(fact: unknown): boolean {
  return isMissing(fact) && fact.pending === true;
}

/** Accumulates the evidence about one hop, and combines it with the evidence about the preceding hops. */
export class EvidenceBuilder {
  target: Target;
  /** The jump host through which this hop is reached. */
  previousHop: EvidenceBuilder | undefined;
  private hopNetwork: Network = createEmptyNetwork();
  private sourceNetwork: { network: Network; region: string } | undefined;
  private interconnects: Network | undefined;
  private instanceFacts: Partial<Instance> | undefined;
  private accessPaths: AlternativePaths | undefined;
  private readonly listeners = new Set<() => void>();

  constructor(target: Target) {
    this.target = target;
  }

  get depth(): number {
    return this.previousHop ? this.previousHop.depth + 1 : 0;
  }

  /** The region of the instance that connects to this hop. */
  get sourceRegion(): string | undefined {
    return this.previousHop?.target.scope?.region.value ?? this.sourceNetwork?.region;
  }

  private get pathNetwork(): Network {
    const upstreamNetwork = this.previousHop?.network ?? this.sourceNetwork?.network;
    const endpointNetworks = upstreamNetwork ? mergeNetworks(upstreamNetwork, this.hopNetwork) : this.hopNetwork;
    return this.interconnects ? addInterconnects(endpointNetworks, this.interconnects) : endpointNetworks;
  }

  get network(): Network {
    const network = this.accessPaths ? addAccessPaths(this.pathNetwork, this.accessPaths) : this.pathNetwork;
    const { id } = this.target;
    const instance = this.instanceFacts && network.instances.items[id];
    if (!instance) return network;
    const items = { ...network.instances.items, [id]: { ...instance, ...this.instanceFacts } };
    return { ...network, instances: { ...network.instances, items } };
  }

  get evidence(): Evidence {
    return { collectedAt: Date.now(), network: this.network, targets: this.listTargets([]) };
  }

  /**
   * Lists the targets of all hops. A jump host with the same name as a later hop gets its port, or else its hop number,
   * appended.
   */
  private listTargets(laterTargets: Target[]): Target[] {
    const { id: name, port } = this.target;
    const names = [name, `${name}:${port.value}`];
    const id =
      names.find((candidate) => laterTargets.every((target) => target.id !== candidate)) ??
      `${name} (hop ${this.depth + 1})`;
    const [next, ...rest] = laterTargets;
    const targets = [{ ...this.target, id }, ...(next ? [{ ...next, via: id }] : []), ...rest];
    return this.previousHop ? this.previousHop.listTargets(targets) : targets;
  }

  setPreviousHop(previousHop: EvidenceBuilder): void {
    this.previousHop = previousHop;
    previousHop.subscribe(() => this.update({}));
  }

  update(facts: Partial<Target>, network: Network = this.hopNetwork): void {
    this.target = { ...this.target, ...facts };
    this.hopNetwork = network;
    for (const listener of this.listeners) listener();
  }

  /** Stores `facts` separately from the network, which later AWS responses replace. */
  updateInstance(facts: Partial<Instance>): void {
    this.instanceFacts = { ...this.instanceFacts, ...facts };
    this.update({});
  }

  setAccessPaths(accessPaths: AlternativePaths): void {
    this.accessPaths = accessPaths;
    const { jumpCandidates } = accessPaths;
    this.update(jumpCandidates.length > 0 ? { jumpCandidates } : {});
  }

  setSourceNetwork(network: Network, region: string): void {
    this.sourceNetwork = { network, region };
    this.update({});
  }

  setInterconnects(interconnects: Network): void {
    this.interconnects = interconnects;
    this.update({});
  }

  subscribe(listener: () => void): void {
    this.listeners.add(listener);
  }

  /** Resolves once it is known whether the hop is an instance. */
  waitUntilIdentified(): Promise<Target> {
    return this.waitUntil(({ target }) => (isPending(target.instanceId) ? undefined : target));
  }

  /** Calls `selector` now and after each update, and resolves with its first result that is not `undefined`. */
  waitUntil<T>(selector: (builder: EvidenceBuilder) => T | undefined): Promise<T> {
    return new Promise((resolve) => {
      const checkCondition = (): void => {
        const result = selector(this);
        if (result === undefined) return;
        this.listeners.delete(checkCondition);
        resolve(result);
      };
      this.subscribe(checkCondition);
      checkCondition();
    });
  }
}
