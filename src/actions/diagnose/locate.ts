import { createMissingFact, type Fact, isMissing } from '../../model/fact.ts';
import type { InstanceQuery } from '../../model/target.ts';
import type { AwsSession } from '../../sources/aws/index.ts';
import {
  type FoundInstance,
  findInOtherRegions,
  findInstance,
  GroupMatchError,
  importInstanceSearch,
} from '../../sources/aws/index.ts';
import { raceWithAbort } from '../../util/deadline.ts';
import { resolveHostName } from '../../util/dns-lookup.ts';
import { InputError } from '../../util/input-error.ts';
import { formatNameSuggestion } from '../../util/spelling.ts';
import { escapeUnprintable } from '../../util/text.ts';
import { InstanceGroupError } from './instance-group.ts';
import { needsAws, type RunContext, waitForAws } from './run-context.ts';

export interface InstanceLookupResult {
  instance: Fact<FoundInstance | null>;
  /** The target's IP address, given or resolved. */
  address?: string;
}

export interface LookupContext extends RunContext {
  /** Whether ssh_config supplied the name, which is then a host name and not a Name tag. */
  isAliased: boolean;
  /** Whether a jump host or a proxy resolves the name, possibly with different DNS than this machine. */
  isIndirect: boolean;
  /** Whether a name that matches a group of instances throws an `InstanceGroupError` instead of an `InputError`. */
  allowGroup: boolean;
  /** Called as soon as the target is known to be a host name, so that the connection need not wait for AWS. */
  onHostName(name: string): void;
}

export async function resolveName(name: string, signal: AbortSignal): Promise<string | undefined> {
  if (!/^[\w.-]+$/.test(name)) return undefined;
  const lookup = resolveHostName(name).catch(() => []);
  const addresses = await raceWithAbort(lookup, signal, []);
  return (addresses.find(({ family }) => family === 4) ?? addresses[0])?.address;
}

/**
 * Converts an AWS error into a missing fact, because the host may be outside AWS. Rethrows it if a flag requires AWS or
 * the target is ambiguous.
 */
async function catchAwsError<T>(promise: Promise<T>, { request }: LookupContext): Promise<Fact<T>> {
  try {
    return await promise;
  } catch (error) {
    if (!(error instanceof InputError) || needsAws(request) || error.code === 'ambiguous-target') throw error;
    return createMissingFact(`AWS could not be queried (${error.message.replace(/\.$/, '')})`);
  }
}

async function findByAddress(session: AwsSession, query: InstanceQuery): Promise<Fact<FoundInstance | null>> {
  return (await findInstance(session, query)) ?? findInOtherRegions(session, query);
}

async function createNoSuchInstanceError(query: InstanceQuery, session: AwsSession): Promise<InputError> {
  const searchedRegions = `${session.region?.value ?? 'its region'} or any other region`;
  const description = query.kind === 'name' ? `instance named "${query.text}"` : `instance ${query.text}`;
  const hint = query.kind === 'name' ? ', and no host of that name' : '';
  const { listInstanceNames } = await importInstanceSearch();
  const suggestion = query.kind === 'name' ? formatNameSuggestion(query.text, await listInstanceNames(session)) : '';
  return new InputError(
    'no-such-instance',
    `There is no ${description} in ${searchedRegions}${hint}: check the target and --profile.${escapeUnprintable(suggestion)}`,
  );
}

async function locateHost(address: string | undefined, context: LookupContext): Promise<InstanceLookupResult> {
  if (!address) return { instance: null };
  const addressLookup = context
    .getAwsSession()
    .then((session) => findByAddress(session, { kind: 'address', text: address, address }));
  return { instance: await catchAwsError(addressLookup, context), address };
}

async function locateName(
  query: InstanceQuery,
  sessionPromise: Promise<AwsSession>,
  context: LookupContext,
): Promise<InstanceLookupResult> {
  const { isAliased, isIndirect, signal, request } = context;
  const resolveLocally = async (): Promise<string | undefined> =>
    isIndirect ? undefined : resolveName(query.text, signal);
  if (isAliased) return locateHost(await resolveLocally(), context);
  const tagLookup = sessionPromise.then((session) => findInstance(session, query));
  const tagResult = catchAwsError(tagLookup, context);
  // A Name tag takes precedence over a host name, but only if AWS responds in time.
  const waitForTagTimeout = async (): Promise<Fact<null>> => {
    await waitForAws(context);
    if (!needsAws(request) && !signal.aborted && (await resolveLocally()))
      return createMissingFact('AWS did not respond in time');
    return tagResult.then(() => null);
  };
  const taggedInstance = await Promise.race([tagResult, waitForTagTimeout()]);
  if (taggedInstance && !isMissing(taggedInstance)) return { instance: taggedInstance };
  const address = await resolveLocally();
  if (address || isIndirect) {
    context.onHostName(query.text);
    return address ? locateHost(address, context) : { instance: taggedInstance };
  }
  if (query.text.includes('.')) {
    const instance = taggedInstance ?? (await findInOtherRegions(await sessionPromise, query));
    if (!instance || isMissing(instance)) context.onHostName(query.text);
    return { instance };
  }
  // The name does not resolve, so it must be a Name tag, and an error from the AWS lookup is rethrown.
  const instance = await tagLookup;
  if (instance === null) throw await createNoSuchInstanceError(query, await sessionPromise);
  return { instance };
}

/** Finds the EC2 instance that `query` refers to. */
export async function locateInstance(query: InstanceQuery, context: LookupContext): Promise<InstanceLookupResult> {
  const sessionPromise = context.getAwsSession();
  if (query.kind === 'name') {
    return locateName(
      { ...query, isGroupExpected: context.allowGroup && context.isGroupWatched },
      sessionPromise,
      context,
    ).catch((error) => {
      throw context.allowGroup && error instanceof GroupMatchError
        ? new InstanceGroupError(query.text, error.instances)
        : error;
    });
  }
  if (query.kind === 'id') {
    const session = await sessionPromise;
    const instance = await findInstance(session, query);
    if (instance === null) throw await createNoSuchInstanceError(query, session);
    return { instance };
  }
  const addressLookup = sessionPromise.then((session) => findByAddress(session, query));
  return { instance: await catchAwsError(addressLookup, context), address: query.address };
}
