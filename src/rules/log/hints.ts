import { getAddressFamily, PRIVATE_ADDRESSES, toAddressSet } from '../../model/address.ts';
import type { LogCause, LoggedFailure, LogHint } from '../../model/log.ts';
import { containsRanges } from '../../model/ranges.ts';
import type { LoggedConnection } from './connection.ts';

/** Replaces the general text of a finding. */
export interface SpecificCause {
  headline?: string;
  explanation: string;
  nextStep: string;
}

const WAIT_FOR_CLOUD_INIT = 'Run `cloud-init status --wait` before the first package command';

const CAUSES_BY_HINT: Record<LogHint, SpecificCause> = {
  'out-of-memory': {
    headline: 'the remote command was killed, probably for lack of memory',
    explanation: 'SSH works. The kernel kills a process with SIGKILL (exit status 137) when the host is out of memory.',
    nextStep: 'Use an instance type with more memory, or add swap. `dmesg` on the host confirms the cause.',
  },
  'disk-full': {
    headline: "the host's disk is full",
    explanation: 'SSH works. A file system on the host has no space left.',
    nextStep: 'Increase the volume size, or write to another file system: /tmp can be a small tmpfs.',
  },
  requiretty: {
    headline: 'sudo requires a terminal',
    explanation: 'SSH works. sudoers has `Defaults requiretty`, and the session has no terminal (TTY).',
    nextStep:
      "Remove requiretty from sudoers, or request a terminal: Packer's ssh_pty = true, `ssh -tt`, or Ansible without pipelining.",
  },
  'sudo-password': {
    headline: 'sudo did not accept the user without a password',
    explanation: 'SSH works. The user has no NOPASSWD rule in sudoers, and no valid password was supplied.',
    nextStep:
      "Log in as the AMI's default user, add a NOPASSWD rule, or supply the password (`sudo -S`, or Ansible's become_password).",
  },
  'needs-root': {
    headline: 'the remote command needs root',
    explanation: 'SSH works. The script runs as the login user, and a command in it needs root.',
    nextStep: 'Run the command with sudo.',
  },
  'package-lock': {
    headline: 'another process had the package manager lock',
    explanation: 'SSH works. cloud-init or unattended upgrades still run the package manager after sshd starts.',
    nextStep: `${WAIT_FOR_CLOUD_INIT}, and pass \`-o DPkg::Lock::Timeout=300\` to apt-get.`,
  },
  'package-not-found': {
    headline: 'apt did not find a package',
    explanation:
      "SSH works. The package index is missing, cloud-init was still rewriting the sources, or the package's name is wrong.",
    nextStep: `${WAIT_FOR_CLOUD_INIT}, then \`apt-get update\`, and check the name.`,
  },
  'no-internet': {
    headline: 'a download failed on the host',
    explanation: 'SSH works. The host could not resolve or reach a server, as when it has no outbound internet access.',
    nextStep:
      "Check the security group's egress rules (Terraform adds none by default), the route to a NAT or internet gateway, and the URL.",
  },
  'wrong-user': {
    explanation:
      'The network works and the key is correct. For this user, the AMI only prints the name of its default user.',
    nextStep: "Set the connection's user, or Packer's ssh_username, to that name.",
  },
  crlf: {
    headline: 'the script has CRLF line endings',
    explanation: 'SSH works. The shell reads the carriage return of each CRLF as part of the command.',
    nextStep: 'Convert the script to LF line endings, and set `eol=lf` in .gitattributes.',
  },
  'bash-syntax': {
    headline: 'the script uses bash syntax but runs in sh',
    explanation: 'SSH works. /bin/sh is dash on Debian and Ubuntu, which has no bash extensions.',
    nextStep: "Start the script with #!/bin/bash, or set Packer's inline_shebang.",
  },
  noexec: {
    explanation: 'SSH works. The uploaded script could not be executed, as when its directory is mounted noexec.',
    nextStep: "Upload it to another directory with script_path, or Packer's remote_folder.",
  },
  'confirmation-prompt': {
    headline: 'the package manager prompted for confirmation',
    explanation: 'SSH works. The script has no input, so the prompt aborted the command.',
    nextStep: 'Pass -y to the package manager.',
  },
  'destination-is-directory': {
    explanation:
      'The network and the login work. The destination is a directory, or has a trailing slash and does not exist.',
    nextStep: 'Add the file name to the destination. Packer also accepts an existing directory with a trailing slash.',
  },
  'destination-missing': {
    explanation:
      "The network and the login work. The destination's parent directory does not exist, or the source is missing.",
    nextStep: 'Create the directory in an earlier provisioner, and check both paths.',
  },
  'sftp-server': {
    headline: 'the SFTP server did not start',
    explanation: 'The network and the login work. The host has no sftp-server at the configured path.',
    nextStep: `For Packer's Ansible provisioner, set sftp_command = "/usr/libexec/openssh/sftp-server -e" on Amazon Linux and RHEL, or use_proxy = false. Otherwise correct \`Subsystem sftp\` in sshd_config, or use \`scp -O\`.`,
  },
  'control-path': {
    headline: 'the ControlPath is too long',
    explanation:
      'The path of a Unix socket is limited to about 100 bytes, and ssh appends 17 to the ControlPath. The host is not the cause.',
    nextStep: "Use %C in ControlPath, or remove Ansible's control_path and shorten control_path_dir.",
  },
  'invalid-name': {
    headline: 'the host or user name has invalid characters',
    explanation:
      'The name contains quotes, whitespace or shell syntax. `terraform output`, `terraform console` and `jq` print strings in quotes. No connection was attempted.',
    nextStep: 'Use `terraform output -raw` or `jq -r`, and check the value for a carriage return.',
  },
  'python-missing': {
    headline: 'Ansible found no Python interpreter on the host',
    explanation: 'SSH works. Ansible modules need Python on the host.',
    nextStep: 'Install Python with the raw module or from user data, or correct ansible_python_interpreter.',
  },
  'python-too-old': {
    headline: "the host's Python is too old for this ansible-core",
    explanation: 'SSH works. ansible-core 2.17 needs Python 3.7 on the host, 2.18 needs 3.8, and 2.20 needs 3.9.',
    nextStep: 'Install a newer Python and set ansible_python_interpreter, or use ansible-core 2.16.',
  },
  'remote-tmp': {
    headline: 'Ansible could not create its temporary directory',
    explanation:
      "The command that creates it failed: the user's home directory is missing, full or read-only, or the user cannot run commands.",
    nextStep:
      "Check ansible_user (Packer's Ansible provisioner defaults to the local user), or set remote_tmp to a writable directory.",
  },
  'become-user': {
    headline: 'Ansible could not share its temporary files with become_user',
    explanation: 'SSH works. Becoming a user other than root needs setfacl on the host.',
    nextStep: 'Install the acl package, or enable pipelining.',
  },
  'sshpass-missing': {
    headline: 'sshpass is not installed',
    explanation: 'Ansible needs sshpass on this machine to log in with a password. No connection was attempted.',
    nextStep: 'Install sshpass, or log in with a key.',
  },
  'session-manager': {
    headline: 'the Session Manager tunnel did not open',
    explanation:
      'The SSM Agent on the instance is not connected, or session-manager-plugin is not installed on this machine.',
    nextStep: "Check the plugin, the instance profile, and the instance's outbound path to Systems Manager.",
  },
};

