import { isMissing } from '../../../model/fact.ts';
import { DistinctElement } from '../../../parsers/hcl/eval/candidates.ts';
import { getValueIdentity } from '../../../parsers/hcl/values/operations.ts';
import { SetValue, Unknown, type Value } from '../../../parsers/hcl/values/value.ts';
import { memoizeByObject } from '../../../util/collections.ts';
import { toBooleanFact } from '../aws/arguments.ts';
import { findScopeDifference } from '../aws/provider-scope.ts';
import {
  type AttributeSupplier,
  type Configuration,
  findReferencedResource,
  type ResourceInstance,
} from '../configuration.ts';
import { hasResourceBlock, listModules } from '../module.ts';
import { DATA_SOURCES } from './data-sources.ts';
import {
  findNewResourceById,
  ID_FILTERS,
  listSymbolicFilters,
  matchFilters,
  readFilteredValue,
  type SymbolicFilter,
} from './managed-filters.ts';
import type { DataSourceSchema } from './query.ts';

/** By the type of a data source that returns a list, the resource type that it lists. */
const LISTED_TYPES = new Map([
  ['aws_subnets', 'aws_subnet'],
  ['aws_subnet_ids', 'aws_subnet'],
  ['aws_security_groups', 'aws_security_group'],
  ['aws_route_tables', 'aws_route_table'],
  ['aws_instances', 'aws_instance'],
]);

/** The data sources that are resolved here, but not looked up in AWS. */
const LIST_SCHEMAS: Record<string, DataSourceSchema> = {
  aws_route_tables: { filters: { vpc_id: 'vpc-id' } },
  aws_instances: { filters: { instance_state_names: 'instance-state-name' }, tagsArgument: 'instance_tags' },
};

/** By resource type, the other types that can create such a resource. */
const INDIRECT_CREATORS: Record<string, RegExp> = {
  aws_subnet: /^(aws_cloudformation_stack|awscc_\w+)$/,
  aws_route_table: /^(aws_(cloudformation_stack|default_route_table)|awscc_\w+)$/,
  aws_security_group: /^(aws_(cloudformation_stack|default_security_group|(eks|emr|elastic|directory)_\w+)|awscc_\w+)$/,
  aws_instance:
    /^(aws_(ec2_(fleet|instance_state)|cloudformation_stack|(autoscaling|spot|eks|emr|batch|elastic)_\w+)|awscc_\w+)$/,
};

/** By attribute of a list data source, the attribute of each listed resource. */
const LIST_ATTRIBUTES = new Map([
  ['ids', 'id'],
  ['private_ips', 'private_ip'],
  ['public_ips', 'public_ip'],
]);

/** The data source attributes that the managed resource names differently, by `TYPE.ATTRIBUTE`. */
const ATTRIBUTE_ALIASES = new Map([
  ['aws_instance.instance_id', 'id'],
  ['aws_route_table.route_table_id', 'id'],
  ['aws_internet_gateway.internet_gateway_id', 'id'],
  ['aws_key_pair.id', 'key_pair_id'],
]);

const hasTagResource = memoizeByObject(({ root }: Configuration): boolean =>
  hasResourceBlock(root.module, ({ labels }) => labels[0] === 'aws_ec2_tag'),
);

function listDataSourceFilters(dataSource: ResourceInstance): SymbolicFilter[] | undefined {
  const schema = DATA_SOURCES[dataSource.type] ?? LIST_SCHEMAS[dataSource.type];
  return schema && listSymbolicFilters(dataSource, schema);
}

/** Resolves data sources to the resources of the same configuration that they read. */
class ManagedResourceResolver {
  private readonly configuration: Configuration;
  private readonly matchesByDataSource = new Map<ResourceInstance, ResourceInstance[] | undefined>();
  private readonly associationIndexes = new Map<ResourceInstance[], Map<string, ResourceInstance[]>>();
  private readonly literalIndexes = new Map<ResourceInstance[], Map<string, Map<unknown, ResourceInstance[]>>>();
  private readonly isCompleteByType = new Map<string, boolean>();

  constructor(configuration: Configuration) {
    this.configuration = configuration;
  }

