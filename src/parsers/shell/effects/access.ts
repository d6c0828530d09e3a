import { posix } from 'node:path';
import { UNKNOWN_PLACEHOLDER } from '../../../model/located-text.ts';
import type { AccessAction, AccessChange } from '../../../model/user-data-commands.ts';
import { listKeyFingerprints } from '../../ssh-keys/fingerprint.ts';
import type { FileStep } from './files.ts';
import { type CommandStep, findFlagValue } from './steps.ts';
import { type FileWrite, listReferencedPaths } from './writes.ts';

const AUTHORIZED_KEYS_PATH = /^(?:\/home\/([\w.-]+)|\/(root))\/\.ssh\/authorized_keys$/;
const METADATA_ONLY_COMMAND = /^(chmod|chown|chgrp|restorecon|ls|touch)$/;
/** Shells that no stock AMI includes. */
const OPTIONAL_SHELL = /^(zsh|fish|ksh)$/;

function isPowerOff({ name, args, operands }: CommandStep): boolean {
  if (name === 'shutdown') return operands.length > 0 && args.every((arg) => /^(-[hHP]+|now|\+?0)$/.test(arg));
  return (
    /^(poweroff|halt)$/.test(name === 'systemctl' ? (operands[0] ?? '') : name) || (name === 'init' && args[0] === '0')
  );
}

/**
 * Creates the action that sets the login shell of `user` to `path`. It records `shell` only if that may not be
 * installed.
 */
export function createSetShellAction(user: string, path: string): AccessAction {
  const shell = posix.basename(path);
  return { action: 'sets-shell', user, ...(OPTIONAL_SHELL.test(shell) && { shell }) };
}

export function listShellInstallActions(packages: unknown[]): AccessAction[] {
  const shells = packages.map(String).filter((name) => OPTIONAL_SHELL.test(name));
  return shells.map((shell) => ({ action: 'installs-shell', shell }));
}

function listAccountActions({ name, args, operands }: CommandStep): AccessAction[] {
  if (!/^(useradd|adduser|usermod|chsh|gpasswd|groupadd|groupmems|addgroup)$/.test(name)) return [];
  const path = findFlagValue(args, '-s', '--shell');
  const user = operands.findLast((word) => word !== path);
  const joinsGroups =
    name === 'gpasswd' || operands.length > (path ? 2 : 1) || args.some((arg) => /^--\w*groups?=/.test(arg));
  const actions: AccessAction[] = joinsGroups ? [{ action: 'joins-groups' }] : [];
  return path && user && !user.includes(UNKNOWN_PLACEHOLDER) ? [...actions, createSetShellAction(user, path)] : actions;
}

/** Returns the possible effects of an unmodeled operation on the file at `path`. */
function listUnmodeledEditActions(path: string): AccessAction[] {
  if (/\/hosts\.(allow|deny)/.test(path)) return [{ action: 'edits-hosts' }];
  return /authorized_keys|ssh-import-id/.test(path) ? [{ action: 'edits-keys' }] : [];
}

/** Checks whether a hosts.deny `line` (`daemons: clients`) denies sshd to all clients. */
function isDenyAllRule(line: string): boolean {
  const [daemons = '', clients = '', option] = line.replace(/#.*/, '').split(':');
  const names = daemons.split(/[\s,]+/);
  const matchesSshd = (names.includes('sshd') || names.includes('ALL')) && !names.includes('EXCEPT');
  return matchesSshd && clients.trim() === 'ALL' && option === undefined;
}

export function listWriteAccessActions({ path, text, isAppend }: FileWrite): AccessAction[] {
  if (path === '/etc/hosts.deny' && !/:\s*allow/i.test(text))
    return text.split('\n').some(isDenyAllRule) ? [{ action: 'denies-hosts' }] : [];
  const [keysFile, home, root] = AUTHORIZED_KEYS_PATH.exec(path) ?? [];
  if (!keysFile || isAppend || text.includes(UNKNOWN_PLACEHOLDER) || text.includes('cert-authority'))
    return listUnmodeledEditActions(path);
  return [{ action: 'replaces-keys', user: home ?? root, fingerprints: listKeyFingerprints(text) }];
}

function listFileActions(step: FileStep): AccessAction[] {
  const writeActions = step.fileChanges
    .filter((change) => change.operation === 'write')
    .flatMap(listWriteAccessActions);
  if (writeActions.length > 0 || step.command.nestedScript || METADATA_ONLY_COMMAND.test(step.name))
    return writeActions;
  return [step.name, ...listReferencedPaths(step)].flatMap(listUnmodeledEditActions);
}

export function listStepAccessChanges(step: FileStep): AccessChange[] {
  const actions = [...listAccountActions(step), ...listFileActions(step), ...listShellInstallActions(step.operands)];
  if (isPowerOff(step)) actions.push({ action: 'powers-off' });
  return actions.map((action) => ({ ...step.effect, ...action }));
}
