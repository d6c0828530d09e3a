import { resolve } from 'node:path';
import type { CodeSplittingGroup, OutputChunk } from 'rolldown';

/**
 * Returns a group that merges the modules which the same `loadPhases` need, because Node resolves, reads and links each
 * chunk in sequence. A phase lists the source files that are imported together. `chunks` is the result of automatic
 * splitting, whose imports omit what tree shaking removes. A module keeps its automatic chunk if no phase
 * needs it, or only `unmergedPhase`.
 */
export function groupByLoadPhase(
  chunks: OutputChunk[],
  loadPhases: Record<string, string[]>,
  unmergedPhase: string,
): CodeSplittingGroup {
  const chunksByFileName = new Map(chunks.map((chunk) => [chunk.fileName, chunk]));
  const phasesByModule = new Map<string, string[]>();
  for (const [phase, paths] of Object.entries(loadPhases)) {
    const loadedChunks = new Set(paths.map((path) => findChunk(chunks, resolve(path))));
    // Iteration also visits the chunks that it adds.
    for (const { imports, moduleIds } of loadedChunks) {
      for (const fileName of imports) {
        const importedChunk = chunksByFileName.get(fileName);
        if (importedChunk) loadedChunks.add(importedChunk);
      }
      for (const id of moduleIds) phasesByModule.getOrInsert(id, []).push(phase);
    }
  }
  const getGroupName = (id: string): string | undefined => {
    const name = phasesByModule.get(id)?.join('.');
    return name === unmergedPhase ? undefined : name;
  };
  return { name: getGroupName, includeDependenciesRecursively: false };
}

function findChunk(chunks: OutputChunk[], moduleId: string): OutputChunk {
  const chunk = chunks.find(({ moduleIds }) => moduleIds.includes(moduleId));
  if (!chunk) throw new Error(`LOAD_PHASES lists ${moduleId}, which no chunk contains.`);
  return chunk;
}
