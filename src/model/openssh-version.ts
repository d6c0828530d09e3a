import { DEFAULT_MAX_AUTH_TRIES } from './probe.ts';

/** The default of `PubkeyAuthOptions max-pk-ok`: rejected key queries that do not count toward `MaxAuthTries`. */
const DEFAULT_FREE_KEY_QUERIES = 6;

/** Checks whether `version`, a server's version line or `ssh -V` output, is OpenSSH `major`.`minor` or later. */
export function isOpenSshAtLeast(version: string | undefined, major: number, minor: number): boolean {
  const match = /OpenSSH_(?:for_Windows_)?(\d+)\.(\d+)/.exec(version ?? '');
  return match !== null && (Number(match[1]) - major || Number(match[2]) - minor) >= 0;
}

/** Returns the number of rejected keys after which the sshd of `serverVersion` disconnects. */
export function getKeyOfferLimit(
  serverVersion: string | undefined,
  maxAuthTries: number = DEFAULT_MAX_AUTH_TRIES,
  freeKeyQueries: number = DEFAULT_FREE_KEY_QUERIES,
): number {
  return maxAuthTries + (isOpenSshAtLeast(serverVersion, 10, 6) ? freeKeyQueries : 0);
}
