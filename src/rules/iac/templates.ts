import { createManualFix, defineFindings, type IssueDefinitions } from '../../engine/finding.ts';
import { defineRule } from '../../engine/rule.ts';
import type { TextIssue } from '../../model/user-data.ts';
import { formatSourceLocation } from '../../model/value-origin.ts';

const findings = defineFindings<IssueDefinitions<TextIssue>>({
  'template-variable-missing': {
    layer: 'terraform',
    severity: 'error',
    formatSummary: ({ name }) => `Terraform has no value for \${${name}} in a template.`,
    formatMessage: ({ name, call }) =>
      call
        ? `The template uses "${name}", which is not among the variables passed at ${formatSourceLocation(call)}, so Terraform fails.`
        : `Terraform parses \${${name}} as a Terraform reference and fails with "Invalid reference".`,
    createFix: ({ name, call }) => {
      const alternative = call ? `pass ${name} to the template` : `write \${var.${name}} or \${local.${name}}`;
      return createManualFix(`If it is a shell variable, write $\${${name}}; otherwise ${alternative}.`);
    },
  },
  'template-shell-expansion': {
    layer: 'terraform',
    severity: 'error',
    formatSummary: ({ name }) => `Terraform cannot parse the shell expansion of ${name} in a template.`,
    formatMessage: ({ name }) =>
      `The template expands ${name} with shell syntax. Terraform parses every \${…} as a Terraform expression and fails with a syntax error.`,
    createFix: ({ name }) =>
      createManualFix(`Double the dollar sign, as in $\${${name}…}, so that Terraform leaves it to the shell.`),
  },
  'user-data-not-base64': {
    layer: 'user-data',
    severity: 'error',
    formatSummary: ({ resource }) => `The user data of ${resource} must be base64-encoded.`,
    formatMessage: ({ resource, argument }) =>
      `${argument} of ${resource} expects base64 but is given plain text, so the apply fails.`,
    createFix: ({ argument }) => createManualFix(`Wrap the value of ${argument} in base64encode(…).`),
  },
  'user-data-edit-not-run': {
    layer: 'user-data',
    severity: 'warning',
    formatSummary: ({ resource }) => `The edited user data of ${resource} will not run.`,
    formatMessage: ({ resource }) =>
      `This plan changes the user data of ${resource} in place: the instance is stopped and started, but cloud-init runs scripts and most of its modules only on an instance's first boot.`,
    createFix: () =>
      createManualFix(
        'Have Terraform replace the instance when its user data changes. That discards its root volume.',
        'user_data_replace_on_change = true',
      ),
  },
});

/** Checks how user data and provisioner scripts are rendered and delivered, before they reach a host. */
export const templatesRule = defineRule({
  scope: 'configuration',
  findings: [findings],
  evaluate: ({ iac }) =>
    (iac?.userData?.issues ?? []).map((issue) => ({ ...findings.createFromIssue(issue), target: issue.resource })),
});
