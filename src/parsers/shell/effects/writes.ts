import { UNKNOWN_PLACEHOLDER } from '../../../model/located-text.ts';
import type { ShellRedirect } from '../script.ts';
import { findHeredoc } from '../words.ts';
import type { CommandStep } from './steps.ts';

export interface FileWrite {
  /** In both `path` and `text`, each non-literal segment is a placeholder. */
  path: string;
  text: string;
  isAppend: boolean;
}

/** Supports only `%s` and `%d`. A format with one conversion is repeated for each value. */
function formatPrintfOutput([format = '', ...values]: string[]): string {
  const parts = format.split(/%[sd]/);
  if (parts.length === 2 && format.length < 200) return values.map((value) => parts.join(value)).join('');
  return parts.map((part, index) => part + (values[index] ?? '')).join('');
}

function findHeredocText({ command, expandWord }: CommandStep): string | undefined {
  const heredoc = findHeredoc(command.redirects);
  return heredoc && expandWord(heredoc);
}

/** Returns the stdout of a step whose stdin is `input`, or a placeholder if it is unknown. */
function resolveStepOutput({ name, args, operands, command }: CommandStep, input: string): string {
  if (name === 'echo')
    return args
      .filter((arg) => !/^-[neE]+$/.test(arg))
      .join(' ')
      .replaceAll('\\n', '\n');
  if (name === 'printf') return formatPrintfOutput(operands).replaceAll('\\n', '\n');
  if (name === '' || name === ':' || name === 'true') return command.program && !name ? UNKNOWN_PLACEHOLDER : '';
  return name === 'tee' || (name === 'cat' && operands.length === 0) ? input : UNKNOWN_PLACEHOLDER;
}

/**
 * Returns the stdin of a step, from a here-document or the preceding pipeline step, or a placeholder if it is unknown.
 */
export function resolveStepInput(step: CommandStep): string {
  const { pipedFrom } = step;
  const heredocText = findHeredocText(step);
  if (heredocText !== undefined || !pipedFrom) return heredocText ?? UNKNOWN_PLACEHOLDER;
  return resolveStepOutput(pipedFrom, findHeredocText(pipedFrom) ?? UNKNOWN_PLACEHOLDER);
}

/** Lists the files that `step` writes through a redirection or tee. */
export function listFileWrites(step: CommandStep): FileWrite[] {
  const { name, args, operands, command } = step;
  const redirects = command.redirects.filter(({ operator }) => operator.startsWith('>'));
  // The commands of a redirected group write to the same file in sequence, so each one appends.
  const isGroupRedirect = ({ target }: ShellRedirect): boolean => target !== undefined && target.start >= command.end;
  const isTeeAppend = args.includes('-a') || args.includes('--append');
  const targets = [
    ...redirects.map((redirect) => ({
      path: redirect.target ? step.expandWord(redirect.target) : UNKNOWN_PLACEHOLDER,
      isAppend: redirect.operator === '>>' || isGroupRedirect(redirect),
    })),
    ...(name === 'tee' ? operands.map((path) => ({ path, isAppend: isTeeAppend })) : []),
  ];
  if (targets.length === 0) return [];
  const text = resolveStepOutput(step, resolveStepInput(step));
  return targets.map((target) => ({ ...target, text }));
}

/** Lists every argument and redirection target of a step, since any of them may be a path. */
export function listReferencedPaths({ args, command }: CommandStep): string[] {
  return [...args, ...command.redirects.map(({ target }) => target?.partialValue ?? '')];
}
