import { createReadStream } from 'node:fs';
import type { MaskedReport } from '../model/masked-report.ts';
import type { UserData } from '../model/user-data.ts';
import { MAX_DECODED_BYTES } from '../parsers/cloud-init/decode.ts';
import { buildUserDataEvidence, needsShellParser, parseUserData } from '../parsers/cloud-init/index.ts';
import { loadShellParser } from '../parsers/shell/index.ts';
import { diagnoseUserData } from '../rules/user-data/standalone.ts';
import { InputError } from '../util/input-error.ts';
import { readStreamWithLimit } from '../util/read-file.ts';
import { escapeUnprintable } from '../util/text.ts';
import { finishReport, type IgnoreOptions } from './pipeline/mask.ts';

async function readUserDataBytes(path: string, name: string): Promise<Buffer> {
  const stream = path === '-' ? process.stdin : createReadStream(path);
  const bytes = await readStreamWithLimit(MAX_DECODED_BYTES, stream, name, 'bad-user-data');
  if (bytes) return bytes;
  throw new InputError(
    'bad-user-data',
    escapeUnprintable(`${name} exceeds the 1 MB that sshwhy reads; the EC2 limit is 16 KB.`),
  );
}

/** Reads and analyzes the user data at `path`, or on stdin if `path` is `-`. */
export async function readUserDataFile(path: string): Promise<UserData> {
  const file = path === '-' ? 'stdin' : path;
  const parseResult = parseUserData({ bytes: await readUserDataBytes(path, file), file });
  if (needsShellParser(parseResult)) await loadShellParser();
  return buildUserDataEvidence(parseResult);
}

/** Checks the user data at `path` for the AMI or distribution `options.image`. The parser masks what it quotes. */
export async function checkUserData(path: string, options: IgnoreOptions & { image?: string }): Promise<MaskedReport> {
  return finishReport(diagnoseUserData(await readUserDataFile(path), options.image), {}, options);
}
