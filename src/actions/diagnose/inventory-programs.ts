import { readFileSync, statSync } from 'node:fs';
import { basename, join, resolve } from 'node:path';
import type { Sourced } from '../../model/fact.ts';
import { formatOrigin } from '../../model/setting-origin.ts';
import { parseSshCommand, splitCommandText } from '../../parsers/shell/provisioning/local-ssh/openssh.ts';
import { type DeclaredJump, parseSshOptions, resolveHomeDirectory, type SshOption } from '../../sources/ssh/index.ts';
import { MAX_CONFIG_FILE_BYTES } from '../../util/read-file.ts';
import type { LiveRequest } from './request.ts';

/** The keywords with which ssh runs a program, loads a library, or reads a file that may do either. */
const PROGRAM_KEYWORDS = [
  'ProxyCommand',
  'LocalCommand',
  'KnownHostsCommand',
  'PKCS11Provider',
  'SmartcardDevice',
  'SecurityKeyProvider',
  'XAuthLocation',
  'Include',
];
/** ssh interpolates these values into the shell commands of the user's own ssh_config. */
const INTERPOLATED_KEYWORDS = ['hostname', 'user', 'hostkeyalias', 'proxyjump'];
const SHELL_OPERATOR = /[$`;&|<>()\n]/;
const PROXY_KEYWORDS = ['proxyjump', 'proxycommand'];
const EMPTY_CONFIG = /^(none|\/dev\/null)$/i;
const INSTANCE_ID = /^i-[0-9a-f]+$/;
const MAX_JUMP_DEPTH = 4;

/** The options of one ssh command, none of which runs a program. */
export interface TranslatedOptions {
  options: SshOption[];
  configFile?: string;
  jumps: DeclaredJump[];
  tunnel?: Pick<LiveRequest, 'via' | 'region' | 'profile'>;
}

export interface Blocker {
  reason: string;
}

/** Checks whether the user's `-F` names a file, which then replaces the programs that the inventory configures. */
export function hasOwnSshConfig({ sshConfig }: LiveRequest): boolean {
  return sshConfig !== undefined && !EMPTY_CONFIG.test(sshConfig);
}

function createBlocker(settingDescription: string, { origin }: Sourced<string>, isProxy = false): Blocker {
  const alternative = isProxy ? 'the jump host with -J, or ' : '';
  return {
    reason: `${settingDescription} (from ${formatOrigin(origin)}) may run a program or load a library, which an inventory is not allowed to do. Pass ${alternative}an ssh_config that you trust with -F`,
  };
}

/** Returns the name of the directive in the ssh_config `line` if it may run a program. */
function findProgramDirective(line: string): string | undefined {
  // ssh accepts quotes within a keyword, and a leading `=`.
  const [, word = '', value = ''] = /^[\s=]*(\w*)[\s=]*(.*)$/s.exec(line.replace(/["'\\]/g, '')) ?? [];
  const keyword = word.toLowerCase();
  if (keyword === 'match') return /(^|[\s!=])exec\b/i.test(value) ? 'Match exec' : undefined;
  if (INTERPOLATED_KEYWORDS.includes(keyword))
    return SHELL_OPERATOR.test(value.split(' #')[0] ?? '') ? `a shell operator in ${keyword}` : undefined;
  if (keyword !== 'include' && /^(none|internal)$/.test(value.trim())) return undefined;
  return PROGRAM_KEYWORDS.find((name) => name.toLowerCase() === keyword);
}

/** Returns the absolute path of the inventory's `-F` file, so that ssh reads the file that was checked. */
function resolveConfigFile(option: SshOption, { dir = '.', env }: LiveRequest): string | Blocker {
  if (EMPTY_CONFIG.test(option.value)) return option.value;
  const home = resolveHomeDirectory(env).path;
  const path = resolve(
    dir,
    option.value.replace(/^~(?=\/)/, () => home),
  );
  if (path === join(home, '.ssh', 'config')) return path;
  let text: string;
  try {
    const stats = statSync(path);
    if (!stats.isFile() || stats.size > MAX_CONFIG_FILE_BYTES)
      return createBlocker(`the -F path ${option.value}, which is too large or not a regular file,`, option);
    text = readFileSync(path, 'utf8');
  } catch {
    // Loading the client's settings reports a missing or unreadable file.
    return path;
  }
  const directive = text.split('\n').values().map(findProgramDirective).find(Boolean);
  return directive ? createBlocker(`${directive} in the -F file ${option.value}`, option) : path;
}

/** Splits a ProxyCommand that is one simple command, optionally under `sh -c`. Returns no words for any other. */
function splitSimpleCommand(command: string): string[] {
  if (SHELL_OPERATOR.test(command)) return [];
  const words = splitCommandText(command.replace(/^exec /, ''));
  const [program = '', flag, script = ''] = words;
  return /^(ba)?sh$/.test(basename(program)) && flag === '-c' ? splitCommandText(script) : words;
}

/** Parses an AWS CLI command that opens a tunnel to the SSH port of one instance. */
function parseTunnel(words: string[], host: string): { tunnel: TranslatedOptions['tunnel']; id: string } | undefined {
  const programIndex = words.findIndex((word) => !/^(env$|AWS_(PROFILE|(DEFAULT_)?REGION)=)/.test(word));
  if (basename(words[programIndex] ?? '') !== 'aws') return undefined;
  const text = words.join(' ');
  const getValue = (name: string): string | undefined => new RegExp(`(?:^| )(?:${name})[ =](\\S+)`).exec(text)?.[1];
  const isSsm = text.includes(' ssm start-session ') && getValue('--document-name') === 'AWS-StartSSHSession';
  const isEice = text.includes(' ec2-instance-connect open-tunnel ');
  const id = getValue('--target|--instance-id')?.replace('%h', () => host) ?? '';
  const port = getValue('portNumber|--remote-port') ?? '22';
  if (!(isSsm || isEice) || !INSTANCE_ID.test(id) || !/^(%p|22)$/.test(port) || getValue('--endpoint-url'))
    return undefined;
  const region = getValue('--region') ?? getValue('AWS_REGION|AWS_DEFAULT_REGION');
  const profile = getValue('--profile') ?? getValue('AWS_PROFILE');
  return { tunnel: { via: isSsm ? 'ssm' : 'eice', region, profile }, id };
}

/** Parses `ssh -W %h:%p HOST` or `ssh HOST nc %h %p`. */
function parseJumpCommand(
  [program = '', ...args]: string[],
  { origin }: SshOption,
  user: string | undefined,
): Omit<DeclaredJump, 'configFile'> | undefined {
  const relayPattern = /-[a-zA-Z]*W ?(%h|\[%h\]):%p( |$)| (nc|ncat|netcat) %h %p$/;
  if (basename(program) !== 'ssh' || !relayPattern.test(args.join(' '))) return undefined;
  const words = args.map((word) => word.replace(/%[%r]/g, (token) => (token === '%%' ? '%' : (user ?? token))));
  const connection = parseSshCommand(words, () => '');
  if (!connection) return undefined;
  const [jumpUser, port] = ['user', 'port'].map((keyword) => connection.options.get(keyword)?.[0]);
  const host = connection.host.includes(':') ? `[${connection.host}]` : connection.host;
  const destination = `${jumpUser ? `${jumpUser}@` : ''}${host}${port ? `:${port}` : ''}`;
  return destination.includes('%') ? undefined : { destination, options: parseSshOptions({ value: words, origin }) };
}

/**
 * Rewrites the ssh options that an inventory gives `host`, so that none runs a program: a known ProxyCommand becomes a
 * jump host or a tunnel. Any other such option is a blocker, unless a flag of `request` replaces it.
 */
export function translateSshOptions(
  allOptions: SshOption[],
  host: string,
  request: LiveRequest,
  depth = 0,
): TranslatedOptions | Blocker {
  const findDirective = ({ keyword, value }: SshOption): string | undefined =>
    findProgramDirective(`${keyword} ${value}`);
  const otherOptions = allOptions.filter(({ keyword }) => !PROXY_KEYWORDS.includes(keyword));
  const programOption = otherOptions.find(findDirective);
  if (programOption && !hasOwnSshConfig(request))
    return createBlocker(`${findDirective(programOption)}`, programOption);
  const options = otherOptions.filter((option) => !findDirective(option));

  // ssh uses the last -F, and the first of ProxyJump and ProxyCommand.
  const configOption = allOptions.findLast(({ keyword }) => keyword === 'configfile');
  const configFile = request.sshConfig ?? (configOption && resolveConfigFile(configOption, request));
  if (typeof configFile === 'object') return configFile;
  const result = { options, configFile, jumps: [] };
  const proxy = allOptions.find(({ keyword }) => PROXY_KEYWORDS.includes(keyword));
  if (!proxy || request.jump !== undefined || request.via) return result;
  const directive = findDirective(proxy);
  if (!directive) return { ...result, options: [...options, proxy] };

  const { origin } = proxy;
  const words = depth < MAX_JUMP_DEPTH ? splitSimpleCommand(proxy.value) : [];
  const { tunnel, id } = (depth === 0 && parseTunnel(words, host)) || {};
  if (id) {
    const aliasOptions = Object.entries(id === host ? {} : { hostname: id, hostkeyalias: host });
    return {
      ...result,
      tunnel,
      options: [...options, ...aliasOptions.map(([keyword, value]) => ({ keyword, value, origin }))],
    };
  }
  const user = request.user ?? options.find(({ keyword }) => keyword === 'user')?.value.replaceAll('"', '');
  const jump = parseJumpCommand(words, proxy, user);
  if (!jump) return hasOwnSshConfig(request) ? result : createBlocker(directive, proxy, true);
  const jumpResult = translateSshOptions(jump.options, jump.destination, request, depth + 1);
  if ('reason' in jumpResult) return jumpResult;
  return {
    ...result,
    options: [...options, { keyword: 'proxyjump', value: jump.destination, origin }],
    jumps: [
      { destination: jump.destination, options: jumpResult.options, configFile: jumpResult.configFile },
      ...jumpResult.jumps,
    ],
  };
}
