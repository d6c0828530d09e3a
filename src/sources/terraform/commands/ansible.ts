import { isIpAddress } from '../../../model/address.ts';
import { createMissingFact, type Fact, getKnownValue, isMissing } from '../../../model/fact.ts';
import { UNKNOWN_PLACEHOLDER } from '../../../model/located-text.ts';
import { Unknown } from '../../../parsers/hcl/values/value.ts';
import { parseSshCommand } from '../../../parsers/shell/provisioning/local-ssh/openssh.ts';
import { listOverlayPaths, resolveOverlayPath } from '../../../util/overlay.ts';
import {
  type AnsibleFiles,
  type AnsibleHostSettings,
  type AnsibleRun,
  DISK_FILES,
  loadAnsibleRun,
  parseAnsibleCommand,
} from '../../ansible/index.ts';
import { type CommandConnection, createUnknownConnection } from './connections.ts';
import type { StepProcess, Workspace } from './workspace.ts';

const SSH_CONNECTION_PLUGIN = /^(ssh|smart|paramiko(_ssh)?)$/;
/** Matches a line that is only the output of a command, and so may be any number of hosts or variables. */
const UNKNOWN_LINE = new RegExp(
  `^${UNKNOWN_PLACEHOLDER}(?!_\\d+_)\\s*?$|^${UNKNOWN_PLACEHOLDER}${UNKNOWN_PLACEHOLDER}`,
  'm',
);

/** Checks whether the value of `-i` is an IP address or a DNS name, which Ansible reads as a path. */
function isBareAddress({ placeholders }: Workspace, inventory: string): boolean {
  const value = placeholders.decodeText(inventory.replace(/^[\w-]+@|:\d+$/g, ''));
  if (!(value instanceof Unknown)) return isIpAddress(value) || /^ec2-[\d-]+\.[\w.-]+\.amazonaws\.com$/.test(value);
  return /(^|_)(ip|dns|fqdn|ipv4_address|ip_address)$/.test(value.reference?.attribute ?? '');
}

/** Overlays the files that the apply writes on the disk. `onRead` receives the text of each file. */
function createFiles(workspace: Workspace, process: StepProcess, onRead: (text: string) => void): AnsibleFiles {
  return {
    readFile(path): Fact<string> | undefined {
      const generatedFile = workspace.findGeneratedFile(path, process);
      if (generatedFile && UNKNOWN_LINE.test(generatedFile.text))
        return createMissingFact('a command generates a file that Ansible reads');
      const text = generatedFile?.text ?? DISK_FILES.readFile(resolveOverlayPath(workspace.overlay, path));
      if (typeof text === 'string') onRead(text);
      return text;
    },
    listDirectory(path): string[] | undefined {
      const listings = listOverlayPaths(workspace.overlay, path).map(DISK_FILES.listDirectory);
      const entries = [...listings.flatMap((listing) => listing ?? []), ...workspace.listGeneratedEntries(path)];
      return entries.length > 0 ? [...new Set(entries)] : listings.find(Boolean);
    },
    // Ansible parses an executable inventory as text when it cannot be run, which is the case for `local_file`'s default mode.
    getMode: (path) =>
      workspace.findGeneratedFile(path, process)
        ? 0o644
        : DISK_FILES.getMode(resolveOverlayPath(workspace.overlay, path)),
  };
}

function toHostConnection(
  workspace: Workspace,
  process: StepProcess,
  settings: AnsibleHostSettings,
): CommandConnection | undefined {
  const { connection, sshArguments } = settings;
  if (isMissing(connection)) return createUnknownConnection(process, connection);
  if (!SSH_CONNECTION_PLUGIN.test(connection.value)) return undefined;
  if (isMissing(sshArguments)) return createUnknownConnection(process, sshArguments);
  const ssh = parseSshCommand(sshArguments, (path) => workspace.readSshConfig(path, process));
  if (!ssh) return createUnknownConnection(process, 'the ssh arguments of Ansible name no host');
  if (getKnownValue(settings.hasInlinePrivateKey)?.value) ssh.options.set('identityfile', [UNKNOWN_PLACEHOLDER]);
  return {
    process,
    ssh,
    hasPassword: getKnownValue(settings.hasPassword)?.value,
    unreadSettings: settings.unreadFiles[0],
    waitsForSshd: getKnownValue(settings.retries)?.value !== 0,
  };
}

function listPlayConnections(workspace: Workspace, process: StepProcess, run: AnsibleRun): CommandConnection[] {
  const connections = new Map<string, CommandConnection>();
  let hasWaited = false;
  let hasEmptyPlay = false;
  for (const play of run.plays) {
    hasWaited ||= play.wait !== null;
    if (play.connects === false) continue;
    const hostNames =
      getKnownValue(play.hosts) ?? getKnownValue(run.selectHosts(getKnownValue(play.pattern) ?? 'all')) ?? [];
    hasEmptyPlay ||= hostNames.length === 0;
    // An inventory of one host exists only for that host, whatever the playbook contains.
    const uncertainty = isMissing(play.pattern) && hostNames.length > 1 ? play.pattern.missing : undefined;
    // A later play may use a port or a user that an earlier one sets up.
    for (const name of hostNames.filter((hostName) => !connections.has(hostName))) {
      const connection = toHostConnection(
        workspace,
        process,
        run.getHostSettings(name, { play, skipUnreadFiles: true }),
      );
      if (connection)
        connections.set(name, {
          ...connection,
          uncertainty,
          unreadSettings: isMissing(play.pattern) ? play.pattern : connection.unreadSettings,
          waitsForSshd: hasWaited || connection.waitsForSshd,
        });
    }
  }
  const issueReason = run.issues[0] && `Ansible cannot use its inventory: ${run.issues[0].reason}`;
  const isUnmatched = hasEmptyPlay && connections.size === 0;
  const reason = run.unreadInventory ?? (isUnmatched && (issueReason ?? 'a play matches no host of the inventory'));
  return [...connections.values(), ...(reason ? [createUnknownConnection(process, reason)] : [])];
}

/** Lists the connections of `process`, if it is `ansible` or `ansible-playbook`. */
export function listAnsibleConnections(workspace: Workspace, process: StepProcess): CommandConnection[] {
  const command = parseAnsibleCommand([process.name, ...process.args]);
  if (!command || command.isOffline) return [];
  if (command.error) return [createUnknownConnection(process, command.error)];
  const inventories = command.inventories?.map((source) => (isBareAddress(workspace, source) ? `${source},` : source));
  let mayRecordHostKey = false;
  const run = loadAnsibleRun(
    { ...command, inventories },
    {
      cwd: process.cwd,
      env: { ...workspace.env, ...Object.fromEntries(process.environment), HOME: workspace.homeDirectory },
      files: createFiles(workspace, process, (text) => {
        mayRecordHostKey ||= /known_hosts|ssh-keyscan/.test(text);
      }),
      findPlaceholder: (text) => workspace.placeholders.findUnknown(text)?.toMissingFact(),
      unknownEnvironment: createMissingFact('it depends on the environment of the apply'),
    },
  );
  const isCommaMissing = inventories?.some((source, index) => source !== command.inventories?.[index]);
  return listPlayConnections(workspace, process, run).map((connection) => ({
    ...connection,
    mayRecordHostKey,
    isCommaMissing,
  }));
}
