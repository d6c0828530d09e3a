import { createLocatedText } from '../../src/model/located-text.ts';
import { loadShellParser, parseShell } from '../../src/parsers/shell/index.ts';

await loadShellParser();

export function parseTestScript(text: string) {
  return parseShell(createLocatedText(text, 'setup.sh'));
}
