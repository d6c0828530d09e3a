import type { SourceLocation } from '../../../../model/network.ts';
import type { LocalSshDetail, LocalSshIssue, SshDestination } from '../../../../model/scripts.ts';
import {
  determinesExitStatus,
  findHeredoc,
  loadShellParser,
  parseShell,
  SHELLS,
  type ShellCommand,
  type ShellScript,
} from '../../index.ts';
import { createLineFinder } from '../../source.ts';
import type { LocalStep } from '../steps.ts';
import { type LocalSshArguments, parseLocalSshArguments } from './arguments.ts';
import {
  findFixedSleep,
  findLostFailure,
  findSideEffect,
  hasResultCheck,
  isHostQuery,
  isReadinessWait,
  isSshBasedCommand,
} from './patterns.ts';
import { type LocalProgram, type LocalScript, parseLocalProgram } from './program.ts';

type Runner = LocalSshIssue['runner'];
type LocatedIssue = LocalSshDetail & { location: SourceLocation };

/** Bounds the cost: each command is compared with the rest of its script, and more would only repeat the findings. */
const MAX_CHECKED_COMMANDS = 50;

interface LocalCommand extends LocalScript {
  command: ShellCommand;
  /** The command that runs the script, when that is a file. */
  caller?: LocalCommand;
}

/** Tracks how the provisioners of one resource have waited for the host so far. */
interface Readiness {
  isEstablished: boolean;
  fixedSleep?: LocatedIssue;
}

function listLocalCommands({ script, findCalledScript }: LocalProgram): LocalCommand[] {
  return script.commands.flatMap((command, index) => {
    const caller = { command, script };
    const calledScript = index < MAX_CHECKED_COMMANDS ? findCalledScript(command) : undefined;
    return [
      caller,
      ...(calledScript?.script.commands.map((innerCommand) => ({ command: innerCommand, ...calledScript, caller })) ??
        []),
    ];
  });
}

function parseRemoteScript(
  { source, redirects }: ShellCommand,
  { remoteCommand }: LocalSshArguments,
): ShellScript | undefined {
  const readsStdin = remoteCommand.every(({ partialValue }) =>
    partialValue.split(' ').every((word) => SHELLS.has(word) || /^(sudo|-s)$/.test(word)),
  );
  const input = findHeredoc(redirects);
  const words = readsStdin && input ? [input] : remoteCommand;
  if (!words[0]) return undefined;
  const firstLine = createLineFinder(source.text)(words[0].start);
  return parseShell({
    text: words.map(({ partialValue }) => partialValue).join(' '),
    locateLine: (line) => source.locateLine(firstLine + line - 1),
  });
}

function findRemoteIssues(script: ShellScript, runner: Runner): LocatedIssue[] {
  const locatedIssues: LocatedIssue[] = [];
  const commands = script.commands.filter(({ name, nestedScript }) => name !== 'set' && !nestedScript);
  const hasReadinessWait = commands.some(isReadinessWait);
  const [firstCommand, secondCommand] = commands;
  const duration = firstCommand && findFixedSleep(firstCommand);
  if (
    firstCommand &&
    duration &&
    secondCommand &&
    !hasReadinessWait &&
    !/^(reboot|shutdown|poweroff)$/.test(secondCommand.name ?? '')
  ) {
    locatedIssues.push({ code: 'local-ssh-sleep', duration, side: 'remote', location: firstCommand.location });
  }
  if (runner !== 'external') return locatedIssues;
  const canLoseFailure = !hasReadinessWait && !hasResultCheck(script);
  for (const command of commands.slice(0, MAX_CHECKED_COMMANDS)) {
    const { location } = command;
    const lostFailure = canLoseFailure && isHostQuery(command) && findLostFailure(command, script);
    if (lostFailure) locatedIssues.push({ ...lostFailure, location });
    const action = findSideEffect(command);
    if (action) locatedIssues.push({ code: 'external-side-effect', action, location });
  }
  return locatedIssues;
}

function isFatalToProgram({ command, script, caller }: LocalCommand): boolean {
  return determinesExitStatus(script, command) && (!caller || isFatalToProgram(caller));
}

