import { globSync, realpathSync } from 'node:fs';
import { delimiter, dirname, join } from 'node:path';
import type { AnsibleCore } from '../../model/ansible-host.ts';
import type { Environment } from '../../util/environment.ts';
import { tryReadTextFile } from '../../util/read-file.ts';

const MAX_SOURCE_BYTES = 1024 * 1024;
/** Relative to the prefix of a virtual environment, of `pip --user` or of the system. */
const PACKAGE_PATTERN = '{lib,lib64}/python*/{site,dist}-packages/ansible/release.py';

function readPackage(directory: string): AnsibleCore | undefined {
  const findInFile = (path: string, pattern: RegExp): string | undefined =>
    pattern.exec(tryReadTextFile(join(directory, path), MAX_SOURCE_BYTES) ?? '')?.[1];
  const version = findInFile('release.py', /^__version__ = ['"](\d[\w.]*)['"]/m);
  if (!version) return undefined;
  const minPythonVersion = findInFile('module_utils/basic.py', /^_PY_MIN = \((\d+, \d+)\)/m)?.replace(', ', '.');
  const interpreters = findInFile(
    'config/base.yml',
    /^INTERPRETER_PYTHON_FALLBACK:\n(?: .*\n){0,5}? +default:\n((?: +- \S+\n)+)/m,
  )?.match(/(?<=- )\S+/g);
  return { version, ...(minPythonVersion && { minPythonVersion }), ...(interpreters && { interpreters }) };
}

/**
 * Reads the version and the Python requirements of the `ansible` on `env.PATH` from its source files. It is never run,
 * because even `--version` loads configuration. Returns `undefined` for a shim, or if its prefix has several versions.
 */
export function findAnsibleCore(env: Environment): AnsibleCore | undefined {
  const executablePath = (env.PATH ?? '')
    .split(delimiter)
    .filter(Boolean)
    .map((directory) => join(directory, 'ansible'))
    .find((path) => tryReadTextFile(path, MAX_SOURCE_BYTES) !== undefined);
  if (!executablePath) return undefined;
  const prefix = dirname(dirname(realpathSync(executablePath)));
  const packages = globSync(PACKAGE_PATTERN, { cwd: prefix }).flatMap(
    (path) => readPackage(join(prefix, dirname(path))) ?? [],
  );
  return new Set(packages.map(({ version }) => version)).size === 1 ? packages[0] : undefined;
}
