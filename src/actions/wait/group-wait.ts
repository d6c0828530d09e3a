import type { Evidence } from '../../model/evidence.ts';
import { checkGroupSize, createGroupEvidence, type GroupMember } from '../../model/group.ts';
import type { Report } from '../../model/report.ts';
import type { WaitStatus } from '../../model/wait-condition.ts';
import type { InputError } from '../../util/input-error.ts';
import { collectMember, GROUP_CONCURRENCY, rethrowCommonError, TIMED_OUT_REASON } from '../diagnose/group.ts';
import { buildInstanceGroup, listGroupInstances } from '../diagnose/instance-group.ts';
import type { LiveRequest, MemberRequest, TargetGroup } from '../diagnose/request.ts';
import { SharedRun } from '../diagnose/shared-run.ts';
import { WaitLoop, type WaitOptions } from './wait-loop.ts';

/** The interval at which an instance group is listed again while a member is not ready. */
const LISTING_INTERVAL_MS = 5000;
/** With less time, a member's wait cannot distinguish an unresponsive host from a slow one. */
const MIN_MEMBER_TIMEOUT_MS = 2000;

interface MemberState {
  member: MemberRequest;
  abortController: AbortController;
  /** Absent while the member is queued. */
  completion?: Promise<void>;
  status?: WaitStatus;
  result?: GroupMember;
  errors: InputError[];
}

/** Runs a `WaitLoop` for each member of a group. The members of an instance group can change meanwhile. */
export class GroupWait {
  /** Whether the timeout ended the wait of any member. */
  hasTimedOut = false;
  private readonly request: LiveRequest;
  private readonly evaluate: (evidence: Evidence) => Report;
  private readonly options: WaitOptions;
  private readonly shared: SharedRun;
  private readonly states = new Map<string, MemberState>();
  private readonly completions: Promise<void>[] = [];
  /** Rejects with a member's unexpected error. */
  private readonly failure = Promise.withResolvers<never>();
  private onIdle: () => void = () => undefined;

  /** @param getAwsSession Returns the session that found the group. Opening another could need a second MFA code. */
  constructor(
    request: LiveRequest,
    evaluate: (evidence: Evidence) => Report,
    options: WaitOptions,
    getAwsSession?: WaitLoop['getAwsSession'],
  ) {
    this.request = request;
    this.evaluate = evaluate;
    this.options = options;
    this.shared = new SharedRun(request.timeoutMs, options, true);
    if (getAwsSession) void this.shared.getAwsSession(request, getAwsSession);
  }

  async run(group: TargetGroup): Promise<Evidence> {
    try {
      await Promise.race([this.waitForMembers(group), this.failure.promise]);
    } finally {
      await Promise.all([this.shared.close(), ...this.completions]);
    }
    const states = [...this.states.values()];
    checkGroupSize(group.name, states.length);
    rethrowCommonError(
      states.flatMap(({ errors }) => errors),
      states.length,
    );
    if (states.every(({ status }) => status?.phase === 'ready'))
      this.options.onStatus?.({ phase: 'ready', detail: this.formatReadyCount() });
    const members = states.map(({ member: { label }, result }) => result ?? { label, skipReason: TIMED_OUT_REASON });
    return createGroupEvidence(group.name, members, Date.now());
  }

  private async waitForMembers(group: TargetGroup): Promise<void> {
    const { budget, signal } = this.shared;
    this.setMembers(group);
    let lastNonEmptyAt = Date.now();
    for (;;) {
      const idle = Promise.withResolvers<void>();
      this.onIdle = idle.resolve;
      if (this.states.size > 0 && this.isIdle) idle.resolve();
      await Promise.race([idle.promise, budget.wait(Math.min(LISTING_INTERVAL_MS, budget.remainingMs + 1000), signal)]);
      signal.throwIfAborted();
      // A listing after the last member has finished finds the instances that were launched since the previous one.
      const wasIdle = this.isIdle;
      const instances = this.request.group
        ? undefined
        : await listGroupInstances(this.shared, this.request, group.name);
      if (instances) this.setMembers(buildInstanceGroup(this.request, group.name, instances));
      if (this.states.size > 0) {
        if (wasIdle && this.isIdle) return;
        lastNonEmptyAt = Date.now();
      } else if (budget.remainingMs === 0 || Date.now() - lastNonEmptyAt >= this.options.graceMs) return;
    }
  }

  private get isIdle(): boolean {
    return this.states.values().every(({ result }) => result);
  }

  /** Queues the new members of `group`, and stops those that have left it. */
  private setMembers({ name, members }: TargetGroup): void {
    if (members.length > 0 || this.request.group) checkGroupSize(name, members.length);
    const labels = new Set(members.map(({ label }) => label));
    for (const [label, { abortController }] of this.states) {
      if (labels.has(label)) continue;
      this.states.delete(label);
      abortController.abort();
    }
    for (const member of members)
      this.states.getOrInsert(member.label, { member, abortController: new AbortController(), errors: [] });
    if (members.length === 0) this.options.onStatus?.({ phase: 'not found', detail: `${name} has no instance` });
    this.startQueuedMembers();
  }

  private startQueuedMembers(): void {
    if (this.shared.signal.aborted) return;
    const unfinishedStates = [...this.states.values()].filter(({ result }) => !result);
    for (const state of unfinishedStates.slice(0, GROUP_CONCURRENCY)) {
      if (state.completion) continue;
      state.completion = this.waitForMember(state).then(
        (result) => {
          state.result = result;
          this.startQueuedMembers();
        },
        (error) => {
          if (!state.abortController.signal.aborted) this.failure.reject(error);
        },
      );
      this.completions.push(state.completion);
    }
    if (unfinishedStates.length === 0) this.onIdle();
    this.reportStatus();
  }

  private async waitForMember(state: MemberState): Promise<GroupMember> {
    const { member, abortController, errors } = state;
    const { shared } = this;
    const timeoutMs = shared.budget.remainingMs;
    if (timeoutMs < Math.min(MIN_MEMBER_TIMEOUT_MS, this.request.timeoutMs / 2))
      return { label: member.label, skipReason: TIMED_OUT_REASON };
    const waitLoop = new WaitLoop(
      { ...member.request, timeoutMs },
      this.evaluate,
      {
        ...this.options,
        shared,
        signal: AbortSignal.any([shared.signal, abortController.signal]),
        onStatus: (status) => {
          state.status = status;
          this.reportStatus();
        },
      },
      shared.signal,
    );
    const result = await collectMember(member, () => waitLoop.run(), errors);
    this.hasTimedOut ||= waitLoop.hasTimedOut;
    return result;
  }

  private formatReadyCount(): string {
    const readyStates = [...this.states.values()].filter(({ status }) => status?.phase === 'ready');
    return `${readyStates.length} of ${this.states.size} ready`;
  }

  /** Reports the status of the first member that is still being waited for. */
  private reportStatus(): void {
    const { member, status } =
      this.states.values().find((state) => !state.result && state.status && state.status.phase !== 'ready') ?? {};
    if (!member || !status) return;
    this.options.onStatus?.({ ...status, detail: `${this.formatReadyCount()}; ${member.label}: ${status.detail}` });
  }
}
