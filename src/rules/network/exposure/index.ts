import { createManualFix, defineFinding, defineFindings, type RawFinding } from '../../../engine/finding.ts';
import { listOpenFamilies } from '../../../engine/reachability/rules.ts';
import { defineRule } from '../../../engine/rule.ts';
import type { Prediction, RuleContext } from '../../../engine/rule-context.ts';
import {
  type AddressFamily,
  type AddressSet,
  countAddresses,
  getAddressFamily,
  PUBLIC_ADDRESSES,
} from '../../../model/address.ts';
import { listInstanceInterfaces } from '../../../model/destination.ts';
import type { Destination } from '../../../model/evidence.ts';
import { getKnownValue } from '../../../model/fact.ts';
import { isTerminated } from '../../../model/instance.ts';
import { lookUpResource, type NetworkInterface, type ResourceId, type SecurityGroup } from '../../../model/network.ts';
import { predictPath } from '../index.ts';

interface ExposureArgs {
  securityGroup: string;
  port: number;
}

const findings = defineFindings({
  'ssh-open-to-world': defineFinding<ExposureArgs & { isDefinite: boolean }>({
    layer: 'security-group',
    severity: 'warning',
    metadata: { isExposure: true },
    formatSummary: ({ securityGroup, port, isDefinite }) =>
      `${securityGroup} opens port ${port} to the internet${isDefinite ? '' : ', and the rest of the path is unknown'}.`,
    formatMessage: ({ securityGroup, port, isDefinite }) =>
      `${securityGroup} allows TCP ${port} from any IP address, and ${isDefinite ? 'the instance is reachable from the internet' : 'sshwhy cannot determine whether the rest of the path blocks internet traffic'}.`,
  }),
  'group-open-to-world': defineFinding<ExposureArgs & { blocker: string }>({
    layer: 'security-group',
    severity: 'note',
    formatSummary: ({ securityGroup, port }) =>
      `${securityGroup} allows port ${port} from anywhere, but the instance is not reachable from the internet.`,
    formatMessage: ({ securityGroup, port, blocker }) =>
      `${securityGroup} allows TCP ${port} from any IP address, but the instance is currently not reachable from the internet. ${blocker}`,
  }),
});

export const ANYWHERE_CIDRS: Record<AddressFamily, string> = { 4: '0.0.0.0/0', 6: '::/0' };
/** An ACL or route that allows less than 1/256 of the public address space (about a /8) counts as an allowlist. */
const MIN_BROAD_RANGE_SIZE: Record<AddressFamily, bigint> = {
  4: countAddresses(PUBLIC_ADDRESSES[4]) / 256n,
  6: countAddresses(PUBLIC_ADDRESSES[6]) / 256n,
};

export function isBroadRange(addresses: AddressSet): boolean {
  return countAddresses(addresses) >= MIN_BROAD_RANGE_SIZE[getAddressFamily(addresses)];
}

/** A security group that allows the port from anywhere, with the predicted path from the internet to `nic`. */
export interface PublicIngress {
  securityGroup: SecurityGroup;
  family: AddressFamily;
  nic: NetworkInterface;
  prediction: Prediction;
}

function findPublicDestination(
  { id: interfaceId, addresses, ipv6Addresses }: NetworkInterface,
  family: AddressFamily,
): Destination | null {
  if (family === 6) return ipv6Addresses.length > 0 ? { interfaceId, kind: 'ipv6', addressIndex: 0 } : null;
  const publicIndex = addresses.findIndex((address) => address.public !== null);
  return { interfaceId, kind: 'public', addressIndex: Math.max(0, publicIndex) };
}

/** Lists the security groups of `nic` that allow the target port from anywhere, once per address family. */
export function listOpenSecurityGroups(
  { network, target }: RuleContext,
  nic: NetworkInterface,
): Pick<PublicIngress, 'securityGroup' | 'family'>[] {
  const securityGroups = (getKnownValue(nic.securityGroupIds) ?? []).flatMap(
    (id) => getKnownValue(lookUpResource(network.securityGroups, id)) ?? [],
  );
  return securityGroups.flatMap((securityGroup) =>
    listOpenFamilies(network, securityGroup, target.port.value).map((family) => ({ securityGroup, family })),
  );
}

function predictFromInternet(context: RuleContext, destination: Destination, family: AddressFamily): Prediction {
  const source = { value: { kind: 'cidr', cidr: ANYWHERE_CIDRS[family] }, origin: { kind: 'internet' } } as const;
  return predictPath({ ...context, target: { ...context.target, destination, source } });
}

/**
 * Predicts the path from the internet for each open security group of `nic`, which belongs to `context.instance`. The
 * path is the same for all of those groups, so it is evaluated once per address family.
 */
export function listPublicIngresses(context: RuleContext, nic: NetworkInterface): PublicIngress[] {
  return [...Map.groupBy(listOpenSecurityGroups(context, nic), ({ family }) => family)].flatMap(
    ([family, openGroups]) => {
      const destination = findPublicDestination(nic, family);
      if (!destination) return [];
      const prediction = predictFromInternet(context, destination, family);
      return openGroups.map(({ securityGroup }) => ({ securityGroup, family, nic, prediction }));
    },
  );
}

/** Lists the findings that block traffic from the internet, in path order. */
export function listIngressBlockers({ prediction: { findings, allowedSources } }: PublicIngress): RawFinding[] {
  const errors = findings.filter(({ severity }) => severity === 'error');
  if (!allowedSources || isBroadRange(allowedSources)) return errors;
  return [...errors, ...findings.filter(({ severity, layer }) => severity === 'warning' && layer !== 'instance')];
}

function buildExposureFinding(securityGroup: ResourceId, port: number, ingresses: PublicIngress[]): RawFinding {
  const exposedIngresses = ingresses.filter((ingress) => listIngressBlockers(ingress).length === 0);
  const [blocker] = exposedIngresses.length > 0 ? [] : ingresses.flatMap(listIngressBlockers);
  if (blocker)
    return findings.create(
      'group-open-to-world',
      { securityGroup, port, blocker: blocker.summary },
      { resource: securityGroup },
    );
  const isDefinite = exposedIngresses.some(
    ({ prediction: { outcome } }) => outcome === 'allows' || outcome === 'partial',
  );
  const summary = `Add a rule to ${securityGroup} for the CIDR blocks that need port ${port}, then remove the rule that allows any source.`;
  return findings.create(
    'ssh-open-to-world',
    { securityGroup, port, isDefinite },
    { resource: securityGroup, fix: createManualFix(summary) },
  );
}

function checkExposure(context: RuleContext): RawFinding[] {
  const { network, instance, target } = context;
  if (!instance || isTerminated(instance)) return [];
  const ingresses = listInstanceInterfaces(network, instance).flatMap((nic) => listPublicIngresses(context, nic));
  return [...Map.groupBy(ingresses, ({ securityGroup }) => securityGroup.id)].map(([id, groupIngresses]) =>
    buildExposureFinding(id, target.port.value, groupIngresses),
  );
}

export const exposureRule = defineRule({
  scope: 'instance',
  modes: ['scan'],
  findings: [findings],
  evaluate: (context) => ({ findings: checkExposure(context), steps: [] }),
});
