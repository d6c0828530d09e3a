import type * as ec2 from '@aws-sdk/client-ec2';
import { createMissingFact, type Fact } from '../../../model/fact.ts';
import type { ResourceTable } from '../../../model/network.ts';
import type { Peering, PeeringSide, Vpc } from '../../../model/vpc-links.ts';
import { indexResponseItems } from './lists.ts';
import { type Ec2Responses, toFieldFact, toResource, toResourceTable } from './responses.ts';

type Ipv6Block = Pick<ec2.VpcIpv6CidrBlockAssociation, 'Ipv6AddressAttribute' | 'Ipv6CidrBlock'>;

function toCidrList(rawCidrs: (string | undefined)[], ownerName: string): Fact<string[]> {
  const cidrs = [...new Set(rawCidrs.flatMap((cidr) => cidr || []))];
  return cidrs.length > 0 ? cidrs : createMissingFact(`AWS did not return the CIDR blocks of ${ownerName}`);
}

function isAssociated(state: ec2.VpcCidrBlockState | undefined): boolean {
  return (state?.State ?? 'associated') === 'associated';
}

/** Lists the private IPv6 CIDR blocks among the `blocks` of a VPC or subnet. */
export function listPrivateIpv6Cidrs(blocks: Ipv6Block[] = []): string[] {
  return blocks.flatMap((block) => (block.Ipv6AddressAttribute === 'private' && block.Ipv6CidrBlock) || []).sort();
}

export function normalizeVpcs(responses: Ec2Responses): ResourceTable<Vpc> {
  const index = indexResponseItems(responses, 'DescribeVpcs');
  return toResourceTable(index, (raw, id) => {
    const ipv4 = (raw.CidrBlockAssociationSet ?? []).filter((block) => isAssociated(block.CidrBlockState));
    const ipv6 = (raw.Ipv6CidrBlockAssociationSet ?? []).filter((block) => isAssociated(block.Ipv6CidrBlockState));
    const rawCidrs = [
      raw.CidrBlock,
      ...ipv4.map((block) => block.CidrBlock),
      ...ipv6.map((block) => block.Ipv6CidrBlock),
    ];
    return {
      ...toResource(id, raw),
      cidrs: toCidrList(rawCidrs, id),
      privateIpv6Cidrs: listPrivateIpv6Cidrs(ipv6),
    };
  });
}

/** Converts one side of a peering connection. AWS returns its CIDR blocks only while the connection is active. */
function toPeeringSide(raw: ec2.VpcPeeringConnectionVpcInfo = {}): PeeringSide {
  const ipv4 = (raw.CidrBlockSet ?? []).map((block) => block.CidrBlock);
  const ipv6 = (raw.Ipv6CidrBlockSet ?? []).map((block) => block.Ipv6CidrBlock);
  return {
    vpcId: toFieldFact(raw.VpcId, "the peering's VPC"),
    cidrs: toCidrList([raw.CidrBlock, ...ipv4, ...ipv6], raw.VpcId ?? "the peering's VPC"),
    region: raw.Region,
    ...(raw.OwnerId && { ownerId: raw.OwnerId }),
  };
}

export function normalizePeerings(responses: Ec2Responses): ResourceTable<Peering> {
  const index = indexResponseItems(responses, 'DescribeVpcPeeringConnections');
  return toResourceTable(index, (raw, id) => ({
    ...toResource(id, raw),
    state: toFieldFact(raw.Status?.Code, `the state of ${id}`),
    sides: [toPeeringSide(raw.RequesterVpcInfo), toPeeringSide(raw.AccepterVpcInfo)],
  }));
}
