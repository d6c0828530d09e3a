import { readdir, stat } from 'node:fs/promises';
import { join } from 'node:path';
import { isRecord } from '../../../util/collections.ts';
import { decodeText, formatEncodingError, hasInvalidEncoding } from '../../../util/decode.ts';
import { MAX_DOCUMENT_BYTES, MAX_DOCUMENT_SIZE_LABEL, parseJsonObject } from '../../../util/document.ts';
import {
  checkJsonDepth,
  createSnapshotError,
  createSnapshotReadError,
  readFilePrefix,
  readSnapshotText,
} from '../json.ts';

/** Allows a subdirectory per account and Region, without traversing an entire home directory. */
const MAX_DIRECTORY_DEPTH = 4;
/** Allows about twenty response files for each of hundreds of accounts and Regions. */
const MAX_ENTRIES = 10_000;
/** Enough to include the first key, even in UTF-16. */
const SNIFFED_BYTES = 1024;

export interface Capture {
  path: string;
  json: Record<string, unknown>;
  modifiedAt: number;
}

interface FileEntry {
  path: string;
  size: number;
  modifiedAt: number;
}

async function listFiles(root: string): Promise<FileEntry[]> {
  const files: FileEntry[] = [];
  let entryCount = 0;
  const walkDirectory = async (directory: string, depth: number): Promise<void> => {
    const entries = await readdir(directory, { withFileTypes: true }).catch((error) => {
      throw createSnapshotReadError(directory, error);
    });
    entryCount += entries.length;
    if (entryCount > MAX_ENTRIES)
      throw createSnapshotError(`${root} contains more than the limit of ${MAX_ENTRIES} files.`);
    for (const entry of entries.sort((left, right) => (left.name < right.name ? -1 : 1))) {
      if (entry.name.startsWith('.') || entry.name === 'node_modules') continue;
      const path = join(directory, entry.name);
      if (entry.isDirectory() && depth < MAX_DIRECTORY_DEPTH) await walkDirectory(path, depth + 1);
      const stats = await stat(path).catch(() => undefined);
      if (stats?.isFile()) files.push({ path, size: stats.size, modifiedAt: Math.round(stats.mtimeMs) });
    }
  };
  await walkDirectory(root, 0);
  return files;
}

/** Deletes `null` values in place. Other tools write `null` where the AWS CLI omits the key. */
function dropNulls(json: unknown): void {
  if (Array.isArray(json)) for (const item of json) dropNulls(item);
  else if (isRecord(json)) {
    for (const [key, value] of Object.entries(json)) {
      if (value === null) delete json[key];
      else dropNulls(value);
    }
  }
}

/** Reads every JSON object under `root` that has one of `keys`, and lists the `.json` files that are not objects. */
export async function readCaptures(
  root: string,
  keys: string[],
): Promise<{ captures: Capture[]; nonObjectFiles: string[] }> {
  const captures: Capture[] = [];
  const nonObjectFiles: string[] = [];
  let totalBytes = 0;
  for (const { path, size, modifiedAt } of await listFiles(root)) {
    const prefix = decodeText(await readFilePrefix(path, SNIFFED_BYTES)).trimStart();
    const isNamedJson = /\.json$/i.test(path);
    const isResponse = keys.some((key) => prefix.replaceAll('\0', '').includes(`"${key}"`));
    if (isResponse && hasInvalidEncoding(prefix)) throw createSnapshotError(formatEncodingError(path));
    if (hasInvalidEncoding(prefix) || (!prefix.startsWith('{') && !(isNamedJson && isResponse))) {
      if (isNamedJson) nonObjectFiles.push(path);
      continue;
    }
    totalBytes += size;
    if (totalBytes > MAX_DOCUMENT_BYTES)
      throw createSnapshotError(`The JSON in ${root} exceeds the size limit of ${MAX_DOCUMENT_SIZE_LABEL}.`);
    const json = parseJsonObject(await readSnapshotText(path));
    if (!json && (isNamedJson || isResponse)) {
      throw createSnapshotError(
        `${path} is not a single complete JSON object: capture it again, or remove it from the directory.`,
      );
    }
    if (!json || !keys.some((key) => key in json)) continue;
    checkJsonDepth(json, path);
    dropNulls(json);
    captures.push({ path, json, modifiedAt });
  }
  return { captures, nonObjectFiles };
}
