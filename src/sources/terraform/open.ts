import { stat } from 'node:fs/promises';
import { resolve } from 'node:path';
import type { ConfigurationRequest } from '../../model/preflight.ts';
import type { CandidateSelector } from '../../parsers/hcl/eval/candidates.ts';
import type { Attribute } from '../../parsers/hcl/syntax/ast.ts';
import { InputError } from '../../util/input-error.ts';
import { createReadError } from '../../util/read-file.ts';
import { addGroupInstances } from './aws/auto-scaling.ts';
import type { AttributeSupplier, Configuration } from './configuration.ts';
import { evaluateConfiguration } from './eval/index.ts';
import { createCallArgumentEvaluator } from './eval/module-source.ts';
import { loadModules } from './load/modules.ts';
import { readRootVariables } from './load/variables.ts';
import type { TerraformModule } from './module.ts';
import type { TerraformPlan } from './plan/index.ts';

/** A parsed configuration, which can be evaluated again as lookups complete. */
export interface LoadedConfiguration {
  dir: string;
  root: TerraformModule;
  plan?: TerraformPlan;
  /** Evaluates the configuration. The plan's values take precedence over `suppliers`. */
  evaluate(suppliers: AttributeSupplier[], selector?: CandidateSelector): Configuration;
}

/** A request for a configuration that the adapter of a wrapper, such as Terragrunt, may already have loaded. */
export interface OpenRequest extends ConfigurationRequest {
  loadedConfiguration?: LoadedConfiguration;
  requireSsh?: boolean;
}

async function isDirectory(path: string): Promise<boolean> {
  const stats = await stat(path).catch((error: NodeJS.ErrnoException) => {
    throw error.code === 'ENOENT'
      ? new InputError('bad-path', `${path} does not exist.`)
      : createReadError('bad-path', path, error);
  });
  return stats.isDirectory();
}

async function loadConfiguration(request: ConfigurationRequest, signal?: AbortSignal): Promise<LoadedConfiguration> {
  const { path, config, env, variables: flags } = request;
  const isPlan = path === '-' || !(await isDirectory(path));
  if (isPlan && /\.(tf|tofu)(\.json)?$/.test(path)) {
    throw new InputError('bad-path', `${path} is a single file of a configuration: pass its directory.`);
  }
  if (!isPlan && config !== undefined) {
    throw new InputError('bad-usage', `--config requires a plan, but ${path} is a directory.`);
  }
  if (isPlan && flags.length > 0) {
    throw new InputError('bad-usage', 'A plan contains its own variables: remove --var and --var-file.');
  }
  const dir = isPlan ? (config ?? '.') : path;
  if (!(await isDirectory(dir)))
    throw new InputError('bad-path', `--config requires a directory, but ${dir} is a file.`);
  const plan = isPlan ? await (await import('./plan/index.ts')).readPlan(path, { dir, env, signal }) : undefined;
  // A variables file may be a pipe, so it is read once.
  let cachedVariables: Map<string, Attribute> | undefined;
  const readVariables = (module: TerraformModule): Map<string, Attribute> =>
    (cachedVariables ??= readRootVariables({ dir, module, env, flags }));
  const evaluateArgument = createCallArgumentEvaluator(resolve(dir), env, (module) => ({
    variables: readVariables(module),
    plannedVariables: plan?.variables,
  }));
  const root = await loadModules({ dir, sources: plan?.sources, env, evaluateArgument });
  const variables = readVariables(root);
  return {
    dir,
    root,
    plan,
    evaluate: (suppliers, selector) =>
      evaluateConfiguration({
        root,
        rootDir: resolve(dir),
        variables,
        env,
        selector,
        plannedVariables: plan?.variables,
        planned: plan?.planned,
        suppliers: plan ? [plan.supplier, ...suppliers] : suppliers,
      }),
  };
}

/** Loads the configuration directory or plan at `request.path`; `-` reads a plan from stdin. */
export async function openConfiguration(request: OpenRequest, signal?: AbortSignal): Promise<LoadedConfiguration> {
  const loaded = request.loadedConfiguration ?? (await loadConfiguration(request, signal));
  if (!request.requireSsh) return loaded;
  return {
    ...loaded,
    evaluate: (suppliers, selector) => addGroupInstances(loaded.evaluate(suppliers, selector), selector),
  };
}
