import type { NestedOutput, WrapperReader } from './failure-collector.ts';

const UNIT_PREFIX = /(?:STDOUT|STDERR) +\[([^\]]{1,300})\] (?:terraform|tofu)(?:\.exe)?: ?/;

/** Separates Terragrunt's units, because their output is interleaved and they may have the same resource addresses. */
export class TerragruntReader implements WrapperReader {
  private readonly nested: NestedOutput;

  constructor(nested: NestedOutput) {
    this.nested = nested;
  }

  findPrefixIndex(text: string): number {
    return text.includes('STD') ? text.search(UNIT_PREFIX) : -1;
  }

  readLine(text: string, line: number): boolean {
    const match = UNIT_PREFIX.exec(text);
    if (match) this.nested.readLine(`unit ${match[1]}`, text.slice(match.index + match[0].length), line);
    return match !== null;
  }

  finish(): void {}
}
