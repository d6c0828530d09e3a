import { createReadStream } from 'node:fs';
import { resolve } from 'node:path';
import type { Readable } from 'node:stream';
import { decodeText } from '../../../util/decode.ts';
import { createDocumentError, decodeDocument, readDocumentStream } from '../../../util/document.ts';
import type { ModuleSources } from '../load/modules.ts';
import { runTerraform, type TerraformRunOptions } from './command.ts';
import { type ParsedPlan, parsePlan } from './json.ts';

export interface TerraformPlan extends ParsedPlan {
  /** The copy of the configuration in a saved plan, for `loadModules`. Plan JSON has none. */
  sources?: ModuleSources;
}

const ZIP_SIGNATURE = 'PK\x03\x04';
/** OpenTofu wraps an encrypted plan in JSON, with this field after a short description of the key. */
const ENCRYPTED_DATA_FIELD = /"encrypted_data"\s*:/;
const ENCRYPTED_HEAD_BYTES = 8192;

/**
 * Reads the saved plan or plan JSON at `path`; `-` is stdin. `terraform show` runs in `options.dir`, which contains the
 * providers.
 */
export async function readPlan(
  path: string,
  options: TerraformRunOptions & { stdin?: Readable },
): Promise<TerraformPlan> {
  const isStdin = path === '-';
  const source = isStdin ? 'The input' : path;
  const bytes = await readDocumentStream(
    isStdin ? (options.stdin ?? process.stdin) : createReadStream(path),
    source,
    'plan',
  );
  const head = bytes.toString('latin1', 0, ENCRYPTED_HEAD_BYTES);
  if (!head.startsWith(ZIP_SIGNATURE)) {
    if (!ENCRYPTED_DATA_FIELD.test(head) || head.includes('"format_version"'))
      return parsePlan(decodeDocument(bytes, source, 'plan'), source);
    throw createDocumentError(
      'plan',
      `${source} is encrypted by OpenTofu. Run "tofu show -json PLAN | sshwhy preflight -".`,
    );
  }
  if (isStdin)
    throw createDocumentError(
      'plan',
      'A saved plan cannot be read from stdin: pass its path, or pipe "terraform show -json".',
    );

  const { readPlanArchive } = await import('./archive.ts');
  const { modules, isFromTofu } = readPlanArchive(bytes, source);
  const errorHint =
    'Run this in the initialized directory that created the plan, or pass the output of "terraform show -json".';
  const command = {
    kind: 'plan' as const,
    args: ['show', '-json', resolve(path)],
    shouldPreferTofu: isFromTofu,
    errorHint,
  };
  return { ...parsePlan(decodeText(await runTerraform(command, options)), source), sources: modules };
}
