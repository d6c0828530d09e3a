import { createMissingFact, type Fact, isMissing } from '../../../model/fact.ts';
import { formatOrigin } from '../../../model/setting-origin.ts';
import { Unknown } from '../../../parsers/hcl/values/value.ts';
import type { Environment } from '../../../util/environment.ts';
import type { AwsSessionOptions } from '../../aws/index.ts';
import { resolveProviderScope } from '../aws/provider-scope.ts';
import type { BlockView, ResourceInstance } from '../configuration.ts';

/** The settings needed to access the account and region of a provider. They can contain secrets. */
export interface ProviderAccess extends Pick<AwsSessionOptions, 'region' | 'profile' | 'origins' | 'roles'> {
  /** The provider's static credentials, as the equivalent environment variables. */
  credentialEnv: Environment;
}

/** These arguments are not honored: the files can run a `credential_process`, and a configuration is never executed. */
const SHARED_FILE_ARGUMENTS = ['shared_config_files', 'shared_credentials_files', 'shared_credentials_file'];
const DEFAULT_SHARED_FILE = /^(~|\$HOME)\/\.aws\/(credentials|config)$/;
const CREDENTIAL_VARIABLES = {
  access_key: 'AWS_ACCESS_KEY_ID',
  secret_key: 'AWS_SECRET_ACCESS_KEY',
  token: 'AWS_SESSION_TOKEN',
};

/** Returns why the caller's AWS settings could select a different account than provider `block` does. */
function findAccessBlocker(block: BlockView, env: Environment): string | undefined {
  const hasEndpoint = block
    .listBlocks('endpoints')
    .some((endpoints) => endpoints instanceof Unknown || endpoints.get('ec2'));
  if (hasEndpoint && !env.AWS_ENDPOINT_URL && !env.AWS_ENDPOINT_URL_EC2) {
    return 'sets a custom EC2 endpoint, which sshwhy uses only if it is given in AWS_ENDPOINT_URL';
  }
  if (block.listBlocks('assume_role_with_web_identity').length > 0) return 'uses assume_role_with_web_identity';
  if (env.AWS_CONFIG_FILE || env.AWS_SHARED_CREDENTIALS_FILE) return undefined;
  const isDefaultPath = (path: unknown): boolean =>
    !path || (typeof path === 'string' && DEFAULT_SHARED_FILE.test(path.replace(env.HOME || '~', '~')));
  const customFileArgument = SHARED_FILE_ARGUMENTS.find((name) => ![block.get(name)].flat().every(isDefaultPath));
  return (
    customFileArgument &&
    `sets ${customFileArgument}, which sshwhy reads only through AWS_CONFIG_FILE and AWS_SHARED_CREDENTIALS_FILE`
  );
}

function readStaticCredentials(block: BlockView | undefined): Fact<Pick<ProviderAccess, 'credentialEnv'>> {
  if (!block?.get('access_key')) return { credentialEnv: {} };
  const credentialEnv: Environment = { AWS_SECURITY_TOKEN: '' };
  for (const [argument, variable] of Object.entries(CREDENTIAL_VARIABLES)) {
    const value = block.get(argument);
    if (value instanceof Unknown)
      return createMissingFact(`its provider's ${argument} is unknown: ${value.reason}`, value.input);
    credentialEnv[variable] = typeof value === 'string' ? value : '';
  }
  return { credentialEnv };
}

/** Resolves how to access the account and region of `resource`. `overrides` take precedence over its provider. */
export function resolveProviderAccess(
  resource: ResourceInstance,
  env: Environment,
  overrides: { region?: string; profile?: string } = {},
): Fact<ProviderAccess> {
  const scope = resolveProviderScope(resource);
  const provider = resource.getProvider();
  const block = provider instanceof Unknown ? undefined : provider.block;
  const origin = { kind: 'provider', name: scope.provider } as const;
  const label = formatOrigin(origin);
  const blocker = block && !overrides.profile && findAccessBlocker(block, env);
  if (blocker) return createMissingFact(`${label} ${blocker}`);
  const region = overrides.region ?? scope.region;
  if (isMissing(region)) return createMissingFact(`the region of ${label} is unknown: ${region.missing}`, region.input);
  const origins = { region: overrides.region ? undefined : origin };
  if (overrides.profile) return { region: region ?? undefined, profile: overrides.profile, origins, credentialEnv: {} };

  const { profile, roles } = scope;
  const staticCredentials = readStaticCredentials(block);
  if (isMissing(staticCredentials)) return staticCredentials;
  const { credentialEnv } = staticCredentials;
  if (isMissing(profile))
    return createMissingFact(`the profile of ${label} is unknown: ${profile.missing}`, profile.input);
  if (isMissing(roles)) return createMissingFact(`the role of ${label} is unknown: ${roles.missing}`, roles.input);
  return {
    region: region ?? undefined,
    profile: credentialEnv.AWS_ACCESS_KEY_ID ? undefined : (profile ?? undefined),
    origins: { ...origins, profile: origin },
    roles,
    credentialEnv,
  };
}
