// Allows a peer by changing the value that a rule reads, instead of adding a rule.
import { formatCidr } from '../../model/address.ts';
import type { OriginChange } from '../../model/change.ts';
import { toHclString } from '../../model/hcl-string.ts';
import { type IacEvidence, stripInstanceKeys } from '../../model/iac.ts';
import type { Peer, PortRange, ResourceId } from '../../model/network.ts';
import {
  coversTcpPorts,
  formatSourceLocation,
  type PeerOrigin,
  type RuleOrigins,
  type SharedModule,
} from '../../model/value-origin.ts';
import { formatShortList } from '../../util/text.ts';
import { describeTraffic } from '../reachability/rules.ts';
import { isIpv6Cidr } from './protocols.ts';
import { isAwsId } from './terraform-writer.ts';

interface OriginRequest {
  securityGroupIds: ResourceId[];
  isEgress: boolean;
  ports: PortRange;
  /** In order of preference. */
  peers: Peer[];
  /** The peer is the user's own address, which supersedes the one that a variable contains. */
  canReplace: boolean;
}

interface OriginFix {
  securityGroupId: ResourceId;
  peer: Peer;
  change: OriginChange;
  summary: string;
  impact?: string;
}

/** Formats `peer` as an expression in the module of `origin`, if it can be one of its values. */
function formatPeerExpression(iac: IacEvidence, origin: PeerOrigin, peer: Peer): string | undefined {
  if (peer.kind === 'prefix-list') return undefined;
  if (peer.kind === 'cidr') {
    if (origin.peerKind !== (isIpv6Cidr(peer.cidr) ? 'ipv6' : 'ipv4')) return undefined;
    if (!origin.omitsPrefixLength) return toHclString(peer.cidr);
    return peer.cidr.endsWith('/32') ? toHclString(formatCidr(peer.cidr)) : undefined;
  }
  if (origin.peerKind !== 'group') return undefined;
  const declaration = iac.declarations[peer.id];
  const acceptsReferences =
    ['module-argument', 'new-argument', 'local'].includes(origin.source.kind) &&
    !origin.template?.file.endsWith('.json');
  if (!declaration || !acceptsReferences) return isAwsId(peer.id) ? toHclString(peer.id) : undefined;
  if (declaration.module === origin.module) return declaration.idExpression;
  return declaration.output?.module === origin.module ? declaration.output.expression : undefined;
}

function describeEditLocation({ source }: PeerOrigin): string {
  switch (source.kind) {
    case 'default':
      return `in its default (${formatSourceLocation(source.location)})`;
    case 'module-argument':
      return `in the module argument at ${formatSourceLocation(source.location)}`;
    case 'new-argument':
      return `with an argument of ${source.call}`;
    case 'plan':
      return 'where it was set for the plan';
    case 'flag':
    case 'environment':
      return `in ${source.name}`;
    default:
      return `at ${formatSourceLocation(source.location)}`;
  }
}

/** Says which callers an edit of `sharedModule` affects, or returns `undefined` if the module is not shared. */
export function describeSharedModule(sharedModule: SharedModule | undefined): string | undefined {
  if (!sharedModule) return undefined;
  const { directory, callers, isOutsideRoot } = sharedModule;
  const names = callers.map(({ address, isRepeated }) => (isRepeated ? `every instance of ${address}` : address));
  const otherCallers = isOutsideRoot ? ', and any other configuration that calls it' : '';
  return `This edits the module ${directory}, so it affects ${formatShortList(names, 5)}${otherCallers}.`;
}

function countPorts({ ports }: RuleOrigins): number {
  return 'from' in ports ? ports.to - ports.from + 1 : Infinity;
}

function describeImpact(origin: PeerOrigin, rule: RuleOrigins, module: string, isWider: boolean): string | undefined {
  const addressPrefix = module && `${stripInstanceKeys(module)}.`;
  const isOwnRule = ({ address, location }: PeerOrigin['uses'][number]): boolean =>
    formatSourceLocation(location) === formatSourceLocation(rule.location) && address.startsWith(addressPrefix);
  const otherUses = origin.uses
    .filter((use) => !isOwnRule(use))
    .map(({ address, location }) => `${address} (${formatSourceLocation(location)})`);
  const sentences = [
    origin.operation === 'replace' && `The current address in ${origin.name} loses access.`,
    isWider && `The rule allows ${describeTraffic(rule)}.`,
    otherUses.length > 0 && `${origin.name} is also used by ${formatShortList(otherUses)}.`,
    describeSharedModule(origin.sharedModule),
  ];
  return sentences.filter(Boolean).join(' ') || undefined;
}

/** Finds the variable to change so that an existing rule allows one of `request.peers`. */
export function findOriginFix(iac: IacEvidence, request: OriginRequest): OriginFix | undefined {
  const { securityGroupIds, isEgress, ports, peers, canReplace } = request;
  const rules = securityGroupIds
    .flatMap((id) => (iac.declarations[id]?.ruleOrigins ?? []).map((rule) => ({ id, rule })))
    .filter(({ rule }) => rule.isEgress === isEgress && coversTcpPorts(rule, ports))
    .sort((left, right) => countPorts(left.rule) - countPorts(right.rule));
  for (const peer of peers) {
    for (const { id, rule } of rules) {
      const { module = '', sharedModule, isReadOnly } = iac.declarations[id] ?? {};
      const isWider = countPorts(rule) > ports.to - ports.from + 1;
      // A new rule is narrower, unless it would also apply to the module's other callers or cannot be added.
      if (isWider && !sharedModule && !isReadOnly) continue;
      for (const origin of rule.peerOrigins) {
        const expression = formatPeerExpression(iac, origin, peer);
        if (!expression || (origin.operation === 'replace' && !canReplace)) continue;
        const action =
          origin.operation === 'append' ? `Add ${expression} to ${origin.name}` : `Set ${origin.name} to ${expression}`;
        const summary = `${action} ${describeEditLocation(origin)}.`;
        const change = { instruction: summary, expression, template: origin.template };
        return { securityGroupId: id, peer, change, summary, impact: describeImpact(origin, rule, module, isWider) };
      }
    }
  }
  return undefined;
}
