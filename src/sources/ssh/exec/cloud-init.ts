import type { CloudInitRun } from '../../../model/cloud-init.ts';
import {
  findCloudInitFailure,
  parseCloudInitError,
  parseRunningModule,
  sanitizeCloudInitMessage,
} from '../../../parsers/cloud-init/logs.ts';
import { parseJsonObject } from '../../../util/document.ts';
import { parseScriptValues } from '../remote-command.ts';

/** Enough to include a failed script's last output, which is followed by the host keys that cloud-init prints. */
const OUTPUT_TAIL_LINES = 150;
/** A module's start is followed by a few lines for each command that it runs. */
const LOG_TAIL_BYTES = 64 * 1024;

/**
 * Defines the POSIX sh function `cloud_init`. It reads the status files directly, because `cloud-init status` takes a
 * second to start. `cloud_init patiently` also runs that command, with sudo if needed, when no status file exists yet.
 */
export const CLOUD_INIT_FUNCTION = String.raw`cloud_init() {
  run=/run/cloud-init
  prefix_lines() { awk -v key="$1" '{ print "sshwhy:ci-" key " " $0 }'; }
  query_status() {
    output=$("$@" cloud-init status --format json 2>&1); code=$?
    case $output in *'unrecognized arguments'*) output=$("$@" cloud-init status --long 2>&1); code=$? ;; esac
  }
  if [ -r $run/status.json ]; then
    # result.json is written last, so checking it first guarantees that status.json is complete.
    if [ -e $run/result.json ]; then echo finished | prefix_lines mark
    elif systemctl is-failed -q cloud-final.service cloud-init-main.service && [ ! -e $run/result.json ]; then echo killed | prefix_lines mark
    fi
    output=$(cat $run/status.json)
  elif ! command -v cloud-init >/dev/null; then echo not-installed | prefix_lines mark; return
  elif [ -e $run/disabled ] || [ -e /etc/cloud/cloud-init.disabled ]; then echo disabled | prefix_lines mark; return
  elif [ -d $run ] || [ -n "$1" ]; then
    query_status env
    case $1$output in patiently*'Permission denied'*) query_status sudo -n ;; esac
    echo $code | prefix_lines exit
  else return
  fi
  printf '%s\n' "$output" | prefix_lines status
  tail -c ${LOG_TAIL_BYTES} /var/log/cloud-init.log | grep -E ': (start|finish): [a-z-]+/config-' | tail -n 1 | prefix_lines log
  tail -n ${OUTPUT_TAIL_LINES} /var/log/cloud-init-output.log | cut -c 1-400 | prefix_lines output
} 2>/dev/null`;

const STAGES = ['init-local', 'init', 'modules-init', 'modules-config', 'modules-final'];
/**
 * The exit code for recoverable errors since 23.4, except on Ubuntu 20.04 and 22.04, which return 0. A running
 * cloud-init also returns 0 or 2, so the status text takes precedence.
 */
const DEGRADED_EXIT_CODE = '2';

type JsonObject = Record<string, unknown>;

interface ParsedStatus {
  /** The status as `cloud-init status` prints it. */
  statusText: string;
  stage?: string;
  errors: string[];
  /** Recoverable errors, each with its level. */
  warnings: [level: string, text: string][];
}

/** Coerces `value` to an object, since the host's output is untrusted. */
function toObject(value: unknown): JsonObject {
  return typeof value === 'object' && value !== null ? (value as JsonObject) : {};
}

function toStrings(value: unknown): string[] {
  return Array.isArray(value) ? value.filter((item) => typeof item === 'string') : [];
}

function collectErrors(sections: JsonObject[]): Pick<ParsedStatus, 'errors' | 'warnings'> {
  const levels = sections.flatMap((section) => Object.entries(toObject(section.recoverable_errors)));
  return {
    errors: sections.flatMap((section) => toStrings(section.errors)),
    warnings: levels.flatMap(([level, texts]) => toStrings(texts).map((text): [string, string] => [level, text])),
  };
}

