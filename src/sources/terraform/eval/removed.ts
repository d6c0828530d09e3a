import { parseStaticReference } from '../../../parsers/hcl/eval/references.ts';
import { type Block, hasProvisioner } from '../../../parsers/hcl/syntax/ast.ts';
import { Unknown, type Value } from '../../../parsers/hcl/values/value.ts';
import { EvaluatedBlock } from './block.ts';
import type { EvaluatedModule } from './module-instance.ts';
import { EvaluatedResource } from './resource.ts';

class RemovedResource extends EvaluatedResource {
  override getAttribute(): Value {
    return new Unknown(`${this.address} was removed from the configuration, so only the state describes it`);
  }
}

export function isRemovedWithProvisioners(block: Block): boolean {
  return block.type === 'removed' && hasProvisioner(block);
}

/**
 * Lists the resources that `removed` blocks in `module` destroy with provisioners. Each represents all its instances in
 * state.
 */
export function listRemovedResources(module: EvaluatedModule): EvaluatedResource[] {
  const { scope } = module;
  return module.module.otherBlocks.filter(isRemovedWithProvisioners).flatMap((block) => {
    const from = block.body.attributes.get('from');
    const steps = from && parseStaticReference(from.expression);
    const [lifecycle] = new EvaluatedBlock(block, scope).listBlocks('lifecycle');
    if (!steps || (lifecycle && !(lifecycle instanceof Unknown) && lifecycle.get('destroy') === false)) return [];
    const address = module.qualifyAddress(steps.join('.'));
    return new RemovedResource({ ...block, labels: steps.slice(-2) }, module, { address, scope });
  });
}
