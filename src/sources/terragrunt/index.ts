export { terragruntAdapter } from './adapter.ts';
