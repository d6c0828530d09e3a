import { createMissingFact, type Fact, getKnownValue, isMissing } from '../../../model/fact.ts';
import type { Instance, KeyPair } from '../../../model/instance.ts';
import type { GeneratedKey, InstanceLaunch, ReadableKeyFile } from '../../../model/login.ts';
import type { Attribute, Block } from '../../../parsers/hcl/syntax/ast.ts';
import { Unknown, type Value } from '../../../parsers/hcl/values/value.ts';
import { computePublicKeyFingerprint, parsePublicKeyBlob } from '../../../parsers/ssh-keys/fingerprint.ts';
import { readBlobKeyType } from '../../../parsers/ssh-keys/wire.ts';
import { memoizeByObject } from '../../../util/collections.ts';
import { type BlockView, type Configuration, listResourcesByTypes, type ResourceInstance } from '../configuration.ts';
import type { TerraformModule } from '../module.ts';
import { findIgnitionLogins } from './ignition.ts';
import { describeReadableKeyFile } from './key-files.ts';
import { isNewResource } from './preexisting.ts';
import { findScopeDifference } from './provider-scope.ts';

export const LOCAL_FILE_TYPES = ['local_file', 'local_sensitive_file'];
const LOCAL_FILE_READ = /^(?:trimspace\(|chomp\()?file\((local_(?:sensitive_)?file\.[\w-]+)\.filename\)\)?$/;
/** Guards against cycles. In practice a key passes through at most two files or data sources. */
const MAX_INDIRECTIONS = 8;
const TLS_KEY_TYPES = new Map<Value, string>([
  ['RSA', 'ssh-rsa'],
  ['ED25519', 'ssh-ed25519'],
  ['ECDSA', 'ecdsa-sha2'],
]);

/** A resource attribute whose value is known only after apply. */
interface KeyReference {
  resource: ResourceInstance;
  attribute: string;
}

/** Returns the single reference that `value` consists of, ignoring trailing whitespace or a key comment. */
function findSoleReference(value: Value): Unknown | undefined {
  if (!(value instanceof Unknown)) return undefined;
  if (value.reference) return value;
  const [firstPart, nextPart = ''] = (value.parts ?? []).filter((part) => part !== '\n');
  return firstPart instanceof Unknown && typeof nextPart === 'string' && /^(\s|$)/.test(nextPart)
    ? findSoleReference(firstPart)
    : undefined;
}

function getFileContent(file: ResourceInstance): Value {
  return file.get('content') ?? file.get('sensitive_content');
}

/**
 * Returns the content of the `local_file` that expression `source` reads, as in `file(local_file.key.filename)`. That
 * call returns what the apply writes, not what is on disk now.
 */
export function findLocalFileContent(
  configuration: Configuration,
  reader: ResourceInstance,
  source: string = '',
): Value {
  const address = LOCAL_FILE_READ.exec(source)?.[1];
  const file = address && configuration.findResource([reader.module.address, address].filter(Boolean).join('.'));
  return file ? getFileContent(file) : null;
}

/** Traces the key in `value` to the attribute that produces it, through local files and `tls_public_key`. */
export function traceKeyReference(
  configuration: Configuration,
  value: Value,
  depth: number = 0,
): KeyReference | undefined {
  const reference = findSoleReference(value)?.reference;
  const resource = reference && configuration.findResource(reference.address);
  if (!reference || !resource || depth > MAX_INDIRECTIONS) return undefined;
  const { attribute } = reference;
  if (resource.type === 'tls_public_key' && attribute.startsWith('public_key')) {
    const privateKey = resource.get('private_key_openssh') ?? resource.get('private_key_pem');
    const origin = traceKeyReference(configuration, privateKey, depth + 1);
    return origin && { resource: origin.resource, attribute };
  }
  if (resource.mode === 'data' && LOCAL_FILE_TYPES.includes(resource.type) && attribute === 'content') {
    const localFile = indexLocalFiles(configuration).get(resource.get('filename'));
    return localFile && traceKeyReference(configuration, getFileContent(localFile), depth + 1);
  }
  return { resource, attribute };
}

const indexLocalFiles = memoizeByObject((configuration: Configuration): Map<Value, ResourceInstance> => {
  const files = listResourcesByTypes(configuration, LOCAL_FILE_TYPES);
  return new Map(files.map((file) => [file.get('filename'), file]));
});

function listNonConnectionAttributes({ type, body }: Block): Attribute[] {
  if (type === 'connection') return [];
  return [...body.attributes.values(), ...body.blocks.flatMap(listNonConnectionAttributes)];
}

/** Lists the names of the `tls_private_key` resources whose private key is used outside a connection block. */
const listExportedKeyNames = memoizeByObject((module: TerraformModule): Set<string> => {
  const calls = [...module.calls.values()].map(({ block }) => block);
  const blocks = [...module.resources.values(), ...module.outputs.values(), ...calls];
  const attributes = [...module.locals.values(), ...blocks.flatMap(listNonConnectionAttributes)];
  const uses = attributes.flatMap(({ source }) => [
    ...source.matchAll(/tls_private_key\.([\w-]+)(?:\[[^\]]*\]|\.[\d*]+)?(\.public_key)?/g),
  ]);
  return new Set(uses.flatMap(([, name = '', publicKeySuffix]) => (publicKeySuffix ? [] : [name])));
});

