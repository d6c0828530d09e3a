import { defineFinding, defineFindings, type FindingDefinition } from '../../engine/finding.ts';

interface TransitArgs {
  table: string;
  destination: string;
  isReturnTraffic: boolean;
  route?: string;
}

function formatTraffic(isReturnTraffic: boolean): string {
  return isReturnTraffic ? 'the return traffic' : 'the connection';
}

function defineTransitRouteFinding(formatReason: (args: TransitArgs) => string): FindingDefinition<TransitArgs> {
  return defineFinding<TransitArgs>({
    layer: 'route',
    severity: 'error',
    formatSummary: ({ destination, isReturnTraffic }) =>
      `The transit gateway drops ${formatTraffic(isReturnTraffic)} to ${destination}.`,
    formatMessage: (args) =>
      `${args.table}, which routes ${formatTraffic(args.isReturnTraffic)} in the transit gateway, ${formatReason(args)}.`,
  });
}

export const transitFindings = defineFindings({
  'transit-not-attached': defineFinding<{ vpc: string; gateway: string }>({
    layer: 'route',
    severity: 'error',
    formatSummary: ({ vpc }) => `${vpc} is not attached to the transit gateway.`,
    formatMessage: ({ vpc, gateway }) => `The route leads to ${gateway}, but ${vpc} has no attachment to it.`,
  }),
  'transit-attachment-down': defineFinding<{ attachment: string; state: string }>({
    layer: 'route',
    severity: 'error',
    formatSummary: ({ attachment, state }) => `The transit gateway attachment ${attachment} is ${state}.`,
    formatMessage: ({ attachment, state }) => `${attachment} is ${state}, so it carries no traffic.`,
  }),
  'transit-zone-unserved': defineFinding<{
    attachment: string;
    zone: string;
    sender: string;
    isReturnTraffic: boolean;
  }>({
    layer: 'route',
    severity: 'error',
    formatSummary: ({ zone }) => `The transit gateway attachment has no subnet in ${zone}.`,
    formatMessage: ({ attachment, zone, sender, isReturnTraffic }) =>
      `${attachment} has no subnet in ${zone}, the Availability Zone of ${sender}, so ${formatTraffic(isReturnTraffic)} cannot reach the transit gateway from that zone.`,
  }),
  'transit-no-association': defineFinding<{ attachment: string; gateway: string }>({
    layer: 'route',
    severity: 'error',
    formatSummary: ({ attachment }) => `${attachment} has no transit gateway route table.`,
    formatMessage: ({ attachment, gateway }) =>
      `${attachment} is not associated with a route table, so ${gateway} drops all traffic from it.`,
  }),
  'transit-no-route': defineTransitRouteFinding(({ destination }) => `has no route to ${destination}`),
  'transit-blackhole': defineTransitRouteFinding(
    ({ destination, route }) => `drops traffic to ${destination} by ${route}`,
  ),
  'transit-wrong-attachment': defineTransitRouteFinding(
    ({ destination, route }) => `selects ${route}, and that attachment does not lead to ${destination}`,
  ),
  'route-asymmetric': defineFinding<{ requestLinkId: string; replyLinkId: string }>({
    layer: 'route',
    severity: 'note',
    formatSummary: () => 'Return traffic takes a different path (asymmetric routing).',
    formatMessage: ({ requestLinkId, replyLinkId }) =>
      `The connection uses ${requestLinkId} and the return traffic uses ${replyLinkId}. AWS allows that, but both must stay available, and their MTUs may differ.`,
  }),
});
