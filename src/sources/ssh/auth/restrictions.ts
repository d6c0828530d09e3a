import type { LimitViolation } from '../../../model/probe.ts';
import { readRsaModulusBits } from '../../../parsers/ssh-keys/wire.ts';
import type { ClientSettings } from '../client.ts';
import type { SystemSshOptions } from '../config/system-ssh-options.ts';
import { lookUpHostKey, readKnownHost } from '../handshake/host-key/known-hosts.ts';
import type { SshSession } from '../handshake/session.ts';
import type { StagedAttempt } from '../staged-attempt.ts';

export function checkRsaKeySize(blob: Buffer, limit: number = 0): LimitViolation | undefined {
  const bitCount = readRsaModulusBits(blob) ?? Infinity;
  return bitCount < limit ? { keyword: 'RequiredRSASize', limit, found: bitCount } : undefined;
}

/**
 * Checks `ConnectTimeout`, which covers the TCP connection and the banner. Time in which this process was busy is
 * excluded.
 */
function checkConnectTimeout(
  { record, networkWaitMs }: StagedAttempt,
  limit: number = Infinity,
): LimitViolation | undefined {
  const elapsedMs = record.stages.reduce((sum, { stage, ms }) => (stage === 'dns' ? sum : sum + ms), 0);
  const elapsedSeconds = Math.round(Math.min(elapsedMs, networkWaitMs)) / 1000;
  return elapsedSeconds > limit ? { keyword: 'ConnectTimeout', limit, found: elapsedSeconds } : undefined;
}

/**
 * Finds the ssh_config keyword, if any, with which ssh may reach a different host key result than the known_hosts
 * lookup.
 */
function findHostKeyOverride(
  { hostKey: { blob, knownHost, commonAlgorithms } }: SshSession,
  settings: ClientSettings,
  address: string | undefined,
): keyof SystemSshOptions | undefined {
  const { systemSshOptions = {}, strictHostKeyChecking: strict } = settings;
  const status = knownHost && lookUpHostKey(knownHost, blob, commonAlgorithms).status;
  if (status === 'match') {
    if (!systemSshOptions.CheckHostIP || !address || strict === 'no' || strict === 'ask') return undefined;
    const addressEntries = readKnownHost({
      ...settings,
      hostKeyAlias: undefined,
      hostName: { value: address, origin: { kind: 'dns' } },
    });
    return lookUpHostKey(addressEntries, blob, commonAlgorithms).status === 'changed' ? 'CheckHostIP' : undefined;
  }
  if (systemSshOptions.KnownHostsCommand) return 'KnownHostsCommand';
  if (status !== 'changed' && strict !== 'yes') return undefined;
  return (['VerifyHostKeyDNS', 'NoHostAuthenticationForLocalhost'] as const).find(
    (keyword) => systemSshOptions[keyword],
  );
}

/**
 * Checks whether ssh_config allows continuing after the key exchange. If not, records the reason in `attempt.record`.
 */
export function checkClientRestrictions(
  attempt: StagedAttempt,
  session: SshSession,
  settings: ClientSettings,
  pinnedKey?: string,
): boolean {
  const { record } = attempt;
  const violation =
    checkConnectTimeout(attempt, settings.connectTimeoutSeconds) ??
    checkRsaKeySize(session.hostKey.blob, settings.minRsaBits);
  if (violation) record.violatedLimit = violation;
  else if (settings.systemSshOptions?.RevokedHostKeys) record.unsupportedKeyword = 'RevokedHostKeys';
  else {
    // A pinned key already authenticates the host.
    const overrideKeyword = pinnedKey === undefined && findHostKeyOverride(session, settings, record.address);
    if (overrideKeyword) record.unsupportedKeyword = overrideKeyword;
  }
  return !record.violatedLimit && !record.unsupportedKeyword;
}

/**
 * Finds the ssh_config keyword, if any, that enables one of `serverMethods` in a way that only the system ssh supports.
 */
export function findUnsupportedAuthKeyword(
  serverMethods: string[],
  sshOnly: SystemSshOptions = {},
): keyof SystemSshOptions | undefined {
  const methodKeywords = [
    ['publickey', 'PKCS11Provider'],
    ['gssapi-with-mic', 'GSSAPIAuthentication'],
    ['hostbased', 'HostbasedAuthentication'],
  ] as const;
  return methodKeywords.find(([method, keyword]) => serverMethods.includes(method) && sshOnly[keyword])?.[1];
}
