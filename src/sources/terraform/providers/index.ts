import { existsSync } from 'node:fs';
import { join } from 'node:path';
import type { KeyPairScopeMismatch, LockedProvider, ProviderEvidence } from '../../../model/terraform.ts';
import { parseHclFile } from '../../../parsers/hcl/syntax/parse.ts';
import { findPossiblyZeroCount } from '../aws/arguments.ts';
import { listKeyPairsByName } from '../aws/key-pairs.ts';
import { findScopeDifference, resolveProviderScope } from '../aws/provider-scope.ts';
import { INSTANCE_RESOURCE_TYPES } from '../aws/resource-types.ts';
import { type Configuration, listResourcesByTypes, type ResourceInstance } from '../configuration.ts';
import { LOCK_FILE } from '../load/data-dir.ts';
import { readSourceText } from '../load/files.ts';
import { getLiteralArgument } from '../load/module-directory.ts';
import { collectModuleProviders, flattenModuleTree, normalizeProviderSource } from './declarations.ts';

const TERRAFORM_REGISTRY = 'registry.terraform.io';
const OPENTOFU_REGISTRY = 'registry.opentofu.org';

function readLockFile(rootDir: string): LockedProvider[] {
  const path = join(rootDir, LOCK_FILE);
  if (!existsSync(path)) return [];
  return parseHclFile(readSourceText(path, LOCK_FILE), LOCK_FILE).blocks.flatMap((block) => {
    const [source, version] = [block.labels[0], getLiteralArgument(block, 'version')];
    return source && version ? [{ source, version, location: block.location }] : [];
  });
}

function detectTool(hasTofuFiles: boolean, lockedProviders: LockedProvider[]): ProviderEvidence['tool'] {
  const hasLockFromRegistry = (registry: string): boolean =>
    lockedProviders.some(({ source }) => source.startsWith(`${registry}/`));
  if (hasTofuFiles || hasLockFromRegistry(OPENTOFU_REGISTRY)) return 'opentofu';
  return hasLockFromRegistry(TERRAFORM_REGISTRY) ? 'terraform' : 'either';
}

/** Finds a key pair that `instance` uses but that is defined only for another region, account or set of credentials. */
function findKeyPairScopeMismatch(configuration: Configuration, instance: ResourceInstance): KeyPairScopeMismatch[] {
  const keyNameArgument = instance.getSyntax('key_name');
  const keyPairs =
    keyNameArgument && !findPossiblyZeroCount(instance)
      ? listKeyPairsByName(configuration, instance.get('key_name'))
      : [];
  if (!keyNameArgument || !keyPairs.every((pair) => findScopeDifference(instance, pair))) return [];
  const referencedPair = keyPairs.find((pair) => configuration.dependsOn(instance, pair));
  const pair = referencedPair ?? keyPairs[0];
  const mismatch = pair && findScopeDifference(instance, pair);
  if (!pair || !mismatch) return [];
  return [
    {
      instance: instance.address,
      location: keyNameArgument.location,
      keyPair: pair.address,
      mismatch,
      instanceProvider: resolveProviderScope(instance).provider,
      keyPairProvider: resolveProviderScope(pair).provider,
      isReferenced: referencedPair !== undefined && pair.mode === 'managed',
    },
  ];
}

/** Collects `TerraformDetails.providers`. `rootDir` is the directory that contains the lock file. */
export function collectProviderEvidence(configuration: Configuration, rootDir: string): ProviderEvidence {
  const modules = flattenModuleTree({ module: configuration.root.module, path: '' });
  const lockedProviders = readLockFile(rootDir);
  const tool = detectTool(
    modules.some(({ module }) => module.hasTofuFiles),
    lockedProviders,
  );
  const registry = tool === 'opentofu' ? OPENTOFU_REGISTRY : TERRAFORM_REGISTRY;
  return {
    tool,
    modules: modules.map((module) => collectModuleProviders(module, registry)),
    lockedProviders: lockedProviders.map((provider) => ({
      ...provider,
      source: normalizeProviderSource(provider.source, registry),
    })),
    keyPairMismatches: listResourcesByTypes(configuration, INSTANCE_RESOURCE_TYPES).flatMap((instance) =>
      findKeyPairScopeMismatch(configuration, instance),
    ),
  };
}
