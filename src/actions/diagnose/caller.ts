import { type Fact, getKnownValue } from '../../model/fact.ts';
import { SOURCE_USAGE } from '../../model/source.ts';
import type { InstanceQuery } from '../../model/target.ts';
import type { FoundInstance } from '../../sources/aws/index.ts';
import { findLocalInstance, importInstanceSearch, type LocalInstance } from '../../sources/aws/index.ts';
import { InputError } from '../../util/input-error.ts';
import { escapeUnprintable } from '../../util/text.ts';
import type { RunContext } from './run-context.ts';

/** The instances that the connection to the first hop can originate from. */
export interface CallerInstances {
  /** This machine, if it is an EC2 instance. */
  localInstance: Promise<LocalInstance | undefined>;
  /** The instance that `--source` names. */
  sourceInstance?: Promise<Fact<FoundInstance>>;
}

async function findSourceInstance(
  { getAwsSession }: Omit<RunContext, 'caller'>,
  query: InstanceQuery,
): Promise<Fact<FoundInstance>> {
  const [session, { findInstance }] = await Promise.all([getAwsSession(), importInstanceSearch()]);
  const instance = await findInstance(session, query);
  if (instance) return instance;
  throw new InputError(
    'bad-source',
    escapeUnprintable(`${SOURCE_USAGE}, and this account has no instance "${query.text}".`),
  );
}

export function findCaller(run: Omit<RunContext, 'caller'>, query: InstanceQuery | undefined): CallerInstances {
  const { request, signal, previousEvidence } = run;
  const sourceInstance = query && !previousEvidence ? findSourceInstance(run, query) : undefined;
  // Prevents an unhandled rejection. The error is rethrown where the promise is awaited.
  sourceInstance?.catch(() => undefined);
  const needsLocalInstance = query !== undefined || (request.source === undefined && !previousEvidence);
  return {
    localInstance: needsLocalInstance ? findLocalInstance(request.env, signal) : Promise.resolve(undefined),
    sourceInstance,
  };
}

/**
 * Checks whether `--source` names an instance other than this machine, in which case a local probe would not represent
 * it.
 */
export async function isSourceAnotherMachine({
  caller: { localInstance, sourceInstance },
  previousEvidence,
}: RunContext): Promise<boolean> {
  const local = await localInstance;
  if (!local) return true;
  if (sourceInstance) return getKnownValue(await sourceInstance)?.instanceId !== local.id;
  const source = previousEvidence?.targets[0] && getKnownValue(previousEvidence.targets[0].source)?.value;
  return source?.kind !== 'instance' || source.instanceId !== local.id;
}
