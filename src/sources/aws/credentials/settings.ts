import { readFile } from 'node:fs/promises';
import { homedir } from 'node:os';
import { join } from 'node:path';
import type { Sourced } from '../../../model/fact.ts';
import { formatOrigin, type SettingOrigin } from '../../../model/setting-origin.ts';
import type { Environment } from '../../../util/environment.ts';
import { InputError } from '../../../util/input-error.ts';
import { escapeUnprintable, formatList } from '../../../util/text.ts';
import { parseSections, type SectionValues, selectSections } from './config-file.ts';
import { getProfileValues } from './profile-source.ts';

/** The region for non-regional calls when none is configured. An account cannot disable it. */
export const FALLBACK_REGION = 'us-east-1';

export type ProfileValues = SectionValues;

/** The precedence that selects the credentials: that of the AWS CLI, or that of Terraform's Go SDK. */
export type CredentialOrder = 'cli' | 'terraform';

/** The AWS CLI's settings, in the CLI's order of precedence, which is not always the SDK's. */
export interface AwsSettings {
  profiles: Profiles;
  credentialOrder: CredentialOrder;
  profile: Sourced<string>;
  /** True if the profile was specified for this run, so that it takes precedence over keys in the environment. */
  isProfileExplicit: boolean;
  profileValues: ProfileValues;
  /** The directory in which the AWS CLI caches the credentials of assumed roles. */
  roleCacheDirectory: string;
  region?: Sourced<string>;
  endpoint?: Sourced<string>;
  stsEndpoint?: Sourced<string>;
  /** Returns the custom endpoint of `service`, which is named as in the config file, such as `ssm`. */
  resolveEndpoint(service: string): Sourced<string> | undefined;
  caBundle?: Sourced<string>;
  fips: boolean;
  dualStack: boolean;
}

/** Settings that take precedence over the environment. */
export interface AwsSettingOverrides {
  region?: string;
  profile?: string;
  /** The origin of each setting that did not come from its flag. */
  origins?: { region?: SettingOrigin; profile?: SettingOrigin };
  /** Defaults to `cli`. */
  credentialOrder?: CredentialOrder;
}

interface Profiles {
  configPath: string;
  /** The profiles of each file, by name. */
  configFile: Map<string, ProfileValues>;
  credentialsFile: Map<string, ProfileValues>;
  ssoSessions: Map<string, SectionValues>;
  services: Map<string, SectionValues>;
  names: string[];
}

function expandHome(path: string, env: Environment): string {
  return /^~[/\\]/.test(path) ? join(env.HOME || env.USERPROFILE || homedir(), path.slice(2)) : path;
}

export async function readProfiles(env: Environment): Promise<Profiles> {
  const configPath = expandHome(env.AWS_CONFIG_FILE || '~/.aws/config', env);
  const credentialsPath = expandHome(env.AWS_SHARED_CREDENTIALS_FILE || '~/.aws/credentials', env);
  const [sections, credentialsFile] = await Promise.all([readSections(configPath), readSections(credentialsPath)]);
  const configFile = selectSections(sections, 'profile');
  return {
    configPath,
    configFile,
    credentialsFile,
    ssoSessions: selectSections(sections, 'sso-session'),
    services: selectSections(sections, 'services'),
    names: [...new Set([...configFile.keys(), ...credentialsFile.keys()])],
  };
}

async function readSections(path: string): Promise<Map<string, SectionValues>> {
  return parseSections(await readFile(path, 'utf8').catch(() => ''));
}

