import type { LabInstance } from './instance.ts';
import { CALLER } from './lab.ts';

// Each function introduces one misconfiguration into a lab instance's account. Call `syncHost` afterward.

export const stopInstance = ({ ec2, id }: LabInstance) => ec2.stopInstances({ InstanceIds: [id] });

export const deleteRoute = ({ ec2, ids: { RouteTableId } }: LabInstance) =>
  ec2.deleteRoute({ RouteTableId, DestinationCidrBlock: '0.0.0.0/0' });

export async function routeToNat({ ec2, ids: { RouteTableId, SubnetId } }: LabInstance, cidr: string) {
  const { AllocationId } = await ec2.allocateAddress({ Domain: 'vpc' });
  const { NatGateway } = await ec2.createNatGateway({ SubnetId, AllocationId });
  await ec2.createRoute({ RouteTableId, DestinationCidrBlock: cidr, NatGatewayId: NatGateway!.NatGatewayId });
}

export const detachGateway = ({ ec2, ids: { VpcId, InternetGatewayId } }: LabInstance) =>
  ec2.detachInternetGateway({ VpcId, InternetGatewayId });

export const denySshInAcl = ({ ec2, ids: { NetworkAclId } }: LabInstance, CidrBlock = `${CALLER}/32`) =>
  ec2.createNetworkAclEntry({
    NetworkAclId,
    RuleNumber: 50,
    Egress: false,
    RuleAction: 'deny',
    Protocol: '6',
    PortRange: { From: 22, To: 22 },
    CidrBlock,
  });

/**
 * Associates the subnet with a new network ACL that allows all inbound traffic, and outbound TCP ports `From` to `To`.
 */
export async function restrictOutboundPorts({ ec2, ids }: LabInstance, From: number, To: number) {
  const NetworkAclId = (await ec2.createNetworkAcl({ VpcId: ids.VpcId })).NetworkAcl!.NetworkAclId!;
  const rule = { NetworkAclId, RuleNumber: 100, RuleAction: 'allow', CidrBlock: '0.0.0.0/0' } as const;
  await ec2.createNetworkAclEntry({ ...rule, Egress: false, Protocol: '-1' });
  await ec2.createNetworkAclEntry({ ...rule, Egress: true, Protocol: '6', PortRange: { From, To } });
  const { NetworkAcls } = await ec2.describeNetworkAcls({ NetworkAclIds: [ids.NetworkAclId] });
  const AssociationId = NetworkAcls![0]!.Associations![0]!.NetworkAclAssociationId;
  await ec2.replaceNetworkAclAssociation({ NetworkAclId, AssociationId });
  ids.NetworkAclId = NetworkAclId;
}

export const HOST_FIREWALL = `
  table inet firewall {
    chain input {
      type filter hook input priority filter
      tcp dport 22 drop
    }
  }
`;

/** Creates the file that systemd keeps until boot is complete. pam_nologin then rejects every user except root. */
export const NOLOGIN_SCRIPT =
  "echo 'System is booting up. Unprivileged users are not permitted to log in yet. Please come back later.' >/run/nologin";

/** Installs a fake `cloud-init` that runs /run/cloud-status, which prints "running" until a test rewrites it. */
export const FAKE_CLOUD_INIT = `
  mkdir /run/bin
  printf '#!/bin/sh\\n. /run/cloud-status\\n' >/run/bin/cloud-init
  chmod +x /run/bin/cloud-init
  echo 'PATH=/run/bin:$PATH' >/home/ubuntu/.profile
  echo 'echo status: running' >/run/cloud-status`;
