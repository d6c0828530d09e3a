import type { CloudInitRun } from '../../model/cloud-init.ts';
import { maskConsoleExcerpt, maskScriptExcerpt } from '../../model/secrets/excerpt.ts';

export type CloudInitFailure = Pick<CloudInitRun, 'module' | 'script' | 'line'>;

/** A script's exit status is that of its last command, so it may have recovered from errors before these lines. */
const TRAILING_LINE_COUNT = 5;

const MODULE_FAILED = /(?:Failed to run|Running) module ([\w-]{1,60}) \((?:scripts in|<module.*\) failed)/;
/** Logged while a module runs, so it appears between the module's output and its failure message. */
const CLOUD_INIT_LOG_LINE = /\.py\[[A-Z]+\]: /;
const SCRIPT_FAILED = /Runparts: \d+ failures \(([\w.-]{1,60})|Failed running \S*\/scripts\/([\w.-]{1,60})/;
const SCRIPT_DIRECTORY = /^\/var\/lib\/cloud\/instances?\/(?:[\w-]+\/)?scripts\//;
/** Script output may contain secrets, so only known error messages of shells and common tools are quoted. */
const KNOWN_ERROR_LINE = new RegExp(
  [
    /^[\w./-]+: (?:line )?\d+: .*(?:not found|No such file or directory|Permission denied|unbound variable|[Bb]ad substitution)$/,
    /^[\w./-]+: (?:line )?\d+: (?:[Ss]yntax error|cannot create)/,
    /^E: (?:Unable to|Could not|Failed to fetch|Package '|Sub-process).*/,
    /^(?:Error: (?:Unable to find a match|Failed to download)|No package \S+ available).*/,
    /^(?:curl: \(\d+\)|Failed to (?:start|enable|restart) |Job for \S+ failed).*/,
    /^(?:cp|mv|mkdir|chown|chmod|mount|tar|useradd|usermod): .*/,
  ]
    .map(({ source }) => source)
    .join('|'),
);
/** After each of these prefixes, cloud-init quotes the user data, or a command and its output. */
const SAFE_MESSAGE_PREFIX =
  /^.*?(?:yaml blob\.(?: Invalid format at line \d+ column \d+)?|non-multipart \S+ userdata|cloud-config provided|schema validation|while running command)/;

function normalizeModuleName(name: string | undefined): string | undefined {
  return name?.replaceAll('-', '_');
}

/** Truncates a cloud-init error or warning `message` before any quoted content, and masks the rest. */
export function sanitizeCloudInitMessage(message: string): string | undefined {
  const [firstLine = ''] = message.trim().split(/\n|\\n/);
  const safeText = SAFE_MESSAGE_PREFIX.exec(firstLine)?.[0] ?? firstLine.split(/(?<!\w)['"[{]/)[0] ?? '';
  return maskConsoleExcerpt(safeText.replace(/[\s:.(]+$/, '')) || undefined;
}

/** Parses an entry of `errors`: either the Python repr of a (module name, exception) tuple, or a stage's error text. */
export function parseCloudInitError(error: string): CloudInitFailure {
  const [, module, type, rest] = /^\('([\w-]{1,60})', (\w+)\(u?['"]?(.*)/s.exec(error) ?? [];
  const script = SCRIPT_FAILED.exec(error)?.[1];
  if (script) return { module: normalizeModuleName(module), script };
  return {
    module: normalizeModuleName(module),
    line: sanitizeCloudInitMessage(rest?.replace(/['"]?,?\)\)$/, '') ?? error) ?? type,
  };
}

/**
 * Finds the first failure, or that of `requestedModule`, in `lines`: one boot's output from the console or
 * cloud-init-output.log.
 */
export function findCloudInitFailure(lines: string[], requestedModule?: string): CloudInitFailure | undefined {
  const modules = lines.map((line) => normalizeModuleName(MODULE_FAILED.exec(line)?.[1]));
  const failureIndex = modules.findIndex((name) => name && name === (requestedModule ?? name));
  if (failureIndex < 0) return undefined;
  const precedingLines = lines.slice(0, failureIndex);
  const stageLines = precedingLines.slice(
    precedingLines.findLastIndex((text) => text.startsWith('Cloud-init v. ')) + 1,
  );
  const script = stageLines.map((text) => SCRIPT_FAILED.exec(text)?.[2]).find(Boolean);
  const errorLine = stageLines
    .filter((text) => text.trim() && !CLOUD_INIT_LOG_LINE.test(text))
    .slice(-TRAILING_LINE_COUNT)
    .map((text) => KNOWN_ERROR_LINE.exec(text.trim().replace(SCRIPT_DIRECTORY, ''))?.[0])
    .findLast(Boolean);
  return {
    module: modules[failureIndex],
    ...(script && { script }),
    ...(errorLine && { line: maskScriptExcerpt(errorLine) }),
  };
}

/** Returns the running module, given the last `line` of cloud-init.log that starts or finishes a module. */
export function parseRunningModule(line: string = ''): string | undefined {
  return normalizeModuleName(/: start: [a-z-]+\/config-([\w-]{1,60}):/.exec(line)?.[1]);
}
