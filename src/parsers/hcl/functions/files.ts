import { readdirSync, type Stats, statSync } from 'node:fs';
import { isAbsolute, join, posix, relative, resolve, sep } from 'node:path';
import { listOverlayPaths, resolveOverlayPath } from '../../../util/overlay.ts';
import { readRegularFile } from '../../../util/read-file.ts';
import { normalizeUnicode } from '../values/operations.ts';
import { convertToType } from '../values/type-conversion.ts';
import { createCollectionType, STRING } from '../values/types.ts';
import { MissingFileError, Unknown, type Value } from '../values/value.ts';
import type { FunctionContext } from './define.ts';
import {
  abortAsUnknown,
  checkElementCount,
  decodeStrictUtf8,
  defineContextFunction,
  defineStringFunction,
  expectObject,
  expectString,
  type FunctionTable,
  MAX_TEXT_LENGTH,
  throwEvaluationError,
} from './define.ts';
import { picomatch } from './libraries.cjs';

const FILE_NOT_FOUND = 'a file that it reads is not on this machine';
/** Matches the text of a private or public key, or any other text of several lines. */
const FILE_CONTENTS = /\n.|-----BEGIN |^(ssh|ecdsa|sk)-[\w@.-]+ AAAA/;
/** Matches the address and name of a resource attribute that contains a key. */
const KEY_ATTRIBUTE = /(^|\.)(tls_private_key|tls_public_key|aws_key_pair)\.[\w-]+(\[.*\])? (private|public)_key/;

function expandHome({ home }: FunctionContext, path: string): string {
  if (!path.startsWith('~')) return path;
  if (!/^~($|[/\\])/.test(path)) throwEvaluationError("another user's home directory cannot be expanded");
  return join(home ?? abortAsUnknown('the home directory is not known'), path.slice(1));
}

export function resolveFileArgument(context: FunctionContext, path: Value): string {
  return resolveOverlayPath(context, resolve(context.rootDir, expandHome(context, expectString(path))));
}

function tryFileOperation<T>(read: () => T): T | undefined {
  try {
    return read();
  } catch (error) {
    const { code = '' } = error as NodeJS.ErrnoException;
    if (['ENOENT', 'ENOTDIR', 'ENAMETOOLONG', 'ERR_INVALID_ARG_VALUE'].includes(code)) return undefined;
    return abortAsUnknown(`a file that it needs cannot be read (${code})`);
  }
}

/**
 * Returns the stats of `path`, or `undefined` if it is missing from the root module's directory. That directory is the
 * same wherever it is applied, so `try` can use its fallback. A missing path outside it, such as `~/.ssh`, aborts as
 * unknown, because it may exist on the machine that runs apply.
 */
function statPath({ rootDir }: FunctionContext, path: string): Stats | undefined {
  const stats = tryFileOperation(() => statSync(path));
  if (!stats && isOutsideDirectory(rootDir, path)) abortAsUnknown(FILE_NOT_FOUND);
  return stats;
}

function isOutsideDirectory(directory: string, path: string): boolean {
  const relativePath = relative(directory, path);
  return relativePath.split(sep)[0] === '..' || isAbsolute(relativePath);
}

/** Checks whether `value`, which is passed as a path, is a key or the contents of a file. */
function isFileContents(value: Value): boolean {
  if (!(value instanceof Unknown)) return typeof value === 'string' && FILE_CONTENTS.test(value);
  return KEY_ATTRIBUTE.test(`${value.reference?.address} ${value.reference?.attribute}`);
}

function statRegularFile(context: FunctionContext, path: string): Stats | undefined {
  const stats = statPath(context, path);
  return !stats || stats.isFile() ? stats : throwEvaluationError('the path is not a regular file');
}

export function readFileArgument(context: FunctionContext, pathValue: Value): Buffer {
  if (isFileContents(pathValue))
    throwEvaluationError("a path is required, but this is a key or a file's contents, which need no file() call");
  if (pathValue === '') throwEvaluationError('a path is required, but this is an empty string');
  const path = resolveFileArgument(context, pathValue);
  const createMissingFileError = (): MissingFileError => new MissingFileError(FILE_NOT_FOUND, expectString(pathValue));
  if (isOutsideDirectory(context.rootDir, path) && !tryFileOperation(() => statSync(path)))
    context.reportMissingExternalFile?.(createMissingFileError());
  if (!statRegularFile(context, path)) throw createMissingFileError();
  const bytes = tryFileOperation(() => readRegularFile(MAX_TEXT_LENGTH, path));
  return bytes ?? abortAsUnknown(`a file that it reads is larger than ${MAX_TEXT_LENGTH} bytes`);
}

function listMatchingFiles(context: FunctionContext, directory: Value, patternValue: Value): Value {
  const requestedRoot = resolve(context.rootDir, expectString(directory));
  const pattern = posix.join('.', expectString(patternValue));
  const { base, glob } = picomatch().scan(pattern);
  const options = { dot: true, nonegate: true, noextglob: true, posix: true };
  const isMatch = picomatch()(pattern.replace(/[()|]/g, '\\$&'), options);
  const matchingPaths: string[] = [];
  let visitedCount = 0;
  const visitPath = (root: string, path: string, depth: number): void => {
    checkElementCount(++visitedCount);
    const stats = tryFileOperation(() => statSync(join(root, path), { throwIfNoEntry: false }));
    if (stats?.isFile() && isMatch(path)) matchingPaths.push(path);
    if (!stats?.isDirectory() || depth === 0) return;
    for (const name of tryFileOperation(() => readdirSync(join(root, path))) ?? [])
      visitPath(root, posix.join(path, name), depth - 1);
  };
  if (statPath(context, resolveOverlayPath(context, requestedRoot)))
    for (const root of listOverlayPaths(context, requestedRoot))
      visitPath(root, base, glob.includes('**') ? Infinity : glob.split('/').length);
  return convertToType(matchingPaths.map(normalizeUnicode), createCollectionType('set', STRING));
}

function stripTrailingSlash(path: string): string {
  return path.replace(/(?<=.)\/$/, '');
}

export const FILE_FUNCTIONS: FunctionTable = {
  abspath: defineContextFunction((context, path) => resolve(context.rootDir, expectString(path)).replaceAll(sep, '/')),
  basename: defineStringFunction((path) => posix.basename(path) || (path ? '/' : '.')),
  dirname: defineStringFunction((path) =>
    stripTrailingSlash(posix.normalize(path.slice(0, path.lastIndexOf('/') + 1))),
  ),
  file: defineContextFunction((context, path) => decodeStrictUtf8(readFileArgument(context, path))),
  filebase64: defineContextFunction((context, path) => readFileArgument(context, path).toString('base64')),
  fileexists: defineContextFunction(
    (context, path) => statRegularFile(context, resolveFileArgument(context, path)) !== undefined,
  ),
  fileset: defineContextFunction(listMatchingFiles),
  pathexpand: defineContextFunction((context, path) => expandHome(context, expectString(path))),
  templatefile: defineContextFunction((context, path, variables) =>
    context.renderTemplate(
      decodeStrictUtf8(readFileArgument(context, path)),
      expectObject(variables),
      resolveFileArgument(context, path),
    ),
  ),
  templatestring: defineContextFunction((context, template, variables) =>
    context.renderTemplate(expectString(template), expectObject(variables), 'templatestring'),
  ),
};
