import { mkdirSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import type { VariableFlag } from '../../src/model/preflight.ts';
import { type EvaluationRequest, evaluateConfiguration } from '../../src/sources/terraform/eval/index.ts';
import { loadModules } from '../../src/sources/terraform/load/modules.ts';
import { readRootVariables } from '../../src/sources/terraform/load/variables.ts';
import { createScratchDirectory } from './cli.ts';

/** Writes `files`, keyed by relative path, to a new directory and returns its path. */
export function createDirectoryWithFiles(files: Record<string, string | Buffer>) {
  const directory = createScratchDirectory();
  for (const [path, text] of Object.entries(files)) {
    mkdirSync(dirname(join(directory, path)), { recursive: true });
    writeFileSync(join(directory, path), text);
  }
  return directory;
}

export async function evaluateTerraformFiles(
  files: Record<string, string>,
  { flags = [], env = {}, ...request }: Partial<EvaluationRequest> & { flags?: VariableFlag[] } = {},
) {
  const directory = createDirectoryWithFiles(files);
  const root = await loadModules({ dir: directory, env });
  const variables = readRootVariables({ dir: directory, module: root, env, flags });
  return evaluateConfiguration({ root, rootDir: directory, variables, env, suppliers: [], ...request });
}