export async function readAwsSettings(overrides: AwsSettingOverrides, env: Environment): Promise<AwsSettings> {
  const profiles = await readProfiles(env);
  const readVariable = (name: string): Sourced<string> | undefined =>
    toSourced(env[name], { kind: 'environment', name });

  const explicitProfile = toSourced(
    overrides.profile,
    overrides.origins?.profile ?? { kind: 'flag', name: '--profile' },
  );
  const namedProfile = explicitProfile ?? readVariable('AWS_PROFILE') ?? readVariable('AWS_DEFAULT_PROFILE');
  if (namedProfile && !profiles.names.includes(namedProfile.value))
    throw createUnknownProfileError(namedProfile, profiles);
  const profile: Sourced<string> = namedProfile ?? { value: 'default', origin: { kind: 'default' } };
  const profileValues = getProfileValues({ profiles }, profile.value);
  const toProfileSetting = (value: string | undefined): Sourced<string> | undefined =>
    toSourced(value, { kind: 'profile', name: profile.value });
  const isEnabled = (key: string): boolean =>
    (readVariable(`AWS_${key.toUpperCase()}`) ?? toProfileSetting(profileValues[key]))?.value.toLowerCase() === 'true';

  const region =
    toSourced(overrides.region, overrides.origins?.region ?? { kind: 'flag', name: '--region' }) ??
    readVariable('AWS_REGION') ??
    readVariable('AWS_DEFAULT_REGION') ??
    toProfileSetting(profileValues.region);
  const resolveEndpoint = (service: string): Sourced<string> | undefined => {
    const endpoint =
      readVariable(`AWS_ENDPOINT_URL_${service.toUpperCase()}`) ??
      readVariable('AWS_ENDPOINT_URL') ??
      toProfileSetting(profiles.services.get(profileValues.services ?? '')?.[`${service}.endpoint_url`]) ??
      toProfileSetting(profileValues.endpoint_url);
    return endpoint && !isEnabled('ignore_configured_endpoint_urls') ? validateEndpoint(endpoint) : undefined;
  };
  const caBundle = readVariable('AWS_CA_BUNDLE') ?? toProfileSetting(profileValues.ca_bundle);
  return {
    profiles,
    credentialOrder: overrides.credentialOrder ?? 'cli',
    profile,
    isProfileExplicit: explicitProfile !== undefined,
    profileValues,
    roleCacheDirectory: expandHome('~/.aws/cli/cache', env),
    region: region && validateRegion(region),
    endpoint: resolveEndpoint('ec2'),
    stsEndpoint: resolveEndpoint('sts'),
    resolveEndpoint,
    caBundle: caBundle && { ...caBundle, value: expandHome(caBundle.value, env) },
    fips: isEnabled('use_fips_endpoint'),
    dualStack: isEnabled('use_dualstack_endpoint'),
  };
}

/** Builds SDK client options. Each is explicit, because the SDK would otherwise read it from `process.env`. */
export function buildClientSettings(settings: AwsSettings, endpoint: Sourced<string> | undefined): object {
  return {
    endpoint: endpoint?.value,
    ignoreConfiguredEndpointUrls: true,
    useFipsEndpoint: settings.fips && !endpoint,
    useDualstackEndpoint: settings.dualStack && !endpoint,
    defaultsMode: 'standard',
    retryMode: 'standard',
    maxAttempts: 3,
  };
}

function toSourced(value: string | undefined, origin: SettingOrigin): Sourced<string> | undefined {
  return value?.trim() ? { value: value.trim(), origin } : undefined;
}

function createUnknownProfileError({ value, origin }: Sourced<string>, { names, configPath }: Profiles): InputError {
  const hint = names.length > 0 ? `available profiles: ${formatList(names)}` : `${configPath} defines none`;
  return new InputError(
    'unknown-profile',
    escapeUnprintable(`There is no AWS profile "${value}" (from ${formatOrigin(origin)}); ${hint}.`),
  );
}

export function validateRegion({ value, origin }: Sourced<string>): Sourced<string> {
  const region = value.toLowerCase();
  if (/^[a-z]+(-[a-z]+)+-\d+$/.test(region)) return { value: region, origin };
  const zoneRegion = /^([a-z-]+-\d+)[a-z]$/.exec(region)?.[1];
  const hint = zoneRegion
    ? `an availability zone; its region is ${zoneRegion}`
    : 'not a region name, such as eu-west-1';
  throw new InputError('bad-region', escapeUnprintable(`"${value}" (from ${formatOrigin(origin)}) is ${hint}.`));
}

function validateEndpoint(endpoint: Sourced<string>): Sourced<string> {
  if (/^https?:$/.test(URL.parse(endpoint.value)?.protocol ?? '')) return endpoint;
  throw new InputError(
    'bad-endpoint',
    escapeUnprintable(`The endpoint from ${formatOrigin(endpoint.origin)} is not an http or https URL.`),
  );
}
