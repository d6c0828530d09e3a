import { posix } from 'node:path';
import { UNKNOWN_PLACEHOLDER } from '../../../model/located-text.ts';
import type { ScriptDelivery, ScriptIssue } from '../../../model/scripts.ts';
import type { ShellCommand, ShellWord } from '../index.ts';
import type { FileText } from './steps.ts';

export interface UploadedEntry {
  delivery: ScriptDelivery;
  formatLocalPath(relativePath: string): string | undefined;
  /** Reads the file at `relativePath` in an uploaded directory. `relativePath` is empty for a single file. */
  readFile(relativePath: string): FileText | undefined;
  listFiles?(relativePath: string): string[];
  mayBeExecutable: boolean;
  mayBeEdited: boolean;
}

/** The directories against which `~` and relative paths are resolved. */
export interface DirectoryContext {
  home: string;
  /** `undefined` after a `cd` to an unknown directory. */
  cwd: string | undefined;
}

/** Bounds the growth of a path through repeated `cd` commands. Real paths are much shorter. */
const MAX_PATH_LENGTH = 512;
/** Each `chmod` is compared with every file, so copies beyond this count are not tracked. */
const MAX_FILES = 200;

export function getHomeDirectory(user: string | undefined): string {
  return user === 'root' ? '/root' : `/home/${user ?? UNKNOWN_PLACEHOLDER}`;
}

export function resolveRemotePath(word: ShellWord | undefined, { home, cwd }: DirectoryContext): string | undefined {
  const homeMatch = /^(?:~|"?\$HOME"?|"?\$\{HOME\}"?)(?=\/|$)([^"'$`]*)"?$/.exec(word?.text ?? '');
  const path = homeMatch ? home + homeMatch[1] : word?.value;
  if (!path || (!path.startsWith('/') && !cwd)) return undefined;
  const absolutePath = posix.resolve(cwd ?? '/', path);
  return absolutePath.length > MAX_PATH_LENGTH ? undefined : absolutePath;
}

export function isPathWithin(path: string, directory: string): boolean {
  return path === directory || path.startsWith(directory === '/' ? directory : `${directory}/`);
}

export function listOperands({ args }: ShellCommand): ShellWord[] {
  return args.filter(({ partialValue }) => !partialValue.startsWith('-'));
}

const EDITING_COMMAND = /^(sed|dos2unix|fromdos|perl|tr|awk|vim?|ex|ed|envsubst|patch|tee|recode|iconv)$/;
const MODE_SETTING_COMMAND = /^(chmod|install|setfacl)$/;

/** Tracks the files that provisioners upload to one host, as later commands move and modify them. */
export class RemoteFiles {
  /** Maps the intended path of each misplaced upload to the issue that misplaced it. */
  readonly misplacedFiles: Map<string, ScriptIssue | undefined> = new Map();
  private readonly uploads = new Map<string, UploadedEntry>();

  addUpload(path: string, upload: UploadedEntry): void {
    this.uploads.set(path, upload);
  }

  findFile(path: string): { upload: UploadedEntry; text: FileText; pathExpression?: string } | undefined {
    for (let uploadPath = path; uploadPath !== '/'; uploadPath = posix.dirname(uploadPath)) {
      const upload = this.uploads.get(uploadPath);
      const text = upload?.readFile(posix.relative(uploadPath, path));
      if (upload && text)
        return { upload, text, pathExpression: upload.formatLocalPath(posix.relative(uploadPath, path)) };
    }
    return undefined;
  }

  /** Lists the uploaded files under `directory`, relative to it. */
  listFiles(directory: string): string[] {
    for (let uploadPath = directory; uploadPath !== '/'; uploadPath = posix.dirname(uploadPath)) {
      const paths = this.uploads.get(uploadPath)?.listFiles?.(posix.relative(uploadPath, directory));
      if (paths?.length) return paths;
    }
    return [];
  }

  /** Lists the uploads that `words` may refer to. A word that cannot be resolved matches every upload. */
  private listMatchingUploads(words: ShellWord[], directories: DirectoryContext): UploadedEntry[] {
    const paths = words.map((word) => resolveRemotePath(word, directories)?.replace(/\/[^/]*[*?[{].*/, '') || '/');
    return [...this.uploads]
      .filter(([uploadPath]) => paths.some((path) => isPathWithin(uploadPath, path) || isPathWithin(path, uploadPath)))
      .map(([, upload]) => upload);
  }

  private applyCopy(command: ShellCommand, directories: DirectoryContext): void {
    const [sourceWord, targetWord] = listOperands(command).slice(-2);
    const [source, target] = [resolveRemotePath(sourceWord, directories), resolveRemotePath(targetWord, directories)];
    if (!source || !target) return;
    const sourceFile = this.uploads.size < MAX_FILES ? this.findFile(source) : undefined;
    for (const path of [target, posix.join(target, posix.basename(source))]) {
      this.uploads.delete(path);
      if (sourceFile)
        this.addUpload(path, {
          ...sourceFile.upload,
          formatLocalPath: () => sourceFile.pathExpression,
          readFile: (relativePath) => (relativePath ? undefined : sourceFile.text),
        });
    }
  }

  /** Marks every upload as possibly executable, after a command that could not be analyzed. */
  invalidateModes(): void {
    for (const upload of this.uploads.values()) upload.mayBeExecutable = true;
  }

  applyCommand(command: ShellCommand, directories: DirectoryContext): void {
    const { name = '', args, redirects } = command;
    if (['mv', 'cp', 'install'].includes(name)) this.applyCopy(command, directories);
    const isIndirect = ['find', 'xargs'].includes(name);
    const programs = isIndirect ? args.map(({ partialValue }) => partialValue) : [name];
    const listAffectedUploads = (): UploadedEntry[] =>
      isIndirect ? [...this.uploads.values()] : this.listMatchingUploads(listOperands(command), directories);
    if (programs.some((each) => MODE_SETTING_COMMAND.test(each)))
      for (const each of listAffectedUploads()) each.mayBeExecutable = true;
    if (programs.some((each) => EDITING_COMMAND.test(each)))
      for (const each of listAffectedUploads()) each.mayBeEdited = true;
    for (const { operator, target } of redirects)
      if (operator === '>') this.uploads.delete(resolveRemotePath(target, directories) ?? '');
  }
}
