import { createMissingFact, type Fact } from '../../../model/fact.ts';
import { EvaluationRun } from '../../../parsers/hcl/eval/run.ts';
import { BUILT_IN_FUNCTIONS } from '../../../parsers/hcl/functions/index.ts';
import { Unknown } from '../../../parsers/hcl/values/value.ts';
import type { Environment } from '../../../util/environment.ts';
import { readWorkspaceName } from '../load/data-dir.ts';
import type { ModuleDirectory } from '../load/module-directory.ts';
import type { CallArgumentEvaluator, CallPathStep } from '../load/modules.ts';
import type { TerraformModule } from '../module.ts';
import { EvaluatedBlock } from './block.ts';
import { EvaluatedModule, type EvaluationContext } from './module-instance.ts';
import type { RootVariables } from './variables.ts';

/** Returns the part of `directory` that exists before any module is loaded: its variables and locals. */
function toStaticModule(directory: ModuleDirectory): TerraformModule {
  return { ...directory, resources: new Map(), calls: new Map() };
}

/** Creates the evaluator of a `source` or `version` that uses variables and locals, as OpenTofu allows. */
export function createCallArgumentEvaluator(
  rootDir: string,
  env: Environment,
  readVariables: (root: TerraformModule) => RootVariables,
): CallArgumentEvaluator {
  const run = new EvaluationRun({ rootDir, env, functions: BUILT_IN_FUNCTIONS });
  const callers = new Map<CallPathStep, EvaluatedModule>();
  let root: EvaluatedModule | undefined;

  const createContext = (module: TerraformModule): EvaluationContext => ({
    run,
    suppliers: [],
    inputs: readVariables(module),
    declarations: new Map(),
    getWorkspace: () => readWorkspaceName(rootDir, env),
  });

  const createCaller = ({ directory, parent: parentStep }: CallPathStep): EvaluatedModule => {
    const module = toStaticModule(directory);
    if (!parentStep) {
      root ??= new EvaluatedModule(createContext(module), module);
      return root;
    }
    const parent = callers.getOrInsertComputed(parentStep, createCaller);
    const { scope } = parent;
    const address = parent.qualifyAddress(`module.${parentStep.call.labels[0]}`);
    const call = new EvaluatedBlock(parentStep.call, scope);
    return new EvaluatedModule(parent.context, module, { address, scope, parent, call });
  };

  return (step, name): Fact<string> => {
    const value = new EvaluatedBlock(step.call, callers.getOrInsertComputed(step, createCaller).scope).get(name);
    if (value instanceof Unknown) return createMissingFact(value.reason);
    if (typeof value !== 'string') return createMissingFact('it is not a string');
    return run.secrets.texts.has(value) ? createMissingFact('it is sensitive') : value;
  };
}
