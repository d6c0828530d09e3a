import { resolve } from 'node:path';
import type { PreflightAdapter } from '../../model/preflight-adapter.ts';
import { selectConfigurationFiles } from './load/module-directory.ts';
import { listLocalSources } from './load/modules.ts';
import { listModules } from './module.ts';
import { openConfiguration } from './open.ts';
import { collectPreflightEvidence } from './preflight.ts';

export const terraformAdapter: PreflightAdapter = {
  detect: () => true,
  listConfigurations: (directory, fileNames) =>
    selectConfigurationFiles(fileNames, true).length > 0 ? [directory] : [],
  listModuleDirectories: async (request) =>
    (await listLocalSources(request.path)) ??
    listModules((await openConfiguration(request)).root).map(({ dir }) => resolve(request.path, dir)),
  collect: collectPreflightEvidence,
  getBaseDirectory: ({ config = '.' }) => config,
};
