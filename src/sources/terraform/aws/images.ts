import { createMissingFact, type Fact } from '../../../model/fact.ts';
import { AMAZON_LINUX_OWNERS, OWNER_ALIASES, RHEL_OWNERS, UBUNTU_OWNERS } from '../../../model/images.ts';
import type { Image } from '../../../model/instance.ts';
import { Unknown, type Value } from '../../../parsers/hcl/values/value.ts';
import { findReferencedResource, type ResourceInstance } from '../configuration.ts';
import { listSetElements, toLiteralString, toMissingReason } from './arguments.ts';
import type { IdResolver } from './id-resolver.ts';

/** A broad name filter such as `*jammy*` still identifies an AMI family if `owners` allows only its publisher. */
const PUBLISHERS: { namePattern: RegExp; prefix: string; owners: string[] }[] = [
  { namePattern: /^\*?al2023/, prefix: 'al2023-ami-', owners: [...AMAZON_LINUX_OWNERS, 'amazon'] },
  { namePattern: /^\*?al2027/, prefix: 'al2027-', owners: [...AMAZON_LINUX_OWNERS, 'amazon'] },
  { namePattern: /^\*?amzn2/, prefix: 'amzn2-ami-', owners: [...AMAZON_LINUX_OWNERS, 'amazon'] },
  { namePattern: /^\*?ubuntu/, prefix: 'ubuntu/images/', owners: ['amazon'] },
  { namePattern: /^/, prefix: 'ubuntu/images/', owners: UBUNTU_OWNERS },
  { namePattern: /^/, prefix: 'debian-', owners: ['136693071363'] },
  { namePattern: /^/, prefix: 'RHEL-', owners: RHEL_OWNERS },
  { namePattern: /^/, prefix: 'Rocky-', owners: ['792107900819'] },
];

/** Maps AWS public SSM parameters to the name prefix of the AMIs that they reference. */
const PUBLIC_SSM_PARAMETERS: [RegExp, string][] = [
  [/^\/aws\/service\/ami-(?:amazon-linux|windows)-latest\/(.+)/, '$1'],
  [/^\/aws\/service\/canonical\/ubuntu\/(.+)/, 'ubuntu/images/$1'],
  [/^\/aws\/service\/debian\/(.+)/, 'debian-$1'],
  [/^\/aws\/service\/suse\/sles\/(.+)/, 'suse-sles-$1'],
  [/^\/aws\/service\/(ecs|eks)\/optimized-ami\/.*amazon-linux-2023.*/, 'al2023-ami-$1'],
  [/^\/aws\/service\/(ecs|eks)\/optimized-ami\/.*amazon-linux-2.*/, 'amzn2-ami-$1'],
];

function inferImageFromParameter(name: string | undefined): Image | undefined {
  const matchedParameter = PUBLIC_SSM_PARAMETERS.find(([pattern]) => pattern.test(name ?? ''));
  return matchedParameter && name ? { name: name.replace(...matchedParameter) } : undefined;
}

function listFilterValues(dataSource: ResourceInstance, ...names: string[]): Value[] {
  return dataSource
    .listBlocks('filter')
    .flatMap((filter) =>
      filter instanceof Unknown || !names.includes(`${filter.get('name')}`)
        ? []
        : listSetElements(filter.get('values')),
    );
}

/** Converts `value` to a name pattern. Unknown segments, as in `"debian-${var.release}-*"`, become wildcards. */
function toNamePattern(value: Value): string {
  if (!(value instanceof Unknown)) return String(value);
  return (value.parts ?? [value]).map((part) => (typeof part === 'string' ? part : '*')).join('');
}

