import { type LocatedText, UNKNOWN_PLACEHOLDER } from '../../model/located-text.ts';
import { maskScriptExcerpt } from '../../model/secrets/excerpt.ts';
import type { UserDataFormatIssue } from '../../model/user-data.ts';
import { diagnoseMissingHeader, findFirstNonBlankLine } from './header.ts';
import type { UserScript } from './parsed.ts';
import { relocateText } from './tree.ts';

const PLAIN_SCRIPT = 'text/x-shellscript';
/** Each type has its own directory, and cloud-init runs the directories in this order. */
export const SCRIPT_TYPES = [
  ...['once', 'boot', 'instance'].map((frequency) => `${PLAIN_SCRIPT}-per-${frequency}`),
  PLAIN_SCRIPT,
];

/** Builds the path of a saved script. Scripts run in path order, not part order. `partNumber` is 1-based. */
export function buildSavedScriptPath(type: string, filename: string | undefined, partNumber: number): string {
  const name =
    filename && !filename.includes(UNKNOWN_PLACEHOLDER) ? filename : `part-${String(partNumber).padStart(3, '0')}`;
  return `${SCRIPT_TYPES.indexOf(type)}/${name.replaceAll('/', '_').replace(/[^\w.()-]/g, '')}`;
}

export const RUNCMD_PATH = buildSavedScriptPath(PLAIN_SCRIPT, 'runcmd', 0);

/** Returns the text that cloud-init writes to the script file for `part`. */
export function normalizeScriptText(part: LocatedText, kind: UserScript['kind']): LocatedText {
  const text = /^[^\n]*\r\n/.test(part.text) ? part.text.replaceAll('\r\n', '\n') : part.text;
  if (kind === 'script') return relocateText(part, 1, text);
  const body = text.replace(/^#cloud-boothook/, '');
  return relocateText(part, findFirstNonBlankLine(body), body.trimStart());
}

/**
 * Finds an issue that prevents `script` from starting. The kernel requires `#!` as the first two bytes, followed by a
 * path.
 */
export function findScriptStartIssue(script: LocatedText, kind: UserScript['kind']): UserDataFormatIssue | undefined {
  const { text, locateLine } = script;
  const location = locateLine(findFirstNonBlankLine(text));
  if (text.startsWith('\uFEFF'))
    return { code: 'user-data-encoding', encoding: 'utf-8-bom', location, isToleratedByAmazonLinux2: true };
  if (!text.trimStart().startsWith('#!')) {
    return {
      ...diagnoseMissingHeader(script),
      detectedFormat: 'script',
      isToleratedByAmazonLinux2: true,
      ...(kind === 'boothook' && { isBoothook: true }),
    };
  }
  if (!text.startsWith('#!'))
    return { code: 'user-data-indented-header', header: '#!', location, isToleratedByAmazonLinux2: true };
  if (/^#![ \t]*\S+\r/.test(text)) return { code: 'user-data-encoding', encoding: 'cr', location };
  // Scripts start in /, so `#!bin/bash` works.
  const hasInvalidInterpreter = /^#![ \t]*((ba)?sh|\/(bash|sh)(\/bin)?|\/bin\/(bash|sh)\/)[ \t]*\n/.test(text);
  return hasInvalidInterpreter
    ? { code: 'user-data-bad-interpreter', actual: maskScriptExcerpt(text), location }
    : undefined;
}
