import { posix } from 'node:path';
import { UNKNOWN_PLACEHOLDER } from '../../../model/located-text.ts';
import { CURRENT_USER } from '../../../model/unmodeled-writes.ts';
import { findInputFile } from '../command.ts';
import { type CommandStep, findFlagValue } from './steps.ts';
import { listFileWrites } from './writes.ts';

/** In `path` and `text`, each non-literal segment is a placeholder. */
export type FileChange = { path: string } & (
  | {
      operation: 'write';
      text: string;
      isAppend: boolean;
      /** The file or the program that supplies the content. Set only when the content is not known. */
      unknownSource?: string;
    }
  | { operation: 'sed'; expressions: string[] }
  | { operation: 'chmod' | 'chown'; value: string; isRecursive: boolean }
  /** `edit` is any operation by a program that is not known to be read-only. */
  | { operation: 'remove' | 'mount' | 'edit' }
);

/** A step with its changes to files. */
export interface FileStep extends CommandStep {
  fileChanges: FileChange[];
}

/** Programs that do not change the content, mode or owner of the files in their arguments. */
const READ_ONLY_PROGRAM =
  /^(|\[\[?|test|cat|tac|[ef]?grep|head|tail|less|more|ls|stat|file|wc|diff|cmp|sort|uniq|cut|tr|g?awk|sed|find|echo|printf|logger|tee|mkdir|cd|pushd|export|local|readonly|declare|dirname|basename|readlink|realpath|\w+sum|base64|xxd|od|jq|getent|nl|strings|namei|tree|vault|gh|du|lsattr|chattr|getfacl|chgrp|chcon|restorecon|semanage|dos2unix|sshd?|ssh-\w+|auditctl|docker|podman|useradd|adduser|usermod|ip6?tables[\w-]*|nft|curl|wget|tar|unzip|zip)$/;
/** The option that names the output of a program in `READ_ONLY_PROGRAM`. */
const OUTPUT_OPTIONS = new Map([
  ['curl', /^(-[a-zA-Z]*o|--output)$/],
  ['wget', /^(-[a-zA-Z]*O|--output-document)$/],
  ['tar', /^(-C|--directory)$/],
  ['unzip', /^-d$/],
]);
const KNOWN_DIRECTORY = /(\/|\/\.|\.d|\/\.ssh|^\/etc(\/(ssh|security|ufw|iptables|sysconfig))?|^\/home\/[^/]+|^\/tmp)$/;
const PATH_IN_TEXT = /(?<![\w/.-])(\/etc\/|\/home\/|\/root\/|~[\w-]*\/|\.ssh\/)[\w./*-]*/g;
/** Bounds the growth of a path through repeated `cd` commands. */
const MAX_DIRECTORY_LENGTH = 512;
/** In characters for each script. Bounds a file that is copied many times, or appended to itself. */
const MAX_COPIED_LENGTH = 1024 * 1024;

/** Returns the user whose home directory `~` names in `step`. */
function resolveShellUser({ command: { parent } }: CommandStep): string {
  if (!parent) return CURRENT_USER;
  if (parent.name === 'su' || parent.name === 'runuser')
    return parent.args.find(({ partialValue }) => /^\w[\w.-]*$/.test(partialValue))?.partialValue ?? 'root';
  const options = parent.name === 'sudo' ? parent.args : parent.wrappers.find(({ name }) => name === 'sudo')?.options;
  if (!options) return CURRENT_USER;
  const words = options.map(({ partialValue }) => partialValue);
  return findFlagValue(words, '-u', '-iu', '-Hu', '--user') ?? 'root';
}

/** Resolves `~` and `cwd` in `path`. The home directory of every user, root included, becomes /home/USER. */
export function normalizePath(path: string, cwd = '/', user: string = CURRENT_USER): string {
  const expandedPath = path
    .replace(/^~([\w.-]*)/, (_, name) => `/home/${name || CURRENT_USER}`)
    .replace(`/home/${CURRENT_USER}`, () => `/home/${user}`);
  const base = expandedPath.startsWith(UNKNOWN_PLACEHOLDER) ? '/' : cwd;
  return posix.resolve(base, expandedPath).replace(/^\/root(?=\/|$)/, '/home/root');
}

interface FileContext {
  resolvePath(path: string): string;
  /** Returns the content of the file at the unresolved `path`, if it is known. */
  readFile(path: string): string | undefined;
  /** Lists the relative paths of the initial files under the unresolved `directory`. */
  listFiles(directory: string): string[];
}

function createCopyChange(path: string, source: string, isAppend: boolean, context: FileContext): FileChange {
  const text = context.readFile(source);
  const content = text === undefined ? { text: UNKNOWN_PLACEHOLDER, unknownSource: source } : { text };
  return { path, operation: 'write', isAppend, ...content };
}

function listRedirectChanges(step: CommandStep, context: FileContext): FileChange[] {
  // The commands of a nested script inherit its redirections.
  if (step.command.nestedScript) return [];
  return listFileWrites(step).map(({ path, text, isAppend }): FileChange => {
    const { name, operands, command } = (step.name === 'tee' && step.pipedFrom) || step;
    const isLiteral = text !== UNKNOWN_PLACEHOLDER || name === 'echo' || name === 'printf';
    const inputPath = findInputFile(command)?.partialValue ?? (name === 'cat' ? operands.join(' ') : '');
    if (isLiteral || (!inputPath && (name === 'cat' || name === 'tee')))
      return { path: context.resolvePath(path), operation: 'write', text, isAppend };
    return createCopyChange(context.resolvePath(path), inputPath || name, isAppend, context);
  });
}

/** Returns the directory that the copy operand `source` names, without a trailing `/`, `/.` or `/*`. */
export function getSourceDirectory(source: string): string {
  return source === '*' ? '.' : source.replace(/\/[.*]?$/, '');
}

function isRecursiveCopy(name: string, args: string[]): boolean {
  if (name === 'aws') return args[1] === 'sync' || args.includes('--recursive');
  return name === 'mv' || args.some((arg) => /^(-[a-zA-Z]*[arR]|--(recursive|archive)$)/.test(arg));
}

/** Maps each ancestor directory of `paths` to the paths under it, relative to that directory. */
function indexByDirectory(paths: Iterable<string>): Map<string, string[]> {
  const index = new Map<string, string[]>();
  for (const path of paths)
    for (const { index: offset } of path.slice(0, MAX_DIRECTORY_LENGTH).matchAll(/(?<=.)\//g))
      index.getOrInsert(path.slice(0, offset), []).push(path.slice(offset + 1));
  return index;
}

/** Returns a pattern for the SSH-related files that unknown entries written into `directory` may replace, if any. */
function getSensitiveEntriesPattern(directory: string): string | undefined {
  if (/^\/etc\/ssh(\/sshd_config\.d)?$/.test(directory)) return `${directory}/*`;
  return directory === '/etc' || directory === '/' ? '/etc/**' : undefined;
}

function listCopyChanges({ name, args }: CommandStep, context: FileContext): FileChange[] {
  if (name === 'install' && args.some((arg) => /^-[a-z]*d/.test(arg))) return [];
  const valueOption = name === 'install' ? /^(-D?[mogt]|--(mode|owner|group))$/ : /^-t$/;
  const paths = args.filter((arg, index) => !arg.startsWith('-') && !valueOption.test(args[index - 1] ?? ''));
  const directory = findFlagValue(args, '-t');
  const destination = directory ?? paths.pop() ?? '';
  const target = context.resolvePath(destination);
  const isDirectory = directory || paths.length > 1 || [destination, target].some((path) => KNOWN_DIRECTORY.test(path));
  const isRecursive = isRecursiveCopy(name, args);
  return paths.slice(name === 'aws' ? 2 : 0).flatMap((source): FileChange[] => {
    const sourceDirectory = getSourceDirectory(source);
    const copiesEntries = name === 'aws' || /(^|\/)[.*]$/.test(source) || (name === 'rsync' && source.endsWith('/'));
    const relativePaths = isRecursive ? context.listFiles(sourceDirectory) : [];
    if (relativePaths.length > 0) {
      const root = isDirectory && !copiesEntries ? posix.join(target, posix.basename(source)) : target;
      return relativePaths.map((path) =>
        createCopyChange(posix.join(root, path), `${sourceDirectory}/${path}`, false, context),
      );
    }
    const sensitivePattern = getSensitiveEntriesPattern(target);
    if (sensitivePattern && isRecursive && copiesEntries && args.every((arg) => !/^--(ex|in)clude/.test(arg)))
      return [createCopyChange(sensitivePattern, source, false, context)];
    const isInDirectory = name === 'aws' ? KNOWN_DIRECTORY.test(destination) : isDirectory;
    const path = isInDirectory ? posix.join(target, posix.basename(source)) : target;
    const copy = createCopyChange(path, source, false, context);
    return name === 'mv' ? [{ path: context.resolvePath(source), operation: 'remove' }, copy] : [copy];
  });
}

function listSedChanges({ args, operands }: CommandStep, { resolvePath }: FileContext): FileChange[] {
  if (!args.some((arg) => /^(-[a-zA-Z]*i|--in-place)/.test(arg))) return [];
  const isScript = (index: number): boolean => /^(-[nrE]*e|--expression)$/.test(args[index - 1] ?? '');
  const flaggedScripts = args.filter((_, index) => isScript(index));
  const scripts = flaggedScripts.length > 0 ? flaggedScripts : operands.slice(0, 1);
  const expressions = scripts.flatMap((script) => script.split(';')).map((expression) => expression.trim());
  return [...new Set(operands).difference(new Set(scripts))].map((path) => ({
    path: resolvePath(path),
    operation: 'sed',
    expressions,
  }));
}

function listProgramChanges(step: CommandStep, context: FileContext): FileChange[] {
  const { name, args, operands, command } = step;
  const { resolvePath } = context;
  const toChanges = (operation: 'remove' | 'mount' | 'edit', paths: string[]): FileChange[] =>
    paths.map((path) => ({ path: resolvePath(path), operation }));
  if (command.nestedScript) return [];
  if (/^(cp|mv|install|ln|rsync|scp)$/.test(name) || (name === 'aws' && args[0] === 's3'))
    return listCopyChanges(step, context);
  if (/^(rm|unlink|shred|truncate)$/.test(name)) return toChanges('remove', operands);
  if (name === 'mount') return toChanges('mount', operands.slice(-1));
  if (name === 'touch')
    return operands.map((path) => ({ path: resolvePath(path), operation: 'write', text: '', isAppend: true }));
  if (name === 'sed') return listSedChanges(step, context);
  if (name === 'chmod' || name === 'chown') {
    const [value = '', ...paths] = operands;
    const isRecursive = args.some((arg) => /^(-[a-z]*R|--recursive)/.test(arg));
    return paths.map((path) => ({ path: resolvePath(path), operation: name, value, isRecursive }));
  }
  if (name === 'find' && args.some((arg) => /^(-delete|rm|shred|truncate|sed)$/.test(arg))) {
    const fileName = findFlagValue(args, '-name');
    const isKeysSearch = fileName?.startsWith('authorized_keys') && /^\/(home\/?)?$/.test(args[0] ?? '');
    return toChanges('edit', [isKeysSearch ? '/home/*/.ssh/authorized_keys' : `${args[0]}/${fileName ?? '*'}`]);
  }
  if (
    name === 'tar' &&
    !args.some((arg, index) => /^(-[a-zA-Z]*x|--extract)/.test(index === 0 && !arg.startsWith('-') ? `-${arg}` : arg))
  )
    return [];
  const outputOption = OUTPUT_OPTIONS.get(name);
  const output = outputOption && args.find((_, index) => outputOption.test(args[index - 1] ?? ''));
  if (output) {
    const path = resolvePath(output);
    // An archive that is extracted at `/` is usually a software release.
    return [createCopyChange((path !== '/' && getSensitiveEntriesPattern(path)) || path, name, false, context)];
  }
  if (READ_ONLY_PROGRAM.test(name)) return [];
  return toChanges(
    'edit',
    args.flatMap((arg) => (arg.startsWith('if=') ? [] : (arg.match(PATH_IN_TEXT) ?? []))),
  );
}

/**
 * Adds to each of `steps` its changes to files. The content of a file is followed through copies, starting from
 * `initialFiles`, which maps paths to content.
 */
export function trackFileChanges(
  steps: CommandStep[],
  initialFiles: ReadonlyMap<string, string> = new Map(),
): FileStep[] {
  // User data starts in /, where a relative path names no tracked file.
  const home = `/home/${CURRENT_USER}`;
  let cwd = home;
  let copiedLength = 0;
  const files = new Map<string, string | undefined>();
  const removedPaths = new Set<string>();
  const pathsByDirectory = indexByDirectory(initialFiles.keys());
  const listFiles = (directory: string): string[] => {
    const paths = pathsByDirectory.get(directory) ?? [];
    copiedLength += paths.length * MAX_DIRECTORY_LENGTH;
    return copiedLength > MAX_COPIED_LENGTH ? [] : paths;
  };
  return steps.map((step): FileStep => {
    const resolvePath = (path: string): string => normalizePath(path, cwd, resolveShellUser(step));
    const readFile = (path: string): string | undefined => {
      if (path === '/dev/null') return '';
      const text = files.has(resolvePath(path)) ? files.get(resolvePath(path)) : initialFiles.get(path);
      copiedLength += text?.length ?? 0;
      return copiedLength > MAX_COPIED_LENGTH ? undefined : text;
    };
    const context = { resolvePath, readFile, listFiles };
    const fileChanges = [...listProgramChanges(step, context), ...listRedirectChanges(step, context)];
    for (const change of fileChanges) {
      // An append creates a file that was removed.
      if (removedPaths.delete(change.path) && change.operation === 'write') change.isAppend = false;
      if (change.operation === 'remove') removedPaths.add(change.path);
      if (change.operation === 'chmod' || change.operation === 'chown') continue;
      const isKnown = change.operation === 'write' && !change.unknownSource;
      const prefix = isKnown && change.isAppend ? files.get(change.path) : '';
      files.set(change.path, isKnown && prefix !== undefined ? `${prefix}${change.text}\n` : undefined);
    }
    if (step.name === 'cd' || step.name === 'pushd')
      cwd = resolvePath(step.operands[0] ?? home).slice(0, MAX_DIRECTORY_LENGTH);
    return { ...step, fileChanges };
  });
}
