import { createMissingFact, type Fact, isMissing, type Missing } from '../../../model/fact.ts';
import type { AbsentResource } from '../../../model/iac.ts';
import { createEmptyNetwork, type Network, type ResourceId, type ResourceTable } from '../../../model/network.ts';
import { memoizeByObject } from '../../../util/collections.ts';
import type { ResourceInstance } from '../configuration.ts';
import type { IdResolver } from './id-resolver.ts';
import type { LinkIndex, ResourceLink } from './link-index.ts';
import type { MutationKind, UnmodeledMutator } from './unmodeled-mutators.ts';

type NetworkPart = AbsentResource['layer'];
type VpcResource = { id: ResourceId; vpcId: Fact<ResourceId | null> };

/** Identifies when a provisioner runs: on creation or destruction of `resource`. */
export interface ProvisionerEvent {
  resource: ResourceInstance;
  when: 'create' | 'destroy';
}

/** An item, and the builder that recorded the side effects of building it. */
type SharedItem = { item: unknown; builder: NetworkBuilder };

const getSharedItems = memoizeByObject((_: LinkIndex) => new Map<string, SharedItem>());

/** Returns the address of the block that declares `resource`, which has no instance keys. */
function getBlockAddress({ module, mode, type, name }: ResourceInstance): string {
  const names = [mode, type, name];
  for (let current = module; current.parent; current = current.parent) names.push(current.call?.labels[0] ?? '');
  return names.join('.');
}

/**
 * Builds a network incrementally, with only the requested resources. The network reflects the time of
 * `provisionerEvent`, or the end of the apply if that is absent.
 */
export class NetworkBuilder {
  readonly network = createEmptyNetwork();
  readonly absentResources = new Map<ResourceId, AbsentResource>();
  /** True if a resource that affects the final network has not been applied yet. */
  hasPendingChanges = false;
  /** True if the network depends on which instance of its block `provisionerEvent.resource` is. */
  private isInstanceSpecific = false;
  readonly ids: IdResolver;
  readonly links: LinkIndex;
  readonly provisionerEvent?: ProvisionerEvent;

  constructor(ids: IdResolver, links: LinkIndex, provisionerEvent?: ProvisionerEvent) {
    this.ids = ids;
    this.links = links;
    this.provisionerEvent = provisionerEvent;
  }

  /** Returns item `id` of `table`, calling `build` to add it on first use. */
  include<T>(table: ResourceTable<T>, id: ResourceId, build: () => T): T {
    if (!Object.hasOwn(table.items, id)) table.items[id] = build();
    return table.items[id] as T;
  }

  /**
   * Like `include`, but builds the item once for all instances of the provisioner's block, since Terraform orders blocks
   * rather than instances. `build` must use the builder that it receives, and may depend only on the block of `referrer`.
   */
  includeShared<T>(
    table: ResourceTable<T>,
    id: ResourceId,
    referrer: ResourceInstance,
    build: (builder: NetworkBuilder) => T,
  ): T {
    const { provisionerEvent } = this;
    // The worst-case order of a destroy changes between builds.
    if (provisionerEvent?.when !== 'create') return this.include(table, id, () => build(this));
    return this.include(table, id, () => {
      const sharedItems = getSharedItems(this.links);
      const key = `${getBlockAddress(provisionerEvent.resource)} ${getBlockAddress(referrer)} ${id}`;
      const { item, builder } = sharedItems.getOrInsertComputed(key, () => {
        const itemBuilder = new NetworkBuilder(this.ids, this.links, provisionerEvent);
        return { item: build(itemBuilder), builder: itemBuilder };
      });
      if (builder.isInstanceSpecific) sharedItems.delete(key);
      this.mergeBuilder(builder);
      return item as T;
    });
  }

  /** Checks whether `resource` exists at the time of `provisionerEvent`, and records it as absent otherwise. */
  isPresent(resource: ResourceInstance, layer: NetworkPart): boolean {
    const { provisionerEvent } = this;
    // Destroying an `aws_default_*` resource changes nothing in AWS.
    if (!provisionerEvent || (provisionerEvent.when === 'destroy' && resource.type.startsWith('aws_default_')))
      return true;
    const { configuration } = this.ids;
    const { address, location } = resource;
    if (configuration.dependsOn(resource, provisionerEvent.resource)) {
      this.absentResources.set(address, { address, location, layer });
      return false;
    }
    return true;
  }

