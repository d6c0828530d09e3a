import type { EarlyCheck, LoggedAttempt, WaitingConnection } from '../../model/log.ts';
import type { Finding } from '../../model/report.ts';
import {
  adaptFixesToTool,
  findCaveat,
  hasTransientState,
  listEarlyCauses,
  listUserMismatches,
  toEarlyReport,
} from '../../rules/log/early.ts';
import type { LiveCheckOptions } from './request.ts';

/** A host that is ready accepts the login within this time, and needs no check. */
const FIRST_CHECK_DELAY_MS = 1000;
/** The EC2 API is eventually consistent, so only a blocker that two checks find is reported. */
const RECHECK_DELAY_MS = 2000;
/** A stock AMI accepts logins within this time, so a healthy run never sees a cause that has a caveat. */
const CAVEAT_DELAY_MS = 90_000;
const MAX_CHECKS_PER_HOST = 6;
/** A log must not be able to trigger a scan. */
const MAX_HOSTS = 20;
const MAX_CONCURRENT_CHECKS = 3;
/** Hosts that fail together usually share a cause. */
const MAX_NOTICES = 3;

/** The reason why a run that is still waiting will not connect. */
export interface EarlyNotice {
  connection: LoggedAttempt;
  /** From a masked report. */
  causes: Finding[];
  /** A clause that starts with "unless". */
  caveat?: string;
}

interface WatchedHost {
  firstSeenAt: number;
  /** Infinity while a check runs, and after the last one. */
  nextCheckAt: number;
  checkCount: number;
  /** The codes of the causes that the previous check found. */
  previousCodes?: string;
  earlyCheck?: EarlyCheck;
  unsentNotice?: EarlyNotice;
}

/** Diagnoses the hosts that a run is waiting for. It never logs in, so it needs no key and causes no lockout. */
export class ConnectionWatcher {
  private readonly hosts = new Map<string, WatchedHost>();
  private readonly abortController = new AbortController();
  private readonly options: LiveCheckOptions;
  private runningCheckCount = 0;
  private noticeCount = 0;

  constructor(options: LiveCheckOptions) {
    this.options = options;
  }

  /**
   * Starts the checks of `connections` that are due at `now`. Passes each new notice to `onNotice`, if it is given and
   * the run is still waiting for that host. The result settles when these checks end, and never rejects.
   */
  async poll(connections: WaitingConnection[], now: number, onNotice?: (notice: EarlyNotice) => void): Promise<void> {
    const checks: Promise<void>[] = [];
    for (const connection of connections) {
      const key = JSON.stringify([connection.resource, connection.host, connection.bastion?.host]);
      if (!connection.host || this.noticeCount >= MAX_NOTICES || (!this.hosts.has(key) && this.hosts.size >= MAX_HOSTS))
        continue;
      const host = this.hosts.getOrInsert(key, {
        firstSeenAt: now,
        nextCheckAt: now + FIRST_CHECK_DELAY_MS,
        checkCount: 0,
      });
      if (connection.hasPendingChanges) host.previousCodes = undefined;
      else if (host.unsentNotice && onNotice) {
        onNotice(host.unsentNotice);
        host.unsentNotice = undefined;
        this.noticeCount += 1;
      } else if (now >= host.nextCheckAt && this.runningCheckCount < MAX_CONCURRENT_CHECKS)
        checks.push(this.runCheck(host, connection, now));
    }
    await Promise.all(checks);
  }

  private async runCheck(host: WatchedHost, connection: WaitingConnection, now: number): Promise<void> {
    host.nextCheckAt = Infinity;
    host.checkCount += 1;
    this.runningCheckCount += 1;
    // An error must not disturb the run. The check after the run reports why AWS cannot be queried.
    const nextCheckAt = await this.checkHost(host, connection, now).catch(
      () => now + RECHECK_DELAY_MS * host.checkCount,
    );
    this.runningCheckCount -= 1;
    if (host.checkCount < MAX_CHECKS_PER_HOST) host.nextCheckAt = nextCheckAt;
  }

  /** Updates `host`, and returns the time of its next check. */
  private async checkHost(host: WatchedHost, connection: WaitingConnection, now: number): Promise<number> {
    const { signal } = this.abortController;
    const { diagnoseWithoutConnecting, isBlockerRefuted } = await import('./early-check.ts');
    const diagnosis = await diagnoseWithoutConnecting(connection, this.options, signal);
    // The API may not list a new instance yet. A host outside AWS is looked up only twice, in every Region.
    if (!diagnosis) return host.checkCount === 1 ? now + 2 * RECHECK_DELAY_MS : Infinity;
    const report = adaptFixesToTool(diagnosis.report, connection);
    if (hasTransientState(report)) return now + RECHECK_DELAY_MS * host.checkCount;
    const blockers = listEarlyCauses(report);
    // Without a logged user, the diagnosis may have taken one from ssh_config.
    const causes = connection.user ? [...blockers, ...listUserMismatches(report)] : blockers;
    const codes = causes.map(({ code }) => code).join();
    const isRepeated = codes === host.previousCodes;
    host.previousCodes = codes;
    host.earlyCheck = undefined;
    if (causes.length > 0 && !isRepeated) return now + RECHECK_DELAY_MS;
    if (
      await isBlockerRefuted(
        diagnosis,
        connection,
        blockers.map(({ target }) => target),
        signal,
      )
    )
      return Infinity;
    host.earlyCheck = { connection, report: toEarlyReport(report) };
    if (causes.length === 0) return Infinity;
    const attempt = { ...connection, port: this.options.port ?? connection.port };
    const caveats = causes.map((cause) => findCaveat(cause, attempt, diagnosis.evidence));
    const definiteCauses = causes.filter((_, index) => !caveats[index]);
    if (definiteCauses.length > 0) host.unsentNotice = { connection, causes: definiteCauses };
    else if (now < host.firstSeenAt + CAVEAT_DELAY_MS) return host.firstSeenAt + CAVEAT_DELAY_MS;
    else host.unsentNotice = { connection, causes, caveat: caveats[0] };
    return Infinity;
  }

  /** Aborts the running checks, and returns the results of the finished ones. */
  stop(): EarlyCheck[] {
    this.abortController.abort();
    return [...this.hosts.values()].flatMap(({ earlyCheck }) => earlyCheck ?? []);
  }
}
