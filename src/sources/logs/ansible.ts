import { BoundedMap, type FailureCollector, type LogReader } from './failure-collector.ts';
import { parseAnsibleError, sanitizeEndpoint } from './messages.ts';

/** Includes `*`, because CI systems mask a secret name as `***`. */
const HOST_NAME = String.raw`[\w.:@*-]{1,255}`;
const EXACT_HOST_NAME = new RegExp(`^${HOST_NAME}$`);
const TASK_RESULT = new RegExp(
  String.raw`\b(fatal|failed|ok|changed): \[(${HOST_NAME})(?: -> (${HOST_NAME})[^\]]{0,300})?\]`,
);
const AD_HOC_RESULT = / \| (UNREACHABLE!|FAILED!?|SUCCESS|CHANGED)(?=[ :]|$)/;
const RECAP = / : ok=\d+ +changed=\d+ +unreachable=(\d+) +failed=(\d+)/;
const VERBOSE_LINE = new RegExp(
  `<(${HOST_NAME})> (?:ESTABLISH \\w+ (?:SSH )?CONNECTION FOR USER: (\\S+)|SSH: |\\(\\d+, b?['"])`,
);
const HEADING = /PLAY (?:\[|RECAP)|TASK \[|\[ERROR\]: Task failed/;
const SSH_FAILURE =
  /UNREACHABLE!|"unreachable": true|Failed to connect to the host via (?:ssh|scp|sftp)|can be reached over ssh/;
/** With -vvvv, a result contains all of ssh's debug output. The error comes last, so only the end is kept. */
const MAX_RESULT_LENGTH = 16_384;

interface TaskOutcome {
  name: string;
  hasFailed: boolean;
  /** True for an ad hoc `ansible` command, which prints no recap. */
  isAdHoc?: true;
}

interface FailedResult extends TaskOutcome {
  line: number;
  text: string;
  isSshFailure: boolean;
}

export class AnsibleReader implements LogReader {
  private readonly usersByHost = new BoundedMap<string>();
  private readonly collector: FailureCollector;
  /** A failed result that spans several lines of JSON or YAML and has not ended yet. */
  private pendingResult: FailedResult | undefined;
  private lastFailureKey = '';
  private hasReportedFailure = false;

  constructor(collector: FailureCollector) {
    this.collector = collector;
  }

  readLine(text: string, line: number): boolean {
    const { collector } = this;
    const outcome = parseTaskOutcome(text);
    const recap = text.includes('unreachable=') && RECAP.exec(text);
    const isHeading = HEADING.test(text);
    const isIgnored = text.endsWith('...ignoring');
    if (outcome || recap || isHeading || isIgnored || text === '') this.finish();

    if (outcome?.hasFailed) {
      if (!outcome.isAdHoc) collector.markRunning('ansible', line);
      this.pendingResult = { ...outcome, line, text, isSshFailure: SSH_FAILURE.test(text) };
      if (text.endsWith('}')) this.finish();
    } else if (outcome) collector.clearFailure(`ansible ${outcome.name}`);
    else if (isIgnored) collector.clearFailure(this.lastFailureKey);
    else if (isHeading) {
      this.hasReportedFailure &&= collector.isRunning('ansible');
      collector.markRunning('ansible', line);
    } else if (recap) {
      collector.markFinished('ansible');
      const host = text.slice(0, recap.index).trimEnd().split(' ').at(-1);
      if (collector.getFailure(`ansible ${host}`)) return true;
      if (recap[2] !== '0' || (recap[1] !== '0' && !this.hasReportedFailure)) collector.recordOtherError(line);
    } else if (this.pendingResult) {
      this.pendingResult.text = `${this.pendingResult.text}\n${text}`.slice(-MAX_RESULT_LENGTH);
      this.pendingResult.isSshFailure ||= SSH_FAILURE.test(text);
      if (/(?:^|\S )\}$/.test(text)) this.finish();
    } else {
      // Inside a play, consume every line, because the recap reports whether anything failed.
      return this.readVerboseLine(text) || collector.isRunning('ansible');
    }
    return true;
  }

  private readVerboseLine(text: string): boolean {
    const match = text.includes('<') && VERBOSE_LINE.exec(text);
    if (!match) return false;
    const [, host = '', name] = match;
    const { user } = sanitizeEndpoint({ user: name });
    if (user && user !== 'None') this.usersByHost.set(host, user);
    return true;
  }

  finish(): void {
    if (!this.pendingResult) return;
    const { name, line, text, isSshFailure, isAdHoc } = this.pendingResult;
    this.pendingResult = undefined;
    this.lastFailureKey = '';
    const lines = text.split(/\\r\\n|\\n|\n/).filter((resultLine) => !/debug\d: /.test(resultLine));
    // A task that fails on the control node says nothing about a host.
    const isLocalFailure = name === 'localhost' && !isSshFailure;
    const parsedError = !isLocalFailure && parseAnsibleError(lines.join(' ').replaceAll('\\"', '"'), isSshFailure);
    if (!parsedError) {
      if (isSshFailure || isAdHoc) this.collector.recordOtherError(line);
      return;
    }
    const user = this.usersByHost.get(parsedError.host ?? name);
    this.hasReportedFailure = true;
    this.lastFailureKey = `ansible ${name}`;
    const endpoint = { ...sanitizeEndpoint({ host: name }), ...(user && { user }) };
    this.collector.recordFailure(this.lastFailureKey, {
      tool: 'ansible',
      line,
      resource: name,
      ...endpoint,
      parsedError,
    });
  }
}

/** Parses the result line of a task. The outcome of a delegated task is attributed to the host that ran it. */
function parseTaskOutcome(text: string): TaskOutcome | undefined {
  const taskMatch = text.includes('[') && TASK_RESULT.exec(text);
  if (taskMatch) {
    const [, status, host = '', delegate] = taskMatch;
    return { name: delegate ?? host, hasFailed: status === 'fatal' || status === 'failed' };
  }
  const adHocMatch = text.includes('|') && AD_HOC_RESULT.exec(text);
  const name = adHocMatch && text.slice(text.lastIndexOf(' ', adHocMatch.index - 1) + 1, adHocMatch.index);
  return name && EXACT_HOST_NAME.test(name)
    ? { name, hasFailed: /^[UF]/.test(adHocMatch[1] ?? ''), isAdHoc: true }
    : undefined;
}
