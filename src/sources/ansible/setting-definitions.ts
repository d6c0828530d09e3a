import type { ConfigNames } from './config.ts';

/** The sources of one setting, strongest first. Among `variables`, the later name wins at any precedence level. */
export interface SettingDefinition extends ConfigNames {
  variables: string[];
  keyword?: string;
  /** Canonical option names. */
  flags?: string[];
  /** A value from a flag, the environment or ansible.cfg is resolved to an absolute path. */
  isPath?: boolean;
}

/** From the documentation of ansible-core's `ssh`, `sudo` and `sh` plugins, and its `base.yml`. */
export const SETTINGS = {
  connection: {
    variables: ['ansible_connection'],
    keyword: 'connection',
    flags: ['--connection'],
    env: ['ANSIBLE_TRANSPORT'],
    ini: ['defaults.transport'],
  },
  host: { variables: ['ansible_host', 'ansible_ssh_host'] },
  user: {
    variables: ['ansible_user', 'ansible_ssh_user'],
    keyword: 'remote_user',
    flags: ['--user'],
    env: ['ANSIBLE_REMOTE_USER'],
    ini: ['defaults.remote_user'],
  },
  port: {
    variables: ['ansible_port', 'ansible_ssh_port'],
    keyword: 'port',
    env: ['ANSIBLE_REMOTE_PORT'],
    ini: ['defaults.remote_port'],
  },
  privateKeyFile: {
    variables: ['ansible_private_key_file', 'ansible_ssh_private_key_file'],
    flags: ['--private-key'],
    env: ['ANSIBLE_PRIVATE_KEY_FILE'],
    ini: ['defaults.private_key_file'],
    isPath: true,
  },
  privateKey: { variables: ['ansible_private_key', 'ansible_ssh_private_key'], env: ['ANSIBLE_PRIVATE_KEY'] },
  password: {
    variables: ['ansible_password', 'ansible_ssh_pass', 'ansible_ssh_password'],
    flags: ['--ask-pass', '--connection-password-file'],
    env: ['ANSIBLE_CONNECTION_PASSWORD_FILE'],
    ini: ['defaults.connection_password_file'],
  },
  askPassword: { variables: [], env: ['ANSIBLE_ASK_PASS'], ini: ['defaults.ask_pass'] },
  passwordMechanism: {
    variables: ['ansible_ssh_password_mechanism'],
    env: ['ANSIBLE_SSH_PASSWORD_MECHANISM'],
    ini: ['ssh_connection.password_mechanism'],
  },
  hostKeyChecking: {
    variables: ['ansible_host_key_checking', 'ansible_ssh_host_key_checking'],
    env: ['ANSIBLE_HOST_KEY_CHECKING', 'ANSIBLE_SSH_HOST_KEY_CHECKING'],
    ini: ['defaults.host_key_checking', 'ssh_connection.host_key_checking'],
  },
  // The documented ANSIBLE_SSH_TIMEOUT and `[ssh_connection] timeout` have no effect in ansible-core 2.20.
  timeout: {
    variables: ['ansible_ssh_timeout'],
    flags: ['--timeout'],
    env: ['ANSIBLE_TIMEOUT'],
    ini: ['defaults.timeout'],
  },
  retries: {
    variables: ['ansible_ssh_retries'],
    env: ['ANSIBLE_SSH_RETRIES'],
    ini: ['connection.retries', 'ssh_connection.retries'],
  },
  become: {
    variables: ['ansible_become'],
    keyword: 'become',
    flags: ['--become'],
    env: ['ANSIBLE_BECOME'],
    ini: ['privilege_escalation.become'],
  },
  becomeUser: {
    variables: ['ansible_become_user', 'ansible_sudo_user'],
    keyword: 'become_user',
    flags: ['--become-user'],
    env: ['ANSIBLE_BECOME_USER'],
    ini: ['privilege_escalation.become_user'],
  },
  becomeMethod: {
    variables: ['ansible_become_method'],
    keyword: 'become_method',
    flags: ['--become-method'],
    env: ['ANSIBLE_BECOME_METHOD'],
    ini: ['privilege_escalation.become_method'],
  },
  becomePassword: {
    variables: ['ansible_become_password', 'ansible_become_pass', 'ansible_sudo_pass'],
    flags: ['--ask-become-pass', '--become-password-file'],
    env: ['ANSIBLE_BECOME_PASSWORD_FILE', 'ANSIBLE_BECOME_PASS', 'ANSIBLE_SUDO_PASS'],
    ini: ['defaults.become_password_file', 'sudo_become_plugin.password'],
  },
  askBecomePassword: { variables: [], env: ['ANSIBLE_BECOME_ASK_PASS'], ini: ['privilege_escalation.become_ask_pass'] },
  pythonInterpreter: {
    variables: ['ansible_python_interpreter'],
    env: ['ANSIBLE_PYTHON_INTERPRETER'],
    ini: ['defaults.interpreter_python'],
  },
  remoteTmp: {
    variables: ['ansible_remote_tmp'],
    env: ['ANSIBLE_REMOTE_TEMP', 'ANSIBLE_REMOTE_TMP'],
    ini: ['defaults.remote_tmp'],
  },
  pipelining: {
    variables: ['ansible_pipelining', 'ansible_ssh_pipelining'],
    env: ['ANSIBLE_PIPELINING', 'ANSIBLE_SSH_PIPELINING'],
    ini: ['defaults.pipelining', 'connection.pipelining', 'ssh_connection.pipelining'],
  },
  sshExecutable: {
    variables: ['ansible_ssh_executable'],
    env: ['ANSIBLE_SSH_EXECUTABLE'],
    ini: ['ssh_connection.ssh_executable'],
  },
  sshArgs: { variables: ['ansible_ssh_args'], env: ['ANSIBLE_SSH_ARGS'], ini: ['ssh_connection.ssh_args'] },
  sshCommonArgs: {
    variables: ['ansible_ssh_common_args'],
    flags: ['--ssh-common-args'],
    env: ['ANSIBLE_SSH_COMMON_ARGS'],
    ini: ['ssh_connection.ssh_common_args'],
  },
  sshExtraArgs: {
    variables: ['ansible_ssh_extra_args'],
    flags: ['--ssh-extra-args'],
    env: ['ANSIBLE_SSH_EXTRA_ARGS'],
    ini: ['ssh_connection.ssh_extra_args'],
  },
  controlPath: {
    variables: ['ansible_control_path'],
    env: ['ANSIBLE_SSH_CONTROL_PATH'],
    ini: ['ssh_connection.control_path'],
  },
  controlPathDirectory: {
    variables: ['ansible_control_path_dir'],
    env: ['ANSIBLE_SSH_CONTROL_PATH_DIR'],
    ini: ['ssh_connection.control_path_dir'],
  },
} satisfies Record<string, SettingDefinition>;
