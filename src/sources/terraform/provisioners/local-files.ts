import { readdirSync, type Stats, statSync } from 'node:fs';
import { isAbsolute, join, posix, relative, resolve, sep } from 'node:path';
import { toHclString } from '../../../model/hcl-string.ts';
import { createLocatedText, UNKNOWN_PLACEHOLDER } from '../../../model/located-text.ts';
import type { ScriptIssue, ScriptIssueDetail } from '../../../model/scripts.ts';
import { Unknown, type Value } from '../../../parsers/hcl/values/value.ts';
import { MAX_SCRIPT_LENGTH } from '../../../parsers/shell/index.ts';
import type { FileText } from '../../../parsers/shell/provisioning/steps.ts';
import { memoizeByObject } from '../../../util/collections.ts';
import { resolveOverlayPath } from '../../../util/overlay.ts';
import { tryReadTextFile } from '../../../util/read-file.ts';
import { resolveHomeDirectory } from '../../ssh/index.ts';
import type { Configuration, ResourceInstance } from '../configuration.ts';
import type { ConnectionSettings } from '../connection-settings.ts';
import { findValueOrigin } from '../text/index.ts';

export interface LocalFileContext {
  configuration: Configuration;
  /** The root module's directory, against which Terraform resolves relative paths. */
  dir: string;
}

const FILE_READ_FUNCTIONS = ['file', 'templatefile', 'templatestring'];
const FILE_WRITER_TYPES = /^(local_(sensitive_)?file|archive_file|template_dir|external|shell_script)$/;
/** Bounds the cost of one directory, each of whose files is read. */
const MAX_LISTED_ENTRIES = 500;

function tryStat(path: string): Stats | undefined {
  try {
    return statSync(path);
  } catch {
    return undefined;
  }
}

function resolveLocalPath(dir: string, path: string): string {
  return resolve(
    dir,
    path.replace(/^~(?=\/|$)/, () => resolveHomeDirectory(process.env).path),
  );
}

/** Returns the real path that supplies `absolutePath` in the working directory. */
function resolveRealPath({ configuration, dir }: LocalFileContext, absolutePath: string): string {
  return resolveOverlayPath({ rootDir: dir, lowerDir: configuration.overlay?.lowerDir }, absolutePath);
}

export function getLocalPathKind(context: LocalFileContext, path: string): 'file' | 'directory' | undefined {
  const stats = tryStat(resolveRealPath(context, resolveLocalPath(context.dir, path)));
  return stats && (stats.isDirectory() ? 'directory' : 'file');
}

const getFileCache = memoizeByObject((_: Configuration) => new Map<string, FileText | undefined>());

/**
 * Reads the file at `path` unmodified, as Terraform uploads it. The result is cached so that a script shared by many
 * hosts is parsed once.
 */
export function readLocalText({ configuration, dir }: LocalFileContext, path: string): FileText | undefined {
  const absolutePath = resolveRealPath({ configuration, dir }, resolve(dir, path));
  return getFileCache(configuration).getOrInsertComputed(absolutePath, () => {
    const file = relative(dir, absolutePath).replaceAll(sep, '/');
    const stats = tryStat(absolutePath);
    if (stats?.isFile() && stats.size > MAX_SCRIPT_LENGTH)
      return { ...createLocatedText(UNKNOWN_PLACEHOLDER, file), isTooLarge: true };
    const text = tryReadTextFile(absolutePath, MAX_SCRIPT_LENGTH);
    return text === undefined ? undefined : createLocatedText(text, file);
  });
}

/** Lists the files under the directory `path`, relative to it. Empty if it is unreadable or exceeds `MAX_LISTED_ENTRIES`. */
export function listLocalFiles(context: LocalFileContext, path: string): string[] {
  const root = resolveRealPath(context, resolve(context.dir, path));
  const files: string[] = [];
  const directories = [''];
  try {
    for (const directory of directories) {
      for (const entry of readdirSync(resolve(root, directory), { withFileTypes: true }))
        (entry.isDirectory() ? directories : files).push(posix.join(directory, entry.name));
      if (files.length + directories.length > MAX_LISTED_ENTRIES) return [];
    }
  } catch {
    return [];
  }
  return files;
}

/** Formats local `path` as an HCL string, relative to the provisioner's module unless it is absolute. */
export function formatModulePath({ resource }: ConnectionSettings, path: string): string {
  if (isAbsolute(path)) return toHclString(path);
  return `"\${path.module}/${toHclString(posix.relative(resource.module.module.dir, path)).slice(1)}`;
}

