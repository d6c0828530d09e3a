import { existsSync, lstatSync } from 'node:fs';
import { join, resolve } from 'node:path';
import * as v from 'valibot';
import { toHclString } from '../../../model/hcl-string.ts';
import { decodeText } from '../../../util/decode.ts';
import { createDocumentError, decodeDocument, parseJsonObject, readDocumentFile } from '../../../util/document.ts';
import { readDataFile, readWorkspaceName, resolveDataDirectory } from '../load/data-dir.ts';
import { findBackendBlock, type TerraformModule } from '../module.ts';
import {
  attributesSchema,
  collectAttributeSecrets,
  collectJsonStrings,
  keySchema,
  modeSchema,
  validateDocument,
} from './attributes.ts';
import { runTerraform, type TerraformRunOptions } from './command.ts';
import { buildRecordSet, formatBlockAddress, type ResourceRecord, type ResourceRecordSet } from './records.ts';

export interface TerraformState extends ResourceRecordSet {
  /** The name of the state in messages. */
  source: string;
  secrets: Set<string>;
}

const STATE_VERSION = 4;
const STATE_FILE = 'terraform.tfstate';

const pathStepSchema = v.object({ value: v.union([v.string(), v.object({ value: v.unknown() })]) });
const instanceSchema = v.object({
  index_key: keySchema,
  deposed: v.optional(v.string()),
  attributes: v.nullish(attributesSchema, {}),
  sensitive_attributes: v.fallback(v.optional(v.array(v.array(pathStepSchema)), []), []),
});
const resourceSchema = v.object({
  module: v.optional(v.string(), ''),
  mode: modeSchema,
  type: v.string(),
  name: v.string(),
  instances: v.array(instanceSchema),
});
const stateSchema = v.object({ resources: v.optional(v.array(resourceSchema), []) });
/** The backend settings that `terraform init` saves. */
const initSchema = v.object({
  backend: v.object({
    type: v.string(),
    config: v.nullish(v.object({ path: v.nullish(v.string()), workspace_dir: v.nullish(v.string()) })),
  }),
});

function getAtPath(json: unknown, path: v.InferOutput<typeof pathStepSchema>[]): unknown {
  const names = path.map(({ value }) => (typeof value === 'string' ? value : String(value.value)));
  return names.reduce((parent, name) => (parent as Record<string, unknown> | undefined)?.[name], json);
}

export function parseState(text: string, source: string): TerraformState {
  // Terraform leaves the file empty when it moves the state elsewhere.
  const json = text.trim() === '' ? { version: STATE_VERSION } : parseJsonObject(text);
  if (!json) throw createDocumentError('state', `${source} is not valid JSON; it may be truncated.`);
  if (json.version !== STATE_VERSION) {
    throw createDocumentError(
      'state',
      `${source} is not in state format version ${STATE_VERSION} (Terraform 0.12 and later).`,
    );
  }
  const secrets = new Set<string>();
  const resources = validateDocument(stateSchema, json, source, 'state').resources.flatMap(({ instances, ...block }) =>
    instances.flatMap(({ index_key: key, deposed, attributes, sensitive_attributes: paths }): ResourceRecord[] => {
      const sensitiveStrings = paths.flatMap((path) => collectJsonStrings(getAtPath(attributes, path)));
      for (const secret of [...sensitiveStrings, ...collectAttributeSecrets(attributes)]) secrets.add(secret);
      const address =
        formatBlockAddress(block) + (key === undefined ? '' : `[${typeof key === 'string' ? toHclString(key) : key}]`);
      return deposed ? [] : [{ ...block, address, key, attributes }];
    }),
  );
  return { ...buildRecordSet(resources), source, secrets };
}

function getDeclaredBackendType(root: TerraformModule): string | undefined {
  const block = findBackendBlock(root);
  return block && (block.labels[0] ?? 'cloud');
}

/**
 * Reads the state of the selected workspace from its local file, or else with `terraform state pull`, which may access
 * the network. With `isLocalOnly`, that is an error instead.
 */
export async function readState(
  root: TerraformModule,
  runOptions: TerraformRunOptions,
  isLocalOnly = false,
): Promise<TerraformState> {
  const { dir, env } = runOptions;
  const dataDir = resolveDataDirectory(dir, env);
  const init = v.safeParse(initSchema, parseJsonObject(readDataFile(dir, env, STATE_FILE)));
  const backend = init.success ? init.output.backend : { type: getDeclaredBackendType(root) ?? 'local', config: null };
  const pullState = async (isEncrypted: boolean): Promise<TerraformState> => {
    if (isLocalOnly) throw createDocumentError('state', 'The state is remote or encrypted.');
    const shouldPreferTofu =
      isEncrypted || root.hasTofuFiles || existsSync(join(dataDir, 'providers', 'registry.opentofu.org'));
    const errorHint = 'Pass the instance ID instead, or make "terraform state pull" work in this directory.';
    const output = await runTerraform(
      { kind: 'state', args: ['state', 'pull'], shouldPreferTofu, errorHint },
      runOptions,
    );
    return parseState(decodeText(output), `the ${backend.type} backend's state`);
  };
  if (backend.type !== 'local') return pullState(false);

  const workspace = readWorkspaceName(dir, env);
  const file =
    workspace === 'default'
      ? backend.config?.path || STATE_FILE
      : join(backend.config?.workspace_dir || `${STATE_FILE}.d`, workspace, STATE_FILE);
  const path = resolve(dir, file);
  if (!lstatSync(path, { throwIfNoEntry: false })) {
    throw createDocumentError(
      'state',
      `${file} does not exist, so nothing has been applied. Run "sshwhy preflight" to check the configuration.`,
    );
  }
  const text = decodeDocument(readDocumentFile(path, file, 'state'), file, 'state');
  return text.includes('"encryption_version"') ? pullState(true) : parseState(text, file);
}
