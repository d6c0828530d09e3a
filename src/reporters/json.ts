import type { Log } from 'sarif';
import type { MaskedReport } from '../model/masked-report.ts';
import type { ErrorReport } from '../model/report.ts';
import type { UndoReport } from '../model/undo-report.ts';
import { serializeReport } from '../model/wire/serialize.ts';
import { escapeUnprintable } from '../util/text.ts';
import { escapeWorkflowCommands } from './workflow-commands.ts';

function escapeCodeUnit(codeUnit: string): string {
  return `\\u${codeUnit.charCodeAt(0).toString(16).padStart(4, '0')}`;
}

/** Renders `report` with its released keys and a final newline. The text is safe to show in a terminal. */
export function renderJson(report: MaskedReport | ErrorReport | UndoReport | Log): string {
  // JSON.stringify escapes only the controls below U+0020.
  const json = JSON.stringify('targets' in report ? serializeReport(report) : report, null, 2).replace(
    /[^\n -~]/gu,
    (character) =>
      escapeUnprintable(character) === character ? character : character.split('').map(escapeCodeUnit).join(''),
  );
  return escapeWorkflowCommands(`${json}\n`, (hex) => `\\u00${hex}`);
}