/** The causes that apply to Packer's Ansible provisioner, which connects through a proxy by default. */
const PACKER_PROXY_CAUSES: Partial<Record<LogCause, SpecificCause>> = {
  'log-no-algorithm': {
    explanation: 'The proxy of older Ansible plugins offers only ssh-rsa, which OpenSSH 8.8 and later disable.',
    nextStep:
      'Set use_proxy = false, upgrade the plugin, or add `-o HostKeyAlgorithms=+ssh-rsa -o PubkeyAcceptedKeyTypes=+ssh-rsa` to ansible_ssh_extra_args.',
  },
  'log-upload-failed': {
    explanation:
      "The login works. Since OpenSSH 9.0, scp uses SFTP, which fails through the proxy unless sftp_command is the host's sftp-server. The provisioner's user also defaults to the local user.",
    nextStep: `Set use_proxy = false, or add "--scp-extra-args", "'-O'" to extra_arguments. Set user to the login user.`,
  },
};

const PACKER_TUNNEL_CAUSE: SpecificCause = {
  explanation:
    'Packer connected to localhost, its Session Manager tunnel. The SSM Agent was not connected, or sshd was not listening when the tunnel opened, or the login was denied.',
  nextStep:
    "Check the instance profile, the instance's outbound path to Systems Manager and ssh_username, and set pause_before_ssm. PACKER_LOG=1 shows each attempt's error.",
};

