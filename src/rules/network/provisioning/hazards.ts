import { createManualFix, defineFinding, defineFindings, type RawFinding } from '../../../engine/finding.ts';
import type { Prediction, RuleContext } from '../../../engine/rule-context.ts';
import { containsCidr } from '../../../model/address.ts';
import { describeSource } from '../../../model/evidence.ts';
import { getKnownValue, isMissing } from '../../../model/fact.ts';
import type { Network, ResourceId } from '../../../model/network.ts';
import { isLayerOpen } from './layers.ts';

const DOCKER_BRIDGE_CIDR = '172.17.0.0/16';

export const hazardFindings = defineFindings({
  'default-security-group-only': defineFinding<{ instance: string; port: number }>({
    layer: 'security-group',
    severity: 'warning',
    formatSummary: ({ instance }) => `${instance} has only the default security group of its VPC.`,
    formatMessage: ({ instance, port }) =>
      `${instance} has only the default security group of its VPC, which allows inbound traffic from its own members. Unless a rule for TCP ${port} was added outside this configuration, the connection times out.`,
    createFix: ({ port }) =>
      createManualFix(`Add a security group that allows TCP ${port} from your IP to vpc_security_group_ids.`),
  }),
  'docker-bridge-overlap': defineFinding<{ source: string }>({
    layer: 'route',
    severity: 'warning',
    formatSummary: ({ source }) => `Docker's default bridge network overlaps the IP of ${source}.`,
    formatMessage: ({ source }) =>
      `The connection comes from ${source}, in ${DOCKER_BRIDGE_CIDR}. Once Docker starts, the host routes that CIDR block to docker0, so return traffic never leaves the host and SSH times out.`,
    createFix: () =>
      createManualFix('Before Docker is installed, set "bip" in /etc/docker/daemon.json to an unused CIDR block.'),
  }),
});

/** Reports an instance that specifies no security group, when the rules of the default one are unknown. */
function checkDefaultSecurityGroup({ network, target, instance }: RuleContext, prediction: Prediction): RawFinding[] {
  const nic = network.interfaces.items[target.destination?.interfaceId ?? ''];
  const [groupId = '', ...otherGroupIds] = getKnownValue(nic?.securityGroupIds) ?? [];
  const group = network.securityGroups.items[groupId];
  if (!instance?.hasImplicitSecurityGroup || group?.name !== 'default' || otherGroupIds.length > 0) return [];
  // A source instance may be a member of the same group, and a second rule comes from the configuration.
  const mayBeAllowed =
    getKnownValue(target.source)?.value.kind === 'instance' ||
    isLayerOpen(prediction, 'security-group') ||
    group.ingress.length !== 1 ||
    !isMissing(group.ingress[0]?.protocol);
  if (mayBeAllowed) return [];
  const args = { instance: instance.id, port: target.port.value };
  const details = { resource: instance.id, location: instance.location };
  return [hazardFindings.create('default-security-group-only', args, details)];
}

function findSubnetCidr(network: Network, instanceId: ResourceId): string | undefined {
  const nic = network.interfaces.items[network.instances.items[instanceId]?.interfaceIds[0] ?? ''];
  return getKnownValue(network.subnets.items[getKnownValue(nic?.subnetId) ?? '']?.cidr);
}

/** Reports a source inside Docker's default CIDR block. Docker selects another one if the host's own subnet overlaps it. */
function checkDockerBridge({ network, target, instance, iac }: RuleContext): RawFinding[] {
  const location = iac?.scripts?.[target.id]?.dockerInstallLocation;
  const source = getKnownValue(target.source)?.value;
  if (!location || !instance || !source || target.destination?.kind !== 'private') return [];
  const sourceCidr = source.kind === 'cidr' ? source.cidr : findSubnetCidr(network, source.instanceId);
  const hostCidr = findSubnetCidr(network, instance.id);
  if (!sourceCidr || !containsCidr(DOCKER_BRIDGE_CIDR, sourceCidr)) return [];
  if (!hostCidr || containsCidr(DOCKER_BRIDGE_CIDR, hostCidr)) return [];
  const details = { resource: instance.id, location };
  return [hazardFindings.create('docker-bridge-overlap', { source: describeSource(source) }, details)];
}

/** Lists the probable causes of a timeout that the configuration shows, but that the network model does not cover. */
export function listPathHazards(context: RuleContext, prediction: Prediction): RawFinding[] {
  return [...checkDefaultSecurityGroup(context, prediction), ...checkDockerBridge(context)];
}
