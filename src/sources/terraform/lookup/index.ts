import { setMaxListeners } from 'node:events';
import type { Evidence } from '../../../model/evidence.ts';
import {
  createMissingFact,
  type Fact,
  getKnownValue,
  getMissingInput,
  isMissing,
  type Missing,
} from '../../../model/fact.ts';
import { createEmptyNetwork, type Network, type ResourceTable } from '../../../model/network.ts';
import { Unknown, type Value } from '../../../parsers/hcl/values/value.ts';
import { memoizeByObject } from '../../../util/collections.ts';
import type { Environment } from '../../../util/environment.ts';
import type { Prompter } from '../../../util/prompt.ts';
import type { ResourceLookup } from '../../aws/index.ts';
import { EMPTY_LOOKUP_RESULTS, type LookupRequest, type LookupResults } from '../aws/model.ts';
import { resolveProviderScope } from '../aws/provider-scope.ts';
import type { AttributeSupplier, Configuration, ResourceInstance } from '../configuration.ts';
import { convertRecordedValue } from '../plan/records.ts';
import { resolveProviderAccess } from './access.ts';
import { DATA_SOURCES } from './data-sources.ts';
import { buildDataSourceQuery } from './query.ts';
import type { DataSourceResult } from './readers.ts';
import {
  readLocalState,
  resolveStateLocation,
  type S3StateLocation,
  type StateOutputs,
  toOutputsValue,
} from './remote-state.ts';

/** Each data source in a dependency chain takes one round. Real chains have three or four. */
const MAX_ROUNDS = 12;

const OFFLINE_RESULTS: LookupResults = {
  ...EMPTY_LOOKUP_RESULTS,
  missingReason: createMissingFact('--offline disables AWS lookups', { kind: 'offline' }),
};

export interface LookupOptions {
  env: Environment;
  offline?: boolean;
  /** The default for providers that do not specify a region. */
  region?: string;
  profile?: string;
  /** Milliseconds since the epoch. */
  deadline: number;
  signal?: AbortSignal;
  ask?: Prompter;
  /** A task to run concurrently with the first round of lookups. `build` is called again after it completes. */
  runWithFirstRound?: () => Promise<void>;
}

/**
 * The lookup results so far. Register `supplier` last, because it queues a lookup for every data source it is asked
 * about.
 */
export interface LookupState {
  supplier: AttributeSupplier;
  existing: LookupResults;
}

interface BuildResult {
  lookupRequests: LookupRequest[];
  configuration?: Configuration;
  /** The key pairs found in AWS are added to its instances. */
  evidence?: Evidence;
  /** The results for the other candidates of values that are one of a known set. */
  alternatives?: BuildResult[];
}

function mergeNetworks(networks: Network[], missingReason: Missing | undefined): Network {
  const mergeTable = (name: string): [string, ResourceTable<unknown>] => {
    const tables: ResourceTable<unknown>[] = networks.map((network) => network[name as keyof Network]);
    const items = Object.fromEntries(tables.flatMap((table) => Object.entries(table.items)));
    return [
      name,
      { items, missingReason: tables.find((table) => table.missingReason)?.missingReason ?? missingReason },
    ];
  };
  return Object.fromEntries(Object.keys(createEmptyNetwork()).map(mergeTable)) as unknown as Network;
}

/** Identifies the read of a data source. Its arguments can differ between the candidates of a random value. */
const getQueryKey = memoizeByObject((resource: ResourceInstance): string => {
  const source = DATA_SOURCES[resource.type];
  const query = source && buildDataSourceQuery(resource, source);
  const otherValues = source?.otherArguments?.map((name) => query?.getArgument(name));
  return JSON.stringify([resource.address, query !== undefined, query?.Filters, otherValues]);
});

/** Performs and caches the AWS lookups of one run. */
class LookupRunner {
  private readonly options: LookupOptions;
  private readonly signal: AbortSignal;
  private readonly connectionsByKey = new Map<string, Promise<Fact<ResourceLookup>>>();
  private readonly lookupsByKey = new Map<string, Fact<ResourceLookup>>();
  private readonly resultsByQueryKey = new Map<string, DataSourceResult>();
  private readonly handledRequestKeys = new Set<string>();
  private pendingDataSources = new Map<string, ResourceInstance>();
  private readonly statesByKey = new Map<string, Fact<StateOutputs>>();
  private readonly pendingStates = new Map<string, S3StateLocation>();

