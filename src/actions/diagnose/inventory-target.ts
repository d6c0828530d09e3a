import { existsSync } from 'node:fs';
import { resolve } from 'node:path';
import type { AnsibleRequirements, InventoryHost } from '../../model/ansible-host.ts';
import { formatMissingReason, getKnownValue, isMissing, type Missing, type Sourced } from '../../model/fact.ts';
import { MAX_GROUP_SIZE } from '../../model/group.ts';
import { ANSIBLE_DEFAULT, formatOrigin } from '../../model/setting-origin.ts';
import { type AnsibleHostSettings, type AnsibleRun, DISK_FILES, loadAnsibleRun } from '../../sources/ansible/index.ts';
import { parseSshOptions, resolveHomeDirectory, type SshOption } from '../../sources/ssh/index.ts';
import { InputError } from '../../util/input-error.ts';
import { findClosestName } from '../../util/spelling.ts';
import { escapeUnprintable } from '../../util/text.ts';
import { findAnsibleCore } from './ansible-core.ts';
import { hasOwnSshConfig, translateSshOptions } from './inventory-programs.ts';
import type { LiveRequest } from './request.ts';

/** Ansible sets its own ControlPath, and `LiveRequest` has fields for the others. */
const EXTRACTED_KEYWORDS = new Set(['user', 'port', 'configfile', 'controlpath', 'controlmaster', 'controlpersist']);
/** A name with more edits per letter is not suggested. */
const MAX_EDIT_RATIO = 0.5;
/** The target of a host that is never connected to. Its inventory name may not be a valid target. */
const PLACEHOLDER_TARGET = 'inventory-host';
/** An ssh at any other path may be a wrapper. */
const SYSTEM_SSH = /^((\/usr(\/local)?|\/opt\/homebrew)?\/bin\/)?ssh$/;
const DYNAMIC_INVENTORY_HINT = 'Pass the output of `ansible-inventory --list` as --inventory.';

function createInputError(code: string, message: string): InputError {
  return new InputError(code, escapeUnprintable(message));
}

function loadInventory({ inventory, dir = '.', env }: LiveRequest): AnsibleRun {
  const run = loadAnsibleRun(
    { program: 'ansible', inventories: inventory },
    { cwd: resolve(dir), env, files: DISK_FILES },
  );
  const [issue] = run.issues;
  if (issue) throw createInputError('bad-inventory', `Cannot read the inventory ${issue.source}: ${issue.reason}.`);
  return run;
}

function createUnreadInventoryError(pattern: string, reason: Missing): InputError {
  const message = `Cannot list the hosts of "${pattern}": ${formatMissingReason(reason)}. ${DYNAMIC_INVENTORY_HINT}`;
  return createInputError('bad-inventory', message);
}

function createNoHostError(pattern: string, { hostNames, groupNames, unreadInventory }: AnsibleRun): InputError {
  if (unreadInventory) return createUnreadInventoryError(pattern, unreadInventory);
  if (groupNames.includes(pattern)) return createInputError('no-such-host', `The group "${pattern}" has no hosts.`);
  const { name, editDistance } = findClosestName(pattern, [...hostNames, ...groupNames], (text) => text.toLowerCase());
  const suggestion = editDistance <= name.length * MAX_EDIT_RATIO ? ` Did you mean "${name}"?` : '';
  return createInputError('no-such-host', `No host or group in the inventory matches "${pattern}".${suggestion}`);
}

/** Lists the options that Ansible passes to ssh, in order, each with the origin of the setting that produced it. */
function listSshOptions(settings: AnsibleHostSettings, sshArguments: string[]): SshOption[] {
  const configuredOptions = [settings.sshArgs, settings.sshCommonArgs, settings.sshExtraArgs].flatMap((setting) =>
    isMissing(setting) ? [] : parseSshOptions(setting),
  );
  const settingsByKeyword = { user: settings.user, port: settings.port, identityfile: settings.privateKeyFile };
  return parseSshOptions({ value: sshArguments, origin: ANSIBLE_DEFAULT }).map((option) => {
    const source =
      configuredOptions.find(({ keyword, value }) => keyword === option.keyword && value === option.value) ??
      getKnownValue(settingsByKeyword[option.keyword as keyof typeof settingsByKeyword]);
    return { ...option, origin: source?.origin ?? option.origin };
  });
}

