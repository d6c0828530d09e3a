import type { ShellCommand, ShellRedirect, ShellWord } from './script.ts';
import { listShellOperands, SHELLS } from './wrappers.ts';

/** Lists every word that the shell expands for a command, including assignment values and redirection targets. */
export function listCommandWords({ words, assignments, redirects }: ShellCommand): ShellWord[] {
  const otherWords = [...assignments.map(({ value }) => value), ...redirects.map(({ target }) => target)];
  return [...words, ...otherWords.filter((word) => word !== undefined)];
}

/** Formats the program name and its arguments, with a placeholder for each non-literal segment. */
export function formatCommandLine({ name, args }: ShellCommand): string {
  return [name, ...args.map(({ partialValue }) => partialValue)].join(' ');
}

/** Returns the file that is redirected to the command's stdin. */
export function findInputFile({ redirects }: ShellCommand): ShellWord | undefined {
  return redirects.findLast(({ operator }) => operator === '<')?.target;
}

/** Checks whether a redirection sends stdout to a file rather than a device. */
export function isStdoutToFile({ operator, descriptor = 1, target }: ShellRedirect): boolean {
  return /^>>?$/.test(operator) && descriptor === 1 && !target?.partialValue.startsWith('/dev/');
}

/** Checks whether the command evaluates other code in the current shell, which can set any variable. */
export function canSetAnyVariable({ name }: ShellCommand): boolean {
  return name === 'source' || name === '.' || name === 'eval';
}

/** Returns the path of the program that a command runs, or of the script that it passes to a shell. */
export function findExecutedPath({ name = '', program, args, nestedScript }: ShellCommand): string | undefined {
  if (nestedScript) return undefined;
  return SHELLS.has(name) ? listShellOperands(args)[0]?.value : program?.value;
}

/** Checks whether the command replaces /bin/sh, which is done only to select bash instead of dash. */
export function replacesSystemShell({ name = '', args }: ShellCommand): boolean {
  const values = args.map(({ partialValue }) => partialValue);
  if (name === 'dpkg-reconfigure') return values.includes('dash');
  const target = name === 'update-alternatives' ? values[1] : /^(ln|mv|cp)$/.test(name) && values.at(-1);
  return target === '/bin/sh' || target === '/usr/bin/sh';
}