  constructor(options: LookupOptions, signal: AbortSignal) {
    this.options = options;
    this.signal = signal;
  }

  private getAccessKey(resource: ResourceInstance): string {
    return JSON.stringify(resolveProviderAccess(resource, this.options.env));
  }

  private openLookup(resource: ResourceInstance): Promise<Fact<ResourceLookup>> {
    const key = this.getAccessKey(resource);
    return this.connectionsByKey.getOrInsertComputed(key, async () => {
      const access = resolveProviderAccess(resource, this.options.env);
      const lookup = isMissing(access)
        ? access
        : await (await import('./connect.ts')).openResourceLookup(access, this.options, this.signal);
      this.lookupsByKey.set(key, lookup);
      return lookup;
    });
  }

  /** Returns the `outputs` of a `terraform_remote_state`, or queues the read of its S3 object. */
  private supplyStateOutputs(resource: ResourceInstance): Value | undefined {
    const location = resolveStateLocation(resource, this.options.env);
    if (isMissing(location)) return toOutputsValue(resource, location);
    const key = JSON.stringify(location);
    if (location.backend === 'local')
      return toOutputsValue(
        resource,
        this.statesByKey.getOrInsertComputed(key, () => readLocalState(location.path)),
      );
    const state = this.options.offline ? OFFLINE_RESULTS.missingReason : this.statesByKey.get(key);
    if (state) return toOutputsValue(resource, state);
    this.pendingStates.set(key, location);
    return undefined;
  }

  private supplyAttribute(resource: ResourceInstance, name: string): Value | undefined {
    const { address, mode, type } = resource;
    if (mode === 'data' && type === 'terraform_remote_state' && name === 'outputs')
      return this.supplyStateOutputs(resource);
    if (mode !== 'data' || !Object.hasOwn(DATA_SOURCES, type)) return undefined;
    if (type === 'aws_region') {
      const region =
        resource.get('region') ?? resource.get('name') ?? getKnownValue(resolveProviderScope(resource).region);
      if (region) return ['id', 'name', 'region'].includes(name) ? region : undefined;
    }
    const key = getQueryKey(resource);
    const result = this.options.offline ? OFFLINE_RESULTS.missingReason : this.resultsByQueryKey.get(key);
    if (!result) {
      this.pendingDataSources.set(key, resource);
      return undefined;
    }
    if (!isMissing(result))
      return result.attributes[name] === undefined ? undefined : convertRecordedValue(result.attributes[name]);
    if (resource.get(name) !== null) return undefined;
    return new Unknown(`${address} was not read because ${result.missing}`, {
      reference: { address, attribute: name },
      input: getMissingInput(result),
    });
  }

  getState(): LookupState {
    this.pendingDataSources = new Map();
    const supplier: AttributeSupplier = (resource, name) => this.supplyAttribute(resource, name);
    if (this.lookupsByKey.size === 0)
      return { supplier, existing: this.options.offline ? OFFLINE_RESULTS : EMPTY_LOOKUP_RESULTS };
    const lookups = [...this.lookupsByKey.values()];
    const failure = lookups.find(isMissing) ?? lookups.flatMap((lookup) => getKnownValue(lookup)?.failure ?? [])[0];
    const resourcesByKey = new Map(
      [...this.lookupsByKey].map(([key, lookup]) => [key, isMissing(lookup) ? lookup : lookup.getResources()] as const),
    );
    const regionResources = [...resourcesByKey.values()].flatMap((resources) => getKnownValue(resources) ?? []);
    const existing: LookupResults = {
      network: mergeNetworks(
        regionResources.map(({ network }) => network),
        lookups.find(isMissing),
      ),
      launchDefaults: Object.assign({}, ...regionResources.map(({ launchDefaults }) => launchDefaults)),
      images: Object.assign({}, ...regionResources.map(({ images }) => images)),
      transitDefaults: Object.assign({}, ...regionResources.map(({ transitDefaults }) => transitDefaults)),
      getRegionDefaults: (resource) => {
        const resources = resourcesByKey.get(this.getAccessKey(resource));
        return isMissing(resources) ? undefined : resources;
      },
      missingReason: failure ?? createMissingFact("it was not found in its provider's region"),
    };
    return { supplier, existing };
  }

