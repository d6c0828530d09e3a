import { evidenceAssumptions } from './assumptions.ts';
import { fleetFindings } from './fleet/index.ts';
import { ignoreFindings } from './ignore/codes.ts';
import { observationFindings } from './observation.ts';
import { overrideFindings } from './overrides.ts';
import { candidateAssumptions } from './provisioning/candidates.ts';
import { configurationFindings } from './provisioning/configurations.ts';
import { defineRule } from './rule.ts';
import { changeFindings } from './since/index.ts';

/** Registers the findings that the engine itself adds to a report. */
export const reportRule = defineRule({
  scope: 'report',
  findings: [
    evidenceAssumptions,
    candidateAssumptions,
    configurationFindings,
    fleetFindings,
    changeFindings,
    ignoreFindings,
    observationFindings,
    overrideFindings,
  ],
});
