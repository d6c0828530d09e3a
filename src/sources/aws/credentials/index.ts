import type { Sourced } from '../../../model/fact.ts';
import type { SettingOrigin } from '../../../model/setting-origin.ts';
import type { Environment } from '../../../util/environment.ts';
import { InputError } from '../../../util/input-error.ts';
import { summarizeAwsError } from '../api/errors.ts';
import type { AwsTransport } from '../api/transport.ts';
import { isMetadataDisabled } from '../caller/instance-metadata.ts';
import {
  hasContainerRole,
  loadProfileCredentials,
  loadSourceCredentials,
  readEnvironmentKeys,
} from './profile-credentials.ts';
import { selectEnvironmentWebIdentity, selectProfileSource } from './profile-source.ts';
import { type AwsSettingOverrides, type AwsSettings, readAwsSettings } from './settings.ts';

export interface AwsCredentials {
  accessKeyId: string;
  secretAccessKey: string;
  sessionToken?: string;
  expiration?: Date;
}

export interface CredentialSource {
  /** Completes "the credentials from …". */
  origin: SettingOrigin;
  /** Set only when the profile supplies the credentials. */
  profile?: Sourced<string>;
  load: () => Promise<AwsCredentials>;
}

const PROFILE_KEYS = [
  'role_arn',
  'sso_session',
  'sso_start_url',
  'sso_account_id',
  'login_session',
  'aws_access_key_id',
  'credential_process',
];
/** Temporary credentials are renewed this long before they expire, so that they do not expire during a request. */
const RENEWAL_MARGIN_MS = 30_000;
const NO_CREDENTIALS =
  'No AWS credentials were found: select a profile with --profile, run "aws configure", or set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.';

/**
 * Selects the credential source. The precedence is: --profile; keys or a web identity in `env`; AWS_PROFILE or the
 * default profile; the container or instance role.
 */
export function selectCredentialSource(
  settings: AwsSettings,
  env: Environment,
  transport: AwsTransport,
  promptMfaCode: (serial: string) => Promise<string>,
): CredentialSource {
  if (!settings.isProfileExplicit && env.AWS_ACCESS_KEY_ID) {
    const keys = readEnvironmentKeys(env);
    return { origin: { kind: 'environment', name: 'AWS_ACCESS_KEY_ID' }, load: async () => keys };
  }
  const context = { settings, env, transport, promptMfaCode };

  const webIdentity = selectEnvironmentWebIdentity(settings, env);
  if (webIdentity) {
    const load = (): Promise<AwsCredentials> =>
      loadSourceCredentials(webIdentity, context).catch((error: Error) => {
        throw new InputError(
          'bad-credentials',
          `Cannot load credentials from AWS_WEB_IDENTITY_TOKEN_FILE: ${summarizeAwsError(error)}.`,
        );
      });
    return { origin: { kind: 'environment', name: 'AWS_WEB_IDENTITY_TOKEN_FILE' }, load };
  }

  const { profile } = settings;
  const source = selectProfileSource(settings);
  if (source) {
    return {
      origin: { kind: 'profile', name: profile.value },
      profile,
      load: () => loadProfileCredentials(source, context),
    };
  }

  const load = async (): Promise<AwsCredentials> => {
    return loadSourceCredentials({ kind: 'machine-role', profile: profile.value, values: {} }, context).catch(() => {
      throw new InputError('no-credentials', NO_CREDENTIALS);
    });
  };
  return { origin: { kind: 'local-role' }, load };
}

/**
 * Creates a provider that returns `initialCredentials` and renews them shortly before they expire. A failed renewal is
 * retried on the next call.
 */
export function createRenewingProvider(
  { load }: CredentialSource,
  initialCredentials: AwsCredentials,
): () => Promise<AwsCredentials> {
  let currentCredentials = initialCredentials;
  let renewal: Promise<void> | undefined;
  const getRemainingMs = (): number => (currentCredentials.expiration?.getTime() ?? Infinity) - Date.now();
  const renewCredentials = async (): Promise<void> => {
    try {
      currentCredentials = await load();
    } catch (error) {
      if (getRemainingMs() <= 0) throw error;
    } finally {
      renewal = undefined;
    }
  };
  return async () => {
    if (getRemainingMs() < RENEWAL_MARGIN_MS) renewal ??= renewCredentials();
    await renewal;
    return currentCredentials;
  };
}

/** Returns false if the environment and config files alone show that there are no credentials. Makes no request. */
export async function hasCredentialSource(overrides: AwsSettingOverrides, env: Environment): Promise<boolean> {
  const { isProfileExplicit, profileValues } = await readAwsSettings(overrides, env);
  const isInEnvironment = !isProfileExplicit && (env.AWS_ACCESS_KEY_ID || env.AWS_WEB_IDENTITY_TOKEN_FILE);
  const isInProfile = PROFILE_KEYS.some((key) => profileValues[key]);
  return Boolean(isInEnvironment || isInProfile) || hasContainerRole(env) || !isMetadataDisabled(env);
}
