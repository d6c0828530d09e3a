import type { EarlierProvisioner } from '../../../model/login.ts';
import { getCollectionItems, Unknown, type Value } from '../../../parsers/hcl/values/value.ts';
import { memoizeByObject } from '../../../util/collections.ts';
import { type BlockView, type Configuration, findReferencedResource, type ResourceInstance } from '../configuration.ts';
import {
  type ConnectionHop,
  type ConnectionSettings,
  listLocalExecResources,
  listProvisioners,
  listSshConnections,
} from '../connection-settings.ts';
import { readLocalFile } from '../text/files.ts';

const LOGIN_CHANGE_PATTERN =
  /useradd|adduser|newusers|usermod.* (-l|--login)|\busers?["']?\s*:|default_user|disable_root|ssh|passw|authorized|cloud\.cfg|realm|sssd|ldap/i;
const EXTERNAL_CODE_PATTERN =
  /\b(curl|wget|git|aws|ansible|puppet|chef|salt|base64|b64|gzip|tar|eval|source|make|cfn-init)\b|#include|\.(sh|py)\b|(^|[\s;&|])(\.\/|(sh|bash|python3?|perl|\.)[ \t]+\S)|^\s*(sudo\s+)?\//im;
/** Matches compressed or other binary data. */
const BINARY_DATA_PATTERN = /[^\P{Cc}\t\r\n]|\uFFFD/u;
const USER_CREATION_PATTERN = /useradd|adduser|newusers|usermod|\buser["']?\s*:/;
const ROOT_LOGIN_PATTERN = /PermitRootLogin|\/root\/\.ssh|disable_root/;
export const KEY_INSTALLATION_PATTERN = /authorized_key|ssh-copy-id|ssh-import-id|send-ssh-public-key/;
const INERT_ATTRIBUTE_PATTERN = /(^|_)(id|arn|ip|dns|dns_name|endpoint|address|port|bucket)$/;

/** Checks whether the commands in `value` may change users or keys. Returns false only if all of them are known. */
function mayChangeLogins(value: Value): boolean {
  if (value === null) return false;
  if (typeof value === 'string')
    return [LOGIN_CHANGE_PATTERN, EXTERNAL_CODE_PATTERN, BINARY_DATA_PATTERN].some((pattern) => pattern.test(value));
  if (!(value instanceof Unknown)) return getCollectionItems(value)?.some(mayChangeLogins) ?? true;
  return value.parts?.some(mayChangeLogins) ?? !INERT_ATTRIBUTE_PATTERN.test(value.reference?.attribute ?? '');
}

const ANY_MACHINE = '';

interface SetupProvisioner {
  resource: ResourceInstance;
  provisioner: BlockView;
  /** Absent for `local-exec`. */
  settings?: ConnectionSettings;
}

/** Returns the index key of `host`. The index only narrows the search, which would be quadratic in the fleet size. */
function getMachineKey(configuration: Configuration, host: Value): string {
  const resource = findReferencedResource(configuration, host);
  if (!resource) return ANY_MACHINE;
  if (resource.type === 'aws_eip') return getMachineKey(configuration, resource.get('instance'));
  return resource.type === 'aws_instance' ? resource.address : ANY_MACHINE;
}

function maySetUpLogin(provisioner: BlockView): boolean {
  if (provisioner.getSyntax('script') || provisioner.getSyntax('scripts')) return true;
  return mayChangeLogins(provisioner.get(provisioner.labels[0] === 'file' ? 'destination' : 'inline'));
}

function runsRemoteCommand(provisioner: BlockView): boolean {
  return /\b(ssh|scp|ansible|ssm|ec2-instance-connect)\b/.test(provisioner.getSyntax('command')?.source ?? '');
}

const indexSetupProvisioners = memoizeByObject((configuration: Configuration): Map<string, SetupProvisioner[]> => {
  const localProvisioners = listLocalExecResources(configuration).flatMap((resource) =>
    listProvisioners(resource, 'local-exec')
      .filter(runsRemoteCommand)
      .map((provisioner): SetupProvisioner => ({ resource, provisioner })),
  );
  const provisionersByMachine = new Map([[ANY_MACHINE, localProvisioners]]);
  for (const settings of listSshConnections(configuration)) {
    const { resource, provisioner } = settings;
    if (settings.when === 'destroy' || !maySetUpLogin(provisioner)) continue;
    const machineKey = getMachineKey(configuration, settings.get('host'));
    provisionersByMachine.getOrInsert(machineKey, []).push({ resource, provisioner, settings });
  }
  return provisionersByMachine;
});

function listKnownStrings(value: Value): string[] {
  if (typeof value === 'string') return [value];
  return (value instanceof Unknown ? value.parts : getCollectionItems(value))?.flatMap(listKnownStrings) ?? [];
}

/** Returns the known text of the commands, scripts and uploaded file of `provisioner`. */
const readProvisionerText = memoizeByObject((provisioner: BlockView): string => {
  const fileTexts = ['script', 'scripts', 'source'].flatMap((name) => {
    const run = provisioner.getScopedExpression?.(name)?.scope.run;
    const files = run ? listKnownStrings(provisioner.get(name)).map((path) => readLocalFile(run, path)) : [];
    return files.flatMap((file) => (typeof file === 'string' ? [] : file.bytes.toString()));
  });
  const values = ['inline', 'command', 'content', 'destination'].map((name) => provisioner.get(name));
  return [...values.flatMap(listKnownStrings), ...fileTexts].join('\n');
});

export function mayCreateUser(text: string, user: Value): boolean {
  if (user === 'root') return ROOT_LOGIN_PATTERN.test(text);
  const isNamed = typeof user === 'string' && new RegExp(`(?<![\\w/-])${RegExp.escape(user)}(?![\\w-])`).test(text);
  return isNamed && USER_CREATION_PATTERN.test(text);
}

function hasSameLogin(left: ConnectionSettings, right: ConnectionSettings): boolean {
  const hasSameSource = (name: string): boolean => left.getSyntax(name)?.source === right.getSyntax(name)?.source;
  return left.get('user') === right.get('user') && ['private_key', 'password', 'host_key'].every(hasSameSource);
}

/** Finds an earlier provisioner that connects with other credentials and may create the user or key in `settings`. */
export function findEarlierSetupProvisioner(
  configuration: Configuration,
  settings: ConnectionSettings,
  hop: ConnectionHop,
  user: Value,
): EarlierProvisioner | undefined {
  const isEarlier = ({ resource, provisioner, settings: candidateSettings }: SetupProvisioner): boolean => {
    if (hop === 'host' && candidateSettings && hasSameLogin(candidateSettings, settings)) return false;
    if (resource.address !== settings.resource.address) return configuration.dependsOn(settings.resource, resource);
    return settings.when === 'destroy' || provisioner.location.line < settings.provisioner.location.line;
  };
  const provisionersByMachine = indexSetupProvisioners(configuration);
  const machineKey = getMachineKey(configuration, settings.get(hop === 'host' ? 'host' : 'bastion_host'));
  const machineKeys = machineKey === ANY_MACHINE ? [...provisionersByMachine.keys()] : [machineKey, ANY_MACHINE];
  const findEarlier = (matchesText?: (text: string) => boolean): BlockView | undefined =>
    machineKeys
      .values()
      .flatMap((key) => provisionersByMachine.get(key) ?? [])
      .find((setup) => isEarlier(setup) && (matchesText?.(readProvisionerText(setup.provisioner)) ?? true))
      ?.provisioner;
  const firstProvisioner = findEarlier();
  if (!firstProvisioner) return undefined;
  const userCreator = findEarlier((text) => mayCreateUser(text, user));
  const keyInstaller = findEarlier((text) => KEY_INSTALLATION_PATTERN.test(text));
  const { location } = userCreator ?? keyInstaller ?? firstProvisioner;
  return { ...location, ...(userCreator && { createsUser: true }), ...(keyInstaller && { installsKey: true }) };
}
