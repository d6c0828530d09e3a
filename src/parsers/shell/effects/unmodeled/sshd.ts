import { UNKNOWN_PLACEHOLDER } from '../../../../model/located-text.ts';
import type { UnmodeledScope, UnmodeledWrite } from '../../../../model/unmodeled-writes.ts';

interface SensitiveSetting extends UnmodeledScope {
  keyword: string;
  /** Matches the values that block no connection. */
  harmlessValue?: RegExp;
  /** `parseSshdSettings` models a literal value outside a Match block. */
  isModeled?: true;
}

const SENSITIVE_SETTINGS: SensitiveSetting[] = [
  { keyword: 'Port', isModeled: true },
  // Like `ufw allow $PORT`, an allow list with an unknown entry is taken to include the connection.
  { keyword: 'AllowUsers', isModeled: true, harmlessValue: new RegExp(UNKNOWN_PLACEHOLDER) },
  { keyword: 'DenyUsers', isModeled: true },
  { keyword: 'AllowGroups', isModeled: true, harmlessValue: new RegExp(UNKNOWN_PLACEHOLDER) },
  { keyword: 'DenyGroups', isModeled: true },
  { keyword: 'PubkeyAuthentication', isModeled: true, harmlessValue: /^yes/, connectionKind: 'key' },
  { keyword: 'AuthenticationMethods', harmlessValue: /(^| )(any|publickey)( |$)/, connectionKind: 'key' },
  {
    keyword: 'AuthorizedKeysFile',
    harmlessValue: /(^| |%h\/|%u\/|~\/)\.ssh\/authorized_keys\b/,
    connectionKind: 'key',
  },
  { keyword: 'PubkeyAcceptedAlgorithms', harmlessValue: /^[+^]|^(?=.*ed25519).*rsa-sha2/, connectionKind: 'key' },
  { keyword: 'PubkeyAcceptedKeyTypes', harmlessValue: /^[+^]|^(?=.*ed25519).*rsa/, connectionKind: 'key' },
  { keyword: 'RevokedKeys', harmlessValue: /^none/, connectionKind: 'key' },
  // Without PAM, sshd rejects an account whose password is locked, as cloud-init leaves it.
  { keyword: 'UsePAM', harmlessValue: /^yes/, connectionKind: 'key' },
  { keyword: 'PasswordAuthentication', harmlessValue: /^yes/, connectionKind: 'password' },
  { keyword: 'PermitRootLogin', harmlessValue: /^(yes|prohibit-password|without-password)/, users: ['root'] },
  { keyword: 'AllowTcpForwarding', harmlessValue: /^(yes|all|local)/, connectionKind: 'jump' },
  { keyword: 'DisableForwarding', harmlessValue: /^no/, connectionKind: 'jump' },
  { keyword: 'PermitOpen', harmlessValue: /^any|\*:(22|\*)/, connectionKind: 'jump' },
  { keyword: 'ForceCommand', harmlessValue: /^none/, connectionKind: 'session' },
  { keyword: 'ChrootDirectory', harmlessValue: /^none/, connectionKind: 'session' },
  { keyword: 'PermitTTY', harmlessValue: /^yes/, connectionKind: 'session' },
  { keyword: 'MaxSessions', harmlessValue: /^(?!0)/, connectionKind: 'session' },
  { keyword: 'MaxAuthTries', harmlessValue: /^(?!0)/ },
  { keyword: 'RefuseConnection', harmlessValue: /^no/ },
  { keyword: 'ListenAddress', harmlessValue: /^(0\.0\.0\.0(:22)?|::|\[::\](:22)?)$/ },
  { keyword: 'AddressFamily', harmlessValue: /^(any|inet)$/ },
  { keyword: 'Include', harmlessValue: /sshd_config\.d|crypto-policies/ },
  { keyword: 'Ciphers', harmlessValue: /^[-+^]|aes\d+-(ctr|gcm)|chacha20/ },
  { keyword: 'MACs', harmlessValue: /^[-+^]|hmac-sha2/ },
  { keyword: 'KexAlgorithms', harmlessValue: /^[-+^]|curve25519|ecdh-sha2|group1[46]|exchange-sha256/ },
  { keyword: 'HostKeyAlgorithms', harmlessValue: /^[-+^]|ssh-ed25519|rsa-sha2|ecdsa/ },
];
const SETTINGS_BY_KEYWORD = new Map(SENSITIVE_SETTINGS.map((setting) => [setting.keyword.toLowerCase(), setting]));
/** The other keywords of sshd_config, deprecated ones included. sshd does not start with an unknown keyword. */
const HARMLESS_KEYWORD =
  /^(AcceptEnv|Allow(Agent|StreamLocal)Forwarding|Authorized(KeysCommand|Principals)\w*|Banner|CASignatureAlgorithms|(ChallengeResponse|KbdInteractive|(Rhosts)?RSA|Rhosts)Authentication|(Channel|UnusedConnection)Timeout|ClientAlive(CountMax|Interval)|Compression|DebianBanner|ExposeAuthInfo|FingerprintHash|GatewayPorts|(GSSAPI|Kerberos|Hostbased|PerSource|StreamLocal|X11)\w+|Host(Certificate|Key|KeyAgent)|Ignore(Rhosts|UserKnownHosts)|IPQoS|(TCP)?KeepAlive|KeyRegenerationInterval|LoginGraceTime|Log(Level|Verbose)|MaxStartups|ModuliFile|PAMServiceName|Permit(EmptyPasswords|Listen|Tunnel|UserEnvironment|UserRC)|PidFile|Print(LastLog|Motd)|Protocol|PubkeyAuthOptions|RDomain|RekeyLimit|RequiredRSASize|SecurityKeyProvider|ServerKeyBits|SetEnv|ShowPatchLevel|StrictModes|Subsystem|SyslogFacility|TrustedUserCAKeys|Use(DNS|Login|PrivilegeSeparation)|VersionAddendum|XAuthLocation)$/i;

