import { gzipSync } from 'node:zlib';
import { findMissingLine, type LocatedText, UNKNOWN_PLACEHOLDER } from '../../model/located-text.ts';
import {
  describeSourceLocation,
  MAX_USER_DATA_BYTES,
  type UserData,
  type UserDataFormatIssue,
} from '../../model/user-data.ts';
import { formatQuantity } from '../../util/text.ts';
import { findShellSyntaxError } from '../shell/dialect/syntax.ts';
import { SHELLS } from '../shell/index.ts';
import { analyzeUserDataCommands } from './commands.ts';
import { listScriptsInRunOrder } from './commands-script.ts';
import { decodeUserDataParts, type UserDataPart, unwrapBase64 } from './decode.ts';
import { detectContentType } from './header.ts';
import { analyzeUserDataLogins } from './logins/index.ts';
import { processUserDataParts, type UserDataParseResult } from './parse.ts';
import type { ParsedUserData } from './parsed.ts';

/** The user data that the instance receives, after the base64 encoding of the EC2 API is removed. */
type UserDataInput = LocatedText | { bytes: Uint8Array; file: string };

interface UserDataContext {
  /** The input is gzipped before it is sent, so the EC2 size limit applies to its compressed length. */
  isCompressed?: boolean;
  /** The input is a file that Terraform reads without rendering it. */
  isUnrendered?: boolean;
}

/** Attributes of the tls provider that are unknown until apply, but are always multiline PEM. */
const PEM_LABELS: [attribute: RegExp, label: string][] = [
  [/^private_key_(pem|pem_pkcs8|openssh)$/, 'PRIVATE KEY'],
  [/^public_key_pem$/, 'PUBLIC KEY'],
  [/^cert_pem$/, 'CERTIFICATE'],
];

/**
 * Replaces each unknown PEM value in a cloud-config with a dummy PEM block, because its line breaks affect YAML
 * parsing.
 */
function substitutePemPlaceholders(input: LocatedText): LocatedText {
  const { text, interpolations = [] } = input;
  if (detectContentType(text) !== 'text/cloud-config') return input;
  const labels = new Map<number, string | undefined>();
  for (const { start, end, expression, symbol } of interpolations) {
    // An insertion without an expression comes from an encoding function.
    if (
      !expression ||
      !symbol ||
      !/(^|\.)tls_\w+\./.test(symbol.address) ||
      text.slice(start, end) !== UNKNOWN_PLACEHOLDER
    )
      continue;
    labels.set(start, PEM_LABELS.find(([attribute]) => attribute.test(symbol.attribute))?.[1]);
  }
  if (![...labels.values()].some(Boolean)) return input;
  const sourceLines = [1];
  let line = 1;
  const substitutedText = text.replace(new RegExp(`${UNKNOWN_PLACEHOLDER}|\n`, 'g'), (match, offset: number) => {
    const label = labels.get(offset);
    if (match === '\n') sourceLines.push(++line);
    if (!label) return match;
    sourceLines.push(line, line);
    return `-----BEGIN ${label}-----\nAAAA\n-----END ${label}-----`;
  });
  return { text: substitutedText, locateLine: (outputLine) => input.locateLine(sourceLines[outputLine - 1] ?? line) };
}

/** Computes the lower bound of the user data size, treating unknown values as empty. */
function computeMinimumSize(bytes: Buffer, { isCompressed }: UserDataContext): number {
  const knownBytes = Buffer.from(bytes.toString('latin1').replaceAll(UNKNOWN_PLACEHOLDER, ''), 'latin1');
  return isCompressed ? gzipSync(knownBytes, { level: 9 }).length : knownBytes.length;
}

