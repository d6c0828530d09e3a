import type { EgressRequirement } from '../../model/internet-egress.ts';
import { UNKNOWN_PLACEHOLDER } from '../../model/located-text.ts';
import {
  type BootWait,
  concatHostChanges,
  markChangesUncertain,
  type ScriptEffects,
  type UserDataCommands,
} from '../../model/user-data-commands.ts';
import { findUnrenderedVariable } from '../shell/dialect/substitutions.ts';
import { ASSUMES_YES, analyzeScriptEffects, PROXY_OR_MIRROR } from '../shell/effects/index.ts';
import { filterLargePackages } from '../shell/effects/packages.ts';
import { type CommandStep, listCommandSteps } from '../shell/effects/steps.ts';
import {
  type DialectIssue,
  findDialectIssues,
  findExecutedPath,
  isStdoutToFile,
  parseShell,
  replacesSystemShell,
  resolveScriptShell,
  SHELLS,
  type ShellDialect,
  type ShellScript,
} from '../shell/index.ts';
import { listBootDependencies } from './boot-dependencies.ts';
import { listEarlyScripts, listScriptsInRunOrder, listWrittenFiles, type WrittenFile } from './commands-script.ts';
import {
  collectDeclarativeChanges,
  listPowerStateReboots,
  listWrittenScriptChanges,
  omitKeyReplacements,
} from './host-changes.ts';
import type { CloudConfig, ParsedUserData } from './parsed.ts';
import { ESSENTIAL_KEYS } from './schema.ts';

const PACKAGE_KEYS = ['packages', 'package_update', 'package_upgrade'];

/** A `write_files` script that another command definitely runs, unmodified. */
interface WrittenScriptCall {
  script: ShellScript;
  /** The shell that the caller invokes explicitly, overriding the shebang. */
  shell?: string;
  /** The issue that prevents the script from starting. */
  issue?: DialectIssue;
}

function createNotExecutableIssue({ command: { line, location } }: CommandStep): DialectIssue {
  const description = {
    construct: 'a command that runs a file without the execute bit',
    consequence: 'write_files does not set that bit, so the shell says "Permission denied"',
    manualFix: "Set permissions: '0755' on the file.",
  };
  return { kind: 'syntax', effect: 'fails', ...description, isCertain: true, isFatal: true, line, location };
}

function findWrittenScriptCalls(scripts: ShellScript[], files: WrittenFile[]): WrittenScriptCall[] {
  if (files.length === 0) return [];
  const steps = scripts.flatMap((script) => listCommandSteps(script));
  const stepsByPath = Map.groupBy(steps, ({ command }) => findExecutedPath(command));
  const hasChmod = scripts.some(({ source }) => /\b(chmod|setfacl)\b/.test(source.text));
  const wordsByValue = Map.groupBy(
    steps
      .filter(({ name }) => name !== 'chmod')
      .flatMap(({ command }) => [...command.words, ...command.redirects.map(({ target }) => target)]),
    (word) => word?.value,
  );
  return [...Map.groupBy(files, ({ path }) => path)].flatMap(([path, [file, ...duplicates]]): WrittenScriptCall[] => {
    const [step] = stepsByPath.get(path) ?? [];
    // A second reference may edit the file, and a second entry may append to it.
    if (!file || !step?.effect.isCertain || duplicates.length > 0 || wordsByValue.get(path)?.length !== 1) return [];
    const shell = SHELLS.has(step.name) ? step.name : undefined;
    const isNotExecutable = !shell && !file.mayBeExecutable && !hasChmod;
    if (!file.content.text.startsWith('#!') && !shell && !isNotExecutable) return [];
    return [
      { script: parseShell(file.content), shell, ...(isNotExecutable && { issue: createNotExecutableIssue(step) }) },
    ];
  });
}

function listPackageRequirements({ data, locate }: CloudConfig): EgressRequirement[] {
  const isRequested = (value: unknown): boolean =>
    value === true || (Array.isArray(value) && value.some((item) => item !== UNKNOWN_PLACEHOLDER));
  return PACKAGE_KEYS.filter((key) => isRequested(data[key])).map((key) => ({
    label: key,
    location: locate([key]),
    usesPackageRepository: true,
  }));
}

/**
 * Detects a cloud-config key in a shell script. cloud-init picks the format from the first line only, so the shell runs
 * the key as a command.
 */
function findCloudConfigKeyInScript({ commands }: ShellScript): DialectIssue[] {
  const key = commands.find(
    ({ name = '', parent }) => !parent && name.endsWith(':') && ESSENTIAL_KEYS.includes(name.slice(0, -1)),
  );
  if (!key) return [];
  const { name, line, location } = key;
  const description = {
    construct: `the cloud-config key ${name?.slice(0, -1)}`,
    consequence: 'after a #! line, the shell runs it as an unknown command, and cloud-init ignores it',
    manualFix: 'Make #cloud-config the first line, or put the script and the cloud-config in separate MIME parts.',
  };
  return [{ kind: 'syntax', effect: 'fails', ...description, isCertain: true, isFatal: true, line, location }];
}

function findCallIssues({ script, shell, issue }: WrittenScriptCall, systemShell: ShellDialect): DialectIssue[] {
  if (issue) return [issue];
  if (!shell) return findDialectIssues(script, resolveScriptShell(script, systemShell));
  return findDialectIssues(script, shell === 'sh' ? systemShell : 'bash', 'shell');
}

