import type { SourceLocation } from '../../model/network.ts';
import { isObjectValue, Unknown, type Value } from '../../parsers/hcl/values/value.ts';
import {
  type AttributeSupplier,
  type BlockView,
  type Configuration,
  createValueView,
  type ModuleInstance,
  type ProviderConfiguration,
  type ResourceInstance,
} from '../terraform/index.ts';
import { listItems, UnsetEnvironmentValue } from './builds.ts';
import { createBlock } from './legacy.ts';

/** An AWS resource that a build creates or looks up, with the type and arguments that the network model reads. */
interface ResourceSpec {
  address: string;
  /** Such as `aws_instance` or `data.aws_ami`. */
  type: string;
  /** The source or data source that has the region and credentials. */
  owner: BlockView;
  location: SourceLocation;
  values: Record<string, Value>;
  /** The block that supplies every argument and nested block that is not in `values`. */
  fallback?: Pick<BlockView, 'get' | 'getSyntax' | 'getScopedExpression' | 'listBlocks'>;
}

export function toObjectValue(values: Record<string, Value>): Map<string, Value> {
  return new Map(Object.entries(values));
}

export function createFilter(name: Value, value: Value): Value {
  return toObjectValue({ name, values: listItems(value) });
}

/** Lists the EC2 filters of `block`, which has a `filters` map, `filter` blocks, or both. */
export function listFilters(block: BlockView | Unknown): Value[] {
  if (block instanceof Unknown) return [block];
  const filters = block.get('filters');
  const mapFilters = isObjectValue(filters)
    ? [...filters.keys()].map((name) => createFilter(name, filters.get(name) ?? null))
    : listItems(filters);
  const blockFilters = block
    .listBlocks('filter')
    .map((filter) =>
      filter instanceof Unknown ? filter : createFilter(filter.get('name') ?? filter.get('key'), filter.get('value')),
    );
  return [...mapFilters, ...blockFilters];
}

function toProvider(name: string, owner: BlockView): ProviderConfiguration {
  const get = (argument: string): Value => {
    const value = owner.get(argument);
    // With an empty value, Packer uses the default credential chain, and so does the lookup.
    return value instanceof UnsetEnvironmentValue && argument !== 'region' ? null : value;
  };
  const endpoints = createValueView(toObjectValue({ ec2: get('custom_endpoint_ec2') }), owner.location);
  const block: BlockView = {
    location: owner.location,
    labels: [],
    get,
    getSyntax: (argument) => owner.getSyntax(argument),
    listBlocks: (type) => (type === 'endpoints' ? [endpoints] : owner.listBlocks(type)),
  };
  return { name, block };
}

/** The AWS resources of a template's builds, in the form that the network model and the AWS lookups read. */
export class BuildResources {
  private readonly resources = new Map<string, ResourceInstance>();
  private readonly resourcesByType = new Map<string, ResourceInstance[]>();
  private readonly supplier: AttributeSupplier;
  readonly configuration: Configuration;

  constructor(root: ModuleInstance, supplier: AttributeSupplier) {
    this.supplier = supplier;
    this.configuration = {
      root,
      filterResources: (predicate) => [...this.resources.values()].filter(({ block }) => predicate(block)),
      listResources: (type) => this.resourcesByType.get(type) ?? [],
      findResource: (address) => this.resources.get(address),
      listUnreadModules: () => [],
      // Packer creates everything else before it launches the instance.
      dependsOn: (dependent, dependency) => dependent.type === 'aws_instance' && dependency.type !== 'aws_instance',
      getSecrets: () => new Set(),
    };
  }

  /** Adds the resource that `spec` describes, once per address. */
  add(spec: ResourceSpec): ResourceInstance {
    return this.resources.getOrInsertComputed(spec.address, () => {
      const resource = this.createResource(spec);
      this.resourcesByType.getOrInsert(spec.type, []).push(resource);
      return resource;
    });
  }

  /** Adds the AMI lookup for `query`: a `source_ami_filter` block or an `amazon-ami` data source. */
  addImageQuery(address: string, owner: BlockView, query: BlockView): ResourceInstance {
    const values = {
      filter: listFilters(query),
      owners: listItems(query.get('owners')),
      most_recent: query.get('most_recent'),
      include_deprecated: query.get('include_deprecated'),
    };
    return this.add({ address, type: 'data.aws_ami', owner, location: query.location, values });
  }

  private createResource({
    address,
    type: qualifiedType,
    owner,
    location,
    values,
    fallback,
  }: ResourceSpec): ResourceInstance {
    const isData = qualifiedType.startsWith('data.');
    const type = qualifiedType.replace('data.', '');
    const view = createValueView(toObjectValue(values), location);
    const selectView = (name: string): NonNullable<ResourceSpec['fallback']> =>
      Object.hasOwn(values, name) ? view : (fallback ?? view);
    const provider = toProvider('amazon', owner);
    const resource: ResourceInstance = {
      address,
      mode: isData ? 'data' : 'managed',
      type,
      name: address,
      module: this.configuration.root,
      block: createBlock(isData ? 'data' : 'resource', [type, address], location, []),
      location,
      labels: [type, address],
      get: (name) => selectView(name).get(name),
      getSyntax: (name) => selectView(name).getSyntax(name),
      getScopedExpression: (name) => selectView(name).getScopedExpression?.(name),
      listBlocks: (name) => selectView(name).listBlocks(name),
      getProvider: () => provider,
      getAttribute: (attribute) =>
        this.supplier(resource, attribute) ??
        resource.get(attribute) ??
        new Unknown(`${address} is known only during the build`, { reference: { address, attribute } }),
    };
    return resource;
  }
}
