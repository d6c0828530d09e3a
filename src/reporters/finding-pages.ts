import { existsSync, readdirSync, readFileSync } from 'node:fs';

// Relative to the bundle in dist/.
const PAGES_DIRECTORY = new URL('../docs/findings/', import.meta.url);

export function listFindingCodes(): string[] {
  return readdirSync(PAGES_DIRECTORY)
    .map((file) => file.replace(/\.md$/, ''))
    .sort();
}

export function readFindingPage(code: string): string | undefined {
  if (!/^[a-z\d-]+$/.test(code)) return undefined;
  const page = new URL(`${code}.md`, PAGES_DIRECTORY);
  return existsSync(page) ? readFileSync(page, 'utf8') : undefined;
}
