import { posix } from 'node:path';
import type { LocatedText } from '../../../model/located-text.ts';
import { UNKNOWN_PLACEHOLDER } from '../../../model/located-text.ts';
import type { ScriptDelivery, ScriptIssue, UnreadScript } from '../../../model/scripts.ts';
import { getSourceDirectory } from '../effects/files.ts';
import {
  findInputFile,
  listShellOperands,
  parseShell,
  replacesSystemShell,
  SHELLS,
  type ShellCommand,
  type ShellWord,
} from '../index.ts';
import {
  type DirectoryContext,
  getHomeDirectory,
  listOperands,
  type RemoteFiles,
  resolveRemotePath,
} from './remote-files.ts';
import {
  createScriptIssue,
  isCommandFailureFatal,
  isSourceCommand,
  type RunShell,
  type ScriptCall,
  type ScriptRun,
} from './runs.ts';
import type { FileText, InlineCommands, RemoteScripts, RemoteStep } from './steps.ts';

/** Stops recursive scripts. Real scripts call other scripts only a few levels deep. */
const MAX_CALL_DEPTH = 4;
/** Per provisioner. Bounds scripts that each call many other scripts. */
const MAX_RUNS = 200;
/** Per host. Bounds a long script that is run many times. */
const MAX_COMMANDS = 50_000;
const SYSTEM_PROGRAM = /^\/(usr\/)?s?bin\/|^\/etc\//;
const FILE_READING_COMMAND = /^(cp|mv|install|ln|rsync|cat|tee|iptables.*-restore)$/;

export interface ExecutedCommand {
  run: ScriptRun;
  command: ShellCommand;
  directories: DirectoryContext;
  /** Each word that names an uploaded file which the command copies or loads, with the file's content at that time. */
  uploadedInputs?: [word: string, text: string][];
}

/** A command that runs a file which no provisioner has uploaded. */
export interface MissingScript {
  path: string;
  executed: ExecutedCommand;
  session: ProvisionerSession;
}

/** The simulated state of one host. */
export interface HostState {
  systemShell: RunShell;
  files: RemoteFiles;
  /** Every command, in execution order. */
  history: ExecutedCommand[];
  /** Code that could not be analyzed has run, and may have had any effect. */
  hasRunUnknownCode: boolean;
  /** Only the first is recorded: if that file does exist, running it may create any other file. */
  missingScript?: MissingScript;
}

/** The simulated execution of one provisioner. */
export interface ProvisionerSession {
  step: RemoteStep;
  hostState: HostState;
  runs: ScriptRun[];
  /** The entries of the host's history that this provisioner ran. */
  history: ExecutedCommand[];
  /** Neither this provisioner nor an earlier one has run code that could not be analyzed. */
  isFullyAnalyzed?: boolean;
  issues: ScriptIssue[];
  unanalyzedScripts: UnreadScript[];
}

function resolveShellName(program: string, { systemShell }: HostState): RunShell {
  if (program === 'sh') return systemShell;
  return program === 'bash' || program === 'dash' ? program : 'other';
}

function markUnknownCodeRun(hostState: HostState): void {
  hostState.hasRunUnknownCode = true;
  hostState.files.invalidateModes();
}

/** Returns the word that names the script that `command` runs, and how the script is invoked. */
function findCalledScript(
  command: ShellCommand,
): { word: ShellWord | undefined; how: ScriptCall['invocation'] } | undefined {
  const { name = '', args, program, nestedScript } = command;
  if (isSourceCommand(command)) return { word: args[0], how: 'sourced' };
  if (SHELLS.has(name)) {
    const isSyntaxCheck = args.some(({ partialValue }) => partialValue === '-n');
    return nestedScript || isSyntaxCheck
      ? undefined
      : { word: findInputFile(command) ?? listShellOperands(args)[0], how: 'shell' };
  }
  return program && (program.partialValue.includes('/') || !name) ? { word: program, how: 'direct' } : undefined;
}

