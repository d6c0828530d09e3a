import { existsSync } from 'node:fs';
import { join, posix, resolve } from 'node:path';
import { createMissingFact, type Fact, getMissingInput, isMissing, type Missing } from '../../../model/fact.ts';
import { convertValueToJson, findFirstUnknown, listSortedEntries } from '../../../parsers/hcl/values/operations.ts';
import { isObjectValue, Unknown, type Value } from '../../../parsers/hcl/values/value.ts';
import { isRecord } from '../../../util/collections.ts';
import { decodeText } from '../../../util/decode.ts';
import { parseJsonObject, readDocumentFile } from '../../../util/document.ts';
import type { Environment } from '../../../util/environment.ts';
import { InputError } from '../../../util/input-error.ts';
import { resolveOverlayPath } from '../../../util/overlay.ts';
import { type ResourceInstance, UnreadOutputs } from '../configuration.ts';
import { EvaluatedModule } from '../eval/module-instance.ts';
import { convertRecordedValue } from '../plan/records.ts';
import type { ProviderAccess } from './access.ts';

const STATE_FILE = 'terraform.tfstate';
const DEFAULT_WORKSPACE = 'default';
/** Settings that select credentials or a key in a way that sshwhy does not reproduce. */
const UNSUPPORTED_S3_SETTINGS = ['assume_role_with_web_identity', 'sse_customer_key'];
const SHARED_FILE_SETTINGS = ['shared_config_files', 'shared_credentials_files', 'shared_credentials_file'];

export interface S3StateLocation {
  backend: 's3';
  bucket: string;
  key: string;
  access: ProviderAccess;
}

export type StateLocation = { backend: 'local'; path: string } | S3StateLocation;

/** The root module outputs of a state. */
export interface StateOutputs {
  outputs: Record<string, unknown>;
}

type Settings = Record<string, unknown>;

function getString(settings: unknown, name: string): string | undefined {
  const value = isRecord(settings) ? settings[name] : undefined;
  return typeof value === 'string' && value !== '' ? value : undefined;
}

/** Returns why the caller's AWS settings could read a different object than the backend's `settings` do. */
function findS3Blocker(settings: Settings, env: Environment): string | undefined {
  const hasEndpoint = getString(settings, 'endpoint') ?? getString(settings.endpoints, 's3');
  if (hasEndpoint && !env.AWS_ENDPOINT_URL && !env.AWS_ENDPOINT_URL_S3)
    return 'a custom S3 endpoint, which sshwhy uses only if it is given in AWS_ENDPOINT_URL_S3';
  const hasOwnFiles = env.AWS_CONFIG_FILE || env.AWS_SHARED_CREDENTIALS_FILE;
  const name = [...UNSUPPORTED_S3_SETTINGS, ...(hasOwnFiles ? [] : SHARED_FILE_SETTINGS)].find((key) => settings[key]);
  return name && `${name}, which sshwhy does not support`;
}

function resolveS3Access(settings: Settings): ProviderAccess {
  const role = [settings.assume_role ?? settings].flat()[0];
  const [arn, accessKey] = [getString(role, 'role_arn'), getString(settings, 'access_key')];
  return {
    region: getString(settings, 'region'),
    profile: getString(settings, 'profile'),
    roles: arn
      ? [{ arn, externalId: getString(role, 'external_id'), sessionName: getString(role, 'session_name') }]
      : [],
    credentialEnv: accessKey
      ? {
          AWS_ACCESS_KEY_ID: accessKey,
          AWS_SECRET_ACCESS_KEY: getString(settings, 'secret_key') ?? '',
          AWS_SESSION_TOKEN: getString(settings, 'token') ?? '',
          AWS_SECURITY_TOKEN: '',
        }
      : {},
  };
}

