import { basename, dirname, resolve } from 'node:path';
import type { ConfigurationRequest } from '../../model/preflight.ts';
import type { Attribute, Block, FileBody } from '../../parsers/hcl/syntax/ast.ts';
import {
  type BodySchema,
  PROVIDER_DEFINED_SCHEMA,
  VARIABLES_FILE_SCHEMA,
} from '../../parsers/hcl/syntax/json-schema.ts';
import { loadHclParser } from '../../parsers/hcl/syntax/parse.ts';
import { addUniqueDefinition, createLimitError } from '../../parsers/hcl/syntax/source.ts';
import { InputError } from '../../util/input-error.ts';
import { createEmptyModule, parseByExtension, readSourceBytes, type TerraformModule } from '../terraform/index.ts';
import { HCL_TEMPLATE_NAME, tryListDirectory } from './detect.ts';
import { convertLegacyTemplate, createAttribute, createBlock, createCall } from './legacy.ts';
import { readAssignments } from './variables.ts';

/** The syntax trees of all files are retained. */
const MAX_TOTAL_TOKENS = 3_000_000;
const LABELED_BLOCK: BodySchema = { ...PROVIDER_DEFINED_SCHEMA, labelCount: 1 };
const TEMPLATE_SCHEMA: BodySchema = {
  blocks: {
    packer: { literals: 'all' },
    variable: { labelCount: 1, expressions: ['type'], literals: ['description'], blocks: { validation: {} } },
    variables: {},
    locals: {},
    local: { labelCount: 1 },
    source: { ...PROVIDER_DEFINED_SCHEMA, labelCount: 2 },
    data: { ...PROVIDER_DEFINED_SCHEMA, labelCount: 2 },
    build: { blocks: { ...PROVIDER_DEFINED_SCHEMA.blocks, source: LABELED_BLOCK, provisioner: LABELED_BLOCK } },
  },
};

/** A parsed template. A legacy JSON template has the blocks of its HCL equivalent. */
export interface PackerTemplate {
  /** The absolute directory that source locations are relative to. */
  dir: string;
  isLegacy: boolean;
  /** The variables, local values and data sources, which evaluate as they do in a Terraform module. */
  module: TerraformModule;
  /** By `TYPE.NAME`. */
  sources: Map<string, Block>;
  builds: Block[];
  assignments: Map<string, Attribute>;
}

function addBlock({ module, sources, builds }: PackerTemplate, block: Block): void {
  const { type, labels, body, location } = block;
  const key = labels.join('.');
  const addLocal = (local: Attribute): void => addUniqueDefinition(module.locals, local.name, local, 'the local value');
  if (type === 'source') addUniqueDefinition(sources, key, block, 'the source');
  if (type === 'data') addUniqueDefinition(module.resources, `data.${key}`, block, 'the data source');
  if (type === 'variable') addUniqueDefinition(module.variables, key, block, 'the variable');
  if (type === 'build') builds.push(block);
  if (type === 'source' || type === 'build') module.otherBlocks.push(block);
  if (type === 'locals') body.attributes.values().forEach(addLocal);
  if (type === 'variables') {
    for (const { name, expression, location } of body.attributes.values()) {
      const variable = createBlock('variable', [name], location, [createAttribute('default', expression, location)]);
      addUniqueDefinition(module.variables, name, variable, 'the variable');
    }
  }
  const expression = type === 'local' && body.attributes.get('expression')?.expression;
  if (!expression) return;
  const flag = body.attributes.get('sensitive')?.expression;
  const isSensitive = flag !== undefined && !(flag.kind === 'literal' && flag.value === false);
  addLocal(createAttribute(key, isSensitive ? createCall('sensitive', expression) : expression, location));
}

function readTemplate(request: ConfigurationRequest): PackerTemplate {
  const { path } = request;
  const directoryEntries = tryListDirectory(path);
  const dir = resolve(directoryEntries ? path : dirname(path));
  const isLegacy = !directoryEntries && !HCL_TEMPLATE_NAME.test(path);
  const module: TerraformModule = createEmptyModule('.');
  const template: PackerTemplate = { dir, isLegacy, module, sources: new Map(), builds: [], assignments: new Map() };
  const variablesRequest = { ...request, dir, fileNames: directoryEntries ?? [] };
  let tokenCount = 0;
  for (const file of directoryEntries?.filter((name) => HCL_TEMPLATE_NAME.test(name)) ?? [basename(path)]) {
    const bytes = readSourceBytes(resolve(dir, file), file);
    const body: FileBody = parseByExtension(bytes, file, isLegacy ? VARIABLES_FILE_SCHEMA : TEMPLATE_SCHEMA);
    tokenCount += body.tokenCount;
    if (tokenCount > MAX_TOTAL_TOKENS)
      throw createLimitError({ file, line: 1 }, `more than ${MAX_TOTAL_TOKENS} tokens in all files combined.`);
    module.ignoreComments.push(...(body.ignoreComments ?? []));
    const blocks = isLegacy ? convertLegacyTemplate(body, readAssignments(variablesRequest), file) : body.blocks;
    for (const block of blocks) addBlock(template, block);
  }
  if (!isLegacy) template.assignments = readAssignments({ ...variablesRequest, declarations: module.variables });
  return template;
}

/** Loads the template directory or file at `request.path`. */
export async function loadTemplate(request: ConfigurationRequest): Promise<PackerTemplate> {
  if (request.config !== undefined)
    throw new InputError('bad-usage', `--config requires a plan, but ${request.path} is a Packer template.`);
  await loadHclParser();
  try {
    return readTemplate(request);
  } catch (error) {
    // Both tools use the same HCL library, so they reject the same encodings and line endings.
    if (error instanceof InputError) error.message = error.message.replace(/Terraform (?=rejects|reads)/, 'Packer ');
    throw error;
  }
}
