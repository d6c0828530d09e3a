import { createManualFix, defineFindings, type FixProposal, type IssueDefinitions } from '../../engine/finding.ts';
import { formatHclAttributes, formatHclBlock } from '../../engine/fix/hcl.ts';
import { getModulePrefix, stripModulePath } from '../../engine/provisioning/addresses.ts';
import { defineRule } from '../../engine/rule.ts';
import { type Assignment, createConnectionAssignment } from '../../model/assignment.ts';
import { createMissingFact } from '../../model/fact.ts';
import type { ConnectionBlockIssue, EmptyHostCause, ProvisionerConnection } from '../../model/iac.ts';

/** `owner` is the address of the resource that declares the provisioner. `program` is set for a local command. */
type ConnectionIssue = ConnectionBlockIssue & { owner: string; program?: string; role: ProvisionerConnection['role'] };

const SETTING_NAMES = { connection: 'connection block', host: 'host', proxy_port: 'proxy_port' };

function describeSettings(owner: string, program: string | undefined): string {
  return program ? `the ${program} command of ${owner}` : `the connection block of ${owner}`;
}

function describeEmptyHost(cause: EmptyHostCause, owner: string, program?: string): { reason: string; fix: string } {
  switch (cause.kind) {
    case 'unset':
      return {
        reason: `The host in ${describeSettings(owner, program)} is ${cause.isNull ? 'null' : 'empty'}`,
        fix: "Set host to one of the instance's IP addresses.",
      };
    case 'late-elastic-ip':
      return {
        reason: `${cause.attribute} is read at launch, when the instance has no public IP: ${cause.elasticIp} is associated later`,
        fix: `Set ${cause.argument} to the public_ip of ${cause.elasticIp}.`,
      };
    case 'ipv6-only':
      return {
        reason: `${cause.attribute} is empty because ${cause.subnet} is IPv6-only`,
        fix: `Set ${cause.argument} to one of its ipv6_addresses.`,
      };
    case 'setting-disabled':
      return {
        reason: `${cause.attribute} is empty while ${cause.setting} is disabled in ${cause.resource}`,
        fix: `Set ${cause.setting} = true in ${cause.resource}.`,
      };
  }
}

const findings = defineFindings<IssueDefinitions<ConnectionIssue>>({
  'connection-incomplete': {
    layer: 'terraform',
    severity: 'error',
    metadata: { isValidationError: true },
    formatSummary: ({ owner, missingItem }) => `The provisioner of ${owner} has no ${SETTING_NAMES[missingItem]}.`,
    formatMessage: ({ owner, missingItem }) =>
      `The provisioner of ${owner} cannot connect: it has no ${SETTING_NAMES[missingItem]}, and Terraform has no default for it.`,
    createFix: createMissingSettingFix,
  },
  'connection-invalid': {
    layer: 'terraform',
    severity: 'error',
    formatSummary: ({ owner, argument }) => `The connection block of ${owner} has an invalid ${argument}.`,
    formatMessage: ({ owner, argument, allowedValues }) =>
      `${argument} in the connection block of ${owner} must be "${allowedValues.join('" or "')}". The provisioner fails before it connects.`,
    createFix: ({ argument, allowedValues: [suggestion = ''] }) =>
      createManualFix(`Correct ${argument}.`, formatHclAttributes({ [argument]: suggestion }).join()),
  },
  'connection-needs-agent': {
    layer: 'terraform',
    severity: 'warning',
    formatSummary: ({ owner }) => `The connection of ${owner} needs an SSH agent, but none is running.`,
    formatMessage: ({ owner }) =>
      `The connection of ${owner} sets agent = true, but SSH_AUTH_SOCK is empty on this machine. Without an agent the provisioner fails before it connects, even if it has a key or password.`,
    createFix: () => createManualFix('Start ssh-agent before the apply, or remove agent = true.'),
  },
  'connection-other-platform': {
    layer: 'terraform',
    severity: 'undecided',
    formatSummary: ({ instance, isWindows }) =>
      isWindows
        ? `Cannot determine whether Windows instance ${instance} runs an SSH server.`
        : `${instance} does not run Windows.`,
    formatMessage: ({ instance, isWindows }) =>
      isWindows
        ? `${instance} uses a stock Windows AMI, which starts no SSH server, and its user data does not mention one.`
        : `With target_platform = "windows", remote-exec uploads its script to C:/windows/temp, which ${instance} does not have.`,
    getSeverity: ({ isWindows }) => (isWindows ? 'undecided' : 'error'),
    createFix: ({ isWindows }) =>
      createManualFix(
        isWindows ? 'Set type = "winrm", or start OpenSSH from the user data.' : 'Remove target_platform.',
      ),
  },
  'connection-unknown': {
    layer: 'terraform',
    severity: 'undecided',
    formatSummary: ({ owner, argument, program }) =>
      `Cannot determine ${argument} in ${describeSettings(owner, program)}.`,
    formatMessage: ({ owner, argument, reason, program }) =>
      `Cannot determine ${argument} in ${describeSettings(owner, program)}: ${reason}. The network path was not checked.`,
  },
  'host-empty': {
    layer: 'address',
    severity: 'error',
    formatSummary: ({ owner, program }) =>
      `The ${program ? `${program} command` : 'connection block'} of ${owner} has an empty host.`,
    formatMessage: ({ cause, owner, program }) =>
      `${describeEmptyHost(cause, owner, program).reason}, so ${program ? `${program} has no host to connect to` : 'the apply fails with "host for provisioner cannot be empty"'}.`,
    createFix: ({ cause, owner }) => createManualFix(describeEmptyHost(cause, owner).fix),
  },
  'host-stale': {
    layer: 'address',
    severity: 'error',
    formatSummary: ({ attribute }) => `${attribute} is the public IP that the Elastic IP replaces.`,
    formatMessage: ({ attribute, elasticIp, isCertain }) =>
      `${attribute} is the public IP that the instance had at launch. AWS releases it when ${elasticIp} associates the Elastic IP, ${
        isCertain ? 'which is before the provisioner starts' : 'which happens while the provisioner connects or runs'
      }.`,
    getSeverity: ({ isCertain }) => (isCertain ? 'error' : 'warning'),
    createFix: ({ elasticIp, owner, role, program }) => {
      const setting = `${role === 'bastion' ? 'bastion_host' : 'host'} = ${stripModulePath(elasticIp)}.public_ip`;
      return createManualFix(
        'Connect to the Elastic IP.',
        !program && getModulePrefix(owner) === getModulePrefix(elasticIp) ? setting : undefined,
      );
    },
  },
  'elastic-ip-unassociated': {
    layer: 'address',
    severity: 'error',
    formatSummary: ({ elasticIp }) => `${elasticIp} is not associated with an instance.`,
    formatMessage: ({ elasticIp }) =>
      `The provisioner connects to ${elasticIp}, but nothing in the configuration associates it with an instance.`,
    createFix: () =>
      createManualFix('Add an aws_eip_association, and run the provisioner from a terraform_data that depends on it.'),
  },
  'host-not-in-configuration': {
    layer: 'aws',
    severity: 'note',
    formatSummary: ({ owner, role }) => `The ${role} of ${owner} is not an EC2 instance in this configuration.`,
    formatMessage: ({ owner, role }) =>
      `The ${role} of ${owner} is not an EC2 instance in this configuration, so the network path to it was not checked. Once it exists, run \`sshwhy HOST\` to test it.`,
  },
  'timeout-ignored': {
    layer: 'terraform',
    severity: 'warning',
    formatSummary: () => 'Terraform ignores an invalid connection timeout and waits 5 minutes.',
    formatMessage: ({ timeout }) =>
      `timeout = "${timeout}" is not a number with a unit (s, m or h), so Terraform silently uses 5m instead.`,
    createFix: ({ timeout }) =>
      createManualFix('Add a unit to the timeout.', /^\d+$/.test(timeout) ? `timeout = "${timeout}s"` : undefined),
  },
  'through-proxy': {
    layer: 'terraform',
    severity: 'note',
    formatSummary: ({ owner }) => `The provisioner of ${owner} connects through a proxy.`,
    formatMessage: ({ owner }) =>
      `The provisioner of ${owner} connects through proxy_host, so AWS sees the proxy's IP address. The proxy itself was not checked.`,
  },
  'winrm-not-judged': {
    layer: 'terraform',
    severity: 'note',
    formatSummary: ({ owner }) => `The provisioner of ${owner} uses WinRM.`,
    formatMessage: ({ owner }) => `The provisioner of ${owner} uses WinRM; only SSH connections are checked.`,
  },
});

