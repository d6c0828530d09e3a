import { existsSync } from 'node:fs';
import { relative, resolve } from 'node:path';
import type { VariableFlag } from '../../../model/preflight.ts';
import type { Attribute, Block, HclExpression } from '../../../parsers/hcl/syntax/ast.ts';
import { VARIABLES_FILE_SCHEMA } from '../../../parsers/hcl/syntax/json-schema.ts';
import { parseHclExpression } from '../../../parsers/hcl/syntax/parse.ts';
import { createConfigurationError } from '../../../parsers/hcl/syntax/source.ts';
import { InputError } from '../../../util/input-error.ts';
import { readFileOrPipe } from '../../../util/read-file.ts';
import { RunCache } from '../../../util/run-cache.ts';
import type { TerraformModule } from '../module.ts';
import { readEnvironmentVariableFlags } from './cli-args.ts';
import { listDirectoryFiles, parseByExtension, readSourceBytes } from './files.ts';
import type { RootOverlay } from './overlay.ts';

interface VariablesRequest {
  dir: string;
  module: TerraformModule;
  env: NodeJS.ProcessEnv;
  /** In command-line order. */
  flags: VariableFlag[];
  /** If set, it supplies the automatically loaded files instead of `dir`. */
  overlay?: RootOverlay;
}

/** Text from the environment or a flag. As in Terraform, it is parsed only if no later source overrides it. */
interface RawValue {
  text: string;
  origin: string;
}

/** A root variable's value that is not in a file. Its `location` is that of the `variable` block. */
export interface RawAssignment extends Attribute {
  /** `TF_VAR_NAME` or `--var NAME`. */
  origin: string;
}

/** A variables file may be a pipe, which can be read only once. */
const variableFileCache = new RunCache<Buffer>();

const PRIMITIVE_TYPES = new Set(['string', 'number', 'bool']);

/** Checks whether Terraform uses the text of `TF_VAR_NAME` or `-var` for `variable` without parsing it. */
export function acceptsPlainText(variable: Block): boolean {
  const type = variable.body.attributes.get('type')?.expression;
  if (type?.kind === 'literal') return type.value === 'string';
  return type === undefined || (type.kind === 'variable' && PRIMITIVE_TYPES.has(type.name));
}

function parseRawValue(name: string, { text, origin }: RawValue, variable: Block): RawAssignment {
  const expression: HclExpression = acceptsPlainText(variable)
    ? { kind: 'literal', value: text }
    : parseHclExpression(text, origin);
  return { name, expression, source: text, location: variable.location, origin };
}

/** Returns the name in an `assignment` of the form `NAME=VALUE`. */
function parseAssignedName(assignment: string): string | undefined {
  return /^[^=]+(?==)/.exec(assignment)?.[0];
}

function listAutoLoadedFiles(names: string[]): string[] {
  return [
    ...names.filter((name) => /^terraform\.tfvars(\.json)?$/.test(name)),
    ...names.filter((name) => /\.auto\.tfvars(\.json)?$/.test(name)),
  ];
}

function parseVariablesFile(bytes: Buffer, file: string): Map<string, Attribute> {
  const { attributes, blocks } = parseByExtension(bytes, file, VARIABLES_FILE_SCHEMA);
  if (blocks[0])
    throw createConfigurationError(blocks[0].location, 'a variables file can contain only NAME = VALUE, not blocks.');
  return attributes;
}

/** Reads the values of the root module's variables. Later sources take precedence. Requires `loadHclParser()` first. */
export function readRootVariables({ dir, module, env, flags, overlay }: VariablesRequest): Map<string, Attribute> {
  const assignments = new Map<string, Attribute | RawValue>();
  const addFile = (content: Buffer, file: string): void => {
    for (const [name, attribute] of parseVariablesFile(content, file)) assignments.set(name, attribute);
  };
  for (const name of module.variables.keys()) {
    const text = env[`TF_VAR_${name}`];
    if (text !== undefined) assignments.set(name, { text, origin: `TF_VAR_${name}` });
  }
  for (const name of listAutoLoadedFiles(overlay ? [...overlay.files.keys()].sort() : listDirectoryFiles(dir))) {
    const overlayFile = overlay?.files.get(name);
    addFile(Buffer.from(overlayFile?.read() ?? readSourceBytes(resolve(dir, name), name)), overlayFile?.file ?? name);
  }
  // The environment may be intended for another configuration, so skip undeclared variables and missing files.
  const isApplicable = ({ kind, text }: VariableFlag): boolean =>
    kind === 'var' ? module.variables.has(parseAssignedName(text) ?? '') : existsSync(text);
  for (const { kind, text, onUndeclared } of [
    ...readEnvironmentVariableFlags(env, dir).filter(isApplicable),
    ...flags,
  ]) {
    if (kind === 'var-file') {
      // `terraform -chdir` resolves paths against the module's directory, but shell completion uses the current one.
      const path = [resolve(text), resolve(dir, text)].find((candidate) => existsSync(candidate));
      const file = path ? relative(dir, path) : text;
      addFile(
        variableFileCache.get(path ?? text, () => readSourceBytes(path ?? text, file, readFileOrPipe)),
        file,
      );
      continue;
    }
    const name = parseAssignedName(text);
    if (name === undefined) throw new InputError('bad-usage', '--var must have the form NAME=VALUE.');
    if (!module.variables.has(name)) {
      if (!onUndeclared)
        throw new InputError('bad-usage', `--var sets "${name}", but the root module declares no such variable.`);
      onUndeclared();
      continue;
    }
    assignments.set(name, { text: text.slice(name.length + 1), origin: `--var ${name}` });
  }
  const values = new Map<string, Attribute>();
  for (const [name, variable] of module.variables) {
    const value = assignments.get(name);
    if (value) values.set(name, 'origin' in value ? parseRawValue(name, value, variable) : value);
  }
  return values;
}
