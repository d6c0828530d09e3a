import type { PreflightAdapter } from '../../model/preflight-adapter.ts';
import { packerAdapter } from '../../sources/packer/index.ts';
import { terraformAdapter } from '../../sources/terraform/index.ts';
import { terragruntAdapter } from '../../sources/terragrunt/index.ts';
import { InputError } from '../../util/input-error.ts';

/** The first match is used. Terraform is last and accepts any path, because a saved plan can have any name. */
export const ADAPTERS: PreflightAdapter[] = [
  // One adapter per line.
  terragruntAdapter,
  packerAdapter,
  terraformAdapter,
];

export function selectAdapter(path: string): PreflightAdapter {
  const adapter = ADAPTERS.find(({ detect }) => detect(path));
  if (!adapter) throw new InputError('bad-path', `${path} is not a configuration of a supported tool.`);
  return adapter;
}
