import { createManualFix, defineFindings, type IssueDefinitions, type RawFinding } from '../../engine/finding.ts';
import { getInstanceDefaultUser } from '../../engine/login/user.ts';
import { defineRule, type TargetContext } from '../../engine/rule.ts';
import type { CommandIssue } from '../../model/command-connection.ts';
import { getKnownValue } from '../../model/fact.ts';
import type { SourceLocation } from '../../model/network.ts';

/** `owner` is the address of the resource that runs `program`, and `host` that of the instance that it connects to. */
type IssueArgs = CommandIssue & { program: string; owner: string; host: string; location: SourceLocation };

const PROXY_COMMAND_FIX = 'Replace the jump host option with -o ProxyCommand="ssh -W %h:%p OPTIONS USER@JUMP_HOST"';

function isAnsible(program: string): boolean {
  return program.startsWith('ansible');
}

const findings = defineFindings<IssueDefinitions<IssueArgs>>({
  'local-ssh-no-wait': {
    layer: 'script',
    severity: 'warning',
    formatSummary: ({ program, host }) => `${program} connects to ${host} before sshd has started.`,
    formatMessage: ({ program, owner, host }) =>
      `${owner} runs ${program} as soon as ${host} is running, which is usually before sshd listens. Unlike remote-exec, ${program} does not retry, and nothing waits before it.`,
    createFix: ({ program }) =>
      createManualFix(
        `Run sshwhy wait or a remote-exec provisioner first, or ${isAnsible(program) ? 'start the play with wait_for_connection and gather_facts: false' : 'add -o ConnectionAttempts=60 to the ssh options'}.`,
      ),
  },
  'local-ssh-host-key-prompt': {
    layer: 'host-key',
    severity: 'warning',
    formatSummary: ({ program, host }) => `${program} stops at the unknown host key of ${host}.`,
    formatMessage: ({ program, owner, host, isProxyJump }) =>
      `${host} is new, so its host key is not in known_hosts. ${program} in ${owner} hangs at the prompt or fails with "Host key verification failed", unless your own settings turn the check off.${isProxyJump ? ' The options of the command line do not apply to a -J or ProxyJump host.' : ''}`,
    createFix: ({ program, isProxyJump }) =>
      createManualFix(
        isProxyJump
          ? `${PROXY_COMMAND_FIX}, with -o StrictHostKeyChecking=accept-new in OPTIONS.`
          : `Add -o StrictHostKeyChecking=accept-new to ${isAnsible(program) ? '--ssh-common-args' : 'the ssh options'}.`,
      ),
  },
  'local-ssh-key-not-offered': {
    layer: 'auth',
    severity: 'warning',
    formatSummary: ({ program, host }) => `${program} is not given the private key of ${host}.`,
    formatMessage: ({ program, owner, host, key, isProxyJump, paths }) =>
      paths
        ? `${program} in ${owner} is given the key file ${paths.given}, which does not exist in its working directory. The apply writes ${key}, which ${host} accepts, to ${paths.written}.`
        : `${host} accepts ${key}, which Terraform generates, but ${program} in ${owner} offers it only the keys of your agent and ~/.ssh.${isProxyJump ? ' -i does not apply to a -J or ProxyJump host.' : ''}`,
    createFix: ({ program, key, isProxyJump, paths }) =>
      createManualFix(
        paths
          ? `Pass ${paths.written} as the key file, or its absolute path with abspath().`
          : isProxyJump
            ? `${PROXY_COMMAND_FIX}, with -i KEY_FILE in OPTIONS.`
            : `Write ${key} with a local_sensitive_file, and pass its filename with ${getKeyFlag(program)}.`,
      ),
  },
  'local-ssh-key-permissions': {
    layer: 'local',
    severity: 'warning',
    formatSummary: ({ program }) => `The key file of ${program} is written with a mode that OpenSSH rejects.`,
    formatMessage: ({ program, owner, file }) =>
      `${file ?? 'A shell command'} writes the key file of ${program} in ${owner} with a mode that others can read. OpenSSH ignores a key that group or others can access, with "UNPROTECTED PRIVATE KEY FILE".`,
    createFix: ({ file }) =>
      file
        ? createManualFix(`Restrict the mode in ${file}.`, 'file_permission = "0600"')
        : createManualFix('Run umask 077 before writing the file, or chmod 600 after it.'),
  },
  'local-ssh-user-unset': {
    layer: 'auth',
    severity: 'undecided',
    formatSummary: ({ program, host }) => `${program} is given no user for ${host}.`,
    formatMessage: ({ program, owner, host, defaultUser }) =>
      `${program} in ${owner} is given no user, so it logs in to ${host} with your local user name, unless your ssh_config sets one. The AMI's default user is ${defaultUser}.`,
    createFix: ({ program, defaultUser }) => createManualFix(`Make ${program} log in as ${defaultUser}.`),
  },
  'ansible-inventory-comma-missing': {
    layer: 'script',
    severity: 'error',
    formatSummary: ({ program }) => `The address after -i has no comma, so ${program} matches no host.`,
    formatMessage: ({ program, owner }) =>
      `${owner} passes an address to ${program} -i without a trailing comma, so Ansible reads it as a file name. It matches no host and exits with status 0, so nothing is provisioned.`,
    createFix: () => createManualFix("Add a comma after the address: -i 'ADDRESS,'."),
  },
});

function getKeyFlag(program: string): string {
  return isAnsible(program) ? '--private-key' : '-i';
}

/** Replaces the parts of `rawFinding` that refer to the arguments of a `connection` block. */
function adaptToCommand(rawFinding: RawFinding, { instance }: TargetContext, program: string): RawFinding {
  const replaceFix = (summary: string): RawFinding => ({ ...rawFinding, fix: createManualFix(summary) });
  const keyFix = `Give ${program} the private key of the instance's key pair, with ${getKeyFlag(program)}.`;
  switch (rawFinding.code) {
    case 'connection-user-wrong':
      return replaceFix(`Make ${program} log in as ${getKnownValue(getInstanceDefaultUser(instance))?.user}.`);
    case 'connection-user-misspelled':
      return replaceFix(rawFinding.fix?.summary ?? 'Correct the user.');
    case 'connection-key-wrong':
      return replaceFix(keyFix);
    case 'connection-password':
      return {
        ...replaceFix(keyFix),
        message: `${program} is given a password and no key, but the stock AMI accepts only keys.`,
      };
    case 'private-host-from-outside':
      return replaceFix(
        `Connect to a public IP, or give ${program} a jump host with -o ProxyCommand="ssh -W %h:%p -i KEY_FILE USER@JUMP_HOST". If Terraform does run on a private network, pass its IP with --source.`,
      );
    default:
      return rawFinding;
  }
}

/** Checks what is specific to a connection that a local command opens. */
export const commandConnectionRule = defineRule({
  scope: 'target',
  modes: ['preflight'],
  findings: [findings],
  evaluate({ target: { connection, id, instanceId } }) {
    if (!connection?.command) return { findings: [], steps: [] };
    const { command, resource: owner = id, location } = connection;
    const args = { program: command.program, owner, host: getKnownValue(instanceId) ?? id, location };
    return { findings: command.issues.map((issue) => findings.createFromIssue({ ...issue, ...args })), steps: [] };
  },
  postprocess(rawFindings, context) {
    const program = context.target.connection?.command?.program;
    return program ? rawFindings.map((rawFinding) => adaptToCommand(rawFinding, context, program)) : rawFindings;
  },
});
