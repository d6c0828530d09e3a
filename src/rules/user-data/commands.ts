import { createManualFix, defineFinding, defineFindings, type RawFinding } from '../../engine/finding.ts';
import type { RuleContext } from '../../engine/rule-context.ts';
import { getKnownValue } from '../../model/fact.ts';
import { detectOperatingSystem, type OperatingSystem } from '../../model/images.ts';
import type { DialectIssue } from '../../model/shell-dialect.ts';
import type { CommandPrompt, UserDataCommands } from '../../model/user-data-commands.ts';
import { filterPreferred } from '../../util/collections.ts';
import { bootDependencyFindings, checkBootDependencies } from './boot-dependencies.ts';
import { checkUserDataLockouts } from './lockouts/index.ts';

const PROMPT_CONSEQUENCES = {
  apt: 'it prints "Abort." and changes nothing',
  rpm: 'it assumes "no" and changes nothing',
  ufw: 'it prints "Aborted" and changes nothing',
  read: 'it fails immediately and leaves its variable empty',
  passwd: 'it fails and leaves the password unchanged',
};

const PROMPT_FIXES = {
  read: 'Pass the value as a template variable.',
  passwd: 'Use chpasswd.',
  ufw: 'Run `ufw --force reset`.',
};

const DIALECT_FIXES: Partial<Record<DialectIssue['kind'], string>> = {
  template: 'Render the file with templatefile(), or write it as plain shell.',
  bashism: "Start a script with `#!/bin/bash`; in runcmd, write the command as `[bash, -c, '…']`.",
  'bad-substitution': 'Interpolate the value with templatefile(), or correct the expression.',
};

export const userDataCommandFindings = defineFindings({
  ...bootDependencyFindings.definitions,
  'user-data-wrong-package-manager': defineFinding<{
    program: string;
    system: string;
    expectedManager: string;
    isFatal: boolean;
  }>({
    layer: 'user-data',
    severity: 'error',
    formatSummary: ({ program, system }) => `The user data runs ${program}, which ${system} does not have.`,
    formatMessage: ({ program, system, expectedManager, isFatal }) =>
      `The user data runs ${program}, but the AMI is ${system}, which uses ${expectedManager}. The command is not found, ${isFatal ? 'and `set -e` exits the script there' : 'so it installs nothing'}.`,
    createFix: ({ expectedManager, system }) =>
      createManualFix(`Use ${expectedManager}, with the package names of ${system}, or list them under \`packages:\`.`),
  }),
  'user-data-prompt': defineFinding<{ kind: keyof typeof PROMPT_CONSEQUENCES; command: string; isDefinite: boolean }>({
    layer: 'user-data',
    severity: 'warning',
    formatSummary: ({ command }) => `\`${command}\` in the user data prompts for input, but has no terminal.`,
    formatMessage: ({ kind, command, isDefinite }) => {
      const promptDescription =
        kind === 'apt' || kind === 'rpm'
          ? `has no -y, so it ${isDefinite ? 'prompts' : 'may prompt'} for confirmation`
          : 'prompts for input';
      return `\`${command}\` ${promptDescription}. User data runs with no terminal and empty stdin, so ${PROMPT_CONSEQUENCES[kind]}.`;
    },
    getSeverity: ({ isDefinite }) => (isDefinite ? 'error' : 'warning'),
    createFix: ({ kind, command }) =>
      createManualFix(kind === 'apt' || kind === 'rpm' ? `Add -y: \`${command} -y\`.` : PROMPT_FIXES[kind]),
  }),
  'user-data-waits-for-itself': defineFinding<Record<string, never>>({
    layer: 'user-data',
    severity: 'error',
    formatSummary: () => 'The user data waits for cloud-init, which waits for the user data.',
    formatMessage: () =>
      '`cloud-init status --wait`, like a loop that polls for boot-finished, returns once cloud-init has finished, and cloud-init finishes only after this script. The boot deadlocks here, and anything else that waits for cloud-init hangs.',
    createFix: () =>
      createManualFix('Remove the line. cloud-init has set up users, files and packages before it runs scripts.'),
  }),
  'user-data-sudo-su': defineFinding<{ command: string; user?: string }>({
    layer: 'user-data',
    severity: 'warning',
    formatSummary: ({ command }) => `\`${command}\` in the user data has no effect on the commands after it.`,
    formatMessage: ({ command, user = 'another user' }) =>
      `\`${command}\` starts a shell that has no input and exits immediately. ${user === 'root' ? 'User data already runs as root, but the commands after it get no login environment: HOME may be unset.' : `The commands after it still run as root, not as ${user}, and root owns the files that they create.`}`,
    createFix: ({ user = 'USER' }) =>
      createManualFix(
        user === 'root'
          ? 'Remove the line.'
          : `Run each command as that user: \`runuser -l ${user} -c '…'\`, or \`sudo -u ${user} …\`.`,
      ),
  }),
  'user-data-shell-syntax': defineFinding<DialectIssue>({
    layer: 'user-data',
    severity: 'warning',
    formatSummary: ({ kind, construct }) =>
      kind === 'syntax'
        ? `A script in the user data has ${construct}.`
        : `\`${construct}\` in the user data does not work in the shell that runs it.`,
    formatMessage: ({ kind, construct, consequence }) =>
      kind === 'syntax'
        ? `The script has ${construct}: ${consequence}.`
        : `\`${construct}\` ${kind === 'bashism' ? 'needs bash, but is run by dash, the /bin/sh of Ubuntu and Debian' : 'does not work here'}: ${consequence}.`,
    getSeverity: ({ isFatal }) => (isFatal ? 'error' : 'warning'),
    createFix: ({ kind, manualFix }) =>
      createManualFix((kind === 'syntax' ? manualFix : DIALECT_FIXES[kind]) ?? 'Use a function instead.'),
  }),
});

