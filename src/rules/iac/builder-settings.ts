import { createManualFix, defineAssumption, defineFindings, type IssueDefinitions } from '../../engine/finding.ts';
import { defineRule } from '../../engine/rule.ts';
import type { BuilderIssue, InvalidSetting } from '../../model/builder.ts';

function describeInvalidSetting({ problem, setting, others }: InvalidSetting): { cause: string; fix: string } {
  const alternatives = others.join(' or ');
  switch (problem) {
    case 'requires':
      return { cause: `${setting} requires ${alternatives}`, fix: `Set ${alternatives}.` };
    case 'conflicts':
      return { cause: `${setting} cannot be combined with ${alternatives}`, fix: 'Remove one of them.' };
    case 'value':
      return { cause: `${setting} must be one of ${others.join(', ')}`, fix: `Correct ${setting}.` };
    case 'cidr':
      return { cause: `${setting} has an item that is not a CIDR block`, fix: 'Write one IP address with /32.' };
    case 'duration':
      return { cause: `${setting} has no unit`, fix: 'Add a unit: s, m or h.' };
    case 'removed':
      return { cause: `${setting} was removed from Packer`, fix: `Replace it with ${alternatives}.` };
    case 'missing-file':
      return { cause: `${setting} names a file that does not exist`, fix: `Create the file, or correct ${setting}.` };
    case 'environment':
      return { cause: `${setting} has an item without a name and =`, fix: 'Write each item as NAME=VALUE.' };
    case 'port':
      return {
        cause: `${setting} is not 22, the only port on which a stock AMI's sshd listens`,
        fix: `Remove ${setting}, or change the port of sshd in user data.`,
      };
    case 'template-function':
      return {
        cause: `${setting} has a {{ }} action that calls a function that Packer does not define`,
        fix: 'Move the command to a script file, or write {{ "{{" }} for each literal {{.',
      };
    case 'key':
      return { cause: `${setting} is not a private key in PEM or OpenSSH format`, fix: 'Use the private key file.' };
    case 'encrypted-key':
      return {
        cause: `${setting} has a passphrase, and nothing prompts for it`,
        fix: `Add the key to your agent, and replace ${setting} with ssh_agent_auth = true.`,
      };
  }
}

const findings = defineFindings<IssueDefinitions<BuilderIssue>>({
  'builder-setting-invalid': {
    layer: 'local',
    severity: 'error',
    formatSummary: (issue) => `${describeInvalidSetting(issue).cause}.`,
    formatMessage: (issue) => `${describeInvalidSetting(issue).cause}, so ${issue.resource} fails before it logs in.`,
    createFix: (issue) => createManualFix(describeInvalidSetting(issue).fix),
  },
  'builder-setting-unknown': {
    layer: 'local',
    severity: 'undecided',
    formatSummary: ({ setting, resource }) => `Cannot check ${setting} of ${resource}.`,
    formatMessage: ({ setting, resource, reason }) =>
      `Cannot check ${setting} of ${resource}: ${reason.missing}. The connection was not checked.`,
  },
  'builder-filter-count': {
    layer: 'aws',
    severity: 'error',
    formatSummary: ({ setting, resource, count }) => `${setting} of ${resource} has ${count || 'no'} matches.`,
    formatMessage: ({ setting, resource, count }) =>
      `${setting} of ${resource} currently has ${count || 'no'} matches in AWS, but must select one, so the build fails before it launches an instance.`,
    createFix: ({ setting, count }) =>
      createManualFix(
        count === 0
          ? 'Correct the filters, or the region.'
          : `Narrow the filters${setting === 'subnet_filter' ? ', or set most_free or random' : ''}.`,
      ),
  },
  'builder-source-ip-mismatch': {
    layer: 'security-group',
    severity: 'error',
    formatSummary: ({ setting }) => `${setting} allows an IP that the connection does not come from.`,
    formatMessage: ({ setting, resource, hasBastion }) =>
      `With ${setting}, the temporary security group of ${resource} allows only your public IP, but the connection ${hasBastion ? "comes from the bastion's IP" : 'goes to the private IP, and so comes from a private IP'}. It times out.`,
    createFix: ({ setting, hasBastion }) =>
      createManualFix(
        `Replace ${setting} with temporary_security_group_source_cidrs, set to ${hasBastion ? "the bastion's IP" : 'the private network that the build runs in'}.`,
      ),
  },
  'builder-private-ip-fallback': {
    layer: 'address',
    severity: 'warning',
    formatSummary: ({ resource }) => `${resource} gets no public IP, so the build connects to its private IP.`,
    formatMessage: ({ resource }) =>
      `${resource} gets no public IP, and ssh_interface is not set, so the build silently connects to the private IP. Outside the VPC and without a VPN, that times out.`,
    createFix: () =>
      createManualFix(
        'In a public subnet, set associate_public_ip_address = true. Otherwise set ssh_interface to "session_manager", or to "private_ip" if a private path exists.',
      ),
  },
  'builder-environment-dropped': {
    layer: 'script',
    severity: 'warning',
    formatSummary: ({ setting }) => `execute_command does not pass ${setting} to the script.`,
    formatMessage: ({ setting, isResetBySudo }) =>
      `execute_command ${isResetBySudo ? 'has {{.Vars}} before sudo, which resets the environment' : 'has no {{.Vars}}'}, so the variables in ${setting} are unset in the script.`,
    createFix: ({ isResetBySudo }) =>
      createManualFix(
        isResetBySudo
          ? 'Use sudo -E in execute_command.'
          : 'Add {{.Vars}} to execute_command, before the command that runs {{.Path}}.',
      ),
  },
  'builder-script-not-run': {
    layer: 'script',
    severity: 'warning',
    formatSummary: () => 'execute_command does not run the script.',
    formatMessage: () => 'execute_command has no {{.Path}}, so the script is uploaded but never run.',
    createFix: () => createManualFix('Add {{.Path}} to execute_command, as in "{{.Vars}} sudo -E bash {{.Path}}".'),
  },
  'builder-tunnel-lost': {
    layer: 'script',
    severity: 'warning',
    formatSummary: () => 'A reboot ends the Session Manager tunnel.',
    formatMessage: () =>
      'This provisioner expects a disconnect. A reboot also ends the Session Manager tunnel, so the next provisioner may not be able to connect.',
    createFix: () =>
      createManualFix('Set session_manager_reconnect_on_reboot = true in the source (Amazon plugin 1.8.4 or later).'),
  },
  'builder-not-checked': {
    layer: 'local',
    severity: 'note',
    formatSummary: ({ component, resource }) => `Did not check ${component} of ${resource}.`,
    formatMessage: ({ component, resource }) => `Did not check ${component} of ${resource}.`,
  },
  'session-manager-assumed': defineAssumption({
    layer: 'aws',
    formatMessage: () =>
      'The AMI is assumed to run the SSM Agent, with an instance profile and an outbound path that let it reach Systems Manager.',
  }),
});

/** Checks the settings of an image builder that have no counterpart in the network model. */
export const builderSettingsRule = defineRule({
  scope: 'target',
  modes: ['preflight'],
  findings: [findings],
  evaluate: ({ iac, target }) => ({
    findings: (iac?.builderIssues ?? [])
      .filter(({ resource }) => resource === target.id)
      .map((issue) =>
        findings.createFromIssue(issue, issue.code === 'builder-setting-unknown' ? { missingFact: issue.reason } : {}),
      ),
    steps: [],
  }),
});
