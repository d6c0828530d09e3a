import { posix } from 'node:path';
import type { ScriptIssueDetail } from '../../../model/scripts.ts';
import type { ExecutedCommand, HostState, ProvisionerSession } from './execute.ts';
import { getHomeDirectory, isPathWithin, listOperands, resolveRemotePath } from './remote-files.ts';
import type { FileUpload } from './steps.ts';

interface Transfer {
  /** The destination path as configured. */
  destination: string;
  user: string | undefined;
  kind: 'file' | 'directory' | undefined;
  /** The base name of `source`; empty for `content`. */
  name: string;
}

export interface PermissionContext {
  hostState: HostState;
  isStockImage: boolean;
  /** User data may change file ownership or permissions. */
  canUserDataGrantAccess: boolean;
}

type DestinationIssue = ScriptIssueDetail & { isFatal: boolean };

const ROOT_ONLY_PATH = /^\/(etc|usr|root|boot|s?bin|lib)(\/|$)/;
/** Owned by root on a stock AMI. A custom AMI often assigns a directory here to its login user. */
const STOCK_IMAGE_ROOT_ONLY_PATH = /^\/(opt|srv|var(?!\/(tmp|lock|run|crash)(\/|$)))(\/|$)/;
/** On a stock AMI, these and the home directory are the only paths that a regular user can write to. */
const WORLD_WRITABLE_PATH = /^\/(tmp|dev|run|var\/(tmp|lock|run|crash))(\/|$)/;
const STANDARD_DIRECTORY = /^\/(tmp|var\/tmp|opt|etc|srv|mnt|home|root|usr\/local\/bin|usr\/bin)$/;
const PERMISSION_COMMAND = /^(chown|chmod|chgrp|setfacl|install|mount|ln)$/;
const UNMODELED_PERMISSION_COMMAND = /^(usermod|gpasswd|find|xargs|ansible.*|puppet|chef-.*|salt-call|make|python3?)$/;

function isStandardDirectory(path: string, user: string | undefined): boolean {
  return STANDARD_DIRECTORY.test(path) || path === getHomeDirectory(user);
}

