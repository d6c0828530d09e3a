import type { LoggedAttempt, ParsedLogError, WaitingConnection } from '../../model/log.ts';
import {
  findProviderErrorCodes,
  isConnectionError,
  LOCAL_COMMAND_ERROR_TITLE,
  parseErrorListItem,
  type TerraformLogDiagnostic,
  TextDiagnosticParser,
} from './diagnostics.ts';
import {
  BoundedMap,
  copyWithoutSlices,
  type FailureCollector,
  type NestedOutput,
  type WrapperReader,
} from './failure-collector.ts';
import { addRecentHint, type RecentHint, updateRecentHint } from './hints.ts';
import {
  parseAnsibleError,
  parseLaunchError,
  parseSshErrorMessage,
  SSH_ARGUMENT_ERROR,
  sanitizeEndpoint,
} from './messages.ts';
import {
  parseProgressLine,
  parseTerraformJsonLine,
  type ResourceProgress,
  type TerraformJsonLine,
} from './terraform-lines.ts';

interface Connection {
  attempt: LoggedAttempt;
  /**
   * `host`, `bastion` and `proxy` select the endpoint that the next Host and User lines describe. `silent` is the file
   * provisioner, which prints no such lines.
   */
  state: 'silent' | 'host' | 'bastion' | 'proxy' | 'connected' | 'failed';
  recentHint?: RecentHint;
}

const DEBUG_LINE = /\d(?:Z|[+-]\d\d:?\d\d)? \[(TRACE|DEBUG|INFO|WARN|ERROR)\] /;
const RUN_IN_PROGRESS =
  /Initializing (?:the backend|provider plugins|modules)|Acquiring state lock|will perform the following|Do you (?:really )?want to (?:perform|destroy)/;
const RUN_SUCCEEDED =
  /(?:Apply|Destroy) complete!|No changes\. |Plan: \d+ to|Changes to Outputs:|has been successfully initialized|Success! The configuration/;
