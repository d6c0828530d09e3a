import { basename } from 'node:path';
import { split } from 'shlex';
import { UNKNOWN_PLACEHOLDER } from '../../../../model/located-text.ts';
import { SSH_VALUE_FLAGS } from '../../../../model/ssh-client.ts';
import { applySshConfig, type SshOptions, setSshOption } from './ssh-config.ts';

/** What one run of an OpenSSH client connects to. An unknown part of a value is a placeholder. */
export interface SshConnection {
  host: string;
  /** Keyed by the lowercase ssh_config keyword. */
  options: SshOptions;
  /** The last jump host. */
  jump?: SshConnection;
  /** `jump` comes from ProxyJump, which passes it none of the options of the command line. */
  isProxyJump?: boolean;
  /** An argument that is unknown may set any option. */
  hasUnknownOptions?: boolean;
  /** Why the network path cannot be determined. */
  missingReason?: string;
}

/** Returns the text of the ssh_config at `path` (default: the user's), or `undefined` if it is unknown. */
export type SshConfigReader = (path: string | undefined) => string | undefined;

interface ClientSyntax {
  valueFlags: string;
  /** The keyword that each flag sets. */
  keywords: Record<string, string>;
}

const COMMON_KEYWORDS = { i: 'identityfile', J: 'proxyjump', F: 'configfile' };
const SSH: ClientSyntax = { valueFlags: SSH_VALUE_FLAGS, keywords: { ...COMMON_KEYWORDS, l: 'user', p: 'port' } };
const SCP: ClientSyntax = { valueFlags: 'cDFiJloPSX', keywords: { ...COMMON_KEYWORDS, P: 'port' } };
const SFTP: ClientSyntax = { ...SCP, valueFlags: 'BbcDFiJloPRSsX' };
const RSYNC_VALUE_FLAG = /^(-[fBMT]|--(exclude|include|filter|chown|chmod|usermap|groupmap|rsync-path|out-format))$/;
const REMOTE_PATH = /^((?:[^/:\s]+@)?(?:\[[^\]]+\]|[^/:@\s]{2,})):(?!:|\/\/)/;
const UNKNOWN_WORD = new RegExp(`^${UNKNOWN_PLACEHOLDER}(_\\d+_)?$`);
const MAX_JUMP_DEPTH = 4;

interface ParsedArguments {
  options: SshOptions;
  operands: string[];
  /** The flags without a value. */
  flags: string;
  hasUnknownOptions: boolean;
}

/** Splits `text` as a shell does. An unclosed quote gives one unknown word. */
export function splitCommandText(text: string): string[] {
  try {
    return split(text);
  } catch {
    return [UNKNOWN_PLACEHOLDER];
  }
}

function parseArguments(args: string[], syntax: ClientSyntax): ParsedArguments {
  const parsed: ParsedArguments = { options: new Map(), operands: [], flags: '', hasUnknownOptions: false };
  for (let index = 0; index < args.length; index++) {
    const word = args[index] as string;
    if (word === '--') continue;
    if (!/^-./s.test(word)) {
      // A variable before the flags or the destination contains options.
      const isOptionList = word === UNKNOWN_PLACEHOLDER && /^-|^\S*@/.test(args[index + 1] ?? '');
      if (syntax === SSH && parsed.operands.length > 0) break;
      if (isOptionList) parsed.hasUnknownOptions = true;
      else parsed.operands.push(word);
      if (syntax === SSH && !isOptionList) applyDestination(parsed.options, word);
      continue;
    }
    const letterIndex = word.split('').findIndex((letter) => syntax.valueFlags.includes(letter));
    parsed.flags += word.slice(1, letterIndex < 0 ? undefined : letterIndex);
    const letter = word[letterIndex];
    if (!letter) continue;
    const value = word.slice(letterIndex + 1) || (args[++index] ?? '');
    const [, keyword = syntax.keywords[letter], optionValue = value] =
      (letter === 'o' && /^\s*(\w+)[\s=]+(.*)$/s.exec(value)) || [];
    if (letter === 'O' && syntax === SSH) parsed.flags += letter;
    if (keyword) setSshOption(parsed.options, keyword, optionValue);
    else if (letter === 'o' && value.includes(UNKNOWN_PLACEHOLDER)) parsed.hasUnknownOptions = true;
  }
  return parsed;
}

/** Parses `[user@]host`, or a URI. A jump host may end in `:port` without being a URI. */
function parseDestination(text: string, allowsPort = false): { user?: string; host: string; port?: string } {
  const authority = /^(?:ssh|scp|sftp):\/\/([^/]*)/.exec(text)?.[1];
  const address = authority ?? text;
  const separatorIndex = address.lastIndexOf('@');
  const hostAndPort = address.slice(separatorIndex + 1);
  const [, host = hostAndPort, port] = ((authority || allowsPort) && /^(\[.*\]|[^:]*):(\w+)$/.exec(hostAndPort)) || [];
  const user = separatorIndex < 0 ? undefined : address.slice(0, separatorIndex);
  return { user, host: host.replace(/^\[(.*)\]$/, '$1'), port };
}

/** Adds the user and the port of `destination` to `options`, and returns its host. */
function applyDestination(options: SshOptions, destination: string): string {
  const { user, host, port } = parseDestination(destination);
  if (user) setSshOption(options, 'user', user);
  if (port) setSshOption(options, 'port', port);
  return host;
}

