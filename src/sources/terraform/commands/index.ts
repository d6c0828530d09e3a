import { relative } from 'node:path';
import type { CommandIssue } from '../../../model/command-connection.ts';
import { createMissingFact, getKnownValue } from '../../../model/fact.ts';
import { findImageUser } from '../../../model/images.ts';
import type { Instance } from '../../../model/instance.ts';
import { UNKNOWN_PLACEHOLDER } from '../../../model/located-text.ts';
import type { EarlierProvisioner } from '../../../model/login.ts';
import { LOOPBACK_HOST } from '../../../model/ssh-client.ts';
import { loadShellParser } from '../../../parsers/shell/index.ts';
import { listOpenSshConnections, type SshConnection } from '../../../parsers/shell/provisioning/local-ssh/openssh.ts';
import { describeReadableKeyFile } from '../aws/key-files.ts';
import { traceKeyReference } from '../aws/key-pairs.ts';
import { KEY_INSTALLATION_PATTERN, mayCreateUser } from '../connections/earlier-provisioners.ts';
import { buildHopTargets, type ConnectionTarget, type TargetContext } from '../connections/targets.ts';
import { listAnsibleConnections } from './ansible.ts';
import {
  type CommandConnection,
  createUnknownConnection,
  getSshOption,
  type IdentityFile,
  readIdentityFile,
  toConnectionSettings,
} from './connections.ts';
import { ApplyHistory } from './history.ts';
import { type StepProcess, Workspace } from './workspace.ts';

/** Bounds a fleet in which the provisioner of every instance connects to all of them. */
const MAX_CONNECTIONS = 2000;

/** The target of one hop of a command's connection. */
interface CommandHop {
  connection: CommandConnection;
  ssh: SshConnection;
  target: ConnectionTarget;
  instance: Instance | undefined;
  identity: IdentityFile | undefined;
  /** A command that may create the user or install the key of this hop. */
  earlierProvisioner?: EarlierProvisioner;
}

function listProcessConnections(workspace: Workspace, process: StepProcess): CommandConnection[] {
  if (process.missingReason) return [createUnknownConnection(process, process.missingReason)];
  if (process.name.startsWith('ansible')) return listAnsibleConnections(workspace, process);
  const hasPassword = process.wrapperNames.includes('sshpass');
  return listOpenSshConnections(process, (path) => workspace.readSshConfig(path, process)).map((ssh) => ({
    process,
    ssh,
    hasPassword,
  }));
}

function listConnections(workspace: Workspace): CommandConnection[] {
  const connections: CommandConnection[] = [];
  for (const process of workspace.processes) {
    const processConnections = listProcessConnections(workspace, process).filter(
      ({ ssh }) => ssh.jump || !LOOPBACK_HOST.test(ssh.host),
    );
    if (connections.length + processConnections.length > MAX_CONNECTIONS) {
      const reason = `local commands open more than ${MAX_CONNECTIONS} connections`;
      return [...connections, createUnknownConnection(process, reason)];
    }
    connections.push(...processConnections);
  }
  return connections;
}

function acceptsNewHostKey(ssh: SshConnection): boolean {
  return !/^(yes|true|ask)$/i.test(getSshOption(ssh, 'stricthostkeychecking') ?? 'ask');
}

function discardsHostKey(ssh: SshConnection): boolean {
  return getSshOption(ssh, 'userknownhostsfile') === '/dev/null';
}

/** If the key file of `hop` does not exist, finds the file to which the apply does write the private key of `key`. */
function findKeyPathMismatch(
  workspace: Workspace,
  { identity, connection: { process } }: CommandHop,
  key: string,
): { given: string; written: string } | undefined {
  const { placeholders, configuration } = workspace;
  const isKnown = (path: string): boolean => !path.includes(UNKNOWN_PLACEHOLDER);
  if (!identity || identity.file || !isKnown(identity.path) || /[%$]/.test(identity.path)) return undefined;
  const paths = workspace.listGeneratedPaths();
  if (!paths.every(isKnown) || workspace.processes.some(({ name }) => /^(cp|mv|ln|install)$/.test(name)))
    return undefined;
  const keyPath = paths.find((path) => {
    const text = workspace.findGeneratedFile(path, process)?.text ?? '';
    const reference = traceKeyReference(configuration, placeholders.decodeText(text));
    return reference?.resource.address === key && reference.attribute.startsWith('private_key');
  });
  return keyPath ? { given: relative(process.cwd, identity.path), written: relative(process.cwd, keyPath) } : undefined;
}