function resolveInterpreter(
  hostState: HostState,
  { run, command, invocation }: ScriptCall,
  shebang: string | undefined,
): Pick<ScriptRun, 'shell' | 'chosenBy'> {
  if (invocation === 'shell') return { shell: resolveShellName(command.name ?? '', hostState), chosenBy: 'caller' };
  const callerShell = command.parent ? resolveShellName(command.parent.name ?? '', hostState) : run.shell;
  if (invocation === 'sourced') return { shell: callerShell, chosenBy: 'caller' };
  if (shebang) return { shell: resolveShellName(shebang, hostState), chosenBy: 'shebang' };
  // Bash runs a file without a shebang itself; other programs pass it to /bin/sh.
  const isRunByBash = callerShell === 'bash' && command.wrappers.length === 0;
  return { shell: isRunByBash ? 'bash' : hostState.systemShell, chosenBy: 'no-shebang' };
}

function followScriptCall(session: ProvisionerSession, executed: ExecutedCommand, depth: number): void {
  const { run, command, directories } = executed;
  const { hostState } = session;
  const callee = findCalledScript(command);
  // dash has no `source`, so the script is never read.
  if (!callee || (command.name === 'source' && run.shell === 'dash' && !command.parent)) return;
  const path = resolveRemotePath(callee.word, directories);
  const isWithinLimits =
    depth < MAX_CALL_DEPTH && session.runs.length < MAX_RUNS && hostState.history.length < MAX_COMMANDS;
  const remoteFile = path && hostState.files.findFile(path);
  if (remoteFile && (!isWithinLimits || remoteFile.text.isTooLarge)) {
    session.unanalyzedScripts.push({
      name: posix.basename(path),
      cause: isWithinLimits ? 'size' : 'calls',
      location: command.location,
    });
    markUnknownCodeRun(hostState);
    return;
  }
  if (!path || !remoteFile) {
    const misplacedIssue = hostState.files.misplacedFiles.get(path ?? '');
    if (misplacedIssue) misplacedIssue.isFatal ||= isCommandFailureFatal(run, command);
    if (SYSTEM_PROGRAM.test(path ?? '')) return;
    if (path && isWithinLimits && !misplacedIssue && !hostState.hasRunUnknownCode)
      hostState.missingScript = { path, executed, session };
    markUnknownCodeRun(hostState);
    return;
  }
  const { upload, text, pathExpression } = remoteFile;
  const call: ScriptCall = { run, command, invocation: callee.how };
  if (call.invocation === 'direct' && !upload.mayBeExecutable) {
    session.issues.push(createScriptIssue(run, command, { code: 'script-not-executable', path }));
  }
  const script = parseShell(text);
  const { delivery, mayBeEdited } = upload;
  const interpreter = resolveInterpreter(hostState, call, script.shebang?.program);
  const isFailureFatal = isCommandFailureFatal(run, command);
  const calledRun = {
    script,
    delivery,
    pathExpression,
    mayBeEdited,
    name: posix.basename(path),
    call,
    isFailureFatal,
    ...interpreter,
  };
  simulateRun(session, calledRun, directories, depth + 1);
}

/** Marks the issue of a misplaced upload as fatal when a command fails without the file at its intended path. */
function markMisplacedFilesRequired({ files }: HostState, { run, command, directories }: ExecutedCommand): void {
  const requiredOperands = listOperands(command).slice(0, command.name === 'chmod' ? undefined : -1);
  for (const word of requiredOperands) {
    const misplacedIssue = files.misplacedFiles.get(resolveRemotePath(word, directories) ?? '');
    if (misplacedIssue) misplacedIssue.isFatal ||= isCommandFailureFatal(run, command);
  }
}

function readUploadedInputs(
  { files }: HostState,
  command: ShellCommand,
  directories: DirectoryContext,
): ExecutedCommand['uploadedInputs'] {
  if (!FILE_READING_COMMAND.test(command.name ?? '')) return undefined;
  const operands = listOperands(command);
  const isCopyToSystem = /^\/(etc(\/|$)|$)/.test(resolveRemotePath(operands.at(-1), directories) ?? '');
  const readInput = (name: string, path: string): [string, string][] => {
    const file = files.findFile(path);
    return file && !file.upload.mayBeEdited ? [[name, file.text.text]] : [];
  };
  return [...operands, findInputFile(command)].flatMap((word): [string, string][] => {
    const path = resolveRemotePath(word, directories);
    if (!word || !path) return [];
    const directory = getSourceDirectory(path) || '/';
    const entries = (isCopyToSystem ? files.listFiles(directory) : []).map((entry): [string, string] => {
      const name = `${getSourceDirectory(word.partialValue)}/${entry}`;
      return readInput(name, posix.join(directory, entry))[0] ?? [name, UNKNOWN_PLACEHOLDER];
    });
    return [...readInput(word.partialValue, path), ...entries];
  });
}

