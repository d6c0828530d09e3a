import { basename, resolve } from 'node:path';
import type { For, Subshell } from 'unbash';
import { type LocatedText, UNKNOWN_PLACEHOLDER } from '../../../../model/located-text.ts';
import type { SourceLocation } from '../../../../model/network.ts';
import { memoizeByObject } from '../../../../util/collections.ts';
import {
  findHeredoc,
  isStdoutToFile,
  parseShell,
  parseShellAssignment,
  SHELLS,
  type ShellCommand,
  type ShellScript,
  type ShellWord,
} from '../../index.ts';
import { walkScript } from '../../parse.ts';
import { toShellWord } from '../../words.ts';
import { expandArray, expandFields, expandText, type ShellState } from './expansion.ts';
import { buildCommandLine } from './program.ts';

/** Bounds the commands that one step evaluates, including loop iterations and called scripts. */
const MAX_EVALUATED_COMMANDS = 5000;
const MAX_CALL_DEPTH = 8;
/** Each command is compared with every loop and subshell, so later ones are not indexed. */
const MAX_INDEXED_NODES = 100;
/** Matches an SSH client in command position, in text that is not parsed as a shell script. */
const SSH_COMMAND_TEXT = /(?:^|[;&|({])[ \t]*(?:wsl )?(ssh|scp|sftp|rsync|ansible(?:-playbook)?)(?:\.exe)?[ \t]+\S/m;
/** Programs that run the rest of their arguments as a command. */
const LAUNCHER = /^(retry|wsl|(poetry|pipenv|uv) run|aws-vault exec \S+( --\S+)* --)(?= )/;

/** Programs that run a command with other arguments, or in another file system. */
const INDIRECT_LAUNCHER = /^(xargs|parallel|docker|podman)$/;

/** How the control flow around a command affects it. */
interface ExecutionFlags {
  /** It is in a loop that repeats it until it succeeds. */
  isRetried: boolean;
  /** The script continues after it fails, as with `|| true`. */
  isFailureIgnored: boolean;
  isConditional: boolean;
}

/** One program that a local step starts, with its arguments expanded. It can contain secrets. */
export interface LocalProcess extends ExecutionFlags {
  name: string;
  args: string[];
  /** The variables that the step exports to it. */
  environment: Map<string, string>;
  cwd: string;
  location: SourceLocation;
  wrapperNames: string[];
  /** The file that it writes. `text` is a placeholder when it is unknown. */
  output?: { path: string; text: string; isAppend: boolean };
  /** Why `args` could not be determined. */
  missingReason?: string;
}

export interface LocalProgramRequest {
  argv: LocatedText[];
  location: SourceLocation;
  environment: Map<string, string>;
  query?: ReadonlyMap<string, string>;
  cwd: string;
  /** Reads the file at the absolute `path`. */
  readFile(path: string): LocatedText | undefined;
}

interface ForLoop {
  node: For;
  source: LocatedText;
}

interface Frame extends ExecutionFlags {
  state: ShellState;
  functions: Map<string | undefined, ShellCommand[]>;
  /** The enclosing `for` loops of each command, outermost first. */
  loops: Map<ShellCommand, ForLoop[]>;
  /** The first command of each `( … )`, mapped to the last. */
  subshellEnds: Map<ShellCommand, ShellCommand>;
  depth: number;
}

type IndexKey = 'functions' | 'loops' | 'subshellEnds';

function isInLoopBody({ source, start }: ShellCommand, loop: ForLoop): boolean {
  return source === loop.source && loop.node.body.pos <= start && start < loop.node.body.end;
}

const indexScript = memoizeByObject((script: ShellScript): Pick<Frame, IndexKey> => {
  const subshells: { node: Subshell; source: LocatedText }[] = [];
  const forLoops: ForLoop[] = [];
  const commands = walkScript(script, (node, { source }) => {
    if (node.type === 'For' && forLoops.length < MAX_INDEXED_NODES) forLoops.push({ node, source });
    if (node.type === 'Subshell' && subshells.length < MAX_INDEXED_NODES) subshells.push({ node, source });
  });
  const listLoops = (command: ShellCommand): ForLoop[] => [
    ...(command.parent ? listLoops(command.parent) : []),
    ...forLoops.filter((loop) => isInLoopBody(command, loop)),
  ];
  return {
    functions: Map.groupBy(commands, ({ functionName }) => functionName),
    loops: new Map(commands.map((command) => [command, listLoops(command)])),
    subshellEnds: new Map(
      subshells.flatMap(({ node, source }): [ShellCommand, ShellCommand][] => {
        const members = commands.filter(
          (command) => command.source === source && node.pos <= command.start && command.start < node.end,
        );
        return members[0] ? [[members[0], members.at(-1) ?? members[0]]] : [];
      }),
    ),
  };
});

/** Checks whether the branch that follows `commands[index]` ends the script with a failure, as `|| exit 1` does. */
function isFollowedByExit(commands: ShellCommand[], index: number): boolean {
  for (const { isInLocalBranch, name = '', args } of commands.slice(index + 1, index + 6)) {
    if (!isInLocalBranch) return false;
    if (/^(exit|return|false|die|fail|fatal|abort)$/.test(name)) return args[0]?.value !== '0';
  }
  return false;
}

/** Applies `cd`, `pushd` or `popd`. Without `path`, or with `-`, it returns to the previous directory. */
function changeDirectory(state: ShellState, path = '-'): void {
  const { cwd, previousCwd = UNKNOWN_PLACEHOLDER } = state;
  state.cwd = resolve(cwd, path === '-' ? previousCwd : path);
  state.previousCwd = cwd;
}

function formatPrintf([format = '', ...values]: string[]): string {
  const specifierCount = format.match(/%[sb]/g)?.length ?? 0;
  const repeatCount = specifierCount === 0 ? 1 : Math.max(1, Math.ceil(values.length / specifierCount));
  return format
    .replaceAll('\\n', '\n')
    .repeat(Math.min(repeatCount, 1000))
    .replace(/%[sb]/g, () => values.shift() ?? '');
}

/** Returns what the program writes to stdout, given `stdin`. */
function predictStdout(name: string, args: string[], stdin: string): string {
  if (name === 'printf') return formatPrintf(args);
  if (name === 'tee' || (name === 'cat' && args.length === 0)) return stdin;
  if (name !== 'echo') return UNKNOWN_PLACEHOLDER;
  const words = /^-[en]+$/.test(args[0] ?? '') ? args.slice(1) : args;
  return `${words.join(' ').replaceAll('\\n', '\n')}\n`;
}

/** Evaluates a local step without executing anything. */
class ProcessTracer {
  readonly processes: LocalProcess[] = [];
  private readonly request: LocalProgramRequest;
  private evaluatedCount = 0;
  private previousStdout = UNKNOWN_PLACEHOLDER;

  constructor(request: LocalProgramRequest) {
    this.request = request;
  }

  traceScript(text: LocatedText, frame: Omit<Frame, IndexKey>): void {
    const script = parseShell(text);
    const scriptFrame = { ...frame, ...indexScript(script) };
    const isShell = !script.shebang || SHELLS.has(script.shebang.program) || script.shebang.program === 'zsh';
    if (!script.isParsed && isShell) this.addUnparsedText(text.text, text.locateLine(1), scriptFrame);
    this.traceCommands(scriptFrame.functions.get(undefined) ?? [], scriptFrame, 0);
  }

  private addUnparsedText(text: string, location: SourceLocation, frame: Frame, missingReason?: string): void {
    const name = SSH_COMMAND_TEXT.exec(text)?.[1];
    if (!name) return;
    this.processes.push({
      name,
      args: [],
      environment: new Map(),
      cwd: frame.state.cwd,
      location,
      wrapperNames: [],
      isRetried: false,
      isFailureIgnored: frame.isFailureIgnored,
      isConditional: frame.isConditional,
      missingReason: missingReason ?? 'the command is not a POSIX shell script that can be parsed',
    });
  }

  /** Traces `commands`, and unrolls each `for` loop that is nested `loopDepth` levels deep. */
  private traceCommands(commands: ShellCommand[], frame: Frame, loopDepth: number): void {
    const cwdsToRestore = new Map<ShellCommand | undefined, string>();
    for (let index = 0; index < commands.length && this.evaluatedCount <= MAX_EVALUATED_COMMANDS; index++) {
      const command = commands[index] as ShellCommand;
      const loop = frame.loops.get(command)?.[loopDepth];
      cwdsToRestore.set(frame.subshellEnds.get(command), frame.state.cwd);
      if (++this.evaluatedCount > MAX_EVALUATED_COMMANDS) {
        const reason = `the script runs more than ${MAX_EVALUATED_COMMANDS} commands`;
        this.addUnparsedText(command.source.text, command.location, frame, reason);
      } else if (loop) {
        const startIndex = index;
        while (frame.loops.get(commands[index + 1] as ShellCommand)?.[loopDepth] === loop) index++;
        this.traceLoop(loop, commands.slice(startIndex, index + 1), frame, loopDepth);
      } else this.traceCommand(commands, index, frame, loopDepth);
      frame.state.cwd = cwdsToRestore.get(commands[index]) ?? frame.state.cwd;
    }
  }

  private traceLoop({ node, source }: ForLoop, body: ShellCommand[], frame: Frame, loopDepth: number): void {
    const values = (node.wordlist ?? []).flatMap((word) => expandFields(toShellWord(word), source.text, frame.state));
    const isRetryLoop = body.some(({ name }) => name === 'break' || name === 'sleep');
    const isCounter = values.every((value) => /^\d+$/.test(value));
    for (const value of isCounter && isRetryLoop ? values.slice(0, 1) : values) {
      frame.state.variables.set(node.name.value, value.includes('..') ? UNKNOWN_PLACEHOLDER : value);
      this.traceCommands(body, { ...frame, isRetried: frame.isRetried || isRetryLoop }, loopDepth + 1);
    }
  }

  private assignVariables(command: ShellCommand, { state }: Frame): void {
    const { name, args, source } = command;
    const isDeclaration = /^(export|readonly|local|declare)$/.test(name ?? '');
    const operands = isDeclaration ? args.flatMap((word) => parseShellAssignment(word) ?? []) : [];
    for (const assignment of command.words.length === 0 ? command.assignments : operands) {
      const isAppend = source.text.startsWith(`${assignment.name}+=`, command.start);
      const prefix = isAppend ? (state.variables.get(assignment.name) ?? UNKNOWN_PLACEHOLDER) : '';
      const text = isDeclaration
        ? args.find((word) => word.text.startsWith(`${assignment.name}=`))?.text
        : source.text.slice(command.start, command.end);
      const arrayText = text?.match(/^\w+\+?=\((.*)\)$/s)?.[1];
      const scalar = assignment.value ? expandText(assignment.value, source.text, state) : UNKNOWN_PLACEHOLDER;
      const value = arrayText === undefined ? prefix + scalar : expandArray(arrayText, prefix, state);
      const isAmbiguous =
        command.isInLocalBranch && !command.isInLoop && (state.variables.get(assignment.name) ?? value) !== value;
      state.variables.set(assignment.name, isAmbiguous ? UNKNOWN_PLACEHOLDER : value);
    }
    if (name === 'export') for (const word of args) state.exportedNames.add(word.partialValue.split('=')[0] ?? '');
    if (name === 'read' || name === 'unset') for (const word of args) state.variables.delete(word.partialValue);
    if (name === 'shift') state.parameters.splice(1, Number(args[0]?.value ?? 1));
    if (name !== 'eval') return;
    for (const [, variable = '', key = ''] of args[0]?.text.matchAll(/(\w+)=\\\(\.(\w+)\)/g) ?? [])
      state.variables.set(variable, state.query?.get(key) ?? UNKNOWN_PLACEHOLDER);
  }

  private buildEnvironment(command: ShellCommand, state: ShellState): Map<string, string> {
    const environment = new Map(state.variables.entries().filter(([name]) => state.exportedNames.has(name)));
    const wrapperWords = command.wrappers.flatMap(({ name, options }) => (SHELLS.has(name) ? [] : options));
    const assignments = [...command.assignments, ...wrapperWords.flatMap((word) => parseShellAssignment(word) ?? [])];
    for (const { name, value } of assignments)
      environment.set(name, value ? expandText(value, command.source.text, state) : UNKNOWN_PLACEHOLDER);
    return environment;
  }

  private findOutput(command: ShellCommand, name: string, args: string[], state: ShellState): LocalProcess['output'] {
    const expand = (word: ShellWord): string => expandText(word, command.source.text, state);
    const heredoc = findHeredoc(command.redirects);
    const pipedText = command.pipeline?.index ? this.previousStdout : UNKNOWN_PLACEHOLDER;
    const text = predictStdout(name, args, heredoc ? expand(heredoc) : pipedText);
    this.previousStdout = text;
    const redirect = command.redirects.findLast(isStdoutToFile);
    if (redirect?.target) {
      // The commands of a redirected group share one open file.
      const isShared = redirect.target.start > command.end && this.processes.at(-1)?.output !== undefined;
      return { path: expand(redirect.target), text, isAppend: redirect.operator === '>>' || isShared };
    }
    const modifiesFile = /^(tee|cp|mv)$/.test(name) || (name === 'sed' && args.some((word) => word.startsWith('-i')));
    return modifiesFile ? { path: args.at(-1) ?? '', text, isAppend: args.includes('-a') } : undefined;
  }

  private traceCommand(commands: ShellCommand[], index: number, frame: Frame, loopDepth: number): void {
    const command = commands[index] as ShellCommand;
    const { state } = frame;
    this.assignVariables(command, frame);
    if (!command.program) return;
    const words = [command.program, ...command.args].flatMap((word) => expandFields(word, command.source.text, state));
    const launcher = frame.functions.has(words[0]) ? undefined : LAUNCHER.exec(words.join(' '))?.[0];
    const [program = '', ...args] = words.slice(launcher?.split(' ').length ?? 0);
    const name = basename(program).replace(/\.exe$/, '');
    const environment = this.buildEnvironment(command, state);
    if (/^(cd|pushd|popd)$/.test(name) && !command.isInSubstitution) changeDirectory(state, args.at(-1));
    if (command.nestedScript) {
      this.enterNestedScript(command, args, environment, frame);
      return;
    }
    const isInWhileLoop = command.isInLoop && loopDepth === 0;
    const isRetried = frame.isRetried || isInWhileLoop || launcher === 'retry';
    const flags: ExecutionFlags = {
      isRetried,
      isFailureIgnored:
        frame.isFailureIgnored || (command.isFailureHandled && !isRetried && !isFollowedByExit(commands, index)),
      isConditional: frame.isConditional || (command.isInLocalBranch && !command.isInLoop),
    };
    const output = this.findOutput(command, name, args, state);
    const wrapperNames = command.wrappers.map((wrapper) => wrapper.name);
    const { location } = command;
    this.processes.push({ name, args, environment, cwd: state.cwd, location, wrapperNames, output, ...flags });
    if (/^(powershell|pwsh|cmd|zsh|eval)$/i.test(name))
      this.addUnparsedText(args.at(-1) ?? '', location, { ...frame, ...flags }, `${name} commands are not evaluated`);
    if (INDIRECT_LAUNCHER.test(name))
      this.addUnparsedText(
        args.flatMap((word, wordIndex) => (args[wordIndex - 1]?.startsWith('--') ? [] : `${word} …`)).join('\n'),
        location,
        { ...frame, ...flags },
        `${name} runs it, and is not evaluated`,
      );
    if (frame.depth < MAX_CALL_DEPTH)
      this.traceCall([program, ...args], environment, { ...frame, ...flags, depth: frame.depth + 1 });
  }

  /** The commands of `sh -c` follow it in the command list, so they share the state of its caller. */
  private enterNestedScript(
    command: ShellCommand,
    args: string[],
    environment: Map<string, string>,
    frame: Frame,
  ): void {
    const { state } = frame;
    const { isParsed, source } = command.nestedScript as ShellScript;
    if (!isParsed) this.addUnparsedText(source.text, command.location, frame);
    for (const [name, value] of environment) {
      state.variables.set(name, value);
      state.exportedNames.add(name);
    }
    if (!command.parent && frame.depth === 0) state.parameters = args.slice(args.indexOf(source.text) + 1);
  }

  /** Traces the function or the local script that `words` runs, if any. */
  private traceCall(words: string[], environment: Map<string, string>, frame: Frame): void {
    const { state } = frame;
    const [program = '', ...args] = words;
    const functionBody = frame.functions.get(program);
    if (functionBody) {
      this.traceCommands(functionBody, { ...frame, state: { ...state, parameters: words } }, 0);
      return;
    }
    const isSourced = program === '.' || program === 'source';
    const isOperand = isSourced || SHELLS.has(basename(program));
    const operandIndex = args.findIndex((word) => !/^[-+]|^pipefail$/.test(word));
    const parameters = isOperand ? args.slice(operandIndex) : words;
    const [path = ''] = parameters;
    // A system command is not part of the configuration.
    if (!(isOperand || path.includes('/')) || /^\/(usr|s?bin|opt)\//.test(path)) return;
    const scriptPath = resolve(state.cwd, path);
    const text = this.request.readFile(scriptPath);
    parameters[0] = scriptPath;
    const childState = {
      ...state,
      variables: new Map(environment),
      exportedNames: new Set(environment.keys()),
      parameters,
    };
    if (text) this.traceScript(text, { ...frame, state: isSourced ? state : childState });
  }
}

/** Lists the programs that `request.argv` starts, in execution order. Requires `loadShellParser`. */
export function listLocalProcesses(request: LocalProgramRequest): LocalProcess[] {
  const variables = new Map([['HOME', '~'], ...request.environment]);
  const { cwd, query } = request;
  const tracer = new ProcessTracer(request);
  tracer.traceScript(buildCommandLine(request.argv, request.location), {
    state: { variables, exportedNames: new Set(variables.keys()), parameters: [], cwd, query },
    depth: 0,
    isRetried: false,
    isFailureIgnored: false,
    isConditional: false,
  });
  return tracer.processes;
}
