import { createManualFix, defineFinding, defineFindings, type RawFinding } from '../../engine/finding.ts';
import { defineRule } from '../../engine/rule.ts';
import type { RuleResult } from '../../engine/rule-context.ts';
import type { AlgorithmKind, Negotiation } from '../../model/handshake.ts';
import type { ClientName, ConnectionAttempt, ConnectionFailure } from '../../model/probe.ts';
import { SSH_CLIENTS } from '../../model/ssh-client.ts';
import { collapseWhitespace, formatList } from '../../util/text.ts';
import { findBootFailure } from '../instance/guest.ts';
import {
  type ConnectionPhase,
  createIncompletePhaseResult,
  createPhaseResult,
  formatStageDuration,
  formatTargetEndpoint,
  getPhaseProgress,
} from './progress.ts';
import { listOverloadCauses } from './telemetry.ts';

const HANDSHAKE: ConnectionPhase = {
  layer: 'handshake',
  title: 'Handshake',
  noun: 'handshake',
  precedingStage: 'tcp',
  lastStage: 'key-exchange',
};

/** Sent by sshd instead of a banner. Since OpenSSH 9.8, this text covers both PerSourcePenalties and MaxStartups. */
const NOT_ALLOWED_PATTERN = /Not allowed at this time/i;
const MAX_STARTUPS_PATTERN = /Exceeded MaxStartups/i;
/** The number of server algorithms to list per kind in a message. */
const MAX_SHOWN_OFFERS = 6;

const CLIENTS: Record<ClientName, { title: string; otherClient: ClientName }> = {
  openssh: { title: SSH_CLIENTS.openssh.displayName, otherClient: 'terraform' },
  terraform: { title: SSH_CLIENTS.terraform.displayName, otherClient: 'openssh' },
};
const ALGORITHM_KINDS: Record<AlgorithmKind, { noun: string; option: string }> = {
  kex: { noun: 'key exchange', option: 'KexAlgorithms' },
  hostKey: { noun: 'host key algorithm', option: 'HostKeyAlgorithms' },
  cipher: { noun: 'cipher', option: 'Ciphers' },
  mac: { noun: 'MAC', option: 'MACs' },
};

/** `missingAlgorithms` lists the algorithm kinds without a match, and the server's offer for each. */
interface AlgorithmMismatchArgs {
  endpoint: string;
  client: string;
  missingAlgorithms: string;
}

