import type * as Syntax from 'unbash';
import { UNKNOWN_PLACEHOLDER } from '../../../model/located-text.ts';
import type { ShellConstruct } from '../../../model/shell-dialect.ts';
import { isStdoutToFile } from '../command.ts';
import { getShellParser } from '../library.ts';
import type { ShellCommand } from '../script.ts';

function createSyntaxError(construct: string, message: string): ShellConstruct {
  return { construct, effect: 'syntax-error', consequence: `dash stops with "Syntax error: ${message}"` };
}

function createNotFoundError(construct: string): ShellConstruct {
  return { construct, effect: 'fails', consequence: `dash says "${construct}: not found"` };
}

function createMisbehavior(construct: string, consequence: string): ShellConstruct {
  return { construct, effect: 'misbehaves', consequence };
}

const UNEXPECTED_PARENTHESIS = '"(" unexpected';
const BASH_OPERATIONS = new Map([
  ['Replace', '/old/new'],
  ['Slice', ':offset'],
  ['CaseModification', '^^'],
  ['Transform', '@Q'],
]);

function findExpansionBashism({ operation, index, prefix }: Syntax.ParameterExpansionPart): ShellConstruct | undefined {
  const suffix = index ? '[index]' : BASH_OPERATIONS.get(operation?.type ?? '');
  if (!suffix && prefix !== '!') return undefined;
  const construct = suffix ? `\${name${suffix}}` : `\${!name}`;
  return { construct, effect: 'stops', consequence: 'dash stops with "Bad substitution"' };
}

function findRedirectBashism({ operator, target, descriptor }: Syntax.Redirect): ShellConstruct | undefined {
  if (operator.startsWith('&>')) {
    return createMisbehavior(operator, 'dash runs the command in the background and treats it as successful');
  }
  const isFileTarget = operator === '>&' && !descriptor && target && !target.parts && /[^\d-]/.test(target.value);
  if (!isFileTarget || target.value.includes(UNKNOWN_PLACEHOLDER)) return undefined;
  return { construct: '>& file', effect: 'stops', consequence: 'dash stops with "Syntax error: Bad fd number"' };
}

function hasTestGroup(node: Syntax.SyntaxNode): boolean {
  let isFound = node.type === 'TestGroup' || (node.type === 'Word' && /^[^'"$`\\]*\(/.test(node.text));
  if (node.type.startsWith('Test')) {
    getShellParser().forEachChild(node, (child) => {
      isFound ||= hasTestGroup(child);
    });
  }
  return isFound;
}

/** Detects bash syntax in `node` that dash does not support. The offsets of `node` refer to `text`. */
export function findSyntaxBashism(node: Syntax.SyntaxNode, text: string): ShellConstruct | undefined {
  switch (node.type) {
    case 'HereString':
      return createSyntaxError('<<<', 'redirection unexpected');
    case 'ArrayValue':
      return createSyntaxError('name=(…)', UNEXPECTED_PARENTHESIS);
    case 'ProcessSubstitution':
      return createSyntaxError(`${node.operator}(…)`, UNEXPECTED_PARENTHESIS);
    case 'ArithmeticFor':
      return createSyntaxError('for ((…))', 'Bad for loop variable');
    case 'Select':
      return createSyntaxError('select', '"do" unexpected');
    case 'Pipeline':
      return node.operators.includes('|&') ? createSyntaxError('|&', '"&" unexpected') : undefined;
    case 'CaseItem':
      return node.terminator?.endsWith('&') ? createSyntaxError(node.terminator, '"&" unexpected') : undefined;
    case 'Function':
      if (node.name.pos > node.pos) {
        return createSyntaxError(
          'function',
          /^\s*\(/.test(text.slice(node.name.end, node.body.pos)) ? UNEXPECTED_PARENTHESIS : '"}" unexpected',
        );
      }
      return /[-.:]/.test(node.name.value)
        ? createSyntaxError('a function name with "-", "." or ":"', 'Bad function name')
        : undefined;
    case 'TestCommand':
      return hasTestGroup(node) ? createSyntaxError('[[ ( … ) ]]', UNEXPECTED_PARENTHESIS) : createNotFoundError('[[');
    case 'ArithmeticCommand':
      return createMisbehavior('((…))', 'dash runs the expression as a command');
    case 'Assignment':
      if (node.value.type === 'ArrayValue' || !(node.append || node.index)) return undefined;
      return {
        ...createNotFoundError(node.append ? 'name+=…' : 'name[index]=…'),
        consequence: 'dash looks for a command of that name',
      };
    case 'ParameterExpansion':
      return node.text.includes(UNKNOWN_PLACEHOLDER) ? undefined : findExpansionBashism(node);
    case 'Redirect':
      return findRedirectBashism(node);
    case 'BraceExpansion':
      return createMisbehavior('{a,b}', 'dash does not expand the braces');
    case 'AnsiCQuoted':
      return { ...createMisbehavior("$'…'", 'dash keeps the $ and the backslashes'), isVersionDependent: true };
    default:
      return undefined;
  }
}

const BASH_BUILTINS = new Set('source declare typeset let shopt pushd popd mapfile readarray disown'.split(' '));

/** Detects a builtin that dash does not have, or a bash-only usage of one that it has. */
export function findCommandBashism(command: ShellCommand): ShellConstruct | undefined {
  const { words, redirects, pipeline, isInSubshell, parent, isConditional } = command;
  const [name = '', ...args] = words.map((word) => word.partialValue);
  if (BASH_BUILTINS.has(name)) return createNotFoundError(name);
  const flags = args[0]?.startsWith('-') ? args[0] : '';
  // As in `(set -o pipefail) 2>/dev/null && set -o pipefail`.
  const isFeatureTest = isConditional || (isInSubshell && !parent);
  if (name === 'set' && flags !== '--' && args.includes('pipefail') && !isFeatureTest) {
    const consequence = 'dash stops with "Illegal option -o pipefail", except in its newest versions';
    return { construct: 'set -o pipefail', effect: 'stops', consequence, isVersionDependent: true };
  }
  if ((name === '[' || name === 'test') && args[1] === '==') {
    return {
      construct: '[ a == b ]',
      effect: 'fails',
      consequence: 'dash says "unexpected operator", and the test is false',
    };
  }
  if (name === 'trap' && !flags && args.slice(1).includes('ERR')) {
    return { construct: 'trap … ERR', effect: 'fails', consequence: 'dash says "bad trap"' };
  }
  if (name === 'read' && /^-r?[asn]/.test(flags)) {
    return { construct: `read ${flags.slice(0, 3)}`, effect: 'fails', consequence: 'dash says "Illegal option"' };
  }
  // A literal "-e" is harmless when the output only goes to the terminal.
  const isOutputCaptured = (pipeline && pipeline.index < pipeline.length - 1) || redirects.some(isStdoutToFile);
  if (name === 'echo' && flags === '-e' && isOutputCaptured)
    return createMisbehavior('echo -e', 'dash writes "-e" into the output');
  return undefined;
}
