import { Hash } from '@smithy/core/serde';
import { SignatureV4 } from '@smithy/signature-v4';
import type { AwsCredentials } from '../../aws/index.ts';

/** As in the AWS CLI. It limits the time to open the tunnel, not the tunnel's duration. */
const EXPIRY_SECONDS = 60;
/**
 * The service's limit. A duration is always sent, since an IAM policy that limits `maxTunnelDuration` denies a request
 * without one.
 */
const MAX_TUNNEL_SECONDS = 3600;

export interface EiceTunnelRequest {
  /** The endpoint's DNS name. */
  host: string;
  endpointId: string;
  region: string;
  address: string;
  port: number;
  durationSeconds: number;
}

/** Returns a presigned URL for the tunnel. Never print or save it: it grants access and contains the session token. */
export async function presignTunnelUrl(
  { host, endpointId, region, address, port, durationSeconds }: EiceTunnelRequest,
  credentials: AwsCredentials,
  signingDate: Date = new Date(),
): Promise<string> {
  const sha256 = Hash.bind(null, 'sha256');
  const signer = new SignatureV4({ service: 'ec2-instance-connect', region, credentials, sha256 });
  const query = {
    instanceConnectEndpointId: endpointId,
    remotePort: String(port),
    privateIpAddress: address,
    maxTunnelDuration: String(Math.max(1, Math.min(Math.ceil(durationSeconds), MAX_TUNNEL_SECONDS))),
  };
  const request = { method: 'GET', protocol: 'wss:', hostname: host, path: '/openTunnel', headers: { host }, query };
  const signedRequest = await signer.presign(request, { expiresIn: EXPIRY_SECONDS, signingDate });
  const queryParameters = Object.entries(signedRequest.query ?? {}).map(
    ([name, value]) => `${name}=${encodeURIComponent(`${value}`)}`,
  );
  return `wss://${host}${signedRequest.path}?${queryParameters.join('&')}`;
}
