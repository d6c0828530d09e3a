import type { LogEndpoint, LoggedAttempt, ParsedLogError, WaitingConnection } from '../../model/log.ts';
import {
  BoundedMap,
  copyWithoutSlices,
  type FailureCollector,
  type NestedOutput,
  type WrapperReader,
} from './failure-collector.ts';
import { addRecentHint, type RecentHint, updateRecentHint } from './hints.ts';
import { parseLaunchError, parseSshErrorMessage, sanitizeEndpoint } from './messages.ts';

const BUILD_OUTPUT = /(?:==>|-->| {4}) ?([\w.-]{1,200}):(?: (.*)|$)/;
const BUILD_RESULT = /Build '([\w.-]{1,200})' (finished|errored)/;
const FAILURE =
  /^(?:Timeout waiting for SSH|Error waiting for SSH|Packer experienced an authentication|Script exited with non-zero|Script disconnected|Error uploading script|Upload failed|ssh: handshake failed|scp: )/;
const CONNECT_ATTEMPT =
  /\[INFO\] (?:Attempting SSH connection to|connecting with SSH to host) (\S{1,255}):\d+(?: through bastion at (\S{1,255}):(\d+))?/;
const PLUGIN_LINE = / packer-\S{1,200} plugin: /;
const RETRY = /\[DEBUG\] (?:TCP connection to SSH ip\/port failed|SSH handshake err): /;

/** The first line of a provisioner. */
const PROVISIONER_START =
  /^(?:Provisioning with |Executing Ansible: |Running local shell script|Uploading \S.{0,999} => |Downloading \S.{0,999} => )/;
