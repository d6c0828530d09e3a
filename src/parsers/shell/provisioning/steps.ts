import type { LocatedText } from '../../../model/located-text.ts';
import type { ResourceId, SourceLocation } from '../../../model/network.ts';
import type { LocalSshIssue, ScriptIssue } from '../../../model/scripts.ts';

/** A local file's text. When `isTooLarge` is set, the file was not read and `text` is a placeholder. */
export type FileText = LocatedText & { isTooLarge?: true };

/** How a provisioning tool runs a script on the remote host. */
export interface ScriptExecution {
  /** The script gets a pseudo-terminal with no input: a prompt blocks, and background jobs receive SIGHUP at exit. */
  allocatesTerminal: boolean;
  /** The `#!` line that is prepended to inline commands that have none. Absent when /bin/sh runs them as they are. */
  inlineShebang?: string;
  /** The shell that is given the script as a file, so that its shebang does not apply. */
  interpreter?: string;
  /** CRLF in a script file is converted to LF before the upload. */
  convertsLineEndings: boolean;
}

/** Returns the special characters that the generated secret `expression` may contain, or `undefined` for any other value. */
export type SecretAlphabetLookup = (expression: string) => string | undefined;

/** Runs commands that are written in the configuration. */
export interface InlineCommands {
  kind: 'inline';
  /** One command per line. Absent when the commands are unknown. */
  text?: LocatedText;
}

/** Uploads local script files and runs them in order. */
export interface RemoteScripts {
  kind: 'scripts';
  /** `text` is absent when the file cannot be read. `expression` is its path in the tool's syntax, for a fix. */
  scripts: { text?: FileText; expression?: string }[];
}

/** Copies a local file, a local directory or literal content to the host. */
export interface FileUpload {
  kind: 'upload';
  /** Absent when it is unknown. */
  destination?: { path: string; location: SourceLocation };
  delivery: 'source' | 'content';
  /** Absent for literal content, and when it is unknown or invalid. */
  sourcePath?: string;
  /** Absent when the source does not exist yet, or is unknown. */
  sourceKind?: 'file' | 'directory';
  /** The upload keeps a local mode that may allow execution. */
  mayBeExecutable?: boolean;
  /** Reads the uploaded file at `relativePath` in a directory; `relativePath` is empty for a single file. */
  readFile(relativePath: string): FileText | undefined;
  /** Lists the files under the directory at `relativePath`, relative to it. Empty if they cannot be listed. */
  listFiles?(relativePath: string): string[];
  /** Formats the local path of the file at `relativePath` in the tool's syntax, for a fix. */
  formatPath(relativePath: string): string | undefined;
}

/** A tool-independent provisioning step that runs over SSH. */
export interface RemoteStep {
  action: InlineCommands | RemoteScripts | FileUpload;
  location: SourceLocation;
  /** The `id` of the target that the step's findings are reported on. */
  targetId?: string;
  /** The login user. Absent when it is unknown. */
  user?: string;
  when: 'create' | 'destroy';
  continuesOnFailure: boolean;
  /** The tool pauses before it connects. */
  isDelayed: boolean;
  execution: ScriptExecution;
  /** The issues that the adapter found in the step's arguments. */
  issues: ScriptIssue[];
  getAlphabet: SecretAlphabetLookup;
}

/** One provisioning step that runs a command on the tool's own machine. */
export interface LocalStep {
  resource: ResourceId;
  runner: LocalSshIssue['runner'];
  location: SourceLocation;
  argv: LocatedText[];
  when: 'create' | 'destroy';
  /** The step definitely runs, and a non-zero exit status fails the tool's run. */
  isRequired: boolean;
  /** An earlier step of the same resource has logged in to the host. */
  followsRemoteStep: boolean;
  /** Reads the file at `path`, relative to the command's working directory. `file` is its name in a location. */
  readFile(path: string): { file: string; bytes: Buffer } | undefined;
  /** Formats the shell word `partialValue` in the tool's syntax. Returns `undefined` when the shell computes a part of it. */
  formatWord(partialValue: string): string | undefined;
}
