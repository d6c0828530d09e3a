import { type LocatedText, UNKNOWN_PLACEHOLDER } from '../../model/located-text.ts';
import type { SourceLocation } from '../../model/network.ts';
import { memoizeByObject } from '../../util/collections.ts';
import { parseShell, type ShellScript } from '../shell/index.ts';
import type { CloudConfig, ParsedUserData } from './parsed.ts';
import { RUNCMD_PATH } from './saved-script.ts';

function quoteWord(word: unknown): string {
  return `'${String(word).replaceAll("'", `'\\''`)}'`;
}

/** Builds the single /bin/sh script that cloud-init generates from the command list at `key`. */
function buildCommandListScript(config: CloudConfig, key: 'runcmd' | 'bootcmd'): ShellScript | undefined {
  const items = config.data[key];
  if (!Array.isArray(items)) return undefined;
  const lines = ['#!/bin/sh'];
  const locations: SourceLocation[] = [config.locate([key])];
  for (const [index, item] of items.entries()) {
    if (typeof item !== 'string' && !Array.isArray(item)) continue;
    const itemText = config.getText([key, index]);
    const text = Array.isArray(item) ? item.map(quoteWord).join(' ') : item;
    for (const [offset, line] of text.split('\n').entries()) {
      lines.push(line);
      locations.push(itemText?.locateLine(offset + 1) ?? config.locate([key, index]));
    }
  }
  return parseShell({
    text: `${lines.join('\n')}\n`,
    locateLine: (line) => locations[line - 1] ?? config.locate([key]),
  });
}

export const getCommandListScripts = memoizeByObject((config: CloudConfig) => ({
  bootcmd: buildCommandListScript(config, 'bootcmd'),
  runcmd: buildCommandListScript(config, 'runcmd'),
}));

/** Lists the scripts that run before `write_files` and before SSH keys are installed. */
export function listEarlyScripts({ config, scripts }: ParsedUserData): ShellScript[] {
  const { bootcmd } = getCommandListScripts(config);
  const boothooks = scripts.filter(({ kind }) => kind === 'boothook').map(({ text }) => parseShell(text));
  return bootcmd ? [...boothooks, bootcmd] : boothooks;
}

/** Lists every script that cloud-init starts, in execution order. */
export function listScriptsInRunOrder(userData: ParsedUserData): ShellScript[] {
  const { runcmd } = getCommandListScripts(userData.config);
  const parts = userData.scripts.filter(({ kind }) => kind === 'script');
  const finalStageScripts = new Map(parts.map(({ path, text }) => [path, parseShell(text)]));
  if (runcmd) finalStageScripts.set(RUNCMD_PATH, runcmd);
  return [
    ...listEarlyScripts(userData),
    ...[...finalStageScripts.keys()].sort().flatMap((path) => finalStageScripts.get(path) ?? []),
  ];
}

export interface WrittenFile {
  path: string;
  /** A placeholder when the content is encoded or comes from an external source. */
  content: LocatedText;
  /** The text of known base64 content. */
  decodedText?: string;
  /** Written in the final stage, when sshd is already running. */
  isDeferred: boolean;
  isAppend: boolean;
  /** The file has explicit permissions other than 0644 or 0600. */
  mayBeExecutable: boolean;
}

export function listWrittenFiles(config: CloudConfig): WrittenFile[] {
  const { write_files: files } = config.data;
  return (Array.isArray(files) ? files : []).flatMap((file, index): WrittenFile[] => {
    if (typeof file?.path !== 'string') return [];
    const isPlain = !file.encoding || file.encoding === 'text/plain';
    const unknownContent = {
      text: UNKNOWN_PLACEHOLDER,
      locateLine: (): SourceLocation => config.locate(['write_files', index]),
    };
    const content = (isPlain && config.getText(['write_files', index, 'content'])) || unknownContent;
    const isBase64 =
      /^(b64|base64)$/.test(String(file.encoding)) && /^[A-Za-z\d+/=\s]+$/.test(String(file.content ?? ''));
    const decodedText = isBase64 ? Buffer.from(String(file.content), 'base64').toString() : undefined;
    const mayBeExecutable = ![undefined, '0644', '0600', 0o644, 0o600].includes(file.permissions);
    return [
      {
        path: file.path,
        content,
        decodedText,
        isDeferred: Boolean(file.defer),
        isAppend: Boolean(file.append),
        mayBeExecutable,
      },
    ];
  });
}