/** Only these are parsed as nested output, because ssh in any other provisioner runs on the instance. */
const LOCAL_PROVISIONER_START = /^(?:Provisioning with Ansible|Executing Ansible: |Running local shell script)/;
const PROVISIONING_END = /^(?:Provisioning step had errors|(?:Stopping|Terminating) the source|Gracefully halting)/;
const LOCAL_COMMAND_ERROR = /^(?:Error executing (?:Ansible|script)|Script exited with non-zero|Erroneous exit code)/;
const INSTANCE_ID = /^(?:Instance ID: |Waiting for instance \()(i-[\da-f]{8,17})\b/;
const AUTHORIZED_PORT = /^Authorizing access to port (\d{1,5}) /;

interface Build {
  attempt: LoggedAttempt;
  isWaitingForSsh?: boolean;
  /** Where the current provisioner runs. `proxy` is the Ansible provisioner. */
  provisioner?: 'remote' | 'local' | 'proxy';
  recentHint?: RecentHint;
}

export class PackerReader implements WrapperReader {
  private readonly builds = new BoundedMap<Build>();
  /** The builds whose failure a nested tool has explained. Packer repeats their errors in its summary. */
  private readonly explainedBuilds = new BoundedMap<true>();
  /** The latest error for each host, from PACKER_LOG. Without it, a timeout has no cause. */
  private readonly retryErrors = new BoundedMap<ParsedLogError>();
  /** The bastion for each host, from PACKER_LOG. */
  private readonly bastions = new BoundedMap<LogEndpoint>();
  private readonly collector: FailureCollector;
  private readonly nested: NestedOutput;
  private lastAttemptedHost = '';

  constructor(collector: FailureCollector, nested: NestedOutput) {
    this.collector = collector;
    this.nested = nested;
  }

  findPrefixIndex(text: string): number {
    const match = this.builds.size > 0 && BUILD_OUTPUT.exec(text);
    return match && this.builds.has(match[1] ?? '') ? match.index : -1;
  }

  listWaitingConnections(): WaitingConnection[] {
    return [...this.builds.values()]
      .filter(({ isWaitingForSsh }) => isWaitingForSsh)
      .map(({ attempt }) => ({ ...attempt, bastion: this.bastions.get(attempt.host ?? '') }));
  }

  readLine(text: string, line: number): boolean {
    const resultMatch = BUILD_RESULT.exec(text);
    const prefixIndex = resultMatch ? this.findPrefixIndex(text) : -1;
    if (resultMatch && (prefixIndex < 0 || prefixIndex > resultMatch.index)) {
      this.readResult(resultMatch, text, line);
      return true;
    }
    if (this.readDebugLine(text, line)) return true;
    if (text.includes("==> Some builds didn't complete")) return true;
    const outputMatch = (this.builds.size > 0 || text.includes('>')) && BUILD_OUTPUT.exec(text);
    if (!outputMatch) return false;
    const [matchedText, name = '', message = ''] = outputMatch;
    if (matchedText.startsWith('-->')) return this.explainedBuilds.has(name) || this.readFailure(name, message, line);
    const isStep = matchedText.startsWith('==>');
    if (isStep) this.collector.markRunning('packer', line);
    if (isStep && !this.builds.has(name)) {
      this.explainedBuilds.delete(name);
      this.builds.set(name, { attempt: { tool: 'packer', resource: name, line } });
    }
    const build = this.builds.get(name);
    if (build) this.readBuildLine(name, build, { message, isStep }, line);
    return build !== undefined;
  }

  private readBuildLine(
    name: string,
    build: Build,
    { message, isStep }: { message: string; isStep: boolean },
    line: number,
  ): void {
    const key = `packer ${name}`;
    if (isStep && PROVISIONER_START.test(message)) {
      this.nested.discard(key);
      const localProvisioner = message.includes('Ansible') ? 'proxy' : 'local';
      build.provisioner = LOCAL_PROVISIONER_START.test(message) ? localProvisioner : 'remote';
      build.recentHint = undefined;
    } else if (isStep && PROVISIONING_END.test(message)) {
      // A cleanup provisioner may follow, which would discard the output.
      if (message.includes('had errors') && this.nested.reportFailures(key)) this.explainedBuilds.set(name, true);
      build.provisioner = undefined;
    } else if (build.provisioner === 'local' || build.provisioner === 'proxy') {
      this.nested.readLine(key, message, line, build.provisioner === 'proxy' ? { isInPacker: true } : undefined);
    } else {
      if (build.provisioner) build.recentHint = updateRecentHint(build.recentHint, message, line);
      else build.attempt.instanceId ??= copyWithoutSlices(INSTANCE_ID.exec(message)?.[1]);
      // A script's own scp errors are output, not Packer's.
      if (isStep && !message.startsWith('scp: ')) this.readStep(name, build, message, line);
    }
  }

  private readResult([, name = '', result]: RegExpExecArray, text: string, line: number): void {
    this.collector.markFinished('packer');
    const key = `packer ${name}`;
    const message = text.slice(text.indexOf(': ', text.indexOf("' errored")) + ': '.length);
    const build = this.builds.get(name);
    // Packer reports an interrupted build as finished.
    if (build?.isWaitingForSsh && (result === 'finished' || /cancell?ed/.test(message)))
      this.recordUnfinishedWait(build.attempt);
    else if (result === 'finished') this.clearBuildFailures(key);
    else if (LOCAL_COMMAND_ERROR.test(message) && this.nested.reportFailures(key)) this.explainedBuilds.set(name, true);
    else if (!this.explainedBuilds.has(name) && !this.readFailure(name, message, line))
      this.collector.recordOtherError(line);
    this.nested.discard(key);
    this.builds.delete(name);
  }

  /**
   * Clears the failures of the finished build `key`, since a provisioner can succeed on retry. Keeps an SSH timeout,
   * which is final even though old Packer versions report the build as finished.
   */
  private clearBuildFailures(key: string): void {
    if (this.collector.getFailure(key)?.parsedError.cause !== 'log-no-cause') this.collector.clearFailure(key);
  }

  private readDebugLine(text: string, line: number): boolean {
    if (!text.includes('[')) return PLUGIN_LINE.test(text);
    const [, attemptedHost, host, port] = CONNECT_ATTEMPT.exec(text) ?? [];
    if (attemptedHost) this.lastAttemptedHost = sanitizeEndpoint({ host: attemptedHost }).host ?? '';
    if (host) this.bastions.set(this.lastAttemptedHost, sanitizeEndpoint({ host, port }));
    const parsedError = RETRY.test(text) && parseSshErrorMessage(text);
    if (parsedError)
      this.retryErrors.set((!parsedError.isAtBastion && parsedError.host) || this.lastAttemptedHost, parsedError);
    if (attemptedHost || parsedError) this.collector.markRunning('packer', line);
    return Boolean(attemptedHost || parsedError) || PLUGIN_LINE.test(text);
  }

  private readStep(name: string, build: Build, message: string, line: number): void {
    const host = /^Using ssh communicator to connect: (\S+)/i.exec(message)?.[1];
    const port = AUTHORIZED_PORT.exec(message)?.[1];
    if (host || port) Object.assign(build.attempt, copyWithoutSlices(sanitizeEndpoint({ host, port })), { line });
    else if (message.startsWith('Waiting for SSH to become')) {
      build.isWaitingForSsh = true;
      build.attempt.line = line;
    } else if (message.startsWith('Connected to SSH')) {
      build.isWaitingForSsh = false;
      this.collector.clearFailure(`packer ${name}`);
    } else this.readFailure(name, message, line);
  }

  private readFailure(name: string, message: string, line: number): boolean {
    const reportedError = FAILURE.test(message) ? parseSshErrorMessage(message) : parseLaunchError(message);
    if (!reportedError) return false;
    const build = this.builds.get(name);
    // Packer repeats a build's error when the build ends, and again in its summary.
    if (!build?.isWaitingForSsh && this.collector.getFailure(`packer ${name}`)) return true;
    const parsedError =
      (reportedError.cause === 'log-no-cause' && this.retryErrors.get(build?.attempt.host ?? '')) || reportedError;
    this.recordFailure(
      { ...build?.attempt, tool: 'packer', resource: name, line },
      addRecentHint(parsedError, build?.recentHint),
    );
    if (build) build.isWaitingForSsh = false;
    return true;
  }

  private recordFailure(attempt: LoggedAttempt, parsedError: ParsedLogError): void {
    const bastion = this.bastions.get(attempt.host ?? '');
    this.collector.recordFailure(`packer ${attempt.resource}`, { ...attempt, bastion, parsedError });
  }

  private recordUnfinishedWait(attempt: LoggedAttempt): void {
    this.recordFailure(attempt, this.retryErrors.get(attempt.host ?? '') ?? { cause: 'log-unfinished' });
  }

  finish(): void {
    for (const { attempt, isWaitingForSsh } of this.builds.values()) {
      if (isWaitingForSsh) this.recordUnfinishedWait(attempt);
      // Another build may have marked the run as finished while this build was still running.
      else if (attempt.host && !this.collector.isRunning('packer')) this.collector.markRunning('packer', attempt.line);
    }
  }
}
