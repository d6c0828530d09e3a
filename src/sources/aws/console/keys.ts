import type { AuthorizedKeys, ConsoleFacts } from '../../../model/console.ts';
import { maskConsoleExcerpt } from '../../../model/secrets/excerpt.ts';
import { computeBlobFingerprint, formatSha256Fingerprint } from '../../../parsers/ssh-keys/fingerprint.ts';
import type { ConsoleMessage } from './lines.ts';

const MARKER = /-----(BEGIN|END) SSH HOST KEY (FINGERPRINTS|KEYS)-----/;
const FINGERPRINT_LINE = /^\d+ (SHA256:[A-Za-z0-9+/]{43}) /;
const KEY_LINE = /^(?:ssh|ecdsa)-[\w-]+ (AAAA[A-Za-z0-9+/]+={0,2}) \S/;
const TITLE = /^ci-info: \+*Authorized keys from (\S+) for user ([\w.@$-]+)\++$/;
const NO_KEYS = /^ci-info: no authorized ssh keys fingerprints found for user ([\w.@$-]+)\.$/i;
const BORDER = /^ci-info: \+-[-+]+\+$/;
const ROW = /^ci-info: \|[^|]+\| *((?:[0-9a-f]{2}:)+[0-9a-f]{2}) *\|/;
const HEADER = /^ci-info: \| *Keytype *\|/;
/** A table has a border above the header, below the header, and at the end. */
const BORDERS_IN_TABLE = 3;
const DIGEST_BYTES = { md5: 16, sha256: 32 };

function parseFingerprint(text: string): string | undefined {
  const blob = KEY_LINE.exec(text)?.[1];
  return blob ? computeBlobFingerprint(Buffer.from(blob, 'base64')) : FINGERPRINT_LINE.exec(text)?.[1];
}

/** Checks for a kernel or systemd message, which can appear between the lines of a list without corrupting it. */
function isInterleavedMessage({ status, uptimeMs, isFromLogger, text }: ConsoleMessage): boolean {
  return (
    status !== undefined || (uptimeMs !== undefined && !isFromLogger) || /^(Starting|Stopping|Mounting) /.test(text)
  );
}

/** Parses the host keys. cloud-init lists fingerprints and then full keys; either list can be corrupted or disabled. */
export function parseConsoleHostKeys(
  messages: ConsoleMessage[],
): Pick<ConsoleFacts, 'hostKeys' | 'hasCompleteHostKeys'> {
  let keys = new Set<string>();
  let hasCompleteHostKeys = false;
  let previousKind: string | undefined;
  let currentList: { size: number; isIntact: boolean } | undefined;
  for (const message of messages) {
    const [, boundary, kind] = MARKER.exec(message.text) ?? [];
    if (boundary === 'BEGIN') {
      // Any list other than the second of a pair means that the keys were regenerated.
      if (kind !== 'KEYS' || previousKind !== 'FINGERPRINTS') [keys, hasCompleteHostKeys] = [new Set(), false];
      previousKind = kind;
      currentList = { size: 0, isIntact: true };
    } else if (boundary === 'END') {
      if (currentList?.isIntact && currentList.size > 0) hasCompleteHostKeys = true;
      currentList = undefined;
    } else if (currentList) {
      const fingerprint = parseFingerprint(message.text);
      if (fingerprint) {
        keys.add(fingerprint);
        currentList.size++;
      } else if (!isInterleavedMessage(message) || /SHA256:|AAAA/.test(message.text)) currentList.isIntact = false;
    }
  }
  // A partial list would make the host's other keys look like a host key mismatch.
  return { hostKeys: hasCompleteHostKeys ? [...keys] : [], hasCompleteHostKeys };
}

/** Parses cloud-init's "Authorized keys" tables in `messages`, keeping the last table of each user. */
export function parseConsoleAuthorizedKeys(messages: ConsoleMessage[]): AuthorizedKeys[] {
  const byUser = new Map<string, AuthorizedKeys>();
  let currentTable: { table: AuthorizedKeys; borderCount: number; isIntact: boolean } | undefined;
  for (const message of messages) {
    const start = message.text.indexOf('ci-info: ');
    if (start < 0) {
      // This may be the remainder of a row that another process's output split.
      if (currentTable && !isInterleavedMessage(message)) currentTable.isIntact = false;
      continue;
    }
    const text = message.text.slice(start);
    const [, file, user] = TITLE.exec(text) ?? [];
    const userWithoutKeys = NO_KEYS.exec(text)?.[1];
    if (file && user) {
      const table = { user, file: maskConsoleExcerpt(file), fingerprints: [], md5: [], isComplete: false };
      byUser.set(user, table);
      currentTable = { table, borderCount: 0, isIntact: true };
    } else if (userWithoutKeys) {
      byUser.set(userWithoutKeys, { user: userWithoutKeys, fingerprints: [], md5: [], isComplete: true });
      currentTable = undefined;
    } else if (currentTable && text.startsWith('ci-info: +-')) {
      currentTable.isIntact &&= BORDER.test(text);
      if (++currentTable.borderCount < BORDERS_IN_TABLE) continue;
      currentTable.table.isComplete = currentTable.isIntact;
      currentTable = undefined;
    } else if (text.startsWith('ci-info: ++') || (HEADER.test(text) && currentTable?.borderCount !== 1)) {
      // Another table has started, and its rows do not belong to this user.
      currentTable = undefined;
    } else if (currentTable && !HEADER.test(text)) {
      const hex = ROW.exec(text)?.[1] ?? '';
      const digest = Buffer.from(hex.replaceAll(':', ''), 'hex');
      if (digest.length === DIGEST_BYTES.sha256) currentTable.table.fingerprints.push(formatSha256Fingerprint(digest));
      else if (digest.length === DIGEST_BYTES.md5) currentTable.table.md5.push(`MD5:${hex}`);
      else currentTable.isIntact = false;
    }
  }
  return [...byUser.values()];
}
