import { defineFinding, defineFindings, type RawFinding } from '../../engine/finding.ts';
import { coversPort, describePeer } from '../../engine/reachability/rules.ts';
import type { Prediction, RuleContext } from '../../engine/rule-context.ts';
import { formatCidr, isPublicAddress } from '../../model/address.ts';
import { findDestinationInterface } from '../../model/destination.ts';
import { formatMissingReason, getKnownValue, isMissing } from '../../model/fact.ts';
import { lookUpResource } from '../../model/network.ts';
import { formatOrigin, isFromFlag } from '../../model/setting-origin.ts';
import { formatDuration, formatList, formatShortList } from '../../util/text.ts';
import { isAcceptedByHostFirewall } from '../host-firewall/inspection.ts';
import { findSuspectLocalRoute } from './local-route.ts';
import { formatTargetEndpoint, getUptimeIfBooting } from './progress.ts';
import { isDroppedByGuest, listOverloadCauses } from './telemetry.ts';

interface TimeoutCause {
  text: string;
  weight: number;
}

/** How strongly the evidence supports a cause. */
const WEIGHT = { reported: 6, indicated: 5, hinted: 4, usual: 3, possible: 2, unlikely: 1 };

function formatRankedCauses(causes: string[]): string {
  return causes.map((cause, index) => `(${index + 1}) ${cause}`).join('; ');
}

export const timeoutFindings = defineFindings({
  'connection-timeout': defineFinding<{ endpoint: string; isAllowedByVpc: boolean; causes: string[] }>({
    layer: 'tcp',
    severity: 'error',
    formatSummary: ({ endpoint, isAllowedByVpc }) =>
      `${endpoint} does not respond${isAllowedByVpc ? ', although the VPC allows the connection' : ''}.`,
    formatMessage: ({ endpoint, isAllowedByVpc, causes }) =>
      `${endpoint} timed out${isAllowedByVpc ? ', although the VPC allows the connection' : ''}. Possible causes, most likely first: ${formatRankedCauses(causes)}.`,
  }),
  'timeout-unexplained': defineFinding<{ endpoint: string; missingReasons: string[] }>({
    layer: 'tcp',
    severity: 'error',
    formatSummary: ({ endpoint }) => `${endpoint} does not respond, and the cause is unknown.`,
    formatMessage: ({ endpoint, missingReasons }) =>
      [`${endpoint} timed out. sshwhy cannot determine which layer drops the packets.`, ...missingReasons].join(' '),
  }),
  'timeout-partly-blocked': defineFinding<{ endpoint: string; warnings: string[] }>({
    layer: 'tcp',
    severity: 'error',
    formatSummary: ({ endpoint }) => `${endpoint} does not respond, and the VPC allows only some connections.`,
    formatMessage: ({ endpoint, warnings }) =>
      [`${endpoint} timed out, probably because the path is only partly open; fix that first.`, ...warnings].join(' '),
  }),
});

function listGuestCauses(context: RuleContext): TimeoutCause[] {
  const status = context.instance?.status ?? null;
  const checks = Object.entries(getKnownValue(status) ?? {});
  const impairedChecks = checks.filter(([, value]) => value === 'impaired').map(([name]) => name);
  if (impairedChecks.length > 0) {
    return [
      {
        text: `the instance is hung: it fails its ${formatList(impairedChecks)} status check`,
        weight: WEIGHT.reported,
      },
    ];
  }
  const uptimeMs = getUptimeIfBooting(context);
  if (uptimeMs !== undefined) {
    return [{ text: `it is still booting: it started ${formatDuration(uptimeMs)} ago`, weight: WEIGHT.indicated }];
  }
  if (checks.some(([, value]) => value === 'initializing')) {
    return [{ text: 'it is still booting: its status checks are initializing', weight: WEIGHT.indicated }];
  }
  if (getKnownValue(status)?.instance === 'ok') {
    return [{ text: 'the guest OS is hung, although its status checks pass', weight: WEIGHT.unlikely }];
  }
  const missingSuffix = isMissing(status) ? ` (no status checks, because ${formatMissingReason(status)})` : '';
  return [{ text: `the guest OS is hung${missingSuffix}`, weight: WEIGHT.possible }];
}

/** Lists the sources that the security groups of the destination interface allow on the target port. */
function listAllowedSources({ network, target }: RuleContext): string[] {
  const groupIds = getKnownValue(findDestinationInterface(network, target.destination)?.securityGroupIds) ?? [];
  const rules = groupIds.flatMap((id) => getKnownValue(lookUpResource(network.securityGroups, id))?.ingress ?? []);
  const matchingRules = rules.filter((rule) => coversPort(rule, target.port.value) && !isMissing(rule.peer));
  return [...new Set(matchingRules.map(({ peer }) => describePeer(peer)))];
}

