export { parseAnsibleCommand } from './command-line.ts';
export { DISK_FILES } from './files.ts';
export { loadAnsibleRun } from './run.ts';
export type * from './types.ts';
