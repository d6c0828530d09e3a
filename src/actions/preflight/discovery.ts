import { existsSync } from 'node:fs';
import { basename, dirname, isAbsolute, join, resolve } from 'node:path';
import picomatch from 'picomatch';
import type { PreflightRunRequest } from '../../model/preflight.ts';
import { terraformAdapter } from '../../sources/terraform/index.ts';
import { InputError } from '../../util/input-error.ts';
import { isDirectory, resolveRealPath, toRelativePath } from '../../util/paths.ts';
import { formatShortList } from '../../util/text.ts';
import { selectAdapter } from './adapters.ts';
import { searchDirectories } from './directory-search.ts';
import { type FoundConfiguration, listOwnConfigurations } from './own-configurations.ts';

interface Candidate extends FoundConfiguration {
  realPath: string;
  /** It was found by a search, so it may be the module of another configuration. */
  isSearched: boolean;
  /** It is not checked, but its modules are still not root modules. */
  isExcluded: boolean;
}

/**
 * Creates a predicate for the paths under `root` that `globs` exclude. A glob matches a name, or a path relative to
 * `root` or the working directory, and excludes everything below its match.
 */
export function createExclusionMatcher(globs: string[], root: string): (path: string) => boolean {
  if (globs.length === 0) return () => false;
  const patterns = globs.map((glob) => glob.replace(/(?<=.)\/$/, ''));
  if (patterns.includes('')) throw new InputError('bad-usage', '--exclude requires a glob, but received an empty one.');
  const isMatch = picomatch(patterns, { dot: true, nonegate: true });
  const hasAbsoluteGlob = patterns.some(isAbsolute);
  const isExcluded = (path: string): boolean => {
    const relativePath = toRelativePath(root, path);
    const names = [toRelativePath('.', path), ...(hasAbsoluteGlob ? [resolve(path)] : [])];
    if (relativePath === '.') return [...names, basename(path)].some((name) => name !== '.' && isMatch(name));
    return [...names, relativePath, basename(path)].some((name) => isMatch(name)) || isExcluded(dirname(path));
  };
  return isExcluded;
}

function* listCandidates(path: string, { exclude = [], recursive }: PreflightRunRequest): Generator<Candidate> {
  if (path !== '-' && !existsSync(path)) throw new InputError('bad-path', `${path} does not exist.`);
  const isExcluded = createExclusionMatcher(exclude, path);
  const toCandidate = (found: FoundConfiguration, isSearched: boolean): Candidate => ({
    ...found,
    realPath: resolveRealPath(found.path),
    isSearched,
    isExcluded: isExcluded(found.path),
  });
  if (!isDirectory(path)) {
    yield toCandidate({ path, adapter: selectAdapter(path) }, false);
    return;
  }
  const ownConfigurations = recursive ? [] : listOwnConfigurations(path);
  for (const found of ownConfigurations) yield toCandidate(found, false);
  if (ownConfigurations.length > 0) return;
  for (const { path: directory, fileNames, error } of searchDirectories(path)) {
    if (error) yield toCandidate({ path: directory, adapter: selectAdapter(directory), error }, false);
    for (const found of listOwnConfigurations(directory, fileNames)) {
      const candidate = toCandidate(found, true);
      // Excluding the files that make a directory a configuration, as `*.pkr.hcl` does, excludes the directory.
      const includedNames = fileNames.filter((name) => !isExcluded(join(directory, name)));
      if (includedNames.length < fileNames.length)
        candidate.isExcluded ||= found.adapter.listConfigurations(directory, includedNames).length === 0;
      yield candidate;
    }
  }
}

/** Removes the `candidates` that a search found and that another one uses as a module. */
async function removeModules(candidates: Candidate[], { env }: PreflightRunRequest): Promise<Candidate[]> {
  const byRealPath = Map.groupBy(candidates, ({ realPath }) => realPath);
  const modulesByCaller = new Map<Candidate, Candidate[]>();
  for (const caller of candidates) {
    const { path, adapter, realPath } = caller;
    // Checking the configuration reports the error.
    const directories = (await adapter.listModuleDirectories?.({ path, env, variables: [] }).catch(() => [])) ?? [];
    const realPaths = new Set(directories.map(resolveRealPath));
    realPaths.delete(realPath);
    // A module's directory can also contain another tool's configuration, such as a Packer template.
    const modules = [...realPaths].flatMap((directory) => byRealPath.get(directory) ?? []);
    modulesByCaller.set(
      caller,
      modules.filter((module) => module.adapter === adapter || module.adapter === terraformAdapter),
    );
  }
  const allModules = new Set([...modulesByCaller.values()].flat());
  const roots = new Set(candidates.filter((candidate) => !candidate.isSearched || !allModules.has(candidate)));
  const reachable = new Set(roots);
  for (const caller of reachable) for (const module of modulesByCaller.get(caller) ?? []) reachable.add(module);
  // Modules that only call each other are kept, so that the cycle is reported.
  return candidates.filter((candidate) => roots.has(candidate) || !reachable.has(candidate));
}

/** Lists the configurations to check for `request.paths`, each once. Throws an `InputError` if there are none. */
export async function discoverConfigurations(request: PreflightRunRequest): Promise<FoundConfiguration[]> {
  const candidates: Candidate[] = [];
  const byRealPath = new Map<string, Candidate[]>();
  for (const path of request.paths) {
    for (const candidate of listCandidates(path, request)) {
      const siblings = byRealPath.getOrInsert(candidate.realPath, []);
      const duplicate = siblings.find(({ adapter }) => adapter === candidate.adapter);
      if (duplicate) duplicate.isSearched &&= candidate.isSearched;
      else {
        siblings.push(candidate);
        candidates.push(candidate);
      }
    }
  }
  const roots = candidates.some(({ isSearched }) => isSearched) ? await removeModules(candidates, request) : candidates;
  const included = roots.filter(({ isExcluded }) => !isExcluded);
  if (included.length > 0) return included;
  const paths = formatShortList(request.paths);
  throw new InputError(
    'no-configuration',
    roots.length > 0
      ? `--exclude matches every configuration in ${paths}.`
      : `${paths} ${request.paths.length > 1 ? 'have' : 'has'} no Terraform configuration (.tf, .tf.json or .tofu files), Terragrunt unit or Packer template, in any subdirectory that Git does not ignore.`,
  );
}
