import type * as ec2 from '@aws-sdk/client-ec2';
import { createMissingFact, type Fact, getKnownValue, isMissing } from '../../../model/fact.ts';
import type { PublicAccessBlock, ResourceId } from '../../../model/network.ts';
import { type Ec2Responses, getResponse, indexResponse, toEnumFact } from './responses.ts';

const MODES = ['off', 'block-ingress', 'block-bidirectional'] as const;

interface SubnetContext {
  subnetId: ResourceId;
  vpcId: Fact<ResourceId>;
  raw: ec2.Subnet | undefined;
  /** True if another account owns the subnet, so that its settings apply instead of the caller's. */
  isShared: boolean;
}

/** Creates a function that returns the effective VPC Block Public Access mode of a subnet. */
export function createPublicAccessResolver(
  responses: Ec2Responses,
): (subnet: SubnetContext) => Fact<PublicAccessBlock> {
  const response = getResponse(responses, 'DescribeVpcBlockPublicAccessOptions');
  const options = getKnownValue(response)?.VpcBlockPublicAccessOptions;
  const accountMode = isMissing(response)
    ? response
    : toEnumFact(options?.InternetGatewayBlockMode, MODES, 'the Block Public Access mode');
  const exclusions = indexResponse(
    responses,
    'DescribeVpcBlockPublicAccessExclusions',
    (item) =>
      item.VpcBlockPublicAccessExclusions?.filter(
        ({ State }) => !/^(delete|disable)-complete$|^create-failed$/.test(State ?? ''),
      ),
    (exclusion) => exclusion.ResourceArn?.split('/').at(-1),
  );

  return ({ subnetId, vpcId, raw, isShared }) => {
    const rawSubnetMode = raw?.BlockPublicAccessStates?.InternetGatewayBlockMode;
    const subnetMode = rawSubnetMode && toEnumFact(rawSubnetMode, MODES, "the subnet's Block Public Access mode");
    if (!isShared && options?.State === 'update-in-progress')
      return createMissingFact('Block Public Access is being changed');
    if (subnetMode === 'off') return { mode: subnetMode };
    if (isShared)
      return createMissingFact(`the Block Public Access settings of ${subnetId} belong to the account that shares it`);
    const mode = subnetMode ?? accountMode;
    if (isMissing(mode)) return mode;
    if (mode === 'off') return { mode };
    // AWS does not document whether the subnet's mode reflects exclusions, so a block is reported only if they were
    // read.
    if (exclusions.missingReason) return exclusions.missingReason;
    const applicableExclusions = [subnetId, getKnownValue(vpcId)].flatMap((id) => exclusions.items.get(id ?? '') ?? []);
    const activeExclusions = applicableExclusions.filter(
      ({ State }) => State === 'create-complete' || State === 'update-complete',
    );
    if (activeExclusions.some((item) => item.InternetGatewayExclusionMode === 'allow-bidirectional'))
      return { mode: 'off' };
    if (
      applicableExclusions.some(
        (item) => !activeExclusions.includes(item) || item.InternetGatewayExclusionMode !== 'allow-egress',
      )
    ) {
      return createMissingFact(
        `a Block Public Access exclusion for ${subnetId} is being changed or has an unrecognized mode`,
      );
    }
    return {
      mode: activeExclusions.length > 0 ? 'block-ingress' : mode,
      isManagedByPolicy: options?.ManagedBy === 'declarative-policy',
    };
  };
}
