import { posix, resolve } from 'node:path';
import { createMissingFact, type Fact, getKnownValue, isMissing } from '../../../model/fact.ts';
import type { Block, FileBody } from '../../../parsers/hcl/syntax/ast.ts';
import { CONFIGURATION_FILE_SCHEMA } from '../../../parsers/hcl/syntax/json-schema.ts';
import { loadHclParser } from '../../../parsers/hcl/syntax/parse.ts';
import { createConfigurationError, createLimitError } from '../../../parsers/hcl/syntax/source.ts';
import { InputError } from '../../../util/input-error.ts';
import { isDirectory } from '../../../util/paths.ts';
import { tryReadTextFile } from '../../../util/read-file.ts';
import type { ModuleCall, TerraformModule } from '../module.ts';
import { LOCK_FILE } from './data-dir.ts';
import { listDirectoryFiles, parseByExtension, readSourceBytes } from './files.ts';
import { findInstalledDirectory, type ModuleManifest, readModuleManifest } from './manifest.ts';
import {
  getLiteralArgument,
  type ModuleDirectory,
  readModuleDirectory,
  selectConfigurationFiles,
} from './module-directory.ts';
import type { RootOverlay } from './overlay.ts';

/** Real configurations nest three or four levels deep. The limit also ends a cycle through symbolic links. */
const MAX_MODULE_DEPTH = 32;
/** Calls multiply at each level, so a few small directories can expand to millions of calls. */
const MAX_MODULE_CALLS = 20_000;

/** The syntax trees of all files are retained, and WebAssembly memory is limited to 2 GiB. */
const MAX_TOTAL_TOKENS = 3_000_000;

const LOCAL_SOURCE = /^\.\.?([/\\]|$)/;

/** A module's files by name, and its directory relative to the root module. */
export interface SavedModule {
  dir: string;
  files: Map<string, Uint8Array>;
}

/** A saved plan's configuration by module key: `''` for the root module, or a path such as `app.net`. */
export type ModuleSources = Map<string, SavedModule>;

/** A `module` block, the directory that contains it, and the call that loaded that directory. */
export interface CallPathStep {
  call: Block;
  directory: ModuleDirectory;
  parent?: CallPathStep;
}

export type CallArgumentEvaluator = (step: CallPathStep, name: string) => Fact<string>;

interface LoadRequest {
  dir: string;
  /** If set, modules are read from here instead of the file system. */
  sources?: ModuleSources;
  /** If set, the root module consists of these files. */
  overlay?: RootOverlay;
  /** Supplies `TF_DATA_DIR`. */
  env?: NodeJS.ProcessEnv;
  /** Evaluates a `source` or `version` that is not a literal. */
  evaluateArgument?: CallArgumentEvaluator;
}

/** Checks in the lock file whether Terraform, not OpenTofu, initialized `dir`. Terraform ignores `.tofu` files. */
function isRunByTerraform(dir: string): boolean {
  const lockFileText = tryReadTextFile(resolve(dir, LOCK_FILE)) ?? '';
  return (
    lockFileText.includes('"terraform init"') &&
    !lockFileText.includes('opentofu') &&
    selectConfigurationFiles(listDirectoryFiles(dir), false).length > 0
  );
}

class ModuleLoader {
  private readonly request: LoadRequest;
  private readonly directoryCache = new Map<string, ModuleDirectory | undefined>();
  private readonly shouldReadTofu: boolean;
  private manifest?: ModuleManifest;
  private callCount = 0;
  private tokenCount = 0;

  constructor(request: LoadRequest) {
    this.request = request;
    this.shouldReadTofu = request.sources !== undefined || !isRunByTerraform(request.dir);
  }

  /** Parses the directory `dir`, once. Returns `undefined` if it has no configuration files. */
  loadDirectory(dir: string, key: string): ModuleDirectory | undefined {
    if (!this.directoryCache.has(dir)) {
      const savedFiles = this.request.sources?.get(key)?.files;
      const overlayFiles = key === '' ? this.request.overlay?.files : undefined;
      const path = resolve(this.request.dir, dir);
      const names = selectConfigurationFiles(
        (savedFiles ?? overlayFiles)?.keys().toArray() ?? listDirectoryFiles(path),
        this.shouldReadTofu,
      );
      const parseModuleFile = (name: string, defaultFile: string): FileBody => {
        const overlayFile = overlayFiles?.get(name);
        const file = overlayFile?.file ?? defaultFile;
        const body = parseByExtension(
          savedFiles?.get(name) ?? overlayFile?.read() ?? readSourceBytes(resolve(path, name), file),
          file,
          CONFIGURATION_FILE_SCHEMA,
        );
        this.tokenCount += body.tokenCount;
        if (this.tokenCount <= MAX_TOTAL_TOKENS) return body;
        throw createLimitError({ file, line: 1 }, `more than ${MAX_TOTAL_TOKENS} tokens in all files combined.`);
      };
      this.directoryCache.set(dir, names.length > 0 ? readModuleDirectory(dir, names, parseModuleFile) : undefined);
    }
    return this.directoryCache.get(dir);
  }

  /** Loads the modules that `directory` calls, recursively. `ancestorDirs` lists the directories of its callers. */
  loadModule(directory: ModuleDirectory, key: string, ancestorDirs: string[], parent?: CallPathStep): TerraformModule {
    const calls = new Map<string, ModuleCall>();
    for (const [name, block] of directory.calls) {
      const module = this.loadCalledModule({ call: block, directory, parent }, key ? `${key}.${name}` : name, [
        ...ancestorDirs,
        directory.dir,
      ]);
      calls.set(name, { block, module });
    }
    return { ...directory, calls };
  }

