import { defineFinding, defineFindings } from '../../engine/finding.ts';
import { defineRule } from '../../engine/rule.ts';
import { createMissingFact } from '../../model/fact.ts';

const findings = defineFindings({
  'module-not-read': defineFinding<{ module: string; reason: string; mayProvision: boolean }>({
    layer: 'terraform',
    severity: 'undecided',
    formatSummary: ({ module }) => `${module} was not read and may contain provisioners.`,
    formatMessage: ({ module, reason, mayProvision }) =>
      `${module} was not read, because ${reason}.${mayProvision ? ' It may contain provisioners, which were not checked.' : ''}`,
    getSeverity: ({ mayProvision }) => (mayProvision ? 'undecided' : 'note'),
  }),
});

/** Reports the modules that the configuration calls and that could not be read. */
export const unreadInputsRule = defineRule({
  scope: 'configuration',
  findings: [findings],
  evaluate: ({ iac }) =>
    (iac?.terraform?.unreadModules ?? []).map(({ address, reason, input, location, mayProvision }) => ({
      ...findings.create(
        'module-not-read',
        { module: address, reason, mayProvision },
        { resource: address, location, missingFact: createMissingFact(reason, input) },
      ),
      target: address,
    })),
});
