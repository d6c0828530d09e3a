// Runs the build without the table of some 300 chunks that Rolldown's own command prints.
import { build } from 'rolldown';
import config, { LOAD_PHASES, UNMERGED_PHASE } from '../rolldown.config.ts';
import { groupByLoadPhase } from './chunk-groups.ts';

const { output } = await build({ ...config, write: false, output: { minify: false } });
const chunks = output.filter((file) => file.type === 'chunk');
await build({
  ...config,
  output: { ...config.output, codeSplitting: { groups: [groupByLoadPhase(chunks, LOAD_PHASES, UNMERGED_PHASE)] } },
});
