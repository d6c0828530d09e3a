import { createManualFix, defineFinding, defineFindings, type RawFinding } from '../../engine/finding.ts';
import type { RuleContext } from '../../engine/rule-context.ts';
import type { UserDataCommands } from '../../model/user-data-commands.ts';

export const bootDependencyFindings = defineFindings({
  'user-data-home-unset': defineFinding<{ label: string; isFatal: boolean }>({
    layer: 'user-data',
    severity: 'warning',
    formatSummary: ({ label }) => `The user data uses \`${label}\`, but cloud-init does not set HOME.`,
    formatMessage: ({ label, isFatal }) =>
      `cloud-init runs user data without the HOME variable, so \`${label}\` ${isFatal ? 'exits the script here' : 'does not resolve to /root'}.`,
    getSeverity: ({ isFatal }) => (isFatal ? 'error' : 'warning'),
    createFix: () => createManualFix('Add `export HOME=/root` at the start of the script, or use an absolute path.'),
  }),
  'user-data-imdsv1': defineFinding<{ program: string }>({
    layer: 'user-data',
    severity: 'warning',
    formatSummary: () => 'The user data reads instance metadata without the required IMDSv2 token.',
    formatMessage: ({ program }) =>
      `The instance requires IMDSv2, through http_tokens or the default of its AMI, but \`${program}\` sends no token. The request gets HTTP 401 and no value.`,
    createFix: () =>
      createManualFix(
        'Get a token with a PUT request to /latest/api/token, and send it in the X-aws-ec2-metadata-token header.',
      ),
  }),
  'user-data-mount-blocks-boot': defineFinding<{ mountPoint?: string }>({
    layer: 'user-data',
    severity: 'warning',
    formatSummary: ({ mountPoint = 'a volume' }) => `The user data adds ${mountPoint} to /etc/fstab without nofail.`,
    formatMessage: ({ mountPoint = 'a volume' }) =>
      `The fstab entry for ${mountPoint} has no nofail option, and this instance type has instance store volumes, which a stop erases. If the entry refers to one, the next boot ends in emergency mode, without sshd.`,
    createFix: () => createManualFix('Add nofail to the mount options, as in `defaults,nofail`.'),
  }),
});

/** Reports each dependency in `commands` that the instance does not satisfy. */
export function checkBootDependencies(
  { bootDependencies = [] }: UserDataCommands,
  { instance }: RuleContext,
): RawFinding[] {
  return bootDependencies.flatMap((dependency) => {
    const details = { location: dependency.location };
    if (dependency.kind === 'home') return bootDependencyFindings.create('user-data-home-unset', dependency, details);
    if (dependency.kind === 'imdsv1')
      return instance?.requiresMetadataToken
        ? bootDependencyFindings.create('user-data-imdsv1', dependency, details)
        : [];
    return instance?.hasInstanceStore
      ? bootDependencyFindings.create('user-data-mount-blocks-boot', dependency, details)
      : [];
  });
}
