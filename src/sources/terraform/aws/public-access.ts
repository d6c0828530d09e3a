import { createMissingFact, type Fact, getKnownValue, isMissing } from '../../../model/fact.ts';
import type { PublicAccessBlock, ResourceId } from '../../../model/network.ts';
import type { ResourceInstance } from '../configuration.ts';
import { findExistenceUncertainty, getRequiredString } from './arguments.ts';
import type { NetworkBuilder } from './network-builder.ts';
import { getResourceRegion } from './provider-scope.ts';

const MODES = ['off', 'block-ingress', 'block-bidirectional'] as const;
const EXCLUSION_TYPE = 'aws_vpc_block_public_access_exclusion';

function findConfiguredBlock(builder: NetworkBuilder, referrer: ResourceInstance): Fact<PublicAccessBlock> | undefined {
  const region = getResourceRegion(referrer);
  const options = builder.ids.configuration
    .listResources('aws_vpc_block_public_access_options')
    .filter((candidate) => !region || (getResourceRegion(candidate) ?? region) === region)
    .filter((candidate) => builder.isPresent(candidate, 'route'));
  const sameProviderOptions = options.find((candidate) => candidate.getProvider() === referrer.getProvider());
  const resource = sameProviderOptions ?? options[0];
  if (!resource) return undefined;
  const modeText = getRequiredString(resource, 'internet_gateway_block_mode');
  if (modeText === 'off') return { mode: modeText };
  if (isMissing(modeText)) return modeText;
  const uncertainty = findExistenceUncertainty(resource);
  if (uncertainty) return uncertainty;
  if (!sameProviderOptions)
    return createMissingFact(`${resource.address} uses a different provider, which may be for the same account`);
  const mode = MODES.find((candidate) => candidate === modeText);
  return mode ? { mode } : createMissingFact(`${resource.address} has an unrecognized internet_gateway_block_mode`);
}

/**
 * Resolves the VPC Block Public Access mode of `subnet`. Without an AWS lookup, it is assumed to be off unless the
 * configuration sets it.
 */
export function resolvePublicAccessBlock(
  builder: NetworkBuilder,
  subnet: { id: ResourceId; vpcId: Fact<ResourceId>; existing?: Fact<PublicAccessBlock> },
  referrer: ResourceInstance,
): Fact<PublicAccessBlock> {
  const { ids } = builder;
  const configuredSetting = findConfiguredBlock(builder, referrer);
  const regionalSetting = ids.existing.getRegionDefaults(referrer)?.publicAccessBlock;
  const effectiveSetting = configuredSetting ?? subnet.existing ?? regionalSetting;
  if (!effectiveSetting) ids.requestLookup('public-access-block', '', referrer);
  const block = effectiveSetting ?? { mode: 'off' };
  if (getKnownValue(block)?.mode === 'off') return block;

  const exclusions = [
    ...builder.listPresentLinks(subnet.id, EXCLUSION_TYPE, 'subnet_id', 'route'),
    ...builder.listPresentLinks(subnet.vpcId, EXCLUSION_TYPE, 'vpc_id', 'route'),
  ].map(({ resource, uncertainty }) => uncertainty ?? getRequiredString(resource, 'internet_gateway_exclusion_mode'));
  if (exclusions.includes('allow-bidirectional')) return { mode: 'off' };
  if (isMissing(block)) return block;
  const missingReason = exclusions.find(isMissing);
  if (missingReason) return missingReason;
  if (!subnet.existing && !ids.findManaged(subnet.vpcId)) {
    return createMissingFact(
      `Block Public Access is on, and the VPC of ${subnet.id} may be excluded outside this configuration`,
    );
  }
  return exclusions.length > 0 ? { ...block, mode: 'block-ingress' } : block;
}