function checkPackageManager({ packages }: UserDataCommands, system: OperatingSystem): RawFinding[] {
  const unsupportedUses = packages.filter(
    ({ manager, isCertain }) => isCertain && !system.packageManagers.includes(manager),
  );
  const reportedUse = unsupportedUses.find(({ isFatal }) => isFatal) ?? unsupportedUses[0];
  if (!reportedUse) return [];
  // A script that supports several distributions may try each package manager and ignore the failures.
  const hasFallbackManager =
    reportedUse.manager !== 'amazon-linux-extras' &&
    packages.some(({ manager }) => system.packageManagers.includes(manager));
  const expectedManager = system.packageManagers[0] === 'apt' ? 'apt-get' : (system.packageManagers[0] ?? '');
  const args = { program: reportedUse.program, system: system.name, expectedManager, isFatal: reportedUse.isFatal };
  const severity = hasFallbackManager && !reportedUse.isFatal ? 'warning' : 'error';
  return [
    userDataCommandFindings.create('user-data-wrong-package-manager', args, {
      severity,
      location: reportedUse.location,
    }),
  ];
}

function checkPrompts(commands: UserDataCommands, system: OperatingSystem | undefined): RawFinding[] {
  const canRunOnSystem = ({ kind }: CommandPrompt): boolean =>
    !system || (kind !== 'apt' && kind !== 'rpm') || system.packageManagers.includes(kind === 'apt' ? 'apt' : 'yum');
  return commands.prompts
    .filter(canRunOnSystem)
    .flatMap(({ kind, label, isCertain, promptsOnStockImage, location }) => {
      // `ufw enable` prompts only in an SSH session.
      if (label === 'ufw enable') return [];
      const isDefinite = Boolean(isCertain && promptsOnStockImage && system);
      return [userDataCommandFindings.create('user-data-prompt', { kind, command: label, isDefinite }, { location })];
    });
}

function checkUserSwitches(commands: UserDataCommands): RawFinding[] {
  return commands.userSwitches.map(({ label, user, location }) =>
    userDataCommandFindings.create('user-data-sudo-su', { command: label, user }, { location }),
  );
}

function checkCloudInitWaits(
  { bootWaits: waits = [] }: UserDataCommands,
  { iac, instance }: RuleContext,
): RawFinding[] {
  const isAwaited = (): boolean =>
    Object.values(iac?.scripts ?? {}).some(({ awaitedInstanceId }) => awaitedInstanceId === instance?.id);
  return waits.map(({ isCertain, isFinal, location }) =>
    userDataCommandFindings.create(
      'user-data-waits-for-itself',
      {},
      { severity: isCertain && (!isFinal || isAwaited()) ? 'error' : 'warning', location },
    ),
  );
}

function checkShellDialect(
  { dialectIssues: { dash, bash } }: UserDataCommands,
  system: OperatingSystem | undefined,
): RawFinding[] {
  const isDash = system?.packageManagers[0] === 'apt';
  // If the image is unknown, report only the issues that occur in bash as well as in dash.
  const issues = isDash ? dash : bash;
  // Unrendered template syntax has the same cause as a bad substitution, so report only the latter.
  const issuesByKind = Map.groupBy(issues, ({ kind }) => kind);
  if (issuesByKind.has('bad-substitution')) issuesByKind.delete('template');
  const reportedIssues = [...issuesByKind.values()].flatMap((sameKindIssues) =>
    filterPreferred(sameKindIssues, ({ isFatal }) => isFatal).slice(0, 1),
  );
  return reportedIssues.map((issue) =>
    userDataCommandFindings.create('user-data-shell-syntax', issue, { location: issue.location }),
  );
}

/** Checks the user data's `commands` for lockouts and for commands that fail. Does not check downloads. */
export function checkUserDataCommands(commands: UserDataCommands, context: RuleContext): RawFinding[] {
  const system = detectOperatingSystem(getKnownValue(context.instance?.image));
  const packageManagerFindings = system ? checkPackageManager(commands, system) : [];
  return [
    ...checkUserDataLockouts(commands, context),
    ...packageManagerFindings,
    ...checkPrompts(commands, system),
    ...checkShellDialect(commands, system),
    ...checkCloudInitWaits(commands, context),
    ...checkBootDependencies(commands, context),
    ...checkUserSwitches(commands),
  ];
}
