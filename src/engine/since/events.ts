import type { Target } from '../../model/evidence.ts';
import type { ChangeEvent, ResourceWrite } from '../../model/history.ts';
import type { Network } from '../../model/network.ts';
import type { NetworkRule } from '../../model/rule-lists.ts';
import { formatList, formatQuantity, formatTime } from '../../util/text.ts';
import { listPathNodes } from './path.ts';
import { affectsTraffic, describeRule, RULE_LISTS } from './rules.ts';

function formatAge(ageMs: number): string {
  const minutes = Math.floor(ageMs / 60_000);
  if (minutes < 1) return 'less than a minute ago';
  if (minutes < 120) return `${formatQuantity(minutes, 'minute')} ago`;
  return minutes < 2880 ? `${Math.floor(minutes / 60)} hours ago` : `${Math.floor(minutes / 1440)} days ago`;
}

function describeWrite(write: ResourceWrite, operation: string): string {
  const { resourceId: id } = write;
  switch (write.field) {
    case 'unknown':
      return `called ${operation} on ${id}`;
    case 'state':
      return `${write.value === 'running' ? 'started' : write.value} ${id}`;
    case 'vpcId':
      return write.value ? `attached ${id} to ${write.value}` : `detached ${id} from ${write.previous}`;
    case 'allocationId':
      return write.value
        ? `associated the Elastic IP ${write.value} with ${id}`
        : `disassociated the Elastic IP ${write.previous} from ${id}`;
    case 'securityGroupIds':
      return `changed the security groups of ${id}${write.previous ? ` from ${formatList(write.previous)}` : ''} to ${formatList(write.value ?? [])}`;
    case 'aclId':
    case 'routeTableId':
      return write.value
        ? `associated ${id} with ${write.value}${write.previous ? ` instead of ${write.previous}` : ''}`
        : `disassociated ${id} from ${write.previous}`;
    default: {
      const { noun, preposition } = RULE_LISTS[write.field];
      const [previous, value] = [write.previous, write.value].map(
        (rule) => rule && describeRule(rule as NetworkRule, preposition),
      );
      if (!value) return `removed the ${noun} ${previous ?? write.key} from ${id}`;
      if (previous === null) return `added the ${noun} ${value} to ${id}`;
      return `changed the ${noun} ${previous ?? write.key} of ${id} to ${value}`;
    }
  }
}

/** Says who made `writes` of `event`, how long before `now`, and with which tool. */
export function describeEvent({ actor, operation, time, tool, writes }: ChangeEvent, now: number): string {
  const actions = formatList(writes.map((write) => describeWrite(write, operation)));
  return `${actor} ${actions} ${formatAge(now - time)} (${formatTime(time)})${tool ? `, with ${tool}` : ''}`;
}

/** Removes from `events` the writes to rules and routes that cannot match the connection to `target`. */
export function filterPathEvents(network: Network, target: Target, events: ChangeEvent[]): ChangeEvent[] {
  const nodes = listPathNodes(network, target);
  const isOnPath = (write: ResourceWrite): boolean => {
    if (write.field === 'unknown' || !Object.hasOwn(RULE_LISTS, write.field)) return true;
    const rules = [write.previous, write.value] as (NetworkRule | null | undefined)[];
    return nodes.some(
      ({ id, list }) =>
        id === write.resourceId &&
        list?.name === write.field &&
        rules.some((rule) => rule === undefined || (rule && affectsTraffic(network, rule, list.traffic))),
    );
  };
  return events
    .map((event) => ({ ...event, writes: event.writes.filter(isOnPath) }))
    .filter(({ writes }) => writes.length > 0);
}
