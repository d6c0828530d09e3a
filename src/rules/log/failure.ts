import ipaddr from 'ipaddr.js';
import type { RawFinding } from '../../engine/finding.ts';
import { defineRule } from '../../engine/rule.ts';
import type { LoggedFailure } from '../../model/log.ts';
import type { Symptom } from '../../model/report.ts';
import { formatSourceLocation } from '../../model/value-origin.ts';
import {
  formatEndpoint,
  getLogTargetId,
  type LoggedConnection,
  resolveLoggedConnection,
  TOOL_NAMES,
} from './connection.ts';
import { logFailureFindings } from './failure-findings.ts';
import { describePrivateAddress, findSpecificCause } from './hints.ts';

function listRemarks(failure: LoggedFailure, connection: LoggedConnection): string[] {
  const { parsedError, recovery, declarationLocation, isInPacker } = failure;
  const { bastion, user } = connection;
  const bastionName = bastion?.host ? `the bastion ${formatEndpoint(bastion)}` : 'the bastion';
  return [
    parsedError.isAtBastion && `The failure was at ${bastionName}; no connection to the target was attempted.`,
    !parsedError.isAtBastion && bastion && `The connection goes through ${bastionName}.`,
    describePrivateAddress(failure, connection),
    parsedError.hintLine && `Line ${parsedError.hintLine} shows the reason.`,
    recovery === 'ignored' && 'The provisioner never connected, but the run continued, as with on_failure = continue.',
    recovery === 'retried' && 'The error was retryable, and the log does not show the result of the retries.',
    isInPacker &&
      "Packer ran this playbook. Unless use_proxy is false, it connects to Packer's own proxy, not to the host.",
    user === 'git' &&
      "This is a Git remote, such as a module source: it needs a deploy key, not an instance's key pair.",
    declarationLocation &&
      `The ${parsedError.cause === 'log-launch-failed' ? 'resource' : 'provisioner'} is at ${formatSourceLocation(declarationLocation)}.`,
  ].filter((remark) => typeof remark === 'string');
}

function createFailureFindings(failure: LoggedFailure, file: string): RawFinding[] {
  const { tool, line, resource, parsedError, recovery } = failure;
  const connection = resolveLoggedConnection(failure);
  const { host, attemptedHost } = connection;
  const baseDetails = { resource, location: { file, line } };
  const isInconclusive = recovery === 'retried' || parsedError.cause === 'log-unfinished';
  const severity = recovery === 'ignored' ? 'warning' : isInconclusive ? 'undecided' : 'error';
  const cause = recovery === 'ignored' && parsedError.cause === 'log-unfinished' ? 'log-no-cause' : parsedError.cause;
  const connectionDescription = host
    ? `${TOOL_NAMES[tool]}'s connection to ${formatEndpoint(connection)}`
    : TOOL_NAMES[tool];
  const args = {
    targetId: getLogTargetId(failure),
    connectionDescription,
    phrase: parsedError.phrase,
    remarks: listRemarks(failure, connection),
    specificCause: findSpecificCause(failure),
  };
  const failureFinding = logFailureFindings.create(cause, args, { ...baseDetails, severity });
  // Packer's inventory has a placeholder name for its own proxy.
  if (!host || !attemptedHost || (failure.isInPacker && host === 'default')) return [failureFinding];
  const areBothIpAddresses = ipaddr.isValid(host) && ipaddr.isValid(attemptedHost);
  const details = { ...baseDetails, severity: areBothIpAddresses ? 'warning' : 'note' } as const;
  return [
    failureFinding,
    logFailureFindings.create('log-host-differs', { host, attemptedHost, areBothIpAddresses }, details),
  ];
}

/** Returns the symptom that a connection attempt with the same result as `failure` would have. */
export function getLogFailureSymptom({ parsedError }: LoggedFailure): Symptom | null {
  return logFailureFindings.definitions[parsedError.cause].symptom;
}

export const logFailureRule = defineRule({
  scope: 'log',
  findings: [logFailureFindings],
  evaluate: ({ failures, file }) =>
    failures.flatMap((failure) =>
      createFailureFindings(failure, file).map((rawFinding) => ({ ...rawFinding, target: getLogTargetId(failure) })),
    ),
});
