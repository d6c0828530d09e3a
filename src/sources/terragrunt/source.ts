import { hash } from 'node:crypto';
import { existsSync, readdirSync } from 'node:fs';
import { isAbsolute, join, resolve } from 'node:path';
import { createMissingFact, type Fact } from '../../model/fact.ts';
import type { Environment } from '../../util/environment.ts';
import { isDirectory } from '../../util/paths.ts';
import { tryReadTextFile } from '../../util/read-file.ts';

/** The module of a unit. */
export interface UnitSource {
  moduleDir: string;
  /** The copy in which Terragrunt has run `terraform init`, or else the unit's directory. */
  initDir: string;
}

export const INIT_COMMAND = 'terragrunt init';

const REMOTE_SOURCE =
  /^\w+::|^\w{2,}:\/\/|^[\w.-]+@[\w.-]+:|^(github\.com|gitlab\.com|bitbucket\.org|[\w.-]+\.amazonaws\.com)\//;

/** Splits `source` into the address that is downloaded, the module's directory in it, and the query. */
function parseSource(source: string): { address: string; subdirectory: string; query: string } {
  const [location = '', query = ''] = source.split('?');
  const schemeEnd = location.includes('://') ? location.indexOf('://') + '://'.length : 0;
  const separator = location.indexOf('//', schemeEnd);
  if (separator === -1) return { address: location, subdirectory: '', query };
  return { address: location.slice(0, separator), subdirectory: location.slice(separator + 2), query };
}

/** Lists the canonical URLs that go-getter may derive from `address`. The cache is keyed by the hash of one. */
function listCanonicalUrls(address: string): string[] {
  const url = address
    .replace(/^git::/, '')
    .replace(/^([\w.-]+@[\w.-]+):\/?/, 'ssh://$1/')
    .replace(/^(?=(github\.com|gitlab\.com|bitbucket\.org)\/)/, 'https://');
  return [address, `git::${url}`, `git::${url}.git`];
}

function encodeHash(text: string): string {
  return hash('sha1', text, 'base64url');
}

function listSubdirectories(directory: string): string[] {
  try {
    return readdirSync(directory).map((name) => join(directory, name));
  } catch {
    return [];
  }
}

/** Lists the cache directories of the unit. The one for its current path is first; others remain after a move. */
function listCacheDirectories(unitDir: string, env: Environment): string[] {
  const current = join(resolve(unitDir, env.TG_DOWNLOAD_DIR || '.terragrunt-cache'), encodeHash(unitDir));
  return [current, ...listSubdirectories(join(unitDir, '.terragrunt-cache'))];
}

/** Locates the module that `source` names. A remote one is used only if the cache has that address and version. */
export function resolveUnitSource(unitDir: string, source: string, env: Environment): Fact<UnitSource> {
  const { address, subdirectory, query } = parseSource(source.replace(/^(file::)?file:\/\//, ''));
  const cacheDirectories = listCacheDirectories(unitDir, env);
  if (isAbsolute(address) || !REMOTE_SOURCE.test(address)) {
    const moduleDir = join(resolve(unitDir, address), subdirectory);
    if (!isDirectory(moduleDir)) return createMissingFact('the directory of terraform.source does not exist');
    const copies = cacheDirectories.flatMap(listSubdirectories).map((copy) => join(copy, subdirectory));
    return { moduleDir, initDir: copies.find((copy) => existsSync(join(copy, '.terraform'))) ?? unitDir };
  }
  const parameters = new URLSearchParams(query);
  parameters.sort();
  const version = encodeHash(parameters.toString());
  const download = cacheDirectories
    .flatMap((directory) => listCanonicalUrls(address).map((url) => join(directory, encodeHash(url))))
    .find((directory) => tryReadTextFile(join(directory, '.terragrunt-source-version'))?.trim() === version);
  const moduleDir = download && join(download, subdirectory);
  if (moduleDir && isDirectory(moduleDir)) return { moduleDir, initDir: moduleDir };
  return createMissingFact(`this version of terraform.source is not in .terragrunt-cache; run ${INIT_COMMAND}`, {
    kind: 'module',
    name: 'terraform.source',
    command: INIT_COMMAND,
  });
}