  private loadCalledModule(step: CallPathStep, key: string, ancestorDirs: string[]): Fact<TerraformModule> {
    const { call } = step;
    if (ancestorDirs.length > MAX_MODULE_DEPTH) {
      throw createLimitError(call.location, `modules are nested more than ${MAX_MODULE_DEPTH} deep.`);
    }
    if (++this.callCount > MAX_MODULE_CALLS) {
      throw createLimitError(call.location, `the configuration has more than ${MAX_MODULE_CALLS} module calls.`);
    }
    const sourceDir = this.resolveSourceDirectory(step, key);
    if (isMissing(sourceDir)) return sourceDir;
    const dir = posix.join(sourceDir, '.').replace(/(?<=.)\/$/, '');
    if (ancestorDirs.includes(dir))
      throw createConfigurationError(
        call.location,
        `module "${key}" calls one of its ancestors, which creates a cycle.`,
      );
    if (!this.request.sources && !isDirectory(resolve(this.request.dir, dir))) {
      return createMissingFact(`the directory of module "${key}", ${dir}, does not exist`);
    }
    const directory = this.loadDirectory(dir, key);
    return directory
      ? this.loadModule(directory, key, ancestorDirs, step)
      : createMissingFact(`the directory of module "${key}", ${dir}, has no .tf files`);
  }

  /** Returns the `module` block of `step` with its `source` and `version` as literals, unless `source` is unknown. */
  private evaluateCall(step: CallPathStep): Fact<Block> {
    const { call } = step;
    const attributes = new Map(call.body.attributes);
    for (const name of ['source', 'version']) {
      const attribute = attributes.get(name);
      if (!attribute || attribute.expression.kind === 'literal') continue;
      const value = this.request.evaluateArgument?.(step, name);
      if (typeof value === 'string') attributes.set(name, { ...attribute, expression: { kind: 'literal', value } });
      else if (value && name === 'source') return value;
    }
    return { ...call, body: { ...call.body, attributes } };
  }

  private resolveSourceDirectory(step: CallPathStep, key: string): Fact<string> {
    const { call, directory } = step;
    const { dir, sources, overlay, env = process.env } = this.request;
    if (sources) return sources.get(key)?.dir ?? createMissingFact(`the plan does not contain module "${key}"`);
    if (!call.body.attributes.has('source'))
      throw createConfigurationError(call.location, `module "${key}" has no source.`);
    const evaluatedCall = this.evaluateCall(step);
    const source = (!isMissing(evaluatedCall) && getLiteralArgument(evaluatedCall, 'source')) || '';
    if (LOCAL_SOURCE.test(source)) {
      const path = posix.join(directory.dir, source.replaceAll('\\', '/'));
      return overlay && !step.parent ? overlay.locateDirectory(path) : path;
    }
    if (posix.isAbsolute(source)) return source;
    this.manifest ??= readModuleManifest(overlay?.initDir ?? dir, env);
    if (isMissing(this.manifest)) return this.manifest;
    // If the source is unknown, the manifest has the directory that it evaluated to during `init`.
    if (isMissing(evaluatedCall) && !this.manifest.has(key))
      return { ...evaluatedCall, missing: `the source of module "${key}" is unknown: ${evaluatedCall.missing}` };
    const installedDir = findInstalledDirectory(this.manifest, key, getKnownValue(evaluatedCall) ?? call);
    if (!overlay) return installedDir;
    if (!isMissing(installedDir)) return overlay.locateDirectory(resolve(overlay.initDir, installedDir));
    const { initCommand: command } = overlay;
    return createMissingFact(installedDir.missing.replace(/terraform init$/, command), {
      kind: 'module',
      name: key,
      command,
    });
  }
}

/** Loads the root module in `request.dir` and every module that it calls. */
export async function loadModules(request: LoadRequest): Promise<TerraformModule> {
  await loadHclParser();
  const loader = new ModuleLoader(request);
  const root = loader.loadDirectory('.', '');
  if (!root) {
    throw new InputError(
      'no-configuration',
      `${request.dir} has no Terraform configuration (.tf, .tf.json or .tofu files). Specify the directory in which you run terraform.`,
    );
  }
  return loader.loadModule(root, '', []);
}

/**
 * Lists the absolute paths of the local modules that the module in `dir` calls directly, skipping files that cannot be
 * parsed. Returns `undefined` if a `source` is not a literal.
 */
export async function listLocalSources(dir: string): Promise<string[] | undefined> {
  await loadHclParser();
  const calls = selectConfigurationFiles(listDirectoryFiles(dir), true).flatMap((name) => {
    try {
      const bytes = readSourceBytes(resolve(dir, name), name);
      return bytes.includes('module') ? parseByExtension(bytes, name, CONFIGURATION_FILE_SCHEMA).blocks : [];
    } catch (error) {
      if (error instanceof InputError) return [];
      throw error;
    }
  });
  const sources = calls
    .filter(({ type, body }) => type === 'module' && body.attributes.has('source'))
    .map((call) => getLiteralArgument(call, 'source'));
  if (!sources.every((source) => source !== undefined)) return undefined;
  return sources
    .filter((source) => LOCAL_SOURCE.test(source) || posix.isAbsolute(source))
    .map((source) => resolve(dir, source.replaceAll('\\', '/')));
}
