export { packerAdapter } from './adapter.ts';