  supplyAttribute(dataSource: ResourceInstance, name: string): Value | undefined {
    const { type } = dataSource;
    const matches = this.matchesByDataSource.getOrInsertComputed(dataSource, () => this.findMatches(dataSource));
    if (!matches) return name === 'ids' ? this.describeUnorderedRead(dataSource) : undefined;
    if (!LISTED_TYPES.has(type))
      return matches[0] && this.readAttribute(dataSource, matches[0], ATTRIBUTE_ALIASES.get(`${type}.${name}`) ?? name);
    const attribute = LIST_ATTRIBUTES.get(name);
    // `public_ips` omits the instances that have none.
    const hasOmissions = (): boolean => matches.length > 1 && !matches.every((match) => this.hasLaunchPublicIp(match));
    if (!attribute || (attribute === 'public_ip' && hasOmissions())) return undefined;
    const values = matches.map((resource) => this.readAttribute(dataSource, resource, attribute));
    if (!values.every((value) => value !== undefined)) return undefined;
    if (values.length === 1) return values;
    // AWS returns the resources in no defined order, but a set of known values would be sorted.
    if (!values.every((value) => value instanceof Unknown)) return undefined;
    return new SetValue(values.map((value) => new DistinctElement(value, { reference: value.reference })));
  }

  /** Returns the `ids` of a list that Terraform may read before one of its members exists, which no lookup can supply. */
  private describeUnorderedRead(dataSource: ResourceInstance): Unknown | undefined {
    const { address } = dataSource;
    const type = LISTED_TYPES.get(dataSource.type);
    const filters = type && listDataSourceFilters(dataSource);
    if (!filters || !this.isInNewNetwork(filters)) return undefined;
    const member = this.listResources(dataSource, type, 'unordered').find((resource) =>
      matchFilters(this.configuration, resource, filters),
    );
    const reason = `Terraform may read ${address} before it creates ${member?.address} (order them with depends_on)`;
    return member && new Unknown(reason, { reference: { address, attribute: 'ids' } });
  }

  private hasLaunchPublicIp(instance: ResourceInstance): boolean {
    const subnet = findReferencedResource(this.configuration, instance.get('subnet_id'));
    const setting = instance.get('associate_public_ip_address') ?? subnet?.get('map_public_ip_on_launch') ?? null;
    return toBooleanFact(setting) === true;
  }

  /** Omits the `resources` that a filter on one literal excludes, with an index shared by all instances of a block. */
  private narrowByLiteral(resources: ResourceInstance[], filters: SymbolicFilter[]): ResourceInstance[] {
    const filter = filters.find(
      ({ values: [value, otherValue] }) =>
        typeof value === 'string' && !/[*?\\]/.test(value) && otherValue === undefined,
    );
    if (!filter) return resources;
    const index = this.literalIndexes.getOrInsert(resources, new Map()).getOrInsertComputed(filter.name, (name) =>
      Map.groupBy(resources, (resource) => {
        const value = readFilteredValue(this.configuration, resource, name);
        return value === null || typeof value === 'string' ? value : undefined;
      }),
    );
    return [...(index.get(filter.values[0]) ?? []), ...(index.get(undefined) ?? [])];
  }

  private isInNewNetwork(filters: SymbolicFilter[]): boolean {
    return filters.some(
      ({ name, values }) =>
        /^(vpc|subnet)-id$/.test(name) && values.every((value) => findNewResourceById(this.configuration, value)),
    );
  }

  private listResources(dataSource: ResourceInstance, type: string, order: 'before' | 'unordered'): ResourceInstance[] {
    return this.configuration.listOrderedResources?.(dataSource, type, order) ?? [];
  }

  /** Reads attribute `name` of `resource`. An Elastic IP that is already associated replaces an instance's public IP. */
  private readAttribute(dataSource: ResourceInstance, resource: ResourceInstance, name: string): Value | undefined {
    if (resource.type !== 'aws_instance' || !/^public_(ip|dns)$/.test(name)) return resource.getAttribute(name);
    if (this.listAssociations(dataSource, resource, 'unordered').length > 0) return undefined;
    const [association, secondAssociation] = this.listAssociations(dataSource, resource, 'before');
    if (!association) return resource.getAttribute(name);
    return secondAssociation || association.uncertainty ? undefined : association.getAttribute(name);
  }

  /** Lists the resources in `order` that associate an Elastic IP with `instance` or with its primary interface. */
  private listAssociations(
    dataSource: ResourceInstance,
    instance: ResourceInstance,
    order: 'before' | 'unordered',
  ): ResourceInstance[] {
    const interfaceIds = ['network_interface', 'primary_network_interface']
      .flatMap((type) => instance.listBlocks(type))
      .flatMap((block) => (block instanceof Unknown || Number(block.get('device_index')) ? [] : [block]))
      .map((block) => block.get('network_interface_id'));
    const ownerIds = [instance.getAttribute('id'), instance.getAttribute('primary_network_interface_id')];
    const getOwnerKey = (association: ResourceInstance): string =>
      getValueIdentity(
        ['instance', 'instance_id', 'network_interface', 'network_interface_id']
          .map((argument) => association.get(argument))
          .find((value) => value !== null) ?? null,
      );
    return ['aws_eip', 'aws_eip_association'].flatMap((type) => {
      const index = this.associationIndexes.getOrInsertComputed(this.listResources(dataSource, type, order), (list) =>
        Map.groupBy(list, getOwnerKey),
      );
      return [...ownerIds, ...interfaceIds].flatMap((id) => index.get(getValueIdentity(id)) ?? []);
    });
  }

