import type { Fact, Missing, Sourced } from '../../model/fact.ts';
import type { SettingOrigin } from '../../model/setting-origin.ts';
import type { Environment } from '../../util/environment.ts';

/** Read-only file access. Every `path` is absolute. `DISK_FILES` reads the real file system. */
export interface AnsibleFiles {
  /** Returns `undefined` if `path` does not exist or is a directory, and `Missing` if its content is unknown. */
  readFile(path: string): Fact<string> | undefined;
  /** Returns the entry names, or `undefined` unless `path` is a directory. */
  listDirectory(path: string): string[] | undefined;
  /** Returns the permission bits, or `undefined` if they are unknown. */
  getMode(path: string): number | undefined;
}

/** The process that runs Ansible. */
export interface AnsibleContext {
  cwd: string;
  env: Environment;
  files: AnsibleFiles;
  /** Returns why `text` is unknown, if it contains a placeholder. Only values that must be parsed are checked. */
  findPlaceholder?(text: string): Missing | undefined;
  /** Why a variable that is absent from `env` may still be set. Applies to `lookup('env', …)`. */
  unknownEnvironment?: Missing;
}

type AnsibleProgram = 'ansible' | 'ansible-playbook';

/** A parsed command line. `parseAnsibleCommand` builds one; a literal with only `program` is valid too. */
export interface AnsibleCommand {
  program: AnsibleProgram;
  /** The values of `-i`. Without any, the environment and ansible.cfg name the inventory. */
  inventories?: string[];
  /** The host pattern of `ansible`. The default is `all`. */
  pattern?: string;
  playbooks?: string[];
  /** The values of `-e`. */
  extraVars?: string[];
  /** Other options by their long name, such as `--user`, `--private-key` and `--limit`. A switch has the value `true`. */
  options?: Record<string, Sourced<string>>;
  /** The command exits without connecting, as with `--syntax-check` or `--list-hosts`. */
  isOffline?: boolean;
  /** Why the arguments cannot be interpreted, such as an unknown option. */
  error?: Missing;
}

/** A value and its origin. `name` is the variable, keyword or ansible.cfg key that set it. */
export interface AnsibleValue<T> extends Sourced<T> {
  name?: string;
}

export type AnsibleSetting<T> = Fact<AnsibleValue<T>>;

/** How Ansible connects to one host. An `undefined` setting is left to ssh_config. Contains no password. */
export interface AnsibleHostSettings {
  /** The `inventory_hostname`. */
  name: string;
  /** Where the host is first listed. */
  origin: SettingOrigin;
  /** The connection plugin without `ansible.builtin.`: `ssh`, `paramiko_ssh`, `local`, `winrm`, … */
  connection: AnsibleSetting<string>;
  host: AnsibleSetting<string>;
  user: AnsibleSetting<string> | undefined;
  port: AnsibleSetting<number> | undefined;
  /** An absolute path, unless it starts with a placeholder. */
  privateKeyFile: AnsibleSetting<string> | undefined;
  /** `ansible_private_key` contains the key itself. */
  hasInlinePrivateKey: AnsibleSetting<boolean>;
  hasPassword: AnsibleSetting<boolean>;
  hostKeyChecking: AnsibleSetting<boolean>;
  timeoutSeconds: AnsibleSetting<number>;
  retries: AnsibleSetting<number>;
  become: AnsibleSetting<boolean>;
  becomeUser: AnsibleSetting<string>;
  becomeMethod: AnsibleSetting<string>;
  hasBecomePassword: AnsibleSetting<boolean>;
  /** A path, or a discovery mode such as `auto`. */
  pythonInterpreter: AnsibleSetting<string>;
  remoteTmp: AnsibleSetting<string>;
  pipelining: AnsibleSetting<boolean>;
  sshExecutable: AnsibleSetting<string>;
  sshArgs: AnsibleSetting<string[]>;
  sshCommonArgs: AnsibleSetting<string[]>;
  sshExtraArgs: AnsibleSetting<string[]>;
  /** The arguments of `ssh`, ending with the host. Ansible adds only `-tt` and the remote command. */
  sshArguments: Fact<string[]>;
  /** The variable files of this host that cannot be read, such as vaults. */
  unreadFiles: Missing[];
}

export interface AnsiblePlay {
  /** Where the play starts. For `ansible`, which has one implicit play, the flag kind with the program's name. */
  origin: SettingOrigin;
  pattern: Fact<string>;
  /** The hosts that match `pattern` and `--limit`. Missing if the inventory or the playbook is not fully known. */
  hosts: Fact<string[]>;
  gatherFacts: Fact<boolean>;
  /** Whether fact gathering or any task uses the hosts' connection. */
  connects: Fact<boolean>;
  /**
   * How the play, or an earlier one, waits before the play connects. `connection`: `wait_for_connection`, or a retried
   * task. `port`: a local `wait_for` or retry loop. `delay`: `pause`, or a `wait_for` without a port. `null`: it does not wait.
   */
  wait: Fact<'connection' | 'port' | 'delay' | null>;
}

/** A defect of an inventory source. Ansible warns, skips the rest of the source and continues. */
export interface InventoryIssue {
  /** `not-found`: neither a path nor a list with a comma, as in `-i ADDRESS`. `invalid`: a syntax error. */
  code: 'not-found' | 'invalid';
  /** The source as it was given, or the path of a file in an inventory directory. */
  source: string;
  origin: SettingOrigin;
  /** A clause that names the cause. It never quotes a value. */
  reason: string;
}

interface HostSettingsOptions {
  /** Adds this play's keywords and variables. The default for `ansible` is its implicit play. */
  play?: AnsiblePlay;
  /** Assumes that `unreadFiles` define no connection variable. By default, a setting that they can override is missing. */
  skipUnreadFiles?: boolean;
}

export interface AnsibleRun {
  /** The ansible.cfg in use. */
  configPath: string | undefined;
  /** A `./ansible.cfg` that Ansible ignores because `cwd` is world-writable. */
  ignoredConfigPath: string | undefined;
  issues: InventoryIssue[];
  /** Why the inventory may have more hosts and variables: a script, a plugin, a vault or an unreadable file. */
  unreadInventory: Missing | undefined;
  hostNames: string[];
  groupNames: string[];
  /** The plays in order. A playbook that cannot be read is one play whose facts are all missing. */
  plays: AnsiblePlay[];
  /** Lists the known hosts that match `pattern` and `--limit`, in Ansible's order. See also `unreadInventory`. */
  selectHosts(pattern: string): Fact<string[]>;
  getHostSettings(hostName: string, options?: HostSettingsOptions): AnsibleHostSettings;
}
