import { type LocatedText, UNKNOWN_PLACEHOLDER } from '../../model/located-text.ts';
import type { SourceLocation } from '../../model/network.ts';
import { maskScriptExcerpt } from '../../model/secrets/excerpt.ts';
import {
  describeSourceLocation,
  ENCODING_ISSUES,
  type PartKind,
  type PartSummary,
  type UserDataFormatIssue,
  YAML_TYPE_LABELS,
} from '../../model/user-data.ts';
import { memoizeByObject } from '../../util/collections.ts';
import { findUnhandledTypeIssue, LAUNCH_INDEX_REASON, type UserDataPart } from './decode.ts';
import { detectContentType, findFirstNonBlankLine } from './header.ts';
import { DEFAULT_MERGERS, extractMergers, mergeMappings } from './merge.ts';
import type { CloudConfig, DroppedPart, ParsedUserData, UserScript } from './parsed.ts';
import { buildSavedScriptPath, findScriptStartIssue, normalizeScriptText, SCRIPT_TYPES } from './saved-script.ts';
import { ESSENTIAL_KEYS, findSchemaIssues } from './schema.ts';
import { createEmptyMapping, toCloudConfig, toPlainValue, type YamlMapping, type YamlNode } from './tree.ts';
import { type OverwrittenKey, parseCloudInitYaml } from './yaml.ts';

export interface UserDataParseResult extends ParsedUserData {
  parts: PartSummary[];
  issues: UserDataFormatIssue[];
  legacyIssues: UserDataFormatIssue[];
  foreign?: string;
}

/** Formats `issue` as a clause that completes "because …". */
function formatDropReason(issue: UserDataFormatIssue): string {
  const locationText = describeSourceLocation(issue.location);
  switch (issue.code) {
    case 'user-data-no-header':
      return `${locationText} is not a header that cloud-init recognizes`;
    case 'user-data-indented-header':
      return `whitespace precedes the ${issue.header} on ${locationText}`;
    case 'user-data-bad-interpreter':
      return `${locationText} names an interpreter that does not exist`;
    case 'user-data-encoding':
      return `${issue.location.file} ${ENCODING_ISSUES[issue.encoding]}`;
    case 'user-data-double-base64':
      return 'the user data is base64-encoded too many times';
    case 'user-data-too-large':
      return 'the user data is over 16 KB';
    case 'user-data-bad-part':
      return `cloud-init cannot use the part at ${locationText}`;
    case 'user-data-replaced':
      return `${describeSourceLocation(issue.replacedBy)} replaces the earlier ${issue.key}`;
    case 'user-data-invalid-yaml':
      return issue.cause === 'not-a-mapping'
        ? `the YAML at ${locationText} is not a mapping`
        : `${locationText} is invalid YAML`;
    case 'user-data-unknown-key':
      return `${locationText} has ${issue.key} instead of ${issue.suggestion}`;
    case 'user-data-wrong-type':
      return `${issue.path} on ${locationText} is not ${issue.expected}`;
    case 'user-data-command-not-text':
      return `YAML parses the command on ${locationText} as ${YAML_TYPE_LABELS[issue.actual]}`;
  }
}

/** Finds constructs that cloud-init 19.3 rejects and later versions accept. */
function findPreVersion20Issues(parts: UserDataPart[], { data, locate }: CloudConfig): UserDataFormatIssue[] {
  const partIssues = parts.flatMap(({ type = '', isMislabeled, text }): UserDataFormatIssue[] => {
    if (!isMislabeled && !/^text\/x-shellscript-per-(boot|once|instance)$/.test(type)) return [];
    return [
      {
        code: 'user-data-bad-part',
        problem: 'type',
        actual: isMislabeled ? 'text/x-shellscript' : type,
        location: text.locateLine(1),
      },
    ];
  });
  const listIssues = ['bootcmd', 'runcmd'].flatMap((key): UserDataFormatIssue[] => {
    const items = data[key];
    const index = Array.isArray(items) ? items.indexOf(null) : -1;
    return index < 0
      ? []
      : [{ code: 'user-data-command-not-text', key, actual: 'null', location: locate([key, index]) }];
  });
  return [...partIssues, ...listIssues];
}

