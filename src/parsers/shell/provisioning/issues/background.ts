import type { ScriptIssue } from '../../../../model/scripts.ts';
import type { ShellCommand } from '../../index.ts';
import { isDefinitelyReached, type ScriptRun } from '../runs.ts';

/** A script that uses these commands manages its background jobs, or expects them to be short. */
const JOB_CONTROL_COMMAND = /^(wait|kill|pkill|trap)$/;
/**
 * Commands that only show progress, delay the job's main command, or delegate to a process that outlives the terminal.
 */
const IGNORED_BACKGROUND_COMMAND =
  /^(sleep|cd|echo|tee|tail|journalctl|reboot|shutdown|systemctl|service|systemd-run|screen|tmux|docker)$/;

function isSighupIgnored({ wrappers }: ShellCommand): boolean {
  return wrappers.some(({ name }) => name === 'nohup' || name === 'setsid');
}

function isJobControlCommand({ name = '', args }: ShellCommand): boolean {
  const enablesJobControl = name === 'set' && args[0]?.partialValue.includes('m') === true;
  return JOB_CONTROL_COMMAND.test(name) || enablesJobControl;
}

function isBackgroundJob(command: ShellCommand): boolean {
  const { name, isBackground, nestedScript, isInSubstitution } = command;
  return (
    isBackground &&
    isDefinitelyReached(command) &&
    !nestedScript &&
    !isInSubstitution &&
    name !== undefined &&
    !IGNORED_BACKGROUND_COMMAND.test(name)
  );
}

/** Finds a background job that a top-level provisioner script leaves running when its terminal closes. */
export function findTerminatedBackgroundJob({ script: { commands, statementCount }, call }: ScriptRun): ScriptIssue[] {
  if (call || commands.some(isJobControlCommand)) return [];
  const job = commands.findLast(isBackgroundJob);
  if (!job?.name || (isSighupIgnored(job) && job.statementIndex < statementCount - 1)) return [];
  const { name: program, location } = job;
  return [
    { code: 'script-background-job-ends', program, ignoresHangUp: isSighupIgnored(job), location, isFatal: false },
  ];
}