/** Simulates the commands of `run` in order, including the uploaded scripts that they call. */
function simulateRun(
  session: ProvisionerSession,
  run: ScriptRun,
  initialDirectories: DirectoryContext,
  depth = 0,
): void {
  const { hostState } = session;
  session.runs.push(run);
  if (!run.script.isParsed) markUnknownCodeRun(hostState);
  let directories = initialDirectories;
  for (const command of run.script.commands) {
    const executed = { run, command, directories, uploadedInputs: readUploadedInputs(hostState, command, directories) };
    hostState.history.push(executed);
    session.history.push(executed);
    if (['cd', 'pushd', 'popd'].includes(command.name ?? '')) {
      const [directory] = listOperands(command);
      const isHome = command.name === 'cd' && command.args.length === 0;
      directories = { ...directories, cwd: isHome ? directories.home : resolveRemotePath(directory, directories) };
    }
    if (replacesSystemShell(command)) hostState.systemShell = 'bash-as-sh';
    followScriptCall(session, executed, depth);
    if (['chmod', 'mv', 'cp'].includes(command.name ?? '')) markMisplacedFilesRequired(hostState, executed);
    hostState.files.applyCommand(command, executed.directories);
  }
}

function simulateScript(
  session: ProvisionerSession,
  text: FileText | undefined,
  delivery: ScriptDelivery,
  pathExpression?: string,
): void {
  if (!text) {
    markUnknownCodeRun(session.hostState);
    return;
  }
  const isInline = delivery === 'inline';
  const name = isInline ? 'the inline script' : posix.basename(text.locateLine(1).file);
  if (text.isTooLarge) {
    session.unanalyzedScripts.push({ name, cause: 'size', location: text.locateLine(1) });
    markUnknownCodeRun(session.hostState);
    return;
  }
  const script = parseShell(text);
  const { interpreter, inlineShebang } = session.step.execution;
  const shell = resolveShellName(interpreter ?? script.shebang?.program ?? 'sh', session.hostState);
  const hasOwnShebang = script.shebang && !(isInline && inlineShebang);
  const chosenBy = interpreter ? 'caller' : hasOwnShebang ? 'shebang' : isInline ? 'inline' : 'no-shebang';
  const home = getHomeDirectory(session.step.user);
  simulateRun(
    session,
    { script, delivery, pathExpression, name, shell, chosenBy, isFailureFatal: true, mayBeEdited: false },
    { home, cwd: home },
  );
}

/** Prepends the line `shebang` to `source`, unless it has one. The new line takes the location of the first. */
function prependShebang(source: LocatedText, shebang: string | undefined): LocatedText {
  if (!shebang || source.text.startsWith('#!')) return source;
  const offset = shebang.length + 1;
  return {
    text: `${shebang}\n${source.text}`,
    locateLine: (line) => source.locateLine(Math.max(line - 1, 1)),
    interpolations: source.interpolations?.map((span) => ({
      ...span,
      start: span.start + offset,
      end: span.end + offset,
    })),
  };
}

/** Runs the scripts of `action` as `session.step.execution` specifies. */
export function simulateScripts(session: ProvisionerSession, action: InlineCommands | RemoteScripts): void {
  const { inlineShebang, convertsLineEndings } = session.step.execution;
  if (action.kind === 'inline') {
    simulateScript(session, action.text && prependShebang(action.text, inlineShebang), 'inline');
    return;
  }
  for (const { text, expression } of action.scripts) {
    const uploadedText = text && convertsLineEndings ? { ...text, text: text.text.replaceAll('\r\n', '\n') } : text;
    simulateScript(session, uploadedText, 'script', expression);
  }
}
