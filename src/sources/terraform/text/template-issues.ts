import type { SourceLocation } from '../../../model/network.ts';
import { listExpressionReferences } from '../../../parsers/hcl/eval/references.ts';
import type { HclExpression, TemplatePart } from '../../../parsers/hcl/syntax/ast.ts';
import { splitLinesKeepingEnds } from '../../../util/text.ts';

interface VariableUse {
  name: string;
  line: number;
}

/**
 * Matches unescaped shell expansions such as `${NAME:-x}`, `${#NAME}`, `${NAME[@]}` and `${NAME%%.*}`. None is a valid
 * HCL expression.
 */
const SHELL_EXPANSION = /(?<!\$)\$\{(?:#(\w+)|(\w+)(?::|##?|%%|%[.*/}]|\^|,|\[@\]|\/\/)|([@*?]))/;

function collectVariableUses(
  parts: TemplatePart[],
  boundNames: (string | undefined)[],
  startLine: number,
): VariableUse[] {
  let line = startLine;
  return parts.flatMap((part) => {
    if (part.kind === 'text') {
      line = part.line + part.text.split('\n').length - 1;
      return [];
    }
    if (part.kind === 'interpolation') line = part.line;
    const expression =
      part.kind === 'interpolation' ? part.expression : part.kind === 'if' ? part.condition : part.collection;
    const uses = listExpressionReferences(expression).flatMap(([name = '']) =>
      boundNames.includes(name) ? [] : [{ name, line }],
    );
    if (part.kind === 'if')
      return uses.concat(collectVariableUses(part.whenTrue.concat(part.whenFalse), boundNames, line));
    return part.kind === 'for'
      ? uses.concat(collectVariableUses(part.body, [...boundNames, part.keyName, part.valueName], line))
      : uses;
  });
}

/** Lists the variables that `template` references in any branch, with their line numbers. */
export function listTemplateVariables(template: HclExpression): VariableUse[] {
  if (template.kind === 'template') return collectVariableUses(template.parts, [], 1);
  return listExpressionReferences(template).map(([name = '']) => ({ name, line: 1 }));
}

/** Finds the first shell expansion in `text`, which explains why the template does not parse. */
export function findShellExpansion(
  text: string,
  locate: (line: number) => SourceLocation,
): { name: string; location: SourceLocation } | undefined {
  for (const [index, line] of splitLinesKeepingEnds(text).entries()) {
    const match = SHELL_EXPANSION.exec(line);
    if (match) return { name: match[1] ?? match[2] ?? match[3] ?? '', location: locate(index + 1) };
  }
  return undefined;
}
