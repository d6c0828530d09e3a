import { tryReadTextFile } from '../../../util/read-file.ts';

/** An ssh_config line that applies to the host. */
export interface ConfigLine {
  /** In lower case. */
  keyword: string;
  argument: string;
  file: string;
  line: number;
}

/** One pass of ssh over one file. */
interface FilePass {
  file: string;
  /** Whether each `Host` or `Match` that the log mentions applies, by line. */
  blocks: Map<number, boolean>;
}

function parseFilePasses(log: string): FilePass[] {
  const passes: FilePass[] = [];
  const latestPassByFile = new Map<string, FilePass>();
  let isParseOnly = false;
  for (const logLine of log.split(/\r?\n/)) {
    const file = /^debug1: Reading configuration data (.*)/.exec(logLine)?.[1];
    if (file) {
      const pass: FilePass = { file, blocks: new Map() };
      latestPassByFile.set(file, pass);
      if (!isParseOnly) passes.push(pass);
    }
    // An Include in a block that does not apply is still read, for its syntax.
    isParseOnly = logLine.endsWith('(parse only)');
    const [, blockFile = '', line, matchResult] =
      /^debug\d: (.*?) line (\d+): (Applying options|matched|not matched)/.exec(logLine) ?? [];
    const blocks = latestPassByFile.get(blockFile)?.blocks;
    blocks?.set(Number(line), matchResult !== 'not matched' && blocks.get(Number(line)) !== false);
  }
  return passes;
}

function readAppliedLines({ file, blocks }: FilePass): ConfigLine[] {
  const text = tryReadTextFile(file) ?? '';
  let isApplied = true;
  return text.split('\n').flatMap((content, index) => {
    const [, rawKeyword = '', argument = ''] = /^(\w+)[\s=]+(.*)/.exec(content.trim()) ?? [];
    const keyword = rawKeyword.toLowerCase();
    const line = index + 1;
    // The log omits a `Host` block that does not apply, and `Match all`, which always applies.
    if (keyword === 'host' || keyword === 'match') isApplied = blocks.get(line) ?? keyword === 'match';
    return isApplied && keyword ? [{ keyword, argument, file, line }] : [];
  });
}

/**
 * Lists the applied lines from the `ssh -G -vvv` `log`, which names the files and blocks. `ssh -G` alone prints values
 * without their origin.
 */
export function listAppliedConfigLines(log: string): ConfigLine[] {
  return parseFilePasses(log).flatMap(readAppliedLines);
}
