import { InputError } from '../util/input-error.ts';
import { escapeUnprintable } from '../util/text.ts';
import type { Evidence } from './evidence.ts';
import type { Instance } from './instance.ts';
import { createEmptyNetwork } from './network.ts';

/** Each instance costs two API calls of its own, and EC2 allows a burst of 100 and then 20 a second. */
export const MAX_GROUP_SIZE = 100;
/** EC2 Auto Scaling sets this tag on every instance of a group. */
export const AUTO_SCALING_GROUP_TAG = 'aws:autoscaling:groupName';

/** The evidence of a target that names several hosts. */
export interface GroupEvidence {
  name: string;
  members: GroupMember[];
}

export interface GroupMember {
  /** The ID of the member's row in the report: an instance ID or an inventory host name. */
  label: string;
  /** What a diagnosis of only this member collects, including its jump hosts. */
  evidence?: Evidence;
  /** Why `evidence` is absent. */
  skipReason?: string;
}

export function createGroupEvidence(name: string, members: GroupMember[], collectedAt: number): Evidence {
  return { collectedAt, network: createEmptyNetwork(), targets: [], group: { name, members } };
}

/** Lists the evidence of each member of `evidence.group`, or `evidence` itself if it has no group. */
export function listMemberEvidence(evidence: Evidence): Evidence[] {
  return evidence.group?.members.flatMap((member) => member.evidence ?? []) ?? [evidence];
}

/** Checks whether `text` is the Name tag of `instance`, in any case, or the name of its Auto Scaling group. */
export function hasInstanceName({ name, autoScalingGroup }: Instance, text: string): boolean {
  return name?.toLowerCase() === text.toLowerCase() || autoScalingGroup === text;
}

/** Throws unless `memberCount` is from 1 to `MAX_GROUP_SIZE`. */
export function checkGroupSize(name: string, memberCount: number): void {
  if (memberCount === 0)
    throw new InputError(
      'no-such-instance',
      escapeUnprintable(`${name} has no host to check: it is empty, or its instances are terminated.`),
    );
  if (memberCount <= MAX_GROUP_SIZE) return;
  const message = `${name} matches ${memberCount} hosts, and the limit is ${MAX_GROUP_SIZE}: specify one, or use \`sshwhy scan --tag KEY=VALUE\`.`;
  throw new InputError('ambiguous-target', escapeUnprintable(message));
}
