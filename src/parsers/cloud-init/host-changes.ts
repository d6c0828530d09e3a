import { posix } from 'node:path';
import {
  type AccessChange,
  type FirewallChange,
  type HostChanges,
  markChangesSpeculative,
  markChangesUncertain,
  type SshdChange,
} from '../../model/user-data-commands.ts';
import { isRecord } from '../../util/collections.ts';
import { listShellInstallActions, listWriteAccessActions } from '../shell/effects/access.ts';
import { normalizePath } from '../shell/effects/files.ts';
import { findFirewallConfigEdits } from '../shell/effects/firewall/index.ts';
import { parseNftablesChanges } from '../shell/effects/firewall/nftables.ts';
import { analyzeScriptEffects } from '../shell/effects/index.ts';
import { isSshdConfig, parseSshdSettings } from '../shell/effects/sshd.ts';
import { listSensitivePathWrites } from '../shell/effects/unmodeled/paths.ts';
import { parseShell, type ShellScript } from '../shell/index.ts';
import type { WrittenFile } from './commands-script.ts';
import { listLoginShellChanges } from './logins/users.ts';
import type { CloudConfig } from './parsed.ts';

export function listPowerStateReboots({ data: { power_state: state }, locate }: CloudConfig): HostChanges['reboots'] {
  if (!isRecord(state)) return [];
  const { mode, condition, delay = 'now' } = state;
  const isDeferred = mode !== 'reboot' || condition === false || !/^(now|\+?0)$/.test(String(delay));
  return [{ location: locate(['power_state']), isCertain: false, isDeferred }];
}

function listSshdFileChanges({ path, content, isDeferred }: WrittenFile): SshdChange[] {
  if (!isSshdConfig(path)) return [];
  return parseSshdSettings(content.text).map(({ line, ...action }) => ({
    ...action,
    ...(action.action === 'set' && { isBeforeFirstStart: !isDeferred }),
    location: content.locateLine(line),
    isCertain: true,
  }));
}

function listFirewallFileChanges({ path, content }: WrittenFile): FirewallChange[] {
  const effect = { location: content.locateLine(1), isCertain: true };
  return [
    ...findFirewallConfigEdits(path === '/etc/default/ufw' ? content.text : path, effect),
    ...parseNftablesChanges(content.text, effect),
  ];
}

/** Removes key replacements from early-boot `changes`: cloud-init appends its keys to the file afterward. */
export function omitKeyReplacements(changes: AccessChange[]): AccessChange[] {
  return changes.filter(
    (change) => change.action !== 'replaces-keys' && !(change.action === 'unmodeled' && change.area === 'keys'),
  );
}

function listAccessFileChanges({ path, content, isAppend, isDeferred }: WrittenFile): AccessChange[] {
  const actions = listWriteAccessActions({ path, text: content.text, isAppend });
  const changes: AccessChange[] = actions.map((action) => ({
    ...action,
    location: content.locateLine(1),
    isCertain: true,
  }));
  const write = { operation: 'write', path: normalizePath(path), text: content.text, isAppend } as const;
  for (const { line = 1, ...unmodeledWrite } of listSensitivePathWrites(write))
    changes.push({ action: 'unmodeled', ...unmodeledWrite, location: content.locateLine(line), isCertain: true });
  return isDeferred ? changes : omitKeyReplacements(changes);
}

function listAccountChanges(config: CloudConfig): AccessChange[] {
  const { packages, groups } = config.data;
  const effect = { location: config.locate([]), isCertain: true };
  const actions = listShellInstallActions([packages].flat(2));
  // A group that is declared as a mapping lists its members.
  if ([groups].flat().some(isRecord)) actions.push({ action: 'joins-groups' });
  return [...listLoginShellChanges(config), ...actions.map((action) => ({ ...action, ...effect }))];
}

function decodeContent(file: WrittenFile): WrittenFile {
  return file.decodedText === undefined ? file : { ...file, content: { ...file.content, text: file.decodedText } };
}

/** Collects the host changes that `config` and `writtenFiles` make without running any command. */
export function collectDeclarativeChanges(config: CloudConfig, writtenFiles: WrittenFile[]): HostChanges {
  const files = writtenFiles.map(decodeContent);
  return {
    firewall: files.flatMap(listFirewallFileChanges),
    sshd: files.flatMap(listSshdFileChanges),
    reboots: [],
    access: [...listAccountChanges(config), ...files.flatMap(listAccessFileChanges)],
  };
}

/**
 * Lists the changes of the scripts in `files`. One that neither cloud-init nor any of `scripts` names may still be run
 * by other means, and may undo the restrictions of the others.
 */
export function listWrittenScriptChanges(files: WrittenFile[], scripts: ShellScript[]): HostChanges[] {
  const words = new Set(scripts.flatMap(({ source }) => source.text.match(/[\w.-]+/g) ?? []));
  return files.map(decodeContent).flatMap(({ path, content }) => {
    const isNamed = path.startsWith('/var/lib/cloud/scripts/per-') || words.has(posix.basename(path));
    const isScript = content.text.startsWith('#!') || (isNamed && path.endsWith('.sh'));
    if (!isScript || (!isNamed && scripts.length === 0)) return [];
    const changes = analyzeScriptEffects(parseShell(content));
    return [isNamed ? markChangesUncertain(changes) : markChangesSpeculative(changes)];
  });
}