/** Progress of an apply. Only a completed apply marks it as finished; a later plan or init does not. */
const APPLY_PROGRESS = /^(?:Creat|Destr|Modif|Provisioning|Still (?!read|refresh))/;
const RETRY = /retryable error: /i;
/** Matches an OpenSSH error in the output of a command that Terraform ran. */
const OPENSSH_FAILURE =
  /ssh: (?:connect to|Could not)|Permission denied \(|Host key verification|_exchange_identification|Unable to negotiate with|UNREACHABLE!/;
const ANSIBLE_FAILURE = /UNREACHABLE!|FAILED! =>/;
/** The resources whose creation may open the path to a host. */
const NETWORK_RESOURCE =
  /(?:^|\.)aws_\w{0,60}(?:security_group|route|gateway|eip|network_|subnet|vpc|prefix_list)\w{0,60}\./;

/** Reads Terraform and OpenTofu output. Passes local-exec output, often from ssh or Ansible, to a nested scope. */
export class TerraformReader implements WrapperReader {
  private readonly connections = new BoundedMap<Connection>();
  /** The latest error for each host, from TF_LOG, whose lines do not name the resource. */
  private readonly retryErrors = new BoundedMap<{ parsedError: ParsedLogError; line: number }>();
  private readonly collector: FailureCollector;
  private readonly nested: NestedOutput;
  /** The addresses of the network resources that are being created or modified. */
  private readonly pendingChanges = new BoundedMap<true>();
  private diagnosticParser: TextDiagnosticParser | undefined;
  private hasSeenResources = false;
  private isInWarning = false;
  /** The last resource address in a bulleted error list. */
  private lastListedAddress: string | undefined;

  constructor(collector: FailureCollector, nested: NestedOutput) {
    this.collector = collector;
    this.nested = nested;
  }

  findPrefixIndex(text: string): number {
    return text.indexOf(' (local-exec):');
  }

  listWaitingConnections(): WaitingConnection[] {
    const hasPendingChanges = this.pendingChanges.keys().some((address) => !this.connections.has(address));
    // The path through an HTTP proxy is not modeled.
    return [...this.connections.values()]
      .filter(({ state }) => state === 'host' || state === 'bastion')
      .map(({ attempt }) => ({ ...attempt, hasPendingChanges }));
  }

  readLine(text: string, line: number): boolean {
    const json = parseTerraformJsonLine(text, line);
    const progress = json ? json.progress : parseProgressLine(text);
    if (progress) {
      if (this.diagnosticParser?.diagnostic.detail && !this.diagnosticParser.isBoxed) this.flushDiagnostic();
      this.readProgress(progress, line);
      return true;
    }
    if (json) {
      this.readJsonLine(json, line);
      return true;
    }
    const level = text.includes('[') && (DEBUG_LINE.exec(text)?.[1] ?? (RETRY.test(text) && 'WARN'));
    if (level && !/│|Error: /.test(text) && this.readDebugLine(level, text, line)) return true;
    return this.readDiagnosticLine(text, line) || this.readStatusLine(text, line);
  }

  private readJsonLine({ type, level, message, diagnostic }: TerraformJsonLine, line: number): void {
    if (!type) this.readDebugLine(level.toUpperCase(), message, line);
    else if (level !== 'error') this.readStatusLine(message, line, type === 'version');
    else if (diagnostic) this.recordDiagnostic(diagnostic);
    else this.collector.recordOtherError(line);
  }

  /** Returns true if `text` starts or continues a human-readable error or warning. */
  private readDiagnosticLine(text: string, line: number): boolean {
    const isConsumed = this.diagnosticParser?.addLine(text);
    if (this.diagnosticParser?.isComplete) this.flushDiagnostic();
    if (isConsumed) return true;
    // Consume warnings, because their text may contain error keywords.
    this.isInWarning = text.includes('│ Warning: ') || (this.isInWarning && /│(?! Error: )/.test(text));
    if (this.isInWarning) return true;
    const item = parseErrorListItem(text);
    if (item?.address) this.lastListedAddress = copyWithoutSlices(item.address);
    const nextParser = TextDiagnosticParser.tryStart(text, line);
    if (!nextParser) return false;
    this.flushDiagnostic();
    if (item) nextParser.diagnostic.address = this.lastListedAddress;
    this.diagnosticParser = nextParser;
    return true;
  }

  private readStatusLine(text: string, line: number, isStart: boolean = false): boolean {
    if (isStart || RUN_IN_PROGRESS.test(text)) this.collector.markRunning('terraform', line);
    else if (RUN_SUCCEEDED.test(text)) {
      this.collector.markFinished('terraform');
      if (text.includes('complete!')) {
        this.collector.markFinished('apply');
        this.collector.clearProviderErrors();
      }
    } else return false;
    return true;
  }

  /** Reads a TF_LOG line. Returns false if the line could also be another tool's. */
  private readDebugLine(level: string, text: string, line: number): boolean {
    const parsedError = RETRY.test(text) && parseSshErrorMessage(text);
    if (parsedError) this.retryErrors.set(parsedError.host ?? '', { parsedError, line });
    else if (!this.hasSeenResources && text.includes('opening new ssh session')) this.retryErrors.clear();
    // Successful runs also log errors, so these count only if no success message follows.
    else if (level === 'ERROR' || text.endsWith('errored, so skipping')) this.collector.markRunning('terraform', line);
    return (
      Boolean(parsedError) ||
      level === 'TRACE' ||
      /\dZ? \[\w+\] +(?:provider|connection error|vertex)/.test(text) ||
      /\.\d{3}(?:Z|[+-]\d{4}) \[/.test(text)
    );
  }

  private readProgress({ address, provisioner, text }: ResourceProgress, line: number): void {
    const { collector } = this;
    this.hasSeenResources = true;
    collector.markRunning(provisioner || APPLY_PROGRESS.test(text) ? 'apply' : 'terraform', line);
    if (!provisioner && NETWORK_RESOURCE.test(address)) {
      if (/^(?:Creating|Modifying)/.test(text)) this.pendingChanges.set(address, true);
      else if (!text.startsWith('Still')) this.pendingChanges.delete(address);
    }
    if (provisioner === 'local-exec') this.nested.readLine(address, text, line);
    else if (provisioner) this.readConnectionLine(address, text.trim(), line);
    else if (text.startsWith("Provisioning with '")) {
      this.nested.discard(address);
      const previousConnection = this.endConnection(address);
      const attempt: LoggedAttempt = { ...previousConnection?.attempt, tool: 'terraform', resource: address, line };
      if (text.includes("'file'")) this.connections.set(address, { attempt, state: 'silent' });
    } else if (text.startsWith('Creation complete') || text.startsWith('Destruction complete')) {
      // Destroying a tainted resource does not resolve the failure that tainted it.
      const isProvisioned = text.startsWith('Creation') || this.connections.get(address)?.state === 'connected';
      if (isProvisioned && collector.getFailure(address)?.recovery !== 'ignored') collector.clearFailure(address);
      this.nested.discard(address);
      this.endConnection(address);
    }
  }

  /**
   * Removes and returns the connection of `address` when Terraform proceeds to the next step. If it never connected,
   * records an ignored failure, which is the effect of `on_failure = continue`.
   */
  private endConnection(address: string): Connection | undefined {
    const connection = this.connections.get(address);
    this.connections.delete(address);
    if (connection && isConnecting(connection)) {
      this.collector.recordFailure(address, {
        ...this.buildPendingFailure(connection),
        recovery: 'ignored',
      });
    }
    return connection;
  }

  private readConnectionLine(address: string, text: string, line: number): void {
    if (text.startsWith('Connecting to remote host via SSH')) {
      this.connections.set(address, { attempt: { tool: 'terraform', resource: address, line }, state: 'host' });
      return;
    }
    const connection = this.connections.get(address);
    if (connection?.state === 'connected') connection.recentHint = updateRecentHint(connection.recentHint, text, line);
    if (!connection || !isConnecting(connection)) return;
    const { attempt, state } = connection;
    const isHost = text.startsWith('Host: ');
    if (state !== 'proxy' && (isHost || text.startsWith('User: '))) {
      const value = copyWithoutSlices(text.slice('Host: '.length));
      const endpoint = sanitizeEndpoint(isHost ? { host: value } : { user: value });
      Object.assign(state === 'bastion' ? (attempt.bastion ?? {}) : attempt, endpoint);
    } else if (text.startsWith('Using configured bastion')) {
      connection.state = 'bastion';
      attempt.bastion = {};
    } else if (text.startsWith('Using configured proxy')) connection.state = 'proxy';
    else if (text === 'Connected!') {
      connection.state = 'connected';
      this.retryErrors.delete(attempt.host ?? '');
    }
  }

  private flushDiagnostic(): void {
    if (this.diagnosticParser) this.recordDiagnostic(this.diagnosticParser.diagnostic);
    this.diagnosticParser = undefined;
  }

  private recordDiagnostic(diagnostic: TerraformLogDiagnostic): void {
    const { collector } = this;
    const { line, title, detail, address, declarationLocation } = diagnostic;
    const codes = findProviderErrorCodes(diagnostic);
    if (codes) {
      collector.recordProviderError({ line, codes });
      return;
    }
    const isLocalCommandError = LOCAL_COMMAND_ERROR_TITLE.test(title);
    if (isLocalCommandError && address && this.nested.reportFailures(address)) return;
    const parsedError = isLocalCommandError ? parseLocalCommandError(detail) : parseResourceError(diagnostic);
    const connection = address
      ? this.connections.get(address)
      : parsedError && parsedError.cause !== 'log-launch-failed'
        ? this.findConnection(parsedError)
        : undefined;
    if (connection) connection.state = 'failed';
    if (!parsedError) {
      collector.recordOtherError(line);
      return;
    }
    const attempt = isLocalCommandError ? undefined : connection?.attempt;
    const resource = address ?? attempt?.resource;
    const localTool = ANSIBLE_FAILURE.test(detail) ? 'ansible' : 'ssh';
    const tool = isLocalCommandError ? localTool : 'terraform';
    const key = resource ?? `terraform ${parsedError.host}`;
    collector.recordFailure(key, {
      ...attempt,
      tool,
      resource,
      line,
      parsedError: addRecentHint(parsedError, connection?.recentHint),
      declarationLocation,
    });
  }

  /** Finds the connection for an error that names no resource: the one to `host`, or else the only open one. */
  private findConnection({ host }: ParsedLogError): Connection | undefined {
    const openConnections = [...this.connections.values()].filter(({ state }) => state !== 'failed');
    const sameHostConnections = openConnections.filter(({ attempt }) => host !== undefined && attempt.host === host);
    return sameHostConnections[0] ?? (openConnections.length === 1 ? openConnections[0] : undefined);
  }

  /** Builds the failure for a connection that never completed, using its latest TF_LOG error if there is one. */
  private buildPendingFailure({ attempt }: Connection): LoggedAttempt & { parsedError: ParsedLogError } {
    const { host, bastion } = attempt;
    const onlyRetry =
      this.connections.size <= 1 && this.retryErrors.size === 1 ? [...this.retryErrors.values()][0] : undefined;
    const retry = this.retryErrors.get(bastion?.host ?? host ?? '') ?? onlyRetry;
    return { ...attempt, parsedError: { cause: 'log-unfinished' }, ...retry };
  }

  finish(): void {
    this.flushDiagnostic();
    for (const [address, connection] of this.connections) {
      if (isConnecting(connection) || connection.state === 'silent') {
        const failure = this.buildPendingFailure(connection);
        if (failure.parsedError.cause !== 'log-unfinished' || !this.collector.getFailure(address))
          this.collector.recordFailure(address, failure);
      }
    }
    if (this.hasSeenResources) return;
    for (const [host, retry] of this.retryErrors) {
      const key = `terraform ${host}`;
      if (!this.collector.hasFailure(({ parsedError }) => (parsedError.host ?? '') === host))
        this.collector.recordFailure(key, { tool: 'terraform', ...retry, recovery: 'retried' });
    }
  }
}

/** Parses the output that the error of a local command quotes. */
function parseLocalCommandError(detail: string): ParsedLogError | undefined {
  const isSshFailure = OPENSSH_FAILURE.test(detail) || SSH_ARGUMENT_ERROR.test(detail);
  if (ANSIBLE_FAILURE.test(detail)) return parseAnsibleError(detail.replace(/\\[rn]/g, ' '), isSshFailure);
  return isSshFailure ? parseSshErrorMessage(detail) : undefined;
}

function parseResourceError({ title, detail }: TerraformLogDiagnostic): ParsedLogError | undefined {
  if (!isConnectionError(title)) return parseLaunchError(title, detail);
  return parseSshErrorMessage(detail) ?? parseSshErrorMessage(title);
}

function isConnecting({ state }: Connection): boolean {
  return state === 'host' || state === 'bastion' || state === 'proxy';
}