function resolveJump(connection: SshConnection, readConfig: SshConfigReader, depth: number): Partial<SshConnection> {
  const { options } = connection;
  const keyword = options.keys().find((name) => name === 'proxyjump' || name === 'proxycommand');
  const value = options.get(keyword ?? '')?.[0];
  if (!value || value === 'none') return {};
  if (depth >= MAX_JUMP_DEPTH) return { missingReason: `it has more than ${MAX_JUMP_DEPTH} jump hosts` };
  if (keyword === 'proxyjump') {
    const hops = value.split(',');
    const { user, host, port } = parseDestination(hops.pop() ?? '', true);
    const flags = { '-l': user, '-p': port, '-J': hops.join(), '-F': options.get('configfile')?.[0] };
    const args = Object.entries(flags).flatMap(([flag, flagValue]) => (flagValue ? [flag, flagValue] : []));
    return { jump: parseSshCommand([...args, host], readConfig, depth + 1), isProxyJump: true };
  }
  const [program = '', ...args] = splitCommandText(value.replace(/^exec /, ''));
  const jump = basename(program) === 'ssh' ? parseSshCommand(args, readConfig, depth + 1) : undefined;
  return jump && value.includes('%h')
    ? { jump }
    : { missingReason: 'its ProxyCommand is not an ssh jump host, so the path is not modeled' };
}

function buildConnection(
  destination: string,
  parsed: ParsedArguments,
  readConfig: SshConfigReader,
  depth = 0,
): SshConnection {
  const options = new Map(parsed.options);
  const host = applyDestination(options, destination);
  const configPath = options.get('configfile')?.[0];
  const configText = /^(none|\/dev\/null)$/.test(configPath ?? '') ? '' : readConfig(configPath);
  const isConfigApplied = configText !== undefined && applySshConfig(options, configText, host);
  const connection: SshConnection = {
    host: options.get('hostname')?.[0]?.replaceAll('%h', () => host) ?? host,
    options,
    hasUnknownOptions: parsed.hasUnknownOptions,
  };
  if (!isConfigApplied) return { ...connection, missingReason: 'its ssh_config cannot be evaluated' };
  return { ...connection, ...resolveJump(connection, readConfig, depth) };
}

/** Parses the arguments of `ssh`. Returns `undefined` if they open no connection, as with `-V`. */
export function parseSshCommand(args: string[], readConfig: SshConfigReader, depth = 0): SshConnection | undefined {
  const parsed = parseArguments(args, SSH);
  const [destination = parsed.hasUnknownOptions ? UNKNOWN_PLACEHOLDER : undefined] = parsed.operands;
  if (destination === undefined || /[GOV]/.test(parsed.flags)) return undefined;
  return buildConnection(destination, parsed, readConfig, depth);
}

/** Lists the `[user@]host` of each remote path in `operands`. If none is remote, an unknown operand may be. */
function listRemoteOperands(operands: string[]): string[] {
  const destinations = operands.flatMap((operand) =>
    /^(scp|sftp):\/\//.test(operand) ? operand : (REMOTE_PATH.exec(operand)?.[1] ?? []),
  );
  return destinations.length > 0 ? [...new Set(destinations)] : operands.filter((word) => UNKNOWN_WORD.test(word));
}

function listRsyncConnections(args: string[], remoteShell: string, readConfig: SshConfigReader): SshConnection[] {
  const operands: string[] = [];
  let shellCommand = remoteShell;
  for (let index = 0; index < args.length; index++) {
    const word = args[index] as string;
    const shellMatch = /^(?:--rsh(?:=|$)|-[a-df-zA-Z]*e)(.*)$/s.exec(word);
    if (shellMatch) shellCommand = shellMatch[1] || (args[++index] ?? '');
    else if (RSYNC_VALUE_FLAG.test(word)) index++;
    else if (!word.startsWith('-')) operands.push(word);
  }
  const shellWords = splitCommandText(shellCommand);
  const sshIndex = shellWords.findIndex((word) => basename(word) === 'ssh');
  const parsed = parseArguments(shellWords.slice(sshIndex + 1), SSH);
  return listRemoteOperands(operands).map((destination) => ({
    ...buildConnection(destination, { ...parsed, hasUnknownOptions: parsed.operands.length > 0 }, readConfig),
    ...(sshIndex < 0 && { missingReason: 'its remote shell is not known to be ssh' }),
  }));
}

/** Lists the connections that the program `name` opens, if it is ssh, scp, sftp or rsync. */
export function listOpenSshConnections(
  { name, args, environment }: { name: string; args: string[]; environment: ReadonlyMap<string, string> },
  readConfig: SshConfigReader,
): SshConnection[] {
  if (name === 'ssh') return [parseSshCommand(args, readConfig) ?? []].flat();
  if (name === 'rsync') return listRsyncConnections(args, environment.get('RSYNC_RSH') ?? 'ssh', readConfig);
  if (name !== 'scp' && name !== 'sftp') return [];
  const parsed = parseArguments(args, name === 'scp' ? SCP : SFTP);
  const remoteOperands = listRemoteOperands(parsed.operands);
  const destinations = name === 'sftp' && remoteOperands.length === 0 ? parsed.operands.slice(0, 1) : remoteOperands;
  const hasUnknownOptions =
    parsed.hasUnknownOptions || (parsed.operands.length > 2 && parsed.operands[0] === UNKNOWN_PLACEHOLDER);
  return destinations.map((destination) => buildConnection(destination, { ...parsed, hasUnknownOptions }, readConfig));
}
