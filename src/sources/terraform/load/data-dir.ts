import { existsSync } from 'node:fs';
import { join, resolve } from 'node:path';
import type { Environment } from '../../../util/environment.ts';
import { readSourceText } from './files.ts';

/** The dependency lock file, in the root module's directory. */
export const LOCK_FILE = '.terraform.lock.hcl';

/** Returns the directory in which `terraform init` stores modules, providers and backend settings. */
export function resolveDataDirectory(dir: string, env: Environment): string {
  return resolve(dir, env.TF_DATA_DIR || '.terraform');
}

/** Reads the file `name` in the data directory. Returns an empty string if `terraform init` has not created it. */
export function readDataFile(dir: string, env: Environment, name: string): string {
  const path = join(resolveDataDirectory(dir, env), name);
  return existsSync(path) ? readSourceText(path, path) : '';
}

export function readWorkspaceName(dir: string, env: Environment): string {
  if (env.TF_WORKSPACE) return env.TF_WORKSPACE;
  return readDataFile(dir, env, 'environment').trim() || 'default';
}
