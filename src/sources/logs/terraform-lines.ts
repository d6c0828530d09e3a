import * as v from 'valibot';
import type { TerraformLogDiagnostic } from './diagnostics.ts';

/** A log line about one resource: its status, or the output of one of its provisioners. */
export interface ResourceProgress {
  address: string;
  provisioner?: string;
  text: string;
}

const PROGRESS_MARKER =
  /(?: \(deposed object \w+\))?(?: \((remote-exec|file|local-exec|chef|habitat|puppet|salt-masterless)\):(?: |$)|: (?=Provisioning with|(?:Creation|Destruction|Modifications|Read) complete|(?:Still \w+|Creating|Destroying|Modifying|Reading|Refreshing state)\.\.\.))/;
const ADDRESS =
  /(?:^|[^\w.-])((?:[A-Za-z_][\w-]*(?:\[(?:\d+|"(?:[^"\\]|\\.)*")\])?\.)+[\w-]+(?:\[(?:\d+|"(?:[^"\\]|\\.)*")\])?)$/;
/** Limits the search on a long line. Even addresses in deeply nested modules are much shorter. */
const MAX_ADDRESS_LENGTH = 600;

/** Caches the last result, because consecutive lines usually belong to the same resource. */
let cachedAddress: { prefix: string; address?: string } = { prefix: '' };

/**
 * Returns the resource address at the end of `prefix`. Normalizes `.1` to `[1]`, since Terraform before 0.12 prints
 * both.
 */
function parseTrailingAddress(prefix: string): string | undefined {
  if (prefix !== cachedAddress.prefix)
    cachedAddress = { prefix, address: ADDRESS.exec(prefix)?.[1]?.replace(/\.(\d+)$/, '[$1]') };
  return cachedAddress.address;
}

/** Parses a resource's progress line. The address is read backward from the marker, so any prefix may precede it. */
export function parseProgressLine(text: string): ResourceProgress | undefined {
  const marker = PROGRESS_MARKER.exec(text);
  const address =
    marker && parseTrailingAddress(text.slice(Math.max(0, marker.index - MAX_ADDRESS_LENGTH), marker.index));
  return address ? { address, provisioner: marker[1], text: text.slice(marker.index + marker[0].length) } : undefined;
}

const OptionalString = v.optional(v.string());
const EventSchema = v.object({
  '@level': v.string(),
  '@message': v.string(),
  type: OptionalString,
  hook: v.optional(
    v.object({
      resource: v.optional(v.object({ addr: v.string() })),
      provisioner: OptionalString,
      output: OptionalString,
    }),
  ),
  diagnostic: v.optional(
    v.object({
      summary: v.string(),
      detail: OptionalString,
      address: OptionalString,
      range: v.nullish(v.object({ filename: v.string(), start: v.object({ line: v.number() }) })),
    }),
  ),
});

export interface TerraformJsonLine {
  level: string;
  message: string;
  /** Absent in TF_LOG=json. */
  type?: string;
  progress?: ResourceProgress;
  diagnostic?: TerraformLogDiagnostic;
}

function tryParseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

/** Parses a line of `-json` output. For a truncated line, returns only the level. */
export function parseTerraformJsonLine(text: string, line: number): TerraformJsonLine | undefined {
  const level = text.includes('@level"') && /"@level": ?"(\w+)"/.exec(text);
  if (!level) return undefined;
  const { success, output } = v.safeParse(EventSchema, tryParseJson(text.slice(text.lastIndexOf('{', level.index))));
  if (!success) return { level: level[1] ?? '', message: '', type: 'unreadable' };
  const { '@level': severity, '@message': message, type, hook, diagnostic } = output;
  const address = hook?.resource?.addr.slice(0, MAX_ADDRESS_LENGTH);
  const range = diagnostic?.range;
  return {
    level: severity,
    message,
    type,
    progress:
      address && type === 'provision_progress'
        ? { address, provisioner: hook?.provisioner, text: hook?.output ?? '' }
        : parseProgressLine(message),
    diagnostic: diagnostic && {
      line,
      title: diagnostic.summary,
      detail: diagnostic.detail ?? '',
      address: diagnostic.address?.slice(0, MAX_ADDRESS_LENGTH),
      declarationLocation: range
        ? { file: range.filename.slice(0, MAX_ADDRESS_LENGTH), line: range.start.line }
        : undefined,
    },
  };
}