/** The Match block that is open at the end of a file, which an appended line belongs to. */
export interface MatchState {
  scope?: UnmodeledScope;
}

function parseMatchScope(criteria: string[]): UnmodeledScope | undefined {
  if (/^all$/i.test(criteria.join(' '))) return undefined;
  const findPatterns = (name: string): string[] | undefined =>
    criteria.find((_, index) => criteria[index - 1]?.toLowerCase() === name)?.split(',');
  return { users: findPatterns('user'), groups: findPatterns('group') };
}

function createSettingWrite(
  { keyword, users, connectionKind }: SensitiveSetting,
  scope?: UnmodeledScope,
): UnmodeledWrite {
  const description = `sets ${keyword} in ${scope ? 'a Match block of ' : ''}sshd's configuration`;
  return { area: 'sshd', description, connectionKind, groups: scope?.groups, users: users ?? scope?.users };
}

/** Lists the lines of the sshd_config `text` that may block a connection and are not modeled. Updates `state`. */
export function listUnmodeledSettings(text: string, state: MatchState): (UnmodeledWrite & { line: number })[] {
  return text.split('\n').flatMap((rawLine, index): (UnmodeledWrite & { line: number })[] => {
    const [keyword = '', ...values] = rawLine
      .replace(/#.*|"/g, '')
      .trim()
      .split(/[\s=]+/);
    const line = index + 1;
    if (keyword.toLowerCase() === 'match') state.scope = parseMatchScope(values);
    if (/^(match)?$/i.test(keyword) || HARMLESS_KEYWORD.test(keyword)) return [];
    const setting = SETTINGS_BY_KEYWORD.get(keyword.toLowerCase());
    if (!setting) {
      const content = keyword.includes(UNKNOWN_PLACEHOLDER) ? 'unknown content' : 'an unrecognized keyword';
      return [{ area: 'sshd', description: `writes ${content} to sshd's configuration`, line }];
    }
    const value = values.join(' ');
    const isModeled = setting.isModeled && !state.scope && !value.includes(UNKNOWN_PLACEHOLDER);
    return isModeled || setting.harmlessValue?.test(value)
      ? []
      : [{ ...createSettingWrite(setting, state.scope), line }];
  });
}

/** Returns the text that the sed `expression` substitutes, inserts or appends. It is empty for any other command. */
export function getSedOutput(expression: string): string {
  const command = expression.replace(/^((\/(\\.|[^/\\])*\/I?|\d+|\$),?){0,2}\s*/, '');
  const text = /^s\W/.test(command) ? command.split(command.charAt(1))[2] : /^[aic]\\?\s*(.*)/s.exec(command)?.[1];
  return (text ?? '').replaceAll('\\n', '\n').replaceAll('\\t', ' ').replaceAll('\\ ', ' ');
}

/** Lists the effects of the sed `expression` on sshd_config that may block a connection and are not modeled. */
export function listUnmodeledSedEdits(expression: string): UnmodeledWrite[] {
  const output = getSedOutput(expression).trim();
  // A line that is deleted or commented out returns to its default.
  if (!output || output.startsWith('#')) return [];
  const [keyword = ''] = output.split(/\s/);
  if (SETTINGS_BY_KEYWORD.has(keyword.toLowerCase()) || HARMLESS_KEYWORD.test(keyword) || /^match$/i.test(keyword))
    return listUnmodeledSettings(output, {}).map(({ line: _, ...write }) => write);
  if (keyword.includes(UNKNOWN_PLACEHOLDER)) return [{ area: 'sshd', description: "edits sshd's configuration" }];
  // The output is a part of a line, so the pattern identifies the setting.
  const value = output.replace(/\\\d|&/g, '').trim();
  return (expression.match(/[a-z]+/gi) ?? []).flatMap((word) => {
    const setting = SETTINGS_BY_KEYWORD.get(word.toLowerCase());
    return setting && value && !setting.harmlessValue?.test(value) ? [createSettingWrite(setting)] : [];
  });
}
