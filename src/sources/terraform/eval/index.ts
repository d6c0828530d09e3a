import { isMissing } from '../../../model/fact.ts';
import { stripInstanceKeys } from '../../../model/iac.ts';
import { EvaluationRun, type EvaluationRunOptions } from '../../../parsers/hcl/eval/run.ts';
import { BUILT_IN_FUNCTIONS } from '../../../parsers/hcl/functions/index.ts';
import type { Block } from '../../../parsers/hcl/syntax/ast.ts';
import { Unknown } from '../../../parsers/hcl/values/value.ts';
import type {
  AttributeSupplier,
  Configuration,
  PlanOverlay,
  ResourceInstance,
  UnreadModule,
} from '../configuration.ts';
import { readWorkspaceName } from '../load/data-dir.ts';
import type { ModuleCall, TerraformModule } from '../module.ts';
import type { Expansion } from './expansion.ts';
import { type BlockOrder, createDependencyGraph, type DependencyGraph } from './graph.ts';
import { EvaluatedModule, type ModuleCallInstance } from './module-instance.ts';
import { isRemovedWithProvisioners, listRemovedResources } from './removed.ts';
import { createOfflineSupplier } from './suppliers.ts';
import type { RootVariables } from './variables.ts';

export interface EvaluationRequest
  extends Pick<EvaluationRunOptions, 'rootDir' | 'lowerDir' | 'env' | 'selector'>,
    RootVariables {
  root: TerraformModule;
  suppliers: AttributeSupplier[];
  planned?: PlanOverlay;
}

function listInstances<T>(expansion: Expansion<T> | Unknown): T[] {
  return expansion instanceof Unknown ? [] : expansion.instances;
}

/**
 * Creates a memoized check of whether a module or any descendant satisfies `predicate`, so irrelevant calls are not
 * expanded.
 */
function createSubtreePredicate(predicate: (module: TerraformModule) => boolean): (module: TerraformModule) => boolean {
  const resultCache = new Map<TerraformModule, boolean>();
  const matchesSubtree = (module: TerraformModule): boolean =>
    resultCache.getOrInsertComputed(
      module,
      () =>
        predicate(module) ||
        module.calls.values().some((call) => !isMissing(call.module) && matchesSubtree(call.module)),
    );
  return matchesSubtree;
}

function* walkModuleInstances(
  instance: EvaluatedModule,
  isRelevant: (module: TerraformModule) => boolean,
): Generator<EvaluatedModule> {
  yield instance;
  for (const [name, call] of instance.module.calls) {
    if (isMissing(call.module) || !isRelevant(call.module)) continue;
    for (const callInstance of listInstances(instance.expandCall(name, call))) {
      if (callInstance.instance) yield* walkModuleInstances(callInstance.instance, isRelevant);
    }
  }
}

function filterResources(root: EvaluatedModule, predicate: (block: Block) => boolean): ResourceInstance[] {
  const blocksByModule = new Map<TerraformModule, [string, Block][]>();
  const listMatchingBlocks = (module: TerraformModule): [string, Block][] =>
    blocksByModule.getOrInsertComputed(module, () => [...module.resources].filter(([, block]) => predicate(block)));
  const isRelevant = createSubtreePredicate((module) => listMatchingBlocks(module).length > 0);
  return [...walkModuleInstances(root, isRelevant)].flatMap((instance) =>
    listMatchingBlocks(instance.module).flatMap(([name, block]) => listInstances(instance.expandResource(name, block))),
  );
}

function listUnreadModules(root: EvaluatedModule): UnreadModule[] {
  const isRelevant = createSubtreePredicate((module) => module.calls.values().some((call) => isMissing(call.module)));
  return [...walkModuleInstances(root, isRelevant)].flatMap((instance) =>
    [...instance.module.calls].flatMap(([name, moduleCall]) => {
      const { module } = moduleCall;
      if (!isMissing(module)) return [];
      const callInstances = listInstances(instance.expandCall(name, moduleCall));
      return callInstances.map(({ address, call }) => ({ address, call, reason: module.missing, input: module.input }));
    }),
  );
}

/**
 * Creates `Configuration.listOrderedResources`. It expands only the blocks in the requested order and the module calls
 * that contain them, so it never reenters the expansion of a block that reads `resource`.
 */
