export { encodeEvidence } from './format.ts';
export { wrapSnapshotErrors } from './json.ts';
export { readSnapshot, type Snapshot } from './read.ts';
export { buildBaselineEvidence, buildReplayEvidence, type SnapshotRequest } from './replay.ts';
export { buildSnapshotTarget, chooseDestinationBySource, mapInstanceRegions, resolveSnapshotSource } from './target.ts';
export { createSaveError, writeAtomically } from './write.ts';

// These modules are slow to load, so callers import them on first use.
export const importOverwriteChecks = (): Promise<typeof import('./overwrite.ts')> => import('./overwrite.ts');
export const importSnapshotReader = (): Promise<typeof import('./read.ts')> => import('./read.ts');
