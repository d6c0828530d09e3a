import { UNKNOWN_PLACEHOLDER } from '../../../../model/located-text.ts';
import type { ScriptIssue } from '../../../../model/scripts.ts';
import type { CommandEffect } from '../../../../model/user-data-commands.ts';
import { memoizeByObject } from '../../../../util/collections.ts';
import { type CommandStep, hasRedirectedInput, isInteractiveShell, listCommandSteps } from '../../effects/steps.ts';
import type { ShellScript } from '../../index.ts';
import type { ProvisionedHost } from '../provisioned-host.ts';
import {
  findEffectCommand,
  getRunEffects,
  isAwaited,
  isCommandFailureFatal,
  type ScriptRun,
  selectMostSevereIssue,
} from '../runs.ts';

/** A program that prompts for input only when it has a terminal, as it does in a provisioner. */
interface TerminalPrompt {
  kind: 'shell' | 'terminal';
  instead: string;
}

function createTerminalPrompt(instead: string): TerminalPrompt {
  return { kind: 'terminal', instead };
}

function findTerminalPrompt(
  { name, args, operands, command }: CommandStep,
  { packageManagers }: ProvisionedHost,
): TerminalPrompt | undefined {
  if (hasRedirectedInput(command) || args.some((arg) => arg.startsWith(UNKNOWN_PLACEHOLDER))) return undefined;
  const hasArgument = (flag: RegExp): boolean => args.some((arg) => flag.test(arg));
  if (isInteractiveShell({ name, args, command })) return { kind: 'shell', instead: 'Remove this line.' };
  switch (name) {
    case 'newgrp':
      return { kind: 'shell', instead: 'Remove this line: the next provisioner logs in again, with the new group.' };
    case 'add-apt-repository':
    case 'apt-add-repository':
      return hasArgument(/^ppa:/) && !hasArgument(/^(-[a-z]*y|--yes)/) ? createTerminalPrompt('Add -y.') : undefined;
    case 'adduser':
      // On distributions without apt, adduser is an alias of useradd.
      return packageManagers?.[0] === 'apt' && operands.length === 1 && args.length === 1
        ? createTerminalPrompt("Add --disabled-password --gecos ''.")
        : undefined;
    case 'ssh-keygen':
      return args.every((arg) => /^(-[tbCfq]|[^-].*)$/.test(arg))
        ? createTerminalPrompt("Add -N '', and -f with a new file.")
        : undefined;
    case 'mysql_secure_installation':
    case 'mariadb-secure-installation':
      return args.length === 0 ? createTerminalPrompt('Apply its changes as SQL with mysql -e.') : undefined;
    case 'aws':
      return args.join(' ') === 'configure'
        ? createTerminalPrompt('Use aws configure set, or an instance profile.')
        : undefined;
    case 'vi':
    case 'vim':
    case 'nano':
      return hasArgument(/^[-+]/) ? undefined : createTerminalPrompt('Edit the file with sed -i or tee.');
    default:
      return undefined;
  }
}

type PromptCandidate = CommandEffect & {
  kind: Extract<ScriptIssue, { code: 'script-waits-for-input' }>['promptKind'];
  label: string;
  isDefinite: boolean;
  instead?: string;
};

/** Checks whether the script redirects its own stdin, as with `exec </dev/null`. */
const redirectsOwnInput = memoizeByObject(({ commands }: ShellScript) =>
  commands.some((command) => command.name === 'exec' && hasRedirectedInput(command)),
);

export function hasStdinSource({ call, script }: ScriptRun): boolean {
  if (redirectsOwnInput(script)) return true;
  return (
    call !== undefined && (call.command.isBackground || hasRedirectedInput(call.command) || hasStdinSource(call.run))
  );
}

/**
 * Finds the most severe prompt in `run`. A script on a pseudo-terminal receives no input, so a prompt blocks
 * indefinitely.
 */
export function findBlockingPrompts(run: ScriptRun, host: ProvisionedHost): ScriptIssue[] {
  const { family } = host;
  if (hasStdinSource(run)) return [];
  const { prompts: scriptPrompts, userSwitches } = getRunEffects(run);
  const candidates: PromptCandidate[] = [
    ...scriptPrompts.map((effect) => ({
      ...effect,
      isDefinite:
        effect.kind === 'read' ||
        effect.kind === 'passwd' ||
        (effect.kind === 'ufw' && family === 'Ubuntu') ||
        (effect.promptsOnStockImage === true && family !== undefined),
    })),
    ...userSwitches.map((effect) => ({ ...effect, kind: 'shell' as const, isDefinite: true })),
    ...listCommandSteps(run.script).flatMap((step) => {
      const terminalPrompt = findTerminalPrompt(step, host);
      return terminalPrompt ? [{ ...step.effect, ...terminalPrompt, label: step.name, isDefinite: true }] : [];
    }),
  ];
  const issues = candidates.map(
    ({ kind, label, isCertain, isDefinite, instead: replacement, location }): ScriptIssue => {
      const isFatal = isDefinite && isCertain && isAwaited(run, findEffectCommand(run, { location }));
      return { code: 'script-waits-for-input', label, promptKind: kind, replacement, location, isFatal };
    },
  );
  return selectMostSevereIssue(issues);
}

/** Finds the most severe package manager prompt in `run`, which has no terminal and so reads the end of input. */
export function findAbortingPrompts(run: ScriptRun, { family }: ProvisionedHost): ScriptIssue[] {
  if (hasStdinSource(run)) return [];
  const issues = getRunEffects(run).prompts.flatMap((effect): ScriptIssue[] => {
    const { kind: promptKind, label, location, isCertain, promptsOnStockImage } = effect;
    if (promptKind !== 'apt' && promptKind !== 'rpm') return [];
    const command = isCertain && promptsOnStockImage && family ? findEffectCommand(run, effect) : undefined;
    const isFatal = command !== undefined && isCommandFailureFatal(run, command);
    return [{ code: 'script-waits-for-input', label, promptKind, aborts: true, location, isFatal }];
  });
  return selectMostSevereIssue(issues);
}
