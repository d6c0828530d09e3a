import { defineFinding, defineFindings, type RawFinding } from '../../engine/finding.ts';
import type { Prediction, RuleContext } from '../../engine/rule-context.ts';
import type { TunnelType } from '../../model/alternative-paths.ts';
import { TUNNEL_ACTIONS, TUNNEL_NAMES, type TunnelError } from '../../model/tunnel.ts';
import { collapseWhitespace, formatDuration } from '../../util/text.ts';
import { formatTargetEndpoint, getUptimeIfBooting } from './progress.ts';

const IAM_SCOPES: Record<TunnelType, string> = {
  eice: 'on the endpoint, under conditions that allow this port, IP address and duration',
  ssm: 'on the instance and on the document AWS-StartSSHSession',
};

/** Errors that a predicted blocker can explain. Other errors remain even after that blocker is fixed. */
const PREDICTABLE_ERROR_KINDS: TunnelError['kind'][] = ['no-endpoint', 'agent-offline', 'no-answer'];

interface TunnelArgs {
  /** The tunnel's name as used within a sentence, such as "Session Manager". */
  tunnel: string;
  detail: string;
}

export const tunnelFindings = defineFindings({
  'tunnel-denied': defineFinding<TunnelArgs & { action: string; scope: string }>({
    layer: 'tcp',
    severity: 'error',
    formatSummary: ({ action }) => `IAM denies you ${action}.`,
    formatMessage: ({ tunnel, detail, action, scope }) =>
      `AWS refused to open a tunnel through ${tunnel} (${detail}). You need ${action} ${scope}.`,
  }),
  'tunnel-credentials-rejected': defineFinding<TunnelArgs>({
    layer: 'tcp',
    severity: 'error',
    formatSummary: ({ tunnel }) => `Your credentials were not accepted by ${tunnel}.`,
    formatMessage: ({ detail }) =>
      `AWS rejected the signed request for the tunnel (${detail}). Renew the credentials, and check this machine's clock.`,
  }),
  'tunnel-busy': defineFinding<TunnelArgs>({
    layer: 'tcp',
    severity: 'undecided',
    formatSummary: ({ tunnel }) => `A connection limit of ${tunnel} was reached.`,
    formatMessage: ({ tunnel, detail }) =>
      `A limit of ${tunnel} was reached (${detail}), so the instance was not tried. Close idle tunnels, or run again shortly.`,
  }),
  'tunnel-unreachable': defineFinding<TunnelArgs>({
    layer: 'tcp',
    severity: 'undecided',
    formatSummary: ({ tunnel }) => `This machine could not reach ${tunnel}.`,
    formatMessage: ({ tunnel, detail }) =>
      `The HTTPS connection to ${tunnel} failed (${detail}), so the instance was not tried. Check your network, HTTPS_PROXY and AWS_CA_BUNDLE; a proxy must allow WebSockets.`,
  }),
  'tunnel-unavailable': defineFinding<TunnelArgs & { manualFix: string }>({
    layer: 'tcp',
    severity: 'error',
    formatSummary: ({ tunnel }) => `The instance cannot be reached through ${tunnel}.`,
    formatMessage: ({ tunnel, detail, manualFix }) => `Cannot connect through ${tunnel}: ${detail}. ${manualFix}`,
  }),
  'tunnel-no-answer': defineFinding<TunnelArgs & { port: number; causes: string }>({
    layer: 'tcp',
    severity: 'error',
    formatSummary: ({ tunnel, port }) => `Nothing responds on port ${port} through ${tunnel}.`,
    formatMessage: ({ tunnel, detail, causes }) =>
      `The tunnel through ${tunnel} opened, but no SSH server responded (${detail}). ${causes}`,
  }),
  'tunnel-tool-missing': defineFinding<{ tool: string }>({
    layer: 'tcp',
    severity: 'undecided',
    formatSummary: ({ tool }) => `--via ssm needs ${tool} on this machine.`,
    formatMessage: ({ tool }) =>
      `Cannot test SSH through Session Manager: sshwhy could not run ${tool}. Install it in a directory on PATH, and run again.`,
  }),
  'tunnel-not-opened': defineFinding<TunnelArgs>({
    layer: 'tcp',
    severity: 'undecided',
    formatSummary: ({ tunnel }) => `No tunnel was opened through ${tunnel}.`,
    formatMessage: ({ tunnel, detail }) =>
      `Cannot test SSH through ${tunnel}, because no tunnel was opened: ${detail}.`,
  }),
});

function explainTunnelNoResponse(
  context: RuleContext,
  tunnelType: TunnelType,
  prediction: Prediction,
  detail: string,
): RawFinding {
  const port = context.target.port.value;
  const uptimeMs = getUptimeIfBooting(context);
  const guestCauses = `sshd is stopped${uptimeMs === undefined ? '' : `, still starting (the instance started ${formatDuration(uptimeMs)} ago)`} or on another port, or a firewall on the instance blocks the connection.`;
  const causes =
    tunnelType === 'ssm' || prediction.outcome === 'allows'
      ? `The VPC's rules are not the cause: ${guestCauses}`
      : `A security group or network ACL stops the endpoint from reaching ${formatTargetEndpoint(context.target)}; or ${guestCauses}`;
  return tunnelFindings.create('tunnel-no-answer', { tunnel: TUNNEL_NAMES[tunnelType], detail, port, causes });
}

/** Explains why the `--via` tunnel carried no SSH traffic. Returns no finding if `prediction` already explains it. */
export function explainTunnelError(
  context: RuleContext,
  tunnelType: TunnelType,
  prediction: Prediction,
  tunnelError: TunnelError,
): RawFinding[] {
  if (prediction.outcome === 'blocks' && PREDICTABLE_ERROR_KINDS.includes(tunnelError.kind)) return [];
  const args = { tunnel: TUNNEL_NAMES[tunnelType], detail: collapseWhitespace(tunnelError.detail).replace(/\.$/, '') };
  const createUnavailableFindings = (manualFix: string): RawFinding[] => [
    tunnelFindings.create('tunnel-unavailable', { ...args, manualFix }),
  ];
  switch (tunnelError.kind) {
    case 'denied': {
      const fix = {
        summary: 'Attach this policy to your IAM identity.',
        commands: [`sshwhy iam-policy --via ${tunnelType}`],
      };
      return [
        tunnelFindings.create(
          'tunnel-denied',
          { ...args, action: TUNNEL_ACTIONS[tunnelType], scope: IAM_SCOPES[tunnelType] },
          { fix },
        ),
      ];
    }
    case 'credentials':
      return [tunnelFindings.create('tunnel-credentials-rejected', args)];
    case 'busy':
      return [tunnelFindings.create('tunnel-busy', args)];
    case 'unreachable':
      return [tunnelFindings.create('tunnel-unreachable', args)];
    case 'no-endpoint':
      return createUnavailableFindings('Create an endpoint in the VPC, or wait until it is ready.');
    case 'agent-offline':
      return createUnavailableFindings(
        'The SSM Agent must be running, with an instance profile that allows it and outbound access to Systems Manager on port 443.',
      );
    case 'no-answer':
      return [explainTunnelNoResponse(context, tunnelType, prediction, args.detail)];
    case 'no-cli':
      return [tunnelFindings.create('tunnel-tool-missing', { tool: 'the AWS CLI (aws)' })];
    case 'no-plugin':
      return [
        tunnelFindings.create('tunnel-tool-missing', { tool: 'the Session Manager plugin (session-manager-plugin)' }),
      ];
    default:
      return [tunnelFindings.create('tunnel-not-opened', args)];
  }
}
