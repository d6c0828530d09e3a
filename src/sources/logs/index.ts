export { readLogChunks } from './input.ts';
export { readLog } from './read.ts';
