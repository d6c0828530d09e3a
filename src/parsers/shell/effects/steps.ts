import type { CommandEffect } from '../../../model/user-data-commands.ts';
import { memoizeByObject } from '../../../util/collections.ts';
import type { ShellCommand, ShellScript, ShellWord } from '../script.ts';
import { SHELLS } from '../wrappers.ts';
import { createConstantExpander } from './constants.ts';
import { type UnrolledCommand, unrollLoops } from './loops.ts';

/** A command prepared for effect analysis. */
export interface CommandStep {
  command: ShellCommand;
  name: string;
  /** Each non-literal segment is a placeholder. */
  args: string[];
  operands: string[];
  effect: CommandEffect;
  /**
   * The command definitely runs. Unlike `effect.certain`, this includes the body of a function that is definitely
   * called, where the execution order is unknown.
   */
  isDefinitelyRun: boolean;
  /** The preceding step in the same pipeline. */
  pipedFrom?: CommandStep;
  /** Expands a word of the command, such as a redirection target, in the same way as `args`. */
  expandWord(word: ShellWord): string;
}

export function hasRedirectedInput({ redirects, pipeline, parent }: ShellCommand): boolean {
  const redirected = redirects.some(({ operator }) => operator.startsWith('<'));
  return redirected || (pipeline?.index ?? 0) > 0 || (parent !== undefined && hasRedirectedInput(parent));
}

/** Checks whether the command starts a shell without a script. */
export function isInteractiveShell({ name, args, command }: Pick<CommandStep, 'name' | 'args' | 'command'>): boolean {
  // After a BOM, the shebang line parses as a command, which must not count as a shell.
  const isProgram = /^[\w/]+$/.test(command.program?.partialValue ?? '');
  return SHELLS.has(name) && isProgram && args.every((arg) => /^(-[il]*|--login)$/.test(arg));
}

export function findFlagValue(args: string[], ...flags: string[]): string | undefined {
  const index = args.findIndex((arg) => flags.includes(arg));
  return index < 0 ? undefined : args[index + 1];
}

/** A statement such as `command -v apt-get && apt-get …` is treated as a branch. */
const TEST_COMMANDS = ['[', '[[', 'test', 'command', 'which', 'type', 'hash', 'grep'];

function buildSteps(script: ShellScript, executions: UnrolledCommand[]): CommandStep[] {
  const commands = executions.map(({ command }) => command);
  const expandConstants = createConstantExpander(script);
  const statementsWithTest = new Set(
    commands.filter(({ name }) => TEST_COMMANDS.includes(name ?? '')).map(({ statementIndex }) => statementIndex),
  );
  const unconditionalStatements = new Set(
    commands.filter(({ isConditional }) => !isConditional).map(({ statementIndex }) => statementIndex),
  );
  const isUnconditional = ({ isConditional, isInBranch, isFailureHandled, statementIndex }: ShellCommand): boolean =>
    !isInBranch &&
    !isFailureHandled &&
    !(isConditional && (statementsWithTest.has(statementIndex) || !unconditionalStatements.has(statementIndex)));
  const calledNames = new Set<string | undefined>();
  const returnedFunctions = new Set<string | undefined>();
  let mayHaveExited = false;
  const lastStepByPipeline = new Map<number, CommandStep>();
  const steps = executions.map(({ command, bindings }): CommandStep => {
    const { name = '', functionName, location, isInLocalBranch, isFailureHandled, pipeline } = command;
    const expandWord = (word: ShellWord): string => expandConstants(word, command, bindings);
    const args = command.args.map(expandWord);
    const isCertain = isUnconditional(command) && !mayHaveExited;
    const isDefinitelyRun = functionName
      ? !isInLocalBranch && !isFailureHandled && !mayHaveExited && !returnedFunctions.has(functionName)
      : isCertain;
    if (isCertain) calledNames.add(name);
    if (name === 'return' && functionName) returnedFunctions.add(functionName);
    // A non-zero exit is not an alternative success path, so later commands remain certain.
    else if (name === 'exit' || name === 'return') mayHaveExited ||= !/^[1-9]/.test(args[0] ?? '');
    const operands = args.filter((arg) => !arg.startsWith('-'));
    const pipedFrom = pipeline?.index ? lastStepByPipeline.get(pipeline.id) : undefined;
    const step = {
      command,
      name,
      args,
      operands,
      effect: { location, isCertain },
      isDefinitelyRun,
      pipedFrom,
      expandWord,
    };
    if (pipeline) lastStepByPipeline.set(pipeline.id, step);
    return step;
  });
  // Functions are defined before their callers, so reverse order visits the callers first.
  for (const step of steps.toReversed()) {
    const { functionName } = step.command;
    if (functionName) step.isDefinitelyRun &&= calledNames.has(functionName);
    if (step.isDefinitelyRun) calledNames.add(step.name);
  }
  return steps;
}

/** Lists one step for each command of `script`. */
export const listCommandSteps = memoizeByObject((script: ShellScript): CommandStep[] =>
  buildSteps(
    script,
    script.commands.map((command) => ({ command })),
  ),
);

/** Like `listCommandSteps`, with a step for each iteration of a loop over literal words. */
export const listUnrolledSteps = memoizeByObject((script: ShellScript): CommandStep[] =>
  script.commands.some(({ isInLoop }) => isInLoop) ? buildSteps(script, unrollLoops(script)) : listCommandSteps(script),
);
