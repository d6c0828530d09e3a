import type { Target } from '../../../model/evidence.ts';
import { createMissingFact, type Fact } from '../../../model/fact.ts';
import type { ConfiguredLogin, ConnectionArgument, KeyArgument, PrivateKeyIssue } from '../../../model/login.ts';
import type { LocalKey } from '../../../model/probe.ts';
import { EncodedUnknown } from '../../../parsers/hcl/functions/symbols.ts';
import { Unknown, type Value } from '../../../parsers/hcl/values/value.ts';
import { computeBlobFingerprint } from '../../../parsers/ssh-keys/fingerprint.ts';
import { type PrivateKeyParseResult, parseTerraformPrivateKey } from '../../../parsers/ssh-keys/terraform.ts';
import { readBlobKeyType } from '../../../parsers/ssh-keys/wire.ts';
import { isArgumentSet, toBooleanFact } from '../aws/arguments.ts';
import { mayBeOverwritten } from '../aws/key-files.ts';
import {
  detectPublicKeyType,
  findKeyPairByKey,
  findLocalFileContent,
  LOCAL_FILE_TYPES,
  toGeneratedKey,
  traceKeyReference,
} from '../aws/key-pairs.ts';
import type { Configuration } from '../configuration.ts';
import type { ConnectionHop, ConnectionSettings } from '../connection-settings.ts';
import { findEarlierSetupProvisioner } from './earlier-provisioners.ts';
import { findNewKeyRecipients } from './key-recipients.ts';
import { listQuotedReferences } from './quoted-references.ts';

interface LoginContext {
  configuration: Configuration;
  env: NodeJS.ProcessEnv;
}

interface LoginArgument extends ConnectionArgument {
  value: Value;
  source: string;
}

