import { createManualFix, defineFinding, defineFindings, type RawFinding } from '../../engine/finding.ts';
import { getAttemptFailure, isResponseFromOtherHost } from '../../engine/observation.ts';
import { defineRule } from '../../engine/rule.ts';
import type { Prediction, RuleContext, RuleResult } from '../../engine/rule-context.ts';
import type { Target } from '../../model/evidence.ts';
import { getKnownValue } from '../../model/fact.ts';
import type { ConnectionFailure } from '../../model/probe.ts';
import type { Layer } from '../../model/report.ts';
import { TUNNEL_NAMES } from '../../model/tunnel.ts';
import { formatDuration } from '../../util/text.ts';
import { findBootFailure } from '../instance/guest.ts';
import { explainJumpHostFailure, explainProxyFailure, indirectFindings } from './indirect.ts';
import { findSuspectLocalRoute } from './local-route.ts';
import {
  type ConnectionPhase,
  createIncompletePhaseResult,
  createPhaseResult,
  formatStageDuration,
  formatTargetEndpoint,
  getPhaseProgress,
  getUptimeIfBooting,
  progressFindings,
} from './progress.ts';
import { explainConnectionTimeout, timeoutFindings } from './timeout.ts';
import { explainTunnelError, tunnelFindings } from './tunnel.ts';

const TCP: ConnectionPhase = { layer: 'tcp', title: 'TCP', noun: 'TCP connection', lastStage: 'tcp' };

const LAYER_LABELS: Partial<Record<Layer, string>> = {
  instance: "the instance's state",
  address: 'the IP address',
  route: 'the route',
  nacl: 'the network ACL',
  'security-group': 'the security group',
};

const findings = defineFindings({
  'answered-by-another-host': defineFinding<{ endpoint: string; instance: string }>({
    layer: 'tcp',
    severity: 'warning',
    formatSummary: ({ endpoint }) => `Another host may be responding at ${endpoint}.`,
    formatMessage: ({ endpoint, instance }) =>
      `A host responded at ${endpoint} although ${instance} is not running. The IP address may now belong to someone else: do not trust it.`,
  }),
  'dns-failed': defineFinding<{ host: string; detail: string }>({
    layer: 'tcp',
    severity: 'error',
    formatSummary: ({ host }) => `${host} does not resolve.`,
    formatMessage: ({ host, detail }) =>
      `${host} does not resolve from this machine (${detail}). Check the spelling, and the VPN if the name is private.`,
  }),
  'terraform-ignores-proxy': defineFinding<{ endpoint: string; keyword: string; symptom: string }>({
    layer: 'tcp',
    severity: 'error',
    formatSummary: ({ endpoint, keyword }) => `Terraform cannot reach ${endpoint}: it ignores ssh_config's ${keyword}.`,
    formatMessage: ({ endpoint, keyword, symptom }) =>
      `ssh_config sets a ${keyword} for this host. Terraform does not read ssh_config, and its direct connection to ${endpoint} failed (${symptom}). Run without --client terraform to test the path of ${keyword}.`,
  }),
  'host-unreachable': defineFinding<{ endpoint: string; detail: string }>({
    layer: 'tcp',
    severity: 'error',
    formatSummary: ({ endpoint }) => `${endpoint} is unreachable from this machine.`,
    formatMessage: ({ endpoint, detail }) =>
      `${endpoint} is unreachable (${detail}): this machine has no route to it, or a router or firewall rejects the packets. Check your network and VPN first.`,
  }),
  'sshd-not-started': defineFinding<{ endpoint: string; age: string }>({
    layer: 'tcp',
    severity: 'error',
    formatSummary: () => 'The instance is probably still booting: sshd is not listening yet.',
    formatMessage: ({ endpoint, age: uptime }) =>
      `${endpoint} refused the connection, so packets arrive. The instance started ${uptime} ago and is probably still booting. Try again in a minute.`,
  }),
  'connection-refused': defineFinding<{ endpoint: string; port: number }>({
    layer: 'tcp',
    severity: 'error',
    formatSummary: ({ endpoint }) => `Nothing accepts connections at ${endpoint}.`,
    formatMessage: ({ endpoint, port }) =>
      `${endpoint} refused the connection, so packets are not being dropped. sshd is stopped or listens on a port other than ${port}, or a firewall on the host or on your side rejects the connection.`,
  }),
  'refused-despite-block': defineFinding<{ endpoint: string }>({
    layer: 'tcp',
    severity: 'error',
    formatSummary: ({ endpoint }) => `${endpoint} refused the connection, which the VPC should have dropped.`,
    formatMessage: ({ endpoint }) =>
      `${endpoint} refused the connection, but the VPC's rules would drop it silently. Either a firewall on your side refused it, and those rules still block it, or your source IP differs from the assumed one and sshd is not listening.`,
  }),
});

