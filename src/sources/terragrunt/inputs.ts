import { existsSync } from 'node:fs';
import { createMissingFact, type Fact } from '../../model/fact.ts';
import type { VariableFlag } from '../../model/preflight.ts';
import { encodeJson } from '../../parsers/hcl/functions/json.ts';
import type { Block } from '../../parsers/hcl/syntax/ast.ts';
import { parseHclExpression } from '../../parsers/hcl/syntax/parse.ts';
import { findFirstUnknown, listSortedEntries } from '../../parsers/hcl/values/operations.ts';
import { getCollectionItems, isObjectValue, Unknown, type Value } from '../../parsers/hcl/values/value.ts';
import type { Environment } from '../../util/environment.ts';
import { InputError } from '../../util/input-error.ts';
import { acceptsPlainText, findMemberExpression, parseVariableFlags, type WrapperInput } from '../terraform/index.ts';
import type { TerragruntFile } from './config.ts';

/** What the `extra_arguments` blocks add to `terraform apply`. */
export interface ExtraArguments {
  flags: VariableFlag[];
  env: Environment;
}

/** Reads the `extra_arguments` of `unit`. `resolvePath` locates a path relative to the working directory. */
export function readExtraArguments(unit: TerragruntFile, resolvePath: (path: string) => string): Fact<ExtraArguments> {
  const extraArguments: ExtraArguments = { flags: [], env: {} };
  for (const [label, section] of unit.mergeLabeledBlocks('extra_arguments', 'terraform')) {
    const listItems = (name: string): Value[] => {
      const value = section.get(name);
      return value === null ? [] : (getCollectionItems(value) ?? [value]);
    };
    const commands = listItems('commands');
    if (!findFirstUnknown(commands) && !commands.includes('apply') && !commands.includes('plan')) continue;
    const [requiredFiles, optionalFiles] = [listItems('required_var_files'), listItems('optional_var_files')];
    // An unknown argument matters only if it can set a variable.
    const words = listItems('arguments').filter(
      (word) => !(word instanceof Unknown && /^--?(?!var)\w[\w-]*=/.test(String(word.parts?.[0]))),
    );
    const envValue = section.get('env_vars');
    const envEntries = isObjectValue(envValue) ? listSortedEntries(envValue) : [];
    const variableValues = envEntries.flatMap(([name, value]) => (name.startsWith('TF_VAR_') ? [value] : []));
    const unknown = findFirstUnknown([commands, requiredFiles, optionalFiles, words, variableValues]);
    const cause = unknown ?? (envValue instanceof Unknown ? envValue : undefined);
    if (cause) return createMissingFact(`the variables of extra_arguments "${label}" are unknown: ${cause.reason}`);
    const paths = [
      ...requiredFiles.map((path) => resolvePath(String(path))),
      ...optionalFiles.map((path) => resolvePath(String(path))).filter(existsSync),
    ];
    extraArguments.flags.push(
      ...parseVariableFlags(words.map(String), resolvePath),
      ...paths.map((text): VariableFlag => ({ kind: 'var-file', text })),
    );
    for (const [name, value] of envEntries)
      if (name.startsWith('TF_') && typeof value !== 'object') extraArguments.env[name] = String(value);
  }
  return extraArguments;
}

/** Returns what Terraform reads for `variable` from `TF_VAR_NAME`, which contains a string as is and else JSON. */
function decodeInput(unit: TerragruntFile, value: Value, variable: Block): Value {
  if (acceptsPlainText(variable)) {
    if (typeof value === 'string' || value instanceof Unknown) return value;
    return variable.body.attributes.has('type') && typeof value !== 'object' ? value : encodeJson(value);
  }
  if (typeof value !== 'string') return value;
  try {
    const expression = parseHclExpression(value, variable.location.file);
    return unit.scope.run.evaluateAt(variable.location, () => unit.scope.evaluate(expression));
  } catch (error) {
    if (!(error instanceof InputError)) throw error;
    return new Unknown(`the input ${variable.labels[0]} is a string that is not a value of the variable's type`);
  }
}

/** Returns the input of `unit` for `variable`. Terragrunt does not pass an input that is null. */
export function findVariableInput(unit: TerragruntFile, variable: Block): WrapperInput | undefined {
  const [name = ''] = variable.labels;
  const input = unit.findInput(name);
  const [file] = input?.files ?? [];
  const inputs = file?.arguments.getScopedExpression('inputs');
  if (!input || input.value === null || !inputs) return undefined;
  const value = decodeInput(unit, input.value, variable);
  const member = findMemberExpression(inputs, name);
  const definition = input.files.length === 1 && value === input.value ? member : undefined;
  const inputsAttribute = file?.body.attributes.get('inputs');
  // An edit of an included file would also change other units.
  const isEditable = definition?.scope === unit.scope && inputs.expression.kind === 'object';
  const attribute =
    isEditable && inputsAttribute
      ? { name, expression: definition.expression, source: inputsAttribute.source, location: inputsAttribute.location }
      : undefined;
  return { value, location: (member ?? inputs).location, definition, attribute };
}
