import type { SshHop, Target } from '../../model/evidence.ts';
import { getKnownValue } from '../../model/fact.ts';
import type { Network } from '../../model/network.ts';
import { findDecisiveAttempt } from '../observation.ts';
import { createRuleContext } from '../rule-context.ts';
import { getKeyFilePath, toSshHop } from './commands.ts';
import { findAcceptedKey, matchKey } from './key.ts';
import { resolveLoginUser } from './user.ts';

/**
 * Returns the hop for the jump host `target`, with the user and key that logged in or, without a login, those that AWS
 * indicates.
 */
function describeJumpHost(network: Network, target: Target): SshHop {
  const { instance } = createRuleContext(network, target, 0);
  const login = findDecisiveAttempt(target.probe)?.login;
  const user =
    target.user?.value ?? (instance && (login?.user ?? getKnownValue(resolveLoginUser(target, instance))?.value));
  const match = matchKey(target.keys, instance);
  const key = findAcceptedKey(target, login) ?? (match.kind === 'match' ? match.key : undefined);
  const hop = toSshHop(target, user);
  // ssh finds a default key and an alias's IdentityFile without -i.
  const isFoundBySsh = !key?.needsIdentityFlag && (key?.origin === 'default' || target.sshAlias !== undefined);
  if (isFoundBySsh) return hop;
  // The agent's keys are offered before the -i key, and could exhaust MaxAuthTries.
  const identitiesOnly = getKnownValue(target.keys)?.some(({ origin }) => origin === 'agent');
  return { ...hop, identity: getKeyFilePath(key), identitiesOnly };
}

/** Sets each target's `jumpHosts`, so that a suggested command takes the same path. */
export function attachJumpHosts(network: Network, targets: Target[]): Target[] {
  const chains = new Map<string, SshHop[]>();
  return targets.map((target) => {
    const jumpHosts = target.via === undefined ? undefined : chains.get(target.via);
    if (target.isJump) chains.set(target.id, [...(jumpHosts ?? []), describeJumpHost(network, target)]);
    return { ...target, jumpHosts };
  });
}
