// The interface for the adapter of a tool that runs Terraform, such as Terragrunt.
export type { Configuration } from './configuration.ts';
export { evaluateConfiguration } from './eval/index.ts';
export { EvaluatedModule } from './eval/module-instance.ts';
export { createCallArgumentEvaluator } from './eval/module-source.ts';
export type { WrapperInput } from './eval/variables.ts';
export { parseVariableFlags } from './load/cli-args.ts';
export { readWorkspaceName } from './load/data-dir.ts';
export { listDirectoryFiles, parseByExtension, readSourceBytes } from './load/files.ts';
export { selectConfigurationFiles } from './load/module-directory.ts';
export { loadModules } from './load/modules.ts';
export type { OverlayFile, RootOverlay } from './load/overlay.ts';
export { acceptsPlainText, readRootVariables } from './load/variables.ts';
export { createEmptyModule, listModules, type ModuleCall, type TerraformModule } from './module.ts';
export type { LoadedConfiguration, OpenRequest } from './open.ts';
export { findMemberExpression, findOriginExpression } from './text/origin.ts';
