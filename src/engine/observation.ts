import { containsCidr, formatCidr, isIpAddress } from '../model/address.ts';
import { getKnownValue } from '../model/fact.ts';
import type { ConnectionAttempt, ConnectionFailure, ConnectionStage, Probe } from '../model/probe.ts';
import { containsRanges } from '../model/ranges.ts';
import type { Step, Symptom } from '../model/report.ts';
import { formatOrigin } from '../model/setting-origin.ts';
import { defineFinding, defineFindings, type RawFinding } from './finding.ts';
import type { Prediction, RuleContext } from './rule-context.ts';

export const observationFindings = defineFindings({
  'source-differs': defineFinding<{ assumedSource: string; origin: string; observedSource: string }>({
    layer: 'tcp',
    severity: 'note',
    formatSummary: ({ assumedSource, observedSource }) => `You connect from ${observedSource}, not ${assumedSource}.`,
    formatMessage: ({ assumedSource, origin, observedSource }) =>
      `The AWS configuration blocks the assumed source ${assumedSource} (${origin}), but the server saw ${observedSource}. Use --source ${observedSource} to check the actual path.`,
  }),
  'model-disagrees': defineFinding<{ predicted: string; observedSource?: string }>({
    layer: 'tcp',
    severity: 'note',
    formatSummary: () => 'Packets arrive, although the AWS configuration seems to block them.',
    formatMessage: ({ predicted, observedSource }) =>
      `The connection attempt contradicts the AWS configuration, and the observed result takes precedence. Predicted: ${predicted} ${
        observedSource
          ? `The server saw ${observedSource}, as assumed, so a rule has just changed or the traffic takes another path.`
          : 'The assumed source IP is probably wrong; the server could not be queried for the actual one.'
      }`,
  }),
});

const STAGES: ConnectionStage[] = ['dns', 'tcp', 'banner', 'key-exchange', 'host-key', 'login', 'command'];

/** The states in which an instance cannot respond. Excludes `pending`, which may have ended since it was read. */
const DOWN_STATES = ['stopped', 'terminated', 'stopping', 'shutting-down'];

export function getAttemptFailure(attempt: ConnectionAttempt | undefined): ConnectionFailure | undefined {
  return typeof attempt?.outcome === 'object' ? attempt.outcome : undefined;
}

export function hasPassedStage(attempt: ConnectionAttempt, stage: ConnectionStage): boolean {
  if (attempt.outcome === 'succeeded') return true;
  const stageIndex = STAGES.indexOf(stage);
  const failure = getAttemptFailure(attempt);
  if (failure) return stageIndex < STAGES.indexOf(failure.stage);
  return (
    stage !== 'command' && attempt.stages.some((completedStage) => STAGES.indexOf(completedStage.stage) >= stageIndex)
  );
}

/**
 * Returns the latest finished attempt of `probe`, unless a later unfinished one passed the stage at which it failed.
 */
export function findDecisiveAttempt(probe: Probe | null): ConnectionAttempt | undefined {
  let decisiveAttempt: ConnectionAttempt | undefined;
  for (const attempt of probe?.attempts ?? []) {
    const hasEnded = attempt.outcome !== 'running' && attempt.outcome !== 'abandoned';
    const previousFailure = getAttemptFailure(decisiveAttempt);
    if (
      hasEnded ||
      (previousFailure ? hasPassedStage(attempt, previousFailure.stage) : decisiveAttempt?.outcome !== 'succeeded')
    )
      decisiveAttempt = attempt;
  }
  return decisiveAttempt;
}

/** Parses the user from cloud-init's "Please login as" message. The exit status is unreliable: it is 0 before 20.3. */
export function parseRedirectedUser({ command }: ConnectionAttempt): string | undefined {
  if (!command || command.observedSource) return undefined;
  return /Please login as the user "([a-z_][\w.-]*)"/i.exec(command.otherOutput)?.[1];
}

export function classifySymptom(probe: Probe | null): Symptom | null {
  const attempt = findDecisiveAttempt(probe);
  if (!attempt) return null;
  if (parseRedirectedUser(attempt)) return 'auth';
  const failure = getAttemptFailure(attempt);
  if (!failure) return attempt.outcome === 'succeeded' ? 'connected' : null;
  const { stage, kind } = failure;
  // A jump host resolves the name while it connects.
  if (kind === 'not-found' && stage === 'tcp') return 'dns';
  const symptoms: Record<ConnectionStage, Symptom> = {
    dns: 'dns',
    tcp: kind === 'timeout' || kind === 'refused' ? kind : 'unreachable',
    banner: 'no-banner',
    'key-exchange': 'handshake',
    'host-key': 'host-key',
    login: 'auth',
    command: 'shell',
  };
  return symptoms[stage];
}

