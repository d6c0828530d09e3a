import { defineFinding, defineFindings, type FindingDefinition } from '../../engine/finding.ts';
import type { Layer, Symptom } from '../../model/report.ts';
import type { SpecificCause } from './hints.ts';

interface LogFailureArguments {
  /** The resource address or the host. */
  targetId: string;
  /** The tool and its destination, such as "Terraform's connection to ubuntu@192.0.2.1:22". */
  connectionDescription: string;
  phrase?: string;
  /** Additional sentences for the message. */
  remarks: string[];
  specificCause?: SpecificCause;
}

interface LogFailureDescription {
  layer: Layer;
  /** Null if no connection was attempted, or the log does not show its result. */
  symptom: Symptom | null;
  headline: string;
  stage: string;
  /** The causes that the error indicates or rules out. */
  explanation: string;
  nextStep: string;
  severity?: 'undecided';
}

function defineLogFailure({
  layer,
  symptom,
  headline,
  stage,
  explanation,
  nextStep,
  severity,
}: LogFailureDescription): FindingDefinition<LogFailureArguments> & { symptom: Symptom | null } {
  return {
    layer,
    symptom,
    severity: severity ?? 'error',
    formatSummary: ({ targetId, specificCause }) => `${targetId}: ${specificCause?.headline ?? headline}.`,
    formatMessage: ({ connectionDescription, phrase, remarks, specificCause }) =>
      [
        `${connectionDescription} stopped while ${stage}${phrase ? ` ("${phrase}")` : ''}.`,
        ...remarks,
        specificCause?.explanation ?? explanation,
        specificCause?.nextStep ?? nextStep,
      ].join(' '),
  };
}