function toPartKind(type: string = ''): PartKind {
  if (SCRIPT_TYPES.includes(type)) return 'script';
  if (/^text\/x-include(-once)?-url$/.test(type)) return 'include';
  if (type === 'text/cloud-boothook') return 'boothook';
  return type === 'text/cloud-config' ? 'cloud-config' : 'other';
}

/** Serializes the items of a list or the keys of a mapping for comparison. */
function listMembers(tree: YamlNode): string[] {
  if (tree.kind === 'scalar') return [];
  const members = tree.kind === 'list' ? tree.items.map(toPlainValue) : [...tree.entries.keys()];
  return members.map((member) => JSON.stringify(member));
}

function hasLostMembers({ earlier, later }: OverwrittenKey): boolean {
  if (earlier.kind === 'scalar' || JSON.stringify(toPlainValue(later)).startsWith(`"${UNKNOWN_PLACEHOLDER}`))
    return false;
  const keptMembers = new Set(listMembers(later));
  return listMembers(earlier).some((member) => !keptMembers.has(member));
}

/** Simulates cloud-init's part handlers on each part, in order. */
class PartProcessor {
  readonly issues: UserDataFormatIssue[] = [];
  readonly dropped: DroppedPart[] = [];
  readonly scripts = new Map<string | UserDataPart, UserScript>();
  readonly parseYaml = memoizeByObject(parseCloudInitYaml);
  mergedConfig: YamlMapping;
  unread: string | undefined;

  constructor(location: SourceLocation) {
    this.mergedConfig = createEmptyMapping(location);
  }

  dropPart(issue: UserDataFormatIssue, text: LocatedText, intended?: YamlNode): void {
    this.issues.push(issue);
    const part = { issue, reason: formatDropReason(issue), location: issue.location, text };
    this.dropped.push(intended?.kind === 'mapping' ? { ...part, intended: toCloudConfig(intended) } : part);
  }

  dropKey(issue: UserDataFormatIssue, key: string, value: YamlNode): void {
    const intended = { ...createEmptyMapping(value.location), entries: new Map([[key, value]]) };
    this.dropPart(issue, { text: JSON.stringify(toPlainValue(intended)), locateLine: () => value.location }, intended);
  }

  recordReplacement(change: OverwrittenKey, scope: 'part' | 'parts'): void {
    if (!hasLostMembers(change)) return;
    const { key, earlier, later } = change;
    const locations = { location: earlier.location, replacedBy: later.location };
    const isLost = ESSENTIAL_KEYS.includes(key);
    this.dropKey(
      { code: 'user-data-replaced', key: maskScriptExcerpt(key), scope, isLost, ...locations },
      key,
      earlier,
    );
  }

  /**
   * Merges a cloud-config part. Like the other handlers, it returns the issue that makes cloud-init drop the part, if
   * any.
   */
  handleCloudConfig({ text, mergeType }: UserDataPart): UserDataFormatIssue | undefined {
    const { tree, issue, unread, duplicates } = this.parseYaml(text);
    const location = text.locateLine(1);
    this.unread ??= unread;
    if (issue || !tree || (tree.kind === 'scalar' && tree.value === null)) return issue;
    const mergeSetting = tree.kind === 'mapping' ? tree.entries.get('merge_how') : tree;
    if (JSON.stringify([mergeType, toPlainValue(mergeSetting)]).includes(UNKNOWN_PLACEHOLDER)) {
      this.unread ??= 'some of it is only known at apply';
      return undefined;
    }
    if (tree.kind !== 'mapping')
      return { code: 'user-data-invalid-yaml', cause: 'not-a-mapping', location: tree.location };
    if (tree.entries.has('launch-index')) {
      this.unread ??= LAUNCH_INDEX_REASON;
      return undefined;
    }
    const mergers = extractMergers(tree, mergeType);
    if (!mergers) return { code: 'user-data-bad-part', problem: 'merge', location };
    for (const duplicate of duplicates) this.recordReplacement(duplicate, 'part');
    for (const [key, later] of mergers === DEFAULT_MERGERS ? tree.entries : []) {
      const earlier = this.mergedConfig.entries.get(key);
      if (earlier) this.recordReplacement({ key, earlier, later }, 'parts');
    }
    this.mergedConfig = mergeMappings(this.mergedConfig, tree, mergers);
    return undefined;
  }

