// The script and its output when the user runs it, so that nothing else ties the output to the target.
import { stripVTControlCharacters } from 'node:util';
import { quote } from 'shlex';
import { isMissing } from '../../model/fact.ts';
import type { HostInspection, InspectionRequest } from '../../model/host.ts';
import { InputError } from '../../util/input-error.ts';
import { escapeUnprintable } from '../../util/text.ts';
import { buildInspectionCommand } from './command.ts';
import { parseInspection } from './parse.ts';

/** The script prints 24 KB at most, but a console log also has the boot messages and the pasted script. */
export const MAX_HOST_OUTPUT_MIB = 4;

/** Written by cloud-init on each boot, and by the firmware of a Nitro instance. */
const INSTANCE_ID_FILES = '/run/cloud-init/.instance-id /sys/class/dmi/id/board_asset_tag';

/** Builds the script for `request`, followed by a command that prints the host's instance ID, or else `instanceId`. */
export function buildConsoleScript(request: InspectionRequest, instanceId?: string | null): string {
  const listIds = `{ grep -hs '^i-' ${INSTANCE_ID_FILES}; echo ${quote(instanceId ?? '')}; }`;
  return `${buildInspectionCommand(request)}printf '@@instance %s\\n' "$(${listIds} | head -n 1)"\n`;
}

/** Parses the last run in `output`. Throws an `InputError` unless it is for `expected` and `instanceId`. */
export function parseHostOutput(
  output: string,
  expected: InspectionRequest,
  instanceId?: string | null,
): HostInspection {
  const createError = (reason: string): InputError =>
    new InputError('bad-host-output', escapeUnprintable(`Cannot use --host-output: ${reason}.`));
  if (output.length > MAX_HOST_OUTPUT_MIB * 2 ** 20) throw createError(`it exceeds ${MAX_HOST_OUTPUT_MIB} MiB`);
  const inspection = parseInspection(output);
  if (isMissing(inspection))
    throw createError(
      `${inspection.missing}. Run the script of --inspect-host --print as root, and save all its output`,
    );
  const text = stripVTControlCharacters(output);
  const outputInstanceId = /@@instance (i-[\da-f]{17}|i-[\da-f]{8})\b/.exec(
    text.slice(text.lastIndexOf('@@end ')),
  )?.[1];
  const { user, port, source } = inspection.request;
  const comparisons = [
    ['instance', outputInstanceId, instanceId],
    ['user', user, expected.user],
    ['port', port, expected.port],
    ['source IP', source, expected.source],
  ] as const;
  for (const [name, actualValue, expectedValue] of comparisons) {
    if (actualValue !== undefined && expectedValue && actualValue !== expectedValue)
      throw createError(`it is for the ${name} ${actualValue}, and this diagnosis is for ${expectedValue}`);
  }
  return inspection;
}
