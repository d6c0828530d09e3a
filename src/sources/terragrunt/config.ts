import { statSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import type { SourceLocation } from '../../model/network.ts';
import { evaluateAttribute, FailedValue } from '../../parsers/hcl/eval/failures.ts';
import { EvaluationRun, Memo } from '../../parsers/hcl/eval/run.ts';
import {
  type EvaluationScope,
  type ScopedExpression,
  type TraceableObject,
  toScopedExpression,
} from '../../parsers/hcl/eval/scope.ts';
import type { SecretTracker } from '../../parsers/hcl/eval/secrets.ts';
import { encodeJson } from '../../parsers/hcl/functions/json.ts';
import type { Attribute, Block, Body, FileBody } from '../../parsers/hcl/syntax/ast.ts';
import { type BodySchema, VARIABLES_FILE_SCHEMA } from '../../parsers/hcl/syntax/json-schema.ts';
import { createConfigurationError, createLimitError } from '../../parsers/hcl/syntax/source.ts';
import { listSortedEntries } from '../../parsers/hcl/values/operations.ts';
import {
  EvaluationError,
  getCollectionItems,
  isObjectValue,
  PartlyKnownList,
  Unknown,
  type Value,
} from '../../parsers/hcl/values/value.ts';
import type { Environment } from '../../util/environment.ts';
import { toRelativePath } from '../../util/paths.ts';
import { parseByExtension, readSourceBytes } from '../terraform/index.ts';
import { findUnitFile } from './detect.ts';
import { createFunctionTable } from './functions.ts';

/** Real units read fewer than ten files. The limit also ends a cycle of `read_terragrunt_config`. */
const MAX_FILES_PER_UNIT = 100;
const MERGE_STRATEGIES = ['shallow', 'deep', 'no_merge'];
const LABELED: BodySchema = { labelCount: 1 };
const FILE_SCHEMA: BodySchema = {
  blocks: {
    terraform: { blocks: { extra_arguments: LABELED, before_hook: LABELED } },
    locals: {},
    dependencies: {},
    include: LABELED,
    dependency: LABELED,
    generate: LABELED,
    feature: LABELED,
  },
};

/** The state shared by all files that one unit reads. */
export interface UnitContext {
  unitDir: string;
  /** The directory that source locations are relative to. */
  baseDir: string;
  env: Environment;
  /** Parsed files by absolute path. */
  bodies: Map<string, FileBody>;
  /** The tracker of the Terraform evaluation that receives the inputs. */
  secrets?: SecretTracker;
  /** The runs of the files evaluated so far. */
  runs: EvaluationRun[];
  /** Returns the outputs of the unit in `directory`, which a `dependency` block labels `name`. */
  getOutputs(directory: string, name: string): Value;
}

/** Creates an object whose members are evaluated when they are read. */
function createLazyObject(
  listKeys: () => Iterable<string>,
  get: (name: string) => Value | undefined,
  getScopedExpression: TraceableObject['getScopedExpression'] = () => undefined,
): TraceableObject {
  return { keys: listKeys, get, getScopedExpression };
}

/** A block, or the blocks that a deep merge combines, in order of precedence. */
export class Section {
  readonly layers: { body: Body; scope: EvaluationScope }[];
  readonly location: SourceLocation;

  constructor(location: SourceLocation, layers: Section['layers']) {
    this.location = location;
    this.layers = layers;
  }

  private findAttribute(name: string): { attribute: Attribute; scope: EvaluationScope } | undefined {
    const layer = this.layers.find(({ body }) => body.attributes.has(name));
    const attribute = layer?.body.attributes.get(name);
    return layer && attribute && { attribute, scope: layer.scope };
  }

  /** Returns the value of the argument `name`, or `null` if it is not set. */
  get(name: string): Value {
    const match = this.findAttribute(name);
    return match ? evaluateAttribute(match.attribute, match.scope) : null;
  }

  getScopedExpression(name: string): ScopedExpression | undefined {
    const match = this.findAttribute(name);
    return match && toScopedExpression(match.attribute, match.scope);
  }

  toValue(): TraceableObject {
    return createLazyObject(
      () => new Set(this.layers.flatMap(({ body }) => [...body.attributes.keys()])),
      (name) => (this.findAttribute(name) ? this.get(name) : undefined),
      (name) => this.getScopedExpression(name),
    );
  }
}

/** Merges maps recursively and concatenates lists. For any other value, `child` replaces `parent`. */
function mergeDeeply(parent: Value | undefined, child: Value): Value {
  const [parentItems, childItems] = [getCollectionItems(parent), getCollectionItems(child)];
  if (parentItems && childItems) return [...parentItems, ...childItems];
  if (parentItems && child instanceof Unknown) return new PartlyKnownList(child, [...parentItems, new Unknown(child)]);
  if (parent instanceof Unknown && childItems) return new PartlyKnownList(parent, [new Unknown(parent), ...childItems]);
  if (!isObjectValue(child)) return child;
  if (parent instanceof Unknown) return new Unknown(parent);
  if (!isObjectValue(parent)) return child;
  const merged = new Map(listSortedEntries(parent));
  for (const [key, value] of listSortedEntries(child)) merged.set(key, mergeDeeply(merged.get(key), value));
  return merged;
}

interface Include {
  name: string;
  path: string;
  strategy: string;
  isExposed: boolean;
}

/** One entry of `inputs`. `files` set it, in order of precedence; there are several after a deep merge. */
export interface UnitInput {
  value: Value;
  files: TerragruntFile[];
}

/** One evaluated Terragrunt file. Its methods return the result of merging its includes. */
export class TerragruntFile {
  readonly body: FileBody;
  readonly scope: EvaluationScope;
  /** The file's top-level arguments. */
  readonly arguments: Section;
  private readonly context: UnitContext;
  private readonly terragruntDir: string;
  private readonly includer?: TerragruntFile;
  private readonly values = new Memo<Value>();
  private readonly includedFiles = new Map<Include, TerragruntFile>();
  private readonly configsByPath = new Map<string, Value>();
  private includes?: Include[];

  constructor(context: UnitContext, path: string, includer?: TerragruntFile) {
    const { baseDir, env, unitDir } = context;
    const file = toRelativePath(baseDir, path);
    if (context.runs.length >= MAX_FILES_PER_UNIT)
      throw createLimitError({ file, line: 1 }, `the unit reads more than ${MAX_FILES_PER_UNIT} Terragrunt files.`);
    this.context = context;
    this.includer = includer;
    this.terragruntDir = includer?.terragruntDir ?? dirname(path);
    this.body = this.parseFile(path, FILE_SCHEMA);
    const functions = createFunctionTable({
      fileDir: dirname(path),
      terragruntDir: this.terragruntDir,
      originalDir: unitDir,
      env,
      getIncludeDir: (name) => (includer ? dirname(path) : this.getIncludeDir(name)),
      readConfig: (configPath) => this.readConfig(configPath),
      readVariablesFile: (variablesPath) => encodeJson(this.readAttributes(variablesPath, VARIABLES_FILE_SCHEMA)),
    });
    const run = new EvaluationRun({ rootDir: baseDir, env, functions, secrets: context.secrets });
    context.runs.push(run);
    this.scope = run.createScope((name) => this.values.get(name, () => this.resolveGlobal(name)));
    this.arguments = this.toSection({ body: this.body, location: { file, line: 1 } });
  }

  private parseFile(path: string, schema: BodySchema): FileBody {
    const file = toRelativePath(this.context.baseDir, path);
    return this.context.bodies.getOrInsertComputed(path, () =>
      parseByExtension(readSourceBytes(path, file), file, schema),
    );
  }

  private readAttributes(path: string, schema: BodySchema): Value {
    if (!statSync(path, { throwIfNoEntry: false })) throw new EvaluationError('a file that it reads does not exist');
    const { attributes } = this.parseFile(path, schema);
    return new Map([...attributes].map(([name, attribute]) => [name, evaluateAttribute(attribute, this.scope)]));
  }

  private readConfig(path: string): Value {
    return this.configsByPath.getOrInsertComputed(path, () =>
      new TerragruntFile(this.context, findUnitFile(path) ?? path).toValue(),
    );
  }

  private toSection({ body, location }: Pick<Block, 'body' | 'location'>): Section {
    return new Section(location, [{ body, scope: this.scope }]);
  }

  private listOwnBlocks(type: string): Block[] {
    return this.body.blocks.filter((block) => block.type === type);
  }

  private parseInclude(block: Block): Include {
    if (this.includer) throw createConfigurationError(block.location, 'an included file cannot include another.');
    const section = this.toSection(block);
    const [path, strategy] = [section.get('path'), section.get('merge_strategy') ?? 'shallow'];
    if (typeof path !== 'string') {
      const reason = path instanceof FailedValue ? path.error.message : path instanceof Unknown && path.reason;
      throw createConfigurationError(
        block.location,
        `cannot determine the include's path: ${reason || 'not a string'}.`,
      );
    }
    if (typeof strategy !== 'string' || !MERGE_STRATEGIES.includes(strategy))
      throw createConfigurationError(block.location, `merge_strategy must be one of ${MERGE_STRATEGIES.join(', ')}.`);
    const isExposed = section.get('expose') === true;
    return { name: block.labels[0] ?? '', path: resolve(this.terragruntDir, path), strategy, isExposed };
  }

  private listIncludes(): Include[] {
    if (this.includes) return this.includes;
    // An include's own arguments are evaluated as if there were no includes.
    this.includes = [];
    this.includes = this.listOwnBlocks('include').map((block) => this.parseInclude(block));
    return this.includes;
  }

  private getIncludeDir(name: string | undefined): string {
    const includes = this.listIncludes();
    if (includes.length === 0) return this.terragruntDir;
    const include = includes.length === 1 ? includes[0] : includes.find((candidate) => candidate.name === name);
    if (!include) throw new EvaluationError('with several includes, a path function requires the label of one');
    return dirname(include.path);
  }

  private getIncludedFile(include: Include): TerragruntFile {
    return this.includedFiles.getOrInsertComputed(include, () => new TerragruntFile(this.context, include.path, this));
  }

  /** Lists this file and the includes that are merged into it, in order of precedence. */
  private listLayers(): { file: TerragruntFile; isDeep: boolean }[] {
    const includes = this.listIncludes().filter(({ strategy }) => strategy !== 'no_merge');
    const layers = includes.map((include) => ({
      file: this.getIncludedFile(include),
      isDeep: include.strategy === 'deep',
    }));
    for (const { file } of layers) file.listIncludes();
    return [{ file: this, isDeep: false }, ...layers.reverse()];
  }

  /** Lists the top-level arguments of this file and of its merged includes, in order of precedence. */
  listArgumentSections(): Section[] {
    return this.listLayers().map(({ file }) => file.arguments);
  }

  /** Lists the blocks of `type` without merging them, in order of precedence. */
  listBlocks(type: string): Section[] {
    return this.listLayers().flatMap(({ file }) => file.listOwnBlocks(type).map((block) => file.toSection(block)));
  }

  /** Merges the blocks of `type` by label. With `parentType`, they are nested in a block of that type. */
  mergeLabeledBlocks(type: string, parentType?: string): Map<string, Section> {
    const sections = new Map<string, { section: Section; isDeep: boolean }>();
    for (const { file, isDeep } of this.listLayers().reverse()) {
      const bodies = parentType ? file.listOwnBlocks(parentType).map(({ body }) => body) : [file.body];
      for (const block of bodies.flatMap(({ blocks }) => blocks).filter((candidate) => candidate.type === type)) {
        const [label = ''] = block.labels;
        const [section, base] = [file.toSection(block), sections.get(label)];
        if (base?.isDeep && type === 'dependency') section.layers.push(...base.section.layers);
        sections.set(label, { section, isDeep });
      }
    }
    return new Map([...sections].map(([label, { section }]) => [label, section]));
  }

  getTerraformBlock(): Section {
    const blocks = this.listBlocks('terraform');
    const layers = blocks.flatMap((block) => block.layers);
    return new Section((blocks[0] ?? this.arguments).location, layers);
  }

  private getOwnInputs(): Value {
    return this.values.get('own inputs', () => this.arguments.get('inputs'));
  }

  /** Returns the merged input `name`, or `undefined` if no file sets it. */
  findInput(name: string): UnitInput | undefined {
    let input: UnitInput | undefined;
    for (const { file, isDeep } of this.listLayers()) {
      if (input && !isDeep) continue;
      const inputs = file.getOwnInputs();
      const value =
        inputs instanceof Unknown ? new Unknown(inputs) : isObjectValue(inputs) ? inputs.get(name) : undefined;
      if (value === undefined) continue;
      const merged = input ? mergeDeeply(value, input.value) : value;
      if (merged !== input?.value) input = { value: merged, files: [...(input?.files ?? []), file] };
    }
    return input;
  }

  getInputs(): Value {
    const allInputs = this.listLayers().map(({ file }) => file.getOwnInputs());
    const names = allInputs.flatMap((inputs) => (isObjectValue(inputs) ? [...inputs.keys()] : []));
    const unknown = allInputs.find((inputs) => inputs instanceof Unknown);
    return unknown ?? new Map(names.map((name) => [name, this.findInput(name)?.value ?? null]));
  }

  /** Returns the directory of the unit that the `dependency` block `section` reads, or why it reads none. */
  resolveDependency(name: string, section: Section): string | Unknown {
    const [path, isEnabled, isSkipped] = ['config_path', 'enabled', 'skip_outputs'].map((key) => section.get(key));
    const unknown = [path, isEnabled, isSkipped].find((value) => value instanceof Unknown);
    if (unknown) return new Unknown(unknown);
    if (isEnabled === false || isSkipped === true || typeof path !== 'string')
      return new Unknown(`dependency "${name}" supplies only mock outputs, which are placeholders`);
    return this.resolveUnitDirectory(path);
  }

  resolveUnitDirectory(path: string): string {
    return resolve(this.terragruntDir, path.replace(/(^|[\\/])terragrunt\.hcl(\.json)?$/, ''));
  }

  private createBlockNamespace(type: string, toValue: (name: string, section: Section) => Value): Value {
    // An included file also sees the blocks of the file that includes it.
    const sections = new Map([...this.mergeLabeledBlocks(type), ...(this.includer?.mergeLabeledBlocks(type) ?? [])]);
    return new Map([...sections].map(([name, section]) => [name, toValue(name, section)]));
  }

  private createDependencyValue(name: string, section: Section): Value {
    const getOutputs = (): Value => {
      const directory = this.resolveDependency(name, section);
      return directory instanceof Unknown ? directory : this.context.getOutputs(directory, name);
    };
    return createLazyObject(
      () => ['outputs'],
      (key) => (key === 'outputs' ? getOutputs() : new Unknown(`sshwhy does not evaluate dependency.${name}.${key}`)),
    );
  }

  private createLocalNamespace(): Value {
    const locals = new Map(this.listOwnBlocks('locals').flatMap(({ body }) => [...body.attributes]));
    return createLazyObject(
      () => locals.keys(),
      (name) => {
        const attribute = locals.get(name);
        return attribute && this.values.get(`local.${name}`, () => evaluateAttribute(attribute, this.scope));
      },
      (name) => toScopedExpression(locals.get(name), this.scope),
    );
  }

  private resolveGlobal(name: string): Value {
    switch (name) {
      case 'local':
        return this.createLocalNamespace();
      case 'dependency':
        return this.createBlockNamespace(name, (label, section) => this.createDependencyValue(label, section));
      case 'feature':
        if (this.context.env.TG_FEATURE) return new Unknown('sshwhy does not read TG_FEATURE');
        return this.createBlockNamespace(name, (_label, section) => new Map([['value', section.get('default')]]));
      case 'values':
        return this.readAttributes(join(this.terragruntDir, 'terragrunt.values.hcl'), {});
      case 'include': {
        const includes = this.listIncludes().filter(({ isExposed }) => isExposed);
        const values = new Map(includes.map((include) => [include.name, this.getIncludedFile(include).toValue()]));
        return values.get('') ?? values;
      }
      default:
        throw new EvaluationError(`there is no variable named "${name}"`);
    }
  }

  /** Returns the file as `read_terragrunt_config` and an exposed include do. */
  private toValue(): Value {
    const members = new Map<string, () => Value>([
      ['locals', () => this.scope.resolveGlobal('local')],
      ['inputs', () => this.getInputs()],
      ['dependency', () => this.scope.resolveGlobal('dependency')],
      ['terraform', () => this.getTerraformBlock().toValue()],
      ['remote_state', () => this.listBlocks('remote_state')[0]?.toValue() ?? this.arguments.get('remote_state')],
      ['generate', () => this.createBlockNamespace('generate', (_label, section) => section.toValue())],
    ]);
    return createLazyObject(
      () => members.keys(),
      (name) => (members.has(name) ? members.get(name)?.() : this.arguments.toValue().get(name)),
      (name) => (this.listIncludes().length === 0 ? this.arguments.getScopedExpression(name) : undefined),
    );
  }
}
