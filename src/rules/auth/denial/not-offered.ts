import { defineFinding, defineFindings, type RawFinding } from '../../../engine/finding.ts';
import { buildSshCommand } from '../../../engine/login/commands.ts';
import {
  isExplicitKey,
  isKeyRejectedByClient,
  isKeyUnusable,
  isLaunchKey,
  listClientKeys,
  listUsersWithKey,
  matchKey,
} from '../../../engine/login/key.ts';
import { getKnownValue, isMissing } from '../../../model/fact.ts';
import type { LocalKey } from '../../../model/probe.ts';
import { usesConnectionBlock } from '../../../model/ssh-client.ts';
import { formatList, formatQuantity } from '../../../util/text.ts';
import { createConnectionBlockFix, createOfferKeyFix, createPrivateKeyFix, createSingleKeyFix } from '../fixes.ts';
import { createUnusableKeyFinding } from '../key-file.ts';
import { loginPredictionFindings, predictKeyIssues, predictUserIssues } from '../prediction.ts';
import { isKeyOffered, type LoginDenial } from './context.ts';
import { explainPasswordResult, explainPossiblePasswordLogin } from './methods.ts';

export const notOfferedFindings = defineFindings({
  'key-passed-over': defineFinding<{ key: string; pair?: string; isTerraform: boolean }>({
    layer: 'auth',
    severity: 'error',
    formatSummary: ({ key }) => `${key} is the correct key, but your client does not offer it.`,
    formatMessage: ({ key, pair, isTerraform }) =>
      `${key} ${pair ? `matches key pair "${pair}"` : 'is installed, as the console output shows'}, but ${isTerraform ? "Terraform offers only private_key, or the agent's keys when that is unset" : 'IdentitiesOnly restricts ssh to the keys given by -i or IdentityFile'}.`,
  }),
  'keys-cut-off': defineFinding<{ user: string; limit: number; untriedKeys: string[] }>({
    layer: 'auth',
    severity: 'error',
    formatSummary: () => 'The server disconnects before all your keys are offered.',
    formatMessage: ({ user, limit, untriedKeys }) =>
      `The server rejected ${formatQuantity(limit, 'key')} for ${user} and disconnected ("Too many authentication failures") before sshwhy could try ${formatList(untriedKeys)}. Either the correct key was not tried, or the user or every key is wrong.`,
  }),
  'keys-turned-off': defineFinding<{ user: string }>({
    layer: 'auth',
    severity: 'error',
    formatSummary: () => 'Your ssh_config prevents ssh from offering any key.',
    formatMessage: ({ user }) =>
      `The server requests a key for ${user}, but ssh offers none: your ssh_config has "PubkeyAuthentication no" for this host, or a PreferredAuthentications without publickey.`,
  }),
  'key-not-offered': defineFinding<{ key: string; reason: string; pair?: string }>({
    layer: 'auth',
    severity: 'undecided',
    formatSummary: ({ key }) => `The login was not tried with ${key}.`,
    formatMessage: ({ key, reason, pair }) =>
      `${key} ${pair ? `matches key pair "${pair}"` : 'may be the correct key'}, but sshwhy did not offer it (${reason}), so it cannot determine whether the key is accepted.`,
  }),
});

/** Lists the valid keys that are or may be correct but were never offered to the server. */
function listUnofferedKeys({ context, login, match }: LoginDenial): LocalKey[] {
  const { target, instance } = context;
  const installedKeys = (getKnownValue(target.keys) ?? []).filter((key) =>
    listUsersWithKey(key.fingerprint, instance).includes(login.user),
  );
  const candidateKeys =
    match.kind === 'match' ? [match.key] : listClientKeys(target).filter((key) => isLaunchKey(key, instance) !== false);
  return (installedKeys.length > 0 ? installedKeys : candidateKeys).filter(
    (key) => !isKeyUnusable(key) && !isKeyOffered(key, login),
  );
}

/** Explains a denial where the server accepts keys but ssh_config disables public key authentication. */
export function explainClientKeyAuthDisabled(denial: LoginDenial): RawFinding[] | undefined {
  const { login } = denial;
  if (!login.publicKeyAuthDisabled) return undefined;
  const passwordFindings = explainPasswordResult(denial) ?? explainPossiblePasswordLogin(denial);
  const fix = {
    summary: 'Set "PubkeyAuthentication yes" for this host, and list publickey in PreferredAuthentications.',
    commands: [],
  };
  const severity = passwordFindings ? 'note' : 'error';
  return [
    ...(passwordFindings ?? []),
    notOfferedFindings.create('keys-turned-off', { user: login.user }, { severity, fix }),
  ];
}

