import { defineAssumption, defineFindings, type RawFinding } from '../../engine/finding.ts';
import type { EgressRequirement } from '../../model/internet-egress.ts';
import type { Layer } from '../../model/report.ts';
import { formatSourceLocation } from '../../model/value-origin.ts';

export const remoteCodeAssumptions = defineFindings({
  'downloaded-script-assumed-safe': defineAssumption<EgressRequirement>({
    layer: 'script',
    formatMessage: ({ label, location }) =>
      `The script that \`${label}\` downloads (${formatSourceLocation(location)}) is assumed to succeed and to leave SSH access unchanged.`,
  }),
});

/** Creates an assumption in `layer` for each of `downloads` that runs as a script. */
export function listRemoteCodeAssumptions(downloads: EgressRequirement[], layer: Layer): RawFinding[] {
  return downloads
    .filter(({ isExecuted }) => isExecuted)
    .map((download) => ({
      ...remoteCodeAssumptions.create('downloaded-script-assumed-safe', download, { location: download.location }),
      layer,
    }));
}
