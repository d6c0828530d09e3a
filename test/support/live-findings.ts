import type { Target } from '../../src/model/evidence.ts';
import type { Finding } from '../../src/model/report.ts';
import { diagnose } from '../../src/rules/index.ts';
import { buildHealthyEvidence } from './evidence.ts';

/** Returns the findings for a reachable instance whose target has the given `overrides`. */
export function getLiveFindings(overrides: Partial<Target>): Finding[] {
  return diagnose(buildHealthyEvidence((_, target) => Object.assign(target, overrides))).findings;
}
