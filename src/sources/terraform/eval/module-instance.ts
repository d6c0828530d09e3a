import { isMissing } from '../../../model/fact.ts';
import { FailedValue } from '../../../parsers/hcl/eval/failures.ts';
import { type EvaluationRun, Memo } from '../../../parsers/hcl/eval/run.ts';
import {
  type EvaluationScope,
  type ScopedExpression,
  type TraceableObject,
  toScopedExpression,
} from '../../../parsers/hcl/eval/scope.ts';
import type { Block } from '../../../parsers/hcl/syntax/ast.ts';
import { EvaluationError, type ObjectValue, Unknown, type Value } from '../../../parsers/hcl/values/value.ts';
import type { AttributeSupplier, ModuleInstance, PlanOverlay, ProviderConfiguration } from '../configuration.ts';
import type { ModuleCall, TerraformModule } from '../module.ts';
import { EvaluatedBlock, evaluateAttribute } from './block.ts';
import { combineUncertainty, type Expansion, expandInstances, type InstanceSpec } from './expansion.ts';
import { EvaluatedResource } from './resource.ts';
import {
  createConstantScope,
  isFlagEnabled,
  type RootVariables,
  resolveRootInput,
  VariableDeclaration,
  type WrapperInput,
} from './variables.ts';

/** The state shared by all module instances of a configuration. */
export interface EvaluationContext {
  run: EvaluationRun;
  suppliers: AttributeSupplier[];
  planned?: PlanOverlay;
  inputs: RootVariables;
  getWorkspace(): Value;
  declarations: Map<Block, VariableDeclaration>;
}

/** One instance of a `module` block. `instance` is absent when its module could not be read. */
export interface ModuleCallInstance {
  address: string;
  call: EvaluatedBlock;
  value: Value;
  instance?: EvaluatedModule;
}

/** Creates the root of a reference, such as `var`. Its members can be read by name, but not enumerated. */
function createNamespace(
  prefix: string,
  readMember: (name: string) => Value | undefined,
  getScopedExpression: TraceableObject['getScopedExpression'] = () => undefined,
): TraceableObject {
  return {
    getScopedExpression,
    get: (name) => {
      const value = readMember(name);
      if (value === undefined) throw new EvaluationError(`${prefix}.${name} is not declared`);
      return value;
    },
    keys: () => [],
  };
}

export class EvaluatedModule implements ModuleInstance {
  readonly address: string;
  readonly module: TerraformModule;
  readonly parent?: EvaluatedModule;
  readonly call?: EvaluatedBlock;
  /** The scope of the call's arguments. */
  readonly callScope?: EvaluationScope;
  readonly uncertain?: Unknown;
  readonly scope: EvaluationScope;
  readonly providers: Map<string, ProviderConfiguration> = new Map();
  readonly context: EvaluationContext;
  private readonly values = new Memo<Value>();
  private readonly resources = new Memo<Expansion<EvaluatedResource>>();
  private readonly calls = new Memo<Expansion<ModuleCallInstance>>();

  constructor(
    context: EvaluationContext,
    module: TerraformModule,
    callSite?: InstanceSpec & { parent: EvaluatedModule; call: EvaluatedBlock },
  ) {
    this.context = context;
    this.module = module;
    this.address = callSite?.address ?? '';
    this.parent = callSite?.parent;
    this.call = callSite?.call;
    this.callScope = callSite?.scope;
    this.uncertain = combineUncertainty(callSite?.uncertain, callSite?.parent.uncertain);
    const globals = new Map<string, Value>();
    this.scope = context.run.createScope((name) => globals.getOrInsertComputed(name, () => this.resolveGlobal(name)));
    this.scope.owner = callSite?.scope.owner;
  }

  qualifyAddress(name: string): string {
    return this.address ? `${this.address}.${name}` : name;
  }

  /** Expands the resource `block` into instances, once. `name` is its key in `TerraformModule.resources`. */
  expandResource(name: string, block: Block): Expansion<EvaluatedResource> | Unknown {
    return this.resources.get(name, () =>
      expandInstances(
        block,
        this.qualifyAddress(name),
        this.scope,
        this.context.planned,
        (instanceSpec) => new EvaluatedResource(block, this, instanceSpec),
      ),
    );
  }

  expandCall(name: string, { block, module }: ModuleCall): Expansion<ModuleCallInstance> | Unknown {
    return this.calls.get(`module.${name}`, () =>
      expandInstances(
        block,
        this.qualifyAddress(`module.${name}`),
        this.scope,
        this.context.planned,
        (instanceSpec): ModuleCallInstance => {
          const { address } = instanceSpec;
          const call = new EvaluatedBlock(block, instanceSpec.scope);
          if (isMissing(module)) return { address, call, value: new Unknown(module) };
          const instance = new EvaluatedModule(this.context, module, { ...instanceSpec, parent: this, call });
          const value: TraceableObject = {
            get: (output) => instance.evaluateOutput(output),
            getScopedExpression: (output) =>
              toScopedExpression(module.outputs.get(output)?.body.attributes.get('value'), instance.scope),
            keys: () => module.outputs.keys(),
          };
          return { address, call, instance, value };
        },
      ),
    );
  }

