import { join } from 'shlex';
import type { ApiCall, ApiValue, CallResult } from '../../model/api-call.ts';
import type { AwsScope } from '../../model/evidence.ts';
import { formatAwsOption } from '../../util/aws-option.ts';

/** `true` is a flag without a value; `shell` is passed to the shell as it is. */
type Flags = Record<string, string | number | true | { shell: string }>;

export function formatEc2Command(scope: AwsScope, operation: string, flags: Flags): string {
  const allFlags: Flags = {
    ...flags,
    region: scope.region.value,
    ...(scope.profile && { profile: scope.profile.value }),
  };
  const words = Object.entries(allFlags).map(([name, value]) => {
    if (value === true) return `--${name}`;
    return typeof value === 'object' ? `--${name} ${value.shell}` : join(formatAwsOption(name, String(value)));
  });
  return `aws ec2 ${operation} ${words.join(' ')}`;
}

function toKebabCase(name: string): string {
  return name.replace(/(?<=.)[A-Z]/g, '-$&').toLowerCase();
}

/** Formats `value` in the AWS CLI's shorthand syntax, in which a top-level list or structure has no brackets. */
function formatShorthand(value: ApiValue, depth = 0): string {
  if (Array.isArray(value)) {
    const items = value.map((item) => formatShorthand(item, depth && depth + 1)).join(',');
    return depth > 0 ? `[${items}]` : items;
  }
  if (typeof value !== 'object')
    return depth > 0 && /[^\w.:/-]/.test(String(value)) ? JSON.stringify(value) : String(value);
  const fields = Object.entries(value)
    .map(([name, field]) => `${name}=${formatShorthand(field, depth + 1)}`)
    .join(',');
  return depth > 0 ? `{${fields}}` : fields;
}

function toFlag(field: string, value: ApiValue | CallResult): [string, Flags[string]] {
  // The AWS CLI has its own spellings for these two fields of a network ACL entry.
  if (field === 'Egress') return [value ? 'egress' : 'ingress', true];
  if (field === 'Protocol' && value === '6') return ['protocol', 'tcp'];
  const name = toKebabCase(field);
  if (typeof value === 'object' && 'variable' in value) return [name, { shell: `"$${value.variable}"` }];
  return [name, value === true || formatShorthand(value)];
}

/**
 * Formats `calls`, whose top-level lists have one item each, as AWS CLI commands. They share variables, so they must run in one POSIX
 * shell.
 */
export function formatAwsCommands(calls: ApiCall[], scope: AwsScope): string[] {
  const lines: string[] = [];
  for (const { operation, input, result, requiresPrevious } of calls) {
    const command = formatEc2Command(scope, toKebabCase(operation), {
      ...Object.fromEntries(Object.entries(input).map(([field, value]) => toFlag(field, value))),
      ...(result && { query: result.query, output: 'text' }),
    });
    const line = result ? `${result.variable}=$(${command})` : command;
    lines.push(requiresPrevious ? `${lines.pop()} && ${line}` : line);
  }
  return lines;
}
