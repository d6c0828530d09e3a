import { defineFinding, defineFindings, type RawFinding } from '../../engine/finding.ts';
import { findDecisiveAttempt, getAttemptFailure } from '../../engine/observation.ts';
import { defineRule } from '../../engine/rule.ts';
import type { Prediction, RuleContext, RuleResult } from '../../engine/rule-context.ts';
import { getKnownValue } from '../../model/fact.ts';
import type { ConnectionFailure } from '../../model/probe.ts';
import { collapseWhitespace } from '../../util/text.ts';
import { formatTargetEndpoint } from './progress.ts';

/** Matches errors of commands that needed to prompt. ssh gives its ProxyCommand a terminal; sshwhy does not. */
const TERMINAL_PROMPT_PATTERN =
  /\/dev\/tty|not a (tty|terminal)|askpass|Enter (MFA|passphrase|PIN)|Host key verification failed|Permission denied \(\S*(password|keyboard)/i;

interface ForwardingArgs {
  jumpHost: string;
  endpoint: string;
}

export const indirectFindings = defineFindings({
  'jump-forbids-forwarding': defineFinding<ForwardingArgs & { detail: string }>({
    layer: 'tcp',
    severity: 'error',
    metadata: { namesJumpHost: true },
    formatSummary: ({ jumpHost }) => `The jump host ${jumpHost} forbids forwarding.`,
    formatMessage: ({ jumpHost, endpoint, detail }) =>
      `${jumpHost} accepts the login but does not forward to ${endpoint} (${detail}). Check AllowTcpForwarding, DisableForwarding and PermitOpen in its sshd_config, and restrict, no-port-forwarding and permitopen on your line of its authorized_keys.`,
  }),
  'jump-cannot-reach': defineFinding<ForwardingArgs & { failureDescription: string; causes: string }>({
    layer: 'tcp',
    severity: 'error',
    metadata: { namesJumpHost: true },
    formatSummary: ({ jumpHost, endpoint }) => `The jump host ${jumpHost} cannot reach ${endpoint}.`,
    formatMessage: ({ jumpHost, endpoint, failureDescription, causes }) =>
      `${jumpHost} accepts the login, but its connection to ${endpoint} ${failureDescription}. ${causes}`,
  }),
  'jump-cannot-resolve': defineFinding<{ jumpHost: string; host: string; detail: string }>({
    layer: 'tcp',
    severity: 'error',
    metadata: { namesJumpHost: true },
    formatSummary: ({ jumpHost, host }) => `${host} does not resolve on the jump host ${jumpHost}.`,
    formatMessage: ({ jumpHost, host, detail }) =>
      `The name is resolved by ${jumpHost}, not by this machine, and ${host} does not resolve there (${detail}). Check the spelling, or use the IP address.`,
  }),
  'jump-ignores-identity': defineFinding<{ jumpHost: string; identity: string }>({
    layer: 'auth',
    severity: 'warning',
    metadata: { namesJumpHost: true },
    formatSummary: ({ jumpHost }) => `The key given with -i is not offered to the jump host ${jumpHost}.`,
    formatMessage: ({ jumpHost, identity }) =>
      `As in ssh, -i applies only to the target, so ${identity} was not offered to ${jumpHost}. If the jump host uses the same key, add it to your agent with ssh-add, or set it as the jump host's IdentityFile in your ssh_config.`,
  }),
  'proxy-output': defineFinding<{ program: string; output: string }>({
    layer: 'tcp',
    severity: 'note',
    formatSummary: ({ program }) => `The ProxyCommand (${program}) wrote to stderr.`,
    formatMessage: ({ program, output }) => `The ProxyCommand (${program}) wrote to stderr: ${output}`,
  }),
  'proxy-command-failed': defineFinding<{
    program: string;
    failureDescription: string;
    mayNeedTerminal: boolean;
    detail: string;
  }>({
    layer: 'tcp',
    severity: 'error',
    formatSummary: ({ program, failureDescription }) => `The ProxyCommand (${program}) ${failureDescription}.`,
    formatMessage: ({ program, failureDescription, mayNeedTerminal, detail }) =>
      `The ProxyCommand in your ssh_config (${program}) ${failureDescription} before any SSH server responded: ${detail}. ${mayNeedTerminal ? 'It may have needed to prompt for input, and sshwhy gives it no terminal. ' : ''}Run it manually: it should print a line that starts with SSH-2.0.`,
  }),
  'hop-not-reached': defineFinding<ForwardingArgs>({
    layer: 'tcp',
    severity: 'undecided',
    metadata: { isConsequence: true },
    formatSummary: ({ endpoint }) => `No connection to ${endpoint} was tried.`,
    formatMessage: ({ jumpHost, endpoint }) =>
      `Cannot determine whether SSH to ${endpoint} works: sshwhy could not connect through the jump host ${jumpHost}.`,
  }),
  'proxy-not-judged': defineFinding<{ program: string }>({
    layer: 'tcp',
    severity: 'undecided',
    formatSummary: () => 'The path of a ProxyCommand cannot be checked without connecting.',
    formatMessage: ({ program }) =>
      `The connection goes through ${program}, whose path the AWS configuration does not show. Run without --no-probe to try it.`,
  }),
});

export function explainProxyFailure(program: string, { kind, detail }: ConnectionFailure): RawFinding {
  const failureDescription = kind === 'timeout' ? 'timed out' : 'exited';
  const mayNeedTerminal = TERMINAL_PROMPT_PATTERN.test(detail);
  const args = { program, failureDescription, mayNeedTerminal, detail: collapseWhitespace(detail).replace(/\.$/, '') };
  return indirectFindings.create('proxy-command-failed', args, mayNeedTerminal ? { severity: 'undecided' } : {});
}

/**
 * Explains why `jumpHost` could not connect to the target. Returns `undefined` if the analysis of a direct connection
 * also applies.
 */
export function explainJumpHostFailure(
  { target }: RuleContext,
  prediction: Prediction,
  jumpHost: string,
  failure: ConnectionFailure,
): RawFinding | undefined {
  const endpoint = formatTargetEndpoint(target);
  const port = target.port.value;
  const detail = collapseWhitespace(failure.detail);
  const details = { resource: jumpHost };
  const createUnreachableFinding = (failureDescription: string, causes: string): RawFinding =>
    indirectFindings.create('jump-cannot-reach', { jumpHost, endpoint, failureDescription, causes }, details);
  switch (failure.kind) {
    case 'denied':
      return indirectFindings.create('jump-forbids-forwarding', { jumpHost, endpoint, detail }, details);
    case 'not-found':
      return indirectFindings.create(
        'jump-cannot-resolve',
        { jumpHost, host: getKnownValue(target.host)?.value ?? target.id, detail },
        details,
      );
    case 'refused':
      return createUnreachableFinding(
        'is refused',
        `sshd there is stopped, still starting or on a port other than ${port}, or a firewall on either host rejects the connection.`,
      );
    case 'timeout':
      if (prediction.outcome !== 'none') return undefined;
      return createUnreachableFinding(
        'times out',
        `A firewall on either host or between them drops port ${port}, the host is down, or the IP address is wrong.`,
      );
    case 'closed':
      return createUnreachableFinding(`was closed (${detail})`, `The sshd log of ${jumpHost} shows the reason.`);
    default:
      return createUnreachableFinding(
        `fails (${detail})`,
        `The host is down, ${jumpHost} has no route to it, or a firewall rejects the packets.`,
      );
  }
}

/** Adds jump host and ProxyCommand details to a failure after the TCP stage, which other rules report. */
export const indirectRule = defineRule({
  scope: 'target',
  modes: ['live'],
  findings: [indirectFindings],
  evaluate({ target }): RuleResult {
    const { id: jumpHost, unusedIdentity: identity, proxy: program, probe } = target;
    const attempt = findDecisiveAttempt(probe);
    const failure = getAttemptFailure(attempt);
    const rawFindings: RawFinding[] = [];
    if (identity && failure?.stage === 'login' && failure.kind === 'denied' && !attempt?.login?.acceptedKey) {
      rawFindings.push(indirectFindings.create('jump-ignores-identity', { jumpHost, identity }));
    }
    if (program && attempt?.proxyOutput && failure && failure.stage !== 'tcp') {
      rawFindings.push(
        indirectFindings.create('proxy-output', { program, output: collapseWhitespace(attempt.proxyOutput) }),
      );
    }
    return { findings: rawFindings, steps: [] };
  },
});
