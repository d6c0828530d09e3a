import type * as Syntax from 'unbash';
import { UNKNOWN_PLACEHOLDER } from '../../model/located-text.ts';
import type { Quoting, ShellAssignment, ShellRedirect, ShellWord, WordSegment } from './script.ts';

type Span = { pos: number; end: number };

function createTextSegment(span: Span, value: string, quoting: Quoting): WordSegment {
  return { kind: 'text', quoting, start: span.pos, end: span.end, value };
}

function toSegments(part: Syntax.WordPart, quoting: Quoting): WordSegment[] {
  const position = { quoting, start: part.pos, end: part.end };
  switch (part.type) {
    case 'Literal':
    case 'Glob':
      return [createTextSegment(part, part.value, quoting)];
    case 'ExtendedGlob':
    case 'BraceExpansion':
      return (
        part.parts?.flatMap((innerPart) => toSegments(innerPart, quoting)) ?? [
          createTextSegment(part, part.text, quoting),
        ]
      );
    case 'SingleQuoted':
    case 'AnsiCQuoted':
      return [createTextSegment(part, part.value, 'single')];
    case 'DoubleQuoted':
    case 'LocaleString':
      if (part.parts.length === 0) return [createTextSegment(part, '', 'double')];
      return part.parts.flatMap((innerPart) => toSegments(innerPart, 'double'));
    case 'SimpleExpansion':
      return [{ kind: 'variable', value: part.text.slice(1), ...position }];
    case 'ParameterExpansion':
      return [{ kind: 'variable', value: part.parameter, hasDefault: part.operation?.type === 'Default', ...position }];
    case 'CommandExpansion':
    case 'ProcessSubstitution':
      return [{ kind: 'substitution', value: '', ...position }];
    case 'ArithmeticExpansion':
      return [{ kind: 'arithmetic', value: '', ...position }];
  }
}

function buildWord(span: Span & { text: string }, segments: WordSegment[]): ShellWord {
  const partialValue = segments
    .map((segment) => (segment.kind === 'text' ? segment.value : UNKNOWN_PLACEHOLDER))
    .join('');
  const value = partialValue.includes(UNKNOWN_PLACEHOLDER) ? undefined : partialValue;
  return { text: span.text, value, partialValue, segments, start: span.pos, end: span.end };
}

export function toShellWord(node: Syntax.CommandArgument): ShellWord {
  if (node.type === 'Word') {
    const segments = node.parts?.flatMap((part) => toSegments(part, 'none'));
    return buildWord(node, segments ?? [createTextSegment(node, node.value, 'none')]);
  }
  const name = createTextSegment({ pos: node.pos, end: node.value.pos }, `${node.name}=`, 'none');
  const values = node.value.type === 'Word' ? [node.value] : node.value.elements;
  return buildWord(node, [name, ...values.flatMap((value) => toShellWord(value).segments)]);
}

function toHeredocWord({ body, delimiter }: Syntax.HereDoc): ShellWord {
  if (delimiter?.quoted) return buildWord(body, [createTextSegment(body, body.text, 'single')]);
  const segments = body.parts?.flatMap((part) => toSegments(part, 'heredoc'));
  // The parser returns no parts for a body without expansions, but its escapes must still be processed.
  return buildWord(body, segments ?? [createTextSegment(body, body.text.replace(/\\([\\$`])/g, '$1'), 'heredoc')]);
}

export function toShellRedirect(node: Syntax.Redirection): ShellRedirect {
  return {
    operator: node.operator,
    descriptor: node.descriptor?.type === 'FileDescriptor' ? node.descriptor.value : undefined,
    target: node.type === 'HereDoc' ? toHeredocWord(node) : node.target && toShellWord(node.target),
  };
}

/** Parses a `NAME=value` operand of `export`, `env` or `sudo`. */
export function parseShellAssignment(word: ShellWord): ShellAssignment | undefined {
  const [prefix, name] = /^([A-Za-z_]\w*)=/.exec(word.partialValue) ?? [];
  if (!prefix || !name || name.includes(UNKNOWN_PLACEHOLDER)) return undefined;
  let remainingLength = prefix.length;
  const segments = word.segments.flatMap((segment) => {
    if (remainingLength === 0) return [segment];
    const removedLength = Math.min(remainingLength, segment.value.length);
    remainingLength -= removedLength;
    return removedLength === segment.value.length
      ? []
      : [{ ...segment, start: segment.start + removedLength, value: segment.value.slice(removedLength) }];
  });
  const valueOffset = word.text.indexOf('=') + 1;
  return {
    name,
    value: buildWord({ pos: word.start + valueOffset, end: word.end, text: word.text.slice(valueOffset) }, segments),
  };
}

/** Returns the base name of the program in `word`, or `undefined` if it is not literal. */
export function getProgramName(word: ShellWord | undefined): string | undefined {
  const name = word?.partialValue.slice(word.partialValue.lastIndexOf('/') + 1);
  return name && !name.includes(UNKNOWN_PLACEHOLDER) ? name : undefined;
}

/** Returns the here-document or here-string in `redirects` that provides stdin. */
export function findHeredoc(redirects: ShellRedirect[]): ShellWord | undefined {
  return redirects.findLast(({ operator }) => operator.startsWith('<<'))?.target;
}