function createMissingSettingFix({
  missingItem,
  owner,
}: ConnectionIssue & { code: 'connection-incomplete' }): FixProposal {
  if (missingItem === 'proxy_port') return createManualFix('Set proxy_port.');
  const attributes = stripModulePath(owner).startsWith('aws_instance.')
    ? { host: { hcl: 'self.public_ip' } }
    : undefined;
  return missingItem === 'host'
    ? createManualFix('Set host.', attributes && formatHclAttributes(attributes).join())
    : createManualFix(
        'Add a connection block with host, user and private_key.',
        attributes && formatHclBlock('connection', attributes),
      );
}

/** Creates the assignment that corrects the host of `connection`, if `issue` has one certain correction. */
function createHostAssignment(connection: ProvisionerConnection, issue: ConnectionBlockIssue): Assignment | undefined {
  const { resource = '', role } = connection;
  const assignPublicIp = (address: string): Assignment | undefined =>
    createConnectionAssignment(connection, role === 'bastion' ? 'bastion_host' : 'host', {
      kind: 'reference',
      address,
      attribute: 'public_ip',
    });
  if (issue.code === 'host-stale') return assignPublicIp(issue.elasticIp);
  if (issue.code === 'host-empty' && issue.cause.kind === 'late-elastic-ip')
    return assignPublicIp(issue.cause.elasticIp);
  const isHostMissing = issue.code === 'connection-incomplete' && issue.missingItem === 'host';
  return isHostMissing && /^aws_(instance|eip)\./.test(stripModulePath(resource))
    ? assignPublicIp(resource)
    : undefined;
}

/** Checks the arguments of a `connection` block, independently of the network. */
export const connectionBlockRule = defineRule({
  scope: 'target',
  modes: ['preflight'],
  findings: [findings],
  evaluate({ target: { connection, id } }) {
    if (!connection?.issues) return { findings: [], steps: [] };
    const { resource: owner = id, role, issues, command } = connection;
    const rawFindings = issues.map((issue) => {
      const resource = issue.code === 'elastic-ip-unassociated' ? issue.elasticIp : owner;
      const details =
        issue.code === 'connection-unknown' ? { missingFact: createMissingFact(issue.reason, issue.input) } : {};
      const rawFinding = findings.createFromIssue(
        { ...issue, owner, role, resource, program: command?.program },
        details,
      );
      const assignment = createHostAssignment(connection, issue);
      return assignment && rawFinding.fix ? { ...rawFinding, fix: { ...rawFinding.fix, assignment } } : rawFinding;
    });
    return { findings: rawFindings, steps: [] };
  },
});