function findHopIssues(workspace: Workspace, history: ApplyHistory, hop: CommandHop): CommandIssue[] {
  const { connection, ssh, instance, identity } = hop;
  const { process } = connection;
  const isJump = ssh !== connection.ssh;
  const isProxyJump = isJump && connection.ssh.isProxyJump === true;
  const issues: CommandIssue[] = [];
  if (connection.isCommaMissing && !isJump) issues.push({ code: 'ansible-inventory-comma-missing' });
  if (!instance || process.when === 'destroy') return issues;
  const { writer, resource: keyResource } = identity?.file ?? {};
  const generatedKey = getKnownValue(instance.keyPair)?.generatedKey;
  // local-file-key-permissions reports the files of a generated key.
  const readableFile = keyResource && !generatedKey && describeReadableKeyFile(workspace.configuration, keyResource);
  // A redirection keeps the mode of an existing file, which is 0600 if mktemp created it.
  const isTemporaryFile =
    identity?.path.includes(UNKNOWN_PLACEHOLDER) && workspace.processes.some(({ name }) => name === 'mktemp');
  const isRedirectedKey = writer && !keyResource && !isTemporaryFile && /^(echo|printf|cat|tee)$/.test(writer.name);
  if ((isRedirectedKey || readableFile) && !history.hasOccurred('key-mode', process, instance.id))
    issues.push({ code: 'local-ssh-key-permissions', file: keyResource?.address });
  if (!instance.launch?.isNew) return issues;

  const isRetried =
    process.isRetried || connection.waitsForSshd || (getSshOption(ssh, 'connectionattempts') ?? '1') !== '1';
  if (!isJump && !isRetried && !history.hasOccurred('wait', process, instance.id))
    issues.push({ code: 'local-ssh-no-wait' });

  const generatedPaths = workspace.listGeneratedPaths();
  const mayKnowHostKey =
    ssh.options.has('userknownhostsfile') ||
    ssh.options.has('knownhostscommand') ||
    connection.mayRecordHostKey ||
    history.hasOccurred('host-key', process, instance.id) ||
    generatedPaths.some((path) => path.endsWith('known_hosts') && workspace.findGeneratedFile(path, process)?.resource);
  if (!acceptsNewHostKey(ssh) && (discardsHostKey(ssh) || !mayKnowHostKey))
    issues.push({ code: 'local-ssh-host-key-prompt', isProxyJump });

  if (connection.unreadSettings) return issues;
  const defaultUser = getKnownValue(findImageUser(instance.image))?.user;
  if (defaultUser && !ssh.options.has('user')) issues.push({ code: 'local-ssh-user-unset', defaultUser });

  const key = generatedKey?.address;
  const paths = key ? findKeyPathMismatch(workspace, hop, key) : undefined;
  const mayFindKey =
    (ssh.options.has('identityfile') && !paths && (identity?.file || generatedKey?.isExported)) ||
    connection.hasPassword ||
    instance.userData ||
    history.hasOccurred('agent-key', process, instance.id) ||
    generatedPaths.some((path) => /\.ssh\/id_/.test(path));
  if (key && !mayFindKey) issues.push({ code: 'local-ssh-key-not-offered', key, isProxyJump, paths });
  return issues;
}

/** Replaces the behavior of Terraform's SSH client in the login of `hop` with that of OpenSSH. */
function buildOpenSshLogin(workspace: Workspace, history: ApplyHistory, hop: CommandHop): Partial<ConnectionTarget> {
  const { target, ssh, instance, identity } = hop;
  const { process } = hop.connection;
  const { login } = target;
  if (!login || !instance) return {};
  const pair = getKnownValue(instance.keyPair);
  const hasAgentKeys =
    (workspace.env.SSH_AUTH_SOCK && !pair?.generatedKey) || history.hasOccurred('agent-key', process, instance.id);
  const mayUseAgent = hasAgentKeys && getSshOption(ssh, 'identitiesonly') !== 'yes';
  const path = identity && !identity.path.includes(UNKNOWN_PLACEHOLDER) && workspace.formatPath(identity.path);
  const keys = getKnownValue(target.keys)?.map((key) => ({
    ...key,
    origin: identity ? ('identity' as const) : ('default' as const),
    label: path || 'the key',
  }));
  return {
    keys:
      !keys || (mayUseAgent && login.matchingKeyPair !== pair?.address)
        ? createMissingFact(`${process.name} also offers the SSH agent's keys, which are not read`)
        : keys,
    login: {
      ...login,
      hasCertificate: ssh.options.has('certificatefile'),
      earlierProvisioner: login.earlierProvisioner ?? hop.earlierProvisioner,
      ...(history.hasOccurred('installed-key', process, instance.id) && {
        earlierProvisioner: { ...process.location, installsKey: true },
      }),
    },
  };
}

