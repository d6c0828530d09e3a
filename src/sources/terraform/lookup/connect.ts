import { createMissingFact, type Fact, isMissing } from '../../../model/fact.ts';
import type { Environment } from '../../../util/environment.ts';
import { InputError } from '../../../util/input-error.ts';
import type { AwsSession, AwsSettingOverrides, ResourceLookup } from '../../aws/index.ts';
import {
  hasCredentialSource,
  importResourceLookup,
  importS3StateReader,
  importSession,
  resolveMetadataEndpoint,
} from '../../aws/index.ts';
import type { ProviderAccess } from './access.ts';
import type { LookupOptions } from './index.ts';
import { parseStateOutputs, type S3StateLocation, type StateOutputs } from './remote-state.ts';

/** Disables instance metadata credentials in `env` outside EC2, where requesting them would only time out. */
async function disableUnavailableMetadata(env: Environment): Promise<Environment> {
  if (env.AWS_EC2_METADATA_DISABLED) return env;
  return (await resolveMetadataEndpoint(env)) ? env : { ...env, AWS_EC2_METADATA_DISABLED: 'true' };
}

/**
 * Opens an AWS session for lookups. `options` supplies the region and profile if `access` does not. The SDK is loaded
 * only if a credential source exists.
 */
async function openLookupSession(
  access: ProviderAccess,
  options: LookupOptions,
  signal: AbortSignal,
): Promise<Fact<{ session: AwsSession; region: string }>> {
  const env = await disableUnavailableMetadata({ ...options.env, ...access.credentialEnv });
  const sessionSettings: AwsSettingOverrides = {
    credentialOrder: 'terraform',
    region: access.region ?? options.region,
    profile: access.credentialEnv.AWS_ACCESS_KEY_ID ? undefined : (access.profile ?? options.profile),
    origins: {
      region: access.region ? access.origins?.region : undefined,
      profile: access.profile ? access.origins?.profile : undefined,
    },
  };
  try {
    if (!(await hasCredentialSource(sessionSettings, env))) {
      return createMissingFact('no AWS credentials are available for the lookup', { kind: 'credentials' });
    }
    const { openAwsSession } = await importSession();
    const { deadline, ask } = options;
    const session = await openAwsSession({ ...sessionSettings, roles: access.roles, env, ask, deadline, signal });
    signal.addEventListener('abort', () => session.close());
    if (session.region) return { session, region: session.region.value };
    return createMissingFact('neither its provider nor the environment specifies a region', { kind: 'region' });
  } catch (error) {
    if (!(error instanceof InputError)) throw error;
    return createMissingFact(`the AWS lookup failed (${error.message.replace(/\.$/, '')})`);
  }
}

export async function openResourceLookup(
  access: ProviderAccess,
  options: LookupOptions,
  signal: AbortSignal,
): Promise<Fact<ResourceLookup>> {
  const connection = await openLookupSession(access, options, signal);
  if (isMissing(connection)) return connection;
  const { ResourceLookup } = await importResourceLookup();
  return new ResourceLookup(connection.session, connection.region);
}

/** Reads the outputs of the state at `location`, with the backend's own credentials and region. */
export async function fetchS3StateOutputs(
  { access, bucket, key }: S3StateLocation,
  options: LookupOptions,
  signal: AbortSignal,
): Promise<Fact<StateOutputs>> {
  const connection = await openLookupSession(access, options, signal);
  if (isMissing(connection)) return connection;
  const { readS3State } = await importS3StateReader();
  const bytes = await readS3State(connection.session, connection.region, bucket, key);
  return isMissing(bytes) ? bytes : parseStateOutputs(bytes);
}