const PACKER_DENIAL_CAUSE: SpecificCause = {
  explanation:
    'The network and sshd work. The user or the key is wrong. Packer before 1.8.1 signs RSA keys with SHA-1, which OpenSSH 8.8 and later reject.',
  nextStep: `Check ssh_username against the AMI, and that ssh_private_key_file belongs to ssh_keypair_name. With an old Packer, upgrade or set temporary_key_pair_type = "ed25519".`,
};

/** The causes of a connection that received no response. */
export const NO_RESPONSE_CAUSES: LogCause[] = ['log-timeout', 'log-no-cause', 'log-unreachable', 'log-unfinished'];

export const PACKER_PUBLIC_IP_FIX =
  'use a public subnet with associate_public_ip_address = true, or ssh_interface = "session_manager"';

const PRIVATE_DNS_NAME = /^(?:ip-[\d-]+|i-[\da-f]+)\.(?:ec2|[a-z\d-]+\.compute)\.internal$/;

export function isPrivateHost(host: string): boolean {
  const addresses = toAddressSet(host);
  if (addresses.length === 0) return PRIVATE_DNS_NAME.test(host);
  return containsRanges(PRIVATE_ADDRESSES[getAddressFamily(addresses)], addresses);
}

/** Returns a sentence about the private address that `failure` got no response from, if it used one directly. */
export function describePrivateAddress(
  { tool, instanceId, resource, parsedError }: LoggedFailure,
  connection: LoggedConnection,
): string | undefined {
  const { attemptedHost, host, bastion } = connection;
  const firstHop = bastion ? parsedError.isAtBastion && bastion.host : (attemptedHost ?? host);
  if (!firstHop || !NO_RESPONSE_CAUSES.includes(parsedError.cause) || !isPrivateHost(firstHop)) return undefined;
  const description = `${firstHop} is a private address, reachable only from inside its network, over a VPN or through a bastion.`;
  return tool === 'packer' && (instanceId || resource?.includes('amazon-'))
    ? `${description} Packer uses it when the instance has no public IP: from outside the VPC, ${PACKER_PUBLIC_IP_FIX}.`
    : description;
}

/** Returns what the log shows about the cause of `failure` beyond its error message. */
export function findSpecificCause({
  tool,
  host,
  instanceId,
  isInPacker,
  parsedError: { cause, hint },
}: LoggedFailure): SpecificCause | undefined {
  if (hint) return CAUSES_BY_HINT[hint];
  if (isInPacker) return PACKER_PROXY_CAUSES[cause];
  if (tool !== 'packer' || !instanceId) return undefined;
  if (cause === 'log-denied') return PACKER_DENIAL_CAUSE;
  return host === 'localhost' && ['log-no-cause', 'log-refused', 'log-closed'].includes(cause)
    ? PACKER_TUNNEL_CAUSE
    : undefined;
}
