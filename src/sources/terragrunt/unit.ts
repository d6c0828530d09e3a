import { join, relative, resolve } from 'node:path';
import { createMissingFact, type Fact, getKnownValue, isMissing } from '../../model/fact.ts';
import type { VariableFlag } from '../../model/preflight.ts';
import type { Attribute } from '../../parsers/hcl/syntax/ast.ts';
import { Unknown } from '../../parsers/hcl/values/value.ts';
import type { Environment } from '../../util/environment.ts';
import { InputError } from '../../util/input-error.ts';
import { resolveOverlayPath } from '../../util/overlay.ts';
import { toRelativePath } from '../../util/paths.ts';
import {
  createCallArgumentEvaluator,
  listDirectoryFiles,
  loadModules,
  type ModuleCall,
  type OverlayFile,
  type RootOverlay,
  readRootVariables,
  readSourceBytes,
  readWorkspaceName,
  selectConfigurationFiles,
  type TerraformModule,
} from '../terraform/index.ts';
import type { TerragruntFile, UnitContext } from './config.ts';
import { applyGenerateBlocks, type UnreadPart } from './generate.ts';
import { findVariableInput, readExtraArguments } from './inputs.ts';
import { INIT_COMMAND, resolveUnitSource, type UnitSource } from './source.ts';

/** The root module of a unit, as Terragrunt would assemble it. */
export interface UnitModule {
  root: TerraformModule;
  /** Absent if the source was not read. */
  moduleDir?: string;
  /** The values that take precedence over `inputs`. */
  variables: Map<string, Attribute>;
  env: Environment;
  /** Checks whether a hook or a `generate` block may create the file at the absolute `path`. */
  mayCreateFile(path: string): boolean;
}

/** Creates a `module` block that is not in any file, to attach `module` to a root module under `name`. */
export function createSyntheticCall(
  name: string,
  location: UnreadPart['location'],
  module: ModuleCall['module'],
): [string, ModuleCall] {
  const block = { type: 'module', labels: [name], body: { attributes: new Map(), blocks: [] }, location };
  return [name, { block, module }];
}

function resolveSource(unit: TerragruntFile, { unitDir, env }: UnitContext): Fact<UnitSource> {
  const source = unit.getTerraformBlock().get('source') ?? '.';
  if (source instanceof Unknown) return createMissingFact(`terraform.source is unknown: ${source.reason}`);
  if (typeof source !== 'string') return createMissingFact('terraform.source is not a string');
  return resolveUnitSource(unitDir, source, env);
}

function createOverlay({ unitDir, baseDir }: UnitContext, { moduleDir, initDir }: UnitSource): RootOverlay {
  const files = new Map<string, OverlayFile>();
  for (const directory of [moduleDir, unitDir]) {
    for (const name of listDirectoryFiles(directory)) {
      const file = toRelativePath(baseDir, join(directory, name));
      files.set(name, { file, read: () => readSourceBytes(join(directory, name), file) });
    }
  }
  const locateDirectory = (path: string): string => {
    const modulePath = resolve(moduleDir, path);
    // Only the unit's own directory is copied over the module, not its siblings.
    const overlay = {
      rootDir: moduleDir,
      lowerDir: relative(moduleDir, modulePath).startsWith('..') ? undefined : unitDir,
    };
    return toRelativePath(baseDir, resolveOverlayPath(overlay, modulePath));
  };
  return { files, locateDirectory, initDir, initCommand: INIT_COMMAND };
}

/** Loads the module of `unit`. `flags` are the user's `--var` and `--var-file`. */
export async function loadUnitModule(
  unit: TerragruntFile,
  context: UnitContext,
  flags: VariableFlag[],
): Promise<UnitModule> {
  const { unitDir, baseDir } = context;
  const source = resolveSource(unit, context);
  const moduleDir = getKnownValue(source)?.moduleDir;
  const overlay = isMissing(source) ? undefined : createOverlay(context, source);
  const { unreadParts, otherPaths } = applyGenerateBlocks(unit, overlay?.files ?? new Map());
  const extraArguments = readExtraArguments(unit, (path) =>
    resolveOverlayPath({ rootDir: unitDir, lowerDir: moduleDir }, resolve(unitDir, path)),
  );
  const hasHooks = unit.mergeLabeledBlocks('before_hook', 'terraform').size > 0;
  const mayCreateFile = (path: string): boolean =>
    hasHooks || otherPaths.some((otherPath) => `${resolve(unitDir, otherPath)}/`.startsWith(`${path}/`));
  const env = { ...context.env, ...getKnownValue(extraArguments)?.env };
  const toUnreadCalls = (parts: UnreadPart[]): [string, ModuleCall][] =>
    parts.map(({ name, location, reason }) => createSyntheticCall(name, location, reason));

  const blocker = [source, extraArguments].find(isMissing);
  if (blocker || !overlay) {
    // The unit's own files are incomplete without the module and its variables, so none is evaluated.
    const files = new Map([['main.tf', { file: 'main.tf', read: () => new Uint8Array() }]]);
    const emptyRoot = await loadModules({
      dir: baseDir,
      overlay: { files, locateDirectory: String, initDir: unitDir, initCommand: INIT_COMMAND },
    });
    const { location } = unit.getTerraformBlock();
    const calls = new Map(toUnreadCalls(blocker ? [{ name: 'source', location, reason: blocker }] : []));
    return { root: { ...emptyRoot, calls }, variables: new Map(), env, mayCreateFile };
  }
  if (selectConfigurationFiles([...overlay.files.keys()], true).length === 0) {
    const name = toRelativePath(process.cwd(), unitDir);
    throw new InputError(
      'no-configuration',
      `The Terragrunt unit ${name} has no .tf files, nor a terraform.source with any.`,
    );
  }
  env.TF_WORKSPACE ||= readWorkspaceName(overlay.initDir, env);
  // A variables file may be a pipe, so it is read once.
  let variables: Map<string, Attribute> | undefined;
  const allFlags = [...(getKnownValue(extraArguments)?.flags ?? []), ...flags];
  const readVariables = (module: TerraformModule): Map<string, Attribute> =>
    (variables ??= readRootVariables({ dir: baseDir, module, env, flags: allFlags, overlay }));
  const evaluateArgument = createCallArgumentEvaluator(baseDir, env, (module) => ({
    variables: readVariables(module),
    findInput: (address, variable) => (address === '' ? findVariableInput(unit, variable) : undefined),
  }));
  const root = await loadModules({ dir: baseDir, env, evaluateArgument, overlay });
  const calls = new Map([...root.calls, ...toUnreadCalls(unreadParts)]);
  return { root: { ...root, calls }, moduleDir, variables: readVariables(root), env, mayCreateFile };
}
