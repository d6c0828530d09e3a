export type { ConstructEffect, DialectIssue, ShellDialect } from '../../model/shell-dialect.ts';
export {
  findExecutedPath,
  findInputFile,
  formatCommandLine,
  isStdoutToFile,
  listCommandWords,
  replacesSystemShell,
} from './command.ts';
export { findDialectIssues, resolveScriptShell } from './dialect/index.ts';
export { determinesExitStatus } from './exit-status.ts';
export { loadShellParser } from './library.ts';
export { MAX_SCRIPT_LENGTH, parseShell } from './parse.ts';
export type * from './script.ts';
export { findHeredoc, parseShellAssignment } from './words.ts';
export { listShellOperands, SHELLS } from './wrappers.ts';
