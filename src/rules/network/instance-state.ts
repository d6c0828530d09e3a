import { defineFinding, defineFindings, type FixProposal, type RawFinding } from '../../engine/finding.ts';
import type { RuleContext } from '../../engine/rule-context.ts';
import { getKnownValue, isMissing } from '../../model/fact.ts';
import { getInstanceLabel, type Instance, isTerminated } from '../../model/instance.ts';
import { lookUpResource } from '../../model/network.ts';
import { isFromFlag } from '../../model/setting-origin.ts';
import { formatDuration, formatList } from '../../util/text.ts';
import { createMissingFactHop, type Hop, locateResource, missingFactFindings } from './hop.ts';

interface StateArgs {
  instance: string;
  state: string;
  reason?: string;
}

function formatState({ instance, state, reason }: StateArgs): string {
  return `${instance} is ${state}${reason ? ` (${reason})` : ''}.`;
}

export const instanceStateFindings = defineFindings({
  'instance-stopped': defineFinding<StateArgs>({
    layer: 'instance',
    severity: 'error',
    formatSummary: ({ instance, state }) => `${instance} is ${state}.`,
    formatMessage: formatState,
  }),
  'instance-terminated': defineFinding<StateArgs>({
    layer: 'instance',
    severity: 'error',
    formatSummary: ({ instance, state }) => `${instance} is ${state}.`,
    formatMessage: (args) => `${formatState(args)} It cannot be started again: connect to its replacement.`,
  }),
  'instance-pending': defineFinding<StateArgs>({
    layer: 'instance',
    severity: 'error',
    formatSummary: ({ instance }) => `${instance} is still starting.`,
    formatMessage: ({ instance }) =>
      `${instance} is pending and does not accept connections yet. Try again in a minute.`,
  }),
  'status-check-failed': defineFinding<{ instance: string; checks: string; isGuestOnly: boolean }>({
    layer: 'instance',
    severity: 'warning',
    formatSummary: ({ instance, checks }) => `${instance} fails its ${checks} status check.`,
    formatMessage: ({ instance, checks, isGuestOnly }) =>
      `${instance} fails its ${checks} status check. ${
        isGuestOnly
          ? 'Its operating system is unresponsive or has no network connectivity: read the console output, then reboot.'
          : "The failure is on AWS's side: a stop and start moves the instance to other hardware. That erases its instance store volumes, and changes its public IP unless it is an Elastic IP."
      }`,
  }),
});

function checkStatusChecks(instance: Instance): RawFinding[] {
  const { id, status } = instance;
  if (isMissing(status)) {
    const args = { condition: `${id} passes its status checks`, reason: status.missing, iamAction: status.iamAction };
    return status.pending
      ? []
      : [missingFactFindings.create('instance-unknown', args, { ...locateResource(instance), severity: 'note' })];
  }
  const failedChecks = (['system', 'instance', 'storage'] as const).filter((check) => status?.[check] === 'impaired');
  if (failedChecks.length === 0) return [];
  const args = {
    instance: getInstanceLabel(instance),
    checks: formatList(failedChecks),
    isGuestOnly: failedChecks.join() === 'instance',
  };
  return [instanceStateFindings.create('status-check-failed', args, locateResource(instance))];
}

function buildNotRunningFinding(instance: Instance, state: string): RawFinding {
  const { id, stateReason } = instance;
  const args = { instance: getInstanceLabel(instance), state, reason: stateReason?.message || stateReason?.code };
  if (isTerminated(instance))
    return instanceStateFindings.create('instance-terminated', args, locateResource(instance));
  if (state === 'pending') return instanceStateFindings.create('instance-pending', args, locateResource(instance));
  const fix: FixProposal = {
    summary: state === 'stopped' ? `Start ${id}.` : `Start ${id} once it has stopped.`,
    changes: [{ kind: 'start-instance', instanceId: id }],
  };
  return instanceStateFindings.create('instance-stopped', args, { ...locateResource(instance), fix });
}

/** Checks that the instance named by `--source` is running. A jump host is checked separately, as a target. */
export function checkSourceInstance({ network, target }: RuleContext): Hop[] {
  const source = getKnownValue(target.source);
  if (!isFromFlag(source) || source?.value.kind !== 'instance') return [];
  const instance = getKnownValue(lookUpResource(network.instances, source.value.instanceId));
  const state = getKnownValue(instance?.state);
  if (!instance || !state || state === 'running' || instance.id === target.instanceId) return [];
  const rawFinding = buildNotRunningFinding(instance, state);
  const findings = [
    { ...rawFinding, summary: `The source, ${instance.id}, is ${state}.`, message: `The source ${rawFinding.message}` },
  ];
  return [{ summary: `the source is ${state}`, findings }];
}

export function checkInstanceState(instance: Instance, now: number): Hop {
  const { id, state, startedAt } = instance;
  if (isMissing(state))
    return createMissingFactHop('instance-unknown', `${id} is running`, state, locateResource(instance));
  if (state !== 'running') return { summary: state, findings: [buildNotRunningFinding(instance, state)] };
  const findings = checkStatusChecks(instance);
  const uptimeSuffix = startedAt === undefined ? '' : ` for ${formatDuration(now - startedAt)}`;
  const initializingSuffix =
    getKnownValue(instance.status)?.instance === 'initializing' ? ', status checks initializing' : '';
  const failureSuffix = findings.some(({ code }) => code === 'status-check-failed') ? ', failing a status check' : '';
  return { summary: `running${uptimeSuffix}${failureSuffix || initializingSuffix}`, findings };
}
