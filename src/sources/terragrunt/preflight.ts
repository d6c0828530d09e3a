import { basename, dirname, resolve } from 'node:path';
import type { Evidence } from '../../model/evidence.ts';
import type { ConfigurationRequest, PreflightCollection, PreflightRequest } from '../../model/preflight.ts';
import { loadHclParser } from '../../parsers/hcl/syntax/parse.ts';
import { InputError } from '../../util/input-error.ts';
import { collectPreflightEvidence, listModules, type OpenRequest } from '../terraform/index.ts';
import { loadUnit, loadUnitGraph } from './dependencies.ts';
import { findUnitFile, UNIT_FILE_NAMES } from './detect.ts';
import { toLoadedConfiguration } from './evaluate.ts';

/** The keys under which an issue has the address of its resource or module. */
const ADDRESS_KEYS = ['resource', 'owner', 'address', 'instance'];

function resolveUnitDirectory(path: string): string {
  return resolve(findUnitFile(path) ? path : dirname(path));
}

/** Removes the targets and issues of the modules `callNames` from `evidence`. Their network stays in it. */
function removeDependencyIssues(evidence: Evidence, callNames: string[]): void {
  const names = new Set(callNames);
  const isOwn = (address: unknown): boolean => !names.has(/^module\.([\w-]+)/.exec(String(address))?.[1] ?? '');
  const filterOwn = <T extends object>(items: T[] | undefined): T[] | undefined =>
    items?.filter((item) => ADDRESS_KEYS.every((key) => isOwn(Reflect.get(item, key))));
  // A dependency's instance that is only a jump host or the destination of this unit's connection is still a target.
  evidence.targets = evidence.targets.filter(({ id, connection }) =>
    isOwn(connection?.role === 'described' ? id : connection?.resource),
  );
  const { iac } = evidence;
  if (!iac?.terraform) return;
  iac.localSsh = filterOwn(iac.localSsh);
  iac.expressionFailures = filterOwn(iac.expressionFailures);
  iac.userData &&= { issues: filterOwn(iac.userData.issues) ?? [], templates: filterOwn(iac.userData.templates) ?? [] };
  iac.terraform.unreadModules = filterOwn(iac.terraform.unreadModules);
  iac.terraform.networkIssues = filterOwn(iac.terraform.networkIssues);
  // Each unit has its own provider versions and lock file.
  const { providers } = iac.terraform;
  iac.terraform.providers = providers && {
    ...providers,
    modules: providers.modules.filter(({ path }) => isOwn(path)),
    keyPairMismatches: filterOwn(providers.keyPairMismatches) ?? [],
  };
}

/** Collects the evidence of the unit at `request.path`. Nothing in it is executed or fetched. */
export async function collectUnitEvidence(request: PreflightRequest): Promise<PreflightCollection> {
  if (request.config !== undefined)
    throw new InputError('bad-usage', `--config requires a plan, but ${request.path} is a Terragrunt unit.`);
  await loadHclParser();
  const graph = await loadUnitGraph(resolveUnitDirectory(request.path), request);
  const loadedRequest: PreflightRequest & OpenRequest = {
    ...request,
    loadedConfiguration: toLoadedConfiguration(graph),
  };
  const collection = await collectPreflightEvidence(loadedRequest);
  for (const { evidence } of collection.candidates ?? [collection])
    removeDependencyIssues(evidence, graph.root.priorUnits ?? []);
  return collection;
}

/** Lists the directories of the unit's modules, and of any parent `terragrunt.hcl` that it includes. */
export async function listUnitModuleDirectories({ path, env }: ConfigurationRequest): Promise<string[]> {
  await loadHclParser();
  const unitDir = resolveUnitDirectory(path);
  const {
    root,
    moduleDir = unitDir,
    context,
  } = await loadUnit(unitDir, { baseDir: unitDir, env, bodies: new Map() }, []);
  const parentDirectories = [...context.bodies.keys()]
    .filter((file) => UNIT_FILE_NAMES.includes(basename(file)) && unitDir.startsWith(dirname(file)))
    .map((file) => dirname(file));
  const directories = [moduleDir, ...parentDirectories, ...listModules(root).map(({ dir }) => resolve(unitDir, dir))];
  return directories.filter((directory) => directory !== unitDir);
}
