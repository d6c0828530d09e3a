import { UNKNOWN_PLACEHOLDER } from '../../model/located-text.ts';
import { maskScriptExcerpt } from '../../model/secrets/excerpt.ts';
import type { UserDataFormatIssue } from '../../model/user-data.ts';
import { YAML_TYPE_LABELS, type YamlType } from '../../model/user-data.ts';
import { findClosestName } from '../../util/spelling.ts';
import { getYamlChild, toPlainValue, type YamlMapping, type YamlNode } from './tree.ts';

type ExpectedType = YamlType | 'any';
type TypeByKey = Map<string, ExpectedType>;

function buildKeyTable(keysByType: Partial<Record<ExpectedType, string>>): TypeByKey {
  return new Map(
    Object.entries(keysByType).flatMap(([type, keys]) => keys.split(/\s+/).map((key) => [key, type as ExpectedType])),
  );
}

/**
 * The keys of all cloud-init releases in use, including deprecated ones. `any` marks keys that accept several types.
 */
const TOP_LEVEL_KEYS = buildKeyTable({
  list: `bootcmd runcmd packages write_files mounts mount_default_fields fs_setup ssh_genkeytypes ssh_import_id
    ssh_authorized_keys ssh_key_console_blacklist ssh_fp_console_blacklist cloud_init_modules cloud_config_modules
    cloud_final_modules`,
  mapping: `ansible apk_repos apt autoinstall ca_certs ca-certs chef chpasswd device_aliases disk_setup drivers fan
    growpart grub_dpkg grub-dpkg keyboard landscape lxd mcollective ntp output phone_home power_state puppet random_seed
    reporting resolv_conf rh_subscription salt_minion snap spacewalk ssh ssh_keys ssh_publish_hostkeys swap system_info
    ubuntu_advantage ubuntu_pro updates vendor_data wireguard yum_repos zypper datasource network rpi`,
  boolean: `allow_public_ssh_keys apt_update apt_upgrade apt_reboot_if_required create_hostname_file
    disable_ec2_metadata disable_root manage_resolv_conf migrate no_ssh_fingerprints package_update package_upgrade
    package_reboot_if_required prefer_fqdn_over_hostname preserve_hostname ssh_deletekeys ssh_quiet_keygen`,
  string:
    'authkey_hash byobu_by_default disable_root_opts final_message fqdn hostname locale_configfile timezone yum_repo_dir',
  any: `apt_pipelining apt_sources apt_mirror apt_proxy groups locale manage_etc_hosts password resize_rootfs rsyslog
    ssh_pwauth user users repo_update repo_upgrade repo_upgrade_exclude repo_releasever launch-index merge_how merge_type
    version datasource_list`,
});
const FILE_KEYS = buildKeyTable({
  string: 'path content owner encoding',
  boolean: 'append defer',
  any: 'permissions source',
});
const USER_KEYS = buildKeyTable({
  any: `name doas expiredate gecos groups homedir inactive lock_passwd no_create_home no_log_init no_user_group passwd
    hashed_passwd plain_text_passwd create_groups primary_group selinux_user shell snapuser ssh_authorized_keys
    ssh_import_id ssh_redirect_user system sudo uid default`,
});

/** The lists that provision the host. If one is dropped, the instance is not configured as intended. */
export const ESSENTIAL_KEYS = ['runcmd', 'bootcmd', 'write_files', 'packages', 'users', 'ssh_authorized_keys'];
const COMMAND_KEYS = ['runcmd', 'bootcmd'];
/** Below this length, a single edit is likely to produce an unrelated word. */
const SHORT_KEY_LENGTH = 4;
/** From this length on, a key is still unambiguous after two edits. */
const LONG_KEY_LENGTH = 8;

export function isCloudConfigKey(key: string): boolean {
  return TOP_LEVEL_KEYS.has(key);
}

function suggestKey(key: string, keys: TypeByKey): string | undefined {
  const normalizeKey = (word: string): string => word.toLowerCase().replace(/[-_ ]/g, '');
  const sortLetters = (word: string): string => [...word].sort().join('');
  const normalizedKey = normalizeKey(key);
  const closest = findClosestName(key, [...keys.keys()], normalizeKey);
  if (closest.editDistance > 0 && normalizedKey.length < SHORT_KEY_LENGTH) return undefined;
  const maxDistance =
    normalizedKey.length >= LONG_KEY_LENGTH || sortLetters(normalizedKey) === sortLetters(normalizeKey(closest.name))
      ? 2
      : 1;
  return closest.editDistance <= maxDistance ? closest.name : undefined;
}

