import { describeSource, type Target } from '../model/evidence.ts';
import { getKnownValue, type Sourced } from '../model/fact.ts';
import type { LocalKey } from '../model/probe.ts';
import type { Context, Setting } from '../model/report.ts';
import { formatOrigin } from '../model/setting-origin.ts';
import { formatQuantity } from '../util/text.ts';
import { matchKey } from './login/key.ts';
import { resolveLoginUser } from './login/user.ts';
import { findDecisiveAttempt } from './observation.ts';
import type { RuleContext } from './rule-context.ts';

const KEY_ORIGINS: Record<LocalKey['origin'], string> = {
  identity: '-i',
  agent: 'the agent',
  default: '~/.ssh',
  connection: 'the connection block',
};

function describeKeyOrigin({ origin, label }: LocalKey, { inventoryHost }: Target, loginBlock?: string): string {
  if (origin === 'connection' && loginBlock) return `the ${loginBlock}`;
  const keyFile = origin === 'identity' ? inventoryHost?.keyFile : undefined;
  // Either path may abbreviate the home directory.
  const [path, otherPath] = [label, keyFile?.value ?? ''].map((text) => text.replace(/^~/, ''));
  const isKeyFile = keyFile && path && otherPath && (path.endsWith(otherPath) || otherPath.endsWith(path));
  return isKeyFile ? formatOrigin(keyFile.origin) : KEY_ORIGINS[origin];
}

/** Describes the key that the server accepted, else the key pair's key, else the keys that ssh would offer. */
function describeSelectedKey({ target, instance, iac }: RuleContext): Setting | undefined {
  const localKeys = getKnownValue(target.keys) ?? [];
  const { acceptedKey: acceptedFingerprint, ephemeralKey } = findDecisiveAttempt(target.probe)?.login ?? {};
  if (ephemeralKey?.outcome === 'accepted') return { value: 'an ephemeral key', origin: '--instance-connect' };
  const match = matchKey(target.keys, instance);
  const selectedKey =
    localKeys.find((key) => key.fingerprint === acceptedFingerprint) ??
    (match.kind === 'match' ? match.key : undefined);
  const keys = selectedKey ? [selectedKey] : localKeys.filter((key) => !key.needsIdentityFlag);
  const [firstKey, ...otherKeys] = keys;
  if (!firstKey) return undefined;
  return {
    value: otherKeys.length > 0 ? `${firstKey.label} and ${formatQuantity(otherKeys.length, 'other')}` : firstKey.label,
    origin: [...new Set(keys.map((key) => describeKeyOrigin(key, target, iac?.tool?.terms?.loginBlock)))].join(', '),
  };
}

/** Formats `setting` for the report. */
export function toSetting(setting: Sourced<string | number> | null | undefined): Setting | undefined {
  return setting ? { value: String(setting.value), origin: formatOrigin(setting.origin) } : undefined;
}

export function buildReportContext(ruleContext: RuleContext): Context {
  const { target, instance } = ruleContext;
  const { scope } = target;
  const source = getKnownValue(target.source);
  const context: Context = {
    account: toSetting(scope?.account),
    region: toSetting(scope?.region),
    profile: toSetting(scope?.profile),
    credentials: scope?.credentials
      ? { value: formatOrigin(scope.credentials), origin: 'as the AWS CLI would choose' }
      : undefined,
    host: toSetting(getKnownValue(target.host)),
    port: target.connection?.isPortUnknown ? undefined : toSetting(target.port),
    user: toSetting(getKnownValue(resolveLoginUser(target, instance))),
    key: describeSelectedKey(ruleContext),
    source: source && { value: describeSource(source.value), origin: formatOrigin(source.origin) },
  };
  return Object.fromEntries(Object.entries(context).filter(([, setting]) => setting));
}
