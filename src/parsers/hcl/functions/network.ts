import ipaddr from 'ipaddr.js';
import { containsCidr, getAddressFamily, toAddressSet } from '../../../model/address.ts';
import { attachType, STRING_LIST } from '../values/types.ts';
import type { Value } from '../values/value.ts';
import {
  abortAsUnknown,
  defineFunction,
  defineStringFunction,
  defineVariadic,
  expectInteger,
  expectString,
  type FunctionTable,
  throwEvaluationError,
} from './define.ts';

interface CidrBlock {
  start: bigint;
  size: bigint;
  prefixLength: number;
  width: 32 | 128;
}

/** Removes leading zeros from an IPv4 `cidr`, since Terraform parses the octet `010` as decimal 10. */
function stripLeadingZeros(cidr: string): string {
  return cidr.includes(':') ? cidr : cidr.replace(/\b0+(?=\d)/g, '');
}

function expectCidrBlock(value: Value): CidrBlock {
  const cidr = stripLeadingZeros(expectString(value));
  if (/^[0:]+:ffff:/i.test(cidr)) abortAsUnknown('an IPv4 address is written as IPv6');
  const addresses = toAddressSet(cidr);
  const [range] = addresses;
  if (!range || !cidr.includes('/')) throwEvaluationError('the value is not a CIDR block');
  const width = getAddressFamily(addresses) === 4 ? 32 : 128;
  const prefixLength = Number(cidr.split('/')[1]);
  return { start: BigInt.asUintN(width, range.from), size: range.to - range.from + 1n, prefixLength, width };
}

function formatAddress(address: bigint, { width }: CidrBlock): string {
  const bytes = Buffer.from(address.toString(16).padStart(width / 4, '0'), 'hex');
  return ipaddr.fromByteArray([...bytes]).toString();
}

function computeSubnetSize({ size, prefixLength, width }: CidrBlock, newBits: number): bigint {
  if (newBits < 0) abortAsUnknown('a prefix is extended by a negative number of bits');
  if (prefixLength + newBits > width) throwEvaluationError('the prefix cannot be extended by that many bits');
  return size >> BigInt(newBits);
}

function formatSubnet(parent: CidrBlock, offset: bigint, newBits: number): string {
  if (offset < 0n) abortAsUnknown('a subnet number is negative');
  if (offset >= parent.size) throwEvaluationError('the subnet does not fit in the CIDR block');
  return `${formatAddress(parent.start + offset, parent)}/${parent.prefixLength + newBits}`;
}

function allocateSubnets([cidr = null, ...extensions]: Value[]): Value {
  const parent = expectCidrBlock(cidr);
  let nextOffset = 0n;
  const blocks = extensions.map(expectInteger).map((newBits) => {
    if (newBits < 1) throwEvaluationError('the prefix must be extended by at least one bit');
    const size = computeSubnetSize(parent, newBits);
    const offset = ((nextOffset + size - 1n) / size) * size;
    nextOffset = offset + size;
    return formatSubnet(parent, offset, newBits);
  });
  return attachType(blocks, STRING_LIST);
}

export const NETWORK_FUNCTIONS: FunctionTable = {
  cidrcontains: defineStringFunction((outer, inner) => {
    const { width } = expectCidrBlock(outer);
    const addresses = toAddressSet(stripLeadingZeros(inner));
    if (addresses.length === 0) throwEvaluationError('the value is not an IP address or a CIDR block');
    if ((getAddressFamily(addresses) === 4) !== (width === 32)) throwEvaluationError('the address families differ');
    return containsCidr(stripLeadingZeros(outer), stripLeadingZeros(inner));
  }),
  cidrhost: defineFunction((cidr, hostNumber) => {
    const parent = expectCidrBlock(cidr);
    const hostIndex = BigInt(expectInteger(hostNumber));
    if (hostIndex >= parent.size || hostIndex < -parent.size)
      throwEvaluationError('the host number does not fit in the CIDR block');
    return formatAddress(parent.start + (hostIndex < 0n ? parent.size + hostIndex : hostIndex), parent);
  }),
  cidrnetmask: defineFunction((cidr) => {
    const parent = expectCidrBlock(cidr);
    return parent.width === 32
      ? formatAddress((1n << 32n) - parent.size, parent)
      : throwEvaluationError('IPv6 has no netmask');
  }),
  cidrsubnet: defineFunction((cidr, newBits, subnetNumber) => {
    const parent = expectCidrBlock(cidr);
    return formatSubnet(
      parent,
      computeSubnetSize(parent, expectInteger(newBits)) * BigInt(expectInteger(subnetNumber)),
      expectInteger(newBits),
    );
  }),
  cidrsubnets: defineVariadic(1, Infinity, allocateSubnets),
};
