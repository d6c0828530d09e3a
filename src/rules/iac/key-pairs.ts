import { createManualFix, defineFinding, defineFindings } from '../../engine/finding.ts';
import { formatHclAttributes } from '../../engine/fix/hcl.ts';
import { type ConfigurationFinding, defineRule } from '../../engine/rule.ts';
import type { Target } from '../../model/evidence.ts';
import { getKnownValue } from '../../model/fact.ts';
import type { Instance } from '../../model/instance.ts';
import type { ReadableKeyFile } from '../../model/login.ts';
import type { KeyPairScopeMismatch } from '../../model/terraform.ts';
import { deduplicateBy } from '../../util/collections.ts';
import { checkQuotedKeyName } from '../auth/quoted-references.ts';

const SCOPE_PREFIXES = { region: 'in ', account: 'in account ', credentials: 'with ' };
const UNSUPPORTED_KEY_TYPE = /^(ecdsa-|sk-|ssh-dss|ssh-mldsa)/;
const KEY_FILE_NAME = /\.(pem|ppk|pub)$|^(~|\.{0,2})\/|^[A-Za-z]:\\/;

const findings = defineFindings({
  'key-pair-elsewhere': defineFinding<KeyPairScopeMismatch & { isDefinite: boolean }>({
    layer: 'terraform',
    severity: 'error',
    formatSummary: ({ keyPair, instance, mismatch: { kind, keyPairValue } }) =>
      `${keyPair} is created ${SCOPE_PREFIXES[kind]}${keyPairValue}, but ${instance} is not.`,
    formatMessage: ({
      keyPair,
      instance,
      mismatch: { kind, instanceValue, keyPairValue },
      keyPairProvider,
      isDefinite,
    }) =>
      `${keyPair} is created ${SCOPE_PREFIXES[kind]}${keyPairValue} (provider ${keyPairProvider}), and ${instance} ${SCOPE_PREFIXES[kind]}${instanceValue}. A key pair belongs to one region of one account, so the launch fails with InvalidKeyPair.NotFound${isDefinite ? '' : ", unless a key pair with that name exists in the instance's account and region"}.`,
    getSeverity: ({ isDefinite }) => (isDefinite ? 'error' : 'warning'),
    createFix: ({ keyPair, mismatch, instanceProvider, keyPairProvider }) => {
      // With one provider, only the `region` argument of a resource can make the regions differ.
      const isRegionArgumentMismatch = instanceProvider === keyPairProvider && mismatch.kind === 'region';
      const setting = formatHclAttributes(
        isRegionArgumentMismatch ? { region: mismatch.instanceValue } : { provider: { hcl: instanceProvider } },
      );
      return createManualFix(`Create ${keyPair} in the instance's account and region.`, setting.join('\n'));
    },
  }),
  'key-name-is-file-name': defineFinding<{ keyName: string }>({
    layer: 'terraform',
    severity: 'warning',
    formatSummary: ({ keyName }) => `key_name "${keyName}" looks like a file name.`,
    formatMessage: ({ keyName }) =>
      `key_name is the name of a key pair in EC2, but "${keyName}" looks like a file name. The launch fails with InvalidKeyPair.NotFound, unless a key pair has exactly that name.`,
    createFix: () => createManualFix("Set key_name to the key pair's name, which has no directory or extension."),
  }),
  'local-file-key-permissions': defineFinding<ReadableKeyFile>({
    layer: 'local',
    severity: 'warning',
    formatSummary: ({ address }) => `${address} writes a private key that OpenSSH will reject.`,
    formatMessage: ({ address, mode }) =>
      `${address} writes the private key with file_permission ${mode}, less the umask. OpenSSH ignores a key that group or others can access, with "UNPROTECTED PRIVATE KEY FILE".`,
    getSeverity: ({ isUsedByOpenSsh }) => (isUsedByOpenSsh ? 'warning' : 'note'),
    createFix: ({ address }) => createManualFix(`Restrict the mode in ${address}.`, 'file_permission = "0600"'),
  }),
  'key-pair-type-refused': defineFinding<{ pair: string; type: string; generator?: string }>({
    layer: 'terraform',
    severity: 'error',
    formatSummary: ({ pair }) => `EC2 does not support the key type of ${pair}.`,
    formatMessage: ({ pair, type }) =>
      `${pair} contains a key of type ${type}. EC2 imports only RSA and Ed25519 keys, so the apply fails with "InvalidKey.Format: Key is not in valid OpenSSH public key format".`,
    createFix: ({ generator }) =>
      generator
        ? createManualFix(
            `Configure ${generator} to generate an Ed25519 key, or an RSA key for Windows.`,
            'algorithm = "ED25519"',
          )
        : createManualFix('Use a key from "ssh-keygen -t ed25519", or an RSA key for Windows.'),
  }),
});

