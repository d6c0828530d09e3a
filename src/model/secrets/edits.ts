import type { Report } from '../report.ts';

/**
 * Removes from `masked` the edits that differ from those of `original`, the same report before masking. Applying one
 * would write the mask into the user's file.
 */
export function removeMaskedEdits(masked: Report, original: Report): Report {
  if (masked === original) return masked;
  const findings = masked.findings.map((finding, index) => {
    // Masking copies only the objects that it changes.
    if (!finding.fix?.edits || finding.fix.edits === original.findings[index]?.fix?.edits) return finding;
    const { edits: _edits, ...fix } = finding.fix;
    return { ...finding, fix };
  });
  return { ...masked, findings };
}
