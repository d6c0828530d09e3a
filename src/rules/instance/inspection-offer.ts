import { join } from 'shlex';
import { defineFinding, defineFindings, type FixProposal, type RawFinding } from '../../engine/finding.ts';
import { buildAwsScopeFlags, buildRerunCommand } from '../../engine/login/commands.ts';
import { defineRule } from '../../engine/rule.ts';
import type { RuleContext, RuleResult } from '../../engine/rule-context.ts';
import type { Target } from '../../model/evidence.ts';
import { getKnownValue, isMissing } from '../../model/fact.ts';
import type { InspectionFailure } from '../../model/host-inspection-failure.ts';
import { escapeUnprintable } from '../../util/text.ts';

/** The findings that list possible causes inside the host. */
const UNCERTAIN_CODES = [
  ...['connection-timeout', 'connection-refused', 'no-banner', 'handshake-failed'],
  ...['key-refused', 'login-denied', 'login-interrupted', 'login-stalled'],
];

const findings = defineFindings({
  'host-not-inspected': defineFinding<{ instance: string; detail: string }>({
    layer: 'aws',
    severity: 'warning',
    formatSummary: ({ instance }) => `${instance} could not be inspected.`,
    formatMessage: ({ instance, detail }) => `${instance} could not be inspected, because ${detail}.`,
  }),
});

function buildFailureFix(target: Target, instanceId: string, { kind, commandId }: InspectionFailure): FixProposal {
  const buildCommand = (...flags: string[]): string => buildRerunCommand({ ...target, id: instanceId }, flags);
  const consoleInstructions = 'run the printed script as root on the serial console, and save its output as host.txt.';
  const consoleCommands = [buildCommand('--inspect-host', '--print'), buildCommand('--host-output', 'host.txt')];
  switch (kind) {
    case 'windows':
      return {
        summary: 'In a Session Manager session, run Get-Service sshd, and read the OpenSSH/Operational event log.',
        commands: [],
      };
    case 'not-running':
      return { summary: 'Run again when the instance is running.', commands: [] };
    case 'denied':
      return {
        summary: `Attach this policy, which allows running any command as root on the instance. Or add --print, and ${consoleInstructions}`,
        commands: [join(['sshwhy', 'iam-policy', '--inspect-host', '--instance', instanceId])],
      };
    case 'timeout': {
      if (!commandId) return { summary: 'Increase --timeout.', commands: [] };
      const readCommand = join([
        ...['aws', 'ssm', 'get-command-invocation', '--command-id', commandId, '--instance-id', instanceId],
        ...['--query', 'StandardOutputContent', '--output', 'text', ...buildAwsScopeFlags(target)],
      ]);
      return {
        summary: 'Increase --timeout, or read the output when the command has finished.',
        commands: [`${readCommand} | ${buildCommand('--host-output', '-')}`],
      };
    }
    case 'agent-offline':
      return {
        summary: `--via ssm checks why the agent is offline. Without it, ${consoleInstructions}`,
        commands: consoleCommands,
      };
    case 'failed':
      return { summary: `Try again, or ${consoleInstructions}`, commands: consoleCommands };
  }
}

/** Builds the command that inspects the target, unless that was tried or cannot work. */
function buildInspectCommand({ target, instance, iac }: RuleContext): string | undefined {
  if (!instance || instance.isWindows || instance.state !== 'running' || iac?.isPreflight) return undefined;
  if (target.inspection || target.inspectionFailure || (target.via && !target.jumpHosts)) return undefined;
  const { systemsManager: agent } = instance;
  const pingStatus = agent === undefined || isMissing(agent) ? undefined : getKnownValue(agent?.pingStatus ?? null);
  const isOffline = pingStatus !== undefined && pingStatus !== 'Online';
  // The ID of an inventory host is its name in the inventory.
  const command = buildRerunCommand({ ...target, id: instance.id }, [
    '--inspect-host',
    ...(isOffline ? ['--print'] : []),
  ]);
  return escapeUnprintable(command) === command ? command : undefined;
}

function isUncertain({ code, severity, fix }: RawFinding): boolean {
  const hasCommands = fix !== undefined && ('changes' in fix || fix.commands.length > 0);
  return severity === 'error' && UNCERTAIN_CODES.includes(code) && !hasCommands;
}

/** Reports why `--inspect-host` has no result, and offers the flag for a finding with several possible causes. */
export const inspectionOfferRule = defineRule({
  scope: 'target',
  modes: ['live'],
  findings: [findings],
  evaluate({ target }): RuleResult {
    const { inspectionFailure: failure, instanceId, id } = target;
    if (!failure) return { findings: [], steps: [] };
    const fix = typeof instanceId === 'string' ? buildFailureFix(target, instanceId, failure) : undefined;
    return {
      findings: [findings.create('host-not-inspected', { instance: id, detail: failure.detail }, { fix })],
      steps: [],
    };
  },
  postprocess(rawFindings, context): RawFinding[] {
    const inspectCommand = rawFindings.some(isUncertain) ? buildInspectCommand(context) : undefined;
    if (!inspectCommand) return rawFindings;
    return rawFindings.map((rawFinding) => (isUncertain(rawFinding) ? { ...rawFinding, inspectCommand } : rawFinding));
  },
});
