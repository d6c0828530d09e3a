import { createMissingFact, type Fact, isMissing } from '../../model/fact.ts';
import type {
  AuthorizedKeysFile,
  HostAccount,
  HostInspection,
  HostListener,
  SshdDirective,
  SshdUnit,
} from '../../model/host.ts';
import { parseHostFirewall, parseTcpWrappersRule } from './firewall/index.ts';
import { getSection, parseSection, type Sections, splitSections } from './sections.ts';

function splitWords(text: string | undefined): string[] {
  return text?.split(' ').filter(Boolean) ?? [];
}

function splitField(line: string): [name: string, value: string] {
  const [name = '', ...words] = line.split(' ');
  return [name, words.join(' ')];
}

function parseFields(lines: string[]): Record<string, string> {
  return Object.fromEntries(lines.map(splitField));
}

function parseListener(line: string): HostListener {
  const [endpoint, process] = splitField(line);
  const separatorIndex = endpoint.lastIndexOf(':');
  const address = endpoint.slice(0, separatorIndex).replace(/[[\]]|%.*/g, '');
  return { address, port: Number(endpoint.slice(separatorIndex + 1)), process };
}

function parseUnit(line: string): SshdUnit[] {
  const name = /\bId=(\S+)/.exec(line)?.[1];
  if (!name || line.includes('LoadState=not-found')) return [];
  const ports = [...line.matchAll(/[=:](\d+) \(Stream\)/g)].map(([, port]) => Number(port));
  const isActive = line.includes('ActiveState=active');
  const isEnabled = line.includes('UnitFileState=enabled');
  return [{ name, isActive, isEnabled, isMasked: line.includes('LoadState=masked'), ports }];
}

function parseConfigError(sections: Sections): HostInspection['configError'] {
  const section = getSection(sections, 'config-test');
  if (isMissing(section)) return section;
  const output = section.lines.join('\n');
  // systemd creates the directory when it starts the service, and sshd checks it after the configuration.
  if (section.exitStatus === 0 || output.includes('Missing privilege separation directory')) return null;
  return [1, 255].includes(section.exitStatus) && output ? { output } : createMissingFact('sshd -t did not run');
}

function parseConfig(lines: string[]): Record<string, string[]> {
  const config = new Map<string, string[]>();
  for (const [keyword, value] of lines.map(splitField)) config.getOrInsert(keyword, []).push(...splitWords(value));
  return Object.fromEntries(config);
}

function parseDirective(text: string): SshdDirective[] {
  const [, file, line, keyword, value] = /^([^:]+):(\d+):(\w+)[ =]+(.*)$/.exec(text) ?? [];
  if (!file || !keyword) return [];
  return [{ file, line: Number(line), keyword: keyword.toLowerCase(), values: splitWords(value) }];
}

function parseAccount(lines: string[]): Fact<HostAccount | null> {
  const fields = parseFields(lines);
  const { exists, uid, home = '', shell, lock } = fields;
  if (exists === 'no') return null;
  if (!uid || !shell) return createMissingFact("the script's account section is incomplete");
  return {
    uid: Number(uid),
    home,
    shell,
    isShellMissing: 'shell-missing' in fields,
    groups: splitWords(fields.groups),
    gids: splitWords(fields.gids).map(Number),
    ...(fields['private-gid'] && { privateGid: Number(fields['private-gid']) }),
    ...((lock === 'password' || lock === 'no-password') && { lock }),
    ...(/^\d+$/.test(fields['expiry-day'] ?? '') && { expiryDay: Number(fields['expiry-day']) }),
    hasNologinFile: 'nologin' in fields,
    isSelinuxEnforcing: 'selinux' in fields,
  };
}

function parseKeyFiles(lines: string[]): Fact<AuthorizedKeysFile[]> {
  const files: AuthorizedKeysFile[] = [];
  for (const [kind, value] of lines.map(splitField)) {
    if (kind === 'file') files.push({ path: value, components: [], entries: [] });
    else if (kind === 'key') {
      const [line, fingerprint = '', from] = splitWords(value);
      files.at(-1)?.entries.push({ line: Number(line), fingerprint, ...(from && { from }) });
    } else {
      const [, uid, gid, mode, label, path] = /^(\d+) (\d+) ([0-7]+) (\S+) (\/.*)$/.exec(value) ?? [];
      if (!path || !mode) return createMissingFact('the script could not read the mode of an authorized keys file');
      const selinuxType = label?.split(':')[2];
      const component = { path, uid: Number(uid), gid: Number(gid), mode: Number.parseInt(mode, 8) };
      files.at(-1)?.components.push({ ...component, ...(selinuxType && { selinuxType }) });
    }
  }
  return files;
}

/** Parses the `output` of inspect.sh, which may have CRLF line endings and console noise around its lines. */
export function parseInspection(output: string): Fact<HostInspection> {
  const sections = splitSections(output);
  const request = parseSection(sections, 'request', parseFields);
  if (isMissing(request)) return request;
  const { uid, time, user = '', port, source, fingerprints } = request;
  // Without root, an unreadable file or process looks like an absent one.
  if (uid !== '0') return createMissingFact('the script did not run as root');
  return {
    request: { user, port: Number(port), ...(source && { source }), fingerprints: splitWords(fingerprints) },
    inspectedAt: Number(time) * 1000,
    listeners: parseSection(sections, 'listeners', (lines) => lines.map(parseListener)),
    units: parseSection(sections, 'units', (lines) => lines.flatMap(parseUnit)),
    configError: parseConfigError(sections),
    config: parseSection(sections, 'config', parseConfig),
    directives: parseSection(sections, 'directives', (lines) => lines.flatMap(parseDirective)),
    account: parseSection(sections, 'account', parseAccount),
    keyFiles: parseSection(sections, 'key-files', parseKeyFiles),
    fullDisks: parseSection(sections, 'disks', (lines) =>
      lines
        .map(splitField)
        .map(
          ([resource, mountPoint]) => ({ mountPoint, resource: resource === 'inodes' ? resource : 'blocks' }) as const,
        ),
    ),
    firewall: parseSection(sections, 'firewall', parseHostFirewall),
    tcpWrappers: parseSection(sections, 'tcp-wrappers', (lines) => lines.map(parseTcpWrappersRule)),
    log: parseSection(sections, 'log', (lines) => lines.map((line) => ({ output: line }))),
  };
}
