// Gives `ssh` the accepted keys that have no file.
import { generateKeyPairSync } from 'node:crypto';
import { findAcceptedKey } from '../../engine/login/key.ts';
import { findDecisiveAttempt } from '../../engine/observation.ts';
import type { Evidence, Target } from '../../model/evidence.ts';
import { isMissing } from '../../model/fact.ts';
import { DEFAULT_MAX_AUTH_TRIES } from '../../model/probe.ts';
import { importEphemeralKey, importTemporaryIdentity } from '../../sources/ssh/index.ts';
import { InputError } from '../../util/input-error.ts';
import type { LiveRequest } from '../diagnose/request.ts';
import { selectCredentials } from '../diagnose/ssh-arguments.ts';
import type { PathProber } from './path-prober.ts';

/** A hop that the probe did not log in to may need the key too. */
export function needsEphemeralKey({ instanceConnect }: LiveRequest, { probe, instanceId }: Target): boolean {
  const login = findDecisiveAttempt(probe)?.login;
  return login
    ? login.ephemeralKey?.outcome === 'accepted'
    : Boolean(instanceConnect) && typeof instanceId === 'string';
}

async function pushKey(prober: PathProber, { network }: Evidence, target: Target): Promise<string | undefined> {
  const { user } = selectCredentials(network, target);
  if (!user || !target.scope) return undefined;
  const { privateKey } = generateKeyPairSync('ed25519');
  const destination = { instanceId: target.id, region: target.scope.region.value, user };
  const { pushEphemeralKey } = await importEphemeralKey();
  const result = await pushEphemeralKey(destination, await prober.getAwsSession(), prober.signal, privateKey);
  if (isMissing(result)) throw new InputError('bad-usage', `Cannot push a key to ${target.id}: ${result.missing}.`);
  return (await importTemporaryIdentity()).formatPrivateKey(privateKey);
}

/** Returns the accepted public key if the agent lists it so late that `ssh` would exceed `MaxAuthTries` first. */
async function readLateAgentKey({ env }: LiveRequest, target: Target): Promise<string | undefined> {
  const login = findDecisiveAttempt(target.probe)?.login;
  if (!login?.acceptedKey || !env.SSH_AUTH_SOCK || findAcceptedKey(target, login)?.origin !== 'agent') return undefined;
  const index = login.clientOrder?.indexOf(login.acceptedKey) ?? 0;
  if (index < Math.min(login.offeredKeys.length, DEFAULT_MAX_AUTH_TRIES)) return undefined;
  return (await importTemporaryIdentity()).readAgentPublicKey(env.SSH_AUTH_SOCK, login.acceptedKey);
}

/** Returns the selected key if it comes from a Terraform `connection` block. */
function findConnectionBlockKey({ declared }: LiveRequest, { network }: Evidence, target: Target): string | undefined {
  if (selectCredentials(network, target).key?.origin !== 'connection') return undefined;
  const text = (target.isJump ? declared?.bastion?.key : declared?.key)?.text;
  // ssh rejects CRLF and a missing final newline, which Terraform accepts.
  return text && `${text.trim().replaceAll('\r\n', '\n')}\n`;
}

/** Returns the content of a temporary identity file for each hop that needs one, by target ID. */
export async function prepareIdentityContents(
  prober: PathProber,
  request: LiveRequest,
  evidence: Evidence,
): Promise<Map<string, string>> {
  const contents = new Map<string, string>();
  await Promise.all(
    evidence.targets.map(async (target) => {
      const content = await (needsEphemeralKey(request, target)
        ? pushKey(prober, evidence, target)
        : (findConnectionBlockKey(request, evidence, target) ?? readLateAgentKey(request, target)));
      if (content) contents.set(target.id, content);
    }),
  );
  return contents;
}
