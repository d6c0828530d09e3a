import type { SyntaxNode } from 'unbash';
import { UNKNOWN_PLACEHOLDER } from '../../../model/located-text.ts';
import type { ShellConstruct } from '../../../model/shell-dialect.ts';
import { memoizeByObject } from '../../../util/collections.ts';
import { parseUncheckedShellTree } from '../parse.ts';
import type { ShellCommand, ShellScript } from '../script.ts';
import { SHELLS } from '../wrappers.ts';

/** Parser messages that are safe to report: they quote only shell keywords and operators, never script content. */
const QUOTABLE_MESSAGE = /^(expected|unterminated) |^unexpected token '(\W+|then|else|elif|fi|do|done|esac|newline)'$/;
/** An unknown value at the start of a line may contain the keyword that appears to be missing, such as `fi`. */
const LEADING_PLACEHOLDER = new RegExp(`^[ \\t]*${UNKNOWN_PLACEHOLDER}`, 'm');

/** Finds the first syntax error that every shell rejects. */
export const findShellSyntaxError = memoizeByObject(
  (script: ShellScript): (ShellConstruct & { line: number }) | undefined => {
    const { isParsed, shebang, source } = script;
    if (isParsed || !SHELLS.has(shebang?.program ?? 'sh') || LEADING_PLACEHOLDER.test(source.text)) return undefined;
    const { errors = [], commands = [] } = parseUncheckedShellTree(source.text) ?? {};
    const [error] = errors.toSorted((left, right) => left.pos - right.pos);
    if (!error || errors.some(({ message }) => message.startsWith('maximum'))) return undefined;
    // The shell never parses text after `exit` or `exec`. Self-extracting installers store their payload there.
    const exitsBeforeError = commands.some(
      ({ command, end }) =>
        end < error.pos &&
        command.type === 'Command' &&
        (command.name?.value === 'exit' || (command.name?.value === 'exec' && command.args.length > 0)),
    );
    if (exitsBeforeError) return undefined;
    return {
      construct: `a syntax error${QUOTABLE_MESSAGE.test(error.message) ? ` (${error.message})` : ''}`,
      effect: 'syntax-error',
      consequence: 'the shell stops there with status 2',
      manualFix: 'Fix it here, or where the quote or block opens; `bash -n` checks a script without running it.',
      line: script.getLineNumber(Math.min(error.pos, source.text.trimEnd().length)),
    };
  },
);

/**
 * Detects a shebang with invalid arguments. Linux passes everything after the interpreter path as a single argument.
 */
export function findShebangIssue({ shebang, source }: ShellScript): ShellConstruct | undefined {
  if (!shebang || !SHELLS.has(shebang.program)) return undefined;
  const [line = ''] = source.text.split('\n', 1);
  const argument = line.slice(line.indexOf(shebang.path) + shebang.path.length).trim();
  const validArgument = shebang.path.endsWith('/env') ? /^(\S+|-[a-z]*S.*|--split.*)$/ : /^([-+]\S*)?$/;
  if (validArgument.test(argument) || argument.includes(UNKNOWN_PLACEHOLDER)) return undefined;
  return {
    construct: 'extra arguments on its #! line',
    effect: 'stops',
    consequence: `Linux passes everything after the path as one argument, so ${shebang.program} does not run the script`,
    manualFix: `End the line after ${shebang.program}, and pass any options to \`set\` on the next line.`,
  };
}

/** Detects a here-document that is unterminated because its closing delimiter has surrounding whitespace. */
export function findUnterminatedHeredoc(node: SyntaxNode): ShellConstruct | undefined {
  if (node.type !== 'HereDoc' || node.closing) return undefined;
  if (!node.body.text.split('\n').some((line) => line.trim() === node.delimiter?.value)) return undefined;
  return {
    construct: 'an unterminated here-document',
    effect: 'misbehaves',
    consequence:
      'its closing delimiter has whitespace around it, so that line and all later lines are read as text and not run',
    manualFix: 'Put the closing delimiter alone on its line, without indentation. In a shell, <<- strips only tabs.',
  };
}

/**
 * Detects a shell builtin run through sudo, which runs only executables. The Red Hat family ships a `cd` executable
 * that has no effect.
 */
export function findBuiltinUnderSudo({ name = '', wrappers, parent }: ShellCommand): ShellConstruct | undefined {
  const sudo = wrappers.at(-1);
  if (parent || sudo?.name !== 'sudo' || !/^(source|\.|export|cd)$/.test(name)) return undefined;
  if (sudo.options.some(({ partialValue }) => /^-[A-Za-z]*[is]|^--(login|shell)/.test(partialValue))) return undefined;
  return {
    construct: `sudo before the shell builtin ${name}`,
    effect: name === 'cd' ? 'misbehaves' : 'fails',
    consequence: 'sudo cannot run a builtin, so it has no effect on the following commands',
    manualFix: "Remove sudo, or wrap the whole sequence in sudo bash -c '…'.",
  };
}