  private findMatches(dataSource: ResourceInstance): ResourceInstance[] | undefined {
    const listedType = LISTED_TYPES.get(dataSource.type);
    const type = listedType ?? dataSource.type;
    const predecessors = this.listResources(dataSource, type, 'before');
    const filters = predecessors.length > 0 ? listDataSourceFilters(dataSource) : undefined;
    if (!filters) return undefined;
    const isVisible = (resource: ResourceInstance): boolean => !findScopeDifference(dataSource, resource);
    const identified = this.findByIds(type, filters);
    const resources = identified ?? this.narrowByLiteral(predecessors, filters);
    // A data source for one resource fails if a second one matches, so it never returns a different resource.
    if (!listedType) {
      const matches = resources.filter(
        (resource) => matchFilters(this.configuration, resource, filters) && isVisible(resource),
      );
      return matches.length === 1 && (identified || !matches[0]?.uncertainty) ? matches : undefined;
    }
    if (!identified && !this.isLimitedToConfiguration(dataSource, type, filters)) return undefined;
    const matches: ResourceInstance[] = [];
    for (const resource of resources) {
      const isMatch = matchFilters(this.configuration, resource, filters);
      if (isMatch === false) continue;
      if (!isMatch || resource.uncertainty || !isVisible(resource)) return undefined;
      matches.push(resource);
    }
    return matches.length > 0 ? matches : undefined;
  }

  /** Finds the managed resources of `type` whose IDs `filters` refer to, if they have such a filter. */
  private findByIds(type: string, filters: SymbolicFilter[]): ResourceInstance[] | undefined {
    const resources = filters
      .find(({ name }) => name === ID_FILTERS[type]?.name)
      ?.values.map((value) => findReferencedResource(this.configuration, value));
    const isManaged = (resource: ResourceInstance | undefined): resource is ResourceInstance =>
      resource?.mode === 'managed' && resource.type === type;
    return resources?.every(isManaged) ? [...new Set(resources)] : undefined;
  }

  /** Checks whether `filters` can match only managed resources of `type` that precede `dataSource`. */
  private isLimitedToConfiguration(dataSource: ResourceInstance, type: string, filters: SymbolicFilter[]): boolean {
    const { configuration } = this;
    // AWS creates an untagged route table and an untagged security group named "default" with each VPC.
    const excludesVpcDefault = ({ name, values }: SymbolicFilter): boolean =>
      name.startsWith('tag:') ||
      (name === 'group-name' && values.every((value) => typeof value === 'string' && /^[^d*?]|^[^*?]{8}/.test(value)));
    const hasVpcDefault = type === 'aws_security_group' || type === 'aws_route_table';
    return (
      this.isInNewNetwork(filters) &&
      (!hasVpcDefault || filters.some(excludesVpcDefault)) &&
      this.isFullyDeclared(type) &&
      !(filters.some(({ name }) => name.startsWith('tag:')) && hasTagResource(configuration)) &&
      this.listResources(dataSource, type, 'unordered').every(
        (resource) => matchFilters(configuration, resource, filters) === false,
      )
    );
  }

  /** Checks whether every resource of `type` that the apply creates has its own block in a module that was read. */
  private isFullyDeclared(type: string): boolean {
    return this.isCompleteByType.getOrInsertComputed(type, () =>
      listModules(this.configuration.root.module).every(
        ({ calls, resources }) =>
          !calls.values().some(({ module }) => isMissing(module)) &&
          !resources
            .values()
            .some((block) => block.type === 'resource' && INDIRECT_CREATORS[type]?.test(block.labels[0] ?? '')),
      ),
    );
  }
}

/**
 * Creates the supplier for data sources that read resources of the same configuration. It resolves one only if
 * Terraform reads it after those resources exist, and no other resource can be in its result.
 */
export function createManagedResourceSupplier(getConfiguration: () => Configuration): AttributeSupplier {
  let resolver: ManagedResourceResolver | undefined;
  return (resource, name) => {
    if (resource.mode !== 'data' || !(LISTED_TYPES.has(resource.type) || Object.hasOwn(ID_FILTERS, resource.type)))
      return undefined;
    resolver ??= new ManagedResourceResolver(getConfiguration());
    return resolver.supplyAttribute(resource, name);
  };
}
