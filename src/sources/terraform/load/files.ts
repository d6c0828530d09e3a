import { isUtf8 } from 'node:buffer';
import { readdirSync } from 'node:fs';
import type { FileBody } from '../../../parsers/hcl/syntax/ast.ts';
import { parseHclJsonFile } from '../../../parsers/hcl/syntax/json.ts';
import type { BodySchema } from '../../../parsers/hcl/syntax/json-schema.ts';
import { parseHclFile } from '../../../parsers/hcl/syntax/parse.ts';
import { TOO_LARGE_ERROR_CODE } from '../../../parsers/hcl/syntax/source.ts';
import { hasInvalidEncoding } from '../../../util/decode.ts';
import { InputError } from '../../../util/input-error.ts';
import { createReadError, readRegularFile } from '../../../util/read-file.ts';

/** Far above the size of real handwritten or generated files. */
const MAX_FILE_MIB = 8;
const MAX_FILE_BYTES = MAX_FILE_MIB * 2 ** 20;

function wrapReadError<T>(name: string, read: () => T): T {
  try {
    return read();
  } catch (error) {
    throw createReadError('unreadable-file', name, error);
  }
}

/** Lists the names of the files in `dir`, in Terraform's load order. */
export function listDirectoryFiles(dir: string): string[] {
  return wrapReadError(dir, () => readdirSync(dir, { withFileTypes: true }))
    .filter((entry) => !entry.isDirectory())
    .map((entry) => entry.name)
    .sort();
}

function throwFileTooLarge(file: string): never {
  throw new InputError(TOO_LARGE_ERROR_CODE, `${file} is larger than ${MAX_FILE_MIB} MiB, the limit for one file.`);
}

/** Reads the file at `path`, up to the size limit. `file` is its name in error messages. */
export function readSourceBytes(path: string, file: string, read: typeof readRegularFile = readRegularFile): Buffer {
  return wrapReadError(file, () => read(MAX_FILE_BYTES, path)) ?? throwFileTooLarge(file);
}

/** Reads the file at `path` as UTF-8, the only encoding that Terraform supports. */
export function readSourceText(path: string, file: string): string {
  return readSourceBytes(path, file).toString();
}

/** Parses `bytes` as JSON if `file` ends in `.json`, and otherwise as native syntax. */
export function parseByExtension(bytes: Uint8Array, file: string, schema: BodySchema): FileBody {
  if (bytes.length > MAX_FILE_BYTES) throwFileTooLarge(file);
  const text = Buffer.from(bytes).toString();
  if (hasInvalidEncoding(text)) {
    throw new InputError(
      'bad-encoding',
      `${file} is UTF-16 or binary, and Terraform reads only UTF-8. Save it as UTF-8.`,
    );
  }
  return file.endsWith('.json') ? parseHclJsonFile(text, file, schema) : parseHclFile(text, file, isUtf8(bytes));
}