function listSourceIpCauses(context: RuleContext): TimeoutCause[] {
  const source = getKnownValue(context.target.source);
  const allowedPeers = listAllowedSources(context);
  const anywhereCidr = context.target.destination?.kind === 'ipv6' ? '::/0' : '0.0.0.0/0';
  if (source?.value.kind !== 'cidr' || allowedPeers.length === 0 || allowedPeers.includes(anywhereCidr)) return [];
  const text = `your SSH traffic has a source IP other than ${formatCidr(source.value.cidr)} (${formatOrigin(source.origin)}), as it can behind a VPN or proxy, and the security groups allow only ${formatShortList(allowedPeers)}`;
  // A detected public IP comes from a single web request, and several allowed sources suggest several egress paths.
  const isSourceUncertain = !isFromFlag(source) && allowedPeers.length > 1;
  return [{ text, weight: isSourceUncertain ? WEIGHT.hinted : WEIGHT.possible }];
}

function listVpnCauses({ target }: RuleContext): TimeoutCause[] {
  const route = findSuspectLocalRoute(target);
  if (route?.kind !== 'vpn') return [];
  const text = `the VPN on ${route.device} drops the packets or forwards them from another source IP`;
  // A private IP is expected to be routed through the VPN; `getClientSideCause` covers that case.
  return isPublicAddress(route.address) ? [{ text, weight: WEIGHT.hinted }] : [];
}

/**
 * Lists causes related to a secondary interface or IP address. Not every AMI configures these automatically, and AWS
 * drops return traffic that leaves through another interface.
 */
function listSecondaryInterfaceCauses({ network, target }: RuleContext): TimeoutCause[] {
  const networkInterface = findDestinationInterface(network, target.destination);
  const { kind, addressIndex = 0 } = target.destination ?? {};
  const weight = WEIGHT.hinted;
  if (networkInterface?.deviceIndex) {
    return [
      {
        text: `the guest OS has not configured ${networkInterface.id}, a secondary interface, or replies through another`,
        weight,
      },
    ];
  }
  const isSecondary = kind !== 'ipv6' && networkInterface?.addresses[addressIndex]?.isPrimary === false;
  return isSecondary ? [{ text: 'the guest OS has not configured this secondary IP address', weight }] : [];
}

function getClientSideCause({ target: { via, destination, port } }: RuleContext): TimeoutCause {
  if (via) return { text: `a firewall on ${via} blocks outbound port ${port.value}`, weight: WEIGHT.possible };
  return destination?.kind === 'private'
    ? { text: 'your network has no working route or VPN to this private IP', weight: WEIGHT.indicated }
    : { text: `your own network blocks outbound port ${port.value}`, weight: WEIGHT.possible };
}

/** Lists the possible causes of a timeout on a connection that the VPC allows, most likely first. */
function rankTimeoutCauses(context: RuleContext): string[] {
  const { value: port } = context.target.port;
  const causes: TimeoutCause[] = [
    ...listGuestCauses(context),
    ...listOverloadCauses(context.target).map((text) => ({ text, weight: WEIGHT.indicated })),
    isAcceptedByHostFirewall(context)
      ? { text: `the host accepts port ${port} inbound but drops the return traffic`, weight: WEIGHT.unlikely }
      : { text: `a firewall on the host drops port ${port}`, weight: WEIGHT.usual },
    ...listSecondaryInterfaceCauses(context),
    // The flow log shows that recent packets arrived, which makes every cause before the interface unlikely.
    ...[...listVpnCauses(context), ...listSourceIpCauses(context), getClientSideCause(context)].map((cause) =>
      isDroppedByGuest(context.target) ? { ...cause, weight: WEIGHT.unlikely } : cause,
    ),
  ];
  return causes.sort((left, right) => right.weight - left.weight).map(({ text }) => text);
}

function listFindingSummaries({ findings }: Prediction, severity: RawFinding['severity']): string[] {
  return findings.filter((rawFinding) => rawFinding.severity === severity).map(({ summary }) => summary);
}

export function explainConnectionTimeout(context: RuleContext, prediction: Prediction): RawFinding {
  const { target } = context;
  const endpoint = formatTargetEndpoint(target);
  if (prediction.outcome === 'allows') {
    return timeoutFindings.create('connection-timeout', {
      endpoint,
      isAllowedByVpc: true,
      causes: rankTimeoutCauses(context),
    });
  }
  if (prediction.outcome === 'partial') {
    return timeoutFindings.create('timeout-partly-blocked', {
      endpoint,
      warnings: listFindingSummaries(prediction, 'warning'),
    });
  }
  if (prediction.outcome === 'unknown') {
    return timeoutFindings.create('timeout-unexplained', {
      endpoint,
      missingReasons: listFindingSummaries(prediction, 'undecided'),
    });
  }
  if (isMissing(target.instanceId)) {
    const missingReasons = [`The AWS configuration was not read, because ${formatMissingReason(target.instanceId)}.`];
    return timeoutFindings.create('timeout-unexplained', { endpoint, missingReasons });
  }
  const causes = [
    `a firewall on or in front of the host drops port ${target.port.value}`,
    'the host is down, or the IP address is wrong',
    `your own network blocks outbound port ${target.port.value}`,
  ];
  return timeoutFindings.create('connection-timeout', { endpoint, isAllowedByVpc: false, causes });
}