  private resolveGlobal(name: string): Value {
    switch (name) {
      case 'var':
        return this.createVariableNamespace();
      case 'local':
        return createNamespace(
          name,
          (local) => this.evaluateLocal(local),
          (local) => toScopedExpression(this.module.locals.get(local), this.scope),
        );
      case 'module':
        return createNamespace(name, (callName) => {
          const call = this.module.calls.get(callName);
          return call && getExpansionValue(this.expandCall(callName, call));
        });
      case 'data':
      case 'ephemeral':
        return createNamespace(name, (type) => this.createResourceNamespace(`${name}.${type}`));
      case 'resource':
        return createNamespace(name, (type) => this.createResourceNamespace(type));
      case 'path':
        return new Map([
          ['module', this.module.dir],
          ['root', '.'],
          ['cwd', this.context.run.options.rootDir],
        ]);
      case 'terraform':
      case 'tofu':
        return createNamespace(name, (key) => {
          if (key === 'workspace' || key === 'env') return this.context.getWorkspace();
          return key === 'applying' ? new Unknown(`${name}.applying differs between plan and apply`) : undefined;
        });
      default:
        return this.createResourceNamespace(name);
    }
  }

  private getDeclaration(name: string): VariableDeclaration | undefined {
    const block = this.module.variables.get(name);
    return (
      block &&
      this.context.declarations.getOrInsertComputed(block, () => new VariableDeclaration(this.context.run, block))
    );
  }

  private createVariableNamespace(): TraceableObject {
    const readMember = (name: string): Value | undefined => this.evaluateVariable(name);
    return {
      ...createNamespace('var', readMember, (name) => this.findVariableExpression(name)),
      hasFlag: (name, flag) => this.getDeclaration(name)?.hasFlag(flag) ?? false,
      getDeclaredType: (name) => this.getDeclaration(name)?.getDeclaredType(),
    };
  }

  private createResourceNamespace(type: string): ObjectValue {
    return createNamespace(type, (name) => {
      const block = this.module.resources.get(`${type}.${name}`);
      return block && getExpansionValue(this.expandResource(`${type}.${name}`, block));
    });
  }

  evaluateVariable(name: string): Value | undefined {
    const declaration = this.getDeclaration(name);
    if (!declaration) return undefined;
    return this.values.get(`var.${name}`, () => {
      const { call } = this;
      const { run, inputs } = this.context;
      const assignedValue = call
        ? call.getSyntax(name) && call.get(name)
        : resolveRootInput(run, inputs, name, declaration);
      const inputValue = assignedValue === undefined ? this.findWrapperInput(name)?.value : assignedValue;
      const value = declaration.resolveValue(inputValue);
      const typeAttribute = this.module.variables.get(name)?.body.attributes.get('type');
      const tracker = run.failureTracker;
      if (tracker.isApproximate(inputValue ?? null) || tracker.hasApproximateOperand)
        tracker.markApproximate(value ?? null);
      else if (value instanceof FailedValue && value.location === typeAttribute?.location) {
        const attribute = (call ? call.getSyntax(name) : inputs.variables.get(name)) ?? typeAttribute;
        tracker.recordFailure({ error: value.error, attribute, scope: this.callScope ?? this.scope });
      }
      if (value !== undefined) return value;
      if (call) return new Unknown(`${this.address} does not set its required variable ${name}`);
      const reason = `var.${name} has no value (give it with --var, --var-file or TF_VAR_${name})`;
      return new Unknown(reason, { input: { kind: 'variable', name } });
    });
  }

  /** Returns the value that a wrapper gives variable `name`, unless another source takes precedence. */
  findWrapperInput(name: string): WrapperInput | undefined {
    const { inputs } = this.context;
    const block = this.module.variables.get(name);
    return block && (this.call || !inputs.variables.has(name)) ? inputs.findInput?.(this.address, block) : undefined;
  }

  private findVariableExpression(name: string): ScopedExpression | undefined {
    const wrapperInput = this.findWrapperInput(name);
    if (wrapperInput) return wrapperInput.definition;
    const { run, inputs } = this.context;
    const inputExpression = this.call
      ? this.call.getScopedExpression(name)
      : toScopedExpression(inputs.variables.get(name), createConstantScope(run));
    return (
      inputExpression ??
      toScopedExpression(this.module.variables.get(name)?.body.attributes.get('default'), createConstantScope(run))
    );
  }

  private evaluateLocal(name: string): Value | undefined {
    const attribute = this.module.locals.get(name);
    return attribute && this.values.get(`local.${name}`, () => evaluateAttribute(attribute, this.scope));
  }

  private evaluateOutput(name: string): Value | undefined {
    const block = this.module.outputs.get(name);
    if (!block) return undefined;
    return this.values.get(`output.${name}`, () => {
      const view = new EvaluatedBlock(block, this.scope);
      const value = view.get('value');
      return isFlagEnabled(view, 'sensitive') || isFlagEnabled(view, 'ephemeral')
        ? this.context.run.secrets.markSensitive(value)
        : value;
    });
  }
}

function getExpansionValue(expansion: Expansion<unknown> | Unknown): Value {
  return expansion instanceof Unknown ? expansion : expansion.value;
}
