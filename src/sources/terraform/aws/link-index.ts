import { createMissingFact, isMissing, type Missing } from '../../../model/fact.ts';
import type { ResourceId } from '../../../model/network.ts';
import { UnknownCollection } from '../../../parsers/hcl/eval/access.ts';
import { Unknown } from '../../../parsers/hcl/values/value.ts';
import type { ResourceInstance } from '../configuration.ts';
import { findExistenceUncertainty, getNestedArgument, listSetElements } from './arguments.ts';
import { type IdResolver, isAwsAssignedId } from './id-resolver.ts';
import { indexUnmodeledMutators, type UnmodeledMutator } from './unmodeled-mutators.ts';

/** A rule, route, association or attachment that references another resource, its owner. */
export interface ResourceLink {
  resource: ResourceInstance;
  /** Why the resource may not exist, or may reference a different owner. */
  uncertainty?: Missing;
}

interface ArgumentIndex {
  /** `uncertain` is the unknown instance count of the resource, or the unknown length of its list of owners. */
  byOwner: Map<ResourceId, { resource: ResourceInstance; uncertain?: Unknown }[]>;
  /** Links whose owner is unknown. */
  unresolvedLinks: Required<ResourceLink>[];
  /** Links whose owner already exists but has an unknown ID. */
  externalLinks: Required<ResourceLink>[];
}

/** Finds the resources that reference an ID. Each pair of resource type and argument is indexed on first use. */
export class LinkIndex {
  private readonly ids: IdResolver;
  private readonly indexes = new Map<string, ArgumentIndex>();
  private mutatorsById?: Map<ResourceId, UnmodeledMutator[]>;

  constructor(ids: IdResolver) {
    this.ids = ids;
  }

  /** Lists the resources of `type` whose `argument` (`name` or `block.name`) references, or may reference, `owner`. */
  listLinks(owner: ResourceId, type: string, argument: string): ResourceLink[] {
    const { ids } = this;
    const { byOwner, unresolvedLinks, externalLinks } = this.indexes.getOrInsertComputed(`${type}.${argument}`, () =>
      this.buildIndex(type, argument),
    );
    const links = (byOwner.get(owner) ?? []).map(({ resource, uncertain }): ResourceLink => {
      const uncertainty = findExistenceUncertainty(
        { address: resource.address, uncertainty: uncertain },
        ids.findCreator(owner),
      );
      return uncertainty ? { resource, uncertainty } : { resource };
    });
    if (unresolvedLinks.length + externalLinks.length === 0) return links;
    // Only resources that depend on a new resource can receive its ID.
    const creator = ids.findCreator(owner);
    const isNew = creator && creator.getAttribute('id') instanceof Unknown;
    if (isNew)
      return [...links, ...unresolvedLinks.filter(({ resource }) => ids.configuration.dependsOn(resource, creator))];
    return [...links, ...unresolvedLinks, ...(creator || isAwsAssignedId(owner) ? externalLinks : [])];
  }

  /** Lists the mutators that receive `id` and may modify that resource in a way that is not modeled. */
  listMutators(id: ResourceId): UnmodeledMutator[] {
    this.mutatorsById ??= indexUnmodeledMutators(this.ids);
    return this.mutatorsById.get(id) ?? [];
  }

  private buildIndex(type: string, argument: string): ArgumentIndex {
    const index: ArgumentIndex = { byOwner: new Map(), unresolvedLinks: [], externalLinks: [] };
    for (const resource of this.ids.configuration.listResources(type)) {
      const [name = '', nestedName] = argument.split('.');
      for (const value of listSetElements(
        nestedName ? getNestedArgument(resource, name, nestedName) : resource.get(name),
      )) {
        const unknownCollection =
          value instanceof UnknownCollection && value.size && !resource.uncertainty ? value : undefined;
        const owner = this.ids.resolve(unknownCollection ? unknownCollection.element : value, resource);
        const buildUncertainLink = ({ missing: reason, input }: Missing): Required<ResourceLink> => ({
          resource,
          uncertainty: createMissingFact(`the ${argument} of ${resource.address} is unknown: ${reason}`, input),
        });
        if (isMissing(owner)) {
          index.unresolvedLinks.push(buildUncertainLink(owner));
          continue;
        }
        index.byOwner
          .getOrInsert(owner, [])
          .push({ resource, uncertain: unknownCollection?.size ?? resource.uncertainty });
        if (value instanceof Unknown && /(^|\.)data\./.test(owner))
          index.externalLinks.push(buildUncertainLink(value.toMissingFact()));
      }
    }
    return index;
  }
}
