import type { SourceLocation } from '../../model/network.ts';
import type { OutlineRow } from '../../model/preflight.ts';
import { formatSourceLocation } from '../../model/value-origin.ts';
import type { Attribute, Block } from '../../parsers/hcl/syntax/ast.ts';
import type { TerraformModule } from './module.ts';

const NON_SECRET_STRING = /"(?:[\da-f.:]+\/\d{1,3}|tcp|udp|-1|allow|deny)"|(?<=\b(?:file|pathexpand)\()"[~\w./-]+"/g;
const REFERENCES_ONLY = /^[\w .,[\]()*-]*$/;
const NUMBER = /(?<![\w[-])-?\d/;
const NUMERIC_ARGUMENT = /port$|^rule_n/;
/** These arguments contain non-secret values that findings often refer to. */
const IDENTIFIER_ARGUMENT =
  /^((bastion_)?(user|host)|ssh_(username|interface|timeout)|timeout|type|ami|instance_type|key_name|region|availability_zone)$/;
const SINGLE_TOKEN_STRING = /^"[\w.-]*"$/;

/**
 * Formats an attribute, and redacts its value unless it is known to be safe: any other string, number or comment could
 * be an unmarked secret.
 */
function formatRedactedAttribute({ name, source }: Attribute): string {
  const remainder = source.replace(IDENTIFIER_ARGUMENT.test(name) ? SINGLE_TOKEN_STRING : NON_SECRET_STRING, '');
  const isSafeToShow = REFERENCES_ONLY.test(remainder) && (NUMERIC_ARGUMENT.test(name) || !NUMBER.test(remainder));
  return `${name} = ${isSafeToShow ? source : '…'}`;
}

function buildRows(item: Block | Attribute, depth: number): OutlineRow[] {
  const { location } = item;
  if (!('body' in item)) {
    return [
      {
        location,
        lastLine: location.line + item.source.split('\n').length - 1,
        depth,
        text: formatRedactedAttribute(item),
      },
    ];
  }
  const text = [item.type, ...item.labels.map((label) => JSON.stringify(label)), '{'].join(' ');
  const childRows = [...item.body.attributes.values(), ...item.body.blocks].flatMap((child) =>
    buildRows(child, depth + 1),
  );
  return [{ location, lastLine: location.line, depth, text }, ...childRows];
}

/** Lists the rows of `files`, ordered by line. Scripts and JSON files are excluded. */
export function buildOutline(files: ReadonlySet<string>, modules: TerraformModule[]): OutlineRow[] {
  const isIncluded = ({ location }: { location: SourceLocation }): boolean =>
    files.has(location.file) && !location.file.endsWith('.json');
  const blocks = modules.flatMap(({ settings, providers, resources, calls, otherBlocks }) => [
    ...[...settings, ...providers, ...resources.values(), ...otherBlocks],
    ...[...calls.values()].map(({ block }) => block),
  ]);
  // A block can contain arguments from an override file, so its rows are filtered too.
  const rows = blocks.flatMap((block) => (isIncluded(block) ? buildRows(block, 0).filter(isIncluded) : []));
  const rowsByLine = new Map(rows.reverse().map((row) => [formatSourceLocation(row.location), row]));
  return [...rowsByLine.values()].sort((left, right) => left.location.line - right.location.line);
}
