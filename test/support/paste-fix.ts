import { expect } from 'vitest';

/** Applies the Terraform snippet `fix` to the configuration `text`, following the instructions in its comments. */
export function pasteFix(text: string, fix: string) {
  return fix.split(/^(?=# )/m).reduce((result, part) => {
    const [heading, ...lines] = part.split('\n');
    const [, type, name] = /^# (?:Add to|Set in) (\w+)\.(\w+) \(/.exec(heading!) ?? [];
    if (!type) return `${result}\n${part}\n`;
    const blockHeader = `resource "${type}" "${name}" {\n`;
    expect(result).toContain(blockHeader);
    const start = result.indexOf(blockHeader) + blockHeader.length;
    const [, argument] = /^(\w+) = /.exec(lines[0]!) ?? [];
    // Matches an existing assignment of the argument before the block's closing brace.
    const existingArgumentPattern = new RegExp(`^((?:(?!\\}).*\\n)*?) *${argument} +=.*\\n`);
    return `${result.slice(0, start)}${lines.join('\n')}\n${result.slice(start).replace(existingArgumentPattern, '$1')}`;
  }, text);
}
