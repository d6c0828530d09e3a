import type { ChangeDefinition } from './definition.ts';
import { activateRoutes, updateItem } from './network-updates.ts';

/** An accepted peering connection cannot become pending again, so this change has no inverse. */
export const acceptPeering: ChangeDefinition<'accept-peering'> = {
  getResourceId: ({ peeringId }) => peeringId,
  simulate: (network, { peeringId }) =>
    activateRoutes(
      updateItem(network, 'peerings', peeringId, () => ({ state: 'active' })),
      peeringId,
    ),
  listCalls: ({ peeringId }) => [
    { operation: 'AcceptVpcPeeringConnection', input: { VpcPeeringConnectionId: peeringId } },
  ],
  formatHcl: ({ peeringId }, writer) =>
    writer.formatResource('aws_vpc_peering_connection_accepter', 'ssh', {
      vpc_peering_connection_id: writer.formatReference(peeringId, 'peering_id'),
      auto_accept: true,
    }),
};
