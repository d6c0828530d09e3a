import { join } from 'shlex';
import { createManualFix, defineFinding, defineFindings } from '../../../engine/finding.ts';
import { buildAwsScopeFlags } from '../../../engine/login/commands.ts';
import type { InstanceContext, Prediction } from '../../../engine/rule-context.ts';
import type { SystemsManagerAgent } from '../../../model/alternative-paths.ts';
import { createMissingFact, isMissing } from '../../../model/fact.ts';
import { formatDuration } from '../../../util/text.ts';
import { buildDownloadFlow, listEgressBlockers } from '../internet-egress-path.ts';
import {
  addTunnelStep,
  createBlockedTunnelState,
  createUnknownTunnelState,
  predictInstanceState,
  type TunnelState,
} from './tunnel.ts';

export const systemsManagerFindings = defineFindings({
  'ssm-agent-offline': defineFinding<{ instance: string; status: string; causes: string[] }>({
    layer: 'route',
    severity: 'error',
    formatSummary: ({ instance }) => `Systems Manager has no connection to ${instance}.`,
    formatMessage: ({ instance, status, causes }) => [`The SSM Agent of ${instance} ${status}.`, ...causes].join(' '),
  }),
  'ssm-agent-too-old': defineFinding<{ instance: string; version: string; minimumVersion: string }>({
    layer: 'route',
    severity: 'error',
    formatSummary: ({ instance }) => `The SSM Agent of ${instance} is too old to support SSH.`,
    formatMessage: ({ instance, version, minimumVersion }) =>
      `${instance} runs SSM Agent ${version}, and SSH sessions need ${minimumVersion} or later.`,
  }),
});

const MIN_AGENT_VERSION = '2.3.672.0';
/** An agent registers within a few minutes of a start. */
const REGISTRATION_MS = 300_000;

function isOlderVersion(version: string, minimumVersion: string): boolean {
  return version.localeCompare(minimumVersion, 'en', { numeric: true }) < 0;
}

interface OfflineCause {
  cause: string;
  manualFix: string;
}

/** Lists the likely causes of an offline agent. Each text names any workaround that sshwhy cannot detect. */
function listOfflineCauses(context: InstanceContext): OfflineCause[] {
  const { instance, now } = context;
  const causes: OfflineCause[] = [];
  if (instance.hasInstanceProfile === false) {
    causes.push({
      cause: 'It has no instance profile, which the agent needs unless Default Host Management is on.',
      manualFix: 'Attach an instance profile whose role has the policy AmazonSSMManagedInstanceCore.',
    });
  }
  if (instance.metadataEndpoint === 'disabled') {
    causes.push({
      cause: 'Its metadata endpoint, where the agent gets its credentials, is disabled.',
      manualFix: 'Enable the metadata endpoint.',
    });
  }
  const [blockers = [], ipv6Blockers = []] = ([4, 6] as const).map((family) =>
    listEgressBlockers(buildDownloadFlow(context, instance.id, 443, family)),
  );
  if (blockers.length > 0 && ipv6Blockers.length > 0) {
    const blockerSummary = [...new Set(blockers.map(({ summary }) => summary))].join(' ');
    causes.push({
      cause: `It has no outbound internet access on port 443, which the agent needs unless it uses interface VPC endpoints. ${blockerSummary}`,
      manualFix:
        'Allow outbound port 443: through a NAT gateway, or to interface VPC endpoints for ssm and ssmmessages.',
    });
  }
  if (instance.startedAt !== undefined && now - instance.startedAt < REGISTRATION_MS) {
    const age = formatDuration(now - instance.startedAt);
    causes.push({ cause: `It started only ${age} ago.`, manualFix: 'Give the agent a few minutes to register.' });
  }
  if (causes.length > 0) return causes;
  return [
    {
      cause:
        'The AWS configuration shows no cause: the agent may be missing or stopped, or its role may be missing permissions.',
      manualFix: 'Check that amazon-ssm-agent runs, and that the role has the policy AmazonSSMManagedInstanceCore.',
    },
  ];
}

function buildOfflineState(context: InstanceContext, agent: SystemsManagerAgent | null): TunnelState {
  const { id, location } = context.instance;
  const lastPingSuffix = agent?.lastPingAt
    ? `, and its last ping was ${formatDuration(context.now - agent.lastPingAt)} ago`
    : '';
  const status = agent
    ? `has the status ${agent.pingStatus}${lastPingSuffix}`
    : 'is not registered with Systems Manager';
  const causes = listOfflineCauses(context);
  const fix = createManualFix(causes.map((offlineCause) => offlineCause.manualFix).join(' '));
  const args = { instance: id, status, causes: causes.map(({ cause }) => cause) };
  const rawFinding = systemsManagerFindings.create('ssm-agent-offline', args, { resource: id, location, fix });
  return createBlockedTunnelState(agent ? 'the agent is offline' : 'not registered', rawFinding);
}

function buildOutdatedState({ instance: { id }, target }: InstanceContext, version: string): TunnelState {
  const updateArgs = ['aws', 'ssm', 'send-command', '--document-name', 'AWS-UpdateSSMAgent', '--instance-ids', id];
  const fix = { summary: 'Update the agent.', commands: [join([...updateArgs, ...buildAwsScopeFlags(target)])] };
  const args = { instance: id, version, minimumVersion: MIN_AGENT_VERSION };
  return createBlockedTunnelState(
    `agent ${version} is too old`,
    systemsManagerFindings.create('ssm-agent-too-old', args, { resource: id, fix }),
  );
}

function checkAgentState(context: InstanceContext): TunnelState {
  const { id, systemsManager: agent = createMissingFact('its status was not read') } = context.instance;
  const condition = `the SSM Agent of ${id} is online`;
  if (isMissing(agent)) return createUnknownTunnelState(condition, agent, id);
  if (isMissing(agent?.pingStatus)) return createUnknownTunnelState(condition, agent.pingStatus, id);
  if (agent?.pingStatus !== 'Online') return buildOfflineState(context, agent);
  const { version } = agent;
  if (isMissing(version)) return createUnknownTunnelState(`the SSM Agent of ${id} supports SSH`, version, id);
  if (isOlderVersion(version, MIN_AGENT_VERSION)) return buildOutdatedState(context, version);
  return { status: 'pass', summary: `agent ${version} is online`, findings: [] };
}

/**
 * Predicts the path through Session Manager. The agent connects outbound and reaches sshd locally, so no inbound rule
 * or route applies.
 */
export function predictThroughSystemsManager(context: InstanceContext): Prediction {
  const state = predictInstanceState(context, 'does not apply to Systems Manager');
  return state.outcome === 'blocks' ? state : addTunnelStep(state, 'Systems Manager', checkAgentState(context));
}