export const handshakeFindings = defineFindings({
  'no-banner': defineFinding<{ endpoint: string; isClosed: boolean; detail: string; overloadCauses?: string[] }>({
    layer: 'handshake',
    severity: 'error',
    formatSummary: ({ endpoint }) => `${endpoint} accepts connections but sends no SSH banner.`,
    formatMessage: ({ endpoint, isClosed, detail, overloadCauses = [] }) =>
      isClosed
        ? `${endpoint} closed the connection before its SSH banner (${detail}). sshd is starting, crashing on each connection (see its log, and run sshd -t), too busy (MaxStartups) or penalizing your IP address for failed logins (PerSourcePenalties); /etc/hosts.deny lists you; or a proxy has no backend.`
        : `${endpoint} accepted the connection and sent nothing (${detail}). ${overloadCauses.length > 0 ? `Most likely, ${overloadCauses.join('; also, ')}. Otherwise the host is hung` : 'The host is hung or overloaded'}, or the port belongs to a proxy or another service.`,
  }),
  'not-ssh': defineFinding<{ endpoint: string; detail: string }>({
    layer: 'handshake',
    severity: 'error',
    formatSummary: ({ endpoint }) => `The service at ${endpoint} is not an SSH server.`,
    formatMessage: ({ endpoint, detail }) =>
      `${endpoint} responded with something other than an SSH banner (${detail}). Check the port, and any proxy on the path.`,
  }),
  'handshake-failed': defineFinding<{ endpoint: string; detail: string }>({
    layer: 'handshake',
    severity: 'error',
    formatSummary: ({ endpoint }) => `The SSH handshake with ${endpoint} fails.`,
    formatMessage: ({ endpoint, detail }) =>
      `${endpoint} is an SSH server, but the handshake did not finish (${detail}). The server's sshd log shows the reason.`,
  }),
  'connection-throttled': defineFinding<{ endpoint: string; detail: string; mayBePenalty: boolean }>({
    layer: 'handshake',
    severity: 'error',
    formatSummary: ({ endpoint, mayBePenalty }) =>
      `sshd at ${endpoint} is ${mayBePenalty ? 'penalizing your IP address, or is too busy' : 'too busy for new connections'}.`,
    formatMessage: ({ endpoint, detail, mayBePenalty }) =>
      `${endpoint} rejected the connection ("${detail}"). ${
        mayBePenalty
          ? 'Either failed logins from your IP address triggered a penalty (PerSourcePenalties), which expires within 10 minutes by default, or too'
          : 'Too'
      } many connections are waiting to log in (MaxStartups). Stop whatever keeps connecting, wait a minute, and try once.`,
  }),
  'pre-banner-text-too-long': defineFinding<{ endpoint: string; byteCount: number }>({
    layer: 'handshake',
    severity: 'warning',
    formatSummary: ({ endpoint }) => `Terraform before 1.16.2 cannot connect to ${endpoint}.`,
    formatMessage: ({ endpoint, byteCount }) =>
      `${endpoint} sends ${byteCount} bytes up to the end of its SSH version line. Terraform 1.16.2 and later accept that; earlier releases read 255 bytes and fail with "overflow reading version string".`,
  }),
  'key-exchange-stalled': defineFinding<{ endpoint: string }>({
    layer: 'handshake',
    severity: 'error',
    formatSummary: ({ endpoint }) =>
      `The key exchange with ${endpoint} stalls, probably because large packets are lost.`,
    formatMessage: ({ endpoint }) =>
      `${endpoint} sent its short banner, then the key exchange stalled. Its packets are the first large ones, so the most likely cause is a path MTU problem: a VPN or tunnel drops them, and the ICMP error is blocked. Otherwise the host is overloaded. Lower your interface's MTU to 1280 to confirm, and restore it afterward.`,
  }),
  'no-common-algorithm': defineFinding<AlgorithmMismatchArgs & { otherClient?: string; isAssumed: boolean }>({
    layer: 'handshake',
    severity: 'error',
    formatSummary: ({ endpoint, client, isAssumed }) =>
      `${client} ${isAssumed ? 'may share' : 'shares'} no algorithm with ${endpoint}.`,
    formatMessage: ({ endpoint, client, missingAlgorithms, otherClient, isAssumed }) =>
      [
        `${client} and ${endpoint} have no common ${missingAlgorithms}.`,
        isAssumed && "This assumes OpenSSH's defaults, because your ssh could not be queried.",
        otherClient && `${otherClient} would complete the handshake.`,
      ]
        .filter(Boolean)
        .join(' '),
  }),
  'other-client-no-algorithm': defineFinding<AlgorithmMismatchArgs>({
    layer: 'handshake',
    severity: 'note',
    formatSummary: ({ endpoint, client }) => `${client} would share no algorithm with ${endpoint}.`,
    formatMessage: ({ endpoint, client, missingAlgorithms }) =>
      `${client} would fail the handshake with ${endpoint}: by default they have no common ${missingAlgorithms}.`,
  }),
  'algorithm-not-supported': defineFinding<AlgorithmMismatchArgs>({
    layer: 'handshake',
    severity: 'undecided',
    formatSummary: ({ endpoint }) =>
      `sshwhy does not support an algorithm that ${endpoint} requires, so the login was not tried.`,
    formatMessage: ({ endpoint, client, missingAlgorithms }) =>
      `${client} would complete the handshake with ${endpoint}, but sshwhy has no matching ${missingAlgorithms}. That is a limitation of sshwhy, not a server problem. Try the login with ssh -v.`,
  }),
});

function describeMissingAlgorithms({ offers, unmatched }: Negotiation, client: keyof Negotiation['unmatched']): string {
  const descriptions = unmatched[client].map((kind) => {
    const offerList = offers[kind].slice(0, MAX_SHOWN_OFFERS).join(', ') || 'none';
    return `${ALGORITHM_KINDS[kind].noun} (the server offers ${offerList}${offers[kind].length > MAX_SHOWN_OFFERS ? ', …' : ''})`;
  });
  return formatList(descriptions, 'or');
}

function explainNoCommonAlgorithm(endpoint: string, clientName: ClientName, negotiation: Negotiation): RuleResult {
  const { title, otherClient } = CLIENTS[clientName];
  const isAssumed = clientName === 'openssh' && negotiation.opensshAssumed === true;
  const options = formatList(negotiation.unmatched[clientName].map((kind) => ALGORITHM_KINDS[kind].option));
  const summary = !SSH_CLIENTS[clientName].hasConfigurableAlgorithms
    ? `Extend ${options} in the server's sshd_config; ${title}'s lists cannot be changed.`
    : `Add one of the server's algorithms to ${options} for this host in ssh_config, or extend the server's list.`;
  const isOtherClientCompatible = negotiation.unmatched[otherClient].length === 0;
  const rawFinding = handshakeFindings.create(
    'no-common-algorithm',
    {
      endpoint,
      client: title,
      missingAlgorithms: describeMissingAlgorithms(negotiation, clientName),
      otherClient: isOtherClientCompatible ? CLIENTS[otherClient].title : undefined,
      isAssumed,
    },
    { severity: isAssumed ? 'undecided' : 'error', fix: createManualFix(summary) },
  );
  return createPhaseResult(HANDSHAKE, isAssumed ? 'unknown' : 'fail', 'no common algorithm', [rawFinding]);
}

