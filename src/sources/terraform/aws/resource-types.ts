import type { Reference } from '../../../parsers/hcl/values/value.ts';
import { type Configuration, listResourcesByTypes } from '../configuration.ts';
import { toLiteralString } from './arguments.ts';

export const INSTANCE_RESOURCE_TYPES = ['aws_instance', 'aws_spot_instance_request'];

/** A default resource that AWS creates with every VPC, identified by the VPC attribute that contains its ID. */
export type VpcDefaultAttribute = 'main_route_table_id' | 'default_network_acl_id' | 'default_security_group_id';

export const VPC_DEFAULT_ATTRIBUTES = new Map<string, VpcDefaultAttribute>([
  ['default_route_table_id', 'main_route_table_id'],
  ['default_network_acl_id', 'default_network_acl_id'],
  ['default_security_group_id', 'default_security_group_id'],
  ['main_route_table_id', 'main_route_table_id'],
]);

/** The resource types that other resources reference by ID. */
const REFERENCED_TYPES = [
  ...INSTANCE_RESOURCE_TYPES,
  'aws_vpc',
  'aws_subnet',
  'aws_security_group',
  'aws_network_acl',
  'aws_route_table',
  'aws_network_interface',
  'aws_eip',
  'aws_launch_template',
  'aws_internet_gateway',
  'aws_egress_only_internet_gateway',
  'aws_nat_gateway',
  'aws_ec2_managed_prefix_list',
  'aws_vpc_peering_connection',
  'aws_vpn_gateway',
  'aws_vpn_connection',
  'aws_ec2_transit_gateway',
  'aws_ec2_transit_gateway_vpc_attachment',
  'aws_ec2_transit_gateway_peering_attachment',
  'aws_ec2_transit_gateway_connect',
  'aws_ec2_transit_gateway_route_table',
];
export const ADOPTING_TYPES = ['aws_default_route_table', 'aws_default_network_acl', 'aws_default_security_group'];
/** A transit gateway with both defaults enabled uses one route table for association and propagation. */
export const TRANSIT_TABLE_ATTRIBUTES = ['association_default_route_table_id', 'propagation_default_route_table_id'];
/**
 * By accepter type, the argument that identifies the accepted resource. An accepter has the same ID as that resource.
 */
export const ACCEPTER_ID_ARGUMENTS: Record<string, string> = {
  aws_vpc_peering_connection_accepter: 'vpc_peering_connection_id',
  aws_ec2_transit_gateway_vpc_attachment_accepter: 'transit_gateway_attachment_id',
  aws_ec2_transit_gateway_peering_attachment_accepter: 'transit_gateway_attachment_id',
};

/** Maps each AWS ID to the attribute that contains it. These IDs are available only from a plan or state. */
export function indexAwsIds(configuration: Configuration): Map<string, Reference> {
  const index = new Map<string, Reference>();
  const addAttributes = (types: string[], attributes: Iterable<string>): void => {
    for (const attribute of attributes) {
      for (const resource of listResourcesByTypes(configuration, types)) {
        const awsId = toLiteralString(resource.getAttribute(attribute));
        if (awsId && !index.has(awsId)) index.set(awsId, { address: resource.address, attribute });
      }
    }
  };
  addAttributes(REFERENCED_TYPES, ['id']);
  addAttributes(['aws_vpc'], VPC_DEFAULT_ATTRIBUTES.keys());
  addAttributes(['aws_ec2_transit_gateway'], TRANSIT_TABLE_ATTRIBUTES);
  addAttributes(['aws_vpn_connection'], ['transit_gateway_attachment_id']);
  addAttributes(['aws_spot_instance_request'], ['spot_instance_id']);
  addAttributes(INSTANCE_RESOURCE_TYPES, ['primary_network_interface_id']);
  return index;
}
