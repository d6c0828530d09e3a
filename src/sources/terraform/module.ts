import { type Fact, getKnownValue } from '../../model/fact.ts';
import type { IgnoreComment } from '../../model/ignore.ts';
import type { Attribute, Block } from '../../parsers/hcl/syntax/ast.ts';

/** The files of one directory, with its override files merged. Locations are relative to the root module. */
export interface TerraformModule {
  /** The value of `path.module`, which is `.` for the root module. */
  dir: string;
  hasTofuFiles: boolean;
  /** The `terraform` blocks. */
  settings: Block[];
  providers: Block[];
  variables: Map<string, Block>;
  locals: Map<string, Attribute>;
  outputs: Map<string, Block>;
  /** By `TYPE.NAME`, `data.TYPE.NAME` or `ephemeral.TYPE.NAME`. */
  resources: Map<string, Block>;
  calls: Map<string, ModuleCall>;
  /** `moved`, `import`, `removed`, `check` and any other top-level block. */
  otherBlocks: Block[];
  ignoreComments: IgnoreComment[];
  /**
   * Set if a wrapper applies this module as a root module of its own: the root's calls that represent the
   * configurations applied before it.
   */
  priorUnits?: string[];
}

export interface ModuleCall {
  block: Block;
  /** Missing if the module is not installed. */
  module: Fact<TerraformModule>;
}

/** Lists `root` and all its descendant modules, parents first. */
export function listModules(root: TerraformModule): TerraformModule[] {
  const children = [...root.calls.values()].flatMap(({ module }) => getKnownValue(module) ?? []);
  return [root, ...children.flatMap(listModules)];
}

/** Lists the keys of `resources` in `root` and all its descendants. */
export function listResourceBlockNames(root: TerraformModule): string[] {
  return listModules(root).flatMap(({ resources }) => [...resources.keys()]);
}

export function hasResourceBlock(root: TerraformModule, predicate: (block: Block) => boolean): boolean {
  return listModules(root).some(({ resources }) => resources.values().some(predicate));
}

/** Returns the module's `backend` or `cloud` block. */
export function findBackendBlock({ settings }: TerraformModule): Block | undefined {
  return settings.flatMap(({ body }) => body.blocks).findLast(({ type }) => type === 'backend' || type === 'cloud');
}

/** Creates a module without blocks. Its `calls` are unresolved blocks or `ModuleCall`s, as the caller needs. */
export function createEmptyModule<Call>(
  dir: string,
  hasTofuFiles = false,
): Omit<TerraformModule, 'calls'> & { calls: Map<string, Call> } {
  return {
    dir,
    hasTofuFiles,
    settings: [],
    providers: [],
    variables: new Map(),
    locals: new Map(),
    outputs: new Map(),
    resources: new Map(),
    calls: new Map(),
    otherBlocks: [],
    ignoreComments: [],
  };
}
