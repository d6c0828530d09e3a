import { resolve } from 'node:path';
import { split } from 'shlex';
import type { VariableFlag } from '../../../model/preflight.ts';
import { InputError } from '../../../util/input-error.ts';

/** Terraform inserts these before its command-line arguments, with `TF_CLI_ARGS` last. */
const CLI_ARGS_VARIABLES = ['TF_CLI_ARGS_plan', 'TF_CLI_ARGS_apply', 'TF_CLI_ARGS'];

function splitArguments(env: NodeJS.ProcessEnv, name: string): string[] {
  try {
    return split(env[name] ?? '');
  } catch {
    throw new InputError('bad-usage', `${name} has an unclosed quote.`);
  }
}

/** Returns the `-var` and `-var-file` flags that `TF_CLI_ARGS*` in `env` adds to a Terraform run in `dir`. */
export function readEnvironmentVariableFlags(env: NodeJS.ProcessEnv, dir: string): VariableFlag[] {
  const words = CLI_ARGS_VARIABLES.flatMap((name) => splitArguments(env, name));
  return parseVariableFlags(words, (path) => resolve(dir, path));
}

/** Returns the `-var` and `-var-file` flags in `words`, with the paths that `resolvePath` returns. */
export function parseVariableFlags(words: string[], resolvePath: (path: string) => string): VariableFlag[] {
  return words.flatMap((word, index): VariableFlag[] => {
    const [, kind, text = words[index + 1] ?? ''] = /^--?(var|var-file)(?:=(.*))?$/s.exec(word) ?? [];
    if (kind === 'var') return [{ kind, text }];
    return kind ? [{ kind: 'var-file', text: resolvePath(text) }] : [];
  });
}
