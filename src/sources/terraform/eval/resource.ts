import { createSymbolicReference } from '../../../parsers/hcl/eval/access.ts';
import { Memo } from '../../../parsers/hcl/eval/run.ts';
import { bindVariable } from '../../../parsers/hcl/eval/scope.ts';
import type { Block } from '../../../parsers/hcl/syntax/ast.ts';
import { convertToType } from '../../../parsers/hcl/values/type-conversion.ts';
import { OPEN } from '../../../parsers/hcl/values/types.ts';
import { type ObjectValue, Unknown, type Value } from '../../../parsers/hcl/values/value.ts';
import type { ProviderConfiguration, ResourceInstance, ResourceValue } from '../configuration.ts';
import { type EnumerableBlockView, EvaluatedBlock, type NestedBlock } from './block.ts';
import { combineUncertainty, type InstanceSpec } from './expansion.ts';
import type { EvaluatedModule } from './module-instance.ts';
import { applyPlannedBlocks, applyPlannedValue } from './plan-overlay.ts';
import { resolveProviderConfiguration } from './providers.ts';

/** Arguments and blocks that Terraform itself defines. They are not attributes of the resource. */
const META_ARGUMENTS = new Set([
  'count',
  'for_each',
  'provider',
  'depends_on',
  'lifecycle',
  'provisioner',
  'connection',
  'dynamic',
]);

/**
 * Provider schemas are unavailable, so these computed attributes are listed to keep them in copies, such as by `merge`.
 */
const COMPUTED_ATTRIBUTES = ['id', 'arn'];
const COMPUTED_ADDRESS_ATTRIBUTES = ['public_ip', 'private_ip', 'public_dns', 'private_dns'];
const TYPES_WITH_ADDRESSES = new Set(['aws_instance', 'aws_spot_instance_request', 'aws_eip']);
/** The resources whose attributes contain exactly what is configured. */
const EXACT_RESOURCE_TYPES = new Set(['null_resource', 'terraform_data']);
/** Attributes that are commonly assumed, but that the provider's schema does not have, as `TYPE.NAME`. */
const UNSUPPORTED_ATTRIBUTES = new Set(['tls_private_key.private_key', 'tls_private_key.public_key']);

/** Returns the argument `name` of `view`, or else its nested blocks of that type, or else a symbolic reference. */
function readConfiguredAttribute(view: EnumerableBlockView, name: string, address: string, path: string): Value {
  const value = view.get(name);
  if (value !== null) return value;
  const blocks = view.listBlocks(name);
  if (blocks.length === 0 || blocks.some((block) => block instanceof Unknown))
    return createSymbolicReference(address, path + name);
  return (blocks as EnumerableBlockView[]).map(
    (block, index): ObjectValue => ({
      get: (key) => readConfiguredAttribute(block, key, address, `${path}${name}.${index}.`),
      keys: () => block.listNames(),
    }),
  );
}

export class EvaluatedResource extends EvaluatedBlock implements ResourceInstance {
  readonly address: string;
  readonly mode: ResourceInstance['mode'];
  readonly type: string;
  readonly name: string;
  readonly key?: string | number;
  readonly module: EvaluatedModule;
  readonly uncertainty?: Unknown;
  /** The value of a reference to the whole resource. */
  readonly value: ResourceValue;
  private readonly attributes = new Memo<Value>();

  constructor(block: Block, module: EvaluatedModule, { address, key, scope, uncertain }: InstanceSpec) {
    super(block, scope);
    this.address = address;
    this.mode = block.type === 'data' || block.type === 'ephemeral' ? block.type : 'managed';
    this.type = block.labels[0] ?? '';
    this.name = block.labels[1] ?? '';
    this.key = key;
    this.module = module;
    this.uncertainty = combineUncertainty(uncertain, module.uncertain);
    this.value = {
      get: (name) => {
        if (UNSUPPORTED_ATTRIBUTES.has(`${this.type}.${name}`)) return undefined;
        const value = this.getAttribute(name);
        return EXACT_RESOURCE_TYPES.has(this.type) ? value : scope.run.failureTracker.markApproximate(value);
      },
      keys: () => {
        scope.run.failureTracker.hasApproximateOperand = true;
        return this.listAttributeNames();
      },
      getScopedExpression: (name) => this.getScopedExpression(name),
      hasSchema: true,
      resource: this,
    };
    this.scope = bindVariable(scope, 'self', this.value);
  }

  getAttribute(name: string): Value {
    return this.attributes.get(name, () => {
      const value = this.getSuppliedValue(name);
      if (value !== undefined && this.mode === 'ephemeral') this.scope.run.secrets.markSensitive(value);
      // Only the provider's schema determines whether a collection is a list or a set.
      return convertToType(value === undefined ? readConfiguredAttribute(this, name, this.address, '') : value, OPEN);
    });
  }

  getProvider(): ProviderConfiguration | Unknown {
    return resolveProviderConfiguration(this.module, this.getSyntax('provider')?.expression, this.type, this.scope);
  }

  protected override finalizeValue(name: string, value: Value): Value {
    return this.scope.run.secrets.propagateSensitivity(applyPlannedValue(value, this.getPlannedValue(name)), [value]);
  }

  protected override finalizeBlocks(type: string, blocks: NestedBlock[]): NestedBlock[] {
    return applyPlannedBlocks(blocks, this.getPlannedValue(type), this.location);
  }

  private getPlannedValue(name: string): Value | undefined {
    return META_ARGUMENTS.has(name) ? undefined : this.module.context.planned?.getValues(this.address)?.get(name);
  }

  private getSuppliedValue(name: string): Value | undefined {
    const { run, suppliers } = this.module.context;
    return run.evaluateAt(this.location, () => {
      for (const supplier of suppliers) {
        const value = supplier(this, name);
        if (value !== undefined) return value;
      }
      return undefined;
    });
  }

  private listAttributeNames(): Set<string> {
    const configuredNames = this.listNames().filter((name) => !META_ARGUMENTS.has(name));
    return new Set([
      ...COMPUTED_ATTRIBUTES,
      ...(TYPES_WITH_ADDRESSES.has(this.type) ? COMPUTED_ADDRESS_ATTRIBUTES : []),
      ...configuredNames,
    ]);
  }
}
