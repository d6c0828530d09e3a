import type { ParsedScript } from 'unbash';
import type { LocatedText } from '../../model/located-text.ts';
import type { SourceLocation } from '../../model/network.ts';

/**
 * `heredoc` is the body of a here-document with an unquoted delimiter. With a quoted delimiter, the body is `single`.
 */
export type Quoting = 'none' | 'single' | 'double' | 'heredoc';

/** A literal or an expansion within a word. `start` and `end` are offsets into the `source` of its command. */
export interface WordSegment {
  kind: 'text' | 'variable' | 'substitution' | 'arithmetic';
  quoting: Quoting;
  start: number;
  end: number;
  /** The unquoted text of a `text` segment, or the name of a `variable`. */
  value: string;
  /** A variable with a default, as in `${NAME:-x}`. */
  hasDefault?: boolean;
}

export interface ShellWord {
  /** The source text, including quotes. */
  text: string;
  /**
   * The argument that the program receives, or `undefined` if the word contains an expansion or a placeholder. Globs
   * and `~` are not expanded.
   */
  value: string | undefined;
  /** Like `value`, with a placeholder for each expansion. */
  partialValue: string;
  segments: WordSegment[];
  start: number;
  end: number;
}

export interface ShellAssignment {
  name: string;
  /** `undefined` for an array. */
  value: ShellWord | undefined;
}

export interface ShellRedirect {
  /** `>`, `>>`, `<`, `>&`, `&>`, `<<`, `<<-`, `<<<` and so on. */
  operator: string;
  descriptor: number | undefined;
  /** The file, or the text of a here-document or here-string. */
  target: ShellWord | undefined;
}

/** A program that runs another: `sudo`, `env`, `nohup`, `timeout`, and for a nested script `sh` or `su`. */
export interface CommandWrapper {
  name: string;
  /** The wrapper's arguments: flags, their values and `NAME=value` assignments. */
  options: ShellWord[];
}

/** The position of a command in the script's control flow. */
export interface ControlFlow {
  /** The command may not run: it is in a branch or loop body, or follows `&&` or `||`. */
  isConditional: boolean;
  /** The command may be skipped for a reason other than an earlier failure in an `&&` list. */
  isInBranch: boolean;
  /** Like `isInBranch`, but a function body does not count as a branch. */
  isInLocalBranch: boolean;
  /** The command is a condition, is negated, or is followed by `||`. */
  isFailureHandled: boolean;
  /** The command is followed by `&&`, so `set -e` ignores its failure. */
  isInAndList: boolean;
  /** In the condition or the body of a loop. */
  isInLoop: boolean;
  /** The name of the enclosing function. */
  functionName: string | undefined;
  isBackground: boolean;
  /** In `$(…)`, backticks or `<(…)`. */
  isInSubstitution: boolean;
  /** In `(…)`, a substitution, a pipeline or a nested script, where state changes do not reach the parent shell. */
  isInSubshell: boolean;
  /** The innermost enclosing pipeline. Its commands share `id`. */
  pipeline: { id: number; index: number; length: number } | undefined;
  /** The 0-based index of the enclosing top-level statement. */
  statementIndex: number;
}

export interface ShellOptions {
  /** `set -e` is or may be enabled. */
  errexit: boolean;
  pipefail: boolean;
}

export interface ShellCommand extends ControlFlow, ShellOptions {
  /** The base name of the program after any wrappers. `undefined` when it is not literal, or there is no program. */
  name: string | undefined;
  program: ShellWord | undefined;
  args: ShellWord[];
  /** Outermost first, including those of `parent`. A wrapper without a command, such as `sudo -i`, is the program. */
  wrappers: CommandWrapper[];
  /** Every word as written, wrappers included. */
  words: ShellWord[];
  /** The assignments before the first word. The operands of `export` are in `args`: see `parseShellAssignment`. */
  assignments: ShellAssignment[];
  /** The redirections of the enclosing compound commands, followed by the command's own. */
  redirects: ShellRedirect[];
  /** The `sh -c`, `su -c` or `sh <<EOF` command that runs this command. */
  parent: ShellCommand | undefined;
  /** The script that this command runs as a `parent`. */
  nestedScript: ShellScript | undefined;
  /** The text that offsets refer to: the script's `source`, unless the command is nested. */
  source: LocatedText;
  start: number;
  end: number;
  /** The 1-based line number in the outermost script. */
  line: number;
  location: SourceLocation;
}

export interface Shebang {
  /** The interpreter as written. */
  path: string;
  /** The interpreter's base name, resolved through `env`. */
  program: string;
  args: string[];
}

/** A parsed script. It contains the source text, so it must never be stored in evidence. */
export interface ShellScript {
  /** False for a syntax error, another language or a script over the size limit. `commands` is then empty. */
  isParsed: boolean;
  shebang: Shebang | undefined;
  /**
   * In source order. Commands in a substitution precede their enclosing command; those of a nested script follow it.
   */
  commands: ShellCommand[];
  /** The number of top-level statements. */
  statementCount: number;
  /** The text with CRLF converted to LF, and insertion offsets adjusted to match. */
  source: LocatedText;
  /** The lines that ended in CRLF. */
  crlfLines: number[];
  /** Returns the line number of `offset` in `source`. */
  getLineNumber(offset: number): number;
  tree: ParsedScript | undefined;
}

/** How a script is invoked. With `direct`, the shebang selects the interpreter. */
export type ScriptInvocation = 'direct' | 'shell' | 'sourced';