  /**
   * Sets the looked-up key pairs on the instances. One that is not in AWS stays unknown, because it may be created
   * before the apply.
   */
  fillKeyPairs({ configuration, evidence }: BuildResult): void {
    if (this.lookupsByKey.size === 0 && !this.options.offline) return;
    for (const instance of Object.values(evidence?.network.instances.items ?? {})) {
      const resource = configuration?.findResource(instance.id);
      if (!resource || typeof instance.keyName !== 'string' || !isMissing(instance.keyPair)) continue;
      const lookup = this.options.offline
        ? OFFLINE_RESULTS.missingReason
        : this.lookupsByKey.get(this.getAccessKey(resource));
      const keyPair = isMissing(lookup)
        ? { ...lookup, missing: `${instance.keyPair.missing}, and ${lookup.missing}` }
        : lookup?.keyPairs.get(instance.keyName);
      if (keyPair === null)
        instance.keyPair = createMissingFact(`key pair "${instance.keyName}" does not currently exist in that region`);
      else if (keyPair) instance.keyPair = keyPair;
    }
  }

  private readDataSource(resource: ResourceInstance): Promise<unknown>[] {
    const source = DATA_SOURCES[resource.type];
    // With `depends_on`, Terraform reads the data source during apply, when more resources may exist.
    if (!source || resource.uncertainty || resource.getSyntax('depends_on')) return [];
    const query = buildDataSourceQuery(resource, source);
    if (!query) return [];
    const storeResult = async (lookup: Fact<ResourceLookup>): Promise<unknown> =>
      this.resultsByQueryKey.set(getQueryKey(resource), isMissing(lookup) ? lookup : await source.read(query, lookup));
    return [this.openLookup(resource).then(storeResult)];
  }

  /** Runs all new `requests` and pending data source reads concurrently. Returns false if there were none. */
  async runRound(requests: LookupRequest[]): Promise<boolean> {
    const requestsByConnection = new Map<Promise<Fact<ResourceLookup>>, LookupRequest[]>();
    for (const request of requests) {
      const key = `${this.getAccessKey(request.resource)} ${request.kind} ${request.id}`;
      if (this.handledRequestKeys.has(key)) continue;
      this.handledRequestKeys.add(key);
      requestsByConnection.getOrInsert(this.openLookup(request.resource), []).push(request);
    }
    const tasks: Promise<unknown>[] = [...requestsByConnection].map(async ([connection, batch]) =>
      getKnownValue(await connection)?.read(batch),
    );
    // Evaluating one data source's arguments can queue another, which this loop then also visits.
    for (const resource of this.pendingDataSources.values()) tasks.push(...this.readDataSource(resource));
    for (const [key, location] of this.pendingStates) {
      const outputs = import('./connect.ts').then((connect) =>
        connect.fetchS3StateOutputs(location, this.options, this.signal),
      );
      tasks.push(outputs.then((state) => this.statesByKey.set(key, state)));
    }
    this.pendingStates.clear();
    await Promise.all(tasks);
    return tasks.length > 0;
  }
}

/**
 * Calls `build` repeatedly with the lookup results so far, until it requests nothing new. Each call must reevaluate the
 * configuration and read every value that the verdict needs. AWS errors become missing facts.
 */
export async function buildWithAwsLookups<T extends BuildResult>(
  build: (lookupState: LookupState) => T,
  options: LookupOptions,
): Promise<T> {
  const abortController = new AbortController();
  const { signal } = abortController;
  // Timeouts are handled by `deadline`, which yields missing facts. Forwarding them as an abort would end the run.
  options.signal?.addEventListener('abort', () => {
    if (options.signal?.reason?.name !== 'TimeoutError') abortController.abort(options.signal?.reason);
  });
  setMaxListeners(0, signal);
  const runner = new LookupRunner(options, signal);
  try {
    let buildResult = build(runner.getState());
    for (let round = 0; !options.offline && round < MAX_ROUNDS; round++) {
      const concurrentTask = round === 0 ? options.runWithFirstRound?.() : undefined;
      const requests = [buildResult, ...(buildResult.alternatives ?? [])].flatMap((result) => result.lookupRequests);
      const [hasRead] = await Promise.all([runner.runRound(requests), concurrentTask]);
      if (!hasRead && !concurrentTask) break;
      buildResult = build(runner.getState());
    }
    for (const result of [buildResult, ...(buildResult.alternatives ?? [])]) runner.fillKeyPairs(result);
    return buildResult;
  } finally {
    abortController.abort();
  }
}
