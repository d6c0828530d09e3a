/**
 * Splits `text` as Python's `shlex.split` does. Returns `undefined` for an unclosed quote or a final backslash.
 * The `shlex` package differs: it has no comments, and it interprets `$'…'`.
 */
export function splitWords(text: string, { hasComments = false } = {}): string[] | undefined {
  const words: string[] = [];
  let word: string | undefined;
  let quote: string | undefined;
  for (let index = 0; index < text.length; index++) {
    const character = text.charAt(index);
    if (character === quote) quote = undefined;
    else if (character === '\\' && quote !== "'") {
      const escaped = text[++index];
      if (escaped === undefined) return undefined;
      word = (word ?? '') + (quote && escaped !== quote && escaped !== '\\' ? `\\${escaped}` : escaped);
    } else if (quote) word += character;
    else if (character === '#' && hasComments) break;
    else if (character === '"' || character === "'") {
      quote = character;
      word ??= '';
    } else if (!' \t\r\n'.includes(character)) word = (word ?? '') + character;
    else if (word !== undefined) {
      words.push(word);
      word = undefined;
    }
  }
  if (word !== undefined) words.push(word);
  return quote ? undefined : words;
}

/** Removes one pair of matching quotes around `text`. */
export function unquote(text: string): string {
  return text.length > 1 && /^["']/.test(text) && text.at(-1) === text[0] && text.at(-2) !== '\\'
    ? text.slice(1, -1)
    : text;
}

/** Parses `a=1 b='x y' c={{ d }}` as Ansible's `parse_kv` does. Returns `undefined` for an unbalanced quote or brace. */
export function parseKeyValuePairs(text: string): Map<string, string> | undefined {
  const words = [''];
  let quote: string | undefined;
  let braceDepth = 0;
  for (const [token] of text.matchAll(/\\.|\{[{%]|[}%]\}|./gs)) {
    if (token === quote) quote = undefined;
    else if (token === '"' || token === "'") quote ??= token;
    else if (token === '{{' || token === '{%') braceDepth++;
    else if (token === '}}' || token === '%}') braceDepth = Math.max(0, braceDepth - 1);
    if (!quote && braceDepth === 0 && (token === ' ' || token === '\n')) words.push('');
    else words[words.length - 1] += /^\\["'\\]$/.test(token) ? token.charAt(1) : token;
  }
  if (quote || braceDepth > 0) return undefined;
  const pairs = new Map<string, string>();
  for (const word of words) {
    const index = word.indexOf('=', 1);
    if (index > 0) pairs.set(word.slice(0, index).trim(), unquote(word.slice(index + 1).trim()));
  }
  return pairs;
}
