import { isIpAddress } from '../../../model/address.ts';
import type { ResourceId } from '../../../model/network.ts';
import type { Environment } from '../../../util/environment.ts';
import { tryReadTextFile } from '../../../util/read-file.ts';
import { fetchShortBody } from './public-ip.ts';

/** The EC2 instance on which sshwhy runs. */
export interface LocalInstance {
  id: ResourceId;
  region?: string;
  privateIp?: string;
}

/** IMDS responds immediately or never, as in a container beyond the hop limit. The margin is for a busy start-up. */
const TIMEOUT_MS = 3000;
const TOKEN_TTL_SECONDS = '60';
/** The firmware strings of Nitro and Xen instances. Both files are world-readable. */
const EC2_DMI_SIGNATURES: [path: string, mark: RegExp][] = [
  ['/sys/devices/virtual/dmi/id/sys_vendor', /^Amazon EC2/],
  ['/sys/devices/virtual/dmi/id/bios_version', /\.amazon\s*$/],
];

export function isMetadataDisabled(env: Environment): boolean {
  return env.AWS_EC2_METADATA_DISABLED?.toLowerCase() === 'true';
}

function isEc2Hardware(): boolean {
  return EC2_DMI_SIGNATURES.some(([path, signature]) => signature.test(tryReadTextFile(path) ?? ''));
}

/** Resolves the IMDS endpoint. Returns the default only on EC2: elsewhere it belongs to another host or times out. */
export async function resolveMetadataEndpoint(env: Environment): Promise<string | undefined> {
  if (isMetadataDisabled(env)) return undefined;
  const customEndpoint = env.AWS_EC2_METADATA_SERVICE_ENDPOINT?.trim();
  if (customEndpoint) return customEndpoint;
  if (!isEc2Hardware()) return undefined;
  const isIpv6 = env.AWS_EC2_METADATA_SERVICE_ENDPOINT_MODE?.toLowerCase() === 'ipv6';
  return isIpv6 ? 'http://[fd00:ec2::254]' : 'http://169.254.169.254';
}

/** Returns the EC2 instance on which this process runs, or `undefined` if instance metadata cannot be read. */
export async function findLocalInstance(env: Environment, signal: AbortSignal): Promise<LocalInstance | undefined> {
  const endpoint = await resolveMetadataEndpoint(env);
  if (!endpoint) return undefined;
  const options = { agent: false, signal: AbortSignal.any([signal, AbortSignal.timeout(TIMEOUT_MS)]) };
  const sendRequest = (path: string, method: string, headers: Record<string, string>): Promise<string> => {
    const url = URL.parse(`/latest/${path}`, endpoint);
    return url ? fetchShortBody(url, { ...options, method, headers }).catch(() => '') : Promise.resolve('');
  };
  const token = await sendRequest('api/token', 'PUT', { 'x-aws-ec2-metadata-token-ttl-seconds': TOKEN_TTL_SECONDS });
  if (!token) return undefined;
  const readMetadata = async (path: string): Promise<string> =>
    (await sendRequest(`meta-data/${path}`, 'GET', { 'x-aws-ec2-metadata-token': token.trim() })).trim();
  const [id, region, privateIp] = await Promise.all([
    readMetadata('instance-id'),
    readMetadata('placement/region'),
    readMetadata('local-ipv4'),
  ]);
  if (!/^i-[0-9a-f]+$/.test(id)) return undefined;
  return { id, ...(/^[a-z0-9-]+$/.test(region) && { region }), ...(isIpAddress(privateIp) && { privateIp }) };
}
