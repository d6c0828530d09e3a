export { terraformAdapter } from './adapter.ts';
// The evaluator, the network model and the AWS lookups, for the adapters of other HCL tools.
export { isArgumentSet, toBooleanFact, toLiteralString, toStringFact } from './aws/arguments.ts';
export { buildAwsModel } from './aws/index.ts';
export { type AwsModel, getPrimaryInterface } from './aws/model.ts';
export type {
  AttributeSupplier,
  BlockView,
  ModuleInstance,
  ProviderConfiguration,
  ResourceInstance,
} from './configuration.ts';
export {
  type ConnectionCaller,
  createCallerResolver,
  PLACEHOLDER_SOURCE_IP,
  parseSourceFlag,
  resolveRunnerInstanceId,
} from './connections/caller.ts';
export { createValueView, EvaluatedBlock } from './eval/block.ts';
export { evaluateCandidates } from './eval/candidates.ts';
export { parseAttributeBlocks } from './eval/nested-blocks.ts';
export { buildWithAwsLookups, type LookupState } from './lookup/index.ts';
export { setConstant } from './origins/assignments.ts';
export { DOWNLOADED_MODULE_PATH } from './origins/source-lines.ts';
export { buildOutline } from './outline.ts';
export { collectPreflightEvidence } from './preflight.ts';
export { findStateOwners, type StateOwner } from './state-owners.ts';
export { resolveStateTarget, type StateTarget } from './state-target.ts';
export { getArgumentText } from './text/index.ts';
export { type UserDataAnalyzer, UserDataCollector } from './user-data/collector.ts';
export * from './wrapper.ts';

type ProvisionerReaders = typeof import('./provisioners/local-files.ts') &
  typeof import('./provisioners/remote-steps.ts');

/** Loads the readers of inline commands and local files, which import the shell parser. */
export async function importProvisionerReaders(): Promise<ProvisionerReaders> {
  return { ...(await import('./provisioners/local-files.ts')), ...(await import('./provisioners/remote-steps.ts')) };
}
