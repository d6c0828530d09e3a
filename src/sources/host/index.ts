export { buildInspectionCommand } from './command.ts';
export { buildConsoleScript, MAX_HOST_OUTPUT_MIB, parseHostOutput } from './console.ts';
export { parseInspection } from './parse.ts';
