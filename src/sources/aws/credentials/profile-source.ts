import type { Environment } from '../../../util/environment.ts';
import { InputError } from '../../../util/input-error.ts';
import { escapeUnprintable } from '../../../util/text.ts';
import type { AwsSettings, ProfileValues } from './settings.ts';

type ProviderKind = 'keys' | 'web-identity' | 'sso' | 'login' | 'process' | 'credential-source' | 'machine-role';

/** The part of a profile that supplies credentials. A role is assumed with the credentials of its `source`. */
export type ProfileSource = { profile: string; values: ProfileValues } & (
  | { kind: ProviderKind }
  | { kind: 'role'; source: ProfileSource }
);

type Candidate = [kind: ProviderKind, values: ProfileValues, isConfigured: string | undefined];

export function createProfileError(profile: string, cause: string): InputError {
  return new InputError(
    'bad-credentials',
    escapeUnprintable(`Cannot load credentials from profile ${profile}: ${cause}.`),
  );
}

export function getProfileValues({ profiles }: Pick<AwsSettings, 'profiles'>, name: string): ProfileValues {
  return { ...profiles.configFile.get(name), ...profiles.credentialsFile.get(name) };
}

/** The order is that of botocore's `ProfileProviderBuilder`, or of the Go SDK's `resolveCredsFromProfile`. */
function selectProvider(settings: AwsSettings, profile: string): ProfileSource | undefined {
  const values = getProfileValues(settings, profile);
  // A key is never paired with the other file's secret or session token.
  const [credentialsFileKeys, configFileKeys] = [settings.profiles.credentialsFile, settings.profiles.configFile].map(
    (file): Candidate => ['keys', file.get(profile) ?? {}, file.get(profile)?.aws_access_key_id],
  ) as [Candidate, Candidate];
  const webIdentity: Candidate = ['web-identity', values, values.web_identity_token_file];
  const login: Candidate = ['login', values, values.login_session];
  const process: Candidate = ['process', values, values.credential_process];
  const ssoRole = values.sso_account_id || values.sso_role_name;
  const candidates: Candidate[] =
    settings.credentialOrder === 'cli'
      ? [webIdentity, ['sso', values, ssoRole], credentialsFileKeys, login, process, configFileKeys]
      : [
          credentialsFileKeys,
          configFileKeys,
          ['credential-source', values, values.credential_source],
          webIdentity,
          ['sso', values, ssoRole || values.sso_session || values.sso_start_url],
          login,
          process,
        ];
  const candidate = candidates.find(([, , isConfigured]) => isConfigured);
  return candidate && { kind: candidate[0], profile, values: candidate[1] };
}

/** `visited` lists the profiles whose `source_profile` led to `profile`. */
function selectSource(settings: AwsSettings, profile: string, visited: string[]): ProfileSource | undefined {
  const values = getProfileValues(settings, profile);
  const provider = selectProvider(settings, profile);
  // A source profile that has keys ends the chain, even if it also has a role.
  const endsChain = visited.length > 0 && values.aws_access_key_id;
  if (!values.role_arn || provider?.kind === 'web-identity' || endsChain) return provider;

  const { source_profile: sourceProfile, credential_source: credentialSource } = values;
  if (visited.includes(profile)) throw createProfileError(profile, 'its source_profile chain is circular');
  if (sourceProfile && credentialSource) {
    throw createProfileError(profile, 'it sets both source_profile and credential_source');
  }
  let source: ProfileSource | undefined;
  if (sourceProfile) source = selectSource(settings, sourceProfile, [...visited, profile]);
  else if (settings.credentialOrder === 'terraform') source = provider ?? { kind: 'machine-role', profile, values };
  else if (credentialSource) source = { kind: 'credential-source', profile, values };
  if (source) return { kind: 'role', profile, values, source };
  throw createProfileError(
    profile,
    sourceProfile
      ? `its source_profile "${sourceProfile}" does not exist or has no credentials`
      : 'its role_arn needs source_profile or credential_source',
  );
}

/** Returns undefined if the selected profile configures no credentials. Throws an InputError if it is inconsistent. */
export function selectProfileSource(settings: AwsSettings): ProfileSource | undefined {
  return selectSource(settings, settings.profile.value, []);
}

/** Returns the web identity that the environment configures, unless the profile takes precedence. */
export function selectEnvironmentWebIdentity(settings: AwsSettings, env: Environment): ProfileSource | undefined {
  if (settings.isProfileExplicit || !env.AWS_WEB_IDENTITY_TOKEN_FILE) return undefined;
  // Only the CLI falls back to the profile's role_arn, and tries the profile's own role first.
  const fallback = settings.credentialOrder === 'cli' ? settings.profileValues : {};
  if (fallback.role_arn && !fallback.web_identity_token_file) return undefined;
  const values = {
    web_identity_token_file: env.AWS_WEB_IDENTITY_TOKEN_FILE,
    role_arn: env.AWS_ROLE_ARN || fallback.role_arn,
    role_session_name: env.AWS_ROLE_SESSION_NAME || fallback.role_session_name,
  };
  return { kind: 'web-identity', profile: settings.profile.value, values };
}