function getRequirements(
  settings: AnsibleHostSettings,
  core: AnsibleRequirements['core'],
): AnsibleRequirements | Missing {
  const { pythonInterpreter, remoteTmp, become, becomeUser, becomeMethod, hasBecomePassword } = settings;
  if (isMissing(pythonInterpreter)) return pythonInterpreter;
  if (isMissing(remoteTmp)) return remoteTmp;
  if (isMissing(become)) return become;
  const requirements: AnsibleRequirements = {
    ...(core && { core }),
    ...(!/^auto(_\w+)?$/.test(pythonInterpreter.value) && { interpreter: toSourced(pythonInterpreter) }),
    temporaryDirectory: toSourced(remoteTmp),
    usesPipelining: getKnownValue(settings.pipelining)?.value ?? false,
  };
  if (!become.value) return requirements;
  if (isMissing(becomeUser)) return becomeUser;
  if (isMissing(becomeMethod)) return becomeMethod;
  // A password that cannot be evaluated, as from a vault, is still set.
  const hasPassword = getKnownValue(hasBecomePassword)?.value ?? true;
  return {
    ...requirements,
    become: { origin: become.origin, method: becomeMethod.value, user: becomeUser.value, hasPassword },
  };
}

function toSourced<T>({ value, origin }: Sourced<T>): Sourced<T> {
  return { value, origin };
}

function findUnreadCredential(settings: AnsibleHostSettings, { env }: LiveRequest): string | undefined {
  if (getKnownValue(settings.hasPassword)?.value !== false && !env.SSHWHY_PASSWORD)
    return 'ansible_password is not read; set SSHWHY_PASSWORD to it';
  const [unreadFile] = settings.unreadFiles;
  return (
    unreadFile &&
    `${formatMissingReason(unreadFile)}, and it may set the user or a credential. ${DYNAMIC_INVENTORY_HINT.slice(0, -1)}`
  );
}

