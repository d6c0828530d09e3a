import { createHash } from 'node:crypto';
import ssh2 from 'ssh2';

export interface DemoKey {
  /** In OpenSSH's file format. */
  privateKey: string;
  /** An `authorized_keys` line. */
  publicKey: string;
  awsFingerprint: string;
}

/** Generates an Ed25519 key pair. */
export function generateDemoKey(comment: string = ''): DemoKey {
  const pair = ssh2.utils.generateKeyPairSync('ed25519', { comment });
  const parsed = ssh2.utils.parseKey(pair.private);
  // ssh2 drops a public key's leading zero byte, which corrupts about one key in 256.
  if (parsed instanceof Error) return generateDemoKey(comment);
  const awsFingerprint = createHash('sha256').update(parsed.getPublicSSH()).digest('base64');
  return { privateKey: pair.private, publicKey: pair.public, awsFingerprint };
}