function checkOtherClientAlgorithms(
  endpoint: string,
  clientName: ClientName,
  negotiation: Negotiation | undefined,
): RawFinding[] {
  const { otherClient } = CLIENTS[clientName];
  if (!negotiation?.unmatched[otherClient].length) return [];
  return [
    handshakeFindings.create('other-client-no-algorithm', {
      endpoint,
      client: CLIENTS[otherClient].title,
      missingAlgorithms: describeMissingAlgorithms(negotiation, otherClient),
    }),
  ];
}

function explainMissingBanner(
  endpoint: string,
  { kind, detail: rawDetail }: ConnectionFailure,
  overloadCauses: string[],
): RuleResult {
  const args = { endpoint, detail: collapseWhitespace(rawDetail) };
  const mayBePenalty = NOT_ALLOWED_PATTERN.test(rawDetail);
  if (mayBePenalty || MAX_STARTUPS_PATTERN.test(rawDetail)) {
    return createPhaseResult(HANDSHAKE, 'fail', 'rejected by sshd', [
      handshakeFindings.create('connection-throttled', { ...args, mayBePenalty }),
    ]);
  }
  return kind === 'protocol'
    ? createPhaseResult(HANDSHAKE, 'fail', 'not an SSH server', [handshakeFindings.create('not-ssh', args)])
    : createPhaseResult(HANDSHAKE, 'fail', 'no SSH banner', [
        handshakeFindings.create('no-banner', { ...args, isClosed: kind !== 'timeout', overloadCauses }),
      ]);
}

function evaluateHandshakeFailure(
  endpoint: string,
  clientName: ClientName,
  { negotiation }: ConnectionAttempt,
  failure: ConnectionFailure,
): RuleResult {
  const { kind, detail } = failure;
  if (kind === 'no-algorithm' && negotiation) return explainNoCommonAlgorithm(endpoint, clientName, negotiation);
  if (kind === 'unsupported') {
    const missingAlgorithms = negotiation
      ? describeMissingAlgorithms(negotiation, 'sshwhy')
      : `algorithm (${collapseWhitespace(detail)})`;
    const unsupportedFinding = handshakeFindings.create('algorithm-not-supported', {
      endpoint,
      client: CLIENTS[clientName].title,
      missingAlgorithms,
    });
    return createPhaseResult(HANDSHAKE, 'unknown', 'requires an algorithm that sshwhy does not support', [
      unsupportedFinding,
      ...checkOtherClientAlgorithms(endpoint, clientName, negotiation),
    ]);
  }
  if (kind === 'timeout')
    return createPhaseResult(HANDSHAKE, 'fail', 'the key exchange stalled', [
      handshakeFindings.create('key-exchange-stalled', { endpoint }),
    ]);
  return createPhaseResult(HANDSHAKE, 'fail', 'the key exchange failed', [
    handshakeFindings.create('handshake-failed', { endpoint, detail: collapseWhitespace(detail) }),
  ]);
}

export const handshakeRule = defineRule({
  scope: 'target',
  modes: ['live'],
  findings: [handshakeFindings],
  evaluate(context): RuleResult {
    const { target, prediction } = context;
    const { client = 'openssh', probe } = target;
    const progress = getPhaseProgress(context, HANDSHAKE);
    if (progress.kind === 'failed' && findBootFailure(context, prediction)) {
      return createPhaseResult(HANDSHAKE, 'fail', 'no response, as the console output explains');
    }
    if (progress.kind === 'failed' && progress.failure.stage === 'banner')
      return explainMissingBanner(formatTargetEndpoint(target), progress.failure, listOverloadCauses(target));
    if (progress.kind === 'failed')
      return evaluateHandshakeFailure(formatTargetEndpoint(target), client, progress.attempt, progress.failure);
    if (progress.kind !== 'passed') return createIncompletePhaseResult(HANDSHAKE, progress.kind, context);
    const { attempt } = progress;
    // An attempt by the system ssh does not record the server's algorithms, so use the last one that does.
    const negotiation = probe?.attempts.findLast((candidate) => candidate.negotiation)?.negotiation;
    const server = attempt.serverVersion?.replace(/^SSH-2\.0-/, '') ?? 'done';
    const summary = `${server} in ${formatStageDuration(attempt, 'banner', 'key-exchange')}`;
    const endpoint = formatTargetEndpoint(target);
    const findings = checkOtherClientAlgorithms(endpoint, client, negotiation);
    const byteCount = negotiation?.oversizedGreetingBytes;
    if (SSH_CLIENTS[client].limitsPreBannerText && byteCount)
      findings.push(handshakeFindings.create('pre-banner-text-too-long', { endpoint, byteCount }));
    return createPhaseResult(HANDSHAKE, 'pass', summary, findings);
  },
});
