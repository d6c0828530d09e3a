import { posix } from 'node:path';
import { type LocatedText, UNKNOWN_PLACEHOLDER } from '../../../model/located-text.ts';
import { getCollectionItems, Unknown } from '../../../parsers/hcl/values/value.ts';
import type {
  FileUpload,
  RemoteStep,
  ScriptExecution,
  SecretAlphabetLookup,
} from '../../../parsers/shell/provisioning/steps.ts';
import type { BlockView, Configuration, ResourceInstance } from '../configuration.ts';
import type { ConnectionSettings } from '../connection-settings.ts';
import { getArgumentText } from '../text/index.ts';
import { findQuotedReference, findUnexpandedScriptPath } from './literal-arguments.ts';
import {
  findContentIssue,
  findLocalPathIssue,
  formatModulePath,
  getLocalPathKind,
  type LocalFileContext,
  listLocalFiles,
  readLocalText,
} from './local-files.ts';

type ConvertedAction = Pick<RemoteStep, 'action' | 'issues'>;

/** Terraform uploads a script byte for byte, and runs it on a pseudo-terminal. */
export const SCRIPT_EXECUTION: ScriptExecution = { allocatesTerminal: true, convertsLineEndings: false };
/** The special characters that `random_password` uses unless `override_special` is set. */
const DEFAULT_SPECIAL_CHARACTERS = '!@#$%&*()-_=+[]{}<>:?';

function getLoginUser(settings: ConnectionSettings): string | undefined {
  const user = settings.get('user') ?? 'root';
  return typeof user === 'string' ? user || 'root' : undefined;
}

/** Joins the `count` items of `inline` into one script, with a newline after each. */
export function joinInlineCommands(provisioner: BlockView, count: number): LocatedText {
  const fallbackLocation = provisioner.getSyntax('inline')?.location ?? provisioner.location;
  const interpolations: LocatedText['interpolations'] = [];
  const lines: [LocatedText, number][] = [];
  let text = '';
  for (let index = 0; index < count; index++) {
    const item = getArgumentText(provisioner, 'inline', index) ?? {
      text: UNKNOWN_PLACEHOLDER,
      locateLine: () => fallbackLocation,
    };
    for (const insertion of item.interpolations ?? []) {
      interpolations.push({ ...insertion, start: insertion.start + text.length, end: insertion.end + text.length });
    }
    for (const line of item.text.split('\n').keys()) lines.push([item, line + 1]);
    text += `${item.text}\n`;
  }
  const locateLine: LocatedText['locateLine'] = (line) => {
    const [item, itemLine = 1] = lines[line - 1] ?? [];
    // Return a copy, because commands are identified by their location object.
    return { ...(item?.locateLine(itemLine) ?? fallbackLocation) };
  };
  return { text, locateLine, interpolations };
}

function toScriptAction(context: LocalFileContext, settings: ConnectionSettings): ConvertedAction {
  const { provisioner } = settings;
  const argument = ['inline', 'scripts', 'script'].find((name) => provisioner.get(name) !== null);
  if (!argument) return { action: { kind: 'scripts', scripts: [] }, issues: [] };
  const value = provisioner.get(argument);
  const items = argument === 'script' ? [value] : getCollectionItems(value);
  const emptyIndex = argument === 'script' ? -1 : (items ?? []).findIndex((item) => item === '' || item === null);
  const issues = findUnexpandedScriptPath(settings);
  if (emptyIndex >= 0) {
    const { location } = provisioner.getSyntax(argument) ?? provisioner;
    issues.push({ code: 'script-empty-item', argument, position: emptyIndex + 1, location, isFatal: true });
  }
  if (!items || argument === 'inline') {
    return { action: { kind: 'inline', text: items && joinInlineCommands(provisioner, items.length) }, issues };
  }
  const scripts = items.map((path, index) => {
    const issue = index === emptyIndex ? undefined : findLocalPathIssue(context, settings, argument, path, index);
    if (issue) issues.push(issue);
    return typeof path === 'string'
      ? { text: readLocalText(context, path), expression: formatModulePath(settings, path) }
      : {};
  });
  return { action: { kind: 'scripts', scripts }, issues };
}

function toUploadAction(context: LocalFileContext, settings: ConnectionSettings): ConvertedAction {
  const { provisioner } = settings;
  const source = provisioner.get('source');
  const sourceIssue = findLocalPathIssue(context, settings, 'source', source);
  const sourcePath = typeof source === 'string' && !sourceIssue ? source : undefined;
  const path = provisioner.get('destination');
  const { location } = provisioner.getSyntax('destination') ?? provisioner;
  const destination = typeof path === 'string' ? { path, location } : undefined;
  const action: FileUpload = {
    kind: 'upload',
    destination,
    delivery: source === null ? 'content' : 'source',
    sourcePath,
    sourceKind: source === null ? 'file' : sourcePath === undefined ? undefined : getLocalPathKind(context, sourcePath),
    readFile: (relativePath) => {
      if (sourcePath !== undefined) return readLocalText(context, posix.join(sourcePath, relativePath));
      return source === null && !relativePath ? getArgumentText(provisioner, 'content') : undefined;
    },
    listFiles: (relativePath) =>
      sourcePath === undefined ? [] : listLocalFiles(context, posix.join(sourcePath, relativePath)),
    formatPath: (relativePath) => sourcePath && formatModulePath(settings, posix.join(sourcePath, relativePath)),
  };
  const issues = [
    sourceIssue,
    findQuotedReference(settings),
    destination && findContentIssue(context, settings, destination.path),
  ];
  return { action, issues: issues.filter((issue) => issue !== undefined) };
}

function createAlphabetResolver(configuration: Configuration, { module }: ResourceInstance): SecretAlphabetLookup {
  return (expression) => {
    const name = /^(random_(?:password|string)\.[\w-]+)\.result$/.exec(expression)?.[1];
    const generator = name && configuration.findResource([module.address, name].filter(Boolean).join('.'));
    if (!generator) return undefined;
    const [hasSpecial, overrideSpecial] = [generator.get('special') ?? true, generator.get('override_special')];
    return String(hasSpecial) !== 'true' || overrideSpecial instanceof Unknown
      ? ''
      : String(overrideSpecial || DEFAULT_SPECIAL_CHARACTERS);
  };
}

/** Converts the `file` or `remote-exec` provisioner of `settings` into a tool-neutral step. */
export function toRemoteStep(context: LocalFileContext, settings: ConnectionSettings): RemoteStep {
  const { configuration } = context;
  const { provisioner, resource, when, onFailure } = settings;
  const toAction = provisioner.labels[0] === 'remote-exec' ? toScriptAction : toUploadAction;
  return {
    ...toAction(context, settings),
    location: provisioner.location,
    user: getLoginUser(settings),
    when,
    continuesOnFailure: onFailure === 'continue',
    isDelayed: configuration
      .listResources('time_sleep')
      .some((sleepResource) => configuration.dependsOn(resource, sleepResource)),
    execution: SCRIPT_EXECUTION,
    getAlphabet: createAlphabetResolver(configuration, resource),
  };
}