function findIssuesByShell(
  scripts: ShellScript[],
  calls: WrittenScriptCall[],
  isUnrendered: boolean,
): UserDataCommands['dialectIssues'] {
  const findScriptIssues = (script: ShellScript, systemShell: ShellDialect): DialectIssue[] => [
    ...findCloudConfigKeyInScript(script),
    ...findDialectIssues(script, resolveScriptShell(script, systemShell)),
    ...(isUnrendered ? findUnrenderedVariable(script) : []),
  ];
  const findIssuesUnderShell = (systemShell: ShellDialect): DialectIssue[] =>
    [
      ...scripts.flatMap((script) => findScriptIssues(script, systemShell)),
      ...calls.flatMap((call) => findCallIssues(call, systemShell)),
    ]
      // These are reported as format issues, in the cases where they affect cloud-init.
      .filter(({ kind }) => kind !== 'crlf' && kind !== 'encoding');
  return { dash: findIssuesUnderShell('dash'), bash: findIssuesUnderShell('bash-as-sh') };
}

function listEffectsInRunOrder(
  userData: ParsedUserData,
  packages: string[],
  writtenFiles: WrittenFile[],
): ScriptEffects[] {
  const earlyScripts = listEarlyScripts(userData);
  const files = new Map(
    writtenFiles.map(({ path, content, isAppend }) => [path, isAppend ? UNKNOWN_PLACEHOLDER : content.text]),
  );
  return listScriptsInRunOrder(userData).map((script) => {
    if (!earlyScripts.includes(script)) return analyzeScriptEffects(script, { packages, files });
    const effects = analyzeScriptEffects(script, { packages });
    return { ...effects, access: omitKeyReplacements(effects.access) };
  });
}

/** Marks the entry of `waits` after which `userData` only prints messages. An early script always blocks later stages. */
function markFinalWait(waits: BootWait[], userData: ParsedUserData): BootWait[] {
  const lastScript = listScriptsInRunOrder(userData).at(-1);
  if (!lastScript || listEarlyScripts(userData).includes(lastScript) || userData.config.data.power_state) return waits;
  const lastAction = lastScript.commands.findLast(
    ({ name = '', redirects }) =>
      !/^(echo|printf|logger|date|exit|true|:)$/.test(name) || redirects.some(isStdoutToFile),
  );
  const lastWait = waits.at(-1);
  const isFinal = lastWait && lastAction?.name === 'cloud-init' && lastAction.location === lastWait.location;
  return isFinal ? waits.with(-1, { ...lastWait, isFinal }) : waits;
}

/** Analyzes the effects of all commands and scripts in `userData`. Requires `loadShellParser()`. */
export function analyzeUserDataCommands(userData: ParsedUserData, isUnrendered: boolean = false): UserDataCommands {
  const { config, scripts: parts, unread } = userData;
  const scripts = listScriptsInRunOrder(userData);
  const packages = Array.isArray(config.data.packages) ? config.data.packages : [];
  const files = listWrittenFiles(config);
  const calls = findWrittenScriptCalls(scripts, files);
  const startedEffects = listEffectsInRunOrder(userData, packages, files);
  const allEffects = [...startedEffects, ...calls.map(({ script }) => analyzeScriptEffects(script, { packages }))];
  const writtenScriptEffects = listWrittenScriptChanges(files, scripts);
  const changes = concatHostChanges([
    collectDeclarativeChanges(config, files),
    ...startedEffects,
    ...writtenScriptEffects,
  ]);
  const isPartial = unread !== undefined || scripts.some(({ isParsed }) => !isParsed);

  const fullText = [JSON.stringify(config.data), ...parts.map(({ text }) => text.text)].join('\n');
  const mayUseMirror = PROXY_OR_MIRROR.test(fullText) || /"(proxy|primary|sources_list)"/.test(fullText);
  const suppressedPromptKinds = ASSUMES_YES.test(fullText) ? ['apt', 'rpm'] : [];
  return {
    ...(isPartial ? markChangesUncertain(changes) : changes),
    reboots: [...startedEffects.flatMap((effects) => effects.reboots), ...listPowerStateReboots(config)],
    packages: allEffects.flatMap((effects) => effects.packages).filter(({ program }) => !packages.includes(program)),
    installedPackages: [
      ...filterLargePackages(packages),
      ...allEffects.flatMap((effects) => effects.installedPackages),
    ],
    downloads:
      mayUseMirror || unread
        ? []
        : [...listPackageRequirements(config), ...startedEffects.flatMap((effects) => effects.downloads)],
    prompts: allEffects
      .flatMap((effects) => effects.prompts)
      .filter(({ kind }) => !suppressedPromptKinds.includes(kind)),
    bootWaits: markFinalWait(
      startedEffects.flatMap((effects) => effects.bootWaits),
      userData,
    ),
    ...(scripts.some(({ commands }) => commands.some(replacesSystemShell)) && { replacesSystemShell: true }),
    bootDependencies: listBootDependencies(scripts, config, files),
    userSwitches: startedEffects.flatMap((effects) => effects.userSwitches),
    dialectIssues: findIssuesByShell(scripts, calls, isUnrendered),
  };
}
