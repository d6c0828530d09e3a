import { randomUUID } from 'node:crypto';
import { readFile } from 'node:fs/promises';
import { devNull } from 'node:os';
import { externalDataInterceptor } from '@smithy/core/config';
import { quote } from 'shlex';
import type { Environment } from '../../../util/environment.ts';
import { InputError } from '../../../util/input-error.ts';
import { escapeUnprintable } from '../../../util/text.ts';
import { summarizeAwsError } from '../api/errors.ts';
import type { AwsTransport } from '../api/transport.ts';
import { isMetadataDisabled } from '../caller/instance-metadata.ts';
import type { AwsCredentials } from './index.ts';
import { createProfileError, type ProfileSource } from './profile-source.ts';
import { readCachedRoleCredentials } from './role-cache.ts';
import { assumeProfileRole, assumeWebIdentityRole } from './roles.ts';
import { type AwsSettings, buildClientSettings, FALLBACK_REGION, type ProfileValues } from './settings.ts';

export interface CredentialContext {
  settings: AwsSettings;
  env: Environment;
  transport: AwsTransport;
  promptMfaCode(serial: string): Promise<string>;
}

const SILENT_LOGGER = { debug: (): void => {}, info: (): void => {}, warn: (): void => {}, error: (): void => {} };
const SSO_SETTINGS = ['sso_start_url', 'sso_region', 'sso_account_id', 'sso_role_name'];
/** The SDK's providers wrap the service's error, so only the message identifies a missing or rejected session. */
const SESSION_EXPIRED = {
  sso: /aws sso login|SSO session|Session token not found|UnauthorizedException/i,
  login:
    /session has expired|reauthenticate|Failed to load (a )?token|Token validation|(AccessDenied|Validation)Exception/i,
};

/**
 * The SDK's providers read their settings from a file, with a narrower syntax and another order than the AWS CLI's.
 * So `load` gets the options for an in-memory config file that contains only `sections`.
 */
async function loadWithConfigFile(
  sections: Record<string, ProfileValues>,
  load: (options: object) => Promise<AwsCredentials>,
): Promise<AwsCredentials> {
  const configFilepath = `sshwhy-config-${randomUUID()}`;
  const lines = Object.entries(sections).flatMap(([header, values]) => [
    `[${header}]`,
    ...Object.entries(values).flatMap(([key, value]) => (value ? [`${key} = ${value}`] : [])),
  ]);
  externalDataInterceptor.interceptFile(configFilepath, lines.join('\n'));
  try {
    return await load({ profile: 'default', configFilepath, filepath: devNull, logger: SILENT_LOGGER });
  } finally {
    delete externalDataInterceptor.getFileRecord()[configFilepath];
  }
}

function buildClientConfig({ settings, transport }: CredentialContext, service: string): object {
  return { ...buildClientSettings(settings, settings.resolveEndpoint(service)), requestHandler: transport };
}

export function readEnvironmentKeys(env: Environment): AwsCredentials {
  const [accessKeyId, secretAccessKey] = [env.AWS_ACCESS_KEY_ID?.trim(), env.AWS_SECRET_ACCESS_KEY?.trim()];
  if (!accessKeyId) throw new InputError('no-credentials', 'AWS_ACCESS_KEY_ID is not set.');
  if (!secretAccessKey) {
    throw new InputError('no-credentials', 'AWS_ACCESS_KEY_ID is set but AWS_SECRET_ACCESS_KEY is not.');
  }
  const sessionToken = (env.AWS_SECURITY_TOKEN || env.AWS_SESSION_TOKEN)?.trim() || undefined;
  return { accessKeyId, secretAccessKey, sessionToken };
}

async function loadSsoCredentials(
  { profile, values }: ProfileSource,
  context: CredentialContext,
): Promise<AwsCredentials> {
  const sessionName = values.sso_session;
  const session = sessionName ? context.settings.profiles.ssoSessions.get(sessionName) : {};
  if (!session) throw createProfileError(profile, `its sso_session "${sessionName}" is not defined`);
  const mergedValues = { ...values, ...session };
  const missingKeys = SSO_SETTINGS.filter((key) => !mergedValues[key]);
  if (missingKeys.length > 0)
    throw createProfileError(profile, `it uses SSO but does not set ${missingKeys.join(', ')}`);
  const [{ fromSSO }, { SSOClient }] = await Promise.all([
    import('@aws-sdk/credential-provider-sso'),
    import('@aws-sdk/nested-clients/sso'),
  ]);
  const ssoClient = new SSOClient({ ...buildClientConfig(context, 'sso'), region: mergedValues.sso_region });
  // The SDK restricts the name in `[sso-session NAME]`, but not in its internal form of that header.
  return loadWithConfigFile({ default: mergedValues, [`sso-session.${sessionName}`]: session }, (options) =>
    fromSSO({ ...options, ssoClient, clientConfig: buildClientConfig(context, 'sso_oidc') })(),
  );
}

