import ipaddr from 'ipaddr.js';
import { InputError } from '../util/input-error.ts';
import { escapeUnprintable } from '../util/text.ts';

/** `text` is the target as given, without its user and the spaces and quotes around it. */
export type InstanceQuery =
  | { kind: 'id'; text: string; id: string; region?: string; account?: string }
  | { kind: 'address'; text: string; address: string }
  | { kind: 'ec2-dns'; text: string; address: string; region: string }
  /** With `isGroupExpected`, an Auto Scaling group is a group even if it has one instance. */
  | { kind: 'name'; text: string; isGroupExpected?: boolean };

interface ParsedTarget {
  user?: string;
  query: InstanceQuery;
}

/** The maximum length of a tag value. DNS names are shorter. */
const MAX_NAME_LENGTH = 256;

const INSTANCE_ID = /^i-(?:[0-9a-f]{8}|[0-9a-f]{17})$/;
const INSTANCE_ARN = /^arn:aws[a-z-]*:ec2:([a-z0-9-]+):(\d{12}):instance\/(.+)$/;
const PUBLIC_DNS = /^ec2-(\d+-\d+-\d+-\d+)\.(?:compute-1|([a-z0-9-]+)\.compute)\.amazonaws\.com(?:\.cn)?\.?$/;
const PRIVATE_DNS = /^(?:ip-(\d+-\d+-\d+-\d+)|(i-[0-9a-f]{17}))\.(?:ec2|([a-z0-9-]+)\.compute)\.internal\.?$/;
/** The only Region that EC2 DNS names omit. */
const IMPLICIT_DNS_REGION = 'us-east-1';

/** ASCII and typographic quotes in any pairing, since editors convert them one at a time. A list item ends in a comma. */
const QUOTED_TEXT = /^["'`‘’‚“”„«»](.*)["'`‘’“”«»],?$/;

/** `terraform output` and `jq` print strings in quotes, and documents and chat clients make them typographic. */
function stripQuotes(text: string): string {
  const trimmed = text.trim();
  return (QUOTED_TEXT.exec(trimmed)?.[1] ?? trimmed).trim();
}

export function parseTarget(text: string): ParsedTarget {
  // Quotes may enclose the user, the host, the whole target, or several of these.
  const target = stripQuotes(text.split('@').map(stripQuotes).join('@'));
  const atSignIndex = target.lastIndexOf('@');
  const host = target.slice(atSignIndex + 1).trim();
  const user = target.slice(0, Math.max(atSignIndex, 0)).trim();
  if (target.length > 2 * MAX_NAME_LENGTH || host.length > MAX_NAME_LENGTH) {
    throw createTargetError(`The target is too long: a name has at most ${MAX_NAME_LENGTH} characters.`);
  }
  if (escapeUnprintable(target) !== target)
    throw createTargetError(`The target "${escapeUnprintable(target)}" contains a control character.`);
  if (host === '') throw createTargetError('The target has no host: specify an instance ID, a name or an IP address.');
  if (atSignIndex >= 0 && user === '') throw createTargetError(`The target "${target}" has no user before its @.`);
  if (/^[a-z]+:\/\//i.test(target))
    throw createTargetError('The target is a URL: use user@host, and set the port with -p.');
  const query = parseHost(host);
  return atSignIndex < 0 ? { query } : { user, query };
}

function parseHost(text: string): InstanceQuery {
  const lowercaseText = text.toLowerCase();
  if (INSTANCE_ID.test(lowercaseText)) return { kind: 'id', text, id: lowercaseText };
  if (/^i-[0-9a-f]{6,}$/.test(lowercaseText)) {
    throw createTargetError(
      `${text} is not an instance ID: expected 8 or 17 digits after "i-", found ${text.length - 2}.`,
    );
  }
  if (lowercaseText.startsWith('arn:')) {
    const [, region, account, id] = INSTANCE_ARN.exec(lowercaseText) ?? [];
    if (!id || !INSTANCE_ID.test(id)) throw createTargetError(`${text} is not the ARN of an EC2 instance.`);
    return { kind: 'id', text, id, region, account };
  }

  const [, publicAddress, publicRegion] = PUBLIC_DNS.exec(lowercaseText) ?? [];
  const [, privateAddress, id, privateRegion] = PRIVATE_DNS.exec(lowercaseText) ?? [];
  const region = publicRegion ?? privateRegion ?? IMPLICIT_DNS_REGION;
  if (id) return { kind: 'id', text, id, region };
  const dashedAddress = publicAddress ?? privateAddress;
  if (dashedAddress)
    return { kind: 'ec2-dns', text, address: validateIpv4(dashedAddress.replaceAll('-', '.')), region };

  if (/^\d+\.\d+\.\d+\.\d+$/.test(text)) return { kind: 'address', text, address: validateIpv4(text) };
  const ipv6Text = lowercaseText.replace(/^\[(.*)\]$/, '$1');
  if (ipaddr.IPv6.isValid(ipv6Text)) {
    return { kind: 'address', text, address: ipaddr.process(ipv6Text).toString() };
  }
  const [, host, port] = /^(i-[0-9a-f]+|[\w-]+(?:\.[\w-]+)+|\[.*\]):(\d+)$/i.exec(text) ?? [];
  if (port) throw createTargetError(`Set the port with -p: ${host} -p ${port}.`);
  return { kind: 'name', text };
}

function validateIpv4(text: string): string {
  if (!ipaddr.IPv4.isValidFourPartDecimal(text)) throw createTargetError(`${text} is not a valid IPv4 address.`);
  return text;
}

function createTargetError(message: string): InputError {
  return new InputError('bad-target', message);
}
