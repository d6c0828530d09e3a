import { readFileSync } from 'node:fs';

const CODE_BLOCK_PATTERN = /^ *```(\w*)\n(.*?)^ *```$/gms;

export const listCodeBlocks = (markdown: string) =>
  [...markdown.matchAll(CODE_BLOCK_PATTERN)].map(([, language, text]) => ({ language: language!, text: text! }));

export const stripCodeBlocks = (markdown: string) => markdown.replace(CODE_BLOCK_PATTERN, '');

/** Returns the section of the file `pagePath` under the second-level `heading`. */
export function readSection(pagePath: string, heading: string) {
  const section = readFileSync(pagePath, 'utf8')
    .split(/^## /m)
    .find((sectionText) => sectionText.startsWith(`${heading}\n`));
  if (!section) throw new Error(`${pagePath} has no section "${heading}".`);
  return section;
}
