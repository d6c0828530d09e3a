import type { YamlCause } from '../../model/user-data.ts';
import { parseYamlSyntax } from './yaml-syntax.ts';

/** The number of lines around the parser error that are searched for its cause. */
const SEARCH_RADIUS = 12;
const COMMENTED_KEY = /^( *)#+ ?([a-z][\w-]*):\s*$/;
const PUBLIC_KEY = /\b(ssh-(rsa|ed25519|dss)|ecdsa-sha2-\S+)|-----BEGIN/;
const KEY_REMAINDER = /^\s*[\w+/=]{16,}( \S+)?\s*$/;

export interface YamlDiagnosis {
  cause: YamlCause;
  line: number;
  key?: string;
  /** The text with the mistake corrected and line numbers unchanged. */
  repairedText?: string;
}

function listNearbyLineIndexes(lines: string[], errorLine: number): number[] {
  return [...lines.keys()]
    .filter((index) => Math.abs(index + 1 - errorLine) <= SEARCH_RADIUS)
    .sort((left, right) => Math.abs(left + 1 - errorLine) - Math.abs(right + 1 - errorLine));
}

/** Checks whether `repairedText` parses past `errorLine`. A cause is reported only if correcting it has that effect. */
function isEffectiveRepair(repairedText: string, errorLine: number): boolean {
  const { error } = parseYamlSyntax(repairedText);
  return !error || error.line > errorLine + 1;
}

function findOrphanedList(lines: string[], errorLine: number): YamlDiagnosis | undefined {
  for (const index of listNearbyLineIndexes(lines, errorLine)) {
    const [, indent, key] = COMMENTED_KEY.exec(lines[index] ?? '') ?? [];
    if (!key) continue;
    const repairedText = lines.with(index, `${indent}${key}:`).join('\n');
    if (isEffectiveRepair(repairedText, Math.max(errorLine, index)))
      return { cause: 'orphaned-list', line: index + 1, key, repairedText };
  }
  return undefined;
}

function findWrappedKey(lines: string[], errorLine: number): YamlDiagnosis | undefined {
  for (const index of listNearbyLineIndexes(lines, errorLine)) {
    if (!PUBLIC_KEY.test(lines[index] ?? '')) continue;
    let end = index + 1;
    while (KEY_REMAINDER.test(lines[end] ?? '') || lines[end]?.startsWith('-----END')) end++;
    if (end === index + 1 || errorLine > end + 1 || errorLine <= index) continue;
    return { cause: 'wrapped-key', line: index + 1, repairedText: [...lines].fill('', index + 1, end).join('\n') };
  }
  return undefined;
}

function classifyErrorLine(line: string): YamlCause {
  const value = line.replace(/^\s*(- +)*([\w-]+: +)?/, '');
  if (/^["']/.test(value)) return 'quote';
  if (/^[[{*&!|>%@`]/.test(value)) return 'indicator';
  if (/:( |$)/.test(value) && value !== line.trimStart() && !/^[\w-]+:$/.test(value)) return 'colon';
  return 'indentation';
}

/** Finds the likely cause of the YAML error at `errorLine`, which is often on a different line. */
export function diagnoseYamlError(text: string, errorLine: number, knownCause: YamlCause | undefined): YamlDiagnosis {
  const lines = text.split('\n');
  if (knownCause === 'tab') return { cause: knownCause, line: errorLine, repairedText: text.replaceAll('\t', '  ') };
  if (knownCause) return { cause: knownCause, line: errorLine };
  return (
    findOrphanedList(lines, errorLine) ??
    findWrappedKey(lines, errorLine) ?? { cause: classifyErrorLine(lines[errorLine - 1] ?? ''), line: errorLine }
  );
}
