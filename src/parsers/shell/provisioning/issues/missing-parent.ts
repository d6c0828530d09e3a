import { posix } from 'node:path';
import type { ScriptIssue } from '../../../../model/scripts.ts';
import { listCommandWords, type ShellCommand } from '../../index.ts';
import type { ProvisionerSession } from '../execute.ts';
import { canUserDataChangePermissions, canUserDataContain, type ProvisionedHost } from '../provisioned-host.ts';
import { getHomeDirectory, isPathWithin } from '../remote-files.ts';
import type { FileUpload, RemoteStep } from '../steps.ts';

/** The subdirectories that a home directory has after the first login. */
const INITIAL_DIRECTORY = /^\.(ssh|cache)$/;
/** Commands that create no directory under a home directory or /tmp, unless an argument names it. */
const PREDICTABLE_COMMAND =
  /^(apt|apt-get|yum|dnf|zypper|cloud-init|systemctl|service|hostnamectl|mkdir|touch|chmod|chown|rm|cd|ls|cat|tee|sed|echo|printf|sleep|set|export|test|\[|true|uptime|curl)$/;

function mayCreateDirectory(command: ShellCommand, directoryName: string): boolean {
  return (
    !PREDICTABLE_COMMAND.test(command.name ?? '') ||
    listCommandWords(command).some(
      ({ value, text }) =>
        text.includes(directoryName) || (command.name === 'mkdir' && (!value || value.includes('{'))),
    )
  );
}

/** Checks whether `step` may upload a directory that is or contains `directory`. */
function mayUploadDirectory({ action, user }: RemoteStep, directory: string): boolean {
  if (action.kind !== 'upload' || action.sourceKind === 'file') return false;
  if (!action.destination) return true;
  const target = posix.resolve(getHomeDirectory(user), action.destination.path.replace(/^(~|\$HOME)\//, ''));
  return isPathWithin(directory, target);
}

/**
 * Detects an upload into a subdirectory of the home directory or /tmp that nothing creates. Only on a new instance of
 * a stock AMI are the contents of those directories known.
 */
export function findMissingParent(
  { step, hostState }: ProvisionerSession,
  { destination }: FileUpload,
  host: ProvisionedHost,
): ScriptIssue[] {
  if (!destination || !step.user || !host.isNewFromStockImage || hostState.hasRunUnknownCode) return [];
  const home = getHomeDirectory(step.user);
  const parent = posix.dirname(posix.resolve(home, destination.path));
  const root = [home, '/tmp', '/var/tmp'].find((directory) => parent.startsWith(`${directory}/`));
  const directoryName = posix.basename(parent);
  if (!root || INITIAL_DIRECTORY.test(directoryName)) return [];
  const mayExist =
    canUserDataChangePermissions(host) ||
    [directoryName, 'git ', 'tar ', 'unzip '].some((word) => canUserDataContain(host, word)) ||
    hostState.history.some(({ command }) => mayCreateDirectory(command, directoryName)) ||
    host.steps.some((other) => other !== step && mayUploadDirectory(other, parent));
  const { path, location } = destination;
  return mayExist ? [] : [{ code: 'upload-parent-missing', destination: path, parent, location, isFatal: false }];
}
