/** Matches `text` against a `pattern` with `*` and `?`. Only the last `*` is ever retried. */
export function matchWildcard(pattern: string, text: string): boolean {
  let [patternIndex, textIndex, starIndex, retryIndex] = [0, 0, -1, 0];
  while (textIndex < text.length) {
    if (pattern[patternIndex] === '*') [starIndex, retryIndex] = [patternIndex++, textIndex];
    else if (pattern[patternIndex] === '?' || pattern[patternIndex] === text[textIndex])
      [patternIndex, textIndex] = [patternIndex + 1, textIndex + 1];
    else if (starIndex < 0) return false;
    else [patternIndex, textIndex] = [starIndex + 1, ++retryIndex];
  }
  return /^\**$/.test(pattern.slice(patternIndex));
}

/** Checks whether `isMatch` accepts one of `patterns` and none that `!` negates, as OpenSSH does. */
export function matchPatternList(patterns: string[], isMatch: (pattern: string) => boolean): boolean {
  const matchingPatterns = patterns.filter((pattern) => isMatch(pattern.replace(/^!/, '')));
  return matchingPatterns.length > 0 && !matchingPatterns.some((pattern) => pattern.startsWith('!'));
}
