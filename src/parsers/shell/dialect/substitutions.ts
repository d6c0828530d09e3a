import type { SyntaxNode } from 'unbash';
import { UNKNOWN_PLACEHOLDER } from '../../../model/located-text.ts';
import type { DialectIssue, ShellConstruct } from '../../../model/shell-dialect.ts';
import { canSetAnyVariable, listCommandWords } from '../command.ts';
import type { ShellScript, WordSegment } from '../script.ts';

/** Matches the start of an expression: enough to locate it, without including any quoted value. */
const REFERENCE_PREFIX = /^\$\{\s*[\w.[\]*-]{0,80}/;

function isMalformed(node: SyntaxNode): node is SyntaxNode & { text: string } {
  if (node.type === 'ParameterExpansion') {
    // Bash has an undocumented `${name~}`, which swaps case.
    return node.parameter === '' || (node.operation?.type === 'Unknown' && !node.operation.operator.startsWith('~'));
  }
  // Bash 5.3 accepts `${ command; }`, but requires the semicolon.
  return (
    node.type === 'CommandExpansion' &&
    /^\$\{\s/.test(node.text) &&
    !/[;\n&]$/.test(node.text.slice(0, -1).replace(/ {1,80}$/, ''))
  );
}

/** Returns an abbreviated form of an expansion that no shell accepts, such as Terraform's `${var.name}`. */
export function findBadSubstitution(node: SyntaxNode): string | undefined {
  if (!isMalformed(node) || node.text.includes(UNKNOWN_PLACEHOLDER)) return undefined;
  const prefix = REFERENCE_PREFIX.exec(node.text)?.[0] ?? '';
  return node.text.slice(prefix.length).trim() === '}' ? `${prefix}}` : `${prefix}…}`;
}

/** Detects Terraform template syntax that is also valid shell syntax, with a different meaning. */
export function findTemplateSyntax(node: SyntaxNode, text: string): ShellConstruct | undefined {
  if (
    node.type === 'SimpleExpansion' &&
    node.text === '$$' &&
    /^\{[A-Za-z_]/.test(text.slice(node.end, node.end + 2))
  ) {
    const consequence = 'outside a template, $$ is not an escape, and the shell expands it to its process ID';
    return { construct: '$${…}', effect: 'misbehaves', consequence };
  }
  if (node.type !== 'Command' || !node.name?.text.startsWith('%{')) return undefined;
  return { construct: '%{…}', effect: 'fails', consequence: 'outside a template, the shell runs it as a command' };
}

const TEMPLATE_FILE = /\.(tftpl|tpl|tmpl)(\.sh)?$/;
const ASSIGNED_NAME = /\b\w+(?=\+?=| in\b)|\b(?<=\b(read|local|declare|getopts) .{0,80})\b\w+/g;

/**
 * Checks for a plain `${name}`. Uppercase names and proxy variables are excluded: they may come from the environment.
 */
function isLikelyTemplateVariable({ kind, value, start, end }: WordSegment): boolean {
  const isPlain = kind === 'variable' && end - start === value.length + '${}'.length;
  return isPlain && /^[a-z]/.test(value) && !value.endsWith('_proxy');
}

/**
 * Finds the first `${name}` that an unrendered script never assigns. Applies only to files with a template extension.
 */
export function findUnrenderedVariable({ commands, source }: ShellScript): DialectIssue[] {
  if (!TEMPLATE_FILE.test(source.locateLine(source.text.split('\n').length - 1).file)) return [];
  if (commands.some(canSetAnyVariable)) return [];
  const assignedNames = new Set(source.text.replace(/#.*|\$\{?\w+/g, '').match(ASSIGNED_NAME));
  for (const command of commands) {
    const segments = listCommandWords(command).flatMap((word) => word.segments);
    const unsetVariable = segments.find(
      (segment) => isLikelyTemplateVariable(segment) && !assignedNames.has(segment.value),
    );
    if (!unsetVariable) continue;
    const { line, location } = command;
    const construct = `\${${unsetVariable.value}}`;
    const consequence = 'the script never sets it, so it expands to an empty string';
    return [
      {
        kind: 'template',
        construct,
        effect: 'misbehaves',
        consequence,
        isCertain: true,
        isFatal: false,
        line,
        location,
      },
    ];
  }
  return [];
}