function hasResponse(probe: Probe | null): boolean {
  const attempt = findDecisiveAttempt(probe);
  return attempt !== undefined && (hasPassedStage(attempt, 'tcp') || classifySymptom(probe) === 'refused');
}

/** Checks whether a host responded although `instance` is down, in which case the response is from another host. */
export function isResponseFromOtherHost({ instance, target }: RuleContext): boolean {
  return (
    instance !== undefined && DOWN_STATES.includes(getKnownValue(instance.state) ?? '') && hasResponse(target.probe)
  );
}

function createMismatchFinding({ target }: RuleContext, errors: RawFinding[]): RawFinding {
  const reportedSource = findDecisiveAttempt(target.probe)?.command?.observedSource;
  const observedSource = reportedSource !== undefined && isIpAddress(reportedSource) ? reportedSource : undefined;
  const source = getKnownValue(target.source);
  const predicted = errors.map(({ summary }) => summary).join(' ');
  // Through a tunnel, the server sees the address of the tunnel endpoint.
  if (
    !target.tunnelType &&
    source?.value.kind === 'cidr' &&
    observedSource &&
    !containsCidr(source.value.cidr, observedSource)
  ) {
    const assumedSource = formatCidr(source.value.cidr);
    return observationFindings.create('source-differs', {
      assumedSource,
      origin: formatOrigin(source.origin),
      observedSource,
    });
  }
  return observationFindings.create('model-disagrees', { predicted, observedSource: source && observedSource });
}

/**
 * Escalates a partly blocked ephemeral port range to an error if it includes `port`, from which an attempt timed out.
 */
function escalateClosedPortFinding(prediction: Prediction, port: number | undefined): Prediction {
  const portFinding = prediction.findings.find(
    ({ closedPorts = [] }) => port && containsRanges(closedPorts, [{ from: port, to: port }]),
  );
  if (!portFinding) return prediction;
  const message = `${portFinding.message} This attempt, from port ${port}, timed out.`;
  return {
    outcome: prediction.outcome === 'pending' ? 'pending' : 'blocks',
    findings: prediction.findings.map((rawFinding) =>
      rawFinding === portFinding ? { ...portFinding, severity: 'error', message } : rawFinding,
    ),
    steps: prediction.steps.map((step) => (step.layer === portFinding.layer ? { ...step, status: 'fail' } : step)),
  };
}

/**
 * Adjusts `prediction` to the observed connection in `context`. Once packets have arrived, predicted blockers and
 * missing facts no longer decide the verdict.
 */
export function reconcilePrediction(context: RuleContext, prediction: Prediction): Prediction {
  const { probe } = context.target;
  if (classifySymptom(probe) === 'timeout')
    return escalateClosedPortFinding(prediction, findDecisiveAttempt(probe)?.localPort);
  if (!hasResponse(probe) || isResponseFromOtherHost(context)) return prediction;
  // A firewall on the path can also refuse a connection, so a refusal downgrades a blocker without disproving it.
  const isReachable = classifySymptom(probe) !== 'refused';
  const errors = prediction.findings.filter(({ severity }) => severity === 'error');

  const findings = prediction.findings.flatMap((rawFinding): RawFinding[] => {
    if (rawFinding.severity === 'undecided') return [{ ...rawFinding, severity: 'note' }];
    if (rawFinding.severity !== 'error') return [rawFinding];
    return isReachable ? [] : [{ ...rawFinding, severity: 'warning' }];
  });
  if (isReachable && errors.length > 0) findings.push(createMismatchFinding(context, errors));

  const steps = prediction.steps.map((step): Step => {
    if (step.status !== 'fail' && step.status !== 'unknown') return step;
    if (!isReachable) return step.status === 'fail' ? { ...step, status: 'warn' } : step;
    const hasWarning = findings.some(({ layer, severity }) => layer === step.layer && severity === 'warning');
    return { ...step, status: hasWarning ? 'warn' : 'pass', summary: `packets arrived (predicted: ${step.summary})` };
  });

  const isOverridden = isReachable && (prediction.outcome === 'blocks' || prediction.outcome === 'unknown');
  return { outcome: isOverridden ? 'allows' : prediction.outcome, findings, steps };
}