/** Resolves where the `terraform_remote_state` data source `resource` reads its state from. */
export function resolveStateLocation(resource: ResourceInstance, env: Environment): Fact<StateLocation> {
  const planInput = { kind: 'plan', name: resource.address } as const;
  const [backend = null, config = null, workspaceValue] = ['backend', 'config', 'workspace'].map((name) =>
    resource.get(name),
  );
  if (typeof backend === 'string' && backend !== 'local' && backend !== 's3')
    return createMissingFact('sshwhy reads only the local and s3 backends', planInput);
  // Terraform then reads the state during apply, and the apply may change it first.
  if (resource.getSyntax('depends_on'))
    return createMissingFact('it has depends_on, so it may be read during apply', planInput);
  const unknown = findFirstUnknown([backend, config, workspaceValue ?? null]);
  if (unknown) return createMissingFact(`its settings are unknown: ${unknown.reason}`, unknown.input ?? planInput);
  const settings = (isObjectValue(config) ? convertValueToJson(config) : {}) as Settings;
  const workspace = String(workspaceValue ?? DEFAULT_WORKSPACE);
  if (backend === 'local' && resource.module instanceof EvaluatedModule) {
    const file =
      workspace === DEFAULT_WORKSPACE
        ? (getString(settings, 'path') ?? STATE_FILE)
        : join(getString(settings, 'workspace_dir') ?? `${STATE_FILE}.d`, workspace, STATE_FILE);
    const { options } = resource.module.context.run;
    return { backend, path: resolveOverlayPath(options, resolve(options.rootDir, file)) };
  }
  const [bucket, key] = [getString(settings, 'bucket'), getString(settings, 'key')];
  if (!bucket || !key) return createMissingFact('its config has no bucket or no key', planInput);
  const blocker = findS3Blocker(settings, env);
  if (blocker) return createMissingFact(`its config sets ${blocker}`, planInput);
  const prefix = typeof settings.workspace_key_prefix === 'string' ? settings.workspace_key_prefix : 'env:';
  const workspaceKey = workspace === DEFAULT_WORKSPACE ? key : posix.join(prefix, workspace, key);
  return { backend: 's3', bucket, key: workspaceKey, access: resolveS3Access(settings) };
}

export function parseStateOutputs(bytes: Buffer): Fact<StateOutputs> {
  const state = parseJsonObject(decodeText(bytes));
  if (state?.encryption_version) return createMissingFact('its state is encrypted');
  if (state?.version !== 4) return createMissingFact('its state is not JSON in state format version 4');
  return { outputs: isRecord(state.outputs) ? state.outputs : {} };
}

export function readLocalState(path: string): Fact<StateOutputs> {
  if (!existsSync(path)) return createMissingFact('its state file does not exist; apply that configuration first');
  try {
    return parseStateOutputs(readDocumentFile(path, 'its state file', 'state'));
  } catch (error) {
    if (!(error instanceof InputError)) throw error;
    return createMissingFact(`reading its state failed (${error.message.replace(/\.$/, '')})`);
  }
}

function createUnreadValue({ address }: ResourceInstance, reason: Missing): Unknown {
  return new UnreadOutputs(`${address} was not read because ${reason.missing}`, {
    reference: { address, attribute: 'outputs' },
    input: getMissingInput(reason) ?? { kind: 'file', name: address },
  });
}

/** Returns the `outputs` attribute of `resource`: those of `state` over its `defaults`. Marks the sensitive ones. */
export function toOutputsValue(resource: ResourceInstance, state: Fact<StateOutputs>): Value {
  if (isMissing(state)) return createUnreadValue(resource, state);
  const defaults = resource.get('defaults');
  if (defaults instanceof Unknown) return createUnreadValue(resource, defaults.toMissingFact());
  const outputs = new Map(isObjectValue(defaults) ? listSortedEntries(defaults) : []);
  for (const [name, output] of Object.entries(state.outputs)) {
    if (!isRecord(output)) continue;
    const value = convertRecordedValue(output.value);
    if (output.sensitive && resource.module instanceof EvaluatedModule)
      resource.module.context.run.secrets.markSensitive(value);
    outputs.set(name, value);
  }
  return outputs;
}
