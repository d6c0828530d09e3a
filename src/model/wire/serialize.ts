import type { ConnectionAttempt } from '../probe.ts';
import type { Report } from '../report.ts';
import type { WireAttempt, WireReport } from './report.ts';

/** The property names of `T`, at any depth. */
type NestedKey<T> = T extends (infer Item)[]
  ? NestedKey<Item>
  : T extends object
    ? { [Key in keyof T]-?: Key | NestedKey<T[Key]> }[keyof T]
    : never;

/** The released key of each property of an attempt whose internal name differs. An omission does not compile. */
const WIRE_KEYS = {
  tunnelError: 'tunnelFault',
  unsupportedKeyword: 'unheeded',
  violatedLimit: 'barredBy',
  outputLimitExceeded: 'flooded',
  ignoredLine: 'unread',
  signingError: 'unsigned',
  ephemeralKey: 'throwaway',
  isSufficient: 'suffices',
  unsupportedIdentities: 'beyondUs',
  publicKeyAuthDisabled: 'keysOff',
  skippedToAvoidLockout: 'heldBack',
  requiresSystemSsh: 'leftToSsh',
  agentUnreachable: 'deadAgent',
  leadingOutput: 'printedFirst',
  observedSource: 'seenSource',
  directories: 'folders',
  issues: 'faults',
  output: 'said',
  pathConflict: 'obstacle',
} as const satisfies Record<Exclude<NestedKey<ConnectionAttempt>, NestedKey<WireAttempt>>, NestedKey<WireAttempt>>;

type WireKey<Key> = Key extends keyof typeof WIRE_KEYS ? (typeof WIRE_KEYS)[Key] : Key;

type WithWireKeys<T> = T extends (infer Item)[]
  ? WithWireKeys<Item>[]
  : T extends object
    ? { [Key in keyof T as WireKey<Key>]: WithWireKeys<T[Key]> }
    : T;

function renameKeys(value: unknown, names: Record<string, string>): unknown {
  if (Array.isArray(value)) return value.map((item) => renameKeys(item, names));
  if (typeof value !== 'object' || value === null) return value;
  return Object.fromEntries(Object.entries(value).map(([key, item]) => [names[key] ?? key, renameKeys(item, names)]));
}

/** Converts `report` to its released form. Mask it first: secret masking selects fields by their internal names. */
export function serializeReport(report: Report): WireReport {
  const targets = report.targets.map((target) => ({
    ...target,
    attempts: renameKeys(target.attempts, WIRE_KEYS) as WithWireKeys<ConnectionAttempt[]>,
  }));
  return { ...report, targets };
}
