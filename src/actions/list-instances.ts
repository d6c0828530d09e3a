import { getKnownValue } from '../model/fact.ts';
import {
  FALLBACK_REGION,
  importFleetCollector,
  importSession,
  type ListedInstance,
  readProfiles,
} from '../sources/aws/index.ts';
import type { Environment } from '../util/environment.ts';
import { InputError } from '../util/input-error.ts';
import type { Prompter } from '../util/prompt.ts';

export type { ListedInstance };

/** Listing a large region takes a minute or two. The partial list is usable in the meantime. */
const LISTING_TIMEOUT_MS = 300_000;

export interface AccountScope {
  region?: string;
  profile?: string;
}

export interface ListingHooks {
  signal: AbortSignal;
  ask: Prompter;
  /** Called with the resolved region and profile, and the account's enabled regions. */
  onScope(scope: AccountScope, regions: Promise<string[]>): void;
  onPage(instances: ListedInstance[]): void;
}

/**
 * Passes each page of instances in `scope` to `hooks.onPage`. Lists the regions in the same session, to avoid a
 * second MFA prompt.
 */
export async function streamInstances(scope: AccountScope, env: Environment, hooks: ListingHooks): Promise<void> {
  const { signal, ask } = hooks;
  // Shell completion needs only `listProfileNames`, and must not load the AWS SDK.
  const [{ openAwsSession }, { listInstances }] = await Promise.all([importSession(), importFleetCollector()]);
  const session = await openAwsSession({ ...scope, env, ask, signal, deadline: Date.now() + LISTING_TIMEOUT_MS });
  const region = session.region?.value;
  const regions = session.call(region ?? FALLBACK_REGION, 'DescribeRegions', {}).then(
    (response) => (getKnownValue(response)?.Regions ?? []).flatMap(({ RegionName }) => RegionName ?? []).sort(),
    // The user can still type a region name.
    () => [],
  );
  hooks.onScope({ region, profile: session.profile?.value }, regions);
  try {
    if (region === undefined) throw new InputError('no-region', 'No AWS region is set: choose one with Ctrl-R.');
    for await (const page of listInstances(session, region)) hooks.onPage(page);
  } finally {
    void regions.finally(session.close);
  }
}

/** Lists the profiles in the AWS config and credentials files that `env` selects. */
export async function listProfileNames(env: Environment): Promise<string[]> {
  return (await readProfiles(env)).names.sort();
}
