import type { CheckStatus, Checks, Layer, Step } from '../model/report.ts';
import { isAssumed } from './assumptions.ts';
import type { RawFinding } from './finding.ts';
import { classifySymptom } from './observation.ts';
import type { RuleContext } from './rule-context.ts';

const CHECK_LAYERS: Record<keyof Checks, Layer[]> = {
  network: ['instance', 'address', 'route', 'nacl', 'security-group', 'tcp'],
  login: ['handshake', 'host-key', 'auth'],
  scripts: ['user-data', 'script'],
};

export const NO_CHECKS: Checks = { network: 'not-checked', login: 'not-checked', scripts: 'not-checked' };

/** Returns the status of `check`, whose rules ran and returned `rawFindings`. */
export function getCheckStatus(check: keyof Checks, rawFindings: RawFinding[]): CheckStatus {
  const checkFindings = rawFindings.filter(({ layer }) => CHECK_LAYERS[check].includes(layer));
  if (checkFindings.some(({ severity }) => severity === 'undecided')) return 'incomplete';
  return checkFindings.some(isAssumed) ? 'assumed' : 'checked';
}

/** Records what was checked for the target of `context`, from the `rawFindings` and `steps` of its rules. */
export function buildChecks({ target, instance, iac }: RuleContext, rawFindings: RawFinding[], steps: Step[]): Checks {
  const isConnected = classifySymptom(target.probe) === 'connected';
  const getStatus = (check: keyof Checks, hasRun = false): CheckStatus => {
    const checkSteps = steps.filter(({ layer }) => CHECK_LAYERS[check].includes(layer));
    if (checkSteps.some(({ status }) => status === 'pending')) return 'incomplete';
    const status = getCheckStatus(check, rawFindings);
    const hasResult = hasRun || checkSteps.some((step) => step.status !== 'skipped');
    return status === 'checked' && !hasResult ? 'not-checked' : status;
  };
  return {
    network: isConnected ? 'checked' : getStatus('network'),
    login: isConnected ? 'checked' : getStatus('login'),
    scripts: getStatus('scripts', iac?.scripts?.[target.id] !== undefined || instance?.userData === null),
  };
}