function explainRefusedConnection(context: RuleContext, prediction: Prediction): RawFinding {
  const endpoint = formatTargetEndpoint(context.target);
  const isPending = context.instance?.state === 'pending';
  if (prediction.outcome === 'blocks' && !isPending) return findings.create('refused-despite-block', { endpoint });
  const uptime = getUptimeIfBooting(context);
  return uptime === undefined
    ? findings.create('connection-refused', { endpoint, port: context.target.port.value })
    : findings.create('sshd-not-started', { endpoint, age: formatDuration(uptime) });
}

function describeTcpFailure({ stage, kind }: ConnectionFailure): string {
  if (stage === 'dns' || kind === 'not-found') return 'the name does not resolve';
  if (kind === 'denied') return 'the jump host forbids forwarding';
  if (kind === 'exit-status') return 'the ProxyCommand exited';
  if (stage !== 'tcp') return `${stage} failed`;
  return kind === 'timeout' ? 'timed out' : kind === 'refused' ? 'refused' : 'unreachable';
}

function formatPathSuffix({ via, proxy, tunnelType }: Target): string {
  if (tunnelType) return ` through ${TUNNEL_NAMES[tunnelType]}`;
  return (via ?? proxy) ? ` through ${via ?? proxy}` : '';
}

function explainIgnoredProxy(
  target: Target,
  failure: ConnectionFailure,
  severity: RawFinding['severity'],
): RawFinding | undefined {
  const keyword = target.ignoredProxy;
  if (!keyword) return undefined;
  const fix = createManualFix(
    keyword === 'ProxyJump'
      ? 'Set bastion_host in the connection block to that jump host, and test it with -J.'
      : 'A connection block has no ProxyCommand: set bastion_host or proxy_host, or run ssh from a local-exec provisioner.',
  );
  const args = { endpoint: formatTargetEndpoint(target), keyword, symptom: describeTcpFailure(failure) };
  return findings.create('terraform-ignores-proxy', args, { severity, fix });
}

