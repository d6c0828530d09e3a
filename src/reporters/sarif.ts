import { createHash } from 'node:crypto';
import { isAbsolute, resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import type { Location, Log, ReportingDescriptor, Result } from 'sarif';
import { version } from '../../package.json';
import type { MaskedReport } from '../model/masked-report.ts';
import type { Finding, Fix } from '../model/report.ts';
import { escapeUnprintable } from '../util/text.ts';
import { renderJson } from './json.ts';
import { type ReportDirectories, rebaseEdits, resolveFindingFile } from './locations.ts';
import { listFindingSentences } from './wording.ts';

const SCHEMA_URL = 'https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json';
/** GitHub's limit for a rule's descriptions. */
const MAX_DESCRIPTION_LENGTH = 1024;

/** Escapes `text` for SARIF, where even in plain text `{0}` is a placeholder and `[a](b)` is a link. */
function escapeSarifText(text: string): string {
  const escapedText = text.replace(/[{}]/g, '$&$&');
  return escapedText.includes('](') ? escapedText.replace(/[\\[\]]/g, '\\$&') : escapedText;
}

function buildRuleDescriptor(code: string, page: string | undefined): ReportingDescriptor {
  if (page === undefined) return { id: code };
  const [, firstParagraph = code] = page.split(/\r?\n\r?\n/);
  const description = escapeSarifText(firstParagraph.replace(/\s+/g, ' ')).slice(0, MAX_DESCRIPTION_LENGTH);
  return {
    id: code,
    shortDescription: { text: description.replace(/(?<=\.) [A-Z].*/, '') },
    fullDescription: { text: description },
    help: { text: page, markdown: page },
  };
}

function buildLocation(finding: Finding, directories: ReportDirectories): Location {
  const { target, otherTargets = [], resource, location } = finding;
  const names = new Set([resource ?? target, target, ...otherTargets]);
  const logicalLocations = [...names].map((name) => ({ fullyQualifiedName: name, kind: 'resource' }));
  const file = resolveFindingFile(finding, directories);
  if (file === undefined) return { logicalLocations };
  // SARIF consumers reject a relative URI that leaves its base directory.
  const artifactLocation =
    file.startsWith('../') || isAbsolute(file)
      ? { uri: pathToFileURL(resolve(directories.root, file)).href }
      : { uri: file.split('/').map(encodeURIComponent).join('/'), uriBaseId: '%SRCROOT%' };
  return { physicalLocation: { artifactLocation, region: { startLine: location?.line } }, logicalLocations };
}

/** Hashes only the fields of a finding that are stable across runs and do not depend on line numbers. */
function computeFingerprint({ code, target, resource, location }: Finding): string {
  return createHash('sha256')
    .update(JSON.stringify([code, target, resource, location?.file]))
    .digest('hex')
    .slice(0, 32);
}

export function renderSarif(
  report: MaskedReport,
  directories: ReportDirectories,
  readPage: (code: string) => string | undefined,
): string {
  const { verdict, summary, findings } = report;
  const codes = [...new Set(findings.map(({ code }) => code))];
  const occurrenceCounts = new Map<string, number>();
  // The edits of a single configuration are relative to its directory, as released.
  const rebaseFix = (fix: Fix | undefined): Fix | undefined =>
    report.configurations && fix?.edits ? { ...fix, edits: rebaseEdits(fix.edits, directories) } : fix;
  const results = findings.map((finding): Result => {
    const { code, layer, undecided, ignored, fix } = finding;
    const fingerprint = computeFingerprint(finding);
    occurrenceCounts.set(fingerprint, (occurrenceCounts.get(fingerprint) ?? 0) + 1);
    const severity = ignored?.was ?? finding.severity;
    return {
      ruleId: code,
      ruleIndex: codes.indexOf(code),
      // A consumer that does not support suppressions must not treat an ignored finding as an error.
      level: finding.severity,
      message: { text: escapeSarifText(listFindingSentences(finding).map(escapeUnprintable).join('\n')) },
      locations: [buildLocation(finding, directories)],
      partialFingerprints: { 'sshwhy/v1': `${fingerprint}:${occurrenceCounts.get(fingerprint)}` },
      suppressions: ignored ? [{ kind: ignored.by === 'comment' ? 'inSource' : 'external' }] : [],
      properties: { layer, severity: undecided ? 'undecided' : severity, fix: rebaseFix(fix) },
    };
  });
  const driver = { name: 'sshwhy', version, rules: codes.map((code) => buildRuleDescriptor(code, readPage(code))) };
  const log: Log = {
    $schema: SCHEMA_URL,
    version: '2.1.0',
    runs: [{ tool: { driver }, results, properties: { verdict, summary } }],
  };
  return renderJson(log);
}