function parseJson(text: string): JsonObject {
  // cloud-init may print warnings to stderr before the JSON.
  return parseJsonObject(/^\{.*\}/ms.exec(text)?.[0] ?? '') ?? {};
}

/** Parses status.json, or the output of `status --format json` (22.4 and later) or `status --long`. */
function parseStatus(text: string, isFinished: boolean): ParsedStatus | undefined {
  const json = parseJson(text);
  if (json.v1) {
    const v1 = toObject(json.v1);
    const stages = STAGES.map((name) => toObject(v1[name]));
    const failedStage = STAGES.find((name) => toStrings(toObject(v1[name]).errors).length > 0);
    const stage = failedStage ?? STAGES.find((name) => name === v1.stage);
    return {
      statusText: failedStage ? 'error' : isFinished && !stage ? 'done' : 'running',
      stage,
      ...collectErrors(stages),
    };
  }
  if (typeof json.status === 'string') {
    const statusText = typeof json.extended_status === 'string' ? json.extended_status : json.status;
    return { statusText, stage: STAGES.find((name) => name === json.stage), ...collectErrors([json]) };
  }
  const statusText = (/^extended_status: (.+)/m.exec(text) ?? /^status: (.+)/m.exec(text))?.[1]?.trim();
  return statusText ? { statusText, errors: text.match(/\('[\w-]+', .*/g) ?? [], warnings: [] } : undefined;
}

function buildFailedRun({ stage, errors: [firstError] }: ParsedStatus, output: string[]): CloudInitRun {
  const errorDetails = firstError === undefined ? {} : parseCloudInitError(firstError);
  const currentBootOutput = output.slice(
    output.findLastIndex((line) => /^Cloud-init v\. \S+ running 'init-local'/.test(line)) + 1,
  );
  return {
    state: 'failed',
    stage,
    ...errorDetails,
    ...findCloudInitFailure(currentBootOutput, errorDetails.module),
    ...(errorDetails.script && { script: errorDetails.script }),
  };
}

function buildDegradedRun({ warnings }: ParsedStatus): CloudInitRun {
  const nonDeprecation = warnings.find(([level]) => level !== 'DEPRECATED');
  const [, text] = nonDeprecation ?? warnings[0] ?? [];
  return {
    state: 'degraded',
    line: text && sanitizeCloudInitMessage(text),
    ...(text && !nonDeprecation && { onlyDeprecations: true }),
  };
}

/**
 * Parses the output of `cloud_init`; returns `undefined` if the state is unknown. `maskText` is applied to log lines
 * that may be quoted.
 */
export function parseCloudInitOutput(
  stdout: string,
  maskText: (text: string) => string = String,
): CloudInitRun | undefined {
  const [marker] = parseScriptValues(stdout, 'ci-mark');
  if (marker === 'disabled' || marker === 'not-installed') return { state: marker };
  const status = parseStatus(parseScriptValues(stdout, 'ci-status').join('\n'), marker === 'finished');
  if (!status) return undefined;
  const { statusText, stage, warnings } = status;
  const module = parseRunningModule(parseScriptValues(stdout, 'ci-log')[0]);
  if (statusText.startsWith('error'))
    return buildFailedRun(status, parseScriptValues(stdout, 'ci-output').map(maskText));
  if (marker === 'killed') return { state: 'failed', stage, module, line: 'its service ended before it had finished' };
  if (statusText.endsWith('disabled')) return { state: 'disabled' };
  if (statusText.endsWith('running')) return { state: 'running', stage, module };
  if (/not (run|started)$/.test(statusText)) return { state: 'not-started' };
  if (!statusText.endsWith('done')) return undefined;
  const hasWarnings =
    warnings.length > 0 ||
    statusText.startsWith('degraded') ||
    parseScriptValues(stdout, 'ci-exit')[0] === DEGRADED_EXIT_CODE;
  return hasWarnings ? buildDegradedRun(status) : { state: 'done' };
}