  /**
   * Checks whether `resource` has been applied. Use this for a resource whose effect persists after it is destroyed.
   */
  isApplied(resource: ResourceInstance): boolean {
    const { provisionerEvent } = this;
    const isLater =
      provisionerEvent?.when === 'create' && this.ids.configuration.dependsOn(resource, provisionerEvent.resource);
    this.hasPendingChanges ||= isLater;
    return !isLater;
  }

  /** Lists the links to `owner` whose resources exist at the time of `provisionerEvent`. */
  listPresentLinks(owner: Fact<ResourceId>, type: string, argument: string, part: NetworkPart): ResourceLink[] {
    if (isMissing(owner)) return [];
    return this.links.listLinks(owner, type, argument).filter(({ resource }) => this.isPresent(resource, part));
  }

  /**
   * Returns the ID that `readId` yields for all definite `links`: missing if they conflict, `undefined` without links.
   */
  resolveUniqueLink(
    links: ResourceLink[],
    readId: (resource: ResourceInstance) => Fact<ResourceId>,
  ): Fact<ResourceId> | undefined {
    const definiteLinks = links.filter(({ uncertainty }) => !uncertainty);
    const [firstId, ...otherIds] = definiteLinks.map(({ resource }) => readId(resource));
    if (firstId === undefined) return links[0]?.uncertainty;
    if (otherIds.every((otherId) => otherId === firstId)) return firstId;
    return createMissingFact(
      `${definiteLinks[0]?.resource.address} and ${definiteLinks[1]?.resource.address} conflict`,
    );
  }

  /** Resolves the ID in the required argument `name` of `resource`. */
  resolveRequiredId(resource: ResourceInstance, name: string): Fact<ResourceId> {
    return this.ids.resolveArgument(resource, name) ?? createMissingFact(`${resource.address} has no ${name}`);
  }

  /**
   * Returns why resource `id` may have changes of `kind` that the configuration does not show. A mutator that may only
   * be using the network counts only if it also receives all `relatedIds`, as a module that creates a subnet's route
   * table would.
   */
  findMutatorUncertainty(kind: MutationKind, id: ResourceId, ...relatedIds: Fact<ResourceId>[]): Missing | undefined {
    const mutator = this.links
      .listMutators(id)
      .find(
        (candidate) =>
          (candidate.mutationKinds?.includes(kind) ?? !kind.startsWith('remove-')) &&
          (candidate.modifiesNetwork || relatedIds.every((relatedId) => this.receivesId(candidate, relatedId))) &&
          this.hasMutatorRun(candidate),
      );
    return mutator && createMissingFact(`${mutator.address} receives ${id} and may modify it, but ${mutator.reason}`);
  }

  /** Returns a missing reason if two resources are in different VPCs, because AWS rejects such an association. */
  findVpcMismatch(left: VpcResource, right: VpcResource): Missing | undefined {
    const isMismatch = left.vpcId && right.vpcId && this.ids.areDifferentVpcs(left.vpcId, right.vpcId);
    return isMismatch
      ? createMissingFact(`AWS cannot associate ${left.id} with ${right.id}: they are in different VPCs`)
      : undefined;
  }

  private mergeBuilder({ network, absentResources, hasPendingChanges }: NetworkBuilder): void {
    for (const [name, { items }] of Object.entries<ResourceTable<unknown>>({ ...network })) {
      const table: ResourceTable<unknown> = this.network[name as keyof Network];
      for (const [id, item] of Object.entries(items)) this.include(table, id, () => item);
    }
    for (const [address, absentResource] of absentResources) this.absentResources.set(address, absentResource);
    this.hasPendingChanges ||= hasPendingChanges;
  }

  private hasMutatorRun(mutator: UnmodeledMutator): boolean {
    if (mutator.resource) return this.isApplied(mutator.resource);
    this.isInstanceSpecific = true;
    const resourceAddress = this.provisionerEvent?.resource.address;
    const isLater =
      !!resourceAddress &&
      [resourceAddress, `${resourceAddress}.primary_network_interface_id`].some((id) => this.receivesId(mutator, id));
    this.hasPendingChanges ||= isLater;
    return !isLater;
  }

  private receivesId(mutator: UnmodeledMutator, id: Fact<ResourceId>): boolean {
    return isMissing(id) || this.links.listMutators(id).includes(mutator);
  }
}
