import { createHash } from 'node:crypto';
import { defineContextFunction, defineStringFunction, type FunctionTable, throwEvaluationError } from './define.ts';
import { readFileArgument } from './files.ts';

/** The first group of each namespace UUID in RFC 4122. The remaining groups are identical. */
const UUID_NAMESPACES = new Map([
  ['dns', '6ba7b810'],
  ['url', '6ba7b811'],
  ['oid', '6ba7b812'],
  ['x500', '6ba7b814'],
]);

function createUuidV5(namespace: string, name: string): string {
  const firstGroup = UUID_NAMESPACES.get(namespace);
  const hex = firstGroup ? `${firstGroup}9dad11d180b400c04fd430c8` : namespace.replace(/^urn:uuid:|[{}-]/g, '');
  if (!/^[0-9a-f]{32}$/i.test(hex)) throwEvaluationError('the namespace is not dns, url, oid, x500 or a UUID');
  const bytes = createHash('sha1').update(hex, 'hex').update(name).digest();
  bytes.writeUInt8((bytes.readUInt8(6) & 0x0f) | 0x50, 6);
  bytes.writeUInt8((bytes.readUInt8(8) & 0x3f) | 0x80, 8);
  return bytes.toString('hex', 0, 16).replace(/^(.{8})(.{4})(.{4})(.{4})/, '$1-$2-$3-$4-');
}

/** Defines the string and file variants of a hash function, such as `sha1` and `filesha1`. */
function defineHashFunctions(algorithm: string, encoding: 'hex' | 'base64'): FunctionTable {
  const name = encoding === 'hex' ? algorithm : `base64${algorithm}`;
  const computeDigest = (data: string | Buffer): string => createHash(algorithm).update(data).digest(encoding);
  return {
    [name]: defineStringFunction(computeDigest),
    [`file${name}`]: defineContextFunction((context, path) => computeDigest(readFileArgument(context, path))),
  };
}

export const HASH_FUNCTIONS: FunctionTable = {
  ...defineHashFunctions('md5', 'hex'),
  ...defineHashFunctions('sha1', 'hex'),
  ...defineHashFunctions('sha256', 'hex'),
  ...defineHashFunctions('sha512', 'hex'),
  ...defineHashFunctions('sha256', 'base64'),
  ...defineHashFunctions('sha512', 'base64'),
  uuidv5: defineStringFunction(createUuidV5),
};
