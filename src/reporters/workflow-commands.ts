/**
 * Matches the first character of a CI workflow command. GitHub's runner executes `::name::` at the start of a line,
 * after any indent, and `##[name]` anywhere; Azure's executes `##vso[name]`. Does not match `::/0` or the shell's
 * `${x##[a-z]}`.
 */
const COMMAND_START = /:(?=:[^\s/\d])(?<=^[^\S\n]*:)(?=:.*::)|#(?=#(?:vso)?\[[\p{L}-]{4})/gimu;

/** Escapes the first character of each workflow command in `text`. `encode` receives its hexadecimal character code. */
export function escapeWorkflowCommands(text: string, encode: (hex: string) => string = (hex) => `\\x${hex}`): string {
  return text.replace(COMMAND_START, (character) => encode(character.charCodeAt(0).toString(16)));
}