function createOrderedResourceLister(
  root: EvaluatedModule,
  graph: DependencyGraph,
): Configuration['listOrderedResources'] {
  const listBlocks = (module: TerraformModule, type: string): [string, Block][] =>
    [...module.resources].filter(([, block]) => block.type === 'resource' && block.labels[0] === type);
  const search = (resource: ResourceInstance, type: string, order: BlockOrder): ResourceInstance[] => {
    const listOrderedBlocks = (module: TerraformModule, callNames: string[]): [string, Block][] =>
      listBlocks(module, type).filter(([name]) => graph.getBlockOrder(callNames, name, resource) === order);
    const hasOrderedBlock = ({ module }: ModuleCall, callNames: string[]): boolean =>
      !isMissing(module) &&
      (listOrderedBlocks(module, callNames).length > 0 ||
        module.calls.entries().some(([name, call]) => hasOrderedBlock(call, [...callNames, name])));
    const visitModule = (instance: EvaluatedModule, callNames: string[]): ResourceInstance[] => [
      ...listOrderedBlocks(instance.module, callNames).flatMap(([name, block]) =>
        listInstances(instance.expandResource(name, block)),
      ),
      ...[...instance.module.calls]
        .filter(([name, call]) => hasOrderedBlock(call, [...callNames, name]))
        .flatMap(([name, call]) =>
          listInstances(instance.expandCall(name, call)).flatMap((child) =>
            child.instance ? visitModule(child.instance, [...callNames, name]) : [],
          ),
        ),
    ];
    return visitModule(root, []);
  };
  const cache = new Map<string, ResourceInstance[]>();
  return (resource, type, order) =>
    cache.getOrInsertComputed(`${stripInstanceKeys(resource.address)} ${type} ${order}`, () =>
      search(resource, type, order),
    );
}

const ADDRESS_STEP = /([^.[]+)(\[(?:"(?:[^"\\]|\\.)*"|\d+)\])?(?:\.|$)/gu;

/**
 * Creates a lookup by resource address. It expands only the module calls and the block in the address, so it is safe to
 * call while other blocks are being expanded.
 */
function createResourceFinder(root: EvaluatedModule): Configuration['findResource'] {
  const indexes = new Map<object, Map<string, unknown>>();
  const findInstance = <T extends { address: string }>(
    expansion: Expansion<T> | Unknown,
    address: string,
  ): T | undefined =>
    indexes
      .getOrInsertComputed(
        expansion,
        () => new Map(listInstances(expansion).map((instance) => [instance.address, instance])),
      )
      .get(address) as T | undefined;
  const searchByAddress: Configuration['findResource'] = (address) => {
    let steps = [...address.matchAll(ADDRESS_STEP)].map(([, name = '', key = '']) => ({ name, key }));
    let instance: EvaluatedModule | undefined = root;
    while (instance && steps[0]?.name === 'module' && steps[1]) {
      const { name, key } = steps[1];
      const call: ModuleCall | undefined = instance.module.calls.get(name);
      instance =
        call &&
        findInstance<ModuleCallInstance>(
          instance.expandCall(name, call),
          instance.qualifyAddress(`module.${name}${key}`),
        )?.instance;
      steps = steps.slice(2);
    }
    const name = steps.map((step) => step.name).join('.');
    const block = instance?.module.resources.get(name);
    return instance && block && findInstance(instance.expandResource(name, block), address);
  };
  // A miss is not cached, because the block may still be expanding.
  const resourceCache = new Map<string, ResourceInstance>();
  return (address) => {
    const resource = resourceCache.get(address) ?? searchByAddress(address);
    if (resource) resourceCache.set(address, resource);
    return resource;
  };
}

/** Creates a lazily evaluated configuration. Reading from it throws `InputError` if evaluation exceeds a size limit. */
export function evaluateConfiguration(request: EvaluationRequest): Configuration {
  const { rootDir, lowerDir, env, planned, selector } = request;
  const suppliers = [...request.suppliers];
  const run = new EvaluationRun({ rootDir, lowerDir, env, selector, functions: BUILT_IN_FUNCTIONS });
  let workspace: string | undefined;
  const root = new EvaluatedModule(
    {
      run,
      suppliers,
      planned,
      inputs: request,
      declarations: new Map(),
      getWorkspace: () => (workspace ??= readWorkspaceName(rootDir, env)),
    },
    request.root,
  );
  const findResource = createResourceFinder(root);
  suppliers.push(createOfflineSupplier(run, findResource));
  const resourcesByType = new Map<string, ResourceInstance[]>();
  const getResourceType = ({ type, labels }: Block): string | undefined =>
    type === 'resource' ? labels[0] : `${type}.${labels[0]}`;
  const hasRemovedBlocks = createSubtreePredicate(({ otherBlocks }) => otherBlocks.some(isRemovedWithProvisioners));
  const graph = createDependencyGraph(request.root);
  let removedResources: ResourceInstance[] | undefined;
  let unreadModules: UnreadModule[] | undefined;
  return {
    root,
    filterResources: (predicate) => filterResources(root, predicate),
    listResources: (type) =>
      resourcesByType.getOrInsertComputed(type, () =>
        filterResources(root, (block) => getResourceType(block) === type),
      ),
    findResource,
    listRemovedResources: () =>
      (removedResources ??= [...walkModuleInstances(root, hasRemovedBlocks)].flatMap(listRemovedResources)),
    listUnreadModules: () => (unreadModules ??= listUnreadModules(root)),
    dependsOn: graph.dependsOn,
    listOrderedResources: createOrderedResourceLister(root, graph),
    markedSecrets: run.secrets.markedTexts,
    getSecrets: () => {
      // Evaluate sensitive variables now: their values can appear in state or a plan even if nothing reads the
      // variable.
      for (const [name, { body }] of request.root.variables)
        if (body.attributes.has('sensitive')) root.evaluateVariable(name);
      return run.secrets.texts;
    },
  };
}
