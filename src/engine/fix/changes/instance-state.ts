import type { ChangeDefinition } from './definition.ts';
import { updateItem } from './network-updates.ts';

export const startInstance: ChangeDefinition<'start-instance'> = {
  getResourceId: ({ instanceId }) => instanceId,
  simulate: (network, { instanceId }) =>
    updateItem(network, 'instances', instanceId, () => ({ state: 'running', status: null })),
  listCalls: ({ instanceId }) => [{ operation: 'StartInstances', input: { InstanceIds: [instanceId] } }],
  listUndoCalls: ({ instanceId }) => [{ operation: 'StopInstances', input: { InstanceIds: [instanceId] } }],
  formatHcl: ({ instanceId }, writer) =>
    writer.formatResource('aws_ec2_instance_state', 'ssh', {
      instance_id: writer.formatReference(instanceId, 'instance_id'),
      state: 'running',
    }),
};
