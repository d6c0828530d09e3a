import { generateKeyPairSync, type KeyObject } from 'node:crypto';
import { EC2InstanceConnectClient, SendSSHPublicKeyCommand } from '@aws-sdk/client-ec2-instance-connect';
import { createMissingFact, isMissing, type Missing } from '../../../model/fact.ts';
import { SEND_PUBLIC_KEY_ACTION } from '../../../model/tunnel.ts';
import { toKeyMaterial } from '../../../parsers/ssh-keys/material.ts';
import type { AwsSession } from '../../aws/index.ts';
import { type KeyHandle, toKeyHandle } from '../keys/entry.ts';

/**
 * Generates a key and pushes it with EC2 Instance Connect, the only AWS write that sshwhy makes. The key is valid for
 * 60 seconds, and the private key stays in memory.
 */
export async function pushEphemeralKey(
  { instanceId, region, user }: { instanceId: string; region: string; user: string },
  session: AwsSession,
  signal: AbortSignal,
  privateKey: KeyObject = generateKeyPairSync('ed25519').privateKey,
): Promise<KeyHandle | Missing> {
  const key = toKeyHandle(toKeyMaterial(privateKey));
  if (!key) throw new Error('Cannot generate an Ed25519 key.');
  const client = new EC2InstanceConnectClient(session.buildClientConfig('ec2_instance_connect', region));
  const SSHPublicKey = `ssh-ed25519 ${key.blob.toString('base64')}`;
  const command = new SendSSHPublicKeyCommand({ InstanceId: instanceId, InstanceOSUser: user, SSHPublicKey });
  const response = await session.request(SEND_PUBLIC_KEY_ACTION, (timeoutSignal) =>
    client.send(command, { abortSignal: AbortSignal.any([signal, timeoutSignal]) }),
  );
  if (isMissing(response)) return response;
  // The SDK accepts an empty response body, and a key that was never delivered would look like a rejection by the host.
  return response.Success ? key : createMissingFact(`${SEND_PUBLIC_KEY_ACTION} did not report success`);
}
