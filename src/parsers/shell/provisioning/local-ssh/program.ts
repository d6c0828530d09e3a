import { quote } from 'shlex';
import { createLocatedText, type LocatedText } from '../../../../model/located-text.ts';
import type { SourceLocation } from '../../../../model/network.ts';
import { decodeText } from '../../../../util/decode.ts';
import {
  type DialectIssue,
  findDialectIssues,
  findExecutedPath,
  parseShell,
  SHELLS,
  type ShellCommand,
  type ShellScript,
} from '../../index.ts';
import type { LocalStep } from '../steps.ts';

export interface LocalScript {
  /** The script as its author intended it, with encoding problems corrected. */
  script: ShellScript;
  /** The encoding or line-ending issue that makes a shell misread the file. */
  encodingIssue?: DialectIssue;
}

/** What a local step runs, as one shell command. */
export interface LocalProgram {
  script: ShellScript;
  /** Returns the local script that `command` runs. */
  findCalledScript(command: ShellCommand): LocalScript | undefined;
}

/** Joins `argv` with one argument per line, so that each line maps to one source location. */
export function buildCommandLine(argv: LocatedText[], fallback: SourceLocation): LocatedText {
  const lines = argv.flatMap((word) => word.text.split('\n').map((_, index) => ({ word, line: index + 1 })));
  return {
    text: argv.map((word) => quote(word.text)).join(' \\\n'),
    locateLine: (line) => lines[line - 1]?.word.locateLine(lines[line - 1]?.line ?? 1) ?? fallback,
  };
}

/**
 * Returns the script path of `command`. A bare name is resolved through PATH, so it counts only as a shell's operand.
 */
function findScriptPath(command: ShellCommand): string | undefined {
  const { name = '' } = command;
  const path = findExecutedPath(command);
  return SHELLS.has(name) || (path?.includes('/') && name !== 'ssh') ? path : undefined;
}

function parseLocalScript(bytes: Buffer, file: string, { name = '' }: ShellCommand): LocalScript {
  const rawScript = parseShell(createLocatedText(bytes.toString(), file));
  const issues = findDialectIssues(
    rawScript,
    name === 'bash' ? name : 'unknown',
    SHELLS.has(name) ? 'shell' : 'direct',
  );
  const encodingIssue = issues.find(({ kind }) => kind === 'encoding' || kind === 'crlf');
  return {
    script: encodingIssue?.kind === 'encoding' ? parseShell(createLocatedText(decodeText(bytes), file)) : rawScript,
    encodingIssue,
  };
}

export function parseLocalProgram({ argv, location, readFile }: LocalStep): LocalProgram {
  const script = parseShell(buildCommandLine(argv, location));
  const changesDirectory = script.commands.some(({ name }) => name === 'cd');
  return {
    script,
    findCalledScript: (command) => {
      const path = findScriptPath(command);
      // A system command is not part of the configuration.
      if (!path || changesDirectory || /^\/(usr|s?bin)\//.test(path)) return undefined;
      const scriptFile = readFile(path);
      return scriptFile && parseLocalScript(scriptFile.bytes, scriptFile.file, command);
    },
  };
}
