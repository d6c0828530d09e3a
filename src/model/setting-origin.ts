const LABELS = {
  default: 'the default',
  target: 'the target',
  picker: 'your choice in the list',
  log: 'the log',
  placeholder: 'a placeholder',
  dns: 'DNS',
  'ssh-config': 'ssh_config',
  'proxy-jump': 'ProxyJump',
  'jump-host': 'the jump host',
  'connect-endpoint': 'the endpoint',
  'alternative-path': 'the alternative path',
  internet: 'the internet',
  'local-instance': 'this machine',
  'local-ipv6': "this machine's IPv6 address",
  'local-role': "this machine's role",
  'local-user-guess': 'a guess: your local user',
  'image-user-guess': "a guess: the AMI's user is unknown",
  aws: 'AWS',
  'instance-metadata': 'instance metadata',
  'instance-owner': "the instance's owner",
  'instance-zone': "the instance's zone",
  'region-search': 'a search of all regions',
  'terraform-state': 'the state',
  'terraform-lookup': 'the lookup',
  bastion: 'the bastion',
};

const TEMPLATES = {
  flag: '{name}',
  environment: '{name}',
  profile: 'profile {name}',
  provider: 'provider {name}',
  'connection-argument': "the connection's {name}",
  'client-default': "{name}'s default",
  'image-family': 'the default of {name} AMIs',
  'ip-service': 'reported by {name}',
  vpc: 'the region of {name}',
  'elastic-ip': 'the Elastic IP of {name}',
  'public-ip': 'the public IP of {name}',
  'private-ip': 'the private IP of {name}',
  'ipv6-address': 'the IPv6 address of {name}',
  /** Already formatted: read from a report, or from evidence of format version 1. */
  formatted: '{name}',
};

export type NamedOriginKind = keyof typeof TEMPLATES;

/** Where the value of a setting came from. */
export type SettingOrigin =
  | { kind: keyof typeof LABELS }
  | { kind: NamedOriginKind; name: string }
  | { kind: 'file'; path: string; line: number }
  | { kind: 'assumed-role'; arn: string; source: SettingOrigin };

export function formatOrigin(origin: SettingOrigin): string {
  if (origin.kind === 'file') return `${origin.path}:${origin.line}`;
  if (origin.kind === 'assumed-role') return `role ${origin.arn}, assumed with ${formatOrigin(origin.source)}`;
  return 'name' in origin ? TEMPLATES[origin.kind].replace('{name}', () => origin.name) : LABELS[origin.kind];
}

/** Checks whether `setting` came from the flag `name` (default: any flag), or from the equivalent library option. */
export function isFromFlag(setting: { origin: SettingOrigin } | undefined, name?: string): boolean {
  return setting?.origin.kind === 'flag' && (name === undefined || setting.origin.name === name);
}

export const ANSIBLE_DEFAULT: SettingOrigin = { kind: 'client-default', name: 'Ansible' };
