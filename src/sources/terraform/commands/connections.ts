import { createMissingFact, type Missing } from '../../../model/fact.ts';
import { UNKNOWN_PLACEHOLDER } from '../../../model/located-text.ts';
import { Unknown, type Value } from '../../../parsers/hcl/values/value.ts';
import type { SshConnection } from '../../../parsers/shell/provisioning/local-ssh/openssh.ts';
import { parseTerraformPrivateKey } from '../../../parsers/ssh-keys/terraform.ts';
import { traceKeyReference } from '../aws/key-pairs.ts';
import type { ConnectionSettings } from '../connection-settings.ts';
import { PLACEHOLDER } from './placeholders.ts';
import type { GeneratedFile, StepProcess, Workspace } from './workspace.ts';

/** One connection that a local command opens. */
export interface CommandConnection {
  process: StepProcess;
  ssh: SshConnection;
  /** Why the destination cannot be determined. */
  missingFact?: Missing;
  /** Why the command may not connect to this host. */
  uncertainty?: string;
  hasPassword?: boolean;
  /** The command itself retries, or waits until the host accepts connections. */
  waitsForSshd?: boolean;
  /** The command itself may add the host key to known_hosts. */
  mayRecordHostKey?: boolean;
  isCommaMissing?: boolean;
  /** Why a file that may set the user or the key was not read. */
  unreadSettings?: Missing;
}

export interface IdentityFile {
  /** An absolute path. */
  path: string;
  file: GeneratedFile | undefined;
  key: Value;
}

export function createUnknownConnection(process: StepProcess, reason: string | Missing): CommandConnection {
  const { missing, ...details } = typeof reason === 'string' ? createMissingFact(reason) : reason;
  const missingFact = { ...details, missing: missing.replace(PLACEHOLDER, '…') };
  return { process, ssh: { host: UNKNOWN_PLACEHOLDER, options: new Map() }, missingFact };
}

export function getSshOption({ options }: SshConnection, keyword: string): string | undefined {
  return options.get(keyword)?.[0];
}

/** Reads the private key of `ssh`. Returns `undefined` unless it names exactly one. */
export function readIdentityFile(
  workspace: Workspace,
  process: StepProcess,
  ssh: SshConnection,
): IdentityFile | undefined {
  const [name, otherName] = new Set(ssh.options.get('identityfile'));
  if (!name || otherName) return undefined;
  const path = workspace.resolvePath(process.cwd, name);
  const file = workspace.readFile(path, process);
  const value = workspace.placeholders.decodeText(file?.text ?? name);
  // OpenSSH reads key formats that Terraform rejects, so only a key that both accept is compared.
  const isKey =
    typeof value === 'string'
      ? !parseTerraformPrivateKey(value).issue
      : traceKeyReference(workspace.configuration, value)?.attribute.startsWith('private_key');
  const reason = value instanceof Unknown ? value : `the key file of ${process.name} cannot be read as a private key`;
  return { path, file, key: isKey ? value : new Unknown(reason) };
}

function resolveHostValue({ placeholders, configuration }: Workspace, ssh: SshConnection): Value {
  if (ssh.missingReason) return new Unknown(ssh.missingReason);
  if (ssh.hasUnknownOptions) return new Unknown('an argument with an unknown value may set a port or a jump host');
  const isAlias = /^[\w-]+$/.test(ssh.host) && !ssh.host.includes(UNKNOWN_PLACEHOLDER);
  return isAlias && configuration.listResources('aws_instance').length > 0
    ? new Unknown('its host name has no domain, so it may be an alias in your ssh_config')
    : placeholders.decodeText(ssh.host);
}

function listHopArguments(workspace: Workspace, process: StepProcess, ssh: SshConnection): [string, Value][] {
  const { placeholders } = workspace;
  const user = getSshOption(ssh, 'user');
  const userReason = `${process.name} is given no user, so it uses your ssh_config or your local user name`;
  const keyReason = `${process.name} is not given exactly one key, so it offers those of your agent and ~/.ssh`;
  return [
    ['host', resolveHostValue(workspace, ssh)],
    ['port', placeholders.decodeText(getSshOption(ssh, 'port') ?? '22')],
    ['user', user ? placeholders.decodeText(user) : new Unknown(userReason)],
    ['private_key', readIdentityFile(workspace, process, ssh)?.key ?? new Unknown(keyReason)],
  ];
}

/** Expresses `connection` as the equivalent `connection` block. Every argument that has a Terraform default is set. */
export function toConnectionSettings(workspace: Workspace, connection: CommandConnection): ConnectionSettings {
  const { process, ssh, missingFact, hasPassword, unreadSettings } = connection;
  const { resource, provisioner, location, when } = process;
  const values = new Map<string, Value>([...listHopArguments(workspace, process, ssh), ['agent', false]]);
  for (const [name, value] of ssh.jump ? listHopArguments(workspace, process, ssh.jump) : [])
    values.set(`bastion_${name}`, value);
  if (ssh.jump?.jump) values.set('proxy_host', new Unknown('it is an earlier jump host'));
  if (unreadSettings && !ssh.options.has('user'))
    values.set('user', new Unknown({ ...unreadSettings, missing: unreadSettings.missing.replace(PLACEHOLDER, '…') }));
  if (missingFact) values.set('host', new Unknown(missingFact));
  if (hasPassword) values.set('password', new Unknown('it is a password'));
  if (hasPassword && !ssh.options.has('identityfile')) values.delete('private_key');
  const attribute = provisioner.getSyntax(resource === provisioner ? 'program' : 'command');
  return {
    resource,
    provisioner,
    location,
    blocks: [],
    isDeclared: true,
    when,
    onFailure: process.isFailureIgnored ? 'continue' : process.onFailure,
    get: (name) => values.get(name) ?? null,
    getSyntax: (name) => (attribute && values.has(name) ? { ...attribute, source: '' } : undefined),
    getLocation: () => location,
  };
}
