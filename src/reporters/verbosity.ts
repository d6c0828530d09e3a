import type { Context, Finding, Layer, Report } from '../model/report.ts';
import { groupFindingsByTarget, isIgnoredBlocker } from '../model/verdict.ts';

/** The notes that answer a flag, give the next step, or change what the verdict means. */
const ESSENTIAL_NOTE_CODES = new Set([
  'flow-log-traffic',
  'flow-log-retrying-source',
  'blocked-by-change',
  'change-recorded',
  'evidence-rejudged',
  'history-incomplete',
  'no-change-recorded',
  'source-ip-changed',
  'instance-in-other-region',
  'log-not-looked-at',
  'log-works-now',
  'model-disagrees',
  'other-way-open',
  'path-changed',
  'path-not-compared',
  'path-unchanged',
  'proxy-output',
  'script-not-removed',
  'source-differs',
  'source-elsewhere',
  'throwaway-accepted',
]);

/** The settings that a finding in each layer is about. */
const SETTINGS_BY_LAYER: Partial<Record<Layer, (keyof Context)[]>> = {
  aws: ['account', 'region', 'profile', 'credentials'],
  address: ['host'],
  route: ['source'],
  nacl: ['port', 'source'],
  'security-group': ['port', 'source'],
  tcp: ['host', 'port'],
  handshake: ['host', 'port'],
  'host-key': ['host'],
  auth: ['user', 'key'],
  shell: ['user'],
};

function isEssentialFinding(finding: Finding): boolean {
  const { severity, undecided, code } = finding;
  return severity !== 'note' || undecided === true || isIgnoredBlocker(finding) || ESSENTIAL_NOTE_CODES.has(code);
}

function isDecidedWarning({ severity, undecided }: Finding): boolean {
  return severity === 'warning' && !undecided;
}

/** Maps the first warning of each code to the later ones. An undecided finding is never grouped. */
export function groupSimilarWarnings({ findings, scanned }: Report): Map<Finding, Finding[]> {
  // A scan already groups its findings by cause.
  const groups = Map.groupBy(scanned ? [] : findings.filter(isDecidedWarning), ({ code }) => code);
  return new Map(groups.values().map((warnings) => [warnings[0] as Finding, warnings.slice(1)]));
}

/**
 * Removes what text output shows only with `--verbose`: notes, all but the first warning of each code, and passing
 * targets unless there is only one or they are a group's.
 */
export function omitDetails(report: Report): Report {
  const repeatedWarnings = new Set([...groupSimilarWarnings(report).values()].flat());
  const findings = report.findings.filter((finding) => isEssentialFinding(finding) && !repeatedWarnings.has(finding));
  if (report.group !== undefined || (report.targets.length === 1 && !report.scanned)) return { ...report, findings };
  const findingsByTarget = groupFindingsByTarget(findings);
  const targets = report.targets.filter(({ id, verdict }) => verdict !== 'ok' || findingsByTarget.has(id));
  return { ...report, findings, targets };
}

/**
 * Returns the settings of `context` that `findings` are about. An undecided finding is about a missing input instead,
 * except that a failed AWS call is about the credentials.
 */
export function filterRelevantSettings(context: Context, findings: Finding[]): Context {
  const names = new Set<string>(
    findings
      .filter(({ severity, undecided, layer }) => severity !== 'note' && (!undecided || layer === 'aws'))
      .flatMap(({ layer }) => SETTINGS_BY_LAYER[layer] ?? []),
  );
  return Object.fromEntries(Object.entries(context).filter(([name]) => names.has(name)));
}
