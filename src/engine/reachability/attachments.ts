import { createMissingFact, type Fact, getKnownValue, isMissing } from '../../model/fact.ts';
import { lookUpResource, type Network, parseZoneRegion, type ResourceId, type Subnet } from '../../model/network.ts';
import type { TransitAttachment } from '../../model/vpc-links.ts';
import type { InterfaceBinding } from './flow.ts';
import { listSortedById } from './indexes.ts';

const ACTIVE_STATES = ['available', 'modifying'];
const INACTIVE_STATES =
  /^(initiating|initiatingRequest|pendingAcceptance|pending|delet(ing|ed)|fail(ing|ed)|reject(ing|ed))$/;

/**
 * Checks whether the attachment carries traffic. Other states are unknown: AWS does not document `rollingBack`, and
 * adds states over time.
 */
export function isAttachmentActive({ id, state }: TransitAttachment): Fact<boolean> {
  if (isMissing(state)) return state;
  if (ACTIVE_STATES.includes(state)) return true;
  return INACTIVE_STATES.test(state) ? false : createMissingFact(`${id} is in the state "${state}"`);
}

/** Lists the attachments that belong, or may belong, to `vpcId`. */
export function listVpcAttachments(network: Network, vpcId: Fact<ResourceId>): TransitAttachment[] {
  return listSortedById(network.transitAttachments).filter(
    (attachment) =>
      attachment.kind === 'vpc' && (isMissing(vpcId) || isMissing(attachment.vpcId) || attachment.vpcId === vpcId),
  );
}

/** Finds the attachment between the VPC of `binding` and `gatewayId`. A VPC has at most one, excluding deleted ones. */
export function findTransitAttachment(
  network: Network,
  gatewayId: ResourceId,
  binding: InterfaceBinding,
): Fact<TransitAttachment | null> {
  const { vpcId, ownerId } = binding.nic;
  if (isMissing(vpcId)) return vpcId;
  const possibleAttachments = listVpcAttachments(network, vpcId).filter(
    (attachment) => isMissing(attachment.gatewayId) || attachment.gatewayId === gatewayId,
  );
  const definiteAttachments = possibleAttachments.filter(
    (attachment) => attachment.vpcId === vpcId && attachment.gatewayId === gatewayId,
  );
  const activeAttachment =
    definiteAttachments.find((attachment) => isAttachmentActive(attachment) === true) ??
    definiteAttachments.find((attachment) => isAttachmentActive(attachment) !== false);
  if (activeAttachment) return activeAttachment;
  const uncertainty = possibleAttachments
    .flatMap((attachment) => [attachment.vpcId, attachment.gatewayId])
    .find(isMissing);
  const owner = getKnownValue(binding.subnet)?.ownerId;
  const isSharedVpc = owner && ownerId && owner !== ownerId;
  const visibilityReason = isSharedVpc
    ? createMissingFact(`only account ${owner}, which shares ${vpcId}, can list its attachments`)
    : null;
  const inactiveAttachment = definiteAttachments.find(({ state }) => state !== 'deleted') ?? definiteAttachments[0];
  return uncertainty ?? network.transitAttachments.missingReason ?? inactiveAttachment ?? visibilityReason;
}

/** Compares zone IDs where possible, since Availability Zone names differ between accounts. */
function isSameZone(left: Fact<Subnet>, right: Subnet): Fact<boolean> {
  if (isMissing(left)) return left;
  if (getKnownValue(left.zoneId) && getKnownValue(right.zoneId)) return left.zoneId === right.zoneId;
  if (left.ownerId && right.ownerId && left.ownerId !== right.ownerId) {
    return createMissingFact(
      `${left.id} and ${right.id} belong to different accounts, whose Availability Zone names may differ`,
    );
  }
  return [right.zone, left.zone].find(isMissing) ?? left.zone === right.zone;
}

/** Finds the subnet of `attachment` in the Availability Zone of `binding`. Returns `null` if there is none. */
export function findAttachmentSubnet(
  network: Network,
  attachment: TransitAttachment,
  binding: InterfaceBinding,
): Fact<Subnet | null> {
  const { subnetIds } = attachment;
  if (isMissing(subnetIds)) return subnetIds;
  if (isMissing(binding.subnet)) return binding.subnet;
  if (subnetIds.includes(binding.subnet.id)) return binding.subnet;
  const bindingSubnet = binding.subnet;
  const subnets = subnetIds.toSorted().map((id) => lookUpResource(network.subnets, id));
  const matches = subnets.map((subnet) => isSameZone(subnet, bindingSubnet));
  const zone = getKnownValue(bindingSubnet.zone);
  // A Local Zone or Wavelength Zone cannot have an attachment subnet, and some of them use their parent zone's.
  const isEdgeZone = zone?.startsWith(`${parseZoneRegion(zone)}-`);
  const fallback = isEdgeZone ? createMissingFact(`transit gateway routing from ${zone} is not modeled`) : null;
  return subnets[matches.indexOf(true)] ?? matches.find(isMissing) ?? fallback;
}

/**
 * Lists the subnets through which the gateway may deliver to `receiver`: the one in the zone of `sender`, or else all.
 * In appliance mode, a flow hash can select the zone. Includes the subnet that the fix for `transit-zone-unserved`
 * adds, so that its blockers are reported in the same run.
 */
export function listArrivalSubnetIds(
  network: Network,
  attachment: TransitAttachment,
  receiver: InterfaceBinding,
  sender: InterfaceBinding | undefined,
): Fact<ResourceId[]> {
  if (isMissing(attachment.subnetIds)) return attachment.subnetIds;
  const addedSubnetId =
    findAttachmentSubnet(network, attachment, receiver) === null ? getKnownValue(receiver.subnet)?.id : undefined;
  const subnetIds = [...attachment.subnetIds, ...(addedSubnetId ? [addedSubnetId] : [])].sort();
  const keepsZone = sender && attachment.applianceMode === false;
  const sameZoneSubnet =
    keepsZone && getKnownValue(findAttachmentSubnet(network, { ...attachment, subnetIds }, sender));
  return sameZoneSubnet ? [sameZoneSubnet.id] : subnetIds;
}
