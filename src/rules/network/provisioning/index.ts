import { defineFinding, defineFindings } from '../../../engine/finding.ts';
import { defineRule } from '../../../engine/rule.ts';
import { NO_PREDICTION, type Prediction, type RuleContext } from '../../../engine/rule-context.ts';
import { SSH_PORT } from '../../../model/defaults.ts';
import type { ProvisionerConnection } from '../../../model/iac.ts';
import { applyExternalSource, applyHostedRunner, applyRelay, callerFindings } from './caller.ts';
import { hazardFindings, listPathHazards } from './hazards.ts';
import { isLayerOpen, listPredictionErrors, overrideStep, replaceFindings } from './layers.ts';
import { applyDestroyRace, predictAtProvisioning, timingFindings } from './timing.ts';

const findings = defineFindings({
  'bastion-port-inherited': defineFinding<{ port: number; isBlocked: boolean }>({
    layer: 'terraform',
    severity: 'warning',
    formatSummary: ({ port }) => `Terraform connects to the bastion on port ${port}, not 22.`,
    formatMessage: ({ port, isBlocked }) =>
      `bastion_port is not set, so it defaults to port, and Terraform connects to the bastion on ${port}. ${
        isBlocked
          ? `The bastion allows port 22, but not ${port}.`
          : 'That works only if its sshd also listens on that port.'
      }`,
  }),
});

/**
 * Reports an inherited `bastion_port`. If only that port is blocked, the fix sets the argument instead of adding a
 * rule.
 */
function applyInheritedPort(
  context: RuleContext,
  connection: ProvisionerConnection,
  prediction: Prediction,
): Prediction {
  const { inheritedPort: location, resource } = connection;
  if (!location) return prediction;
  const { target } = context;
  const port = { ...target.port, value: SSH_PORT };
  const defaultPortPrediction = predictAtProvisioning({ ...context, target: { ...target, port } }, connection);
  const errors = listPredictionErrors(prediction).filter(
    ({ layer }) => listPredictionErrors(defaultPortPrediction, layer).length === 0,
  );
  // Rules that allow this port but not 22 show that the port is intentional.
  if (listPredictionErrors(defaultPortPrediction).length > listPredictionErrors(prediction).length) return prediction;
  const [firstError] = errors;
  const fix = {
    summary: 'Set bastion_port.',
    commands: [],
    terraform: `bastion_port = ${SSH_PORT}`,
    verified: firstError !== undefined && defaultPortPrediction.outcome === 'allows',
  };
  const args = { port: target.port.value, isBlocked: firstError !== undefined };
  const rawFinding = findings.create('bastion-port-inherited', args, { resource, location, fix });
  if (!firstError) return replaceFindings(prediction, [], rawFinding);
  const message = `${rawFinding.message} ${firstError.summary}`;
  return replaceFindings(prediction, errors, { ...rawFinding, message, severity: 'error', layer: firstError.layer });
}

function applyHostIssues({ issues = [] }: ProvisionerConnection, prediction: Prediction): Prediction {
  const hostIssue = issues.find((issue) => issue.code === 'host-empty' || issue.code === 'host-stale');
  if (!hostIssue || listPredictionErrors(prediction, 'address').length > 0) return prediction;
  if (hostIssue.code === 'host-empty') return overrideStep(prediction, 'address', 'fail', 'the host is empty');
  return overrideStep(
    prediction,
    'address',
    hostIssue.isCertain ? 'fail' : 'warn',
    'the Elastic IP replaces the IP used as host',
  );
}

/** Predicts the path of `connection` at the time that the provisioner runs, from the machine that runs it. */
function predictProvisioner(context: RuleContext, connection: ProvisionerConnection): Prediction {
  const refinedPrediction = [
    applyInheritedPort,
    applyDestroyRace,
    applyExternalSource,
    applyHostedRunner,
    applyRelay,
  ].reduce((prediction, refine) => refine(context, connection, prediction), predictAtProvisioning(context, connection));
  const rawFindings = [...listPathHazards(context, refinedPrediction), ...refinedPrediction.findings];
  const prediction = applyHostIssues(connection, { ...refinedPrediction, findings: rawFindings });
  const isNew = context.instance?.launch?.isNew && isLayerOpen(prediction, 'instance');
  return isNew ? overrideStep(prediction, 'instance', 'pass', 'as configured') : prediction;
}

export const provisionerPathRule = defineRule({
  scope: 'path',
  modes: ['preflight'],
  findings: [findings, timingFindings, callerFindings, hazardFindings],
  evaluate(context) {
    const { connection, tunnelType } = context.target;
    // The SSM Agent connects outbound and reaches sshd locally, so no inbound rule or route applies.
    if (tunnelType === 'ssm') return NO_PREDICTION;
    return context.instance && connection ? predictProvisioner(context, connection) : NO_PREDICTION;
  },
});