/** Returns the YAML type of `tree`, or `undefined` for null or an unknown value. */
function getYamlType(tree: YamlNode): YamlType | undefined {
  if (tree.kind !== 'scalar') return tree.kind;
  if (tree.value === null || tree.sourceText.includes(UNKNOWN_PLACEHOLDER)) return undefined;
  if (typeof tree.value === 'boolean') return 'boolean';
  return typeof tree.value === 'number' ? 'number' : 'string';
}

function matchesType(tree: YamlNode, expected: YamlType): boolean {
  if (getYamlType(tree) === expected) return true;
  // cloud-init also accepts "true" and 1 as booleans.
  return expected === 'boolean' && /^(true|false|yes|no|on|off|0|1)$/i.test(String(toPlainValue(tree)));
}

function findKeyIssues({ entries }: YamlMapping, keys: TypeByKey, pathPrefix: string = ''): UserDataFormatIssue[] {
  return [...entries].flatMap(([key, value]): UserDataFormatIssue[] => {
    const { location } = value;
    const expected = keys.get(keys === USER_KEYS ? key.replaceAll('-', '_') : key);
    if (expected) {
      const actualType = getYamlType(value);
      if (expected === 'any' || actualType === undefined || matchesType(value, expected)) return [];
      const isFatal = [...COMMAND_KEYS, 'write_files'].includes(key);
      const labels = { expected: YAML_TYPE_LABELS[expected], actual: YAML_TYPE_LABELS[actualType] };
      return [{ code: 'user-data-wrong-type', location, path: pathPrefix + key, ...labels, isFatal }];
    }
    const suggestion = value.hasAnchor || key.includes(UNKNOWN_PLACEHOLDER) ? undefined : suggestKey(key, keys);
    if (!suggestion) return [];
    const isLost = keys === TOP_LEVEL_KEYS && ESSENTIAL_KEYS.includes(suggestion) && value.kind === 'list';
    return [{ code: 'user-data-unknown-key', location, key: maskScriptExcerpt(key), suggestion, isLost }];
  });
}

function listItems(tree: YamlNode | undefined): YamlNode[] {
  return tree?.kind === 'list' ? tree.items : [];
}

function findFileIssues(file: YamlNode): UserDataFormatIssue[] {
  if (file.kind !== 'mapping') return [];
  const issues = findKeyIssues(file, FILE_KEYS, 'write_files: ');
  const mode = getYamlChild(file, 'permissions');
  if (mode?.kind !== 'scalar' || typeof mode.value !== 'number' || !/^[4-7][0-7]{2}$/.test(mode.sourceText))
    return issues;
  const description = {
    expected: `octal, as '0${mode.sourceText}'`,
    actual: `a decimal number, mode ${mode.value.toString(8)}`,
  };
  return [
    ...issues,
    { code: 'user-data-wrong-type', location: mode.location, path: 'permissions', ...description, isFatal: false },
  ];
}

function findCommandIssues(config: YamlMapping, key: string): UserDataFormatIssue[] {
  return listItems(getYamlChild(config, key)).flatMap((item): UserDataFormatIssue[] => {
    const actualType = getYamlType(item);
    if (actualType === undefined || actualType === 'string' || actualType === 'list') return [];
    return [{ code: 'user-data-command-not-text', location: item.location, key, actual: actualType }];
  });
}

export function findSchemaIssues(config: YamlMapping): UserDataFormatIssue[] {
  const users = listItems(getYamlChild(config, 'users'));
  return [
    ...findKeyIssues(config, TOP_LEVEL_KEYS),
    ...COMMAND_KEYS.flatMap((key) => findCommandIssues(config, key)),
    ...listItems(getYamlChild(config, 'write_files')).flatMap(findFileIssues),
    ...users.flatMap((user) => (user.kind === 'mapping' ? findKeyIssues(user, USER_KEYS) : [])),
  ];
}