export const logFailureFindings = defineFindings({
  'log-host-differs': defineFinding<{ host: string; attemptedHost: string; areBothIpAddresses: boolean }>({
    layer: 'address',
    severity: 'note',
    formatSummary: ({ host, attemptedHost }) => `The log names ${host}, but the connection went to ${attemptedHost}.`,
    formatMessage: ({ host, attemptedHost, areBothIpAddresses }) =>
      `The log names the host ${host}, but the connection went to ${attemptedHost}. ${areBothIpAddresses ? 'The error refers to a different machine.' : "Check that this is still the host's IP address."}`,
  }),
  'log-launch-failed': defineLogFailure({
    layer: 'instance',
    symptom: null,
    headline: 'the instance did not launch',
    stage: 'launching the instance',
    explanation: 'EC2 rejected the launch, or the instance never reached the running state. SSH was never attempted.',
    nextStep:
      "Read AWS's message at that line. If the instance terminated immediately, check its state reason, the volume quota, and access to the KMS key of its volumes.",
  }),
  'log-bad-ssh-argument': defineLogFailure({
    layer: 'local',
    symptom: null,
    headline: 'ssh rejected an argument or a setting',
    stage: 'applying its arguments and configuration',
    explanation: 'An option on the command line or in ssh_config is invalid. The host is not the cause.',
    nextStep: 'Correct the option that the message names. `ssh -G HOST` checks the configuration without connecting.',
  }),
  'log-host-requirement': defineLogFailure({
    layer: 'shell',
    symptom: 'shell',
    headline: 'the host does not meet a requirement of Ansible',
    stage: 'starting a module',
    explanation: 'SSH works. Ansible also needs Python, sudo and a writable temporary directory.',
    nextStep: "Read the task's result at that line.",
  }),
  'log-timeout': defineLogFailure({
    layer: 'tcp',
    symptom: 'timeout',
    headline: 'the connection timed out',
    stage: 'opening the TCP connection',
    explanation:
      'Packets were dropped by a security group, a network ACL, a missing route or a host firewall, or no host had that IP address. The user and the key were never tried.',
    nextStep:
      "Check the security group first, then the subnet's route table and network ACL, for the source IP of the run.",
  }),
  'log-refused': defineLogFailure({
    layer: 'tcp',
    symptom: 'refused',
    headline: 'the connection was refused',
    stage: 'opening the TCP connection',
    explanation:
      'The connection was actively rejected, so no security group or network ACL dropped the packets. sshd was not listening on that port (yet), or a firewall rejected the connection. The user and the key were never tried.',
    nextStep:
      'Check the port, and that sshd starts. If the machine was still booting, use `sshwhy wait` or a longer timeout.',
  }),
  'log-unreachable': defineLogFailure({
    layer: 'tcp',
    symptom: 'unreachable',
    headline: 'there was no route to the host',
    stage: 'opening the TCP connection',
    explanation:
      'The client had no route to that IP address, or a router or firewall reported it unreachable. A security group drops packets silently, so it did not cause this. The user and the key were never tried.',
    nextStep:
      'Check that the client has a route to the address: a private IP needs a VPN or a bastion, and an IPv6 address needs IPv6 connectivity.',
  }),
  'log-dns': defineLogFailure({
    layer: 'address',
    symptom: 'dns',
    headline: 'the hostname did not resolve',
    stage: 'resolving the hostname',
    explanation: 'No packet was sent to the host, so its firewall, the user and the key are not the cause.',
    nextStep:
      'Check the spelling, and that the DNS record exists before the run needs it; or connect to the IP address.',
  }),
  'log-no-cause': defineLogFailure({
    layer: 'tcp',
    symptom: 'timeout',
    headline: 'SSH timed out, and the log gives no reason',
    stage: 'waiting for SSH',
    explanation:
      'No login succeeded. Nothing else is ruled out: dropped packets, an unresponsive server and a timeout too short for one attempt all produce this message.',
    nextStep: "Run again with TF_LOG=warn or PACKER_LOG=1 and a timeout over 15 s, to see each attempt's error.",
  }),
  'log-unfinished': defineLogFailure({
    layer: 'tcp',
    symptom: null,
    severity: 'undecided',
    headline: 'the log ends while it is still connecting',
    stage: 'connecting',
    explanation:
      'The log shows neither a login nor an error, so nothing is ruled out. Terraform prints the reason on stderr, and only when its timeout expires (5 minutes by default).',
    nextStep: "Pipe the whole run with 2>&1. TF_LOG=warn or PACKER_LOG=1 shows each attempt's error immediately.",
  }),
  'log-forwarding-refused': defineLogFailure({
    layer: 'tcp',
    symptom: 'unreachable',
    headline: 'the bastion refused to forward the connection',
    stage: 'requesting TCP forwarding from the bastion',
    explanation:
      "The login to the bastion succeeded, but its sshd prohibits forwarding; older versions report the same error when the target's hostname is empty or unknown. No connection to the target was attempted.",
    nextStep: "Check AllowTcpForwarding and PermitOpen on the bastion, and the key's options in authorized_keys.",
  }),
  'log-proxy-refused': defineLogFailure({
    layer: 'local',
    symptom: 'unreachable',
    headline: 'the proxy refused the connection',
    stage: 'requesting a tunnel from the HTTP proxy',
    explanation: 'The proxy was reachable but did not open a tunnel, so the SSH handshake never started.',
    nextStep: "Check the proxy's credentials, and that it allows CONNECT to this port.",
  }),
  'log-no-banner': defineLogFailure({
    layer: 'handshake',
    symptom: 'no-banner',
    headline: 'the server never sent its SSH banner',
    stage: 'waiting for the SSH banner',
    explanation:
      'TCP connected, to the host or to a proxy in front of it, but no SSH server responded: the host is overloaded, or a proxy or load balancer has no backend. The user and the key were never tried.',
    nextStep: "Check the host's load and console output, and any proxy or load balancer in front of it.",
  }),
  'log-closed': defineLogFailure({
    layer: 'handshake',
    symptom: 'handshake',
    headline: 'the connection was closed during the handshake',
    stage: 'performing the SSH handshake',
    explanation:
      'TCP connected, to the host or to a proxy in front of it. The peer closed the connection without rejecting a key. Possible causes: a host that is still booting, MaxStartups, a penalty after failed logins, a service that is not SSH, or a proxy that could not reach the host.',
    nextStep:
      "Wait for the boot to finish, open fewer concurrent connections, and read sshd's log on the host. With a ProxyCommand, read its error in the preceding lines.",
  }),
  'log-no-algorithm': defineLogFailure({
    layer: 'handshake',
    symptom: 'handshake',
    headline: 'client and server have no algorithm in common',
    stage: 'performing the SSH handshake',
    explanation:
      'The network and sshd work. One side is too old, or too strict, for the other. The user and the key were never tried.',
    nextStep: 'Upgrade the older side, or enable an algorithm that both support.',
  }),
  'log-host-key': defineLogFailure({
    layer: 'host-key',
    symptom: 'host-key',
    headline: 'the host key was not accepted',
    stage: 'checking the host key',
    explanation:
      "The network and sshd work. The host's key is unknown or differs from the expected one, as it does when an instance is replaced. The user and the key were never tried.",
    nextStep: "Compare the fingerprint with the instance's console output before you change known_hosts or host_key.",
  }),
  'log-denied': defineLogFailure({
    layer: 'auth',
    symptom: 'auth',
    headline: 'the login was denied',
    stage: 'logging in',
    explanation:
      'The network and sshd work. The user, key or password is wrong, or the key was not installed yet: the server responds the same way in each case.',
    nextStep: "Check the AMI's default user, and that the private key belongs to the instance's key pair.",
  }),
  'log-no-credential': defineLogFailure({
    layer: 'auth',
    symptom: 'auth',
    headline: 'no usable credential was offered',
    stage: 'logging in',
    explanation:
      'The network and sshd work. The client had no credential of a type that the server accepts, such as only a password where keys are required, so no key was rejected.',
    nextStep: 'Give the connection a private key, or load one into the agent.',
  }),
  'log-too-many-keys': defineLogFailure({
    layer: 'auth',
    symptom: 'auth',
    headline: 'the server disconnected after too many authentication failures',
    stage: 'logging in',
    explanation:
      'The network and sshd work. The server rejected as many keys as MaxAuthTries allows; the right key may never have been offered.',
    nextStep: 'Offer only the right key: IdentitiesOnly=yes for ssh, agent = false for Terraform. Check the user too.',
  }),
  'log-wrong-user': defineLogFailure({
    layer: 'auth',
    symptom: 'auth',
    headline: 'the AMI requires a different user',
    stage: 'starting the session',
    explanation: 'The network works and the key is correct. For this user, the AMI only prints that message.',
    nextStep: 'Log in as the user that the message names.',
  }),
  'log-password-expired': defineLogFailure({
    layer: 'shell',
    symptom: 'shell',
    headline: "the user's password has expired",
    stage: 'starting the session',
    explanation: 'The login worked, but the host runs nothing until the password is changed.',
    nextStep: 'Set chpasswd.expire to false in the user data, or change the password in a terminal.',
  }),
  'log-key-unusable': defineLogFailure({
    layer: 'local',
    symptom: null,
    headline: 'the private key could not be used',
    stage: 'reading the private key',
    explanation:
      "The problem is the client's private key: its path, contents, passphrase or file permissions. It was never offered to the server.",
    nextStep:
      "Terraform's private_key expects the key's contents, as from file(), without a passphrase. ssh needs the file to have mode 600, LF line endings and a final newline.",
  }),
  'log-no-agent': defineLogFailure({
    layer: 'local',
    symptom: null,
    headline: 'the SSH agent could not be reached',
    stage: 'contacting the agent',
    explanation: 'SSH_AUTH_SOCK is unset or stale. No connection was attempted.',
    nextStep: 'Start ssh-agent, or set agent = false and private_key.',
  }),
  'log-no-host': defineLogFailure({
    layer: 'address',
    symptom: null,
    headline: 'the host was empty',
    stage: 'reading the connection block',
    explanation:
      'The host argument had no value. This happens with public_ip when the instance has no public IP. No connection was attempted.',
    nextStep:
      'If the instance is meant to be private, connect to private_ip through a bastion; otherwise give it a public IP. `sshwhy preflight` shows which applies.',
  }),
  'log-bad-provisioner': defineLogFailure({
    layer: 'terraform',
    symptom: null,
    headline: 'the provisioner is incomplete',
    stage: "reading the provisioner's arguments",
    explanation:
      'The connection block is missing, or a script or source file is missing or empty. The host is not the cause.',
    nextStep: 'Fix the provisioner block. `sshwhy preflight` reports the line.',
  }),
  'log-no-scp': defineLogFailure({
    layer: 'shell',
    symptom: 'shell',
    headline: 'the host has no scp',
    stage: 'uploading',
    explanation: 'The network and the login work. The upload needs scp on the host.',
    nextStep: 'Install scp (openssh-clients) in the AMI or from user data.',
  }),
  'log-no-pty': defineLogFailure({
    layer: 'shell',
    symptom: 'shell',
    headline: 'the host refused to allocate a terminal',
    stage: 'starting the script',
    explanation: 'The network and the login work. remote-exec always requests a terminal (PTY), and sshd refused.',
    nextStep: "Remove PermitTTY no from sshd_config, or no-pty from the key's options.",
  }),
  'log-upload-failed': defineLogFailure({
    layer: 'shell',
    symptom: 'shell',
    headline: 'the upload failed',
    stage: 'uploading',
    explanation:
      "The network and the login work. The user cannot write to the destination, or the shell's startup files print output, which breaks scp.",
    nextStep:
      'Upload to a directory that the user owns and move the file with sudo. Make sure that ~/.bashrc prints nothing in non-interactive sessions.',
  }),
  'log-not-executable': defineLogFailure({
    layer: 'script',
    symptom: 'connected',
    headline: 'a script or command could not be executed',
    stage: 'running the script',
    explanation:
      "SSH works. Exit status 126 means that a file could not be executed: the script's directory is mounted noexec, or a command in the script has no execute permission.",
    nextStep: "Move the script out of /tmp (script_path, or Packer's remote_folder), or chmod +x the command.",
  }),
  'log-command-not-found': defineLogFailure({
    layer: 'script',
    symptom: 'connected',
    headline: 'a command was not found',
    stage: 'running the script',
    explanation:
      'SSH works. Exit status 127 means that a command or the interpreter is missing, or that the script has CRLF line endings.',
    nextStep: "Read the script's output above that line, and install the command or fix the line endings.",
  }),
  'log-script-failed': defineLogFailure({
    layer: 'script',
    symptom: 'connected',
    headline: 'the remote command failed',
    stage: 'running the script',
    explanation: 'SSH works: the network, the user and the key are ruled out. The command itself failed.',
    nextStep: "Read the script's output above that line.",
  }),
  'log-connection-lost': defineLogFailure({
    layer: 'script',
    symptom: 'shell',
    headline: 'the connection was lost',
    stage: 'running the script',
    explanation:
      'The login succeeded, but the connection closed before the command finished: a reboot, a network restart, or an idle timeout on the path.',
    nextStep: "Run a reboot last and in the background, or set Packer's expect_disconnect.",
  }),
});
