import { createHash } from 'node:crypto';
import type { Evidence } from '../../model/evidence.ts';
import { isRecord } from '../../util/collections.ts';
import { parseJsonObject } from '../../util/document.ts';
import { checkJsonDepth, createSnapshotError } from './json.ts';
import type { JsonObject } from './migration-steps.ts';
import { FORMAT_VERSION, migrateEvidence } from './migrations.ts';
import { validateEvidence } from './schema.ts';

const FORMAT = 'sshwhy-evidence';

/**
 * Hashes the values of `evidence`, independent of formatting, encoding and key order. The algorithm is the same in
 * every format version.
 */
export function computeChecksum(evidence: unknown): string {
  const sortKeys = (_: string, value: unknown): unknown =>
    isRecord(value)
      ? Object.fromEntries(Object.entries(value).sort(([left], [right]) => (left < right ? -1 : 1)))
      : value;
  return createHash('sha256').update(JSON.stringify(evidence, sortKeys)).digest('hex');
}

export function encodeEvidence(evidence: Evidence): string {
  return `${JSON.stringify({ format: FORMAT, version: FORMAT_VERSION, sha256: computeChecksum(evidence), evidence }, null, 2)}\n`;
}

/** Checks `text` for the format marker only, so it accepts evidence of any version, even if edited. */
export function isEvidenceText(text: string): boolean {
  return parseJsonObject(text)?.format === FORMAT;
}

function describeInvalidEvidence(json: JsonObject | undefined, text: string, path: string): string {
  if (!json && text.trim() === '') return `${path} is empty.`;
  if (!json && text.includes(FORMAT)) return `${path} is truncated or corrupt: it is not valid JSON.`;
  if (json && 'schemaVersion' in json) return `${path} is a report, not evidence: write evidence with --save FILE.`;
  return `${path} is not an evidence file from --save. For AWS CLI JSON output, pass the directory that contains it.`;
}

export function decodeEvidence(text: string, path: string): Evidence {
  const json = parseJsonObject(text);
  if (json?.format !== FORMAT) throw createSnapshotError(describeInvalidEvidence(json, text, path));
  const { version, sha256, evidence } = json;
  if (typeof version !== 'number' || !Number.isInteger(version) || version < 1) {
    throw createSnapshotError(`${path} has no valid format version.`);
  }
  if (version > FORMAT_VERSION) {
    throw createSnapshotError(
      `${path} has format version ${version}, but this sshwhy supports up to ${FORMAT_VERSION}: upgrade it.`,
    );
  }
  checkJsonDepth(evidence, path);
  if (!isRecord(evidence) || sha256 !== computeChecksum(evidence)) {
    throw createSnapshotError(
      `${path} was changed after it was saved (its checksum does not match): use the original file.`,
    );
  }
  migrateEvidence(evidence, version);
  validateEvidence(evidence, path);
  const validEvidence = evidence as unknown as Evidence;
  if (validEvidence.targets.length === 0 && !validEvidence.fleet && !validEvidence.group)
    throw createSnapshotError(`${path} contains no target.`);
  return validEvidence;
}
