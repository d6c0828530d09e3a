import { type LocatedText, UNKNOWN_PLACEHOLDER } from '../../model/located-text.ts';
import { maskScriptExcerpt } from '../../model/secrets/excerpt.ts';
import type { UserDataFormatIssue } from '../../model/user-data.ts';
import { isCloudConfigKey } from './schema.ts';

/** The first match wins, so a longer prefix precedes any shorter one that it starts with. */
const CONTENT_TYPE_BY_PREFIX: [prefix: string, type: string][] = [
  ['#cloud-config-archive', 'text/cloud-config-archive'],
  ['#cloud-config-jsonp', 'text/cloud-config-jsonp'],
  ['#cloud-config', 'text/cloud-config'],
  ['#cloud-boothook', 'text/cloud-boothook'],
  ['## template: jinja', 'text/jinja2'],
  ['#part-handler', 'text/part-handler'],
  ['#include', 'text/x-include-url'],
  ['#!', 'text/x-shellscript'],
];

const LONGEST_PREFIX = Math.max(...CONTENT_TYPE_BY_PREFIX.map(([prefix]) => prefix.length));

const FOREIGN_CONSUMERS: [RegExp, string][] = [
  [/^\s*<(powershell|script|persist|runAsLocalSystem)>|^\s*(#ps1|rem cmd)/i, 'the Windows launch agent'],
  [/^(?=[\s\S]*\ntasks:)([\s\S]*\n)?version: *["']?1\.\d/, 'the Windows launch agent'],
  [/^\s*\{[\s\S]*"ignition(Version)?"|^variant: *(fcos|flatcar)/, 'Ignition'],
  [/^ *\[settings[.\]]|^settings\.[\w.-]+ *=/m, 'Bottlerocket'],
  [/^apiVersion: *["']?node\.eks\.aws/m, 'nodeadm'],
  [/^(?=[\s\S]*\nmachine:)([\s\S]*\n)?version: *v1alpha1/, 'Talos'],
  [/^\s*(\{\s*"|<\w|<\?xml)/, 'another program'],
];

const COMMAND =
  /^[ \t]*(sudo|apt|apt-get|yum|dnf|apk|zypper|snap|echo|curl|wget|mkdir|systemctl|service|docker|export|cd|chmod|useradd|set|amazon-linux-extras) +[^\s=:]/m;
const MISSPELLED_SHEBANG = /^\s*(#\s+!|!#?|#)\s*\/(usr\/)?bin\/\w/;
const MISSPELLED_CLOUD_CONFIG = /^\s*(#+\s*)?cloud[-_ ]?(conf\w*|init)\s*$/i;
const KEY = /^"?(\w+)"?:(?!\S)/;
const FILE_NAME = /^[\w./~-]+\.(sh|ya?ml|tpl|tftpl|cfg)$/;

/**
 * Returns the content type that cloud-init infers from the start of `text`. Python does not treat a BOM as whitespace.
 */
export function detectContentType(text: string): string | undefined {
  const start = text
    .replace(/^[^\S\uFEFF]+/, '')
    .slice(0, LONGEST_PREFIX)
    .toLowerCase();
  return CONTENT_TYPE_BY_PREFIX.find(([prefix]) => start.startsWith(prefix))?.[1];
}

/** Returns the name of the program that consumes `text`, which has no cloud-init header. */
export function detectForeignConsumer(text: string): string | undefined {
  return FOREIGN_CONSUMERS.find(([pattern]) => pattern.test(text))?.[1];
}

export function findFirstNonBlankLine(text: string): number {
  return text.slice(0, Math.max(0, text.search(/\S/))).split('\n').length;
}

/** Infers the intended format of text that has no valid header. */
export function diagnoseMissingHeader({
  text,
  locateLine,
}: LocatedText): UserDataFormatIssue & { code: 'user-data-no-header' } {
  const lines = text.split('\n');
  const line = findFirstNonBlankLine(text);
  const firstLine = lines[line - 1] ?? '';
  const issue = { code: 'user-data-no-header', location: locateLine(line) } as const;
  const headerIndex = lines.findIndex((lineText) => /^\s*(#cloud-config|#! ?\/)/.test(lineText));
  if (headerIndex >= 0)
    return {
      ...issue,
      detectedFormat: lines[headerIndex]?.includes('#!') ? 'script' : 'cloud-config',
      headerLocation: locateLine(headerIndex + 1),
    };
  if (MISSPELLED_SHEBANG.test(firstLine))
    return { ...issue, detectedFormat: 'script', actual: maskScriptExcerpt(firstLine) };
  if (MISSPELLED_CLOUD_CONFIG.test(firstLine))
    return { ...issue, detectedFormat: 'cloud-config', actual: maskScriptExcerpt(firstLine) };
  if (FILE_NAME.test(text.trim()) && !text.includes(UNKNOWN_PLACEHOLDER)) return { ...issue, detectedFormat: 'path' };
  const indent = /^ */.exec(firstLine)?.[0] ?? '';
  const keys = lines.flatMap(
    (lineText) => (lineText.startsWith(indent) && KEY.exec(lineText.slice(indent.length))?.[1]) || [],
  );
  // Other programs also use YAML and share a few keys with cloud-init, so most of the keys must match.
  if (keys.filter(isCloudConfigKey).length > keys.length / 2) return { ...issue, detectedFormat: 'cloud-config' };
  return { ...issue, detectedFormat: keys.length === 0 && COMMAND.test(text) ? 'script' : 'nothing' };
}
