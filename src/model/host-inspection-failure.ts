export const SEND_COMMAND_ACTION = 'ssm:SendCommand';
export const GET_INVOCATION_ACTION = 'ssm:GetCommandInvocation';
export const RUN_SHELL_DOCUMENT = 'AWS-RunShellScript';

/** Why `--inspect-host` has no result. */
export interface InspectionFailure {
  kind: 'windows' | 'not-running' | 'agent-offline' | 'denied' | 'timeout' | 'failed';
  /** A clause that completes "because …". It may quote the host. */
  detail: string;
  /** The Run Command ID, if the command was sent and its output may still be read. */
  commandId?: string;
}

/** The time that an inspection adds to the default timeout: delivery, the script and polling. */
export const INSPECTION_TIMEOUT_MS = 30_000;
const MAX_INSPECTION_FRACTION = 0.6;

/** Returns the part of `timeoutMs` for the work before the inspection, since an unanswered probe uses all its time. */
export function getPreInspectionTimeoutMs(timeoutMs: number): number {
  return Math.ceil(timeoutMs - Math.min(INSPECTION_TIMEOUT_MS, timeoutMs * MAX_INSPECTION_FRACTION));
}
