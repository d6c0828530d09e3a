import { dirname } from 'node:path';
import type { ConfigurationRequest } from '../../model/preflight.ts';
import type { PreflightAdapter } from '../../model/preflight-adapter.ts';
import { InputError } from '../../util/input-error.ts';
import { isDirectory, readEntries } from '../../util/paths.ts';
import { ADAPTERS } from './adapters.ts';

export interface FoundConfiguration {
  path: string;
  adapter: PreflightAdapter;
  /** Why the directory at `path` could not be searched. */
  error?: InputError;
}

function listFileNames(directory: string): string[] {
  const entries = readEntries(directory);
  if (entries instanceof InputError) throw entries;
  return entries.filter((entry) => !entry.isDirectory()).map(({ name }) => name);
}

/** Lists the configurations of every tool in `directory` itself, starting with the one that its path selects. */
export function listOwnConfigurations(
  directory: string,
  fileNames: string[] = listFileNames(directory),
): FoundConfiguration[] {
  const configurations = ADAPTERS.flatMap((adapter) =>
    adapter.listConfigurations(directory, fileNames).map((path) => ({ path, adapter })),
  );
  const { primary = [], other = [] } = Object.groupBy(configurations, ({ path, adapter }) =>
    path === directory && adapter.detect(path) ? 'primary' : 'other',
  );
  return [...primary.slice(0, 1), ...other];
}

/** Returns the directory that the source locations of a configuration are relative to. */
export function getBaseDirectory({ path, adapter }: FoundConfiguration, request: ConfigurationRequest): string {
  return isDirectory(path) ? path : (adapter.getBaseDirectory?.(request) ?? dirname(path));
}
