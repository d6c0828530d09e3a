import { defineFinding, defineFindings, type FindingDetails } from '../../engine/finding.ts';
import { type ConfigurationFinding, defineRule } from '../../engine/rule.ts';
import { formatList, formatQuantity } from '../../util/text.ts';

const findings = defineFindings({
  'log-unrecognised': defineFinding<{ line: number; kind: 'error' | 'unfinished' | 'unknown-tool' }>({
    layer: 'terraform',
    severity: 'undecided',
    formatSummary: ({ line, kind }) =>
      ({
        error: `Line ${line} shows an error that is not a known SSH failure.`,
        unfinished: 'The log shows no SSH failure, but the run never reports success.',
        'unknown-tool': 'The log shows neither a known failure nor a successful run.',
      })[kind],
    formatMessage: ({ line, kind }) =>
      ({
        error: `Line ${line} reports an error that sshwhy does not recognize. Read the log at that line.`,
        unfinished: `A run is in progress at line ${line}, and the log does not show that it succeeded. The log is truncated, or the errors went to stderr: pipe the run with 2>&1.`,
        'unknown-tool':
          'sshwhy recognizes no line as the output of Terraform, Packer, Ansible or ssh, so any line may be an error. For ssh, run again with -v and 2>&1.',
      })[kind],
  }),
  'log-provider-error': defineFinding<{ codes: string[] }>({
    layer: 'terraform',
    severity: 'error',
    formatSummary: ({ codes }) => `Terraform failed with a provider error: see ${formatList(codes, 'or')}.`,
    formatMessage: ({ codes }) =>
      `This error is not about SSH, and no connection was attempted. It matches the preflight finding ${formatList(codes, 'or')}: run \`sshwhy preflight\` in the configuration directory to confirm and locate the cause.`,
  }),
  'log-more-failures': defineFinding<{ count: number }>({
    layer: 'tcp',
    severity: 'undecided',
    formatSummary: () => 'The log has more failures than sshwhy lists.',
    formatMessage: ({ count }) => `The report omits ${formatQuantity(count, 'more failure')}, starting at this line.`,
  }),
});

/** Reports what the log contains besides the SSH failures that are listed. */
export const logOtherErrorsRule = defineRule({
  scope: 'log',
  findings: [findings],
  evaluate({
    file,
    failures,
    providerErrors,
    omittedFailures,
    otherErrorLine,
    unfinishedRunLine,
    isUnrecognized,
  }): ConfigurationFinding[] {
    const createLineDetails = (line: number): FindingDetails => ({ location: { file, line } });
    const rawFindings = providerErrors.map(({ codes, line }) =>
      findings.create('log-provider-error', { codes }, createLineDetails(line)),
    );
    if (omittedFailures)
      rawFindings.push(findings.create('log-more-failures', omittedFailures, createLineDetails(omittedFailures.line)));
    const isExplained = rawFindings.length > 0 || failures.some(({ recovery }) => recovery !== 'ignored');
    const line = otherErrorLine ?? (isExplained ? undefined : (unfinishedRunLine ?? (isUnrecognized && 1)));
    if (line !== undefined) {
      const missingSuccessKind = isUnrecognized ? 'unknown-tool' : 'unfinished';
      const args = { line, kind: otherErrorLine === undefined ? missingSuccessKind : 'error' } as const;
      rawFindings.push(
        findings.create('log-unrecognised', args, {
          ...createLineDetails(line),
          severity: isExplained ? 'note' : 'undecided',
        }),
      );
    }
    return rawFindings.map((rawFinding) => ({ ...rawFinding, target: file }));
  },
});