/** Decodes and merges the parts of user data as cloud-init does. Does not require the shell parser. */
export function parseUserData(rawInput: UserDataInput, context: UserDataContext = {}): UserDataParseResult {
  const input = 'text' in rawInput ? substitutePemPlaceholders(rawInput) : rawInput;
  const locate: LocatedText['locateLine'] = 'text' in input ? input.locateLine : (line) => ({ file: input.file, line });
  const location = locate(1);
  const { bytes, layers } = unwrapBase64('text' in input ? Buffer.from(input.text) : Buffer.from(input.bytes));
  const decodedParts = decodeUserDataParts(bytes, layers > 0 ? () => location : locate);
  const isForeign = decodedParts.every(({ foreign }) => foreign);
  const base64Issue: UserDataFormatIssue = { code: 'user-data-double-base64', isIgnored: layers > 1, location };
  const markIgnored = (part: UserDataPart): UserDataPart => ({ ...part, issue: base64Issue });
  const parseResult = processUserDataParts(
    layers > 1 && !isForeign ? decodedParts.map(markIgnored) : decodedParts,
    location,
  );
  const size = computeMinimumSize(bytes, context);
  const issues = new Set(parseResult.issues);
  if (layers === 1 && !isForeign) issues.add(base64Issue);
  if (size > MAX_USER_DATA_BYTES) issues.add({ code: 'user-data-too-large', byteCount: size, location });
  return { ...parseResult, issues: [...issues] };
}

export function needsShellParser({ scripts, droppedParts, config: { data } }: ParsedUserData): boolean {
  return scripts.length + droppedParts.length > 0 || ['runcmd', 'bootcmd', 'write_files'].some((key) => key in data);
}

function summarizeActions({ config: { data }, scripts }: ParsedUserData): string[] {
  const formatCount = (verb: string, items: unknown, noun: string): string[] =>
    Array.isArray(items) && items.length > 0 ? [`${verb} ${formatQuantity(items.length, noun)}`] : [];
  const filterScriptsByKind = (requestedKind: string): unknown[] =>
    scripts.filter(({ kind }) => kind === requestedKind);
  return [
    ...formatCount('runs', filterScriptsByKind('boothook'), 'boothook'),
    ...formatCount('runs', data.bootcmd, 'bootcmd command'),
    ...formatCount('writes', data.write_files, 'file'),
    ...formatCount('installs', data.packages, 'package'),
    ...formatCount('runs', filterScriptsByKind('script'), 'script'),
    ...formatCount('runs', data.runcmd, 'runcmd command'),
  ];
}

function describeUnparsedScript(parseResult: UserDataParseResult): string | undefined {
  const script = listScriptsInRunOrder(parseResult).find(
    (candidate) =>
      !candidate.isParsed && SHELLS.has(candidate.shebang?.program ?? 'sh') && !findShellSyntaxError(candidate),
  );
  return (
    script &&
    `the script at ${describeSourceLocation(script.source.locateLine(1))} cannot be parsed, is over 256 KiB or is nested too deeply`
  );
}

export function buildUserDataEvidence(
  parseResult: UserDataParseResult,
  { isUnrendered }: UserDataContext = {},
): UserData {
  const { location, foreign: otherConsumer, parts, issues, legacyIssues } = parseResult;
  const unreadReason = parseResult.unread ?? describeUnparsedScript(parseResult);
  return {
    location,
    parts,
    issues,
    ...(legacyIssues.length > 0 && { legacyIssues }),
    plannedActions: summarizeActions(parseResult),
    ...(otherConsumer
      ? { otherConsumer }
      : {
          logins: analyzeUserDataLogins(parseResult),
          commands: analyzeUserDataCommands({ ...parseResult, unread: unreadReason }, isUnrendered),
        }),
    ...(unreadReason && { unreadReason }),
  };
}

/** Parses and analyzes the user data in `input`. Requires `loadShellParser()`. */
export function analyzeUserData(input: UserDataInput, context: UserDataContext = {}): UserData {
  const userData = buildUserDataEvidence(parseUserData(input, context), context);
  const missingLine = 'text' in input ? findMissingLine(input) : undefined;
  return missingLine ? { ...userData, unreadReason: missingLine.missing, unreadInput: missingLine.input } : userData;
}