/** Matches a reference or a `file()` call. Neither contains a secret. */
const NON_SECRET_EXPRESSION =
  /^((trimspace|chomp|sensitive)\()?(file\([^\n]{1,120}\)|[a-z][\w-]*\.[\w.[\]"-]{1,120})\)?$/;

/** Finds `argument` for `hop`. An empty string counts as unset, and `bastion_*` falls back to the host's value. */
function findLoginArgument(
  settings: ConnectionSettings,
  hop: ConnectionHop,
  argument: string,
): LoginArgument | undefined {
  for (const name of hop === 'bastion' ? [`bastion_${argument}`, argument] : [argument]) {
    const value = settings.get(name);
    if (!isArgumentSet(value)) continue;
    return { name, location: settings.getLocation(name), value, source: settings.getSyntax(name)?.source ?? '' };
  }
  return undefined;
}

function toArgument({ name, location }: ConnectionArgument): ConnectionArgument {
  return { name, location };
}

function parseKeyValue(configuration: Configuration, value: Value): PrivateKeyParseResult {
  if (typeof value === 'string') return parseTerraformPrivateKey(value);
  const keyReference = traceKeyReference(configuration, value);
  if (keyReference?.resource.type === 'tls_private_key' && !keyReference.attribute.startsWith('private_key')) {
    return { issue: keyReference.attribute.startsWith('public_key') ? 'public-key' : 'not-a-key' };
  }
  if (keyReference?.resource.type === 'aws_key_pair' || value instanceof EncodedUnknown) return { issue: 'not-a-key' };
  const isFileName =
    keyReference && LOCAL_FILE_TYPES.includes(keyReference.resource.type) && keyReference.attribute === 'filename';
  return isFileName ? { issue: 'path' } : {};
}

function suggestKeyExpression(issue: PrivateKeyIssue, { value, source }: LoginArgument): string | undefined {
  if (issue === 'path') return String(value).startsWith('~') ? `file(pathexpand(${source}))` : `file(${source})`;
  if (issue !== 'public-key' || !NON_SECRET_EXPRESSION.test(source)) return undefined;
  const correctedSource = source
    .replace(/\.pub"/, '"')
    .replace(/(tls_private_key\..*)\.public_key_/, '$1.private_key_');
  return correctedSource === source ? undefined : correctedSource;
}

function describePrivateKey(
  loginArgument: LoginArgument,
  settings: ConnectionSettings,
  configuration: Configuration,
): { argument: KeyArgument; key: LocalKey } {
  const value = findLocalFileContent(configuration, settings.resource, loginArgument.source) ?? loginArgument.value;
  const { blob, issue } = parseKeyValue(configuration, value);
  const generatedKey = toGeneratedKey(traceKeyReference(configuration, value));
  const correction = issue && suggestKeyExpression(issue, loginArgument);
  const missingReason =
    value instanceof Unknown ? value.toMissingFact() : createMissingFact('its public key cannot be derived');
  return {
    argument: {
      ...toArgument(loginArgument),
      ...(issue && { issue }),
      ...(correction && { correction }),
      ...(blob && typeof value === 'string' && mayBeOverwritten(configuration, value) && { mayBeOverwritten: true }),
    },
    key: {
      label:
        generatedKey?.address ??
        (NON_SECRET_EXPRESSION.test(loginArgument.source) ? loginArgument.source : loginArgument.name),
      origin: 'connection',
      type: blob ? readBlobKeyType(blob) : missingReason,
      fingerprint: blob ? computeBlobFingerprint(blob) : missingReason,
      awsFingerprints: [],
      ...(generatedKey && { generatedKey }),
      ...(issue && { problem: { kind: 'malformed', detail: 'Terraform cannot read it as a private key' } }),
    },
  };
}

function getAgentStatus(settings: ConnectionSettings, env: NodeJS.ProcessEnv): ConfiguredLogin['agent'] {
  if (toBooleanFact(settings.get('agent')) === false) return 'off';
  return env.SSH_AUTH_SOCK ? 'present' : 'absent';
}

function toUserName(value: Value | undefined): Fact<string | null> {
  if (value instanceof Unknown) return value.toMissingFact();
  return value === undefined ? null : String(value);
}

function toTargetUser({ name, value }: ConfiguredLogin['user']): Target['user'] {
  if (value === null) return { value: 'root', origin: { kind: 'client-default', name: 'Terraform' } };
  return typeof value === 'string' ? { value, origin: { kind: 'connection-argument', name } } : null;
}

/** Builds the login settings of `hop`. If `private_key` is set, Terraform never offers the SSH agent's keys. */
export function buildConnectionLogin(
  settings: ConnectionSettings,
  hop: ConnectionHop,
  { configuration, env }: LoginContext,
): Pick<Target, 'user' | 'keys'> & { login: ConfiguredLogin } {
  const [user, keyArgument, password, certificate] = ['user', 'private_key', 'password', 'certificate'].map((name) =>
    findLoginArgument(settings, hop, name),
  );
  // Before Terraform 1.16, the bastion is also verified against `host_key`, regardless of `bastion_host_key`.
  const hostKeyArgument = findLoginArgument(settings, 'host', 'host_key');
  const privateKey = keyArgument && describePrivateKey(keyArgument, settings, configuration);
  const matchingKeyPair =
    privateKey && findKeyPairByKey(configuration, privateKey.key.generatedKey?.address ?? privateKey.key.fingerprint);
  const earlierProvisioner = findEarlierSetupProvisioner(configuration, settings, hop, user?.value ?? 'root');
  const generatedKey = privateKey?.key.generatedKey;
  const newKeyRecipients = generatedKey && findNewKeyRecipients(configuration, generatedKey.address);
  const quotedReferences = listQuotedReferences(settings, hop);
  const login: ConfiguredLogin = {
    hop,
    module: settings.resource.module.address,
    user: { ...toArgument(user ?? { name: 'user', location: settings.location }), value: toUserName(user?.value) },
    privateKey: privateKey?.argument ?? null,
    password: password ? toArgument(password) : null,
    hasCertificate: certificate !== undefined,
    agent: getAgentStatus(settings, env),
    hostKey: hostKeyArgument
      ? {
          ...toArgument(hostKeyArgument),
          type:
            detectPublicKeyType(configuration, hostKeyArgument.value) ??
            createMissingFact('the pinned host key is unknown'),
        }
      : null,
    ...(matchingKeyPair && { matchingKeyPair }),
    ...(earlierProvisioner && { earlierProvisioner }),
    ...(newKeyRecipients && { newKeyRecipients }),
    ...(quotedReferences.length > 0 && { quotedReferences }),
  };
  const agentKeys =
    login.agent === 'present' ? createMissingFact("the connection uses the SSH agent's keys, which are not read") : [];
  return { user: toTargetUser(login.user), keys: privateKey ? [privateKey.key] : agentKeys, login };
}
