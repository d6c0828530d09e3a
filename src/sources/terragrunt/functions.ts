import { existsSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import {
  abortAsUnknown,
  type BuiltInFunction,
  defineFunction,
  expectString,
  type FunctionTable,
  throwEvaluationError,
} from '../../parsers/hcl/functions/define.ts';
import { BUILT_IN_FUNCTIONS } from '../../parsers/hcl/functions/index.ts';
import { Unknown, type Value } from '../../parsers/hcl/values/value.ts';
import type { Environment } from '../../util/environment.ts';
import { toPosixPath, toRelativePath } from '../../util/paths.ts';

/** What the functions in one file depend on. All paths are absolute. */
export interface FileContext {
  /** The directory of the file itself, against which `file()` resolves paths. */
  fileDir: string;
  /** The directory of the including file, or else `fileDir`. */
  terragruntDir: string;
  /** The directory of the unit that is being evaluated. */
  originalDir: string;
  env: Environment;
  /** Returns the directory of the included file with the label `name`, or else `terragruntDir`. */
  getIncludeDir(name?: string): string;
  readConfig(path: string): Value;
  readVariablesFile(path: string): Value;
}

const COMMANDS_WITH_VARIABLES = ['apply', 'console', 'destroy', 'import', 'plan', 'push', 'refresh'];
const COMMANDS_WITH_LOCKING = ['apply', 'destroy', 'import', 'plan', 'refresh', 'taint', 'untaint'];
/** These run a command, decrypt a file or call AWS. */
const UNEVALUATED_FUNCTIONS = [
  ...['run_cmd', 'sops_decrypt_file', 'get_aws_account_id', 'get_aws_account_alias'],
  ...['get_aws_caller_identity_arn', 'get_aws_caller_identity_user_id'],
];

/** Finds `name` in `directory` or its nearest ancestor. */
function findUpward(directory: string, name: string): string | undefined {
  const path = join(directory, name);
  if (existsSync(path)) return path;
  return dirname(directory) === directory ? undefined : findUpward(dirname(directory), name);
}

/** Defines a function whose arguments are all optional strings. */
function defineOptionalStringFunction(compute: (...args: string[]) => Value): BuiltInFunction {
  return (args, context) =>
    defineFunction(() => compute(...args.map((argument) => expectString(argument))))([], context);
}

/** Creates Terragrunt's functions, and Terraform's, for the file of `context`. */
export function createFunctionTable(context: FileContext): FunctionTable {
  const { fileDir, terragruntDir, originalDir, env, getIncludeDir } = context;
  const getRepositoryRoot = (): string =>
    dirname(findUpward(originalDir, '.git') ?? abortAsUnknown('the unit is not in a Git repository'));
  const stringFunctions: Record<string, (...args: string[]) => Value> = {
    find_in_parent_folders: (name = 'terragrunt.hcl', fallback?: string) =>
      toPosixPath(
        findUpward(dirname(terragruntDir), name) ??
          fallback ??
          throwEvaluationError('find_in_parent_folders found no such file in any parent directory'),
      ),
    get_terragrunt_dir: () => toPosixPath(terragruntDir),
    get_original_terragrunt_dir: () => toPosixPath(originalDir),
    get_parent_terragrunt_dir: (name) => toPosixPath(getIncludeDir(name)),
    path_relative_to_include: (name) => toRelativePath(getIncludeDir(name), terragruntDir),
    path_relative_from_include: (name) => toRelativePath(terragruntDir, getIncludeDir(name)),
    get_repo_root: () => toPosixPath(getRepositoryRoot()),
    get_path_from_repo_root: () => toRelativePath(getRepositoryRoot(), originalDir),
    get_path_to_repo_root: () => toRelativePath(originalDir, getRepositoryRoot()),
    get_platform: () => (process.platform === 'win32' ? 'windows' : process.platform),
    get_env: (name = '', fallback?: string) =>
      (Object.hasOwn(env, name) ? env[name] : fallback) ??
      new Unknown(`the environment variable ${name} is not set, and get_env has no default for it`),
    get_terraform_command: () => 'apply',
    get_terraform_commands_that_need_vars: () => COMMANDS_WITH_VARIABLES,
    get_terraform_commands_that_need_locking: () => COMMANDS_WITH_LOCKING,
    get_terraform_commands_that_need_input: () => ['apply', 'import', 'init', 'plan', 'refresh'],
    get_terraform_commands_that_need_parallelism: () => ['apply', 'plan', 'destroy'],
    get_terragrunt_source_cli_flag: () => env.TG_SOURCE ?? '',
    mark_as_read: (path = '') => path,
    read_tfvars_file: (path = '') => context.readVariablesFile(resolve(originalDir, path)),
  };
  const readConfig: BuiltInFunction = ([pathValue = null, fallback], functionContext) =>
    defineFunction(() => {
      const path = resolve(terragruntDir, expectString(pathValue));
      if (existsSync(path)) return context.readConfig(path);
      return fallback === undefined ? throwEvaluationError('read_terragrunt_config found no such file') : fallback;
    })([], functionContext);
  return Object.fromEntries<BuiltInFunction>([
    ...Object.entries(BUILT_IN_FUNCTIONS).map(([name, builtIn]): [string, BuiltInFunction] => [
      name,
      (args, functionContext) => builtIn(args, { ...functionContext, rootDir: fileDir, lowerDir: undefined }),
    ]),
    ...Object.entries(stringFunctions).map(([name, compute]) => [name, defineOptionalStringFunction(compute)] as const),
    ...UNEVALUATED_FUNCTIONS.map((name) => [name, () => new Unknown(`sshwhy does not run ${name}()`)] as const),
    ['read_terragrunt_config', readConfig],
  ]);
}
