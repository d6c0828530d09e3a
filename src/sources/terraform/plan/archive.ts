import { unzipSync } from 'fflate';
import { createDocumentError } from '../../../util/document.ts';
import { InputError } from '../../../util/input-error.ts';
import { LOCK_FILE } from '../load/data-dir.ts';
import type { ModuleSources, SavedModule } from '../load/modules.ts';

/** The sources of the largest configurations take a few megabytes. */
const MAX_SOURCE_BYTES = 64 * 1024 * 1024;
const SOURCE_FILE = /^tfconfig\/m-([^/]*)\/([^/]+)$/;
const MANIFEST = 'tfconfig/modules.json';

interface PlanArchive {
  modules: ModuleSources;
  isFromTofu: boolean;
}

function extractSources(bytes: Uint8Array, source: string): PlanArchive {
  let totalBytes = 0;
  const entries = unzipSync(bytes, {
    filter: ({ name, size, originalSize }) => {
      if (!name.startsWith('tfconfig/') && name !== LOCK_FILE) return false;
      totalBytes += Math.max(size, originalSize);
      if (totalBytes <= MAX_SOURCE_BYTES) return true;
      throw createDocumentError('plan', `The source files in ${source} exceed ${MAX_SOURCE_BYTES / 1024 / 1024} MB.`);
    },
  });
  const readEntryText = (name: string): string => Buffer.from(entries[name] ?? []).toString();
  if (!entries[MANIFEST]) throw createDocumentError('plan', `${source} is a zip file, but not a saved plan.`);
  const manifest: { Key: string; Dir: string }[] = JSON.parse(readEntryText(MANIFEST));
  const modules = new Map(manifest.map(({ Key, Dir }): [string, SavedModule] => [Key, { dir: Dir, files: new Map() }]));
  for (const [path, content] of Object.entries(entries)) {
    const [, key, name] = SOURCE_FILE.exec(path) ?? [];
    if (key !== undefined && name) modules.get(key)?.files.set(name, content);
  }
  return { modules, isFromTofu: readEntryText(LOCK_FILE).includes('registry.opentofu.org') };
}

/** Extracts the configuration files from the saved plan in `bytes`. `source` names the plan in errors. */
export function readPlanArchive(bytes: Uint8Array, source: string): PlanArchive {
  try {
    return extractSources(bytes, source);
  } catch (error) {
    throw error instanceof InputError
      ? error
      : createDocumentError('plan', `${source} is a corrupt zip file: save the plan again.`);
  }
}