function reportKeyPairScopeMismatch(keyPair: KeyPairScopeMismatch): ConfigurationFinding {
  const { instance, location, mismatch, isReferenced } = keyPair;
  const args = { ...keyPair, isDefinite: isReferenced && mismatch.kind !== 'credentials' };
  return { ...findings.create('key-pair-elsewhere', args, { location, resource: instance }), target: instance };
}

function checkKeyType({ id, keyPair }: Instance): ConfigurationFinding[] {
  const { address, generatedKey, importedKey } = getKnownValue(keyPair) ?? {};
  if (!address || !importedKey || !UNSUPPORTED_KEY_TYPE.test(importedKey.type)) return [];
  const args = { pair: address, type: importedKey.type, generator: generatedKey?.address };
  return [
    {
      ...findings.create('key-pair-type-refused', args, { resource: address, location: importedKey.location }),
      target: id,
    },
  ];
}

function checkKeyName({ id, keyName, keyPair, launch, location }: Instance): ConfigurationFinding[] {
  const name = getKnownValue(keyName);
  if (!name || !launch?.isNew || getKnownValue(keyPair) || !KEY_FILE_NAME.test(name)) return [];
  return [{ ...findings.create('key-name-is-file-name', { keyName: name }, { resource: id, location }), target: id }];
}

/** Reports each key file of the instances' key pairs that OpenSSH rejects. `--require-ssh` implies an OpenSSH client. */
function checkKeyFiles(instances: Instance[], targets: Target[]): ConfigurationFinding[] {
  const isSshRequired = targets.some(
    ({ connection }) => connection?.role === 'described' && !connection.downgradeReason,
  );
  const usedFiles = new Set(targets.map(({ connection }) => connection?.command?.keyFile));
  const files = instances.flatMap(({ keyPair }) => getKnownValue(keyPair)?.generatedKey?.readableFiles ?? []);
  return deduplicateBy(files, ({ address }) => address).map((file) => {
    const args = { ...file, isUsedByOpenSsh: file.isUsedByOpenSsh || isSshRequired || usedFiles.has(file.address) };
    const details = { resource: file.address, location: file.location };
    return { ...findings.create('local-file-key-permissions', args, details), target: file.address };
  });
}

/** Checks that EC2 can import each key pair, and that it is in the account and region of its instance. */
export const keyPairsRule = defineRule({
  scope: 'configuration',
  findings: [findings],
  evaluate: ({ iac, network, targets }) => [
    ...(iac?.terraform?.providers?.keyPairMismatches ?? []).map(reportKeyPairScopeMismatch),
    ...deduplicateBy(Object.values(network.instances.items).flatMap(checkKeyType), ({ resource }) => resource ?? ''),
    ...Object.values(network.instances.items).flatMap((instance) => [
      ...checkKeyName(instance),
      ...checkQuotedKeyName(instance),
    ]),
    ...checkKeyFiles(Object.values(network.instances.items), targets),
  ],
});
