import { escapeUnprintable } from '../../util/text.ts';
import { formatCidr } from '../address.ts';
import { toHclString } from '../hcl-string.ts';
import type { Report } from '../report.ts';
import { collectStrings, mapStrings } from './map-strings.ts';

const MASK = '(sensitive)';
/** A shorter secret, such as "22" or "web", also occurs inside other words, so it is masked only as a whole word. */
const MIN_SUBSTRING_MATCH_LENGTH = 8;
/** A shorter prefix of a secret could match the end of any word. */
const MIN_PREFIX_LENGTH = 3;
/** Longer secrets are assumed never to become an HCL or shell identifier. */
const MAX_IDENTIFIER_LENGTH = 256;
/** These fields contain enumerated values and file names. Other tools parse them, and they never contain a secret. */
const STRUCTURAL_KEYS = new Set('verdict code severity layer status location ignored symptom stage kind'.split(' '));
/** These fields contain a Terraform address, which must stay intact, or an ID or host, which may itself be a secret. */
const IDENTIFIER_KEYS = new Set(['id', 'target', 'otherTargets', 'resource']);

/** Replaces each of `texts` in `report` with `replacement`, longest first so that no remainder is left. */
export function replaceInReport<T = Report>(report: T, texts: Iterable<string>, replacement: string): T {
  const json = JSON.stringify(report);
  const presentTexts = [...new Set(texts)]
    .filter((text) => text !== '' && json.includes(JSON.stringify(text).slice(1, -1)))
    .sort((left, right) => right.length - left.length);
  if (presentTexts.length === 0) return report;
  const replaceSecret = (text: string, secret: string): string => {
    if (secret.length >= MIN_SUBSTRING_MATCH_LENGTH) return text.replaceAll(secret, replacement);
    return text.replace(new RegExp(`(?<!\\w\\.?)${RegExp.escape(secret)}(?!\\.?\\w)`, 'g'), replacement);
  };
  const rewriteText = (text: string, key: string): string =>
    IDENTIFIER_KEYS.has(key) && !presentTexts.includes(text.trim()) ? text : presentTexts.reduce(replaceSecret, text);
  return mapStrings(report, rewriteText, STRUCTURAL_KEYS);
}

/** Finds the prefixes of `secrets` that end a truncated excerpt in `report`. */
function findTruncatedSecrets(report: unknown, secrets: string[]): string[] {
  const excerpts = [...collectStrings(report)].flatMap((text) => text.split('…').slice(0, -1));
  return excerpts.flatMap((excerpt) =>
    secrets.flatMap((secret) => {
      const prefix = secret.slice(0, MIN_PREFIX_LENGTH);
      for (let index = excerpt.indexOf(prefix); prefix && index !== -1; index = excerpt.indexOf(prefix, index + 1)) {
        if (secret.startsWith(excerpt.slice(index))) return [`${excerpt.slice(index)}…`];
      }
      return [];
    }),
  );
}

function listQuotedForms(secret: string): string[] {
  const shellQuoted = secret.replace(/'+/g, `'"$&"'`);
  return [
    JSON.stringify(secret).slice(1, -1),
    toHclString(secret).slice(1, -1),
    escapeUnprintable(secret),
    shellQuoted,
  ];
}

/** Lists the forms of `secret` as the name of a block or a template variable in a fix. */
function listIdentifierForms(secret: string): string[] {
  if (secret.length > MAX_IDENTIFIER_LENGTH) return [];
  return [secret.replace(/[^\w-]+/g, '_'), secret.replace(/^(?:var|local)\./, '').replace(/\W/g, '_')];
}

/** Masks `secrets` in `report`, including their trimmed, lowercase, quoted, identifier and /32-stripped forms. */
export function maskSecrets<T = Report>(report: T, secrets: Iterable<string>): T {
  const forms = [...secrets]
    .map((secret) => secret.trim())
    .flatMap((secret) => [
      secret,
      secret.toLowerCase(),
      ...listQuotedForms(secret),
      ...listIdentifierForms(secret),
      formatCidr(secret),
    ]);
  if (forms.length === 0) return report;
  return replaceInReport(report, [...forms, ...findTruncatedSecrets(report, forms)], MASK);
}
