import type { SourceLocation } from '../../model/network.ts';
import { EvaluationRun } from '../../parsers/hcl/eval/run.ts';
import { bindVariable, type EvaluationScope } from '../../parsers/hcl/eval/scope.ts';
import type { FunctionTable } from '../../parsers/hcl/functions/define.ts';
import { BUILT_IN_FUNCTIONS } from '../../parsers/hcl/functions/index.ts';
import { createConfigurationError, createLimitError } from '../../parsers/hcl/syntax/source.ts';
import {
  getCollectionItems,
  isObjectValue,
  type ObjectValue,
  Unknown,
  type Value,
} from '../../parsers/hcl/values/value.ts';
import type { Environment } from '../../util/environment.ts';
import {
  type AttributeSupplier,
  type BlockView,
  createValueView,
  EvaluatedBlock,
  EvaluatedModule,
} from '../terraform/index.ts';
import type { PackerTemplate } from './template.ts';

/** Each source is evaluated once per candidate subnet and lookup round. */
const MAX_SOURCES = 500;

/** The value of an environment variable that is not set here. It may be set where Packer runs. */
export class UnsetEnvironmentValue extends Unknown {}

/** One source of a `build` block, with its overrides applied. */
export interface PackerBuild {
  /** Such as `amazon-ebs.base`. Unique in the template. */
  address: string;
  type: string;
  source: BlockView;
  /** The provisioners that apply to this source, in order. An `Unknown` represents any provisioners. */
  provisioners: (BlockView | Unknown)[];
}

export interface EvaluatedTemplate {
  module: EvaluatedModule;
  builds: PackerBuild[];
  /** The `build` blocks whose sources cannot be evaluated. */
  unknownBuilds: { location: SourceLocation; cause: Unknown }[];
}

function createFunctions(env: Environment): FunctionTable {
  return {
    ...BUILT_IN_FUNCTIONS,
    env: ([name]) =>
      env[String(name)] ?? new UnsetEnvironmentValue(`the environment variable ${name} is not set on this machine`),
    go_template: () => new Unknown('it contains a Go template action that sshwhy does not evaluate'),
    regex_replace: ([text = null, pattern = null, replacement = null], context) =>
      BUILT_IN_FUNCTIONS.replace?.(
        [text, typeof pattern === 'string' ? `/${pattern}/` : pattern, replacement],
        context,
      ) ?? null,
  };
}

/** Combines `override` and `base` per argument. */
function mergeViews(override: BlockView, base: BlockView): BlockView {
  const selectView = (name: string): BlockView => (override.get(name) === null ? base : override);
  return {
    location: base.location,
    labels: base.labels,
    get: (name) => selectView(name).get(name),
    getSyntax: (name) => selectView(name).getSyntax(name),
    getScopedExpression: (name) => selectView(name).getScopedExpression?.(name),
    listBlocks: (type) => [...override.listBlocks(type), ...base.listBlocks(type)],
  };
}

export function getArgumentLocation(view: BlockView, name: string): SourceLocation {
  const [block] = view.getSyntax(name) ? [] : view.listBlocks(name);
  return (view.getSyntax(name) ?? (block instanceof Unknown ? view : (block ?? view))).location;
}

/** Lists the items of a list argument. Packer splits a string at its commas. An unknown list is one unknown item. */
export function listItems(value: Value): Value[] {
  const items = typeof value === 'string' ? value.split(',') : (getCollectionItems(value) ?? [value]);
  return items.filter((item) => item !== null && item !== '');
}

/** Applies `only`, `except` and `override` to `provisioner`, for the source with any of `names`. */
function selectProvisioner(provisioner: BlockView | Unknown, names: string[]): (BlockView | Unknown)[] {
  if (provisioner instanceof Unknown) return [provisioner];
  const [only, except] = [listItems(provisioner.get('only')), listItems(provisioner.get('except'))];
  const overrides = provisioner.get('override');
  const unknown = [...only, ...except, overrides].find((item) => item instanceof Unknown);
  if (unknown) return [unknown];
  const isListed = (items: Value[]): boolean => names.some((name) => items.includes(name));
  if (isListed(except) || (only.length > 0 && !isListed(only))) return [];
  const override = isObjectValue(overrides) ? names.map((name) => overrides.get(name)).find(isObjectValue) : undefined;
  return [override ? mergeViews(createValueView(override, provisioner.location), provisioner) : provisioner];
}