function canGrantWriteAccess({ command, directories }: ExecutedCommand, path: string): boolean {
  const { name = '' } = command;
  const setsMode = name === 'mkdir' && command.args.some(({ partialValue }) => /^-(p?m|-mode)/.test(partialValue));
  if (!PERMISSION_COMMAND.test(name) && !setsMode) return UNMODELED_PERMISSION_COMMAND.test(name);
  const operands = listOperands(command).slice(name.startsWith('ch') ? 1 : 0);
  return operands.some((word) => {
    const changedPath = resolveRemotePath(word, directories)?.replace(/\/[^/]*[*?[{].*/, '');
    return changedPath === undefined || isPathWithin(path, changedPath) || isPathWithin(changedPath, path);
  });
}

export function isRootOnlyPath(path: string): boolean {
  return ROOT_ONLY_PATH.test(path);
}

/** Checks whether user data or an earlier command may have made `path` writable for the login user. */
export function canPathBeWritable(path: string, { hostState, canUserDataGrantAccess }: PermissionContext): boolean {
  return (
    canUserDataGrantAccess ||
    hostState.hasRunUnknownCode ||
    hostState.history.some((executed) => canGrantWriteAccess(executed, path))
  );
}

function checkWritableDestination(
  { destination, user }: Transfer,
  context: PermissionContext,
): DestinationIssue | undefined {
  const { isStockImage } = context;
  const path = posix.resolve('/', destination);
  if (!user || user === 'root' || !destination.startsWith('/')) return undefined;
  const isOwnedByOtherUser =
    isStockImage && !WORLD_WRITABLE_PATH.test(path) && !isPathWithin(path, getHomeDirectory(user));
  if (!ROOT_ONLY_PATH.test(path) && !STOCK_IMAGE_ROOT_ONLY_PATH.test(path) && !isOwnedByOtherUser) return undefined;
  if (canPathBeWritable(path, context)) return undefined;
  // Under /home, the user may be wrong or the home directory may have a different name, so failure is not certain.
  const isFatal = (isStockImage && !isPathWithin(path, '/home')) || ROOT_ONLY_PATH.test(path);
  return { code: 'upload-destination-unwritable', destination, user, isFatal };
}

/** Returns the `~` or `$HOME` with which `path` starts. */
export function findHomePrefix(path: string): string | undefined {
  return /^(~[\w-]*|\$HOME|\$\{HOME\})(?=\/)/.exec(path)?.[0];
}

/**
 * Detects a `~` or `$HOME` prefix. Terraform quotes the directory that it passes to scp, and scp creates a file with
 * that literal name if no such directory exists.
 */
function checkUnexpandedPrefix({ destination, kind }: Transfer): DestinationIssue | undefined {
  const prefix = findHomePrefix(destination);
  if (!prefix) return undefined;
  const rest = destination.slice(prefix.length + 1);
  const isRejected = rest.includes('/') || (kind === 'directory' && rest !== '');
  return { code: 'upload-destination-unexpanded', destination, prefix, isRejected, isFatal: isRejected };
}

function checkDirectoryDestination({ destination, kind, name, user }: Transfer): DestinationIssue | undefined {
  if (kind !== 'file') return undefined;
  const detail = {
    code: 'upload-destination-folder',
    destination,
    intendedPath: posix.join(destination, name || 'NAME'),
  } as const;
  if (isStandardDirectory(destination, user)) return { ...detail, isFatal: true };
  const actualPath = posix.join(destination, posix.basename(destination));
  return destination.endsWith('/') && actualPath !== detail.intendedPath
    ? { ...detail, actualPath, isFatal: false }
    : undefined;
}

function findDestinationIssue(transfer: Transfer, context: PermissionContext): DestinationIssue | undefined {
  return (
    checkUnexpandedPrefix(transfer) ??
    checkWritableDestination(transfer, context) ??
    checkDirectoryDestination(transfer)
  );
}

/** Checks the destination of `upload`, and records its files on `session.hostState`. */
export function applyUpload(session: ProvisionerSession, upload: FileUpload, context: PermissionContext): void {
  const { hostState, issues } = session;
  const { user } = session.step;
  const { destination, delivery, sourcePath, sourceKind: kind, readFile, listFiles, formatPath } = upload;
  if (!destination) return;
  const name = posix.basename(sourcePath ?? '');
  const destinationIssue = findDestinationIssue({ destination: destination.path, user, kind, name }, context);
  if (destinationIssue) issues.push({ ...destinationIssue, location: destination.location });

  const target = posix.resolve(getHomeDirectory(user), destination.path.replace(/^(~|\$HOME)\//, ''));
  const recordUpload = (path: string): void => {
    // scp keeps the mode of a file that is already there.
    const mayBeExecutable = upload.mayBeExecutable || (hostState.files.findFile(path)?.upload.mayBeExecutable ?? false);
    hostState.files.addUpload(path, {
      delivery,
      formatLocalPath: formatPath,
      readFile,
      listFiles,
      mayBeExecutable,
      mayBeEdited: false,
    });
  };
  if (
    destinationIssue?.code === 'upload-destination-unexpanded' ||
    destinationIssue?.code === 'upload-destination-folder'
  ) {
    const intendedPath = destinationIssue.code === 'upload-destination-folder' ? posix.join(target, name) : target;
    if (kind === 'file') hostState.files.misplacedFiles.set(intendedPath, issues.at(-1));
    return;
  }
  // Without a trailing slash, a directory is copied into an existing destination, or becomes the destination if none
  // exists.
  const isNestedInTarget = kind === 'directory' && !sourcePath?.endsWith('/');
  if (isNestedInTarget) recordUpload(posix.join(target, name));
  if (!isNestedInTarget || !isStandardDirectory(target, user)) recordUpload(target);
}
