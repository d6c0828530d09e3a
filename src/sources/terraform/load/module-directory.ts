import { posix } from 'node:path';
import type { Attribute, Block, Body, FileBody } from '../../../parsers/hcl/syntax/ast.ts';
import { CONFIGURATION_FILE_SCHEMA } from '../../../parsers/hcl/syntax/json-schema.ts';
import { addUniqueDefinition, createConfigurationError } from '../../../parsers/hcl/syntax/source.ts';
import { createEmptyModule, type TerraformModule } from '../module.ts';
import { mergeOverrideBlock, mergeOverrideSettings } from './override.ts';

/** A parsed module whose module calls are not yet resolved. */
export interface ModuleDirectory extends Omit<TerraformModule, 'calls'> {
  calls: Map<string, Block>;
}

const CONFIGURATION_FILE_NAME = /^[^.].*\.(tf|tofu)(\.json)?$/s;
const OVERRIDE_FILE_NAME = /(^|_)override\.(tf|tofu)(\.json)?$/;
const TOFU_EXTENSION = /\.tofu(\.json)?$/;

/**
 * Selects the configuration files in `fileNames`. Excludes hidden and backup files, and `.tf` files shadowed by a
 * `.tofu` file.
 */
export function selectConfigurationFiles(fileNames: string[], shouldReadTofu: boolean): string[] {
  const names = fileNames.filter((name) => shouldReadTofu || !TOFU_EXTENSION.test(name));
  const shadowedNames = new Set(
    names.filter((name) => TOFU_EXTENSION.test(name)).map((name) => name.replace(TOFU_EXTENSION, '.tf$1')),
  );
  return names.filter((name) => CONFIGURATION_FILE_NAME.test(name) && !shadowedNames.has(name)).sort();
}

/** Returns the argument `name` of `block` as a string if it is a non-null literal. */
export function getLiteralArgument(block: Block, name: string): string | undefined {
  const expression = block.body.attributes.get(name)?.expression;
  return expression?.kind === 'literal' && expression.value !== null ? String(expression.value) : undefined;
}

function validateTopLevelBody({ attributes, blocks }: Body): void {
  for (const { location } of attributes.values()) {
    throw createConfigurationError(
      location,
      'an argument is outside any block. Variable values belong in a .tfvars file.',
    );
  }
  for (const { type, labels, location } of blocks) {
    const schema = CONFIGURATION_FILE_SCHEMA.blocks?.[type];
    const expectedLabelCount = schema?.labelCount ?? 0;
    if (schema && labels.length !== expectedLabelCount) {
      throw createConfigurationError(
        location,
        `a ${type} block takes ${['no label', 'one label', 'two labels'][expectedLabelCount]}.`,
      );
    }
  }
}

function createMissingBaseError({ location }: Block | Attribute, description: string, key: string): Error {
  return createConfigurationError(location, `there is no ${description} "${key}" for this override file to change.`);
}

function getBlockKey(block: Block): string {
  const { type, labels } = block;
  if (type === 'data' || type === 'ephemeral') return [type, ...labels].join('.');
  const alias = type === 'provider' ? getLiteralArgument(block, 'alias') : undefined;
  return (alias ? [...labels, alias] : labels).join('.');
}

/** Parses and merges the files `names` of the module in `dir`. */
export function readModuleDirectory(
  dir: string,
  names: string[],
  parse: (name: string, file: string) => FileBody,
): ModuleDirectory {
  const providers = new Map<string, Block>();
  const directory: ModuleDirectory = createEmptyModule(
    dir,
    names.some((name) => TOFU_EXTENSION.test(name)),
  );
  const tables = new Map([
    ['provider', providers],
    ['variable', directory.variables],
    ['output', directory.outputs],
    ['module', directory.calls],
    ['resource', directory.resources],
    ['data', directory.resources],
    ['ephemeral', directory.resources],
  ]);

  const addBlock = (block: Block): void => {
    const table = tables.get(block.type);
    if (table) addUniqueDefinition(table, getBlockKey(block), block, `the ${block.type} block`);
    else if (block.type === 'terraform') directory.settings.push(block);
    else if (block.type !== 'locals') directory.otherBlocks.push(block);
    else {
      for (const [name, local] of block.body.attributes)
        addUniqueDefinition(directory.locals, name, local, 'the local value');
      if (block.body.blocks.length > 0) directory.otherBlocks.push(block);
    }
  };

  const applyOverride = (block: Block): void => {
    const table = tables.get(block.type);
    if (table) {
      const key = getBlockKey(block);
      const base = table.get(key);
      // A provider's default configuration exists even if no block declares it.
      if (!base && (table !== providers || key.includes('.')))
        throw createMissingBaseError(block, `${block.type} block`, key);
      table.set(key, base ? mergeOverrideBlock(base, block) : block);
    } else if (block.type === 'terraform') directory.settings = mergeOverrideSettings(directory.settings, block);
    else if (block.type !== 'locals') directory.otherBlocks.push(block);
    else {
      for (const [name, local] of block.body.attributes) {
        if (!directory.locals.has(name)) throw createMissingBaseError(local, 'local value', name);
        directory.locals.set(name, local);
      }
    }
  };

  for (const isOverridePass of [false, true]) {
    for (const name of names.filter((fileName) => OVERRIDE_FILE_NAME.test(fileName) === isOverridePass)) {
      const file = posix.join(dir, name);
      const body = parse(name, file);
      validateTopLevelBody(body);
      for (const ignoreComment of body.ignoreComments ?? []) directory.ignoreComments.push(ignoreComment);
      body.blocks.forEach(isOverridePass ? applyOverride : addBlock);
    }
  }
  return { ...directory, providers: [...providers.values()] };
}
