import type { Finding } from '../model/report.ts';
import { formatList } from '../util/text.ts';
import { defineFinding, defineFindings } from './finding.ts';
import { toReportFinding } from './finding-entry.ts';

export const overrideFindings = defineFindings({
  'evidence-rejudged': defineFinding<{ overrides: string[] }>({
    layer: 'local',
    severity: 'note',
    formatSummary: () => 'The saved evidence was checked with different connection settings.',
    formatMessage: ({ overrides }) =>
      `The saved configuration was checked for ${formatList(overrides)}. Any saved connection attempt used other settings, so it is omitted.`,
  }),
});

/** Creates the note that the saved evidence of `targetId` was evaluated with the settings in `overrides`. */
export function createOverrideNote(targetId: string, overrides: string[]): Finding {
  return toReportFinding(overrideFindings.create('evidence-rejudged', { overrides }), targetId, undefined);
}
