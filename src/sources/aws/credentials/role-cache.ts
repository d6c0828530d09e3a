import { createHash } from 'node:crypto';
import { join } from 'node:path';
import { tryReadTextFile } from '../../../util/read-file.ts';
import type { AwsCredentials } from './index.ts';
import type { ProfileValues } from './settings.ts';

/** Credentials that expire sooner than this might expire during the run. */
const MIN_REMAINING_LIFETIME_MS = 120_000;

export function hasSufficientLifetime(expiration: Date | undefined): boolean {
  return (expiration?.getTime() ?? 0) - Date.now() > MIN_REMAINING_LIFETIME_MS;
}

/** Computes the AWS CLI's cache file name: a hash of the AssumeRole arguments as Python JSON with sorted keys. */
function computeCacheKey(profile: ProfileValues): string {
  const members = Object.entries({
    DurationSeconds: profile.duration_seconds ? Number(profile.duration_seconds) : undefined,
    ExternalId: profile.external_id,
    RoleArn: profile.role_arn,
    RoleSessionName: profile.role_session_name,
    SerialNumber: profile.mfa_serial,
  }).flatMap(([name, value]) => (value ? [`"${name}": ${JSON.stringify(value)}`] : []));
  return createHash('sha1')
    .update(`{${members.join(', ')}}`)
    .digest('hex');
}

/**
 * Reads the credentials that the AWS CLI cached in `cacheDirectory` for the role of `profile`. Never writes the cache.
 */
export function readCachedRoleCredentials(
  cacheDirectory: string,
  profile: ProfileValues | undefined,
): AwsCredentials | undefined {
  if (!profile?.role_arn) return undefined;
  try {
    const cachedCredentials = JSON.parse(
      tryReadTextFile(join(cacheDirectory, `${computeCacheKey(profile)}.json`)) ?? '',
    ).Credentials;
    const {
      AccessKeyId: accessKeyId,
      SecretAccessKey: secretAccessKey,
      SessionToken: sessionToken,
    } = cachedCredentials;
    // Some AWS CLI versions write the time zone as "UTC".
    const expiration = new Date(cachedCredentials.Expiration.replace(/UTC$/, 'Z'));
    const isComplete = [accessKeyId, secretAccessKey, sessionToken].every((value) => typeof value === 'string');
    return isComplete && hasSufficientLifetime(expiration)
      ? { accessKeyId, secretAccessKey, sessionToken, expiration }
      : undefined;
  } catch {
    // The cache file is missing or corrupt, so the caller assumes the role again.
    return undefined;
  }
}
