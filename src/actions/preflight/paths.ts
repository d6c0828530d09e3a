import { buildFindingReport, configurationFindings } from '../../engine/provisioning/configurations.ts';
import type { PreflightRunRequest } from '../../model/preflight.ts';
import { isDirectory } from '../../util/paths.ts';
import { withRunCaches } from '../../util/run-cache.ts';
import { finishReport } from '../pipeline/mask.ts';
import { selectAdapter } from './adapters.ts';
import { type PreflightResult, runPreflight } from './index.ts';
import { type FoundConfiguration, getBaseDirectory, listOwnConfigurations } from './own-configurations.ts';

export interface PathsResult extends PreflightResult {
  /** The directory that the files of `report` and `outline` are relative to. */
  baseDirectory: string;
}

/** Returns the configuration that `request` names, if it names exactly one and needs no search. */
function findOnlyConfiguration({ paths, recursive, exclude }: PreflightRunRequest): FoundConfiguration | undefined {
  const [path = '.'] = paths;
  if (paths.length > 1 || exclude?.length) return undefined;
  if (!isDirectory(path)) return { path, adapter: selectAdapter(path) };
  const configurations = recursive ? [] : listOwnConfigurations(path);
  return configurations.length === 1 ? configurations[0] : undefined;
}

async function checkConfigurations(request: PreflightRunRequest): Promise<PathsResult> {
  const only = findOnlyConfiguration(request);
  if (!only) return withRunCaches(async () => (await import('./repository.ts')).checkRepository(request));
  const onlyRequest = { ...request, path: only.path };
  return { ...(await runPreflight(onlyRequest, only.adapter)), baseDirectory: getBaseDirectory(only, onlyRequest) };
}

/** Checks every configuration in `request.paths`, and returns one report. */
export async function checkPaths(request: PreflightRunRequest): Promise<PathsResult> {
  const result = await checkConfigurations(request);
  const { report } = result;
  // An undecided finding, such as a module that is not installed, may hide a target.
  if (!request.requireSsh || report.targets.length > 0 || report.verdict !== 'ok') return result;
  const finding = configurationFindings.create('nothing-to-check', undefined);
  const failure = await finishReport(buildFindingReport(finding, request.paths.join(' ')), {}, request);
  const { verdict, summary, findings } = failure;
  return { ...result, report: { ...report, verdict, summary, findings: [...findings, ...report.findings] } };
}
