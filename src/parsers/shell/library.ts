type ShellParser = typeof import('unbash');

let parser: ShellParser | undefined;

export async function loadShellParser(): Promise<void> {
  parser ??= await import('unbash');
}

export function getShellParser(): ShellParser {
  if (!parser) throw new Error('loadShellParser() has not run');
  return parser;
}
