import { normalizeCidr } from '../../model/address.ts';
import type { BuilderIssue, InvalidSetting } from '../../model/builder.ts';
import { Unknown } from '../../parsers/hcl/values/value.ts';
import { type BlockView, toBooleanFact } from '../terraform/index.ts';
import { getArgumentLocation, listItems, type PackerBuild } from './builds.ts';
import { hasSetting } from './launch.ts';
import { GO_TEMPLATE_ACTION } from './legacy.ts';
import { findLocalPath, isOutsideTemplate } from './local-paths.ts';

const ALLOWED_VALUES = {
  ssh_interface: ['public_ip', 'private_ip', 'public_dns', 'private_dns', 'ipv6', 'session_manager'],
  temporary_key_pair_type: ['rsa', 'ed25519'],
  ssh_file_transfer_method: ['scp', 'sftp'],
};
const CONFLICTING_SETTINGS = [
  ['security_group_id', 'security_group_ids'],
  ['user_data', 'user_data_file'],
  ['ssh_bastion_host', 'ssh_proxy_host'],
] as const;
const REPLACEMENT_SETTINGS = {
  ssh_private_ip: 'ssh_interface',
  temporary_security_group_source_cidr: 'temporary_security_group_source_cidrs',
};
/** The keywords and functions of Go templates, then Packer's own functions. */
const TEMPLATE_IDENTIFIERS = new Set(
  `if else end range with define template block break continue nil true false and or not call html index slice js len
  print printf println urlquery eq ne lt le gt ge aws_secretsmanager aws_secretsmanager_raw build build_name build_type
  consul_key env isotime lower packer_version pwd replace replace_all sed split strftime template_dir timestamp upper
  user uuid vault`.split(/\s+/),
);
const BASTION_CREDENTIALS = ['ssh_bastion_private_key_file', 'ssh_bastion_password', 'ssh_bastion_agent_auth'];
const INSTANCE_PROFILE_SETTINGS = ['iam_instance_profile', 'temporary_iam_instance_profile_policy_document'];
const DURATION_SETTINGS = ['ssh_timeout', 'pause_before_connecting', 'pause_before_ssm'];

/** `argument` has the location, if `setting` is not the name of an argument. */
type SettingIssue = InvalidSetting & { argument?: string };

/** Checks whether `name` may be set. A disabled flag is not. */
export function maySet(source: BlockView, name: string): boolean {
  return name.endsWith('_auth') ? Boolean(toBooleanFact(source.get(name))) : hasSetting(source, name);
}

function* findInvalidSettings(source: BlockView, dir: string): Generator<SettingIssue> {
  const isSet = (name: string): boolean =>
    maySet(source, name) && !listItems(source.get(name)).every((item) => item instanceof Unknown);
  const hasNone = (names: string[]): boolean => !names.some((name) => maySet(source, name));
  if (!source.getSyntax('ssh_username') || (hasNone(['ssh_username']) && isLiteral(source, 'ssh_username')))
    yield { problem: 'requires', setting: 'The SSH communicator', others: ['ssh_username'] };
  for (const [setting, others] of Object.entries(ALLOWED_VALUES)) {
    const value = source.get(setting);
    if (typeof value === 'string' && value !== '' && !others.includes(value))
      yield { problem: 'value', setting, others };
  }
  for (const [setting, other] of CONFLICTING_SETTINGS)
    if (isSet(setting) && isSet(other)) yield { problem: 'conflicts', setting, others: [other] };
  if (source.get('ssh_interface') === 'session_manager' && hasNone(INSTANCE_PROFILE_SETTINGS)) {
    const setting = 'ssh_interface = "session_manager"';
    yield { problem: 'requires', setting, argument: 'ssh_interface', others: INSTANCE_PROFILE_SETTINGS };
  }
  const keySettings = ['ssh_private_key_file', 'ssh_agent_auth'];
  if (isSet('ssh_keypair_name') && hasNone(keySettings))
    yield { problem: 'requires', setting: 'ssh_keypair_name', others: keySettings };
  if (isSet('ssh_bastion_host')) {
    if (hasNone([...BASTION_CREDENTIALS, 'ssh_private_key_file']))
      yield { problem: 'requires', setting: 'ssh_bastion_host', others: BASTION_CREDENTIALS };
    if (hasNone(['ssh_bastion_username']))
      yield { problem: 'requires', setting: 'ssh_bastion_host', others: ['ssh_bastion_username'] };
  }
  for (const [setting, replacement] of Object.entries(REPLACEMENT_SETTINGS))
    if (source.getSyntax(setting)) yield { problem: 'removed', setting, others: [replacement] };
  const path = source.get('user_data_file');
  if (typeof path === 'string' && !path.includes('{{') && !isOutsideTemplate(path) && !findLocalPath(dir, path))
    yield { problem: 'missing-file', setting: 'user_data_file', others: [] };
  const cidrs = listItems(source.get('temporary_security_group_source_cidrs'));
  if (
    cidrs.some(
      (cidr) => typeof cidr === 'string' && !cidr.includes('{{') && !(cidr.includes('/') && normalizeCidr(cidr)),
    )
  )
    yield { problem: 'cidr', setting: 'temporary_security_group_source_cidrs', others: [] };
  for (const setting of DURATION_SETTINGS) {
    const value = source.get(setting);
    if (typeof value === 'string' && /^[1-9]\d*$/.test(value)) yield { problem: 'duration', setting, others: [] };
  }
}

/** Checks whether a Go template action in `text` starts with an undefined function, as Docker's `{{json .}}` does. */
function callsUndefinedFunction(text: string): boolean {
  return text.matchAll(GO_TEMPLATE_ACTION).some(([, action = '']) => {
    const name = /^-?\s*([A-Za-z_]\w*)/.exec(action)?.[1];
    return name !== undefined && !TEMPLATE_IDENTIFIERS.has(name);
  });
}

function* findInvalidShellSettings(provisioner: BlockView): Generator<SettingIssue> {
  const listStrings = (name: string): string[] =>
    listItems(provisioner.get(name)).filter((item) => typeof item === 'string');
  const [setting, other] = ['inline', 'script', 'scripts'].filter((name) => listStrings(name).length > 0);
  if (setting && other) yield { problem: 'conflicts', setting, others: [other] };
  if (listStrings('inline').some(callsUndefinedFunction))
    yield { problem: 'template-function', setting: 'inline', others: [] };
  // A single string is not checked, because its commas may be part of a value.
  const isList = typeof provisioner.get('environment_vars') !== 'string';
  if (isList && listStrings('environment_vars').some((item) => !item.includes('{{') && item.indexOf('=') < 1))
    yield { problem: 'environment', setting: 'environment_vars', others: [] };
}

function isLiteral(view: BlockView, name: string): boolean {
  return view.getSyntax(name)?.expression.kind === 'literal';
}

/** Finds the settings of `build` with which Packer cannot connect, whatever the network is. */
export function findSettingIssues({ source, address, provisioners }: PackerBuild, dir: string): BuilderIssue[] {
  const toIssues = (view: BlockView, issues: Iterable<SettingIssue>): BuilderIssue[] =>
    [...issues].map(({ argument, ...issue }) => ({
      code: 'builder-setting-invalid',
      ...issue,
      resource: address,
      location: getArgumentLocation(view, argument ?? issue.setting),
    }));
  return [
    ...toIssues(source, findInvalidSettings(source, dir)),
    ...provisioners.flatMap((view) =>
      view instanceof Unknown || view.labels[0] !== 'shell' ? [] : toIssues(view, findInvalidShellSettings(view)),
    ),
  ];
}