function unquote({ value, origin }: SshOption): Sourced<string> {
  return { value: value.trim().replace(/^(["'])(.*)\1$/s, '$2'), origin };
}

/** Resolves a relative IdentityFile against `directory`, in which Ansible runs, if that is not the working directory. */
function resolveKeyPath(option: SshOption, directory: string | undefined): SshOption {
  const path = unquote(option).value;
  if (directory === undefined || option.keyword !== 'identityfile' || /^[~%$]/.test(path)) return option;
  return { ...option, value: JSON.stringify(resolve(directory, path)) };
}

/** Returns why the connection of a host cannot be reproduced. */
function findBlocker(
  { connection, sshExecutable }: AnsibleHostSettings,
  request: LiveRequest,
): InventoryHost['blocker'] {
  if (isMissing(connection)) return { reason: formatMissingReason(connection) };
  if (connection.value !== 'ssh') return { connection: toSourced(connection) };
  if (isMissing(sshExecutable)) return { reason: formatMissingReason(sshExecutable) };
  if (SYSTEM_SSH.test(sshExecutable.value) || hasOwnSshConfig(request) || request.jump !== undefined) return undefined;
  return {
    reason: `ssh is replaced by ${sshExecutable.value} (from ${formatOrigin(sshExecutable.origin)}), which is not run. To connect with ssh instead, pass the jump host with -J, or an ssh_config with -F`,
  };
}

function buildHostRequest(
  request: LiveRequest,
  settings: AnsibleHostSettings,
  core: AnsibleRequirements['core'],
): LiveRequest {
  const { name, host, sshArguments } = settings;
  const baseHost = {
    name,
    userVariable: getKnownValue(settings.user)?.name === 'ansible_ssh_user' ? 'ansible_ssh_user' : 'ansible_user',
    unreadFiles: settings.unreadFiles.map(formatMissingReason),
  };
  const blocker = findBlocker(settings, request);
  if (blocker || isMissing(host) || isMissing(sshArguments)) {
    const reason = [host, sshArguments].filter(isMissing).map(formatMissingReason)[0] ?? '';
    return { ...request, target: PLACEHOLDER_TARGET, inventoryHost: { ...baseHost, blocker: blocker ?? { reason } } };
  }

  const translation = translateSshOptions(listSshOptions(settings, sshArguments), host.value, request);
  if ('reason' in translation)
    return { ...request, target: PLACEHOLDER_TARGET, inventoryHost: { ...baseHost, blocker: translation } };
  const { configFile, jumps, tunnel } = translation;
  const options = translation.options.map((option) => resolveKeyPath(option, request.dir));
  // ssh uses the first value of an option.
  const [user, port, keyFile] = ['user', 'port', 'identityfile'].map((expectedKeyword) => {
    const option = options.find(({ keyword }) => keyword === expectedKeyword);
    return option && unquote(option);
  });
  const overriddenKeywords = request.identities.length > 0 ? ['identityfile'] : [];
  const usesKeyFile = keyFile && request.identities.length === 0;
  const keyPath = keyFile?.value.replace(/^~(?=\/)/, () => resolveHomeDirectory(request.env).path) ?? '';
  const requirements = getRequirements(settings, core);
  const unreadCredential = findUnreadCredential(settings, request);
  return {
    ...request,
    target: host.value,
    sshConfig: configFile,
    ...(tunnel && {
      via: tunnel.via,
      region: request.region ?? tunnel.region,
      profile: request.profile ?? tunnel.profile,
    }),
    declared: {
      user,
      port: port && { ...port, value: Number(port.value) },
      command: {
        hostOrigin: host.origin,
        options: options.filter(
          ({ keyword }) => !EXTRACTED_KEYWORDS.has(keyword) && !overriddenKeywords.includes(keyword),
        ),
        jumps: jumps.map((jump) => ({
          ...jump,
          options: jump.options
            .filter(({ keyword }) => !EXTRACTED_KEYWORDS.has(keyword))
            .map((option) => resolveKeyPath(option, request.dir)),
        })),
      },
    },
    inventoryHost: {
      ...baseHost,
      ...(usesKeyFile && { keyFile: { ...keyFile, isMissing: !/[%$]/.test(keyPath) && !existsSync(keyPath) } }),
      ...(unreadCredential && { unreadCredential }),
      requirements,
    },
  };
}

/**
 * Rewrites `request` in terms of the arguments that Ansible passes to ssh. Unless the pattern `request.target` is a
 * host's name, the result has a `group` with a member for each host of `request.inventory` that it selects.
 */
export function resolveInventoryTarget(originalRequest: LiveRequest): LiveRequest {
  // `user@host` is ssh's syntax. An Ansible pattern may contain an @ only as part of a regular expression.
  const [, user, pattern = ''] = /^(?:([\w.-]+)@)?(.*)$/s.exec(originalRequest.target.trim()) ?? [];
  const request = { ...originalRequest, user: originalRequest.user ?? user, allowGroup: false };
  const run = loadInventory(request);
  const hostNames = run.selectHosts(pattern);
  if (isMissing(hostNames))
    throw createInputError(
      'bad-target',
      `Cannot evaluate the pattern "${pattern}": ${formatMissingReason(hostNames)}.`,
    );
  if (hostNames.length === 0) throw createNoHostError(pattern, run);
  const core = findAnsibleCore(request.env);
  const buildRequest = (name: string): LiveRequest =>
    buildHostRequest(request, run.getHostSettings(name, { skipUnreadFiles: true }), core);
  if (hostNames.length === 1 && hostNames[0] === pattern) return buildRequest(pattern);
  // A partly read inventory may have more hosts in the group, so a report on the known ones could be a false pass.
  if (run.unreadInventory) throw createUnreadInventoryError(pattern, run.unreadInventory);
  if (hostNames.length > MAX_GROUP_SIZE) {
    const message = `"${pattern}" matches ${hostNames.length} hosts, and the limit is ${MAX_GROUP_SIZE}: select a range, as in "${pattern}[0:${MAX_GROUP_SIZE - 1}]".`;
    throw createInputError('ambiguous-target', message);
  }
  const members = hostNames.map((name) => ({ label: name, request: buildRequest(name) }));
  return { ...request, group: { name: pattern, members } };
}