function toCommandTarget(workspace: Workspace, history: ApplyHistory, hop: CommandHop): ConnectionTarget {
  const { target, ssh, identity } = hop;
  const { process } = hop.connection;
  const { connection, port, user } = target;
  const origin = { kind: 'file', path: process.location.file, line: process.location.line } as const;
  const host = getKnownValue(target.host);
  const uncertainty = process.isConditional ? `${process.name} is in a conditional branch` : hop.connection.uncertainty;
  return {
    ...target,
    host: host ? { ...host, origin } : target.host,
    port: { ...port, origin: ssh.options.has('port') ? origin : { kind: 'default' } },
    user: user && { ...user, origin },
    ...buildOpenSshLogin(workspace, history, hop),
    connection: {
      ...connection,
      downgradeReason:
        connection.downgradeReason ?? (uncertainty ? { kind: 'may-not-exist', reason: uncertainty } : undefined),
      inheritedPort: undefined,
      issues: connection.issues?.filter(({ code }) => code !== 'through-proxy'),
      command: {
        program: process.name,
        line: process.provisioner.location.line,
        isFailureIgnored: process.isFailureIgnored || undefined,
        keyFile: history.hasOccurred('key-mode', process) ? undefined : identity?.file?.resource?.address,
        issues: findHopIssues(workspace, history, hop),
      },
    },
  };
}

function listHops(context: TargetContext, workspace: Workspace, connection: CommandConnection): CommandHop[] {
  return buildHopTargets(context, toConnectionSettings(workspace, connection)).map((target) => {
    const ssh = (target.connection.role === 'bastion' && connection.ssh.jump) || connection.ssh;
    const instance = context.model.network.instances.items[getKnownValue(target.instanceId) ?? ''];
    return { connection, ssh, target, instance, identity: readIdentityFile(workspace, connection.process, ssh) };
  });
}

/** Finds the command among `instanceHops` that logs in before `hop` with other credentials, and so may set up its login. */
function findEarlierLogin(
  workspace: Workspace,
  instanceHops: CommandHop[],
  hop: CommandHop,
): EarlierProvisioner | undefined {
  const user = getSshOption(hop.ssh, 'user');
  const processes = instanceHops
    .filter(({ ssh, identity }) => getSshOption(ssh, 'user') !== user || identity?.path !== hop.identity?.path)
    .map(({ connection }) => connection.process)
    .filter((process) => workspace.precedes(process, hop.connection.process));
  const text = processes.flatMap(({ args }) => args).join(' ');
  return (
    processes[0] && {
      ...processes[0].location,
      createsUser: mayCreateUser(text, user ?? null),
      installsKey: KEY_INSTALLATION_PATTERN.test(text),
    }
  );
}

function buildCommandTargets(context: TargetContext, directory: string): ConnectionTarget[] {
  const workspace = new Workspace(context.configuration, directory, context.env);
  const hops = listConnections(workspace).flatMap((connection) => listHops(context, workspace, connection));
  if (hops.length === 0) return [];
  const history = new ApplyHistory(workspace, context.model);
  for (const { connection, ssh, instance } of hops) {
    history.record('wait', connection.process, instance?.id);
    if (!discardsHostKey(ssh)) history.record('host-key', connection.process, instance?.id);
  }
  const hopsByInstance = Map.groupBy(hops, ({ instance }) => instance);
  return hops.map((hop) => {
    const earlierProvisioner = hop.instance && findEarlierLogin(workspace, hopsByInstance.get(hop.instance) ?? [], hop);
    return toCommandTarget(workspace, history, { ...hop, earlierProvisioner });
  });
}

/**
 * Creates the function that builds the targets of every SSH client that a `local-exec` provisioner or an `external` data
 * source runs. `directory` is that of the root module.
 */
export async function createCommandTargetBuilder(directory: string): Promise<TargetContext['buildCommandTargets']> {
  await loadShellParser();
  return (context) => buildCommandTargets(context, directory);
}
