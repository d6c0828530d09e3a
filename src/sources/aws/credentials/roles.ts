import { InputError } from '../../../util/input-error.ts';
import { escapeUnprintable } from '../../../util/text.ts';
import { summarizeAwsError } from '../api/errors.ts';
import type { AwsTransport } from '../api/transport.ts';
import type { AwsCredentials, CredentialSource } from './index.ts';
import type { CredentialContext } from './profile-credentials.ts';
import { hasSufficientLifetime } from './role-cache.ts';
import { type AwsSettings, buildClientSettings, FALLBACK_REGION, type ProfileValues } from './settings.ts';

export interface AssumedRole {
  arn: string;
  sessionName?: string;
  /** May be a secret: keep it out of evidence. */
  externalId?: string;
  sourceIdentity?: string;
  tags?: Record<string, string>;
  transitiveTagKeys?: string[];
}

/** Caches MFA role credentials in memory, so that a repeated check does not prompt for another code. */
const mfaCredentialCache = new Map<string, AwsCredentials>();

function buildStsConfig(settings: AwsSettings, requestHandler: AwsTransport): object {
  return {
    ...buildClientSettings(settings, settings.stsEndpoint),
    region: settings.region?.value ?? FALLBACK_REGION,
    requestHandler,
  };
}

const DEFAULT_SESSION_NAME = 'sshwhy';

/** Assumes the profile's `role_arn` with the `source` credentials, at this session's STS endpoint. */
export async function assumeProfileRole(
  values: ProfileValues,
  source: AwsCredentials,
  { settings, transport, promptMfaCode }: CredentialContext,
): Promise<AwsCredentials> {
  const key = JSON.stringify([settings.stsEndpoint, source.accessKeyId, values]);
  const cachedCredentials = mfaCredentialCache.get(key);
  if (cachedCredentials && hasSufficientLifetime(cachedCredentials.expiration)) return cachedCredentials;
  const TokenCode = values.mfa_serial ? await promptMfaCode(values.mfa_serial) : undefined;
  const { getDefaultRoleAssumer } = await import('@aws-sdk/nested-clients/sts');
  const roleCredentials = await getDefaultRoleAssumer(buildStsConfig(settings, transport))(source, {
    RoleArn: values.role_arn,
    RoleSessionName: values.role_session_name || DEFAULT_SESSION_NAME,
    ExternalId: values.external_id || undefined,
    DurationSeconds: Number(values.duration_seconds) || undefined,
    SerialNumber: values.mfa_serial || undefined,
    TokenCode,
  });
  if (TokenCode) mfaCredentialCache.set(key, roleCredentials);
  return roleCredentials;
}

export async function assumeWebIdentityRole(
  values: ProfileValues,
  token: string,
  { settings, transport }: CredentialContext,
): Promise<AwsCredentials> {
  if (!values.role_arn) throw new Error('neither AWS_ROLE_ARN nor role_arn is set');
  const { getDefaultRoleAssumerWithWebIdentity } = await import('@aws-sdk/nested-clients/sts');
  return getDefaultRoleAssumerWithWebIdentity(buildStsConfig(settings, transport))({
    RoleArn: values.role_arn,
    RoleSessionName: values.role_session_name || DEFAULT_SESSION_NAME,
    WebIdentityToken: token,
  });
}

/**
 * Creates a source that assumes `role` with the credentials of `source`, as a Terraform provider's `assume_role` does.
 */
export function createAssumeRoleSource(
  role: AssumedRole,
  source: CredentialSource,
  settings: AwsSettings,
  requestHandler: AwsTransport,
): CredentialSource {
  const load = async (): Promise<AwsCredentials> => {
    const credentials = await source.load();
    const { AssumeRoleCommand, STSClient } = await import('@aws-sdk/nested-clients/sts');
    const input = {
      RoleArn: role.arn,
      RoleSessionName: role.sessionName ?? DEFAULT_SESSION_NAME,
      ExternalId: role.externalId,
      SourceIdentity: role.sourceIdentity,
      Tags: role.tags && Object.entries(role.tags).map(([Key, Value]) => ({ Key, Value })),
      TransitiveTagKeys: role.transitiveTagKeys,
    };
    const throwAssumeRoleError = (cause: string): never => {
      throw new InputError('bad-credentials', escapeUnprintable(`Cannot assume role ${role.arn}: ${cause}.`));
    };
    const { Credentials: roleCredentials } = await new STSClient({
      ...buildStsConfig(settings, requestHandler),
      credentials,
    })
      .send(new AssumeRoleCommand(input))
      // The STS error message can quote the external ID, so only the error name is shown.
      .catch((error: Error) => throwAssumeRoleError('$fault' in error ? error.name : summarizeAwsError(error)));
    if (!roleCredentials?.AccessKeyId || !roleCredentials.SecretAccessKey)
      return throwAssumeRoleError('STS returned no credentials');
    const { AccessKeyId: accessKeyId, SecretAccessKey: secretAccessKey } = roleCredentials;
    return {
      accessKeyId,
      secretAccessKey,
      sessionToken: roleCredentials.SessionToken,
      expiration: roleCredentials.Expiration,
    };
  };
  return { origin: { kind: 'assumed-role', arn: role.arn, source: source.origin }, profile: source.profile, load };
}
