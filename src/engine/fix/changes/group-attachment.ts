import { createHclList } from '../hcl.ts';
import type { ChangeDefinition } from './definition.ts';
import { updateItem } from './network-updates.ts';

export const attachGroup: ChangeDefinition<'attach-group'> = {
  getResourceId: ({ ownerResourceId }) => ownerResourceId,
  simulate: (network, { interfaceId, retainedIds, securityGroupId }) =>
    updateItem(network, 'interfaces', interfaceId, () => ({ securityGroupIds: [...retainedIds, securityGroupId] })),
  formatHcl(change, writer): string {
    const argument =
      writer.declaration?.type === 'aws_network_interface' ? 'security_groups' : 'vpc_security_group_ids';
    const securityGroups = [...change.retainedIds, change.securityGroupId].map((id, index) =>
      writer.formatReference(id, `group_id_${index + 1}`),
    );
    return writer.formatArgument(argument, createHclList(securityGroups));
  },
};
