import type { Target } from '../../src/model/evidence.ts';
import type { Network, SecurityGroupRule } from '../../src/model/network.ts';

export type EvidenceMutator = (network: Network, target: Target) => unknown;

export const ONLINE_SSM_AGENT = { pingStatus: 'Online', version: '3.3.40.0' };

export function buildSshIngressRule(peer: string): SecurityGroupRule {
  const ports = { from: 22, to: 22 };
  return {
    protocol: 'tcp',
    ports,
    peer: peer.startsWith('sg-') ? { kind: 'group', id: peer } : { kind: 'cidr', cidr: peer },
  };
}

export const removePublicIp: EvidenceMutator = (network, target) => {
  network.interfaces.items['eni-1']!.addresses[0]!.public = null;
  target.host = null;
};

/** Adds a second subnet, and a security group that allows the caller and that the instance allows as a source. */
function addSecondSubnet({ subnets, acls, securityGroups }: Network) {
  subnets.items['subnet-2'] = { ...subnets.items['subnet-1']!, id: 'subnet-2', cidr: '10.0.2.0/24', aclId: 'acl-2' };
  acls.items['acl-2'] = { ...structuredClone(acls.items['acl-1']!), id: 'acl-2', subnetIds: ['subnet-2'] };
  securityGroups.items['sg-2'] = { ...structuredClone(securityGroups.items['sg-1']!), id: 'sg-2' };
  securityGroups.items['sg-1']!.ingress.push(buildSshIngressRule('sg-2'));
}

const SECOND_SUBNET_PLACEMENT = { vpcId: 'vpc-1', subnetId: 'subnet-2', securityGroupIds: ['sg-2'] };

export const addConnectEndpoint: EvidenceMutator = (network) => {
  addSecondSubnet(network);
  network.connectEndpoints.items['eice-1'] = {
    ...SECOND_SUBNET_PLACEMENT,
    id: 'eice-1',
    state: 'create-complete',
    preservesClientIp: false,
  };
};

export const addJumpHost: EvidenceMutator = (network, target) => {
  addSecondSubnet(network);
  network.instances.items['i-2'] = { ...network.instances.items['i-1']!, id: 'i-2', interfaceIds: ['eni-2'] };
  network.interfaces.items['eni-2'] = {
    ...network.interfaces.items['eni-1']!,
    ...SECOND_SUBNET_PLACEMENT,
    id: 'eni-2',
    instanceId: 'i-2',
    addresses: [{ privateIp: '10.0.2.9', isPrimary: true, public: { ip: '198.51.100.9', isElastic: true } }],
  };
  target.jumpCandidates = ['i-2'];
};
