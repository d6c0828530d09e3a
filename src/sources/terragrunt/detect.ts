import { existsSync } from 'node:fs';
import { join } from 'node:path';

/** In Terragrunt's order of precedence. */
export const UNIT_FILE_NAMES = ['terragrunt.hcl.json', 'terragrunt.hcl'];

/** Returns the path of the unit file in `directory`, if it has one. */
export function findUnitFile(directory: string): string | undefined {
  return UNIT_FILE_NAMES.map((name) => join(directory, name)).find(existsSync);
}
