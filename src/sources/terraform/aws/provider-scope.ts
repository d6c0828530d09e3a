import { type Fact, getKnownValue, isMissing } from '../../../model/fact.ts';
import type { ScopeMismatch } from '../../../model/terraform.ts';
import { getCollectionItems, isObjectValue, Unknown } from '../../../parsers/hcl/values/value.ts';
import type { AssumedRole } from '../../aws/index.ts';
import type { BlockView, ResourceInstance } from '../configuration.ts';

/** The region and credentials that a resource is created with. A `null` setting comes from the environment. */
interface ProviderScope {
  /** For example, `aws` or `aws.replica`. */
  provider: string;
  region: Fact<string | null>;
  profile: Fact<string | null>;
  /** In the order in which they are assumed. */
  roles: Fact<AssumedRole[]>;
}

function readSetting(block: BlockView | undefined, name: string): Fact<string | null> {
  const value = block?.get(name);
  if (value instanceof Unknown) return value.toMissingFact();
  return typeof value === 'string' && value !== '' ? value : null;
}

/**
 * Reads the session attributes that a trust policy can require. Unknown values are omitted, and STS decides whether
 * they were needed.
 */
function readSessionAttributes(block: BlockView): Pick<AssumedRole, 'sourceIdentity' | 'tags' | 'transitiveTagKeys'> {
  const sourceIdentity = getKnownValue(readSetting(block, 'source_identity'));
  const tagMap = block.get('tags');
  const tags = new Map<string, string>();
  if (isObjectValue(tagMap)) {
    for (const key of tagMap.keys()) {
      const value = tagMap.get(key);
      if (typeof value !== 'object') tags.set(key, String(value));
    }
  }
  const transitiveTagKeys = getCollectionItems(block.get('transitive_tag_keys'))?.filter(
    (key): key is string => typeof key === 'string' && tags.has(key),
  );
  return {
    ...(sourceIdentity && { sourceIdentity }),
    ...(tags.size > 0 && { tags: Object.fromEntries(tags) }),
    ...(transitiveTagKeys?.length && { transitiveTagKeys }),
  };
}

function parseAssumedRoles(provider: BlockView | undefined): Fact<AssumedRole[]> {
  const roles: AssumedRole[] = [];
  for (const block of provider?.listBlocks('assume_role') ?? []) {
    if (block instanceof Unknown) return block.toMissingFact();
    const [arn, externalId] = [readSetting(block, 'role_arn'), readSetting(block, 'external_id')];
    if (isMissing(arn)) return arn;
    if (isMissing(externalId)) return externalId;
    const sessionName = readSetting(block, 'session_name');
    if (arn === null) continue;
    roles.push({
      arn,
      ...(typeof sessionName === 'string' && { sessionName }),
      ...(externalId && { externalId }),
      ...readSessionAttributes(block),
    });
  }
  return roles;
}

export function resolveProviderScope(resource: ResourceInstance): ProviderScope {
  // Since version 6 of the AWS provider, a resource can override the region.
  const regionOverride = resource.getSyntax('region') ? readSetting(resource, 'region') : null;
  const provider = resource.getProvider();
  if (provider instanceof Unknown) {
    const missingReason = provider.toMissingFact();
    return { provider: 'aws', region: regionOverride ?? missingReason, profile: missingReason, roles: missingReason };
  }
  return {
    provider: provider.name,
    region: regionOverride ?? readSetting(provider.block, 'region'),
    profile: readSetting(provider.block, 'profile'),
    roles: parseAssumedRoles(provider.block),
  };
}

export function getResourceRegion(resource: ResourceInstance): string | undefined {
  return getKnownValue(resolveProviderScope(resource).region) ?? undefined;
}

/** Infers the account ID of `resource` from the provider's assumed role or `allowed_account_ids`. */
function inferAccountId(resource: ResourceInstance): string | undefined {
  const { roles } = resolveProviderScope(resource);
  const roleAccountId = isMissing(roles) ? undefined : /^arn:[\w-]+:iam::(\d{12}):/.exec(roles.at(-1)?.arn ?? '')?.[1];
  const provider = resource.getProvider();
  const allowedAccountIds = provider instanceof Unknown ? null : provider.block?.get('allowed_account_ids');
  const soleAccountId =
    Array.isArray(allowedAccountIds) && allowedAccountIds.length === 1 ? allowedAccountIds[0] : undefined;
  return roleAccountId ?? (typeof soleAccountId === 'string' ? soleAccountId : undefined);
}

/**
 * Finds how the regions, accounts or credentials of two resources differ. Different credentials may still belong to the
 * same account.
 */
export function findScopeDifference(left: ResourceInstance, right: ResourceInstance): ScopeMismatch | undefined {
  const [leftScope, rightScope] = [resolveProviderScope(left), resolveProviderScope(right)];
  const compareValues = (
    kind: ScopeMismatch['kind'],
    instanceValue: unknown,
    keyPairValue: unknown,
  ): ScopeMismatch | undefined =>
    typeof instanceValue === 'string' && typeof keyPairValue === 'string' && instanceValue !== keyPairValue
      ? { kind, instanceValue, keyPairValue }
      : undefined;
  const accounts = [inferAccountId(left), inferAccountId(right)];
  return (
    compareValues('region', leftScope.region, rightScope.region) ??
    compareValues('account', accounts[0], accounts[1]) ??
    (accounts.includes(undefined)
      ? compareValues('credentials', describeCredentials(leftScope), describeCredentials(rightScope))
      : undefined)
  );
}

function describeCredentials({ profile, roles }: ProviderScope): string | undefined {
  if (isMissing(profile) || isMissing(roles)) return undefined;
  const role = roles.at(-1);
  if (role) return `role ${role.arn}`;
  return profile === null || profile === 'default' ? 'the default credentials' : `profile ${profile}`;
}
