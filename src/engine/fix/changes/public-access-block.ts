import type { ChangeDefinition } from './definition.ts';
import { updateItem } from './network-updates.ts';

const EXCLUSION_RESULT = { variable: 'exclusion' };

export const excludeFromPublicAccessBlock: ChangeDefinition<'exclude-from-public-access-block'> = {
  getResourceId: ({ subnetId }) => subnetId,
  simulate: (network, { subnetId, mode }) =>
    updateItem(network, 'subnets', subnetId, () => ({
      publicAccessBlock: { mode: mode === 'allow-egress' ? 'block-ingress' : 'off' } as const,
    })),
  listCalls: ({ subnetId, mode }) => [
    {
      operation: 'CreateVpcBlockPublicAccessExclusion',
      input: { SubnetId: subnetId, InternetGatewayExclusionMode: mode },
      result: { ...EXCLUSION_RESULT, query: 'VpcBlockPublicAccessExclusion.ExclusionId' },
    },
  ],
  listUndoCalls: () => [{ operation: 'DeleteVpcBlockPublicAccessExclusion', input: { ExclusionId: EXCLUSION_RESULT } }],
  formatHcl: ({ subnetId, mode }, writer) =>
    writer.formatResource('aws_vpc_block_public_access_exclusion', 'ssh', {
      subnet_id: writer.formatReference(subnetId, 'subnet_id'),
      internet_gateway_exclusion_mode: mode,
    }),
};
