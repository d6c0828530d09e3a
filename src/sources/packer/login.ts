import type { BuilderIssue } from '../../model/builder.ts';
import type { Target } from '../../model/evidence.ts';
import { createMissingFact, getKnownValue } from '../../model/fact.ts';
import type { Instance } from '../../model/instance.ts';
import type { ConfiguredLogin, ConnectionArgument } from '../../model/login.ts';
import type { LocalKey } from '../../model/probe.ts';
import { Unknown } from '../../parsers/hcl/values/value.ts';
import { computeBlobFingerprint } from '../../parsers/ssh-keys/fingerprint.ts';
import { parseTerraformPrivateKey } from '../../parsers/ssh-keys/terraform.ts';
import { readBlobKeyType } from '../../parsers/ssh-keys/wire.ts';
import { tryReadTextFile } from '../../util/read-file.ts';
import { toStringFact } from '../terraform/index.ts';
import { getArgumentLocation, type PackerBuild } from './builds.ts';
import { findLocalPath } from './local-paths.ts';
import { maySet } from './validation.ts';

const KEY_FILE = 'ssh_private_key_file';
/** Far above the size of a private key. */
const MAX_KEY_FILE_BYTES = 2 ** 16;

/** Reads `ssh_private_key_file`, which Packer parses with the same Go library as Terraform. */
function readKeyFile({ source, address }: PackerBuild, dir: string, issues: BuilderIssue[]): LocalKey {
  const path = source.get(KEY_FILE);
  const localPath = typeof path === 'string' ? findLocalPath(dir, path) : undefined;
  const text = localPath && tryReadTextFile(localPath, MAX_KEY_FILE_BYTES);
  const { blob, issue } = text === undefined ? { blob: undefined, issue: undefined } : parseTerraformPrivateKey(text);
  if (issue) {
    const location = getArgumentLocation(source, KEY_FILE);
    const problem = issue === 'encrypted' ? 'encrypted-key' : 'key';
    issues.push({
      code: 'builder-setting-invalid',
      problem,
      setting: KEY_FILE,
      others: [],
      resource: address,
      location,
    });
  }
  const missingReason =
    path instanceof Unknown
      ? path.toMissingFact()
      : createMissingFact('the file cannot be read as a key on this machine');
  return {
    label: KEY_FILE,
    origin: 'connection',
    type: blob ? readBlobKeyType(blob) : missingReason,
    fingerprint: blob ? computeBlobFingerprint(blob) : missingReason,
    awsFingerprints: [],
  };
}

/** Gives `instance` the key pair that Packer creates or pushes for this build, and returns its key. */
function addTemporaryKeyPair(address: string, instance: Instance): LocalKey {
  const name = `${address}.temporary_key_pair`;
  const fingerprint = createMissingFact('Packer generates it during the build');
  const generatedKey = { address: name, isExported: false };
  instance.keyName = name;
  instance.keyPair = { name, address: name, fingerprint, generatedKey };
  return { label: name, origin: 'connection', type: fingerprint, fingerprint, awsFingerprints: [], generatedKey };
}

/** Builds the login of `build`, and sets the key pair of its `instance` if that is temporary. Appends to `issues`. */
export function buildLogin(
  build: PackerBuild,
  instance: Instance,
  dir: string,
  issues: BuilderIssue[],
): Pick<Target, 'user' | 'keys' | 'login'> {
  const { source, address } = build;
  const toArgument = (name: string): ConnectionArgument => ({ name, location: getArgumentLocation(source, name) });
  const [hasKeyFile, hasPairName, hasPassword, usesAgent] = [
    KEY_FILE,
    'ssh_keypair_name',
    'ssh_password',
    'ssh_agent_auth',
  ].map((name) => maySet(source, name));
  const fileKeys = hasKeyFile ? [readKeyFile(build, dir, issues)] : [];
  // Through Session Manager, Packer pushes the key of the file with EC2 Instance Connect.
  const isPushed = hasKeyFile && source.get('ssh_interface') === 'session_manager';
  const isTemporary = !hasPairName && (isPushed || !(hasKeyFile || hasPassword || usesAgent));
  const keys = isTemporary ? [addTemporaryKeyPair(address, instance)] : fileKeys;
  const userName = toStringFact(source.get('ssh_username')) ?? createMissingFact('ssh_username is empty');
  const login: ConfiguredLogin = {
    hop: 'host',
    module: '',
    user: { ...toArgument('ssh_username'), value: userName },
    privateKey: keys.length > 0 ? toArgument(KEY_FILE) : null,
    password: hasPassword ? toArgument('ssh_password') : null,
    hasCertificate: maySet(source, 'ssh_certificate_file'),
    // A key pair name without a key is reported as an invalid setting, so the login rules must not repeat it.
    agent: usesAgent || (hasPairName && !hasKeyFile) ? 'present' : 'off',
    hostKey: null,
  };
  const value = getKnownValue(userName);
  return {
    user: value ? { value, origin: { kind: 'connection-argument', name: 'ssh_username' } } : null,
    // Unlike Terraform, Packer offers the agent's keys as well as the key file.
    keys:
      login.agent === 'present' ? createMissingFact("the build uses the SSH agent's keys, which are not read") : keys,
    login,
  };
}
