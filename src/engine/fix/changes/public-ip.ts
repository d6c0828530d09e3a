import type { ApiCall } from '../../../model/api-call.ts';
import { createMissingFact, getKnownValue } from '../../../model/fact.ts';
import { lookUpResource, type Network, type ResourceId } from '../../../model/network.ts';
import type { RuleContext } from '../../rule-context.ts';
import type { TerraformWriter } from '../terraform-writer.ts';
import type { ChangeDefinition, ChangeOfKind } from './definition.ts';
import { updateItem } from './network-updates.ts';

/** A Local Zone name, such as `us-west-2-lax-1a`: the network border group, then one letter. */
const LOCAL_ZONE_NAME = /^([a-z]+(?:-[a-z]+)+-\d+-[a-z]+-\d+)[a-z]$/;

/**
 * Returns the network border group of `interfaceId` if it is in a Local Zone. An Elastic IP is allocated in the
 * region's own group by default, and cannot be associated outside its group.
 */
function findNetworkBorderGroup(network: Network, interfaceId: ResourceId): string | undefined {
  const nic = getKnownValue(lookUpResource(network.interfaces, interfaceId));
  const zone = nic && getKnownValue(getKnownValue(lookUpResource(network.subnets, nic.subnetId))?.zone);
  return LOCAL_ZONE_NAME.exec(zone ?? '')?.[1];
}

function buildBorderGroupInput(network: Network, interfaceId: ResourceId): ApiCall['input'] {
  const borderGroup = findNetworkBorderGroup(network, interfaceId);
  return borderGroup ? { NetworkBorderGroup: borderGroup } : {};
}

function assignPublicIp(network: Network, interfaceId: ResourceId, isElastic: boolean): Network {
  const publicAddress = { ip: createMissingFact('it is not allocated yet'), isElastic };
  return updateItem(network, 'interfaces', interfaceId, ({ addresses }) => ({
    addresses: addresses.map((address) => (address.isPrimary ? { ...address, public: publicAddress } : address)),
  }));
}

function formatElasticIpHcl(
  { interfaceId }: ChangeOfKind<'add-elastic-ip'>,
  writer: TerraformWriter,
  { network, target, instance }: RuleContext,
): string {
  const borderGroup = findNetworkBorderGroup(network, interfaceId);
  const allocation = { domain: 'vpc', ...(borderGroup && { network_border_group: borderGroup }) };
  if (!writer.declaration || writer.declaration.type === 'aws_network_interface') {
    const interfaceReference = writer.formatReference(interfaceId, 'network_interface_id');
    return writer.formatResource('aws_eip', 'ssh', { ...allocation, network_interface: interfaceReference });
  }
  const id = instance?.id ?? interfaceId;
  if (target.connection?.resource === id) {
    writer.manualSteps.push(
      `this is created after the provisioners of ${id} finish, so move them to a terraform_data that uses its public IP`,
    );
  }
  return writer.formatResource('aws_eip', 'ssh', {
    ...allocation,
    instance: writer.formatReference(id, 'instance_id'),
  });
}

const ALLOCATION_RESULT = { variable: 'allocation' };
const ASSOCIATION_RESULT = { variable: 'association' };

export const addElasticIp: ChangeDefinition<'add-elastic-ip'> = {
  getResourceId({ interfaceId }, { network, iac }): ResourceId {
    const instanceId = getKnownValue(lookUpResource(network.interfaces, interfaceId))?.instanceId;
    const isInterfaceDeclared = iac?.declarations[interfaceId]?.type === 'aws_network_interface';
    return !isInterfaceDeclared && instanceId && iac?.declarations[instanceId] ? instanceId : interfaceId;
  },
  simulate: (network, { interfaceId }) => assignPublicIp(network, interfaceId, true),
  listCalls: ({ interfaceId }, { network }): ApiCall[] => [
    {
      operation: 'AllocateAddress',
      input: { Domain: 'vpc', ...buildBorderGroupInput(network, interfaceId) },
      result: { ...ALLOCATION_RESULT, query: 'AllocationId' },
    },
    {
      operation: 'AssociateAddress',
      input: { AllocationId: ALLOCATION_RESULT, NetworkInterfaceId: interfaceId },
      result: { ...ASSOCIATION_RESULT, query: 'AssociationId' },
    },
  ],
  listUndoCalls: ({ interfaceId }, { network }): ApiCall[] => [
    { operation: 'DisassociateAddress', input: { AssociationId: ASSOCIATION_RESULT } },
    {
      operation: 'ReleaseAddress',
      input: { AllocationId: ALLOCATION_RESULT, ...buildBorderGroupInput(network, interfaceId) },
    },
  ],
  formatHcl: formatElasticIpHcl,
};

export const assignPublicAddress: ChangeDefinition<'assign-public-address'> = {
  getResourceId: ({ instanceId }) => instanceId,
  simulate: (network, { interfaceId }) => assignPublicIp(network, interfaceId, false),
  formatHcl: (_, writer) => writer.formatArgument('associate_public_ip_address', true),
};