/**
 * Loads one profile. Avoids the SDK's default chain, which would fall back from a broken profile to the instance role.
 */
async function loadSdkProfile(values: ProfileValues, extraOptions: object = {}): Promise<AwsCredentials> {
  const { fromIni } = await import('@aws-sdk/credential-provider-ini');
  return loadWithConfigFile({ default: values }, (options) => fromIni({ ...options, ...extraOptions })());
}

export function hasContainerRole(env: Environment): boolean {
  return Boolean(env.AWS_CONTAINER_CREDENTIALS_RELATIVE_URI || env.AWS_CONTAINER_CREDENTIALS_FULL_URI);
}

/** Loads the credentials for `name`, which is a value of `credential_source`. */
async function loadNamedSource(name: string | undefined, env: Environment): Promise<AwsCredentials> {
  if (name === 'Environment') return readEnvironmentKeys(env);
  if (name === 'Ec2InstanceMetadata' && isMetadataDisabled(env)) throw new Error('instance metadata is disabled');
  // The SDK reads credential_source only for a role, so this one passes its source's credentials through.
  const passThroughCredentials = async (credentials: AwsCredentials): Promise<AwsCredentials> => credentials;
  return loadSdkProfile({ role_arn: 'unused', credential_source: name }, { roleAssumer: passThroughCredentials });
}

/** Loads the credentials of `source`, and rejects with the provider's own error. */
export async function loadSourceCredentials(
  source: ProfileSource,
  context: CredentialContext,
): Promise<AwsCredentials> {
  const { profile, values } = source;
  const { settings } = context;
  switch (source.kind) {
    case 'keys': {
      const { aws_access_key_id: accessKeyId, aws_secret_access_key: secretAccessKey } = values;
      if (!accessKeyId || !secretAccessKey) throw createProfileError(profile, 'aws_secret_access_key is not set');
      return { accessKeyId, secretAccessKey, sessionToken: values.aws_security_token || values.aws_session_token };
    }
    case 'role':
      return (
        readCachedRoleCredentials(settings.roleCacheDirectory, values) ??
        assumeProfileRole(values, await loadProfileCredentials(source.source, context), context)
      );
    case 'web-identity':
      return assumeWebIdentityRole(values, await readFile(values.web_identity_token_file ?? '', 'utf8'), context);
    case 'sso':
      return loadSsoCredentials(source, context);
    case 'login': {
      const region = settings.region?.value ?? values.region ?? FALLBACK_REGION;
      const clientConfig = buildClientConfig(context, 'signin');
      return loadSdkProfile({ login_session: values.login_session, region }, { clientConfig });
    }
    case 'process':
      return loadSdkProfile({ credential_process: values.credential_process });
    case 'credential-source':
      return loadNamedSource(values.credential_source, context.env);
    case 'machine-role':
      return loadNamedSource(hasContainerRole(context.env) ? 'EcsContainer' : 'Ec2InstanceMetadata', context.env);
  }
}

/** Rejects with an InputError that names the profile that failed, which may be a `source_profile`. */
export function loadProfileCredentials(source: ProfileSource, context: CredentialContext): Promise<AwsCredentials> {
  return loadSourceCredentials(source, context).catch((error: Error) => {
    throw error instanceof InputError ? error : toInputError(source, error);
  });
}

function toInputError({ kind, profile }: ProfileSource, error: Error): InputError {
  // A failed credential_process quotes its command line and output, either of which can contain a secret.
  if (kind === 'process') {
    return createProfileError(profile, 'its credential_process failed or printed no valid credentials');
  }
  if ((kind === 'sso' || kind === 'login') && SESSION_EXPIRED[kind].test(error.message)) {
    const [label, command] = kind === 'sso' ? ['SSO', 'aws sso login'] : ['login', 'aws login'];
    const message = `The ${label} session of profile ${profile} has expired or was never started: run "${command} --profile ${quote(profile)}".`;
    return new InputError('expired-credentials', escapeUnprintable(message));
  }
  const { code, message } = createProfileError(profile, summarizeAwsError(error));
  return new InputError(/^Expired/.test(error.name) ? 'expired-credentials' : code, message);
}
