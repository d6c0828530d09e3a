// Runs a list of requests as one target: the instances of an Auto Scaling group, or the hosts of an inventory group.
import type { Evidence } from '../../model/evidence.ts';
import { checkGroupSize, createGroupEvidence, type GroupMember } from '../../model/group.ts';
import { mapConcurrently } from '../../util/concurrency.ts';
import { InputError } from '../../util/input-error.ts';
import { escapeUnprintable } from '../../util/text.ts';
import { collectLiveEvidence } from './collect.ts';
import type { LiveHooks, LiveRequest, MemberRequest, TargetGroup } from './request.ts';
import type { SharedRun } from './shared-run.ts';

/** Each ProxyCommand makes its own login, and by default sshd's `MaxStartups` drops connections beyond ten. */
export const GROUP_CONCURRENCY = 10;
export const TIMED_OUT_REASON = 'the timeout expired first; increase --timeout';
/** With less time than this, a queued member's timeout would be misreported as a failure of the host. */
const MIN_MEMBER_TIMEOUT_MS = 5000;

/** Runs `collectEvidence` for `member`. An `InputError` is added to `errors`, and does not stop the other members. */
export async function collectMember(
  { label, annotate }: MemberRequest,
  collectEvidence: () => Promise<Evidence>,
  errors: InputError[],
): Promise<GroupMember> {
  try {
    const evidence = await collectEvidence();
    return { label, evidence: annotate?.(evidence) ?? evidence };
  } catch (error) {
    if (!(error instanceof InputError)) throw error;
    errors.push(error);
    return { label, skipReason: error.message };
  }
}

/** Throws the first of `errors` if every member had one, because the input is then wrong as a whole. */
export function rethrowCommonError(errors: InputError[], memberCount: number): void {
  if (errors[0] && errors.length >= memberCount) throw errors[0];
}

/** Collects the evidence of the one member of `group` that has `label`, as that of a single target. */
export async function collectSelectedMember(
  group: TargetGroup,
  label: string,
  shared: SharedRun,
  hooks: LiveHooks,
): Promise<{ evidence: Evidence; memberRequest: LiveRequest }> {
  const member = group.members.find((candidate) => candidate.label === label);
  if (!member) throw new InputError('no-such-instance', escapeUnprintable(`${label} is no longer in ${group.name}.`));
  // The member's request is already resolved, and its target is not an inventory pattern.
  const memberRequest = { ...member.request, inventory: undefined, timeoutMs: shared.budget.remainingMs };
  const evidence = await collectLiveEvidence(memberRequest, { ...hooks, ...member.hooks, shared });
  return { evidence: member.annotate?.(evidence) ?? evidence, memberRequest };
}

/** Collects the evidence of each member of `group`, within the remaining time of `shared`. */
export async function collectGroupEvidence(
  { name, members }: TargetGroup,
  shared: SharedRun,
  hooks: LiveHooks,
): Promise<Evidence> {
  checkGroupSize(name, members.length);
  const errors: InputError[] = [];
  const results = await mapConcurrently([...members.entries()], GROUP_CONCURRENCY, async ([index, member]) => {
    const { remainingMs } = shared.budget;
    if (index >= GROUP_CONCURRENCY && remainingMs < MIN_MEMBER_TIMEOUT_MS)
      return { label: member.label, skipReason: TIMED_OUT_REASON };
    // A host that drops packets must leave time for the members that are queued behind it.
    const batchCount = Math.ceil(members.length / GROUP_CONCURRENCY) - Math.floor(index / GROUP_CONCURRENCY);
    const timeoutMs = Math.min(remainingMs, Math.max(MIN_MEMBER_TIMEOUT_MS, Math.ceil(remainingMs / batchCount)));
    const memberHooks = { ...hooks, ...member.hooks, shared, onProgress: undefined };
    return collectMember(member, () => collectLiveEvidence({ ...member.request, timeoutMs }, memberHooks), errors);
  });
  rethrowCommonError(errors, members.length);
  return createGroupEvidence(name, results, Date.now());
}
