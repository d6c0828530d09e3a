import type { BootIssue, CloudInitProblem, CloudInitProgress, CloudInitStage } from '../../../model/console.ts';
import { maskConsoleExcerpt } from '../../../model/secrets/excerpt.ts';
import { findCloudInitFailure } from '../../../parsers/cloud-init/logs.ts';
import type { ConsoleMessage } from './lines.ts';

/** Logger lines can lag the kernel's by several seconds. A larger drop in uptime indicates a reboot. */
const CLOCK_TOLERANCE_MS = 60_000;
/** Limits the mount points in a finding, to keep its message readable. */
const MAX_MOUNTS = 4;

const BOOT_BOUNDARY = /^(?:Linux version \d|Booting Linux on |reboot: (?:Restarting system|Power down|System halted))/;
const CLOUD_INIT =
  /^Cloud-init v\. ([\w.~+-]{1,60}) (?:running '(init-local|init|modules:config|modules:final)'|finished) at /;
const PROBLEMS: [CloudInitProblem, RegExp][] = [
  ['invalid-yaml', /Failed loading yaml blob/],
  ['invalid-schema', /failed schema validation|Invalid cloud-config provided/],
  ['user-script-failed', /Failed to run module scripts[-_]user/],
  ['no-metadata', /IMDS's HTTP endpoint is probably disabled|Giving up on md from|Used fallback datasource/],
];

// systemd identifies a unit by description, name or "name - description", and elides the middle of long lines.
const SSHD =
  /(?:^| )sshd?\.s(?:ervice|ocket)\b|Secure Shell server(?: socket)?\.$|OpenSSH (?:server daemon|Daemon|Server Socket)\.$/;
const UNIT_FAILED = /^(?:Failed to (?:start|listen on)|Dependency failed for|Timed out starting) /;
const MOUNT_FAILED =
  /^(?:Failed to mount|Timed out mounting|Dependency failed for) (?:\S+ - |\S*(?:…|\.\.\.)\S* (?:- )?)?(\/\S*)\.$/;
const DEVICE_MISSING = /^Timed out waiting for device (?:\S+ - )?(\S+)\.$/;
const LOCAL_FS_FAILED = /^Dependency failed for .*(?:local-fs\.target|Local File Systems)/;
const EMERGENCY =
  /^(?:You are in emergency mode|Welcome to emergency mode|Entering emergency mode|Reached target .*(?:emergency\.target|Emergency Mode))|Dropping to a shell!$/;
const BOOT_CONTINUED = /^Reached target .*(?:multi-user\.target|Multi-User System)|^Stopped target .*Emergency Mode/;
const SWITCHED_ROOT = /^(?:Starting .*Switch Root|Switching root)/;
const PANIC = /^Kernel panic - not syncing: /;
// Excludes "Memory cgroup out of memory": a container that reaches its own limit does not exhaust the host's memory.
const OOM_KILL = /^Out of memory(?: \(oom_kill_allocating_task\))?: Kill(?:ed)? process \d+ \((.{1,16}?)\)(?= |$)/;

/** Returns the `messages` that belong to the most recent boot. */
export function selectLastBoot(messages: ConsoleMessage[]): ConsoleMessage[] {
  let start = 0;
  let previousUptimeMs = 0;
  let hasCloudInitStarted = false;
  messages.forEach(({ text, isFromLogger, uptimeMs }, index) => {
    const isCloudInitStart = CLOUD_INIT.exec(text)?.[2] === 'init-local';
    // With `quiet`, the kernel prints no banner, so only the uptime and cloud-init distinguish boots.
    const isUptimeReset =
      uptimeMs !== undefined && uptimeMs < Math.min(previousUptimeMs - CLOCK_TOLERANCE_MS, previousUptimeMs / 2);
    if ((!isFromLogger && BOOT_BOUNDARY.test(text)) || isUptimeReset || (isCloudInitStart && hasCloudInitStarted)) {
      start = index;
      hasCloudInitStarted = false;
    }
    hasCloudInitStarted ||= isCloudInitStart;
    previousUptimeMs = uptimeMs ?? (start === index ? 0 : previousUptimeMs);
  });
  return messages.slice(start);
}

function isSshdStartMessage({ text }: ConsoleMessage): boolean {
  return text.startsWith('Started ') && SSHD.test(text);
}

function sliceAfterRecovery(
  messages: ConsoleMessage[],
  isRecovery: (message: ConsoleMessage) => boolean,
): ConsoleMessage[] {
  return messages.slice(messages.findLastIndex(isRecovery) + 1);
}

function detectEmergencyMode(bootMessages: ConsoleMessage[]): BootIssue | undefined {
  const isRecovery = (message: ConsoleMessage): boolean =>
    isSshdStartMessage(message) || BOOT_CONTINUED.test(message.text) || SWITCHED_ROOT.test(message.text);
  const messages = sliceAfterRecovery(bootMessages, isRecovery);
  const emergencyLine = messages.map(({ text }) => EMERGENCY.exec(text)?.[0]).find(Boolean);
  if (!emergencyLine) return undefined;
  const end = messages.findIndex(({ text }) => LOCAL_FS_FAILED.test(text));
  // A nofail mount logs the same failure harmlessly. The cause is the failure chain that ends at local-fs.target.
  const precedingLines = messages.slice(0, Math.max(end, 0)).map(({ text }) => text);
  const start = precedingLines.findLastIndex((text) => /^(?:Failed to|Timed out) /.test(text));
  const chain = precedingLines.slice(Math.max(start, 0));
  const failures = chain.filter((text) => MOUNT_FAILED.test(text)).slice(0, MAX_MOUNTS);
  const device = DEVICE_MISSING.exec(chain[0] ?? '')?.[1];
  return {
    kind: 'emergency-mode',
    line: maskConsoleExcerpt(failures[0] ?? emergencyLine),
    isFromFstab: end >= 0,
    mounts: failures.map((text) => maskConsoleExcerpt(MOUNT_FAILED.exec(text)?.[1] ?? '')),
    ...(device && !/…|\.\.\./.test(device) && { device: maskConsoleExcerpt(device) }),
  };
}

function detectKernelPanic(bootMessages: ConsoleMessage[]): BootIssue | undefined {
  const message = bootMessages.find(({ text }) => PANIC.test(text));
  return message && { kind: 'kernel-panic', line: maskConsoleExcerpt(message.text) };
}

function detectOutOfMemory(bootMessages: ConsoleMessage[]): BootIssue | undefined {
  const kills = bootMessages.filter(({ text }) => OOM_KILL.test(text));
  const lastKill = kills.at(-1);
  const [line, process] = OOM_KILL.exec(lastKill?.text ?? '') ?? [];
  if (!line || !process) return undefined;
  return {
    kind: 'out-of-memory',
    line: maskConsoleExcerpt(line),
    process: maskConsoleExcerpt(process),
    killCount: kills.length,
    uptimeMs: lastKill?.uptimeMs,
  };
}

function detectSshdFailure(bootMessages: ConsoleMessage[]): BootIssue | undefined {
  const messages = sliceAfterRecovery(bootMessages, isSshdStartMessage);
  // The hint after a failure has the full unit name, even when the failure line is truncated.
  const isSshdHint = (nextMessage: ConsoleMessage | undefined): boolean =>
    /^See 'systemctl status sshd?\.s\w+'/.test(nextMessage?.text ?? '');
  const failure = messages.findLast(
    ({ text }, index) => UNIT_FAILED.test(text) && (SSHD.test(text) || isSshdHint(messages[index + 1])),
  );
  return failure && { kind: 'sshd-failed', line: maskConsoleExcerpt(failure.text) };
}

/** Detects the boot issues in `bootMessages`, most severe first. */
export function detectBootIssues(bootMessages: ConsoleMessage[]): BootIssue[] {
  const systemMessages = bootMessages.filter(({ isFromLogger }) => !isFromLogger);
  return [detectKernelPanic, detectEmergencyMode, detectSshdFailure, detectOutOfMemory].flatMap(
    (detectIssue) => detectIssue(systemMessages) ?? [],
  );
}

export function parseCloudInitProgress(bootMessages: ConsoleMessage[]): CloudInitProgress | null {
  const lines = bootMessages.map(({ text }) => CLOUD_INIT.exec(text)).filter((match) => match !== null);
  const problems = PROBLEMS.filter(([, pattern]) => bootMessages.some(({ text }) => pattern.test(text))).map(
    ([name]) => name,
  );
  const lastMatch = lines.at(-1);
  const failure = findCloudInitFailure(bootMessages.filter(({ status }) => !status).map(({ text }) => text));
  if (!lastMatch && !failure && problems.length === 0) return null;
  return {
    version: lastMatch?.[1],
    stage: lines.findLast(([, , stage]) => stage)?.[2] as CloudInitStage | undefined,
    isFinished: lastMatch !== undefined && lastMatch[2] === undefined,
    problems,
    ...(failure && { failure }),
  };
}
