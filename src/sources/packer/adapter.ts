import { join } from 'node:path';
import type { PreflightAdapter } from '../../model/preflight-adapter.ts';
import { tryReadTextFile } from '../../util/read-file.ts';
import { HCL_TEMPLATE_NAME, isLegacyTemplate, tryListDirectory } from './detect.ts';

const TERRAFORM_FILE_NAME = /\.(tf|tofu)(\.json)?$/;

/** A directory that also has Terraform files is a root module, so its templates are checked as single files. */
function isTemplateDirectory(fileNames: string[]): boolean {
  return (
    fileNames.some((name) => HCL_TEMPLATE_NAME.test(name)) && !fileNames.some((name) => TERRAFORM_FILE_NAME.test(name))
  );
}

function hasBuildBlock(path: string): boolean {
  return /^\s*"?build"?\s*[{:]/m.test(tryReadTextFile(path) ?? '');
}

export const packerAdapter: PreflightAdapter = {
  detect(path): boolean {
    const fileNames = tryListDirectory(path);
    return fileNames ? isTemplateDirectory(fileNames) : HCL_TEMPLATE_NAME.test(path) || isLegacyTemplate(path);
  },
  listConfigurations(directory, fileNames): string[] {
    const paths = fileNames.map((name) => join(directory, name));
    const hclPaths = isTemplateDirectory(fileNames)
      ? [directory]
      : paths.filter((path) => HCL_TEMPLATE_NAME.test(path) && hasBuildBlock(path));
    return [...hclPaths, ...paths.filter(isLegacyTemplate)];
  },
  collect: async (request) => (await import('./preflight.ts')).collectPackerEvidence(request),
};