function evaluateTcpFailure(context: RuleContext, prediction: Prediction, failure: ConnectionFailure): RuleResult {
  const { target } = context;
  const symptom = describeTcpFailure(failure);
  if (prediction.outcome === 'pending') return createPhaseResult(TCP, 'pending', `${symptom}; waiting for AWS`);
  const isTimeout = failure.stage === 'tcp' && failure.kind === 'timeout';

  if (findBootFailure(context, prediction))
    return createPhaseResult(TCP, 'fail', `${symptom}, as the console output explains`);

  // VPC rules drop packets silently, so they explain only a timeout. Other failures can be explained only by the
  // instance's state or address.
  const blocker = prediction.findings.find(
    ({ severity, layer }) => severity === 'error' && (isTimeout || layer === 'instance' || layer === 'address'),
  );
  // A jump host that forbids forwarding sent no packet, and still blocks the connection after the blocker is fixed.
  if (blocker && failure.kind !== 'denied') {
    const warning = blocker.layer !== 'instance' && explainIgnoredProxy(target, failure, 'warning');
    return createPhaseResult(
      TCP,
      'fail',
      `${symptom}, as ${LAYER_LABELS[blocker.layer] ?? 'the model'} predicts`,
      warning ? [warning] : [],
    );
  }

  if (findSuspectLocalRoute(target)?.kind === 'bridge')
    return createPhaseResult(TCP, 'fail', `${symptom}, as the local route explains`);

  const createFailureResult = (rawFinding: RawFinding): RuleResult =>
    createPhaseResult(TCP, rawFinding.severity === 'undecided' ? 'unknown' : 'fail', symptom, [rawFinding]);
  if (target.proxy) return createFailureResult(explainProxyFailure(target.proxy, failure));
  const isBooting = failure.kind === 'refused' && getUptimeIfBooting(context) !== undefined;
  const jumpHostFinding = target.via && !isBooting && explainJumpHostFailure(context, prediction, target.via, failure);
  if (jumpHostFinding) return createFailureResult(jumpHostFinding);
  // A refused connection shows that the direct path reaches a host.
  const ignoredProxyFinding = failure.kind !== 'refused' && explainIgnoredProxy(target, failure, 'error');
  if (ignoredProxyFinding) return createFailureResult(ignoredProxyFinding);
  const { detail } = failure;
  if (failure.stage === 'dns')
    return createFailureResult(
      findings.create('dns-failed', { host: getKnownValue(target.host)?.value ?? target.id, detail }),
    );
  if (isTimeout) return createFailureResult(explainConnectionTimeout(context, prediction));
  if (failure.kind === 'refused') return createFailureResult(explainRefusedConnection(context, prediction));
  return createFailureResult(findings.create('host-unreachable', { endpoint: formatTargetEndpoint(target), detail }));
}

export const tcpRule = defineRule({
  scope: 'target',
  modes: ['live'],
  findings: [findings, timeoutFindings, tunnelFindings, progressFindings],
  evaluate(context): RuleResult {
    const { target, prediction } = context;
    if (isResponseFromOtherHost(context)) {
      const rawFinding = findings.create('answered-by-another-host', {
        endpoint: formatTargetEndpoint(target),
        instance: target.id,
      });
      return createPhaseResult(TCP, 'warn', 'a host responded, but the instance is not running', [rawFinding]);
    }
    const progress = getPhaseProgress(context, TCP);
    if (progress.kind === 'passed')
      return createPhaseResult(
        TCP,
        'pass',
        `connected${formatPathSuffix(target)} in ${formatStageDuration(progress.attempt, 'dns', 'tcp')}`,
      );
    const tunnelError = target.probe?.finished && target.probe.attempts.at(-1)?.tunnelError;
    if (target.tunnelType && tunnelError) {
      if (prediction.outcome === 'pending') return createPhaseResult(TCP, 'pending', 'no connection; waiting for AWS');
      const rawFindings = findBootFailure(context, prediction)
        ? []
        : explainTunnelError(context, target.tunnelType, prediction, tunnelError);
      const status = rawFindings[0]?.severity === 'undecided' ? 'unknown' : 'fail';
      return createPhaseResult(TCP, status, `no connection${formatPathSuffix(target)}`, rawFindings);
    }
    if (progress.kind === 'failed') return evaluateTcpFailure(context, prediction, progress.failure);

    if (progress.kind === 'not-reached' && target.via) {
      const rawFinding = indirectFindings.create('hop-not-reached', {
        jumpHost: target.via,
        endpoint: formatTargetEndpoint(target),
      });
      return createPhaseResult(TCP, 'skipped', 'not reached', [rawFinding]);
    }
    if (progress.kind === 'not-tried' && target.proxy && prediction.outcome !== 'blocks') {
      return createPhaseResult(TCP, 'unknown', 'not tried', [
        indirectFindings.create('proxy-not-judged', { program: target.proxy }),
      ]);
    }

    const attempts = target.probe?.attempts ?? [];
    if (progress.kind === 'pending' && attempts.length > 0) {
      const lastFailure = attempts.map(getAttemptFailure).findLast((failure) => failure !== undefined);
      return createPhaseResult(
        TCP,
        'pending',
        `attempt ${attempts.length}${lastFailure ? `; last: ${describeTcpFailure(lastFailure)}` : ''}`,
      );
    }
    return createIncompletePhaseResult(TCP, progress.kind, context);
  },
});