export function toGeneratedKey(keyReference: KeyReference | undefined): GeneratedKey | undefined {
  if (keyReference?.resource.type !== 'tls_private_key') return undefined;
  const { address, module, name } = keyReference.resource;
  return { address, isExported: listExportedKeyNames(module.module).has(name) };
}

/** Returns the type of a literal or yet-to-be-generated `publicKey`, such as `ssh-ed25519`. */
export function detectPublicKeyType(configuration: Configuration, publicKey: Value): string | undefined {
  const blob = typeof publicKey === 'string' ? parsePublicKeyBlob(publicKey) : undefined;
  if (blob) return readBlobKeyType(blob);
  const resource = traceKeyReference(configuration, publicKey)?.resource;
  return resource?.type === 'tls_private_key' ? TLS_KEY_TYPES.get(resource.get('algorithm')) : undefined;
}

function computeFingerprint(publicKey: Value): Fact<string> {
  if (typeof publicKey === 'string') return computePublicKeyFingerprint(publicKey);
  return publicKey instanceof Unknown ? publicKey.toMissingFact() : createMissingFact('the key pair has no public_key');
}

/** Indexes the files that OpenSSH will reject, by the address of the `tls_private_key` that they contain. */
const indexReadableKeyFiles = memoizeByObject((configuration: Configuration): Map<string, ReadableKeyFile[]> => {
  const filesByKey = new Map<string, ReadableKeyFile[]>();
  for (const file of listResourcesByTypes(configuration, LOCAL_FILE_TYPES)) {
    const key = traceKeyReference(configuration, getFileContent(file));
    const readableFile = key?.attribute.startsWith('private_key') && describeReadableKeyFile(configuration, file);
    if (key && readableFile) filesByKey.getOrInsert(key.resource.address, []).push(readableFile);
  }
  return filesByKey;
});

function describeKeyPair(configuration: Configuration, resource: ResourceInstance): KeyPair {
  const name = resource.getAttribute('key_name');
  const fileContent = findLocalFileContent(configuration, resource, resource.getSyntax('public_key')?.source);
  const publicKey = fileContent ?? resource.get('public_key') ?? resource.getAttribute('public_key');
  const generatedKey = toGeneratedKey(traceKeyReference(configuration, publicKey));
  const readableFiles = generatedKey && indexReadableKeyFiles(configuration).get(generatedKey.address);
  const type = resource.mode === 'managed' && detectPublicKeyType(configuration, publicKey);
  return {
    name: typeof name === 'string' ? name : resource.address,
    ...(resource.mode === 'managed' && { address: resource.address }),
    fingerprint: computeFingerprint(publicKey),
    ...(generatedKey && { generatedKey: { ...generatedKey, ...(readableFiles && { readableFiles }) } }),
    ...(type && { importedKey: { type, location: resource.location } }),
  };
}

