import { createHmac } from 'node:crypto';
import { SSH_PORT } from '../../../../model/defaults.ts';
import type { HostTrust, KnownHostsLine } from '../../../../model/handshake.ts';
import { parseStrictPublicKeyBlob } from '../../../../parsers/ssh-keys/fingerprint.ts';
import { isCertificate, readBlobKeyType } from '../../../../parsers/ssh-keys/wire.ts';
import { decodeText } from '../../../../util/decode.ts';
import { InputError } from '../../../../util/input-error.ts';
import { MAX_CONFIG_FILE_BYTES, readRegularFile } from '../../../../util/read-file.ts';
import { escapeUnprintable } from '../../../../util/text.ts';
import { matchPatternList, matchWildcard } from '../../../../util/wildcard.ts';
import type { ClientSettings } from '../../client.ts';
import { getAlgorithmKeyType, OPENSSH_ALGORITHMS } from '../../config/algorithms.ts';

const ENTRY_PATTERN = /^[ \t]*(?:(@cert-authority|@revoked)[ \t]+)?([^#@ \t][^ \t]*)[ \t]+([^ \t].*)/s;
/** Key types that every supported release of OpenSSH parses. */
const STANDARD_KEY_TYPE =
  /^(ssh-(rsa|dss|ed25519)|ecdsa-sha2-nistp\d+|sk-(ssh-ed25519|ecdsa-sha2-nistp256))(@|-cert|$)/;
const BYTE_ORDER_MARKS: Partial<Record<string, 'bom' | 'utf-16'>> = { efbb: 'bom', fffe: 'utf-16', feff: 'utf-16' };

interface HostLine extends KnownHostsLine {
  marker?: string;
  /** The text after the host patterns. */
  key: string;
}

interface HostKeyEntry extends HostLine {
  type: string;
  blob: Buffer;
}

/** The known_hosts lines that match one host. */
export interface KnownHost {
  name: string;
  entries: HostKeyEntry[];
  /**
   * Entries for the host name without its port. ssh accepts a matching key among these, and ignores a different one.
   */
  portlessEntries: HostKeyEntry[];
  /** Lines for the host whose key sshwhy cannot parse, or whose type the installed ssh may not support. */
  unparsedLines: HostLine[];
  ignoredLine?: KnownHostsLookup['ignoredLine'];
}

export type KnownHostsLookup = Omit<NonNullable<HostTrust['knownHosts']>, 'strict'>;

export function readKnownHost(settings: ClientSettings): KnownHost {
  const { hostKeyAlias, hostName, port, knownHostsFiles } = settings;
  const host = (hostKeyAlias ?? hostName.value).toLowerCase();
  const name = hostKeyAlias || port.value === SSH_PORT ? host : `[${host}]:${port.value}`;
  const files = knownHostsFiles.map((file) => ({ file, bytes: readKnownHostsFile(file) }));
  const findLines = (hostPattern: string): HostLine[] =>
    files.flatMap(({ file, bytes }) => findHostLines(hostPattern, file, `${bytes}`));
  const parseEntry = (line: HostLine): HostKeyEntry[] => {
    const blob = parseStrictPublicKeyBlob(line.key);
    const type = blob ? readBlobKeyType(blob) : '';
    const isSupported =
      STANDARD_KEY_TYPE.test(type) || (settings.algorithms ?? OPENSSH_ALGORITHMS).hostKey.includes(type);
    return blob && isSupported ? [{ ...line, type, blob }] : [];
  };
  const lines = findLines(name);
  const [ignoredLine] = files.flatMap(({ file, bytes }) => findIgnoredLine(name, file, bytes, lines) ?? []);
  return {
    name,
    entries: lines.flatMap(parseEntry),
    portlessEntries: name === host ? [] : findLines(host).flatMap(parseEntry),
    unparsedLines: lines.filter((line) => parseEntry(line).length === 0),
    ...(ignoredLine && { ignoredLine }),
  };
}

function readKnownHostsFile(file: string): Buffer {
  let bytes: Buffer | undefined;
  try {
    bytes = readRegularFile(MAX_CONFIG_FILE_BYTES, file);
  } catch {
    // ssh also skips a file that it cannot read.
    return Buffer.alloc(0);
  }
  if (bytes) return bytes;
  throw new InputError(
    'bad-ssh-config',
    escapeUnprintable(`${file} exceeds the size limit of ${MAX_CONFIG_FILE_BYTES / 2 ** 20} MiB.`),
  );
}

/**
 * Finds a line for `name` that ssh misses: it reads a byte order mark as part of the first host name, and cannot read
 * UTF-16.
 */
function findIgnoredLine(
  name: string,
  file: string,
  bytes: Buffer,
  visibleLines: HostLine[],
): KnownHostsLookup['ignoredLine'] {
  const form = BYTE_ORDER_MARKS[bytes.toString('hex', 0, 2)];
  const isVisible = ({ line }: HostLine): boolean =>
    visibleLines.some((entry) => entry.file === file && entry.line === line);
  const hiddenLine = form && findHostLines(name, file, decodeText(bytes)).find((entry) => !isVisible(entry));
  return hiddenLine && { file, line: hiddenLine.line, form };
}

function findHostLines(name: string, file: string, text: string): HostLine[] {
  return text.split('\n').flatMap((content, index) => {
    const [, marker, hostPatterns, key = ''] = ENTRY_PATTERN.exec(content) ?? [];
    return hostPatterns && matchesHostPatterns(hostPatterns, name) ? [{ file, line: index + 1, marker, key }] : [];
  });
}

function matchesHostPatterns(hostPatterns: string, name: string): boolean {
  if (hostPatterns.startsWith('|1|')) {
    const [salt = '', hash] = hostPatterns.slice('|1|'.length).split('|');
    return createHmac('sha1', Buffer.from(salt, 'base64')).update(name).digest('base64') === hash;
  }
  return matchPatternList(hostPatterns.toLowerCase().split(','), (pattern) => matchWildcard(pattern, name));
}

export function listKnownKeyTypes({ entries }: KnownHost): string[] {
  return entries.filter(({ marker }) => !marker).map(({ type }) => type);
}

/**
 * Looks up `key` as ssh does. `commonAlgorithms` lists the host key algorithms that both the client and the server
 * support.
 */
export function lookUpHostKey(
  { entries, portlessEntries, unparsedLines, ignoredLine }: KnownHost,
  key: Buffer,
  commonAlgorithms: string[],
): KnownHostsLookup {
  const filterByMarker = (marker?: string, candidates: HostKeyEntry[] = entries): HostKeyEntry[] =>
    candidates.filter((entry) => entry.marker === marker);
  const isPresentedKey = ({ blob }: HostKeyEntry): boolean => blob.equals(key);
  const unmarkedEntries = filterByMarker();
  const commonKeyTypes = commonAlgorithms.map(getAlgorithmKeyType);
  const matchesByPrecedence: [KnownHostsLookup['status'], HostLine[]][] = [
    ['revoked', filterByMarker('@revoked').filter(isPresentedKey)],
    ['unparsed', unparsedLines.filter(({ marker }) => marker === '@revoked')],
    ['match', unmarkedEntries.filter(isPresentedKey)],
    ['authority', commonAlgorithms.some(isCertificate) ? filterByMarker('@cert-authority') : []],
    ['changed', unmarkedEntries.filter(({ type }) => type === readBlobKeyType(key))],
    // ssh would negotiate this key type, but this session used another.
    ['other-type', unmarkedEntries.filter(({ type }) => commonKeyTypes.includes(type))],
    ['unparsed', unparsedLines],
    // ssh also reports a changed key when the host no longer has any listed key type.
    ['changed', unmarkedEntries],
    ['revoked', filterByMarker('@revoked', portlessEntries).filter(isPresentedKey)],
    ['match', filterByMarker(undefined, portlessEntries).filter(isPresentedKey)],
  ];
  const [status, lines] = matchesByPrecedence.find(([, matchingLines]) => matchingLines.length > 0) ?? ['unknown', []];
  return { status, lines: lines.map(({ file, line }) => ({ file, line })), ...(ignoredLine && { ignoredLine }) };
}