function bindBuildVariables(scope: EvaluationScope, type: string, name: string): EvaluationScope {
  const runtimeValues: ObjectValue = { get: () => new Unknown('it is known only during the build'), keys: () => [] };
  const source = new Map(Object.entries({ type, name }));
  return bindVariable(
    bindVariable(bindVariable(scope, 'source', source), 'build', runtimeValues),
    'packer',
    runtimeValues,
  );
}

function createRootModule(template: PackerTemplate, env: Environment, supplier: AttributeSupplier): EvaluatedModule {
  const { dir, module, assignments } = template;
  const plannedVariables = new Map<string, Value>();
  for (const [name, { body }] of module.variables) {
    if (assignments.has(name) || body.attributes.has('default')) continue;
    const reason = `var.${name} has no value (give it with --var or --var-file)`;
    plannedVariables.set(name, new Unknown(reason, { input: { kind: 'variable', name } }));
  }
  const context = {
    run: new EvaluationRun({ rootDir: dir, env, functions: createFunctions(env) }),
    suppliers: [supplier],
    inputs: { variables: assignments, plannedVariables },
    declarations: new Map(),
    getWorkspace: () => null,
  };
  return new EvaluatedModule(context, module);
}

/** Evaluates the sources of each `build` block, or every source if there is no such block. */
export function evaluateTemplate(
  template: PackerTemplate,
  env: Environment,
  supplier: AttributeSupplier,
): EvaluatedTemplate {
  const module = createRootModule(template, env, supplier);
  const result: EvaluatedTemplate = { module, builds: [], unknownBuilds: [] };
  const addressCounts = new Map<string, number>();
  const addSource = (reference: string, build?: EvaluatedBlock, override?: BlockView): void => {
    const key = reference.replace(/^sources?\./, '');
    const block = template.sources.get(key);
    const location = (override ?? build ?? block)?.location ?? { file: '.', line: 1 };
    if (!block) throw createConfigurationError(location, 'the build uses a source that the template does not define.');
    if (result.builds.length >= MAX_SOURCES)
      throw createLimitError(location, `more than ${MAX_SOURCES} sources are built.`);
    const [type = '', label = ''] = block.labels;
    const customName = (override ?? new EvaluatedBlock(block, module.scope)).get('name');
    const name = typeof customName === 'string' ? customName : template.isLegacy ? type : label;
    const scope = bindBuildVariables(module.scope, type, name);
    const base = new EvaluatedBlock(block, scope);
    const address = name === type ? type : `${type}.${name}`;
    const count = (addressCounts.get(address) ?? 0) + 1;
    addressCounts.set(address, count);
    const provisioners = build ? new EvaluatedBlock(build.block, scope).listBlocks('provisioner') : [];
    result.builds.push({
      address: count === 1 ? address : `${address}#${count}`,
      type,
      source: override ? mergeViews(override, base) : base,
      provisioners: provisioners.flatMap((provisioner) => selectProvisioner(provisioner, [`${type}.${name}`, name])),
    });
  };
  if (template.builds.length === 0) for (const key of template.sources.keys()) addSource(key);
  for (const block of template.builds) {
    const build = new EvaluatedBlock(block, module.scope);
    for (const item of [...listItems(build.get('sources')).map(toReference), ...build.listBlocks('source')]) {
      if (item instanceof Unknown) result.unknownBuilds.push({ location: block.location, cause: item });
      else if (typeof item === 'string') addSource(item, build);
      else addSource(item.labels[0] ?? '', build, item);
    }
  }
  return result;
}

function toReference(value: Value): string | Unknown {
  return value instanceof Unknown ? value : String(value);
}