const indexKeyPairsByName = memoizeByObject((configuration: Configuration): Map<Value, ResourceInstance[]> => {
  const keyPairs = [
    ...configuration.listResources('aws_key_pair'),
    ...configuration.listResources('data.aws_key_pair'),
  ];
  return Map.groupBy(keyPairs, (pair) => pair.getAttribute('key_name'));
});

const indexKeyPairsByKey = memoizeByObject((configuration: Configuration): Map<string | undefined, string> => {
  const keyPairs = configuration.listResources('aws_key_pair').map((pair) => describeKeyPair(configuration, pair));
  return new Map(
    keyPairs.map((pair) => [pair.generatedKey?.address ?? getKnownValue(pair.fingerprint), pair.address ?? pair.name]),
  );
});

/** Finds the address of the key pair created from `key`, which is a fingerprint or a `tls_private_key` address. */
export function findKeyPairByKey(configuration: Configuration, key: Fact<string>): string | undefined {
  return isMissing(key) ? undefined : indexKeyPairsByKey(configuration).get(key);
}

/** Lists the key pairs that `keyName` may refer to. The same name can exist in multiple regions. */
export function listKeyPairsByName(configuration: Configuration, keyName: Value): ResourceInstance[] {
  if (typeof keyName === 'string') return indexKeyPairsByName(configuration).get(keyName) ?? [];
  if (!(keyName instanceof Unknown)) return [];
  const { reference, parts } = keyName;
  const pair = reference && configuration.findResource(reference.address);
  if (pair?.type === 'aws_key_pair' && ['id', 'key_name'].includes(reference?.attribute ?? '')) return [pair];
  // A reference to a name such as "deploy-${random_pet.id}" evaluates to the same object as the argument.
  return reference || parts ? (indexKeyPairsByName(configuration).get(keyName) ?? []) : [];
}

/** Resolves the key pair of `instance`, ignoring key pairs of the same name in another region or account. */
function resolveKeyPair(
  configuration: Configuration,
  keyName: Value,
  instance: ResourceInstance,
): Pick<Instance, 'keyName' | 'keyPair'> {
  if (keyName === null || keyName === '') return { keyName: null, keyPair: null };
  const namedPairs = listKeyPairsByName(configuration, keyName);
  const sameScopePairs = namedPairs.filter((pair) => !findScopeDifference(instance, pair));
  const managedPairs = sameScopePairs.filter(({ mode }) => mode === 'managed');
  const [firstPair, secondPair] = managedPairs.length > 0 ? managedPairs : sameScopePairs;
  if (firstPair && !secondPair) {
    const keyPair = describeKeyPair(configuration, firstPair);
    return { keyName: keyPair.name, keyPair };
  }
  if (keyName instanceof Unknown) return { keyName: keyName.toMissingFact(), keyPair: keyName.toMissingFact() };
  const reason = secondPair
    ? 'multiple key pairs have that name'
    : 'its key pair is not defined in this configuration for that account and region';
  return { keyName: String(keyName), keyPair: createMissingFact(reason) };
}

function buildLaunchFacts(
  configuration: Configuration,
  instance: ResourceInstance,
  template: BlockView | undefined,
): InstanceLaunch {
  const metadataLocation = [instance, template]
    .flatMap((view) => view?.listBlocks('metadata_options') ?? [])
    .map((block) => (block instanceof Unknown ? undefined : block.getSyntax('http_endpoint')?.location))
    .find(Boolean);
  const ignition = findIgnitionLogins(configuration, instance.get('user_data') ?? template?.get('user_data') ?? null);
  return {
    isNew: isNewResource(instance),
    module: instance.module.address,
    ...(metadataLocation && { metadataLocation }),
    ...(ignition && { ignition }),
  };
}

/** Resolves the key pair of `instance` and the other launch settings that affect who can log in. */
export function resolveInstanceKeySettings(
  configuration: Configuration,
  keyName: Value,
  instance: ResourceInstance,
  template?: ResourceInstance,
): Pick<Instance, 'keyName' | 'keyPair' | 'launch'> {
  return {
    ...resolveKeyPair(configuration, keyName, instance),
    launch: buildLaunchFacts(configuration, instance, template),
  };
}
