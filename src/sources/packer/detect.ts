import { readdirSync } from 'node:fs';
import { tryReadTextFile } from '../../util/read-file.ts';

export const HCL_TEMPLATE_NAME = /\.pkr\.(hcl|json)$/;
/** Far above the size of a legacy template. It bounds the cost of reading every JSON file in a search. */
const MAX_LEGACY_TEMPLATE_BYTES = 2 ** 20;

/** Checks whether the file at `path` has a `builders` list and is not a Terraform plan. */
export function isLegacyTemplate(path: string): boolean {
  if (!/\.json$/.test(path) || HCL_TEMPLATE_NAME.test(path)) return false;
  const text = tryReadTextFile(path, MAX_LEGACY_TEMPLATE_BYTES) ?? '';
  return /"builders"\s*:\s*\[\s*\{/.test(text) && /"type"\s*:/.test(text) && !text.includes('"terraform_version"');
}

/** Lists the entries of the directory `path`. Returns `undefined` if it is not a readable directory. */
export function tryListDirectory(path: string): string[] | undefined {
  try {
    return readdirSync(path).sort();
  } catch {
    return undefined;
  }
}
