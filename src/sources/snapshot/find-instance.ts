import { containsCidr } from '../../model/address.ts';
import { listInstanceAddresses } from '../../model/destination.ts';
import { hasInstanceName } from '../../model/group.ts';
import type { Instance } from '../../model/instance.ts';
import { isTerminated } from '../../model/instance.ts';
import type { Network } from '../../model/network.ts';
import type { InstanceQuery } from '../../model/target.ts';
import { filterPreferred } from '../../util/collections.ts';
import { InputError } from '../../util/input-error.ts';
import { formatNameSuggestion } from '../../util/spelling.ts';
import { escapeUnprintable, formatShortList } from '../../util/text.ts';
import type { Snapshot } from './read.ts';

const MAX_LISTED_INSTANCES = 10;

export function matchesInstanceQuery(network: Network, instance: Instance, query: InstanceQuery): boolean {
  if (query.kind === 'id') return instance.id === query.id;
  if (query.kind === 'name') return hasInstanceName(instance, query.text);
  return listInstanceAddresses(network, instance).some(({ ip }) => containsCidr(ip, query.address));
}

function formatInstances(instances: Instance[]): string {
  const names = instances.map(({ id, name }) => (name ? `${id} (${name})` : id));
  return formatShortList(names, MAX_LISTED_INSTANCES);
}

/** Lists the `candidates` that match `query`. Live instances take precedence, and then an exact Name tag. */
export function listSnapshotMatches(
  network: Network,
  query: InstanceQuery | undefined,
  candidates: Instance[],
): Instance[] {
  const matchingInstances = query
    ? candidates.filter((instance) => matchesInstanceQuery(network, instance, query))
    : candidates;
  const liveInstances = filterPreferred(matchingInstances, (instance) => !isTerminated(instance));
  return filterPreferred(liveInstances, ({ name }) => query?.kind === 'name' && name === query.text);
}

/**
 * Returns the one instance of `candidates` that matches `query`, or the only one if there is no query. Throws
 * otherwise.
 */
export function findSnapshotInstance(
  { path, evidence: { network } }: Snapshot,
  query: InstanceQuery | undefined,
  candidates: Instance[] = Object.values(network.instances.items),
): Instance {
  const matches = listSnapshotMatches(network, query, candidates);
  const [firstMatch] = matches;
  if (firstMatch && matches.length === 1) return firstMatch;
  const createError = (code: string, message: string): InputError => new InputError(code, escapeUnprintable(message));
  const contents = candidates.length > 0 ? `has ${formatInstances(candidates)}` : 'has no instances';
  if (!query) throw createError('no-target', `Specify a target: ${path} ${contents}.`);
  if (firstMatch)
    throw createError(
      'ambiguous-target',
      `${query.text} matches several instances; specify one ID: ${formatInstances(matches)}.`,
    );
  const incompleteNote = network.instances.missingReason ? `, and ${network.instances.missingReason.missing}` : '';
  const names = candidates.flatMap(({ name, autoScalingGroup }) => [name ?? [], autoScalingGroup ?? []].flat());
  const suggestion = query.kind === 'name' ? formatNameSuggestion(query.text, names) : '';
  throw createError(
    'no-such-instance',
    `There is no instance ${query.text} in ${path}; it ${contents}${incompleteNote}.${suggestion}`,
  );
}
