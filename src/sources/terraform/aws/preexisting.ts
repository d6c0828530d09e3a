import { createMissingFact, type Missing } from '../../../model/fact.ts';
import { stripInstanceKeys } from '../../../model/iac.ts';
import type { ResourceId } from '../../../model/network.ts';
import { Unknown } from '../../../parsers/hcl/values/value.ts';
import { memoizeByObject } from '../../../util/collections.ts';
import type { ModuleInstance, ResourceInstance } from '../configuration.ts';
import type { TerraformModule } from '../module.ts';
import { hasInlineBlocks } from './arguments.ts';
import type { IdResolver } from './id-resolver.ts';

// A plan describes all preexisting resources. Without one, only `import` and `removed` blocks indicate them.

/** By kind of entry, the resource types whose entries remain in AWS after they are removed from state. */
const ENTRY_RESOURCE_PATTERNS = {
  ingress: /(^|\.)aws_(vpc_)?security_group_(ingress_)?rule\./,
  egress: /(^|\.)aws_(vpc_)?security_group_(egress_)?rule\./,
  nacl: /(^|\.)aws_network_acl_rule\./,
  route: /(^|\.)aws_route\./,
  association: /(^|\.)aws_route_table_association\./,
  address: /(^|\.)aws_eip(_association)?\./,
};

const COMPUTED_KEY = /\[\s*[^\d"\\\s]|\$\{/;

/** Normalizes `address` so that its native syntax and JSON string forms are equal. */
function normalizeAddress(address: string): string {
  return address.replace(/["\\\s]/g, '');
}

/**
 * Indexes the targets of `import` blocks: by instance address, by block address, and by block if the key is computed.
 */
const indexImportTargets = memoizeByObject(
  ({ otherBlocks }: TerraformModule): Record<'instance' | 'block' | 'anyKey', Set<string>> => {
    const targets = otherBlocks.flatMap(
      ({ type, body }) => (type === 'import' && body.attributes.get('to')?.source) || [],
    );
    const toBlockAddresses = (addresses: string[]): Set<string> =>
      new Set(addresses.map(normalizeAddress).map(stripInstanceKeys));
    return {
      instance: new Set(targets.map(normalizeAddress)),
      block: toBlockAddresses(targets),
      anyKey: toBlockAddresses(targets.filter((target) => COMPUTED_KEY.test(target))),
    };
  },
);

/** Lists the addresses that `removed` blocks drop from state without destroying them. */
const listRetainedAddresses = memoizeByObject(({ otherBlocks }: TerraformModule): string[] =>
  otherBlocks.flatMap(({ type, body }) => {
    const isRetained = body.blocks.some((lifecycle) => lifecycle.body.attributes.get('destroy')?.source === 'false');
    return type === 'removed' && isRetained ? (body.attributes.get('from')?.source ?? []) : [];
  }),
);

function getRootModule(module: ModuleInstance): TerraformModule {
  return module.parent ? getRootModule(module.parent) : module.module;
}

/** Checks whether an `import` block targets `resource` and no plan provides its attributes. */
export function isImported(resource: ResourceInstance): boolean {
  const { instance, block, anyKey } = indexImportTargets(getRootModule(resource.module));
  if (block.size === 0) return false;
  const { address, uncertainty } = resource;
  const isImportTarget =
    instance.has(normalizeAddress(address)) || (uncertainty ? block : anyKey).has(stripInstanceKeys(address));
  return isImportTarget && resource.getAttribute('id') instanceof Unknown;
}

export function describeImportUncertainty({ address }: ResourceInstance): Missing {
  return createMissingFact(`${address} is imported, and its existing settings are known only from a plan`, {
    kind: 'plan',
    name: address,
  });
}

/** Checks whether the apply will create `resource`. */
export function isNewResource(resource: ResourceInstance): boolean {
  return resource.getAttribute('id') instanceof Unknown && !isImported(resource);
}

/**
 * Returns why resource `id` may have preexisting entries of `kind` that the configuration does not declare. Inline
 * blocks of `inlineBlockType` would replace all such entries.
 */
export function findPreexistingUncertainty(
  ids: IdResolver,
  id: ResourceId,
  kind: keyof typeof ENTRY_RESOURCE_PATTERNS,
  inlineBlockType?: string,
): Missing | undefined {
  const creator = ids.findCreator(id);
  if (!creator || !(creator.getAttribute('id') instanceof Unknown)) return undefined;
  const resource = ids.findManaged(id);
  if (
    resource &&
    inlineBlockType &&
    (resource.type.startsWith('aws_default_') || hasInlineBlocks(resource, inlineBlockType))
  )
    return undefined;
  if (isImported(creator)) return describeImportUncertainty(creator);
  const retainedAddress = [getRootModule(creator.module), creator.module.module]
    .flatMap(listRetainedAddresses)
    .find((address) => ENTRY_RESOURCE_PATTERNS[kind].test(address));
  return retainedAddress
    ? createMissingFact(
        `${retainedAddress} is removed from state but not destroyed, and its settings are known only from a plan`,
        { kind: 'plan', name: retainedAddress },
      )
    : undefined;
}
