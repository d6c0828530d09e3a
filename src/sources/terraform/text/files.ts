import { isAbsolute, relative, sep } from 'node:path';
import { callFunction, createFunctionContext } from '../../../parsers/hcl/eval/calls.ts';
import type { EvaluationRun } from '../../../parsers/hcl/eval/run.ts';
import { resolveFileArgument } from '../../../parsers/hcl/functions/files.ts';
import { catchEvaluationError, EvaluationError, type Value } from '../../../parsers/hcl/values/value.ts';

/** `absent` applies only inside the root module's directory, whose contents are the same on every machine. */
type LocalFile = { file: string; bytes: Buffer } | 'absent' | 'unknown';

/** Formats `path` as source locations do: relative to the root module's directory, where possible. */
function formatLocationPath(run: EvaluationRun, path: string): string {
  const absolutePath = resolveFileArgument(createFunctionContext(run), path);
  const relativePath = relative(run.options.rootDir, absolutePath);
  return isAbsolute(relativePath) || (isAbsolute(path) && relativePath.startsWith('..'))
    ? absolutePath
    : relativePath.replaceAll(sep, '/');
}

export function readLocalFile(run: EvaluationRun, path: Value): LocalFile {
  if (typeof path !== 'string') return 'unknown';
  const encoded = catchEvaluationError(() => callFunction(run, 'filebase64', [path]));
  if (typeof encoded === 'string')
    return { file: formatLocationPath(run, path), bytes: Buffer.from(encoded, 'base64') };
  const isMissingFile =
    encoded instanceof EvaluationError && catchEvaluationError(() => callFunction(run, 'fileexists', [path])) === false;
  return isMissingFile ? 'absent' : 'unknown';
}