/** Explains a denial caused by a limitation of the probe: the real client would have offered more keys. */
export function explainKeyNotOffered(denial: LoginDenial): RawFinding[] | undefined {
  const { context, login, match } = denial;
  const [key] = listUnofferedKeys(denial);
  if (key) {
    const reason =
      key.problem?.detail ??
      (key.needsIdentityFlag ? 'it was not given with -i' : 'the login ended before it was tried');
    const pair = match.kind === 'match' && match.key === key ? match.pair.name : undefined;
    const fix = createOfferKeyFix(context.target, login.user, key);
    return [
      notOfferedFindings.create('key-not-offered', { key: key.label, reason, pair }, { fix }),
      ...predictUserIssues(context, match),
    ];
  }
  // A certificate needs no key pair, so no comparison rules it out.
  const label = login.unsupportedIdentities?.find(
    (name) => !listClientKeys(context.target).some((candidate) => candidate.label === name),
  );
  if (label === undefined) return undefined;
  const fix = { summary: 'Try the login with ssh.', commands: [buildSshCommand(context.target, login.user)] };
  return [
    notOfferedFindings.create(
      'key-not-offered',
      { key: label, reason: 'sshwhy cannot log in with certificates' },
      { fix },
    ),
  ];
}

export function explainNoUsableKey({ context, login, match }: LoginDenial): RawFinding[] | undefined {
  const { target, instance } = context;
  if (isMissing(target.keys) || login.offeredKeys.length > 0 || match.kind === 'mismatch') return undefined;
  if (listClientKeys(target).length > 0) return undefined;
  const pair = getKnownValue(instance?.keyName) ?? undefined;
  const args = {
    pair,
    isTerraform: usesConnectionBlock(target),
    isJumpHost: target.isJump,
    canPushKey: instance !== undefined,
  };
  return [
    loginPredictionFindings.create('no-key', args, { fix: createPrivateKeyFix(target, target.user?.value, pair) }),
    ...(match.kind === 'no-key-pair' ? predictKeyIssues(context, match) : []),
    ...predictUserIssues(context, match),
  ];
}

/** Explains a denial where the client skips an unusable key file that is, or may be, the correct key. */
export function explainUnusableKeyFile({ context, login, match }: LoginDenial): RawFinding[] | undefined {
  const { target, instance } = context;
  if (match.kind === 'match' && !isKeyRejectedByClient(match.key, target)) return undefined;
  const clientKeys = listClientKeys(target);
  const rejectedKeys = clientKeys.filter((key) => isKeyRejectedByClient(key, target));
  const hasNoAlternative =
    rejectedKeys.length === clientKeys.length && login.offeredKeys.length === 0 && !login.password;
  const likelyKeys = rejectedKeys.filter((key) => isLaunchKey(key, instance) ?? isExplicitKey(key));
  const blockingKeys = likelyKeys.length === 0 && hasNoAlternative ? rejectedKeys : likelyKeys;
  if (blockingKeys.length === 0) return undefined;
  // Predict the next failure, which appears once the file is repaired.
  const repairedKeys = getKnownValue(target.keys)?.map(({ problem: _, ...key }) => key) ?? [];
  const matchAfterRepair = matchKey(repairedKeys, instance);
  return [
    ...blockingKeys.map((key) => createUnusableKeyFinding(context, key, 'error')),
    ...(matchAfterRepair.kind === 'mismatch' || matchAfterRepair.kind === 'no-key-pair'
      ? predictKeyIssues(context, matchAfterRepair)
      : []),
    ...predictUserIssues(context, match),
  ];
}

/** Explains a denial where the correct key is available locally but the client's settings exclude it. */
export function explainSkippedMatchingKey(denial: LoginDenial): RawFinding[] | undefined {
  const { context, login, match } = denial;
  const { target, instance } = context;
  const key = listUnofferedKeys(denial).find(({ isSkipped }) => isSkipped);
  if (!key) return undefined;
  const isTerraform = usesConnectionBlock(target);
  const pair = isLaunchKey(key, instance) ? getKnownValue(instance?.keyPair)?.name : undefined;
  const isAgentOverridden = isTerraform && key.origin === 'agent' && getKnownValue(target.keys)?.some(isExplicitKey);
  const fix = isAgentOverridden
    ? createConnectionBlockFix('Remove private_key, which overrides the agent.', {
        private_key: { hcl: 'null' },
        agent: true,
      })
    : createSingleKeyFix(target, login.user, key);
  return [
    notOfferedFindings.create('key-passed-over', { key: key.label, pair, isTerraform }, { fix }),
    ...predictUserIssues(context, match),
  ];
}

/** Explains a denial where the server disconnected before a key that is, or may be, correct was offered. */
export function explainMaxAuthTriesExceeded(denial: LoginDenial): RawFinding[] | undefined {
  const { context, login, match } = denial;
  const untriedKeys = listUnofferedKeys(denial).filter(({ fingerprint }) =>
    login.untriedKeys?.includes(getKnownValue(fingerprint) ?? ''),
  );
  if (untriedKeys.length === 0) return undefined;
  const key = match.kind === 'match' ? untriedKeys[0] : untriedKeys.find(isExplicitKey);
  const limit = login.maxAuthTries ?? login.offeredKeys.length;
  const args = { user: login.user, limit, untriedKeys: untriedKeys.map(({ label }) => label) };
  const fix = createSingleKeyFix(context.target, login.user, key);
  return [notOfferedFindings.create('keys-cut-off', args, { fix }), ...predictUserIssues(context, match)];
}
