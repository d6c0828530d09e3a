import { existsSync } from 'node:fs';
import { resolve } from 'node:path';
import { createMissingFact, type Fact } from '../../../model/fact.ts';
import { canSatisfyConstraints } from '../../../model/version-constraints.ts';
import type { Block } from '../../../parsers/hcl/syntax/ast.ts';
import { resolveDataDirectory } from './data-dir.ts';
import { readSourceText } from './files.ts';
import { getLiteralArgument } from './module-directory.ts';

interface InstalledModule {
  Key: string;
  Dir: string;
  Source?: unknown;
  Version?: unknown;
}

/** The modules that `terraform init` installed, by module key, such as `app.net`. */
export type ModuleManifest = Fact<Map<string, InstalledModule>>;

export function readModuleManifest(dir: string, env: NodeJS.ProcessEnv): ModuleManifest {
  const path = resolve(resolveDataDirectory(dir, env), 'modules', 'modules.json');
  if (!existsSync(path)) return new Map();
  try {
    const records: InstalledModule[] = JSON.parse(readSourceText(path, path)).Modules;
    return new Map(records.filter(({ Dir }) => typeof Dir === 'string').map((record) => [record.Key, record]));
  } catch {
    return createMissingFact('the list of installed modules (modules.json) cannot be read; run terraform init');
  }
}

const REGISTRY_ADDRESS = /^[\w-]+\/[\w-]+\/\w+(\/\/.*)?$/;

function parseRevision(source: string): string | undefined {
  return new URLSearchParams(source.split('?')[1]).get('ref')?.split('//')[0];
}

/** Lists the path segments of `source` after the host: the owner, the repository and any subdirectories. */
function listPathSegments(source: string): string[] {
  const [, ...segments] = source.replace(/^.*?:\/\/|\?.*$/g, '').split('/');
  return segments.map((segment) => segment.replace(/\.git$/, '')).filter((segment) => /^[\w-]+$/.test(segment));
}

/**
 * Checks whether the version or source of `call` has changed since installation. Terraform normalizes the recorded
 * source, so only the parts that normalization preserves are compared.
 */
function isStale({ Source, Version }: InstalledModule, call: Block): boolean {
  const versionConstraint = getLiteralArgument(call, 'version')?.replace(/\bv(?=\d)/g, '');
  if (versionConstraint && typeof Version === 'string' && !canSatisfyConstraints([versionConstraint, Version]))
    return true;
  const source = getLiteralArgument(call, 'source')?.toLowerCase();
  if (source === undefined || typeof Source !== 'string') return false;
  const installedSource = Source.toLowerCase();
  if (REGISTRY_ADDRESS.test(source)) return !installedSource.endsWith(source);
  return (
    parseRevision(source) !== parseRevision(installedSource) ||
    listPathSegments(source).some((name) => !installedSource.includes(name))
  );
}

/** Returns the directory in which the remote module `key` is installed, unless it is missing or stale. */
export function findInstalledDirectory(manifest: Map<string, InstalledModule>, key: string, call: Block): Fact<string> {
  const record = manifest.get(key);
  const input = { kind: 'module', name: key } as const;
  if (!record) return createMissingFact(`module "${key}" is not installed; run terraform init`, input);
  if (isStale(record, call))
    return createMissingFact(`module "${key}" has changed since it was installed; run terraform init`, input);
  return record.Dir.replaceAll('\\', '/');
}
