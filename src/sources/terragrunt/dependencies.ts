import { basename } from 'node:path';
import { createMissingFact, type Fact, getKnownValue, isMissing } from '../../model/fact.ts';
import type { ConfigurationRequest, VariableFlag } from '../../model/preflight.ts';
import type { Block } from '../../parsers/hcl/syntax/ast.ts';
import { getCollectionItems, Unknown } from '../../parsers/hcl/values/value.ts';
import { InputError } from '../../util/input-error.ts';
import { toRelativePath } from '../../util/paths.ts';
import type { ModuleCall, TerraformModule } from '../terraform/index.ts';
import { TerragruntFile, type UnitContext } from './config.ts';
import { findUnitFile } from './detect.ts';
import { createSyntheticCall, loadUnitModule, type UnitModule } from './unit.ts';

/** Real units have fewer than twenty direct and transitive dependencies. */
const MAX_DEPENDENCIES = 100;

export interface LoadedUnit extends UnitModule {
  path: string;
  context: UnitContext;
  /** The directories of the units that are applied before this one, with the labels that name them. */
  dependencies: Map<string, string>;
}

/** A unit, and its transitive dependencies as child modules of `root`, so that they share one network model. */
export interface UnitGraph {
  unit: LoadedUnit;
  root: TerraformModule;
  /** By the unit's directory. `callName` is its name in `root.calls`. */
  dependencies: Map<string, Fact<LoadedUnit & { callName: string }>>;
}

/** Loads the unit in `unitDir`, without its dependencies. Their outputs are unknown at this stage. */
export async function loadUnit(
  unitDir: string,
  shared: Pick<UnitContext, 'baseDir' | 'env' | 'bodies'>,
  flags: VariableFlag[],
): Promise<LoadedUnit> {
  const path = findUnitFile(unitDir);
  if (!path) throw new InputError('bad-path', `${toRelativePath(shared.baseDir, unitDir)} has no terragrunt.hcl.`);
  const dependencies = new Map<string, string>();
  const getOutputs: UnitContext['getOutputs'] = (directory, name) => {
    dependencies.getOrInsert(directory, name);
    return new Unknown(`it needs an output of dependency "${name}"`);
  };
  const context: UnitContext = { ...shared, unitDir, runs: [], getOutputs };
  const file = new TerragruntFile(context, path);
  for (const [name, section] of file.mergeLabeledBlocks('dependency')) {
    const directory = file.resolveDependency(name, section);
    if (typeof directory === 'string') dependencies.getOrInsert(directory, name);
  }
  const orderedPaths = file.listBlocks('dependencies').flatMap((block) => getCollectionItems(block.get('paths')) ?? []);
  for (const directory of orderedPaths.filter((item) => typeof item === 'string'))
    dependencies.getOrInsert(file.resolveUnitDirectory(directory), basename(directory));
  // Evaluating the inputs finds the dependencies that are declared in a file that `read_terragrunt_config` reads.
  file.getInputs();
  return { ...(await loadUnitModule(file, context, flags)), path, context, dependencies };
}

async function tryLoadDependency(directory: string, { baseDir, env, bodies }: UnitContext): Promise<Fact<LoadedUnit>> {
  try {
    const unit = await loadUnit(directory, { baseDir, env, bodies }, []);
    const reason = unit.moduleDir ? undefined : unit.root.calls.get('source')?.module;
    return isMissing(reason) ? createMissingFact(reason.missing) : unit;
  } catch (error) {
    if (!(error instanceof InputError)) throw error;
    return createMissingFact(error.message.replace(/\.$/, ''));
  }
}

/** Copies `module` without its provisioners' connections, which are checked with the unit that runs them. */
function removeConnections(module: TerraformModule): TerraformModule {
  const isKept = ({ type, labels }: Block): boolean => type !== 'provisioner' || labels[0] === 'local-exec';
  const resources = [...module.resources].map(([name, block]): [string, Block] => [
    name,
    { ...block, body: { ...block.body, blocks: block.body.blocks.filter(isKept) } },
  ]);
  const calls = [...module.calls].map(([name, call]): [string, ModuleCall] => [
    name,
    isMissing(call.module) ? call : { ...call, module: removeConnections(call.module) },
  ]);
  return { ...module, resources: new Map(resources), calls: new Map(calls) };
}

/** Loads the unit in `unitDir` and its dependencies. A dependency that cannot be loaded has unknown outputs. */
export async function loadUnitGraph(unitDir: string, { env, variables }: ConfigurationRequest): Promise<UnitGraph> {
  const unit = await loadUnit(unitDir, { baseDir: unitDir, env, bodies: new Map() }, variables);
  const dependencies: UnitGraph['dependencies'] = new Map();
  const callNames = new Set(unit.root.calls.keys());
  const queue = new Map(unit.moduleDir ? unit.dependencies : []);
  for (const [directory, label] of queue) {
    const dependency =
      directory === unitDir || dependencies.size >= MAX_DEPENDENCIES
        ? createMissingFact(`the dependencies form a cycle, or there are more than ${MAX_DEPENDENCIES}`)
        : await tryLoadDependency(directory, unit.context);
    let callName = `dependency_${label.replace(/[^\w-]/g, '_')}`;
    while (callNames.has(callName)) callName += '_';
    callNames.add(callName);
    dependencies.set(directory, isMissing(dependency) ? dependency : { ...dependency, callName });
    for (const [path, name] of getKnownValue(dependency)?.dependencies ?? []) queue.getOrInsert(path, name);
  }
  const listCallNames = (directories: Iterable<string>): string[] =>
    [...directories].flatMap((directory) => getKnownValue(dependencies.get(directory))?.callName ?? []);
  const calls = [...dependencies].flatMap(([directory, dependency]) => {
    if (isMissing(dependency)) return [];
    const module: TerraformModule = {
      ...removeConnections(dependency.root),
      dir: toRelativePath(unitDir, dependency.moduleDir ?? directory),
      priorUnits: listCallNames(dependency.dependencies.keys()),
    };
    return [
      createSyntheticCall(dependency.callName, { file: toRelativePath(unitDir, dependency.path), line: 1 }, module),
    ];
  });
  const priorUnits = listCallNames(dependencies.keys());
  return { unit, dependencies, root: { ...unit.root, priorUnits, calls: new Map([...unit.root.calls, ...calls]) } };
}
