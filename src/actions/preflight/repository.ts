import { existsSync } from 'node:fs';
import { isAbsolute, resolve } from 'node:path';
import { setImmediate } from 'node:timers/promises';
import {
  buildFindingReport,
  type ConfigurationReport,
  configurationFindings,
  mergeConfigurationReports,
} from '../../engine/provisioning/configurations.ts';
import type { SourceLocation } from '../../model/network.ts';
import type { OutlineRow, PreflightRunRequest } from '../../model/preflight.ts';
import { formatSourceLocation } from '../../model/value-origin.ts';
import { SourceError } from '../../parsers/hcl/syntax/source.ts';
import { deduplicateBy } from '../../util/collections.ts';
import { InputError } from '../../util/input-error.ts';
import { isDirectory, readEntries, toRelativePath } from '../../util/paths.ts';
import { getErrorMessage } from '../../util/text.ts';
import { checkIgnoreCodes } from '../pipeline/ignore.ts';
import { finishReport, maskReport } from '../pipeline/mask.ts';
import { discoverConfigurations } from './discovery.ts';
import { type PreflightResult, runPreflight } from './index.ts';
import { type FoundConfiguration, getBaseDirectory } from './own-configurations.ts';
import type { PathsResult } from './paths.ts';
import { SharedVariables } from './shared-variables.ts';

/** The errors that a flag causes. They end the run if they apply to every configuration. */
const USAGE_ERROR_CODES = new Set(['bad-usage', 'bad-source']);
/** Matches the file name in `FILE:LINE`, and in the `FILE:` that ends the heading of a fix. */
const CITED_FILE = /(?<=^|[\s(])[^\s():]{1,1024}\.\w{1,16}(?=:(?:\d|$))/g;

/** Returns the location of `error`, or else the configuration's first file, because code scanning requires one. */
function locateError(error: unknown, { path, adapter }: FoundConfiguration, directory: string): SourceLocation {
  if (error instanceof SourceError) return error.location;
  const entries = readEntries(path);
  if (entries instanceof InputError) return { file: toRelativePath(directory, path), line: 1 };
  const entry = entries.find(({ name }) => adapter.listConfigurations(path, [name]).length > 0);
  return { file: entry?.name ?? '.', line: 1 };
}

/** Checks the configurations in `request.paths` in turn. One that cannot be checked becomes an undecided finding. */
export async function checkRepository(request: PreflightRunRequest): Promise<PathsResult> {
  checkIgnoreCodes(request.ignore ?? []);
  const configurations = await discoverConfigurations(request);
  const [firstPath = '.', ...otherPaths] = request.paths;
  const baseDirectory = otherPaths.length === 0 && isDirectory(firstPath) ? firstPath : '.';
  const hasFile = request.paths.some((path) => !isDirectory(path));
  if (request.config !== undefined && !hasFile)
    throw new InputError('bad-usage', '--config requires a plan, but every path is a directory.');
  const sharedVariables = new SharedVariables(request.variables);
  const results: (ConfigurationReport & PreflightResult)[] = [];
  const usageErrors: InputError[] = [];
  const nameCounts = new Map<string, number>();
  for (const [index, found] of configurations.entries()) {
    const name = toRelativePath(baseDirectory, found.path);
    // Two tools can have a configuration in the same directory.
    const nameCount = (nameCounts.get(name) ?? 0) + 1;
    nameCounts.set(name, nameCount);
    const path = nameCount === 1 ? name : `${name}#${nameCount}`;
    request.onProgress?.({ path, index, count: configurations.length });
    const ownRequest = { ...request, path: found.path, config: isDirectory(found.path) ? undefined : request.config };
    const directory = getBaseDirectory(found, ownRequest);
    let result: PreflightResult;
    try {
      if (found.error) throw found.error;
      const variables = sharedVariables.selectFlags(index, directory);
      result = await runPreflight({ ...ownRequest, variables }, found.adapter);
    } catch (error) {
      if (error instanceof InputError && USAGE_ERROR_CODES.has(error.code)) usageErrors.push(error);
      const finding = configurationFindings.create(
        'configuration-not-checked',
        { path, reason: getErrorMessage(error) },
        { location: locateError(error, found, directory) },
      );
      result = { report: await finishReport(buildFindingReport(finding, ''), request, request), outline: [] };
    }
    const rebaseFile: ConfigurationReport['rebaseFile'] = (item) =>
      isAbsolute(item.file) ? item : { ...item, file: toRelativePath(baseDirectory, resolve(directory, item.file)) };
    const rebaseText = (text: string): string =>
      text.replace(CITED_FILE, (file) => (existsSync(resolve(directory, file)) ? rebaseFile({ file }).file : file));
    results.push({ ...result, path, rebaseFile, rebaseText });
    // Signal handlers, and the finalizers that free syntax trees, run only between tasks.
    await setImmediate();
  }
  if (usageErrors.length === configurations.length) throw usageErrors[0];
  sharedVariables.checkUsage(configurations.length);
  const outline = results.flatMap(({ outline: rows, rebaseFile }) =>
    rows.map((row): OutlineRow => ({ ...row, location: rebaseFile(row.location) })),
  );
  return {
    report: maskReport(mergeConfigurationReports(results), {}),
    outline: deduplicateBy(outline, ({ location }) => formatSourceLocation(location)),
    baseDirectory,
  };
}
