import type { Evidence } from '../../model/evidence.ts';
import type { Report } from '../../model/report.ts';
import { listEnvironmentSecrets, maskEvidence, UNTRUSTED_TEXT_KEYS } from '../../model/secrets/evidence.ts';
import { diagnose } from '../../rules/index.ts';
import { isMaskablePassword, type Secrets } from './mask.ts';

/** The report fields that contain remote output, or into which a rule can copy it. */
const REPORT_KEYS: ReadonlySet<string> = new Set([...UNTRUSTED_TEXT_KEYS, 'summary', 'message', 'cause', 'cells']);

/** Checks whether two reports differ only in their text. */
export function hasSameFindings(left: Report, right: Report): boolean {
  const toKey = ({ findings }: Report): string => findings.map(({ code, severity }) => `${code} ${severity}`).join();
  return toKey(left) === toKey(right);
}

/**
 * Evaluates `evidence` with its remote output masked, so that no finding can quote a part of a secret.
 * If masking changes the findings, because a rule reads a masked word, the report's text is masked instead.
 */
export function evaluateRedactedEvidence(evidence: Evidence, { env = {} }: Secrets): Report {
  const passwords = listEnvironmentSecrets(env).filter(isMaskablePassword);
  const report = diagnose(evidence);
  const maskedEvidence = maskEvidence(evidence, passwords, UNTRUSTED_TEXT_KEYS);
  if (maskedEvidence === evidence) return report;
  const maskedReport = diagnose(maskedEvidence);
  return hasSameFindings(maskedReport, report) ? maskedReport : maskEvidence(report, passwords, REPORT_KEYS);
}
