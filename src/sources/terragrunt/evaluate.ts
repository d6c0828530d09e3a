import { getKnownValue, isMissing } from '../../model/fact.ts';
import { accessAttribute } from '../../parsers/hcl/eval/access.ts';
import { evaluateAttribute } from '../../parsers/hcl/eval/failures.ts';
import { isObjectValue, Unknown, type Value } from '../../parsers/hcl/values/value.ts';
import {
  type Configuration,
  type EvaluatedModule,
  evaluateConfiguration,
  type LoadedConfiguration,
  type WrapperInput,
} from '../terraform/index.ts';
import { TerragruntFile, type UnitContext } from './config.ts';
import type { LoadedUnit, UnitGraph } from './dependencies.ts';
import { findVariableInput } from './inputs.ts';

/** Returns the outputs of the dependency in `directory`, from its module in `root`. */
function evaluateOutputs({ dependencies }: UnitGraph, root: EvaluatedModule, directory: string, name: string): Value {
  const dependency = dependencies.get(directory);
  if (!dependency || isMissing(dependency))
    return new Unknown(`dependency "${name}" was not read: ${dependency?.missing ?? 'its path needs another output'}`);
  const outputs = accessAttribute(root.scope.resolveGlobal('module'), dependency.callName);
  if (!isObjectValue(outputs)) return outputs;
  return {
    keys: () => outputs.keys(),
    get: (output) => {
      const value = outputs.get(output);
      // Terragrunt may substitute a mock for an undeclared output.
      return value === undefined ? new Unknown(`dependency "${name}" declares no output "${output}"`) : value;
    },
  };
}

/** Creates the configuration of `graph`. Each evaluation has its own inputs, since outputs depend on the lookups. */
export function toLoadedConfiguration(graph: UnitGraph): LoadedConfiguration {
  const { unit, root } = graph;
  const dependencies = [...graph.dependencies.values()].flatMap((dependency) => getKnownValue(dependency) ?? []);
  const unitsByAddress = new Map<string, LoadedUnit>([
    ['', unit],
    ...dependencies.map((dependency) => [`module.${dependency.callName}`, dependency] as const),
  ]);
  const evaluate: LoadedConfiguration['evaluate'] = (suppliers, selector) => {
    const getRoot = (): EvaluatedModule => configuration.root as EvaluatedModule;
    const getOutputs: UnitContext['getOutputs'] = (directory, name) =>
      evaluateOutputs(graph, getRoot(), directory, name);
    const files = new Map<LoadedUnit, TerragruntFile>();
    const inputs = new Map<string, WrapperInput | undefined>();
    const configuration: Configuration = evaluateConfiguration({
      root,
      rootDir: unit.context.unitDir,
      lowerDir: unit.moduleDir,
      variables: unit.variables,
      env: unit.env,
      selector,
      suppliers,
      findInput: (address, variable) => {
        const owner = unitsByAddress.get(address);
        if (!owner) return undefined;
        const { secrets } = getRoot().context.run;
        const file = files.getOrInsertComputed(
          owner,
          () => new TerragruntFile({ ...owner.context, runs: [], secrets, getOutputs }, owner.path),
        );
        const [name = ''] = variable.labels;
        const assignment = owner.variables.get(name);
        if (assignment) return { value: evaluateAttribute(assignment, file.scope), location: assignment.location };
        return inputs.getOrInsertComputed(`${address} ${name}`, () => findVariableInput(file, variable));
      },
    });
    configuration.overlay = { lowerDir: unit.moduleDir, mayCreateFile: unit.mayCreateFile };
    return configuration;
  };
  return { dir: unit.context.unitDir, root, evaluate };
}
