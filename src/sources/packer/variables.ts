import { existsSync } from 'node:fs';
import { relative, resolve } from 'node:path';
import type { ConfigurationRequest } from '../../model/preflight.ts';
import type { Attribute, Block, HclExpression } from '../../parsers/hcl/syntax/ast.ts';
import { VARIABLES_FILE_SCHEMA } from '../../parsers/hcl/syntax/json-schema.ts';
import { parseHclExpression } from '../../parsers/hcl/syntax/parse.ts';
import { InputError } from '../../util/input-error.ts';
import { readFileOrPipe, readRegularFile } from '../../util/read-file.ts';
import { RunCache } from '../../util/run-cache.ts';
import { parseByExtension, readSourceBytes } from '../terraform/index.ts';
import { createAttribute } from './legacy.ts';

/** A variables file may be a pipe, which can be read only once. */
const fileCache = new RunCache<Buffer>();
const AUTO_LOADED_FILE_NAMES = [/\.auto\.pkrvars\.hcl$/, /\.auto\.pkrvars\.json$/];

interface VariablesRequest extends Pick<ConfigurationRequest, 'env' | 'variables'> {
  dir: string;
  /** The entries of `dir`. Empty for a single template file, with which Packer loads no variables file by itself. */
  fileNames: string[];
  /** Absent for a legacy template, which accepts any name and reads no `PKR_VAR_` variable. */
  declarations?: Map<string, Block>;
}

/** Checks whether `variable` is a collection. Without `type`, Packer takes the type of the default. */
function isCollectionVariable(variable: Block | undefined): boolean {
  const attributes = variable?.body.attributes;
  const type = attributes?.get('type')?.expression;
  return type ? type.kind === 'call' : ['tuple', 'object'].includes(attributes?.get('default')?.expression.kind ?? '');
}

/** Reads the assigned variables. From weakest to strongest: `PKR_VAR_`, auto-loaded files, `--var-file`, `--var`. */
export function readAssignments({
  dir,
  fileNames,
  declarations,
  env,
  variables,
}: VariablesRequest): Map<string, Attribute> {
  const assignments = new Map<string, Attribute>();
  const addText = (name: string, value: string, origin: string): void => {
    const variable = declarations?.get(name);
    const expression: HclExpression = isCollectionVariable(variable)
      ? parseHclExpression(value, origin)
      : { kind: 'literal', value };
    assignments.set(name, createAttribute(name, expression, variable?.location ?? { file: origin, line: 1 }));
  };
  const addFile = (path: string, read: typeof readRegularFile): void => {
    const file = relative(dir, path);
    const { attributes } = parseByExtension(
      fileCache.get(path, () => readSourceBytes(path, file, read)),
      file,
      VARIABLES_FILE_SCHEMA,
    );
    for (const [name, attribute] of attributes) assignments.set(name, attribute);
  };
  for (const name of declarations?.keys() ?? []) {
    const value = env[`PKR_VAR_${name}`];
    if (value !== undefined) addText(name, value, `PKR_VAR_${name}`);
  }
  for (const pattern of AUTO_LOADED_FILE_NAMES)
    for (const name of fileNames) if (pattern.test(name)) addFile(resolve(dir, name), readRegularFile);
  for (const { kind, text } of variables)
    if (kind === 'var-file') addFile(existsSync(text) ? resolve(text) : resolve(dir, text), readFileOrPipe);
  for (const { text, onUndeclared } of variables.filter(({ kind }) => kind === 'var')) {
    const name = /^[^=]+(?==)/.exec(text)?.[0];
    if (name === undefined) throw new InputError('bad-usage', '--var must have the form NAME=VALUE.');
    if (declarations && !declarations.has(name) && onUndeclared) onUndeclared();
    else if (declarations && !declarations.has(name))
      throw new InputError('bad-usage', `--var sets "${name}", but the template declares no such variable.`);
    else addText(name, text.slice(name.length + 1), `--var ${name}`);
  }
  return assignments;
}
