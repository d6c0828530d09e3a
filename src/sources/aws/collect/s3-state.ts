import { setTimeout as sleep } from 'node:timers/promises';
import { Hash } from '@smithy/core/serde';
import { SignatureV4 } from '@smithy/signature-v4';
import { createMissingFact, type Fact } from '../../../model/fact.ts';
import { readDocumentStream } from '../../../util/document.ts';
import type { AwsSession } from '../session.ts';

/** As in the SDK's standard retry mode. */
const MAX_ATTEMPTS = 3;
const RETRY_DELAY_MS = 100;
/** Also accepts legacy names, with capitals and underscores. It excludes anything that could change the host. */
const BUCKET_NAME = /^[a-z\d][\w.-]{1,253}[a-z\d]$/i;
/** Any other name is not covered by S3's wildcard certificate, so it goes in the path. */
const VIRTUAL_HOSTED_BUCKET_NAME = /^[a-z\d-]{3,63}$/;

function encodeKey(key: string): string {
  return encodeURIComponent(key.toWellFormed())
    .replace(/[!'()*]/g, (character) => `%${character.charCodeAt(0).toString(16).toUpperCase()}`)
    .replaceAll('%2F', '/');
}

function buildBucketUrl({ settings }: AwsSession, region: string, bucket: string): URL {
  const endpoint = settings.resolveEndpoint('s3')?.value;
  if (endpoint) return new URL(`${endpoint.replace(/\/$/, '')}/${bucket}/`);
  const service = `s3${settings.fips ? '-fips' : ''}${settings.dualStack ? '.dualstack' : ''}`;
  const host = `${service}.${region}.amazonaws.com${region.startsWith('cn-') ? '.cn' : ''}`;
  return new URL(VIRTUAL_HOSTED_BUCKET_NAME.test(bucket) ? `https://${bucket}.${host}/` : `https://${host}/${bucket}/`);
}

/** Reads the state file at `key` in `bucket` with `s3:GetObject`. Every failure becomes a missing fact. */
export async function readS3State(
  session: AwsSession,
  region: string,
  bucket: string,
  key: string,
): Promise<Fact<Buffer>> {
  if (!BUCKET_NAME.test(bucket)) return createMissingFact('its bucket is not a valid S3 bucket name');
  const { protocol, host, hostname, port, pathname } = buildBucketUrl(session, region, bucket);
  const { credentials, requestHandler } = session.buildClientConfig('s3', region);
  const sha256 = Hash.bind(null, 'sha256');
  const signer = new SignatureV4({ service: 's3', region, credentials, sha256, uriEscapePath: false });
  const path = pathname + encodeKey(key);
  const request = { method: 'GET', protocol, hostname, port: port ? Number(port) : undefined, path, headers: { host } };
  return session.request('s3:GetObject', async (abortSignal) => {
    for (let attempt = 1; ; attempt++) {
      const signedRequest = (await signer.sign(request)) as Parameters<typeof requestHandler.handle>[0];
      const { response } = await requestHandler.handle(signedRequest, { abortSignal });
      const { statusCode, body } = response;
      const bytes = await readDocumentStream(body, 'the object', 'state');
      if (statusCode === 200) return bytes;
      if (statusCode < 500 || attempt === MAX_ATTEMPTS) {
        const name = /<Code>(\w{1,64})<\/Code>/.exec(bytes.toString())?.[1] ?? 'Unknown';
        throw Object.assign(new Error(name), { name, $metadata: { httpStatusCode: statusCode } });
      }
      await sleep(RETRY_DELAY_MS * attempt);
    }
  });
}
