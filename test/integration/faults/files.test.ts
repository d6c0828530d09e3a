import { execFileSync } from 'node:child_process';
import { mkdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { readUserDataFile } from '../../../src/actions/user-data.ts';
import { preflight } from '../../../src/index.ts';
import { diagnoseLog } from '../../../src/rules/log/index.ts';
import { diagnoseUserData } from '../../../src/rules/user-data/standalone.ts';
import { readLogChunks } from '../../../src/sources/logs/input.ts';
import { readLog } from '../../../src/sources/logs/read.ts';
import { readSnapshot } from '../../../src/sources/snapshot/read.ts';
import { loadModules } from '../../../src/sources/terraform/load/modules.ts';
import { readState } from '../../../src/sources/terraform/plan/state.ts';
import { readFixture } from '../../support/faults/fuzz.ts';
import { createSnapshotDirectory } from '../../support/snapshots.ts';
import { createDirectoryWithFiles } from '../../support/terraform.ts';

const ENCODERS = {
  bom: (text: string) => Buffer.from(`\ufeff${text}`),
  crlf: (text: string) => Buffer.from(text.replace(/\r?\n/g, '\r\n')),
  'utf-16le': (text: string) => Buffer.from(`\ufeff${text}`, 'utf16le'),
  'utf-16be': (text: string) => Buffer.from(`\ufeff${text}`, 'utf16le').swap16(),
  'unmarked utf-16le': (text: string) => Buffer.from(text, 'utf16le'),
  'unmarked utf-16be': (text: string) => Buffer.from(text, 'utf16le').swap16(),
};
const MAIN_HCL = `variable "a" {\n default = 1\n}\n${readFixture('plan/main.tf')}`;
const offline = { offline: true, env: {} };
const preflightDirectory = (_: string, dir: string) => preflight({ path: dir, ...offline });

interface InputFile {
  name: string;
  text: string;
  read: (path: string, dir: string) => Promise<unknown>;
  /** Matches the names of the encodings that are rejected. */
  rejectedEncodings: RegExp;
  /** The user passes the path, so it may be a pipe. */
  canBePipe?: true;
}

const INPUT_FILES: InputFile[] = [
  { name: 'more.tf', text: 'locals {\n  b = 1\n}\n', read: preflightDirectory, rejectedEncodings: /16/ },
  { name: 'terraform.tfvars', text: 'a = 2\n', read: preflightDirectory, rejectedEncodings: /16/ },
  {
    name: 'given.tfvars',
    text: 'a = 2\n',
    read: (text, path) => preflight({ path, variables: [{ kind: 'var-file', text }], ...offline }),
    rejectedEncodings: /16/,
    canBePipe: true,
  },
  {
    name: 'plan.json',
    text: readFixture('plan/create.plan.json'),
    read: (path, config) => preflight({ path, config, ...offline }),
    rejectedEncodings: /unmarked/,
    canBePipe: true,
  },
  {
    name: 'terraform.tfstate',
    text: readFixture('plan/applied.tfstate'),
    read: async (_, dir) => JSON.stringify(await readState(await loadModules({ dir, env: {} }), { dir, env: {} })),
    rejectedEncodings: /unmarked/,
  },
  {
    name: 'saved.json',
    text: readFixture('evidence/v1/acl.json'),
    read: (path) => readSnapshot(path),
    rejectedEncodings: /unmarked/,
    canBePipe: true,
  },
  {
    name: 'run.log',
    text: readFixture('logs/terraform.log'),
    read: async (path) => diagnoseLog(await readLog(readLogChunks(path), 'run.log')),
    rejectedEncodings: /unmarked/,
    canBePipe: true,
  },
];

describe.each(INPUT_FILES)('$name', ({ name, text, read, rejectedEncodings, canBePipe }) => {
  const createAndRead = (createFile: (path: string) => void) => {
    const dir = createDirectoryWithFiles({ 'main.tf': MAIN_HCL });
    createFile(join(dir, name));
    return read(join(dir, name), dir);
  };

  test('gives the same result in every encoding, or an error that names the encoding', async () => {
    const dir = createDirectoryWithFiles({ 'main.tf': MAIN_HCL, [name]: text });
    const path = join(dir, name);
    const expected = await read(path, dir);
    for (const [encoding, encode] of Object.entries(ENCODERS)) {
      writeFileSync(path, encode(text));
      if (rejectedEncodings.test(encoding)) await expect(read(path, dir), encoding).rejects.toThrow(/UTF-16/);
      else expect(await read(path, dir), encoding).toEqual(expected);
    }
  });

  test.skipIf(process.platform === 'win32')('is rejected if it is a device', async () => {
    await expect(createAndRead((path) => symlinkSync('/dev/zero', path))).rejects.toThrow(
      /device|the limit for one file|exceeds the size limit/,
    );
  });

  test.skipIf(canBePipe || process.platform === 'win32')('is rejected without blocking if it is a pipe', async () => {
    await expect(createAndRead((path) => execFileSync('mkfifo', [path]))).rejects.toThrow(/it is a pipe/);
  });

  test.skipIf(process.platform === 'win32')('is rejected if it is a symlink loop', async () => {
    await expect(createAndRead((path) => symlinkSync(path, path))).rejects.toThrow(/form a loop/);
  });

  if (/given|state|log/.test(name)) {
    test('is rejected if it is a directory', async () => {
      await expect(createAndRead(mkdirSync)).rejects.toThrow(/it is a directory/);
    });
  }
});

test.each(Object.entries(ENCODERS).filter(([encoding]) => encoding !== 'crlf'))(
  'reports user data encoded as %s, which cloud-init ignores',
  async (encoding, encode) => {
    const path = join(createDirectoryWithFiles({}), 'user-data');
    writeFileSync(path, encode('#cloud-config\npackages: [git]\n'));
    const [firstFinding] = diagnoseUserData(await readUserDataFile(path)).findings;
    expect(firstFinding?.message).toMatch(encoding === 'bom' ? /byte order mark/ : /UTF-16/);
  },
);

test.each(['unmarked utf-16le', 'unmarked utf-16be'] as const)(
  'rejects a snapshot file encoded as %s',
  async (encoding) => {
    const directory = createSnapshotDirectory((files) => {
      files.NetworkAcls = ENCODERS[encoding](JSON.stringify(files.NetworkAcls));
    });
    await expect(readSnapshot(directory)).rejects.toThrow(/UTF-16 without a byte order mark/);
  },
);