const listFileWriters = memoizeByObject((configuration: Configuration): ResourceInstance[] =>
  configuration.filterResources(
    ({ labels, body }) =>
      FILE_WRITER_TYPES.test(labels[0] ?? '') ||
      body.attributes.has('provisioner') ||
      body.blocks.some((block) => block.labels[0] === 'local-exec'),
  ),
);

/**
 * Checks whether the apply may create `path` before the provisioner in `settings` reads it. Without `settings`, checks
 * only whether a resource declares `path` as its output.
 */
export function mayBeCreatedByApply(
  { configuration, dir }: LocalFileContext,
  settings: ConnectionSettings | undefined,
  path: string,
): boolean {
  const absolutePath = resolveLocalPath(dir, path);
  if (configuration.overlay?.mayCreateFile(absolutePath)) return true;
  const overlapsPath = (value: Value): boolean => {
    if (typeof value !== 'string') return value instanceof Unknown;
    const [writtenPrefix, requiredPrefix] = [resolveLocalPath(dir, value) + sep, absolutePath + sep];
    return writtenPrefix.startsWith(requiredPrefix) || requiredPrefix.startsWith(writtenPrefix);
  };
  return listFileWriters(configuration).some((writer) => {
    if (['external', 'shell_script'].includes(writer.type)) return true;
    if (['filename', 'output_path', 'destination_dir'].some((name) => overlapsPath(writer.get(name)))) return true;
    if (!settings) return false;
    const isSameResource = writer.address === settings.resource.address;
    return writer.listBlocks('provisioner').some((step) => {
      if (step instanceof Unknown || step.labels[0] !== 'local-exec') return false;
      if (settings.when === 'destroy') return true;
      if (isSameResource) return step.location.line < settings.provisioner.location.line;
      return !configuration.dependsOn(writer, settings.resource);
    });
  });
}

function findTextAsPathIssue(
  settings: ConnectionSettings,
  argument: string,
  value: Value,
  index?: number,
): ScriptIssueDetail | undefined {
  const { kind = '', path } =
    findValueOrigin(settings.provisioner, argument, argument === 'scripts' ? index : undefined) ?? {};
  if (FILE_READ_FUNCTIONS.includes(kind))
    return { code: 'script-text-as-path', argument, call: kind, path: path && formatModulePath(settings, path) };
  const isText = kind === 'template_file' && value instanceof Unknown && value.reference?.attribute === 'rendered';
  return isText || (typeof value === 'string' && value.includes('\n'))
    ? { code: 'script-text-as-path', argument }
    : undefined;
}

/** Detects a `content` argument that is the path of a local file with the same extension as `destination`. */
export function findContentIssue(
  context: LocalFileContext,
  settings: ConnectionSettings,
  destination: string,
): ScriptIssue | undefined {
  const { provisioner } = settings;
  const content = provisioner.get('content');
  const isPath = typeof content === 'string' && destination.endsWith(posix.extname(content) || '/');
  if (!isPath || getLocalPathKind(context, content) !== 'file') return undefined;
  const { location } = provisioner.getSyntax('content') ?? provisioner;
  return {
    code: 'script-text-as-path',
    argument: 'content',
    path: formatModulePath(settings, content),
    location,
    isFatal: false,
  };
}

/** Checks that `path`, the value of `source`, `script` or an item of `scripts`, refers to a local file. */
export function findLocalPathIssue(
  context: LocalFileContext,
  settings: ConnectionSettings,
  argument: string,
  path: Value,
  index?: number,
): ScriptIssue | undefined {
  const attribute = settings.provisioner.getSyntax(argument);
  if (!attribute || path === null || (typeof path === 'string' && getLocalPathKind(context, path))) return undefined;
  const { location } = attribute;
  const textAsPathIssue = findTextAsPathIssue(settings, argument, path, index);
  if (textAsPathIssue) return { ...textAsPathIssue, location, isFatal: true };
  if (typeof path !== 'string' || mayBeCreatedByApply(context, settings, path)) return undefined;
  const relativePath = relative(context.dir, resolve(context.dir, path));
  const isOutsideRoot = path.startsWith('~') || relativePath.split(sep)[0] === '..' || isAbsolute(relativePath);
  const moduleDir = settings.resource.module.module.dir;
  const moduleRelativePath = getLocalPathKind(context, join(moduleDir, path)) && moduleDir;
  const normalizedPath = posix.normalize(path);
  return {
    code: 'script-source-missing',
    argument,
    path: normalizedPath,
    isOutsideConfiguration: isOutsideRoot,
    moduleRelativePath,
    location,
    isFatal: !isOutsideRoot,
  };
}
