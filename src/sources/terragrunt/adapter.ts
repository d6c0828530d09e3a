import { basename, join } from 'node:path';
import type { PreflightAdapter } from '../../model/preflight-adapter.ts';
import { tryReadTextFile } from '../../util/read-file.ts';
import { findUnitFile, UNIT_FILE_NAMES } from './detect.ts';

/** Matches an `include` block, or a `source` that is not that of a generated `required_providers` block. */
const UNIT_SETTING = /\binclude\b[ \t"\w:-]{0,200}\{|\bsource"?[ \t]*[=:][ \t]*(?![ \t]|"[\w-]+\/[\w-]+")/;

/** Distinguishes a unit from a parent `terragrunt.hcl`, which has no module and which units only include. */
function isUnit(directory: string, fileNames: string[]): boolean {
  const unitFileName = UNIT_FILE_NAMES.find((name) => fileNames.includes(name));
  if (!unitFileName) return false;
  if (fileNames.some((name) => /\.(tf|tofu)(\.json)?$/.test(name))) return true;
  const text = tryReadTextFile(join(directory, unitFileName));
  return text === undefined || UNIT_SETTING.test(text);
}

export const terragruntAdapter: PreflightAdapter = {
  detect: (path) => UNIT_FILE_NAMES.includes(basename(path)) || findUnitFile(path) !== undefined,
  listConfigurations: (directory, fileNames) => (isUnit(directory, fileNames) ? [directory] : []),
  listModuleDirectories: async (request) => (await import('./preflight.ts')).listUnitModuleDirectories(request),
  collect: async (request) => (await import('./preflight.ts')).collectUnitEvidence(request),
};