function inferImageFromFilters(dataSource: ResourceInstance): Fact<Image> {
  const owners = [
    ...listSetElements(dataSource.get('owners')),
    ...listFilterValues(dataSource, 'owner-id', 'owner-alias'),
  ];
  const unknownOwner = owners.find((owner) => owner instanceof Unknown);
  if (unknownOwner) return toMissingReason(unknownOwner);
  const regex = toLiteralString(dataSource.get('name_regex'))
    ?.replace(/^\^|\$$|\\/g, '')
    .replace(/\.[*+]/g, '*');
  const filterPatterns = listFilterValues(dataSource, 'name').map(toNamePattern);
  const patterns = filterPatterns.length > 0 ? filterPatterns : [regex?.includes('|') ? '*' : (regex ?? '*')];
  const accounts = owners.map(String);
  const names = patterns.map((pattern) => {
    const publisher = PUBLISHERS.find(
      ({ namePattern, owners: publisherOwners }) =>
        namePattern.test(pattern) &&
        accounts.length > 0 &&
        accounts.every((candidate) => publisherOwners.includes(candidate)),
    );
    if (!publisher || pattern.startsWith(publisher.prefix)) return pattern;
    const wildcardIndex = pattern.search(/[*?]/);
    const hasCommonPrefix = wildcardIndex >= 0 && publisher.prefix.startsWith(pattern.slice(0, wildcardIndex));
    return `${publisher.prefix}${hasCommonPrefix ? pattern.slice(wildcardIndex) : `*${pattern}`}`;
  });
  const [name = '*'] = names;
  const getFamily = (imageName: string): string | undefined => /^[A-Za-z]*/.exec(imageName)?.[0];
  // The `amazon` alias also covers verified publishers, so an alias adds no information to the name.
  const [ownerId, otherOwner] = new Set(accounts.filter((owner) => !OWNER_ALIASES.includes(owner)));
  const mayBeCustom = otherOwner !== undefined && accounts.includes('self');
  if (!getFamily(name) || mayBeCustom || names.some((otherName) => getFamily(otherName) !== getFamily(name))) {
    return createMissingFact(`the filters of ${dataSource.address} do not identify the operating system of its AMI`);
  }
  return { name, ownerId };
}

function describeDataSourceImage(dataSource: ResourceInstance | undefined): Fact<Image> | undefined {
  if (dataSource?.mode !== 'data') return undefined;
  if (dataSource.type === 'aws_ssm_parameter') return inferImageFromParameter(toLiteralString(dataSource.get('name')));
  if (dataSource.type !== 'aws_ami' && dataSource.type !== 'aws_ami_ids') return undefined;
  const name = toLiteralString(dataSource.getAttribute('name'));
  if (!name) return inferImageFromFilters(dataSource);
  const ownerAlias = toLiteralString(dataSource.getAttribute('image_owner_alias'));
  return { name, ownerId: toLiteralString(dataSource.getAttribute('owner_id')), ...(ownerAlias && { ownerAlias }) };
}

/** Finds the data source that provides AMI ID `value`, which is a reference or, with a plan or state, a literal ID. */
function findImageSource({ configuration }: IdResolver, value: Value): ResourceInstance | undefined {
  if (value instanceof Unknown) return findReferencedResource(configuration, value);
  return (
    configuration.listResources('data.aws_ami').find((dataSource) => dataSource.getAttribute('id') === value) ??
    configuration
      .listResources('data.aws_ssm_parameter')
      .find((dataSource) => dataSource.getAttribute('value') === value)
  );
}

/**
 * Finds the data source that provides AMI ID `value`, but only if the AMI is definitely in the region of that data
 * source. A custom SSM parameter can contain an ID from any region.
 */
export function findRegionalImageSource(ids: IdResolver, value: Value): ResourceInstance | undefined {
  const source = findImageSource(ids, value);
  return source && (source.type.startsWith('aws_ami') || describeDataSourceImage(source)) ? source : undefined;
}

export function resolveInstanceImage(ids: IdResolver, value: Value, referrer: ResourceInstance): Fact<Image> {
  const { existing } = ids;
  if (value instanceof Unknown) return describeDataSourceImage(findImageSource(ids, value)) ?? toMissingReason(value);
  const id = toLiteralString(value);
  if (!id) return createMissingFact(`${referrer.address} does not specify an AMI`);
  if (id.startsWith('resolve:ssm:')) {
    return (
      inferImageFromParameter(id.slice('resolve:ssm:'.length)) ??
      createMissingFact('its AMI comes from a custom SSM parameter')
    );
  }
  const existingImage = Object.hasOwn(existing.images, id) ? existing.images[id] : undefined;
  return (
    existingImage ?? describeDataSourceImage(findImageSource(ids, id)) ?? ids.requestUnmanaged('image', id, referrer)
  );
}