function findSshIssues(
  step: LocalCommand,
  ssh: LocalSshArguments,
  runner: Runner,
  isRequired: boolean,
): LocatedIssue[] {
  const { command, script, caller, encodingIssue } = step;
  const { location } = command;
  const locatedIssues: LocatedIssue[] = [];
  if (encodingIssue)
    locatedIssues.push({
      code: 'local-ssh-script-encoding',
      form: encodingIssue.construct,
      consequence: encodingIssue.consequence,
      location: encodingIssue.location,
    });
  if (ssh.badFlag)
    locatedIssues.push({
      ...ssh.badFlag,
      isFatal: ssh.badFlag.isFatal && isRequired && isFatalToProgram(step),
      location,
    });
  // The caller may pass `-e` or `pipefail` to the shell, even if the script does not set them.
  const isStrict = caller?.command.args.some(({ partialValue }) => /^-[a-z]*e[a-z]*$|^pipefail$/.test(partialValue));
  const lostFailure = !isStrict && !hasResultCheck(script) && findLostFailure(command, script);
  if (lostFailure) locatedIssues.push({ ...lostFailure, location });
  const remote = parseRemoteScript(command, ssh);
  const remoteIssues = remote ? findRemoteIssues(remote, runner) : [];
  return [
    ...locatedIssues,
    ...remoteIssues.filter(({ code }) => code !== 'external-side-effect' || !command.isInBranch),
  ];
}

function buildDestination({ flagValues, destination }: LocalSshArguments, { formatWord }: LocalStep): SshDestination {
  const formatValue = (partialValue: string | undefined): string | undefined =>
    partialValue && formatWord(partialValue.trim());
  const user = flagValues.has('l') && !destination?.partialValue.includes('@') ? `${flagValues.get('l')}@` : '';
  return {
    target: formatValue(destination && user + destination.partialValue),
    identity: formatValue(flagValues.get('i')),
    port: formatValue(flagValues.get('p')),
    jump: formatValue(flagValues.get('J')),
  };
}

function findProgramIssues(localStep: LocalStep, readiness: Readiness): LocalSshIssue[] {
  const { resource, runner, isRequired } = localStep;
  const program = parseLocalProgram(localStep);
  const issues = new Map<string, LocalSshIssue>();
  let checkedCount = 0;
  for (const step of listLocalCommands(program)) {
    const { command } = step;
    const duration = findFixedSleep(command);
    if (duration)
      readiness.fixedSleep ??= { code: 'local-ssh-sleep', duration, side: 'local', location: command.location };
    if (!command.nestedScript) readiness.isEstablished ||= isReadinessWait(command);
    const isSsh = command.name === 'ssh';
    if (!(isSsh || isSshBasedCommand(command)) || checkedCount++ >= MAX_CHECKED_COMMANDS) continue;
    const ssh = parseLocalSshArguments(isSsh ? command.args : []);
    const locatedIssues = isSsh ? findSshIssues(step, ssh, runner, isRequired) : [];
    if (readiness.fixedSleep && !readiness.isEstablished) locatedIssues.unshift(readiness.fixedSleep);
    // A sleep after the first connection is not a wait for SSH.
    readiness.isEstablished = true;
    const commonFields = { resource, runner, destination: buildDestination(ssh, localStep) };
    for (const issue of locatedIssues) {
      const key = issue.code === 'local-ssh-bad-flag' ? `${issue.flag} ${issue.isFatal}` : issue.code;
      if (!issues.has(key)) issues.set(key, { ...issue, ...commonFields });
    }
  }
  return [...issues.values()];
}

function findResourceIssues(steps: LocalStep[]): LocalSshIssue[] {
  const readiness: Readiness = { isEstablished: false };
  return steps.flatMap((step) => {
    readiness.isEstablished ||= step.followsRemoteStep;
    // At destroy time, the host has already booted.
    return findProgramIssues(step, step.when === 'destroy' ? { isEstablished: true } : readiness);
  });
}

/** Finds the issues of each `ssh` command in `stepsByResource`, which has one ordered list of steps per resource. */
export async function findLocalSshIssues(stepsByResource: LocalStep[][]): Promise<LocalSshIssue[]> {
  await loadShellParser();
  // The instances of one resource block have the same issues, so each is reported once.
  const seenKeys = new Set<string>();
  return stepsByResource.flatMap(findResourceIssues).filter((issue) => {
    const key = JSON.stringify([issue.code, issue.location, 'flag' in issue && [issue.flag, issue.isFatal]]);
    return !seenKeys.has(key) && seenKeys.add(key);
  });
}