  handleScript(part: UserDataPart, kind: UserScript['kind'], partNumber: number): UserDataFormatIssue | undefined {
    const text = normalizeScriptText(part.text, kind);
    const start = text.text.trimStart();
    if (start.startsWith(UNKNOWN_PLACEHOLDER)) this.unread ??= 'a script is only known at apply';
    if (start === '' || start.startsWith(UNKNOWN_PLACEHOLDER)) return undefined;
    const { filename, type = '' } = part;
    const path = buildSavedScriptPath(type, filename, partNumber);
    // A boothook runs before the next one is saved, so boothooks never overwrite each other.
    const name = kind === 'script' ? path : part;
    const earlier = this.scripts.get(name)?.text;
    if (earlier && earlier.text !== text.text) {
      const locations = { location: earlier.locateLine(1), replacedBy: text.locateLine(1) };
      this.dropPart(
        {
          code: 'user-data-replaced',
          key: maskScriptExcerpt(filename ?? ''),
          scope: 'scripts',
          isLost: true,
          ...locations,
        },
        earlier,
      );
    }
    const issue = findScriptStartIssue(text, kind);
    if (issue) this.scripts.delete(name);
    else this.scripts.set(name, { kind, path, text });
    return issue;
  }

  handlePart(part: UserDataPart, partNumber: number, hasCustomHandlers: boolean): UserDataFormatIssue | undefined {
    const kind = toPartKind(part.type);
    this.unread ??= part.unread;
    if (part.issue || !part.type) return part.issue;
    if (kind === 'cloud-config') return this.handleCloudConfig(part);
    if (kind === 'script' || kind === 'boothook') return this.handleScript(part, kind, partNumber);
    if (kind === 'include') this.unread ??= 'it includes a URL, which is not fetched';
    else if (hasCustomHandlers || part.type.endsWith('-jsonp'))
      this.unread ??= 'it contains a part handler or a JSON patch';
    else return findUnhandledTypeIssue(part);
    return undefined;
  }

  /** Validates the merged configuration. A module that rejects its key does nothing, so that key is removed. */
  validateSchema(): void {
    const { entries } = this.mergedConfig;
    // CoreOS and RancherOS use their own formats under the same header.
    if (entries.has('coreos') || entries.has('rancher')) return;
    const originalEntries = new Map(entries);
    for (const issue of findSchemaIssues(this.mergedConfig)) {
      const key = findIgnoredKey(issue);
      const value = key === undefined ? undefined : originalEntries.get(key);
      if (key === undefined || !value) this.issues.push(issue);
      else {
        this.dropKey(issue, issue.code === 'user-data-unknown-key' ? issue.suggestion : key, value);
        entries.delete(key);
      }
    }
  }
}

function findIgnoredKey(issue: UserDataFormatIssue): string | undefined {
  if (issue.code === 'user-data-wrong-type') return issue.isFatal ? issue.path : undefined;
  return issue.code === 'user-data-command-not-text' || (issue.code === 'user-data-unknown-key' && issue.isLost)
    ? issue.key
    : undefined;
}

export function processUserDataParts(decodedParts: UserDataPart[], location: SourceLocation): UserDataParseResult {
  const processor = new PartProcessor(location);
  const hasCustomHandlers = decodedParts.some(({ type }) => type === 'text/part-handler');
  const parts = decodedParts.map((part, index): PartSummary => {
    const { text } = part;
    const issue = processor.handlePart(part, index + 1, hasCustomHandlers);
    const kind = toPartKind(part.type ?? detectContentType(text.text));
    const isScript = kind === 'script' || (issue?.code === 'user-data-no-header' && issue.detectedFormat === 'script');
    if (issue) processor.dropPart(issue, text, isScript ? undefined : processor.parseYaml(text).tree);
    return { kind, location: text.locateLine(findFirstNonBlankLine(text.text)), ...(issue && { isDiscarded: true }) };
  });
  processor.validateSchema();
  const { issues, dropped: droppedParts, unread, mergedConfig, scripts } = processor;
  const foreign = decodedParts.every((part) => part.foreign) ? decodedParts[0]?.foreign : undefined;
  const config = toCloudConfig(mergedConfig);
  return {
    location,
    config,
    legacyIssues: findPreVersion20Issues(decodedParts, config),
    scripts: [...scripts.values()],
    droppedParts,
    unread,
    parts,
    issues,
    foreign,
  };
}
