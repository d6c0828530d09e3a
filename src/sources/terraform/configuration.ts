import type { MissingInput } from '../../model/fact.ts';
import type { SourceLocation } from '../../model/network.ts';
import type { ScopedExpression, TraceableObject } from '../../parsers/hcl/eval/scope.ts';
import type { Attribute, Block } from '../../parsers/hcl/syntax/ast.ts';
import { type ObjectValue, Unknown, type Value } from '../../parsers/hcl/values/value.ts';
import type { TerraformModule } from './module.ts';

/** A block that is evaluated lazily and cached. Reads never throw: an evaluation error becomes an `Unknown`. */
export interface BlockView {
  location: SourceLocation;
  labels: string[];
  /** Returns the value of the argument `name`, or `null` if it is not set. */
  get(name: string): Value;
  /** Returns the syntax node of the argument `name`. */
  getSyntax(name: string): Attribute | undefined;
  /** Returns the argument's expression and scope, for tracing its text. Absent if the block was built from a value. */
  getScopedExpression?(name: string): ScopedExpression | undefined;
  /**
   * Lists the nested blocks of `type` in order, including expanded `dynamic` blocks, the `name = [{ … }]` form and JSON
   * objects. An `Unknown` represents any number of blocks.
   */
  listBlocks(type: string): (BlockView | Unknown)[];
}

/** An unknown number of blocks, each of which has the shape of `representative`. */
export class UnknownBlocks extends Unknown {
  readonly representative: BlockView;

  constructor(cause: string | Unknown, representative: BlockView) {
    super(cause);
    this.representative = representative;
  }
}

/** The `outputs` of a `terraform_remote_state` whose state could not be read. */
export class UnreadOutputs extends Unknown {}

export interface ModuleInstance {
  /** For example, `module.app["a"].module.net`. Empty for the root module. */
  address: string;
  module: TerraformModule;
  parent?: ModuleInstance;
  /** The `module` block that creates this instance. */
  call?: BlockView;
}

export interface ProviderConfiguration {
  /** For example, `aws` or `aws.replica`, as named in the module that configures it. */
  name: string;
  /** Absent for an implicit default configuration. */
  block?: BlockView;
}

/**
 * One instance of a resource block. `get` and `listBlocks` return configured or planned values. `self` is in scope in
 * provisioners and connections.
 */
export interface ResourceInstance extends BlockView {
  address: string;
  mode: 'managed' | 'data' | 'ephemeral';
  type: string;
  name: string;
  key?: string | number;
  module: ModuleInstance;
  block: Block;
  /**
   * Set if `count` or `for_each` is unknown, here or on an ancestor module. The instance then represents zero or more
   * instances.
   */
  uncertainty?: Unknown;
  /** Evaluates `ADDRESS.name`: the supplied value, else the configured value, else a symbolic reference. */
  getAttribute(name: string): Value;
  /** Resolves the provider configuration through aliases and `providers` maps. */
  getProvider(): ProviderConfiguration | Unknown;
}

/** The value of a reference to a whole resource instance. */
export interface ResourceValue extends TraceableObject {
  resource: ResourceInstance;
}

/**
 * Supplies attributes that are not in the configuration: from a plan, a state, an AWS lookup or emulated provider
 * logic.
 */
export type AttributeSupplier = (resource: ResourceInstance, name: string) => Value | undefined;

/** The known values of a plan, which override the configured arguments. All other arguments are evaluated. */
export interface PlanOverlay {
  /**
   * Lists the `count` or `for_each` keys of the block at `address`, such as `module.app["a"].aws_subnet.a` or
   * `module.app`. Returns `undefined` if the plan does not record them.
   */
  listInstanceKeys(address: string): (string | number)[] | undefined;
  /**
   * Returns the planned values of the instance at `address`. Nested blocks are arrays of objects, and values known only
   * after apply are `Unknown`.
   */
  getValues(address: string): ObjectValue | undefined;
}

/** A module that could not be read, so it may contain any resource. */
export interface UnreadModule {
  address: string;
  reason: string;
  input?: MissingInput;
  call: BlockView;
}

/** A lazily evaluated configuration. */
export interface Configuration {
  root: ModuleInstance;
  /** Set if a wrapper assembles the working directory: the root module's directory is laid over `lowerDir`. */
  overlay?: { lowerDir?: string; mayCreateFile(absolutePath: string): boolean };
  /** Lists the instances of the blocks that satisfy `predicate`, in every module. Other blocks are not expanded. */
  filterResources(predicate: (block: Block) => boolean): ResourceInstance[];
  /** Lists the instances of `type`, such as `aws_instance` or `data.aws_ami`. The result is cached. */
  listResources(type: string): ResourceInstance[];
  findResource(address: string): ResourceInstance | undefined;
  /** Lists the resources that `removed` blocks with provisioners destroy. Their `block.type` is `removed`. */
  listRemovedResources?(): ResourceInstance[];
  listUnreadModules(): UnreadModule[];
  /** Checks whether Terraform completes `dependency`, including its provisioners, before it starts `dependent`. */
  dependsOn(dependent: ResourceInstance, dependency: ResourceInstance): boolean;
  /**
   * Lists the managed resources of `type` that Terraform completes before `resource`, or in no defined order with it.
   * Unlike `listResources`, it is safe to call while an attribute of `resource` is being evaluated.
   */
  listOrderedResources?(resource: ResourceInstance, type: string, order: 'before' | 'unordered'): ResourceInstance[];
  /** Returns every string evaluated so far that is sensitive or derived from a sensitive value. */
  getSecrets(): ReadonlySet<string>;
  /** The subset of the secrets that are marked sensitive in their entirety. */
  markedSecrets?: ReadonlySet<string>;
}

export function listResourcesByTypes(configuration: Configuration, types: string[]): ResourceInstance[] {
  return types.flatMap((type) => configuration.listResources(type));
}

/** Returns the resource that `value` refers to, if `value` is a symbolic reference to one of its attributes. */
export function findReferencedResource(configuration: Configuration, value: Value): ResourceInstance | undefined {
  return value instanceof Unknown && value.reference ? configuration.findResource(value.reference.address) : undefined;
}
