import type { EgressRequirement } from '../../../../model/internet-egress.ts';
import type { ScriptIssue } from '../../../../model/scripts.ts';
import type { CommandEffect } from '../../../../model/user-data-commands.ts';
import { PROXY_OR_MIRROR } from '../../effects/index.ts';
import type { ShellCommand } from '../../index.ts';
import type { ProvisionedHost } from '../provisioned-host.ts';
import {
  findEffectCommand,
  getRunEffects,
  isAwaited,
  isCommandFailureFatal,
  isDefinitelyReached,
  type ScriptRun,
  selectMostSevereIssue,
} from '../runs.ts';

/** The time after which a reboot has definitely stopped sshd. */
const SHUTDOWN_SECONDS = 10;

function isEffectFailureFatal(run: ScriptRun, effect: Pick<CommandEffect, 'location'>): boolean {
  const command = findEffectCommand(run, effect);
  return command !== undefined && isCommandFailureFatal(run, command);
}

export function findWrongPackageManager(run: ScriptRun, { family, packageManagers }: ProvisionedHost): ScriptIssue[] {
  if (!family || !packageManagers) return [];
  const unsupportedUses = getRunEffects(run).packages.filter(
    ({ manager, isCertain }) => isCertain && !packageManagers.includes(manager),
  );
  if (run.call && !isAwaited(run.call.run, run.call.command)) return [];
  return selectMostSevereIssue(
    unsupportedUses.map(({ program, location }) => {
      const isFatal = isEffectFailureFatal(run, { location });
      return {
        code: 'script-wrong-package-manager',
        program,
        family,
        expectedManager: packageManagers[0] ?? '',
        location,
        isFatal,
      };
    }),
  );
}

function isImmediate({ name, args, isBackground }: ShellCommand): boolean {
  return (
    !isBackground &&
    (name !== 'shutdown' || args.some(({ partialValue }) => partialValue === 'now' || /^\+?0$/.test(partialValue)))
  );
}

export function findRebootIssues(run: ScriptRun): ScriptIssue[] {
  const { commands } = run.script;
  const { reboots: rebootEffects, downloads } = getRunEffects(run);
  if (rebootEffects.length === 0 || run.call?.command.isBackground) return [];
  const downloadLocations = new Set(downloads.map(({ location }) => location));
  const isRelevant = (command: ShellCommand): boolean => isDefinitelyReached(command) && command.name !== 'exit';
  // A quick command may still finish before sshd is stopped.
  const isSlow = (command: ShellCommand): boolean =>
    (command.name === 'sleep' && Number(command.args[0]?.value) >= SHUTDOWN_SECONDS) ||
    downloadLocations.has(command.location);
  const lastIndex = commands.findLastIndex(isRelevant);
  const lastSlowIndex = commands.findLastIndex((command) => isRelevant(command) && isSlow(command));
  const certaintyByLocation = new Map(rebootEffects.map(({ location, isCertain }) => [location, isCertain]));
  const issues = commands.flatMap((command, index): ScriptIssue[] => {
    const { location } = command;
    if (!certaintyByLocation.has(location) || !isImmediate(command)) return [];
    const isFatal = certaintyByLocation.get(location) === true && isAwaited(run, command) && index < lastSlowIndex;
    return [{ code: 'script-reboots', hasLaterSteps: index < lastIndex, location, isFatal }];
  });
  return selectMostSevereIssue(issues);
}

export function configuresProxyOrMirror({ script }: ScriptRun): boolean {
  return PROXY_OR_MIRROR.test(script.source.text);
}

export function listEgressRequirements(run: ScriptRun): EgressRequirement[] {
  // apt only warns when it cannot download its package lists.
  const isRequired = (requirement: EgressRequirement): boolean =>
    isEffectFailureFatal(run, requirement) && !/^apt.* update$/.test(requirement.label);
  return getRunEffects(run).downloads.map((requirement) =>
    isRequired(requirement) ? requirement : { ...requirement, isOptional: true },
  );
}
